/* A DMA channel: its task queue, and the steps of each descriptor. */
#include <string.h>

#include "model.h"

/* Cycles from a shim task's start to its first word. */
enum { MM2S_FROM_IDLE = 747, MM2S_IN_SERIES = 290, S2MM_START = 171 };
enum { TOKENS_KNOWN_TO_FIT = 8, NEIGHBOUR_CHANNELS = 4, OWN_WINDOW = 1 };
/* Bits of the control register. */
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

void push_task(npu_model *model, channel *ch, uint32_t word)
{
    const uint32_t first = bits(word, kind_of(ch) == MEMTILE ? 5 : 3, 0);
    const task next = {first, bits(word, 23, 16), bits(word, 31, 31), model->op};
    before_push(model, ch);
    if (ch->waiting == ch->tile->layout->depth[ch->direction]) {
        ch->errors |= QUEUE_OVERFLOWED;
        raise_event(model, NPU_EVENT_PUSH_DROPPED, &ch->actor, first, 0, 0);
        return;
    }
    if (model->is_open && ch->outlet.link_count == 0 && ch->inlet.sender_count == 0) {
        attach_default(model, ch);
    }
    note_push(model, ch, &next);
    ch->token_by = next.token ? next.op : ch->token_by;
    if (ch->phase == IDLE) {
        begin_task(ch, next, false);
        wake(model, &ch->actor);
    } else {
        ch->queue[ch->waiting++] = next;
        ch->peak_queue = MAX(ch->peak_queue, ch->waiting);
    }
    const uint32_t live = count_live_bds(ch->tile);
    ch->tile->peak_bds = MAX(ch->tile->peak_bds, live);
}

void reset_channel(npu_model *model, channel *ch)
{
    note_reset(model, ch);
    ch->waiting = ch->bd_id = 0;
    ch->phase = IDLE;
    ch->outlet.reads_ahead = false;
    ch->errors &= QUEUE_OVERFLOWED;
    end_packet(model, &ch->outlet);
    record_span(model, &ch->actor, ch->actor.state, ch->actor.time, model->now);
    block(&ch->actor, NPU_STATE_IDLE, NULL);
}

uint32_t channel_status(const channel *ch)
{
    const npu_state state = ch->actor.state;
    const unsigned bd_shift = ch->tile->layout->depth[ch->direction] > 4 ? 25 : 24;
    if (ch->phase == IDLE) {
        return ch->errors | ch->bd_id << bd_shift;
    }
    return ch->errors | CHANNEL_RUNNING | (ch->phase == STARTING ? 1 : 2) |
           ch->waiting << QUEUE_SIZE_SHIFT | ch->bd_id << bd_shift |
           (state == NPU_STATE_LOCK ? STALLED_ON_LOCK : 0) |
           (state >= NPU_STATE_DATA && state <= NPU_STATE_STALLED ? STALLED_ON_STREAM : 0);
}

static bool is_beyond_edge(const npu_model *model, int32_t column)
{
    return column < 0 || (uint32_t)column >= model->device.columns;
}

/* The tile that one of a memtile's three windows shows. NULL if it is closed to the channel. */
static tile *through_window(npu_model *model, const channel *ch, uint64_t window)
{
    if (kind_of(ch) != MEMTILE || window == OWN_WINDOW) {
        return ch->tile;
    }
    if (window > 2 || ch->index >= NEIGHBOUR_CHANNELS) {
        return NULL;
    }
    const int32_t column = ch->tile->column + (int32_t)window - OWN_WINDOW;
    if (is_beyond_edge(model, column) && !model->device.has_edge_windows) {
        return NULL;
    }
    return tile_at(model, column, ch->tile->row);
}

lock *lock_of(npu_model *model, const channel *ch, uint32_t id)
{
    tile *t = through_window(model, ch, id / MAX_LOCKS);
    return t ? &t->locks[id % MAX_LOCKS] : NULL;
}

static bool halt(npu_model *model, channel *ch, uint32_t error)
{
    ch->errors |= error;
    ch->phase = HALTED;
    raise_event(model, NPU_EVENT_CHANNEL_ERROR, &ch->actor, error, ch->bd_id, 0);
    return false;
}

