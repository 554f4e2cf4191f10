/* A controller group. group.c takes its controllers in turn, and requests.c serves them. */
#pragma once

#include "controller.h"

enum { MOST_CONTROLLERS = 64, KEPT_ARRIVALS = 4 };
/* An iteration counts for so much against the wait limit, but the fewest are always allowed. */
enum { CYCLES_PER_RETRY = 250000, CYCLES_PER_SPIN = 50000, FEWEST_ITERATIONS = 1000 };

/* One controller has this at each barrier. Phases count from the run's start, and never wrap. */
typedef struct {
    uint64_t arrivals;
    uint64_t passed; /* the phases that it has seen complete */
    timestamp timestamps[KEPT_ARRIVALS];
} barrier_state;

typedef struct {
    int64_t op; /* NPU_NONE if there is none */
    int32_t row;
    uint32_t parity;
} attempt;

typedef struct {
    union {
        actor actor;
        controller controller; /* begins with the same actor */
    };
    uint32_t id;
    int64_t op;
    void *program;
    uint64_t answer;
    uint32_t status;

    bool has_ended, is_asleep, is_attempting;
    attempt expired; /* the latest that has failed, unless a wait has made up for it since */
    uint64_t ticks_left, alarm; /* the second is by its own clock */
    uint64_t start, clock_lead;

    int32_t row; /* of the barrier that it waits at, or NPU_NONE */
    uint32_t parity;
    uint64_t shared_writes_seen;
    barrier_state *barriers;
    uint64_t *rounds; /* for each declaration of uniformity, how often it has been there */

    int64_t *outcomes;
    size_t outcome_count;
    uint64_t successes, expiries;

    const npu_request *request; /* one that is held back, since its turn is not due */
    contest *contest;           /* at which that request is a turn, or the attempt in hand */
    bool awaits_rest;           /* a search lets an attempt go only when nothing else can */
    bool is_patient;            /* its attempt is a plain wait, in which its clock stands still */
    bool has_begun_attempt;
    bool is_instant;            /* the attempt in hand tests once, and takes no time */
    bool has_succeeded;         /* in an attempt, in this iteration of a while loop */

    uint32_t line;
    uint64_t
        retries;    /* iterations after a failed attempt, since any has pushed, arrived or ended */
    uint64_t spins; /* all its other iterations of while loops */
} group_controller;

typedef struct {
    uint64_t value;
    int64_t op;
} choice;

/* A declaration of uniformity keeps the value of each round, as the first to get there had it. */
typedef struct {
    choice *first;
    size_t count;
} choices;

typedef struct controller_group {
    npu_controller_group shape;
    group_controller *controllers[MOST_CONTROLLERS];
    uint32_t *words;
    uint64_t shared_writes;
    choices *choices;
    uint64_t last_progress;
} controller_group;

void group_clear(npu_model *model);

/* Finds the turn that a new request is, if any. */
void request_receive(npu_model *model, group_controller *c, const npu_request *request);
bool request_is_due(const npu_model *model, const group_controller *c);
/* Returns whether the request has taken time. */
bool request_serve(npu_model *model, group_controller *c, const npu_request *request);
uint64_t request_clock(const npu_model *model, const group_controller *c);
uint64_t request_most_iterations(const npu_model *model, uint64_t cycles_each);
void request_forget_retries(npu_model *model, bool is_progress);

static inline uint32_t group_size(const npu_model *model)
{
    return model->group->shape.count;
}

static inline npu_state waiting_state(const group_controller *c)
{
    return c->row != NPU_NONE ? NPU_STATE_BARRIER : NPU_STATE_POLL;
}
