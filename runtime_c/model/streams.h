/* Streams lead from outlets to inlets. All that a route buffers is kept at its end. */
#pragma once

#include "observer.h"

enum { ROUTE_WORDS = 48 }; /* in flight from a shim or a stand-in to a stalled receiver */

/* An inlet holds the words that are on their way to one receiver. */
struct inlet {
    actor *reader;
    /* Returns how many words the reader is sure to take without waiting for anything else. */
    uint32_t (*words_acceptable)(const inlet *);
    uint32_t *ring; /* `capacity` + NPU_READ_AHEAD_WORDS long; NULL until a flow ends here */
    uint32_t capacity, head, count;
    uint64_t arrival;           /* when the last word will have left its sender */
    const struct outlet *owner; /* the sender whose packet is passing */
    actor **senders;
    size_t sender_count;
    inlet_notes notes;
};

typedef struct {
    inlet *to; /* NULL for a port that the model leaves out */
    int32_t packet_id;
    bool keep_header, is_active;
} link;

typedef struct outlet {
    actor *writer;
    link *links;
    size_t link_count;
    uint32_t millicycles;
    bool is_switched, in_packet;
    bool reads_ahead; /* until the end of its descriptor */
    const inlet *blocker;
    uint32_t packet_id;
} outlet;

/* The ends that `flow` names are not read. `capacity` is what the route buffers, in words. */
bool outlet_connect(npu_model *model, outlet *out, inlet *in, const npu_flow *flow,
                    uint32_t capacity);
/* Returns the words that can be sent now. If there are none, the writer is blocked. */
uint32_t outlet_room(npu_model *model, outlet *out);
/* Sends a word, which starts a packet if none is open. It is false if the writer is blocked. */
bool outlet_send_first(npu_model *model, outlet *out, uint32_t word);
void outlet_send(npu_model *model, outlet *out, const uint32_t *words, uint32_t count);
/* This follows the actor_work() of a step that may have sent words. */
void outlet_set_arrival(const npu_model *model, const outlet *out);
void outlet_end_packet(npu_model *model, outlet *out);
void outlet_clear(outlet *out);

void inlet_peek(const inlet *in, uint32_t *words, uint32_t count);
void inlet_take(npu_model *model, inlet *in, uint32_t *words, uint32_t count);
void inlet_clear(npu_model *model, inlet *in);

static inline bool is_between_packets(const outlet *out)
{
    return out->is_switched && !out->in_packet;
}
