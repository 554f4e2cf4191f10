/* Shows the actors to the caller of the model. */
#include "barriers.h"
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "deadlock.h"
#include "digest.h"
#include "history.h"
#include "registers.h"
#include "standins.h"

/* Returns NULL unless the actor is a controller of the group that has run last. */
static const group_controller *in_group(const npu_model *model, const actor *a)
{
    const group_controller *c = (const group_controller *)a;
    const bool is_grouped = a->kind == NPU_IS_CONTROLLER && a->id != NPU_CONTROLLER;
    return is_grouped && c->id < group_size(model) ? c : NULL;
}

/* A controller helps those at a barrier that it has yet to reach, and its own idle channels. */
static bool controller_could_help(const npu_model *model, const actor *helper, const actor *a)
{
    const group_controller *other = in_group(model, helper), *c = in_group(model, a);
    const uint32_t columns = model->group->shape.columns;
    if (other != NULL && c != NULL && a->state == NPU_STATE_BARRIER) {
        return barrier_awaited(model, c) >> other->id & 1;
    }
    return other != NULL && a->kind == NPU_IS_CHANNEL && a->state == NPU_STATE_IDLE &&
           columns > 0 && (uint32_t)a->column / columns == other->id;
}

bool npu_model_could_help(npu_model *model, int32_t helper, int32_t id)
{
    const actor *a = model->actors[id], *other = model->actors[helper];
    const bool last_did = a->state == NPU_STATE_LOCK && !a->lock->is_held &&
                          a->lock->last_releaser == other && other->kind != NPU_IS_CONTROLLER;
    return last_did || controller_could_help(model, other, a) ||
           deadlock_could_help(model, other, a);
}

static bool is_spent(const actor *a)
{
    const channel *ch = (const channel *)a;
    if (a->kind == NPU_IS_CHANNEL) {
        return ch->phase == IDLE && ch->position > 0 && ch->task.op == NPU_NONE;
    }
    return a->kind == NPU_IS_CORE && a->state == NPU_STATE_IDLE && ((const core *)a)->code != NULL;
}

int32_t npu_model_find_spent(npu_model *model, int32_t id)
{
    for (size_t k = 0; k < model->actor_count; k++) {
        model->actors[k]->is_reached = model->actors[k]->id == id;
    }
    actor *last = model->actors[id];
    last->next_reached = NULL;
    for (const actor *a = last; a != NULL; a = a->next_reached) {
        if (is_spent(a)) {
            return a->id;
        }
        for (size_t k = 0; k < model->actor_count; k++) {
            actor *helper = model->actors[k];
            if (!helper->is_reached && npu_model_could_help(model, helper->id, a->id)) {
                helper->is_reached = true;
                helper->next_reached = NULL;
                last = last->next_reached = helper;
            }
        }
    }
    return NPU_NONE;
}

static void describe_controller(npu_model *model, const controller *self, npu_actor *out)
{
    const group_controller *c = in_group(model, &self->actor);
    if (out->state == NPU_STATE_TOKEN) {
        out->value = self->awaited ? self->awaited->actor.id : NPU_NONE;
    } else {
        out->address = self->poll.address;
        out->mask = self->poll.mask;
        out->value = self->poll.value;
        out->is_plain = register_at(model, self->poll.address).kind == PLAIN;
    }
    out->index =
        self->actor.id == NPU_CONTROLLER ? NPU_NONE : (int32_t)((const group_controller *)self)->id;
    if (c == NULL) {
        return;
    }
    out->column = (int32_t)(c->id * model->group->shape.columns);
    out->controller.is_retrying = c->expired.op != NPU_NONE && !c->has_ended;
    out->controller.op = out->controller.is_retrying ? c->expired.op : c->op;
    out->controller.status = c->status;
    out->controller.line = c->line;
    out->controller.spins = c->spins;
    out->controller.successes = c->successes;
    out->controller.expiries = c->expiries;
    out->controller.start = c->start;
    out->controller.end = c->has_ended ? c->actor.time : model->now;
    if (out->state == NPU_STATE_BARRIER) {
        out->controller.row = c->row;
        out->controller.phase = barrier_phase(c);
    }
}

static void describe_channel(const npu_model *model, const channel *ch, npu_actor *out)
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
    out->moved = chain_bd_in_hand(ch) ? ch->moved : 0;
    out->length = chain_bd_in_hand(ch) ? ch->bd.length : 0;
    out->waiting = ch->waiting;
    out->tokens = ch->tokens;
    out->tokens_coming = chain_tokens_coming(ch);
    out->tokens_lost = ch->tokens_lost;
    out->is_endless = chain_is_endless(ch);
    out->has_default = ch->has_default;
    out->has_overflowed = (ch->errors & QUEUE_OVERFLOWED) != 0;
    out->could_read_ahead = channel_could_read_ahead(ch);
    out->tasks = ch->tasks;
    out->words = ch->words;
    out->peak_queue = ch->peak_queue;
    out->peak_tile_bds = ch->tile->peak_bds;
    out->position = ch->position;
    out->has_token_route = channel_has_token_route(model, ch);
    out->waits_at_arbiter = ch->actor.state == NPU_STATE_TURN && ch->outlet.blocker != NULL &&
                            ch->outlet.blocker->reader == NULL;
    out->arriving = ch->inlet.count + ch->inlet.held;
    out->proven = clock_known(model->controller, ch->actor.id);
    out->proven_by = history_op_at(ch, out->proven);
}

static void describe_standin(const standin *s, npu_actor *out)
{
    if (s->output_count > 0 && s->outputs->outlet.link_count > 0) {
        const inlet *in = s->outputs->outlet.links->to;
        out->words = s->outputs->sent - MIN(s->outputs->sent, in ? in->count : 0);
    }
    for (uint32_t k = s->input_count; k-- > 0;) {
        if (words_missing(&s->inputs[k]) > 0) {
            out->index = (int32_t)k;
            out->moved = s->inputs[k].taken.count;
            out->length = s->inputs[k].block_words;
        }
    }
}

static void describe_core(const core *c, npu_actor *out)
{
    const core_streams *s = &c->streams;
    const outlet *way_out = &s->outlets[s->transfer.kind];
    out->column = c->tile->column;
    out->row = (int32_t)c->tile->row;
    out->bd = (int32_t)c->pc;
    out->index = (int32_t)s->transfer.kind;
    out->moved = s->moved;
    out->length = s->transfer.count;
    out->value = way_out->is_switched ? (int64_t)way_out->packet_id : NPU_NONE;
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
        describe_channel(model, (const channel *)a, out);
    } else if (a->kind == NPU_IS_STANDIN) {
        describe_standin((const standin *)a, out);
    } else if (a->kind == NPU_IS_CORE) {
        describe_core((const core *)a, out);
    } else {
        describe_controller(model, (const controller *)a, out);
    }
}

int32_t npu_model_actor_count(const npu_model *model)
{
    return (int32_t)model->actor_count;
}
