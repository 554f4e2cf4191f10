/* Locks: counters from 0 to 63. */
#include "model.h"

void set_lock(npu_model *model, lock *l, int32_t value)
{
    l->value = value;
    wake_all(model, &l->waiters);
}

bool try_acquire(npu_model *model, actor *a, lock *l, int32_t wanted)
{
    if (l->is_foreign) {
        return true;
    }
    if (l->has_overflowed) {
        return raise_event(model, NPU_EVENT_UNKNOWN, a, NPU_UNKNOWN_LOCK_VALUE, l->id, 0);
    }
    if (wanted < 0) {
        note_lock_wanted(model, a, l);
    }
    if (l->is_held || (wanted < 0 ? l->value < -wanted : l->value != wanted)) {
        return false;
    }
    if (wanted < 0) {
        note_lock(model, a, l, wanted);
        set_lock(model, l, l->value + wanted);
    } else {
        note_lock_seen(model, a, l);
    }
    return true;
}

bool acquire(npu_model *model, actor *a, lock *l, int32_t wanted)
{
    if (try_acquire(model, a, l, wanted)) {
        return true;
    }
    a->lock = l;
    a->wanted = wanted;
    block(a, NPU_STATE_LOCK, &l->waiters);
    return false;
}

void release(npu_model *model, actor *a, lock *l, int32_t value)
{
    const tile *t = l->tile;
    const int32_t sum = l->value + value;
    if ((sum < 0 || sum > LOCK_MAX) && !model->dispatch.is_partial) {
        const uint32_t flags = sum < 0 ? t->layout->lock_underflow : t->layout->lock_overflow;
        const int64_t place = (int64_t)t->column * (1 << 25) + (t->row << 20);
        word_at(t, flags)[l->id / 32] |= 1U << l->id % 32;
        l->has_overflowed = true;
        raise_event(model, NPU_EVENT_LOCK_RANGE, a, place, l->id, sum);
    }
    l->last_releaser = a;
    note_lock(model, a, l, MIN(MAX(sum, 0), LOCK_MAX) - l->value);
    set_lock(model, l, MIN(MAX(sum, 0), LOCK_MAX));
}

static lock *find(npu_model *model, uint32_t column, uint32_t row, uint32_t id)
{
    tile *t = real_tile(model, column, row);
    return t != NULL && id < t->layout->locks ? &t->locks[id] : NULL;
}

void npu_model_hold(npu_model *model, uint32_t column, uint32_t row, uint32_t id, bool held)
{
    lock *l = find(model, column, row, id);
    if (l != NULL) {
        l->is_held = held;
        wake_all(model, &l->waiters);
    }
}

void npu_model_guess_lock(npu_model *model, uint32_t column, uint32_t row, uint32_t id)
{
    lock *l = find(model, column, row, id);
    if (l != NULL) {
        l->is_guessed = true;
    }
}
