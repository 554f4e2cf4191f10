#include "written.h"

#include "races.h"
#include "schedule.h"
#include "tiles.h"

static bool is_legacy(const struct races *races, const tile *t, interval bytes, bool wholly)
{
    for (size_t k = 0; k < races->legacy_count; k++) {
        const legacy *old = &races->legacies[k];
        const bool is_inside = old->bytes.low <= bytes.low && bytes.high <= old->bytes.high;
        if (old->tile == t && (wholly ? is_inside : intervals_meet(old->bytes, bytes))) {
            return true;
        }
    }
    return false;
}

static void add_legacy(npu_model *model, const tile *t, interval bytes)
{
    struct races *races = model->races;
    if (!is_legacy(races, t, bytes, true) &&
        MAKE_ROOM(model, races->legacies, races->legacy_count)) {
        races->legacies[races->legacy_count++] = (legacy){t, bytes};
    }
}

void written_bequeath(npu_model *model)
{
    for (size_t id = 0; id < model->actor_count; id++) {
        for (const trail *t = model->actors[id]->notes.trails; t != NULL; t = t->next) {
            if (t->changes && t->tile != NULL && t->count > 0) {
                add_legacy(model, t->tile, trail_latest(t)->reach);
            }
        }
    }
}

void npu_model_initialise(npu_model *model, int32_t buffer)
{
    if (buffer >= 0 && (size_t)buffer < model->array->buffer_count) {
        const region *r = &model->array->buffers[buffer];
        add_legacy(model, r->tile, (interval){r->address, r->address + r->bytes});
    }
}

bool written_any(const npu_model *model, const tile *where, interval bytes)
{
    for (size_t id = 0; id < model->actor_count; id++) {
        for (const trail *t = model->actors[id]->notes.trails; t != NULL; t = t->next) {
            size_t k = t->changes && t->tile == where ? t->count : 0;
            while (k-- > 0 && intervals_meet(t->uses[k].reach, bytes)) {
                if (intervals_meet(t->uses[k].bounds, bytes)) {
                    return true;
                }
            }
        }
    }
    return is_legacy(model->races, where, bytes, false);
}

static interval bytes_in_question(const trail *t, const memory_use *read)
{
    return t->buffer == t->tile->whole_memory ? read->bounds : t->place;
}

static void report(npu_model *model, trail *t)
{
    memory_use *read = t->unwritten;
    t->unwritten = NULL;
    model->races->latest = (npu_race){
        .own = trail_access(t, read), .buffer = t->buffer, .is_certain = !read->is_vague};
    event_raise(model, NPU_EVENT_UNWRITTEN_READ, model->actors[t->who], t->buffer,
                (int64_t)(read->bounds.low - t->place.low), read->op);
    memory_free(read);
}

static void check_static_program(npu_model *model, const actor *sender)
{
    bool sends_data = false;
    for (const trail *t = sender->notes.trails; t != NULL; t = t->next) {
        sends_data |= t->count > 0 && written_any(model, t->tile, bytes_in_question(t, t->uses));
    }
    for (trail *t = sender->notes.trails; sends_data && t != NULL; t = t->next) {
        if (t->unwritten != NULL) {
            report(model, t);
        }
    }
}

/* Without a design's dataflow, nothing says who writes. */
void written_check_first_read(npu_model *model, trail *t)
{
    const memory_use *read = trail_latest(t);
    const actor *reader = model->actors[t->who];
    if (t->tile == NULL || model->is_open || model->config.is_partial) {
        return;
    }
    if (!written_any(model, t->tile, bytes_in_question(t, read)) &&
        (t->unwritten = memory_allocate(model, 1, sizeof *read)) != NULL) {
        *t->unwritten = *read;
    }
    if (reader->kind == NPU_IS_CORE && t->unwritten != NULL) {
        report(model, t);
    } else if (reader->kind == NPU_IS_CHANNEL && read->op == NPU_NONE) {
        check_static_program(model, reader);
    }
}

/* A kernel whose direction is unknown may only have read the buffer. */
void written_check_write(npu_model *model, const trail *t)
{
    const memory_use *write = trail_latest(t);
    for (size_t k = 0; write->kind == NPU_ACCESS_WRITE && k < t->rival_count; k++) {
        trail *reads = t->rivals[k].trail;
        if (reads->unwritten != NULL && !write->has_raced &&
            intervals_meet(write->bounds, bytes_in_question(reads, reads->unwritten))) {
            report(model, reads);
        }
    }
}
