/* The accesses to memory that another access could still race with. */
#pragma once

#include "observer.h"
#include "patterns.h"

#pragma GCC visibility push(default)
#include "npu_check_races.h"
#pragma GCC visibility pop

/* One run of a descriptor, or adjacent bytes that a core or controller reaches at one position. */
typedef struct {
    pattern pattern;
    uint64_t start, end; /* the actor's positions before its first element, and at its latest */
    interval bounds, reach; /* the second also holds all earlier accesses of the trail */
    int64_t op;             /* or a core's instruction */
    uint32_t bd;
    npu_access_kind kind;
    bool is_vague, is_speculative, has_raced;
} memory_use;

/* A rival is the trail of another actor in the same memory, where one of the two changes it. */
typedef struct {
    struct trail *trail;
    npu_race reported; /* last in this run */
} rival;

/* A trail holds one actor's accesses to one buffer, oldest first: those that may change it, or else
 * those that do not. */
typedef struct trail {
    struct trail *next; /* of the same actor */
    int32_t who, buffer;
    const tile *tile; /* NULL for a host buffer */
    interval place;   /* of the buffer */
    bool changes, has_read;
    memory_use *unwritten; /* its first read, if that found nothing written and is not reported */
    memory_use *uses;
    size_t count, room;
    rival *rivals;
    size_t rival_count;
} trail;

/* Returns NULL after a fatal event. */
trail *trail_of(npu_model *model, actor *a, int32_t buffer, bool is_host, bool changes);
/* Returns the trail's copy of the access, or NULL after a fatal event. */
memory_use *trail_add(npu_model *model, trail *t, const memory_use *use);
/* This follows the end of the latest access. */
void trail_settle(trail *t);
/* Drops the accesses that a later one repeats, and those that nothing can race with any more. */
void trail_shorten(npu_model *model, trail *t);
/* Drops the trails of all actors in the tiles, and unless `keeps_host` those in host buffers. */
void trails_forget(npu_model *model, bool keeps_host);

static inline npu_access trail_access(const trail *t, const memory_use *use)
{
    return (npu_access){t->who, use->kind, use->op, use->bd, use->is_vague};
}

static inline memory_use *trail_latest(const trail *t)
{
    return t->count > 0 ? &t->uses[t->count - 1] : NULL;
}
