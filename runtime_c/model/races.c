#include "races.h"

#include "carry.h"
#include "channel.h"
#include "clocks.h"
#include "history.h"
#include "registers.h"
#include "written.h"
#include "unknowns.h"

/* In a buffer as small as this, each instruction's access is kept apart, and so keeps its line. */
enum { PARAMETER_BYTES = 256 };

const npu_race *npu_model_race(const npu_model *model)
{
    return &model->races->latest;
}

static bool is_certain(const memory_use *a, const memory_use *b)
{
    return !a->is_vague && !b->is_vague &&
           (a->kind == NPU_ACCESS_WRITE || b->kind == NPU_ACCESS_WRITE);
}

/* A loop would repeat the same finding on each trip. */
static bool is_reported(const rival *r, const memory_use *own, const memory_use *other)
{
    const npu_race *old = &r->reported;
    return old->buffer != NPU_NONE && old->own.op == own->op && old->other.op == other->op &&
           old->is_certain == is_certain(own, other);
}

static void report(npu_model *model, const trail *t, section fresh, rival *r,
                   const memory_use *other, meeting at)
{
    memory_use *own = trail_latest(t);
    const channel *ch = actor_of(model, t->who, NPU_IS_CHANNEL);
    const trail *theirs = r->trail;
    const trail *smaller =
        theirs->place.high - theirs->place.low < t->place.high - t->place.low ? theirs : t;
    r->reported = model->races->latest = (npu_race){
        .own = trail_access(t, own),
        .other = trail_access(theirs, other),
        .buffer = smaller->buffer,
        .is_certain = is_certain(own, other),
        .follows_poll = model->races->has_polled_memory && t->tile != NULL,
        .may_be_held_back =
            clock_may_miss(model, model->actors[t->who], theirs->who, other->start + at.other + 1),
        .follows_delay = ch != NULL && ch->delayed_word == own->start + fresh.first + 1,
    };
    own->has_raced = r->reported.is_certain;
    model->event_words = other->start + at.other;
    const bool is_core = model->actors[theirs->who]->kind == NPU_IS_CORE;
    event_raise(model, t->changes && theirs->changes ? NPU_EVENT_WRITE_RACE : NPU_EVENT_READ_RACE,
                model->actors[t->who], theirs->who, is_core ? NPU_NONE : other->op,
                (int64_t)(at.address - smaller->place.low));
}

/* Finds the first of the fresh elements that races with the other access. A channel learns word by
 * word: of its `feeder`, so that it can copy in place, and from the receivers that hold it back. */
static bool find_race(npu_model *model, const actor *a, section fresh, int32_t who,
                      const memory_use *other, int32_t feeder, meeting *at)
{
    const uint64_t known_now = clock_known(a, who);
    const int64_t lead =
        who == feeder ? (int64_t)(known_now - other->start - fresh.end) : INT64_MIN;
    for (uint64_t known = who == feeder ? model->races->fed_before : known_now;;) {
        const section unknown = {&other->pattern, known - MIN(known, other->start),
                                 other->end - other->start};
        if (!sections_meet(fresh, unknown, lead, at)) {
            return false;
        }
        if (a->kind != NPU_IS_CHANNEL || ((const channel *)a)->direction != MM2S) {
            return true;
        }
        fresh.first = at->own;
        known = clock_known_at_word((const channel *)a, who, fresh.end - 1 - at->own);
        if (known <= other->start + at->other) {
            return true;
        }
    }
}

/* Holds the newest elements of the trail against the accesses that the actor may not know of. */
static void check_rivals(npu_model *model, const trail *t, section fresh, int32_t feeder)
{
    const memory_use *own = trail_latest(t);
    const actor *a = model->actors[t->who];
    for (size_t k = 0; k < t->rival_count; k++) {
        rival *r = &t->rivals[k];
        const int32_t who = r->trail->who;
        const uint64_t known = who == feeder ? model->races->fed_before : clock_known(a, who);
        for (size_t n = r->trail->count; n-- > 0 && !own->has_raced;) {
            const memory_use *other = &r->trail->uses[n];
            if (other->end <= known || !intervals_meet(other->reach, own->bounds)) {
                break;
            }
            meeting at;
            if (intervals_meet(other->bounds, own->bounds) && !is_reported(r, own, other) &&
                find_race(model, a, fresh, who, other, feeder, &at)) {
                report(model, t, fresh, r, other, at);
            }
        }
    }
}

