#include "digest.h"

#include "channel.h"
#include "core.h"
#include "group.h"
#include "standins.h"

/* A run of marked positions. */
typedef struct {
    uint64_t first, last;
    uint64_t earlier; /* the marked positions before it */
} mark;

typedef struct {
    uint64_t name;
    mark *marks;
    size_t mark_count;
} subject;

struct digest {
    npu_model *model;
    subject *actors;
    uint32_t omitted;
    bool wants_only_marks;
    npu_fingerprint item, total;
};

/* This is the finalizer of SplitMix64. */
uint64_t digest_mix(uint64_t hash, uint64_t value)
{
    uint64_t z = (hash ^ value) + 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

static npu_fingerprint extended(npu_fingerprint item, uint64_t value)
{
    const uint64_t low = digest_mix(item.low, value);
    return (npu_fingerprint){low, digest_mix(item.high + value, item.low)};
}

static void include(digest *d, npu_fingerprint item)
{
    item = extended(item, 0);
    d->total.low += item.low;
    d->total.high += item.high;
}

void digest_add(digest *d, uint64_t value)
{
    if (!d->wants_only_marks) {
        d->item = extended(d->item, value);
    }
}

void digest_bytes(digest *d, const void *bytes, size_t count)
{
    for (size_t at = 0; at < count && !d->wants_only_marks; at += sizeof(uint64_t)) {
        uint64_t value = 0;
        memcpy(&value, (const uint8_t *)bytes + at, MIN(count - at, sizeof value));
        digest_add(d, value);
    }
}

void digest_begin(digest *d, const char *name)
{
    d->item = (npu_fingerprint){0, 0};
    digest_bytes(d, name, MIN(strlen(name), sizeof(uint64_t)));
}

void digest_commit(digest *d)
{
    if (!d->wants_only_marks) {
        include(d, d->item);
    }
}

void digest_actor(digest *d, int32_t id)
{
    digest_add(d, id == NPU_NONE ? 0 : d->actors[id].name);
}

void digest_lock(digest *d, const lock *l)
{
    digest_add(d, l == NULL ? UINT64_MAX : tile_address(l->tile) | l->id);
}

bool digest_omits(const digest *d, npu_omission what)
{
    return (d->omitted & what) != 0;
}

bool digest_wants_only_marks(const digest *d)
{
    return d->wants_only_marks;
}

static uint64_t rank(const subject *s, uint64_t position)
{
    size_t low = 0, high = s->mark_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (s->marks[middle].first <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const mark *m = low > 0 ? &s->marks[low - 1] : NULL;
    return m ? m->earlier + MIN(position, m->last) - m->first + 1 : 0;
}

void digest_mark(digest *d, int32_t who, uint64_t first, uint64_t last)
{
    subject *s = &d->actors[who];
    if (!d->wants_only_marks) {
        digest_add(d, rank(s, first));
        digest_add(d, rank(s, last));
    } else if (first <= last && MAKE_ROOM(d->model, s->marks, s->mark_count)) {
        s->marks[s->mark_count++] = (mark){first, last, 0};
    }
}

void digest_known(digest *d, int32_t who, uint64_t position)
{
    const uint64_t reached =
        d->wants_only_marks || who == NPU_NONE ? 0 : rank(&d->actors[who], position);
    if (reached > 0) {
        include(d, extended(extended(d->item, d->actors[who].name), reached));
    }
}

static int by_first(const void *a, const void *b)
{
    const uint64_t x = ((const mark *)a)->first, y = ((const mark *)b)->first;
    return (x > y) - (x < y);
}

/* Sorts the marks, and joins those that overlap. */
static void settle_marks(subject *s)
{
    if (s->mark_count == 0) {
        return;
    }
    qsort(s->marks, s->mark_count, sizeof *s->marks, by_first);
    mark *last = s->marks;
    for (size_t k = 1; k < s->mark_count; k++) {
        const mark next = s->marks[k];
        if (next.first <= last->last) {
            last->last = MAX(last->last, next.last);
        } else {
            last[1] = (mark){next.first, next.last, last->earlier + last->last - last->first + 1};
            last++;
        }
    }
    s->mark_count = (size_t)(last - s->marks) + 1;
}

/* A stand-in is named after a channel that it serves. */
static const actor *served_by(const standin *s)
{
    if (s->input_count > 0 && s->inputs->inlet.sender_count > 0) {
        return s->inputs->inlet.senders[0];
    }
    const bool sends = s->output_count > 0 && s->outputs->outlet.link_count > 0;
    return sends ? s->outputs->outlet.links->to->reader : NULL;
}

/* An actor's number depends on what has run before, and its place does not. */
static uint64_t place_of(const actor *a)
{
    const channel *ch = (const channel *)a;
    switch (a->kind) {
    case NPU_IS_CHANNEL: return tile_address(ch->tile) | ch->direction << 8 | ch->index;
    case NPU_IS_CORE: return tile_address(((const core *)a)->tile);
    case NPU_IS_STANDIN: {
        const actor *served = served_by((const standin *)a);
        return served && served->kind == NPU_IS_CHANNEL ? place_of(served) : 0;
    }
    default: return a->id == NPU_CONTROLLER ? 0 : ((const group_controller *)a)->id + 1;
    }
}

npu_fingerprint digest_of(npu_model *model, digest_parts *parts, uint32_t omitted)
{
    digest d = {.model = model, .omitted = omitted, .wants_only_marks = true};
    d.actors = memory_allocate(model, model->actor_count, sizeof *d.actors);
    if (d.actors == NULL) {
        return d.total;
    }
    parts(model, &d, omitted);
    for (size_t id = 0; id < model->actor_count; id++) {
        const actor *a = model->actors[id];
        d.actors[id].name = (uint64_t)(a->kind + 1) << 32 | place_of(a);
        settle_marks(&d.actors[id]);
    }
    d.wants_only_marks = false;
    parts(model, &d, omitted);
    for (size_t id = 0; id < model->actor_count; id++) {
        memory_free(d.actors[id].marks);
    }
    memory_free(d.actors);
    return d.total;
}
