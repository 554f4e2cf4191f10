/* Making and clearing a model, its tiles and its memory. */
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { REPORTS_PER_ACTOR = 32, REPORTS_IN_A_CHECK = 2048, HOST_ADDRESS_SHIFT = 40 };

bool raise_event(npu_model *model, npu_event_kind kind, actor *who, int64_t a, int64_t b, int64_t c)
{
    const bool is_request = kind < NPU_EVENT_PUSH_DROPPED, is_fatal = kind >= NPU_EVENT_DEADLOCK;
    if (model->is_stopped) {
        return false;
    }
    if (!is_request && !is_fatal) {
        const int most = model->is_patient ? REPORTS_IN_A_CHECK : REPORTS_PER_ACTOR;
        if (who->reported[kind] >= (kind == NPU_EVENT_PLAIN_REGISTER ? 1 : most)) {
            return true;
        }
        who->reported[kind]++;
    }
    const npu_event event = {kind, who->id, model->op, a, b, c, model->event_words};
    if (!model->hook(&event) || is_fatal) {
        model->is_stopped = true;
    }
    return !model->is_stopped;
}

static void *checked(npu_model *model, void *memory)
{
    if (memory == NULL) {
        raise_event(model, NPU_EVENT_OUT_OF_MEMORY, &model->current->actor, 0, 0, 0);
    }
    return memory;
}

void *allocate(npu_model *model, size_t count, size_t size)
{
    return checked(model, calloc(count ? count : 1, size));
}

void *with_room(npu_model *model, void *items, size_t count, size_t size)
{
    const bool is_full = (count & (count - 1)) == 0;
    return is_full ? checked(model, realloc(items, (count ? 2 * count : 1) * size)) : items;
}

bool add_actor(npu_model *model, actor *new, npu_actor_kind kind,
               void (*step)(npu_model *, actor *))
{
    actor **actors = with_room(model, model->actors, model->actor_count, sizeof *actors);
    model->actors = actors ? actors : model->actors;
    actor **heap = with_room(model, model->heap, model->actor_count, sizeof *heap);
    model->heap = heap ? heap : model->heap;
    if (actors == NULL || heap == NULL) {
        return false;
    }
    *new = (actor){.kind = kind, .id = (int32_t)model->actor_count, .step = step};
    actors[model->actor_count++] = new;
    return true;
}

void *take_actor(npu_model *model, const tile *t, void (*step)(npu_model *, actor *))
{
    const npu_actor_kind kind = t ? NPU_IS_CORE : NPU_IS_STANDIN;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        if (a->kind == kind && (t ? ((core *)a)->tile == t : ((standin *)a)->is_vacant)) {
            return a;
        }
    }
    actor *new = allocate(model, 1, t ? sizeof(core) : sizeof(standin));
    if (new == NULL || !add_actor(model, new, kind, step)) {
        free(new);
        return NULL;
    }
    return new;
}

actor *actor_of(const npu_model *model, int32_t id, npu_actor_kind kind)
{
    const bool exists = id >= 0 && (size_t)id < model->actor_count;
    return exists && model->actors[id]->kind == kind ? model->actors[id] : NULL;
}

npu_model *npu_model_new(const npu_device *device, npu_hook hook)
{
    if (device->columns > MAX_COLUMNS || device->rows > MAX_ROWS) {
        return NULL;
    }
    npu_model *model = calloc(1, sizeof *model);
    if (model == NULL) {
        return NULL;
    }
    model->current = &model->lead;
    model->device = *device;
    model->hook = hook;
    model->op = model->image = NPU_NONE;
    for (uint32_t k = 0; k < NPU_HOST_BUFFERS; k++) {
        model->host[k].address = npu_model_host_address(k);
    }
    if (!add_actor(model, &model->current->actor, NPU_IS_CONTROLLER, NULL)) {
        npu_model_delete(model);
        return NULL;
    }
    return model;
}

static void clear_tile_state(tile *t)
{
    for (uint32_t id = 0; id < MAX_LOCKS; id++) {
        forget_lock(&t->locks[id]);
        t->locks[id] = (lock){.tile = t, .id = id};
    }
    t->core = NULL;
    t->whole_memory = NPU_NONE;
    t->sequence_bds = 0;
    memset(t->counter_origins, 0, sizeof t->counter_origins);
    t->routes_tokens = t->has_guesses = false;
}

