/* The interface of the firmware that npu-codegen emits.
 *
 * NAME_run() carries out one runtime sequence by reading and writing the array's registers. It
 * needs no heap and no C library, and keeps its state on the stack. It is not for interrupt
 * handlers, since it waits; it may be interrupted at any point.
 *
 * Before a call, the design must be loaded and running, and the tasks that an earlier call has
 * pushed must have finished; NAME_finish() waits for that. Nothing else may push to the same
 * channels meanwhile. The caller keeps each buffer alive, and its caches coherent, for as long as a
 * transfer may reach it.
 *
 * A call takes at most `budget` ticks, and one more test, for each wait that it makes: for a task,
 * for room in a queue, for a descriptor to be free, or in a poll.
 *
 * After a failure nothing more is written. What was pushed before it goes on by itself, and may
 * still read or write its buffer. No half-written descriptor has been pushed. NAME_recover() stops
 * what can be stopped.
 */
#ifndef NPU_CONTROLLER_H
#define NPU_CONTROLLER_H

#include "npu_status.h"

/* Zero it, and set at least `base` and `budget`. It can be passed again as it is. */
typedef struct npu_controller {
    uintptr_t base;  /* where this processor sees tile (0, 0) */
    uint32_t budget; /* ticks that one wait may take; with 0 it tests once */

    /* A counter that rises, and wraps from 2^32 - 1 to 0. Shift a narrower one into the top bits.
     * NULL counts one tick for each test. */
    uint32_t (*clock)(void *context);
    /* Called between two tests. It may return at any time, and may be NULL. */
    void (*idle)(void *context);
    void *context;

    /* Set by a failure. A call starts by setting `line` to 0. */
    const char *check; /* what went wrong; NULL unless NAME.c is compiled with -DNPU_CHECK_TEXTS */
    uint32_t line;     /* the line of the sequence's source file */
    int64_t value;     /* what broke a rule; a wait's last word; who is missing at a barrier */

    /* Set by a wait that fails: the register that it read. */
    uint32_t address;
    uint8_t column, row;
    uint8_t direction; /* 0 for S2MM, 1 for MM2S, or else NPU_NO_CHANNEL */
    uint8_t channel;

    /* For a sequence that several controllers run; NAME.h says whether it is one. */
    uint32_t id;     /* from 0. This one drives the columns of stamp `id` */
    uint32_t shared; /* the array address of NAME_SHARED_WORDS words that nothing else uses */

    /* For one that was emitted with --profile. Samples that find no room are counted, and left out. */
    uint32_t *samples;      /* the caller's buffer; may be NULL */
    size_t sample_capacity; /* in words */
    size_t sample_length;   /* set by a call that starts the counters: words written, or needed */
} npu_controller;

enum { NPU_NO_CHANNEL = 255 };

#endif
