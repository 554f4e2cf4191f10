/* Events. */
#include "schedule.h"

enum { REPORTS_PER_ACTOR = 32, REPORTS_IN_A_CHECK = 2048 };

bool event_raise(npu_model *model, npu_event_kind kind, actor *who, int64_t a, int64_t b, int64_t c)
{
    const bool is_request = kind < NPU_EVENT_PUSH_DROPPED, is_fatal = kind >= NPU_EVENT_DEADLOCK;
    if (model->is_stopped) {
        return false;
    }
    if (kind == NPU_EVENT_CALL && model->config.skips_calls) {
        return true;
    }
    if (!is_request && !is_fatal) {
        const int most = model->order == NPU_ORDER_PROVEN ? REPORTS_IN_A_CHECK : REPORTS_PER_ACTOR;
        if (who->reported[kind] >= (kind == NPU_EVENT_PLAIN_REGISTER ? 1 : most)) {
            return true;
        }
        who->reported[kind]++;
    }
    const npu_event event = {kind, who ? who->id : NPU_NONE, model->op, a, b,
                             c,    model->event_words};
    if (!model->hook(&event) || is_fatal) {
        model->is_stopped = true;
    }
    return !model->is_stopped;
}