static bool give_up(npu_model *model, channel *ch, npu_unknown what)
{
    ch->phase = HALTED;
    return raise_event(model, NPU_EVENT_UNKNOWN, &ch->actor, what, ch->bd_id, 0);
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

static bool find_memory_and_locks(npu_model *model, channel *ch)
{
    descriptor *bd = &ch->bd;
    const uint32_t window_bytes = ch->tile->layout->memory_bytes;
    ch->acquire = bd->acquires ? lock_of(model, ch, bd->acquire_id) : NULL;
    ch->release = bd->release_value ? lock_of(model, ch, bd->release_id) : NULL;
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
        ch->buffer = owner ? buffer_at(model, owner, (uint32_t)bd->address) : NPU_NONE;
        if (ch->buffer == NPU_NONE) {
            return halt(model, ch, MEMORY_OUT_OF_REACH);
        }
        is_outside = is_beyond_edge(model, owner->column);
        is_guessed = model->buffers[ch->buffer].is_guessed;
    }
    const lock *const locks[] = {ch->acquire, ch->release};
    for (unsigned k = 0; k < 2; k++) {
        is_outside |= locks[k] != NULL && is_beyond_edge(model, locks[k]->tile->column);
        is_guessed |= locks[k] != NULL && locks[k]->is_guessed;
    }
    if (is_outside) {
        raise_event(model, NPU_EVENT_ASSUMPTION, &ch->actor, NPU_UNKNOWN_WINDOW, ch->bd_id, 0);
    }
    if (is_guessed && ch->tile->sequence_bds >> ch->bd_id & 1) {
        raise_event(model, NPU_EVENT_GUESSED, &ch->actor, 0, 0, 0);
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
    *bd = decode_descriptor(registers, words);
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
    store_iteration(registers, words, bd->iteration == bd->last_iteration ? 0 : bd->iteration + 1);
    memset(ch->at, 0, sizeof ch->at);
    ch->moved = 0;
    ch->has_raced = false;
    return find_memory_and_locks(model, ch);
}

static uint32_t packet_header(const channel *ch)
{
    const uint32_t header = (uint32_t)ch->tile->column << 21 | ch->tile->row << 16 |
                            ch->bd.packet_type << 12 | ch->bd.packet_id;
    uint32_t is_even = 1;
    for (uint32_t rest = header; rest != 0; rest &= rest - 1) {
        is_even ^= 1;
    }
    return header | is_even << 31;
}

static uint32_t words_allowed(const channel *ch)
{
    return (uint32_t)MIN(ch->bd.length - ch->moved, ch->words_until_stall);
}

uint32_t channel_appetite(const channel *ch)
{
    return ch->phase == MOVING && !is_paused(ch) ? words_allowed(ch) : 0;
}

bool could_read_ahead(const channel *ch)
{
    const bool is_held_back = kind_of(ch) == SHIM && ch->actor.state == NPU_STATE_ROOM;
    bool fits = is_held_back && !ch->outlet.reads_ahead && !is_endless(ch);
    for (size_t k = 0; fits && k < ch->outlet.link_count; k++) {
        const link *l = &ch->outlet.links[k];
        fits = !l->is_active || l->to == NULL ||
               (uint64_t)l->to->count + (ch->bd.length - ch->moved) <=
                   l->to->capacity + NPU_READ_AHEAD_WORDS;
    }
    return fits;
}

/* Each gives the words that it has moved. If there are none, the channel is blocked. */
static uint32_t receive(npu_model *model, channel *ch, uint32_t most)
{
    const uint32_t count = MIN(most, words_of_one_sending(&ch->inlet));
    if (count == 0) {
        block(&ch->actor, NPU_STATE_DATA, NULL);
        return 0;
    }
    note_receiving(model, ch);
    take_words(model, &ch->inlet, model->stage, count);
    return scatter(model, ch, count) ? count : 0;
}

static uint32_t send(npu_model *model, channel *ch, uint32_t most)
{
    if (between_packets(&ch->outlet)) { /* The data bring their own header. */
        uint32_t at[DIMENSIONS];
        memcpy(at, ch->at, sizeof at);
        if (gather(model, ch, 1) && send_first_word(model, &ch->outlet, model->stage[0]) == SENT) {
            return 1;
        }
        memcpy(ch->at, at, sizeof at);
        return 0;
    }
    const uint32_t room = outlet_room(model, &ch->outlet), count = MIN(most, room);
    if (count == 0 || !gather(model, ch, count)) {
        return 0;
    }
    send_words(model, &ch->outlet, model->stage, count);
    return count;
}

static void advance(channel *ch, uint32_t words)
{
    ch->position += words;
    ch->words_until_stall -= ch->words_until_stall == UINT64_MAX ? 0 : words;
}

/* A descriptor of length 0 takes the turn of one word, so that time and order both pass. */
static void move_nothing(npu_model *model, channel *ch)
{
    advance(ch, 1);
    ch->phase = ENDING;
    work(model, &ch->actor, NPU_STATE_WORKING, MILLI);
}

static void move(npu_model *model, channel *ch)
{
    const uint32_t limit = chunk_limit(model), most = MIN(words_allowed(ch), limit);
    if (ch->words_until_stall == 0) {
        block(&ch->actor, NPU_STATE_STALLED, NULL);
        return;
    }
    if (ch->bd.length == 0) {
        move_nothing(model, ch);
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

    const uint32_t peak = kind_of(ch) == SHIM && ch->direction == MM2S ? 1050 : MILLI;
    const uint64_t pace = MAX(peak >> model->device.is_ve2, ch->outlet.millicycles);
    const uint64_t sender_end = ch->actor.not_before;
    work(model, &ch->actor, NPU_STATE_WORKING, count * pace);
    note_traffic(model, ch, count, sender_end);
    note_arrival(model, &ch->outlet);
}

static void end_task(npu_model *model, channel *ch)
{
    const bool has_route = model->is_open || kind_of(ch) == SHIM || ch->tile->routes_tokens;
    ch->tasks++;
    note_task_end(ch, has_route);
    if (ch->task.token && !has_route) {
        ch->tokens_lost++;
    } else if (ch->task.token && ++ch->tokens == TOKENS_KNOWN_TO_FIT + 1) {
        raise_event(model, NPU_EVENT_ASSUMPTION, &ch->actor, NPU_UNKNOWN_TOKEN_CAPACITY,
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
    note_descriptor_end(ch);
    ch->outlet.reads_ahead = false;
    if (ch->bd.ends_packet) {
        end_packet(model, &ch->outlet);
    }
    if (ch->release != NULL) {
        release(model, &ch->actor, ch->release, ch->bd.release_value);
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

/* A shim's latency follows the load of its first descriptor, since loading runs ahead of data. */
static void start(npu_model *model, channel *ch)
{
    note_task_start(model, ch);
    if (ch->actor.state != NPU_STATE_STARTING) { /* A turn, in which a schedule may hold it up. */
        work(model, &ch->actor, NPU_STATE_STARTING, 0);
    } else if (model->dispatch.is_partial && !(ch->tile->sequence_bds >> ch->bd_id & 1)) {
        model->nondeterminism |= NPU_OPEN_FOREIGN;
        ch->position++;
        end_task(model, ch);
        work(model, &ch->actor, NPU_STATE_WORKING, 0);
    } else if (load(model, ch)) {
        const uint64_t mm2s = ch->follows_on ? MM2S_IN_SERIES : MM2S_FROM_IDLE;
        const uint64_t cycles = kind_of(ch) != SHIM ? 0 : ch->direction == S2MM ? S2MM_START : mm2s;
        ch->phase = ACQUIRING;
        work(model, &ch->actor, NPU_STATE_STARTING, cycles * MILLI);
    } else {
        block(&ch->actor, NPU_STATE_HALTED, NULL);
    }
}

void step_channel(npu_model *model, actor *a)
{
    channel *ch = (channel *)a;
    if (ch->phase != IDLE && is_paused(ch)) {
        block(a, NPU_STATE_PAUSED, NULL);
        return;
    }
    for (;;) {
        switch (ch->phase) {
        case IDLE:
        case HALTED: block(a, ch->phase == IDLE ? NPU_STATE_IDLE : NPU_STATE_HALTED, NULL); return;
        case STARTING: start(model, ch); return;
        case LOADING: ch->phase = load(model, ch) ? ACQUIRING : HALTED; break;
        case ACQUIRING:
            if (ch->acquire != NULL && !acquire(model, a, ch->acquire, ch->bd.acquire_value)) {
                return;
            }
            ch->phase = ch->direction == MM2S && ch->bd.is_packet ? SENDING_HEADER : MOVING;
            break;
        case SENDING_HEADER:
            if (send_first_word(model, &ch->outlet, packet_header(ch)) == BLOCKED) {
                return;
            }
            ch->phase = MOVING;
            break;
        case MOVING: move(model, ch); return;
        case ENDING: end_descriptor(model, ch); break;
        }
    }
}

void npu_model_stall(npu_model *model, int32_t id, uint64_t after_words)
{
    channel *ch = (channel *)actor_of(model, id, NPU_IS_CHANNEL);
    if (ch != NULL) {
        ch->words_until_stall = after_words;
        ch->is_delayed = false;
        wake(model, &ch->actor);
    }
}

void npu_model_delay(npu_model *model, int32_t id, uint64_t after_words)
{
    channel *ch = (channel *)actor_of(model, id, NPU_IS_CHANNEL);
    if (ch != NULL) {
        npu_model_stall(model, id, after_words);
        ch->is_delayed = true;
    }
}

void npu_model_end_delays(npu_model *model)
{
    for (int32_t id = 0; (size_t)id < model->actor_count; id++) {
        const channel *ch = (channel *)actor_of(model, id, NPU_IS_CHANNEL);
        if (ch != NULL && ch->is_delayed) {
            npu_model_stall(model, id, UINT64_MAX);
        }
    }
}
