/* What a controller's read or write at an array address does. */
#pragma once

#include "base.h"

struct bus {
    const uint32_t *rewritten; /* the descriptor that this op has been checked for */
    uint64_t skipped;          /* cycles that firmware has slept with nothing to wait for */
    bool was_deadlocked;       /* in firmware's last sleep */
};

uint32_t bus_read(npu_model *model, uint32_t address);
void bus_write(npu_model *model, uint32_t address, uint32_t value);
/* This one writes a value that depends on the host's scratchpad. */
void bus_write_from_host(npu_model *model, uint32_t address, uint32_t value);
/* Reads the register, and makes it the one that the controller polls for any change. */
uint32_t bus_read_and_watch(npu_model *model, uint32_t address);
bool bus_has_changed(npu_model *model);
