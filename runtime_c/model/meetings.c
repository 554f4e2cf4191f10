/* What controllers do at barriers and at uniform branches, held against the rules. The model counts
 * whole phases here by itself, apart from the words that the firmware shares. */
#include "team.h"

enum { MOST_CHOICES = 1 << 20 };

static const attendance *attendance_of(const npu_model *model, uint32_t id, int32_t row)
{
    return &model->team->peers[id]->barriers[row];
}

/* A bit for each controller that has arrived less often. */
static uint64_t missing(const npu_model *model, int32_t row, uint64_t arrivals)
{
    uint64_t who = 0;
    for (uint32_t id = 0; id < model->team->shape.count; id++) {
        who |= (uint64_t)(attendance_of(model, id, row)->arrivals < arrivals) << id;
    }
    return who;
}

/* Those whose arrival, if it has happened, this controller cannot be sure of. */
static uint64_t unproven(const npu_model *model, const peer *p, int32_t row, uint64_t arrivals)
{
    uint64_t who = missing(model, row, arrivals);
    for (uint32_t id = 0; model->is_patient && arrivals > 0 && id < model->team->shape.count;
         id++) {
        const stamp *s = &attendance_of(model, id, row)->stamps[(arrivals - 1) % KEPT_ARRIVALS];
        who |= (uint64_t)(known(&p->controller.actor, s->who) < s->position) << id;
    }
    return who;
}

void note_team_arrival(npu_model *model, peer *p, uint32_t row)
{
    actor *self = &p->controller.actor;
    attendance *own = &p->barriers[row];
    const uint64_t late = unproven(model, p, (int32_t)row, own->arrivals);
    if (late != 0 && row != NPU_ROW_OF_EXCHANGES) {
        raise_event(model, NPU_EVENT_DOUBLE_ARRIVAL, self, row, (int64_t)own->arrivals - 1,
                    (int64_t)late);
    }
    stamp *s = &own->stamps[own->arrivals % KEPT_ARRIVALS];
    drop(&s->seen);
    p->events++;
    if (model->follows_order) {
        learn(model, self, (stamp){NULL, self->id, p->events});
    }
    *s = (stamp){stamp_of(self, 0).seen, self->id, p->events};
    p->parity = own->arrivals++ & 1;
    p->row = row == NPU_ROW_OF_EXCHANGES ? NPU_ROW_OF_EXCHANGES : NPU_NONE;
}

/* The phase of its last arrival is the only one that a controller can wait for. */
static bool names_last_arrival(const peer *p)
{
    return p->parity != (p->barriers[p->row].arrivals & 1);
}

/* The other parity names the phase before, which reads as pending again once the next is complete.
 */
void check_phase(npu_model *model, peer *p)
{
    const attendance *own = &p->barriers[p->row];
    if (!names_last_arrival(p) && own->passed < own->arrivals &&
        (model->is_patient || missing(model, p->row, own->arrivals) == 0)) {
        raise_event(model, NPU_EVENT_STALE_WAIT, &p->controller.actor, p->row,
                    (int64_t)own->arrivals, p->parity);
    }
}

void note_passage(npu_model *model, peer *p)
{
    attendance *own = &p->barriers[p->row];
    if (names_last_arrival(p) && own->arrivals > 0 && missing(model, p->row, own->arrivals) == 0) {
        own->passed = own->arrivals;
        for (uint32_t id = 0; model->follows_order && id < model->team->shape.count; id++) {
            const stamp *stamps = attendance_of(model, id, p->row)->stamps;
            learn(model, &p->controller.actor, stamps[(own->arrivals - 1) % KEPT_ARRIVALS]);
        }
    }
}

void note_choice(npu_model *model, peer *p, uint32_t site, uint64_t value)
{
    choices *all = &model->team->choices[site];
    const uint64_t round = p->rounds[site]++;
    if (round < all->count && all->first[round].value != value) {
        const choice *first = &all->first[round];
        raise_event(model, NPU_EVENT_SPLIT, &p->controller.actor, first->op, (int64_t)first->value,
                    (int64_t)value);
    } else if (round == all->count && round < MOST_CHOICES) {
        choice *more = with_room(model, all->first, all->count, sizeof *more);
        if (more != NULL) {
            all->first = more;
            more[all->count++] = (choice){value, model->op};
        }
    }
}

static const peer *peer_of(const npu_model *model, const actor *a)
{
    return a->kind == NPU_IS_CONTROLLER && a != &model->lead.actor ? (const peer *)a : NULL;
}

/* Whom a wait lacks. One for a phase that it has not arrived in lacks the waiter itself. */
static uint64_t awaited(const npu_model *model, const peer *p)
{
    return missing(model, p->row, p->barriers[p->row].arrivals + !names_last_arrival(p));
}

bool peer_could_help(const npu_model *model, const actor *helper, const actor *a)
{
    const peer *other = peer_of(model, helper), *p = peer_of(model, a);
    if (other == NULL || other->id >= model->team->shape.count) {
        return false;
    }
    if (p != NULL && a->state == NPU_STATE_BARRIER) {
        return awaited(model, p) >> other->id & 1;
    }
    const uint32_t columns = model->team->shape.columns;
    return a->kind == NPU_IS_CHANNEL && a->state == NPU_STATE_IDLE && columns > 0 &&
           (uint32_t)((const channel *)a)->tile->column / columns == other->id;
}

void describe_peer(const npu_model *model, const actor *a, npu_actor *out)
{
    const peer *p = peer_of(model, a);
    out->index = p != NULL ? (int32_t)p->id : NPU_NONE;
    if (p == NULL || p->id >= model->team->shape.count) {
        return;
    }
    out->column = (int32_t)(p->id * model->team->shape.columns);
    out->peer.is_retrying = p->expired.op != NPU_NONE && !p->has_ended;
    out->peer.op = out->peer.is_retrying ? p->expired.op : p->op;
    out->peer.status = p->status;
    out->peer.line = p->line;
    out->peer.spins = p->spins;
    out->peer.successes = p->successes;
    out->peer.expiries = p->expiries;
    out->peer.start = p->start;
    out->peer.end = p->has_ended ? a->time : model->now;
    if (a->state == NPU_STATE_BARRIER) {
        out->peer.row = p->row;
        out->peer.phase = (int64_t)p->barriers[p->row].arrivals - names_last_arrival(p);
    }
    out->controller = out->peer;
}
