/* The contests other than locks: receivers and arbiters that packets share, and stopped actors. */
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "registers.h"

/* These are bits of the control registers. */
enum { CORE_ENABLED = 1, RESET = 1 << 1, SHIM_PAUSES = 3 << 1 };

static bool may_end(npu_model *model, channel *ch)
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

static contest *arbiter_of(npu_model *model, const outlet *out, const crossing *at)
{
    const uint32_t index = (uint32_t)(at->arbiter - at->tile->arbiters);
    const int32_t name = name_at(at->tile, NPU_NAME_ARBITER, index);
    return at->packet_id == out->packet_id ? contest_open(model, name, false) : NULL;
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

/* The index counts the outlet's links, and then its crossings. */
static contest *contest_ahead(npu_model *model, const outlet *out, size_t k)
{
    return k < out->link_count ? merge_of(model, out, &out->links[k])
                               : arbiter_of(model, out, &out->crossings[k - out->link_count]);
}

/* The amount is 1 if the packet needs only room to end, and 0 if it may also wait for a lock or for
 * data, or for room at another receiver, or hold up those who have other receivers. */
static turn_facts packet_of(const npu_model *model, const outlet *out)
{
    const channel *ch = actor_of(model, out->writer->id, NPU_IS_CHANNEL);
    size_t receivers = 0;
    for (size_t k = 0; k < out->link_count; k++) {
        receivers += out->links[k].packet_id == (int32_t)out->packet_id;
    }
    const bool is_simple = ch != NULL && ch->bd.ends_packet && out->crossing_count == 0;
    return (turn_facts){NPU_TURN_PACKET, is_simple && receivers == 1, 0};
}

static bool may_begin_packet(npu_model *model, outlet *out)
{
    const channel *ch = actor_of(model, out->writer->id, NPU_IS_CHANNEL);
    model->scheduler->orders.has_headers_in_data |= ch != NULL && !ch->bd.is_packet;
    for (size_t k = 0; k < out->link_count + out->crossing_count; k++) {
        contest *c = contest_ahead(model, out, k);
        if (c != NULL) {
            turn_wish(model, out->writer, c, packet_of(model, out));
            if (!turn_ask(model, out->writer, c, packet_of(model, out))) {
                return false;
            }
        }
    }
    return true;
}

static void begin_packet(npu_model *model, outlet *out)
{
    for (size_t k = 0; k < out->link_count + out->crossing_count; k++) {
        contest *c = contest_ahead(model, out, k);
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
static void control(npu_model *model, tile *t, channel *ch, uint32_t offset, uint32_t value)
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

static const referee rules = {
    .may_end = may_end,
    .may_begin_packet = may_begin_packet,
    .begins_packet = begin_packet,
    .controls = control,
    .wants_lock = lock_turn_wish,
    .may_lock = lock_turn_ask,
    .locks = lock_turn_take,
};

void npu_model_choose(npu_model *model, const int32_t *numbers, size_t count)
{
    choices_begin(model, numbers, count);
    model->scheduler->orders.referee = &rules;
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
