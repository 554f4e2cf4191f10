/* The state of the model, and what its files ask of one another. */
#ifndef NPU_MODEL_INTERNAL_H
#define NPU_MODEL_INTERNAL_H

#include "layout.h"

enum {
    MAX_COLUMNS = 64,
    MAX_ROWS = 32,
    MAX_COUNTERS = 4,
    ROUTE_WORDS = 48,   /* in flight from a shim or a stand-in to a stalled receiver */
    CHUNK_WORDS = 1024, /* the most that one step moves */
    MILLI = 1000,
    ACCESS_CYCLES = 14, /* of one register by firmware */
    EVENT_KINDS = NPU_EVENT_OUT_OF_MEMORY + 1
};

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct actor actor;
typedef struct tile tile;
typedef struct vector vector;
typedef struct batches batches;
typedef struct history history;
typedef struct accesses accesses;
typedef struct team team;

typedef struct {
    tile *tile;
    uint32_t id;
    int32_t value;
    bool is_held, is_guessed, is_foreign, has_changed;
    bool has_overflowed; /* since it was last written, so that its value is unknown */
    actor *waiters;
    const actor *last_releaser, *last_taker; /* the second has at least tried */

    batches *units;
    vector *last_seen; /* with the next two, the stamp of its last change */
    int32_t last_who;
    uint64_t last_position;
} lock;

/* The words on their way to one receiver. */
typedef struct {
    actor *reader;
    uint32_t *ring; /* `capacity` + NPU_READ_AHEAD_WORDS long; NULL until a flow ends here */
    uint32_t capacity, head, count;
    uint64_t
        arrival; /* when the last of them has left its sender; a step puts them in at its start */
    uint64_t valid_since;       /* when it was last empty */
    const struct outlet *owner; /* the sender whose packet is passing */
    actor **senders;
    size_t sender_count;
    batches *batches;
} inlet;

typedef struct {
    inlet *to; /* NULL for a port that the model leaves out */
    int32_t packet_id;
    bool keep_header, is_active;
} link;

typedef struct outlet {
    actor *writer;
    link *links;
    size_t link_count;
    uint32_t millicycles;
    bool is_switched, in_packet;
    bool reads_ahead; /* until the end of its descriptor */
    const inlet *blocker;
    uint32_t packet_id;
} outlet;

/* The first member of a channel, a core and a stand-in. */
struct actor {
    npu_actor_kind kind;
    int32_t id;
    npu_state state;
    void (*step)(npu_model *, actor *); /* does a little, and then calls work() or block() */

    uint64_t time;  /* when it can next act; while it is blocked, since when it has been */
    uint64_t order; /* breaks ties in time */
    bool is_scheduled;
    uint32_t fraction;   /* millicycles not yet spent */
    uint32_t slowness;   /* 0 until the schedule has chosen one */
    uint64_t not_before; /* the work of this step cannot end earlier */

    lock *lock; /* the one that it waits for */
    int32_t wanted;
    actor **list, *next; /* the waiters that it is among */

    bool is_reached; /* by the search for who could end the controller's wait */
    actor *next_reached;

    uint64_t blocked_cycles[NPU_STATE_TURN + 1];
    size_t span; /* one more than the index of its latest span */
    uint16_t reported[EVENT_KINDS];
    vector *seen;
};

typedef struct {
    actor actor;
    struct {
        uint32_t address, mask, value;
    } poll;
} controller;

/* Memory that accesses are checked against. */
typedef struct {
    uint8_t *data;
    uint64_t bytes, address, extent, reach;
    const tile *tile; /* NULL for host memory and for a core's own */
    bool is_guessed;
} region;

typedef struct {
    uint32_t first_bd, repeats;
    bool token;
    int64_t op;
} task;

typedef enum { IDLE, STARTING, LOADING, ACQUIRING, SENDING_HEADER, MOVING, ENDING, HALTED } phase;

