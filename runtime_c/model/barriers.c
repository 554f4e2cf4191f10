#include "barriers.h"

#include "clocks.h"

enum { MOST_CHOICES = 1 << 20 };

static const barrier_state *state_of(const npu_model *model, uint32_t id, int32_t row)
{
    return &model->group->controllers[id]->barriers[row];
}

/* Returns a bit for each controller that has arrived less often. */
static uint64_t missing(const npu_model *model, int32_t row, uint64_t arrivals)
{
    uint64_t who = 0;
    for (uint32_t id = 0; id < group_size(model); id++) {
        who |= (uint64_t)(state_of(model, id, row)->arrivals < arrivals) << id;
    }
    return who;
}

/* Returns those whose arrival, if it has happened, this controller cannot be sure of. */
static uint64_t unproven(const npu_model *model, const group_controller *c, int32_t row,
                         uint64_t arrivals)
{
    uint64_t who = missing(model, row, arrivals);
    for (uint32_t id = 0;
         model->order == NPU_ORDER_PROVEN && arrivals > 0 && id < group_size(model); id++) {
        const timestamp *s = &state_of(model, id, row)->timestamps[(arrivals - 1) % KEPT_ARRIVALS];
        who |= (uint64_t)!clock_follows(&c->actor, (moment){s->who, s->position}) << id;
    }
    return who;
}

void barrier_arrive(npu_model *model, group_controller *c, uint32_t row)
{
    actor *self = &c->actor;
    barrier_state *own = &c->barriers[row];
    const uint64_t late = unproven(model, c, (int32_t)row, own->arrivals);
    if (late != 0 && row != NPU_ROW_OF_EXCHANGES) {
        event_raise(model, NPU_EVENT_DOUBLE_ARRIVAL, self, row, (int64_t)own->arrivals - 1,
                    (int64_t)late);
    }
    timestamp *s = &own->timestamps[own->arrivals % KEPT_ARRIVALS];
    clock_drop(&s->seen);
    *s = clock_timestamp(self, 0);
    c->parity = own->arrivals++ & 1;
    c->row = row == NPU_ROW_OF_EXCHANGES ? NPU_ROW_OF_EXCHANGES : NPU_NONE;
}

/* The phase of its last arrival is the only one that a controller can wait for. */
static bool names_last_arrival(const group_controller *c)
{
    return c->parity != (c->barriers[c->row].arrivals & 1);
}

/* The other parity names the phase before, which reads as pending again after the next. */
void barrier_check_phase(npu_model *model, group_controller *c)
{
    const barrier_state *own = &c->barriers[c->row];
    if (!names_last_arrival(c) && own->passed < own->arrivals &&
        (model->order == NPU_ORDER_PROVEN || missing(model, c->row, own->arrivals) == 0)) {
        event_raise(model, NPU_EVENT_STALE_WAIT, &c->actor, c->row, (int64_t)own->arrivals,
                    c->parity);
    }
}

void barrier_pass(npu_model *model, group_controller *c)
{
    barrier_state *own = &c->barriers[c->row];
    if (names_last_arrival(c) && own->arrivals > 0 && missing(model, c->row, own->arrivals) == 0) {
        own->passed = own->arrivals;
        for (uint32_t id = 0; model->order != NPU_ORDER_IGNORED && id < group_size(model); id++) {
            const timestamp *timestamps = state_of(model, id, c->row)->timestamps;
            clock_learn(model, &c->actor, timestamps[(own->arrivals - 1) % KEPT_ARRIVALS]);
        }
    }
}

void barrier_check_uniform(npu_model *model, group_controller *c, uint32_t site, uint64_t value)
{
    choices *all = &model->group->choices[site];
    const uint64_t round = c->rounds[site]++;
    if (round < all->count && all->first[round].value != value) {
        const choice *first = &all->first[round];
        event_raise(model, NPU_EVENT_SPLIT, &c->actor, first->op, (int64_t)first->value,
                    (int64_t)value);
    } else if (round == all->count && round < MOST_CHOICES &&
               MAKE_ROOM(model, all->first, all->count)) {
        all->first[all->count++] = (choice){value, model->op};
    }
}

/* A wait for a phase that the controller has not arrived in lacks that controller itself. */
uint64_t barrier_awaited(const npu_model *model, const group_controller *c)
{
    return missing(model, c->row, c->barriers[c->row].arrivals + !names_last_arrival(c));
}

int64_t barrier_phase(const group_controller *c)
{
    return (int64_t)c->barriers[c->row].arrivals - names_last_arrival(c);
}
