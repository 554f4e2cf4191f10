/* A controller runs the sequence. The array moves while it is busy, and while it waits. */
#pragma once

#include "schedule.h"

enum { ACCESS_CYCLES = 14 };       /* firmware takes these for one register */
enum { STEPS_PER_LOOK = 1 << 10 }; /* a wait looks for a deadlock this often */

typedef struct {
    uint32_t address, mask, value;
} register_poll;

/* The actor's state says whether it waits for a token of `awaited`, or for the poll to hold. */
typedef struct {
    actor actor;
    channel *awaited;
    register_poll poll;
} controller;

static inline controller *current(const npu_model *model)
{
    return (controller *)model->controller;
}

typedef enum { IS_OVER, IS_DEADLOCKED, IS_LATE, IS_STOPPED } wait_end;

/* Lets the controller's own work take its time, and returns whether the run goes on. */
bool controller_spend(npu_model *model, uint64_t cycles);
wait_end controller_wait(npu_model *model, bool (*is_over)(npu_model *), uint64_t most_cycles);
/* This wait can fail only by stopping the run. */
bool controller_await(npu_model *model, bool (*is_over)(npu_model *));
