/* For emitted code only: the record of a task queue. The including file defines NPU_MOST_TASKS.
 *
 * A channel runs its tasks in order. A wait takes its oldest token, and so proves that token's task
 * finished, and all before it. The queue guard, safe reuse and firmware all use this record. */
#ifndef NPU_QUEUE_H
#define NPU_QUEUE_H

#include "npu_control.h"
#include "npu_registers.h"

typedef struct {
    uint32_t tokens; /* those of finished tasks that no wait has taken yet */
    /* The tasks that are not known to have finished, by age: the number of pushes since. Each is
     * the npu_bd_bit() of all its descriptors, and NPU_TOKEN if it issues one. */
    uint32_t tasks[NPU_MOST_TASKS];
} npu_queue;

#define NPU_NO_TASK NPU_MOST_TASKS
#define NPU_UNKNOWN_BD (1U << NPU_POOL_IDS)

/* A channel reaches only one half of a memtile's descriptors, so the halves share their bits. */
static inline uint32_t npu_bd_bit(uint32_t id)
{
    return 1U << (id < NPU_POOL_IDS ? id : id < NPU_TILE_IDS ? id - NPU_POOL_IDS : NPU_POOL_IDS);
}

static inline void npu_queue_forget_tasks(npu_queue *queue)
{
    for (uint32_t age = 0; age < NPU_MOST_TASKS; age++) {
        queue->tasks[age] = 0;
    }
}

static inline void npu_queues_init(npu_queue *queues, uint32_t count)
{
    for (uint32_t k = 0; k < count; k++) {
        queues[k].tokens = 0;
        npu_queue_forget_tasks(&queues[k]);
    }
}

/* A task that drops off the end has finished, or else the push would have found no room. */
NPU_HOT void npu_queue_push(npu_queue *queue, uint32_t task)
{
    for (uint32_t age = 0; age < NPU_MOST_TASKS; age++) {
        const uint32_t older = queue->tasks[age];
        queue->tasks[age] = task;
        task = older;
    }
    queue->tokens += task / NPU_TOKEN;
}

/* Notes that all but the newest `unfinished` tasks have finished. */
NPU_HOT void npu_queue_retire(npu_queue *queue, uint32_t unfinished)
{
    for (uint32_t age = unfinished; age < NPU_MOST_TASKS; age++) {
        queue->tokens += queue->tasks[age] / NPU_TOKEN;
        queue->tasks[age] = 0;
    }
}

/* Gives the bits of all tasks that are younger than `ages`. */
NPU_HOT uint32_t npu_queue_in_use(const npu_queue *queue, uint32_t ages)
{
    uint32_t bits = 0;
    for (uint32_t age = 0; age < ages; age++) {
        bits |= queue->tasks[age];
    }
    return bits;
}

/* Gives the age of the oldest task that issues a token, or NPU_NO_TASK. */
static inline uint32_t npu_queue_next_token(const npu_queue *queue)
{
    for (uint32_t age = NPU_MOST_TASKS; age-- > 0;) {
        if ((queue->tasks[age] & NPU_TOKEN) != 0) {
            return age;
        }
    }
    return NPU_NO_TASK;
}

/* Gives the age of the newest task that runs a descriptor, or NPU_NO_TASK. */
static inline uint32_t npu_queue_last_use(const npu_queue *queue, uint32_t id)
{
    uint32_t age = 0;
    while (age < NPU_MOST_TASKS && (queue->tasks[age] & npu_bd_bit(id)) == 0) {
        age++;
    }
    return age;
}

static inline void npu_queue_wait(npu_queue *queue)
{
    if (queue->tokens == 0) {
        npu_queue_retire(queue, npu_queue_next_token(queue));
    }
    queue->tokens -= queue->tokens != 0 ? 1U : 0U;
}

/* Brings to the top of the pool the topmost id that no task of these queues runs. Failing that, it
 * takes the topmost of those whose last use is the oldest. */
static inline void npu_pool_prefer_proven(npu_pool *pool, const npu_queue *queues, uint32_t count)
{
    for (uint32_t ages = NPU_MOST_TASKS; ages > 0; ages--) {
        uint32_t in_use = 0;
        for (uint32_t k = 0; k < count; k++) {
            in_use |= npu_queue_in_use(&queues[k], ages);
        }
        for (uint32_t at = pool->count; at-- > 0;) {
            if ((in_use & npu_bd_bit(pool->ids[at])) == 0) {
                npu_pool_lift(pool, at);
                return;
            }
        }
    }
}

#endif
