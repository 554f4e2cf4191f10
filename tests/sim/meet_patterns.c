/* Holds sections_meet() against a walk of every word. Prints the cases that met, and the others. */
#include <stdio.h>

#include "patterns.h"

enum { CASES = 60000, MOST_WORDS = 160, NOWHERE = -1 };

static uint32_t below(uint32_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33) % bound;
}

static pattern draw(void)
{
    static const uint32_t steps[] = {1, 1, 2, 3, 4, 6, 8, 8, 16, 24, 32, 64};
    if (below(6) == 0) { /* A core's bytes. */
        return (pattern){.address = below(300), .width = 1 + below(24), .length = 1};
    }
    pattern p = {.address = 4 * below(40), .width = 4, .length = 1 + below(MOST_WORDS)};
    const unsigned last = below(DIMENSIONS);
    const uint32_t pads = below(3) == 0 ? 3 : 1;
    for (unsigned d = 0; d <= last; d++) {
        p.wrap[d] = d < last ? 1 + below(6) : 0;
        p.step[d] = steps[below(sizeof steps / sizeof *steps)];
        p.before[d] = (uint8_t)below(pads);
        p.after[d] = (uint8_t)(d < last ? below(pads) : 0);
    }
    return p;
}

static void walk(const pattern *p, int64_t addresses[MOST_WORDS])
{
    uint32_t at[DIMENSIONS] = {0};
    for (uint32_t k = 0; k < p->length; k++) {
        int64_t words = 0;
        bool is_padding = false;
        for (unsigned d = 0; d < DIMENSIONS; d++) {
            const int64_t index = (int64_t)at[d] - p->before[d];
            is_padding |= index < 0 || (p->wrap[d] != 0 && index >= p->wrap[d]);
            words += index * p->step[d];
        }
        addresses[k] = is_padding ? NOWHERE : (int64_t)p->address + 4 * words;
        for (unsigned d = 0; ++at[d] == p->before[d] + p->wrap[d] + p->after[d] && p->wrap[d];) {
            at[d++] = 0;
        }
    }
}

static section part_of(const pattern *p)
{
    const uint32_t first = below(2) ? 0 : below(p->length);
    return (section){p, first, below(2) ? p->length : first + 1 + below(p->length - first)};
}

static bool holds(int64_t element, uint32_t width, int64_t address)
{
    return element != NOWHERE && element <= address && address < element + width;
}

int main(void)
{
    unsigned counts[2] = {0};
    for (unsigned n = 0; n < CASES; n++) {
        const pattern a = draw(), b = below(4) == 0 ? a : draw();
        const section own = part_of(&a), other = part_of(&b);
        const int64_t lead = below(2) ? INT64_MIN : (int64_t)below(9) - 4;
        const interval bounds = pattern_bounds(&a);
        int64_t ours[MOST_WORDS], theirs[MOST_WORDS];
        walk(&a, ours);
        walk(&b, theirs);
        uint64_t first = UINT64_MAX;
        bool is_right = true;
        for (uint64_t i = own.end; i-- > own.first;) {
            is_right &= ours[i] == NOWHERE || ((uint64_t)ours[i] >= bounds.low &&
                                               (uint64_t)ours[i] + a.width <= bounds.high);
            for (uint64_t j = other.first; j < other.end; j++) {
                const int64_t address = MAX(ours[i], theirs[j]);
                if (holds(ours[i], a.width, address) && holds(theirs[j], b.width, address) &&
                    (int64_t)j - (int64_t)i > lead) {
                    first = i;
                }
            }
        }
        meeting at;
        const bool have_met = sections_meet(own, other, lead, &at);
        is_right &= have_met == (first != UINT64_MAX);
        if (is_right && have_met) {
            is_right = at.own == first && at.other >= other.first && at.other < other.end &&
                       (int64_t)at.other - (int64_t)at.own > lead &&
                       holds(ours[at.own], a.width, (int64_t)at.address) &&
                       holds(theirs[at.other], b.width, (int64_t)at.address);
        }
        if (!is_right) {
            printf("case %u is wrong\n", n);
            return 1;
        }
        counts[have_met]++;
    }
    printf("%u %u\n", counts[true], counts[false]);
    return 0;
}
