#include "patterns.h"

/* A section falls into boxes: at most one for each dimension at either end, and one between. */
enum { MOST_BOXES = 2 * DIMENSIONS - 1 };

/* Along an axis, the address grows by `step` bytes and the element's number by `pitch`. */
typedef struct {
    uint64_t size, step, pitch;
} axis;

/* A box has no padding, and no axis of size 1. */
typedef struct {
    uint64_t address, first, width;
    unsigned rank;
    axis axes[DIMENSIONS];
} box;

typedef struct {
    int64_t lead;
    meeting best; /* `own` is UINT64_MAX until there is one */
} search;

pattern pattern_of_descriptor(const descriptor *bd)
{
    pattern p = {.address = bd->address + 4 * (uint64_t)bd->iteration * bd->iteration_step,
                 .width = 4,
                 .length = bd->length};
    for (unsigned d = 0; d == 0 || (d < DIMENSIONS && bd->wrap[d - 1] != 0); d++) {
        p.wrap[d] = bd->wrap[d];
        p.step[d] = bd->step[d];
        p.before[d] = (uint8_t)bd->before[d];
        p.after[d] = (uint8_t)bd->after[d];
    }
    return p;
}

static uint64_t padded_size(const pattern *p, unsigned d)
{
    return (uint64_t)p->before[d] + p->wrap[d] + p->after[d];
}

interval pattern_bounds(const pattern *p)
{
    uint64_t last = p->length - 1, reach = 0;
    unsigned d = 0;
    for (; p->wrap[d] != 0; last /= padded_size(p, d++)) {
        reach += MIN(last, p->wrap[d] - 1) * p->step[d];
    }
    return (interval){p->address, p->address + (reach + last * p->step[d] + 1) * p->width};
}

static void add_axis(box *b, axis next)
{
    axis *inner = b->rank > 0 ? &b->axes[b->rank - 1] : NULL;
    if (inner != NULL && next.step == inner->size * inner->step &&
        next.pitch == inner->size * inner->pitch) {
        inner->size *= next.size;
    } else if (next.size > 1) {
        b->axes[b->rank++] = next;
    }
}

/* Takes the largest box off the front of the section. It is false if that is only padding. */
static bool take_box(section *s, box *b)
{
    const pattern *p = s->pattern;
    const uint64_t left = s->end - s->first;
    uint64_t pitch = 1, rest = s->first, taken = 0;
    bool is_real = true;
    *b = (box){.address = p->address, .width = p->width};
    for (unsigned d = 0;; d++) {
        const bool is_last = p->wrap[d] == 0;
        const uint64_t size = is_last ? UINT64_MAX : padded_size(p, d), at = rest % size;
        const uint64_t count = taken > 0 ? 1 : MIN(size - at, left / pitch);
        const uint64_t low = MAX(at, p->before[d]);
        const uint64_t high = MIN(at + count, is_last ? size : p->before[d] + p->wrap[d]);
        const uint64_t step = (uint64_t)p->step[d] * p->width;
        taken = taken == 0 && count < size ? count * pitch : taken;
        is_real &= low < high;
        if (is_real) {
            b->address += (low - p->before[d]) * step;
            b->first += low * pitch;
            add_axis(b, (axis){high - low, step, pitch});
        }
        if (is_last) {
            s->first += taken;
            return is_real;
        }
        rest /= size;
        pitch *= size;
    }
}

static unsigned boxes_of(section s, box boxes[MOST_BOXES])
{
    unsigned count = 0;
    for (box next; s.first < s.end;) {
        if (take_box(&s, &next)) {
            boxes[count++] = next;
        }
    }
    return count;
}

static uint64_t span_of(const box *b)
{
    uint64_t span = b->width;
    for (unsigned k = 0; k < b->rank; k++) {
        span += (b->axes[k].size - 1) * b->axes[k].step;
    }
    return span;
}

static uint64_t last_of(const box *b)
{
    uint64_t last = b->first;
    for (unsigned k = 0; k < b->rank; k++) {
        last += (b->axes[k].size - 1) * b->axes[k].pitch;
    }
    return last;
}

