/* The tasks of each channel, and what the controller can know of them. */
#include <stdlib.h>

#include "order.h"

typedef struct {
    vector *seen; /* by the controller at the push, and by the channel once it has ended */
    uint64_t end;
    int64_t op;
    bool token;
} record;

struct history {
    record *tasks;
    size_t pushed, finished, learnt, next_token;
    struct {
        uint64_t end;
        int64_t op;
    } last_use[MAX_BDS];
};

void forget_history(channel *ch)
{
    for (size_t k = 0; ch->history != NULL && k < ch->history->pushed; k++) {
        drop(&ch->history->tasks[k].seen);
    }
    free(ch->history ? ch->history->tasks : NULL);
    free(ch->history);
    ch->history = NULL;
    ch->position = 0;
}

static uint32_t status_offset(const channel *ch)
{
    return ch->tile->layout->status[ch->direction] + 4 * ch->index;
}

static bool has_room(npu_model *model)
{
    const channel *ch = model->awaited;
    return ch->waiting < ch->tile->layout->depth[ch->direction];
}

static bool is_done_with_bd(npu_model *model)
{
    int64_t op;
    const channel *ch = model->awaited;
    return ((bds_ahead(ch, 0, &op) | bd_in_hand(ch)) >> model->current->poll.value & 1) == 0;
}

/* A fault that really happened would bring others that are only its effects. So the controller lets
 * the channel catch up, if that can, and learns nothing from it. */
static void let_catch_up(npu_model *model, channel *ch, bool (*is_over)(npu_model *), uint32_t bd)
{
    if (model->is_patient && model->op >= 0 && !is_endless(ch)) {
        model->awaited = ch;
        model->current->poll.address =
            (uint32_t)ch->tile->column << 25 | ch->tile->row << 20 | status_offset(ch);
        model->current->poll.mask = UINT32_MAX;
        model->current->poll.value = bd;
        model->current->actor.state = NPU_STATE_POLL;
        wait_for(model, is_over, model->dispatch.wait_limit);
        model->current->actor.state = NPU_STATE_IDLE;
    }
}

static void report(npu_model *model, npu_event_kind kind, channel *ch, int64_t a, int64_t op,
                   uint64_t end)
{
    if (model->is_patient && end > known(&model->current->actor, ch->actor.id)) {
        model->event_words = end - 1;
        raise_event(model, kind, &ch->actor, a, op, 0);
    }
}

void before_push(npu_model *model, channel *ch)
{
    const uint32_t depth = ch->tile->layout->depth[ch->direction];
    const history *h = ch->history;
    if (h != NULL && h->pushed > depth) {
        let_catch_up(model, ch, has_room, 0);
        const record *oldest = &h->tasks[h->pushed - depth - 1];
        report(model, NPU_EVENT_UNPROVEN_ROOM, ch, 0, oldest->op, oldest->end);
    }
}

void before_rewrite(npu_model *model, channel *ch, uint32_t id)
{
    if (ch->history != NULL) {
        let_catch_up(model, ch, is_done_with_bd, id);
        const uint64_t end = ch->history->last_use[id].end;
        report(model, NPU_EVENT_UNPROVEN_END, ch, id, ch->history->last_use[id].op, end);
    }
}

void note_push(npu_model *model, channel *ch, const task *t)
{
    if (model->follows_order && ch->history == NULL) {
        ch->history = allocate(model, 1, sizeof *ch->history);
    }
    history *h = ch->history;
    record *tasks = h ? with_room(model, h->tasks, h->pushed, sizeof *tasks) : NULL;
    if (tasks != NULL) {
        h->tasks = tasks;
        tasks[h->pushed++] = (record){stamp_of(&model->current->actor, 0).seen, 0, t->op, t->token};
    }
}

void note_task_start(npu_model *model, channel *ch)
{
    const history *h = ch->history;
    if (h != NULL && h->finished < h->pushed) {
        learn(model, &ch->actor, (stamp){h->tasks[h->finished].seen, NPU_NONE, 0});
    }
}

