/* A DMA channel: its task queue, and the steps of each descriptor. */
#include "channel.h"
#include "standins.h"

/* These cycles pass from a shim task's start to its first word. */
enum { MM2S_FROM_IDLE = 747, MM2S_IN_SERIES = 290, S2MM_START = 171 };
enum { SHIM_READ_MILLICYCLES = 1050 }; /* for each word, at best */
enum { TOKENS_KNOWN_TO_FIT = 8, SHALLOW_DEPTH = 4 };
/* The first channels of a memtile also reach its neighbours, through the outer windows. */
enum { NEIGHBOUR_CHANNELS = 4, OWN_WINDOW = 1, EAST_WINDOW = 2 };
/* These are the fields of a packet's header, above its id. */
enum { HEADER_TYPE = 12, HEADER_ROW = 16, HEADER_COLUMN = 21, HEADER_PARITY = 31 };
/* These are bits of the control register. */
enum {
    RESET = 1 << 1,
    PAUSES = 3 << 1,
    OUT_OF_ORDER = 1 << 3,
    ON_TLAST = 3 << 16,
    COMPRESS = 1 << 4
};

static tile_kind kind_of(const channel *ch)
{
    return ch->tile->layout->kind;
}

static uint32_t control_of(const channel *ch)
{
    return *word_at(ch->tile,
                    ch->tile->layout->control[ch->direction] + CONTROL_STRIDE * ch->index);
}

static bool is_paused(const channel *ch)
{
    return (control_of(ch) & (kind_of(ch) == SHIM ? PAUSES : RESET)) != 0;
}

static void begin_task(channel *ch, task next, bool follows_on)
{
    ch->task = next;
    ch->bd_id = next.first_bd;
    ch->follows_on = follows_on;
    ch->phase = STARTING;
}

void channel_push(npu_model *model, channel *ch, uint32_t word)
{
    const task next = {.first_bd = bits(word, kind_of(ch) == MEMTILE ? 5 : 3, 0),
                       .repeats = bits(word, 23, 16),
                       .token = bits(word, 31, 31),
                       .op = model->op};
    NOTIFY(pushing, model, ch);
    if (ch->waiting == ch->depth) {
        ch->errors |= QUEUE_OVERFLOWED;
        event_raise(model, NPU_EVENT_PUSH_DROPPED, &ch->actor, next.first_bd, 0, 0);
        return;
    }
    if (model->is_open && ch->outlet.link_count == 0 && ch->inlet.sender_count == 0) {
        ch->has_default = ch->direction == MM2S ? standin_attach_sink(model, &ch->outlet)
                                                : standin_attach_source(model, &ch->inlet);
    }
    NOTIFY(pushed, model, ch, &next);
    ch->token_by = next.token ? next.op : ch->token_by;
    if (ch->phase == IDLE) {
        begin_task(ch, next, false);
        actor_wake(model, &ch->actor);
    } else {
        ch->queue[ch->waiting++] = next;
        ch->peak_queue = MAX(ch->peak_queue, ch->waiting);
    }
    const uint32_t live = chain_count_live_bds(ch->tile);
    ch->tile->peak_bds = MAX(ch->tile->peak_bds, live);
}

void channel_reset(npu_model *model, channel *ch)
{
    NOTIFY(resetting, model, ch);
    ch->waiting = ch->bd_id = 0;
    ch->phase = IDLE;
    ch->outlet.reads_ahead = false;
    ch->errors &= QUEUE_OVERFLOWED;
    outlet_end_packet(model, &ch->outlet);
    NOTIFY(spent, model, &ch->actor, ch->actor.state, ch->actor.time, model->now);
    actor_block(&ch->actor, NPU_STATE_IDLE, NULL);
}

void channel_control(npu_model *model, channel *ch)
{
    if (kind_of(ch) != SHIM && control_of(ch) & RESET) {
        channel_reset(model, ch);
    } else if (ch->actor.state == NPU_STATE_PAUSED) {
        actor_wake(model, &ch->actor);
    }
}

