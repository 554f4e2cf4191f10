#include "executor.h"

#include "bus.h"
#include "channel.h"
#include "controller.h"
#include "registers.h"

enum {
    WRITE,
    BLOCKWRITE,
    MASKWRITE = 3,
    MASKPOLL,
    NOOP,
    PREEMPT,
    MASKPOLL_BUSY,
    LOADPDI,
    LOAD_PM_START,
    CREATE_SCRATCHPAD,
    UPDATE_STATE_TABLE,
    UPDATE_REG,
    UPDATE_SCRATCH,
    TCT = 0x80,
    DDR_PATCH,
    READ_REGS,
    RECORD_TIMER,
    MERGE_SYNC
};
enum { HEADER_WORDS = 4, APERTURE_BUFFERS = 5, SHIM_BDS = 16, MOST_BD_WORDS = 9 };
enum { MOST_DEBUG_WORDS = 1 << 24 };
enum { VERSION_0_1 = 0x0100, MULTIPLY = 0, ADD = 1, SUBTRACT = 2 };
/* These are the words of an op that hold its fields. */
enum {
    ADDRESS = 2,
    VALUE = 4,
    MASK = 5,
    BLOCK = 4,
    PATCH_ADDRESS = 6,
    PATCH_BUFFER = 8,
    PATCH_OFFSET = 10
};
/* The firmware takes these times. A patch takes what is left of a shim task's measured time. */
enum {
    OP_CYCLES = 100,
    BLOCK_CYCLES = 91,
    WORD_CYCLES = 14,
    MASK_CYCLES = 210,
    PATCH_CYCLES = 2400
};

static uint32_t opcode_of(const uint32_t *op)
{
    return op[0] & 0xFF;
}

/* Returns the words of the op, or 0 if it is damaged or does not end within `left` words. */
static size_t op_words(const uint32_t *op, size_t left)
{
    size_t least = 2, size_word = 1;
    switch (opcode_of(op)) {
    case NOOP:
    case PREEMPT:
    case UPDATE_SCRATCH: return 1;
    case LOAD_PM_START:
    case UPDATE_STATE_TABLE: return left >= 2 ? 2 : 0;
    case UPDATE_REG: return left >= 3 ? 3 : 0;
    case LOADPDI:
    case CREATE_SCRATCHPAD: return left >= 4 ? 4 : 0;
    case WRITE: least = 6, size_word = 5; break;
    case BLOCKWRITE: least = 4, size_word = 3; break;
    case MASKWRITE:
    case MASKPOLL:
    case MASKPOLL_BUSY: least = 7, size_word = 6; break;
    case TCT: least = 4; break;
    case DDR_PATCH: least = 12; break;
    default:
        if (opcode_of(op) < TCT) {
            return 0;
        }
    }
    const size_t words = left >= least && op[size_word] % 4 == 0 ? op[size_word] / 4 : 0;
    return words >= least && words <= left ? words : 0;
}

static bool fail(npu_model *model, npu_event_kind kind, int64_t a, int64_t b, int64_t c)
{
    return event_raise(model, kind, model->controller, a, b, c);
}

/* Returns which of all the shim descriptors has `word` at this address, or NPU_NONE. */
static int32_t shim_bd_at(const npu_model *model, uint32_t address, uint32_t word)
{
    const layout *shim = layout_of(&model->device, 0);
    const uint32_t column = column_of(address);
    const uint32_t offset = bits(address, COLUMN_SHIFT - 1, 0) - shim->bd_base - 4 * word;
    if (column >= model->device.columns || offset % shim->bd_stride != 0 ||
        offset / shim->bd_stride >= SHIM_BDS) {
        return NPU_NONE;
    }
    return (int32_t)(column * SHIM_BDS + offset / shim->bd_stride);
}

static bool check_patch(npu_model *model, const uint32_t *op)
{
    return (shim_bd_at(model, op[PATCH_ADDRESS], 1) != NPU_NONE &&
            op[PATCH_BUFFER] < NPU_HOST_ARGUMENTS) ||
           fail(model, NPU_EVENT_BAD_PATCH, op[PATCH_ADDRESS], op[PATCH_BUFFER], false);
}

static uint64_t patched_address(const npu_model *model, const uint32_t *op, bool adds_aperture)
{
    const uint64_t as_xrt_sees_it =
        npu_model_host_address(op[PATCH_BUFFER]) - model->device.aperture;
    const uint64_t offset = op[PATCH_OFFSET] | (uint64_t)op[PATCH_OFFSET + 1] << 32;
    return as_xrt_sees_it + offset + (adds_aperture ? model->device.aperture : 0);
}

