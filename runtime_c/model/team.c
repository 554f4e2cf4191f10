/* Several controllers, each a program that runs from one request to the next. They take turns with
 * one another and with the array, in the order of their clocks. */
#include "team.h"

#include <stdlib.h>

enum { MOST_SKEW = 1000, STEPS_PER_LOOK = 1 << 10 };
/* One that has retried so often is taken to be waiting, when another has reached its limit. */
enum { SETTLED_RETRIES = 100 };

static void make_current(npu_model *model, peer *p)
{
    model->current = &p->controller;
    model->op = p->op;
}

static void take_turn(npu_model *model, peer *p)
{
    actor *self = &p->controller.actor;
    make_current(model, p);
    if (p->is_asleep) {
        record_span(model, self, self->state, self->time, model->now);
        p->is_asleep = false;
        p->shared_writes_seen = model->team->shared_writes;
    }
    self->state = NPU_STATE_WORKING;
    while (!serve(model, p, model->team->shape.resume(p->program, p->answer)) &&
           !model->is_stopped) {
    }
    p->op = model->op;
    if (p->has_ended) {
        self->state = p->status == 0 ? NPU_STATE_IDLE : waiting_state(p);
    }
}

/* When it will next do something, unless the array wakes it before. */
static uint64_t next_turn(npu_model *model, peer *p)
{
    if (!p->is_asleep) {
        return MAX(model->now, p->controller.actor.time);
    }
    model->current = &p->controller;
    const bool has_news = p->row != NPU_NONE ? p->shared_writes_seen != model->team->shared_writes
                                             : has_changed(model);
    return model->now + (has_news ? 0 : p->alarm - MIN(p->alarm, own_clock(model, p)));
}

/* One that retries stands, for a report, in the attempt that has last failed. */
static void stand_still(peer *p)
{
    if (p->is_asleep && !p->is_attempting && p->retries < SETTLED_RETRIES) {
        p->expired.op = NPU_NONE;
    } else if (p->expired.op != NPU_NONE) {
        p->row = p->expired.row, p->parity = p->expired.parity;
    }
    p->controller.actor.state = waiting_state(p);
}

/* Whether the array can do nothing for any of them. */
static bool is_array_no_help(npu_model *model)
{
    bool is_no_help = true;
    for (uint32_t id = 0; is_no_help && model->heap_count > 0 && id < peer_count(model); id++) {
        peer *p = model->team->peers[id];
        const npu_state state = p->controller.actor.state;
        const bool has_failed = p->expired.op != NPU_NONE && p->expired.row == NPU_NONE;
        if (!p->has_ended && (has_failed || (p->is_asleep && p->row == NPU_NONE))) {
            model->current = &p->controller;
            p->controller.actor.state = NPU_STATE_POLL;
            is_no_help = is_hopeless(model);
            p->controller.actor.state = state;
        }
    }
    return is_no_help;
}

static void report_hang(npu_model *model, npu_event_kind kind)
{
    peer *first = NULL;
    for (uint32_t id = peer_count(model); id-- > 0;) {
        peer *p = model->team->peers[id];
        if (!p->has_ended) {
            stand_still(p);
            first = p;
        }
    }
    make_current(model, first);
    raise_event(model, kind, &first->controller.actor, 0, 0, 0);
}

typedef struct {
    peer *next;
    uint64_t time;
    bool all_sleep, all_wait, all_settled, any_attempts, any_exhausted;
} survey;

static survey look(npu_model *model)
{
    survey s = {NULL, UINT64_MAX, true, true, true, false, false};
    const uint64_t most_retries = most_iterations(model, CYCLES_PER_RETRY);
    for (uint32_t id = 0; id < peer_count(model); id++) {
        peer *p = model->team->peers[id];
        const uint64_t time = p->has_ended ? UINT64_MAX : next_turn(model, p);
        if (time < s.time) {
            s.next = p, s.time = time;
        }
        const bool sleeps = p->has_ended || (p->is_asleep && time > model->now);
        s.all_sleep &= sleeps;
        s.all_settled &= (sleeps && !p->is_attempting) || p->retries >= SETTLED_RETRIES;
        s.any_exhausted |= p->retries >= most_retries;
        s.all_wait &= p->has_ended || p->is_asleep || p->expired.op != NPU_NONE;
        s.any_attempts |= !p->has_ended && p->is_attempting;
    }
    return s;
}

