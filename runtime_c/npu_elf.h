/* Packages a stream as an instruction ELF for xrt::elf(pointer, size), with aiebu's very bytes.
 *
 * Only npu_write_elf(), at the end, is public.
 */
#ifndef NPU_ELF_H
#define NPU_ELF_H

#include "npu_md5.h"
#include "npu_patches.h"

/* The sections are numbered so. Without relocations, those from STRINGS to DYNAMIC are left out. */
enum {
    NPU_ELF_NAMES = 1, NPU_ELF_CODE, NPU_ELF_STRINGS, NPU_ELF_SYMBOLS, NPU_ELF_RELOCATIONS,
    NPU_ELF_DYNAMIC, NPU_ELF_NOTE, NPU_ELF_SECTIONS
};
enum {
    NPU_ELF_CODE_OFFSET = 128, NPU_ELF_SECTION_BYTES = 40, NPU_ELF_SYMBOL_BYTES = 16,
    NPU_ELF_RELOCATION_BYTES = 12, NPU_ELF_DYNAMIC_BYTES = 16, NPU_ELF_NOTE_BYTES = 32
};
enum { NPU_ELF_TO_DESCRIPTOR = 5, NPU_ELF_TO_POINTER = 8 }; /* the types of relocations */
enum { NPU_ELF_FIRST_BUFFER = 3 }; /* the kernel's first arguments are no buffers */
enum { NPU_ELF_SYMBOL_BATCH = 128 };

typedef struct {
    const char *name;
    uint32_t type, flags, link, info, alignment, entry_bytes;
} npu_elf_section;

static inline const npu_elf_section *npu_elf_section_of(uint32_t number)
{
    static const npu_elf_section sections[NPU_ELF_SECTIONS] = {
        {"", 0, 0, 0, 0, 0, 0},
        {".shstrtab", 3, 0, 0, 0, 1, 0},
        {".ctrltext", 1, 6, 0, 0, 16, 0},
        {".dynstr", 3, 0, 0, 0, 0, 0},
        {".dynsym", 11, 0, NPU_ELF_STRINGS, 1, 8, NPU_ELF_SYMBOL_BYTES},
        {".rela.dyn", 4, 0, NPU_ELF_SYMBOLS, 0, 8, NPU_ELF_RELOCATION_BYTES},
        {".dynamic", 6, 0, NPU_ELF_STRINGS, 0, 8, 8},
        {".note.xrt.UID", 7, 0, 0, 0, 1, 0},
    };
    return &sections[number];
}

/* A section that is left out has the size 0. */
typedef struct {
    uint64_t offsets[NPU_ELF_SECTIONS], sizes[NPU_ELF_SECTIONS];
    uint64_t table, end; /* of the section headers */
    uint32_t sections;
} npu_elf_layout;

/* There is one symbol for each pair of a name and a size. The name is in the high half: the number
 * of the kernel's argument, or 1 for the scratchpad. No symbol is 0. */
typedef uint64_t npu_elf_symbol;

typedef struct {
    npu_elf_symbol symbol;
    uint32_t offset, type, addend;
} npu_elf_relocation;

static inline void npu_store_words(uint8_t *to, const uint32_t *words, size_t count)
{
    for (size_t k = 0; k < count; k++, to += 4) {
        const uint32_t word = words[k];
        to[0] = (uint8_t)word, to[1] = (uint8_t)(word >> 8);
        to[2] = (uint8_t)(word >> 16), to[3] = (uint8_t)(word >> 24);
    }
}

/* Gives the size of a string with its end, and copies it unless `to` is NULL. */
static inline uint32_t npu_store_text(uint8_t *to, const char *text)
{
    uint32_t size = 0;
    do {
        if (to != NULL) {
            to[size] = (uint8_t)text[size];
        }
    } while (text[size++] != '\0');
    return size;
}

/* Does the same for a symbol's name. */
static inline uint32_t npu_elf_store_name(uint8_t *to, npu_elf_symbol symbol)
{
    char digits[11] = {0};
    size_t first = sizeof digits - 1U;
    if (symbol >> 32 < NPU_ELF_FIRST_BUFFER) {
        return npu_store_text(to, "scratch-pad-ctrl");
    }
    for (uint32_t rest = (uint32_t)(symbol >> 32); rest != 0; rest /= 10U) {
        digits[--first] = (char)('0' + rest % 10U);
    }
    return npu_store_text(to, &digits[first]);
}

