/* For emitted code only: the ops of a TXN stream, and appending them to the caller's buffer. */
#ifndef NPU_STREAM_H
#define NPU_STREAM_H

#include "npu_queue.h"
#include "npu_update.h"

#define NPU_SIZE(words) (4 * (words)) /* an op gives its size in bytes */

/* These give the words of each op, for the initializer of a table. `reg` is an array address. */
#define NPU_WRITE(reg, value) NPU_OP_WRITE, 0, (reg), 0, (value), NPU_SIZE(6)
#define NPU_MASKWRITE(reg, value, mask) NPU_OP_MASKWRITE, 0, (reg), 0, (value), (mask), NPU_SIZE(7)
/* Waits until (reg & mask) == value. */
#define NPU_MASKPOLL(reg, value, mask) NPU_OP_MASKPOLL, 0, (reg), 0, (value), (mask), NPU_SIZE(7)
/* `count` data words follow. */
#define NPU_BLOCKWRITE(tile, reg, count) NPU_OP_BLOCKWRITE, (tile), (reg), NPU_SIZE(4 + (count))
/* Points a shim descriptor at a byte offset, given in two halves, of a host buffer. */
#define NPU_PATCH(reg, buffer, low, high) \
    NPU_OP_PATCH, NPU_SIZE(12), 0, 0, 0, 0, (reg), 0, (buffer), 0, (low), (high)
/* Takes a channel's oldest completion token, in each of `columns` by `rows` tiles. */
#define NPU_WAIT(column, row, direction, channel, columns, rows)                   \
    NPU_OP_WAIT, NPU_SIZE(4), (uint32_t)(column) << 16 | (row) << 8 | (direction), \
        (uint32_t)(channel) << 24 | (columns) << 16 | (rows) << 8
#define NPU_LOAD_PDI(id, bytes, low, high) \
    NPU_OP_LOAD_PDI | (uint32_t)(id) << 16, (bytes), (low), (high)
#define NPU_PREEMPT(level) NPU_OP_PREEMPT | (level) << 8
#define NPU_SCRATCHPAD(bytes) NPU_OP_SCRATCHPAD, (bytes), 0, 0
/* Adds a function of a scratchpad word (0 times, 1 plus, 2 minus `argument`) to an address. */
#define NPU_UPDATE(word, function, argument, reg) \
    NPU_OP_UPDATE | (word) << 8 | (function) << 16, (argument), (reg)
/* Copies registers to the context's debug buffer. `count` pairs of an address and 0 follow. */
#define NPU_READ_REGS(count) NPU_OP_READ_REGS, NPU_SIZE(4 + 2 * (count)), (count), 0

/* Stands in a table for a word that is filled in after the table is copied. */
#define NPU_LATER 0

#define NPU_MAX_WORDS 0x3FFFFFFFU /* the header holds the size in bytes in one word */

/* A builder keeps what it changes often in this local, which can live in registers. */
typedef struct {
    uint32_t *words;
    size_t capacity;
    size_t length; /* keeps counting once the buffer is full */
    uint32_t ops;
    uint32_t full_line; /* the source line of the first ops that did not fit, or 0 */

    npu_update *update; /* NULL in NAME_txn() */
    size_t kept;        /* the tables that end here or earlier are in the buffer already */
    size_t start;       /* of the latest table */
    size_t next_note;   /* for the decisions in a loop over rows */
} npu_stream;

/* The header stays zero until npu_finish() has seen the whole stream. */
static inline npu_stream npu_begin(npu_txn *txn, npu_update *update)
{
    const size_t capacity = txn->words != NULL ? txn->capacity : 0;
    const size_t kept = update != NULL ? update->kept : 0;
    const npu_stream stream = {txn->words, capacity, NPU_HEADER_WORDS, 0, 0, update, kept, 0, 0};
    if (txn->words != NULL) {
        txn->written = txn->words;
        txn->writer = NULL;
    }
    for (size_t i = 0; i < NPU_HEADER_WORDS; i++) {
        if (i < capacity) {
            stream.words[i] = 0;
        }
    }
    return stream;
}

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

/* Makes room for `ops` ops of `count` words. Returns it, or NULL if they are there already, or could
 * only be counted. */
NPU_HOT uint32_t *npu_reserve(npu_stream *stream, size_t count, uint32_t ops, uint32_t line)
{
    stream->start = stream->length;
    stream->length += count;
    stream->ops += ops;
    if (stream->length <= stream->kept) {
        return NULL;
    }
    if (stream->length > stream->capacity) {
        stream->full_line = stream->full_line != 0 ? stream->full_line : line;
        return NULL;
    }
    return stream->words + stream->start;
}

/* Appends a table of `ops` ops. Returns the copy, or NULL as npu_reserve() does. */
NPU_HOT uint32_t *npu_append(npu_stream *stream, const uint32_t *table, size_t count, uint32_t ops,
                             uint32_t line)
{
    uint32_t *words = npu_reserve(stream, count, ops, line);
    if (words != NULL) {
        npu_copy(words, table, count);
    }
    return words;
}

/* Tells whether the latest table was there already, and one of these scalars has changed. */
NPU_HOT bool npu_is_stale(const npu_stream *stream, uint32_t scalars)
{
    return stream->length <= stream->kept && (stream->update->changed & scalars) != 0;
}

