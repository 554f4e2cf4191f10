#include "clocks.h"

#include "channel.h"
#include "core.h"
#include "group.h"
#include "standins.h"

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
    batch items[];
} batches;

/* A lock keeps the latest change of each actor that has made one. */
typedef struct changes {
    struct changes *next;
    timestamp timestamp;
} changes;

static uint64_t time_of(const actor *a)
{
    const uint64_t words = a->kind == NPU_IS_CHANNEL ? ((const channel *)a)->position : 0;
    return MAX(a->notes.ticks, words << TICK_BITS);
}

moment clock_tick(actor *a)
{
    const uint64_t now = time_of(a), last_tick = now | ((1U << TICK_BITS) - 1);
    a->notes.ticks = a->kind == NPU_IS_CHANNEL ? MIN(now + 1, last_tick) : last_tick + 1;
    return (moment){a->id, a->notes.ticks};
}

uint64_t clock_next_position(const actor *a)
{
    return (time_of(a) >> TICK_BITS) + 1;
}

timestamp clock_timestamp(actor *a, uint64_t words_ahead)
{
    timestamp s = {a->notes.seen, a->id, time_of(a)};
    if (a->kind != NPU_IS_CHANNEL) {
        s.position = clock_tick(a).time;
    } else if (words_ahead > 0) {
        s.position = (((const channel *)a)->position + words_ahead) << TICK_BITS;
    }
    if (s.seen != NULL) {
        s.seen->holders++;
    }
    return s;
}

void clock_drop(vector_clock **v)
{
    if (*v != NULL && --(*v)->holders == 0) {
        memory_free(*v);
    }
    *v = NULL;
}

static uint64_t entry(const vector_clock *v, size_t id)
{
    return v != NULL && id < v->length ? v->at[id] : 0;
}

bool clock_follows(const actor *a, moment m)
{
    return m.who == a->id || m.time <= entry(a->notes.seen, (size_t)m.who);
}

uint64_t clock_time_known(const actor *a, int32_t id)
{
    return entry(a->notes.seen, (size_t)id);
}

uint64_t clock_known(const actor *a, int32_t id)
{
    return clock_time_known(a, id) >> TICK_BITS;
}

/* While a group runs, the first controller only waits for it. */
uint64_t clock_known_to_controllers(const npu_model *model, int32_t id)
{
    const bool is_group = model->controller->id != NPU_CONTROLLER;
    uint64_t known = clock_known(model->controller, id);
    for (uint32_t k = 0; is_group && k < group_size(model); k++) {
        known = MIN(known, clock_known(&model->group->controllers[k]->actor, id));
    }
    return known;
}

/* Returns the actor's clock in a state in which it may change, or NULL after a fatal event. */
static vector_clock *own_clock(npu_model *model, actor *a)
{
    const vector_clock *old = a->notes.seen;
    if (old == NULL || old->holders > 1 || old->length < model->actor_count) {
        vector_clock *own =
            memory_allocate(model, 1, sizeof *own + model->actor_count * sizeof *own->at);
        if (own == NULL) {
            return NULL;
        }
        *own = (vector_clock){1, model->actor_count};
        if (old != NULL) {
            memcpy(own->at, old->at, old->length * sizeof *own->at);
        }
        clock_drop(&a->notes.seen);
        a->notes.seen = own;
    }
    return a->notes.seen;
}

/* Whoever knows of a later time of the giver knows all that the giver knew at this one. */
void clock_learn(npu_model *model, actor *a, timestamp s)
{
    const bool is_old =
        s.who != NPU_NONE && (s.who == a->id || s.position < entry(a->notes.seen, (size_t)s.who));
    vector_clock *own = is_old ? NULL : own_clock(model, a);
    if (own == NULL) {
        return;
    }
    const size_t length = s.seen != NULL ? s.seen->length : 0;
    for (size_t id = 0; id < length; id++) {
        own->at[id] = MAX(own->at[id], s.seen->at[id]);
    }
    if (s.who != NPU_NONE) {
        own->at[s.who] = MAX(own->at[s.who], s.position);
    }
}

void clock_learn_from(npu_model *model, actor *a, actor *other)
{
    timestamp s = clock_timestamp(other, 0);
    clock_learn(model, a, s);
    clock_drop(&s.seen);
}

static void append(npu_model *model, batches **place, batch new)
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
        memory_free(list);
        list = *place = larger;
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
            if (are_words && model->actors[s.who]->kind == NPU_IS_CHANNEL) {
                s.position -= (uint64_t)b->count << TICK_BITS;
            }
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
    memory_free(*list);
    *list = NULL;
}

