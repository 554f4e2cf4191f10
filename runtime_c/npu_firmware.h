/* For emitted code only: waits, descriptors and task queues, through the port.
 * The including file defines NPU_MOST_TASKS and NPU_SHIM_BD_WORDS for its channels and its device.
 * Nothing here initialises or copies a whole struct, for which a compiler would call libc. */
#ifndef NPU_FIRMWARE_H
#define NPU_FIRMWARE_H

#include "npu_control.h"
#include "npu_port.h"

#define NPU_TRY(call)                     \
    do {                                  \
        const npu_status npu_is = (call); \
        if (npu_is != NPU_OK) {           \
            return npu_is;                \
        }                                 \
    } while (0)

/* Inlined at each call, these would be most of a function. */
#ifdef __GNUC__
#define NPU_SHARED __attribute__((noinline, unused)) static
#else
#define NPU_SHARED static inline
#endif

/* These tell the hardware model what is meant, and do nothing on a target. */
#ifndef NPU_NOTE
#define NPU_NOTE(controller, kind, a, b) ((void)(a), (void)(b))
#define NPU_UNFINISHED(controller, seen, most) (seen)
#endif

/* Addresses are those of the first controller's columns. Each other adds its own first column. */
#ifdef NPU_STAMP_COLUMNS
#define NPU_ORIGIN(controller) ((controller)->id * NPU_STAMP_COLUMNS << 25)
#else
#define NPU_ORIGIN(controller) 0U
#endif

static inline uint32_t npu_read(npu_controller *controller, uint32_t address)
{
    return npu_port_read(controller, NPU_ORIGIN(controller) + address);
}

static inline void npu_write(npu_controller *controller, uint32_t address, uint32_t value)
{
    npu_port_write(controller, NPU_ORIGIN(controller) + address, value);
}

/* Failures. */

#ifdef NPU_CHECK_TEXTS
#define NPU_TEXT(text) text
#else
#define NPU_TEXT(text) NULL
#endif

static inline void npu_clear_failure(npu_controller *controller)
{
    controller->line = 0;
}

static inline npu_status npu_stop(npu_controller *controller, npu_status status, uint32_t line,
                                  int64_t value, const char *check)
{
    controller->check = check;
    controller->line = line;
    controller->value = value;
    return status;
}

static inline npu_status npu_stop_waiting(npu_controller *controller, npu_status status,
                                          uint32_t line, uint32_t address, uint32_t word)
{
    controller->address = address;
    controller->column = (uint8_t)(address >> 25);
    controller->row = (uint8_t)(address >> 20 & 31U);
    return npu_stop(controller, status, line, word, NPU_TEXT("a wait has failed"));
}

/* Budgets. */

typedef struct {
    uint32_t left, last;
} npu_timer;

static inline void npu_timer_start(npu_controller *controller, npu_timer *timer, uint32_t ticks)
{
    timer->left = ticks;
    timer->last = npu_port_clock(controller, 0);
}

/* Call it after each test that fails. Time is read before the test that follows, so the last test
 * comes after the budget has run out, however late this processor wakes. */
static inline bool npu_tests_again(npu_controller *controller, npu_timer *timer)
{
    if (timer->left == 0) {
        return false;
    }
    NPU_NOTE(controller, TICKS_LEFT, timer->left, 0);
    npu_port_idle(controller);
    const uint32_t now = npu_port_clock(controller, timer->last), passed = now - timer->last;
    timer->left -= passed < timer->left ? passed : timer->left;
    timer->last = now;
    return true;
}

/* Registers. */

static inline void npu_modify(npu_controller *controller, uint32_t address, uint32_t value,
                              uint32_t mask)
{
    npu_write(controller, address, (npu_read(controller, address) & ~mask) | (value & mask));
}

static inline void npu_write_words(npu_controller *controller, uint32_t address,
                                   const uint32_t *words, uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        npu_write(controller, address + 4 * k, words[k]);
    }
}

