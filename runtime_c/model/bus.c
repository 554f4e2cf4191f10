/* The model as emitted firmware sees it: single register accesses, a clock, and a way to sleep. */
#include "model.h"

enum { ACCESS_CYCLES = 14 };

/* Once a run has been stopped, each wait of the firmware fails at its next test. */
uint32_t npu_model_read(npu_model *model, uint32_t address)
{
    if (model->is_stopped) {
        return UINT32_MAX;
    }
    model->poll.address = address;
    model->rewritten = NULL;
    const uint32_t word = bus_read(model, address);
    model->poll.value = ~watch_register(model, address);
    model->poll.mask = UINT32_MAX;
    spend(model, ACCESS_CYCLES);
    return word;
}

void npu_model_write(npu_model *model, uint32_t address, uint32_t value)
{
    if (!model->is_stopped) {
        bus_write(model, address, value);
        model->op++;
        spend(model, ACCESS_CYCLES);
    }
}

static bool has_changed(npu_model *model)
{
    return watch_register(model, model->poll.address) != ~model->poll.value;
}

bool npu_model_sleep(npu_model *model, uint64_t cycles, uint64_t cycles_if_hopeless)
{
    model->controller.state = NPU_STATE_POLL;
    const wait_end end = wait_for(model, has_changed, cycles);
    if (end == IS_HOPELESS || end == IS_STOPPED) {
        model->skipped += cycles_if_hopeless;
    }
    return end == IS_HOPELESS;
}

uint64_t npu_model_clock(const npu_model *model)
{
    return model->now + model->skipped;
}

void npu_model_take_control(npu_model *model)
{
    model->op = 0;
}

void npu_model_count_op(npu_model *model)
{
    model->op += !model->is_stopped;
}

int64_t npu_model_ops(const npu_model *model)
{
    return model->op;
}
