/* A descriptor walks up to four dimensions, each with pads before and after. */
#include "channel.h"

/* The words of a run lie at one step from each other, or are all padding. */
typedef struct {
    int64_t offset; /* of the first, in bytes from the start of the buffer */
    uint32_t count;
    bool is_padding;
} run;

static run next_run(channel *ch, const region *buffer, uint32_t most)
{
    const descriptor *bd = &ch->bd;
    uint64_t words = (uint64_t)bd->iteration * bd->iteration_step;
    run next = {.count = most};
    for (unsigned d = 0; d < DIMENSIONS; d++) {
        const uint32_t at = ch->at[d], first = bd->before[d], end = first + bd->wrap[d];
        const bool is_before = at < first, is_after = bd->wrap[d] != 0 && at >= end;
        next.is_padding |= is_before || is_after;
        words += (uint64_t)(at - first) * bd->step[d];
        if (d == 0 && (is_before || bd->wrap[0] != 0)) {
            next.count = MIN(most, (is_before ? first : is_after ? end + bd->after[0] : end) - at);
        }
    }
    next.offset = (int64_t)(bd->address + 4 * words - buffer->address);

    ch->at[0] += next.count;
    for (unsigned d = 0; bd->wrap[d] != 0; d++) { /* The last dimension has no wrap. */
        if (ch->at[d] < bd->before[d] + bd->wrap[d] + bd->after[d]) {
            break;
        }
        ch->at[d] = 0;
        ch->at[d + 1]++;
    }
    return next;
}

static bool check_bounds(npu_model *model, channel *ch, const region *buffer, run r)
{
    const int64_t step = 4 * (int64_t)ch->bd.step[0], last = (int64_t)buffer->bytes - 4;
    if (r.offset >= 0 && r.offset + step * (r.count - 1) <= last) {
        return true;
    }
    const bool starts_inside = r.offset >= 0 && r.offset <= last;
    const int64_t stray = r.offset + (starts_inside ? ((last - r.offset) / step + 1) * step : 0);
    const npu_event_kind kind = buffer->tile ? NPU_EVENT_TILE_BOUNDS : NPU_EVENT_HOST_BOUNDS;
    return event_raise(model, kind, &ch->actor, ch->buffer, stray, ch->bd_id);
}

static void copy_words(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step,
                       size_t count)
{
    if (to_step == 4 && from_step == 4) {
        memcpy(to, from, 4 * count);
        return;
    }
    for (size_t k = 0; k < count; k++) {
        memcpy(to + k * to_step, from + k * from_step, 4);
    }
}

static uint32_t pad_value(const npu_model *model, const channel *ch)
{
    const uint32_t offset = ch->tile->layout->pad_value + 4 * ch->index;
    return model->device.has_pad_value ? *word_at(ch->tile, offset) : 0;
}

bool walk_move(npu_model *model, channel *ch, uint32_t *words, uint32_t count)
{
    const bool is_shim = ch->tile->layout->kind == SHIM;
    region *buffer = &(is_shim ? model->array->host : model->array->buffers)[ch->buffer];
    const size_t step = 4 * (size_t)ch->bd.step[0];
    ch->touched[is_shim ? ch->buffer : buffer->tile->column - ch->tile->column + 1] = true;
    for (uint32_t done = 0; done < count;) {
        const run r = next_run(ch, buffer, count - done);
        const memory_access access = {buffer, r.offset, r.count, done, count - done - r.count};
        uint32_t *own = words + done;
        done += r.count;
        if (r.is_padding) {
            for (uint32_t k = 0; k < r.count; k++) {
                own[k] = pad_value(model, ch);
            }
            continue;
        }
        if (!check_bounds(model, ch, buffer, r)) {
            return false;
        }
        const uint64_t end = (uint64_t)r.offset + (r.count - 1) * step + 4;
        buffer->reach = MAX(buffer->reach, end);
        if (ch->direction == MM2S) {
            copy_words((uint8_t *)own, 4, buffer->data + r.offset, step, r.count);
        } else {
            copy_words(buffer->data + r.offset, step, (uint8_t *)own, 4, r.count);
            buffer->extent = MAX(buffer->extent, end);
        }
        NOTIFY(accessed, model, ch, &access);
    }
    if (ch->direction == S2MM && !is_shim) {
        actor_wake_all(model, &model->array->spinners);
    }
    return true;
}

const bool *npu_model_touched(npu_model *model, int32_t id)
{
    const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    return ch ? ch->touched : NULL;
}
