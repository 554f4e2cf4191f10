/* A core interprets the instructions that its body was translated into. */
#pragma once

#include "core_streams.h"
#include "schedule.h"

typedef struct core {
    actor actor;
    tile *tile;
    npu_instruction *code;
    uint32_t length, pc, slot_count;
    int64_t *slots; /* their first values follow, and then a snapshot */
    uint64_t kernel_cycles;
    bool was_quiet;
    core_streams streams;
    uint32_t value[NPU_CASCADE_WORDS]; /* what an instruction puts or gets */
} core;

/* This follows a write to the core's control register. */
void core_control(npu_model *model, core *c);
bool core_uses(const core *c, const lock *l, npu_opcode how);
void core_clear(npu_model *model, core *c);
