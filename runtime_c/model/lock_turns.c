/* Finds the locks whose order is open, and the turns at them. */
#include "clocks.h"
#include "schedule.h"
#include "tiles.h"

static bool opens_order(const actor *a, lock *l, turn_facts t)
{
    lock_use *use = &l->use;
    const actor **first = t.kind == NPU_TURN_TAKE ? &use->taker : &use->giver;
    if (a->kind == NPU_IS_CONTROLLER || (t.kind != NPU_TURN_TAKE && t.kind != NPU_TURN_GIVE) ||
        (*first != NULL && *first != a)) {
        return true;
    }
    *first = a;
    if (t.kind == NPU_TURN_TAKE) {
        return false;
    }
    if (use->marked > use->known && clock_follows(a, (moment){use->taker->id, use->mark})) {
        use->known = use->marked;
    }
    return use->taken - use->known + (uint64_t)(t.value + t.amount) > LOCK_MAX;
}

/* The locks of a bare stream also belong to parts that are not loaded, so no order is known. */
contest *lock_contest(npu_model *model, const actor *a, lock *l, turn_facts t)
{
    lock_use *use = &l->use;
    if (!use->is_looked_up) {
        use->contest = contest_find(model, name_at(l->tile, NPU_NAME_LOCK, l->id));
        use->is_looked_up = true;
    }
    if (use->contest == NULL && is_searching(model) && !model->config.is_partial &&
        opens_order(a, l, t)) {
        const int32_t name = name_at(l->tile, NPU_NAME_LOCK, l->id);
        use->contest = contest_open(model, name, use->has_had_turns);
    }
    return use->contest;
}

/* Each thing that a core does to a lock is a step of its own, and so is a channel's acquire. */
static contest *own_contest(npu_model *model, actor *a, turn_facts t)
{
    const bool is_acquire = t.kind == NPU_TURN_TAKE || t.kind == NPU_TURN_TEST;
    const bool is_step = a->kind == NPU_IS_CORE || (a->kind == NPU_IS_CHANNEL && is_acquire);
    return is_step ? contest_of_actor(model, a, false) : NULL;
}

static const turn_facts step = {NPU_TURN_STEP, 0, 0};

void lock_turn_wish(npu_model *model, actor *a, lock *l, turn_facts t)
{
    turn_wish(model, a, lock_contest(model, a, l, t), t);
}

bool lock_turn_ask(npu_model *model, actor *a, lock *l, turn_facts t)
{
    contest *c = lock_contest(model, a, l, t);
    if (a->kind == NPU_IS_CONTROLLER) {
        turn_await(model, c, t);
        return true;
    }
    return model->scheduler->orders.contest_count == 0 ||
           (turn_ask(model, a, own_contest(model, a, t), step) && turn_ask(model, a, c, t));
}

void lock_turn_take(npu_model *model, actor *a, lock *l, turn_facts t)
{
    lock_use *use = &l->use;
    if (model->scheduler->orders.contest_count > 0) {
        t.value = l->value;
        turn_take(model, a, own_contest(model, a, t), step);
        turn_take(model, a, use->contest, t);
    }
    use->has_had_turns = true;
    if (t.kind == NPU_TURN_GIVE && use->taker != NULL && use->taker != a) {
        const uint64_t heard = clock_time_known(a, use->taker->id);
        use->blind = heard > use->heard ? 0 : use->blind + (uint64_t)t.amount;
        use->heard = MAX(use->heard, heard);
    }
    if (t.kind == NPU_TURN_TAKE && is_searching(model)) {
        use->taken += (uint64_t)t.amount;
        if (use->marked == use->known) {
            use->marked = use->taken;
            use->mark = clock_tick(a).time;
        }
    }
}

/* Whether a lock's order is open depends on earlier dispatches too. Its taker may get a rival, and
 * a giver that never hears of the taker may get further ahead each time, until it overflows. */
void lock_turns_digest(const npu_model *model, digest *d)
{
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        for (const lock *l = t->locks; l < t->locks + MAX_LOCKS; l++) {
            const lock_use *use = &l->use;
            if (use->contest == NULL && (use->giver != NULL || use->taker != NULL)) {
                digest_begin(d, "users");
                digest_lock(d, l);
                digest_actor(d, use->giver ? use->giver->id : NPU_NONE);
                digest_actor(d, use->taker ? use->taker->id : NPU_NONE);
                digest_add(d, use->blind);
                digest_commit(d);
            }
        }
    }
}