/* Each patch edits the latest block write that holds its whole descriptor. */
static bool patch_blocks(npu_model *model, uint32_t *words, size_t count)
{
    const layout *shim = layout_of(&model->device, 0);
    uint32_t **blocks = memory_allocate(model, MAX_COLUMNS * SHIM_BDS, sizeof *blocks);
    model->op = 0;
    for (size_t at = HEADER_WORDS, size; at < count && !model->is_stopped;
         at += size, model->op++) {
        uint32_t *op = &words[at];
        size = op_words(op, count - at);
        if (size == 0) {
            fail(model, NPU_EVENT_BAD_OP, 0, 0, 0);
        } else if (opcode_of(op) == BLOCKWRITE) {
            for (uint32_t k = 0; BLOCK + k + shim->bd_words <= size; k++) {
                const int32_t bd = shim_bd_at(model, op[ADDRESS] + 4 * k, 0);
                if (bd != NPU_NONE) {
                    blocks[bd] = &op[BLOCK + k];
                }
            }
        } else if (opcode_of(op) == DDR_PATCH && check_patch(model, op)) {
            uint32_t *block = blocks[shim_bd_at(model, op[PATCH_ADDRESS], 1)];
            if (block == NULL) {
                fail(model, NPU_EVENT_BAD_PATCH, op[PATCH_ADDRESS], op[PATCH_BUFFER], true);
            } else {
                descriptor_store_address(shim, block, patched_address(model, op, true));
            }
        }
    }
    memory_free(blocks);
    return !model->is_stopped;
}

static void patch_registers(npu_model *model, const uint32_t *op)
{
    const layout *shim = layout_of(&model->device, 0);
    const uint32_t first = op[PATCH_ADDRESS] - 4;
    uint32_t words[MOST_BD_WORDS] = {0};
    words[2] = bus_read(model, first + 8);
    descriptor_store_address(shim, words,
                             patched_address(model, op, op[PATCH_BUFFER] < APERTURE_BUFFERS));
    bus_write(model, first + 4, words[1]);
    bus_write(model, first + 8, words[2]);
    if (shim->is_ve2) {
        bus_write(model, first + 32, words[8]);
    }
}

static bool has_token(npu_model *model)
{
    return current(model)->awaited != NULL && current(model)->awaited->tokens > 0;
}

static void take_tokens(npu_model *model, const uint32_t *op)
{
    const uint32_t columns = bits(op[3], 23, 16), rows = bits(op[3], 15, 8);
    /* mlir-aie and iree-amd-aie both run waits for a row of shims on NPUs, with a token from each. */
    const bool is_row_of_shims = columns > 0 && rows == 1 && bits(op[2], 15, 8) == 0 &&
                                 !layout_of(&model->device, 0)->is_ve2;
    if (columns * rows != 1 && !is_row_of_shims) {
        fail(model, NPU_EVENT_ASSUMPTION, NPU_UNKNOWN_WIDE_WAIT, columns * rows, 0);
    }
    for (uint32_t k = 0; k < columns * rows; k++) {
        tile *t = tile_at(model, bits(op[2], 23, 16) + k / rows, bits(op[2], 15, 8) + k % rows);
        current(model)->awaited = channel_at(model, t, bits(op[2], 7, 0), bits(op[3], 31, 24));
        model->controller->state = NPU_STATE_TOKEN;
        if (!controller_await(model, has_token)) {
            return;
        }
        current(model)->awaited->tokens--;
        NOTIFY(token_taken, model, current(model)->awaited);
    }
}

static bool poll_holds(npu_model *model)
{
    const register_poll poll = current(model)->poll;
    return (bus_read(model, poll.address) & poll.mask) == poll.value;
}

/* Returns whether the register has been seen to hold the value. A bare stream may also poll for
 * what a part that is not loaded does. Its own channels get their chance at a lock first, unless a
 * core may reach that. */
static bool poll(npu_model *model, uint32_t address)
{
    if (!model->config.is_partial || register_shows(model, address) != NULL) {
        return controller_await(model, poll_holds);
    }
    const place p = register_at(model, address);
    const bool has_held = p.lock != NULL && p.tile->layout->kind != CORE_TILE &&
                          controller_wait(model, poll_holds, model->config.wait_limit) == IS_OVER;
    model->controller->state = NPU_STATE_IDLE;
    model->nondeterminism |= has_held ? 0 : NPU_OPEN_FOREIGN;
    return true;
}

static void update(npu_model *model, const uint32_t *op)
{
    const uint32_t index = bits(op[0], 15, 8), function = bits(op[0], 23, 16);
    if (index >= NPU_SCRATCHPAD_WORDS || function > SUBTRACT) {
        fail(model, NPU_EVENT_UNKNOWN, NPU_UNKNOWN_OP, opcode_of(op), 0);
        return;
    }
    const uint64_t entry = model->executor->state_table[index];
    const uint64_t result = function == MULTIPLY ? entry * op[1]
                            : function == ADD    ? entry + op[1]
                                                 : entry - op[1];
    if (opcode_of(op) == UPDATE_STATE_TABLE) {
        model->executor->state_table[index] = (uint32_t)result;
        return;
    }
    const uint32_t low = bus_read(model, op[ADDRESS]), high = bus_read(model, op[ADDRESS] + 4);
    const uint64_t sum = ((low & ~3U) | (uint64_t)bits(high, 15, 0) << 32) + result;
    bus_write_from_host(model, op[ADDRESS], (uint32_t)sum & ~3U);
    bus_write(model, op[ADDRESS] + 4, (high & 0xFFFF0000U) | (uint32_t)(sum >> 32 & 0xFFFF));
}

