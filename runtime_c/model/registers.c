/* The register bus: what a read or a write at an array address does. */
#include "model.h"

typedef enum {
    NOWHERE,
    PLAIN,
    MEMORY,
    BD,
    CONTROL,
    QUEUE,
    STATUS,
    WRITE_COUNT,
    PAD_VALUE,
    LOCK_VALUE,
    LOCK_FLAGS,
    LOCK_REQUEST,
    COUNTER_REGISTER,
    CORE_REGISTER
} register_kind;

typedef struct {
    register_kind kind;
    tile *tile;
    uint32_t offset;
    uint32_t number; /* of a descriptor or a lock */
    channel *channel;
} place;

/* Whether the offset is in the first `bytes` of one of `count` items, `stride` apart. */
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
        if (is_among(p, at->control[direction], 8, at->channels, 8)) {
            return channel_register(model, p, p->offset % 8 ? QUEUE : CONTROL, direction);
        }
        if (is_among(p, at->status[direction], 4, at->channels, 4)) {
            return channel_register(model, p, STATUS, direction);
        }
    }
    if (is_among(p, at->write_count, 4, at->channels, 4)) {
        return channel_register(model, p, WRITE_COUNT, S2MM);
    }
    if (is_among(p, at->lock_base, 0x10, at->locks, 4)) {
        return LOCK_VALUE;
    }
    if (is_among(p, at->lock_requests, 0x400, at->locks, 0x400)) {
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
    if (is_counter_register(p->tile, p->offset)) {
        return COUNTER_REGISTER;
    }
    return at->kind == CORE_TILE && p->offset == at->core_control ? CORE_REGISTER : PLAIN;
}

static place find(npu_model *model, uint32_t address)
{
    place p = {.offset = bits(address, 19, 2) * 4};
    p.tile = real_tile(model, bits(address, 31, 25), bits(address, 24, 20));
    p.kind = p.tile ? classify(model, &p) : NOWHERE;
    return p;
}

static uint32_t read_place(npu_model *model, const place *p)
{
    switch (p->kind) {
    case NOWHERE:
    case QUEUE: return 0;
    case STATUS: return channel_status(p->channel);
    case WRITE_COUNT: return p->channel->moved & p->tile->layout->write_count_mask;
    case COUNTER_REGISTER: return read_counter_register(model, p->tile, p->offset);
    case LOCK_VALUE: return (uint32_t)p->tile->locks[p->number].value;
    case LOCK_REQUEST: {
        lock *l = &p->tile->locks[p->number];
        const int32_t value = seven_bit_value(bits(p->offset, 8, 2));
        if (bits(p->offset, 9, 9)) {
            return try_acquire(model, &model->current->actor, l, value);
        }
        release(model, &model->current->actor, l, value);
        return 1;
    }
    default: return *word_at(p->tile, p->offset);
    }
}

static void write_place(npu_model *model, const place *p, uint32_t value)
{
    switch (p->kind) {
    case NOWHERE:
    case WRITE_COUNT:
    case LOCK_REQUEST: return;
    case QUEUE: push_task(model, p->channel, value); return;
    case STATUS: p->channel->errors &= ~(value & QUEUE_OVERFLOWED); return;
    case LOCK_VALUE:
        p->tile->locks[p->number].has_overflowed = false;
        note_lock_set(model, &p->tile->locks[p->number], (int32_t)bits(value, 5, 0));
        set_lock(model, &p->tile->locks[p->number], (int32_t)bits(value, 5, 0));
        return;
    case COUNTER_REGISTER: write_counter_register(model, p->tile, p->offset, value); return;
    case LOCK_FLAGS: *word_at(p->tile, p->offset) &= ~value; return;
    default: *word_at(p->tile, p->offset) = value;
    }
    if (p->kind == MEMORY) {
        model->nondeterminism |= p->tile->core != NULL ? NPU_OPEN_MEMORY : 0;
        wake_all(model, &model->spinners);
    } else if (p->kind == CONTROL && p->tile->layout->kind != SHIM && bits(value, 1, 1)) {
        reset_channel(model, p->channel);
    } else if (p->kind == CONTROL && p->channel->actor.state == NPU_STATE_PAUSED) {
        wake(model, &p->channel->actor);
    } else if (p->kind == CORE_REGISTER && p->tile->core != NULL) {
        control_core(model, p->tile->core);
    }
}

