/* The model as emitted firmware sees it: single register accesses, a clock, and a way to sleep. */
#include "bus.h"
#include "controller.h"
#include "registers.h"

/* A wait uses up its budget in so many sleeps. */
enum { SLEEPS = 16, DEADLOCKED_SLEEPS = 4 };

/* Once a run has been stopped, each wait of the firmware fails at its next test. */
uint32_t npu_model_read(npu_model *model, uint32_t address)
{
    if (model->is_stopped) {
        return UINT32_MAX;
    }
    const uint32_t word = bus_read_and_watch(model, address);
    controller_spend(model, ACCESS_CYCLES);
    return word;
}

void npu_model_write(npu_model *model, uint32_t address, uint32_t value)
{
    if (!model->is_stopped) {
        bus_write(model, address, value);
        model->op++;
        controller_spend(model, ACCESS_CYCLES);
    }
}

bool npu_model_sleep(npu_model *model, uint64_t cycles, uint64_t cycles_if_deadlocked)
{
    model->controller->state = NPU_STATE_POLL;
    const wait_end end = controller_wait(model, bus_has_changed, cycles);
    if (end == IS_DEADLOCKED || end == IS_STOPPED) {
        model->bus->skipped += cycles_if_deadlocked;
    }
    return end == IS_DEADLOCKED;
}

uint64_t npu_model_clock(const npu_model *model)
{
    return model->now + model->bus->skipped;
}

void npu_model_take_control(npu_model *model)
{
    model->op = 0;
}

/* Where the order is followed, firmware must rely only on what it has waited for. */
static uint64_t drained(npu_model *model, uint64_t seen, uint64_t most)
{
    NOTIFY(drained, model, register_shows(model, current(model)->poll.address), most);
    return model->order != NPU_ORDER_IGNORED ? most : seen;
}

/* The model learns what firmware polls for only when it has found it. */
static void end_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    const bool is_request = register_at(model, address).kind == LOCK_REQUEST;
    model->scheduler->orders.notes.has_blind_poll |=
        !is_request && !poll_lasts(model, address, value, mask);
    NOTIFY(polled, model, address, value, mask);
}

uint64_t npu_model_ask(npu_model *model, const npu_request *request)
{
    const uint32_t a = (uint32_t)request->a, b = (uint32_t)request->b;
    switch (request->kind) {
    case NPU_ASK_READ: return npu_model_read(model, a);
    case NPU_ASK_WRITE: npu_model_write(model, a, b); break;
    case NPU_ASK_CLOCK: return npu_model_clock(model);
    case NPU_ASK_SLEEP:
        model->bus->was_deadlocked =
            npu_model_sleep(model, a / SLEEPS + 1, a / DEADLOCKED_SLEEPS + 1);
        break;
    case NPU_ASK_POLLED: end_poll(model, current(model)->poll.address, a, b); break;
    case NPU_ASK_DRAINED: return drained(model, a, b);
    case NPU_ASK_UNCHANGED:
    case NPU_ASK_WAITED: model->op += !model->is_stopped; break;
    case NPU_ASK_BOUNDARY:
        event_raise(model, NPU_EVENT_BOUNDARY, model->controller, 0, 0, 0);
        break;
    default: break;
    }
    return 0;
}

bool npu_model_was_deadlocked(const npu_model *model)
{
    return model->bus->was_deadlocked;
}

int64_t npu_model_ops(const npu_model *model)
{
    return model->op;
}
