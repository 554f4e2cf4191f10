/* The results of the functions that npu-codegen emits. */
#ifndef NPU_STATUS_H
#define NPU_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Emitted code refuses to compile against headers of another revision. */
#define NPU_RUNTIME_VERSION 4

/* The numbers are stable. */
typedef enum npu_status {
    NPU_OK = 0,
    NPU_ERR_CAPACITY = 1,            /* the buffer is too small; `length` says what is needed */
    NPU_ERR_STREAM_TOO_LONG = 2,     /* the stream would reach 4 GiB, the limit of its format */
    NPU_ERR_POOL_EXHAUSTED = 3,      /* a task needs a descriptor, and none is free */
    NPU_ERR_DOUBLE_FREE = 4,         /* a task or an id is given back that is not out */
    NPU_ERR_AWAIT_WITHOUT_TOKEN = 5, /* the awaited task issues no token on this path */
    NPU_ERR_ID_RANGE = 6,            /* the channel cannot reach this descriptor id */
    NPU_ERR_OFFSET_RANGE = 7,        /* an offset is negative, or beyond what can be addressed */
    NPU_ERR_LENGTH_RANGE = 8,        /* a length is below one word, or too large for its field */
    NPU_ERR_SIZE_RANGE = 9,          /* a size is below 1, or too large for its field */
    NPU_ERR_STRIDE_RANGE = 10,       /* the hardware cannot step by this stride */
    NPU_ERR_REPEAT_RANGE = 11,       /* a repeat count is outside 0..255 */
    NPU_ERR_FIELD_RANGE = 12,        /* an operand of a raw op or a lock does not fit its field */
    NPU_ERR_MISALIGNED = 13,         /* an offset, size or stride is not whole 32-bit words */
    NPU_ERR_LENGTH_MISMATCH = 14,    /* a length is not the product of the three inner sizes */
    NPU_ERR_OUT_OF_BOUNDS = 15,      /* a transfer or a write leaves its buffer */
    NPU_ERR_DIVISION_BY_ZERO = 16,
    NPU_ERR_SHIFT_RANGE = 17,        /* a shift count is negative, or not below the width */
    NPU_ERR_LOOP_STEP = 18,          /* a loop's step is below 1 */
    NPU_ERR_ASSERTION = 19,          /* an assert op of the sequence fails */

    /* Only firmware gives these. */
    NPU_ERR_TIMEOUT = 20,            /* a wait has used up its budget */
    NPU_ERR_CHANNEL_ERROR = 21,      /* a channel's status register shows an error */
    NPU_ERR_QUEUE_OVERFLOW = 22,     /* it shows that a push has been dropped */
    NPU_ERR_MISSING_TOKEN = 23,      /* no push of this call has asked for the awaited token */

    NPU_ERR_ARGUMENT_RANGE = 24,     /* a scalar, or a controller's id, is outside its range */
    NPU_ERR_OVERFLOW = 25,           /* an exact result of Python's does not fit 64 bits */

    /* Only the functions of npu_patches.h and npu_elf.h give these. */
    NPU_ERR_BAD_STREAM = 26,         /* the words are not a whole stream of a builder's */
    NPU_ERR_BAD_PATCH = 27,          /* a patch has no cleared descriptor to itself */
    NPU_ERR_BAD_BUFFER = 28,         /* a patch names a buffer that has no address */
    NPU_ERR_UNSUPPORTED_OP = 29      /* an instruction ELF cannot hold one of the ops */
} npu_status;

/* The enumerator's name, such as "NPU_ERR_CAPACITY". Never NULL. */
static inline const char *npu_status_name(npu_status status)
{
    switch (status) {
    case NPU_OK: return "NPU_OK";
    case NPU_ERR_CAPACITY: return "NPU_ERR_CAPACITY";
    case NPU_ERR_STREAM_TOO_LONG: return "NPU_ERR_STREAM_TOO_LONG";
    case NPU_ERR_POOL_EXHAUSTED: return "NPU_ERR_POOL_EXHAUSTED";
    case NPU_ERR_DOUBLE_FREE: return "NPU_ERR_DOUBLE_FREE";
    case NPU_ERR_AWAIT_WITHOUT_TOKEN: return "NPU_ERR_AWAIT_WITHOUT_TOKEN";
    case NPU_ERR_ID_RANGE: return "NPU_ERR_ID_RANGE";
    case NPU_ERR_OFFSET_RANGE: return "NPU_ERR_OFFSET_RANGE";
    case NPU_ERR_LENGTH_RANGE: return "NPU_ERR_LENGTH_RANGE";
    case NPU_ERR_SIZE_RANGE: return "NPU_ERR_SIZE_RANGE";
    case NPU_ERR_STRIDE_RANGE: return "NPU_ERR_STRIDE_RANGE";
    case NPU_ERR_REPEAT_RANGE: return "NPU_ERR_REPEAT_RANGE";
    case NPU_ERR_FIELD_RANGE: return "NPU_ERR_FIELD_RANGE";
    case NPU_ERR_MISALIGNED: return "NPU_ERR_MISALIGNED";
    case NPU_ERR_LENGTH_MISMATCH: return "NPU_ERR_LENGTH_MISMATCH";
    case NPU_ERR_OUT_OF_BOUNDS: return "NPU_ERR_OUT_OF_BOUNDS";
    case NPU_ERR_DIVISION_BY_ZERO: return "NPU_ERR_DIVISION_BY_ZERO";
    case NPU_ERR_SHIFT_RANGE: return "NPU_ERR_SHIFT_RANGE";
    case NPU_ERR_LOOP_STEP: return "NPU_ERR_LOOP_STEP";
    case NPU_ERR_ASSERTION: return "NPU_ERR_ASSERTION";
    case NPU_ERR_TIMEOUT: return "NPU_ERR_TIMEOUT";
    case NPU_ERR_CHANNEL_ERROR: return "NPU_ERR_CHANNEL_ERROR";
    case NPU_ERR_QUEUE_OVERFLOW: return "NPU_ERR_QUEUE_OVERFLOW";
    case NPU_ERR_MISSING_TOKEN: return "NPU_ERR_MISSING_TOKEN";
    case NPU_ERR_ARGUMENT_RANGE: return "NPU_ERR_ARGUMENT_RANGE";
    case NPU_ERR_OVERFLOW: return "NPU_ERR_OVERFLOW";
    case NPU_ERR_BAD_STREAM: return "NPU_ERR_BAD_STREAM";
    case NPU_ERR_BAD_PATCH: return "NPU_ERR_BAD_PATCH";
    case NPU_ERR_BAD_BUFFER: return "NPU_ERR_BAD_BUFFER";
    case NPU_ERR_UNSUPPORTED_OP: return "NPU_ERR_UNSUPPORTED_OP";
    }
    return "unknown npu_status";
}

#endif
