/* What a search learns from a run: its turns, and how its actors hang together. */
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "digest.h"
#include "executor.h"
#include "standins.h"

enum { MOST_LOG_WORDS = 1 << 23 };
/* These are the words of a record. */
enum { CONTEST, NAME, ID, KIND, AMOUNT, VALUE, RUN, TIME, ROW_START, COUNT, KNOWN };

static void append(npu_model *model, int64_t word)
{
    struct orders *o = &model->scheduler->orders;
    if (MAKE_ROOM(model, o->log, o->log_words)) {
        o->log[o->log_words++] = word;
    }
}

/* Once a run is free its attempts go by the clock, and no choices could repeat what follows. */
void turn_log(npu_model *model, actor *a, int32_t name, turn_facts t, bool is_taken)
{
    struct orders *o = &model->scheduler->orders;
    o->notes.is_too_long |= o->log_words > MOST_LOG_WORDS;
    if (!is_searching(model) || o->notes.is_too_long || (o->is_free && o->has_attempts)) {
        return;
    }
    if (!a->turns.is_logged && MAKE_ROOM(model, o->logged, o->logged_count)) {
        o->logged[o->logged_count++] = a;
        a->turns.is_logged = true;
    }
    const int64_t time = is_taken ? (int64_t)clock_tick(a).time : 0;
    const int64_t runs = (int64_t)o->runs, count = (int64_t)o->logged_count;
    const int64_t row_start = (int64_t)core_row_start(a);
    const int64_t head[KNOWN] = {name,    name_of(model, a), a->id, t.kind,    t.amount,
                                 t.value, runs,              time,  row_start, count};
    for (size_t k = 0; k < KNOWN; k++) {
        append(model, head[k]);
    }
    for (size_t k = 0; k < o->logged_count; k++) {
        append(model, (int64_t)clock_time_known(a, o->logged[k]->id));
    }
    o->records++;
}

/* A core learns nothing within a row, so its own time is all that is new. */
void turns_learn_rows(npu_model *model)
{
    struct orders *o = &model->scheduler->orders;
    actor *first = model->actors[NPU_CONTROLLER];
    for (size_t at = 0; at < o->log_words; at += KNOWN + (size_t)o->log[at + COUNT]) {
        const int64_t *r = &o->log[at];
        const int32_t who = (int32_t)r[ID];
        if (r[ROW_START] != 0 && clock_follows(first, (moment){who, (uint64_t)r[ROW_START]}) &&
            !clock_follows(first, (moment){who, (uint64_t)r[TIME]})) {
            clock_learn(model, first, (timestamp){NULL, who, (uint64_t)r[TIME]});
            o->notes.has_ended_row = true;
        }
    }
}

static void add_row(digest *d, int32_t who, uint64_t start)
{
    if (start != 0) {
        digest_mark(d, who, start >> TICK_BITS, start >> TICK_BITS);
    }
}

/* Whatever a later run sets off follows all that the controller knows of. */
void turns_digest(npu_model *model, digest *d)
{
    const struct orders *o = &model->scheduler->orders;
    for (size_t at = 0; at < o->log_words; at += KNOWN + (size_t)o->log[at + COUNT]) {
        const int64_t *r = &o->log[at];
        const moment m = {(int32_t)r[ID], (uint64_t)r[TIME]};
        if (!clock_follows(model->actors[NPU_CONTROLLER], m)) {
            const uint64_t position = m.time >> TICK_BITS;
            const bool is_between_words = model->actors[m.who]->kind == NPU_IS_CHANNEL;
            digest_begin(d, "turn");
            digest_add(d, (uint64_t)r[CONTEST]);
            digest_actor(d, m.who);
            digest_bytes(d, &r[KIND], (RUN - KIND) * sizeof *r);
            digest_mark(d, m.who, MAX(position, 1), position + is_between_words);
            add_row(d, m.who, (uint64_t)r[ROW_START]);
            digest_commit(d);
        }
    }
    for (int32_t id = 0; o->contest_count > 0 && (size_t)id < model->actor_count; id++) {
        if (core_row_start(model->actors[id]) != 0) {
            digest_begin(d, "row");
            digest_actor(d, id);
            add_row(d, id, core_row_start(model->actors[id]));
            digest_commit(d);
        }
    }
}

const int64_t *npu_model_turns(const npu_model *model, size_t *count)
{
    *count = model->scheduler->orders.log_words;
    return model->scheduler->orders.log;
}

const npu_search_notes *npu_model_search_notes(const npu_model *model)
{
    return &model->scheduler->orders.notes;
}

/* In a search, a core loads and stores only values that steer it, or another core. */
bool npu_model_data_steers(const npu_model *model)
{
    bool loads = false, stores = model->config.moves_data;
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const core *c = actor_of(model, id, NPU_IS_CORE);
        for (uint32_t pc = 0; c != NULL && pc < c->length; pc++) {
            const uint32_t opcode = c->code[pc].opcode;
            loads |= opcode == NPU_OP_LOAD || opcode == NPU_OP_GET;
            stores |= opcode == NPU_OP_STORE;
        }
    }
    return (loads && stores) || model->scheduler->orders.has_headers_in_data;
}

static void tie(npu_model *model, const actor *one, const actor *other)
{
    word_list *ties = &model->scheduler->orders.ties;
    const actor *const pair[] = {one, other};
    for (size_t k = 0; k < 2 && one != NULL && other != NULL; k++) {
        if (MAKE_ROOM(model, ties->words, ties->count)) {
            ties->words[ties->count++] = (uint32_t)pair[k]->id;
        }
    }
}

static void tie_senders(npu_model *model, const inlet *in)
{
    for (size_t k = 0; k < in->sender_count; k++) {
        tie(model, in->reader, in->senders[k]);
    }
}

const int32_t *npu_model_ties(npu_model *model, size_t *count)
{
    word_list *ties = &model->scheduler->orders.ties;
    ties->count = 0;
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        const core *c = actor_of(model, id, NPU_IS_CORE);
        const standin *s = actor_of(model, id, NPU_IS_STANDIN);
        if (model->executor->image != NPU_NONE) { /* The ties of earlier images are gone. */
            tie(model, model->actors[NPU_CONTROLLER], model->actors[id]);
        }
        if (ch != NULL) {
            tie_senders(model, &ch->inlet);
        }
        for (uint32_t kind = NPU_STREAM; c != NULL && kind <= NPU_CASCADE; kind++) {
            tie_senders(model, &c->streams.inlets[kind]);
        }
        for (uint32_t k = 0; s != NULL && k < s->input_count; k++) {
            tie_senders(model, &s->inputs[k].inlet);
        }
    }
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        for (uint32_t id = 0; id < MAX_LOCKS; id++) {
            tie(model, t->locks[id].use.giver, t->locks[id].use.taker);
        }
    }
    *count = ties->count;
    return (const int32_t *)ties->words;
}