/* Gives false at the end of the stream, and after a failure. */
static inline bool npu_elf_next_relocation(npu_walk *walk, npu_elf_relocation *next)
{
    const npu_find found = npu_walk_on(walk);
    if (found == NPU_FOUND_SCRATCHPAD) {
        next->symbol = (uint64_t)1 << 32 | walk->words[walk->op + 1U];
        next->offset = 4U * (uint32_t)(walk->op + 2U);
        next->type = NPU_ELF_TO_POINTER;
        next->addend = 0;
        return true;
    }
    if (found == NPU_FOUND_PATCH && walk->patch.buffer <= UINT32_MAX - NPU_ELF_FIRST_BUFFER) {
        const uint32_t size = 4U * walk->words[walk->patch.position / 4U + NPU_BD_LENGTH];
        next->symbol = (uint64_t)(walk->patch.buffer + NPU_ELF_FIRST_BUFFER) << 32 | size;
        next->offset = walk->patch.position;
        next->type = NPU_ELF_TO_DESCRIPTOR;
        next->addend = walk->patch.offset;
        return true;
    }
    if (found != NPU_FOUND_END) {
        walk->status = found == NPU_FOUND_PATCH ? NPU_ERR_BAD_BUFFER : NPU_ERR_UNSUPPORTED_OP;
    }
    return false;
}

/* Keeps the batch sorted and free of repeats, and drops its largest if it is full. */
static inline void npu_elf_keep_least(npu_elf_symbol *batch, size_t *count, npu_elf_symbol symbol)
{
    size_t at = *count;
    while (at > 0 && batch[at - 1U] > symbol) {
        at--;
    }
    if (at < NPU_ELF_SYMBOL_BATCH && (at == 0 || batch[at - 1U] != symbol)) {
        *count += *count < NPU_ELF_SYMBOL_BATCH ? 1U : 0U;
        for (size_t k = *count - 1U; k > at; k--) {
            batch[k] = batch[k - 1U];
        }
        batch[at] = symbol;
    }
}

/* No memory is there to hold all symbols, so each walk counts a batch of the next larger ones. */
static inline npu_status npu_elf_measure_relocations(const npu_txn *txn, npu_walk *walk,
                                                     uint64_t *sizes)
{
    npu_elf_symbol batch[NPU_ELF_SYMBOL_BATCH], counted = 0;
    for (size_t count = NPU_ELF_SYMBOL_BATCH; count == NPU_ELF_SYMBOL_BATCH;) {
        npu_elf_relocation next;
        count = 0;
        sizes[NPU_ELF_RELOCATIONS] = 0;
        for (npu_begin_walk(walk, txn); npu_elf_next_relocation(walk, &next);) {
            sizes[NPU_ELF_RELOCATIONS] += NPU_ELF_RELOCATION_BYTES;
            if (next.symbol > counted) {
                npu_elf_keep_least(batch, &count, next.symbol);
            }
        }
        if (walk->status != NPU_OK) {
            return walk->status;
        }
        for (size_t k = 0; k < count; k++) {
            counted = batch[k];
            sizes[NPU_ELF_STRINGS] += npu_elf_store_name(NULL, counted);
            sizes[NPU_ELF_SYMBOLS] += NPU_ELF_SYMBOL_BYTES;
        }
    }
    if (sizes[NPU_ELF_RELOCATIONS] != 0) { /* Both tables start with an empty entry. */
        sizes[NPU_ELF_STRINGS] += 1U;
        sizes[NPU_ELF_SYMBOLS] += NPU_ELF_SYMBOL_BYTES;
        sizes[NPU_ELF_DYNAMIC] = NPU_ELF_DYNAMIC_BYTES;
    }
    return NPU_OK;
}