void channel_clear(npu_model *model, channel *ch)
{
    inlet_clear(model, &ch->inlet);
    outlet_clear(&ch->outlet);
    channel_reset(model, ch);
    ch->tokens = ch->tokens_lost = ch->errors = 0;
    ch->has_default = false;
    memset(ch->found, 0, sizeof ch->found);
}

void channel_start_run(channel *ch)
{
    ch->tasks = ch->words = 0;
    memset(ch->touched, 0, sizeof ch->touched);
    ch->peak_queue = ch->waiting;
    ch->tile->peak_bds = chain_count_live_bds(ch->tile);
    ch->task.op = op_aged(ch->task.op);
    ch->token_by = op_aged(ch->token_by);
    for (uint32_t k = 0; k < ch->waiting; k++) {
        ch->queue[k].op = op_aged(ch->queue[k].op);
    }
}

uint32_t channel_status(const channel *ch)
{
    const npu_state state = ch->actor.state;
    const unsigned bd_shift = ch->depth > SHALLOW_DEPTH ? CURRENT_BD_SHIFT + 1 : CURRENT_BD_SHIFT;
    if (ch->phase == IDLE) {
        return ch->errors | ch->bd_id << bd_shift;
    }
    return ch->errors | CHANNEL_RUNNING | (ch->phase == STARTING ? STATE_STARTING : STATE_RUNNING) |
           ch->waiting << QUEUE_SIZE_SHIFT | ch->bd_id << bd_shift |
           (state == NPU_STATE_LOCK ? STALLED_ON_LOCK : 0) |
           (state >= NPU_STATE_DATA && state <= NPU_STATE_STALLED ? STALLED_ON_STREAM : 0);
}

static bool is_beyond_edge(const npu_model *model, int32_t column)
{
    return column < 0 || (uint32_t)column >= model->device.columns;
}

/* Returns the tile that a memtile's window shows, or NULL if it is closed to the channel. */
static tile *through_window(npu_model *model, const channel *ch, uint64_t window)
{
    if (kind_of(ch) != MEMTILE || window == OWN_WINDOW) {
        return ch->tile;
    }
    if (window > EAST_WINDOW || ch->index >= NEIGHBOUR_CHANNELS) {
        return NULL;
    }
    const int32_t column = ch->tile->column + (int32_t)window - OWN_WINDOW;
    if (is_beyond_edge(model, column) && !model->device.has_edge_windows) {
        return NULL;
    }
    return tile_or_edge_at(model, column, ch->tile->row);
}

lock *channel_lock(npu_model *model, const channel *ch, uint32_t id)
{
    tile *t = through_window(model, ch, id / MAX_LOCKS);
    return t ? &t->locks[id % MAX_LOCKS] : NULL;
}

static bool halt(npu_model *model, channel *ch, uint32_t error)
{
    ch->errors |= error;
    ch->phase = HALTED;
    event_raise(model, NPU_EVENT_CHANNEL_ERROR, &ch->actor, error, ch->bd_id, 0);
    return false;
}

static bool give_up(npu_model *model, channel *ch, npu_unknown what)
{
    ch->phase = HALTED;
    return event_raise(model, NPU_EVENT_UNKNOWN, &ch->actor, what, ch->bd_id, 0);
}

/* Outside a dimension that never wraps there can be no padding. */
static bool has_stray_padding(const descriptor *bd)
{
    bool is_unwrapped = false, is_stray = false;
    for (unsigned d = 0; d < DIMENSIONS; d++) {
        is_stray |= is_unwrapped && bd->before[d] != 0;
        is_unwrapped |= bd->wrap[d] == 0;
        is_stray |= is_unwrapped && bd->after[d] != 0;
    }
    return is_stray;
}

static int32_t nearest_host_buffer(uint64_t address)
{
    const uint64_t spacing = npu_model_host_address(1) - npu_model_host_address(0);
    const uint64_t slot = (address + spacing / 2) / spacing;
    return (int32_t)MIN(MAX(slot, 1), NPU_HOST_BUFFERS) - 1;
}