/* Sets a word of a stale table. */
NPU_HOT void npu_revise(const npu_stream *stream, size_t word, uint32_t value)
{
    npu_revise_word(stream->update, stream->words, stream->start + word, value);
}

/* The path has left that of the previous call, so the tables from here on must be copied. */
NPU_HOT void npu_rebuild(npu_stream *stream)
{
    stream->kept = stream->kept < stream->length ? stream->kept : stream->length;
}

/* The path depends on these scalars, in a way that is too long to note. */
NPU_HOT void npu_rebuild_if(npu_stream *stream, uint32_t scalars)
{
    if (stream->update != NULL && (stream->update->changed & scalars) != 0) {
        npu_rebuild(stream);
    }
}

/* The path depends on these scalars, through decisions that are too many to note. */
NPU_HOT void npu_depart_if(npu_stream *stream, uint32_t scalars)
{
    if (stream->update != NULL && (stream->update->changed & scalars) != 0) {
        stream->update->changed |= NPU_PATH;
        npu_rebuild(stream);
    }
}

/* The path depends on this value, which is the same each time that a call comes here. */
NPU_HOT void npu_decide(npu_stream *stream, size_t note, int64_t value)
{
    if (stream->update != NULL && npu_note(stream->update, note, value)) {
        stream->update->changed |= NPU_PATH;
        npu_rebuild(stream);
    }
}

/* An outermost loop keeps the iterations that the previous call has had too. It has two notes. */
NPU_HOT void npu_begin_loop(npu_stream *stream, size_t note, int64_t trips)
{
    if (stream->update != NULL && stream->update->notes[note] != trips) {
        const size_t end = (size_t)stream->update->notes[note + 1U];
        if (stream->length <= end && end < stream->kept) {
            stream->kept = end;
        }
    }
}

NPU_HOT void npu_end_loop(npu_stream *stream, size_t note, int64_t trips)
{
    npu_decide(stream, note, trips);
    if (stream->update != NULL) {
        stream->update->notes[note + 1U] = (int64_t)stream->length;
    }
}

/* Every path comes here. If it does so after as many words as before, the rest is in place. */
NPU_HOT void npu_rejoin(npu_stream *stream, size_t note)
{
    npu_update *const update = stream->update;
    if (update != NULL && !npu_note(update, note, (int64_t)stream->length) &&
        stream->length <= update->record->length) {
        npu_mark_words(update, stream->kept, stream->length);
        stream->kept = update->record->length;
    }
}

/* The op comes from a table, since GCC copies one that is built on the stack much more slowly. */
NPU_HOT void npu_poll_until_clear(npu_stream *stream, uint32_t reg, uint32_t mask, uint32_t line)
{
    enum { NPU_POLL_REGISTER = 2, NPU_POLL_MASK = 5 };
    static const uint32_t op[] = {NPU_MASKPOLL(NPU_LATER, 0, NPU_LATER)};
    uint32_t *words = npu_append(stream, op, NPU_COUNT(op), 1, line);
    if (words != NULL) {
        words[NPU_POLL_REGISTER] = reg;
        words[NPU_POLL_MASK] = mask;
    }
}

/* Appends a poll of the channel's status register if its queue may have no room for a push. */
NPU_HOT void npu_poll_if_full(npu_stream *stream, npu_queue *queue, uint32_t status, uint32_t depth,
                              uint32_t line)
{
    if (queue->tasks[depth - 1U] != 0) {
        npu_poll_until_clear(stream, status, NPU_STATUS_FULL(depth), line);
        npu_queue_retire(queue, depth - 1U);
    }
}

/* A task may be running the descriptor. Gives the status bits that are clear once none can be. */
static inline uint32_t npu_reclaim_mask(npu_queue *queue, uint32_t id, uint32_t depth)
{
    const uint32_t age = npu_queue_last_use(queue, id);
    /* A mask can only show that fewer than a power of two wait, or that the channel is idle. */
    uint32_t most = depth;
    while (most > age) {
        most /= 2U;
    }
    npu_queue_retire(queue, most);
    const uint32_t waiting = NPU_STATUS_WAITING_MAX(depth);
    return most != 0 ? (waiting & ~(most - 1U)) << NPU_STATUS_WAITING_SHIFT
                     : waiting << NPU_STATUS_WAITING_SHIFT | NPU_STATUS_BUSY;
}

/* Appends a poll if a task of the channel may still be running this descriptor. */
NPU_HOT void npu_poll_until_free(npu_stream *stream, npu_queue *queue, uint32_t id, uint32_t status,
                                 uint32_t depth, uint32_t line)
{
    if ((npu_queue_in_use(queue, NPU_MOST_TASKS) & npu_bd_bit(id)) != 0) {
        npu_poll_until_clear(stream, status, npu_reclaim_mask(queue, id, depth), line);
    }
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

/* Writes the header. `line` is the source line of the sequence. */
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
            stream->words[NPU_HEADER_DEVICE] = device;
            stream->words[NPU_HEADER_SHAPE] = shape;
            stream->words[NPU_HEADER_OPS] = stream->ops;
            stream->words[NPU_HEADER_BYTES] = (uint32_t)stream->length * NPU_WORD_BYTES;
        }
    }
    if (stream->update != NULL) {
        stream->update->kept = stream->kept;
    }
    txn->length = stream->length;
    return status;
}

#endif
