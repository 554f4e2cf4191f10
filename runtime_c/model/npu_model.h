/* A register-level model of an AI Engine array: DMAs, locks, streams and cores, moving real bytes.
 *
 * This is the interface that the Python package drives; it may change between releases. A model
 * belongs to one thread at a time. It runs on the host, and allocates as tiles come into use.
 *
 * Whatever moves by itself (a channel, a core, a stand-in) is an *actor*, and has a number. Time is
 * in cycles. Faults reach the caller as events; after a fatal one, calls do nothing and return
 * false until the next npu_model_start_run().
 */
#ifndef NPU_MODEL_H
#define NPU_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "npu_requests.h"

typedef struct npu_model npu_model;

enum {
    NPU_NONE = -1,            /* no actor, op, buffer or packet id */
    NPU_EARLIER = -2,         /* an op of an earlier dispatch */
    NPU_CONTROLLER = 0,       /* the actor that runs the sequence */
    NPU_HOST_ARGUMENTS = 128, /* host buffers below this are arguments, and the rest external */
    NPU_HOST_BUFFERS = 255,
    NPU_SCRATCHPAD_WORDS = 32,
    NPU_READ_AHEAD_WORDS = 1580, /* the most that a shim holds of a task that has finished */
    NPU_OP_BITS = 40,        /* in a group, an op's number has its controller's id above these */
    NPU_HOST_CYCLES = 100000 /* the least that a host takes between two dispatches */
};

typedef enum { NPU_EAGER, NPU_LAZY, NPU_RANDOM } npu_schedule;

/* Events. Each comment gives the meaning of `a`, `b` and `c`. */
typedef enum {
    /* These ask something of the caller. */
    NPU_EVENT_HEARTBEAT,  /* the run goes on */
    NPU_EVENT_CALL,       /* a core calls a kernel: the call's number, whether it is resumed */
    NPU_EVENT_BLOCK,      /* a stand-in has a whole block on each input */
    NPU_EVENT_BOUNDARY,   /* firmware is at one of a layer, or a stream has read registers */
    NPU_EVENT_LOAD_IMAGE, /* the image's id, and the op */
    NPU_EVENT_REROUTE,    /* the address of a switch's register, and its new value */

    /* The run goes on after these. */
    NPU_EVENT_PUSH_DROPPED,    /* the first descriptor */
    NPU_EVENT_LIVE_DESCRIPTOR, /* the descriptor, the op that pushed it, if it is yet to load */
    NPU_EVENT_CHANNEL_ERROR,   /* the status bit, the descriptor */
    NPU_EVENT_LOCK_RANGE,      /* the lock's tile address, its id, the value that it would take */
    NPU_EVENT_READ_AHEAD,      /* the words that a shim must hold for the controller to go on */
    NPU_EVENT_PLAIN_REGISTER,  /* the address of the first register that has no effect here */
    NPU_EVENT_ASSUMPTION,      /* an npu_unknown, and the descriptor or count concerned */

    NPU_EVENT_DOUBLE_ARRIVAL, /* the barrier's row, the phase, a bit for each who is missing */
    NPU_EVENT_STALE_WAIT,     /* the barrier's row, its current phase, the parity */

    /* It also goes on after these, which come only if the order is followed. Each has `words`. */
    NPU_EVENT_UNPROVEN_END,  /* a rewrite: the descriptor, the op that pushed it */
    NPU_EVENT_UNPROVEN_ROOM, /* a push: nothing, the op that pushed the task in its way */
    NPU_EVENT_READ_RACE,     /* the other channel, the op that pushed its task, the byte offset */
    NPU_EVENT_WRITE_RACE,    /* likewise, where both write */
    NPU_EVENT_UNWRITTEN_READ, /* the buffer, the byte offset, and a core's instruction */

    /* These are fatal. */
    NPU_EVENT_DEADLOCK,
    NPU_EVENT_TIME_LIMIT,
    NPU_EVENT_SPLIT,       /* the op of another controller, its value, and this one's */
    NPU_EVENT_HOST_BOUNDS, /* the host buffer, the byte offset, the descriptor */
    NPU_EVENT_TILE_BOUNDS, /* the buffer, the byte offset, the descriptor; a core has none */
    NPU_EVENT_CORE_FAULT,  /* the npu_opcode that failed, and its second operand */
    NPU_EVENT_GUESSED,     /* the sequence reaches a buffer or lock whose place is the model's */
    NPU_EVENT_UNKNOWN,     /* as NPU_EVENT_ASSUMPTION, where the model cannot go on */
    NPU_EVENT_UNKNOWN_REGISTER, /* the address of one that may steer data, but not here */
    NPU_EVENT_NO_TILE,          /* the address */
    NPU_EVENT_BAD_OP,           /* the stream is damaged */
    NPU_EVENT_BAD_PATCH,        /* the address, the buffer, whether only ELF packaging refuses it */
    NPU_EVENT_UNKNOWN_VALUE, /* one steers a core, or the route of a channel's packet */
    NPU_EVENT_NEEDS_DATA, /* the run moves no data, and now their values would count */
    NPU_EVENT_BAD_CHOICE,       /* the index of a choice that does not fit */
    NPU_EVENT_OUT_OF_MEMORY
} npu_event_kind;

