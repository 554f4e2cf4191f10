/* Performance counters. Each channel keeps totals of what its switch port sees; a counter shows how
 * far the total that it selects has risen since its registers were last written. */
#pragma once

#include "observer.h"

extern const observer counters_observer;

bool counters_have_register(const tile *t, uint32_t offset);
uint32_t counters_read(npu_model *model, const tile *t, uint32_t offset);
void counters_write(npu_model *model, tile *t, uint32_t offset, uint32_t value);