static void check(npu_model *model, trail *t, section fresh, int32_t feeder)
{
    check_rivals(model, t, fresh, feeder);
    if (t->changes) {
        written_check_write(model, t);
    } else if (!t->has_read && trail_latest(t)->kind == NPU_ACCESS_READ &&
               !trail_latest(t)->is_speculative) {
        t->has_read = true;
        written_check_first_read(model, t);
    }
}

static void note_taking(npu_model *model, inlet *in, uint32_t count)
{
    (void)count;
    const int32_t sender = clock_next_sender(in);
    const bool is_channel = sender != NPU_NONE && model->actors[sender]->kind == NPU_IS_CHANNEL;
    model->races->feeder = is_channel ? sender : NPU_NONE;
    model->races->fed_before = is_channel ? clock_known(in->reader, sender) : 0;
}

static void note_move(npu_model *model, channel *ch, uint32_t count, uint64_t sender_end)
{
    (void)sender_end;
    const bool writes = ch->direction == S2MM;
    trail *t = trail_of(model, &ch->actor, ch->buffer, ch->tile->row == 0, writes);
    memory_use *use = t != NULL ? trail_latest(t) : NULL;
    if (t != NULL && (use == NULL || use->start != ch->position - ch->moved)) {
        use = trail_add(model, t,
                        &(memory_use){.pattern = pattern_of_descriptor(&ch->bd),
                                      .start = ch->position - ch->moved,
                                      .op = ch->task.op,
                                      .bd = ch->bd_id,
                                      .kind = writes ? NPU_ACCESS_WRITE : NPU_ACCESS_READ});
    }
    if (use != NULL) {
        use->end = ch->position;
        check(model, t, (section){&use->pattern, ch->moved - count, ch->moved},
              writes ? model->races->feeder : NPU_NONE);
        trail_settle(t);
    }
}

/* Returns whether the bytes of `next` can become part of `use`. */
static bool continues(const memory_use *use, const memory_use *next, bool keeps_ops_apart)
{
    return use->end == next->end && use->kind == next->kind && use->is_vague == next->is_vague &&
           (use->op == next->op || !keeps_ops_apart) && next->bounds.low <= use->bounds.high &&
           use->bounds.low <= next->bounds.high;
}

/* A core or a controller reaches the bytes all at once. */
static void note_bytes(npu_model *model, actor *a, int32_t buffer, memory_use next)
{
    const bool changes = next.kind == NPU_ACCESS_WRITE || next.kind == NPU_ACCESS_EITHER;
    trail *t = trail_of(model, a, buffer, false, changes);
    if (t == NULL) {
        return;
    }
    const pattern bytes = {.address = next.bounds.low,
                           .width = (uint32_t)(next.bounds.high - next.bounds.low),
                           .length = 1};
    next.pattern = bytes;
    next.end = clock_next_position(a);
    next.start = next.end - 1;
    if (trail_add(model, t, &next) == NULL) {
        return;
    }
    memory_use *use = trail_latest(t);
    const bool is_small = t->place.high - t->place.low <= PARAMETER_BYTES;
    const bool joins = t->count > 1 && continues(use - 1, use, is_small || a->kind != NPU_IS_CORE);
    use->has_raced = t->count > 1 && use[-1].has_raced && use[-1].end == use->end;
    check(model, t, (section){&bytes, 0, 1}, NPU_NONE);
    if (joins) {
        memory_use *joined = &t->uses[--t->count - 1];
        joined->bounds = interval_around(joined->bounds, use->bounds);
        joined->reach = use->reach;
        joined->has_raced = use->has_raced;
        joined->pattern.address = joined->bounds.low;
        joined->pattern.width = (uint32_t)(joined->bounds.high - joined->bounds.low);
    }
    trail_settle(t);
}

static void note_touch(npu_model *model, actor *a, const core_access *access)
{
    static const npu_access_kind kinds[] = {[READS] = NPU_ACCESS_READ,
                                            [WRITES] = NPU_ACCESS_WRITE,
                                            [READS_OR_WRITES] = NPU_ACCESS_EITHER,
                                            [REWRITES] = NPU_ACCESS_SAME_VALUE};
    const region *buffer = &model->array->buffers[access->buffer];
    const uint64_t low = buffer->address + access->offset;
    const interval bytes = {low, low + access->bytes};
    if (buffer->tile != NULL && access->bytes > 0) {
        const bool is_first = access->kind == REWRITES && !written_any(model, buffer->tile, bytes);
        note_bytes(model, a, access->buffer,
                   (memory_use){.bounds = bytes,
                                .op = access->pc,
                                .kind = kinds[is_first ? WRITES : access->kind],
                                .is_vague = access->is_vague,
                                .is_speculative = access->is_speculative});
    }
}

