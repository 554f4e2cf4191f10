#include "timeline.h"

#include "channel.h"

enum { MOST_SPANS = 1 << 20, MOST_RELEASES = 1 << 20, SHORTEST_WAIT = 64 };

static void add_span(npu_model *model, actor *a, npu_state state, uint64_t start, uint64_t end)
{
    const bool is_busy = state == NPU_STATE_WORKING || state == NPU_STATE_STARTING;
    if (!model->config.timeline || state == NPU_STATE_IDLE || a->kind == NPU_IS_STANDIN ||
        end <= start + (is_busy ? 0 : SHORTEST_WAIT)) {
        return;
    }
    npu_span new = {start, end, NPU_NONE, a->id, NPU_NONE, state};
    if (a->kind == NPU_IS_CHANNEL) {
        new.op = ((const channel *)a)->task.op;
        new.bd = (int32_t)((const channel *)a)->bd_id;
    } else if (a->kind == NPU_IS_CONTROLLER && !is_busy) {
        new.op = model->op;
    }
    struct timeline *timeline = model->timeline;
    npu_span *last = a->notes.span ? &timeline->spans[a->notes.span - 1] : NULL;
    if (last && last->state == state && last->op == new.op && last->bd == new.bd &&
        start <= last->end + SHORTEST_WAIT) {
        last->end = MAX(last->end, end);
        return;
    }
    if (last && last->end > start) { /* A reset has cut it short. */
        last->end = MAX(start, last->start);
    }
    if (timeline->count < MOST_SPANS && MAKE_ROOM(model, timeline->spans, timeline->count)) {
        timeline->spans[timeline->count] = new;
        a->notes.span = ++timeline->count;
    } else {
        timeline->has_lost_spans = true;
    }
}

static void record_wait(npu_model *model, actor *a)
{
    add_span(model, a, a->state, a->time, model->now);
}

static void add_release(npu_model *model, const lock *l)
{
    struct timeline *timeline = model->timeline;
    if (!model->config.timeline) {
        return;
    }
    if (timeline->release_count < MOST_RELEASES &&
        MAKE_ROOM(model, timeline->releases, timeline->release_count)) {
        timeline->releases[timeline->release_count++] = (npu_release){
            model->now, l->notes.released, (uint32_t)l->tile->column, l->tile->row, l->id};
    } else {
        timeline->has_lost_releases = true;
    }
}

static void count_release(npu_model *model, actor *a, lock *l, int32_t change, bool is_acquire)
{
    (void)a;
    if (!is_acquire && change > 0) {
        l->notes.released += (uint64_t)change;
        add_release(model, l);
    }
}

/* The next design has other uses for its locks. */
static void forget_releases(npu_model *model, lock *l)
{
    (void)l;
    model->timeline->release_count = 0;
}

const observer timeline_observer = {.spent = add_span,
                                    .waking = record_wait,
                                    .changing_lock = count_release,
                                    .clearing_lock = forget_releases};

void timeline_clear(npu_model *model)
{
    for (size_t k = 0; k < model->actor_count; k++) {
        model->actors[k]->notes.span = 0;
    }
    *model->timeline =
        (struct timeline){.spans = model->timeline->spans, .releases = model->timeline->releases};
    for (const tile *t = model->array->first_tile; t != NULL; t = t->next) {
        for (uint32_t id = 0; id < t->layout->locks; id++) {
            if (t->locks[id].notes.released > 0) {
                add_release(model, &t->locks[id]);
            }
        }
    }
}

const npu_release *npu_model_releases(const npu_model *model, size_t *count, bool *is_whole)
{
    *count = model->timeline->release_count;
    *is_whole = !model->timeline->has_lost_releases;
    return model->timeline->releases;
}

const npu_span *npu_model_timeline(npu_model *model, size_t *count, bool *is_whole)
{
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        if (!a->is_scheduled && (a->kind != NPU_IS_CONTROLLER || a->state != NPU_STATE_WORKING)) {
            record_wait(model, a);
        }
    }
    *count = model->timeline->count;
    *is_whole = !model->timeline->has_lost_spans;
    return model->timeline->spans;
}
