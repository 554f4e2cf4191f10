/* For emitted code only: descriptor pools, records of task queues, and arithmetic that C lacks. */
#ifndef NPU_CONTROL_H
#define NPU_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

/* Emitted arithmetic has no undefined behaviour, but relies on these three choices. */
_Static_assert(sizeof(int) == 4, "int must have 32 bits");
_Static_assert((int32_t)0xFFFFFFFFU == -1, "conversion to a signed type must wrap");
_Static_assert(-2 >> 1 == -1, "a right shift must keep the sign");

#define NPU_COUNT(table) (sizeof(table) / sizeof((table)[0]))

#define NPU_POOL_IDS 24 /* the most descriptors that one channel can reach */
#define NPU_TILE_IDS 48

/* The free descriptor ids of some channels of a tile. A stack: ids[count - 1] is its top. */
typedef struct {
    uint32_t count;
    uint8_t ids[NPU_POOL_IDS];
} npu_pool;

/* The lowest id comes first: bit n of `ids` stands for `first` + n. An initializer would do, but
 * compilers copy those with memcpy(), which firmware may lack. */
static inline void npu_pool_init(npu_pool *pool, uint32_t first, uint32_t ids)
{
    pool->count = 0;
    for (uint32_t n = NPU_POOL_IDS; n-- > 0;) {
        pool->ids[pool->count] = (uint8_t)(first + n);
        pool->count += ids >> n & 1U;
    }
}

static inline bool npu_pool_is_empty(const npu_pool *pool)
{
    return pool->count == 0;
}

/* The pool must not be empty. */
static inline uint32_t npu_pool_pop(npu_pool *pool)
{
    return pool->ids[--pool->count];
}

/* The id must be out. Where the generator cannot prove that, an npu_ledger checks it first. */
static inline void npu_pool_push(npu_pool *pool, uint32_t id)
{
    pool->ids[pool->count++] = (uint8_t)id;
}

/* Who holds each id of a pool. Every lease has its own ticket, so a second free is caught even
 * after the id has gone to another task. Tickets cannot run out within NPU_MAX_WORDS. */
typedef struct {
    uint32_t last_ticket;
    uint32_t holders[NPU_TILE_IDS]; /* 0 for an id that is not out */
} npu_ledger;

#define NPU_BY_HAND 1U /* the ticket of every hand-written pop */

static inline void npu_ledger_init(npu_ledger *ledger)
{
    ledger->last_ticket = NPU_BY_HAND;
    for (uint32_t id = 0; id < NPU_TILE_IDS; id++) {
        ledger->holders[id] = 0;
    }
}

static inline uint32_t npu_ledger_lease(npu_ledger *ledger, uint32_t id)
{
    ledger->holders[id] = ++ledger->last_ticket;
    return ledger->last_ticket;
}

static inline void npu_ledger_lease_by_hand(npu_ledger *ledger, uint32_t id)
{
    ledger->holders[id] = NPU_BY_HAND;
}

/* False unless the id is out under this ticket. */
static inline bool npu_ledger_surrender(npu_ledger *ledger, uint32_t id, uint32_t ticket)
{
    const bool held = ledger->holders[id] == ticket;
    ledger->holders[id] = 0;
    return held;
}

/* What the stream so far says about one channel's task queue. All zero at first. */
typedef struct {
    uint32_t waiting; /* pushes that are not known to have left the queue */
    uint32_t tokens;  /* bit n: the n-th oldest of those issues a token */
    uint32_t owed;    /* untaken tokens of pushes that have left it */
} npu_queue;

static inline void npu_queue_push(npu_queue *queue, bool token)
{
    queue->tokens |= (uint32_t)token << queue->waiting;
    queue->waiting++;
}

/* A poll has shown that at most `most` pushes are still in the queue. */
static inline void npu_queue_drain_to(npu_queue *queue, uint32_t most)
{
    while (queue->waiting > most) {
        queue->owed += queue->tokens & 1U;
        queue->tokens >>= 1;
        queue->waiting--;
    }
}

/* A wait takes the oldest token, which proves its push finished, and all before it. */
static inline void npu_queue_wait(npu_queue *queue)
{
    while (queue->owed == 0 && queue->tokens != 0) {
        npu_queue_drain_to(queue, queue->waiting - 1U);
    }
    queue->owed -= queue->owed != 0 ? 1U : 0U;
}

#define NPU_TOKEN 0x80000000U       /* in a push, and in the word that stands for a task */
#define NPU_STATUS_BUSY 0x0008003CU /* a channel is running, or stalled */

/* A descriptor's bit in the word that stands for a task. */
static inline uint32_t npu_bd_bit(uint32_t id)
{
    return 1U << (id < 24U ? id : id < 48U ? id - 24U : 24U);
}

