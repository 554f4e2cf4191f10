/* The earlier forms of the interface, which the Python package still calls. */
#include "base.h"

void npu_model_follow_order(npu_model *model, npu_order order)
{
    model->earlier.order = order;
}

void npu_model_watch(npu_model *model, uint32_t buffer, bool watched)
{
    model->earlier.watched[buffer] = watched;
}

void npu_model_begin(npu_model *model, const npu_dispatch *dispatch)
{
    npu_run_config config = *dispatch;
    config.order = model->earlier.order;
    for (size_t k = 0; k < NPU_HOST_BUFFERS; k++) {
        config.watched[k] = model->earlier.watched[k];
    }
    npu_model_start_run(model, &config);
}

bool npu_model_was_hopeless(const npu_model *model)
{
    return npu_model_was_deadlocked(model);
}

int32_t npu_model_run_team(npu_model *model, const npu_team *group)
{
    return npu_model_run_group(model, group);
}

int32_t npu_model_peer(const npu_model *model, uint32_t id)
{
    return npu_model_controller(model, id);
}
