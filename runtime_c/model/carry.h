/* What one dispatch carries into the next.
 *
 * Each dispatch leaves descriptors and parameters behind, which depend on its arguments. If they
 * made states differ, a check would have to try each set of arguments after each other one. So the
 * fingerprint leaves them out, and this part notes each word that a later dispatch uses before it
 * has overwritten it. A dispatch that uses none runs alike from all states with that fingerprint.
 * Otherwise the check starts again, and keeps that word in the fingerprint.
 */
#pragma once

#include "observer.h"

extern const observer carry_observer;

/* Returns whether the word was left behind. A write to it then counts as a change. */
bool carry_is_inherited(npu_model *model, const tile *t, uint32_t offset);
const word_list *carry_kept(const npu_model *model);
