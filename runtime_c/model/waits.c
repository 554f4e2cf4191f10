/* Who waits for whom. This tells a hang from slow progress, and explains it. */
#include "model.h"

/* Whether the descriptor in hand, or one ahead, passes the test. */
static bool will_run(npu_model *model, const channel *ch, const void *what,
                     bool (*test)(npu_model *, const channel *, const descriptor *, const void *))
{
    int64_t op;
    const uint64_t ahead = bds_ahead(ch, 0, &op);
    for (uint32_t id = 0; id < ch->tile->layout->bds; id++) {
        if (ahead >> id & 1) {
            const descriptor bd = decode_descriptor(ch->tile->layout, bd_words(ch->tile, id));
            if (test(model, ch, &bd, what)) {
                return true;
            }
        }
    }
    return bd_in_hand(ch) && test(model, ch, &ch->bd, what);
}

static bool bd_releases(npu_model *model, const channel *ch, const descriptor *bd, const void *l)
{
    return bd->release_value != 0 && lock_of(model, ch, bd->release_id) == l;
}

static bool bd_takes(npu_model *model, const channel *ch, const descriptor *bd, const void *l)
{
    return bd->acquires && bd->acquire_value < 0 && lock_of(model, ch, bd->acquire_id) == l;
}

/* One who waits for an exact value is also helped by those who take from the lock. */
static bool changes(npu_model *model, const actor *a, const lock *l, bool is_exact)
{
    const channel *ch = (const channel *)a;
    const core *c = (const core *)a;
    if (l->is_held) {
        return false;
    }
    if (a->kind == NPU_IS_CHANNEL && ch->tile->row == l->tile->row) {
        return will_run(model, ch, l, bd_releases) ||
               (is_exact && will_run(model, ch, l, bd_takes));
    }
    return a->kind == NPU_IS_CORE && (core_uses(c, l, NPU_OP_RELEASE) ||
                                      (is_exact && core_uses(c, l, NPU_OP_ACQUIRE_AT_LEAST)));
}

/* Without a header of the descriptor's own, the data may bring any. */
static bool bd_reaches(npu_model *model, const channel *ch, const descriptor *bd, const void *in)
{
    (void)model;
    for (size_t k = 0; k < ch->outlet.link_count; k++) {
        const link *l = &ch->outlet.links[k];
        if (l->to == in && (!bd->is_packet || l->packet_id == (int32_t)bd->packet_id)) {
            return true;
        }
    }
    return false;
}

static bool sends_to(const actor *a, const inlet *in)
{
    for (size_t k = 0; k < in->sender_count; k++) {
        if (in->senders[k] == a && (in->owner == NULL || in->owner->writer == a)) {
            return true;
        }
    }
    return false;
}

/* Whether a sender that has a route to the inlet only ever sends packets of other ids. */
static bool sends_elsewhere(npu_model *model, const actor *a, const inlet *in)
{
    const channel *ch = (const channel *)a;
    return a->kind == NPU_IS_CHANNEL && ch->outlet.is_switched && in->owner == NULL &&
           is_endless(ch) && !will_run(model, ch, in, bd_reaches);
}

static bool unblocks(const actor *helper, const outlet *out, npu_state state)
{
    if (out->blocker == NULL) {
        return false;
    }
    const outlet *owner = out->blocker->owner;
    return helper == (state == NPU_STATE_TURN && owner ? owner->writer : out->blocker->reader);
}

static bool is_short(const standin_input *input)
{
    return input->block_words == 0 || input->taken.count < input->block_words;
}

static bool helps_standin(const actor *helper, const standin *s)
{
    bool helps = false;
    for (uint32_t k = 0; s->actor.state == NPU_STATE_DATA && k < s->input_count; k++) {
        helps |= is_short(&s->inputs[k]) && sends_to(helper, &s->inputs[k].inlet);
    }
    for (uint32_t k = 0; s->actor.state == NPU_STATE_ROOM && k < s->output_count; k++) {
        const standin_output *output = &s->outputs[k];
        helps |= (output->counts || output->sent < output->pending.count) &&
                 unblocks(helper, &output->outlet, NPU_STATE_ROOM);
    }
    return helps;
}

/* Cores reach their neighbours' memory, and so do memtiles. */
static bool writes_near(const actor *a, int32_t column, uint32_t row)
{
    const bool receives = a->kind == NPU_IS_CHANNEL && ((const channel *)a)->direction == S2MM;
    if (!receives && a->kind != NPU_IS_CORE) {
        return false;
    }
    const tile *t = receives ? ((const channel *)a)->tile : ((const core *)a)->tile;
    const int32_t across = t->column - column, down = (int32_t)t->row - (int32_t)row;
    return t->row > 0 && across * across + down * down <= 4;
}

