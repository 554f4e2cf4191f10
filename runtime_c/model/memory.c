#include "memory.h"

#pragma GCC visibility push(default)
#include "npu_check_snapshots.h"
#pragma GCC visibility pop

/* A block that is freed keeps its address for as long as a snapshot holds a copy of it. */
typedef struct block {
    struct block *previous, *next; /* both are NULL once it is freed */
    size_t bytes, copies;
} block;

_Static_assert(sizeof(block) % _Alignof(max_align_t) == 0, "the content must be aligned");

struct heap {
    block blocks; /* the head of a ring */
    space *spaces;
};

typedef struct {
    space *space;
    uint32_t number;
} page;

/* `contents` has the bytes of each block, and then those of each page. */
struct npu_snapshot {
    block **blocks;
    page *pages;
    size_t block_count, page_count;
    uint8_t *contents;
};

static void *link_block(struct heap *heap, block *b)
{
    b->previous = heap->blocks.previous;
    b->next = &heap->blocks;
    b->previous->next = b->next->previous = b;
    return b + 1;
}

static void unlink_block(block *b)
{
    b->previous->next = b->next;
    b->next->previous = b->previous;
    b->previous = b->next = NULL;
}

static void *lacking(npu_model *model)
{
    event_raise(model, NPU_EVENT_OUT_OF_MEMORY, model->controller, 0, 0, 0);
    return NULL;
}

/* For a small block malloc() is faster, and for a large one calloc() leaves the pages untouched. */
static void *new_block(struct heap *heap, size_t bytes)
{
    block *b = bytes < PAGE_BYTES ? malloc(sizeof *b + bytes) : calloc(1, sizeof *b + bytes);
    if (b == NULL) {
        return NULL;
    }
    *b = (block){.bytes = bytes};
    if (bytes < PAGE_BYTES) {
        memset(b + 1, 0, bytes);
    }
    return link_block(heap, b);
}

void *memory_allocate(npu_model *model, size_t count, size_t size)
{
    const bool fits = count <= 1 || size <= SIZE_MAX / 2 / count;
    void *memory = fits ? new_block(model->heap, count * size) : NULL;
    return memory ? memory : lacking(model);
}

void memory_free(void *memory)
{
    if (memory != NULL) {
        block *b = (block *)memory - 1;
        unlink_block(b);
        if (b->copies == 0) {
            free(b);
        }
    }
}

void *memory_resize(npu_model *model, void *memory, size_t bytes)
{
    block *old = memory ? (block *)memory - 1 : NULL;
    if (old == NULL || old->copies > 0) {
        void *moved = memory_allocate(model, 1, bytes);
        if (moved != NULL && old != NULL) {
            memcpy(moved, memory, MIN(bytes, old->bytes));
            memory_free(memory);
        }
        return moved;
    }
    block *b = realloc(old, sizeof *b + bytes);
    if (b == NULL) {
        return lacking(model);
    }
    b->bytes = bytes;
    b->previous->next = b->next->previous = b;
    return b + 1;
}

/* The room doubles whenever the count reaches a power of two. */
bool memory_grow(npu_model *model, void *pointer_to_items, size_t count, size_t size)
{
    void *items;
    if ((count & (count - 1)) != 0) {
        return true;
    }
    memcpy(&items, pointer_to_items, sizeof items);
    items = memory_resize(model, items, (count ? 2 * count : 1) * size);
    if (items != NULL) {
        memcpy(pointer_to_items, &items, sizeof items);
    }
    return items != NULL;
}

static void free_blocks(struct heap *heap)
{
    for (block *b = heap->blocks.next, *next; b != &heap->blocks; b = next) {
        next = b->next;
        memory_free(b + 1);
    }
}

void *memory_new_model(size_t bytes)
{
    struct heap *heap = calloc(1, sizeof *heap);
    if (heap == NULL) {
        return NULL;
    }
    heap->blocks.previous = heap->blocks.next = &heap->blocks;
    npu_model *model = new_block(heap, bytes);
    if (model == NULL) {
        free(heap);
        return NULL;
    }
    model->heap = heap;
    return model;
}

void memory_delete_model(npu_model *model)
{
    struct heap *heap = model->heap;
    free_blocks(heap);
    for (space *s = heap->spaces, *next; s != NULL; s = next) {
        next = s->next;
        free(s);
    }
    free(heap);
}

