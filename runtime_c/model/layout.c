#include "layout.h"

/* clang-format off */
static const layout shim = {
    .kind = SHIM, .channels = 2, .bds = 16, .locks = 16,
    .bd_base = 0x1D000, .bd_stride = 0x20, .bd_words = 8,
    .control = {0x1D200, 0x1D210}, .status = {0x1D220, 0x1D228}, .depth = {4, 4},
    .write_count = 0x1D230, .write_count_mask = 0x3FFFF,
    .lock_base = 0x14000, .lock_overflow = 0x14120, .lock_underflow = 0x14128,
    .lock_requests = 0x40000,
};

static const layout ve2_shim = {
    .kind = SHIM, .channels = 2, .bds = 16, .locks = 16, .is_ve2 = true,
    .bd_base = 0x9000, .bd_stride = 0x30, .bd_words = 9,
    .control = {0x9300, 0x9310}, .status = {0x9320, 0x9328}, .depth = {4, 16},
    .write_count = 0x9330, .write_count_mask = 0x3FFFF,
    .lock_base = 0, .lock_overflow = 0x120, .lock_underflow = 0x128, .lock_requests = 0xC000,
};

#define MEMTILE_REGISTERS                                                          \
    .kind = MEMTILE, .memory_bytes = 512 << 10, .channels = 6, .bds = 48,          \
    .locks = 64, .bd_base = 0xA0000, .bd_stride = 0x20, .bd_words = 8,             \
    .control = {0xA0600, 0xA0630}, .status = {0xA0660, 0xA0680}, .depth = {4, 4},  \
    .write_count = 0xA06B0, .write_count_mask = 0x1FFFF, .pad_value = 0xA06E0,     \
    .lock_base = 0xC0000, .lock_overflow = 0xC0420, .lock_underflow = 0xC0428,     \
    .lock_requests = 0xD0000

static const layout memtile = {MEMTILE_REGISTERS};
static const layout ve2_memtile = {MEMTILE_REGISTERS, .is_ve2 = true};

#define CORE_TILE_REGISTERS                                                        \
    .kind = CORE_TILE, .memory_bytes = 64 << 10, .channels = 2, .bds = 16,         \
    .locks = 16, .bd_base = 0x1D000, .bd_stride = 0x20, .bd_words = 6,             \
    .control = {0x1DE00, 0x1DE10}, .status = {0x1DF00, 0x1DF10}, .depth = {4, 4},  \
    .write_count = 0x1DF18, .write_count_mask = 0x3FFF,                            \
    .lock_base = 0x1F000, .lock_overflow = 0x1F120, .lock_underflow = 0x1F128,     \
    .lock_requests = 0x40000

static const layout core_tile = {CORE_TILE_REGISTERS, .core_control = 0x32000};
static const layout ve2_core_tile = {CORE_TILE_REGISTERS, .core_control = 0x38000, .is_ve2 = true};
/* clang-format on */

const layout *layout_of(const npu_device *device, uint32_t row)
{
    if (row == 0) {
        return device->is_ve2 ? &ve2_shim : &shim;
    }
    if (row <= device->memtile_rows) {
        return device->is_ve2 ? &ve2_memtile : &memtile;
    }
    return device->is_ve2 ? &ve2_core_tile : &core_tile;
}

bool layout_steers_no_data(const layout *registers, uint32_t offset)
{
    static const struct {
        tile_kind kind;
        uint32_t first, bytes;
    } blocks[] = {
        /* Each module has counters; then a timer, events and trace; then the ports to watch. */
        {SHIM, 0x31000, 0x100},      {SHIM, 0x34000, 0x600},      {SHIM, 0x3FF00, 8},
        {MEMTILE, 0x91000, 0x100},   {MEMTILE, 0x94000, 0x600},   {MEMTILE, 0xB0F00, 8},
        {MEMTILE, 0xA06A0, 4}, /* the channels whose events are raised */
        {CORE_TILE, 0x11000, 0x100}, {CORE_TILE, 0x14000, 0x600}, /* the memory module */
        {CORE_TILE, 0x31500, 0x100}, {CORE_TILE, 0x34000, 0x600}, {CORE_TILE, 0x3FF00, 8},
        {CORE_TILE, 0x32038, 4}, /* lets the core reach registers, which no op here does */
    };
    for (size_t k = 0; k < sizeof blocks / sizeof *blocks; k++) {
        if (blocks[k].kind == registers->kind && offset - blocks[k].first < blocks[k].bytes) {
            return true;
        }
    }
    return false;
}

uint32_t layout_switch_base(const layout *registers)
{
    return registers->kind == MEMTILE ? 0xB0000 : 0x3F000;
}

bool layout_steers_routes(const layout *registers, uint32_t offset)
{
    return offset - layout_switch_base(registers) < SWITCH_BYTES ||
           (registers->kind == SHIM && offset - SHIM_MUX < MUX_BYTES);
}

/* Shims and core tiles have these two words in common. */
static void decode_packet_and_locks(descriptor *bd, uint32_t packet, uint32_t last)
{
    bd->is_packet = bits(packet, 30, 30);
    bd->packet_id = bits(packet, 23, 19);
    bd->packet_type = bits(packet, 18, 16);
    bd->ends_packet = !bits(last, 31, 31);
    bd->valid = bits(last, 25, 25);
    bd->release_value = seven_bit_value(bits(last, 24, 18));
    bd->release_id = bits(last, 16, 13);
    bd->acquires = bits(last, 12, 12);
    bd->acquire_value = seven_bit_value(bits(last, 11, 5));
    bd->acquire_id = bits(last, 3, 0);
}