static void check_rewrite(npu_model *model, tile *t, uint32_t id)
{
    if (model->rewritten == bd_words(t, id)) {
        return;
    }
    model->rewritten = bd_words(t, id);
    t->sequence_bds |= (uint64_t)1 << id;
    for (uint32_t k = 0; k < 2 * t->layout->channels; k++) {
        channel *ch = t->channels[k % 2][k / 2];
        if (ch != NULL) {
            before_rewrite(model, ch, id);
        }
        if (ch != NULL && ch->phase != IDLE) {
            int64_t op;
            const bool is_ahead = bds_ahead(ch, id, &op) >> id & 1;
            if (is_ahead || bd_in_hand(ch) >> id & 1) {
                raise_event(model, NPU_EVENT_LIVE_DESCRIPTOR, &ch->actor, id, op, is_ahead);
            }
        }
    }
}

static bool is_guessed(npu_model *model, const place *p)
{
    if (p->kind == MEMORY && p->tile->has_guesses) {
        const int32_t buffer = buffer_at(model, p->tile, p->offset);
        return buffer == p->tile->whole_memory || model->buffers[buffer].is_guessed;
    }
    return (p->kind == LOCK_VALUE || p->kind == LOCK_REQUEST) &&
           p->tile->locks[p->number].is_guessed;
}

/* In an open array, stand-ins take the place of whatever such a register would set up. */
static bool could_steer_data(const npu_model *model, const place *p)
{
    const bool is_loaded = !model->is_open || p->tile->core != NULL;
    return is_loaded && !steers_no_data(p->tile->layout, p->offset);
}

static place find_for_controller(npu_model *model, uint32_t address)
{
    const place p = find(model, address);
    if (p.kind == NOWHERE || address % 4 != 0) {
        raise_event(model, NPU_EVENT_NO_TILE, &model->current->actor, address, 0, 0);
    } else if (is_guessed(model, &p)) {
        raise_event(model, NPU_EVENT_GUESSED, &model->current->actor, 0, 0, 0);
    } else if (p.kind == PLAIN && could_steer_data(model, &p)) {
        raise_event(model, NPU_EVENT_UNKNOWN_REGISTER, &model->current->actor, address, 0, 0);
    } else if (p.kind == PLAIN) {
        raise_event(model, NPU_EVENT_PLAIN_REGISTER, &model->current->actor, address, 0, 0);
    }
    return p;
}

uint32_t bus_read(npu_model *model, uint32_t address)
{
    const place p = find_for_controller(model, address);
    if (p.kind == LOCK_VALUE && p.tile->locks[p.number].has_overflowed) {
        raise_event(model, NPU_EVENT_UNKNOWN, &model->current->actor, NPU_UNKNOWN_LOCK_VALUE,
                    p.number, 0);
    }
    return read_place(model, &p);
}

void bus_write(npu_model *model, uint32_t address, uint32_t value)
{
    const place p = find_for_controller(model, address);
    if (p.kind == BD) {
        check_rewrite(model, p.tile, p.number);
    } else {
        model->rewritten = NULL;
    }
    write_place(model, &p, value);
}

uint32_t npu_model_peek(npu_model *model, uint32_t address)
{
    const place p = find(model, address);
    return read_place(model, &p);
}

void npu_model_poke(npu_model *model, uint32_t address, uint32_t value)
{
    const place p = find(model, address);
    write_place(model, &p, value);
}

uint32_t watch_register(npu_model *model, uint32_t address)
{
    const place p = find(model, address);
    return p.kind == LOCK_REQUEST ? (uint32_t)p.tile->locks[p.number].value : read_place(model, &p);
}

bool is_queue_register(npu_model *model, uint32_t address)
{
    return find(model, address).kind == QUEUE;
}

bool is_plain_register(npu_model *model, uint32_t address)
{
    return find(model, address).kind == PLAIN;
}

channel *channel_of_status(npu_model *model, uint32_t address)
{
    const place p = find(model, address);
    return p.kind == STATUS || p.kind == WRITE_COUNT ? p.channel : NULL;
}

lock *lock_of_register(npu_model *model, uint32_t address)
{
    const place p = find(model, address);
    return p.kind == LOCK_VALUE || p.kind == LOCK_REQUEST ? &p.tile->locks[p.number] : NULL;
}
