/* What all parts of the model share. Each part keeps its own state behind one of the pointers. */
#pragma once

#include <stdlib.h>
#include <string.h>

/* Only the public interface is exported. A system header must therefore come before this one. */
#pragma GCC visibility push(default)
#include "npu_model.h"
#pragma GCC visibility push(hidden)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum { MAX_COLUMNS = 64, MAX_ROWS = 32, MILLI = 1000 };

typedef struct actor actor;
typedef struct channel channel;
typedef struct inlet inlet;
typedef struct lock lock;
typedef struct region region;
typedef struct task task;
typedef struct tile tile;

struct npu_model {
    npu_device device;
    npu_hook hook;
    npu_run_config config;
    npu_order order; /* as the design's first run has chosen it */
    bool has_run, is_open, is_stopped;
    uint32_t nondeterminism;

    uint64_t now, past; /* the cycles since the clock was last restarted, and those before */
    actor **actors;
    size_t actor_count;
    actor *controller;    /* the one whose turn it is */
    int64_t op;           /* where that controller stands */
    uint64_t event_words; /* the `words` of the next event */

    struct observer *observers; /* each hook's functions come first, and NULL follows them */
    struct heap *heap;
    struct array *array;
    struct scheduler *scheduler;
    struct bus *bus;
    struct executor *executor;
    struct controller_group *group;
    struct races *races;
    struct carry *carry;
    struct leftovers *leftovers;
    struct timeline *timeline;
};

/* Tells the caller of the model, and returns whether the run goes on. */
bool event_raise(npu_model *model, npu_event_kind kind, actor *who, int64_t a, int64_t b,
                 int64_t c);

/* Returns zeroed memory, or NULL after a fatal event. A snapshot saves only such memory. */
void *memory_allocate(npu_model *model, size_t count, size_t size);
/* This is like realloc(), but its failure is a fatal event. */
void *memory_resize(npu_model *model, void *memory, size_t bytes);
void memory_free(void *memory);
/* Makes room for one more item after `count`. It is false after a fatal event, and `items` stays.
 */
#define MAKE_ROOM(model, items, count) memory_grow(model, &(items), count, sizeof *(items))
bool memory_grow(npu_model *model, void *pointer_to_items, size_t count, size_t size);

typedef struct {
    uint32_t *words;
    size_t count, room;
} word_list;

static inline uint64_t cycles_in_all(const npu_model *model)
{
    return model->past + model->now;
}

/* Returns what an op is called once its dispatch is over. */
static inline int64_t op_aged(int64_t op)
{
    return op >= 0 ? NPU_EARLIER : op;
}
