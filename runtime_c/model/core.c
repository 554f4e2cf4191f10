#include "core.h"

#include "arithmetic.h"
#include "clocks.h"
#include "core_memory.h"
#include "core_opaque.h"
#include "unknowns.h"

enum { SLICE = 4096, LOOKS_FOR_SPINNING = 512 };
enum { MOST_RELEASES_IN_A_ROW = 64, MOST_CYCLES_OF_BOOKKEEPING = 256 };
enum { ENABLED = 1, IN_RESET = 2 }; /* bits of the control register */

/* A slice is one turn of a core. */
typedef struct {
    uint32_t cycles, looks, snapshot_pc;
    uint32_t idle_cycles; /* those of instructions that only describe what a kernel does */
    bool has_stored;
} slice;

static size_t slot_bytes(const core *c)
{
    return c->slot_count * sizeof *c->slots;
}

static uint32_t *control_register(const core *c)
{
    return word_at(c->tile, c->tile->layout->core_control);
}

static lock *lock_named(npu_model *model, uint32_t name)
{
    return lock_at(model, column_of(name), row_of(name), name % TILE_BYTES);
}

bool core_uses(const core *c, const lock *l, npu_opcode how)
{
    const uint32_t name = tile_address(l->tile) | l->id;
    for (uint32_t pc = 0; pc < c->length; pc++) {
        if (c->code[pc].opcode == how && c->code[pc].b == name) {
            return true;
        }
    }
    return false;
}

static bool fault(npu_model *model, core *c, int64_t operand)
{
    actor_block(&c->actor, NPU_STATE_HALTED, NULL);
    return event_raise(model, NPU_EVENT_CORE_FAULT, &c->actor, c->code[c->pc].opcode, operand, 0);
}

/* Notes whether a computation's result is unknown. A reduced program then leaves it at 0. */
static bool skips(core *c, const npu_instruction *in)
{
    bool *unknown = c->unknown, is_unknown = unknown[in->a] || unknown[in->b];
    switch (in->opcode) {
    case NPU_OP_SELECT:
        is_unknown = unknown[in->c] || unknown[c->slots[in->c] ? in->a : in->b];
        break;
    case NPU_OP_MULADD: is_unknown |= unknown[in->c]; break;
    case NPU_OP_FMA: is_unknown |= unknown[in->to]; break;
    default: break;
    }
    unknown[in->to] = is_unknown;
    if (is_unknown && c->is_reduced) {
        c->slots[in->to] = 0;
    }
    return is_unknown && c->is_reduced;
}

static bool is_steered_blindly(npu_model *model, core *c, const npu_instruction *in)
{
    if (c->is_reduced && c->unknown[in->a]) {
        actor_block(&c->actor, NPU_STATE_HALTED, NULL);
        return !unknowns_stop(model, &c->actor);
    }
    return false;
}

/* A core spins if it is just where it was some iterations ago, and has changed nothing. */
static bool is_spinning(core *c, slice *turn)
{
    int64_t *snapshot = c->slots + 2 * c->slot_count;
    if (!c->was_quiet || turn->has_stored || turn->looks == LOOKS_FOR_SPINNING) {
        return false;
    }
    if (turn->looks == 0) {
        memcpy(snapshot, c->slots, slot_bytes(c));
        turn->snapshot_pc = c->pc;
    }
    return c->pc == turn->snapshot_pc && turn->looks++ > 0 &&
           memcmp(snapshot, c->slots, slot_bytes(c)) == 0;
}

