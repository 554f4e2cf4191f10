#include "core_memory.h"

#include "arithmetic.h"
#include "unknowns.h"

enum { MOST_RUNS = 1 << 16 }; /* a box with more runs of bytes than this is taken as one, vaguely */
#define FAR_AWAY ((int64_t)1 << 31) /* no buffer is as large */

typedef struct {
    int64_t count, stride;
} dimension;

/* A box has a run of bytes at each point of its dimensions. The innermost comes first. */
typedef struct {
    int64_t offset, bytes;
    uint32_t rank;
    dimension dimensions[NPU_MOST_REPEATS];
} box;

static bool stray(npu_model *model, core *c, int64_t buffer, int64_t offset)
{
    actor_block(&c->actor, NPU_STATE_HALTED, NULL);
    return event_raise(model, NPU_EVENT_TILE_BOUNDS, &c->actor, buffer, offset, NPU_NONE);
}

static bool is_unknown(const core *c, uint32_t slot)
{
    return c->is_reduced && c->unknown[slot];
}

/* Returns NULL if the core stops. */
static region *buffer_of(npu_model *model, core *c, const npu_instruction *in)
{
    if (is_unknown(c, in->a)) {
        unknowns_stop(model, &c->actor);
    } else if ((uint64_t)c->slots[in->a] >= model->array->buffer_count) {
        stray(model, c, c->slots[in->a], c->slots[in->b]);
    } else {
        return &model->array->buffers[c->slots[in->a]];
    }
    return NULL;
}

static access_kind kind_of_touch(uint32_t how)
{
    return !(how & NPU_TOUCH_WRITES) ? READS : how & NPU_TOUCH_READS ? READS_OR_WRITES : WRITES;
}

static void report(npu_model *model, core *c, int64_t offset, int64_t bytes, access_kind kind,
                   uint32_t how)
{
    const core_access access = {
        .buffer = (int32_t)c->slots[c->code[c->pc].a],
        .offset = (uint32_t)offset,
        .bytes = (uint32_t)bytes,
        .pc = c->pc,
        .kind = kind,
        .is_vague = how & NPU_TOUCH_VAGUE,
        .is_speculative = how & NPU_TOUCH_SPECULATIVE,
    };
    NOTIFY(touched, model, &c->actor, &access);
}

/* The bytes are reached, but no value moves. So those that are written become unknown. */
static bool touch_run(npu_model *model, core *c, region *buffer, box run, uint32_t how)
{
    const uint64_t offset = (uint64_t)run.offset, bytes = (uint64_t)run.bytes;
    bool *has_unknown_inputs = &c->unknown[c->slot_count];
    if (how & NPU_TOUCH_AFTER_CALL) {
        return !c->was_call_known && unknowns_mark(model, buffer, offset, bytes, true);
    }
    report(model, c, run.offset, run.bytes, kind_of_touch(how), how);
    if (how & NPU_TOUCH_BEFORE_CALL) {
        *has_unknown_inputs |= unknowns_in(buffer, offset, bytes);
        return false;
    }
    return how & NPU_TOUCH_WRITES && unknowns_mark(model, buffer, offset, bytes, true);
}

bool core_load_or_store(npu_model *model, core *c, const npu_instruction *in, bool *has_stored)
{
    region *buffer = buffer_of(model, c, in);
    if (buffer == NULL) {
        return false;
    }
    const bool loads = in->opcode == NPU_OP_LOAD, is_followed = model->order != NPU_ORDER_IGNORED;
    const uint32_t bytes = (in->bits + 7) / 8;
    const uint32_t how =
        loads ? NPU_TOUCH_READS | (in->c & NPU_TOUCH_SPECULATIVE) : NPU_TOUCH_WRITES;
    const int64_t offset = c->slots[in->b];
    if (is_unknown(c, in->b)) {
        const box all = {.bytes = (int64_t)buffer->bytes};
        *has_stored |= touch_run(model, c, buffer, all, how | NPU_TOUCH_VAGUE);
        c->unknown[in->to] |= loads;
        return true;
    }
    if (offset < 0 || (uint64_t)offset + bytes > buffer->bytes) {
        return stray(model, c, c->slots[in->a], offset);
    }
    uint8_t *data = buffer->data + offset;
    uint64_t value = 0;
    for (uint32_t k = 0; k < bytes; k++) {
        value |= (uint64_t)data[k] << 8 * k;
    }
    const uint64_t new = (uint64_t)c->slots[in->to] & UINT64_MAX >> (64 - in->bits);
    if (is_followed) {
        /* A check leaves out stores, so that its memory may hold stale values. */
        const bool is_same = !loads && model->order == NPU_ORDER_RACES && new == value &&
                             !c->unknown[in->to] && !unknowns_in(buffer, (uint64_t)offset, bytes);
        report(model, c, offset, bytes, is_same ? REWRITES : kind_of_touch(how), how);
    }
    if (loads) {
        c->unknown[in->to] =
            is_followed && (c->unknown[in->b] || unknowns_in(buffer, (uint64_t)offset, bytes));
        c->slots[in->to] = is_unknown(c, in->to) ? 0 : sign_extended(value, in->bits);
        return true;
    }
    *has_stored |= new != value;
    if (is_followed) {
        *has_stored |= unknowns_mark(model, buffer, (uint64_t)offset, bytes, c->unknown[in->to]);
    }
    for (uint32_t k = 0; k < bytes; k++) {
        data[k] = (uint8_t)(new >> 8 * k);
    }
    return true;
}

