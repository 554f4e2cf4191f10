/* The contests other than locks: receivers at which packets merge, and actors that are stopped. */
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "group.h"
#include "registers.h"

enum { WEST_EDGE = 99 }; /* stands for column -1 in a name */
/* These are bits of the control registers. */
enum { CORE_ENABLED = 1, RESET = 1 << 1, SHIM_PAUSES = 3 << 1 };

int32_t name_at(const tile *t, npu_name_kind kind, uint32_t index)
{
    const int32_t column = t == NULL ? 0 : t->column < 0 ? WEST_EDGE : t->column;
    const int32_t row = t == NULL ? 0 : (int32_t)t->row;
    return ((column * 100 + row) * 10 + (int32_t)kind) * 100 + (int32_t)index;
}

int32_t name_of(const npu_model *model, const actor *a)
{
    if (a->kind == NPU_IS_CHANNEL) {
        const channel *ch = (const channel *)a;
        return name_at(ch->tile, ch->direction == S2MM ? NPU_NAME_S2MM : NPU_NAME_MM2S, ch->index);
    }
    if (a->kind == NPU_IS_CORE) {
        return name_at(((const core *)a)->tile, NPU_NAME_CORE, 0);
    }
    const bool is_in_group = a != model->actors[NPU_CONTROLLER];
    return name_at(NULL, NPU_NAME_CONTROLLER,
                   is_in_group ? ((const group_controller *)a)->id + 1 : 0);
}

contest *contest_of_actor(npu_model *model, actor *a, bool is_needed)
{
    if (is_needed) {
        a->turns.own = contest_open(model, name_of(model, a), true);
    } else if (!a->turns.knows_own) {
        a->turns.own = contest_find(model, name_of(model, a));
    }
    a->turns.knows_own = true;
    return a->turns.own;
}

bool orders_may_end(npu_model *model, channel *ch)
{
    actor *a = &ch->actor;
    contest *own = contest_of_actor(model, a, false);
    const bool ends_task = !ch->bd.has_next && ch->task.repeats == 0;
    const turn_facts step = {ends_task ? NPU_TURN_FINISH : NPU_TURN_STEP, 0, 0};
    if ((own != NULL && !turn_ask(model, a, own, step)) ||
        (ch->release != NULL && !lock_may_release(model, a, ch->release, ch->bd.release_value))) {
        return false;
    }
    turn_take(model, a, own, step);
    return true;
}

/* Returns the contest that the next packet meets on a link, or NULL. */
static contest *merge_of(npu_model *model, const outlet *out, const link *l)
{
    const inlet *in = l->packet_id == (int32_t)out->packet_id ? l->to : NULL;
    bool has_rival = false;
    for (size_t k = 0; in != NULL && k < in->sender_count; k++) {
        has_rival |= in->senders[k] != out->writer;
    }
    if (!has_rival) {
        return NULL;
    }
    const channel *ch = actor_of(model, in->reader->id, NPU_IS_CHANNEL);
    const core *c = actor_of(model, in->reader->id, NPU_IS_CORE);
    const int32_t name = ch ? name_at(ch->tile, NPU_NAME_MERGE, ch->index)
                         : c ? name_at(c->tile, NPU_NAME_CORE_MERGE, 0)
                             : name_at(NULL, NPU_NAME_CORE_MERGE, 0);
    return contest_open(model, name, false);
}

/* The amount is 1 if the packet needs only room to end, and 0 if it may also wait for a lock or for
 * data, or for room at another receiver. */
static turn_facts packet_of(const npu_model *model, const outlet *out)
{
    const channel *ch = actor_of(model, out->writer->id, NPU_IS_CHANNEL);
    size_t receivers = 0;
    for (size_t k = 0; k < out->link_count; k++) {
        receivers += out->links[k].packet_id == (int32_t)out->packet_id;
    }
    return (turn_facts){NPU_TURN_PACKET, ch != NULL && ch->bd.ends_packet && receivers == 1, 0};
}

bool orders_may_begin_packet(npu_model *model, outlet *out)
{
    const channel *ch = actor_of(model, out->writer->id, NPU_IS_CHANNEL);
    model->scheduler->orders.has_headers_in_data |= ch != NULL && !ch->bd.is_packet;
    for (size_t k = 0; k < out->link_count; k++) {
        contest *c = merge_of(model, out, &out->links[k]);
        if (c != NULL) {
            turn_wish(model, out->writer, c, packet_of(model, out));
            if (!turn_ask(model, out->writer, c, packet_of(model, out))) {
                return false;
            }
        }
    }
    return true;
}

void orders_begin_packet(npu_model *model, outlet *out)
{
    for (size_t k = 0; k < out->link_count; k++) {
        contest *c = merge_of(model, out, &out->links[k]);
        if (c != NULL) {
            turn_take(model, out->writer, c, packet_of(model, out));
        }
    }
}

static bool has_streams(const core *c)
{
    bool has_any = false;
    for (uint32_t kind = NPU_STREAM; kind <= NPU_CASCADE; kind++) {
        has_any |= c->streams.inlets[kind].sender_count + c->streams.outlets[kind].link_count > 0;
    }
    return has_any;
}

/* Returns the actor that the write would stop, or NULL. */
static actor *stopped_by(const tile *t, channel *ch, uint32_t offset, uint32_t value)
{
    if (ch != NULL) {
        return value & (t->layout->kind == SHIM ? SHIM_PAUSES : RESET) ? &ch->actor : NULL;
    }
    const bool runs = (value & (CORE_ENABLED | RESET)) == CORE_ENABLED;
    return t->core != NULL && offset == t->layout->core_control && !runs ? &t->core->actor : NULL;
}

/* A slow sequence stops the actor as late as it can. The search then holds back its last steps. */
void orders_control(npu_model *model, tile *t, channel *ch, uint32_t offset, uint32_t value)
{
    actor *a = stopped_by(t, ch, offset, value);
    if (a == NULL) {
        return;
    }
    const bool has_worked = ch == NULL || ch->phase != IDLE || ch->position > 0;
    contest *own = contest_of_actor(model, a, has_worked);
    const turn_facts stop = {NPU_TURN_STOP, 0, 0};
    if (has_worked) {
        orders_linger(model);
    }
    turn_await(model, own, stop);
    npu_search_notes *notes = &model->scheduler->orders.notes;
    const uint64_t known = clock_known(model->controller, a->id);
    if (notes->cut == NPU_NONE && (ch ? ch->position > known : has_streams(t->core))) {
        notes->cut = a->id;
        notes->cut_words = known;
    }
    turn_take(model, model->controller, has_worked ? own : NULL, stop);
}

/* A queue only drains, and an idle channel stays so. */
bool poll_lasts(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    const place p = register_at(model, address);
    if (p.kind != STATUS || value != 0) {
        return p.kind == PLAIN;
    }
    const uint32_t queue = (2 * p.channel->depth - 1) << QUEUE_SIZE_SHIFT, asked = mask & queue;
    const bool is_about_room = (mask & (CHANNEL_RUNNING - 1)) == 0 &&
                               (asked == 0 || (queue & ~asked) < (asked & (0U - asked)));
    const uint32_t current_bd = 0U - (queue + (1U << QUEUE_SIZE_SHIFT));
    return (mask & current_bd) == 0 && ((mask & CHANNEL_RUNNING) != 0 || is_about_room);
}
