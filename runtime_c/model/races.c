/* Finds two transfers that reach one word in no fixed order, where one of them writes it. */
#include <stdlib.h>

#include "order.h"

enum { PAGE_WORDS = 256, WHO_SHIFT = 48, MOST_BYTES = 1 << 29 };

typedef struct layer {
    struct layer *next;
    int32_t who;
    uint64_t positions[PAGE_WORDS];
} layer;

/* For each word: who wrote it last, with the position; and the last read of each channel. */
typedef struct {
    uint64_t writes[PAGE_WORDS];
    layer *reads;
} page;

struct accesses {
    accesses *next;
    const void *memory;
    size_t page_count;
    bool has_unnoted_reads;
    page *pages[];
};

static void *allocate_within_limit(npu_model *model, size_t bytes)
{
    if (model->access_bytes + bytes > MOST_BYTES) {
        model->nondeterminism |= NPU_OPEN_TOO_MUCH;
        return NULL;
    }
    model->access_bytes += bytes;
    return allocate(model, 1, bytes);
}

static accesses *accesses_of(npu_model *model, const region *buffer)
{
    const void *memory = buffer->tile ? (const void *)buffer->tile : buffer;
    const uint64_t bytes = buffer->tile ? buffer->tile->layout->memory_bytes : buffer->bytes;
    accesses *found = model->accesses;
    while (found != NULL && found->memory != memory) {
        found = found->next;
    }
    const size_t count = (size_t)(bytes / 4 / PAGE_WORDS + 1);
    if (found == NULL && (found = allocate(model, 1, sizeof *found + count * sizeof(page *)))) {
        *found = (accesses){model->accesses, memory, count, false};
        model->accesses = found;
    }
    return found;
}

void forget_accesses(npu_model *model)
{
    for (accesses *all; (all = model->accesses) != NULL; free(all)) {
        model->accesses = all->next;
        for (size_t k = 0; k < all->page_count; k++) {
            for (layer *l; all->pages[k] != NULL && (l = all->pages[k]->reads) != NULL; free(l)) {
                all->pages[k]->reads = l->next;
            }
            free(all->pages[k]);
        }
    }
    model->access_bytes = 0;
}

/* `behind` is how many words of this step come after the one in question. */
static void check(npu_model *model, channel *ch, int32_t other, uint64_t position, uint32_t behind,
                  int64_t offset, bool do_both_write)
{
    uint64_t sure = known(&ch->actor, other);
    if (ch->direction == S2MM && other == model->feeder) {
        sure = MAX(model->fed_before, sure - MIN(sure, behind));
    }
    if (other != ch->actor.id && position > sure && !ch->has_raced) {
        ch->has_raced = true;
        model->event_words = position - 1;
        const int64_t op = op_at((const channel *)model->actors[other], position);
        raise_event(model, do_both_write ? NPU_EVENT_WRITE_RACE : NPU_EVENT_READ_RACE, &ch->actor,
                    other, op, offset);
    }
}

static layer *layer_of(npu_model *model, page *p, int32_t who)
{
    layer *l = p->reads;
    while (l != NULL && l->who != who) {
        l = l->next;
    }
    if (l == NULL && (l = allocate_within_limit(model, sizeof *l)) != NULL) {
        l->next = p->reads, l->who = who;
        p->reads = l;
    }
    return l;
}

void note_access(npu_model *model, channel *ch, const region *buffer, int64_t offset,
                 uint32_t count, uint32_t done, uint32_t total)
{
    accesses *all = model->follows_order ? accesses_of(model, buffer) : NULL;
    const bool writes = ch->direction == S2MM;
    if (all == NULL) {
        return;
    }
    if (!writes && buffer->tile == NULL && !model->dispatch.watched[ch->buffer]) {
        all->has_unnoted_reads = true;
        model->nondeterminism |= buffer->extent > 0 ? NPU_OPEN_UNWATCHED : 0;
        return;
    }
    model->nondeterminism |= all->has_unnoted_reads ? NPU_OPEN_UNWATCHED : 0;
    for (uint32_t k = 0; k < count; k++, offset += 4 * (int64_t)ch->bd.step[0]) {
        const uint64_t word = ((uint64_t)offset + (buffer->tile ? buffer->address : 0)) / 4;
        const uint64_t position = ch->position + done + k + 1, at = word % PAGE_WORDS;
        const uint32_t behind = total - done - k - 1;
        page **p = &all->pages[word / PAGE_WORDS];
        if (*p == NULL && (*p = allocate_within_limit(model, sizeof **p)) == NULL) {
            continue;
        }
        const uint64_t last = (*p)->writes[at];
        if (last != 0) {
            check(model, ch, (int32_t)(last >> WHO_SHIFT), last % (1ULL << WHO_SHIFT), behind,
                  offset, writes);
        }
        layer *l = writes ? (*p)->reads : layer_of(model, *p, ch->actor.id);
        if (!writes && l != NULL) {
            l->positions[at] = position;
        }
        for (; writes && l != NULL; l = l->next) {
            check(model, ch, l->who, l->positions[at], behind, offset, false);
        }
        (*p)->writes[at] = writes ? (uint64_t)ch->actor.id << WHO_SHIFT | position : last;
    }
}
