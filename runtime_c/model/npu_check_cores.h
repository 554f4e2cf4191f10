/* What a check needs of cores, whose programs it has reduced to what steers them. */
#ifndef NPU_CHECK_CORES_H
#define NPU_CHECK_CORES_H

#include "npu_model.h"

/* From now on, an unknown value that steers the core stops the run. `live` starts with an entry
 * for each instruction. That is 0, or the index of a count and of so many numbers of slots: those
 * whose values can matter from that instruction on. */
bool npu_model_reduce_core(npu_model *model, int32_t actor, const uint32_t *live, uint32_t count);
/* Says that the course of some core depends on what the buffer holds. */
void npu_model_mark_steering(npu_model *model, int32_t buffer);

/* Returns a flag for each slot whose value is unknown. One more follows, which tells during
 * NPU_EVENT_CALL whether the call has unknown inputs. The caller may change them all. */
bool *npu_model_core_unknowns(npu_model *model, int32_t actor);
/* Returns whether an opaque core has been taken to release a lock. */
bool npu_model_core_has_helped(const npu_model *model, int32_t actor);

#endif
