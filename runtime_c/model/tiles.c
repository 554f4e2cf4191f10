#include "tiles.h"

#include "streams.h"

enum { HOST_ADDRESS_SHIFT = 40, HOST_BYTES_BEFORE_CARRY = 0x1000 };

static void clear_tile(npu_model *model, tile *t)
{
    for (uint32_t id = 0; id < MAX_LOCKS; id++) {
        NOTIFY(clearing_lock, model, &t->locks[id]);
        t->locks[id] = (lock){.tile = t, .id = id};
    }
    t->core = NULL;
    t->whole_memory = NPU_NONE;
    t->sequence_bds = 0;
    memset(t->counter_origins, 0, sizeof t->counter_origins);
    t->token_ids = t->row == 0 ? UINT32_MAX : 0;
    t->has_guesses = t->is_rerouted = false;
    for (uint32_t k = 0; t->arbiters != NULL && k < ARBITERS; k++) {
        memory_free(t->arbiters[k].senders);
    }
    memory_free(t->arbiters);
    t->arbiters = NULL;
}

tile *tile_or_edge_at(npu_model *model, int32_t column, uint32_t row)
{
    tile **place = &model->array->tiles[column + 1][row];
    if (*place == NULL) {
        space *own = memory_space(model, (uint32_t)(column + 1) * MAX_ROWS + row);
        tile *t = own ? memory_allocate(model, 1, sizeof *t) : NULL;
        if (t == NULL) {
            return NULL;
        }
        *t = (tile){.layout = layout_of(&model->device, row), .column = column, .row = row};
        t->space = own;
        t->next = model->array->first_tile;
        clear_tile(model, t);
        *place = model->array->first_tile = t;
    }
    return *place;
}

tile *tile_at(npu_model *model, uint32_t column, uint32_t row)
{
    const bool exists = column < model->device.columns && row < model->device.rows;
    return exists ? tile_or_edge_at(model, (int32_t)column, row) : NULL;
}

static int32_t add_region(npu_model *model, region new)
{
    struct array *array = model->array;
    if (!MAKE_ROOM(model, array->buffers, array->buffer_count)) {
        return NPU_NONE;
    }
    if (new.tile != NULL) {
        space_use(new.tile->space, (uint32_t)new.address, (uint32_t)new.bytes);
    }
    array->buffers[array->buffer_count] = new;
    return (int32_t)array->buffer_count++;
}

int32_t npu_model_add_buffer(npu_model *model, uint32_t column, uint32_t row, uint32_t address,
                             uint32_t bytes, bool guessed)
{
    tile *t = tile_at(model, column, row);
    if (t == NULL || (uint64_t)address + bytes > t->layout->memory_bytes) {
        return NPU_NONE;
    }
    t->has_guesses |= guessed;
    uint8_t *data = (uint8_t *)t->space->words + address;
    return add_region(model, (region){.data = data,
.bytes = bytes, .address = address, .tile = t, .is_guessed = guessed});
}

int32_t npu_model_add_private_buffer(npu_model *model, uint8_t *data, uint32_t bytes)
{
    return add_region(model, (region){.data = data, .bytes = bytes});
}

uint8_t *npu_model_buffer_data(npu_model *model, int32_t buffer)
{
    const bool exists = buffer >= 0 && (size_t)buffer < model->array->buffer_count;
    return exists ? model->array->buffers[buffer].data : NULL;
}

int32_t tile_buffer_at(npu_model *model, tile *t, uint32_t address)
{
    int32_t found = NPU_NONE;
    uint64_t end = address;
    for (int32_t k = 0; (size_t)k < model->array->buffer_count; k++) {
        const region *r = &model->array->buffers[k];
        if (r->tile == t && k != t->whole_memory && r->address <= address &&
            r->address + r->bytes > end) { /* The one that goes furthest counts. */
            found = k;
            end = r->address + r->bytes;
        }
    }
    if (found == NPU_NONE && t->whole_memory == NPU_NONE) {
        const region all = {
            .data = (uint8_t *)t->space->words, .bytes = t->layout->memory_bytes, .tile = t};
        t->whole_memory = add_region(model, all);
    }
    return found == NPU_NONE ? t->whole_memory : found;
}

bool tile_has_received(const npu_model *model, const tile *t, uint32_t address)
{
    for (size_t k = 0; k < model->array->buffer_count; k++) {
        const region *r = &model->array->buffers[k];
        if (r->tile == t && address - r->address < r->extent) {
            return true;
        }
    }
    return false;
}

/* Buffers lie far apart, so that a stray address still shows which one was meant. The low word is
 * near its end, so that an offset soon carries into the high one. */
uint64_t npu_model_host_address(uint32_t buffer)
{
    return ((uint64_t)(buffer + 1) << HOST_ADDRESS_SHIFT) - HOST_BYTES_BEFORE_CARRY;
}

void npu_model_map(npu_model *model, uint32_t buffer, uint8_t *data, uint64_t bytes)
{
    if (buffer < NPU_HOST_BUFFERS) {
        model->array->host[buffer] =
            (region){.data = data, .bytes = bytes, .address = npu_model_host_address(buffer)};
    }
}

void npu_model_unmap_arguments(npu_model *model)
{
    for (uint32_t buffer = 0; buffer < NPU_HOST_ARGUMENTS; buffer++) {
        npu_model_map(model, buffer, NULL, 0);
    }
}

uint64_t npu_model_host_extent(const npu_model *model, uint32_t buffer)
{
    return buffer < NPU_HOST_BUFFERS ? model->array->host[buffer].extent : 0;
}

uint64_t npu_model_host_reach(const npu_model *model, uint32_t buffer)
{
    return buffer < NPU_HOST_BUFFERS ? model->array->host[buffer].reach : 0;
}

void npu_model_route_tokens(npu_model *model, uint32_t column, uint32_t row, uint32_t ids)
{
    tile *t = tile_at(model, column, row);
    if (t != NULL) {
        t->token_ids = ids;
    }
}

void npu_model_follow_switches(npu_model *model)
{
    model->array->has_switches = true;
}

void tiles_clear(npu_model *model, bool keeps_memory)
{
    for (tile *t = model->array->first_tile; t != NULL; t = t->next) {
        if (!keeps_memory) {
            memory_free(t->unknown);
            t->unknown = NULL;
        }
        space_clear(t->space, keeps_memory ? t->layout->memory_bytes : 0);
        clear_tile(model, t);
    }
    model->array->buffer_count = 0;
    model->array->has_switches = false;
}