/* Runs up to the next instruction that others could notice. It is false if the core stops. */
static bool run_slice(npu_model *model, core *c, slice *turn)
{
    int64_t *slots = c->slots;
    const bool is_followed = model->order != NPU_ORDER_IGNORED;
    for (; turn->cycles < SLICE; turn->cycles++) {
        const npu_instruction *in = &c->code[c->pc];
        if (in->opcode >= NPU_OP_ACQUIRE) {
            return true;
        }
        if (is_followed && in->opcode < NPU_OP_LOAD && skips(c, in)) {
            c->pc++;
            continue;
        }
        const int64_t a = slots[in->a], b = slots[in->b];
        const uint64_t ua = (uint64_t)a, ub = (uint64_t)b;
        int64_t *to = &slots[in->to];
        switch (in->opcode) {
        case NPU_OP_MOVE: *to = sign_extended(ua, in->bits); break;
        case NPU_OP_ADD: *to = sign_extended(ua + ub, in->bits); break;
        case NPU_OP_SUB: *to = sign_extended(ua - ub, in->bits); break;
        case NPU_OP_MUL: *to = sign_extended(ua * ub, in->bits); break;
        case NPU_OP_AND: *to = a & b; break;
        case NPU_OP_OR: *to = a | b; break;
        case NPU_OP_XOR: *to = a ^ b; break;
        case NPU_OP_EQ: *to = -(a == b); break;
        case NPU_OP_NE: *to = -(a != b); break;
        case NPU_OP_LTS: *to = -(a < b); break;
        case NPU_OP_LES: *to = -(a <= b); break;
        case NPU_OP_LTU: *to = -(ua < ub); break;
        case NPU_OP_LEU: *to = -(ua <= ub); break;
        case NPU_OP_SELECT: *to = slots[in->c] ? a : b; break;
        case NPU_OP_MULADD: *to = (int64_t)(ua * ub + (uint64_t)slots[in->c]); break;
        case NPU_OP_PICK: *to = slots[in->b + ua % in->c]; break;
        case NPU_OP_LOAD:
        case NPU_OP_STORE:
            if (!core_load_or_store(model, c, in, &turn->has_stored)) {
                return false;
            }
            break;
        case NPU_OP_TOUCH:
            if (!core_touch(model, c, in, &turn->has_stored)) {
                return false;
            }
            turn->idle_cycles++;
            break;
        case NPU_OP_REPEAT:
            turn->idle_cycles++;
            c->row_start = 0;
            break;
        case NPU_OP_UNKNOWN:
            *to = 0;
            c->unknown[in->to] = true;
            break;
        case NPU_OP_ASSERT:
            if (a == 0 && !(c->is_reduced && c->unknown[in->a])) {
                return fault(model, c, 0);
            }
            break;
        case NPU_OP_JUMP:
        case NPU_OP_JUMP_IF:
        case NPU_OP_JUMP_UNKNOWN:
        case NPU_OP_JUMP_UNLESS:
            if (in->opcode == NPU_OP_JUMP_UNKNOWN) {
                if (!c->unknown[in->a]) {
                    break;
                }
            } else if (is_steered_blindly(model, c, in)) {
                return false;
            } else if (in->opcode != NPU_OP_JUMP && (a != 0) != (in->opcode == NPU_OP_JUMP_IF)) {
                break;
            }
            if (in->c <= c->pc && is_spinning(c, turn)) {
                actor_block(&c->actor, NPU_STATE_SPINNING, &model->array->spinners);
                return false;
            }
            c->pc = in->c;
            continue;
        default:
            if (!arithmetic_compute(in, a, b, to)) {
                return fault(model, c, b);
            }
        }
        c->pc++;
    }
    return true;
}

/* Each of these three returns false if the core cannot get past the instruction in this turn. */
static bool put_or_get(npu_model *model, core *c, const npu_instruction *in)
{
    const npu_core_stream kind = (npu_core_stream)in->c;
    const uint32_t count = words_of_value(kind);
    const bool is_put = in->opcode == NPU_OP_PUT;
    if (c->streams.transfer.words == NULL) {
        for (uint32_t k = 0; k < count; k++) {
            c->value[k] = (uint32_t)c->slots[in->a + k];
            c->actor.notes.sends_unknown |= is_put && c->unknown[in->a + k];
        }
        if (is_put && is_between_packets(&c->streams.outlets[kind]) &&
            is_steered_blindly(model, c, in)) {
            return false;
        }
        core_streams_begin(&c->streams, (npu_transfer){kind, is_put, c->value, count});
    }
    if (!core_streams_finish(model, &c->streams)) {
        return false;
    }
    for (uint32_t k = 0; !is_put && k < count; k++) {
        c->slots[in->a + k] = sign_extended(c->value[k], 32);
        c->unknown[in->a + k] = unknowns_reach(model, &c->streams.inlets[kind]);
    }
    return true;
}

static bool call_kernel(npu_model *model, core *c, const npu_instruction *in, slice *turn)
{
    const bool is_resumed = c->streams.transfer.words != NULL;
    if (is_resumed && !core_streams_finish(model, &c->streams)) {
        return false;
    }
    turn->has_stored = true;
    if (!event_raise(model, NPU_EVENT_CALL, &c->actor, in->c, is_resumed, 0)) {
        return false;
    }
    if (c->streams.transfer.words == NULL) {
        c->was_call_known = !c->unknown[c->slot_count];
        c->unknown[c->slot_count] = false;
        return true;
    }
    c->actor.notes.sends_unknown = true;
    actor_work(model, &c->actor, NPU_STATE_WORKING, MILLI);
    actor_wake_all(model, &model->array->spinners);
    return false;
}

