/* The timeline records what each actor does when. */
#pragma once

#include "observer.h"

struct timeline {
    npu_span *spans;
    size_t count;
    bool has_lost_spans;
};

extern const observer timeline_observer;

void timeline_clear(npu_model *model);
