/* Open orders. contests.c and lock_turns.c find the turns, choices.c holds them back until they are
 * due, and turns.c logs them. npu_check_orders.h explains the words. */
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

/* The hardware asks this before each turn. If it may not go, the actor is blocked, and must ask
 * again; a controller waits instead. */
typedef struct {
    bool (*may_end)(npu_model *, channel *); /* its descriptor */
    /* The outlet is about to look for room for a packet of its `packet_id`. */
    bool (*may_begin_packet)(npu_model *, struct outlet *);
    void (*begins_packet)(npu_model *, struct outlet *);
    /* The controller is about to write a register of the channel, or else of the tile's core. */
    void (*controls)(npu_model *, tile *, channel *, uint32_t offset, uint32_t value);
    void (*wants_lock)(npu_model *, actor *, lock *, turn_facts); /* and cannot have it yet */
    bool (*may_lock)(npu_model *, actor *, lock *, turn_facts);
    void (*locks)(npu_model *, actor *, lock *, turn_facts);
} referee;

struct orders {
    const referee *referee;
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

/* names.c */

int32_t name_at(const tile *t, npu_name_kind kind, uint32_t index);
int32_t name_of(const npu_model *model, const actor *a);

/* contests.c and lock_turns.c */

/* Returns the contest at which the actor has this turn, or NULL if the order is not open. */
contest *lock_contest(npu_model *model, const actor *a, lock *l, turn_facts t);
void lock_turn_wish(npu_model *model, actor *a, lock *l, turn_facts t);
bool lock_turn_ask(npu_model *model, actor *a, lock *l, turn_facts t);
void lock_turn_take(npu_model *model, actor *a, lock *l, turn_facts t);
/* Returns whether the poll, once it holds, is sure to hold until the controller acts. */
bool poll_lasts(npu_model *model, uint32_t address, uint32_t value, uint32_t mask);

/* choices.c */

void choices_begin(npu_model *model, const int32_t *numbers, size_t count);
/* Returns NULL if there is none of that name. */
contest *contest_find(const npu_model *model, int32_t name);
/* Gives the contest of that name. Only a search adds one, and otherwise this may give NULL. */
contest *contest_open(npu_model *model, int32_t name, bool has_had_turns);
/* Returns the actor as a contest, or NULL. With `is_needed`, a search makes it one. */
contest *contest_of_actor(npu_model *model, actor *a, bool is_needed);
/* Returns whether the choices say who has the next turn. */
bool contest_is_chosen(const npu_model *model, const contest *c);

/* These take NULL for a contest, and then let the actor go. */
bool turn_is_due(const npu_model *model, const actor *a, const contest *c);
/* Logs that the actor waits for the turn, unless the log says so already. */
void turn_wish(npu_model *model, actor *a, const contest *c, turn_facts t);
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

void turn_log(npu_model *model, actor *a, int32_t name, turn_facts t, bool is_taken);
/* The controller learns of each turn that continues a row of releases of which it knows one. */
void turns_learn_rows(npu_model *model);
/* Lists the turns that a later run might still overtake. */
void turns_digest(npu_model *model, struct digest *d);
void lock_turns_digest(const npu_model *model, struct digest *d);
