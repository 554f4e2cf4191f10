/* The tiles of the array, their memory, and that of the host. */
#pragma once

#include "locks.h"
#include "memory.h"

enum { MAX_COUNTERS = 4, ARBITERS = 8 };

/* Accesses are checked against a region of memory. */
struct region {
    uint8_t *data;
    uint64_t bytes, address;
    const tile *tile; /* NULL for host memory and for a core's own */
    bool is_guessed;
    bool steers;            /* a core's course depends on what it holds */
    bool is_unknown;        /* some of it is; a tile's memory has bits for that instead */
    bool is_parameter;      /* the controller has written to it */
    uint64_t extent, reach; /* just past the last byte written, and the last read or written */
};

struct tile {
    const layout *layout;
    int32_t column; /* -1 and `columns` are what the memtile windows show beyond the edge */
    uint32_t row;
    space *space;
    uint8_t *unknown; /* a bit for each byte of memory whose value is unknown; may be NULL */
    lock locks[MAX_LOCKS];
    channel *channels[2][MAX_CHANNELS];
    struct core *core;
    int32_t whole_memory;  /* its region, or NPU_NONE */
    uint64_t sequence_bds; /* a bit for each descriptor that the controller has written */
    uint32_t token_ids;    /* a bit for each controller id whose tokens have a route */
    inlet *arbiters;       /* NULL until packets share one of them */
    bool has_guesses, is_rerouted;
    uint32_t peak_bds;
    uint64_t counter_origins[MAX_COUNTERS];
    tile *next;
};

struct array {
    tile *tiles[MAX_COLUMNS + 2][MAX_ROWS]; /* each is made when it comes into use */
    tile *first_tile;
    region *buffers, host[NPU_HOST_BUFFERS];
    size_t buffer_count;
    actor *spinners; /* the cores that wait for a write to memory */
    bool has_switches; /* their registers are loaded, and the routes follow them */
};

/* Unlike tile_at(), this also reaches one column beyond each edge. */
tile *tile_or_edge_at(npu_model *model, int32_t column, uint32_t row);
/* Returns NULL if the device has none there. */
tile *tile_at(npu_model *model, uint32_t column, uint32_t row);
/* Returns the declared buffer that holds this byte, or else all of the tile's memory. */
int32_t tile_buffer_at(npu_model *model, tile *t, uint32_t address);
/* Returns whether a channel has written this byte of the tile's memory, or may have. */
bool tile_has_received(const npu_model *model, const tile *t, uint32_t address);
void tiles_clear(npu_model *model, bool keeps_memory);

static inline uint32_t tile_address(const tile *t)
{
    return (uint32_t)t->column << COLUMN_SHIFT | t->row << ROW_SHIFT;
}

static inline uint32_t *word_at(const tile *t, uint32_t offset)
{
    t->space->is_in_use[offset / PAGE_BYTES] = true;
    return &t->space->words[offset / 4];
}

static inline uint32_t *bd_words(const tile *t, uint32_t id)
{
    return word_at(t, t->layout->bd_base + id * t->layout->bd_stride);
}
