/* Serves what one controller of a team asks for. */
#include "team.h"

enum { MOST_OUTCOMES = 1 << 20 };

uint64_t own_clock(const npu_model *model, const peer *p)
{
    return npu_model_clock(model) + p->clock_lead;
}

uint64_t most_iterations(const npu_model *model, uint64_t cycles_each)
{
    return MAX(model->dispatch.wait_limit / cycles_each, FEWEST_ITERATIONS);
}

void forget_retries(npu_model *model, bool is_progress)
{
    model->team->last_progress = is_progress ? model->now : model->team->last_progress;
    for (uint32_t id = 0; id < peer_count(model); id++) {
        model->team->peers[id]->retries = 0;
    }
}

static void end_iteration(npu_model *model, peer *p, uint32_t line)
{
    p->line = line;
    if (p->expired.op != NPU_NONE) {
        p->retries++;
    } else if (++p->spins == most_iterations(model, CYCLES_PER_SPIN)) {
        p->controller.actor.state = NPU_STATE_SPINNING;
        raise_event(model, NPU_EVENT_TIME_LIMIT, &p->controller.actor, 0, 0, 0);
    }
    occupy(model, &p->controller.actor, 1);
}

static void log_outcome(npu_model *model, peer *p, int64_t value)
{
    int64_t *more = p->outcome_count < MOST_OUTCOMES
                        ? with_room(model, p->outcomes, p->outcome_count, sizeof *more)
                        : NULL;
    if (more != NULL) {
        p->outcomes = more;
        more[p->outcome_count++] = value;
    }
}

static uint32_t *shared_word(const npu_model *model, uint64_t address)
{
    const uint64_t index = (address - NPU_SHARED_ADDRESS) / 4;
    const team *t = model->team;
    return index < (uint64_t)t->shape.rows * t->shape.count ? &t->words[index] : NULL;
}

static void access_word(npu_model *model, peer *p, const npu_request *request)
{
    uint32_t *word = shared_word(model, request->a);
    if (word != NULL && request->kind == NPU_ASK_READ) {
        p->answer = *word;
    } else if (word != NULL) {
        *word = (uint32_t)request->b;
        model->team->shared_writes++;
    } else if (request->kind == NPU_ASK_READ) {
        p->answer = read_and_watch(model, (uint32_t)request->a);
    } else {
        bus_write(model, (uint32_t)request->a, (uint32_t)request->b);
        if (is_queue_register(model, (uint32_t)request->a)) {
            forget_retries(model, true);
        }
        model->op++;
    }
    occupy(model, &p->controller.actor, ACCESS_CYCLES);
}

npu_state waiting_state(const peer *p)
{
    return p->row != NPU_NONE ? NPU_STATE_BARRIER : NPU_STATE_POLL;
}

/* It may wake early. Under the random schedule, an attempt may also find its time gone at once, as
 * it would if everything else were that slow. */
static void fall_asleep(npu_model *model, peer *p)
{
    uint64_t ticks = MIN(p->ticks_left, INT32_MAX); /* Its clock must not wrap unseen. */
    if (p->row != NPU_NONE) {
        check_phase(model, p);
    }
    if (p->is_attempting && model->dispatch.schedule == NPU_RANDOM && random_below(model, 4) == 0) {
        p->clock_lead += ticks;
        ticks = 0;
    } else if (random_below(model, 4) == 0) {
        ticks >>= 1 + random_below(model, 32);
    }
    p->is_asleep = true;
    p->alarm = own_clock(model, p) + ticks;
    p->controller.actor.state = waiting_state(p);
    p->controller.actor.time = model->now;
}

static void end_wait(npu_model *model, peer *p, bool has_succeeded)
{
    if (p->row != NPU_NONE) {
        (has_succeeded ? note_passage : check_phase)(model, p);
    }
    if (p->is_attempting) {
        log_outcome(model, p, has_succeeded);
        *(has_succeeded ? &p->successes : &p->expiries) += 1;
    }
    if (!has_succeeded) {
        p->expired = (attempt){model->op, p->row, p->parity};
    } else if (p->is_attempting ? p->row == p->expired.row : p->row != NPU_ROW_OF_EXCHANGES) {
        p->expired.op = NPU_NONE;
    }
    p->is_attempting = false;
    p->row = NPU_NONE;
    model->op++;
}

bool serve(npu_model *model, peer *p, const npu_request *request)
{
    team *t = model->team;
    switch (request->kind) {
    case NPU_ASK_READ:
    case NPU_ASK_WRITE: access_word(model, p, request); return true;
    case NPU_ASK_SLEEP: fall_asleep(model, p); return true;
    case NPU_ASK_RETRY: end_iteration(model, p, (uint32_t)request->a); return true;
    case NPU_ASK_END:
        p->has_ended = true;
        p->status = (uint32_t)request->a;
        p->controller.actor.time = model->now;
        forget_retries(model, true);
        return true;
    case NPU_ASK_CLOCK: p->answer = own_clock(model, p); break;
    case NPU_ASK_TICKS_LEFT: p->ticks_left = request->a; break;
    case NPU_ASK_WAITED:
    case NPU_ASK_EXPIRED: end_wait(model, p, request->kind == NPU_ASK_WAITED); break;
    case NPU_ASK_ATTEMPT:
        p->is_attempting = true;
        model->nondeterminism |= NPU_OPEN_ATTEMPT;
        break;
    case NPU_ASK_ARRIVAL:
        note_team_arrival(model, p, (uint32_t)request->a);
        p->shared_writes_seen = t->shared_writes;
        if (request->a != NPU_ROW_OF_EXCHANGES) {
            forget_retries(model, true);
            model->op++;
        }
        break;
    case NPU_ASK_PHASE:
        p->row = (int32_t)request->a, p->parity = (uint32_t)request->b;
        p->shared_writes_seen = t->shared_writes;
        check_phase(model, p);
        break;
    case NPU_ASK_OUTCOME: log_outcome(model, p, (int64_t)request->a); break;
    case NPU_ASK_UNIFORM:
        note_choice(model, p, (uint32_t)request->a, request->b);
        model->op++;
        break;
    default: p->answer = npu_model_ask(model, request);
    }
    return false;
}
