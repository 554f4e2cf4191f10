/* The record of what each actor does when. */
#include "model.h"

enum { MOST_SPANS = 1 << 20, SHORTEST_WAIT = 64 };

void record_span(npu_model *model, actor *a, npu_state state, uint64_t start, uint64_t end)
{
    const bool is_busy = state == NPU_STATE_WORKING || state == NPU_STATE_STARTING;
    if (!model->dispatch.timeline || state == NPU_STATE_IDLE || a->kind == NPU_IS_STANDIN ||
        end <= start + (is_busy ? 0 : SHORTEST_WAIT)) {
        return;
    }
    npu_span new = {start, end, NPU_NONE, a->id, NPU_NONE, state};
    if (a->kind == NPU_IS_CHANNEL) {
        new.op = ((const channel *)a)->task.op;
        new.bd = (int32_t)((const channel *)a)->bd_id;
    } else if (a->kind == NPU_IS_CONTROLLER && !is_busy) {
        new.op = model->op;
    }
    npu_span *last = a->span ? &model->spans[a->span - 1] : NULL;
    if (last && last->state == state && last->op == new.op && last->bd == new.bd &&
        start <= last->end + SHORTEST_WAIT) {
        last->end = MAX(last->end, end);
        return;
    }
    if (last && last->end > start) { /* A reset has cut it short. */
        last->end = MAX(start, last->start);
    }
    npu_span *spans = model->span_count < MOST_SPANS
                          ? with_room(model, model->spans, model->span_count, sizeof *spans)
                          : NULL;
    model->lost_spans |= spans == NULL;
    if (spans != NULL) {
        model->spans = spans;
        spans[model->span_count] = new;
        a->span = ++model->span_count;
    }
}

const npu_span *npu_model_timeline(npu_model *model, size_t *count, bool *is_whole)
{
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        if (!a->is_scheduled && (a->kind != NPU_IS_CONTROLLER || a->state != NPU_STATE_WORKING)) {
            record_span(model, a, a->state, a->time, model->now);
        }
    }
    *count = model->span_count;
    *is_whole = !model->lost_spans;
    return model->spans;
}
