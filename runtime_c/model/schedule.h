/* Actors, and who moves when. They take turns in the order of their clocks. */
#pragma once

#include "observer.h"
#include "orders.h"

enum { CHUNK_WORDS = 1024 }; /* the most that one step moves */
enum { MOST_SLOWNESS = 64 }; /* the factor by which the random schedule may slow an actor */

/* Does a little, and then calls actor_work() or actor_block(). */
typedef void actor_step(npu_model *, actor *);

/* This is the first member of a channel, a core, a stand-in and a controller. */
struct actor {
    npu_actor_kind kind;
    int32_t id;
    int32_t column; /* NPU_NONE unless it is part of a tile */
    npu_state state;
    actor_step *step;

    uint64_t time;  /* when it can next act; while it is blocked, since when it has been */
    uint64_t order; /* breaks ties in time */
    bool is_scheduled;
    uint32_t fraction;   /* millicycles not yet spent */
    uint32_t slowness;   /* 0 until the schedule has chosen one */
    uint64_t not_before; /* the work of this step cannot end earlier */

    lock *lock; /* the one that it waits for */
    int32_t wanted;
    actor **list, *next; /* the waiters that it is among */

    bool is_reached; /* by the search for who could end the controller's wait */
    actor *next_reached;

    uint16_t reported[NPU_EVENT_OUT_OF_MEMORY + 1]; /* for each kind of event, how many */
    actor_turns turns;
    actor_notes notes;
};

struct scheduler {
    actor **heap; /* holds those that can act, the earliest on top */
    size_t count;
    uint64_t enqueued, steps, random;
    uint32_t extra_slowness[MAX_COLUMNS];
    struct orders orders;
};

/* Returns a zeroed struct of that size which begins with the actor, or NULL after a fatal event. */
void *actor_new(npu_model *model, npu_actor_kind kind, size_t size, actor_step *step);
/* Returns NULL unless the id is that of an actor of this kind. */
void *actor_of(const npu_model *model, int32_t id, npu_actor_kind kind);
void actor_wake(npu_model *model, actor *a);
void actor_wake_all(npu_model *model, actor **list);
void actor_work(npu_model *model, actor *a, npu_state state, uint64_t millicycles);
/* `list` may be NULL, if whoever ends the wait knows the actor. */
void actor_block(actor *a, npu_state state, actor **list);
/* Makes a controller busy for a while, and lets no time pass. */
void actor_occupy(npu_model *model, actor *a, uint64_t cycles);

uint32_t schedule_random(npu_model *model, uint32_t bound);
/* Returns the most words that the next step may move. */
uint32_t schedule_chunk(npu_model *model);
/* These three return whether the run goes on. A step lets the earliest actor act. */
bool schedule_heartbeat(npu_model *model);
bool schedule_step(npu_model *model);
bool schedule_run_until(npu_model *model, uint64_t end);
void schedule_restart_clock(npu_model *model);

static inline bool schedule_is_empty(const npu_model *model)
{
    return model->scheduler->count == 0;
}

static inline uint64_t schedule_next_time(const npu_model *model)
{
    return schedule_is_empty(model) ? UINT64_MAX : model->scheduler->heap[0]->time;
}

/* Returns NULL if the timing alone decides who goes first, and nobody looks. */
static inline const referee *referee_of(const npu_model *model)
{
    const struct orders *o = &model->scheduler->orders;
    return o->contest_count > 0 || o->is_slow || is_searching(model) ? o->referee : NULL;
}
