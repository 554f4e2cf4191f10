/* Flows. All that a route buffers is kept at its end, in the receiver's inlet. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MOST_EXTRA_WORDS = 1 << 28 };

_Static_assert((int)CHUNK_WORDS <= NPU_READ_AHEAD_WORDS, "a ring must have room for one step");

static uint32_t ring_words(const inlet *in)
{
    return in->capacity + NPU_READ_AHEAD_WORDS;
}

/* A receiver that is ready for many words gets them in one step, not a route's worth at a time. */
static uint32_t inlet_room(const npu_model *model, const inlet *in)
{
    const actor *reader = in->reader;
    uint32_t limit = in->capacity;
    if (reader->time <= model->now) {
        const uint32_t appetite = reader->kind == NPU_IS_CHANNEL
                                      ? channel_appetite((const channel *)reader)
                                      : standin_appetite((const standin *)reader, in);
        limit += MIN(appetite, CHUNK_WORDS);
    }
    return limit - MIN(limit, in->count);
}

static void put(npu_model *model, inlet *in, const uint32_t *words, uint32_t count)
{
    const uint32_t tail = (in->head + in->count) % ring_words(in);
    const uint32_t first = MIN(count, ring_words(in) - tail);
    memcpy(in->ring + tail, words, first * sizeof *words);
    memcpy(in->ring, words + first, (count - first) * sizeof *words);
    in->valid_since = in->count ? in->valid_since : model->past + model->now;
    in->count += count;
    if (in->reader->state == NPU_STATE_DATA || in->reader->kind == NPU_IS_STANDIN) {
        wake(model, in->reader);
    }
}

static void wake_senders(npu_model *model, const inlet *in, npu_state state)
{
    for (size_t k = 0; k < in->sender_count; k++) {
        if (in->senders[k]->state == state) {
            wake(model, in->senders[k]);
        }
    }
}

void copy_words(const inlet *in, uint32_t *words, uint32_t count)
{
    const uint32_t first = MIN(count, ring_words(in) - in->head);
    memcpy(words, in->ring + in->head, first * sizeof *words);
    memcpy(words + first, in->ring, (count - first) * sizeof *words);
}

void take_words(npu_model *model, inlet *in, uint32_t *words, uint32_t count)
{
    copy_words(in, words, count);
    in->reader->not_before =
        MAX(in->reader->not_before, in->arrival - MIN(in->arrival, model->past));
    note_taken(model, in, count);
    in->count -= count;
    in->head = in->count ? (in->head + count) % ring_words(in) : 0;
    wake_senders(model, in, NPU_STATE_ROOM);
}

static uint32_t blocked(outlet *out, npu_state state, const inlet *blocker)
{
    out->blocker = blocker;
    block(out->writer, state, NULL);
    return 0;
}

uint32_t outlet_room(npu_model *model, outlet *out)
{
    uint32_t room = UINT32_MAX;
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && l->to == NULL) {
            raise_event(model, NPU_EVENT_UNKNOWN, out->writer, NPU_UNKNOWN_DESTINATION, 0, 0);
            return blocked(out, NPU_STATE_NO_ROUTE, NULL);
        }
        if (l->is_active) { /* A broadcast moves at the pace of its slowest receiver. */
            const uint32_t here =
                out->reads_ahead ? ring_words(l->to) - l->to->count : inlet_room(model, l->to);
            if (here == 0) {
                return blocked(out, NPU_STATE_ROOM, l->to);
            }
            room = MIN(room, here);
        }
    }
    return room == UINT32_MAX ? blocked(out, NPU_STATE_NO_ROUTE, NULL) : room;
}

void send_words(npu_model *model, outlet *out, const uint32_t *words, uint32_t count)
{
    for (size_t k = 0; k < out->link_count; k++) {
        if (out->links[k].is_active) {
            note_sent(model, out->links[k].to, out->writer, count, false);
            put(model, out->links[k].to, words, count);
        }
    }
}

void note_arrival(const npu_model *model, const outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        if (out->links[k].is_active && out->links[k].to != NULL) {
            out->links[k].to->arrival = model->past + out->writer->time;
        }
    }
}