typedef struct {
    actor actor;
    tile *tile;
    uint32_t direction, index;
    inlet inlet;
    outlet outlet;

    task queue[MAX_QUEUE], task; /* `task` runs, and counts its repeats down */
    uint32_t waiting;
    phase phase;
    bool follows_on; /* the task was waiting when the one before it ended */
    uint32_t errors;
    uint64_t tokens, tokens_lost, words_until_stall;
    int64_t token_by;
    bool is_delayed, has_raced;
    uint64_t position;
    history *history;

    /* The descriptor as it was loaded. */
    uint32_t bd_id;
    descriptor bd;
    lock *acquire, *release;
    int32_t buffer; /* in the host's regions for a shim, or else in the model's */
    uint32_t moved, at[DIMENSIONS];

    bool has_default;
    uint64_t tasks, words;
    uint32_t peak_queue;
    struct {
        uint64_t running, stalled, busy_until;
    } port; /* of the stream switch, in cycles since the model was made */
} channel;

typedef struct {
    actor actor;
    tile *tile;
    npu_instruction *code;
    uint32_t length, pc, slot_count;
    int64_t *slots; /* then their first values, and then a snapshot */
    uint64_t kernel_cycles;
    bool was_quiet;
} core;

typedef struct {
    uint32_t *words;
    size_t count, room;
} word_list;

typedef struct {
    inlet inlet;
    uint32_t block_words;
    word_list taken;
} standin_input;

typedef struct {
    outlet outlet;
    word_list pending;
    size_t sent;
    bool counts;
} standin_output;

typedef struct {
    actor actor;
    standin_input *inputs;
    standin_output *outputs;
    uint32_t input_count, output_count, millicycles;
    bool discards, is_vacant;
} standin;

struct tile {
    const layout *layout;
    int32_t column; /* -1 and `columns` are what the memtile windows show beyond the edge */
    uint32_t row;
    uint32_t *space; /* memory and registers, TILE_BYTES of them */
    lock locks[MAX_LOCKS];
    channel *channels[2][MAX_CHANNELS];
    core *core;
    int32_t whole_memory;  /* its region, or NPU_NONE */
    uint64_t sequence_bds; /* a bit for each descriptor that the controller has written */
    bool routes_tokens, has_guesses;
    uint32_t peak_bds;
    uint64_t counter_origins[MAX_COUNTERS];
};

struct npu_model {
    npu_device device;
    npu_hook hook;
    npu_run_config dispatch, earlier;
    bool has_run; /* since the design was loaded afresh */
    bool is_open, is_stopped;
    int32_t image;

    tile *tiles[MAX_COLUMNS + 2][MAX_ROWS];
    actor **actors, **heap; /* the second holds those that can act, the earliest on top */
    size_t actor_count, heap_count;
    region *buffers, host[NPU_HOST_BUFFERS];
    size_t buffer_count;
    actor *spinners;
    uint32_t scratchpad[NPU_SCRATCHPAD_WORDS], state_table[NPU_SCRATCHPAD_WORDS];

    uint64_t now, orders, steps, random;
    uint64_t past;    /* cycles before the clock was last restarted */
    uint64_t skipped; /* cycles that firmware has slept through, with nothing to wait for */
    int64_t op;
    controller lead, *current; /* they differ while one of a team has its turn */
    team *team;
    bool was_hopeless;
    channel *awaited;
    const uint32_t *rewritten; /* the descriptor that this op has been checked for */

    bool follows_order, is_patient;
    uint32_t nondeterminism;
    uint64_t event_words;
    int32_t feeder; /* the channel that has sent the words last taken, and what was known of it */
    uint64_t fed_before;
    accesses *accesses;
    size_t access_bytes;

    uint32_t extra_slowness[MAX_COLUMNS];
    word_list debug;

    npu_span *spans;
    size_t span_count;
    bool lost_spans;

    uint32_t stage[CHUNK_WORDS];
};

/* array.c */
/* Zeroed memory, or NULL after a fatal event. */
void *allocate(npu_model *model, size_t count, size_t size);
/* Makes room for one more item after `count`. NULL after a fatal event, and `items` stays. */
void *with_room(npu_model *model, void *items, size_t count, size_t size);
/* Returns whether the run goes on. */
bool raise_event(npu_model *model, npu_event_kind kind, actor *who, int64_t a, int64_t b,
                 int64_t c);
bool add_actor(npu_model *model, actor *new, npu_actor_kind kind,
               void (*step)(npu_model *, actor *));
