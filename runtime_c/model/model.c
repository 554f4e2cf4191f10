/* Puts the parts together: makes, connects, starts and clears a model, and chooses its observers.
 */
#include "bus.h"
#include "carry.h"
#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "counters.h"
#include "executor.h"
#include "group.h"
#include "history.h"
#include "leftovers.h"
#include "races.h"
#include "standins.h"
#include "timeline.h"
#include "unknowns.h"

enum { MOST_EXTRA_WORDS = 1 << 28, MOST_OBSERVERS = 12 };
/* By the manual, a route holds 8 words in each switch, less 2. */
enum { WORDS_PER_SWITCH = 8, WORDS_IN_ONE_SWITCH = 6 };

typedef struct {
    npu_model model;
    struct array array;
    struct scheduler scheduler;
    struct bus bus;
    struct executor executor;
    controller_group group;
    struct races races;
    struct timeline timeline;
    observer observers[MOST_OBSERVERS + 1];
} parts;

static const observer *const plain_observers[] = {&carry_observer, &leftovers_observer,
                                                  &counters_observer, &timeline_observer, NULL};
/* Races must see what a receiver knew before the clocks teach it more. */
static const observer *const order_observers[] = {&races_observer,    &clocks_observer,
                                                  &history_observer,  &carry_observer,
                                                  &leftovers_observer, &counters_observer,
                                                  &timeline_observer, &unknowns_observer, NULL};

_Static_assert(sizeof order_observers / sizeof *order_observers <= MOST_OBSERVERS + 1, "no room");

/* Most observers have few hooks. So that NOTIFY() need not look at the others, the gaps close. */
static void choose_observers(npu_model *model, const observer *const *list)
{
    void (*hook)(void);
    memset(model->observers, 0, (MOST_OBSERVERS + 1) * sizeof(observer));
    for (size_t offset = 0; offset < sizeof(observer); offset += sizeof hook) {
        observer *to = model->observers;
        for (const observer *const *each = list; *each != NULL; each++) {
            memcpy(&hook, (const char *)*each + offset, sizeof hook);
            if (hook != NULL) {
                memcpy((char *)to++ + offset, &hook, sizeof hook);
            }
        }
    }
}

npu_model *npu_model_new(const npu_device *device, npu_hook hook)
{
    const bool fits = device->columns <= MAX_COLUMNS && device->rows <= MAX_ROWS;
    parts *all = fits ? memory_new_model(sizeof *all) : NULL;
    if (all == NULL) {
        return NULL;
    }
    npu_model *model = &all->model;
    *model = (npu_model){.device = *device,
                         .hook = hook,
                         .op = NPU_NONE,
                         .observers = all->observers,
                         .heap = model->heap,
                         .array = &all->array,
                         .scheduler = &all->scheduler,
                         .bus = &all->bus,
                         .executor = &all->executor,
                         .group = &all->group,
                         .races = &all->races,
                         .timeline = &all->timeline};
    choose_observers(model, plain_observers);
    model->executor->image = NPU_NONE;
    for (uint32_t k = 0; k < NPU_HOST_BUFFERS; k++) {
        npu_model_map(model, k, NULL, 0);
    }
    model->controller = actor_new(model, NPU_IS_CONTROLLER, sizeof(controller), NULL);
    if (model->controller == NULL) {
        npu_model_delete(model);
        return NULL;
    }
    return model;
}

/* Returns NULL unless the actor is a core that is loaded, and the port one of its own. */
static core_streams *streams_at(const npu_model *model, int32_t id, uint32_t port)
{
    core *c = actor_of(model, id, NPU_IS_CORE);
    return c != NULL && c->code != NULL && port <= NPU_CASCADE ? &c->streams : NULL;
}

static outlet *outlet_at(const npu_model *model, int32_t id, uint32_t port)
{
    channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    core_streams *streams = streams_at(model, id, port);
    if (ch != NULL && ch->direction == MM2S) {
        return &ch->outlet;
    }
    return streams ? &streams->outlets[port] : (outlet *)standin_output_at(model, id, port);
}

