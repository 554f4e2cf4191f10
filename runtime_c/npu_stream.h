/* For emitted code only: the ops of a TXN stream, and appending them to the caller's buffer. */
#ifndef NPU_STREAM_H
#define NPU_STREAM_H

#include "npu_txn.h"

/* The words of each op, for the initializer of a table. Registers are given by array address:
 * column << 25 | row << 20 | offset. */
#define NPU_WRITE(reg, value) 0x00, 0, (reg), 0, (value), 24
#define NPU_MASKWRITE(reg, value, mask) 0x03, 0, (reg), 0, (value), (mask), 28
/* Waits until (reg & mask) == value. */
#define NPU_MASKPOLL(reg, value, mask) 0x04, 0, (reg), 0, (value), (mask), 28
/* `count` data words follow. */
#define NPU_BLOCKWRITE(tile, reg, count) 0x01, (tile), (reg), 16 + 4 * (count)
/* Points a shim descriptor at a byte offset, given in two halves, of a host buffer. */
#define NPU_PATCH(reg, buffer, low, high) 0x81, 48, 0, 0, 0, 0, (reg), 0, (buffer), 0, (low), (high)
/* Takes a channel's oldest completion token. Direction 0 is S2MM, and 1 is MM2S. */
#define NPU_WAIT(column, row, direction, channel, columns, rows)   \
    0x80, 16, (uint32_t)(column) << 16 | (row) << 8 | (direction), \
        (uint32_t)(channel) << 24 | (columns) << 16 | (rows) << 8
#define NPU_LOAD_PDI(id, bytes, low, high) 0x08 | (uint32_t)(id) << 16, (bytes), (low), (high)
#define NPU_PREEMPT(level) 0x06 | (level) << 8
#define NPU_SCRATCHPAD(bytes) 0x0A, (bytes), 0, 0
/* Adds a function of a scratchpad word (0 times, 1 plus, 2 minus `argument`) to an address. */
#define NPU_UPDATE(word, function, argument, reg) \
    0x0C | (word) << 8 | (function) << 16, (argument), (reg)
/* Copies registers to the context's debug buffer. `count` pairs of an address and 0 follow. */
#define NPU_READ_REGS(count) 0x82, 16 + 8 * (count), (count), 0

/* Stands in a table for a word that is filled in after the table is copied. */
#define NPU_LATER 0

#define NPU_HEADER_WORDS 4U
#define NPU_MAX_WORDS 0x3FFFFFFFU /* the header holds the size in bytes in one word */

/* A copy of what a builder changes often. As a local, it can live in registers. */
typedef struct {
    uint32_t *words;
    size_t capacity;
    size_t length; /* keeps counting once the buffer is full */
    uint32_t ops;
    uint32_t full_line; /* the source line of the first ops that did not fit, or 0 */
} npu_stream;

/* The header stays zero until npu_finish() has seen the whole stream. */
static inline npu_stream npu_begin(const npu_txn *txn)
{
    const size_t capacity = txn->words != NULL ? txn->capacity : 0;
    const npu_stream stream = {txn->words, capacity, NPU_HEADER_WORDS, 0, 0};
    for (size_t i = 0; i < NPU_HEADER_WORDS; i++) {
        if (i < capacity) {
            stream.words[i] = 0;
        }
    }
    return stream;
}

/* Inlined, a copy has a constant length and the npu_stream stays in registers. Compilers stop
 * inlining in long builders, so those that take a hint get one. Nothing depends on it. */
#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define NPU_HOT static inline __attribute__((always_inline))
#else
#define NPU_HOT static inline
#endif

/* Written out by eights, this becomes vector moves rather than a call, with or without libc. */
NPU_HOT void npu_copy(uint32_t *restrict to, const uint32_t *restrict from, size_t count)
{
    for (size_t eights = count / 8; eights > 0; eights--, to += 8, from += 8) {
        to[0] = from[0], to[1] = from[1], to[2] = from[2], to[3] = from[3];
        to[4] = from[4], to[5] = from[5], to[6] = from[6], to[7] = from[7];
    }
    for (size_t i = 0; i < count % 8; i++) {
        to[i] = from[i];
    }
}

/* Appends a table of `ops` ops. Returns the copy, or NULL if it could only be counted. */
NPU_HOT uint32_t *npu_append(npu_stream *stream, const uint32_t *table, size_t count, uint32_t ops,
                             uint32_t line)
{
    const size_t start = stream->length;
    stream->length += count;
    stream->ops += ops;
    if (stream->length > stream->capacity) {
        stream->full_line = stream->full_line != 0 ? stream->full_line : line;
        return NULL;
    }
    npu_copy(stream->words + start, table, count);
    return stream->words + start;
}

static inline npu_status npu_fail(npu_txn *txn, npu_status status, uint32_t line, int64_t value,
                                  const char *check)
{
    txn->length = 0;
    txn->check = check;
    txn->line = line;
    txn->value = value;
    return status;
}

/* Every loop that appends tests for this, so that `length` cannot wrap. */
static inline npu_status npu_fail_too_long(npu_txn *txn, size_t length, uint32_t line)
{
    return npu_fail(txn, NPU_ERR_STREAM_TOO_LONG, line, (int64_t)length,
                    "the stream must be shorter than 4 GiB");
}

/* `device` and `shape` are the first two words of the header. `line` is the sequence's. */
static inline npu_status npu_finish(npu_txn *txn, const npu_stream *stream, uint32_t device,
                                    uint32_t shape, uint32_t line)
{
    npu_status status = NPU_OK;
    if (stream->length > NPU_MAX_WORDS) {
        return npu_fail_too_long(txn, stream->length, line);
    }
    if (stream->words != NULL && stream->length > stream->capacity) {
        status = npu_fail(txn, NPU_ERR_CAPACITY, stream->full_line != 0 ? stream->full_line : line,
                          (int64_t)stream->capacity, "the capacity must cover the whole stream");
    } else {
        txn->check = NULL;
        txn->line = 0;
        txn->value = 0;
        if (stream->words != NULL) {
            stream->words[0] = device;
            stream->words[1] = shape;
            stream->words[2] = stream->ops;
            stream->words[3] = (uint32_t)stream->length * 4U;
        }
    }
    txn->length = stream->length;
    return status;
}

#endif
