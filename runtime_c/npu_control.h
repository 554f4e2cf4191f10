/* For emitted code only: descriptor pools, and arithmetic that C lacks. */
#ifndef NPU_CONTROL_H
#define NPU_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

/* Emitted arithmetic has no undefined behaviour, but relies on these three choices. */
_Static_assert(sizeof(int) == 4, "int must have 32 bits");
_Static_assert((int32_t)0xFFFFFFFFU == -1, "conversion to a signed type must wrap");
_Static_assert(-2 >> 1 == -1, "a right shift must keep the sign");

#define NPU_COUNT(table) (sizeof(table) / sizeof((table)[0]))

/* Inlined, a loop has a constant length and a builder's locals stay in registers. Compilers stop
 * inlining in long builders, so those that take a hint get one. No result depends on it.
 * A loop with many cases gets the opposite hint, or it takes six times as long to compile. */
#if defined(__GNUC__) && defined(NPU_MANY_CASES)
#define NPU_HOT static __attribute__((noinline, unused))
#elif defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define NPU_HOT static inline __attribute__((always_inline))
#else
#define NPU_HOT static inline
#endif

#define NPU_POOL_IDS 24U /* the most descriptors that one channel can reach */
#define NPU_TILE_IDS 48U /* the most that a tile has */

/* A pool is a stack of the free ids that some channels share. ids[count - 1] is its top. */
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

/* The id must be out. Where the generator cannot prove that, npu_untag_bd() checks it first. */
static inline void npu_pool_push(npu_pool *pool, uint32_t id)
{
#ifdef NPU_SEVERAL_POOLS
    /* GCC 12 can compile for ever at -O2 if it tries to prove the ids of two pools equal. */
    *(volatile uint8_t *)&pool->ids[pool->count++] = (uint8_t)id;
#else
    pool->ids[pool->count++] = (uint8_t)id;
#endif
}

/* Moves ids[at] to the top, and keeps the order of the others. */
static inline void npu_pool_lift(npu_pool *pool, uint32_t at)
{
    uint8_t moving = pool->ids[at];
    for (uint32_t k = pool->count; k-- > at;) {
        const uint8_t displaced = pool->ids[k];
        pool->ids[k] = moving;
        moving = displaced;
    }
}

/* Each pop tags its id with a new generation, so a second free is caught even after the id has gone
 * to another task. Generations cannot run out within NPU_MAX_WORDS. */
typedef struct {
    uint32_t latest;
    uint32_t generations[NPU_TILE_IDS]; /* 0 for an id that is not out */
} npu_bd_tags;

#define NPU_BY_HAND 1U /* the generation of every hand-written pop */

static inline void npu_bd_tags_init(npu_bd_tags *tags)
{
    tags->latest = NPU_BY_HAND;
    for (uint32_t id = 0; id < NPU_TILE_IDS; id++) {
        tags->generations[id] = 0;
    }
}

static inline uint32_t npu_tag_bd(npu_bd_tags *tags, uint32_t id)
{
    tags->generations[id] = ++tags->latest;
    return tags->latest;
}

static inline void npu_tag_bd_by_hand(npu_bd_tags *tags, uint32_t id)
{
    tags->generations[id] = NPU_BY_HAND;
}

/* Clears an id's tag, and tells whether it was this generation. */
static inline bool npu_untag_bd(npu_bd_tags *tags, uint32_t id, uint32_t generation)
{
    const bool matches = tags->generations[id] == generation;
    tags->generations[id] = 0;
    return matches;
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

/* Gives bits 127 to 64 of a * b. */
static inline uint64_t npu_mul_high(uint64_t a, uint64_t b)
{
    const uint64_t a_low = a & UINT32_MAX, a_high = a >> 32;
    const uint64_t b_low = b & UINT32_MAX, b_high = b >> 32;
    const uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & UINT32_MAX)) >> 32);
}

/* Gives a * b, or INT64_MAX if that is less. A range check follows it. */
static inline int64_t npu_mul_capped(uint64_t a, uint64_t b)
{
    return npu_mul_high(a, b) != 0 || a * b > (uint64_t)INT64_MAX ? INT64_MAX : (int64_t)(a * b);
}

/* Gives the next value of a loop counter. It stops at the end, since a whole step could overflow. */
static inline uint64_t npu_advance(uint64_t counter, uint64_t step, uint64_t end)
{
    return end - counter > step ? counter + step : end;
}

#endif