/* Returns the one whose call has failed, if any. */
static int32_t run(npu_model *model)
{
    team *t = model->team;
    for (uint64_t steps = 1; beat(model); steps++) {
        const survey s = look(model);
        if (s.next == NULL) {
            break;
        }
        const bool looks = model->heap_count == 0 || steps % STEPS_PER_LOOK == 0;
        const bool is_futile = s.any_exhausted && s.all_settled;
        const bool array_moves = model->dispatch.schedule != NPU_LAZY || s.all_wait;
        if ((is_futile || (s.all_sleep && looks)) && is_array_no_help(model)) {
            if (!is_futile && s.any_attempts) { /* Nothing can happen before the next alarm. */
                *(model->heap_count == 0 ? &model->now : &model->skipped) += s.time - model->now;
            } else if (rescue(model)) {
                forget_retries(model, true);
            } else {
                report_hang(model, NPU_EVENT_DEADLOCK);
            }
        } else if (is_futile && model->now - t->last_progress > model->dispatch.wait_limit) {
            report_hang(model, NPU_EVENT_TIME_LIMIT);
        } else if (is_futile) {
            forget_retries(model, false);
        } else if (array_moves && model->heap_count > 0 && model->heap[0]->time <= s.time) {
            step_array(model);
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

static void forget_dispatch(team *t)
{
    for (uint32_t id = 0; id < t->shape.count; id++) {
        peer *p = t->peers[id];
        for (size_t k = 0; p->barriers != NULL && k < t->shape.rows * (size_t)KEPT_ARRIVALS; k++) {
            drop(&p->barriers[k / KEPT_ARRIVALS].stamps[k % KEPT_ARRIVALS].seen);
        }
        free(p->barriers);
        free(p->rounds);
        free(p->outcomes);
        const actor self = p->controller.actor;
        *p = (peer){.controller.actor = self, .id = id, .events = p->events};
        p->controller.actor.state = NPU_STATE_IDLE;
    }
    for (uint32_t site = 0; t->choices != NULL && site < t->shape.sites; site++) {
        free(t->choices[site].first);
    }
    free(t->choices);
    t->choices = NULL;
    t->shape.count = 0;
}

void clear_team(npu_model *model, bool for_good)
{
    team *t = model->team;
    if (t != NULL) {
        forget_dispatch(t);
        free(t->words);
        t->words = NULL;
    }
    if (for_good) {
        free(t);
    }
}

static bool add_peer(npu_model *model, uint32_t id, const npu_team *shape)
{
    peer **place = &model->team->peers[id];
    if (*place == NULL) {
        peer *new = allocate(model, 1, sizeof *new);
        if (new == NULL || !add_actor(model, &new->controller.actor, NPU_IS_CONTROLLER, NULL)) {
            free(new);
            return false;
        }
        *place = new;
    }
    peer *p = *place;
    model->team->shape.count++;
    p->id = id;
    p->op = (int64_t)id << NPU_OP_BITS;
    p->program = shape->programs[id];
    p->row = NPU_NONE, p->expired.op = NPU_NONE;
    p->barriers = allocate(model, shape->rows, sizeof *p->barriers);
    p->rounds = allocate(model, shape->sites, sizeof *p->rounds);
    p->controller.actor.state = NPU_STATE_STARTING;
    p->start = model->now + (shape->count > 1 ? random_below(model, MOST_SKEW) : 0);
    p->controller.actor.time = p->start;
    learn(model, &p->controller.actor, (stamp){model->lead.actor.seen, NPU_NONE, 0});
    return !model->is_stopped;
}

/* The shared words last from one dispatch to the next, if that has the same shape. */
static bool assemble(npu_model *model, const npu_team *shape)
{
    team *t = model->team = model->team ? model->team : allocate(model, 1, sizeof *t);
    if (t == NULL) {
        return false;
    }
    if (t->shape.count != shape->count || t->shape.rows != shape->rows) {
        clear_team(model, false);
    }
    forget_dispatch(t);
    t->words = t->words ? t->words : allocate(model, shape->rows, shape->count * sizeof *t->words);
    t->choices = allocate(model, shape->sites, sizeof *t->choices);
    t->shape = *shape;
    t->shape.count = 0, t->last_progress = model->now;
    for (uint32_t id = 0; id < shape->count && add_peer(model, id, shape); id++) {
    }
    return !model->is_stopped;
}

int32_t npu_model_run_group(npu_model *model, const npu_team *shape)
{
    if (shape->count > MOST_PEERS || !assemble(model, shape)) {
        return NPU_NONE;
    }
    const int32_t failed = run(model);
    model->current = &model->lead;
    for (uint32_t id = 0; id < peer_count(model); id++) { /* The host waits for them all. */
        peer *p = model->team->peers[id];
        learn(model, &model->lead.actor, (stamp){p->controller.actor.seen, NPU_NONE, 0});
    }
    return failed;
}

int32_t npu_model_controller(const npu_model *model, uint32_t id)
{
    const bool exists = model->team != NULL && id < peer_count(model);
    return exists ? model->team->peers[id]->controller.actor.id : NPU_NONE;
}

const int64_t *npu_model_outcomes(const npu_model *model, uint32_t id, size_t *count)
{
    const peer *p = npu_model_controller(model, id) == NPU_NONE ? NULL : model->team->peers[id];
    *count = p ? p->outcome_count : 0;
    return p ? p->outcomes : NULL;
}
