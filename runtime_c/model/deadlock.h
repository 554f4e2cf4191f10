/* Who waits for whom. This tells a hang from slow progress, and explains it. */
#pragma once

#include "base.h"

bool deadlock_could_help(npu_model *model, const actor *helper, const actor *a);
/* Returns whether nothing that can still move could end the current controller's wait. */
bool controller_is_deadlocked(npu_model *model);
/* Ends a delay, opens a lock that a part outside the file may release, or lets a shim read ahead.
 * Returns false if none of these is possible. */
bool deadlock_resolve(npu_model *model);
