/* The registers of each kind of tile. These are written from the register descriptions, apart from
 * the generator's tables, so that one wrong constant cannot agree with itself. */
#pragma once

#include "base.h"

enum { S2MM, MM2S };
enum { TILE_BYTES = 1 << 20, MAX_CHANNELS = 6, MAX_LOCKS = 64, MAX_BDS = 48, MAX_QUEUE = 16 };
enum { LOCK_MAX = 63, DIMENSIONS = 4 };
/* An array address holds a column, a row, and an offset within that tile. */
enum { COLUMN_SHIFT = 25, ROW_SHIFT = 20 };
/* These are the bytes from one channel's register, or one lock's, to the next. */
enum { CONTROL_STRIDE = 8, LOCK_STRIDE = 0x10, LOCK_REQUEST_STRIDE = 0x400 };

/* These are bits of a channel's status register. */
enum {
    STATE_STARTING = 1,
    STATE_RUNNING = 2,
    STALLED_ON_LOCK = 1 << 2,
    STALLED_ON_STREAM = 1 << 4,
    LOCK_OUT_OF_REACH = 1 << 8,
    MEMORY_OUT_OF_REACH = 1 << 9,
    BD_UNAVAILABLE = 1 << 10,
    BD_INVALID = 1 << 11,
    QUEUE_OVERFLOWED = 1 << 18,
    CHANNEL_RUNNING = 1 << 19,
    QUEUE_SIZE_SHIFT = 20,
    CURRENT_BD_SHIFT = 24 /* one more where the queue is deep */
};

typedef enum { SHIM, MEMTILE, CORE_TILE } tile_kind;

typedef struct {
    tile_kind kind;
    uint32_t memory_bytes, channels, bds, locks;
    uint32_t bd_base, bd_stride, bd_words;
    uint32_t control[2], status[2]; /* of channel 0, by direction */
    uint32_t depth[2];
    uint32_t write_count, write_count_mask, pad_value;
    uint32_t lock_base, lock_overflow, lock_underflow, lock_requests;
    uint32_t core_control;
    bool is_ve2;
} layout;

/* A decoded descriptor has every bias taken off. Steps and the length count words. */
typedef struct {
    uint64_t address; /* in bytes, a memtile's window included */
    uint32_t length;
    uint32_t wrap[DIMENSIONS], step[DIMENSIONS], before[DIMENSIONS], after[DIMENSIONS];
    uint32_t iteration, last_iteration, iteration_step;
    uint32_t next, acquire_id, release_id, packet_id, packet_type;
    int32_t acquire_value, release_value;
    bool valid, has_next, acquires, is_packet, ends_packet, is_compressed;
} descriptor;

static inline uint32_t bits(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & (UINT32_MAX >> (31 - high + low));
}

static inline uint32_t column_of(uint32_t address)
{
    return address >> COLUMN_SHIFT;
}

static inline uint32_t row_of(uint32_t address)
{
    return bits(address, COLUMN_SHIFT - 1, ROW_SHIFT);
}

static inline int32_t seven_bit_value(uint32_t field)
{
    return (int32_t)(field & 63) - (int32_t)(field & 64);
}

const layout *layout_of(const npu_device *device, uint32_t row);
/* Returns whether the register is known to change nothing that the model moves. */
bool layout_steers_no_data(const layout *registers, uint32_t offset);

/* A switch has masters, slaves and slots. A shim also has a multiplexer and a demultiplexer. */
enum { SWITCH_BYTES = 0x400, SHIM_MUX = 0x1F000, MUX_BYTES = 8 };
uint32_t layout_switch_base(const layout *registers);
bool layout_steers_routes(const layout *registers, uint32_t offset);
descriptor descriptor_decode(const layout *registers, const uint32_t *words);
/* Returns the descriptor that follows, or NPU_NONE. */
int32_t descriptor_link(const layout *registers, const uint32_t *words);
void descriptor_store_iteration(const layout *registers, uint32_t *words, uint32_t iteration);
/* Points the words of a shim descriptor at a byte address. */
void descriptor_store_address(const layout *registers, uint32_t *words, uint64_t address);
