/* For emitted code only: barriers, votes, and waits that may fail without ending the call.
 * The including file defines NPU_CONTROLLERS.
 *
 * The shared words form rows, with one word in each for each controller. Only its owner writes a
 * word, so nothing needs to be atomic. Counts are compared modulo 2^32. */
#ifndef NPU_SYNC_H
#define NPU_SYNC_H

#include "npu_firmware.h"

enum {
    NPU_ROW_EXCHANGES = 0, /* counts the exchanges */
    NPU_ROW_SLOTS = 1,     /* two slots, of a low and a high row each, hold their values */
    NPU_ROW_BARRIERS = 5   /* from here on, each row counts the arrivals at one barrier */
};

static inline uint32_t npu_shared(const npu_controller *controller, uint32_t row, uint32_t id)
{
    return controller->shared + NPU_WORD_BYTES * (row * NPU_CONTROLLERS + id);
}

static inline uint32_t npu_shared_word(npu_controller *controller, uint32_t row, uint32_t id)
{
    return npu_port_read(controller, npu_shared(controller, row, id));
}

static inline void npu_share(npu_controller *controller, uint32_t row, uint32_t word)
{
    npu_port_write(controller, npu_shared(controller, row, controller->id), word);
}

static inline npu_status npu_check_id(npu_controller *controller, uint32_t line)
{
    return controller->id < NPU_CONTROLLERS
               ? NPU_OK
               : npu_stop(controller, NPU_ERR_ARGUMENT_RANGE, line, controller->id,
                          NPU_TEXT("the id must be below the number of controllers"));
}

static inline void npu_clear_shared(npu_controller *controller, uint32_t rows)
{
    for (uint32_t row = 0; row < rows; row++) {
        npu_share(controller, row, 0);
    }
}

/* Phase k of a call is complete when every controller has arrived k + 1 times in that call. */

typedef struct {
    uint32_t row;
    uint32_t first; /* the count with which each controller begins the call */
    uint32_t arrivals;
} npu_barrier;

static inline void npu_barrier_init(npu_controller *controller, npu_barrier *barrier, uint32_t row)
{
    barrier->row = row;
    barrier->first = npu_shared_word(controller, row, controller->id);
    barrier->arrivals = 0;
}

/* This is a release: whoever sees the new count also sees all that came before it. */
static inline void npu_count_arrival(npu_controller *controller, npu_barrier *barrier)
{
    barrier->arrivals++;
    npu_port_barrier(controller);
    npu_share(controller, barrier->row, barrier->first + barrier->arrivals);
}

/* Waits until the current phase has the other parity, and acquires. */
NPU_NOINLINE npu_status npu_pass(npu_controller *controller, const npu_barrier *barrier,
                                 uint32_t parity, uint32_t line)
{
    npu_timer timer;
    uint32_t slowest; /* the controller that has arrived least often */
    npu_timer_start(controller, &timer, controller->budget);
    do {
        int32_t lag = 0;
        slowest = controller->id;
        for (uint32_t id = 0; id < NPU_CONTROLLERS; id++) {
            const uint32_t count = npu_shared_word(controller, barrier->row, id) - barrier->first;
            if ((int32_t)(barrier->arrivals - count) > lag) {
                lag = (int32_t)(barrier->arrivals - count);
                slowest = id;
            }
        }
        /* One that is still in its previous call lags by more than all arrivals of this one. */
        const uint32_t phase = (uint32_t)lag < barrier->arrivals ? barrier->arrivals - (uint32_t)lag : 0;
        if ((phase & 1U) != parity) {
            npu_port_barrier(controller);
            return NPU_OK;
        }
    } while (npu_tests_again(controller, &timer));
    controller->direction = controller->channel = NPU_NO_CHANNEL;
    return npu_stop_waiting(controller, NPU_ERR_TIMEOUT, line,
                            npu_shared(controller, barrier->row, slowest), slowest);
}

static inline void npu_arrive(npu_controller *controller, npu_barrier *barrier)
{
    NPU_NOTE(controller, ARRIVAL, barrier->row, 0);
    npu_count_arrival(controller, barrier);
}

