/* All state of a model lies in blocks and spaces that its heap lists, so that it can be saved. */
#pragma once

#include "layout.h"

enum { PAGE_BYTES = 4096, PAGES = TILE_BYTES / PAGE_BYTES };

/* A space holds the memory and registers of one tile. A page that is not in use is all zeros. */
typedef struct space {
    struct space *next;
    uint32_t key;
    bool is_in_use[PAGES];
    _Alignas(max_align_t) uint32_t words[TILE_BYTES / 4];
} space;

/* Returns a zeroed struct of that size which begins with a model, or NULL. */
void *memory_new_model(size_t bytes);
void memory_delete_model(npu_model *model);

/* The same key gives the same space until the model is deleted. It is NULL after a fatal event. */
space *memory_space(npu_model *model, uint32_t key);
/* This must precede any write to these bytes. */
void space_use(space *s, uint32_t offset, uint32_t bytes);
/* Zeroes all from the offset on, which must be that of a page. */
void space_clear(space *s, uint32_t offset);
