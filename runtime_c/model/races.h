/* Finds races, and reads of buffers that nothing has written. */
#pragma once

#include "digest.h"
#include "trails.h"

/* These bytes have an initial value, or an earlier image has written them. */
typedef struct {
    const tile *tile;
    interval bytes;
} legacy;

struct races {
    npu_race latest;
    int32_t feeder;      /* the actor that has sent the words last received */
    uint64_t fed_before; /* what the receiver knew of it before them */
    bool has_polled_memory;
    legacy *legacies;
    size_t legacy_count;
};

extern const observer races_observer;

void races_forget(npu_model *model);
void races_digest(npu_model *model, digest *d);
