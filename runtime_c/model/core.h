/* A core interprets the instructions that its body was translated into. */
#pragma once

#include "core_streams.h"
#include "schedule.h"

#pragma GCC visibility push(default)
#include "npu_check_cores.h"
#pragma GCC visibility pop

typedef struct core {
    actor actor;
    tile *tile;
    npu_instruction *code;
    uint32_t length, pc, slot_count;
    int64_t *slots; /* their first values follow, and then a snapshot */
    bool *unknown;  /* as npu_model_core_unknowns() gives it */
    uint32_t *live; /* as npu_model_reduce_core() takes it */
    uint64_t kernel_cycles;
    uint64_t row_start; /* the time at which its latest row of releases began, or 0 after a wait */
    uint32_t row_length;
    bool was_quiet, is_reduced, was_call_known, has_helped;
    core_streams streams;
    uint32_t value[NPU_CASCADE_WORDS]; /* what an instruction puts or gets */
} core;

/* This follows a write to the core's control register. */
void core_control(npu_model *model, core *c);
/* A *row* is some releases with only scalar bookkeeping between them. If the actor is a core whose
 * next release continues a row, this returns the time at which that began, and otherwise 0. */
uint64_t core_row_start(const actor *a);
bool core_uses(const core *c, const lock *l, npu_opcode how);
/* Returns the numbers of the slots whose values can still matter, or NULL if any can. */
const uint32_t *core_live_slots(const core *c, uint32_t *count);
void core_clear(npu_model *model, core *c);