static int64_t within_reach(int64_t value)
{
    return MAX(-FAR_AWAY, MIN(value, FAR_AWAY));
}

/* Reads a TOUCH and the REPEATs before it. It is false if any of their operands is unknown. */
static bool read_box(const core *c, const npu_instruction *in, box *b)
{
    const npu_instruction *first = in;
    bool is_known = !is_unknown(c, in->b) && !is_unknown(c, in->to);
    while (first > c->code && first[-1].opcode == NPU_OP_REPEAT && in - first < NPU_MOST_REPEATS) {
        first--;
    }
    *b = (box){.offset = c->slots[in->b], .bytes = within_reach(c->slots[in->to])};
    for (; first < in; first++) {
        const dimension d = {within_reach(c->slots[first->a]), within_reach(c->slots[first->b])};
        is_known &= !is_unknown(c, first->a) && !is_unknown(c, first->b);
        b->bytes = d.count > 0 ? b->bytes : 0;
        if (d.count > 1 && d.stride != 0) {
            b->dimensions[b->rank++] = d;
        }
    }
    return is_known;
}

/* Gives how far the inner `rank` dimensions lead in one direction, which is 1 or -1. */
static int64_t reach_of(const box *b, uint32_t rank, int64_t direction)
{
    int64_t reach = 0;
    for (uint32_t d = 0; d < rank; d++) {
        const dimension own = b->dimensions[d];
        reach += within_reach(MAX(0, (own.count - 1) * own.stride * direction));
    }
    return reach;
}

static bool lies_within(const box *b, uint32_t rank, int64_t offset, int64_t size)
{
    return offset >= reach_of(b, rank, -1) && offset <= size - b->bytes - reach_of(b, rank, 1);
}

/* Gives the offset at which the loops that the box stands for would first leave the buffer. */
static int64_t first_stray(const box *b, int64_t size)
{
    int64_t offset = b->offset;
    for (uint32_t d = b->rank; d-- > 0;) {
        while (lies_within(b, d, offset, size)) {
            offset += b->dimensions[d].stride;
        }
    }
    return offset < 0 ? offset : MAX(offset, size);
}

/* Makes the strides positive and rising, and joins each dimension that leaves no gap. */
static void simplify(box *b)
{
    dimension *all = b->dimensions;
    b->offset -= reach_of(b, b->rank, -1);
    for (uint32_t d = 0; d < b->rank; d++) {
        const dimension own = {all[d].count, MAX(all[d].stride, -all[d].stride)};
        uint32_t at = d;
        for (; at > 0 && all[at - 1].stride > own.stride; at--) {
            all[at] = all[at - 1];
        }
        all[at] = own;
    }
    uint32_t kept = 0;
    for (uint32_t d = 0; d < b->rank; d++) {
        if (kept == 0 && all[d].stride <= b->bytes) {
            b->bytes += (all[d].count - 1) * all[d].stride;
        } else {
            all[kept++] = all[d];
        }
    }
    b->rank = kept;
}

bool core_touch(npu_model *model, core *c, const npu_instruction *in, bool *has_stored)
{
    region *buffer = buffer_of(model, c, in);
    if (buffer == NULL) {
        return false;
    }
    const int64_t size = (int64_t)buffer->bytes;
    uint32_t how = in->c;
    box b;
    if (!read_box(c, in, &b) || how & NPU_TOUCH_ANYWHERE) {
        b = (box){.bytes = size};
        how |= NPU_TOUCH_VAGUE;
    }
    if (b.bytes > 0 && !lies_within(&b, b.rank, b.offset, size)) {
        return stray(model, c, c->slots[in->a], first_stray(&b, size));
    }
    if (b.bytes <= 0 || model->order == NPU_ORDER_IGNORED) {
        return true;
    }
    if (how & NPU_TOUCH_ARGUMENT && how & NPU_TOUCH_READS && buffer->is_parameter) {
        how &= ~(uint32_t)NPU_TOUCH_WRITES;
    }
    simplify(&b);
    int64_t runs = 1;
    for (uint32_t d = 0; d < b.rank; d++) {
        runs = within_reach(runs * b.dimensions[d].count);
    }
    if (runs > MOST_RUNS) {
        b = (box){.offset = b.offset, .bytes = b.bytes + reach_of(&b, b.rank, 1)};
        how |= NPU_TOUCH_VAGUE;
        runs = 1;
    }
    for (int64_t k = 0; k < runs; k++) {
        box run = {.offset = b.offset, .bytes = b.bytes};
        for (int64_t d = 0, rest = k; d < b.rank; rest /= b.dimensions[d++].count) {
            run.offset += rest % b.dimensions[d].count * b.dimensions[d].stride;
        }
        *has_stored |= touch_run(model, c, buffer, run, how);
    }
    return !model->is_stopped;
}
