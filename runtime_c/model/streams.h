/* Streams lead from outlets to inlets. All that a route buffers is kept at its end. */
#pragma once

#include "observer.h"

enum { ROUTE_WORDS = 48 };          /* in flight from a shim or a stand-in to a stalled receiver */
enum { LONG_STEP_WORDS = 1 << 28 }; /* the most that one step moves, if steps are long */

/* These are the words that a route holds, for each npu_buffering. */
typedef struct {
    uint32_t words[NPU_BUFFERING_MOST + 1];
} capacity;

/* An inlet holds the words that are on their way to one receiver. */
struct inlet {
    actor *reader;
    /* Returns how many words the reader is sure to take without waiting for anything else. */
    uint32_t (*words_acceptable)(const inlet *);
    uint32_t *ring; /* NULL until it has to hold data */
    capacity capacity;
    uint32_t head, count;
    uint32_t held; /* so many more words follow in the ring, but a shim still holds them */
    uint64_t arrival;           /* when the last word will have left its sender */
    const struct outlet *owner; /* the sender whose packet is passing */
    actor **senders;
    struct outlet *holder; /* of the words that are held */
    size_t sender_count;
    inlet_notes notes;
};

typedef struct {
    inlet *to; /* NULL for a port that the model leaves out */
    int32_t packet_id;
    bool keep_header, is_active;
} link;

/* The packets of this id pass an arbiter, which is an inlet that has no reader and no words. */
typedef struct {
    inlet *arbiter;
    const tile *tile;
    uint32_t packet_id;
} crossing;

/* A shim has read these words ahead. They are all of one packet. */
typedef struct {
    uint32_t packet_id, count;
    bool is_header;
} parcel;

typedef struct outlet {
    actor *writer;
    link *links;
    size_t link_count;
    crossing *crossings;
    size_t crossing_count;
    uint32_t millicycles;
    bool is_switched, in_packet;
    bool reads_ahead; /* until the end of its descriptor */
    const inlet *blocker;
    uint32_t packet_id;

    /* With the most buffering, a shim holds words before the first switch, the oldest first. */
    bool can_hold;
    parcel *parcels;
    size_t parcel_count;
    uint32_t held;
} outlet;

/* The ends that `flow` names are not read. */
bool outlet_connect(npu_model *model, outlet *out, inlet *in, const npu_flow *flow,
                    capacity route);
void outlet_cross(npu_model *model, outlet *out, crossing at);
void outlet_disconnect(npu_model *model, outlet *out);
/* Returns the words that can be sent now. If there are none, the writer is blocked. */
uint32_t outlet_room(npu_model *model, outlet *out);
/* Sends a word, which starts a packet if none is open. It is false if the writer is blocked. */
bool outlet_send_first(npu_model *model, outlet *out, uint32_t word);
/* Without data, `words` is not read. */
void outlet_send(npu_model *model, outlet *out, const uint32_t *words, uint32_t count);
/* This follows the actor_work() of a step that may have sent words. */
void outlet_set_arrival(const npu_model *model, const outlet *out);
void outlet_end_packet(npu_model *model, outlet *out);
void outlet_clear(outlet *out);

/* Returns the receiver that keeps the words which a shim holds from moving on, or NULL. */
const inlet *outlet_held_back_by(const npu_model *model, const outlet *out);

/* Without data, these two give zeros. `words` may be NULL. */
void inlet_peek(const inlet *in, uint32_t *words, uint32_t count);
void inlet_take(npu_model *model, inlet *in, uint32_t *words, uint32_t count);
void inlet_clear(npu_model *model, inlet *in);

/* Returns the most words that the next step of a channel or a stand-in may move. */
uint32_t step_words(npu_model *model);

static inline capacity fixed_capacity(uint32_t words)
{
    return (capacity){{words, words, words}};
}

static inline bool is_between_packets(const outlet *out)
{
    return out->is_switched && !out->in_packet;
}
