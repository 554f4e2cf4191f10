#include "schedule.h"

enum { STEPS_PER_HEARTBEAT = 1 << 12 };
/* The random schedule does a thing once in so many steps. */
enum { STEPS_PER_PACE = 64, STEPS_PER_DOZE = 64, STARTS_PER_DOZE = 3 };
/* It draws the scale of a figure among so many powers of two. */
enum { PACE_SCALES = 6, CHUNK_SCALES = 6, DOZE_SCALES = 16, SETTLE_SCALES = 20 };

void *actor_new(npu_model *model, npu_actor_kind kind, size_t size, actor_step *step)
{
    const bool has_room = MAKE_ROOM(model, model->actors, model->actor_count) &&
                          MAKE_ROOM(model, model->scheduler->heap, model->actor_count);
    actor *a = has_room ? memory_allocate(model, 1, size) : NULL;
    if (a != NULL) {
        *a = (actor){
            .kind = kind, .id = (int32_t)model->actor_count, .column = NPU_NONE, .step = step};
        model->actors[model->actor_count++] = a;
    }
    return a;
}

void *actor_of(const npu_model *model, int32_t id, npu_actor_kind kind)
{
    const bool exists = id >= 0 && (size_t)id < model->actor_count;
    return exists && model->actors[id]->kind == kind ? model->actors[id] : NULL;
}

/* The generator is SplitMix64. */
uint32_t schedule_random(npu_model *model, uint32_t bound)
{
    uint64_t z = model->scheduler->random += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return (uint32_t)((z ^ z >> 31) % bound);
}

/* Under the random schedule, an actor keeps a pace for a while, and now and then dozes off. */
static uint64_t duration(npu_model *model, actor *a, npu_state state, uint64_t cycles)
{
    if (model->config.schedule != NPU_RANDOM) {
        return cycles;
    }
    if (a->slowness == 0 || schedule_random(model, STEPS_PER_PACE) == 0) {
        a->slowness = schedule_random(model, 2)
                          ? 1U
                          : (uint32_t)MOST_SLOWNESS >> schedule_random(model, PACE_SCALES);
    }
    cycles *= a->slowness;
    if (schedule_random(model, state == NPU_STATE_STARTING ? STARTS_PER_DOZE : STEPS_PER_DOZE) ==
        0) {
        cycles += schedule_random(model, 2U << schedule_random(model, DOZE_SCALES));
    }
    return cycles;
}

uint32_t schedule_chunk(npu_model *model)
{
    if (model->config.schedule != NPU_RANDOM) {
        return CHUNK_WORDS;
    }
    return 1 +
           schedule_random(model, (uint32_t)CHUNK_WORDS >> schedule_random(model, CHUNK_SCALES));
}

void npu_model_slow(npu_model *model, uint32_t column, uint32_t factor)
{
    if (column < MAX_COLUMNS && factor > 0) {
        model->scheduler->extra_slowness[column] = factor - 1;
    }
}

static bool precedes(const actor *a, const actor *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

static void enqueue(struct scheduler *s, actor *a)
{
    size_t at = s->count++;
    a->is_scheduled = true;
    a->order = s->enqueued++;
    for (; at > 0 && precedes(a, s->heap[(at - 1) / 2]); at = (at - 1) / 2) {
        s->heap[at] = s->heap[(at - 1) / 2];
    }
    s->heap[at] = a;
}

static actor *dequeue(struct scheduler *s)
{
    actor **heap = s->heap, *first = heap[0], *last = heap[--s->count];
    size_t at = 0;
    for (size_t child = 1; child < s->count; at = child, child = 2 * at + 1) {
        child += child + 1 < s->count && precedes(heap[child + 1], heap[child]);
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

void actor_block(actor *a, npu_state state, actor **list)
{
    leave_list(a);
    a->turns.awaited = NULL;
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

void actor_wake(npu_model *model, actor *a)
{
    leave_list(a);
    if (!a->is_scheduled) {
        NOTIFY(waking, model, a);
        a->time = MAX(a->time, model->now);
        enqueue(model->scheduler, a);
    }
}

void actor_wake_all(npu_model *model, actor **list)
{
    while (*list != NULL) {
        actor_wake(model, *list);
    }
}

void actor_work(npu_model *model, actor *a, npu_state state, uint64_t millicycles)
{
    const uint32_t extra = a->column == NPU_NONE ? 0 : model->scheduler->extra_slowness[a->column];
    const uint64_t total = millicycles * (1 + extra) + a->fraction;
    const uint64_t own_end = model->now + duration(model, a, state, total / MILLI);
    const uint64_t end = MAX(own_end, a->not_before);
    a->not_before = 0;
    a->fraction = (uint32_t)(total % MILLI);
    a->state = state;
    NOTIFY(spent, model, a, state, model->now, end);
    if (!a->is_scheduled) { /* It may have woken itself, and then acts again at once. */
        a->time = end;
        enqueue(model->scheduler, a);
    }
}

bool schedule_heartbeat(npu_model *model)
{
    if (++model->scheduler->steps % STEPS_PER_HEARTBEAT == 0) {
        event_raise(model, NPU_EVENT_HEARTBEAT, model->controller, 0, 0, 0);
    }
    return !model->is_stopped;
}

bool schedule_step(npu_model *model)
{
    actor *a = dequeue(model->scheduler);
    a->time = model->now = MAX(model->now, a->time);
    a->step(model, a);
    return schedule_heartbeat(model);
}

/* The time is left at that of the last step. */
bool schedule_run_until(npu_model *model, uint64_t end)
{
    if (model->config.schedule != NPU_LAZY) {
        while (!schedule_is_empty(model) && schedule_next_time(model) <= end &&
               schedule_step(model)) {
        }
    }
    return !model->is_stopped;
}

bool npu_model_settle(npu_model *model, uint64_t cycles)
{
    if (model->config.schedule == NPU_RANDOM) {
        cycles >>= schedule_random(model, SETTLE_SCALES);
    }
    return !model->is_stopped && schedule_run_until(model, model->now + cycles);
}

void actor_occupy(npu_model *model, actor *a, uint64_t cycles)
{
    a->time = model->now + duration(model, a, NPU_STATE_WORKING, cycles);
    NOTIFY(spent, model, a, NPU_STATE_WORKING, model->now, a->time);
}

void schedule_restart_clock(npu_model *model)
{
    struct scheduler *s = model->scheduler;
    const size_t scheduled = s->count;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        a->time -= MIN(a->time, model->now);
    }
    for (s->count = 0; s->count < scheduled;) {
        enqueue(s, s->heap[s->count]);
    }
    model->past += model->now;
    model->now = 0;
}

uint64_t npu_model_time(const npu_model *model)
{
    return model->now;
}