/* Never reads again after a success, since a read of a lock's request window takes the lock. */
NPU_SHARED npu_status npu_poll(npu_controller *controller, uint32_t address, uint32_t value,
                                  uint32_t mask, uint32_t line)
{
    npu_timer timer;
    npu_timer_start(controller, &timer, controller->budget);
    for (uint32_t word; ((word = npu_read(controller, address)) & mask) != value;) {
        if (!npu_tests_again(controller, &timer)) {
            controller->direction = controller->channel = NPU_NO_CHANNEL;
            return npu_stop_waiting(controller, NPU_ERR_TIMEOUT, line,
                                    NPU_ORIGIN(controller) + address, word);
        }
    }
    npu_port_barrier(controller);
    NPU_NOTE(controller, POLLED, value, mask);
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* Writes a shim's descriptor. `words` has no address; bits 31:0 of that go to word 1, 47:32 to
 * word 2, and on AIE2PS 56:48 to word 8. */
NPU_SHARED void npu_write_shim_bd(npu_controller *controller, uint32_t bd, const uint32_t *words,
                                     uint64_t address)
{
    const uint32_t high = (uint32_t)(address >> 32);
    for (uint32_t k = 0; k < NPU_SHIM_BD_WORDS; k++) {
        const uint32_t part = k == 1 ? (uint32_t)address : k == 2 ? high & 0xFFFFU : k == 8 ? high >> 16 : 0;
        npu_write(controller, bd + 4 * k, words[k] | part);
    }
}

/* The same for one that is already written. `word_1` is that register's address. */
static inline void npu_patch(npu_controller *controller, uint32_t word_1, uint64_t address)
{
    npu_write(controller, word_1, (uint32_t)address);
    npu_modify(controller, word_1 + 4, (uint32_t)(address >> 32), 0xFFFFU);
    if (NPU_SHIM_BD_WORDS > 8) {
        npu_write(controller, word_1 + 28, (uint32_t)(address >> 48));
    }
}

/* Channels. There are no tokens: a task has finished when the status register counts no more
 * unfinished tasks than were pushed after it. */

#define NPU_QUEUE_WORD(token, repeat, id) ((uint32_t)(token) << 31 | (uint32_t)(repeat) << 16 | (id))

#define NPU_STATUS_OVERFLOW 0x00040000U
#define NPU_STATUS_ERRORS 0x00033F00U
#define NPU_STATUS_STICKY 0x00070000U   /* cleared by writing ones */
#define NPU_CONTROL_RESET 0x00000002U

typedef struct {
    uint32_t queue, status; /* array addresses. The control register is the word before the queue */
    uint32_t links;         /* descriptor 0's word that links it on; 0 if no chain is ever pushed */
    uint8_t bd_stride, link_bit; /* in bytes; the next id lies just above this bit */
    uint8_t direction, index, depth;
    uint8_t sharers; /* this and the following channels that use the same descriptors */
} npu_channel_facts;

typedef struct {
    const npu_channel_facts *facts;
    uint32_t tokens; /* of tasks that are known to have finished, and that no wait has taken */
    /* The others, newest first: NPU_TOKEN if it has one, and a bit for each of its descriptors. */
    uint32_t tasks[NPU_MOST_TASKS];
} npu_channel;

static inline void npu_channels_init(npu_channel *channels, const npu_channel_facts *facts,
                                     uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        channels[k].facts = &facts[k];
        channels[k].tokens = 0;
        for (uint32_t age = 0; age < NPU_MOST_TASKS; age++) {
            channels[k].tasks[age] = 0;
        }
    }
}

/* Notes that all but the newest `unfinished` tasks have finished. */
static inline void npu_retire(npu_channel *channel, uint32_t unfinished)
{
    for (uint32_t age = unfinished; age < NPU_MOST_TASKS; age++) {
        channel->tokens += channel->tasks[age] >> 31;
        channel->tasks[age] = 0;
    }
}

static inline uint32_t npu_unfinished(const npu_channel_facts *facts, uint32_t status)
{
    return (status >> 20 & (2U * facts->depth - 1U)) + ((status & NPU_STATUS_BUSY) != 0 ? 1U : 0U);
}

static inline npu_status npu_stop_channel(npu_controller *controller, const npu_channel_facts *facts,
                                          npu_status status, uint32_t line, uint32_t word)
{
    controller->direction = facts->direction;
    controller->channel = facts->index;
    return npu_stop_waiting(controller, status, line, NPU_ORIGIN(controller) + facts->status, word);
}

/* Waits until the channel has at most `most` unfinished tasks. */
NPU_SHARED npu_status npu_drain(npu_controller *controller, npu_channel *channel, uint32_t most,
                                   uint32_t line)
{
    const npu_channel_facts *facts = channel->facts;
    npu_status status = NPU_ERR_TIMEOUT;
    npu_timer timer;
    uint32_t word;
    npu_timer_start(controller, &timer, controller->budget);
    do {
        word = npu_read(controller, facts->status);
        if ((word & (NPU_STATUS_ERRORS | NPU_STATUS_OVERFLOW)) != 0) {
            status = (word & NPU_STATUS_ERRORS) != 0 ? NPU_ERR_CHANNEL_ERROR : NPU_ERR_QUEUE_OVERFLOW;
            break;
        }
        if (npu_unfinished(facts, word) <= most) {
            npu_retire(channel, NPU_UNFINISHED(controller, npu_unfinished(facts, word), most));
            npu_port_barrier(controller);
            return NPU_OK;
        }
    } while (npu_tests_again(controller, &timer));
    return npu_stop_channel(controller, facts, status, line, word);
}

