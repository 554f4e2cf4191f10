/* The interface of the stream builders that npu-codegen emits.
 *
 * A builder, NAME_txn(), writes the instruction stream of one runtime sequence into a buffer
 * that the caller owns. It allocates nothing, touches no hardware and keeps all its state on
 * the stack, so any number of calls may run at once, each with its own npu_txn.
 */
#ifndef NPU_TXN_H
#define NPU_TXN_H

#include "npu_status.h"

/* Zero it, set `words` and `capacity`, and pass it to a builder. It can be passed again as it is.
 *
 * A builder never writes at or beyond words[capacity]. After a failure the buffer's first four
 * words, as far as it has them, are zero, so no loader takes it for a stream.
 */
typedef struct npu_txn {
    uint32_t *words; /* the caller's buffer; NULL only measures, and checks the arguments */
    size_t capacity; /* in words */
    size_t length;   /* words written, or needed; 0 after a failure other than NPU_ERR_CAPACITY */

    /* Set by a failure, and cleared by a success. */
    const char *check; /* the rule that was broken, as a string that lives for ever */
    uint32_t line;     /* the line of the sequence's source file */
    int64_t value;     /* the value that broke the rule */
} npu_txn;

#endif
