#include "leftovers.h"

#include "channel.h"
#include "clocks.h"
#include "digest.h"

typedef struct {
    uint64_t backlog; /* when the dispatch began */
    bool is_primed;   /* it had some before the first of the like dispatches */
    uint64_t unused;  /* of an input, when the last dispatch ended */
} account;

struct leftovers {
    bool has_begun, began_at_rest;
    uint64_t writes, last_writes; /* like dispatches have the same hash of them */
    size_t count;
    account channels[]; /* by their numbers */
};

static bool is_input(const channel *ch)
{
    return ch->tile->row == 0 && ch->direction == MM2S;
}

/* Counts the words in the full buffers of a ring, by the lock that says how many there are. */
static uint64_t words_in_ring(const channel *ch)
{
    const bool has_ring = chain_bd_in_hand(ch) && ch->acquire != NULL && ch->release != NULL &&
                          ch->acquire != ch->release;
    if (!has_ring) {
        return 0;
    }
    const lock *full = ch->direction == S2MM ? ch->release : ch->acquire;
    const int32_t units = abs(ch->direction == S2MM ? ch->bd.release_value : ch->bd.acquire_value);
    return (uint64_t)full->value * ch->bd.length / (uint64_t)MAX(units, 1);
}

/* Counts the words that wait to pass the channel, or have passed it and wait for a reader. */
static uint64_t backlog(const channel *ch)
{
    if (ch->has_default || is_input(ch)) {
        return ch->has_default ? 0 : chain_words_left(ch);
    }
    const uint64_t moved = ch->phase == MOVING ? ch->moved : 0;
    if (ch->direction == MM2S) {
        return words_in_ring(ch) + (ch->phase == MOVING ? ch->bd.length - moved : 0);
    }
    const uint64_t waiting = (uint64_t)ch->inlet.count + ch->inlet.held;
    return ch->tile->row == 0 ? waiting : waiting + moved + words_in_ring(ch);
}

/* Counts the words of an input that come after the last on which an output depends. */
static uint64_t unused_words(const npu_model *model, const channel *input)
{
    uint64_t used = 0;
    for (uint32_t column = 0; column < model->device.columns; column++) {
        const tile *shim = model->array->tiles[column + 1][0];
        for (uint32_t k = 0; shim != NULL && k < shim->layout->channels; k++) {
            const channel *output = shim->channels[S2MM][k];
            used = MAX(used, output ? clock_known(&output->actor, input->actor.id) : 0);
        }
    }
    return used > 0 ? input->position + chain_words_left(input) - MIN(used, input->position) : 0;
}

static struct leftovers *accounts(npu_model *model)
{
    struct leftovers *old = model->leftovers;
    if (old == NULL || old->count < model->actor_count) {
        const size_t bytes = sizeof *old + model->actor_count * sizeof(account);
        struct leftovers *all = memory_allocate(model, 1, bytes);
        if (all == NULL) {
            return NULL;
        }
        if (old != NULL) {
            memcpy(all, old, sizeof *old + old->count * sizeof(account));
        }
        all->count = model->actor_count;
        memory_free(old);
        model->leftovers = all;
    }
    return model->leftovers;
}

/* The array has had its time to settle when the first write comes. */
static void note_write(npu_model *model, tile *t, uint32_t offset, uint32_t value)
{
    struct leftovers *all = model->leftovers;
    if (all == NULL || !all->has_begun) {
        if ((all = accounts(model)) == NULL) {
            return;
        }
        for (size_t id = 0; id < all->count; id++) {
            const channel *ch = actor_of(model, (int32_t)id, NPU_IS_CHANNEL);
            all->channels[id].backlog = ch ? backlog(ch) : 0;
        }
        all->has_begun = true;
        all->began_at_rest = schedule_is_empty(model);
    }
    all->writes = digest_mix(all->writes, (uint64_t)(tile_address(t) | offset) << 32 | value);
}

static void note_run(npu_model *model, const npu_run_config *config)
{
    (void)config;
    if (model->leftovers != NULL) {
        model->leftovers->has_begun = model->leftovers->began_at_rest = false;
        model->leftovers->writes = 0;
    }
}

static void note_unloading(npu_model *model, bool keeps_memory)
{
    (void)keeps_memory;
    memory_free(model->leftovers);
    model->leftovers = NULL;
}

static uint64_t change_of(const npu_leftover *found)
{
    return MAX(found->before, found->after) - MIN(found->before, found->after);
}

/* What waits behind a channel that is stalled on request is not the sequence's doing. */
static bool has_stall(const npu_model *model)
{
    for (size_t id = 0; id < model->actor_count; id++) {
        if (model->actors[id]->state == NPU_STATE_STALLED) {
            return true;
        }
    }
    return false;
}

bool npu_model_find_leftover(npu_model *model, npu_leftover *out)
{
    struct leftovers *all = accounts(model);
    if (all == NULL || model->config.is_partial) {
        return false;
    }
    const bool is_alike = all->has_begun && all->writes == all->last_writes && !has_stall(model);
    const bool has_fixed_order = !(model->nondeterminism & (NPU_OPEN_MERGE | NPU_OPEN_LOCK));
    const bool can_compare = is_alike && all->began_at_rest && schedule_is_empty(model);
    npu_leftover waiting = {.channel = NPU_NONE}, unused = waiting;
    all->last_writes = all->writes;
    for (int32_t id = 0; (size_t)id < all->count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        account *own = &all->channels[id];
        if (ch == NULL) {
            continue;
        }
        if (!is_alike) {
            own->is_primed = own->backlog > 0;
        }
        const npu_leftover here = {id, false, own->backlog, backlog(ch)};
        if (can_compare && !own->is_primed && change_of(&here) > change_of(&waiting)) {
            waiting = here;
        }
        const bool is_followed = is_input(ch) && !ch->has_default && !chain_is_endless(ch);
        const uint64_t words = is_followed && has_fixed_order ? unused_words(model, ch) : 0;
        if (is_alike && own->unused > 0 && words > own->unused) {
            unused = (npu_leftover){id, true, own->unused, words};
        }
        own->unused = words;
    }
    *out = waiting.channel != NPU_NONE ? waiting : unused;
    return out->channel != NPU_NONE;
}

int32_t npu_model_next_loose_end(npu_model *model, int32_t id)
{
    for (; (size_t)id < model->actor_count; id++) {
        const channel *ch = actor_of(model, id, NPU_IS_CHANNEL);
        if (ch == NULL || (ch->task.op < 0 && ch->token_by < 0)) {
            continue;
        }
        const bool is_output = ch->tile->row == 0 && ch->direction == S2MM;
        const bool is_unproven =
            model->order == NPU_ORDER_PROVEN && clock_known(model->controller, id) < ch->position;
        if ((is_output && (ch->phase != IDLE || is_unproven)) ||
            (channel_has_token_route(model, ch) && ch->tokens + chain_tokens_coming(ch) > 0)) {
            return id;
        }
    }
    return NPU_NONE;
}

const observer leftovers_observer = {
    .starting_run = note_run,
    .unloading = note_unloading,
    .writing = note_write,
};
