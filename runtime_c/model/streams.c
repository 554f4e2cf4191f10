#include "streams.h"

#include "schedule.h"

enum { PACKET_ID_MASK = 0x1F };
enum { WORDS_BEHIND_ARBITER = 2 }; /* in a master port that leads to a DMA */

static uint32_t ring_words(const inlet *in)
{
    const uint32_t *words = in->capacity.words;
    return MAX(words[NPU_BUFFERING_USUAL], words[NPU_BUFFERING_MOST]) + CHUNK_WORDS + NPU_READ_AHEAD_WORDS;
}

uint32_t step_words(npu_model *model)
{
    const bool is_long = model->config.takes_long_steps && model->config.schedule != NPU_RANDOM;
    return is_long ? LONG_STEP_WORDS : schedule_chunk(model);
}

/* A receiver that is ready for many words gets them in one step, not a route's worth at a time.
 * `taken` are those that it is taking just now, and has yet to count. */
static uint32_t inlet_room(const npu_model *model, const inlet *in, uint32_t taken)
{
    const bool is_long = model->config.takes_long_steps;
    const bool is_ready = is_long || in->reader->time <= model->now;
    const uint32_t acceptable = is_ready ? in->words_acceptable(in) : 0;
    const uint32_t more = MIN(acceptable - MIN(acceptable, taken),
                              is_long ? (uint32_t)LONG_STEP_WORDS : (uint32_t)CHUNK_WORDS);
    const uint32_t limit = in->capacity.words[model->config.buffering] + more;
    return limit - MIN(limit, in->count);
}

static void store(npu_model *model, inlet *in, const uint32_t *words, uint32_t count)
{
    if (in->ring == NULL && !(in->ring = memory_allocate(model, ring_words(in), sizeof *words))) {
        return;
    }
    const uint32_t tail = (in->head + in->count + in->held) % ring_words(in);
    const uint32_t first = MIN(count, ring_words(in) - tail);
    memcpy(in->ring + tail, words, first * sizeof *words);
    memcpy(in->ring, words + first, (count - first) * sizeof *words);
}

static void deliver(npu_model *model, inlet *in, uint32_t count)
{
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

static bool carries(const link *l, const parcel *p)
{
    return l->packet_id == NPU_NONE ||
           (l->packet_id == (int32_t)p->packet_id && (l->keep_header || !p->is_header));
}

const inlet *outlet_held_back_by(const npu_model *model, const outlet *out)
{
    for (size_t k = 0; out->parcel_count > 0 && k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (carries(l, out->parcels) && inlet_room(model, l->to, 0) == 0) {
            return l->to;
        }
    }
    return NULL;
}

/* Lets the words that a shim holds go as far as they can, now that `taker` takes some. */
static void pass_on(npu_model *model, outlet *out, const inlet *taker, uint32_t taken)
{
    while (out->parcel_count > 0) {
        parcel *p = out->parcels;
        uint32_t count = p->count;
        for (const link *l = out->links; l < out->links + out->link_count; l++) {
            const uint32_t room =
                carries(l, p) ? inlet_room(model, l->to, l->to == taker ? taken : 0) : count;
            count = MIN(count, room);
        }
        if (count == 0) {
            return;
        }
        for (const link *l = out->links; l < out->links + out->link_count; l++) {
            if (carries(l, p)) {
                l->to->held -= count;
                deliver(model, l->to, count);
                wake_senders(model, l->to, NPU_STATE_ROOM);
            }
        }
        out->held -= count;
        p->count -= count;
        if (p->count == 0) {
            memmove(p, p + 1, --out->parcel_count * sizeof *p);
        }
    }
}

void inlet_peek(const inlet *in, uint32_t *words, uint32_t count)
{
    if (words != NULL && in->ring != NULL) {
        const uint32_t first = MIN(count, ring_words(in) - in->head);
        memcpy(words, in->ring + in->head, first * sizeof *words);
        memcpy(words + first, in->ring, (count - first) * sizeof *words);
    } else if (words != NULL) {
        memset(words, 0, count * sizeof *words);
    }
}

void inlet_take(npu_model *model, inlet *in, uint32_t *words, uint32_t count)
{
    inlet_peek(in, words, count);
    in->reader->not_before =
        MAX(in->reader->not_before, in->arrival - MIN(in->arrival, model->past));
    NOTIFY(taking, model, in, count);
    in->count -= count;
    in->head = in->ring && in->count + in->held > 0 ? (in->head + count) % ring_words(in) : 0;
    if (in->held > 0) {
        pass_on(model, in->holder, in, count);
    }
    wake_senders(model, in, NPU_STATE_ROOM);
}

static uint32_t blocked(outlet *out, npu_state state, const inlet *blocker)
{
    out->blocker = blocker;
    actor_block(out->writer, state, NULL);
    return 0;
}

/* Returns the words that can go straight into the route of a link. */
static uint32_t link_room(const npu_model *model, const outlet *out, const inlet *to)
{
    if (out->held > 0 || to->held > 0) {
        return 0;
    }
    const uint32_t limit = to->capacity.words[NPU_BUFFERING_USUAL] + NPU_READ_AHEAD_WORDS;
    return out->reads_ahead ? limit - MIN(limit, to->count) : inlet_room(model, to, 0);
}

/* A packet that has to wait behind another must not keep other senders from a receiver. */
static uint32_t room_to_hold(const npu_model *model, const outlet *out, const inlet *to)
{
    const bool is_behind = is_between_packets(out) && out->held > 0 && to->held == 0;
    const bool may_hold = out->can_hold && model->config.buffering == NPU_BUFFERING_MOST &&
                          (to->held == 0 || to->holder == out) &&
                          !(is_behind && to->sender_count > 1);
    return may_hold ? NPU_READ_AHEAD_WORDS - out->held : 0;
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
            const uint32_t here = link_room(model, out, l->to) + room_to_hold(model, out, l->to);
            if (here == 0) {
                const inlet *first = outlet_held_back_by(model, out->held ? out
                                                                : l->to->held ? l->to->holder : out);
                return blocked(out, NPU_STATE_ROOM, first ? first : l->to);
            }
            room = MIN(room, here);
        }
    }
    return room == UINT32_MAX ? blocked(out, NPU_STATE_NO_ROUTE, NULL) : room;
}

