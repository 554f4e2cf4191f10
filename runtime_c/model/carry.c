#include "carry.h"

#include "channel.h"
#include "clocks.h"
#include "core.h"
#include "digest.h"
#include "registers.h"
#include "trails.h"

typedef struct {
    uint16_t stale[MAX_BDS]; /* a bit for each word of a descriptor that was left behind */
    uint8_t *stored;         /* a bit for each word of memory that this dispatch has written */
} tile_words;

/* A model has this from its first hand-over on. The lists hold array addresses, which ascend. */
struct carry {
    word_list kept, inherited, rewritten;
    tile_words *tiles[];
};

static size_t tile_count(const npu_model *model)
{
    return (model->device.columns + 2) * model->device.rows;
}

/* Until a tile is first asked for, all its descriptors count as left behind. */
static tile_words *words_of(npu_model *model, const tile *t)
{
    if (model->carry == NULL) {
        return NULL;
    }
    const size_t index = (uint32_t)(t->column + 1) * model->device.rows + t->row;
    tile_words **own = &model->carry->tiles[index];
    if (*own == NULL && (*own = memory_allocate(model, 1, sizeof **own)) != NULL) {
        memset((*own)->stale, 0xFF, sizeof(*own)->stale);
    }
    return *own;
}

static size_t place_in(const word_list *list, uint32_t address)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (list->words[middle] < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool is_in(const word_list *list, uint32_t address)
{
    const size_t at = place_in(list, address);
    return at < list->count && list->words[at] == address;
}

/* Returns whether the word is not kept, and then adds it to the list. */
static bool note(npu_model *model, word_list *list, const tile *t, uint32_t offset)
{
    const uint32_t address = tile_address(t) | offset;
    if (is_in(&model->carry->kept, address)) {
        return false;
    }
    if (!is_in(list, address) && MAKE_ROOM(model, list->words, list->count)) {
        const size_t at = place_in(list, address);
        memmove(list->words + at + 1, list->words + at, (list->count++ - at) * sizeof address);
        list->words[at] = address;
    }
    return true;
}

bool carry_is_inherited(npu_model *model, const tile *t, uint32_t offset)
{
    return model->carry != NULL && note(model, &model->carry->rewritten, t, offset);
}

const word_list *carry_kept(const npu_model *model)
{
    return model->carry ? &model->carry->kept : NULL;
}

static void use_descriptor(npu_model *model, const tile *t, uint32_t id, uint32_t words)
{
    const tile_words *own = words_of(model, t);
    const uint32_t stale = own != NULL && id < t->layout->bds ? own->stale[id] & words : 0;
    for (uint32_t k = 0; stale != 0 && k < t->layout->bd_words; k++) {
        if (stale >> k & 1) {
            const uint32_t offset = t->layout->bd_base + id * t->layout->bd_stride + 4 * k;
            note(model, &model->carry->inherited, t, offset);
        }
    }
}

static void use_memory(npu_model *model, const tile *t, uint32_t offset)
{
    const tile_words *own = words_of(model, t);
    const uint32_t word = offset / 4;
    if (own != NULL && !(own->stored != NULL && own->stored[word / 8] >> word % 8 & 1)) {
        note(model, &model->carry->inherited, t, 4 * word);
    }
}

static void note_load(npu_model *model, channel *ch)
{
    use_descriptor(model, ch->tile, ch->bd_id, UINT32_MAX);
}

static void note_touch(npu_model *model, actor *a, const core_access *access)
{
    const region *r = &model->array->buffers[access->buffer];
    const bool is_left_behind = model->carry && r->steers && r->is_parameter && r->tile;
    if (is_left_behind && ((const core *)a)->code[access->pc].opcode == NPU_OP_LOAD) {
        const uint32_t first = (uint32_t)r->address + access->offset;
        for (uint32_t offset = first & ~3U; offset < first + access->bytes; offset += 4) {
            use_memory(model, r->tile, offset);
        }
    }
}

static void note_read(npu_model *model, tile *t, uint32_t offset)
{
    const layout *at = t->layout;
    const uint32_t in_bds = offset - at->bd_base;
    if (offset < at->memory_bytes) {
        use_memory(model, t, offset);
    } else if (in_bds < at->bds * at->bd_stride) {
        use_descriptor(model, t, in_bds / at->bd_stride, 1U << in_bds % at->bd_stride / 4);
    }
}

static void note_write(npu_model *model, tile *t, uint32_t offset, uint32_t value)
{
    (void)value;
    const layout *at = t->layout;
    const uint32_t in_bds = offset - at->bd_base;
    tile_words *own = words_of(model, t);
    if (own != NULL && offset < at->memory_bytes) {
        own->stored = own->stored ? own->stored : memory_allocate(model, at->memory_bytes / 32, 1);
        if (own->stored != NULL) {
            own->stored[offset / 32] |= (uint8_t)(1U << offset / 4 % 8);
        }
    } else if (own != NULL && in_bds < at->bds * at->bd_stride) {
        own->stale[in_bds / at->bd_stride] &= (uint16_t) ~(1U << in_bds % at->bd_stride / 4);
    }
}

/* Only a poll can depend on a register that just holds its value, or on the descriptor and the
 * count that a channel still shows when it is idle. */
static void note_poll(npu_model *model, uint32_t address, uint32_t value, uint32_t mask)
{
    (void)value;
    const place p = register_at(model, address);
    const bool shows_last = p.kind == WRITE_COUNT || (p.kind == STATUS && mask >> CURRENT_BD_SHIFT);
    if (model->carry != NULL && (shows_last || p.kind == PLAIN || p.kind == PAD_VALUE)) {
        note(model, &model->carry->inherited, p.tile, p.offset);
    }
}

static void forget(npu_model *model)
{
    struct carry *carry = model->carry;
    for (size_t k = 0; k < tile_count(model); k++) {
        memory_free(carry->tiles[k] ? carry->tiles[k]->stored : NULL);
        memory_free(carry->tiles[k]);
    }
    memory_free(carry->kept.words);
    memory_free(carry->inherited.words);
    memory_free(carry->rewritten.words);
    memory_free(carry);
    model->carry = NULL;
}

/* A new image writes all descriptors. */
static void note_unloading(npu_model *model, bool keeps_memory)
{
    if (model->carry != NULL && !keeps_memory) {
        forget(model);
    }
    for (const tile *t = model->array->first_tile; t != NULL && model->carry; t = t->next) {
        tile_words *own = words_of(model, t);
        if (own != NULL) {
            memset(own->stale, 0, sizeof own->stale);
        }
    }
}

/* No source says what becomes of a trace that has not filled its buffer, and the model sends none.
 * Where a file does not give a channel's other end, that is taken to have done its share. */
static void finish_open_tasks(npu_model *model)
{
    const uint32_t nondeterminism = model->nondeterminism;
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch == NULL || ch->task.op == NPU_NONE) {
            continue;
        }
        const bool is_trace =
            ch->tile->row == 0 && ch->direction == S2MM && ch->inlet.sender_count == 0;
        const bool is_foreign = model->config.is_partial && !chain_is_endless(ch);
        if (ch->phase != IDLE && (is_trace || is_foreign)) {
            channel_reset(model, ch);
        } else if (ch->has_default && model->order != NPU_ORDER_IGNORED) {
            NOTIFY(drained, model, ch, 0);
        }
    }
    model->nondeterminism = nondeterminism;
}

