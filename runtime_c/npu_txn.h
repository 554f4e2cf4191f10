/* The interface of the stream builders that npu-codegen emits.
 *
 * A builder, NAME_txn(), writes the instruction stream of one runtime sequence into a buffer
 * that the caller owns. It allocates nothing, touches no hardware and keeps all its state on
 * the stack, so any number of calls may run at once, each with its own npu_txn.
 *
 * NAME_update() gives the same result, but starts from the stream that its previous call has left
 * in the buffer. NAME_changed() then tells which parts of the buffer the device must see again.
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

    /* Private. They let an update see that the latest call has overwritten its stream. */
    const void *written, *writer;
} npu_txn;

/* A part of the buffer, in bytes. It consists of whole 64-byte lines, which count from the start of
 * the buffer, except that it ends where the stream does. */
typedef struct npu_range {
    size_t offset;
    size_t size;
} npu_range;

/* Private. An op has one of these in its first byte. */
enum {
    NPU_OP_WRITE = 0x00, NPU_OP_BLOCKWRITE = 0x01, NPU_OP_MASKWRITE = 0x03, NPU_OP_MASKPOLL = 0x04,
    NPU_OP_PREEMPT = 0x06, NPU_OP_LOAD_PDI = 0x08, NPU_OP_SCRATCHPAD = 0x0A, NPU_OP_UPDATE = 0x0C,
    NPU_OP_WAIT = 0x80, NPU_OP_PATCH = 0x81, NPU_OP_READ_REGS = 0x82
};

/* Private. This is the part of a NAME_state that is alike for all sequences. */
typedef struct npu_record {
    const uint32_t *words; /* the buffer that holds the stream, or NULL if none does */
    size_t length;         /* in words */
    size_t rebuilt;        /* all words from here on have changed; a map has the others */
    uint32_t ops;
    uint32_t shift;        /* a bit of the map stands for 2^shift words */
} npu_record;

#endif
