/* What must have happened before what, whatever the timing.
 *
 * A channel's *position* is the number of words that it has moved. That of any other actor is the
 * number of its *ticks*, which separate what it does. Each actor has a vector clock: for each other
 * one, how far that is sure to have got by the time the actor gets this far. Clocks travel with
 * words, lock units, pushes and tokens. Against a stream they travel only as far as even the most
 * buffering would hold its sender back.
 */
#pragma once

#include "digest.h"
#include "observer.h"

/* Moments and timestamps have the position above these bits. In them a channel counts its ticks
 * since its last word. */
enum { TICK_BITS = 12 };

typedef struct {
    int32_t who;
    uint64_t time;
} moment;

extern const observer clocks_observer;

/* Gives what the actor is about to do a moment of its own. */
moment clock_tick(actor *a);
/* Returns whether the moment is sure to precede what the actor does next. */
bool clock_follows(const actor *a, moment m);
/* Returns the position of the next word that a channel moves, or of another actor's next access. */
uint64_t clock_next_position(const actor *a);
/* Returns the position that the actor is sure the actor `id` has reached. */
uint64_t clock_known(const actor *a, int32_t id);
/* This one is for a channel that has just sent words, at the one with `later` others behind it. */
uint64_t clock_known_at_word(const channel *ch, int32_t id, uint64_t later);
/* Returns whether full routes could make the actor follow that position of `id`, although its clock
 * does not show it: routes with no known limit, or the branches of a broadcast. */
bool clock_may_miss(const npu_model *model, const actor *a, int32_t id, uint64_t position);
/* This one gives the time of a moment, with its ticks. */
uint64_t clock_time_known(const actor *a, int32_t id);
/* Returns the position of `id` that every controller is sure of, and so every task yet to come. */
uint64_t clock_known_to_controllers(const npu_model *model, int32_t id);

/* Covers all that the actor has done, and a channel's next words. It holds the actor's clock until
 * clock_drop(). */
timestamp clock_timestamp(actor *a, uint64_t words_ahead);
void clock_drop(vector_clock **clock);
void clock_learn(npu_model *model, actor *a, timestamp s);
/* The actor learns of all that the other has done, and of all that the other knows. */
void clock_learn_from(npu_model *model, actor *a, actor *other);
/* Returns the actor that has sent the next words of the inlet, or NPU_NONE. */
int32_t clock_next_sender(const inlet *in);

/* Drops from the clocks what the first controller knows too, unless it `stays` for that holder. */
void clocks_thin(npu_model *model, const bool *stays);

/* Lists what the timestamp teaches, under the name that the digest's item has so far. */
void timestamp_digest(digest *d, timestamp s);
void clocks_digest(npu_model *model, digest *d);
