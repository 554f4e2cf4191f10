#include "controller.h"

#include "channel.h"
#include "deadlock.h"
#include "registers.h"
#include "tiles.h"

enum { STEPS_OF_DELAY = 1 << 20 };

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

/* Before a delay ends, those who cannot help the controller get time to go on too. */
static bool is_stuck(npu_model *model, uint64_t steps)
{
    for (int32_t id = 0; steps < STEPS_OF_DELAY && (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch != NULL && ch->is_delayed && ch->actor.state == NPU_STATE_STALLED) {
            return false;
        }
    }
    return controller_is_deadlocked(model);
}

wait_end controller_wait(npu_model *model, bool (*is_over)(npu_model *), uint64_t most_cycles)
{
    actor *self = model->controller;
    const uint64_t start = self->time = model->now;
    wait_end end = IS_OVER;
    for (uint64_t steps = 1; !model->is_stopped && !is_over(model); steps++) {
        if (schedule_is_empty(model) || (steps % STEPS_PER_LOOK == 0 && is_stuck(model, steps))) {
            if (orders_advance(model) || deadlock_resolve(model) || orders_give_way(model)) {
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

static bool await(npu_model *model, bool (*is_over)(npu_model *))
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

/* A poll of a lock's value is a test, which may come before a change or after it. */
static bool await_value(npu_model *model, bool (*is_over)(npu_model *), lock *l)
{
    actor *self = model->controller;
    const register_poll poll = current(model)->poll;
    const bool is_exact = (poll.mask & LOCK_MAX) == LOCK_MAX;
    turn_facts test = {NPU_TURN_TEST, is_exact ? (int32_t)(poll.value & LOCK_MAX) : -1, l->value};
    contest *c = lock_contest(model, self, l, test);
    turn_wish(model, self, c, test);
    do {
        self->state = NPU_STATE_POLL;
        if (!await(model, is_over)) {
            return false;
        }
        turn_await(model, c, test);
    } while (!is_over(model));
    test.value = l->value;
    turn_take(model, self, c, test);
    return true;
}

/* A poll can miss any state but the one in which the array comes to rest. */
bool controller_await(npu_model *model, bool (*is_over)(npu_model *))
{
    const register_poll poll = current(model)->poll;
    if (model->controller->state == NPU_STATE_POLL) {
        const place p = register_at(model, poll.address);
        if (p.kind == LOCK_VALUE) {
            return await_value(model, is_over, p.lock);
        }
        if (p.lock == NULL && !poll_lasts(model, poll.address, poll.value, poll.mask)) {
            orders_linger(model);
        }
    }
    return await(model, is_over);
}
