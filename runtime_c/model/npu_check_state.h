/* The state of a model: what can steer its future, and what one dispatch hands to the next. */
#ifndef NPU_CHECK_STATE_H
#define NPU_CHECK_STATE_H

#include "npu_model.h"

/* A fingerprint may leave these out. */
typedef enum {
    NPU_OMIT_CLOCKS = 1,
    NPU_OMIT_TOKENS = 2,
    NPU_OMIT_HOST_ADDRESSES = 4,
    NPU_OMIT_LEFT_BEHIND = 8 /* idle descriptors and parameters, unless they are kept */
} npu_omission;

typedef struct {
    uint64_t low, high;
} npu_fingerprint;

/* Two states with one fingerprint have the same futures, but for their times. Where a controller
 * stands is for the caller to add. `omitted` has bits of npu_omission. */
npu_fingerprint npu_model_fingerprint(npu_model *model, uint32_t omitted);

#endif
