/* For emitted code only: what NAME_update() does before, during and after the builder's body.
 *
 * An update runs the body as a build does, with all its checks. As long as the body takes the path
 * of the previous call, its tables are in the buffer already. They are then not copied, and only
 * the words that depend on a changed scalar are revised. npu_stream.h follows the path.
 */
#ifndef NPU_UPDATE_H
#define NPU_UPDATE_H

#include "npu_control.h"
#include "npu_registers.h"
#include "npu_txn.h"

enum { NPU_HEADER_DEVICE, NPU_HEADER_SHAPE, NPU_HEADER_OPS, NPU_HEADER_BYTES, NPU_HEADER_WORDS };
enum { NPU_LINE_SHIFT = 4, NPU_LINE_WORDS = 1 << NPU_LINE_SHIFT, NPU_MAP_BITS = 64 };

/* This stands beside the bits of the scalars, for a loop or a branch that has gone another way. */
#define NPU_PATH 0x80000000U

/* The state of one call. */
typedef struct {
    npu_record *record;
    int64_t *notes;   /* the scalars, then the decisions and the ends of loops and branches */
    uint64_t *map;    /* a bit for each line, which is set if the line has changed */
    size_t map_words;
    uint32_t changed; /* the bits of the scalars that differ from the previous call's */
    size_t kept;      /* at first the previous stream's length; at last where rebuilding began */
} npu_update;

/* Stores a value for the next call, and tells whether the previous call had another. */
static inline bool npu_note(npu_update *update, size_t note, int64_t value)
{
    const bool differs = update->notes[note] != value;
    update->notes[note] = value;
    return differs;
}

static inline void npu_note_scalar(npu_update *update, size_t note, uint32_t bit, int64_t value)
{
    update->changed |= npu_note(update, note, value) ? bit : 0U;
}

NPU_HOT void npu_mark(uint64_t *map, size_t bit)
{
    map[bit / NPU_MAP_BITS] |= (uint64_t)1 << bit % NPU_MAP_BITS;
}

static inline void npu_revise_word(const npu_update *update, uint32_t *words, size_t word,
                                   uint32_t value)
{
    if (words[word] != value) {
        words[word] = value;
        npu_mark(update->map, word >> update->record->shift);
    }
}

/* Marks the words from `first` up to `end`, which lie within the previous stream. */
static inline void npu_mark_words(const npu_update *update, size_t first, size_t end)
{
    const uint32_t shift = update->record->shift;
    for (size_t word = first; word < end; word = ((word >> shift) + 1U) << shift) {
        npu_mark(update->map, word >> shift);
    }
}

/* Tells whether the buffer holds the stream of the record, as far as that is cheap to see. */
static inline bool npu_is_intact(const npu_txn *txn, const npu_record *record)
{
    return record->words == txn->words && record->length <= txn->capacity &&
           (txn->written != txn->words || txn->writer == record) &&
           txn->words[NPU_HEADER_OPS] == record->ops &&
           txn->words[NPU_HEADER_BYTES] == record->length * NPU_WORD_BYTES;
}

/* The scalars must be noted. Tells whether the body has to run; if not, `txn` has the result. */
static inline bool npu_begin_update(npu_txn *txn, npu_update *update)
{
    npu_record *const record = update->record;
    if (!npu_is_intact(txn, record)) {
        record->length = 0;
        return true;
    }
    update->kept = record->length;
    record->shift = NPU_LINE_SHIFT;
    while ((record->length - 1U) >> record->shift >= update->map_words * NPU_MAP_BITS) {
        record->shift++;
    }
    const size_t last = ((record->length - 1U) >> record->shift) / NPU_MAP_BITS;
    for (size_t k = 0; k <= last; k++) {
        update->map[k] = 0;
    }
    if (update->changed == 0) {
        txn->length = record->length;
        txn->check = NULL;
        txn->line = 0;
        txn->value = 0;
    }
    return update->changed != 0;
}

static inline npu_status npu_end_update(npu_txn *txn, const npu_update *update, npu_status status)
{
    npu_record *const record = update->record;
    txn->written = txn->words;
    txn->writer = record;
    if (status != NPU_OK) { /* The zeroed header is the change that must reach the device. */
        record->words = NULL;
        record->rebuilt = 0;
        record->length = txn->capacity < NPU_HEADER_WORDS ? txn->capacity : NPU_HEADER_WORDS;
        return status;
    }
    const uint32_t ops = txn->words[NPU_HEADER_OPS];
    if (record->length != 0 && (record->length != txn->length || record->ops != ops)) {
        npu_mark(update->map, 0);
    }
    record->words = txn->words;
    record->length = txn->length;
    record->ops = ops;
    record->rebuilt =
        update->kept < txn->length ? update->kept / NPU_LINE_WORDS * NPU_LINE_WORDS : txn->length;
    return NPU_OK;
}

/* Gives the first word from `word` on whose mark is as wanted, or else record->rebuilt. */
static inline size_t npu_find_mark(const npu_record *record, const uint64_t *map, size_t word,
                                   bool is_marked)
{
    while (word < record->rebuilt) {
        size_t bit = word >> record->shift;
        uint64_t rest = is_marked ? map[bit / NPU_MAP_BITS] : ~map[bit / NPU_MAP_BITS];
        rest >>= bit % NPU_MAP_BITS;
        if (rest != 0) {
            for (; (rest & 1U) == 0; rest >>= 1) {
                bit++;
            }
            word = bit << record->shift;
            break;
        }
        word = (bit / NPU_MAP_BITS + 1U) * NPU_MAP_BITS << record->shift;
    }
    return word < record->rebuilt ? word : record->rebuilt;
}

static inline bool npu_next_change(const npu_record *record, const uint64_t *map, npu_range *range)
{
    const size_t from = (range->offset + range->size) / NPU_WORD_BYTES;
    const size_t first = npu_find_mark(record, map, from, true);
    if (from >= record->length || first >= record->length) {
        return false;
    }
    const size_t end = npu_find_mark(record, map, first, false);
    range->offset = first * NPU_WORD_BYTES;
    range->size = ((end < record->rebuilt ? end : record->length) - first) * NPU_WORD_BYTES;
    return true;
}

#endif
