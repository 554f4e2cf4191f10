#include "registers.h"

#include "channel.h"
#include "counters.h"

/* Returns whether the offset is in the first `bytes` of one of `count` items, `stride` apart. */
static bool is_among(place *p, uint32_t base, uint32_t stride, uint32_t count, uint32_t bytes)
{
    p->number = (p->offset - base) / stride;
    return p->offset >= base && p->number < count && (p->offset - base) % stride < bytes;
}

static register_kind channel_register(npu_model *model, place *p, register_kind kind,
                                      uint32_t direction)
{
    p->channel = channel_at(model, p->tile, direction, p->number);
    return p->channel ? kind : NOWHERE;
}

static register_kind classify(npu_model *model, place *p)
{
    const layout *at = p->tile->layout;
    const uint32_t flag_words = (at->locks + 31) / 32;
    if (p->offset < at->memory_bytes) {
        return MEMORY;
    }
    if (is_among(p, at->bd_base, at->bd_stride, at->bds, 4 * at->bd_words)) {
        return BD;
    }
    for (uint32_t direction = S2MM; direction <= MM2S; direction++) {
        if (is_among(p, at->control[direction], CONTROL_STRIDE, at->channels, CONTROL_STRIDE)) {
            return channel_register(model, p, p->offset % CONTROL_STRIDE ? QUEUE : CONTROL,
                                    direction);
        }
        if (is_among(p, at->status[direction], 4, at->channels, 4)) {
            return channel_register(model, p, STATUS, direction);
        }
    }
    if (is_among(p, at->write_count, 4, at->channels, 4)) {
        return channel_register(model, p, WRITE_COUNT, S2MM);
    }
    if (is_among(p, at->lock_base, LOCK_STRIDE, at->locks, 4)) {
        p->lock = &p->tile->locks[p->number];
        return LOCK_VALUE;
    }
    if (is_among(p, at->lock_requests, LOCK_REQUEST_STRIDE, at->locks, LOCK_REQUEST_STRIDE)) {
        p->lock = &p->tile->locks[p->number];
        return LOCK_REQUEST;
    }
    if (is_among(p, at->lock_overflow, 4, flag_words, 4) ||
        is_among(p, at->lock_underflow, 4, flag_words, 4)) {
        return LOCK_FLAGS;
    }
    if (at->pad_value && model->device.has_pad_value &&
        is_among(p, at->pad_value, 4, at->channels, 4)) {
        return PAD_VALUE;
    }
    if (model->array->has_switches && layout_steers_routes(at, p->offset)) {
        return SWITCH;
    }
    if (counters_have_register(p->tile, p->offset)) {
        return COUNTER_REGISTER;
    }
    return at->kind == CORE_TILE && p->offset == at->core_control ? CORE_REGISTER : PLAIN;
}

place register_at(npu_model *model, uint32_t address)
{
    place p = {.offset = address % TILE_BYTES & ~3U};
    p.tile = tile_at(model, column_of(address), row_of(address));
    p.kind = p.tile ? classify(model, &p) : NOWHERE;
    return p;
}

channel *register_shows(npu_model *model, uint32_t address)
{
    const place p = register_at(model, address);
    return p.kind == STATUS || p.kind == WRITE_COUNT ? p.channel : NULL;
}
