/* A core has a stream port and a cascade, each with a way in and a way out. */
#pragma once

#include "streams.h"

enum { CASCADE_VALUES = 4 }; /* in flight from one core to the next */

typedef struct {
    inlet inlets[NPU_CASCADE + 1];
    outlet outlets[NPU_CASCADE + 1];
    npu_transfer transfer; /* its `words` are NULL unless the core is in a put or a get */
    uint32_t moved;
} core_streams;

void core_streams_init(core_streams *s, actor *core);
void core_streams_begin(core_streams *s, npu_transfer transfer);
/* Returns whether the transfer is over. Otherwise the core has worked on it, or is blocked. */
bool core_streams_finish(npu_model *model, core_streams *s);
void core_streams_clear(npu_model *model, core_streams *s);

static inline uint32_t words_of_value(npu_core_stream kind)
{
    return kind == NPU_CASCADE ? NPU_CASCADE_WORDS : 1;
}
