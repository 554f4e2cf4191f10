/* Holds each turn back until the choices let it go. */
#include "clocks.h"
#include "core.h"
#include "deadlock.h"
#include "group.h"

/* The array counts as restless after so many steps in which nobody who is held back gets a turn. */
enum { STEPS_IN_A_SEARCH = 1 << 18, STEPS_IN_A_REPLAY = 1 << 25, STEPS_AT_THE_END = 1 << 13 };
enum { MOST_RETRIES = 100 }; /* that a search follows, if each may change something */

typedef struct {
    int32_t who, count;
    size_t choice;
} stint;

typedef struct {
    int32_t who;
    uint32_t wakers; /* a bit for each npu_turn_kind, and none once it is awake */
} sleeper;

struct contest {
    int32_t name;
    stint *stints;
    size_t stint_count, next_stint;
    sleeper *sleepers;
    size_t sleeper_count;
    bool awaits_rest, has_waiters;
};

static struct orders *orders_of(const npu_model *model)
{
    return &model->scheduler->orders;
}

contest *contest_find(const npu_model *model, int32_t name)
{
    const struct orders *o = orders_of(model);
    for (size_t k = 0; k < o->contest_count; k++) {
        if (o->contests[k]->name == name) {
            return o->contests[k];
        }
    }
    return NULL;
}

static contest *find_or_add(npu_model *model, int32_t name)
{
    struct orders *o = orders_of(model);
    contest *c = contest_find(model, name);
    if (c == NULL && MAKE_ROOM(model, o->contests, o->contest_count) &&
        (c = memory_allocate(model, 1, sizeof *c)) != NULL) {
        c->name = name;
        o->contests[o->contest_count++] = c;
    }
    return c;
}

contest *contest_open(npu_model *model, int32_t name, bool has_had_turns)
{
    contest *c = contest_find(model, name);
    if (c != NULL || !is_searching(model)) {
        return c;
    }
    model->nondeterminism |= NPU_OPEN_LOCK;
    orders_of(model)->notes.lacks_turns |= has_had_turns;
    return find_or_add(model, name);
}

contest *contest_of_actor(npu_model *model, actor *a, bool is_needed)
{
    if (is_needed) {
        a->turns.own = contest_open(model, name_of(model, a), true);
    } else if (!a->turns.knows_own) {
        a->turns.own = contest_find(model, name_of(model, a));
    }
    a->turns.knows_own = true;
    return a->turns.own;
}

bool contest_is_chosen(const npu_model *model, const contest *c)
{
    return c != NULL && c->next_stint < c->stint_count && !orders_of(model)->is_free;
}

static void forget_choices(npu_model *model)
{
    struct orders *o = orders_of(model);
    for (size_t k = 0; k < o->contest_count; k++) {
        memory_free(o->contests[k]->stints);
        memory_free(o->contests[k]->sleepers);
        memory_free(o->contests[k]);
    }
    memory_free(o->contests);
    memory_free(o->retry_lines.words);
    memory_free(o->wait_lines.words);
    memory_free(o->log);
    memory_free(o->logged);
    memory_free(o->ties.words);
    *o = (struct orders){.notes = {.repeats_from = NPU_NONE, .cut = NPU_NONE}};
    for (size_t k = 0; k < model->actor_count; k++) {
        model->actors[k]->turns = (actor_turns){0};
    }
}

static void add_choice(npu_model *model, size_t index, int32_t name, int32_t who, int32_t count)
{
    struct orders *o = orders_of(model);
    contest *c = name > 0 ? find_or_add(model, name) : NULL;
    if (name == 0) {
        o->is_slow = true;
    } else if (name == NPU_LAST) {
        o->last = who;
    } else if (name == NPU_RETRY || name == NPU_WAIT) {
        word_list *lines = name == NPU_RETRY ? &o->retry_lines : &o->wait_lines;
        if (MAKE_ROOM(model, lines->words, lines->count)) {
            lines->words[lines->count++] = (uint32_t)who;
        }
    } else if (c == NULL || count == 0) {
        return;
    } else if (count > 0 && MAKE_ROOM(model, c->stints, c->stint_count)) {
        c->stints[c->stint_count++] = (stint){who, count, index};
        o->chosen_turns += (size_t)count;
    } else if (who == 0) {
        c->awaits_rest = true;
    } else if (MAKE_ROOM(model, c->sleepers, c->sleeper_count)) {
        c->sleepers[c->sleeper_count++] = (sleeper){who, 0U - (uint32_t)count};
    }
}

