/* An opaque core has no code that the model could run. It is taken to be as helpful as can be. */
#pragma once

#include "core.h"

/* Takes all that its streams bring, and sends all that they take. */
void opaque_step(npu_model *model, core *c);
/* If such a core could release the lock, nobody waits for it from now on. */
bool opaque_frees(npu_model *model, lock *l);
