/* The arithmetic of cores, beyond what the interpreter's loop does itself. */
#pragma once

#include "base.h"

/* Returns false if the operation has no result. `result` is slot `to`, which NPU_OP_FMA reads. */
bool arithmetic_compute(const npu_instruction *in, int64_t a, int64_t b, int64_t *result);

static inline int64_t sign_extended(uint64_t value, uint32_t width)
{
    return (int64_t)(value << (64 - width)) >> (64 - width);
}