static int32_t buffer_at(npu_model *model, channel *ch, tile *owner, uint32_t address)
{
    const uint32_t k = ch->bd_id % KEPT_BUFFERS;
    if (ch->found[k].owner != owner || ch->found[k].address != address) {
        ch->found[k].buffer = tile_buffer_at(model, owner, address);
        ch->found[k].owner = ch->found[k].buffer == NPU_NONE ? NULL : owner;
        ch->found[k].address = address;
    }
    return ch->found[k].buffer;
}

static bool find_memory_and_locks(npu_model *model, channel *ch)
{
    descriptor *bd = &ch->bd;
    const uint32_t window_bytes = ch->tile->layout->memory_bytes;
    ch->acquire = bd->acquires ? channel_lock(model, ch, bd->acquire_id) : NULL;
    ch->release = bd->release_value ? channel_lock(model, ch, bd->release_id) : NULL;
    if ((bd->acquires && !ch->acquire) || (bd->release_value && !ch->release)) {
        return halt(model, ch, LOCK_OUT_OF_REACH);
    }
    bool is_outside = false, is_guessed = false;
    if (bd->length == 0) {
        ch->buffer = NPU_NONE;
    } else if (kind_of(ch) == SHIM) {
        ch->buffer = nearest_host_buffer(bd->address);
    } else {
        tile *owner = through_window(model, ch, bd->address / window_bytes);
        bd->address %= window_bytes;
        ch->buffer = owner ? buffer_at(model, ch, owner, (uint32_t)bd->address) : NPU_NONE;
        if (ch->buffer == NPU_NONE) {
            return halt(model, ch, MEMORY_OUT_OF_REACH);
        }
        is_outside = is_beyond_edge(model, owner->column);
        is_guessed = model->array->buffers[ch->buffer].is_guessed;
    }
    const lock *const locks[] = {ch->acquire, ch->release};
    for (unsigned k = 0; k < 2; k++) {
        is_outside |= locks[k] != NULL && is_beyond_edge(model, locks[k]->tile->column);
        is_guessed |= locks[k] != NULL && locks[k]->is_guessed;
    }
    if (is_outside) {
        event_raise(model, NPU_EVENT_ASSUMPTION, &ch->actor, NPU_UNKNOWN_WINDOW, ch->bd_id, 0);
    }
    if (is_guessed && ch->tile->sequence_bds >> ch->bd_id & 1) {
        event_raise(model, NPU_EVENT_GUESSED, &ch->actor, 0, 0, 0);
    }
    return true;
}

static bool load(npu_model *model, channel *ch)
{
    const layout *registers = ch->tile->layout;
    const uint32_t control = control_of(ch);
    descriptor *bd = &ch->bd;
    if (kind_of(ch) == MEMTILE && ch->bd_id / (MAX_BDS / 2) != ch->index % 2) {
        return halt(model, ch, BD_UNAVAILABLE);
    }
    uint32_t *words = bd_words(ch->tile, ch->bd_id);
    *bd = descriptor_decode(registers, words);
    if (ch->direction == S2MM) {
        memset(bd->before, 0, sizeof bd->before);
        memset(bd->after, 0, sizeof bd->after);
    }
    if (!bd->valid) {
        return halt(model, ch, BD_INVALID);
    }
    if (ch->direction == S2MM && control & (OUT_OF_ORDER | ON_TLAST)) {
        return give_up(model, ch, NPU_UNKNOWN_CHANNEL_MODE);
    }
    if (bd->is_compressed && control & COMPRESS) {
        return give_up(model, ch, NPU_UNKNOWN_COMPRESSION);
    }
    if (bd->length == 0 && bd->is_packet && ch->direction == MM2S) {
        return give_up(model, ch, NPU_UNKNOWN_EMPTY_PACKET);
    }
    if (bd->iteration > bd->last_iteration) {
        return give_up(model, ch, NPU_UNKNOWN_ITERATION);
    }
    if (has_stray_padding(bd)) {
        return give_up(model, ch, NPU_UNKNOWN_PADDING);
    }
    descriptor_store_iteration(registers, words,
                               bd->iteration == bd->last_iteration ? 0 : bd->iteration + 1);
    memset(ch->at, 0, sizeof ch->at);
    ch->moved = 0;
    ch->may_read_ahead = kind_of(ch) == SHIM && model->config.buffering == NPU_BUFFERING_USUAL;
    NOTIFY(descriptor_loaded, model, ch);
    return find_memory_and_locks(model, ch);
}