space *memory_space(npu_model *model, uint32_t key)
{
    space **place = &model->heap->spaces;
    while (*place != NULL && (*place)->key != key) {
        place = &(*place)->next;
    }
    if (*place == NULL && (*place = calloc(1, sizeof **place)) == NULL) {
        return lacking(model);
    }
    (*place)->key = key;
    return *place;
}

static uint8_t *page_data(space *s, uint32_t number)
{
    return (uint8_t *)s->words + (size_t)number * PAGE_BYTES;
}

void space_use(space *s, uint32_t offset, uint32_t bytes)
{
    for (uint32_t number = offset / PAGE_BYTES; number * PAGE_BYTES < offset + bytes; number++) {
        s->is_in_use[number] = true;
    }
}

void space_clear(space *s, uint32_t offset)
{
    for (uint32_t number = offset / PAGE_BYTES; number < PAGES; number++) {
        if (s->is_in_use[number]) {
            memset(page_data(s, number), 0, PAGE_BYTES);
            s->is_in_use[number] = false;
        }
    }
}

/* Returns room for all that the heap holds now, with no block or page in it yet. */
static npu_snapshot *new_snapshot(const struct heap *heap)
{
    size_t blocks = 0, pages = 0, bytes = 0;
    for (const block *b = heap->blocks.next; b != &heap->blocks; b = b->next) {
        blocks++;
        bytes += b->bytes;
    }
    for (const space *s = heap->spaces; s != NULL; s = s->next) {
        for (uint32_t number = 0; number < PAGES; number++) {
            pages += s->is_in_use[number];
        }
    }
    npu_snapshot *saved = malloc(sizeof *saved + blocks * sizeof *saved->blocks + bytes +
                                 pages * (sizeof *saved->pages + PAGE_BYTES));
    if (saved != NULL) {
        *saved = (npu_snapshot){.blocks = (block **)(saved + 1)};
        saved->pages = (page *)(saved->blocks + blocks);
        saved->contents = (uint8_t *)(saved->pages + pages);
    }
    return saved;
}

npu_snapshot *npu_model_save(npu_model *model)
{
    struct heap *heap = model->heap;
    npu_snapshot *saved = new_snapshot(heap);
    if (saved == NULL) {
        return NULL;
    }
    uint8_t *to = saved->contents;
    for (block *b = heap->blocks.next; b != &heap->blocks; to += b->bytes, b = b->next) {
        b->copies++;
        saved->blocks[saved->block_count++] = b;
        memcpy(to, b + 1, b->bytes);
    }
    for (space *s = heap->spaces; s != NULL; s = s->next) {
        for (uint32_t number = 0; number < PAGES; number++) {
            if (s->is_in_use[number]) {
                saved->pages[saved->page_count++] = (page){s, number};
                memcpy(to, page_data(s, number), PAGE_BYTES);
                to += PAGE_BYTES;
            }
        }
    }
    return saved;
}

void npu_model_restore(npu_model *model, const npu_snapshot *saved)
{
    struct heap *heap = model->heap;
    const uint8_t *from = saved->contents;
    free_blocks(heap);
    for (size_t k = 0; k < saved->block_count; from += saved->blocks[k++]->bytes) {
        memcpy(link_block(heap, saved->blocks[k]), from, saved->blocks[k]->bytes);
    }
    for (size_t k = 0; k < saved->page_count; k++) { /* These need no clearing. */
        saved->pages[k].space->is_in_use[saved->pages[k].number] = false;
    }
    for (space *s = heap->spaces; s != NULL; s = s->next) {
        space_clear(s, 0);
    }
    for (size_t k = 0; k < saved->page_count; k++, from += PAGE_BYTES) {
        const page p = saved->pages[k];
        p.space->is_in_use[p.number] = true;
        memcpy(page_data(p.space, p.number), from, PAGE_BYTES);
    }
}

void npu_model_discard(npu_snapshot *saved)
{
    for (size_t k = 0; k < saved->block_count; k++) {
        block *b = saved->blocks[k];
        if (--b->copies == 0 && b->next == NULL) {
            free(b);
        }
    }
    free(saved);
}