static void hold(npu_model *model, outlet *out, parcel p)
{
    parcel *last = out->parcel_count ? &out->parcels[out->parcel_count - 1] : NULL;
    if (last != NULL && last->packet_id == p.packet_id && last->is_header == p.is_header) {
        last->count += p.count;
    } else if (MAKE_ROOM(model, out->parcels, out->parcel_count)) {
        out->parcels[out->parcel_count++] = p;
    }
    out->held += p.count;
}

/* `is_first` tells the observers that the sender's position does not count the word. */
static void send_parcel(npu_model *model, outlet *out, const uint32_t *words, parcel p,
                        bool is_first)
{
    const bool may_hold = out->can_hold && model->config.buffering == NPU_BUFFERING_MOST;
    for (const link *l = out->links; l < out->links + out->link_count; l++) {
        if (!l->is_active || !carries(l, &p)) {
            continue;
        }
        NOTIFY(sending, model, l->to, out->writer, p.count, is_first);
        if (model->config.moves_data) {
            store(model, l->to, words, p.count);
        }
        if (may_hold) {
            l->to->held += p.count;
            l->to->holder = out;
        } else {
            deliver(model, l->to, p.count);
        }
    }
    if (may_hold) {
        hold(model, out, p);
        pass_on(model, out, NULL, 0);
    }
}

void outlet_send(npu_model *model, outlet *out, const uint32_t *words, uint32_t count)
{
    send_parcel(model, out, words, (parcel){out->packet_id, count, false}, false);
}

void outlet_set_arrival(const npu_model *model, const outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        if (out->links[k].is_active && out->links[k].to != NULL) {
            out->links[k].to->arrival = model->past + out->writer->time;
        }
    }
}

/* Returns the arbiter of a crossing if the packet in hand passes it, or else NULL. */
static inlet *arbiter_at(const outlet *out, size_t k)
{
    return out->crossings[k].packet_id == out->packet_id ? out->crossings[k].arbiter : NULL;
}

/* A header that no receiver keeps wins its arbiters even if the route behind them is full. */
static bool header_needs_room(const npu_model *model, const outlet *out)
{
    bool has_arbiter = false;
    for (size_t k = 0; k < out->crossing_count; k++) {
        has_arbiter |= arbiter_at(out, k) != NULL;
    }
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && (l->keep_header || l->to == NULL)) {
            return true;
        }
    }
    return !has_arbiter || (out->can_hold && model->config.buffering == NPU_BUFFERING_MOST);
}

/* A packet takes all its arbiters and destinations at once, and keeps them until its last word. */
bool outlet_send_first(npu_model *model, outlet *out, uint32_t word)
{
    const bool is_header = is_between_packets(out);
    if (is_header) {
        out->packet_id = word & PACKET_ID_MASK;
        if (referee_of(model) != NULL && !referee_of(model)->may_begin_packet(model, out)) {
            return false;
        }
        for (size_t k = 0; k < out->link_count; k++) {
            link *l = &out->links[k];
            l->is_active = l->packet_id == NPU_NONE || l->packet_id == (int32_t)out->packet_id;
            if (l->is_active && l->to != NULL && l->to->owner != NULL) {
                blocked(out, NPU_STATE_TURN, l->to);
                return false;
            }
        }
        for (size_t k = 0; k < out->crossing_count; k++) {
            const inlet *arbiter = arbiter_at(out, k);
            if (arbiter != NULL && arbiter->owner != NULL) {
                blocked(out, NPU_STATE_TURN, arbiter);
                return false;
            }
        }
    }
    if ((!is_header || header_needs_room(model, out)) && outlet_room(model, out) == 0) {
        return false;
    }
    if (is_header && referee_of(model) != NULL) {
        referee_of(model)->begins_packet(model, out);
    }
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->is_active && is_header) {
            l->to->owner = out;
        }
    }
    for (size_t k = 0; is_header && k < out->crossing_count; k++) {
        if (arbiter_at(out, k) != NULL) {
            arbiter_at(out, k)->owner = out;
        }
    }
    send_parcel(model, out, &word, (parcel){out->packet_id, 1, is_header}, true);
    out->in_packet = out->is_switched;
    return true;
}

