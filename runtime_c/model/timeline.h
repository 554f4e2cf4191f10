/* The timeline records what each actor does when, and when each lock is released. */
#pragma once

#include "observer.h"

struct timeline {
    npu_span *spans;
    npu_release *releases;
    size_t count, release_count;
    bool has_lost_spans, has_lost_releases;
};

extern const observer timeline_observer;

void timeline_clear(npu_model *model);