/* For safe reuse: the tasks of a channel that the stream so far does not prove finished. */
typedef struct {
    npu_queue unfinished;
    uint32_t depth;
    uint32_t pushes;
    uint32_t last_push[NPU_POOL_IDS]; /* of each descriptor, counted from 1 */
} npu_lane;

#define NPU_PROVEN UINT32_MAX
#define NPU_QUEUE_SIZE_SHIFT 20 /* of the count of waiting tasks, in a status register */

static inline uint32_t npu_bd_slot(uint32_t id)
{
    return id < NPU_POOL_IDS ? id : id - NPU_POOL_IDS;
}

static inline void npu_lane_init(npu_lane *lane, uint32_t depth)
{
    lane->unfinished.waiting = lane->unfinished.tokens = lane->unfinished.owed = 0;
    lane->depth = depth;
    lane->pushes = 0;
    for (uint32_t slot = 0; slot < NPU_POOL_IDS; slot++) {
        lane->last_push[slot] = 0;
    }
}

/* There was room for this push, or it would have been lost. */
static inline void npu_lane_push(npu_lane *lane, bool token)
{
    npu_queue_drain_to(&lane->unfinished, lane->depth);
    npu_queue_push(&lane->unfinished, token);
    lane->pushes++;
}

/* The latest push runs this descriptor. */
static inline void npu_lane_use(npu_lane *lane, uint32_t id)
{
    lane->last_push[npu_bd_slot(id)] = lane->pushes;
}

/* The pushes since the last that runs this descriptor, or NPU_PROVEN if that has finished. */
static inline uint32_t npu_lane_behind(const npu_lane *lane, uint32_t id)
{
    const uint32_t behind = lane->pushes - lane->last_push[npu_bd_slot(id)];
    return behind < lane->unfinished.waiting ? behind : NPU_PROVEN;
}

/* Brings the topmost free id that no unfinished task uses to the top. Failing that, it takes the
 * one whose task has the most pushes behind it. */
static inline void npu_pool_vacate(npu_pool *pool, npu_lane *const *lanes, uint32_t count)
{
    uint32_t best = pool->count, best_behind = 0;
    for (uint32_t at = pool->count; at-- > 0 && best_behind != NPU_PROVEN;) {
        uint32_t behind = NPU_PROVEN;
        for (uint32_t k = 0; k < count; k++) {
            const uint32_t in_lane = npu_lane_behind(lanes[k], pool->ids[at]);
            behind = in_lane < behind ? in_lane : behind;
        }
        if (behind > best_behind) {
            best = at;
            best_behind = behind;
        }
    }
    for (; best + 1U < pool->count; best++) {
        const uint8_t id = pool->ids[best];
        pool->ids[best] = pool->ids[best + 1U];
        pool->ids[best + 1U] = id;
    }
}

/* Gives 0 if the lane is done with this descriptor. Otherwise the caller must poll until the status
 * bits of the result are clear. */
static inline uint32_t npu_lane_reclaim(npu_lane *lane, uint32_t id)
{
    const uint32_t behind = npu_lane_behind(lane, id);
    if (behind == NPU_PROVEN) {
        return 0;
    }
    /* A mask can only show that fewer than a power of two wait, or that the channel is idle. */
    const uint32_t size_bits = 2U * lane->depth - 1U;
    uint32_t most = lane->depth;
    while (most > behind) {
        most /= 2U;
    }
    npu_queue_drain_to(&lane->unfinished, most);
    return most != 0 ? (size_bits & ~(most - 1U)) << NPU_QUEUE_SIZE_SHIFT
                     : size_bits << NPU_QUEUE_SIZE_SHIFT | NPU_STATUS_BUSY;
}

/* Both need b != 0, and not both a == INT64_MIN and b == -1. */
static inline int64_t npu_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

static inline int64_t npu_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

/* Bits 127 to 64 of a * b. */
static inline uint64_t npu_mul_high(uint64_t a, uint64_t b)
{
    const uint64_t a_low = a & UINT32_MAX, a_high = a >> 32;
    const uint64_t b_low = b & UINT32_MAX, b_high = b >> 32;
    const uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & UINT32_MAX)) >> 32);
}

/* a * b, or INT64_MAX if that is less. A range check follows it. */
static inline int64_t npu_mul_capped(uint64_t a, uint64_t b)
{
    return npu_mul_high(a, b) != 0 || a * b > (uint64_t)INT64_MAX ? INT64_MAX : (int64_t)(a * b);
}

/* The next value of a loop counter. It stops at the end, since a whole step could overflow. */
static inline uint64_t npu_advance(uint64_t counter, uint64_t step, uint64_t end)
{
    return end - counter > step ? counter + step : end;
}

#endif