uint64_t core_row_start(const actor *a)
{
    const core *c = (const core *)a;
    const npu_instruction *in = a->kind == NPU_IS_CORE && c->code != NULL ? &c->code[c->pc] : NULL;
    return in != NULL && in->opcode == NPU_OP_RELEASE && in->c == 1 ? c->row_start : 0;
}

static void release(npu_model *model, core *c, lock *l, int32_t value)
{
    const uint64_t next_time = ((c->actor.notes.ticks >> TICK_BITS) + 1) << TICK_BITS;
    lock_release(model, &c->actor, l, value);
    if (core_row_start(&c->actor) == 0 || ++c->row_length == MOST_RELEASES_IN_A_ROW) {
        c->row_start = next_time;
        c->row_length = 0;
    }
}

static bool run_shared(npu_model *model, core *c, slice *turn)
{
    const npu_instruction *in = &c->code[c->pc];
    const int64_t value = c->slots[in->a];
    if (in->opcode <= NPU_OP_RELEASE && is_steered_blindly(model, c, in)) {
        return false;
    }
    if (in->opcode != NPU_OP_RELEASE) {
        c->row_start = 0;
    }
    switch (in->opcode) {
    case NPU_OP_ACQUIRE:
        return value < 0 || value > LOCK_MAX
                   ? fault(model, c, value)
                   : lock_acquire(model, &c->actor, lock_named(model, in->b), (int32_t)value);
    case NPU_OP_ACQUIRE_AT_LEAST:
        if (value < 0 || value > LOCK_MAX + 1) {
            return fault(model, c, value);
        }
        return value == 0 ||
               lock_acquire(model, &c->actor, lock_named(model, in->b), -(int32_t)value);
    case NPU_OP_RELEASE:
        if (value < -LOCK_MAX - 1 || value > LOCK_MAX) {
            return fault(model, c, value);
        }
        if (!lock_may_release(model, &c->actor, lock_named(model, in->b), (int32_t)value)) {
            return false;
        }
        release(model, c, lock_named(model, in->b), (int32_t)value);
        return true;
    case NPU_OP_PUT:
    case NPU_OP_GET: return put_or_get(model, c, in);
    case NPU_OP_CALL: return call_kernel(model, c, in, turn);
    case NPU_OP_OPAQUE: opaque_step(model, c); return false;
    default: actor_block(&c->actor, NPU_STATE_IDLE, NULL); return false;
    }
}

static void step_core(npu_model *model, actor *a)
{
    core *c = (core *)a;
    slice turn = {0};
    if (c->code == NULL || (*control_register(c) & (ENABLED | IN_RESET)) != ENABLED) {
        actor_block(a, c->code ? NPU_STATE_PAUSED : NPU_STATE_IDLE, NULL);
        return;
    }
    c->kernel_cycles = 0;
    if (c->code[c->pc].opcode >= NPU_OP_ACQUIRE) {
        if (!run_shared(model, c, &turn)) {
            return;
        }
        c->pc++;
        c->was_quiet = false;
        turn.cycles++;
    }
    if (c->kernel_cycles > 0 || run_slice(model, c, &turn)) {
        c->was_quiet = turn.cycles == SLICE && !turn.has_stored;
        const uint32_t cycles = turn.cycles - (c->is_reduced ? 0 : turn.idle_cycles);
        actor_work(model, a, NPU_STATE_WORKING, (cycles + c->kernel_cycles) * MILLI);
    }
    if (turn.cycles > MOST_CYCLES_OF_BOOKKEEPING) {
        c->row_start = 0;
    }
    if (turn.has_stored) {
        actor_wake_all(model, &model->array->spinners);
    }
}

void core_control(npu_model *model, core *c)
{
    if (*control_register(c) & IN_RESET) {
        memcpy(c->slots, c->slots + c->slot_count, slot_bytes(c));
        memset(c->unknown, 0, c->slot_count + 1);
        c->pc = 0;
        c->row_start = 0;
        core_streams_begin(&c->streams, (npu_transfer){0});
    }
    actor_wake(model, &c->actor);
}

static bool is_well_formed(npu_model *model, const npu_instruction *in, uint32_t length,
                           uint32_t slots)
{
    const uint32_t op = in->opcode;
    const bool names_lock = op >= NPU_OP_ACQUIRE && op <= NPU_OP_RELEASE;
    const bool jumps = op >= NPU_OP_JUMP && op <= NPU_OP_JUMP_UNLESS;
    const bool converts = op == NPU_OP_ZEXT || (op >= NPU_OP_FCONVERT && op <= NPU_OP_FPTOUI);
    if ((op == NPU_OP_PUT || op == NPU_OP_GET) &&
        (in->c > NPU_CASCADE || (uint64_t)in->a + words_of_value(in->c) > slots)) {
        return false;
    }
    return op <= NPU_OP_END && in->bits - 1 < 64 && in->to < slots && in->a < slots &&
           (names_lock ? lock_named(model, in->b) != NULL : in->b < slots) &&
           (!jumps || in->c < length) && (!converts || in->c - 1 < 64) &&
           (op != NPU_OP_PICK || in->c - 1 < slots - in->b) &&
           ((op != NPU_OP_SELECT && op != NPU_OP_MULADD) || in->c < slots);
}

