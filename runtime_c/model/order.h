/* What must have happened before what, whatever the timing.
 *
 * A channel's *position* is the number of words that it has moved. Each actor has a vector clock:
 * for each channel, the position that it is sure to have reached by the time the actor gets this
 * far. Clocks travel with words, lock units, pushes and tokens. None travels against a stream,
 * since nothing says how much a route can buffer.
 */
#ifndef NPU_ORDER_H
#define NPU_ORDER_H

#include "model.h"

/* Shared, and never changed once it is. NULL knows nothing. */
struct vector {
    size_t holders, length;
    uint64_t at[];
};

/* What an actor knew when it did something. `who` is NPU_NONE unless it is a channel. */
typedef struct {
    vector *seen;
    int32_t who;
    uint64_t position;
} stamp;

/* clocks.c */
stamp stamp_of(const actor *a, uint64_t words_ahead);
void drop(vector **v);
uint64_t known(const actor *a, int32_t id);
void learn(npu_model *model, actor *a, stamp s);

/* history.c: the op that pushed the task which moved the word at this position, counted from 1. */
int64_t op_at(const channel *ch, uint64_t position);
void forget_history(channel *ch);

/* races.c */
void forget_accesses(npu_model *model);

#endif