static uint32_t packet_header(const channel *ch)
{
    const uint32_t header = (uint32_t)ch->tile->column << HEADER_COLUMN |
                            ch->tile->row << HEADER_ROW | ch->bd.packet_type << HEADER_TYPE |
                            ch->bd.packet_id;
    return header | (uint32_t)!__builtin_parity(header) << HEADER_PARITY;
}

static uint32_t words_allowed(const channel *ch)
{
    return (uint32_t)MIN(ch->bd.length - ch->moved, ch->words_until_stall);
}

static uint32_t words_acceptable(const inlet *in)
{
    const channel *ch = (const channel *)in->reader;
    return ch->phase == MOVING && !is_paused(ch) ? words_allowed(ch) : 0;
}

bool channel_could_read_ahead(const channel *ch)
{
    const bool is_held_back = ch->may_read_ahead && ch->actor.state == NPU_STATE_ROOM;
    bool fits = is_held_back && !ch->outlet.reads_ahead && !chain_is_endless(ch);
    for (size_t k = 0; fits && k < ch->outlet.link_count; k++) {
        const link *l = &ch->outlet.links[k];
        fits = !l->is_active || l->to == NULL ||
               (uint64_t)l->to->count + (ch->bd.length - ch->moved) <=
                   l->to->capacity.words[NPU_BUFFERING_USUAL] + NPU_READ_AHEAD_WORDS;
    }
    return fits;
}

/* Each gives the words that it has moved. If there are none, the channel is blocked. */
static uint32_t receive(npu_model *model, channel *ch, uint32_t most)
{
    uint32_t words[CHUNK_WORDS], count = MIN(most, ch->inlet.count);
    if (count == 0) {
        actor_block(&ch->actor, NPU_STATE_DATA, NULL);
        return 0;
    }
    NOTIFY(receiving, model, ch, &count);
    inlet_take(model, &ch->inlet, model->config.moves_data ? words : NULL, count);
    return walk_move(model, ch, words, count) ? count : 0;
}

static uint32_t send(npu_model *model, channel *ch, uint32_t most)
{
    uint32_t words[CHUNK_WORDS];
    if (is_between_packets(&ch->outlet)) { /* The data bring their own header. */
        if (!model->config.moves_data) {
            return event_raise(model, NPU_EVENT_NEEDS_DATA, &ch->actor, 0, 0, 0);
        }
        uint32_t at[DIMENSIONS];
        memcpy(at, ch->at, sizeof at);
        if (walk_move(model, ch, words, 1) && outlet_send_first(model, &ch->outlet, words[0])) {
            return 1;
        }
        memcpy(ch->at, at, sizeof at);
        return 0;
    }
    const uint32_t room = outlet_room(model, &ch->outlet), count = MIN(most, room);
    if (count == 0 || !walk_move(model, ch, words, count)) {
        return 0;
    }
    outlet_send(model, &ch->outlet, words, count);
    return count;
}

static void advance(channel *ch, uint32_t words)
{
    ch->position += words;
    ch->words_until_stall -= ch->words_until_stall == UINT64_MAX ? 0 : words;
}