/* A cleared core of this tile, or with NULL a cleared stand-in; or else a new one. */
void *take_actor(npu_model *model, const tile *t, void (*step)(npu_model *, actor *));
actor *actor_of(const npu_model *model, int32_t id, npu_actor_kind kind);
tile *tile_at(npu_model *model, int32_t column, uint32_t row);
/* NULL if the device has none there. */
tile *real_tile(npu_model *model, uint32_t column, uint32_t row);
channel *channel_at(npu_model *model, tile *t, uint32_t direction, uint32_t index);
/* The declared buffer that holds this byte, or else all of the tile's memory. */
int32_t buffer_at(npu_model *model, tile *t, uint32_t address);

static inline uint32_t *word_at(const tile *t, uint32_t offset)
{
    return &t->space[offset / 4];
}

static inline uint32_t *bd_words(const tile *t, uint32_t id)
{
    return word_at(t, t->layout->bd_base + id * t->layout->bd_stride);
}

static inline uint32_t control_of(const channel *ch)
{
    return *word_at(ch->tile, ch->tile->layout->control[ch->direction] + 8 * ch->index);
}

/* schedule.c */
uint32_t random_below(npu_model *model, uint32_t bound);
/* Both return whether the run goes on. The first lets the earliest actor act. */
bool step_array(npu_model *model);
bool beat(npu_model *model);
void wake(npu_model *model, actor *a);
void wake_all(npu_model *model, actor **list);
void work(npu_model *model, actor *a, npu_state state, uint64_t millicycles);
/* `list` may be NULL, if whoever ends the wait knows the actor. */
void block(actor *a, npu_state state, actor **list);
uint32_t chunk_limit(npu_model *model);
/* A controller is busy for a while. `spend` lets that time pass. */
void occupy(npu_model *model, actor *a, uint64_t cycles);
bool spend(npu_model *model, uint64_t cycles);
typedef enum { IS_OVER, IS_HOPELESS, IS_LATE, IS_STOPPED } wait_end;
/* Runs the array until `is_over`. The controller's state says what it waits for. */
wait_end wait_for(npu_model *model, bool (*is_over)(npu_model *), uint64_t most_cycles);
/* The same for a wait that cannot fail but by stopping the run. */
bool await(npu_model *model, bool (*is_over)(npu_model *));

/* locks.c */
bool try_acquire(npu_model *model, actor *a, lock *l, int32_t wanted);
/* Blocks the actor if it fails. */
bool acquire(npu_model *model, actor *a, lock *l, int32_t wanted);
void release(npu_model *model, actor *a, lock *l, int32_t value);
void set_lock(npu_model *model, lock *l, int32_t value);

/* streams.c */
typedef enum { SENT, BLOCKED } sending;
/* Sends one word that starts a packet if the outlet is between packets. */
sending send_first_word(npu_model *model, outlet *out, uint32_t word);
/* The words that can be sent now. If there are none, the writer is blocked. */
uint32_t outlet_room(npu_model *model, outlet *out);
void send_words(npu_model *model, outlet *out, const uint32_t *words, uint32_t count);
/* Follows the work() of a step that may have sent words. */
void note_arrival(const npu_model *model, const outlet *out);
void end_packet(npu_model *model, outlet *out);
void copy_words(const inlet *in, uint32_t *words, uint32_t count);
void take_words(npu_model *model, inlet *in, uint32_t *words, uint32_t count);
void clear_inlet(inlet *in);
void clear_outlet(outlet *out);

static inline bool between_packets(const outlet *out)
{
    return out->is_switched && !out->in_packet;
}

/* walk.c: each moves words between the model's stage and memory, and is false out of bounds. */
bool gather(npu_model *model, channel *ch, uint32_t count);
bool scatter(npu_model *model, channel *ch, uint32_t count);

/* dma.c */
void step_channel(npu_model *model, actor *a);
void push_task(npu_model *model, channel *ch, uint32_t word);
void reset_channel(npu_model *model, channel *ch);
uint32_t channel_status(const channel *ch);
/* The lock that a descriptor of this channel names, or NULL if it is out of reach. */
lock *lock_of(npu_model *model, const channel *ch, uint32_t id);
/* Words that the channel is sure to take without waiting for anything else. */
uint32_t channel_appetite(const channel *ch);
bool could_read_ahead(const channel *ch);

