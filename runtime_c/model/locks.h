/* A lock is a counter from 0 to LOCK_MAX. */
#pragma once

#include "observer.h"
#include "orders.h"

/* A lock with one giver and one taker has no open order, as long as it cannot overflow. */
typedef struct {
    contest *contest;
    bool is_looked_up, has_had_turns;
    const actor *giver, *taker; /* the first of each, other than a controller */
    /* The giver knows of `known` of the units that are `taken`, and of `marked` once it knows that
     * the taker has reached `mark`. */
    uint64_t taken, known, marked, mark;
    /* The giver knows the taker's time `heard`, and has given `blind` units since it learnt it. */
    uint64_t blind, heard;
} lock_use;

struct lock {
    tile *tile;
    uint32_t id;
    int32_t value;
    bool is_held, is_guessed, is_foreign;
    bool has_overflowed; /* since it was last written, so that its value is unknown */
    actor *waiters;
    const actor *last_releaser;
    lock_use use;
    lock_notes notes;
};

/* Returns NULL if the device has none there. */
lock *lock_at(npu_model *model, uint32_t column, uint32_t row, uint32_t id);
/* A `wanted` below 0 takes that much, and any other tests for just that value. */
bool lock_try_acquire(npu_model *model, actor *a, lock *l, int32_t wanted);
/* This one blocks the actor if it fails. */
bool lock_acquire(npu_model *model, actor *a, lock *l, int32_t wanted);
/* A core or a channel asks this before each release. If it may not, it is blocked. */
bool lock_may_release(npu_model *model, actor *a, lock *l, int32_t value);
void lock_release(npu_model *model, actor *a, lock *l, int32_t value);
void lock_write(npu_model *model, lock *l, int32_t value);
