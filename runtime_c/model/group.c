/* Each controller is a program that runs from one request to the next. They take turns with one
 * another and with the array, in the order of their clocks. */
#include "group.h"

#include "bus.h"
#include "clocks.h"
#include "deadlock.h"

enum { MOST_SKEW = 1000 };
/* A controller that has retried so often counts as waiting, once another has reached its limit. */
enum { SETTLED_RETRIES = 100 };

static void make_current(npu_model *model, group_controller *c)
{
    model->controller = &c->actor;
    model->op = c->op;
}

static void take_turn(npu_model *model, group_controller *c)
{
    actor *self = &c->actor;
    make_current(model, c);
    if (c->is_asleep) {
        NOTIFY(spent, model, self, self->state, self->time, model->now);
        c->is_asleep = false;
        c->shared_writes_seen = model->group->shared_writes;
    }
    self->state = NPU_STATE_WORKING;
    for (bool has_taken_time = false; !has_taken_time && !model->is_stopped;) {
        if (c->request == NULL) {
            request_receive(model, c, model->group->shape.resume(c->program, c->answer));
        }
        if (!request_is_due(model, c)) {
            break;
        }
        const npu_request *request = c->request;
        c->request = NULL;
        has_taken_time = request_serve(model, c, request);
    }
    c->op = model->op;
    if (c->has_ended) {
        self->state = c->status == 0 ? NPU_STATE_IDLE : waiting_state(c);
    }
}

/* Returns when the controller will next act, unless the array wakes it before. */
static uint64_t next_turn(npu_model *model, group_controller *c)
{
    if (c->request != NULL && !request_is_due(model, c)) {
        return UINT64_MAX;
    }
    if (!c->is_asleep) {
        return MAX(model->now, c->actor.time);
    }
    model->controller = &c->actor;
    const bool has_news = c->row != NPU_NONE ? c->shared_writes_seen != model->group->shared_writes
                                             : bus_has_changed(model);
    return model->now + (has_news ? 0 : c->alarm - MIN(c->alarm, request_clock(model, c)));
}

/* In a report, a controller that retries stands in the attempt that has last failed. */
static void stand_still(group_controller *c)
{
    if (c->is_asleep && !c->is_attempting && c->retries < SETTLED_RETRIES) {
        c->expired.op = NPU_NONE;
    } else if (c->expired.op != NPU_NONE) {
        c->row = c->expired.row;
        c->parity = c->expired.parity;
    }
    c->actor.state = waiting_state(c);
}

/* Returns whether the array can do nothing for any of them. */
static bool is_array_no_help(npu_model *model)
{
    bool is_no_help = true;
    for (uint32_t id = 0; is_no_help && !schedule_is_empty(model) && id < group_size(model); id++) {
        group_controller *c = model->group->controllers[id];
        const npu_state state = c->actor.state;
        const bool has_failed = c->expired.op != NPU_NONE && c->expired.row == NPU_NONE;
        if (!c->has_ended && (has_failed || (c->is_asleep && c->row == NPU_NONE))) {
            model->controller = &c->actor;
            c->actor.state = NPU_STATE_POLL;
            is_no_help = controller_is_deadlocked(model);
            c->actor.state = state;
        }
    }
    return is_no_help;
}

static void report_hang(npu_model *model, npu_event_kind kind)
{
    group_controller *first = NULL;
    for (uint32_t id = group_size(model); id-- > 0;) {
        group_controller *c = model->group->controllers[id];
        if (!c->has_ended) {
            stand_still(c);
            first = c;
        }
    }
    make_current(model, first);
    event_raise(model, kind, &first->actor, 0, 0, 0);
}

typedef struct {
    group_controller *next;
    uint64_t time;
    bool all_sleep, all_wait, all_settled, any_attempts, any_exhausted, any_held;
} survey;

static survey look(npu_model *model)
{
    survey s = {.time = UINT64_MAX, .all_sleep = true, .all_wait = true, .all_settled = true};
    const uint64_t most_retries = request_most_iterations(model, CYCLES_PER_RETRY);
    for (uint32_t id = 0; id < group_size(model); id++) {
        group_controller *c = model->group->controllers[id];
        const uint64_t time = c->has_ended ? UINT64_MAX : next_turn(model, c);
        if (time < s.time) {
            s.next = c;
            s.time = time;
        }
        if (!c->has_ended && time == UINT64_MAX) {
            s.any_held = true;
            continue;
        }
        const bool sleeps = c->has_ended || (c->is_asleep && time > model->now);
        s.all_sleep &= sleeps;
        s.all_settled &= (sleeps && !c->is_attempting) || c->retries >= SETTLED_RETRIES;
        s.any_exhausted |= c->retries >= most_retries;
        s.all_wait &= c->has_ended || c->is_asleep || c->expired.op != NPU_NONE;
        s.any_attempts |= !c->has_ended && c->is_attempting;
    }
    return s;
}

static bool let_attempt_go(npu_model *model)
{
    for (uint32_t id = 0; id < group_size(model); id++) {
        group_controller *c = model->group->controllers[id];
        if (c->request != NULL && c->awaits_rest && turn_is_due(model, &c->actor, c->contest)) {
            c->awaits_rest = false;
            return true;
        }
    }
    return false;
}

