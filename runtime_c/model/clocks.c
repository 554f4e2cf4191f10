/* Vector clocks, and how streams and locks pass them on. */
#include <stdlib.h>
#include <string.h>

#include "order.h"

/* Some words of a stream, or units of a lock. The stamp is that of the last. */
typedef struct {
    stamp stamp;
    uint32_t count;
} batch;

/* In the order in which they will be taken. */
struct batches {
    size_t first, count, room, total;
    const actor *giver;
    batch items[];
};

stamp stamp_of(const actor *a, uint64_t words_ahead)
{
    const bool is_channel = a->kind == NPU_IS_CHANNEL;
    if (a->seen != NULL) {
        a->seen->holders++;
    }
    return (stamp){a->seen, is_channel ? a->id : NPU_NONE,
                   is_channel ? ((const channel *)a)->position + words_ahead : 0};
}

void drop(vector **v)
{
    if (*v != NULL && --(*v)->holders == 0) {
        free(*v);
    }
    *v = NULL;
}

static uint64_t entry(const vector *v, size_t id)
{
    return v != NULL && id < v->length ? v->at[id] : 0;
}

uint64_t known(const actor *a, int32_t id)
{
    return entry(a->seen, (size_t)id);
}

static void raise_entry(npu_model *model, actor *a, size_t id, uint64_t position)
{
    if (position <= entry(a->seen, id)) {
        return;
    }
    if (a->seen == NULL || a->seen->holders > 1 || id >= a->seen->length) {
        vector *own = allocate(model, 1, sizeof *own + model->actor_count * sizeof *own->at);
        if (own == NULL) {
            return;
        }
        *own = (vector){1, model->actor_count};
        if (a->seen != NULL) {
            memcpy(own->at, a->seen->at, a->seen->length * sizeof *own->at);
        }
        drop(&a->seen);
        a->seen = own;
    }
    a->seen->at[id] = position;
}

void learn(npu_model *model, actor *a, stamp s)
{
    for (size_t id = 0; s.seen != NULL && s.seen != a->seen && id < s.seen->length; id++) {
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
        batches *larger = allocate(model, 1, sizeof *list + room * sizeof(batch));
        if (larger == NULL) {
            drop(&new.stamp.seen);
            return;
        }
        if (list != NULL) {
            *larger = *list;
            memcpy(larger->items, list->items + list->first, count * sizeof(batch));
        }
        larger->first = 0, larger->room = room;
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

/* With no taker they are thrown away. */
static void take(npu_model *model, batches *list, actor *taker, size_t count, bool are_words)
{
    while (list != NULL && list->count > 0 && count > 0) {
        batch *b = &list->items[list->first];
        const uint32_t part = (uint32_t)MIN(count, b->count);
        b->count -= part, list->total -= part, count -= part;
        if (taker != NULL) {
            stamp s = b->stamp;
            s.position -= are_words && s.who != NPU_NONE ? b->count : 0;
            learn(model, taker, s);
        }
        if (b->count == 0) {
            drop(&b->stamp.seen);
            list->first++, list->count--;
        }
    }
}

void forget_batches(batches **list)
{
    take(NULL, *list, NULL, SIZE_MAX, false);
    free(*list);
    *list = NULL;
}

void note_sent(npu_model *model, inlet *in, const actor *sender, uint32_t count, bool is_header)
{
    if (model->follows_order) {
        const batch words = {stamp_of(sender, is_header ? 0 : count), count};
        append(model, &in->batches, sender, words, NPU_OPEN_MERGE);
    }
}

uint32_t words_of_one_sending(const inlet *in)
{
    const batches *list = in->batches;
    return list != NULL && list->count > 0 ? list->items[list->first].count : in->count;
}

void note_taken(npu_model *model, inlet *in, uint32_t count)
{
    if (in->batches != NULL && in->batches->count > 0) {
        model->feeder = in->batches->items[in->batches->first].stamp.who;
        model->fed_before = model->feeder == NPU_NONE ? 0 : known(in->reader, model->feeder);
        take(model, in->batches, in->reader, count, true);
    }
}

/* The n-th unit that is taken from a lock is the n-th that was given; its first ones come free. */
void note_lock(npu_model *model, actor *a, lock *l, int32_t change)
{
    if (!model->follows_order) {
        return;
    }
    if (change > 0) {
        append(model, &l->units, a, (batch){stamp_of(a, 0), (uint32_t)change}, NPU_OPEN_LOCK);
    } else if (l->units != NULL) {
        const size_t value = (size_t)l->value, free_units = value - MIN(value, l->units->total);
        take(model, l->units, a, (size_t)-change - MIN((size_t)-change, free_units), false);
    }
    l->has_changed = true;
    drop(&l->last_seen);
    const stamp last = stamp_of(a, 0);
    l->last_seen = last.seen, l->last_who = last.who, l->last_position = last.position;
}

void note_lock_wanted(npu_model *model, const actor *a, lock *l)
{
    model->nondeterminism |= l->last_taker != NULL && l->last_taker != a ? NPU_OPEN_LOCK : 0;
    l->last_taker = a;
}

/* Only the change that has brought the lock to a value is sure to precede a look at that. */
void note_lock_seen(npu_model *model, actor *a, const lock *l)
{
    if (model->follows_order) {
        model->nondeterminism |= NPU_OPEN_LOCK;
        learn(model, a,
              (stamp){l->last_seen, l->last_position ? l->last_who : NPU_NONE, l->last_position});
    }
}

void note_lock_set(npu_model *model, lock *l, int32_t value)
{
    if (model->follows_order && model->op >= 0) {
        model->nondeterminism |= l->has_changed || l->value > 0 ? NPU_OPEN_LOCK : 0;
        forget_batches(&l->units);
        note_lock(model, &model->current->actor, l, value);
    }
}

void forget_lock(lock *l)
{
    forget_batches(&l->units);
    drop(&l->last_seen);
}

void start_order(npu_model *model, npu_order order)
{
    model->follows_order = order != NPU_ORDER_IGNORED;
    model->is_patient = order == NPU_ORDER_PROVEN;
    model->nondeterminism = 0;
    forget_accesses(model);
    for (size_t k = 0; k < model->actor_count; k++) {
        drop(&model->actors[k]->seen);
        if (model->actors[k]->kind == NPU_IS_CHANNEL) {
            channel *ch = (channel *)model->actors[k];
            forget_history(ch);
            for (uint32_t n = 0; ch->phase != IDLE && n <= ch->waiting; n++) {
                note_push(model, ch, n == 0 ? &ch->task : &ch->queue[n - 1]);
            }
        }
    }
}

uint32_t npu_model_nondeterminism(const npu_model *model)
{
    return model->nondeterminism;
}