static descriptor decode_shim(const uint32_t *w, bool is_ve2)
{
    const uint64_t top = is_ve2 ? bits(w[8], 8, 0) : 0;
    descriptor bd = {
        .length = w[0],
        .address = (w[1] & ~3U) | (uint64_t)bits(w[2], 15, 0) << 32 | top << 48,
        .wrap = {bits(w[3], 29, 20), bits(w[4], 29, 20)},
        .step = {bits(w[3], 19, 0) + 1, bits(w[4], 19, 0) + 1, bits(w[5], 19, 0) + 1},
        .iteration = bits(w[6], 31, 26),
        .last_iteration = bits(w[6], 25, 20),
        .iteration_step = bits(w[6], 19, 0) + 1,
    };
    decode_packet_and_locks(&bd, w[2], w[7]);
    return bd;
}

static descriptor decode_core(const uint32_t *w)
{
    descriptor bd = {
        .address = 4 * (uint64_t)bits(w[0], 27, 14),
        .length = bits(w[0], 13, 0),
        .is_compressed = bits(w[1], 31, 31),
        .step = {bits(w[2], 12, 0) + 1, bits(w[2], 25, 13) + 1, bits(w[3], 12, 0) + 1},
        .wrap = {bits(w[3], 20, 13), bits(w[3], 28, 21)},
        .iteration = bits(w[4], 24, 19),
        .last_iteration = bits(w[4], 18, 13),
        .iteration_step = bits(w[4], 12, 0) + 1,
    };
    decode_packet_and_locks(&bd, w[1], w[5]);
    return bd;
}

static descriptor decode_memtile(const uint32_t *w, bool is_ve2)
{
    descriptor bd = {
        .is_packet = bits(w[0], 31, 31),
        .packet_type = bits(w[0], 30, 28),
        .packet_id = bits(w[0], 27, 23),
        .length = bits(w[0], 16, 0),
        .address = 4 * (uint64_t)bits(w[1], 18, 0),
        .ends_packet = !bits(w[2], 31, 31),
        .is_compressed = bits(w[4], 31, 31),
        .before = {bits(w[1], 31, 26), bits(w[3], 31, 27), bits(w[4], 30, 27)},
        .after = {bits(w[5], 22, 17), bits(w[5], 27, 23), bits(w[5], 31, 28)},
        .wrap = {bits(w[2], 26, 17), bits(w[3], 26, 17), bits(w[4], 26, 17)},
        .iteration = bits(w[6], 28, 23),
        .last_iteration = bits(w[6], 22, 17),
        .iteration_step = bits(w[6], 16, 0) + 1,
        .valid = bits(w[7], 31, 31),
        .release_value = seven_bit_value(bits(w[7], 30, 24)),
        .release_id = bits(w[7], 23, 16),
        .acquires = bits(w[7], 15, 15),
        .acquire_value = seven_bit_value(bits(w[7], 14, 8)),
        .acquire_id = bits(w[7], 7, 0),
    };
    for (unsigned d = 0; d < DIMENSIONS; d++) {
        bd.step[d] = bits(w[2 + d], 16, 0) + 1;
    }
    if (is_ve2) {
        bd.before[1] |= bits(w[2], 27, 27) << 5;
        bd.before[2] |= bits(w[2], 29, 28) << 4;
        bd.after[1] |= bits(w[6], 29, 29) << 5;
        bd.after[2] |= bits(w[6], 31, 30) << 4;
        bd.step[3] = bits(w[2], 30, 30) ? 0 : bd.step[3];
    }
    return bd;
}

descriptor descriptor_decode(const layout *registers, const uint32_t *words)
{
    descriptor bd = registers->kind == SHIM      ? decode_shim(words, registers->is_ve2)
                    : registers->kind == MEMTILE ? decode_memtile(words, registers->is_ve2)
                                                 : decode_core(words);
    const int32_t link = descriptor_link(registers, words);
    bd.has_next = link != NPU_NONE;
    bd.next = bd.has_next ? (uint32_t)link : 0;
    return bd;
}

int32_t descriptor_link(const layout *registers, const uint32_t *words)
{
    if (registers->kind == MEMTILE) {
        return bits(words[1], 19, 19) ? (int32_t)bits(words[1], 25, 20) : NPU_NONE;
    }
    const uint32_t last = words[registers->kind == SHIM ? 7 : 5];
    return bits(last, 26, 26) ? (int32_t)bits(last, 30, 27) : NPU_NONE;
}

void descriptor_store_iteration(const layout *registers, uint32_t *words, uint32_t iteration)
{
    uint32_t *word = &words[registers->kind == CORE_TILE ? 4 : 6];
    const unsigned shift = registers->kind == SHIM ? 26 : registers->kind == MEMTILE ? 23 : 19;
    *word = (*word & ~(63U << shift)) | iteration << shift;
}

void descriptor_store_address(const layout *registers, uint32_t *words, uint64_t address)
{
    words[1] = (uint32_t)address & ~3U;
    words[2] = (words[2] & 0xFFFF0000U) | (uint32_t)(address >> 32 & 0xFFFF);
    if (registers->is_ve2) {
        words[8] = (words[8] & ~0x1FFU) | (uint32_t)(address >> 48 & 0x1FF);
    }
}
