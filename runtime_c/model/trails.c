#include "trails.h"

#include "channel.h"
#include "clocks.h"

static bool are_rivals(const trail *a, const trail *b)
{
    return a->who != b->who && (a->changes || b->changes) && a->tile == b->tile &&
           (a->tile != NULL ? intervals_meet(a->place, b->place) : a->buffer == b->buffer);
}

static void add_rival(npu_model *model, trail *t, trail *other)
{
    if (MAKE_ROOM(model, t->rivals, t->rival_count)) {
        t->rivals[t->rival_count++] = (rival){other, {.buffer = NPU_NONE}};
    }
}

trail *trail_of(npu_model *model, actor *a, int32_t buffer, bool is_host, bool changes)
{
    trail *t = a->notes.trails;
    while (t != NULL && (t->buffer != buffer || t->changes != changes)) {
        t = t->next;
    }
    if (t != NULL || (t = memory_allocate(model, 1, sizeof *t)) == NULL) {
        return t;
    }
    const region *r = &(is_host ? model->array->host : model->array->buffers)[buffer];
    *t = (trail){.next = a->notes.trails,
                 .who = a->id,
                 .buffer = buffer,
                 .tile = r->tile,
                 .place = {r->address, r->address + r->bytes},
                 .changes = changes};
    a->notes.trails = t;
    for (size_t id = 0; id < model->actor_count; id++) {
        for (trail *other = model->actors[id]->notes.trails; other != NULL; other = other->next) {
            if (are_rivals(t, other)) {
                add_rival(model, t, other);
                add_rival(model, other, t);
            }
        }
    }
    return t;
}

/* Whatever races with the earlier of two equal accesses races with the later too. */
static bool repeats(const memory_use *a, const memory_use *b)
{
    return a->end - a->start == b->end - b->start && a->kind == b->kind &&
           a->is_vague == b->is_vague && memcmp(&a->pattern, &b->pattern, sizeof a->pattern) == 0;
}

void trail_settle(trail *t)
{
    memory_use *latest = trail_latest(t);
    if (t->count > 1 && repeats(latest - 1, latest)) {
        latest[-1] = *latest;
        t->count--;
    }
}

/* A task that is yet to be pushed will know what its controller does. */
static uint64_t known_to_all_shims(const npu_model *model, const trail *t)
{
    uint64_t known = clock_known_to_controllers(model, t->who);
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch != NULL && id != t->who && ch->tile->row == 0 && ch->phase != IDLE &&
            (t->changes || ch->direction == S2MM) &&
            (ch->buffer == t->buffer || chain_bds_ahead(ch) != 0)) {
            known = MIN(known, clock_known(&ch->actor, t->who));
        }
    }
    return known;
}

static size_t hash_of(const pattern *p)
{
    const uint64_t mixed = p->address ^ (uint64_t)p->length << 24 ^ (uint64_t)p->width << 44;
    return (size_t)(mixed * 0x9E3779B97F4A7C15U >> 32);
}

static void set_reach(trail *t, size_t k)
{
    memory_use *use = &t->uses[k];
    use->reach = k > 0 ? interval_around(use[-1].reach, use->bounds) : use->bounds;
}

void trail_shorten(npu_model *model, trail *t)
{
    const size_t slots = 2 * t->count + 1;
    const memory_use **table = memory_allocate(model, slots, sizeof *table);
    if (table == NULL) {
        return;
    }
    const uint64_t known = t->tile == NULL ? known_to_all_shims(model, t) : 0;
    size_t kept = t->count; /* Those that stay gather at the end. */
    for (size_t k = t->count; k-- > 0;) {
        const memory_use *use = &t->uses[k];
        size_t slot = hash_of(&use->pattern) % slots;
        while (table[slot] != NULL && !repeats(table[slot], use)) {
            slot = (slot + 1) % slots;
        }
        const bool is_going_on = use->end - use->start < use->pattern.length && k + 1 == t->count;
        if (table[slot] == NULL && (use->end > known || is_going_on)) {
            t->uses[--kept] = *use;
            table[slot] = &t->uses[kept];
        }
    }
    memory_free(table);
    t->count -= kept;
    for (size_t k = 0; k < t->count; k++) {
        t->uses[k] = t->uses[kept + k];
        set_reach(t, k);
    }
}

static bool make_room(npu_model *model, trail *t)
{
    if (t->count > 0) {
        trail_shorten(model, t);
    }
    if (2 * t->count >= t->room) {
        memory_use *larger = memory_allocate(model, 2 * t->room + 2, sizeof *larger);
        if (larger == NULL) {
            return false;
        }
        for (size_t k = 0; k < t->count; k++) {
            larger[k] = t->uses[k];
        }
        memory_free(t->uses);
        t->uses = larger;
        t->room = 2 * t->room + 2;
    }
    return true;
}

memory_use *trail_add(npu_model *model, trail *t, const memory_use *use)
{
    if (t->count == t->room && !make_room(model, t)) {
        return NULL;
    }
    memory_use *added = &t->uses[t->count];
    *added = *use;
    added->bounds = pattern_bounds(&use->pattern);
    set_reach(t, t->count++);
    return added;
}

void trails_forget(npu_model *model, bool keeps_host)
{
    for (size_t id = 0; id < model->actor_count; id++) {
        trail **first = &model->actors[id]->notes.trails;
        for (trail *t; (t = *first) != NULL && (t->tile != NULL || !keeps_host); memory_free(t)) {
            *first = t->next;
            memory_free(t->uses);
            memory_free(t->rivals);
            memory_free(t->unwritten);
        }
    }
}