/* No source gives these behaviours, or the model leaves them out. */
typedef enum {
    NPU_UNKNOWN_WINDOW,
    NPU_UNKNOWN_TOKEN_CAPACITY,
    NPU_UNKNOWN_WIDE_WAIT,
    NPU_UNKNOWN_ITERATION,
    NPU_UNKNOWN_EMPTY_PACKET,
    NPU_UNKNOWN_LOCK_VALUE,
    NPU_UNKNOWN_PADDING,
    NPU_UNKNOWN_COMPRESSION,
    NPU_UNKNOWN_CHANNEL_MODE,
    NPU_UNKNOWN_DESTINATION,
    NPU_UNKNOWN_EVENT,
    NPU_UNKNOWN_OP
} npu_unknown;

typedef struct {
    npu_event_kind kind;
    int32_t actor;
    int64_t op; /* where the controller stands */
    int64_t a, b, c;
    uint64_t words; /* it happens if the channel that is to come first pauses after so many */
} npu_event;

/* Returns false to stop the run. It may call this interface, but not to run the model. */
typedef bool (*npu_hook)(const npu_event *event);

typedef struct {
    uint32_t columns, rows, memtile_rows;
    bool is_ve2;
    bool has_pad_value;
    bool has_edge_windows; /* a memtile's window beyond the array is taken to show a tile */
    uint32_t route_words;  /* in flight from a memtile or core tile to a stalled receiver */
    uint32_t aperture;     /* the array sees host memory this much higher than XRT does */
    uint64_t shim_dmas;    /* a bit for each column whose shim has a DMA */
} npu_device;

/* Returns NULL if memory is short, or the array has more than 64 columns or 32 rows. */
npu_model *npu_model_new(const npu_device *device, npu_hook hook);
void npu_model_delete(npu_model *model);

/* Loading a design. Functions that give a number give NPU_NONE on failure. */

/* Forgets all state but the host buffers, the time and what the actors have counted. In an `open`
 * array a channel without a flow gets a stand-in, and all tokens are delivered. With
 * `keeps_memory` the data memory of the tiles stays too. */
void npu_model_clear(npu_model *model, bool open, bool keeps_memory);

int32_t npu_model_channel(npu_model *model, uint32_t column, uint32_t row, uint32_t direction,
                          uint32_t index);

/* Declares part of a tile's memory. `guessed` says that the design gives it no address. */
int32_t npu_model_add_buffer(npu_model *model, uint32_t column, uint32_t row, uint32_t address,
                             uint32_t bytes, bool guessed);
/* Declares memory that only a core reaches. It must stay until the model is cleared. */
int32_t npu_model_add_private_buffer(npu_model *model, uint8_t *data, uint32_t bytes);
uint8_t *npu_model_buffer_data(npu_model *model, int32_t buffer);

