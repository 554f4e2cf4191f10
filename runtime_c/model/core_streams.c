#include "core_streams.h"

#include "schedule.h"

/* A core takes its words one value at a time, so a route never holds more than its own share. */
static uint32_t words_acceptable(const inlet *in)
{
    (void)in;
    return 0;
}

void core_streams_init(core_streams *s, actor *core)
{
    for (uint32_t kind = NPU_STREAM; kind <= NPU_CASCADE; kind++) {
        s->inlets[kind] = (inlet){.reader = core, .words_acceptable = words_acceptable};
        s->outlets[kind] = (outlet){.writer = core};
    }
}

void core_streams_begin(core_streams *s, npu_transfer transfer)
{
    s->transfer = transfer;
    s->moved = 0;
}

/* Each of these two gives the words that it has moved. If there are none, the core is blocked. */
static uint32_t put(npu_model *model, outlet *out, const uint32_t *words, uint32_t most)
{
    if (is_between_packets(out)) { /* A core sends no TLAST, so this packet never ends. */
        return outlet_send_first(model, out, words[0]) ? 1 : 0;
    }
    const uint32_t room = outlet_room(model, out), count = MIN(most, room);
    if (count > 0) {
        outlet_send(model, out, words, count);
    }
    return count;
}

static uint32_t get(npu_model *model, inlet *in, uint32_t *words, uint32_t most)
{
    const uint32_t count = MIN(most, in->count);
    if (count > 0) {
        inlet_take(model, in, words, count);
    } else {
        actor_block(in->reader, NPU_STATE_DATA, NULL);
    }
    return count;
}

bool core_streams_finish(npu_model *model, core_streams *s)
{
    const npu_transfer *t = &s->transfer;
    if (s->moved == t->count) {
        core_streams_begin(s, (npu_transfer){0});
        return true;
    }
    outlet *out = &s->outlets[t->kind];
    uint32_t *words = t->words + s->moved;
    const uint32_t most = MIN(t->count - s->moved, (uint32_t)CHUNK_WORDS);
    const uint32_t count =
        t->is_put ? put(model, out, words, most) : get(model, &s->inlets[t->kind], words, most);
    if (count > 0) {
        s->moved += count;
        actor_work(model, out->writer, NPU_STATE_WORKING, count * MILLI / words_of_value(t->kind));
    }
    if (count > 0 && t->is_put) {
        outlet_set_arrival(model, out);
    }
    return false;
}

void core_streams_clear(npu_model *model, core_streams *s)
{
    for (uint32_t kind = NPU_STREAM; kind <= NPU_CASCADE; kind++) {
        inlet_clear(model, &s->inlets[kind]);
        outlet_clear(&s->outlets[kind]);
    }
}
