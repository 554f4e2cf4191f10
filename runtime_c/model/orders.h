/* Open orders. contests.c and locks.c find the turns, choices.c holds them back until they are due,
 * and turns.c logs them. npu_check_orders.h explains the words. */
#pragma once

#include "base.h"

#pragma GCC visibility push(default)
#include "npu_check_orders.h"
#pragma GCC visibility pop

typedef struct contest contest;
struct digest;
struct outlet;

typedef struct {
    npu_turn_kind kind;
    int32_t amount, value;
} turn_facts;

/* An actor has this. */
typedef struct {
    contest *awaited; /* it is held back there */
    contest *own;     /* the actor as a contest, if `knows_own` */
    bool knows_own;
    const contest *wished; /* the log says that it waits there */
    bool is_logged;
} actor_turns;

struct orders {
    contest **contests;
    size_t contest_count;
    size_t chosen_turns; /* those that are yet to be taken */
    bool is_slow;
    bool is_free;  /* nobody is held back any more */
    int32_t last;  /* as NPU_LAST gives it */
    actor *next;   /* it may go, now that the array is at rest */
    word_list retry_lines, wait_lines;
    uint64_t wakings;

    int64_t *log;
    size_t log_words, records, runs;
    actor **logged;
    size_t logged_count;
    bool has_attempts, has_headers_in_data;
    npu_search_notes notes;
    word_list ties;
};

static inline bool is_searching(const npu_model *model)
{
    return model->order == NPU_ORDER_PROVEN;
}

/* The hardware calls these. If one returns false, the actor is blocked, and must ask again. */

/* The channel is about to end its descriptor. */
bool orders_may_end(npu_model *model, channel *ch);
/* The outlet is about to look for room for a packet of `out->packet_id`. */
bool orders_may_begin_packet(npu_model *model, struct outlet *out);
void orders_begin_packet(npu_model *model, struct outlet *out);
/* The controller is about to write the control register of the channel, or else of the core. */
void orders_control(npu_model *model, tile *t, channel *ch, uint32_t offset, uint32_t value);

/* contests.c */

int32_t name_at(const tile *t, npu_name_kind kind, uint32_t index);
int32_t name_of(const npu_model *model, const actor *a);
/* Returns the actor as a contest, or NULL. With `is_needed`, a search makes it one. */
contest *contest_of_actor(npu_model *model, actor *a, bool is_needed);
/* Returns whether the poll, once it holds, is sure to hold until the controller acts. */
bool poll_lasts(npu_model *model, uint32_t address, uint32_t value, uint32_t mask);

/* choices.c */

/* Returns NULL if there is none of that name. */
contest *contest_find(const npu_model *model, int32_t name);
/* Gives the contest of that name. Only a search adds one, and otherwise this may give NULL. */
contest *contest_open(npu_model *model, int32_t name, bool has_had_turns);
int32_t contest_name(const contest *c);
/* Returns whether the choices say who has the next turn. */
bool contest_is_chosen(const npu_model *model, const contest *c);

/* These take NULL for a contest, and then let the actor go. */
bool turn_is_due(const npu_model *model, const actor *a, const contest *c);
/* Returns whether the turn is due. If not, the actor is blocked until it may be. */
bool turn_ask(npu_model *model, actor *a, contest *c, turn_facts t);
/* Runs the array until the controller's turn is due. */
void turn_await(npu_model *model, contest *c, turn_facts t);
/* This comes just before the action, and before any observer hears of it. */
void turn_take(npu_model *model, actor *a, contest *c, turn_facts t);

/* If the sequence is slow, this lets the array come to rest. */
void orders_linger(npu_model *model);
/* A controller that cannot go on tries these in order, with deadlock_resolve() in between. Each
 * returns whether something has changed. The first keeps to the choices; the second ends them. */
bool orders_advance(npu_model *model);
bool orders_give_way(npu_model *model);
/* An iteration of the while loop has had no attempt succeed, and another follows. */
void orders_retry(npu_model *model, uint32_t line, uint64_t retries);
bool orders_let_attempt_wait(const npu_model *model, uint32_t line);

/* turns.c */

/* Logs that the actor waits for the turn, unless the log says so already. */
void turn_wish(npu_model *model, actor *a, const contest *c, turn_facts t);
void turn_log(npu_model *model, actor *a, const contest *c, turn_facts t);
/* Lists the turns that a later run might still overtake. */
void turns_digest(npu_model *model, struct digest *d);
