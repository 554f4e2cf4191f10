/* For emitted code only: waits, descriptors and task queues, through the port.
 * The including file defines NPU_MOST_TASKS and NPU_SHIM_BD_WORDS for its channels and its device.
 * Nothing here initialises or copies a whole struct, for which a compiler would call libc. */
#ifndef NPU_FIRMWARE_H
#define NPU_FIRMWARE_H

#include "npu_port.h"
#include "npu_queue.h"

#define NPU_TRY(call)                     \
    do {                                  \
        const npu_status npu_is = (call); \
        if (npu_is != NPU_OK) {           \
            return npu_is;                \
        }                                 \
    } while (0)

/* Inlined at each call, these would be most of a function. */
#ifdef __GNUC__
#define NPU_NOINLINE __attribute__((noinline, unused)) static
#else
#define NPU_NOINLINE static inline
#endif

/* These tell the hardware model what is meant, and do nothing on a target. */
#ifndef NPU_NOTE
#define NPU_NOTE(controller, kind, a, b) ((void)(a), (void)(b))
#define NPU_UNFINISHED(controller, seen, most) (seen)
#endif

/* Addresses are those of the first controller's columns. Each other adds its own first column. */
#ifdef NPU_STAMP_COLUMNS
#define NPU_ORIGIN(controller) ((controller)->id * NPU_STAMP_COLUMNS << NPU_COLUMN_SHIFT)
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
    controller->column = (uint8_t)(address >> NPU_COLUMN_SHIFT);
    controller->row = (uint8_t)NPU_ROW_OF(address);
    return npu_stop(controller, status, line, word, NPU_TEXT("a wait has failed"));
}

/* Budgets. */

typedef struct {
    uint32_t left; /* ticks */
    uint32_t last; /* the clock's latest reading */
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
    const uint32_t now = npu_port_clock(controller, timer->last);
    const uint32_t passed = now - timer->last;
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
        npu_write(controller, address + NPU_WORD_BYTES * k, words[k]);
    }
}

/* It never reads again after a success, since a read of a lock's request window takes the lock. */
NPU_NOINLINE npu_status npu_poll(npu_controller *controller, uint32_t address, uint32_t value,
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

/* A shim's descriptor keeps bits 31:0, 47:32 and, on AIE2PS, 56:48 of an address in three words. */
enum { NPU_BD_ADDRESS_LOW = 1, NPU_BD_ADDRESS_HIGH = 2, NPU_BD_ADDRESS_TOP = 8 };
#define NPU_ADDRESS_HIGH_MASK 0xFFFFU

/* Gives the bits of an address that belong in one word of a shim's descriptor. */
static inline uint32_t npu_address_part(uint64_t address, uint32_t word)
{
    switch (word) {
    case NPU_BD_ADDRESS_LOW: return (uint32_t)address;
    case NPU_BD_ADDRESS_HIGH: return (uint32_t)(address >> 32) & NPU_ADDRESS_HIGH_MASK;
    case NPU_BD_ADDRESS_TOP: return (uint32_t)(address >> 48);
    default: return 0;
    }
}

/* The address fields of `words` must be 0. */
NPU_NOINLINE void npu_write_shim_bd(npu_controller *controller, uint32_t bd, const uint32_t *words,
                                    uint64_t address)
{
    for (uint32_t k = 0; k < NPU_SHIM_BD_WORDS; k++) {
        npu_write(controller, bd + NPU_WORD_BYTES * k, words[k] | npu_address_part(address, k));
    }
}

/* Optimised firmware remembers what it has written to a descriptor during this call. */
typedef struct {
    uint32_t words[NPU_SHIM_BD_WORDS]; /* no descriptor is longer than a shim's */
    bool is_known;
} npu_bd_copy;

static inline void npu_bd_copies_init(npu_bd_copy *copies, uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        copies[k].is_known = false;
    }
}

enum { NPU_CORE_BD_WORDS = 6, NPU_CORE_BD_ITERATION = 4, NPU_BD_ITERATION = 6 };

/* Writes the words that differ from the copy, and any iteration count, since the hardware steps
 * that. `address` is 0 unless the descriptor is a shim's whose address fields in `words` are 0. */