static bool helps_poll(npu_model *model, const actor *helper, uint32_t address)
{
    const channel *ch = channel_of_status(model, address);
    const lock *l = lock_of_register(model, address);
    if (ch != NULL) {
        return helper == &ch->actor;
    }
    if (l != NULL) {
        return changes(model, helper, l, true);
    }
    return writes_near(helper, (int32_t)bits(address, 31, 25), bits(address, 24, 20));
}

static bool could_help(npu_model *model, const actor *helper, const actor *a)
{
    const channel *ch = (const channel *)a;
    if (a->kind == NPU_IS_STANDIN) {
        return helps_standin(helper, (const standin *)a);
    }
    switch (a->state) {
    case NPU_STATE_TOKEN: return model->awaited != NULL && helper == &model->awaited->actor;
    case NPU_STATE_POLL: return helps_poll(model, helper, ((const controller *)a)->poll.address);
    case NPU_STATE_LOCK: return changes(model, helper, a->lock, a->wanted >= 0);
    case NPU_STATE_DATA:
        return sends_to(helper, &ch->inlet) && !sends_elsewhere(model, helper, &ch->inlet);
    case NPU_STATE_ROOM:
    case NPU_STATE_TURN: return unblocks(helper, &ch->outlet, a->state);
    case NPU_STATE_SPINNING: {
        const tile *t = a->kind == NPU_IS_CORE ? ((const core *)a)->tile : NULL;
        return t != NULL && writes_near(helper, t->column, t->row);
    }
    default: return false;
    }
}

bool npu_model_could_help(npu_model *model, int32_t helper, int32_t id)
{
    const actor *a = model->actors[id], *other = model->actors[helper];
    const bool last_did = a->state == NPU_STATE_LOCK && !a->lock->is_held &&
                          a->lock->last_releaser == other && other->kind != NPU_IS_CONTROLLER;
    return last_did || peer_could_help(model, other, a) || could_help(model, other, a);
}

/* Whether the channel that the controller watches cannot give what it wants, however it runs. */
static bool waits_in_vain(npu_model *model)
{
    if (model->current->actor.state == NPU_STATE_TOKEN) {
        return model->awaited == NULL || tokens_coming(model->awaited) == 0;
    }
    const channel *ch = channel_of_status(model, model->current->poll.address);
    if ((model->current->poll.value & ~model->current->poll.mask) != 0 ||
        is_plain_register(model, model->current->poll.address)) {
        return true;
    }
    if (ch == NULL || !is_endless(ch)) {
        return false;
    }
    const uint32_t depth = ch->tile->layout->depth[ch->direction];
    const uint32_t lasting = CHANNEL_RUNNING | (2 * depth - 1) << QUEUE_SIZE_SHIFT;
    return ((channel_status(ch) ^ model->current->poll.value) & model->current->poll.mask &
            lasting) != 0;
}

bool is_hopeless(npu_model *model)
{
    if (waits_in_vain(model)) {
        return true;
    }
    for (size_t k = 0; k < model->actor_count; k++) {
        model->actors[k]->is_reached = model->actors[k] == &model->current->actor;
    }
    /* Those who could help are threaded into a list as they are found. */
    actor *last = &model->current->actor;
    last->next_reached = NULL;
    for (const actor *a = last; a != NULL; a = a->next_reached) {
        for (size_t k = 0; k < model->actor_count; k++) {
            actor *helper = model->actors[k];
            if (!helper->is_reached && could_help(model, helper, a)) {
                if (helper->is_scheduled) {
                    return false;
                }
                helper->is_reached = true;
                helper->next_reached = NULL;
                last = last->next_reached = helper;
            }
        }
    }
    return true;
}

/* How far a shim reads ahead is known only roughly, so a run relies on it only where the wait would
 * not end otherwise, and a check never does. The words wait in the receiver's inlet, where those
 * for a second receiver would overtake them. */
static bool read_ahead(npu_model *model)
{
    const controller *c = model->current;
    channel *ch = c->actor.state == NPU_STATE_TOKEN  ? model->awaited
                  : c->actor.state == NPU_STATE_POLL ? channel_of_status(model, c->poll.address)
                                                     : NULL;
    if (model->is_open || model->is_patient || ch == NULL || !could_read_ahead(ch) ||
        ch->outlet.link_count != 1 || waits_in_vain(model)) {
        return false;
    }
    ch->outlet.reads_ahead = true;
    wake(model, &ch->actor);
    raise_event(model, NPU_EVENT_READ_AHEAD, &ch->actor, ch->bd.length - ch->moved, 0, 0);
    return true;
}