static inline npu_status npu_wait(npu_controller *controller, const npu_barrier *barrier,
                                  uint32_t parity, uint32_t line)
{
    NPU_NOTE(controller, PHASE, barrier->row, parity);
    NPU_TRY(npu_pass(controller, barrier, parity, line));
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* An attempt lends its ticks to a wait, as the budget. */

static inline uint32_t npu_begin_attempt(npu_controller *controller, uint32_t ticks, uint32_t line)
{
    const uint32_t budget = controller->budget;
    NPU_NOTE(controller, ATTEMPT, line, 0);
    controller->budget = ticks;
    return budget;
}

/* Gives false if the wait has timed out. */
static inline bool npu_end_attempt(npu_controller *controller, uint32_t budget, npu_status status)
{
    controller->budget = budget;
    if (status == NPU_ERR_TIMEOUT) {
        npu_clear_failure(controller);
        NPU_NOTE(controller, EXPIRED, 0, 0);
    }
    return status != NPU_ERR_TIMEOUT;
}

static inline bool npu_try_wait(npu_controller *controller, const npu_barrier *barrier,
                                uint32_t parity, uint32_t ticks, uint32_t line)
{
    const uint32_t budget = npu_begin_attempt(controller, ticks, line);
    return npu_end_attempt(controller, budget, npu_wait(controller, barrier, parity, line));
}

/* A false result takes no token. An error of the channel still ends the call. */
static inline npu_status npu_try_await(npu_controller *controller, npu_channel *channel,
                                       uint32_t ticks, uint32_t line, bool *is_done)
{
    const uint32_t budget = npu_begin_attempt(controller, ticks, line);
    const npu_status status = npu_await(controller, channel, line);
    *is_done = npu_end_attempt(controller, budget, status);
    return *is_done ? status : NPU_OK;
}

/* An exchange is a barrier with a value. Its time-out ends the call, or else it could split too.
 * Values take turns between two slots: nobody writes one again before all have joined the exchange
 * in between, which they do only after they have read it. */

/* Gives the row at which every controller's value then stands. */
NPU_NOINLINE npu_status npu_exchange(npu_controller *controller, uint64_t value, uint32_t line,
                                     uint32_t *row)
{
    npu_barrier barrier;
    npu_barrier_init(controller, &barrier, NPU_ROW_EXCHANGES);
    const uint32_t slot = barrier.first & 1U;
    *row = NPU_ROW_SLOTS + 2U * slot;
    npu_share(controller, *row, (uint32_t)value);
    npu_share(controller, *row + 1U, (uint32_t)(value >> 32));
    NPU_NOTE(controller, ARRIVAL, NPU_ROW_EXCHANGES, 0);
    npu_count_arrival(controller, &barrier);
    NPU_TRY(npu_pass(controller, &barrier, 0, line));
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

#define NPU_ALL NPU_CONTROLLERS
#define NPU_ANY 1U

/* Tells whether at least `needed` controllers vote true. */
static inline npu_status npu_vote(npu_controller *controller, uint32_t needed, bool own,
                                  uint32_t line, bool *result)
{
    uint32_t row, in_favour = 0;
    NPU_TRY(npu_exchange(controller, own ? 1U : 0U, line, &row));
    for (uint32_t id = 0; id < NPU_CONTROLLERS; id++) {
        in_favour += npu_shared_word(controller, row, id);
    }
    *result = in_favour >= needed;
    NPU_NOTE(controller, OUTCOME, *result, 0);
    return NPU_OK;
}

static inline npu_status npu_broadcast(npu_controller *controller, int64_t own, uint32_t from,
                                       uint32_t line, int64_t *result)
{
    uint32_t row;
    NPU_TRY(npu_exchange(controller, (uint64_t)own, line, &row));
    const uint64_t low = npu_shared_word(controller, row, from);
    *result = (int64_t)((uint64_t)npu_shared_word(controller, row + 1U, from) << 32 | low);
    NPU_NOTE(controller, OUTCOME, *result, 0);
    return NPU_OK;
}

#endif
