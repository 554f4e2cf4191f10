#include "history.h"

#include "channel.h"
#include "clocks.h"
#include "controller.h"
#include "registers.h"

typedef struct {
    int64_t op;
    uint64_t waits; /* those that had ended by then */
} pusher;

typedef struct {
    timestamp timestamp; /* the controller's at the push, and the channel's once it has ended */
    uint64_t end;
    pusher by;
    bool token;
} record;

/* Tasks are counted from the design's start. Those before `first` are known to have ended. */
typedef struct history {
    record *tasks;
    size_t first, pushed, finished, learnt, next_token;
    size_t room;
    struct {
        uint64_t end;
        pusher by;
    } last_use[MAX_BDS];
} history;

static record *task_at(const history *h, size_t number)
{
    return &h->tasks[number - h->first];
}

void history_forget(channel *ch)
{
    history *h = ch->notes.history;
    if (h != NULL) {
        for (size_t k = h->first; k < h->pushed; k++) {
            clock_drop(&task_at(h, k)->timestamp.seen);
        }
        memory_free(h->tasks);
        memory_free(h);
        ch->notes.history = NULL;
    }
}

/* The last task that is known to have ended stays, for history_op_at(). */
static void drop_known_tasks(const npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    const uint64_t known = clock_known_to_controllers(model, ch->actor.id);
    size_t first = h->first;
    for (; first + 1 < h->finished && task_at(h, first + 1)->end <= known; first++) {
        if (task_at(h, first)->token && first >= h->next_token) {
            break;
        }
        clock_drop(&task_at(h, first)->timestamp.seen);
    }
    if (first > h->first) {
        memmove(h->tasks, task_at(h, first), (h->pushed - first) * sizeof *h->tasks);
        h->first = first;
        h->next_token = MAX(h->next_token, first);
    }
}

static bool make_room(npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    if (h->pushed - h->first < h->room) {
        return true;
    }
    drop_known_tasks(model, ch);
    const size_t count = h->pushed - h->first;
    if (2 * count >= h->room) {
        record *larger = memory_allocate(model, 2 * h->room + 8, sizeof *larger);
        if (larger == NULL) {
            return false;
        }
        for (size_t k = 0; k < count; k++) {
            larger[k] = h->tasks[k];
        }
        memory_free(h->tasks);
        h->tasks = larger;
        h->room = 2 * h->room + 8;
    }
    return true;
}

static uint32_t status_offset(const channel *ch)
{
    return ch->tile->layout->status[ch->direction] + 4 * ch->index;
}

static bool has_room(npu_model *model)
{
    const channel *ch = current(model)->awaited;
    return ch->waiting < ch->depth;
}

static bool is_done_with_bd(npu_model *model)
{
    const channel *ch = current(model)->awaited;
    return ((chain_bds_ahead(ch) | chain_bd_in_hand(ch)) >> current(model)->poll.value & 1) == 0;
}

/* A fault that really happened would bring others that are only its effects. So the controller lets
 * the channel catch up, if that can, and learns nothing from it. */
static void let_catch_up(npu_model *model, channel *ch, bool (*is_over)(npu_model *), uint32_t bd)
{
    if (model->order == NPU_ORDER_PROVEN && model->op >= 0 && !chain_is_endless(ch)) {
        current(model)->awaited = ch;
        current(model)->poll =
            (register_poll){tile_address(ch->tile) | status_offset(ch), UINT32_MAX, bd};
        model->controller->state = NPU_STATE_POLL;
        controller_wait(model, is_over, model->config.wait_limit);
        model->controller->state = NPU_STATE_IDLE;
    }
}

static uint64_t *waits_so_far(const npu_model *model)
{
    return &model->actors[NPU_CONTROLLER]->notes.waits;
}

static void report(npu_model *model, npu_event_kind kind, channel *ch, int64_t a, pusher by,
                   uint64_t end)
{
    if (model->order == NPU_ORDER_PROVEN && end > clock_known(model->controller, ch->actor.id)) {
        model->event_words = end - 1;
        event_raise(model, kind, &ch->actor, a, by.op, *waits_so_far(model) > by.waits);
    }
}