static void note_sending(npu_model *model, inlet *in, const actor *sender, uint32_t count,
                         bool is_header)
{
    const batch words = {clock_timestamp(model->actors[sender->id], is_header ? 0 : count), count};
    append(model, &in->notes.batches, words);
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

/* Returns the most words that can lie between the inlet's reader and its only sender, a channel. It
 * is 0 for other inlets, where no source gives a limit. */
static size_t most_buffered(const inlet *in)
{
    if (in->sender_count != 1 || in->senders[0]->kind != NPU_IS_CHANNEL ||
        in->reader->kind == NPU_IS_STANDIN) {
        return 0;
    }
    const uint32_t *words = in->capacity.words;
    const bool is_from_shim = ((const channel *)in->senders[0])->tile->row == 0;
    return MAX(words[NPU_BUFFERING_USUAL], words[NPU_BUFFERING_MOST]) +
           (is_from_shim ? NPU_READ_AHEAD_WORDS : 0U);
}

/* A receipt is dropped once the sender is sure to learn from a later one. */
static void note_taking(npu_model *model, inlet *in, uint32_t count)
{
    take(model, in->notes.batches, in->reader, count, true);
    const size_t most = most_buffered(in);
    if (most > 0) {
        append(model, &in->notes.receipts, (batch){clock_timestamp(in->reader, count), count});
        const size_t kept = in->notes.receipts != NULL ? in->notes.receipts->total : 0;
        take(model, in->notes.receipts, NULL, kept - MIN(kept, most + 1), true);
    }
}

/* All that a channel has sent has been taken, but for what its route can hold. */
static void note_descriptor_end(npu_model *model, channel *ch)
{
    for (size_t k = 0; k < ch->outlet.link_count; k++) {
        const inlet *in = ch->outlet.links[k].to;
        if (in != NULL && in->notes.receipts != NULL && in->notes.batches != NULL) {
            const size_t most = most_buffered(in);
            const size_t unsure = in->notes.receipts->total + in->notes.batches->total;
            take(model, in->notes.receipts, &ch->actor, most > 0 ? unsure - MIN(unsure, most) : 0,
                 true);
        }
    }
}

/* Returns what the reader has known of `id` when it took the word with `later` others behind it. If
 * it has yet to take that one, it will know no less than now. */
static uint64_t known_to_reader(const inlet *in, int32_t id, uint64_t later)
{
    const batches *list = in->notes.receipts;
    uint64_t behind = in->notes.batches->total;
    if (later < behind) {
        return id == in->reader->id ? clock_next_position(in->reader) - 1
                                    : clock_known(in->reader, id);
    }
    for (size_t k = list != NULL ? list->count : 0; k-- > 0;) {
        const batch *b = &list->items[list->first + k];
        if (later < behind + b->count) {
            const uint64_t short_by = in->reader->kind == NPU_IS_CHANNEL ? later - behind : 0;
            return id == b->timestamp.who ? (b->timestamp.position >> TICK_BITS) - short_by
                                          : entry(b->timestamp.seen, (size_t)id) >> TICK_BITS;
        }
        behind += b->count;
    }
    return 0;
}

uint64_t clock_known_at_word(const channel *ch, int32_t id, uint64_t later)
{
    uint64_t known = clock_known(&ch->actor, id);
    for (size_t k = 0; k < ch->outlet.link_count; k++) {
        const inlet *in = ch->outlet.links[k].is_active ? ch->outlet.links[k].to : NULL;
        if (in != NULL && in->notes.batches != NULL && most_buffered(in) > 0) {
            const uint64_t more = known_to_reader(in, id, later + most_buffered(in));
            known = MAX(known, more);
        }
    }
    return known;
}

/* Such an order needs a receiver that knows of the position, and a sender that the actor knows. */
typedef struct {
    const actor *follower;
    int32_t id;
    uint64_t position;
    bool has_start, has_end;
} hidden_order;

static void look_for_hidden_order(const inlet *in, hidden_order *order)
{
    const bool has_limit = most_buffered(in) > 0, is_used = in->notes.batches != NULL;
    for (size_t k = 0; is_used && k < in->sender_count; k++) {
        const actor *sender = in->senders[k];
        if (sender->kind == NPU_IS_STANDIN ||
            (has_limit && ((const channel *)sender)->outlet.link_count == 1)) {
            continue;
        }
        const uint64_t known = has_limit ? clock_known_at_word((const channel *)sender, order->id, 0)
                                         : clock_known(in->reader, order->id);
        order->has_start |= known >= order->position || (!has_limit && in->reader->id == order->id);
        order->has_end |=
            sender == order->follower || clock_time_known(order->follower, sender->id) > 0;
    }
}

bool clock_may_miss(const npu_model *model, const actor *a, int32_t id, uint64_t position)
{
    hidden_order order = {a, id, position, false, false};
    for (int32_t reader = 0; (size_t)reader < model->actor_count; reader++) {
        const channel *ch = actor_of(model, reader, NPU_IS_CHANNEL);
        const core *c = actor_of(model, reader, NPU_IS_CORE);
        if (ch != NULL) {
            look_for_hidden_order(&ch->inlet, &order);
        }
        for (uint32_t port = 0; c != NULL && port <= NPU_CASCADE; port++) {
            look_for_hidden_order(&c->streams.inlets[port], &order);
        }
    }
    return order.has_start && order.has_end;
}

static void forget_inlet(npu_model *model, inlet *in)
{
    forget_batches(model, &in->notes.batches);
    forget_batches(model, &in->notes.receipts);
}

static void note_change(npu_model *model, actor *a, lock *l)
{
    changes **own = &l->notes.changes;
    while (*own != NULL && (*own)->timestamp.who != a->id) {
        own = &(*own)->next;
    }
    if (*own != NULL || (*own = memory_allocate(model, 1, sizeof **own)) != NULL) {
        clock_drop(&(*own)->timestamp.seen);
        (*own)->timestamp = clock_timestamp(a, 0);
    }
}

/* The n-th unit that is taken from a lock is the n-th that was given; its first ones come free. */
static void move_units(npu_model *model, actor *a, lock *l, int32_t change)
{
    if (change > 0) {
        append(model, &l->notes.units, (batch){clock_timestamp(a, 0), (uint32_t)change});
    } else if (l->notes.units != NULL) {
        const size_t value = (size_t)l->value,
                     free_units = value - MIN(value, l->notes.units->total);
        take(model, l->notes.units, a, (size_t)-change - MIN((size_t)-change, free_units), false);
    }
}

/* A release of a negative value does not wait for the units, and so learns nothing from them. */
static void note_lock(npu_model *model, actor *a, lock *l, int32_t change, bool is_acquire)
{
    move_units(model, is_acquire || change > 0 ? a : NULL, l, change);
    if (change != 0) {
        note_change(model, a, l);
    }
}

/* A look follows all the changes that have made the value. An earlier look is another order. */
static void note_lock_seen(npu_model *model, actor *a, const lock *l)
{
    for (const changes *each = l->notes.changes; each != NULL; each = each->next) {
        clock_learn(model, a, each->timestamp);
    }
}

static void note_lock_set(npu_model *model, lock *l, int32_t value)
{
    if (model->op >= 0) {
        forget_batches(model, &l->notes.units);
        move_units(model, model->controller, l, value);
        if (value != l->value) {
            note_change(model, model->controller, l);
        }
    }
}

static void forget_lock(npu_model *model, lock *l)
{
    forget_batches(model, &l->notes.units);
    for (changes *first; (first = l->notes.changes) != NULL; memory_free(first)) {
        l->notes.changes = first->next;
        clock_drop(&first->timestamp.seen);
    }
}

/* `stays` has a row for each holder, and in it an entry for each actor. It may be NULL. */
static void thin(npu_model *model, vector_clock **clock, int32_t holder, const bool *stays)
{
    const vector_clock *old = *clock, *settled = model->actors[NPU_CONTROLLER]->notes.seen;
    if (old == NULL || model->actors[holder]->kind == NPU_IS_CONTROLLER) {
        return;
    }
    vector_clock *own = memory_allocate(model, 1, sizeof *own + old->length * sizeof *own->at);
    if (own == NULL) {
        return;
    }
    *own = (vector_clock){1, old->length};
    const bool *row = stays ? stays + (size_t)holder * model->actor_count : NULL;
    for (size_t id = 0; id < old->length; id++) {
        const bool is_settled = id == NPU_CONTROLLER || old->at[id] <= entry(settled, id);
        own->at[id] = is_settled && !(row != NULL && row[id]) ? 0 : old->at[id];
    }
    clock_drop(clock);
    *clock = own;
}

static void thin_batches(npu_model *model, batches *list, const bool *stays)
{
    for (size_t k = 0; list != NULL && k < list->count; k++) {
        timestamp *s = &list->items[list->first + k].timestamp;
        thin(model, &s->seen, s->who, stays);
    }
}

void clocks_thin(npu_model *model, const bool *stays)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        thin(model, &model->actors[id]->notes.seen, id, stays);
        thin_batches(model, ch ? ch->inlet.notes.batches : NULL, stays);
        thin_batches(model, ch ? ch->inlet.notes.receipts : NULL, NULL);
    }
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        for (const lock *l = t->locks; l < t->locks + MAX_LOCKS; l++) {
            thin_batches(model, l->notes.units, stays);
            for (changes *each = l->notes.changes; each != NULL; each = each->next) {
                thin(model, &each->timestamp.seen, each->timestamp.who, NULL);
            }
        }
    }
}

