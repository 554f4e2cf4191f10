/* A descriptor walks up to four dimensions, each with pads before and after. */
#include "channel.h"

/* A stretch is a box of words, or else a row of padding. */
typedef struct {
    int64_t offset, last;      /* of the first word and of the highest, in bytes */
    uint32_t size[DIMENSIONS]; /* the innermost comes first, and unused ones are 1 */
    int64_t step[DIMENSIONS];  /* in bytes */
    uint32_t count;
    bool is_padding;
    unsigned outermost; /* the dimension in which it ends */
    uint32_t trips;     /* of that dimension */
} stretch;

static uint32_t padded_wrap(const descriptor *bd, unsigned d)
{
    return bd->before[d] + bd->wrap[d] + bd->after[d];
}

/* Returns how often the dimension steps until it wraps, or until its padding starts or ends. */
static uint32_t trips_left(const descriptor *bd, unsigned d, uint32_t at)
{
    const uint32_t end = bd->before[d] + bd->wrap[d];
    if (at < bd->before[d]) {
        return bd->before[d] - at;
    }
    return bd->wrap[d] == 0 ? UINT32_MAX : (at < end ? end : padded_wrap(bd, d)) - at;
}

/* Puts a dimension around the `used` ones of the box, and returns how many there are then. */
static unsigned add_dimension(stretch *box, unsigned used, uint32_t size, int64_t step)
{
    box->count *= size;
    box->last += (size - 1) * step;
    if (size == 1) {
        return used;
    }
    if (used > 0 && step == box->size[used - 1] * box->step[used - 1]) {
        box->size[used - 1] *= size;
        return used;
    }
    box->size[used] = size;
    box->step[used] = step;
    return used + 1;
}

/* Returns the longest stretch of at most so many words that starts where the channel stands. */
static stretch next_stretch(const channel *ch, const region *buffer, uint32_t most)
{
    const descriptor *bd = &ch->bd;
    uint64_t words = (uint64_t)bd->iteration * bd->iteration_step;
    stretch s = {.count = 1, .size = {1, 1, 1, 1}, .step = {4}};
    for (unsigned d = 0; d < DIMENSIONS; d++) {
        const uint32_t at = ch->at[d], first = bd->before[d];
        s.is_padding |= at < first || (bd->wrap[d] != 0 && at >= first + bd->wrap[d]);
        words += (uint64_t)(at - first) * bd->step[d];
    }
    s.offset = s.last = (int64_t)(bd->address + 4 * words - buffer->address);
    for (unsigned d = 0, used = 0;; d = ++s.outermost) { /* The last dimension has no wrap. */
        const uint32_t left = trips_left(bd, d, ch->at[d]), room = most / s.count;
        s.trips = MIN(left, room);
        used = add_dimension(&s, used, s.trips, 4 * (int64_t)bd->step[d]);
        if (s.is_padding || bd->wrap[d] == 0 || s.trips < padded_wrap(bd, d)) {
            return s;
        }
    }
}

static void pass_stretch(channel *ch, const stretch *s)
{
    unsigned d = s->outermost;
    for (ch->at[d] += s->trips; ch->bd.wrap[d] != 0 && ch->at[d] == padded_wrap(&ch->bd, d);) {
        ch->at[d] = 0;
        ch->at[++d]++;
    }
}

static bool is_in_bounds(const stretch *s, const region *buffer)
{
    return s->is_padding || (s->offset >= 0 && s->last + 4 <= (int64_t)buffer->bytes);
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

static void copy_box(const stretch *box, uint8_t *data, uint32_t *words, bool reads)
{
    const size_t step = (size_t)box->step[0], count = box->size[0];
    for (uint32_t z = 0; z < box->size[3]; z++) {
        for (uint32_t y = 0; y < box->size[2]; y++) {
            uint8_t *row = data + box->offset + z * box->step[3] + y * box->step[2];
            for (uint32_t x = 0; x < box->size[1]; x++, words += count) {
                if (reads) {
                    copy_words((uint8_t *)words, 4, row + x * box->step[1], step, count);
                } else {
                    copy_words(row + x * box->step[1], step, (uint8_t *)words, 4, count);
                }
            }
        }
    }
}

static void pad(const npu_model *model, const channel *ch, uint32_t *words, uint32_t count)
{
    const uint32_t offset = ch->tile->layout->pad_value + 4 * ch->index;
    const uint32_t value = model->device.has_pad_value ? *word_at(ch->tile, offset) : 0;
    for (uint32_t k = 0; k < count; k++) {
        words[k] = value;
    }
}

bool walk_move(npu_model *model, channel *ch, uint32_t *words, uint32_t count)
{
    const bool is_shim = ch->tile->layout->kind == SHIM, reads = ch->direction == MM2S;
    region *buffer = &(is_shim ? model->array->host : model->array->buffers)[ch->buffer];
    ch->touched[is_shim ? ch->buffer : buffer->tile->column - ch->tile->column + 1] = true;
    for (uint32_t done = 0; done < count;) {
        stretch s = next_stretch(ch, buffer, count - done);
        while (!is_in_bounds(&s, buffer) && s.count > 1) { /* This leads to the first stray word. */
            s = next_stretch(ch, buffer, s.count / 2);
        }
        if (!is_in_bounds(&s, buffer)) {
            const npu_event_kind kind = is_shim ? NPU_EVENT_HOST_BOUNDS : NPU_EVENT_TILE_BOUNDS;
            return event_raise(model, kind, &ch->actor, ch->buffer, s.offset, ch->bd_id);
        }
        pass_stretch(ch, &s);
        if (model->config.moves_data && s.is_padding) {
            pad(model, ch, words + done, s.count);
        } else if (model->config.moves_data) {
            copy_box(&s, buffer->data, words + done, reads);
        }
        if (!s.is_padding) {
            const uint64_t end = (uint64_t)s.last + 4;
            buffer->reach = MAX(buffer->reach, end);
            buffer->extent = reads ? buffer->extent : MAX(buffer->extent, end);
        }
        done += s.count;
    }
    if (!reads && !is_shim) {
        actor_wake_all(model, &model->array->spinners);
    }
    return true;
}

const bool *npu_model_touched(npu_model *model, int32_t id)
{
    const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
    return ch ? ch->touched : NULL;
}