void npu_model_guess_lock(npu_model *model, uint32_t column, uint32_t row, uint32_t id);
/* Says whether the sequence knows the place of the guessed buffer or lock at an array address. */
void npu_model_trust(npu_model *model, uint32_t address, bool is_trusted);
/* `ids` has a bit for each controller id whose tokens arrive. At first only those of shims do. */
void npu_model_route_tokens(npu_model *model, uint32_t column, uint32_t row, uint32_t ids);
/* From now on, a write that changes a switch or a shim's multiplexer raises NPU_EVENT_REROUTE. */
void npu_model_follow_switches(npu_model *model);

/* A stream carries single words, and a cascade values of NPU_CASCADE_WORDS words. */
typedef enum { NPU_STREAM, NPU_CASCADE } npu_core_stream;
enum { NPU_CASCADE_WORDS = 16 };

typedef struct {
    int32_t from, to;            /* actors; `to` is NPU_NONE for a port that the model leaves out */
    uint32_t from_port, to_port; /* of stand-ins; of a core, an npu_core_stream */
    int32_t packet_id;           /* NPU_NONE for a circuit */
    bool keep_header;
    uint32_t millicycles; /* the least time for a word */
    uint32_t extra_words; /* a stand-in's buffering, beyond that of a plain route */
    bool is_standin;      /* it is not one of the design's */
} npu_flow;

bool npu_model_connect(npu_model *model, const npu_flow *flow);
/* Removes all flows of an MM2S channel. None of its words may be on their way. */
void npu_model_disconnect(npu_model *model, int32_t channel);
/* Says that the sender's packets of this id, which are connected, pass an arbiter of the tile. */
void npu_model_cross_arbiter(npu_model *model, int32_t sender, uint32_t packet_id, uint32_t column,
                             uint32_t row, uint32_t arbiter);

/* A stand-in takes a block of `block_words[k]` words on each input, and then raises
 * NPU_EVENT_BLOCK. A block of 0 words never fills: such an input collects all that arrives. */
int32_t npu_model_add_standin(npu_model *model, const uint32_t *block_words, uint32_t inputs,
                              uint32_t outputs, uint32_t millicycles);
/* Returns the block so far; or else all that has been collected, and what is on its way. */
const uint32_t *npu_model_standin_input(npu_model *model, int32_t actor, uint32_t port,
                                        size_t *words);
/* Copies the words that an output sends next. With NULL it counts from `words` for ever. */
bool npu_model_standin_send(npu_model *model, int32_t actor, uint32_t port, const void *data,
                            size_t words);

/* A core runs instructions over 64-bit slots: slot `to` = slot `a` op slot `b`. An integer is kept
 * sign-extended from `bits`, and a float as its bit pattern. */
