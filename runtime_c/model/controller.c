#include "controller.h"

#include "deadlock.h"

bool controller_spend(npu_model *model, uint64_t cycles)
{
    actor *self = model->controller;
    actor_occupy(model, self, cycles);
    if (!schedule_heartbeat(model) || !schedule_run_until(model, self->time)) {
        return false;
    }
    model->now = self->time;
    return true;
}

wait_end controller_wait(npu_model *model, bool (*is_over)(npu_model *), uint64_t most_cycles)
{
    actor *self = model->controller;
    const uint64_t start = self->time = model->now;
    wait_end end = IS_OVER;
    for (uint64_t steps = 1; !model->is_stopped && !is_over(model); steps++) {
        if (schedule_is_empty(model) ||
            (steps % STEPS_PER_LOOK == 0 && controller_is_deadlocked(model))) {
            if (deadlock_resolve(model)) {
                continue;
            }
            end = IS_DEADLOCKED;
            break;
        }
        if (MAX(model->now, schedule_next_time(model)) - start > most_cycles) {
            model->now = MAX(model->now, start + most_cycles);
            end = IS_LATE;
            break;
        }
        schedule_step(model);
    }
    NOTIFY(spent, model, self, self->state, start, model->now);
    self->time = model->now;
    return model->is_stopped ? IS_STOPPED : end;
}

bool controller_await(npu_model *model, bool (*is_over)(npu_model *))
{
    const uint64_t scale = model->config.schedule == NPU_RANDOM ? MOST_SLOWNESS : 1;
    const uint64_t limit = MIN(model->config.wait_limit, UINT64_MAX / 2 / scale) * scale;
    switch (controller_wait(model, is_over, limit)) {
    case IS_OVER: model->controller->state = NPU_STATE_IDLE; return true;
    case IS_DEADLOCKED: return event_raise(model, NPU_EVENT_DEADLOCK, model->controller, 0, 0, 0);
    case IS_LATE: return event_raise(model, NPU_EVENT_TIME_LIMIT, model->controller, 0, 0, 0);
    default: return false;
    }
}
