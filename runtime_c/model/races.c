#include "races.h"

#include "channel.h"
#include "clocks.h"
#include "history.h"

enum { PAGE_WORDS = 256, WHO_SHIFT = 48, MOST_BYTES = 1 << 29 };

typedef struct layer {
    struct layer *next;
    int32_t who;
    uint64_t positions[PAGE_WORDS];
} layer;

/* A page holds who last wrote each word, at which position, and each channel's last read. */
typedef struct {
    uint64_t writes[PAGE_WORDS];
    layer *reads;
} page;

typedef struct accesses {
    struct accesses *next;
    const void *memory;
    size_t page_count;
    bool has_unnoted_reads;
    page *pages[];
} accesses;

static void *allocate_within_limit(npu_model *model, size_t bytes)
{
    if (model->races->bytes + bytes > MOST_BYTES) {
        model->nondeterminism |= NPU_OPEN_TOO_MUCH;
        return NULL;
    }
    model->races->bytes += bytes;
    return memory_allocate(model, 1, bytes);
}

static accesses *accesses_of(npu_model *model, const region *buffer)
{
    const void *memory = buffer->tile ? (const void *)buffer->tile : buffer;
    const uint64_t bytes = buffer->tile ? buffer->tile->layout->memory_bytes : buffer->bytes;
    accesses *found = model->races->accesses;
    while (found != NULL && found->memory != memory) {
        found = found->next;
    }
    const size_t count = (size_t)(bytes / 4 / PAGE_WORDS + 1);
    if (found == NULL &&
        (found = memory_allocate(model, 1, sizeof *found + count * sizeof(page *)))) {
        *found = (accesses){model->races->accesses, memory, count, false};
        model->races->accesses = found;
    }
    return found;
}

void races_forget(npu_model *model)
{
    for (accesses *all; (all = model->races->accesses) != NULL; free(all)) {
        model->races->accesses = all->next;
        for (size_t k = 0; k < all->page_count; k++) {
            for (layer *l; all->pages[k] != NULL && (l = all->pages[k]->reads) != NULL; free(l)) {
                all->pages[k]->reads = l->next;
            }
            free(all->pages[k]);
        }
    }
    model->races->bytes = 0;
}

/* Position 0 is no access. `behind` counts the words of this step after the one in question. */
static inline void check(npu_model *model, channel *ch, int32_t other, uint64_t position,
                         uint32_t behind, int64_t offset, bool do_both_write)
{
    if (position == 0 || other == ch->actor.id || ch->notes.has_raced) {
        return;
    }
    uint64_t sure = clock_known(&ch->actor, other);
    if (ch->direction == S2MM && other == model->races->feeder) {
        sure = MAX(model->races->fed_before, sure - MIN(sure, behind));
    }
    if (position > sure) {
        ch->notes.has_raced = true;
        model->event_words = position - 1;
        const int64_t op = history_op_at((const channel *)model->actors[other], position);
        event_raise(model, do_both_write ? NPU_EVENT_WRITE_RACE : NPU_EVENT_READ_RACE, &ch->actor,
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
        l->next = p->reads;
        l->who = who;
        p->reads = l;
    }
    return l;
}

static void note_descriptor(npu_model *model, channel *ch)
{
    (void)model;
    ch->notes.has_raced = false;
}

static void note_taking(npu_model *model, inlet *in, uint32_t count)
{
    (void)count;
    model->races->feeder = clock_next_sender(in);
    model->races->fed_before =
        model->races->feeder == NPU_NONE ? 0 : clock_known(in->reader, model->races->feeder);
}

static void note_access(npu_model *model, channel *ch, const memory_access *access)
{
    const region *buffer = access->buffer;
    accesses *all = accesses_of(model, buffer);
    const bool writes = ch->direction == S2MM;
    if (all == NULL) {
        return;
    }
    /* Most host buffers are only ever read, so their reads are noted only on request. */
    if (!writes && buffer->tile == NULL && !model->config.watched[ch->buffer]) {
        all->has_unnoted_reads = true;
        model->nondeterminism |= buffer->extent > 0 ? NPU_OPEN_UNWATCHED : 0;
        return;
    }
    model->nondeterminism |= all->has_unnoted_reads ? NPU_OPEN_UNWATCHED : 0;
    const uint64_t base = buffer->tile ? buffer->address : 0,
                   first = ch->position + access->before + 1;
    const int64_t step = 4 * (int64_t)ch->bd.step[0];
    int64_t offset = access->offset;
    for (uint32_t k = 0, count = access->count; k < count; k++, offset += step) {
        const uint64_t word = ((uint64_t)offset + base) / 4, at = word % PAGE_WORDS,
                       position = first + k;
        const uint32_t behind = access->after + count - k - 1;
        page **p = &all->pages[word / PAGE_WORDS];
        if (*p == NULL && (*p = allocate_within_limit(model, sizeof **p)) == NULL) {
            continue;
        }
        const uint64_t last = (*p)->writes[at];
        check(model, ch, (int32_t)(last >> WHO_SHIFT), last % (1ULL << WHO_SHIFT), behind, offset,
              writes);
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

const observer races_observer = {
    .descriptor_loaded = note_descriptor,
    .taking = note_taking,
    .accessed = note_access,
};