/* The code comes first in the file, and then the other sections in their order. */
static inline npu_status npu_elf_lay_out(const npu_txn *txn, npu_walk *walk, npu_elf_layout *layout)
{
    uint64_t *const sizes = layout->sizes;
    for (uint32_t k = 0; k < NPU_ELF_SECTIONS; k++) {
        sizes[k] = layout->offsets[k] = 0;
    }
    const npu_status status = npu_elf_measure_relocations(txn, walk, sizes);
    sizes[NPU_ELF_NAMES] = 1;
    sizes[NPU_ELF_CODE] = 4U * (uint64_t)txn->length;
    sizes[NPU_ELF_NOTE] = NPU_ELF_NOTE_BYTES;
    layout->sections = 1;
    for (uint32_t k = 1; k < NPU_ELF_SECTIONS; k++) {
        if (sizes[k] != 0) {
            sizes[NPU_ELF_NAMES] += npu_store_text(NULL, npu_elf_section_of(k)->name);
            layout->sections++;
        }
    }
    layout->offsets[NPU_ELF_CODE] = NPU_ELF_CODE_OFFSET;
    uint64_t end = NPU_ELF_CODE_OFFSET + sizes[NPU_ELF_CODE];
    for (uint32_t k = 1; k < NPU_ELF_SECTIONS; k++) {
        if (sizes[k] != 0 && k != NPU_ELF_CODE) {
            const uint32_t alignment = npu_elf_section_of(k)->alignment;
            layout->offsets[k] = end + (alignment != 0 ? (0U - end) & (alignment - 1U) : 0U);
            end = layout->offsets[k] + sizes[k];
        }
    }
    layout->table = (end | 15U) + 1U;
    layout->end = layout->table + layout->sections * NPU_ELF_SECTION_BYTES;
    /* A relocation has 24 bits for the number of its symbol. */
    const bool fits =
        layout->end <= UINT32_MAX && sizes[NPU_ELF_SYMBOLS] / NPU_ELF_SYMBOL_BYTES <= 1U << 24;
    return status != NPU_OK || fits ? status : NPU_ERR_STREAM_TOO_LONG;
}

static inline void npu_elf_store_headers(uint8_t *file, const npu_elf_layout *layout)
{
    const uint32_t code_bytes = (uint32_t)layout->sizes[NPU_ELF_CODE];
    const uint32_t headers[] = {
        0x464C457FU, 0x45010101U, 2, 0, /* ELF32, little-endian, OS ABI 0x45 in version 2 */
        2U | 1U << 16, 1, 0,            /* type and machine, version, entry */
        52, (uint32_t)layout->table, 0, /* the program headers, the section headers, flags */
        52U | 32U << 16, 2U | (uint32_t)NPU_ELF_SECTION_BYTES << 16, /* their sizes and counts */
        layout->sections | (uint32_t)NPU_ELF_NAMES << 16,
        /* A segment has a type, an offset, two addresses, two sizes, flags and an alignment. */
        6, 52, 0, 0, 64, 64, 4, 0,
        1, NPU_ELF_CODE_OFFSET, 0, 0, code_bytes, code_bytes, 5, 16,
    };
    npu_store_words(file, headers, sizeof headers / sizeof *headers);

    uint8_t *entry = &file[layout->table], *const names = &file[layout->offsets[NPU_ELF_NAMES]];
    for (uint32_t k = 0, name = 0; k < NPU_ELF_SECTIONS; k++) {
        if (k == 0 || layout->sizes[k] != 0) {
            const npu_elf_section *const section = npu_elf_section_of(k);
            const uint32_t words[] = {
                name, section->type, section->flags, 0, (uint32_t)layout->offsets[k],
                (uint32_t)layout->sizes[k], section->link, section->info, section->alignment,
                section->entry_bytes,
            };
            npu_store_words(entry, words, sizeof words / sizeof *words);
            entry += NPU_ELF_SECTION_BYTES;
            name += npu_store_text(&names[name], section->name);
        }
    }
}

/* Gives the number of a symbol among the first `count`, or else `count`. Until the table is
 * complete, each entry has the high half of its npu_elf_symbol as its value. */
static inline uint32_t npu_elf_find_symbol(const uint8_t *symbols, uint32_t count,
                                           npu_elf_symbol symbol)
{
    for (uint32_t number = count; --number > 0;) {
        const uint8_t *const entry = &symbols[number * NPU_ELF_SYMBOL_BYTES];
        if (((uint64_t)npu_load_word(&entry[4]) << 32 | npu_load_word(&entry[8])) == symbol) {
            return number;
        }
    }
    return count;
}