/* A packet takes all its destinations at once, and keeps them until its last word. */
sending send_first_word(npu_model *model, outlet *out, uint32_t word)
{
    const bool is_header = between_packets(out);
    if (is_header) {
        out->packet_id = bits(word, 4, 0);
        for (size_t k = 0; k < out->link_count; k++) {
            link *l = &out->links[k];
            l->is_active = l->packet_id == NPU_NONE || l->packet_id == (int32_t)out->packet_id;
            if (l->is_active && l->to != NULL && l->to->owner != NULL) {
                blocked(out, NPU_STATE_TURN, l->to);
                return BLOCKED;
            }
        }
    }
    if (outlet_room(model, out) == 0) {
        return BLOCKED;
    }
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && is_header) {
            l->to->owner = out;
        }
        if (l->is_active && (!is_header || l->keep_header || l->packet_id == NPU_NONE)) {
            note_sent(model, l->to, out->writer, 1, true);
            put(model, l->to, &word, 1);
        }
    }
    out->in_packet = out->is_switched;
    return SENT;
}

void end_packet(npu_model *model, outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        inlet *in = out->links[k].to;
        if (in != NULL && in->owner == out) {
            in->owner = NULL;
            wake_senders(model, in, NPU_STATE_TURN);
        }
    }
    out->in_packet = false;
}

static inlet *inlet_of(const npu_model *model, int32_t id, uint32_t port)
{
    channel *ch = (channel *)actor_of(model, id, NPU_IS_CHANNEL);
    standin *s = (standin *)actor_of(model, id, NPU_IS_STANDIN);
    if (ch != NULL) {
        return ch->direction == S2MM ? &ch->inlet : NULL;
    }
    return s != NULL && port < s->input_count ? &s->inputs[port].inlet : NULL;
}

static outlet *outlet_of(const npu_model *model, int32_t id, uint32_t port)
{
    channel *ch = (channel *)actor_of(model, id, NPU_IS_CHANNEL);
    standin *s = (standin *)actor_of(model, id, NPU_IS_STANDIN);
    if (ch != NULL) {
        return ch->direction == MM2S ? &ch->outlet : NULL;
    }
    return s != NULL && port < s->output_count ? &s->outputs[port].outlet : NULL;
}

static bool add_sender(npu_model *model, inlet *in, actor *sender, uint32_t capacity)
{
    if (in->ring == NULL) {
        in->capacity = capacity;
        in->ring = allocate(model, ring_words(in), sizeof *in->ring);
    }
    actor **senders = with_room(model, in->senders, in->sender_count, sizeof *senders);
    in->senders = senders ? senders : in->senders;
    if (in->ring == NULL || senders == NULL) {
        return false;
    }
    senders[in->sender_count++] = sender;
    return true;
}

/* A shim holds more than any route does, so the device's figure is not the limit there. */
static uint32_t capacity_of(const npu_model *model, const npu_flow *flow)
{
    const channel *sender = (channel *)actor_of(model, flow->from, NPU_IS_CHANNEL);
    if (flow->is_standin || sender == NULL || sender->tile->layout->kind == SHIM) {
        return ROUTE_WORDS + flow->extra_words;
    }
    return model->device.route_words;
}

bool npu_model_connect(npu_model *model, const npu_flow *flow)
{
    outlet *out = outlet_of(model, flow->from, flow->from_port);
    inlet *in = inlet_of(model, flow->to, flow->to_port);
    if (out == NULL || (in == NULL && flow->to != NPU_NONE) ||
        flow->extra_words > MOST_EXTRA_WORDS) {
        return false;
    }
    if (out->writer->kind == NPU_IS_STANDIN && flow->packet_id != NPU_NONE) {
        return false; /* It sends no headers. */
    }
    for (size_t k = 0; k < out->link_count; k++) {
        const link *old = &out->links[k];
        if (old->to == in && old->packet_id == flow->packet_id) {
            return true;
        }
        if ((old->packet_id == NPU_NONE) != (flow->packet_id == NPU_NONE)) {
            return false; /* A port is switched one way or the other. */
        }
    }
    const uint32_t capacity = capacity_of(model, flow);
    link *links = with_room(model, out->links, out->link_count, sizeof *links);
    out->links = links ? links : out->links;
    if (links == NULL || (in != NULL && !add_sender(model, in, out->writer, capacity))) {
        return false;
    }
    out->is_switched = flow->packet_id != NPU_NONE;
    out->millicycles = MAX(out->millicycles, flow->millicycles);
    links[out->link_count++] = (link){in, flow->packet_id, flow->keep_header, !out->is_switched};
    wake(model, out->writer);
    return true;
}

void clear_inlet(inlet *in)
{
    free(in->ring);
    free(in->senders);
    forget_batches(&in->batches);
    *in = (inlet){.reader = in->reader};
}

void clear_outlet(outlet *out)
{
    free(out->links);
    *out = (outlet){.writer = out->writer};
}