static inlet *inlet_at(const npu_model *model, int32_t id, uint32_t port)
{
    channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    core_streams *streams = streams_at(model, id, port);
    if (ch != NULL && ch->direction == S2MM) {
        return &ch->inlet;
    }
    return streams ? &streams->inlets[port] : (inlet *)standin_input_at(model, id, port);
}

/* Returns NULL unless the actor is a channel or a core. */
static const tile *tile_of(const npu_model *model, int32_t id)
{
    const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    const core *c = actor_of(model, id, NPU_IS_CORE);
    return ch ? ch->tile : c ? c->tile : NULL;
}

/* The usual figure of a shim includes a little of what it reads ahead. */
static capacity capacity_of(const npu_model *model, const npu_flow *flow)
{
    const tile *from = tile_of(model, flow->from), *to = tile_of(model, flow->to);
    if (actor_of(model, flow->from, NPU_IS_CORE) != NULL && flow->from_port == NPU_CASCADE) {
        return fixed_capacity(CASCADE_VALUES * NPU_CASCADE_WORDS);
    }
    if (from == NULL || to == NULL || flow->is_standin) {
        return fixed_capacity(ROUTE_WORDS + flow->extra_words);
    }
    const int32_t hops = abs(from->column - to->column) + abs((int32_t)from->row - (int32_t)to->row);
    const uint32_t by_manual = WORDS_IN_ONE_SWITCH + WORDS_PER_SWITCH * (uint32_t)hops;
    const uint32_t measured = model->device.route_words;
    return (capacity){{[NPU_BUFFERING_USUAL] = from->row == 0 ? (uint32_t)ROUTE_WORDS : measured,
                       [NPU_BUFFERING_LEAST] = MIN(by_manual, measured),
                       [NPU_BUFFERING_MOST] = MAX(by_manual, measured)}};
}

/* What a shim holds has not reached the fork, so only a route lets one branch get ahead. The
 * fork may lie in the last switch. */
static void narrow_branches(const npu_model *model, const outlet *out, int32_t packet_id)
{
    size_t branches = 0;
    for (size_t k = 0; k < out->link_count; k++) {
        branches += out->links[k].packet_id == packet_id;
    }
    for (size_t k = 0; branches > 1 && k < out->link_count; k++) {
        inlet *in = out->links[k].packet_id == packet_id ? out->links[k].to : NULL;
        if (in != NULL && in->reader->kind != NPU_IS_STANDIN && in->ring == NULL) {
            uint32_t *words = in->capacity.words;
            words[NPU_BUFFERING_USUAL] = MIN(words[NPU_BUFFERING_USUAL], model->device.route_words);
            words[NPU_BUFFERING_LEAST] = WORDS_IN_ONE_SWITCH;
        }
    }
}

bool npu_model_connect(npu_model *model, const npu_flow *flow)
{
    outlet *out = outlet_at(model, flow->from, flow->from_port);
    inlet *in = inlet_at(model, flow->to, flow->to_port);
    if (out == NULL || (in == NULL && flow->to != NPU_NONE) ||
        flow->extra_words > MOST_EXTRA_WORDS) {
        return false;
    }
    if (!outlet_connect(model, out, in, flow, capacity_of(model, flow))) {
        return false;
    }
    if (out->writer->kind == NPU_IS_CHANNEL) {
        out->can_hold = !flow->is_standin && tile_of(model, flow->from)->row == 0;
        narrow_branches(model, out, flow->packet_id);
    }
    return true;
}

void npu_model_disconnect(npu_model *model, int32_t id)
{
    channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    if (ch != NULL && ch->outlet.held == 0) {
        outlet_disconnect(model, &ch->outlet);
    }
}