bool rescue(npu_model *model)
{
    bool has_helped = false;
    for (size_t k = 0; k < model->actor_count; k++) {
        channel *ch = (channel *)actor_of(model, (int32_t)k, NPU_IS_CHANNEL);
        if (ch != NULL && ch->is_delayed && ch->actor.state == NPU_STATE_STALLED) {
            npu_model_stall(model, ch->actor.id, UINT64_MAX);
            has_helped = true;
        } else if (ch != NULL && model->dispatch.is_partial && ch->actor.state == NPU_STATE_LOCK &&
                   !ch->actor.lock->is_foreign) {
            model->nondeterminism |= NPU_OPEN_FOREIGN;
            ch->actor.lock->is_foreign = has_helped = true;
            wake_all(model, &ch->actor.lock->waiters);
        }
    }
    return has_helped || read_ahead(model);
}

static void describe_channel(const channel *ch, npu_actor *out)
{
    out->column = ch->tile->column;
    out->row = (int32_t)ch->tile->row;
    out->direction = (int32_t)ch->direction;
    out->index = (int32_t)ch->index;
    out->state =
        ch->phase != IDLE && out->state == NPU_STATE_IDLE ? NPU_STATE_STARTING : out->state;
    out->value = ch->outlet.is_switched ? (int64_t)ch->outlet.packet_id : NPU_NONE;
    out->bd = (int32_t)ch->bd_id;
    out->buffer = ch->buffer;
    out->pushed_by = ch->task.op;
    out->token_by = ch->token_by;
    out->moved = bd_in_hand(ch) ? ch->moved : 0;
    out->length = bd_in_hand(ch) ? ch->bd.length : 0;
    out->waiting = ch->waiting;
    out->tokens = ch->tokens;
    out->tokens_coming = tokens_coming(ch);
    out->tokens_lost = ch->tokens_lost;
    out->is_endless = is_endless(ch);
    out->has_default = ch->has_default;
    out->has_overflowed = (ch->errors & QUEUE_OVERFLOWED) != 0;
    out->could_read_ahead = could_read_ahead(ch);
    out->tasks = ch->tasks;
    out->words = ch->words;
    out->peak_queue = ch->peak_queue;
    out->peak_tile_bds = ch->tile->peak_bds;
}

static void describe_standin(const standin *s, npu_actor *out)
{
    if (s->output_count > 0 && s->outputs->outlet.link_count > 0) {
        const inlet *in = s->outputs->outlet.links->to;
        out->words = s->outputs->sent - MIN(s->outputs->sent, in ? in->count : 0);
    }
    for (uint32_t k = s->input_count; k-- > 0;) {
        if (is_short(&s->inputs[k])) {
            out->index = (int32_t)k;
            out->moved = s->inputs[k].taken.count;
            out->length = s->inputs[k].block_words;
        }
    }
}

void npu_model_describe(npu_model *model, int32_t id, npu_actor *out)
{
    const actor *a = model->actors[id];
    *out = (npu_actor){.kind = a->kind, .state = a->state};
    if (a->state == NPU_STATE_LOCK) {
        out->lock.column = a->lock->tile->column;
        out->lock.row = (int32_t)a->lock->tile->row;
        out->lock.id = (int32_t)a->lock->id;
        out->lock.value = a->lock->value;
        out->lock.wanted = a->wanted;
        out->lock.held = a->lock->is_held;
    }
    if (a->kind == NPU_IS_CHANNEL) {
        describe_channel((const channel *)a, out);
        describe_order(model, (const channel *)a, out);
    } else if (a->kind == NPU_IS_STANDIN) {
        describe_standin((const standin *)a, out);
    } else if (a->kind == NPU_IS_CORE) {
        const core *c = (const core *)a;
        out->column = c->tile->column;
        out->row = (int32_t)c->tile->row;
        out->bd = (int32_t)c->pc;
    } else if (a->state == NPU_STATE_TOKEN) {
        out->value = model->awaited ? model->awaited->actor.id : NPU_NONE;
    } else {
        const controller *c = (const controller *)a;
        out->address = c->poll.address;
        out->mask = c->poll.mask;
        out->is_plain = is_plain_register(model, c->poll.address);
        out->value = c->poll.value;
    }
    if (a->kind == NPU_IS_CONTROLLER) {
        describe_peer(model, a, out);
    }
}

int32_t npu_model_actor_count(const npu_model *model)
{
    return (int32_t)model->actor_count;
}