/* A tile's core keeps its number when the model is cleared. */
static core *core_of(npu_model *model, const tile *t)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        core *c = actor_of(model, id, NPU_IS_CORE);
        if (c != NULL && c->tile == t) {
            return c;
        }
    }
    return actor_new(model, NPU_IS_CORE, sizeof(core), step_core);
}

void core_clear(npu_model *model, core *c)
{
    core_streams_clear(model, &c->streams);
    memory_free(c->code);
    memory_free(c->slots);
    memory_free(c->unknown);
    memory_free(c->live);
    *c = (core){.actor = c->actor, .tile = c->tile};
}

int32_t npu_model_add_core(npu_model *model, uint32_t column, uint32_t row,
                           const npu_instruction *code, uint32_t length, const int64_t *slots,
                           uint32_t slot_count)
{
    tile *t = tile_at(model, column, row);
    bool is_sound = t != NULL && t->layout->kind == CORE_TILE && t->core == NULL && length > 0 &&
                    code[length - 1].opcode == NPU_OP_END;
    for (uint32_t pc = 0; is_sound && pc < length; pc++) {
        is_sound = is_well_formed(model, &code[pc], length, slot_count);
    }
    core *c = is_sound ? core_of(model, t) : NULL;
    if (c == NULL) {
        return NPU_NONE;
    }
    c->tile = t;
    c->actor.column = t->column;
    c->slots = memory_allocate(model, 3 * (size_t)slot_count, sizeof *slots);
    c->unknown = c->slots ? memory_allocate(model, (size_t)slot_count + 1, sizeof(bool)) : NULL;
    c->code = c->unknown ? memory_allocate(model, length, sizeof *code) : NULL;
    if (c->code == NULL) {
        return NPU_NONE;
    }
    core_streams_init(&c->streams, &c->actor);
    c->length = length;
    c->slot_count = slot_count;
    memcpy(c->code, code, length * sizeof *code);
    memcpy(c->slots, slots, slot_bytes(c));
    memcpy(c->slots + slot_count, slots, slot_bytes(c));
    t->core = c;
    *control_register(c) = ENABLED;
    actor_wake(model, &c->actor);
    return c->actor.id;
}

int64_t *npu_model_core_slots(npu_model *model, int32_t id)
{
    const core *c = actor_of(model, id, NPU_IS_CORE);
    return c ? c->slots : NULL;
}

bool *npu_model_core_unknowns(npu_model *model, int32_t id)
{
    const core *c = actor_of(model, id, NPU_IS_CORE);
    return c ? c->unknown : NULL;
}

bool npu_model_reduce_core(npu_model *model, int32_t id, const uint32_t *live, uint32_t count)
{
    core *c = actor_of(model, id, NPU_IS_CORE);
    if (c == NULL || c->is_reduced || count < c->length ||
        (c->live = memory_allocate(model, count, sizeof *live)) == NULL) {
        return false;
    }
    memcpy(c->live, live, count * sizeof *live);
    return c->is_reduced = true;
}

const uint32_t *core_live_slots(const core *c, uint32_t *count)
{
    const uint32_t row = c->is_reduced ? c->live[c->pc] : 0;
    *count = row ? c->live[row] : c->slot_count;
    return row ? &c->live[row + 1] : NULL;
}

void npu_model_mark_steering(npu_model *model, int32_t buffer)
{
    if (buffer >= 0 && (size_t)buffer < model->array->buffer_count) {
        model->array->buffers[buffer].steers = true;
    }
}

void npu_model_charge(npu_model *model, int32_t id, uint64_t cycles)
{
    core *c = actor_of(model, id, NPU_IS_CORE);
    if (c != NULL) {
        c->kernel_cycles = cycles;
    }
}

void npu_model_suspend(npu_model *model, int32_t id, const npu_transfer *transfer)
{
    core *c = actor_of(model, id, NPU_IS_CORE);
    if (c != NULL && transfer->kind <= NPU_CASCADE) {
        core_streams_begin(&c->streams, *transfer);
    }
}