void timestamp_digest(digest *d, timestamp s)
{
    if (digest_wants_only_marks(d)) {
        return;
    }
    for (size_t id = 0; s.seen != NULL && id < s.seen->length; id++) {
        if (s.seen->at[id] > 0 && (int32_t)id != s.who) {
            digest_known(d, (int32_t)id, s.seen->at[id] >> TICK_BITS);
        }
    }
    if (s.position > 0) {
        digest_known(d, s.who, s.position >> TICK_BITS);
    }
}

static void words_digest(digest *d, const char *subject, const inlet *in, uint32_t port,
                         size_t place, const batch *b)
{
    digest_begin(d, subject);
    digest_actor(d, in->reader->id);
    digest_add(d, port);
    digest_add(d, place);
    timestamp_digest(d, b->timestamp);
}

/* An idle sender will learn all that the controller knows before it ends a descriptor. */
static bool is_news(const npu_model *model, const channel *sender, const batch *receipt)
{
    const moment m = {receipt->timestamp.who, receipt->timestamp.position};
    return !clock_follows(&sender->actor, m) &&
           !(sender->phase == IDLE && clock_follows(model->controller, m));
}

/* Receipts are numbered from the last, so that those which teach nothing leave no trace. */
static void inlet_digest(const npu_model *model, digest *d, const inlet *in, uint32_t port)
{
    const batches *list = in->notes.batches;
    for (size_t k = 0, words = 0; list != NULL && k < list->count; k++) {
        const batch *b = &list->items[list->first + k];
        words_digest(d, "words", in, port, words += b->count, b);
    }
    list = most_buffered(in) > 0 ? in->notes.receipts : NULL;
    for (size_t k = list != NULL ? list->count : 0, later = 0; k-- > 0;) {
        const batch *b = &list->items[list->first + k];
        if (is_news(model, (const channel *)in->senders[0], b)) {
            words_digest(d, "receipts", in, port, later, b);
        }
        later += b->count;
    }
}

