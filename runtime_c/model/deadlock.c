#include "deadlock.h"

#include "channel.h"
#include "controller.h"
#include "core_opaque.h"
#include "registers.h"
#include "standins.h"

/* Returns whether the descriptor in hand, or one ahead, passes the test. */
static bool will_run(npu_model *model, const channel *ch, const void *what,
                     bool (*test)(npu_model *, const channel *, const descriptor *, const void *))
{
    const uint64_t ahead = chain_bds_ahead(ch);
    for (uint32_t id = 0; id < ch->tile->layout->bds; id++) {
        if (ahead >> id & 1) {
            const descriptor bd = descriptor_decode(ch->tile->layout, bd_words(ch->tile, id));
            if (test(model, ch, &bd, what)) {
                return true;
            }
        }
    }
    return chain_bd_in_hand(ch) && test(model, ch, &ch->bd, what);
}

static bool bd_releases(npu_model *model, const channel *ch, const descriptor *bd, const void *l)
{
    return bd->release_value != 0 && channel_lock(model, ch, bd->release_id) == l;
}

static bool bd_takes(npu_model *model, const channel *ch, const descriptor *bd, const void *l)
{
    return bd->acquires && bd->acquire_value < 0 && channel_lock(model, ch, bd->acquire_id) == l;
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

/* Returns whether a sender that has a route to the inlet only ever sends packets of other ids. */
static bool sends_elsewhere(npu_model *model, const actor *a, const inlet *in)
{
    const channel *ch = (const channel *)a;
    return a->kind == NPU_IS_CHANNEL && ch->outlet.is_switched && in->owner == NULL &&
           chain_is_endless(ch) && !will_run(model, ch, in, bd_reaches);
}

static bool unblocks(const actor *helper, const outlet *out, npu_state state)
{
    if (out->blocker == NULL) {
        return false;
    }
    const outlet *owner = out->blocker->owner;
    return helper == (state == NPU_STATE_TURN && owner ? owner->writer : out->blocker->reader);
}

static bool helps_standin(const actor *helper, const standin *s)
{
    bool helps = false;
    for (uint32_t k = 0; s->actor.state == NPU_STATE_DATA && k < s->input_count; k++) {
        helps |= words_missing(&s->inputs[k]) > 0 && sends_to(helper, &s->inputs[k].inlet);
    }
    for (uint32_t k = 0; s->actor.state == NPU_STATE_ROOM && k < s->output_count; k++) {
        const standin_output *output = &s->outputs[k];
        helps |= has_output(output) && unblocks(helper, &output->outlet, NPU_STATE_ROOM);
    }
    return helps;
}

/* Cores reach their neighbours' memory, and so do memtiles. So a writer may be two tiles away. */
static bool writes_near(const actor *a, int32_t column, uint32_t row)
{
    const bool receives = a->kind == NPU_IS_CHANNEL && ((const channel *)a)->direction == S2MM;
    if (!receives && a->kind != NPU_IS_CORE) {
        return false;
    }
    const tile *t = receives ? ((const channel *)a)->tile : ((const core *)a)->tile;
    const int32_t across = t->column - column, down = (int32_t)t->row - (int32_t)row;
    return t->row > 0 && across * across + down * down <= 2 * 2;
}

static bool helps_poll(npu_model *model, const actor *helper, uint32_t address)
{
    const channel *ch = register_shows(model, address);
    const lock *l = register_at(model, address).lock;
    if (ch != NULL) {
        return helper == &ch->actor;
    }
    if (l != NULL) {
        return changes(model, helper, l, true);
    }
    return writes_near(helper, (int32_t)column_of(address), row_of(address));
}

/* These two are for a channel or a core. */
static const inlet *inlet_in_use(const actor *a)
{
    if (a->kind == NPU_IS_CHANNEL) {
        return &((const channel *)a)->inlet;
    }
    const core_streams *s = &((const core *)a)->streams;
    return &s->inlets[s->transfer.kind];
}

static const outlet *outlet_in_use(const actor *a)
{
    if (a->kind == NPU_IS_CHANNEL) {
        return &((const channel *)a)->outlet;
    }
    const core_streams *s = &((const core *)a)->streams;
    return &s->outlets[s->transfer.kind];
}

bool deadlock_could_help(npu_model *model, const actor *helper, const actor *a)
{
    if (a->kind == NPU_IS_STANDIN) {
        return helps_standin(helper, (const standin *)a);
    }
    if (a->kind == NPU_IS_CHANNEL) {
        const inlet *in = outlet_held_back_by(model, &((const channel *)a)->outlet);
        if (in != NULL && in->reader == helper) {
            return true;
        }
    }
    switch (a->state) {
    case NPU_STATE_TOKEN: return helper == (const actor *)((const controller *)a)->awaited;
    case NPU_STATE_POLL: return helps_poll(model, helper, ((const controller *)a)->poll.address);
    case NPU_STATE_LOCK: return changes(model, helper, a->lock, a->wanted >= 0);
    case NPU_STATE_DATA:
        return sends_to(helper, inlet_in_use(a)) &&
               !sends_elsewhere(model, helper, inlet_in_use(a));
    case NPU_STATE_ROOM:
    case NPU_STATE_TURN: return unblocks(helper, outlet_in_use(a), a->state);
    case NPU_STATE_SPINNING: {
        const tile *t = a->kind == NPU_IS_CORE ? ((const core *)a)->tile : NULL;
        return t != NULL && writes_near(helper, t->column, t->row);
    }
    default: return false;
    }
}

/* Returns whether what the controller watches cannot give what it wants, however the array runs. */
static bool waits_in_vain(npu_model *model)
{
    const controller *c = current(model);
    if (c->actor.state == NPU_STATE_TOKEN) {
        return c->awaited == NULL || chain_tokens_coming(c->awaited) == 0;
    }
    const channel *ch = register_shows(model, c->poll.address);
    if ((c->poll.value & ~c->poll.mask) != 0 || register_at(model, c->poll.address).kind == PLAIN) {
        return true;
    }
    if (ch == NULL || !chain_is_endless(ch)) {
        return false;
    }
    const uint32_t lasting = CHANNEL_RUNNING | (2 * ch->depth - 1) << QUEUE_SIZE_SHIFT;
    return ((channel_status(ch) ^ c->poll.value) & c->poll.mask & lasting) != 0;
}

bool controller_is_deadlocked(npu_model *model)
{
    if (waits_in_vain(model)) {
        return true;
    }
    for (size_t k = 0; k < model->actor_count; k++) {
        model->actors[k]->is_reached = model->actors[k] == model->controller;
    }
    /* Those who could help are threaded into a list as they are found. */
    actor *last = model->controller;
    last->next_reached = NULL;
    for (const actor *a = last; a != NULL; a = a->next_reached) {
        for (size_t k = 0; k < model->actor_count; k++) {
            actor *helper = model->actors[k];
            if (!helper->is_reached && deadlock_could_help(model, helper, a)) {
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
    const controller *c = current(model);
    channel *ch = c->actor.state == NPU_STATE_TOKEN  ? c->awaited
                  : c->actor.state == NPU_STATE_POLL ? register_shows(model, c->poll.address)
                                                     : NULL;
    if (model->is_open || model->order == NPU_ORDER_PROVEN || ch == NULL ||
        !channel_could_read_ahead(ch) || ch->outlet.link_count != 1 || waits_in_vain(model)) {
        return false;
    }
    ch->outlet.reads_ahead = true;
    actor_wake(model, &ch->actor);
    event_raise(model, NPU_EVENT_READ_AHEAD, &ch->actor, ch->bd.length - ch->moved, 0, 0);
    return true;
}

/* Those who hold the controller up get what an opaque core could give them. */
static bool trust_cores(npu_model *model)
{
    bool has_helped = false;
    if (!model->config.trusts_cores || waits_in_vain(model)) {
        return false;
    }
    controller_is_deadlocked(model);
    for (size_t k = 0; k < model->actor_count; k++) {
        const actor *a = model->actors[k];
        has_helped |= a->is_reached && a->state == NPU_STATE_LOCK && opaque_frees(model, a->lock);
    }
    return has_helped;
}

bool deadlock_resolve(npu_model *model)
{
    bool has_helped = false;
    for (size_t k = 0; k < model->actor_count; k++) {
        channel *ch = actor_of(model, (int32_t)k, NPU_IS_CHANNEL);
        if (ch != NULL && ch->is_delayed && ch->actor.state == NPU_STATE_STALLED) {
            npu_model_stall(model, ch->actor.id, UINT64_MAX);
            has_helped = true;
        } else if (ch != NULL && model->config.is_partial && ch->actor.state == NPU_STATE_LOCK &&
                   !ch->actor.lock->is_foreign) {
            model->nondeterminism |= NPU_OPEN_FOREIGN;
            ch->actor.lock->is_foreign = has_helped = true;
            actor_wake_all(model, &ch->actor.lock->waiters);
        }
    }
    return has_helped || trust_cores(model) || read_ahead(model);
}
