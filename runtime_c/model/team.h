/* Several controllers: team.c takes them in turn, requests.c serves them, meetings.c judges them.
 */
#ifndef NPU_MODEL_TEAM_H
#define NPU_MODEL_TEAM_H

#include "order.h"

enum { MOST_PEERS = 64, KEPT_ARRIVALS = 4 };
/* What an iteration counts for against the wait limit, and the fewest that are allowed. */
enum { CYCLES_PER_RETRY = 250000, CYCLES_PER_SPIN = 50000, FEWEST_ITERATIONS = 1000 };

/* One controller at one barrier. Phases count from the start of the dispatch, and never wrap. */
typedef struct {
    uint64_t arrivals;
    uint64_t passed; /* the phases that it has seen complete */
    stamp stamps[KEPT_ARRIVALS];
} attendance;

typedef struct {
    uint64_t value;
    int64_t op;
} choice;

typedef struct {
    int64_t op; /* NPU_NONE if there is none */
    int32_t row;
    uint32_t parity;
} attempt;

typedef struct {
    controller controller;
    uint32_t id;
    int64_t op;
    void *program;
    uint64_t answer;
    uint32_t status;

    bool has_ended, is_asleep;
    bool is_attempting;
    attempt expired; /* the latest that has failed, unless a wait has made up for it since */
    uint64_t ticks_left, alarm; /* the second is by its own clock */
    uint64_t start, clock_lead;

    int32_t row; /* of the barrier that it waits at, or NPU_NONE */
    uint32_t parity;
    uint64_t events, shared_writes_seen;
    attendance *barriers;
    uint64_t *rounds; /* for each declaration of uniformity, how often it has been there */

    int64_t *outcomes;
    size_t outcome_count;
    uint64_t successes, expiries;

    uint32_t line;
    uint64_t
        retries; /* iterations after a failed attempt, since anyone has pushed, arrived or ended */
    uint64_t spins; /* all its other iterations of while loops */
} peer;

/* For one declaration, the value of each round, as the first who got there had it. */
typedef struct {
    choice *first;
    size_t count;
} choices;

struct team {
    npu_team shape;
    peer *peers[MOST_PEERS];
    uint32_t *words;
    uint64_t shared_writes;
    choices *choices;
    uint64_t last_progress;
};

static inline uint32_t peer_count(const npu_model *model)
{
    return model->team->shape.count;
}

/* requests.c */
/* Returns whether the request has taken time. */
bool serve(npu_model *model, peer *p, const npu_request *request);
uint64_t own_clock(const npu_model *model, const peer *p);
npu_state waiting_state(const peer *p);
uint64_t most_iterations(const npu_model *model, uint64_t cycles_each);
void forget_retries(npu_model *model, bool is_progress);

/* meetings.c */
void note_team_arrival(npu_model *model, peer *p, uint32_t row);
/* Comes when a wait begins, and after each test that fails. */
void check_phase(npu_model *model, peer *p);
void note_passage(npu_model *model, peer *p);
void note_choice(npu_model *model, peer *p, uint32_t site, uint64_t value);

#endif
