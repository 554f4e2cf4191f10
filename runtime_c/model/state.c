/* Lists for the fingerprint all that can steer the model's future. */
#include "carry.h"
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "digest.h"
#include "executor.h"
#include "group.h"
#include "history.h"
#include "races.h"
#include "registers.h"
#include "standins.h"

enum { FIRST_BARRIER_ROW = 5 }; /* among the words that controllers share */

static void add_descriptor(digest *d, const descriptor *bd)
{
    const uint64_t fields[] = {bd->address,
                               bd->length,
                               bd->iteration,
                               bd->last_iteration,
                               bd->iteration_step,
                               bd->next,
                               bd->acquire_id,
                               bd->release_id,
                               bd->packet_id,
                               bd->packet_type,
                               (uint64_t)bd->acquire_value,
                               (uint64_t)bd->release_value};
    const bool flags[] = {bd->valid,     bd->has_next,    bd->acquires,
                          bd->is_packet, bd->ends_packet, bd->is_compressed};
    digest_bytes(d, fields, sizeof fields);
    digest_bytes(d, flags, sizeof flags);
    digest_bytes(d, bd->wrap, sizeof bd->wrap);
    digest_bytes(d, bd->step, sizeof bd->step);
    digest_bytes(d, bd->before, sizeof bd->before);
    digest_bytes(d, bd->after, sizeof bd->after);
}

static void add_word(digest *d, const tile *t, uint32_t offset, uint32_t value)
{
    if (value != 0) {
        digest_begin(d, "word");
        digest_add(d, (uint64_t)(tile_address(t) | offset) << 32 | value);
        digest_commit(d);
    }
}

static void add_descriptors(digest *d, const tile *t, uint32_t omitted)
{
    const layout *at = t->layout;
    const uint64_t wanted = omitted & NPU_OMIT_LEFT_BEHIND ? chain_live_bds(t) : UINT64_MAX;
    for (uint32_t id = 0; id < at->bds; id++) {
        for (uint32_t k = 0; wanted >> id & 1 && k < at->bd_words; k++) {
            add_word(d, t, at->bd_base + id * at->bd_stride + 4 * k, bd_words(t, id)[k]);
        }
    }
}

static void add_words(digest *d, const tile *t, uint32_t first, uint32_t bytes)
{
    for (uint32_t offset = first; offset < first + bytes; offset += 4) {
        add_word(d, t, offset, *word_at(t, offset));
    }
}

static void add_switch(digest *d, const tile *t)
{
    digest_begin(d, "switch");
    digest_add(d, tile_address(t));
    digest_commit(d);
    add_words(d, t, layout_switch_base(t->layout), SWITCH_BYTES);
    add_words(d, t, SHIM_MUX, t->layout->kind == SHIM ? MUX_BYTES : 0);
}

static void add_tile(npu_model *model, digest *d, const tile *t, uint32_t omitted)
{
    const layout *at = t->layout;
    add_descriptors(d, t, omitted);
    if (t->is_rerouted) {
        add_switch(d, t);
    }
    for (uint32_t id = 0; id < at->locks; id++) {
        const lock *l = &t->locks[id];
        const bool flags[] = {l->is_held, l->is_foreign, l->has_overflowed};
        if (l->value != 0 || l->is_held || l->is_foreign || l->has_overflowed) {
            digest_begin(d, "lock");
            digest_lock(d, l);
            digest_add(d, (uint64_t)l->value);
            digest_bytes(d, flags, sizeof flags);
            digest_commit(d);
        }
    }
    if (model->config.is_partial && t->sequence_bds != 0) {
        digest_begin(d, "own bds");
        digest_add(d, tile_address(t));
        digest_add(d, t->sequence_bds);
        digest_commit(d);
    }
}

static void add_inlet(npu_model *model, digest *d, const inlet *in)
{
    digest_add(d, (uint64_t)in->count << 32 | in->held);
    digest_actor(d, in->owner ? in->owner->writer->id : NPU_NONE);
    bool is_known = model->config.moves_data && in->count > 0;
    for (size_t k = 0; k < in->sender_count; k++) {
        const standin *s = actor_of(model, in->senders[k]->id, NPU_IS_STANDIN);
        is_known &= !(s != NULL && s->input_count == 0 && s->outputs->counts);
    }
    uint32_t *words = is_known ? memory_allocate(model, in->count, sizeof *words) : NULL;
    if (words != NULL) {
        inlet_peek(in, words, in->count);
        digest_bytes(d, words, in->count * sizeof *words);
    }
    memory_free(words);
}

static void add_outlet(digest *d, const outlet *out)
{
    digest_add(d, out->in_packet ? out->packet_id + 1 : 0);
    digest_add(d, out->reads_ahead);
    digest_add(d, out->held);
    for (size_t k = 0; k < out->parcel_count; k++) {
        const parcel *p = &out->parcels[k];
        digest_add(d, (uint64_t)p->count << 32 | p->packet_id << 1 | p->is_header);
    }
}