static inline npu_status npu_make_room(npu_controller *controller, npu_channel *channel,
                                       uint32_t line)
{
    NPU_TRY(npu_drain(controller, channel, channel->facts->depth, line));
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* Waits for the task that would have sent the oldest token, and for no later one. */
NPU_SHARED npu_status npu_await(npu_controller *controller, npu_channel *channel, uint32_t line)
{
    for (uint32_t age = NPU_MOST_TASKS; channel->tokens == 0;) {
        if (age-- == 0) {
            return npu_stop_channel(controller, channel->facts, NPU_ERR_MISSING_TOKEN, line, 0);
        }
        if ((channel->tasks[age] & NPU_TOKEN) != 0) {
            NPU_TRY(npu_drain(controller, channel, age, line));
        }
    }
    channel->tokens--;
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* Waits until no task uses the descriptor. `channel` is the first of those that can reach it. */
NPU_SHARED npu_status npu_reclaim(npu_controller *controller, npu_channel *channel, uint32_t id,
                                     uint32_t line)
{
    for (const npu_channel *end = channel + channel->facts->sharers; channel < end; channel++) {
        for (uint32_t age = 0; age < NPU_MOST_TASKS; age++) {
            if ((channel->tasks[age] & npu_bd_bit(id)) != 0) {
                NPU_TRY(npu_drain(controller, channel, age, line));
            }
        }
    }
    return NPU_OK;
}

static inline void npu_push(npu_controller *controller, npu_channel *channel, uint32_t word,
                            uint32_t bds)
{
    npu_retire(channel, NPU_MOST_TASKS - 1);
    for (uint32_t age = NPU_MOST_TASKS - 1; age > 0; age--) {
        channel->tasks[age] = channel->tasks[age - 1];
    }
    channel->tasks[0] = (word & NPU_TOKEN) | bds;
    npu_port_barrier(controller);
    npu_write(controller, channel->facts->queue, word & ~NPU_TOKEN);
}

/* Pushes a task of one descriptor. */
NPU_SHARED void npu_start(npu_controller *controller, npu_channel *channel, uint32_t word)
{
    npu_push(controller, channel, word, npu_bd_bit(word & 63U));
}

/* Pushes a task that may have more, and reads its links to learn which. */
NPU_SHARED void npu_start_chain(npu_controller *controller, npu_channel *channel, uint32_t word)
{
    const npu_channel_facts *facts = channel->facts;
    const uint32_t ids = facts->link_bit < 26 ? 63U : 15U;
    uint32_t bds = 0;
    for (uint32_t id = word & ids; id < 48U && (bds & npu_bd_bit(id)) == 0;) {
        const uint32_t link = npu_read(controller, facts->links + id * facts->bd_stride);
        bds |= npu_bd_bit(id);
        id = (link >> facts->link_bit & 1U) != 0 ? link >> (facts->link_bit + 1U) & ids : id;
    }
    npu_push(controller, channel, word, bds);
}

/* Comes before a reset: the tasks that have finished by now keep their tokens. */
static inline void npu_abandon(npu_controller *controller, npu_channel *channel)
{
    npu_retire(channel,
               npu_unfinished(channel->facts, npu_read(controller, channel->facts->status)));
    for (uint32_t age = 0; age < NPU_MOST_TASKS; age++) {
        channel->tasks[age] = 0;
    }
}

/* Gives each channel one wait to become idle. Shims come last: resetting the others may let them
 * drain. */
static inline npu_status npu_settle(npu_controller *controller, const npu_channel_facts *facts,
                                    uint32_t count, bool resets, uint32_t line)
{
    npu_status result = NPU_OK;
    npu_clear_failure(controller);
    while (count-- > 0) {
        npu_channel channel;
        npu_channels_init(&channel, &facts[count], 1);
        if (resets && (facts[count].queue >> 20 & 31U) != 0) {
            npu_modify(controller, facts[count].queue - 4, NPU_CONTROL_RESET, NPU_CONTROL_RESET);
            npu_modify(controller, facts[count].queue - 4, 0, NPU_CONTROL_RESET);
        }
        if (resets) {
            npu_write(controller, facts[count].status, NPU_STATUS_STICKY);
        }
        const npu_status status = npu_drain(controller, &channel, 0, line);
        result = status != NPU_OK ? status : result;
    }
    return result;
}

/* Tables, for long runs of constant steps. A step is a word with its kind and its source line, and
 * then its operands. `channel` is an index into the function's channels. */

enum {
    NPU_STEP_WRITE, NPU_STEP_MODIFY, NPU_STEP_POLL, NPU_STEP_WORDS, NPU_STEP_SHIM_BD, NPU_STEP_PATCH,
    NPU_STEP_RECLAIM, NPU_STEP_MAKE_ROOM, NPU_STEP_START, NPU_STEP_AWAIT, NPU_STEP_ABANDON
};

#define NPU_STEP(kind, line) ((uint32_t)(line) << 4 | NPU_STEP_##kind)
#define NPU_DO_WRITE(line, address, value) NPU_STEP(WRITE, line), (address), (value)
#define NPU_DO_MODIFY(line, address, value, mask) NPU_STEP(MODIFY, line), (address), (value), (mask)
#define NPU_DO_POLL(line, address, value, mask) NPU_STEP(POLL, line), (address), (value), (mask)
/* `words` is an index into the table's data, where equal blocks stand once. */
#define NPU_DO_WORDS(line, address, words, count) NPU_STEP(WORDS, line), (address), (words), (count)
#define NPU_OFFSET(buffer, offset) \
    (uint32_t)(offset), (uint32_t)((uint64_t)(offset) >> 32) | (uint32_t)(buffer) << 16
#define NPU_DO_SHIM_BD(line, bd, words, buffer, offset) \
    NPU_STEP(SHIM_BD, line), (bd), NPU_OFFSET(buffer, offset), (words)
#define NPU_DO_PATCH(line, word_1, buffer, offset) \
    NPU_STEP(PATCH, line), (word_1), NPU_OFFSET(buffer, offset)
#define NPU_DO_RECLAIM(line, channel, id) NPU_STEP(RECLAIM, line), (channel) | (id) << 16
#define NPU_DO_MAKE_ROOM(line, channel) NPU_STEP(MAKE_ROOM, line), (channel)
#define NPU_DO_START(line, channel, token, repeat, id) \
    NPU_STEP(START, line), (channel) | (id) << 16 | (uint32_t)(repeat) << 22 | (uint32_t)(token) << 31
#define NPU_DO_AWAIT(line, channel) NPU_STEP(AWAIT, line), (channel)
#define NPU_DO_ABANDON(line, channel) NPU_STEP(ABANDON, line), (channel)

static inline npu_status npu_do_on_channel(npu_controller *controller, npu_channel *channels,
                                           const uint32_t *step)
{
    npu_channel *channel = &channels[step[1] & 0xFFFFU];
    const uint32_t line = step[0] >> 4, id = step[1] >> 16 & 63U;
    const uint32_t word = NPU_QUEUE_WORD(step[1] >> 31, step[1] >> 22 & 255U, id);
    switch (step[0] & 15U) {
    case NPU_STEP_RECLAIM: return npu_reclaim(controller, channel, id, line);
    case NPU_STEP_MAKE_ROOM: return npu_make_room(controller, channel, line);
    case NPU_STEP_AWAIT: return npu_await(controller, channel, line);
    case NPU_STEP_ABANDON: npu_abandon(controller, channel); break;
    default:
        if (channel->facts->links != 0) {
            npu_start_chain(controller, channel, word);
        } else {
            npu_start(controller, channel, word);
        }
    }
    return NPU_OK;
}

static inline uint64_t npu_address_of(const uint64_t *buffers, const uint32_t *step)
{
    return buffers[step[3] >> 16] + ((uint64_t)(step[3] & 0xFFFFU) << 32 | step[2]);
}

static inline npu_status npu_execute(npu_controller *controller, npu_channel *channels,
                                     const uint64_t *buffers, const uint32_t *data,
                                     const uint32_t *step, size_t words)
{
    for (const uint32_t *end = step + words; step < end;) {
        const uint32_t kind = step[0] & 15U;
        switch (kind) {
        case NPU_STEP_WRITE: npu_write(controller, step[1], step[2]); break;
        case NPU_STEP_MODIFY: npu_modify(controller, step[1], step[2], step[3]); break;
        case NPU_STEP_POLL:
            NPU_TRY(npu_poll(controller, step[1], step[2], step[3], step[0] >> 4));
            break;
        case NPU_STEP_WORDS: npu_write_words(controller, step[1], data + step[2], step[3]); break;
        case NPU_STEP_SHIM_BD:
            npu_write_shim_bd(controller, step[1], data + step[4], npu_address_of(buffers, step));
            break;
        case NPU_STEP_PATCH: npu_patch(controller, step[1], npu_address_of(buffers, step)); break;
        default: NPU_TRY(npu_do_on_channel(controller, channels, step));
        }
        step += kind >= NPU_STEP_RECLAIM ? 2 : kind == NPU_STEP_WRITE ? 3 : kind == NPU_STEP_SHIM_BD ? 5 : 4;
    }
    return NPU_OK;
}

#endif
