/* What must have happened before what, whatever the timing.
 *
 * A channel's *position* is the number of words that it has moved. Each actor has a vector clock:
 * for each channel, the position that it is sure to have reached by the time the actor gets this
 * far. Clocks travel with words, lock units, pushes and tokens. None travels against a stream,
 * since nothing says how much a route can buffer.
 */
#pragma once

#include "observer.h"

extern const observer clocks_observer;

/* The timestamp holds the actor's clock until clock_drop(). */
timestamp clock_timestamp(const actor *a, uint64_t words_ahead);
void clock_drop(vector_clock **clock);
/* Returns the position that the actor is sure the channel `id` has reached. */
uint64_t clock_known(const actor *a, int32_t id);
void clock_learn(npu_model *model, actor *a, timestamp s);
/* Returns the channel that has sent the next words of the inlet, or NPU_NONE. */
int32_t clock_next_sender(const inlet *in);
