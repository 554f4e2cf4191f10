/* What emitted firmware asks of the model, and tells it. Each comment gives `a` and `b`. */
#ifndef NPU_REQUESTS_H
#define NPU_REQUESTS_H

#include <stdint.h>

/* The model keeps the words that controllers share in a row that no device has. */
enum { NPU_SHARED_ADDRESS = 0x1F00000, NPU_ROW_OF_EXCHANGES = 0 };

typedef enum {
    NPU_ASK_READ,  /* the address */
    NPU_ASK_WRITE, /* the address, the word */
    NPU_ASK_CLOCK,
    NPU_ASK_SLEEP, /* the wait's budget */
    NPU_ASK_END,   /* the status */

    /* These are the runtime's NPU_NOTE(), which does nothing on a target. */
    NPU_ASK_TICKS_LEFT, /* comes before a sleep */
    NPU_ASK_POLLED,     /* a poll of the sequence's own has ended: its value, its mask */
    NPU_ASK_DRAINED, /* a channel has been seen: the unfinished tasks, the most that were allowed.
                        The answer is how many to take for unfinished. */
    NPU_ASK_WAITED,  /* the wait of an op has succeeded */
    NPU_ASK_UNCHANGED, /* a write is left out, since the register holds the word already */
    NPU_ASK_ATTEMPT, /* the next wait may expire: its line */
    NPU_ASK_EXPIRED,
    NPU_ASK_ARRIVAL, /* the row of a barrier, or that of exchanges, which also wait */
    NPU_ASK_PHASE,   /* a wait begins: the barrier's row, the parity */
    NPU_ASK_OUTCOME, /* of an exchange */
    NPU_ASK_UNIFORM, /* the declaration's number, the value */
    NPU_ASK_BOUNDARY,
    NPU_ASK_RETRY /* an iteration of a while loop has ended: its line, whether another follows */
} npu_request_kind;

typedef struct {
    npu_request_kind kind;
    uint64_t a, b;
} npu_request;

#endif
