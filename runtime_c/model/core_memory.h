/* The instructions with which a core reaches memory. Each returns false if the core stops. */
#pragma once

#include "core.h"

/* They set `has_stored` if they change anything that a core could wait for. */
bool core_load_or_store(npu_model *model, core *c, const npu_instruction *in, bool *has_stored);
bool core_touch(npu_model *model, core *c, const npu_instruction *in, bool *has_stored);
