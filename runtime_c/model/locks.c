#include "locks.h"

#include "clocks.h"
#include "schedule.h"
#include "tiles.h"

static void set_value(npu_model *model, lock *l, int32_t value)
{
    l->value = value;
    actor_wake_all(model, &l->waiters);
}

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

static bool may_go(npu_model *model, actor *a, lock *l, turn_facts t)
{
    return model->scheduler->orders.contest_count == 0 ||
           (turn_ask(model, a, own_contest(model, a, t), step) &&
            turn_ask(model, a, l->use.contest, t));
}

static void take_turn(npu_model *model, actor *a, lock *l, turn_facts t)
{
    lock_use *use = &l->use;
    if (model->scheduler->orders.contest_count > 0) {
        t.value = l->value;
        turn_take(model, a, own_contest(model, a, t), step);
        turn_take(model, a, use->contest, t);
    }
    use->has_had_turns = true;
    if (t.kind == NPU_TURN_TAKE && is_searching(model)) {
        use->taken += (uint64_t)t.amount;
        if (use->marked == use->known) {
            use->marked = use->taken;
            use->mark = clock_tick(a).time;
        }
    }
}

static bool can_acquire(const lock *l, int32_t wanted)
{
    return !l->is_held && (wanted < 0 ? l->value >= -wanted : l->value == wanted);
}

bool lock_try_acquire(npu_model *model, actor *a, lock *l, int32_t wanted)
{
    if (l->is_foreign) {
        return true;
    }
    if (l->has_overflowed) {
        return event_raise(model, NPU_EVENT_UNKNOWN, a, NPU_UNKNOWN_LOCK_VALUE, l->id, 0);
    }
    const turn_facts t = {wanted < 0 ? NPU_TURN_TAKE : NPU_TURN_TEST, abs(wanted), l->value};
    contest *c = lock_contest(model, a, l, t);
    if (a->kind == NPU_IS_CONTROLLER && can_acquire(l, wanted)) {
        turn_await(model, c, t);
    }
    if (!can_acquire(l, wanted)) {
        turn_wish(model, a, c, t);
        return false;
    }
    if (!may_go(model, a, l, t)) {
        return false;
    }
    take_turn(model, a, l, t);
    if (wanted < 0) {
        NOTIFY(changing_lock, model, a, l, wanted);
        set_value(model, l, l->value + wanted);
    } else {
        NOTIFY(lock_seen, model, a, l);
    }
    return true;
}

bool lock_acquire(npu_model *model, actor *a, lock *l, int32_t wanted)
{
    a->turns.awaited = NULL;
    if (lock_try_acquire(model, a, l, wanted)) {
        return true;
    }
    if (a->turns.awaited != NULL) { /* It is only held back. */
        return false;
    }
    a->lock = l;
    a->wanted = wanted;
    actor_block(a, NPU_STATE_LOCK, &l->waiters);
    return false;
}

static turn_facts release_of(const lock *l, int32_t value)
{
    return (turn_facts){value < 0 ? NPU_TURN_DROP : NPU_TURN_GIVE, abs(value), l->value};
}

bool lock_may_release(npu_model *model, actor *a, lock *l, int32_t value)
{
    lock_contest(model, a, l, release_of(l, value));
    return value == 0 || may_go(model, a, l, release_of(l, value));
}

void lock_release(npu_model *model, actor *a, lock *l, int32_t value)
{
    const turn_facts release = release_of(l, value);
    if (value != 0 && a->kind == NPU_IS_CONTROLLER) {
        turn_await(model, lock_contest(model, a, l, release), release);
    }
    if (value != 0) {
        take_turn(model, a, l, release);
    }
    const tile *t = l->tile;
    const int32_t sum = l->value + value, clamped = MIN(MAX(sum, 0), LOCK_MAX);
    if (sum != clamped && !model->config.is_partial && !l->is_foreign) {
        const uint32_t flags = sum < 0 ? t->layout->lock_underflow : t->layout->lock_overflow;
        const int64_t place = (int64_t)t->column * (1 << COLUMN_SHIFT) + (t->row << ROW_SHIFT);
        word_at(t, flags)[l->id / 32] |= 1U << l->id % 32;
        l->has_overflowed = true;
        event_raise(model, NPU_EVENT_LOCK_RANGE, a, place, l->id, sum);
    }
    l->last_releaser = a;
    NOTIFY(changing_lock, model, a, l, clamped - l->value);
    set_value(model, l, clamped);
}

void lock_write(npu_model *model, lock *l, int32_t value)
{
    if (model->op >= 0) { /* Otherwise the design is being loaded. */
        turn_facts set = {NPU_TURN_SET, value, l->value};
        turn_await(model, lock_contest(model, model->controller, l, set), set);
        set.kind = value == l->value ? NPU_TURN_KEEP : NPU_TURN_SET;
        take_turn(model, model->controller, l, set);
    }
    l->has_overflowed = false;
    NOTIFY(setting_lock, model, l, value);
    set_value(model, l, value);
}

lock *lock_at(npu_model *model, uint32_t column, uint32_t row, uint32_t id)
{
    tile *t = tile_at(model, column, row);
    return t != NULL && id < t->layout->locks ? &t->locks[id] : NULL;
}

void npu_model_hold(npu_model *model, uint32_t column, uint32_t row, uint32_t id, bool held)
{
    lock *l = lock_at(model, column, row, id);
    if (l != NULL) {
        l->is_held = held;
        actor_wake_all(model, &l->waiters);
    }
}

void npu_model_guess_lock(npu_model *model, uint32_t column, uint32_t row, uint32_t id)
{
    lock *l = lock_at(model, column, row, id);
    if (l != NULL) {
        l->is_guessed = true;
    }
}
