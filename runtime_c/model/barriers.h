/* Holds what controllers do at barriers and at uniform branches against the rules. The model counts
 * whole phases by itself, apart from the words that the firmware shares. */
#pragma once

#include "group.h"

void barrier_arrive(npu_model *model, group_controller *c, uint32_t row);
/* This comes when a wait begins, and after each test that fails. */
void barrier_check_phase(npu_model *model, group_controller *c);
void barrier_pass(npu_model *model, group_controller *c);
/* Returns a bit for each controller that the wait lacks. */
uint64_t barrier_awaited(const npu_model *model, const group_controller *c);
int64_t barrier_phase(const group_controller *c);
void barrier_check_uniform(npu_model *model, group_controller *c, uint32_t site, uint64_t value);