NPU_NOINLINE void npu_change_bd(npu_controller *controller, uint32_t bd, const uint32_t *words,
                                uint32_t count, uint64_t address, npu_bd_copy *copy)
{
    const uint32_t iteration = count == NPU_CORE_BD_WORDS ? NPU_CORE_BD_ITERATION : NPU_BD_ITERATION;
    for (uint32_t k = 0; k < count; k++) {
        const uint32_t word = words[k] | npu_address_part(address, k);
        if (!copy->is_known || word != copy->words[k] || (k == iteration && word != 0)) {
            npu_write(controller, bd + NPU_WORD_BYTES * k, word);
            copy->words[k] = word;
        } else {
            NPU_NOTE(controller, UNCHANGED, 0, 0);
        }
    }
    copy->is_known = true;
}

static inline void npu_change_words(npu_controller *controller, uint32_t bd, const uint32_t *words,
                                    uint32_t count, npu_bd_copy *copy)
{
    npu_change_bd(controller, bd, words, count, 0, copy);
}

static inline void npu_change_shim_bd(npu_controller *controller, uint32_t bd,
                                      const uint32_t *words, uint64_t address, npu_bd_copy *copy)
{
    npu_change_bd(controller, bd, words, NPU_SHIM_BD_WORDS, address, copy);
}

/* Changes the address in a shim's descriptor. `low` is the register of its low bits. */
static inline void npu_patch(npu_controller *controller, uint32_t low, uint64_t address)
{
    const uint32_t bd = low - NPU_WORD_BYTES * NPU_BD_ADDRESS_LOW;
    npu_write(controller, low, npu_address_part(address, NPU_BD_ADDRESS_LOW));
    npu_modify(controller, bd + NPU_WORD_BYTES * NPU_BD_ADDRESS_HIGH,
               npu_address_part(address, NPU_BD_ADDRESS_HIGH), NPU_ADDRESS_HIGH_MASK);
    if (NPU_SHIM_BD_WORDS > NPU_BD_ADDRESS_TOP) {
        npu_write(controller, bd + NPU_WORD_BYTES * NPU_BD_ADDRESS_TOP,
                  npu_address_part(address, NPU_BD_ADDRESS_TOP));
    }
}

/* Channels. The hardware sends firmware no tokens: a task has finished when the status register
 * counts no more unfinished tasks than were pushed after it. */

typedef struct {
    uint32_t queue, status; /* array addresses. The control register is the word before the queue */
    uint32_t links; /* the register with descriptor 0's link, or 0 if no chain is ever pushed */
    uint8_t bd_stride;       /* in bytes */
    uint8_t use_next_bd_bit; /* the field next_bd lies just above this bit */
    uint8_t next_bd_max;
    uint8_t direction, index, depth;
    uint8_t sharers; /* counts this channel and the following ones that use the same descriptors */
} npu_channel_facts;

typedef struct {
    const npu_channel_facts *facts;
    npu_queue queue;
} npu_channel;

static inline void npu_channels_init(npu_channel *channels, const npu_channel_facts *facts,
                                     uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        channels[k].facts = &facts[k];
        npu_queues_init(&channels[k].queue, 1);
    }
}

static inline uint32_t npu_unfinished(const npu_channel_facts *facts, uint32_t status)
{
    const uint32_t running = (status & NPU_STATUS_BUSY) != 0 ? 1U : 0U;
    return (status >> NPU_STATUS_WAITING_SHIFT & NPU_STATUS_WAITING_MAX(facts->depth)) + running;
}

static inline npu_status npu_stop_channel(npu_controller *controller, const npu_channel_facts *facts,
                                          npu_status status, uint32_t line, uint32_t word)
{
    controller->direction = facts->direction;
    controller->channel = facts->index;
    return npu_stop_waiting(controller, status, line, NPU_ORIGIN(controller) + facts->status, word);
}

/* Waits until the channel has at most `most` unfinished tasks. */
NPU_NOINLINE npu_status npu_drain(npu_controller *controller, npu_channel *channel, uint32_t most,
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
        const uint32_t unfinished = npu_unfinished(facts, word);
        if (unfinished <= most) {
            npu_queue_retire(&channel->queue, NPU_UNFINISHED(controller, unfinished, most));
            npu_port_barrier(controller);
            return NPU_OK;
        }
    } while (npu_tests_again(controller, &timer));
    return npu_stop_channel(controller, facts, status, line, word);
}

