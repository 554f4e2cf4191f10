#include "streams.h"

#include "schedule.h"

enum { PACKET_ID_MASK = 0x1F };

_Static_assert((int)CHUNK_WORDS <= NPU_READ_AHEAD_WORDS, "a ring must have room for one step");

static uint32_t ring_words(const inlet *in)
{
    return in->capacity + NPU_READ_AHEAD_WORDS;
}

/* A receiver that is ready for many words gets them in one step, not a route's worth at a time. */
static uint32_t inlet_room(const npu_model *model, const inlet *in)
{
    const uint32_t acceptable = in->reader->time <= model->now ? in->words_acceptable(in) : 0;
    const uint32_t limit = in->capacity + MIN(acceptable, CHUNK_WORDS);
    return limit - MIN(limit, in->count);
}

static void put(npu_model *model, inlet *in, const uint32_t *words, uint32_t count)
{
    const uint32_t tail = (in->head + in->count) % ring_words(in);
    const uint32_t first = MIN(count, ring_words(in) - tail);
    memcpy(in->ring + tail, words, first * sizeof *words);
    memcpy(in->ring, words + first, (count - first) * sizeof *words);
    in->count += count;
    if (in->reader->state == NPU_STATE_DATA || in->reader->kind == NPU_IS_STANDIN) {
        actor_wake(model, in->reader);
    }
}

static void wake_senders(npu_model *model, const inlet *in, npu_state state)
{
    for (size_t k = 0; k < in->sender_count; k++) {
        if (in->senders[k]->state == state) {
            actor_wake(model, in->senders[k]);
        }
    }
}

void inlet_peek(const inlet *in, uint32_t *words, uint32_t count)
{
    const uint32_t first = MIN(count, ring_words(in) - in->head);
    memcpy(words, in->ring + in->head, first * sizeof *words);
    memcpy(words + first, in->ring, (count - first) * sizeof *words);
}

void inlet_take(npu_model *model, inlet *in, uint32_t *words, uint32_t count)
{
    inlet_peek(in, words, count);
    in->reader->not_before =
        MAX(in->reader->not_before, in->arrival - MIN(in->arrival, model->past));
    NOTIFY(taking, model, in, count);
    in->count -= count;
    in->head = in->count ? (in->head + count) % ring_words(in) : 0;
    wake_senders(model, in, NPU_STATE_ROOM);
}

static uint32_t blocked(outlet *out, npu_state state, const inlet *blocker)
{
    out->blocker = blocker;
    actor_block(out->writer, state, NULL);
    return 0;
}

uint32_t outlet_room(npu_model *model, outlet *out)
{
    uint32_t room = UINT32_MAX;
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && l->to == NULL) {
            event_raise(model, NPU_EVENT_UNKNOWN, out->writer, NPU_UNKNOWN_DESTINATION, 0, 0);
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

void outlet_send(npu_model *model, outlet *out, const uint32_t *words, uint32_t count)
{
    for (size_t k = 0; k < out->link_count; k++) {
        if (out->links[k].is_active) {
            NOTIFY(sending, model, out->links[k].to, out->writer, count, false);
            put(model, out->links[k].to, words, count);
        }
    }
}

void outlet_set_arrival(const npu_model *model, const outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        if (out->links[k].is_active && out->links[k].to != NULL) {
            out->links[k].to->arrival = model->past + out->writer->time;
        }
    }
}

/* A packet takes all its destinations at once, and keeps them until its last word. */
bool outlet_send_first(npu_model *model, outlet *out, uint32_t word)
{
    const bool is_header = is_between_packets(out);
    if (is_header) {
        out->packet_id = word & PACKET_ID_MASK;
        for (size_t k = 0; k < out->link_count; k++) {
            link *l = &out->links[k];
            l->is_active = l->packet_id == NPU_NONE || l->packet_id == (int32_t)out->packet_id;
            if (l->is_active && l->to != NULL && l->to->owner != NULL) {
                blocked(out, NPU_STATE_TURN, l->to);
                return false;
            }
        }
    }
    if (outlet_room(model, out) == 0) {
        return false;
    }
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && is_header) {
            l->to->owner = out;
        }
        if (l->is_active && (!is_header || l->keep_header || l->packet_id == NPU_NONE)) {
            NOTIFY(sending, model, l->to, out->writer, 1, true);
            put(model, l->to, &word, 1);
        }
    }
    out->in_packet = out->is_switched;
    return true;
}

void outlet_end_packet(npu_model *model, outlet *out)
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

static bool add_sender(npu_model *model, inlet *in, actor *sender, uint32_t capacity)
{
    if (in->ring == NULL) {
        in->capacity = capacity;
        in->ring = memory_allocate(model, ring_words(in), sizeof *in->ring);
    }
    if (in->ring == NULL || !MAKE_ROOM(model, in->senders, in->sender_count)) {
        return false;
    }
    in->senders[in->sender_count++] = sender;
    return true;
}

bool outlet_connect(npu_model *model, outlet *out, inlet *in, const npu_flow *flow,
                    uint32_t capacity)
{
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
    if (!MAKE_ROOM(model, out->links, out->link_count) ||
        (in != NULL && !add_sender(model, in, out->writer, capacity))) {
        return false;
    }
    out->is_switched = flow->packet_id != NPU_NONE;
    out->millicycles = MAX(out->millicycles, flow->millicycles);
    out->links[out->link_count++] =
        (link){in, flow->packet_id, flow->keep_header, !out->is_switched};
    actor_wake(model, out->writer);
    return true;
}

void inlet_clear(npu_model *model, inlet *in)
{
    free(in->ring);
    free(in->senders);
    NOTIFY(clearing_inlet, model, in);
    *in = (inlet){.reader = in->reader, .words_acceptable = in->words_acceptable};
}

void outlet_clear(outlet *out)
{
    free(out->links);
    *out = (outlet){.writer = out->writer};
}