/* Returns a span that holds the box if addresses count modulo `period`. */
static uint64_t span_modulo(const box *b, uint64_t period)
{
    uint64_t span = b->width;
    for (unsigned k = 0; k < b->rank; k++) {
        span += (b->axes[k].size - 1) * (b->axes[k].step % period);
    }
    return span;
}

/* Returns whether `b` lies in the gaps that recur at one of the steps of `a`. */
static bool lies_in_gaps(const box *a, const box *b)
{
    for (unsigned k = 0; k < a->rank; k++) {
        const uint64_t period = a->axes[k].step;
        if (period > a->width) {
            const uint64_t gap = (b->address % period + period - a->address % period) % period;
            if (gap >= span_modulo(a, period) && gap + span_modulo(b, period) <= period) {
                return true;
            }
        }
    }
    return false;
}

static void note_meeting(search *s, uint64_t own, uint64_t other, uint64_t address)
{
    if (own < s->best.own && (int64_t)(other - own) > s->lead) {
        s->best = (meeting){own, other, address};
    }
}

static bool are_parallel_rows(const box *a, const box *b)
{
    return a->rank == 1 && b->rank == 1 && a->width == b->width &&
           a->axes->step == b->axes->step && a->axes->pitch == b->axes->pitch &&
           a->axes->step > 0 && a->address % a->axes->step == b->address % a->axes->step;
}

/* Cuts a box across the axis with the longest step. */
static void halve(const box *whole, box halves[2])
{
    unsigned widest = 0;
    for (unsigned k = 1; k < whole->rank; k++) {
        widest = whole->axes[k].step > whole->axes[widest].step ? k : widest;
    }
    const axis cut = whole->axes[widest];
    for (unsigned half = 0; half < 2; half++) {
        const uint64_t skipped = half * (cut.size / 2);
        halves[half] = (box){.address = whole->address + skipped * cut.step,
                             .first = whole->first + skipped * cut.pitch,
                             .width = whole->width};
        for (unsigned k = 0; k < whole->rank; k++) {
            axis next = whole->axes[k];
            next.size = k == widest ? (next.size + half) / 2 : next.size;
            add_axis(&halves[half], next);
        }
    }
}

static void search_boxes(search *s, const box *own, const box *other)
{
    const uint64_t own_span = span_of(own), other_span = span_of(other);
    const uint64_t low = MAX(own->address, other->address);
    if (low >= MIN(own->address + own_span, other->address + other_span) ||
        own->first >= s->best.own || (int64_t)(last_of(other) - own->first) <= s->lead ||
        lies_in_gaps(own, other) || lies_in_gaps(other, own)) {
        return;
    }
    box halves[2];
    if (own->rank == 0 && other->rank == 0) {
        note_meeting(s, own->first, other->first, low);
    } else if (are_parallel_rows(own, other)) { /* The numbers differ by the same all along. */
        const axis along = own->axes[0];
        note_meeting(s, own->first + (low - own->address) / along.step * along.pitch,
                     other->first + (low - other->address) / along.step * along.pitch, low);
    } else if (other->rank == 0 || (own->rank > 0 && own_span >= other_span)) {
        halve(own, halves);
        search_boxes(s, &halves[0], other);
        search_boxes(s, &halves[1], other);
    } else {
        halve(other, halves);
        search_boxes(s, own, &halves[0]);
        search_boxes(s, own, &halves[1]);
    }
}

bool sections_meet(section own, section other, int64_t lead, meeting *found)
{
    box ours[MOST_BOXES], theirs[MOST_BOXES];
    const unsigned our_count = boxes_of(own, ours), their_count = boxes_of(other, theirs);
    search s = {lead, {.own = UINT64_MAX}};
    for (unsigned k = 0; k < our_count * their_count; k++) {
        search_boxes(&s, &ours[k / their_count], &theirs[k % their_count]);
    }
    *found = s.best;
    return s.best.own != UINT64_MAX;
}
