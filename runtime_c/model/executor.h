/* What the firmware of an NPU does with a TXN 0.1 stream, and what XRT does to an ELF before.
 * A host that applies a patch table does the same as XRT. */
#pragma once

#include "base.h"

struct executor {
    int32_t image; /* the one that is loaded, or NPU_NONE */
    uint32_t scratchpad[NPU_SCRATCHPAD_WORDS], state_table[NPU_SCRATCHPAD_WORDS];
    word_list debug; /* what READ_REGS ops have read */
};
