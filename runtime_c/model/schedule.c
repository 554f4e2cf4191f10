/* Who moves when. Actors take turns in the order of their clocks; a blocked one costs nothing. */
#include <string.h>

#include "model.h"

enum { STEPS_PER_LOOK = 1 << 10, STEPS_PER_HEARTBEAT = 1 << 12, MOST_SLOWNESS = 64 };

/* SplitMix64. */
uint32_t random_below(npu_model *model, uint32_t bound)
{
    uint64_t z = model->random += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return (uint32_t)((z ^ z >> 31) % bound);
}

static void change_pace(npu_model *model, actor *a)
{
    a->slowness = random_below(model, 2) ? 1U : (uint32_t)MOST_SLOWNESS >> random_below(model, 6);
}

/* Under the random schedule, an actor keeps a pace for a while, and now and then dozes off. */
static uint64_t duration(npu_model *model, actor *a, npu_state state, uint64_t cycles)
{
    if (model->dispatch.schedule != NPU_RANDOM) {
        return cycles;
    }
    if (a->slowness == 0 || random_below(model, 64) == 0) {
        change_pace(model, a);
    }
    const bool dozes = random_below(model, state == NPU_STATE_STARTING ? 3 : 64) == 0;
    return cycles * a->slowness + (dozes ? random_below(model, 2U << random_below(model, 16)) : 0);
}

uint32_t chunk_limit(npu_model *model)
{
    if (model->dispatch.schedule != NPU_RANDOM) {
        return CHUNK_WORDS;
    }
    return 1 + random_below(model, (uint32_t)CHUNK_WORDS >> random_below(model, 6));
}

void npu_model_slow(npu_model *model, uint32_t column, uint32_t factor)
{
    if (column < MAX_COLUMNS && factor > 0) {
        model->extra_slowness[column] = factor - 1;
    }
}