/* chains.c */
/* The descriptors that the channel is yet to load, and in `op` who pushed the task of `id`. */
uint64_t bds_ahead(const channel *ch, uint32_t id, int64_t *op);
uint64_t bd_in_hand(const channel *ch);
uint32_t count_live_bds(const tile *t);
bool is_endless(const channel *ch);
uint64_t tokens_coming(const channel *ch);

/* registers.c: accesses by the controller. */
uint32_t bus_read(npu_model *model, uint32_t address);
void bus_write(npu_model *model, uint32_t address, uint32_t value);
/* What a poll of the register depends on, without the effect of reading it. */
uint32_t watch_register(npu_model *model, uint32_t address);
bool is_queue_register(npu_model *model, uint32_t address);
bool is_plain_register(npu_model *model, uint32_t address);
channel *channel_of_status(npu_model *model, uint32_t address);
lock *lock_of_register(npu_model *model, uint32_t address);

/* counters.c */
bool is_counter_register(const tile *t, uint32_t offset);
uint32_t read_counter_register(npu_model *model, const tile *t, uint32_t offset);
void write_counter_register(npu_model *model, tile *t, uint32_t offset, uint32_t value);
/* The first comes before words are taken, and the second after the work() of any that have moved.
 */
void note_receiving(const npu_model *model, channel *ch);
void note_traffic(const npu_model *model, channel *ch, uint32_t count, uint64_t sender_end);

/* bus.c */
uint32_t read_and_watch(npu_model *model, uint32_t address);
bool has_changed(npu_model *model);

/* team.c and meetings.c */
void clear_team(npu_model *model, bool for_good);
bool peer_could_help(const npu_model *model, const actor *helper, const actor *a);
void describe_peer(const npu_model *model, const actor *a, npu_actor *out);

/* core.c */
void control_core(npu_model *model, core *c);
bool core_uses(const core *c, const lock *l, npu_opcode how);

/* arithmetic.c: false if the operation has no result. */
bool compute(const npu_instruction *in, int64_t a, int64_t b, int64_t *result);

static inline int64_t sign_extended(uint64_t value, uint32_t width)
{
    return (int64_t)(value << (64 - width)) >> (64 - width);
}

static inline uint32_t width_of(uint32_t format)
{
    return format == NPU_BF16 ? 16 : format;
}

/* standins.c */
void attach_default(npu_model *model, channel *ch);
uint32_t standin_appetite(const standin *s, const inlet *in);
void clear_standin(standin *s);

/* waits.c */
/* Whether nothing that can still move could end the controller's wait. */
bool is_hopeless(npu_model *model);

/* Ends a delay, lets a part that is not loaded do its share, or lets a shim read ahead. False if
 * there is none. */
bool rescue(npu_model *model);

/* clocks.c, history.c and races.c: each does nothing unless the order is followed. */
void note_sent(npu_model *model, inlet *in, const actor *sender, uint32_t count, bool is_header);
uint32_t words_of_one_sending(const inlet *in);
void note_taken(npu_model *model, inlet *in, uint32_t count);
void start_order(npu_model *model, npu_order order);
void forget_batches(batches **list);
/* These four come before the lock's value changes. */
void note_lock(npu_model *model, actor *a, lock *l, int32_t change);
void note_lock_wanted(npu_model *model, const actor *a, lock *l);
void note_lock_seen(npu_model *model, actor *a, const lock *l);
void note_lock_set(npu_model *model, lock *l, int32_t value);
void forget_lock(lock *l);
void before_push(npu_model *model, channel *ch);
void before_rewrite(npu_model *model, channel *ch, uint32_t id);
void note_push(npu_model *model, channel *ch, const task *t);
void note_task_start(npu_model *model, channel *ch);
void note_descriptor_end(channel *ch);
void note_task_end(channel *ch, bool sends_token);
void note_token_taken(npu_model *model, channel *ch);
void note_reset(npu_model *model, channel *ch);
void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask);
/* The controller has seen a channel with no more unfinished tasks than these. */
void note_drained(npu_model *model, channel *ch, size_t unfinished);
/* A run of `count` words, with `done` of the step's `total` before it. */
void note_access(npu_model *model, channel *ch, const region *buffer, int64_t offset,
                 uint32_t count, uint32_t done, uint32_t total);
void describe_order(const npu_model *model, const channel *ch, npu_actor *out);

/* timeline.c */
void record_span(npu_model *model, actor *a, npu_state state, uint64_t start, uint64_t end);

#endif