static void add_task(digest *d, const task *t)
{
    digest_add(d, (uint64_t)t->repeats << 32 | t->first_bd << 1 | t->token);
}

static bool is_untouched(const channel *ch, uint64_t tokens)
{
    return ch->phase == IDLE && tokens == 0 && ch->errors == 0 &&
           ch->words_until_stall == UINT64_MAX && ch->inlet.count + ch->inlet.held == 0 &&
           ch->inlet.owner == NULL && !ch->outlet.in_packet && ch->outlet.held == 0;
}

/* A default source always has words ready, so an idle channel is as it was without one. */
static void add_channel(npu_model *model, digest *d, const channel *ch, uint32_t omitted)
{
    const uint32_t control = ch->tile->layout->control[ch->direction] + CONTROL_STRIDE * ch->index;
    const uint64_t tokens = omitted & NPU_OMIT_TOKENS ? 0 : ch->tokens;
    add_word(d, ch->tile, control, *word_at(ch->tile, control));
    if (!(omitted & NPU_OMIT_LEFT_BEHIND)) {
        add_word(d, ch->tile, ch->tile->layout->status[ch->direction] + 4 * ch->index, ch->bd_id);
    }
    const bool is_idle_default = ch->has_default && ch->phase == IDLE && !tokens && !ch->errors;
    if (is_idle_default || is_untouched(ch, tokens)) {
        return;
    }
    digest_begin(d, "channel");
    digest_actor(d, ch->actor.id);
    digest_add(d, (uint64_t)ch->errors << 32 | ch->waiting << 8 | ch->phase << 1 | ch->is_delayed);
    digest_add(d, tokens);
    digest_add(d, ch->words_until_stall);
    if (ch->phase != IDLE) {
        digest_add(d, ch->bd_id);
        add_task(d, &ch->task);
    }
    for (uint32_t k = 0; k < ch->waiting; k++) {
        add_task(d, &ch->queue[k]);
    }
    if (chain_bd_in_hand(ch)) {
        add_descriptor(d, &ch->bd);
        digest_add(d, ch->moved);
    }
    if (!ch->has_default) {
        add_inlet(model, d, &ch->inlet);
        add_outlet(d, &ch->outlet);
    }
    digest_commit(d);
}

static void add_core(npu_model *model, digest *d, const core *c)
{
    const core_streams *s = &c->streams;
    digest_begin(d, "core");
    digest_actor(d, c->actor.id);
    digest_add(d, (uint64_t)*word_at(c->tile, c->tile->layout->core_control) << 32 | c->pc);
    uint32_t count;
    const uint32_t *live = core_live_slots(c, &count);
    for (uint32_t k = 0; k < count; k++) {
        const uint32_t slot = live ? live[k] : k;
        digest_add(d, c->unknown[slot]);
        digest_add(d, c->unknown[slot] ? 0 : (uint64_t)c->slots[slot]);
    }
    if (s->transfer.words != NULL) {
        digest_add(d, (uint64_t)s->transfer.count << 32 | s->moved);
        digest_bytes(d, s->transfer.words, model->config.moves_data ? 4 * (size_t)s->moved : 0);
    }
    for (uint32_t kind = NPU_STREAM; kind <= NPU_CASCADE; kind++) {
        add_inlet(model, d, &s->inlets[kind]);
        add_outlet(d, &s->outlets[kind]);
    }
    digest_commit(d);
}

/* What a sink has collected steers nothing, and a default stand-in is never out of step. */
static void add_standin(npu_model *model, digest *d, const standin *s)
{
    if (s->is_vacant || s->discards || (s->input_count == 0 && s->outputs->counts)) {
        return;
    }
    digest_begin(d, "stand-in");
    digest_actor(d, s->actor.id);
    for (uint32_t k = 0; k < s->input_count; k++) {
        const standin_input *input = &s->inputs[k];
        const size_t taken = input->block_words ? input->taken.count : 0;
        add_inlet(model, d, &input->inlet);
        digest_add(d, taken);
        digest_bytes(d, input->taken.words, model->config.moves_data ? 4 * taken : 0);
    }
    for (uint32_t k = 0; k < s->output_count; k++) {
        const standin_output *output = &s->outputs[k];
        const size_t left = output->pending.count - output->sent;
        digest_add(d, left);
        if (model->config.moves_data && left > 0) {
            digest_bytes(d, output->pending.words + output->sent, 4 * left);
        }
    }
    digest_commit(d);
}

static bool is_unknown(const tile *t, uint64_t byte)
{
    return byte < t->layout->memory_bytes && t->unknown[byte / 8] >> byte % 8 & 1;
}