static void move(npu_model *model, channel *ch)
{
    const uint32_t limit = step_words(model), most = MIN(words_allowed(ch), limit);
    if (ch->words_until_stall == 0) {
        actor_block(&ch->actor, NPU_STATE_STALLED, NULL);
        return;
    }
    if (ch->bd.length == 0) { /* It takes the turn of one word, so that time and order both pass. */
        advance(ch, 1);
        ch->phase = ENDING;
        actor_work(model, &ch->actor, NPU_STATE_WORKING, MILLI);
        return;
    }
    ch->actor.state = NPU_STATE_WORKING;
    const uint32_t count = (ch->direction == S2MM ? receive : send)(model, ch, most);
    if (count == 0) {
        ch->phase = model->is_stopped ? HALTED : MOVING;
        return;
    }
    ch->moved += count;
    ch->words += count;
    advance(ch, count);
    ch->phase = ch->moved == ch->bd.length ? ENDING : MOVING;

    const uint32_t peak =
        kind_of(ch) == SHIM && ch->direction == MM2S ? SHIM_READ_MILLICYCLES : MILLI;
    const uint64_t pace = MAX(peak >> model->device.is_ve2, ch->outlet.millicycles);
    const uint64_t sender_end = ch->actor.not_before;
    actor_work(model, &ch->actor, NPU_STATE_WORKING, count * pace);
    NOTIFY(moved, model, ch, count, sender_end);
    outlet_set_arrival(model, &ch->outlet);
}

bool channel_has_token_route(const npu_model *model, const channel *ch)
{
    const uint32_t controller_id = bits(control_of(ch), 12, 8);
    return model->is_open || ch->tile->token_ids >> controller_id & 1;
}

static void end_task(npu_model *model, channel *ch)
{
    const bool has_route = channel_has_token_route(model, ch);
    ch->tasks++;
    NOTIFY(task_ended, model, ch, has_route);
    if (ch->task.token && !has_route) {
        ch->tokens_lost++;
    } else if (ch->task.token && ++ch->tokens == TOKENS_KNOWN_TO_FIT + 1) {
        event_raise(model, NPU_EVENT_ASSUMPTION, &ch->actor, NPU_UNKNOWN_TOKEN_CAPACITY,
                    TOKENS_KNOWN_TO_FIT, 0);
    }
    ch->phase = IDLE;
    if (ch->waiting > 0) {
        begin_task(ch, ch->queue[0], true);
        memmove(ch->queue, ch->queue + 1, --ch->waiting * sizeof *ch->queue);
    }
}

static void end_descriptor(npu_model *model, channel *ch)
{
    NOTIFY(descriptor_ended, model, ch);
    ch->outlet.reads_ahead = false;
    if (ch->bd.ends_packet) {
        outlet_end_packet(model, &ch->outlet);
    }
    if (ch->release != NULL) {
        lock_release(model, &ch->actor, ch->release, ch->bd.release_value);
    }
    ch->phase = LOADING;
    if (ch->bd.has_next) {
        ch->bd_id = ch->bd.next;
    } else if (ch->task.repeats > 0) {
        ch->task.repeats--;
        ch->bd_id = ch->task.first_bd;
    } else {
        end_task(model, ch);
    }
}

/* The next descriptor belongs to a part of the design that is not loaded. */
static bool is_foreign(const npu_model *model, const channel *ch)
{
    return model->config.is_partial && !(ch->tile->sequence_bds >> ch->bd_id & 1);
}

static void skip_foreign(npu_model *model, channel *ch)
{
    model->nondeterminism |= NPU_OPEN_FOREIGN;
    ch->position++;
    NOTIFY(descriptor_ended, model, ch);
    end_task(model, ch);
    if (ch->phase == IDLE) {
        actor_block(&ch->actor, NPU_STATE_IDLE, NULL);
    } else {
        actor_work(model, &ch->actor, NPU_STATE_WORKING, 0);
    }
}

