/* The bytes that an access reaches, and where two accesses reach the same. */
#pragma once

#include "layout.h"

/* A pattern has elements of `width` bytes, in the order in which a descriptor walks its words. The
 * first dimension without a wrap is the last. Padding counts among the elements, and is nowhere. */
typedef struct {
    uint64_t address;
    uint32_t width, length;
    uint32_t wrap[DIMENSIONS], step[DIMENSIONS]; /* a step counts elements */
    uint8_t before[DIMENSIONS], after[DIMENSIONS];
} pattern;

/* The bytes from `low` up to `high`, which is not one of them. */
typedef struct {
    uint64_t low, high;
} interval;

/* The elements from `first` up to `end`, which is not one of them. */
typedef struct {
    const pattern *pattern;
    uint64_t first, end;
} section;

/* Element `own` of one section shares the byte at `address` with element `other` of another. */
typedef struct {
    uint64_t own, other, address;
} meeting;

pattern pattern_of_descriptor(const descriptor *bd);
/* Returns an interval that holds all of the pattern. */
interval pattern_bounds(const pattern *p);
/* Finds the first element of `own` that shares a byte with an element of `other` whose number is
 * greater by more than `lead`. The cost follows the rows that lie close together, not the words. */
bool sections_meet(section own, section other, int64_t lead, meeting *found);

static inline bool intervals_meet(interval a, interval b)
{
    return a.low < b.high && b.low < a.high;
}

static inline interval interval_around(interval a, interval b)
{
    return (interval){MIN(a.low, b.low), MAX(a.high, b.high)};
}