tile *tile_at(npu_model *model, int32_t column, uint32_t row)
{
    tile **place = &model->tiles[column + 1][row];
    if (*place == NULL) {
        tile *t = allocate(model, 1, sizeof *t);
        uint32_t *space = allocate(model, TILE_BYTES, 1);
        if (t == NULL || space == NULL) {
            free(t);
            free(space);
            return NULL;
        }
        *t = (tile){.layout = layout_of(&model->device, row), .column = column, .row = row};
        t->space = space;
        clear_tile_state(t);
        *place = t;
    }
    return *place;
}

tile *real_tile(npu_model *model, uint32_t column, uint32_t row)
{
    const bool exists = column < model->device.columns && row < model->device.rows;
    return exists ? tile_at(model, (int32_t)column, row) : NULL;
}

channel *channel_at(npu_model *model, tile *t, uint32_t direction, uint32_t index)
{
    if (t == NULL || direction > MM2S || index >= t->layout->channels ||
        (t->row == 0 && !(model->device.shim_dmas >> t->column & 1))) {
        return NULL;
    }
    channel **place = &t->channels[direction][index];
    if (*place == NULL) {
        channel *ch = allocate(model, 1, sizeof *ch);
        if (ch == NULL || !add_actor(model, &ch->actor, NPU_IS_CHANNEL, step_channel)) {
            free(ch);
            return NULL;
        }
        ch->tile = t;
        ch->direction = direction;
        ch->index = index;
        ch->inlet.reader = ch->outlet.writer = &ch->actor;
        ch->words_until_stall = UINT64_MAX;
        ch->task.op = ch->token_by = NPU_NONE;
        *place = ch;
    }
    return *place;
}

int32_t npu_model_channel(npu_model *model, uint32_t column, uint32_t row, uint32_t direction,
                          uint32_t index)
{
    const channel *ch = channel_at(model, real_tile(model, column, row), direction, index);
    return ch ? ch->actor.id : NPU_NONE;
}

static int32_t add_region(npu_model *model, region new)
{
    region *buffers = with_room(model, model->buffers, model->buffer_count, sizeof *buffers);
    if (buffers == NULL) {
        return NPU_NONE;
    }
    model->buffers = buffers;
    buffers[model->buffer_count] = new;
    return (int32_t)model->buffer_count++;
}

int32_t npu_model_add_buffer(npu_model *model, uint32_t column, uint32_t row, uint32_t address,
                             uint32_t bytes, bool guessed)
{
    tile *t = real_tile(model, column, row);
    if (t == NULL || (uint64_t)address + bytes > t->layout->memory_bytes) {
        return NPU_NONE;
    }
    t->has_guesses |= guessed;
    return add_region(
        model, (region){(uint8_t *)t->space + address, bytes, address, 0, 0, t, guessed});
}

int32_t npu_model_add_private_buffer(npu_model *model, uint8_t *data, uint32_t bytes)
{
    return add_region(model, (region){.data = data, .bytes = bytes});
}

uint8_t *npu_model_buffer_data(npu_model *model, int32_t buffer)
{
    return buffer >= 0 && (size_t)buffer < model->buffer_count ? model->buffers[buffer].data : NULL;
}

int32_t buffer_at(npu_model *model, tile *t, uint32_t address)
{
    int32_t found = NPU_NONE;
    uint64_t end = address;
    for (int32_t k = 0; (size_t)k < model->buffer_count; k++) {
        const region *r = &model->buffers[k];
        if (r->tile == t && k != t->whole_memory && r->address <= address &&
            r->address + r->bytes > end) { /* Where buffers overlap, the one that goes furthest. */
            found = k;
            end = r->address + r->bytes;
        }
    }
    if (found == NPU_NONE && t->whole_memory == NPU_NONE) {
        const region all = {
            .data = (uint8_t *)t->space, .bytes = t->layout->memory_bytes, .tile = t};
        t->whole_memory = add_region(model, all);
    }
    return found == NPU_NONE ? t->whole_memory : found;
}

