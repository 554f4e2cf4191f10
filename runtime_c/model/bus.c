#include "bus.h"

#include "channel.h"
#include "controller.h"
#include "core.h"
#include "counters.h"
#include "registers.h"
#include "unknowns.h"

enum { REQUEST_ACQUIRES = 1 << 9 };

static uint32_t read_place(npu_model *model, const place *p)
{
    switch (p->kind) {
    case NOWHERE:
    case QUEUE: return 0;
    case STATUS: return channel_status(p->channel);
    case WRITE_COUNT: return p->channel->moved & p->tile->layout->write_count_mask;
    case COUNTER_REGISTER: return counters_read(model, p->tile, p->offset);
    case LOCK_VALUE: return (uint32_t)p->lock->value;
    case LOCK_REQUEST: {
        const int32_t value = seven_bit_value(p->offset / 4); /* The address is the request. */
        if (p->offset & REQUEST_ACQUIRES) {
            return lock_try_acquire(model, model->controller, p->lock, value);
        }
        lock_release(model, model->controller, p->lock, value);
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
    case QUEUE: channel_push(model, p->channel, value); return;
    case STATUS: p->channel->errors &= ~(value & QUEUE_OVERFLOWED); return;
    case LOCK_VALUE: lock_write(model, p->lock, (int32_t)(value & LOCK_MAX)); return;
    case COUNTER_REGISTER: counters_write(model, p->tile, p->offset, value); return;
    case LOCK_FLAGS: *word_at(p->tile, p->offset) &= ~value; return;
    default: *word_at(p->tile, p->offset) = value;
    }
    if (p->kind == MEMORY) {
        actor_wake_all(model, &model->array->spinners);
    } else if (p->kind == CONTROL) {
        channel_control(model, p->channel);
    } else if (p->kind == CORE_REGISTER && p->tile->core != NULL) {
        core_control(model, p->tile->core);
    }
}

static void check_rewrite(npu_model *model, tile *t, uint32_t id)
{
    if (model->bus->rewritten == bd_words(t, id)) {
        return;
    }
    model->bus->rewritten = bd_words(t, id);
    for (uint32_t k = 0; k < 2 * t->layout->channels; k++) {
        channel *ch = t->channels[k % 2][k / 2];
        if (ch != NULL) {
            NOTIFY(rewriting, model, ch, id);
        }
        if (ch != NULL && ch->phase != IDLE) {
            const bool is_ahead = chain_bds_ahead(ch) >> id & 1;
            if (is_ahead || chain_bd_in_hand(ch) >> id & 1) {
                event_raise(model, NPU_EVENT_LIVE_DESCRIPTOR, &ch->actor, id,
                            chain_pushed_by(ch, id), is_ahead);
            }
        }
    }
}

static bool is_guessed(npu_model *model, const place *p)
{
    if (p->kind == MEMORY && p->tile->has_guesses) {
        const int32_t buffer = tile_buffer_at(model, p->tile, p->offset);
        return buffer == p->tile->whole_memory || model->array->buffers[buffer].is_guessed;
    }
    return p->lock != NULL && p->lock->is_guessed;
}

void npu_model_trust(npu_model *model, uint32_t address, bool is_trusted)
{
    const place p = register_at(model, address);
    if (p.kind == MEMORY) {
        model->array->buffers[tile_buffer_at(model, p.tile, p.offset)].is_guessed = !is_trusted;
    } else if (p.lock != NULL) {
        p.lock->is_guessed = !is_trusted;
    }
}

/* In an open array, stand-ins take the place of whatever such a register would set up. */
static bool could_steer_data(const npu_model *model, const place *p)
{
    const bool is_loaded = !model->is_open || p->tile->core != NULL;
    return is_loaded && !layout_steers_no_data(p->tile->layout, p->offset);
}

static void check_access(npu_model *model, uint32_t address, const place *p)
{
    if (p->kind == NOWHERE || address % 4 != 0) {
        event_raise(model, NPU_EVENT_NO_TILE, model->controller, address, 0, 0);
    } else if (is_guessed(model, p)) {
        event_raise(model, NPU_EVENT_GUESSED, model->controller, 0, 0, 0);
    } else if (p->kind == PLAIN && could_steer_data(model, p)) {
        event_raise(model, NPU_EVENT_UNKNOWN_REGISTER, model->controller, address, 0, 0);
    } else if (p->kind == PLAIN) {
        event_raise(model, NPU_EVENT_PLAIN_REGISTER, model->controller, address, 0, 0);
    }
}

uint32_t bus_read(npu_model *model, uint32_t address)
{
    const place p = register_at(model, address);
    check_access(model, address, &p);
    if (p.kind == LOCK_VALUE && p.lock->has_overflowed) {
        event_raise(model, NPU_EVENT_UNKNOWN, model->controller, NPU_UNKNOWN_LOCK_VALUE, p.number,
                    0);
    }
    if (p.kind == MEMORY && !model->config.moves_data &&
        tile_has_received(model, p.tile, p.offset)) {
        event_raise(model, NPU_EVENT_NEEDS_DATA, model->controller, 0, 0, 0);
    }
    if (p.tile != NULL) {
        NOTIFY(reading, model, p.tile, p.offset);
    }
    if (p.kind == MEMORY && model->order == NPU_ORDER_PROVEN && !model->is_open &&
        unknowns_in_tile(p.tile, p.offset, 4)) {
        unknowns_stop(model, model->controller);
    }
    return read_place(model, &p);
}

/* A bare stream may only patch a descriptor that is written elsewhere. It makes one its own by
 * writing the word that has the valid bit. */
static bool makes_own(const npu_model *model, const place *p)
{
    const layout *at = p->tile->layout;
    const uint32_t word = (p->offset - at->bd_base) % at->bd_stride / 4;
    return !model->config.is_partial || word == MIN(at->bd_words, 8) - 1;
}

/* Where the order is followed, the write comes as late as it can. Then all words that could have
 * used the old route have done so, and the clocks show whether the controller is sure of them. */
static void reroute(npu_model *model, const place *p, uint32_t value)
{
    if (model->order != NPU_ORDER_IGNORED) {
        npu_model_settle(model, NPU_HOST_CYCLES);
    }
    p->tile->is_rerouted = true;
    event_raise(model, NPU_EVENT_REROUTE, model->controller, tile_address(p->tile) | p->offset,
                value, 0);
}

/* A finished configuration may leave it to the stream to start a core, whose code is unknown. */
static bool starts_unknown_core(const npu_model *model, const place *p, uint32_t value)
{
    enum { ENABLED = 1 };
    return p->kind == CORE_REGISTER && p->tile->core == NULL && (value & ENABLED) != 0 &&
           model->array->has_switches;
}

void bus_write(npu_model *model, uint32_t address, uint32_t value)
{
    const place p = register_at(model, address);
    check_access(model, address, &p);
    if (starts_unknown_core(model, &p, value)) {
        event_raise(model, NPU_EVENT_UNKNOWN_REGISTER, model->controller, address, 0, 0);
    }
    if (p.kind == BD) {
        p.tile->sequence_bds |= (uint64_t)makes_own(model, &p) << p.number;
        check_rewrite(model, p.tile, p.number);
    } else {
        model->bus->rewritten = NULL;
    }
    if (p.kind == MEMORY) {
        NOTIFY(storing, model, p.tile, p.offset, value);
    } else if ((p.kind == CONTROL || p.kind == CORE_REGISTER) && referee_of(model) != NULL) {
        referee_of(model)->controls(model, p.tile, p.channel, p.offset, value);
    } else if (p.kind == SWITCH && *word_at(p.tile, p.offset) != value) {
        reroute(model, &p, value);
    }
    if (p.tile != NULL) {
        NOTIFY(writing, model, p.tile, p.offset, value);
    }
    write_place(model, &p, value);
}

void bus_write_from_host(npu_model *model, uint32_t address, uint32_t value)
{
    const place p = register_at(model, address);
    bus_write(model, address, value);
    if (p.kind == MEMORY) {
        NOTIFY(stored_from_host, model, p.tile, p.offset);
    }
}

uint32_t npu_model_peek(npu_model *model, uint32_t address)
{
    const place p = register_at(model, address);
    return read_place(model, &p);
}

void npu_model_poke(npu_model *model, uint32_t address, uint32_t value)
{
    const place p = register_at(model, address);
    write_place(model, &p, value);
}

/* Returns what a poll of the register depends on, without the effect of reading it. */
static uint32_t watch_register(npu_model *model, uint32_t address)
{
    const place p = register_at(model, address);
    return p.kind == LOCK_REQUEST ? (uint32_t)p.lock->value : read_place(model, &p);
}

uint32_t bus_read_and_watch(npu_model *model, uint32_t address)
{
    current(model)->poll.address = address; /* The read may raise an event. */
    model->bus->rewritten = NULL;
    const uint32_t word = bus_read(model, address);
    current(model)->poll = (register_poll){address, UINT32_MAX, ~watch_register(model, address)};
    return word;
}

bool bus_has_changed(npu_model *model)
{
    return watch_register(model, current(model)->poll.address) != ~current(model)->poll.value;
}
