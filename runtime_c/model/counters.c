#include "counters.h"

#include "channel.h"

/* Each slot selects a port, and has four events. */
enum { SLOTS = 8, EVENTS_PER_SLOT = 4, RUNNING = 1, STALLED = 2, MASTER = 0x20, PORT_MASK = 0x3F };
/* A shim's DMA events come in fours: S2MM 0 and 1, and then MM2S 0 and 1. */
enum { LOCK_EVENTS = 26, STREAM_EVENTS = 30, MEMORY_EVENTS = 34, DMA_EVENTS_END = 38 };

typedef struct {
    uint32_t count, first, controls[2], selection, port_events;
} bank;

static bank bank_of(const tile *t)
{
    if (t->layout->kind == SHIM) {
        return t->layout->is_ve2 ? (bank){4, 0x31020, {0x31000, 0x3100C}, 0x3FF00, 133}
                                 : (bank){2, 0x31020, {0x31000, 0x31000}, 0x3FF00, 77};
    }
    return (bank){t->layout->kind == MEMTILE ? 4 : 0, 0x91020, {0x91000, 0x91004}, 0xB0F00, 79};
}

bool counters_have_register(const tile *t, uint32_t offset)
{
    const bank b = bank_of(t);
    return b.count > 0 && (offset - b.first < 4 * b.count || offset == b.controls[0] ||
                           offset == b.controls[1] || offset - b.selection < SLOTS);
}

/* Returns how long words have now stood before a receiver that is not at work. */
static uint64_t backlog_cycles(const npu_model *model, const channel *ch)
{
    const uint64_t since = MAX(ch->inlet.notes.valid_since, ch->notes.busy_until);
    return ch->inlet.count > 0 ? cycles_in_all(model) - MIN(since, cycles_in_all(model)) : 0;
}

static void note_waking(npu_model *model, actor *a)
{
    if (a->state <= NPU_STATE_TURN && a->time < model->now) {
        a->notes.blocked_cycles[a->state] += model->now - a->time;
    }
}

static void note_sending(npu_model *model, inlet *in, const actor *sender, uint32_t count,
                         bool is_header)
{
    (void)sender, (void)count, (void)is_header;
    if (in->count == 0) {
        in->notes.valid_since = cycles_in_all(model);
    }
}

static void note_receiving(npu_model *model, channel *ch, uint32_t *count)
{
    (void)count;
    ch->notes.stalled += backlog_cycles(model, ch);
}

/* What a step takes beyond its beats is a stall only if the receiving side is the cause. */
static void note_traffic(npu_model *model, channel *ch, uint32_t count, uint64_t sender_end)
{
    const uint32_t words = model->device.is_ve2 ? 2 : 1;
    const uint32_t beats =
        (ch->moved + words - 1) / words - (ch->moved - count + words - 1) / words;
    const uint64_t paced = (uint64_t)count * ch->outlet.millicycles / MILLI;
    const uint64_t unhindered = MAX(model->now + beats, sender_end);
    ch->notes.running += beats;
    ch->notes.busy_until = model->past + ch->actor.time;
    ch->notes.stalled += ch->direction == S2MM ? ch->actor.time - MIN(unhindered, ch->actor.time)
                                               : paced - MIN(beats, paced);
}

static uint64_t cycles_blocked(const npu_model *model, const actor *a, npu_state state)
{
    const bool is_still = a->state == state && !a->is_scheduled && a->time < model->now;
    return a->notes.blocked_cycles[state] + (is_still ? model->now - a->time : 0);
}

static uint64_t cycles_held_back(const npu_model *model, const channel *ch)
{
    const uint64_t own = ch->notes.stalled;
    return ch->direction == S2MM ? own + backlog_cycles(model, ch)
                                 : own + cycles_blocked(model, &ch->actor, NPU_STATE_ROOM) +
                                       cycles_blocked(model, &ch->actor, NPU_STATE_TURN);
}

/* Returns the index of the channel, or NPU_NONE if the port is not a DMA's. */
static int32_t channel_at_port(const tile *t, uint32_t port)
{
    const uint32_t index = port & (MASTER - 1);
    if (t->layout->kind == MEMTILE) {
        return index < MAX_CHANNELS ? (int32_t)index : NPU_NONE;
    }
    const uint32_t first = !(port & MASTER) ? 5 : t->layout->is_ve2 ? 3 : 4;
    return index == first ? 0 : index == (port & MASTER ? 5U : 9U) ? 1 : NPU_NONE;
}

/* Returns false for what the model does not count. */
static bool total_of(const npu_model *model, const tile *t, uint32_t number, uint64_t *total)
{
    const bank b = bank_of(t);
    const uint32_t control = *word_at(t, b.controls[number / 2]) >> 16 * (number % 2);
    const uint32_t event = control & 0xFF, slot = (event - b.port_events) / EVENTS_PER_SLOT;
    *total = 0;
    if (event != (control >> 8 & 0xFF)) {
        return false;
    }
    if (t->layout->kind == SHIM && event >= LOCK_EVENTS && event < DMA_EVENTS_END) {
        const channel *ch = t->channels[(event - LOCK_EVENTS) / 2 % 2][event % 2];
        if (ch != NULL && event < STREAM_EVENTS) {
            *total = cycles_blocked(model, &ch->actor, NPU_STATE_LOCK);
        } else if (ch != NULL && event < MEMORY_EVENTS) {
            *total = ch->direction == MM2S ? cycles_held_back(model, ch)
                                           : cycles_blocked(model, &ch->actor, NPU_STATE_DATA);
        }
        return true;
    }
    const uint32_t what = (event - b.port_events) % EVENTS_PER_SLOT;
    if (slot >= SLOTS || (what != RUNNING && what != STALLED)) {
        return event == 0;
    }
    const uint32_t port = word_at(t, b.selection)[slot / 4] >> 8 * (slot % 4) & PORT_MASK;
    const int32_t index = channel_at_port(t, port);
    const channel *ch = index < 0 ? NULL : t->channels[port & MASTER ? S2MM : MM2S][index];
    if (ch != NULL) {
        *total = what == RUNNING ? ch->notes.running : cycles_held_back(model, ch);
    }
    return index >= 0;
}

uint32_t counters_read(npu_model *model, const tile *t, uint32_t offset)
{
    const uint32_t number = (offset - bank_of(t).first) / 4;
    uint64_t total;
    if (number >= bank_of(t).count) {
        return *word_at(t, offset);
    }
    if (!total_of(model, t, number, &total)) {
        event_raise(model, NPU_EVENT_ASSUMPTION, model->controller, NPU_UNKNOWN_EVENT, number, 0);
    }
    return *word_at(t, offset) + (uint32_t)(total - t->counter_origins[number]);
}

void counters_write(npu_model *model, tile *t, uint32_t offset, uint32_t value)
{
    const bank b = bank_of(t);
    for (uint32_t number = 0; number < b.count; number++) {
        uint64_t total;
        total_of(model, t, number, &total);
        word_at(t, b.first)[number] += (uint32_t)(total - t->counter_origins[number]);
    }
    *word_at(t, offset) = value;
    for (uint32_t number = 0; number < b.count; number++) {
        total_of(model, t, number, &t->counter_origins[number]);
    }
}

const observer counters_observer = {
    .waking = note_waking,
    .sending = note_sending,
    .receiving = note_receiving,
    .moved = note_traffic,
};
