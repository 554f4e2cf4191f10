/* The interface between the hardware and those who watch it: counters.c, timeline.c, clocks.c,
 * history.c and races.c. The hardware says what happens with NOTIFY(), and knows none of them. */
#pragma once

#include "base.h"

typedef struct vector_clock vector_clock;

/* What an actor knew when it did something. clocks.h says what the position means. */
typedef struct {
    vector_clock *seen;
    int32_t who;
    uint64_t position;
} timestamp;

/* Each thing that is observed carries notes, which only observers touch. */
typedef struct {
    vector_clock *seen;
    uint64_t ticks;
    bool sends_unknown;
    uint64_t waits;       /* the first controller counts those of all controllers */
    struct trail *trails; /* of its accesses to memory */
    uint64_t blocked_cycles[NPU_STATE_TURN + 1];
    size_t span; /* one more than the index of its latest span */
} actor_notes;

typedef struct {
    struct batches *units;
    struct changes *changes;
    uint64_t released; /* in all */
} lock_notes;

typedef struct {
    struct batches *batches, *receipts; /* the words on their way, and those lately taken */
    uint64_t valid_since; /* when it was last empty */
} inlet_notes;

typedef struct {
    struct history *history;
    uint64_t running, stalled, busy_until; /* cycles of its port at the stream switch */
} channel_notes;

typedef enum { READS, WRITES, READS_OR_WRITES, REWRITES /* what is there */ } access_kind;

/* A core's instruction reaches some bytes of a buffer. */
typedef struct {
    int32_t buffer;
    uint32_t offset, bytes, pc;
    access_kind kind;
    bool is_vague;       /* it may reach only some of these bytes, or none */
    bool is_speculative; /* it may not use what it reads */
} core_access;

/* Any member may be NULL. A name in -ing is called before the change, and one in -ed after it. */
typedef struct observer {
    void (*spent)(npu_model *, actor *, npu_state, uint64_t start, uint64_t end);
    void (*waking)(npu_model *, actor *);
    void (*starting_run)(npu_model *, const npu_run_config *);
    void (*unloading)(npu_model *, bool keeps_memory);
    void (*touched)(npu_model *, actor *, const core_access *);

    void (*sending)(npu_model *, inlet *, const actor *sender, uint32_t count, bool is_header);
    void (*taking)(npu_model *, inlet *, uint32_t count);
    void (*clearing_inlet)(npu_model *, inlet *);

    void (*lock_seen)(npu_model *, actor *, const lock *);
    void (*changing_lock)(npu_model *, actor *, lock *, int32_t change, bool is_acquire);
    void (*setting_lock)(npu_model *, lock *, int32_t value);
    void (*clearing_lock)(npu_model *, lock *);

    void (*pushed)(npu_model *, channel *, const task *);
    void (*starting_task)(npu_model *, channel *);
    void (*descriptor_loaded)(npu_model *, channel *);
    /* An observer may lower the count, though not to 0, to see the words in smaller steps. */
    void (*receiving)(npu_model *, channel *, uint32_t *count);
    void (*moved)(npu_model *, channel *, uint32_t count, uint64_t sender_end);
    void (*descriptor_ended)(npu_model *, channel *);
    void (*task_ended)(npu_model *, channel *, bool sends_token);
    void (*resetting)(npu_model *, channel *);

    /* The controller does these. In the first two, an observer may make it wait. */
    void (*pushing)(npu_model *, channel *);
    void (*rewriting)(npu_model *, channel *, uint32_t bd_id);
    void (*storing)(npu_model *, tile *, uint32_t offset, uint32_t value); /* into data memory */
    void (*stored_from_host)(npu_model *, tile *, uint32_t offset); /* a word of the scratchpad */
    void (*reading)(npu_model *, tile *, uint32_t offset);
    void (*writing)(npu_model *, tile *, uint32_t offset, uint32_t value); /* to any address */
    void (*token_taken)(npu_model *, channel *);
    void (*polled)(npu_model *, uint32_t address, uint32_t value, uint32_t mask);
    void (*drained)(npu_model *, channel *, size_t most_unfinished);
} observer;

#define NOTIFY(what, model, ...)                                              \
    do {                                                                      \
        for (const observer *each = (model)->observers; each->what; each++) { \
            each->what(model, __VA_ARGS__);                                   \
        }                                                                     \
    } while (0)