static void give_up_turn(npu_model *model, const outlet *out, inlet *in)
{
    if (in != NULL && in->owner == out) {
        in->owner = NULL;
        wake_senders(model, in, NPU_STATE_TURN);
    }
}

void outlet_end_packet(npu_model *model, outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        give_up_turn(model, out, out->links[k].to);
    }
    for (size_t k = 0; k < out->crossing_count; k++) {
        give_up_turn(model, out, out->crossings[k].arbiter);
    }
    out->in_packet = false;
}

/* Of several routes to one receiver, any may be the one that counts. */
static bool add_sender(npu_model *model, inlet *in, actor *sender, capacity route)
{
    uint32_t *words = in->capacity.words;
    if (in->sender_count == 0 && in->ring == NULL) {
        in->capacity = route;
    } else if (in->ring == NULL) {
        words[NPU_BUFFERING_LEAST] = MIN(words[NPU_BUFFERING_LEAST], route.words[NPU_BUFFERING_LEAST]);
        words[NPU_BUFFERING_MOST] = MAX(words[NPU_BUFFERING_MOST], route.words[NPU_BUFFERING_MOST]);
    }
    if (!MAKE_ROOM(model, in->senders, in->sender_count)) {
        return false;
    }
    in->senders[in->sender_count++] = sender;
    return true;
}

bool outlet_connect(npu_model *model, outlet *out, inlet *in, const npu_flow *flow,
                    capacity route)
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
        (in != NULL && !add_sender(model, in, out->writer, route))) {
        return false;
    }
    out->is_switched = flow->packet_id != NPU_NONE;
    out->millicycles = MAX(out->millicycles, flow->millicycles);
    out->links[out->link_count++] =
        (link){in, flow->packet_id, flow->keep_header, !out->is_switched};
    actor_wake(model, out->writer);
    return true;
}

/* Only the words behind an arbiter let a packet leave it, and it may be in the last switch. */
void outlet_cross(npu_model *model, outlet *out, crossing at)
{
    bool is_routed = false;
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->to != NULL && l->packet_id == (int32_t)at.packet_id) {
            l->to->capacity.words[NPU_BUFFERING_LEAST] = WORDS_BEHIND_ARBITER;
            is_routed = true;
        }
    }
    for (size_t k = 0; k < out->crossing_count; k++) {
        const crossing *old = &out->crossings[k];
        if (old->arbiter == at.arbiter && old->packet_id == at.packet_id) {
            return;
        }
    }
    if (is_routed && add_sender(model, at.arbiter, out->writer, fixed_capacity(0)) &&
        MAKE_ROOM(model, out->crossings, out->crossing_count)) {
        out->crossings[out->crossing_count++] = at;
    }
}

static void remove_sender(inlet *in, const actor *sender)
{
    size_t kept = 0;
    for (size_t k = 0; k < in->sender_count; k++) {
        if (in->senders[k] != sender) {
            in->senders[kept++] = in->senders[k];
        }
    }
    in->sender_count = kept;
    if (kept == 0 && in->count + in->held == 0) { /* Its next route may have another length. */
        memory_free(in->ring);
        in->ring = NULL;
    }
}

void outlet_disconnect(npu_model *model, outlet *out)
{
    outlet_end_packet(model, out);
    for (size_t k = 0; k < out->link_count; k++) {
        const link *l = &out->links[k];
        if (l->to != NULL) {
            remove_sender(l->to, out->writer);
        }
    }
    for (size_t k = 0; k < out->crossing_count; k++) {
        remove_sender(out->crossings[k].arbiter, out->writer);
    }
    outlet_clear(out);
}

void inlet_clear(npu_model *model, inlet *in)
{
    memory_free(in->ring);
    memory_free(in->senders);
    NOTIFY(clearing_inlet, model, in);
    *in = (inlet){.reader = in->reader, .words_acceptable = in->words_acceptable};
}

void outlet_clear(outlet *out)
{
    memory_free(out->links);
    memory_free(out->crossings);
    memory_free(out->parcels);
    *out = (outlet){.writer = out->writer};
}
