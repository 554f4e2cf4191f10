/* The model as emitted firmware sees it: single register accesses, a clock, and a way to sleep. */
#include "model.h"

uint32_t read_and_watch(npu_model *model, uint32_t address)
{
    model->current->poll.address = address;
    model->rewritten = NULL;
    const uint32_t word = bus_read(model, address);
    model->current->poll.value = ~watch_register(model, address);
    model->current->poll.mask = UINT32_MAX;
    return word;
}

/* Once a run has been stopped, each wait of the firmware fails at its next test. */
uint32_t npu_model_read(npu_model *model, uint32_t address)
{
    if (model->is_stopped) {
        return UINT32_MAX;
    }
    const uint32_t word = read_and_watch(model, address);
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

bool has_changed(npu_model *model)
{
    return watch_register(model, model->current->poll.address) != ~model->current->poll.value;
}

bool npu_model_sleep(npu_model *model, uint64_t cycles, uint64_t cycles_if_hopeless)
{
    model->current->actor.state = NPU_STATE_POLL;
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

/* Where the order is followed, firmware must rely only on what it has waited for. */
static uint64_t drained(npu_model *model, uint64_t seen, uint64_t most)
{
    note_drained(model, channel_of_status(model, model->current->poll.address), most);
    return model->follows_order ? most : seen;
}

uint64_t npu_model_ask(npu_model *model, const npu_request *request)
{
    const uint32_t a = (uint32_t)request->a, b = (uint32_t)request->b;
    switch (request->kind) {
    case NPU_ASK_READ: return npu_model_read(model, a);
    case NPU_ASK_WRITE: npu_model_write(model, a, b); break;
    case NPU_ASK_CLOCK: return npu_model_clock(model);
    case NPU_ASK_SLEEP: model->was_hopeless = npu_model_sleep(model, a / 16 + 1, a / 4 + 1); break;
    case NPU_ASK_POLLED: note_poll(model, model->current->poll.address, a, b); break;
    case NPU_ASK_DRAINED: return drained(model, a, b);
    case NPU_ASK_WAITED: model->op += !model->is_stopped; break;
    case NPU_ASK_BOUNDARY:
        raise_event(model, NPU_EVENT_BOUNDARY, &model->current->actor, 0, 0, 0);
        break;
    default: break;
    }
    return 0;
}

bool npu_model_was_deadlocked(const npu_model *model)
{
    return model->was_hopeless;
}

int64_t npu_model_ops(const npu_model *model)
{
    return model->op;
}
