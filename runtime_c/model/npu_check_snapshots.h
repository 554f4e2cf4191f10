/* Saves the whole state of a model, so that many runs can start from it. */
#ifndef NPU_CHECK_SNAPSHOTS_H
#define NPU_CHECK_SNAPSHOTS_H

#include "npu_model.h"

typedef struct npu_snapshot npu_snapshot;

/* Copies everything but the memory that the caller owns. Returns NULL if memory is short. */
npu_snapshot *npu_model_save(npu_model *model);
/* The snapshot must be of this model, and stays valid. No run may be under way. */
void npu_model_restore(npu_model *model, const npu_snapshot *snapshot);
/* This may also follow npu_model_delete(). */
void npu_model_discard(npu_snapshot *snapshot);

#endif