typedef enum { /* clang-format off */
    NPU_OP_MOVE, NPU_OP_ADD, NPU_OP_SUB, NPU_OP_MUL, NPU_OP_AND, NPU_OP_OR, NPU_OP_XOR,
    NPU_OP_DIVS, NPU_OP_DIVU, NPU_OP_REMS, NPU_OP_REMU, NPU_OP_FLOORDIV, NPU_OP_CEILDIV,
    NPU_OP_CEILDIVU, NPU_OP_SHL, NPU_OP_SHRS, NPU_OP_SHRU, NPU_OP_MULHIGHS, NPU_OP_MULHIGHU,
    NPU_OP_EQ, NPU_OP_NE, NPU_OP_LTS, NPU_OP_LES, NPU_OP_LTU, NPU_OP_LEU,
    NPU_OP_SELECT, /* slot c ? a : b */
    NPU_OP_MULADD, /* a * b + slot c, in 64 bits */
    NPU_OP_PICK,   /* of the c slots from b on, the one at slot a modulo c */
    NPU_OP_ZEXT,   /* from c bits */
    NPU_OP_FADD, NPU_OP_FSUB, NPU_OP_FMUL, NPU_OP_FDIV, NPU_OP_FREM, NPU_OP_FMINNUM, NPU_OP_FMAXNUM,
    NPU_OP_FMINIMUM, NPU_OP_FMAXIMUM, NPU_OP_POW, NPU_OP_ATAN2, NPU_OP_COPYSIGN,
    NPU_OP_FMA,       /* adds a * b to slot `to`, and rounds once */
    /* The ops from here to NPU_OP_ROUNDEVEN are functions of slot a. */
    NPU_OP_EXP, NPU_OP_EXP2, NPU_OP_EXPM1, NPU_OP_LOG, NPU_OP_LOG2, NPU_OP_LOG10, NPU_OP_LOG1P,
    NPU_OP_SQRT, NPU_OP_RSQRT, NPU_OP_CBRT, NPU_OP_SIN, NPU_OP_COS, NPU_OP_TAN, NPU_OP_ASIN,
    NPU_OP_ACOS, NPU_OP_ATAN, NPU_OP_SINH, NPU_OP_COSH, NPU_OP_TANH, NPU_OP_ASINH, NPU_OP_ACOSH,
    NPU_OP_ATANH, NPU_OP_ERF, NPU_OP_ERFC, NPU_OP_FABS, NPU_OP_FLOOR, NPU_OP_CEIL, NPU_OP_TRUNC,
    NPU_OP_ROUND, NPU_OP_ROUNDEVEN,
    NPU_OP_FCMP,      /* c has bit 0 for less, 1 for equal, 2 for greater, 3 for unordered */
    NPU_OP_FCONVERT,  /* these five convert from c bits */
    NPU_OP_SITOFP, NPU_OP_UITOFP, NPU_OP_FPTOSI, NPU_OP_FPTOUI,
    NPU_OP_LOAD,      /* from the buffer in slot a, at the byte offset in slot b */
    NPU_OP_STORE,     /* slot `to`, likewise */
    NPU_OP_REPEAT,    /* the next NPU_OP_TOUCH counts slot a times, slot b bytes apart */
    NPU_OP_TOUCH,     /* reaches slot `to` bytes there, as the npu_touch c says; no value moves */
    NPU_OP_UNKNOWN,   /* gives a value that the model cannot compute */
    NPU_OP_JUMP,      /* to instruction c */
    NPU_OP_JUMP_IF, NPU_OP_JUMP_UNKNOWN, NPU_OP_JUMP_UNLESS, NPU_OP_ASSERT,
    NPU_OP_ACQUIRE,   /* waits for just the value in slot a; the lock is b: tile address + id */
    NPU_OP_ACQUIRE_AT_LEAST,
    NPU_OP_RELEASE,   /* if c is 1, no computation separates it from a release just before it */
    NPU_OP_PUT, NPU_OP_GET, /* a value of the npu_core_stream c, a word to a slot from a on */
    NPU_OP_CALL,      /* raises NPU_EVENT_CALL for c */
    NPU_OP_OPAQUE,    /* is all the code of a core that may do anything */
    NPU_OP_END
} npu_opcode; /* clang-format on */

typedef enum {
    NPU_TOUCH_READS = 1,
    NPU_TOUCH_WRITES = 2,       /* with both, it is open which of them happens */
    NPU_TOUCH_VAGUE = 4,        /* it may reach only some of the bytes */
    NPU_TOUCH_ANYWHERE = 8,     /* it may reach any part of the buffer */
    NPU_TOUCH_ARGUMENT = 16,    /* of a kernel */
    NPU_TOUCH_BEFORE_CALL = 32, /* the kernel is called if these bytes are known */
    NPU_TOUCH_AFTER_CALL = 64,  /* these bytes become unknown unless it was */
    NPU_TOUCH_SPECULATIVE = 128 /* a select may drop what it reads; a LOAD can have this too */
} npu_touch;

enum { NPU_MOST_REPEATS = 8 };

enum { NPU_BF16 = 17 }; /* stands in `bits` beside the IEEE formats 16, 32 and 64 */

