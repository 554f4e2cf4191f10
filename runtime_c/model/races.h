/* A race is two transfers that reach one word in no fixed order, where one of them writes it. */
#pragma once

#include "observer.h"

struct races {
    struct accesses *accesses;
    size_t bytes;
    int32_t feeder;      /* the channel that has sent the words last received */
    uint64_t fed_before; /* what the receiver knew of it before them */
};

extern const observer races_observer;

void races_forget(npu_model *model);
