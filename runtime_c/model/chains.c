/* What a channel's unfinished tasks will do, going by the descriptors as they stand now. */
#include "channel.h"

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
        id = descriptor_link(t->layout, bd_words(t, (uint32_t)id));
    }
    return found;
}

uint64_t chain_bd_in_hand(const channel *ch)
{
    return ch->phase >= ACQUIRING && ch->phase <= ENDING ? (uint64_t)1 << ch->bd_id : 0;
}

static chain rest_of_task(const channel *ch)
{
    if (ch->phase == IDLE || ch->phase == HALTED) {
        return (chain){0, false};
    }
    const int32_t next = ch->bd.has_next ? (int32_t)ch->bd.next : NPU_NONE;
    chain rest = follow(ch->tile, chain_bd_in_hand(ch) ? next : (int32_t)ch->bd_id);
    if (ch->task.repeats > 0 && !rest.is_circular) {
        const chain again = follow(ch->tile, (int32_t)ch->task.first_bd);
        rest = (chain){rest.bds | again.bds, again.is_circular};
    }
    return rest;
}

uint64_t chain_bds_ahead(const channel *ch)
{
    uint64_t ahead = rest_of_task(ch).bds;
    for (uint32_t k = 0; k < ch->waiting; k++) {
        ahead |= follow(ch->tile, (int32_t)ch->queue[k].first_bd).bds;
    }
    return ahead;
}

int64_t chain_pushed_by(const channel *ch, uint32_t id)
{
    const bool is_in_running_task = rest_of_task(ch).bds >> id & 1;
    for (uint32_t k = 0; k < ch->waiting && !is_in_running_task; k++) {
        if (follow(ch->tile, (int32_t)ch->queue[k].first_bd).bds >> id & 1) {
            return ch->queue[k].op;
        }
    }
    return ch->task.op;
}

uint64_t chain_live_bds(const tile *t)
{
    uint64_t live = 0;
    for (uint32_t k = 0; k < 2 * t->layout->channels; k++) {
        const channel *ch = t->channels[k % 2][k / 2];
        live |= ch != NULL && ch->phase != IDLE ? chain_bds_ahead(ch) | chain_bd_in_hand(ch) : 0;
    }
    return live;
}

uint32_t chain_count_live_bds(const tile *t)
{
    return (uint32_t)__builtin_popcountll(chain_live_bds(t));
}

static uint64_t words_from(const tile *t, int32_t first)
{
    const uint64_t bds = follow(t, first).bds;
    uint64_t words = 0;
    for (uint32_t id = 0; id < t->layout->bds; id++) {
        words += bds >> id & 1 ? descriptor_decode(t->layout, bd_words(t, id)).length : 0;
    }
    return words;
}

uint64_t chain_words_left(const channel *ch)
{
    if (ch->phase == IDLE || ch->phase == HALTED || chain_is_endless(ch)) {
        return 0;
    }
    const int32_t next = ch->bd.has_next ? (int32_t)ch->bd.next : NPU_NONE;
    uint64_t words = chain_bd_in_hand(ch) ? ch->bd.length - ch->moved + words_from(ch->tile, next)
                                          : words_from(ch->tile, (int32_t)ch->bd_id);
    words += ch->task.repeats * words_from(ch->tile, (int32_t)ch->task.first_bd);
    for (uint32_t k = 0; k < ch->waiting; k++) {
        words += (ch->queue[k].repeats + 1) * words_from(ch->tile, (int32_t)ch->queue[k].first_bd);
    }
    return words;
}

bool chain_is_endless(const channel *ch)
{
    return rest_of_task(ch).is_circular;
}

uint64_t chain_tokens_coming(const channel *ch)
{
    if (ch->phase == IDLE || chain_is_endless(ch)) {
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