/* Returns the controller whose call has failed, if any. */
static int32_t run(npu_model *model)
{
    controller_group *group = model->group;
    for (uint64_t steps = 1; schedule_heartbeat(model); steps++) {
        const survey s = look(model);
        if (s.next == NULL && !s.any_held) {
            break;
        }
        const bool looks = schedule_is_empty(model) || steps % STEPS_PER_LOOK == 0;
        const bool is_futile = s.any_exhausted && s.all_settled;
        const bool array_moves = model->config.schedule != NPU_LAZY || s.all_wait;
        if ((is_futile || (s.all_sleep && looks)) && is_array_no_help(model)) {
            if (orders_advance(model) || let_attempt_go(model)) {
                continue;
            }
            if (!is_futile && s.any_attempts) { /* Nothing happens before the next alarm. */
                uint64_t *clock = schedule_is_empty(model) ? &model->now : &model->bus->skipped;
                *clock += s.time - model->now;
            } else if (deadlock_resolve(model) || orders_give_way(model)) {
                request_forget_retries(model, true);
            } else {
                report_hang(model, NPU_EVENT_DEADLOCK);
            }
        } else if (is_futile && model->now - group->last_progress > model->config.wait_limit) {
            report_hang(model, NPU_EVENT_TIME_LIMIT);
        } else if (is_futile) {
            request_forget_retries(model, false);
        } else if (array_moves && schedule_next_time(model) <= s.time) {
            schedule_step(model);
        } else {
            model->now = s.time;
            take_turn(model, s.next);
            if (s.next->status != 0) {
                return (int32_t)s.next->id;
            }
        }
    }
    return NPU_NONE;
}

static void forget_run(controller_group *group)
{
    for (uint32_t id = 0; id < group->shape.count; id++) {
        group_controller *c = group->controllers[id];
        for (size_t k = 0; c->barriers != NULL && k < group->shape.rows * (size_t)KEPT_ARRIVALS;
             k++) {
            clock_drop(&c->barriers[k / KEPT_ARRIVALS].timestamps[k % KEPT_ARRIVALS].seen);
        }
        memory_free(c->barriers);
        memory_free(c->rounds);
        memory_free(c->outcomes);
        *c = (group_controller){.actor = c->actor, .id = id};
        c->actor.state = NPU_STATE_IDLE;
    }
    for (uint32_t site = 0; group->choices != NULL && site < group->shape.sites; site++) {
        memory_free(group->choices[site].first);
    }
    memory_free(group->choices);
    group->choices = NULL;
    group->shape.count = 0;
}

void group_clear(npu_model *model)
{
    forget_run(model->group);
    memory_free(model->group->words);
    model->group->words = NULL;
}

static bool add_controller(npu_model *model, uint32_t id, const npu_controller_group *shape)
{
    group_controller **place = &model->group->controllers[id];
    if (*place == NULL && !(*place = actor_new(model, NPU_IS_CONTROLLER, sizeof **place, NULL))) {
        return false;
    }
    group_controller *c = *place;
    model->group->shape.count++;
    c->id = id;
    c->op = (int64_t)id << NPU_OP_BITS;
    c->program = shape->programs[id];
    c->row = NPU_NONE;
    c->expired.op = NPU_NONE;
    c->barriers = memory_allocate(model, shape->rows, sizeof *c->barriers);
    c->rounds = memory_allocate(model, shape->sites, sizeof *c->rounds);
    c->actor.state = NPU_STATE_STARTING;
    c->start = model->now + (shape->count > 1 ? schedule_random(model, MOST_SKEW) : 0);
    c->actor.time = c->start;
    clock_learn_from(model, &c->actor, model->actors[NPU_CONTROLLER]);
    return !model->is_stopped;
}

/* The shared words last from one run to the next, if that has the same shape. */
static bool assemble(npu_model *model, const npu_controller_group *shape)
{
    controller_group *group = model->group;
    if (group->shape.count != shape->count || group->shape.rows != shape->rows) {
        group_clear(model);
    }
    forget_run(group);
    if (group->words == NULL) {
        group->words = memory_allocate(model, shape->rows, shape->count * sizeof *group->words);
    }
    group->choices = memory_allocate(model, shape->sites, sizeof *group->choices);
    group->shape = *shape;
    group->shape.count = 0;
    group->last_progress = model->now;
    for (uint32_t id = 0; id < shape->count && add_controller(model, id, shape); id++) {
    }
    return !model->is_stopped;
}

int32_t npu_model_run_group(npu_model *model, const npu_controller_group *shape)
{
    if (shape->count > MOST_CONTROLLERS || !assemble(model, shape)) {
        return NPU_NONE;
    }
    const int32_t failed = run(model);
    model->controller = model->actors[NPU_CONTROLLER];
    for (uint32_t id = 0; id < group_size(model); id++) { /* The host waits for them all. */
        group_controller *c = model->group->controllers[id];
        clock_learn_from(model, model->controller, &c->actor);
    }
    return failed;
}

int32_t npu_model_controller(const npu_model *model, uint32_t id)
{
    return id < group_size(model) ? model->group->controllers[id]->actor.id : NPU_NONE;
}

const int64_t *npu_model_outcomes(const npu_model *model, uint32_t id, size_t *count)
{
    const group_controller *c = id < group_size(model) ? model->group->controllers[id] : NULL;
    *count = c ? c->outcome_count : 0;
    return c ? c->outcomes : NULL;
}
