/* Open orders: who goes first wherever the timing decides.
 *
 * A *contest* is a thing at which that matters, and a *turn* is one actor's action there. Contests
 * and actors have *names*, which are the same in every model: in decimal, the column, two digits
 * for the row, an npu_name_kind, and two digits for the index.
 *
 * A *choice* is three numbers: a contest, an actor and a count. The actor has that many turns at
 * the contest, after those of the earlier choices. A contest of 0 makes the sequence *slow*: it
 * lets the array come to rest before each reset, and before a poll for a state that may pass.
 *
 * A run whose order is NPU_ORDER_PROVEN is part of a search. Its sequence is always slow, it logs
 * the turns of each contest that it meets, and it takes these choices too:
 *   contest, 0, 0        The contest is logged from the start.
 *   contest, actor, -n   After the chosen turns, the actor sleeps there until another has had a
 *                        turn whose kind is among the bits of n.
 *   contest, 0, -1       Turns there wait until the array is at rest, and then go one by one.
 *   NPU_LAST, id, 0      Among those, the actor that knows least of this one goes first.
 *   NPU_RETRY, line, 0   An iteration of this while loop changes nothing, if no attempt succeeds in
 *                        it and another follows.
 *   NPU_WAIT, line, 0    This attempt is only retried until it succeeds, so it is a plain wait.
 */
#ifndef NPU_CHECK_ORDERS_H
#define NPU_CHECK_ORDERS_H

#include "npu_model.h"

enum { NPU_LAST = -1, NPU_RETRY = -2, NPU_WAIT = -3 };

typedef enum {
    NPU_NAME_LOCK = 1,
    NPU_NAME_S2MM,
    NPU_NAME_MM2S,
    NPU_NAME_CORE,
    NPU_NAME_CONTROLLER, /* those of a group count from 1 */
    NPU_NAME_MERGE,      /* before an S2MM channel */
    NPU_NAME_CORE_MERGE,
    NPU_NAME_BARRIER,
    NPU_NAME_ARBITER
} npu_name_kind;

typedef enum {
    NPU_TURN_TAKE,
    NPU_TURN_GIVE,
    NPU_TURN_DROP, /* a release of a negative value */
    NPU_TURN_TEST, /* for one value, or with an amount of -1 for several */
    NPU_TURN_SET,
    NPU_TURN_KEEP, /* a set to the value that the lock has */
    NPU_TURN_PACKET,

    /* A channel or a core is itself a contest once it is stopped, or awaited by an attempt. */
    NPU_TURN_STEP,
    NPU_TURN_STOP,
    NPU_TURN_FINISH, /* of a task, or of a barrier's phase */
    NPU_TURN_ARRIVE, /* at a barrier that still lacks several others */
    NPU_TURN_LEAVE_ONE,
    NPU_TURN_SUCCEED,
    NPU_TURN_EXPIRE
} npu_turn_kind;

/* Comes before each run. The first one after a load keeps the choices for those that follow. */
void npu_model_choose(npu_model *model, const int32_t *numbers, size_t count);
/* Comes at the start of each run of a search. A host is slow, so each core has by then finished a
 * row of releases (see core.h) of which the controller knows one. */
void npu_model_finish_rows(npu_model *model);
/* Follows the last run's sequence, and lets all that is still held back happen. */
void npu_model_end_choices(npu_model *model);

/* The log is a list of records, each with these words: the contest, the actor's name and id, the
 * npu_turn_kind, the amount, the lock's value before, the run, the actor's time, the start of the
 * row of releases that the turn continues or 0, and a count. Then come that many times: how far the
 * actor knew each one to be, in the order of their first records.
 * A record whose time is 0 says only that the actor has begun to wait for that turn. */
const int64_t *npu_model_turns(const npu_model *model, size_t *count);

typedef struct {
    int64_t repeats_from; /* the record from which the run is like some other, or NPU_NONE */
    bool lacks_turns;     /* a contest was found only after its first turn */
    bool is_too_long;     /* for the log */
    bool was_slow;        /* so that the slowness may have counted */
    bool is_unsettled;    /* the run has given up an order that may be possible */
    bool runs_on;         /* the array did not come to rest after the last run */
    bool has_ended_row;   /* only the end of a row has put a turn before the next run */
    bool retries_for_ever;
    bool has_blind_poll;  /* firmware has polled for a state that may pass */
    int32_t cut;          /* an actor that was stopped while it might have been moving words */
    uint64_t cut_words;   /* those that it was sure to have moved */
} npu_search_notes;

const npu_search_notes *npu_model_search_notes(const npu_model *model);
/* Returns whether values that depend on the order might steer a core or a packet. */
bool npu_model_data_steers(const npu_model *model);
/* Returns pairs of actors that share a stream or a lock, apart from the locks that are contests. */
const int32_t *npu_model_ties(npu_model *model, size_t *count);

#endif