static bool precedes(const actor *a, const actor *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void enqueue(npu_model *model, actor *a)
{
    size_t at = model->heap_count++;
    a->is_scheduled = true;
    a->order = model->orders++;
    for (; at > 0 && precedes(a, model->heap[(at - 1) / 2]); at = (at - 1) / 2) {
        model->heap[at] = model->heap[(at - 1) / 2];
    }
    model->heap[at] = a;
}

static actor *dequeue(npu_model *model)
{
    actor **heap = model->heap, *first = heap[0], *last = heap[--model->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < model->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < model->heap_count && precedes(heap[child + 1], heap[child]);
        if (precedes(last, heap[child])) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    first->is_scheduled = false;
    return first;
}

static void leave_list(actor *a)
{
    actor **place = a->list;
    if (place != NULL) {
        while (*place != a) {
            place = &(*place)->next;
        }
        *place = a->next;
        a->list = NULL;
    }
}

void block(actor *a, npu_state state, actor **list)
{
    leave_list(a);
    a->state = state;
    a->list = list;
    if (list != NULL) {
        while (*list != NULL) {
            list = &(*list)->next;
        }
        *list = a;
        a->next = NULL;
    }
}

void wake(npu_model *model, actor *a)
{
    leave_list(a);
    if (!a->is_scheduled) {
        record_span(model, a, a->state, a->time, model->now);
        if (a->state <= NPU_STATE_TURN && a->time < model->now) {
            a->blocked_cycles[a->state] += model->now - a->time;
        }
        a->time = MAX(a->time, model->now);
        enqueue(model, a);
    }
}

void wake_all(npu_model *model, actor **list)
{
    while (*list != NULL) {
        wake(model, *list);
    }
}

void work(npu_model *model, actor *a, npu_state state, uint64_t millicycles)
{
    const tile *t = a->kind == NPU_IS_CHANNEL ? ((channel *)a)->tile
                    : a->kind == NPU_IS_CORE  ? ((core *)a)->tile
                                              : NULL;
    const uint64_t total =
        millicycles * (t ? 1 + model->extra_slowness[t->column] : 1) + a->fraction;
    const uint64_t own_end = model->now + duration(model, a, state, total / MILLI);
    const uint64_t end = MAX(own_end, a->not_before);
    a->not_before = 0;
    a->fraction = (uint32_t)(total % MILLI);
    a->state = state;
    record_span(model, a, state, model->now, end);
    if (!a->is_scheduled) { /* It may have woken itself, and then acts again at once. */
        a->time = end;
        enqueue(model, a);
    }
}

bool beat(npu_model *model)
{
    if (++model->steps % STEPS_PER_HEARTBEAT == 0) {
        raise_event(model, NPU_EVENT_HEARTBEAT, &model->current->actor, 0, 0, 0);
    }
    return !model->is_stopped;
}

bool step_array(npu_model *model)
{
    actor *a = dequeue(model);
    a->time = model->now = MAX(model->now, a->time);
    a->step(model, a);
    return beat(model);
}

/* Returns with the time at `end`, or at the last step if the array has come to rest before. */
static bool run_until(npu_model *model, uint64_t end)
{
    if (model->dispatch.schedule != NPU_LAZY) {
        while (model->heap_count > 0 && model->heap[0]->time <= end && step_array(model)) {
        }
    }
    return !model->is_stopped;
}

bool npu_model_settle(npu_model *model, uint64_t cycles)
{
    if (model->dispatch.schedule == NPU_RANDOM) {
        cycles >>= random_below(model, 20);
    }
    return !model->is_stopped && run_until(model, model->now + cycles);
}

void occupy(npu_model *model, actor *a, uint64_t cycles)
{
    a->time = model->now + duration(model, a, NPU_STATE_WORKING, cycles);
    record_span(model, a, NPU_STATE_WORKING, model->now, a->time);
}

bool spend(npu_model *model, uint64_t cycles)
{
    actor *self = &model->current->actor;
    occupy(model, self, cycles);
    if (!beat(model) || !run_until(model, self->time)) {
        return false;
    }
    model->now = self->time;
    return true;
}

wait_end wait_for(npu_model *model, bool (*is_over)(npu_model *), uint64_t most_cycles)
{
    actor *self = &model->current->actor;
    const uint64_t start = self->time = model->now;
    wait_end end = IS_OVER;
    for (uint64_t steps = 1; !model->is_stopped && !is_over(model); steps++) {
        if (model->heap_count == 0 || (steps % STEPS_PER_LOOK == 0 && is_hopeless(model))) {
            if (rescue(model)) {
                continue;
            }
            end = IS_HOPELESS;
            break;
        }
        if (MAX(model->now, model->heap[0]->time) - start > most_cycles) {
            model->now = MAX(model->now, start + most_cycles);
            end = IS_LATE;
            break;
        }
        step_array(model);
    }
    record_span(model, self, self->state, start, model->now);
    self->time = model->now;
    return model->is_stopped ? IS_STOPPED : end;
}

bool await(npu_model *model, bool (*is_over)(npu_model *))
{
    const uint64_t scale = model->dispatch.schedule == NPU_RANDOM ? MOST_SLOWNESS : 1;
    const uint64_t limit = MIN(model->dispatch.wait_limit, UINT64_MAX / 2 / scale) * scale;
    switch (wait_for(model, is_over, limit)) {
    case IS_OVER: model->current->actor.state = NPU_STATE_IDLE; return true;
    case IS_HOPELESS:
        return raise_event(model, NPU_EVENT_DEADLOCK, &model->current->actor, 0, 0, 0);
    case IS_LATE: return raise_event(model, NPU_EVENT_TIME_LIMIT, &model->current->actor, 0, 0, 0);
    default: return false;
    }
}

static int64_t aged(int64_t op)
{
    return op >= 0 ? NPU_EARLIER : op;
}

static void begin_channel(channel *ch)
{
    ch->tasks = ch->words = 0;
    ch->peak_queue = ch->waiting;
    ch->tile->peak_bds = count_live_bds(ch->tile);
    ch->task.op = aged(ch->task.op);
    ch->token_by = aged(ch->token_by);
    for (uint32_t k = 0; k < ch->waiting; k++) {
        ch->queue[k].op = aged(ch->queue[k].op);
    }
}

void npu_model_start_run(npu_model *model, const npu_run_config *config)
{
    const npu_run_config last = model->dispatch;
    model->dispatch = *config;
    if (model->has_run) {
        model->dispatch.order = last.order;
        memcpy(model->dispatch.watched, last.watched, sizeof last.watched);
    } else {
        start_order(model, config->order);
    }
    model->has_run = true;
    model->random = config->seed;
    model->debug.count = 0;
    model->is_stopped = false;
    model->current->actor.state = NPU_STATE_IDLE;
    model->op = NPU_NONE;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        a->slowness = 0;
        memset(a->reported, 0, sizeof a->reported);
        if (a->kind == NPU_IS_CHANNEL) {
            begin_channel((channel *)a);
        }
        if (a->kind != NPU_IS_CONTROLLER) { /* The caller may have changed what it waits for. */
            wake(model, a);
        }
    }
}

void npu_model_restart_clock(npu_model *model)
{
    const size_t scheduled = model->heap_count;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        a->time -= MIN(a->time, model->now);
        a->span = 0;
    }
    for (model->heap_count = 0; model->heap_count < scheduled;) {
        enqueue(model, model->heap[model->heap_count]);
    }
    model->past += model->now;
    model->now = model->span_count = 0;
    model->lost_spans = false;
}

uint64_t npu_model_time(const npu_model *model)
{
    return model->now;
}
