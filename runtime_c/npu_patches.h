/* The patch table of a stream, for a host that sets the addresses of its buffers itself.
 *
 * These functions allocate nothing and keep no state. Finding the patches takes 8 KiB of stack.
 */
#ifndef NPU_PATCHES_H
#define NPU_PATCHES_H

#include "npu_txn.h"

/* One descriptor of the stream points into a host buffer. */
typedef struct npu_patch_entry {
    uint32_t position; /* of the descriptor's first word, in bytes from the start of the stream */
    uint32_t buffer;   /* buffers count from 0, without the scalars */
    uint32_t offset;   /* in bytes from the start of the buffer */
} npu_patch_entry;

/* All from here to npu_patch_table() is private. */

#define NPU_APERTURE 0x80000000U /* the array sees host memory this much higher than XRT does */
#define NPU_HOST_END ((uint64_t)1 << 48)
#define NPU_HIGH_ADDRESS_MASK 0xFFFFU
enum { NPU_BD_LENGTH, NPU_BD_ADDRESS, NPU_BD_HIGH_ADDRESS, NPU_BD_WORDS = 8 };
enum { NPU_SHIM_BD_BASE = 0x1D000, NPU_SHIM_BDS = 16, NPU_ALL_SHIM_BDS = 128 * NPU_SHIM_BDS };

typedef enum { NPU_FOUND_END, NPU_FOUND_PATCH, NPU_FOUND_SCRATCHPAD, NPU_FOUND_FOREIGN } npu_find;

/* A walk goes from one op that needs an address to the next. */
typedef struct {
    const uint32_t *words;
    size_t length, next;
    npu_status status;
    size_t op;             /* the first word of the op that has been found */
    npu_patch_entry patch; /* if that is a patch */
    /* The latest block write has each shim descriptor at this word. It is 0 if none has, or if a
     * patch has taken that write. */
    uint32_t blocks[NPU_ALL_SHIM_BDS];
} npu_walk;

static inline void npu_begin_walk(npu_walk *walk, const npu_txn *txn)
{
    enum { HEADER_WORDS = 4, VERSION_0_1 = 0x0100 };
    const bool is_whole = txn->words != NULL && txn->length >= HEADER_WORDS &&
                          txn->length <= txn->capacity && txn->words[3] % 4U == 0 &&
                          txn->words[3] / 4U == txn->length &&
                          (txn->words[0] & 0xFFFFU) == VERSION_0_1;
    walk->words = txn->words;
    walk->length = txn->length;
    walk->op = walk->next = HEADER_WORDS;
    walk->patch.position = walk->patch.buffer = walk->patch.offset = 0;
    walk->status = is_whole ? NPU_OK : NPU_ERR_BAD_STREAM;
    for (size_t k = 0; k < NPU_ALL_SHIM_BDS; k++) {
        walk->blocks[k] = 0;
    }
}

/* Gives the words of an op, or 0 if no builder writes it or it does not end within `left` words. */
static inline size_t npu_op_words(const uint32_t *op, size_t left)
{
    size_t least = 4, size_word = 0;
    switch (op[0] & 0xFFU) {
    case NPU_OP_WRITE: least = 6, size_word = 5; break;
    case NPU_OP_BLOCKWRITE: size_word = 3; break;
    case NPU_OP_MASKWRITE:
    case NPU_OP_MASKPOLL: least = 7, size_word = 6; break;
    case NPU_OP_PREEMPT: least = 1; break;
    case NPU_OP_LOAD_PDI:
    case NPU_OP_SCRATCHPAD: break;
    case NPU_OP_UPDATE: least = 3; break;
    case NPU_OP_WAIT:
    case NPU_OP_READ_REGS: size_word = 1; break;
    case NPU_OP_PATCH: least = 12, size_word = 1; break;
    default: return 0;
    }
    if (least > left || size_word == 0) {
        return least > left ? 0 : least;
    }
    const size_t words = op[size_word] / 4U;
    return op[size_word] % 4U == 0 && words >= least && words <= left ? words : 0;
}

/* Gives the number of the shim descriptor that starts at an array address, or NPU_ALL_SHIM_BDS. */
static inline uint32_t npu_shim_bd_at(uint32_t address)
{
    const uint32_t column = address >> 25, stride = 4U * NPU_BD_WORDS;
    const uint32_t offset = address - (column << 25) - (uint32_t)NPU_SHIM_BD_BASE;
    const bool is_bd = offset % stride == 0 && offset / stride < NPU_SHIM_BDS;
    return is_bd ? column * NPU_SHIM_BDS + offset / stride : (uint32_t)NPU_ALL_SHIM_BDS;
}

static inline void npu_note_block(npu_walk *walk)
{
    uint32_t address = walk->words[walk->op + 2U];
    for (size_t at = walk->op + 4U; at < walk->next; at += NPU_BD_WORDS) {
        const uint32_t bd = npu_shim_bd_at(address);
        if (bd < NPU_ALL_SHIM_BDS) {
            walk->blocks[bd] = at + NPU_BD_HIGH_ADDRESS < walk->next ? (uint32_t)at : 0U;
        }
        address += 4U * NPU_BD_WORDS;
    }
}

