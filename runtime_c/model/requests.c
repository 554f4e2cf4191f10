/* Serves what one controller of a group asks for. */
#include "barriers.h"
#include "bus.h"
#include "channel.h"
#include "registers.h"

enum { MOST_OUTCOMES = 1 << 20 };
/* One sleep in so many is cut short, by one of so many powers of two. */
enum { SLEEPS_PER_EARLY_END = 4, SLEEP_SCALES = 32 };

uint64_t request_clock(const npu_model *model, const group_controller *c)
{
    return npu_model_clock(model) + c->clock_lead;
}

uint64_t request_most_iterations(const npu_model *model, uint64_t cycles_each)
{
    return MAX(model->config.wait_limit / cycles_each, FEWEST_ITERATIONS);
}

void request_forget_retries(npu_model *model, bool is_progress)
{
    model->group->last_progress = is_progress ? model->now : model->group->last_progress;
    for (uint32_t id = 0; id < group_size(model); id++) {
        model->group->controllers[id]->retries = 0;
    }
}

static void end_iteration(npu_model *model, group_controller *c, uint32_t line, bool goes_on)
{
    if (goes_on && !c->has_succeeded) {
        orders_retry(model, line, c->retries);
    }
    c->has_succeeded = false;
    c->line = line;
    if (c->expired.op != NPU_NONE) {
        c->retries++;
    } else if (++c->spins == request_most_iterations(model, CYCLES_PER_SPIN)) {
        c->actor.state = NPU_STATE_SPINNING;
        event_raise(model, NPU_EVENT_TIME_LIMIT, &c->actor, 0, 0, 0);
    }
    actor_occupy(model, &c->actor, 1);
}

static void log_outcome(npu_model *model, group_controller *c, int64_t value)
{
    if (c->outcome_count < MOST_OUTCOMES && MAKE_ROOM(model, c->outcomes, c->outcome_count)) {
        c->outcomes[c->outcome_count++] = value;
    }
}

static uint32_t *shared_word(const npu_model *model, uint64_t address)
{
    const uint64_t index = (address - NPU_SHARED_ADDRESS) / 4;
    const controller_group *group = model->group;
    return index < (uint64_t)group->shape.rows * group->shape.count ? &group->words[index] : NULL;
}

static void access_word(npu_model *model, group_controller *c, const npu_request *request)
{
    uint32_t *word = shared_word(model, request->a);
    if (word != NULL && request->kind == NPU_ASK_READ) {
        c->answer = *word;
    } else if (word != NULL) {
        *word = (uint32_t)request->b;
        model->group->shared_writes++;
    } else if (request->kind == NPU_ASK_READ) {
        c->answer = bus_read_and_watch(model, (uint32_t)request->a);
    } else {
        bus_write(model, (uint32_t)request->a, (uint32_t)request->b);
        if (register_at(model, (uint32_t)request->a).kind == QUEUE) {
            request_forget_retries(model, true);
        }
        model->op++;
    }
    actor_occupy(model, &c->actor, c->is_instant ? 0 : ACCESS_CYCLES);
}

/* A controller may wake early. Under the random schedule, an attempt may also find its time gone at
 * once, as it would if everything else were that slow. */
static void fall_asleep(npu_model *model, group_controller *c)
{
    uint64_t ticks = MIN(c->ticks_left, INT32_MAX); /* Its clock must not wrap unseen. */
    if (c->row != NPU_NONE) {
        barrier_check_phase(model, c);
    }
    if (c->is_instant) {
        c->clock_lead += ticks;
        return;
    }
    if (c->is_attempting && model->config.schedule == NPU_RANDOM &&
        schedule_random(model, SLEEPS_PER_EARLY_END) == 0) {
        c->clock_lead += ticks;
        ticks = 0;
    } else if (schedule_random(model, SLEEPS_PER_EARLY_END) == 0) {
        ticks >>= 1 + schedule_random(model, SLEEP_SCALES);
    }
    c->is_asleep = true;
    c->alarm = request_clock(model, c) + ticks;
    c->actor.state = waiting_state(c);
    c->actor.time = model->now;
}

/* This comes before the controller learns anything from a success. */
static void end_attempt(npu_model *model, group_controller *c, bool has_succeeded)
{
    if (c->is_instant) {
        const turn_facts outcome = {has_succeeded ? NPU_TURN_SUCCEED : NPU_TURN_EXPIRE, 0, 0};
        turn_take(model, &c->actor, c->contest, outcome);
    }
    c->is_instant = false;
    c->contest = NULL;
}

static void end_wait(npu_model *model, group_controller *c, bool has_succeeded)
{
    end_attempt(model, c, has_succeeded);
    c->has_succeeded |= c->is_attempting && has_succeeded;
    if (c->row != NPU_NONE) {
        (has_succeeded ? barrier_pass : barrier_check_phase)(model, c);
    }
    if (c->is_attempting || c->is_patient) {
        log_outcome(model, c, has_succeeded);
        *(has_succeeded ? &c->successes : &c->expiries) += 1;
    }
    if (!has_succeeded) {
        c->expired = (attempt){model->op, c->row, c->parity};
    } else if (c->is_attempting ? c->row == c->expired.row : c->row != NPU_ROW_OF_EXCHANGES) {
        c->expired.op = NPU_NONE;
    }
    c->is_attempting = c->is_patient = c->has_begun_attempt = false;
    c->row = NPU_NONE;
    model->op++;
}