void npu_model_cross_arbiter(npu_model *model, int32_t sender, uint32_t packet_id, uint32_t column,
                             uint32_t row, uint32_t arbiter)
{
    outlet *out = outlet_at(model, sender, NPU_STREAM);
    tile *t = tile_at(model, column, row);
    if (t != NULL && t->arbiters == NULL) {
        t->arbiters = memory_allocate(model, ARBITERS, sizeof *t->arbiters);
    }
    if (out != NULL && t != NULL && t->arbiters != NULL && arbiter < ARBITERS) {
        outlet_cross(model, out, (crossing){&t->arbiters[arbiter], t, packet_id});
    }
}

/* The new observers hear of the tasks that the design itself has pushed. */
static void follow_order(npu_model *model, npu_order order)
{
    model->order = order;
    choose_observers(model, order == NPU_ORDER_IGNORED ? plain_observers : order_observers);
    model->nondeterminism = 0;
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        for (uint32_t k = 0; ch != NULL && ch->phase != IDLE && k <= ch->waiting; k++) {
            NOTIFY(pushed, model, ch, k == 0 ? &ch->task : &ch->queue[k - 1]);
        }
    }
}

static void forget_order(npu_model *model)
{
    races_forget(model);
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        clock_drop(&model->actors[id]->notes.seen);
        model->actors[id]->notes.ticks = 0;
        if (ch != NULL) {
            history_forget(ch);
            ch->position = 0;
        }
    }
    follow_order(model, NPU_ORDER_IGNORED);
    model->has_run = false;
}

uint32_t npu_model_nondeterminism(const npu_model *model)
{
    return model->nondeterminism;
}

void npu_model_start_run(npu_model *model, const npu_run_config *config)
{
    const npu_run_config first = model->has_run ? model->config : *config;
    model->config = *config;
    model->config.moves_data = first.moves_data;
    model->config.takes_long_steps = first.takes_long_steps && !first.moves_data;
    if (!model->has_run) {
        follow_order(model, config->order);
    }
    NOTIFY(starting_run, model, config);
    model->has_run = true;
    model->is_stopped = false;
    model->op = NPU_NONE;
    model->controller->state = NPU_STATE_IDLE;
    model->scheduler->random = config->seed;
    model->executor->debug.count = 0;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        a->slowness = 0;
        memset(a->reported, 0, sizeof a->reported);
        if (a->kind == NPU_IS_CHANNEL) {
            channel_start_run((channel *)a);
        }
        if (a->kind != NPU_IS_CONTROLLER) { /* The caller may have changed what it waits for. */
            actor_wake(model, a);
        }
    }
}

uint64_t npu_model_steps(const npu_model *model)
{
    return model->scheduler->steps;
}

void npu_model_restart_clock(npu_model *model)
{
    schedule_restart_clock(model);
    timeline_clear(model);
}

/* Cores and stand-ins never move again, unless their numbers go to new ones. */
static void clear_actor(npu_model *model, actor *a)
{
    switch (a->kind) {
    case NPU_IS_CHANNEL: channel_clear(model, (channel *)a); break;
    case NPU_IS_CORE: core_clear(model, (core *)a); break;
    case NPU_IS_STANDIN: standin_clear(model, (standin *)a); break;
    case NPU_IS_CONTROLLER: break;
    }
    actor_block(a, NPU_STATE_IDLE, NULL);
    a->time = model->now;
    a->not_before = a->fraction = 0;
    a->is_scheduled = a->notes.sends_unknown = false;
}

void npu_model_clear(npu_model *model, bool open, bool keeps_memory)
{
    NOTIFY(unloading, model, keeps_memory);
    for (size_t k = NPU_CONTROLLER + 1; k < model->actor_count; k++) {
        clear_actor(model, model->actors[k]);
    }
    tiles_clear(model, keeps_memory);
    group_clear(model);
    if (!keeps_memory) {
        forget_order(model);
        memset(model->executor->state_table, 0, sizeof model->executor->state_table);
    }
    model->scheduler->count = 0;
    model->op = model->executor->image = NPU_NONE;
    model->is_open = open;
    model->is_stopped = false;
}

void npu_model_delete(npu_model *model)
{
    memory_delete_model(model);
}