static void load_image(npu_model *model, int32_t id)
{
    if (id != model->executor->image) {
        const int64_t op = model->op;
        model->op = NPU_NONE; /* The sequence has not pushed what the image starts. */
        model->executor->image = fail(model, NPU_EVENT_LOAD_IMAGE, id, op, 0) ? id : NPU_NONE;
        model->op = op;
        npu_model_settle(model, NPU_HOST_CYCLES);
    }
}

static void read_registers(npu_model *model, const uint32_t *op, size_t size)
{
    word_list *debug = &model->executor->debug;
    for (size_t at = 4; at < size && debug->count < MOST_DEBUG_WORDS; at += 2) {
        if (!MAKE_ROOM(model, debug->words, debug->count)) {
            return;
        }
        debug->words[debug->count++] = bus_read(model, op[at]);
    }
    fail(model, NPU_EVENT_BOUNDARY, 0, 0, 0);
}

const uint32_t *npu_model_debug_words(const npu_model *model, size_t *count)
{
    *count = model->executor->debug.count;
    return model->executor->debug.words;
}

/* Returns the cycles that the op takes. */
static uint64_t execute_op(npu_model *model, const uint32_t *op, size_t size, bool is_elf)
{
    switch (opcode_of(op)) {
    case WRITE: bus_write(model, op[ADDRESS], op[VALUE]); break;
    case BLOCKWRITE:
        for (uint32_t k = 0; k < size - BLOCK && !model->is_stopped; k++) {
            bus_write(model, op[ADDRESS] + 4 * k, op[BLOCK + k]);
        }
        return BLOCK_CYCLES + WORD_CYCLES * (size - BLOCK);
    case MASKWRITE:
        bus_write(model, op[ADDRESS],
                  (bus_read(model, op[ADDRESS]) & ~op[MASK]) | (op[VALUE] & op[MASK]));
        return MASK_CYCLES;
    case MASKPOLL:
    case MASKPOLL_BUSY:
        current(model)->poll = (register_poll){op[ADDRESS], op[MASK], op[VALUE]};
        model->controller->state = NPU_STATE_POLL;
        if (poll(model, op[ADDRESS])) {
            NOTIFY(polled, model, op[ADDRESS], op[VALUE], op[MASK]);
        }
        break;
    case TCT: take_tokens(model, op); break;
    case DDR_PATCH:
        if (!is_elf && check_patch(model, op)) {
            patch_registers(model, op);
        }
        return PATCH_CYCLES;
    case LOADPDI: load_image(model, (int32_t)bits(op[0], 31, 16)); break;
    case CREATE_SCRATCHPAD:
        memcpy(model->executor->state_table, model->executor->scratchpad,
               MIN(op[1], sizeof model->executor->scratchpad));
        break;
    case UPDATE_STATE_TABLE:
    case UPDATE_REG: update(model, op); break;
    case READ_REGS: read_registers(model, op, size); break;
    case NOOP:
    case PREEMPT:
    case LOAD_PM_START:
    case RECORD_TIMER: break;
    default: /* A custom op is stepped over, unless it is known to wait. */
        fail(model, opcode_of(op) > MERGE_SYNC ? NPU_EVENT_ASSUMPTION : NPU_EVENT_UNKNOWN,
             NPU_UNKNOWN_OP, opcode_of(op), 0);
    }
    return OP_CYCLES;
}

bool npu_model_execute(npu_model *model, uint32_t *words, size_t count, bool is_elf)
{
    model->op = 0;
    if (count < HEADER_WORDS || bits(words[0], 15, 0) != VERSION_0_1 || words[3] % 4 != 0 ||
        words[3] / 4 < HEADER_WORDS || words[3] / 4 > count) {
        return fail(model, NPU_EVENT_BAD_OP, 0, 0, 0);
    }
    count = words[3] / 4;
    if (is_elf && !patch_blocks(model, words, count)) {
        return false;
    }
    model->op = 0;
    for (size_t at = HEADER_WORDS, size; at < count; at += size, model->op++) {
        size = op_words(&words[at], count - at);
        model->bus->rewritten = NULL;
        if (size == 0) {
            return fail(model, NPU_EVENT_BAD_OP, 0, 0, 0);
        }
        if (model->is_stopped ||
            !controller_spend(model, execute_op(model, &words[at], size, is_elf))) {
            return false;
        }
    }
    return model->op == words[2] ? !model->is_stopped : fail(model, NPU_EVENT_BAD_OP, 0, 0, 0);
}

uint32_t *npu_model_scratchpad(npu_model *model)
{
    return model->executor->scratchpad;
}