static void note_word(npu_model *model, tile *t, uint32_t offset, npu_access_kind kind)
{
    const int32_t buffer = tile_buffer_at(model, t, offset);
    if (buffer != NPU_NONE) {
        note_bytes(model, model->controller, buffer,
                   (memory_use){.bounds = {offset, offset + 4}, .op = model->op, .kind = kind});
    }
}

static void note_store(npu_model *model, tile *t, uint32_t offset, uint32_t value)
{
    const interval word = {offset, offset + 4};
    /* The model has zeros where nothing has written, and hardware may have anything. */
    const bool is_same = *word_at(t, offset) == value && !unknowns_in_tile(t, offset, 4) &&
                         (value != 0 || written_any(model, t, word)) &&
                         !carry_is_inherited(model, t, offset);
    note_word(model, t, offset, is_same ? NPU_ACCESS_SAME_VALUE : NPU_ACCESS_WRITE);
}

/* The host may choose another value for each dispatch. */
static void note_store_from_host(npu_model *model, tile *t, uint32_t offset)
{
    note_word(model, t, offset, NPU_ACCESS_WRITE);
}

static void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    (void)value;
    (void)mask;
    model->races->has_polled_memory |= register_at(model, address).kind == MEMORY;
}

static void note_run(npu_model *model, const npu_run_config *config)
{
    (void)config;
    for (size_t id = 0; id < model->actor_count; id++) {
        const actor *a = model->actors[id];
        for (trail *t = a->notes.trails; t != NULL; t = t->next) {
            for (size_t k = 0; k < t->rival_count; k++) {
                t->rivals[k].reported.buffer = NPU_NONE;
            }
            if (t->unwritten != NULL) {
                t->unwritten->op = op_aged(t->unwritten->op);
            }
            for (size_t k = 0; a->kind != NPU_IS_CORE && k < t->count; k++) {
                t->uses[k].op = op_aged(t->uses[k].op);
            }
        }
    }
}

/* A new image stops all that runs in the tiles. */
static void note_unloading(npu_model *model, bool keeps_memory)
{
    if (keeps_memory) {
        written_bequeath(model);
    }
    trails_forget(model, keeps_memory);
}

void races_forget(npu_model *model)
{
    trails_forget(model, false);
    memory_free(model->races->legacies);
    *model->races = (struct races){0};
}

static void add_memory(digest *d, const tile *t, int32_t host_buffer)
{
    digest_add(d, t != NULL ? tile_address(t) : (uint64_t)host_buffer);
}

void races_digest(npu_model *model, digest *d)
{
    for (size_t id = 0; id < model->actor_count; id++) {
        for (trail *t = model->actors[id]->notes.trails; t != NULL; t = t->next) {
            if (digest_wants_only_marks(d) && (t->count > 1 || t->tile == NULL)) {
                trail_shorten(model, t);
            }
            for (size_t k = 0; k < t->count; k++) {
                const memory_use *use = &t->uses[k];
                digest_begin(d, "access");
                add_memory(d, t->tile, t->buffer);
                digest_bytes(d, &use->pattern, sizeof use->pattern);
                digest_add(d, 2 * (uint64_t)use->kind + use->is_vague);
                digest_add(d, t->unwritten != NULL);
                digest_actor(d, t->who);
                digest_mark(d, t->who, use->start + 1, use->end);
                digest_commit(d);
            }
        }
    }
    for (size_t k = 0; k < model->races->legacy_count; k++) {
        const legacy *old = &model->races->legacies[k];
        digest_begin(d, "legacy");
        add_memory(d, old->tile, NPU_NONE);
        digest_bytes(d, &old->bytes, sizeof old->bytes);
        digest_commit(d);
    }
}

const observer races_observer = {
    .starting_run = note_run,
    .unloading = note_unloading,
    .touched = note_touch,
    .taking = note_taking,
    .moved = note_move,
    .storing = note_store,
    .stored_from_host = note_store_from_host,
    .polled = note_poll,
};