static inline npu_status npu_wait_for_room(npu_controller *controller, npu_channel *channel,
                                           uint32_t line)
{
    NPU_TRY(npu_drain(controller, channel, channel->facts->depth, line));
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* Waits for the task that would have sent the oldest token, and for no later one. */
NPU_NOINLINE npu_status npu_await(npu_controller *controller, npu_channel *channel, uint32_t line)
{
    if (channel->queue.tokens == 0) {
        const uint32_t age = npu_queue_next_token(&channel->queue);
        if (age == NPU_NO_TASK) {
            return npu_stop_channel(controller, channel->facts, NPU_ERR_MISSING_TOKEN, line, 0);
        }
        NPU_TRY(npu_drain(controller, channel, age, line));
    }
    channel->queue.tokens--;
    NPU_NOTE(controller, WAITED, 0, 0);
    return NPU_OK;
}

/* Waits until no task uses the descriptor. `channel` is the first of those that can reach it. */
NPU_NOINLINE npu_status npu_reclaim(npu_controller *controller, npu_channel *channel, uint32_t id,
                                    uint32_t line)
{
    for (const npu_channel *end = channel + channel->facts->sharers; channel < end; channel++) {
        const uint32_t age = npu_queue_last_use(&channel->queue, id);
        if (age != NPU_NO_TASK) {
            NPU_TRY(npu_drain(controller, channel, age, line));
        }
    }
    return NPU_OK;
}

/* `word` is for the queue register, and `bds` has the npu_bd_bit() of each descriptor. */
static inline void npu_push(npu_controller *controller, npu_channel *channel, uint32_t word,
                            uint32_t bds)
{
    npu_queue_push(&channel->queue, (word & NPU_TOKEN) | bds);
    npu_port_barrier(controller);
    npu_write(controller, channel->facts->queue, word & ~NPU_TOKEN);
}

/* Pushes a task of one descriptor. */
NPU_NOINLINE void npu_start(npu_controller *controller, npu_channel *channel, uint32_t word)
{
    npu_push(controller, channel, word, npu_bd_bit(word & NPU_START_BD_MASK));
}

/* Pushes a task that may have several descriptors, and reads their links to learn which. */
NPU_NOINLINE void npu_start_chain(npu_controller *controller, npu_channel *channel, uint32_t word)
{
    const npu_channel_facts *facts = channel->facts;
    uint32_t bds = 0;
    uint32_t id = word & facts->next_bd_max;
    while (id < NPU_TILE_IDS && (bds & npu_bd_bit(id)) == 0) {
        const uint32_t link = npu_read(controller, facts->links + id * facts->bd_stride);
        bds |= npu_bd_bit(id);
        if ((link >> facts->use_next_bd_bit & 1U) != 0) {
            id = link >> (facts->use_next_bd_bit + 1U) & facts->next_bd_max;
        }
    }
    npu_push(controller, channel, word, bds);
}

/* Call it before a reset. The tasks that have finished by now keep their tokens. */
static inline void npu_abandon(npu_controller *controller, npu_channel *channel)
{
    const uint32_t status = npu_read(controller, channel->facts->status);
    npu_queue_retire(&channel->queue, npu_unfinished(channel->facts, status));
    npu_queue_forget_tasks(&channel->queue);
}

/* Gives each channel one wait to become idle. Shims, which have no reset, come last: resetting the
 * others may let them drain. */
static inline npu_status npu_settle(npu_controller *controller, const npu_channel_facts *facts,
                                    uint32_t count, bool resets, uint32_t line)
{
    npu_status result = NPU_OK;
    npu_clear_failure(controller);
    while (count-- > 0) {
        const uint32_t control = facts[count].queue - NPU_WORD_BYTES;
        const bool is_shim = NPU_ROW_OF(facts[count].queue) == 0;
        npu_channel channel;
        npu_channels_init(&channel, &facts[count], 1);
        if (resets && !is_shim) {
            npu_modify(controller, control, NPU_CONTROL_RESET, NPU_CONTROL_RESET);
            npu_modify(controller, control, 0, NPU_CONTROL_RESET);
        }
        if (resets) {
            npu_write(controller, facts[count].status, NPU_STATUS_STICKY);
        }
        const npu_status status = npu_drain(controller, &channel, 0, line);
        result = status != NPU_OK ? status : result;
    }
    return result;
}

#endif