typedef struct {
    uint32_t opcode, bits, to, a, b, c;
} npu_instruction;

/* Copies the code and the first values of its slots, and starts the core. */
int32_t npu_model_add_core(npu_model *model, uint32_t column, uint32_t row,
                           const npu_instruction *code, uint32_t length, const int64_t *slots,
                           uint32_t slot_count);
int64_t *npu_model_core_slots(npu_model *model, int32_t actor);
/* Says, during NPU_EVENT_CALL, how long the kernel takes. */
void npu_model_charge(npu_model *model, int32_t actor, uint64_t cycles);

typedef struct {
    npu_core_stream kind;
    bool is_put;
    uint32_t *words; /* they must stay until the call is resumed, or the model is cleared */
    uint32_t count;
} npu_transfer;

/* Says, during NPU_EVENT_CALL, that the kernel puts or gets words. The core waits for that as it
 * must, and then raises the event again to resume the call. */
void npu_model_suspend(npu_model *model, int32_t actor, const npu_transfer *transfer);

/* These reach a register by its array address, in no time and with no check for misuse. */
void npu_model_poke(npu_model *model, uint32_t address, uint32_t value);
uint32_t npu_model_peek(npu_model *model, uint32_t address);

/* Faults. */

/* The channel moves this many more words, and then none. UINT64_MAX ends the fault. */
void npu_model_stall(npu_model *model, int32_t channel, uint64_t after_words);
/* The channel stalls likewise, but only until the controller could not go on otherwise. */
void npu_model_delay(npu_model *model, int32_t channel, uint64_t after_words);
void npu_model_end_delays(npu_model *model);
/* The channels and cores of a column take so many times as long. */
void npu_model_slow(npu_model *model, uint32_t column, uint32_t factor);
/* While a lock is held, nothing can acquire it. */
void npu_model_hold(npu_model *model, uint32_t column, uint32_t row, uint32_t id, bool held);

/* Order: what holds for every timing, and not only for that of this run. */

typedef enum {
    NPU_ORDER_IGNORED,
    NPU_ORDER_RACES, /* the run is as any other, and races are reported */
    NPU_ORDER_PROVEN /* so are unproven rewrites and pushes, which are kept from doing harm */
} npu_order;

/* These are the reasons why another run might show more. */
typedef enum {
    NPU_OPEN_MERGE = 1,      /* several senders have reached one receiver */
    NPU_OPEN_LOCK = 2,       /* several give to a lock or take from it, or its value counts */
    NPU_OPEN_RESET = 4,      /* a channel was reset while it might have been running */
    NPU_OPEN_MEMORY = 8,     /* the controller has shared a tile's memory */
    NPU_OPEN_FOREIGN = 64,   /* a part that is not loaded was taken to do its share */
    NPU_OPEN_ATTEMPT = 128,  /* a wait might have expired, or not */
    NPU_OPEN_STATUS = 256,   /* a poll needs a channel to be in a state that passes */
    NPU_OPEN_BUFFERED = 512  /* a wait has ended while words of its task were still on their way */
} npu_nondeterminism;

uint32_t npu_model_nondeterminism(const npu_model *model);

/* Running. */

/* The memory must be there whenever the model moves data, until the buffer is mapped again. */
void npu_model_map(npu_model *model, uint32_t buffer, uint8_t *data, uint64_t bytes);
void npu_model_unmap_arguments(npu_model *model);
uint64_t npu_model_host_address(uint32_t buffer);
/* Returns the offset just past the last byte that the array has written since the mapping. */
uint64_t npu_model_host_extent(const npu_model *model, uint32_t buffer);
/* This one also counts the bytes that it has read. */
uint64_t npu_model_host_reach(const npu_model *model, uint32_t buffer);
/* Says which memories a channel has read or written in this run. A shim has an entry for each host
 * buffer, and another tile has three: its west neighbour, itself and its east neighbour. */