static void before_push(npu_model *model, channel *ch)
{
    const history *h = ch->notes.history;
    if (h != NULL && h->pushed - h->first > ch->depth) {
        let_catch_up(model, ch, has_room, 0);
        const record *oldest = task_at(h, h->pushed - ch->depth - 1);
        report(model, NPU_EVENT_UNPROVEN_ROOM, ch, 0, oldest->by, oldest->end);
    }
}

static void before_rewrite(npu_model *model, channel *ch, uint32_t id)
{
    const history *h = ch->notes.history;
    if (h != NULL) {
        if (ch->phase != IDLE) {
            let_catch_up(model, ch, is_done_with_bd, id);
        }
        report(model, NPU_EVENT_UNPROVEN_END, ch, id, h->last_use[id].by, h->last_use[id].end);
    }
}

static void note_push(npu_model *model, channel *ch, const task *t)
{
    if (ch->notes.history == NULL) {
        ch->notes.history = memory_allocate(model, 1, sizeof *ch->notes.history);
    }
    history *h = ch->notes.history;
    if (h != NULL && make_room(model, ch)) {
        const pusher by = {t->op, *waits_so_far(model)};
        *task_at(h, h->pushed++) = (record){clock_timestamp(model->controller, 0), 0, by, t->token};
    }
}

static record *running_task(const channel *ch)
{
    const history *h = ch->notes.history;
    return h != NULL && h->finished < h->pushed ? task_at(h, h->finished) : NULL;
}

static void note_task_start(npu_model *model, channel *ch)
{
    if (running_task(ch) != NULL) {
        clock_learn(model, &ch->actor, running_task(ch)->timestamp);
    }
}

static void note_descriptor_end(npu_model *model, channel *ch)
{
    (void)model;
    if (running_task(ch) != NULL && ch->bd_id < MAX_BDS) {
        ch->notes.history->last_use[ch->bd_id].end = ch->position;
        ch->notes.history->last_use[ch->bd_id].by = running_task(ch)->by;
    }
}

static void note_task_end(npu_model *model, channel *ch, bool sends_token)
{
    (void)model;
    record *r = running_task(ch);
    if (r != NULL) {
        ch->notes.history->finished++;
        clock_drop(&r->timestamp.seen);
        r->timestamp = clock_timestamp(&ch->actor, 0);
        r->end = ch->position;
        r->token &= sends_token;
    }
}

/* Returns whether words of the channel lie before a receiver that is not taking any. */
static bool is_unreceived(const channel *ch)
{
    bool is_so = false;
    for (size_t k = 0; k < ch->outlet.link_count; k++) {
        const inlet *in = ch->outlet.links[k].to;
        if (in != NULL && in->count > 0) {
            const channel *receiver = (const channel *)in->reader;
            is_so |= in->reader->kind == NPU_IS_CORE ||
                     (in->reader->kind == NPU_IS_CHANNEL && receiver->phase != MOVING);
        }
    }
    return is_so;
}

/* The controller has seen that so many tasks have finished. */
static void learn_of(npu_model *model, channel *ch, size_t count)
{
    history *h = ch->notes.history;
    count = MIN(count, h->finished);
    if (count > h->learnt) {
        model->nondeterminism |= is_unreceived(ch) ? NPU_OPEN_BUFFERED : 0;
        h->learnt = count;
    }
    if (count > h->first) {
        clock_learn(model, model->controller, task_at(h, count - 1)->timestamp);
    }
}

static void note_token_taken(npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    ++*waits_so_far(model);
    while (h != NULL && h->next_token < h->finished && !task_at(h, h->next_token++)->token) {
    }
    if (h != NULL) {
        learn_of(model, ch, h->next_token);
    }
}

static void note_reset(npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    if (h != NULL) {
        while (h->finished < h->pushed) {
            note_task_end(model, ch, false);
        }
        learn_of(model, ch, h->pushed);
    }
}

