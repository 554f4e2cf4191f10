/* What a channel's unfinished tasks will do, going by the descriptors as they stand now. */
#include "model.h"

typedef struct {
    uint64_t bds;
    bool is_circular;
} chain;

static chain follow(const tile *t, int32_t id)
{
    chain found = {0, false};
    while (id != NPU_NONE && (uint32_t)id < t->layout->bds && !found.is_circular) {
        found.is_circular = found.bds >> id & 1;
        found.bds |= (uint64_t)1 << id;
        id = decode_link(t->layout, bd_words(t, (uint32_t)id));
    }
    return found;
}

uint64_t bd_in_hand(const channel *ch)
{
    return ch->phase >= ACQUIRING && ch->phase <= ENDING ? (uint64_t)1 << ch->bd_id : 0;
}

static chain rest_of_task(const channel *ch)
{
    if (ch->phase == IDLE || ch->phase == HALTED) {
        return (chain){0, false};
    }
    const int32_t next = ch->bd.has_next ? (int32_t)ch->bd.next : NPU_NONE;
    chain rest = follow(ch->tile, bd_in_hand(ch) ? next : (int32_t)ch->bd_id);
    if (ch->task.repeats > 0 && !rest.is_circular) {
        const chain again = follow(ch->tile, (int32_t)ch->task.first_bd);
        rest = (chain){rest.bds | again.bds, again.is_circular};
    }
    return rest;
}

uint64_t bds_ahead(const channel *ch, uint32_t id, int64_t *op)
{
    uint64_t ahead = rest_of_task(ch).bds;
    *op = ch->task.op;
    for (uint32_t k = 0; k < ch->waiting; k++) {
        const uint64_t bds = follow(ch->tile, (int32_t)ch->queue[k].first_bd).bds;
        if ((bds & ~ahead) >> id & 1) {
            *op = ch->queue[k].op;
        }
        ahead |= bds;
    }
    return ahead;
}

uint32_t count_live_bds(const tile *t)
{
    uint64_t live = 0;
    uint32_t count = 0;
    int64_t op;
    for (uint32_t k = 0; k < 2 * t->layout->channels; k++) {
        const channel *ch = t->channels[k % 2][k / 2];
        live |= ch != NULL && ch->phase != IDLE ? bds_ahead(ch, 0, &op) | bd_in_hand(ch) : 0;
    }
    for (; live != 0; live &= live - 1) {
        count++;
    }
    return count;
}

bool is_endless(const channel *ch)
{
    return rest_of_task(ch).is_circular;
}

uint64_t tokens_coming(const channel *ch)
{
    if (ch->phase == IDLE || is_endless(ch)) {
        return 0;
    }
    uint64_t count = ch->task.token;
    for (uint32_t k = 0; k < ch->waiting; k++) {
        if (follow(ch->tile, (int32_t)ch->queue[k].first_bd).is_circular) {
            break;
        }
        count += ch->queue[k].token;
    }
    return count;
}