void choices_begin(npu_model *model, const int32_t *numbers, size_t count)
{
    if (!model->has_run) {
        forget_choices(model);
        for (size_t k = 0; k + 2 < count; k += 3) {
            add_choice(model, k / 3, numbers[k], numbers[k + 1], numbers[k + 2]);
        }
    }
    orders_of(model)->runs++;
}

bool turn_is_due(const npu_model *model, const actor *a, const contest *c)
{
    const struct orders *o = orders_of(model);
    if (c == NULL || o->is_free) {
        return true;
    }
    if (contest_is_chosen(model, c)) {
        return c->stints[c->next_stint].who == name_of(model, a);
    }
    for (size_t k = 0; k < c->sleeper_count; k++) {
        if (c->sleepers[k].wakers != 0 && c->sleepers[k].who == name_of(model, a)) {
            return false;
        }
    }
    return !c->awaits_rest || a->kind == NPU_IS_CONTROLLER || o->next == a;
}

void turn_wish(npu_model *model, actor *a, const contest *c, turn_facts t)
{
    if (c != NULL && a->turns.wished != c) {
        a->turns.wished = c;
        turn_log(model, a, c->name, t, false);
    }
}

bool turn_ask(npu_model *model, actor *a, contest *c, turn_facts t)
{
    if (turn_is_due(model, a, c)) {
        return true;
    }
    turn_wish(model, a, c, t);
    if (a->kind != NPU_IS_CONTROLLER) { /* To all others, it only seems to be slow. */
        actor_block(a, NPU_STATE_WORKING, NULL);
    }
    a->turns.awaited = c;
    c->has_waiters = true;
    return false;
}

/* A controller is not woken, since it looks by itself. */
static void wake(npu_model *model, actor *a)
{
    orders_of(model)->wakings++;
    if (a->kind != NPU_IS_CONTROLLER) {
        a->turns.awaited = NULL;
        actor_wake(model, a);
    }
}

static void wake_those_due(npu_model *model)
{
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        if (a->turns.awaited != NULL && turn_is_due(model, a, a->turns.awaited)) {
            wake(model, a);
        }
    }
}

void turn_take(npu_model *model, actor *a, contest *c, turn_facts t)
{
    struct orders *o = orders_of(model);
    if (c == NULL) {
        return;
    }
    turn_log(model, a, c->name, t, true);
    a->turns.awaited = NULL;
    a->turns.wished = NULL;
    o->next = o->next == a ? NULL : o->next;
    if (contest_is_chosen(model, c)) {
        o->chosen_turns--;
        o->wakings++;
        c->next_stint += --c->stints[c->next_stint].count == 0;
    } else {
        for (sleeper *s = c->sleepers; s != NULL && s < c->sleepers + c->sleeper_count; s++) {
            s->wakers = s->wakers >> t.kind & 1 ? 0 : s->wakers;
        }
    }
    if (c->has_waiters) {
        wake_those_due(model);
    }
}

/* Runs the array until it rests, or until a turn has come. It is false if neither happens. */
static bool run_on(npu_model *model, uint64_t most_steps)
{
    const struct orders *o = orders_of(model);
    const uint64_t wakings = o->wakings;
    for (uint64_t steps = 0; !schedule_is_empty(model) && o->wakings == wakings; steps++) {
        if (steps == most_steps || !schedule_step(model)) {
            return false;
        }
    }
    return true;
}

static uint64_t patience(const npu_model *model)
{
    return is_searching(model) ? STEPS_IN_A_SEARCH : STEPS_IN_A_REPLAY;
}

static const actor *first_held(const npu_model *model)
{
    for (size_t k = 0; orders_of(model)->contest_count > 0 && k < model->actor_count; k++) {
        const actor *a = model->actors[k];
        if (!turn_is_due(model, a, a->turns.awaited)) {
            return a;
        }
    }
    return NULL;
}

/* Of those who wait for the array's rest, this lets the one go who knows least of the last. */
static bool let_next_go(npu_model *model)
{
    struct orders *o = orders_of(model);
    uint64_t least = 0;
    o->next = NULL;
    for (size_t k = 0; k < model->actor_count; k++) {
        actor *a = model->actors[k];
        if (a->turns.awaited != NULL && a->turns.awaited->awaits_rest) {
            const uint64_t known = a->id == o->last ? UINT64_MAX : clock_time_known(a, o->last);
            if (o->next == NULL || known < least) {
                o->next = a;
                least = known;
            }
        }
    }
    if (o->next != NULL) {
        wake(model, o->next);
    }
    return o->next != NULL;
}

static bool advance(npu_model *model, uint64_t most_steps)
{
    if (!schedule_is_empty(model) && run_on(model, most_steps)) {
        return true;
    }
    orders_of(model)->notes.is_unsettled |= !schedule_is_empty(model) && first_held(model) != NULL;
    return !model->is_stopped && let_next_go(model);
}