/* XRT adds to the address that a descriptor has, so this also clears those in the code. */
static inline void npu_elf_store_relocations(uint8_t *file, const npu_elf_layout *layout,
                                             const npu_txn *txn, npu_walk *walk)
{
    enum { GLOBAL_OBJECT = 0x11, DT_RELA = 7, DT_RELASZ = 8 };
    uint8_t *const strings = &file[layout->offsets[NPU_ELF_STRINGS]];
    uint8_t *const symbols = &file[layout->offsets[NPU_ELF_SYMBOLS]];
    uint8_t *entry = &file[layout->offsets[NPU_ELF_RELOCATIONS]];
    uint32_t count = 1, name = 1;
    npu_elf_relocation next;
    for (npu_begin_walk(walk, txn); npu_elf_next_relocation(walk, &next);) {
        const uint32_t number = npu_elf_find_symbol(symbols, count, next.symbol);
        if (number == count) {
            const uint32_t symbol[] = {name, (uint32_t)(next.symbol >> 32), (uint32_t)next.symbol,
                                       GLOBAL_OBJECT | (uint32_t)NPU_ELF_CODE << 16};
            npu_store_words(&symbols[count++ * NPU_ELF_SYMBOL_BYTES], symbol, 4);
            name += npu_elf_store_name(&strings[name], next.symbol);
        }
        const uint32_t relocation[] = {next.offset, number << 8 | next.type, next.addend};
        npu_store_words(entry, relocation, 3);
        entry += NPU_ELF_RELOCATION_BYTES;
        if (next.type == NPU_ELF_TO_DESCRIPTOR) {
            const uint32_t *const bd = &txn->words[next.offset / 4U];
            const uint32_t cleared[] = {bd[NPU_BD_ADDRESS] & 3U,
                                        bd[NPU_BD_HIGH_ADDRESS] & ~NPU_HIGH_ADDRESS_MASK};
            uint8_t *const code = &file[NPU_ELF_CODE_OFFSET];
            npu_store_words(&code[next.offset + 4U * NPU_BD_ADDRESS], cleared, 2);
        }
    }
    for (const uint32_t value = 0; --count > 0;) {
        npu_store_words(&symbols[count * NPU_ELF_SYMBOL_BYTES + 4U], &value, 1);
    }
    const uint32_t dynamic[] = {DT_RELA, NPU_ELF_RELOCATIONS, DT_RELASZ,
                                (uint32_t)layout->sizes[NPU_ELF_RELOCATIONS]};
    npu_store_words(&file[layout->offsets[NPU_ELF_DYNAMIC]], dynamic, 4);
}

static inline void npu_elf_store_note(uint8_t *file, const npu_elf_layout *layout, size_t length)
{
    /* Two sizes, the type and the owner "XRT" precede the digest. */
    uint32_t note[4 + NPU_MD5_WORDS] = {4, 4U * NPU_MD5_WORDS, 4, 0x00545258U};
    npu_md5(&file[NPU_ELF_CODE_OFFSET], length, &note[4]);
    npu_store_words(&file[layout->offsets[NPU_ELF_NOTE]], note, sizeof note / sizeof *note);
}

/* Writes the ELF of the stream that a builder for --loader elf has left in `txn`.
 *
 * `elf` has room for `capacity` bytes, needs no alignment, and must not overlap the stream. NULL
 * only measures. `*size` is set to the bytes written or needed, or to 0 after a failure other than
 * NPU_ERR_CAPACITY. A failure writes nothing to `elf`.
 *
 * It allocates nothing, keeps no state and takes 10 KiB of stack. Its time grows with the stream,
 * and with the number of patches times the number of different lengths that they have.
 *
 * The result is NPU_OK or one of:
 *   NPU_ERR_CAPACITY
 *   NPU_ERR_BAD_STREAM       the builder has failed, or has only measured
 *   NPU_ERR_STREAM_TOO_LONG  the file would reach 4 GiB
 *   NPU_ERR_BAD_BUFFER       a buffer's number is too large for a symbol
 * A stream that was not emitted with --elf can also give NPU_ERR_BAD_PATCH, NPU_ERR_OFFSET_RANGE
 * or NPU_ERR_UNSUPPORTED_OP.
 */
static inline npu_status npu_write_elf(const npu_txn *txn, void *elf, size_t capacity, size_t *size)
{
    npu_walk walk;
    npu_elf_layout layout;
    const npu_status status = npu_elf_lay_out(txn, &walk, &layout);
    *size = status == NPU_OK ? (size_t)layout.end : 0;
    if (status != NPU_OK || elf == NULL) {
        return status;
    }
    if (layout.end > capacity) {
        return NPU_ERR_CAPACITY;
    }
    uint8_t *const file = (uint8_t *)elf;
    for (size_t k = 0; k < layout.end; k++) {
        file[k] = 0;
    }
    npu_elf_store_headers(file, &layout);
    npu_store_words(&file[NPU_ELF_CODE_OFFSET], txn->words, txn->length);
    if (layout.sizes[NPU_ELF_RELOCATIONS] != 0) {
        npu_elf_store_relocations(file, &layout, txn, &walk);
    }
    npu_elf_store_note(file, &layout, txn->length);
    return NPU_OK;
}

#endif