const bool *npu_model_touched(npu_model *model, int32_t channel);
uint32_t *npu_model_scratchpad(npu_model *model);

/* The sources leave open how many words a route holds, and how far a shim reads ahead. */
typedef enum { NPU_BUFFERING_USUAL, NPU_BUFFERING_LEAST, NPU_BUFFERING_MOST } npu_buffering;

typedef struct {
    npu_schedule schedule;
    npu_buffering buffering;
    uint64_t seed;
    uint64_t wait_limit; /* cycles that one wait may last while the array keeps moving */
    bool timeline;
    bool skips_calls;  /* no kernel does anything, so NPU_EVENT_CALL is not raised */
    bool trusts_cores; /* an opaque core does whatever lets the others go on */
    bool is_partial; /* locks, memory and descriptors may belong to parts that are not loaded */

    /* These three can only be chosen at a design's start. So they count in the first run after
     * npu_model_clear() without `keeps_memory`, and later runs keep them. */
    npu_order order;
    bool moves_data;       /* otherwise channels only count words, and touch no memory */
    bool takes_long_steps; /* without data, a step moves all that it can; that changes the times */

    bool is_given[NPU_HOST_BUFFERS]; /* the host buffers whose content the user has chosen */
} npu_run_config;

/* Starts a run, whose options are copied and never change during it. The counts are zero again. */
void npu_model_start_run(npu_model *model, const npu_run_config *config);
/* Lets the array run on its own, unless the schedule is lazy. */
bool npu_model_settle(npu_model *model, uint64_t cycles);
/* Sets the time to zero, and empties the timeline. */
void npu_model_restart_clock(npu_model *model);
/* Executes a whole TXN stream. An ELF loader edits the words. */
bool npu_model_execute(npu_model *model, uint32_t *words, size_t count, bool is_elf);
/* Returns what the READ_REGS ops of this run have read, up to 16 million words. */
const uint32_t *npu_model_debug_words(const npu_model *model, size_t *count);
uint64_t npu_model_time(const npu_model *model);
/* Returns how many steps the actors have taken, which is a measure of the model's own work. */
uint64_t npu_model_steps(const npu_model *model);

/* In place of a stream, a controller may access the registers itself. Its ops are its writes,
 * and whatever else it counts, from npu_model_take_control() on. */
void npu_model_take_control(npu_model *model);
uint32_t npu_model_read(npu_model *model, uint32_t address);
void npu_model_write(npu_model *model, uint32_t address, uint32_t value);
int64_t npu_model_ops(const npu_model *model);
/* Sleeps until the register that was read last changes, for at most `cycles`. If nothing can change
 * it, only the controller's clock moves on, and the result is true. */
bool npu_model_sleep(npu_model *model, uint64_t cycles, uint64_t cycles_if_deadlocked);
uint64_t npu_model_clock(const npu_model *model);
/* Does all of that for emitted firmware, whose port calls it. */
uint64_t npu_model_ask(npu_model *model, const npu_request *request);
/* Returns the result of the last sleep. */
bool npu_model_was_deadlocked(const npu_model *model);

/* A group has several controllers, or one whose waits may expire. They start with a skew, and wake
 * early at times, both by the run's seed. Their requests must keep to these counts. */
typedef struct {
    uint32_t count, columns;
    uint32_t rows;  /* of the shared words */
    uint32_t sites; /* declarations of uniformity */
    void **programs;
    const npu_request *(*resume)(void *program, uint64_t answer);
} npu_controller_group;

/* Gives the first controller whose call fails, or NPU_NONE. */
int32_t npu_model_run_group(npu_model *model, const npu_controller_group *group);
/* Returns the actor of a controller, or NPU_NONE. */
int32_t npu_model_controller(const npu_model *model, uint32_t id);
/* Returns the results of a controller's attempts and exchanges, up to a million. */
const int64_t *npu_model_outcomes(const npu_model *model, uint32_t id, size_t *count);

/* Looking inside. */

typedef enum { NPU_IS_CONTROLLER, NPU_IS_CHANNEL, NPU_IS_CORE, NPU_IS_STANDIN } npu_actor_kind;