/* Units are numbered from the last, since the free ones come first. */
static void lock_digest(digest *d, const lock *l)
{
    const batches *list = l->notes.units;
    size_t later = list != NULL ? list->total : 0;
    for (size_t k = 0; list != NULL && k < list->count; k++) {
        const batch *b = &list->items[list->first + k];
        digest_begin(d, "units");
        digest_lock(d, l);
        digest_add(d, later);
        digest_add(d, later -= b->count);
        timestamp_digest(d, b->timestamp);
    }
    for (const changes *each = l->notes.changes; each != NULL; each = each->next) {
        digest_begin(d, "change");
        digest_lock(d, l);
        digest_actor(d, each->timestamp.who);
        timestamp_digest(d, each->timestamp);
    }
}

void clocks_digest(npu_model *model, digest *d)
{
    if (digest_wants_only_marks(d)) {
        return;
    }
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const actor *a = model->actors[id];
        digest_begin(d, "clock");
        digest_actor(d, id);
        timestamp_digest(d, (timestamp){a->notes.seen, id, 0});
        if (a->kind == NPU_IS_CHANNEL) {
            inlet_digest(model, d, &((const channel *)a)->inlet, 0);
        }
        for (uint32_t port = 0; a->kind == NPU_IS_CORE && port <= NPU_CASCADE; port++) {
            const inlet *in = &((const core *)a)->streams.inlets[port];
            if (in->reader != NULL) {
                inlet_digest(model, d, in, port);
            }
        }
        for (uint32_t port = 0; standin_input_at(model, id, port) != NULL; port++) {
            inlet_digest(model, d, &standin_input_at(model, id, port)->inlet, port);
        }
    }
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        for (const lock *l = t->locks; l < t->locks + MAX_LOCKS; l++) {
            if (l->notes.units != NULL || l->notes.changes != NULL) {
                lock_digest(d, l);
            }
        }
    }
}

const observer clocks_observer = {
    .sending = note_sending,
    .receiving = note_receiving,
    .taking = note_taking,
    .descriptor_ended = note_descriptor_end,
    .clearing_inlet = forget_inlet,
    .lock_seen = note_lock_seen,
    .changing_lock = note_lock,
    .setting_lock = note_lock_set,
    .clearing_lock = forget_lock,
};
