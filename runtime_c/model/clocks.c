#include "clocks.h"

#include "channel.h"

/* A clock may be shared, and then never changes. NULL knows nothing. */
struct vector_clock {
    size_t holders, length;
    uint64_t at[];
};

/* A batch is some words of a stream, or units of a lock. The timestamp is that of the last. */
typedef struct {
    timestamp timestamp;
    uint32_t count;
} batch;

/* The batches stand in the order in which they will be taken. */
typedef struct batches {
    size_t first, count, room, total;
    const actor *giver;
    batch items[];
} batches;

timestamp clock_timestamp(const actor *a, uint64_t words_ahead)
{
    const bool is_channel = a->kind == NPU_IS_CHANNEL;
    if (a->notes.seen != NULL) {
        a->notes.seen->holders++;
    }
    return (timestamp){a->notes.seen, is_channel ? a->id : NPU_NONE,
                       is_channel ? ((const channel *)a)->position + words_ahead : 0};
}

void clock_drop(vector_clock **v)
{
    if (*v != NULL && --(*v)->holders == 0) {
        free(*v);
    }
    *v = NULL;
}

static uint64_t entry(const vector_clock *v, size_t id)
{
    return v != NULL && id < v->length ? v->at[id] : 0;
}

uint64_t clock_known(const actor *a, int32_t id)
{
    return entry(a->notes.seen, (size_t)id);
}

static void raise_entry(npu_model *model, actor *a, size_t id, uint64_t position)
{
    if (position <= entry(a->notes.seen, id)) {
        return;
    }
    if (a->notes.seen == NULL || a->notes.seen->holders > 1 || id >= a->notes.seen->length) {
        vector_clock *own =
            memory_allocate(model, 1, sizeof *own + model->actor_count * sizeof *own->at);
        if (own == NULL) {
            return;
        }
        *own = (vector_clock){1, model->actor_count};
        if (a->notes.seen != NULL) {
            memcpy(own->at, a->notes.seen->at, a->notes.seen->length * sizeof *own->at);
        }
        clock_drop(&a->notes.seen);
        a->notes.seen = own;
    }
    a->notes.seen->at[id] = position;
}

void clock_learn(npu_model *model, actor *a, timestamp s)
{
    for (size_t id = 0; s.seen != NULL && s.seen != a->notes.seen && id < s.seen->length; id++) {
        raise_entry(model, a, id, s.seen->at[id]);
    }
    if (s.who != NPU_NONE) {
        raise_entry(model, a, (size_t)s.who, s.position);
    }
}

static void append(npu_model *model, batches **place, const actor *giver, batch new,
                   npu_nondeterminism if_shared)
{
    batches *list = *place;
    if (list == NULL || list->first + list->count == list->room) {
        const size_t count = list ? list->count : 0, room = 2 * count + 4;
        batches *larger = memory_allocate(model, 1, sizeof *list + room * sizeof(batch));
        if (larger == NULL) {
            clock_drop(&new.timestamp.seen);
            return;
        }
        if (list != NULL) {
            *larger = *list;
            memcpy(larger->items, list->items + list->first, count * sizeof(batch));
        }
        larger->first = 0;
        larger->room = room;
        free(list);
        list = *place = larger;
    }
    if (giver->kind != NPU_IS_CONTROLLER) {
        model->nondeterminism |= list->giver != NULL && list->giver != giver ? if_shared : 0;
        list->giver = giver;
    }
    list->items[list->first + list->count++] = new;
    list->total += new.count;
}

/* With no taker the batches are thrown away. */
static void take(npu_model *model, batches *list, actor *taker, size_t count, bool are_words)
{
    while (list != NULL && list->count > 0 && count > 0) {
        batch *b = &list->items[list->first];
        const uint32_t part = (uint32_t)MIN(count, b->count);
        b->count -= part;
        list->total -= part;
        count -= part;
        if (taker != NULL) {
            timestamp s = b->timestamp;
            s.position -= are_words && s.who != NPU_NONE ? b->count : 0;
            clock_learn(model, taker, s);
        }
        if (b->count == 0) {
            clock_drop(&b->timestamp.seen);
            list->first++;
            list->count--;
        }
    }
}

static void forget_batches(npu_model *model, batches **list)
{
    take(model, *list, NULL, SIZE_MAX, false);
    free(*list);
    *list = NULL;
}

static void note_sending(npu_model *model, inlet *in, const actor *sender, uint32_t count,
                         bool is_header)
{
    const batch words = {clock_timestamp(sender, is_header ? 0 : count), count};
    append(model, &in->notes.batches, sender, words, NPU_OPEN_MERGE);
}

static const batch *next_batch(const inlet *in)
{
    const batches *list = in->notes.batches;
    return list != NULL && list->count > 0 ? &list->items[list->first] : NULL;
}

int32_t clock_next_sender(const inlet *in)
{
    return next_batch(in) ? next_batch(in)->timestamp.who : NPU_NONE;
}

/* A channel takes one batch at a time, so that all the words of a step have one sender. */
static void note_receiving(npu_model *model, channel *ch, uint32_t *count)
{
    (void)model;
    const batch *next = next_batch(&ch->inlet);
    *count = next ? MIN(*count, next->count) : *count;
}

static void note_taking(npu_model *model, inlet *in, uint32_t count)
{
    take(model, in->notes.batches, in->reader, count, true);
}

static void forget_inlet(npu_model *model, inlet *in)
{
    forget_batches(model, &in->notes.batches);
}

/* The n-th unit that is taken from a lock is the n-th that was given; its first ones come free. */
static void note_lock(npu_model *model, actor *a, lock *l, int32_t change)
{
    if (change > 0) {
        append(model, &l->notes.units, a, (batch){clock_timestamp(a, 0), (uint32_t)change},
               NPU_OPEN_LOCK);
    } else if (l->notes.units != NULL) {
        const size_t value = (size_t)l->value,
                     free_units = value - MIN(value, l->notes.units->total);
        take(model, l->notes.units, a, (size_t)-change - MIN((size_t)-change, free_units), false);
    }
    l->notes.has_changed = true;
    clock_drop(&l->notes.last_change.seen);
    l->notes.last_change = clock_timestamp(a, 0);
}

static void note_lock_wanted(npu_model *model, const actor *a, lock *l)
{
    model->nondeterminism |=
        l->notes.last_taker != NULL && l->notes.last_taker != a ? NPU_OPEN_LOCK : 0;
    l->notes.last_taker = a;
}

/* Only the change that has brought the lock to a value is sure to precede a look at that. */
static void note_lock_seen(npu_model *model, actor *a, const lock *l)
{
    model->nondeterminism |= NPU_OPEN_LOCK;
    clock_learn(model, a, l->notes.last_change);
}

static void note_lock_set(npu_model *model, lock *l, int32_t value)
{
    if (model->op >= 0) {
        model->nondeterminism |= l->notes.has_changed || l->value > 0 ? NPU_OPEN_LOCK : 0;
        forget_batches(model, &l->notes.units);
        note_lock(model, model->controller, l, value);
    }
}

static void forget_lock(npu_model *model, lock *l)
{
    forget_batches(model, &l->notes.units);
    clock_drop(&l->notes.last_change.seen);
}

const observer clocks_observer = {
    .sending = note_sending,
    .receiving = note_receiving,
    .taking = note_taking,
    .clearing_inlet = forget_inlet,
    .lock_wanted = note_lock_wanted,
    .lock_seen = note_lock_seen,
    .changing_lock = note_lock,
    .setting_lock = note_lock_set,
    .clearing_lock = forget_lock,
};