typedef enum {
    NPU_STATE_IDLE, /* a channel without a task, a core or source that has ended */
    NPU_STATE_STARTING,
    NPU_STATE_WORKING,
    NPU_STATE_LOCK,     /* waiting for `lock` */
    NPU_STATE_DATA,     /* waiting for words */
    NPU_STATE_ROOM,     /* waiting for a receiver to take words */
    NPU_STATE_TURN,     /* waiting for another sender's packet to end */
    NPU_STATE_NO_ROUTE, /* no flow carries its words, or its packet, whose id is `value` */
    NPU_STATE_STALLED,  /* by npu_model_stall() */
    NPU_STATE_PAUSED,   /* by its control register */
    NPU_STATE_HALTED,   /* by an error */
    NPU_STATE_SPINNING, /* a core in a loop that only a write to memory can end */
    NPU_STATE_BARRIER,  /* a controller of a group */
    NPU_STATE_TOKEN,    /* the controller, on the channel `value` */
    NPU_STATE_POLL      /* the controller, until the register `address` & `mask` is `value` */
} npu_state;

typedef struct {
    npu_actor_kind kind;
    npu_state state;
    int32_t column, row, direction, index;
    int64_t value;
    uint32_t address, mask;
    bool is_plain; /* that register only holds its value here */
    struct {
        int32_t column, row, id, value;
        int32_t wanted; /* below 0: at least that much; otherwise just that */
        bool held;
    } lock;

    struct { /* its id is `index` */
        int64_t op, phase;
        int32_t row;
        uint32_t status; /* once it has ended */
        bool is_retrying;
        uint32_t line; /* of its latest while loop */
        uint64_t start, end, successes, expiries, spins;
    } controller;

    /* These describe a channel. For a core, `bd` is its instruction; in a put or a get, `index` is
     * its npu_core_stream, and `moved` and `length` count words. */
    int32_t bd;
    int64_t pushed_by;      /* the op that pushed the running task, or else the last one */
    int64_t token_by;       /* likewise for the newest task with a token */
    uint64_t moved, length; /* words of the descriptor, or of a stand-in's block */
    uint32_t waiting;       /* tasks in the queue */
    uint64_t tokens, tokens_coming, tokens_lost;
    bool is_endless, has_default, has_overflowed;
    bool has_token_route;  /* for the controller id that it has now */
    bool waits_at_arbiter; /* in NPU_STATE_TURN */
    uint32_t arriving;     /* the words that are on their way to it */
    bool could_read_ahead; /* it waits for room, but could hold the rest of its descriptor */
    int32_t buffer;        /* of its descriptor */
    uint64_t position;     /* all its words so far */
    uint64_t proven;       /* those that the controller can be sure of */
    int64_t proven_by;     /* the op that pushed the task of the last of those */

    /* These count in this run. Of a source, `words` are those of its data that have been taken. */
    uint64_t tasks, words;
    uint32_t peak_queue, peak_tile_bds;
} npu_actor;

int32_t npu_model_actor_count(const npu_model *model);
void npu_model_describe(npu_model *model, int32_t actor, npu_actor *out);
/* Returns whether `helper` is one of those who could end the wait of `actor`, or last did so. */
bool npu_model_could_help(npu_model *model, int32_t helper, int32_t actor);

typedef struct {
    uint64_t start, end;
    int64_t op;
    int32_t actor, bd;
    npu_state state;
} npu_span;

/* Returns what each actor has done in this run. `is_whole` is false if there was too much. */
const npu_span *npu_model_timeline(npu_model *model, size_t *count, bool *is_whole);

typedef struct {
    uint64_t time;
    uint64_t total; /* all that has been added to the lock since the design was loaded */
    uint32_t column, row, id;
} npu_release;

/* Returns the releases of this run in order, after each lock's total from before it, if any. */
const npu_release *npu_model_releases(const npu_model *model, size_t *count, bool *is_whole);

#endif
