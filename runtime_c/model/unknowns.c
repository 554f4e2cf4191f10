#include "unknowns.h"

#include "channel.h"
#include "executor.h"
#include "standins.h"

/* Gives the bits of byte `k` of a map that lie in [low, high). */
static uint8_t mask_of(uint64_t k, uint64_t low, uint64_t high)
{
    const unsigned from = (unsigned)(MAX(low, 8 * k) - 8 * k);
    const unsigned to = (unsigned)(MIN(high, 8 * k + 8) - 8 * k);
    return (uint8_t)((1U << to) - (1U << from));
}

bool unknowns_in_tile(const tile *t, uint64_t address, uint64_t bytes)
{
    for (uint64_t k = address / 8; t->unknown != NULL && 8 * k < address + bytes; k++) {
        if (t->unknown[k] & mask_of(k, address, address + bytes)) {
            return true;
        }
    }
    return false;
}

bool unknowns_in(const region *buffer, uint64_t offset, uint64_t bytes)
{
    return buffer->tile ? unknowns_in_tile(buffer->tile, buffer->address + offset, bytes)
                        : buffer->is_unknown;
}

static void mark_tile(npu_model *model, tile *t, uint64_t low, uint64_t high, bool is_unknown)
{
    if (t->unknown == NULL && is_unknown) {
        t->unknown = memory_allocate(model, t->layout->memory_bytes / 8, 1);
    }
    if (t->unknown == NULL || low >= high) {
        return;
    }
    const uint64_t ends[] = {low / 8, (high - 1) / 8};
    for (size_t k = 0; k < 2; k++) {
        uint8_t *flags = &t->unknown[ends[k]];
        const uint8_t mask = mask_of(ends[k], low, high);
        *flags = (uint8_t)(is_unknown ? *flags | mask : *flags & ~mask);
    }
    if (ends[1] > ends[0]) {
        memset(t->unknown + ends[0] + 1, is_unknown ? 0xFF : 0, ends[1] - ends[0] - 1);
    }
}

bool unknowns_mark(npu_model *model, region *buffer, uint64_t offset, uint64_t bytes,
                   bool is_unknown)
{
    const bool changes = buffer->steers && unknowns_in(buffer, offset, bytes) != is_unknown;
    if (buffer->tile != NULL) {
        tile *t = tile_or_edge_at(model, buffer->tile->column, buffer->tile->row);
        mark_tile(model, t, buffer->address + offset, buffer->address + offset + bytes, is_unknown);
    } else {
        buffer->is_unknown |= is_unknown;
    }
    return changes;
}

/* A stand-in's words are known if it has got them from the user, or from known ones. */
static bool sends_unknown(const npu_model *model, const actor *sender)
{
    const standin *s = actor_of(model, sender->id, NPU_IS_STANDIN);
    bool is_unknown = sender->notes.sends_unknown;
    for (uint32_t k = 0; s != NULL && k < s->output_count; k++) {
        is_unknown |= s->outputs[k].counts;
    }
    for (uint32_t k = 0; s != NULL && k < s->input_count; k++) {
        is_unknown |= unknowns_reach(model, &s->inputs[k].inlet);
    }
    return is_unknown;
}

bool unknowns_reach(const npu_model *model, const inlet *in)
{
    bool is_unknown = !model->config.moves_data;
    for (size_t k = 0; !is_unknown && k < in->sender_count; k++) {
        is_unknown = sends_unknown(model, in->senders[k]);
    }
    return is_unknown;
}

bool unknowns_stop(npu_model *model, actor *a)
{
    const npu_event_kind kind =
        model->config.moves_data ? NPU_EVENT_UNKNOWN_VALUE : NPU_EVENT_NEEDS_DATA;
    return event_raise(model, kind, a, 0, 0, 0);
}

/* Gives the words from a descriptor's first to its furthest, and whether it leaves out any. */
static uint64_t extent_of(const descriptor *bd, bool *has_gaps)
{
    uint64_t extent = 1, left = bd->length;
    *has_gaps = false;
    for (unsigned d = 0; d < DIMENSIONS && left > 1; d++) {
        const uint64_t count = bd->wrap[d] == 0 ? left : MIN(bd->wrap[d], left);
        *has_gaps |= (count > 1 && bd->step[d] > extent) || left % count != 0;
        extent += (count - 1) * bd->step[d];
        left = (left + count - 1) / count;
    }
    return extent;
}

/* All words of a descriptor share one fate. */
static void note_move(npu_model *model, channel *ch, uint32_t count, uint64_t sender_end)
{
    (void)sender_end;
    const bool is_shim = ch->tile->layout->kind == SHIM;
    if (!model->config.moves_data && (is_shim || ch->direction == MM2S || ch->moved > count)) {
        return;
    }
    region *buffer = &(is_shim ? model->array->host : model->array->buffers)[ch->buffer];
    bool has_gaps;
    const uint64_t offset = MIN(ch->bd.address - buffer->address, buffer->bytes);
    const uint64_t bytes = MIN(4 * extent_of(&ch->bd, &has_gaps), buffer->bytes - offset);
    if (ch->direction == S2MM) {
        const bool is_unknown = unknowns_reach(model, &ch->inlet);
        if (is_unknown || (!has_gaps && ch->moved == ch->bd.length)) {
            unknowns_mark(model, buffer, offset, bytes, is_unknown);
        }
        return;
    }
    const bool is_open = is_shim && !model->config.is_given[ch->buffer];
    ch->actor.notes.sends_unknown |= is_open || unknowns_in(buffer, offset, bytes);
    const bool has_header = ch->outlet.is_switched && !ch->bd.is_packet && ch->moved == count;
    if (has_header && model->order == NPU_ORDER_PROVEN &&
        (is_open || unknowns_in(buffer, offset, 4))) {
        unknowns_stop(model, &ch->actor);
    }
}

static void note_store(npu_model *model, tile *t, uint32_t offset, uint32_t value)
{
    (void)value;
    const int32_t buffer =
        t->layout->kind == CORE_TILE ? tile_buffer_at(model, t, offset) : NPU_NONE;
    if (buffer != NPU_NONE) {
        model->array->buffers[buffer].is_parameter = true;
    }
    mark_tile(model, t, offset, offset + 4, false);
}

/* The scratchpad counts as given once the user has put anything there. */
static void note_store_from_host(npu_model *model, tile *t, uint32_t offset)
{
    static const uint32_t empty[NPU_SCRATCHPAD_WORDS];
    note_store(model, t, offset, 0);
    mark_tile(model, t, offset, offset + 4,
              memcmp(model->executor->scratchpad, empty, sizeof empty) == 0);
}

const observer unknowns_observer = {
    .moved = note_move,
    .storing = note_store,
    .stored_from_host = note_store_from_host,
};
