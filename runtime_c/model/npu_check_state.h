/* The state of a model: what can steer its future, and what one dispatch hands to the next. */
#ifndef NPU_CHECK_STATE_H
#define NPU_CHECK_STATE_H

#include "npu_model.h"

/* A fingerprint may leave these out. */
typedef enum {
    NPU_OMIT_TOKENS = 1,
    NPU_OMIT_LEFT_BEHIND = 2 /* idle descriptors and parameters, unless they are kept */
} npu_omission;

typedef struct {
    uint64_t low, high;
} npu_fingerprint;

/* Two states with one fingerprint have the same futures, but for their times. Where a controller
 * stands is for the caller to add. `omitted` has bits of npu_omission. */
npu_fingerprint npu_model_fingerprint(npu_model *model, uint32_t omitted);

/* Ends a dispatch of a check. The idle descriptors and the parameters are *left behind*: the next
 * dispatch is expected to overwrite them before it uses them. The `kept` words are the exceptions.
 * Their array addresses must ascend. */
void npu_model_hand_over(npu_model *model, const uint32_t *kept, size_t count);
/* Lets each actor forget what it knows of those with whom it shares no buffer, as far as the
 * controller can teach it that again. More states are then alike. Knowing less can only add
 * findings, so a dispatch that has none is safe; but one that it has may be false. */
void npu_model_forget(npu_model *model);
/* Returns the words that were left behind, and have been used after all. */
const uint32_t *npu_model_inherited(const npu_model *model, size_t *count);
/* Returns those that were left behind, and written again with the same value. Such a write has
 * counted as a change, since other arguments could have left another value. */
const uint32_t *npu_model_rewritten(const npu_model *model, size_t *count);

/* Returns the first channel from `id` on that the sequence has left with an output or a token. */
int32_t npu_model_next_loose_end(npu_model *model, int32_t id);

typedef struct {
    int32_t channel;
    bool is_unused;         /* they are words of an input on which no output depends yet */
    uint64_t before, after; /* the words that were left after the last dispatch, and after this */
} npu_leftover;

/* Call this once after each dispatch. It is true if that was like the one before, but has left
 * other data in flight. */
bool npu_model_find_leftover(npu_model *model, npu_leftover *out);

/* Returns a core or a static program that has ended, and that the actor waits for, directly or
 * through others; or else NPU_NONE. */
int32_t npu_model_find_spent(npu_model *model, int32_t actor);

#endif