static inline npu_status npu_take_patch(npu_walk *walk)
{
    enum { REGISTER = 6, BUFFER = 8, OFFSET = 10 };
    const uint32_t *const op = &walk->words[walk->op];
    const uint32_t bd = npu_shim_bd_at(op[REGISTER] - 4U * NPU_BD_ADDRESS);
    if (bd == NPU_ALL_SHIM_BDS || walk->blocks[bd] == 0) {
        return NPU_ERR_BAD_PATCH;
    }
    walk->patch.position = 4U * walk->blocks[bd];
    walk->patch.buffer = op[BUFFER];
    walk->patch.offset = op[OFFSET];
    walk->blocks[bd] = 0;
    return op[OFFSET + 1] != 0 ? NPU_ERR_OFFSET_RANGE : NPU_OK;
}

/* A failure ends the walk, and stays in `status`. Only aiebu can package a foreign op. */
static inline npu_find npu_walk_on(npu_walk *walk)
{
    while (walk->status == NPU_OK && walk->next < walk->length) {
        walk->op = walk->next;
        walk->next += npu_op_words(&walk->words[walk->op], walk->length - walk->op);
        if (walk->next == walk->op) {
            walk->status = NPU_ERR_BAD_STREAM;
            break;
        }
        switch (walk->words[walk->op] & 0xFFU) {
        case NPU_OP_BLOCKWRITE: npu_note_block(walk); break;
        case NPU_OP_PREEMPT:
        case NPU_OP_LOAD_PDI: return NPU_FOUND_FOREIGN;
        case NPU_OP_SCRATCHPAD: return NPU_FOUND_SCRATCHPAD;
        case NPU_OP_PATCH:
            walk->status = npu_take_patch(walk);
            return walk->status == NPU_OK ? NPU_FOUND_PATCH : NPU_FOUND_END;
        default: break;
        }
    }
    return NPU_FOUND_END;
}

static inline npu_status npu_check_patch(const npu_patch_entry *patch, size_t length,
                                         const uint64_t *addresses, size_t buffers)
{
    if (patch->position % 4U != 0 || patch->position / 4U + NPU_BD_HIGH_ADDRESS >= length) {
        return NPU_ERR_BAD_PATCH;
    }
    if (patch->buffer >= buffers) {
        return NPU_ERR_BAD_BUFFER;
    }
    if (addresses[patch->buffer] % 4U != 0 || patch->offset % 4U != 0) {
        return NPU_ERR_MISALIGNED;
    }
    const bool fits = addresses[patch->buffer] < NPU_HOST_END - NPU_APERTURE - patch->offset;
    return fits ? NPU_OK : NPU_ERR_OFFSET_RANGE;
}

/* Lists the patches of the stream that a builder for --loader table has left in `txn`.
 *
 * `table` has room for `capacity` entries, and NULL only counts them. `*count` is set to the number
 * written or needed, or to 0 after a failure other than NPU_ERR_CAPACITY.
 *
 * The result is NPU_OK or one of:
 *   NPU_ERR_CAPACITY
 *   NPU_ERR_BAD_STREAM    the builder has failed, or has only measured
 *   NPU_ERR_BAD_PATCH     the stream is for another loader, or has been patched already
 *   NPU_ERR_OFFSET_RANGE  an offset is 4 GiB or more
 */
static inline npu_status npu_patch_table(const npu_txn *txn, npu_patch_entry *table,
                                         size_t capacity, size_t *count)
{
    npu_walk walk;
    size_t patches = 0;
    npu_begin_walk(&walk, txn);
    for (npu_find found; (found = npu_walk_on(&walk)) != NPU_FOUND_END;) {
        if (found == NPU_FOUND_PATCH) {
            const uint32_t *const bd = &txn->words[walk.patch.position / 4U];
            if (bd[NPU_BD_ADDRESS] != 0 || (bd[NPU_BD_HIGH_ADDRESS] & NPU_HIGH_ADDRESS_MASK) != 0) {
                walk.status = NPU_ERR_BAD_PATCH;
            } else if (table != NULL && patches < capacity) {
                table[patches] = walk.patch;
            }
            patches++;
        }
    }
    *count = walk.status == NPU_OK ? patches : 0;
    return table != NULL && *count > capacity ? NPU_ERR_CAPACITY : walk.status;
}

/* Points the descriptors of a stream of `length` words at the buffers.
 *
 * addresses[k] is xrt::bo::address() of buffer k, and there are `buffers` of them. Each address
 * replaces the one before, so the same words can be patched again when a buffer has moved.
 *
 * After a failure no word has changed. The result is NPU_OK or one of:
 *   NPU_ERR_BAD_PATCH     an entry lies outside the stream
 *   NPU_ERR_BAD_BUFFER    an entry names a buffer beyond `buffers`
 *   NPU_ERR_MISALIGNED    an address or an offset is not a multiple of 4
 *   NPU_ERR_OFFSET_RANGE  an address does not fit a descriptor's 48 bits
 */
static inline npu_status npu_apply_patches(uint32_t *words, size_t length,
                                           const npu_patch_entry *table, size_t count,
                                           const uint64_t *addresses, size_t buffers)
{
    for (size_t k = 0; k < count; k++) {
        const npu_status status = npu_check_patch(&table[k], length, addresses, buffers);
        if (status != NPU_OK) {
            return status;
        }
    }
    for (size_t k = 0; k < count; k++) {
        const uint64_t address = addresses[table[k].buffer] + table[k].offset + NPU_APERTURE;
        uint32_t *const bd = &words[table[k].position / 4U];
        bd[NPU_BD_ADDRESS] = (uint32_t)address;
        bd[NPU_BD_HIGH_ADDRESS] &= ~NPU_HIGH_ADDRESS_MASK;
        bd[NPU_BD_HIGH_ADDRESS] |= (uint32_t)(address >> 32);
    }
    return NPU_OK;
}

#endif