static void note_run(npu_model *model, const npu_run_config *config)
{
    (void)config;
    if (model->has_run && !model->is_stopped) {
        finish_open_tasks(model);
    }
}

/* Returns whether the channel needs only time to finish, since a default stand-in serves it. */
static bool is_finishing(const channel *ch)
{
    if (ch == NULL || !ch->has_default || ch->phase == IDLE || chain_is_endless(ch)) {
        return false;
    }
    const npu_state state = ch->actor.state;
    return ch->actor.is_scheduled || state == NPU_STATE_DATA || state == NPU_STATE_ROOM;
}

static void await_open_tasks(npu_model *model)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        while (is_finishing(ch) && !schedule_is_empty(model) && schedule_step(model)) {
        }
    }
}

void npu_model_hand_over(npu_model *model, const uint32_t *kept, size_t count)
{
    await_open_tasks(model);
    finish_open_tasks(model);
    const size_t bytes = sizeof *model->carry + tile_count(model) * sizeof(tile_words *);
    const bool is_first = model->carry == NULL;
    if (is_first && (model->carry = memory_allocate(model, 1, bytes)) == NULL) {
        return;
    }
    word_list *list = &model->carry->kept;
    memory_free(list->words);
    list->words = memory_allocate(model, count, sizeof *kept);
    for (list->count = 0; list->words != NULL && list->count < count; list->count++) {
        list->words[list->count] = kept[list->count];
    }
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        tile_words *own = words_of(model, t);
        const uint64_t live = chain_live_bds(t);
        for (uint32_t id = 0; own != NULL && id < t->layout->bds; id++) {
            if (live >> id & 1 && !is_first) { /* A task has it now, though none has loaded it. */
                use_descriptor(model, t, id, UINT32_MAX);
            }
            own->stale[id] = live >> id & 1 ? 0 : UINT16_MAX;
        }
        if (own != NULL) {
            memory_free(own->stored);
            own->stored = NULL;
        }
    }
}

void npu_model_forget(npu_model *model)
{
    const size_t count = model->actor_count;
    bool *are_rivals = memory_allocate(model, count * count, sizeof *are_rivals);
    for (size_t id = 0; are_rivals != NULL && id < count; id++) {
        for (const trail *t = model->actors[id]->notes.trails; t != NULL; t = t->next) {
            for (size_t k = 0; t->tile != NULL && k < t->rival_count; k++) {
                are_rivals[id * count + (size_t)t->rivals[k].trail->who] = true;
            }
        }
    }
    if (are_rivals != NULL) {
        clocks_thin(model, are_rivals);
    }
    memory_free(are_rivals);
}

const uint32_t *npu_model_inherited(const npu_model *model, size_t *count)
{
    *count = model->carry ? model->carry->inherited.count : 0;
    return model->carry ? model->carry->inherited.words : NULL;
}

const uint32_t *npu_model_rewritten(const npu_model *model, size_t *count)
{
    *count = model->carry ? model->carry->rewritten.count : 0;
    return model->carry ? model->carry->rewritten.words : NULL;
}

const observer carry_observer = {
    .starting_run = note_run,
    .unloading = note_unloading,
    .touched = note_touch,
    .descriptor_loaded = note_load,
    .reading = note_read,
    .writing = note_write,
    .polled = note_poll,
};
