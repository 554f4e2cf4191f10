#include "locks.h"

#include "schedule.h"
#include "tiles.h"

static void set_value(npu_model *model, lock *l, int32_t value)
{
    l->value = value;
    actor_wake_all(model, &l->waiters);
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
    const referee *r = referee_of(model);
    if (r != NULL && !can_acquire(l, wanted)) {
        r->wants_lock(model, a, l, t);
    }
    /* A controller waits for its turn, and the value may change meanwhile. */
    if (!can_acquire(l, wanted) ||
        (r != NULL && !(r->may_lock(model, a, l, t) && can_acquire(l, wanted)))) {
        return false;
    }
    if (r != NULL) {
        r->locks(model, a, l, t);
    }
    if (wanted < 0) {
        NOTIFY(changing_lock, model, a, l, wanted, true);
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
    const referee *r = referee_of(model);
    return r == NULL || value == 0 || r->may_lock(model, a, l, release_of(l, value));
}

void lock_release(npu_model *model, actor *a, lock *l, int32_t value)
{
    const referee *r = referee_of(model);
    if (r != NULL && value != 0) {
        if (a->kind == NPU_IS_CONTROLLER) {
            r->may_lock(model, a, l, release_of(l, value));
        }
        r->locks(model, a, l, release_of(l, value));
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
    NOTIFY(changing_lock, model, a, l, clamped - l->value, false);
    set_value(model, l, clamped);
}

void lock_write(npu_model *model, lock *l, int32_t value)
{
    const referee *r = referee_of(model);
    if (r != NULL && model->op >= 0) { /* Otherwise the design is being loaded. */
        turn_facts set = {NPU_TURN_SET, value, l->value};
        r->may_lock(model, model->controller, l, set);
        set.kind = value == l->value ? NPU_TURN_KEEP : NPU_TURN_SET;
        r->locks(model, model->controller, l, set);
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
