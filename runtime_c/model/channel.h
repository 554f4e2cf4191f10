/* A DMA channel. dma.c runs it, walk.c follows its addresses, and chains.c looks ahead. */
#pragma once

#include "schedule.h"
#include "streams.h"
#include "tiles.h"

enum { KEPT_BUFFERS = 8 };

struct task {
    uint32_t first_bd, repeats;
    bool token;
    int64_t op;
};

typedef enum { IDLE, STARTING, LOADING, ACQUIRING, SENDING_HEADER, MOVING, ENDING, HALTED } phase;

struct channel {
    actor actor;
    tile *tile;
    uint32_t direction, index, depth;
    inlet inlet;
    outlet outlet;

    task queue[MAX_QUEUE], task; /* `task` runs, and counts its repeats down */
    uint32_t waiting;
    phase phase;
    bool follows_on; /* the task was waiting when the one before it ended */
    uint32_t errors;
    uint64_t tokens, tokens_lost, words_until_stall;
    int64_t token_by;
    bool is_delayed, has_default;
    uint64_t delayed_word; /* the position of the word that a delay holds back, or 0 */
    bool may_read_ahead; /* as a last resort, which only the usual buffering has */
    uint64_t position; /* the words that it has moved since the design's start */

    /* These belong to the descriptor, as it was loaded. */
    uint32_t bd_id;
    descriptor bd;
    lock *acquire, *release;
    int32_t buffer; /* in the host's regions for a shim, or else in the array's */
    uint32_t moved, at[DIMENSIONS];

    struct {
        const tile *owner;
        uint32_t address;
        int32_t buffer;
    } found[KEPT_BUFFERS]; /* by the ids of recent descriptors, to spare a search */

    /* These count in one run. */
    uint64_t tasks, words;
    uint32_t peak_queue;
    bool touched[NPU_HOST_BUFFERS]; /* as npu_model_touched() gives it */
    channel_notes notes;
};

/* Returns NULL if the tile is, or if it has no such channel. */
channel *channel_at(npu_model *model, tile *t, uint32_t direction, uint32_t index);
void channel_start_run(channel *ch);
void channel_push(npu_model *model, channel *ch, uint32_t word);
/* This follows a write to the channel's control register. */
void channel_control(npu_model *model, channel *ch);
/* Drops all its tasks. */
void channel_reset(npu_model *model, channel *ch);
void channel_clear(npu_model *model, channel *ch);
uint32_t channel_status(const channel *ch);
/* Returns the lock that a descriptor of this channel names, or NULL if it is out of reach. */
lock *channel_lock(npu_model *model, const channel *ch, uint32_t id);
bool channel_has_token_route(const npu_model *model, const channel *ch);
bool channel_could_read_ahead(const channel *ch);

/* Moves the descriptor's next words between memory and `words`. It is false out of bounds. */
bool walk_move(npu_model *model, channel *ch, uint32_t *words, uint32_t count);

/* Each returns a bit for each descriptor: those yet to be loaded, and the one that is loaded. */
uint64_t chain_bds_ahead(const channel *ch);
uint64_t chain_bd_in_hand(const channel *ch);
/* Returns the op that pushed the first task which needs the descriptor, or else the running one. */
int64_t chain_pushed_by(const channel *ch, uint32_t id);
uint64_t chain_live_bds(const tile *t);
uint32_t chain_count_live_bds(const tile *t);
/* Returns the words that its tasks have yet to move, or 0 if the running one is endless. */
uint64_t chain_words_left(const channel *ch);
bool chain_is_endless(const channel *ch);
uint64_t chain_tokens_coming(const channel *ch);
