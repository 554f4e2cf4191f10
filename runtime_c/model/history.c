#include "history.h"

#include "channel.h"
#include "clocks.h"
#include "controller.h"
#include "registers.h"

typedef struct {
    vector_clock *seen; /* by the controller at the push, and by the channel once it has ended */
    uint64_t end;
    int64_t op;
    bool token;
} record;

typedef struct history {
    record *tasks;
    size_t pushed, finished, learnt, next_token;
    struct {
        uint64_t end;
        int64_t op;
    } last_use[MAX_BDS];
} history;

void history_forget(channel *ch)
{
    for (size_t k = 0; ch->notes.history != NULL && k < ch->notes.history->pushed; k++) {
        clock_drop(&ch->notes.history->tasks[k].seen);
    }
    free(ch->notes.history ? ch->notes.history->tasks : NULL);
    free(ch->notes.history);
    ch->notes.history = NULL;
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

static void report(npu_model *model, npu_event_kind kind, channel *ch, int64_t a, int64_t op,
                   uint64_t end)
{
    if (model->order == NPU_ORDER_PROVEN && end > clock_known(model->controller, ch->actor.id)) {
        model->event_words = end - 1;
        event_raise(model, kind, &ch->actor, a, op, 0);
    }
}

static void before_push(npu_model *model, channel *ch)
{
    const history *h = ch->notes.history;
    if (h != NULL && h->pushed > ch->depth) {
        let_catch_up(model, ch, has_room, 0);
        const record *oldest = &h->tasks[h->pushed - ch->depth - 1];
        report(model, NPU_EVENT_UNPROVEN_ROOM, ch, 0, oldest->op, oldest->end);
    }
}

static void before_rewrite(npu_model *model, channel *ch, uint32_t id)
{
    if (ch->notes.history != NULL) {
        let_catch_up(model, ch, is_done_with_bd, id);
        const uint64_t end = ch->notes.history->last_use[id].end;
        report(model, NPU_EVENT_UNPROVEN_END, ch, id, ch->notes.history->last_use[id].op, end);
    }
}

static void note_push(npu_model *model, channel *ch, const task *t)
{
    if (ch->notes.history == NULL) {
        ch->notes.history = memory_allocate(model, 1, sizeof *ch->notes.history);
    }
    history *h = ch->notes.history;
    if (h != NULL && MAKE_ROOM(model, h->tasks, h->pushed)) {
        h->tasks[h->pushed++] =
            (record){clock_timestamp(model->controller, 0).seen, 0, t->op, t->token};
    }
}

static void note_task_start(npu_model *model, channel *ch)
{
    const history *h = ch->notes.history;
    if (h != NULL && h->finished < h->pushed) {
        clock_learn(model, &ch->actor, (timestamp){h->tasks[h->finished].seen, NPU_NONE, 0});
    }
}

static void note_descriptor_end(npu_model *model, channel *ch)
{
    (void)model;
    if (ch->notes.history != NULL && ch->bd_id < MAX_BDS) {
        ch->notes.history->last_use[ch->bd_id].end = ch->position;
        ch->notes.history->last_use[ch->bd_id].op = ch->task.op;
    }
}

static void note_task_end(npu_model *model, channel *ch, bool sends_token)
{
    (void)model;
    history *h = ch->notes.history;
    if (h != NULL && h->finished < h->pushed) {
        record *r = &h->tasks[h->finished++];
        clock_drop(&r->seen);
        r->seen = clock_timestamp(&ch->actor, 0).seen;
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
        const record *r = &h->tasks[count - 1];
        model->nondeterminism |= is_unreceived(ch) ? NPU_OPEN_BUFFERED : 0;
        clock_learn(model, model->controller, (timestamp){r->seen, ch->actor.id, r->end});
    }
    for (; h->learnt < count; h->learnt++) {
        clock_drop(&h->tasks[h->learnt].seen);
    }
}

static void note_token_taken(npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    while (h != NULL && h->next_token < h->finished && !h->tasks[h->next_token++].token) {
    }
    if (h != NULL) {
        learn_of(model, ch, h->next_token);
    }
}

static void note_reset(npu_model *model, channel *ch)
{
    history *h = ch->notes.history;
    if (h != NULL) {
        const bool is_sure = h->finished == h->pushed &&
                             ch->position <= clock_known(model->controller, ch->actor.id);
        model->nondeterminism |= is_sure ? 0 : NPU_OPEN_RESET;
        while (h->finished < h->pushed) {
            note_task_end(model, ch, false);
        }
        learn_of(model, ch, h->pushed);
    }
}

static void note_drained(npu_model *model, channel *ch, size_t unfinished)
{
    if (ch != NULL && ch->notes.history != NULL) {
        learn_of(model, ch, ch->notes.history->pushed - MIN(ch->notes.history->pushed, unfinished));
    }
}

/* A poll proves what every word that ends it would, not what the word that it saw does. */
static void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    channel *ch = register_shows(model, address);
    const lock *l = register_at(model, address).lock;
    if (l != NULL) {
        NOTIFY(lock_seen, model, model->controller, l);
    } else if (ch == NULL) {
        model->nondeterminism |= NPU_OPEN_MEMORY;
    } else if (value != 0 || (address & (TILE_BYTES - 1)) != status_offset(ch)) {
        model->nondeterminism |= NPU_OPEN_STATUS;
    } else {
        const uint32_t depth = ch->depth, may_be_set = ~mask;
        const uint32_t waiting = MIN(may_be_set >> QUEUE_SIZE_SHIFT & (2 * depth - 1), depth);
        note_drained(model, ch, may_be_set & CHANNEL_RUNNING ? waiting + 1 : 0);
    }
}

int64_t history_op_at(const channel *ch, uint64_t position)
{
    const history *h = ch->notes.history;
    size_t low = 0, high = h ? h->finished : 0;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (h->tasks[middle].end < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return h != NULL && low < h->pushed ? h->tasks[low].op : NPU_NONE;
}

const observer history_observer = {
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