static int32_t barrier_name(uint64_t row)
{
    return name_at(NULL, NPU_NAME_BARRIER, 0) + (int32_t)(row % 100 + row / 100 * 1000);
}

static turn_facts arrival_of(const npu_model *model, const group_controller *c, uint64_t row)
{
    uint32_t missing = 0;
    for (uint32_t id = 0; id < group_size(model); id++) {
        const barrier_state *other = &model->group->controllers[id]->barriers[row];
        missing += id != c->id && other->arrivals <= c->barriers[row].arrivals;
    }
    const npu_turn_kind early = missing == 1 ? NPU_TURN_LEAVE_ONE : NPU_TURN_ARRIVE;
    return (turn_facts){missing == 0 ? NPU_TURN_FINISH : early, 0, 0};
}

/* An attempt's first request shows what it waits for. */
void request_receive(npu_model *model, group_controller *c, const npu_request *request)
{
    c->request = request;
    if (request->kind == NPU_ASK_ARRIVAL) {
        c->contest = contest_find(model, barrier_name(request->a));
        c->awaits_rest = false;
        turn_ask(model, &c->actor, c->contest, arrival_of(model, c, request->a));
    } else if (c->is_attempting && !c->has_begun_attempt &&
               (request->kind == NPU_ASK_PHASE || request->kind == NPU_ASK_READ)) {
        if (request->kind == NPU_ASK_PHASE) {
            c->contest = contest_open(model, barrier_name(request->a), true);
        } else {
            channel *ch = register_shows(model, (uint32_t)request->a);
            c->contest = contest_of_actor(model, &ch->actor, true);
        }
        c->awaits_rest = is_searching(model);
        c->actor.turns.awaited = c->contest;
        model->scheduler->orders.has_attempts = true;
        turn_wish(model, &c->actor, c->contest, (turn_facts){NPU_TURN_SUCCEED, 0, 0});
    }
}

bool request_is_due(const npu_model *model, const group_controller *c)
{
    if (c->contest == NULL || c->has_begun_attempt || model->scheduler->orders.is_free) {
        return true;
    }
    return turn_is_due(model, &c->actor, c->contest) &&
           (!c->awaits_rest || contest_is_chosen(model, c->contest));
}

static void begin_attempt(const npu_model *model, group_controller *c)
{
    if (c->is_attempting && !c->has_begun_attempt) {
        const bool is_searched = is_searching(model) && !model->scheduler->orders.is_free;
        c->has_begun_attempt = true;
        c->is_instant = is_searched || contest_is_chosen(model, c->contest);
        c->actor.turns.awaited = NULL;
    }
}

bool request_serve(npu_model *model, group_controller *c, const npu_request *request)
{
    controller_group *group = model->group;
    switch (request->kind) {
    case NPU_ASK_READ: begin_attempt(model, c); /* fall through */
    case NPU_ASK_WRITE: access_word(model, c, request); return !c->is_instant;
    case NPU_ASK_SLEEP: fall_asleep(model, c); return !c->is_instant;
    case NPU_ASK_RETRY: end_iteration(model, c, (uint32_t)request->a, request->b != 0); return true;
    case NPU_ASK_DRAINED:
        end_attempt(model, c, true);
        c->answer = npu_model_ask(model, request);
        break;
    case NPU_ASK_END:
        c->has_ended = true;
        c->status = (uint32_t)request->a;
        c->actor.time = model->now;
        request_forget_retries(model, true);
        return true;
    case NPU_ASK_CLOCK: c->answer = c->is_patient ? 0 : request_clock(model, c); break;
    case NPU_ASK_TICKS_LEFT: c->ticks_left = c->is_patient ? INT32_MAX : request->a; break;
    case NPU_ASK_WAITED:
    case NPU_ASK_EXPIRED: end_wait(model, c, request->kind == NPU_ASK_WAITED); break;
    case NPU_ASK_ATTEMPT:
        c->is_patient = orders_let_attempt_wait(model, (uint32_t)request->a);
        c->is_attempting = !c->is_patient;
        model->nondeterminism |= c->is_attempting ? NPU_OPEN_ATTEMPT : 0;
        break;
    case NPU_ASK_ARRIVAL:
        turn_take(model, &c->actor, c->contest, arrival_of(model, c, request->a));
        c->contest = NULL;
        barrier_arrive(model, c, (uint32_t)request->a);
        c->shared_writes_seen = group->shared_writes;
        if (request->a != NPU_ROW_OF_EXCHANGES) {
            request_forget_retries(model, true);
            model->op++;
        }
        break;
    case NPU_ASK_PHASE:
        begin_attempt(model, c);
        c->row = (int32_t)request->a, c->parity = (uint32_t)request->b;
        c->shared_writes_seen = group->shared_writes;
        barrier_check_phase(model, c);
        break;
    case NPU_ASK_OUTCOME: log_outcome(model, c, (int64_t)request->a); break;
    case NPU_ASK_UNIFORM:
        barrier_check_uniform(model, c, (uint32_t)request->a, request->b);
        model->op++;
        break;
    default: c->answer = npu_model_ask(model, request);
    }
    return false;
}