/* A shim's latency follows the load of its first descriptor, since loading runs ahead of data. */
static void start(npu_model *model, channel *ch)
{
    NOTIFY(starting_task, model, ch);
    if (ch->actor.state != NPU_STATE_STARTING) { /* The schedule may hold it up for a turn. */
        actor_work(model, &ch->actor, NPU_STATE_STARTING, 0);
    } else if (is_foreign(model, ch)) {
        skip_foreign(model, ch);
    } else if (load(model, ch)) {
        const uint64_t mm2s = ch->follows_on ? MM2S_IN_SERIES : MM2S_FROM_IDLE;
        const uint64_t cycles = kind_of(ch) != SHIM ? 0 : ch->direction == S2MM ? S2MM_START : mm2s;
        ch->phase = ACQUIRING;
        actor_work(model, &ch->actor, NPU_STATE_STARTING, cycles * MILLI);
    } else {
        actor_block(&ch->actor, NPU_STATE_HALTED, NULL);
    }
}

static void step_channel(npu_model *model, actor *a)
{
    channel *ch = (channel *)a;
    if (ch->phase != IDLE && is_paused(ch)) {
        actor_block(a, NPU_STATE_PAUSED, NULL);
        return;
    }
    for (;;) {
        switch (ch->phase) {
        case IDLE:
        case HALTED:
            actor_block(a, ch->phase == IDLE ? NPU_STATE_IDLE : NPU_STATE_HALTED, NULL);
            return;
        case STARTING: start(model, ch); return;
        case LOADING:
            if (is_foreign(model, ch)) {
                skip_foreign(model, ch);
                return;
            }
            ch->phase = load(model, ch) ? ACQUIRING : HALTED;
            break;
        case ACQUIRING:
            if (ch->acquire != NULL && !lock_acquire(model, a, ch->acquire, ch->bd.acquire_value)) {
                return;
            }
            ch->phase = ch->direction == MM2S && ch->bd.is_packet ? SENDING_HEADER : MOVING;
            break;
        case SENDING_HEADER:
            if (!outlet_send_first(model, &ch->outlet, packet_header(ch))) {
                return;
            }
            ch->phase = MOVING;
            break;
        case MOVING: move(model, ch); return;
        case ENDING:
            if (referee_of(model) != NULL && !referee_of(model)->may_end(model, ch)) {
                return;
            }
            end_descriptor(model, ch);
            break;
        }
    }
}

channel *channel_at(npu_model *model, tile *t, uint32_t direction, uint32_t index)
{
    if (t == NULL || direction > MM2S || index >= t->layout->channels ||
        (t->row == 0 && !(model->device.shim_dmas >> t->column & 1))) {
        return NULL;
    }
    channel *ch = t->channels[direction][index];
    if (ch == NULL && (ch = actor_new(model, NPU_IS_CHANNEL, sizeof *ch, step_channel)) != NULL) {
        ch->actor.column = t->column;
        ch->tile = t;
        ch->direction = direction;
        ch->index = index;
        ch->depth = t->layout->depth[direction];
        ch->inlet.reader = ch->outlet.writer = &ch->actor;
        ch->inlet.words_acceptable = words_acceptable;
        ch->words_until_stall = UINT64_MAX;
        ch->task.op = ch->token_by = NPU_NONE;
        t->channels[direction][index] = ch;
    }
    return ch;
}

int32_t npu_model_channel(npu_model *model, uint32_t column, uint32_t row, uint32_t direction,
                          uint32_t index)
{
    const channel *ch = channel_at(model, tile_at(model, column, row), direction, index);
    return ch ? ch->actor.id : NPU_NONE;
}

void npu_model_stall(npu_model *model, int32_t id, uint64_t after_words)
{
    channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    if (ch != NULL) {
        ch->words_until_stall = after_words;
        ch->is_delayed = false;
        actor_wake(model, &ch->actor);
    }
}

void npu_model_delay(npu_model *model, int32_t id, uint64_t after_words)
{
    channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    if (ch != NULL) {
        npu_model_stall(model, id, after_words);
        ch->is_delayed = true;
        ch->delayed_word = ch->position + after_words + 1;
    }
}

void npu_model_end_delays(npu_model *model)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch != NULL && ch->is_delayed) {
            npu_model_stall(model, id, UINT64_MAX);
        }
    }
}