/* Buffers lie far apart, so that a stray address still shows which one was meant. The low word is
 * near its end, so that an offset soon carries into the high one. */
uint64_t npu_model_host_address(uint32_t buffer)
{
    return ((uint64_t)(buffer + 1) << HOST_ADDRESS_SHIFT) - 0x1000;
}

void npu_model_map(npu_model *model, uint32_t buffer, uint8_t *data, uint64_t bytes)
{
    if (buffer < NPU_HOST_BUFFERS) {
        model->host[buffer].data = data;
        model->host[buffer].bytes = bytes;
        model->host[buffer].extent = model->host[buffer].reach = 0;
    }
}

uint64_t npu_model_host_extent(const npu_model *model, uint32_t buffer)
{
    return buffer < NPU_HOST_BUFFERS ? model->host[buffer].extent : 0;
}

uint64_t npu_model_host_reach(const npu_model *model, uint32_t buffer)
{
    return buffer < NPU_HOST_BUFFERS ? model->host[buffer].reach : 0;
}

uint32_t *npu_model_scratchpad(npu_model *model)
{
    return model->scratchpad;
}

void npu_model_route_tokens(npu_model *model, uint32_t column, uint32_t row)
{
    tile *t = real_tile(model, column, row);
    if (t != NULL) {
        t->routes_tokens = true;
    }
}

/* Cores and stand-ins never move again, unless their numbers go to new ones. */
static void clear_actor(npu_model *model, actor *a)
{
    if (a->kind == NPU_IS_CHANNEL) {
        channel *ch = (channel *)a;
        clear_inlet(&ch->inlet);
        clear_outlet(&ch->outlet);
        reset_channel(model, ch);
        ch->tokens = ch->tokens_lost = ch->errors = 0;
        ch->has_default = false;
    } else if (a->kind == NPU_IS_CORE) {
        core *c = (core *)a;
        free(c->code);
        free(c->slots);
        *c = (core){.actor = c->actor, .tile = c->tile};
    } else if (a->kind == NPU_IS_STANDIN) {
        clear_standin((standin *)a);
    }
    block(a, NPU_STATE_IDLE, NULL);
    a->time = model->now;
    a->not_before = a->fraction = 0;
}

void npu_model_clear(npu_model *model, bool open, bool keeps_memory)
{
    for (size_t k = 1; k < model->actor_count; k++) {
        clear_actor(model, model->actors[k]);
    }
    for (size_t k = 1; k < model->actor_count; k++) {
        model->actors[k]->is_scheduled = false;
    }
    for (size_t column = 0; column < MAX_COLUMNS + 2; column++) {
        for (size_t row = 0; row < MAX_ROWS; row++) {
            tile *t = model->tiles[column][row];
            if (t != NULL && t->space != NULL) {
                const uint32_t kept = keeps_memory ? t->layout->memory_bytes : 0;
                memset(word_at(t, kept), 0, TILE_BYTES - kept);
            }
            if (t != NULL) {
                clear_tile_state(t);
            }
        }
    }
    clear_team(model, false);
    model->buffer_count = model->heap_count = 0;
    model->op = model->image = NPU_NONE;
    model->has_run &= keeps_memory;
    model->is_open = open;
    model->is_stopped = false;
}

void npu_model_delete(npu_model *model)
{
    for (size_t column = 0; column < MAX_COLUMNS + 2; column++) {
        for (size_t row = 0; row < MAX_ROWS; row++) {
            tile *t = model->tiles[column][row];
            if (t != NULL) {
                free(t->space);
                t->space = NULL;
            }
        }
    }
    start_order(model, NPU_ORDER_IGNORED);
    npu_model_clear(model, false, false);
    clear_team(model, true);
    for (size_t k = 1; k < model->actor_count; k++) {
        free(model->actors[k]);
    }
    for (size_t column = 0; column < MAX_COLUMNS + 2; column++) {
        for (size_t row = 0; row < MAX_ROWS; row++) {
            free(model->tiles[column][row]);
        }
    }
    free(model->actors);
    free(model->heap);
    free(model->buffers);
    free(model->spans);
    free(model->debug.words);
    free(model);
}