static void add_tile_bytes(digest *d, const tile *t, uint64_t first, uint64_t bytes)
{
    for (uint64_t offset = first & ~3U; offset < first + bytes; offset += 4) {
        const uint32_t value = *word_at(t, (uint32_t)offset);
        uint32_t unknown = 0;
        for (uint32_t k = 0; t->unknown != NULL && k < 4; k++) {
            unknown |= is_unknown(t, offset + k) ? 0xFFU << 8 * k : 0;
        }
        add_word(d, t, (uint32_t)offset, value & ~unknown);
        add_word(d, t, (uint32_t)offset + 1, unknown);
    }
}

static void add_other_bytes(digest *d, const char *kind, size_t number, const region *r)
{
    digest_begin(d, kind);
    digest_add(d, number << 1 | r->is_unknown);
    digest_bytes(d, r->data, r->is_unknown ? 0 : (size_t)r->bytes);
    digest_commit(d);
}

/* Where data move, any word may come to steer. */
static void add_memory(npu_model *model, digest *d, uint32_t omitted)
{
    const struct array *array = model->array;
    const bool moves_data = model->config.moves_data;
    for (size_t k = 0; k < array->buffer_count; k++) {
        const region *r = &array->buffers[k];
        const bool is_left_behind = r->is_parameter && omitted & NPU_OMIT_LEFT_BEHIND;
        if (r->tile != NULL && (moves_data || (r->steers && !is_left_behind))) {
            add_tile_bytes(d, r->tile, r->address, r->bytes);
        } else if (r->tile == NULL && (moves_data || r->steers)) {
            add_other_bytes(d, "private", k, r);
        }
    }
    for (size_t k = 0; moves_data && k < NPU_HOST_BUFFERS; k++) {
        const bool lasts = k >= NPU_HOST_ARGUMENTS || model->config.is_given[k];
        if (lasts && array->host[k].extent > 0) {
            add_other_bytes(d, "host", k, &array->host[k]);
        }
    }
    const word_list *kept = carry_kept(model);
    for (size_t k = 0; kept != NULL && k < kept->count; k++) {
        const place p = register_at(model, kept->words[k]);
        if (p.kind == STATUS) {
            add_word(d, p.tile, p.offset, p.channel->bd_id);
        } else if (p.kind == WRITE_COUNT) {
            add_word(d, p.tile, p.offset, p.channel->moved);
        } else if (p.tile != NULL) {
            add_tile_bytes(d, p.tile, p.offset, 4);
        }
    }
}

/* Firmware compares only the counts of a row with each other, and writes the rest before use. */
static void add_shared_words(const npu_model *model, digest *d)
{
    const controller_group *group = model->group;
    for (uint32_t row = 0; group->words != NULL && row < group->shape.rows; row++) {
        const uint32_t *counts = &group->words[row * group_size(model)];
        const bool has_counts = row == NPU_ROW_OF_EXCHANGES || row >= FIRST_BARRIER_ROW;
        for (uint32_t id = 1; has_counts && id < group_size(model); id++) {
            if (counts[id] != counts[0]) {
                digest_begin(d, "arrivals");
                digest_add(d, (uint64_t)row << 32 | id);
                digest_add(d, counts[id] - counts[0]);
                digest_commit(d);
            }
        }
    }
}

static void add_hardware(npu_model *model, digest *d, uint32_t omitted)
{
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        add_tile(model, d, t, omitted);
    }
    for (size_t id = 0; id < model->actor_count; id++) {
        const actor *a = model->actors[id];
        if (a->kind == NPU_IS_CHANNEL) {
            add_channel(model, d, (const channel *)a, omitted);
        } else if (a->kind == NPU_IS_CORE && ((const core *)a)->code != NULL) {
            add_core(model, d, (const core *)a);
        } else if (a->kind == NPU_IS_STANDIN) {
            add_standin(model, d, (const standin *)a);
        }
    }
    add_memory(model, d, omitted);
    add_shared_words(model, d);
    digest_begin(d, "firmware");
    digest_add(d, (uint64_t)model->executor->image << 1 | model->config.moves_data);
    digest_bytes(d, model->executor->state_table, sizeof model->executor->state_table);
    digest_commit(d);
}

static void add_all(npu_model *model, digest *d, uint32_t omitted)
{
    if (!digest_wants_only_marks(d)) {
        add_hardware(model, d, omitted);
    }
    if (model->order != NPU_ORDER_IGNORED) {
        clocks_digest(model, d);
        history_digest(model, d);
        races_digest(model, d);
        turns_digest(model, d);
        lock_turns_digest(model, d);
    }
}

npu_fingerprint npu_model_fingerprint(npu_model *model, uint32_t omitted)
{
    return digest_of(model, add_all, omitted);
}
