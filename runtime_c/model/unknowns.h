/* Which values are unknown, since they depend on data that the user has not given. */
#pragma once

#include "tiles.h"

extern const observer unknowns_observer;

bool unknowns_in_tile(const tile *t, uint64_t address, uint64_t bytes);
bool unknowns_in(const region *buffer, uint64_t offset, uint64_t bytes);
/* Returns whether that has changed anything. Outside tiles, what is unknown stays so. */
bool unknowns_mark(npu_model *model, region *buffer, uint64_t offset, uint64_t bytes,
                   bool is_unknown);
/* Returns whether some sender may have given the inlet an unknown word. */
bool unknowns_reach(const npu_model *model, const inlet *in);
/* An unknown value decides what the actor does. A run without data may just lack the value. */
bool unknowns_stop(npu_model *model, actor *a);
