/* Runs one operation of npu_sync.h with given answers to its accesses, up to the next access. */
#include <setjmp.h>

#include "npu_controller.h"

enum { READ, WRITE, FENCE, TEST, DONE };

typedef struct {
    uint32_t kind, address, value;
} access;

static jmp_buf escape;
static const uint32_t *answers;
static uint32_t answers_left;
static access *next;

static uint32_t answer(uint32_t kind, uint32_t address, uint32_t value)
{
    if (answers_left == 0) {
        *next = (access){kind, address, value};
        longjmp(escape, 1);
    }
    answers_left--;
    return *answers++;
}

#define NPU_PORT_H
#define npu_port_read(controller, address) answer(READ, address, ((void)(controller), 0))
#define npu_port_write(controller, address, value) answer(WRITE, address, ((void)(controller), value))
#define npu_port_barrier(controller) answer(FENCE, 0, ((void)(controller), 0))
/* Time stands still, so a wait never expires unless it has no ticks at all. */
#define npu_port_clock(controller, last) answer(TEST, 0, ((void)(controller), 0))
#define npu_port_idle(controller) ((void)0)

#define NPU_MOST_TASKS 1
#define NPU_SHIM_BD_WORDS 8
#include "npu_sync.h"

static uint32_t operate(npu_controller *controller, npu_barrier *barrier, char what, uint32_t given)
{
    bool holds = false;
    int64_t value = 0;
    switch (what) {
    case 'i': npu_barrier_init(controller, barrier, NPU_ROW_BARRIERS); return 0;
    case 'a': npu_arrive(controller, barrier); return 0;
    case 'w': return npu_wait(controller, barrier, given, 0) == NPU_OK;
    case 't': return npu_try_wait(controller, barrier, given, 0, 0);
    case 'v': npu_vote(controller, NPU_ALL, given != 0, 0, &holds); return holds;
    default: npu_broadcast(controller, given, 1, 0, &value); return (uint32_t)value;
    }
}

/* `state` has the three words of a barrier, and is changed only when the operation is done. */
void advance(uint32_t id, uint32_t *state, char what, uint32_t given, const uint32_t *list,
             uint32_t count, access *out)
{
    npu_controller controller = {.budget = 1, .id = id};
    npu_barrier barrier = {state[0], state[1], state[2]};
    answers = list, answers_left = count, next = out;
    if (setjmp(escape) == 0) {
        *out = (access){DONE, 0, operate(&controller, &barrier, what, given)};
        state[0] = barrier.row, state[1] = barrier.first, state[2] = barrier.arrivals;
    }
}