bool orders_advance(npu_model *model)
{
    return first_held(model) != NULL && advance(model, patience(model));
}

static void set_free(npu_model *model)
{
    struct orders *o = orders_of(model);
    if (!o->is_free) {
        o->is_free = true;
        o->notes.repeats_from = (int64_t)o->records;
        wake_those_due(model);
    }
}

static size_t first_open_choice(const npu_model *model)
{
    const struct orders *o = orders_of(model);
    size_t first = SIZE_MAX;
    for (size_t k = 0; k < o->contest_count; k++) {
        const contest *c = o->contests[k];
        first = contest_is_chosen(model, c) ? MIN(first, c->stints[c->next_stint].choice) : first;
    }
    return first;
}

static bool end_choices(npu_model *model)
{
    struct orders *o = orders_of(model);
    if (!is_searching(model)) {
        return event_raise(model, NPU_EVENT_BAD_CHOICE, model->controller,
                           (int64_t)first_open_choice(model), 0, 0);
    }
    o->notes.is_unsettled |= o->chosen_turns > 0;
    set_free(model);
    return true;
}

bool orders_give_way(npu_model *model)
{
    return !model->is_stopped && first_held(model) != NULL && end_choices(model);
}

/* The other controllers of a group stand still meanwhile, so they cannot go first. */
void turn_await(npu_model *model, contest *c, turn_facts t)
{
    actor *self = model->controller;
    while (!model->is_stopped && !turn_ask(model, self, c, t)) {
        if (!orders_advance(model) && !deadlock_resolve(model)) {
            orders_of(model)->notes.is_unsettled |= group_size(model) > 1;
            orders_give_way(model);
        }
    }
    self->turns.awaited = NULL;
}

void orders_linger(npu_model *model)
{
    struct orders *o = orders_of(model);
    if (o->is_slow || is_searching(model)) {
        model->nondeterminism |= NPU_OPEN_STATUS;
        o->notes.was_slow = true;
        while (advance(model, STEPS_IN_A_SEARCH)) {
        }
        o->notes.is_unsettled |= !schedule_is_empty(model);
    }
}

static bool has_line(const word_list *lines, uint32_t line)
{
    bool has_it = false;
    for (size_t k = 0; k < lines->count; k++) {
        has_it |= lines->words[k] == line;
    }
    return has_it;
}

bool orders_let_attempt_wait(const npu_model *model, uint32_t line)
{
    return has_line(&orders_of(model)->wait_lines, line);
}

/* Such an iteration might as well not have happened, and the search has that order too. */
void orders_retry(npu_model *model, uint32_t line, uint64_t retries)
{
    struct orders *o = orders_of(model);
    if (is_searching(model) && !o->is_free && retries >= MOST_RETRIES) {
        o->notes.retries_for_ever = true;
        set_free(model);
    }
    if (has_line(&o->retry_lines, line)) {
        set_free(model);
    }
}

static bool is_amid_known_row(const npu_model *model, const actor *a)
{
    const moment start = {a->id, core_row_start(a)};
    return start.time != 0 && clock_follows(model->actors[NPU_CONTROLLER], start) &&
           (a->is_scheduled || a->turns.awaited != NULL);
}

/* A core that sleeps until a turn of the next run ends the choices, since no timing does that. */
void npu_model_finish_rows(npu_model *model)
{
    struct orders *o = orders_of(model);
    if (o->contest_count == 0 || !is_searching(model)) {
        return;
    }
    for (size_t k = 0; k < model->actor_count; k++) {
        const actor *a = model->actors[k];
        while (!model->is_stopped && is_amid_known_row(model, a)) {
            o->notes.has_ended_row = true;
            if (a->is_scheduled) {
                schedule_step(model);
            } else if (!orders_advance(model) && !deadlock_resolve(model) &&
                       !orders_give_way(model)) {
                break;
            }
        }
    }
    turns_learn_rows(model);
}

/* A rival that is still at work might have come in time, had the others been slower. */
void npu_model_end_choices(npu_model *model)
{
    struct orders *o = orders_of(model);
    while (!model->is_stopped) {
        const bool has_choices = o->chosen_turns > 0 && !o->is_free;
        if (!has_choices && !is_searching(model)) {
            return;
        }
        const bool is_anyone_held = has_choices || first_held(model) != NULL;
        if (advance(model, is_anyone_held ? patience(model) : STEPS_AT_THE_END)) {
            continue;
        }
        if (!has_choices && first_held(model) == NULL) {
            o->notes.runs_on = !schedule_is_empty(model);
            return;
        }
        end_choices(model);
    }
}