void note_descriptor_end(channel *ch)
{
    if (ch->history != NULL && ch->bd_id < MAX_BDS) {
        ch->history->last_use[ch->bd_id].end = ch->position;
        ch->history->last_use[ch->bd_id].op = ch->task.op;
    }
}

void note_task_end(channel *ch, bool sends_token)
{
    history *h = ch->history;
    if (h != NULL && h->finished < h->pushed) {
        record *r = &h->tasks[h->finished++];
        drop(&r->seen);
        r->seen = stamp_of(&ch->actor, 0).seen;
        r->end = ch->position;
        r->token &= sends_token;
    }
}

/* Whether words of the channel lie before a receiver that is not taking any. */
static bool is_unreceived(const channel *ch)
{
    bool is_so = false;
    for (size_t k = 0; k < ch->outlet.link_count; k++) {
        const inlet *in = ch->outlet.links[k].to;
        is_so |= in != NULL && in->count > 0 && in->reader->kind == NPU_IS_CHANNEL &&
                 ((const channel *)in->reader)->phase != MOVING;
    }
    return is_so;
}

/* The controller has seen that so many tasks have finished. */
static void learn_of(npu_model *model, channel *ch, size_t count)
{
    history *h = ch->history;
    count = MIN(count, h->finished);
    if (count > h->learnt) {
        const record *r = &h->tasks[count - 1];
        model->nondeterminism |= is_unreceived(ch) ? NPU_OPEN_BUFFERED : 0;
        learn(model, &model->current->actor, (stamp){r->seen, ch->actor.id, r->end});
    }
    for (; h->learnt < count; h->learnt++) {
        drop(&h->tasks[h->learnt].seen);
    }
}

void note_token_taken(npu_model *model, channel *ch)
{
    history *h = ch->history;
    while (h != NULL && h->next_token < h->finished && !h->tasks[h->next_token++].token) {
    }
    if (h != NULL) {
        learn_of(model, ch, h->next_token);
    }
}

void note_reset(npu_model *model, channel *ch)
{
    history *h = ch->history;
    if (h != NULL) {
        const bool is_sure =
            h->finished == h->pushed && ch->position <= known(&model->current->actor, ch->actor.id);
        model->nondeterminism |= is_sure ? 0 : NPU_OPEN_RESET;
        while (h->finished < h->pushed) {
            note_task_end(ch, false);
        }
        learn_of(model, ch, h->pushed);
    }
}

/* A poll proves what every word that ends it would, not what the word that it saw does. */
void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    channel *ch = channel_of_status(model, address);
    const lock *l = lock_of_register(model, address);
    if (l != NULL) {
        note_lock_seen(model, &model->current->actor, l);
    } else if (ch == NULL) {
        model->nondeterminism |= NPU_OPEN_MEMORY;
    } else if (value != 0 || (address & (TILE_BYTES - 1)) != status_offset(ch)) {
        model->nondeterminism |= NPU_OPEN_STATUS;
    } else {
        const uint32_t depth = ch->tile->layout->depth[ch->direction], may_be_set = ~mask;
        const uint32_t waiting = MIN(may_be_set >> QUEUE_SIZE_SHIFT & (2 * depth - 1), depth);
        note_drained(model, ch, may_be_set & CHANNEL_RUNNING ? waiting + 1 : 0);
    }
}

void note_drained(npu_model *model, channel *ch, size_t unfinished)
{
    if (ch != NULL && ch->history != NULL) {
        learn_of(model, ch, ch->history->pushed - MIN(ch->history->pushed, unfinished));
    }
}

int64_t op_at(const channel *ch, uint64_t position)
{
    const history *h = ch->history;
    size_t low = 0, high = h ? h->finished : 0;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        low = h->tasks[middle].end < position ? middle + 1 : low;
        high = h->tasks[middle].end < position ? high : middle;
    }
    return h != NULL && low < h->pushed ? h->tasks[low].op : NPU_NONE;
}

void describe_order(const npu_model *model, const channel *ch, npu_actor *out)
{
    out->position = ch->position;
    out->proven = known(&model->current->actor, ch->actor.id);
    out->proven_by = op_at(ch, out->proven);
}