static void note_drained(npu_model *model, channel *ch, size_t unfinished)
{
    ++*waits_so_far(model);
    if (ch != NULL && ch->notes.history != NULL) {
        learn_of(model, ch, ch->notes.history->pushed - MIN(ch->notes.history->pushed, unfinished));
    }
}

/* A poll proves what every word that ends it would, not what the word that it saw does. */
static void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    channel *ch = register_shows(model, address);
    const lock *l = register_at(model, address).lock;
    ++*waits_so_far(model);
    if (l != NULL) {
        NOTIFY(lock_seen, model, model->controller, l);
    } else if (ch == NULL) {
        model->nondeterminism |= NPU_OPEN_MEMORY;
    } else if (value == 0 && (address & (TILE_BYTES - 1)) == status_offset(ch)) {
        const uint32_t depth = ch->depth, may_be_set = ~mask;
        const uint32_t waiting = MIN(may_be_set >> QUEUE_SIZE_SHIFT & (2 * depth - 1), depth);
        note_drained(model, ch, may_be_set & CHANNEL_RUNNING ? waiting + 1 : 0);
    }
}

int64_t history_op_at(const channel *ch, uint64_t position)
{
    const history *h = ch->notes.history;
    size_t low = h ? h->first : 0, high = h ? h->finished : 0;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (task_at(h, middle)->end < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return h != NULL && low < h->pushed ? task_at(h, low)->by.op : NPU_NONE;
}

static void note_run(npu_model *model, const npu_run_config *config)
{
    (void)config;
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        history *h = ch ? ch->notes.history : NULL;
        for (size_t k = h ? h->first : 0; h != NULL && k < h->pushed; k++) {
            task_at(h, k)->by.op = op_aged(task_at(h, k)->by.op);
        }
        for (size_t k = 0; h != NULL && k < MAX_BDS; k++) {
            h->last_use[k].by.op = op_aged(h->last_use[k].by.op);
        }
    }
}

static void begin_item(digest *d, const char *subject, const channel *ch, uint64_t number)
{
    digest_begin(d, subject);
    digest_actor(d, ch->actor.id);
    digest_add(d, number);
}

static void end_digest(digest *d, const channel *ch, uint64_t end)
{
    digest_mark(d, ch->actor.id, end, end);
    digest_commit(d);
}

/* A push or a poll asks only about the tasks that could fill the queue, and the one before them. */
static void channel_digest(npu_model *model, digest *d, const channel *ch)
{
    const history *h = ch->notes.history;
    const uint64_t known = clock_known(model->controller, ch->actor.id);
    for (uint32_t id = 0; id < MAX_BDS; id++) {
        if (h->last_use[id].end > known) {
            begin_item(d, "last use", ch, id);
            end_digest(d, ch, h->last_use[id].end);
        }
    }
    for (size_t k = h->first, tokens = 0; k < h->pushed; k++) {
        const record *r = task_at(h, k);
        const bool has_ended = k < h->finished;
        if (has_ended && r->token && k >= h->next_token && !digest_omits(d, NPU_OMIT_TOKENS)) {
            begin_item(d, "token", ch, tokens++);
            timestamp_digest(d, r->timestamp);
        }
        if (!has_ended || (r->end > known && h->pushed - k <= ch->depth + 2)) {
            begin_item(d, "task", ch, h->pushed - k);
            timestamp_digest(d, r->timestamp);
        }
        if (has_ended && r->end > known && h->pushed - k <= ch->depth + 1) {
            end_digest(d, ch, r->end);
        }
    }
}

void history_digest(npu_model *model, digest *d)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch != NULL && ch->notes.history != NULL) {
            channel_digest(model, d, ch);
        }
    }
}

const observer history_observer = {
    .starting_run = note_run,
    .pushing = before_push,
    .rewriting = before_rewrite,
    .pushed = note_push,
    .starting_task = note_task_start,
    .descriptor_ended = note_descriptor_end,
    .task_ended = note_task_end,
    .resetting = note_reset,
    .token_taken = note_token_taken,
    .polled = note_poll,
    .drained = note_drained,
};
