"""Covers all timings of a trial, also where the order of events depends on them."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from math import inf
from typing import NamedTuple

from codegen.checker.order_tree import Branch, OrderTree
from codegen.checker.outcome import Fault, Outcome, State, Trial
from codegen.checker.retries import find_retries
from codegen.checker.runner import Runner
from codegen.checker.states import state_of
from codegen.checker.turns import Kind, Race, Run, choices_of, find_races, read_turns
from codegen.diag import Code, CodegenError, Report, counted
from codegen.prover.budget import RAISE_IT
from codegen.sim.config import Delay

OPEN_ORDERS = {
    "MERGE": "packets of several senders merge",
    "LOCK": "several parts compete for a lock",
    "RESET": "a channel or a core is stopped while it may run",
    "STATUS": "a poll waits for a state that may pass",
    "ATTEMPT": "a wait may time out",
}
"""`Outcome.nondeterminism` has these where another timing may order events differently."""

_SHARE_OF_BUDGET = 1 / 5
"""One search leaves the rest to other bufferings, dispatches and arguments."""
_WORK_AFTER_A_FAULT = 10_000
"""A few more orders may show other faults, in case that this one has no replay."""
_FEW_RACES = 3
_WORK_PER_TURN = 10
_SLOW_SEQUENCE = 0, 0, 0

_ANY_ORDER = "the order of the data does not matter where packets merge or takers share a lock"
_APART = "parts of the array that share no stream or lock share memory only after a wait"
_RUNS_ON = "what still runs long after the last dispatch competes for no lock and no receiver"
_SLOW_HOST = "a core that has begun several releases in a row ends them before the next dispatch"
_FEW_RETRIES = "no wait is retried so often that a check refuses the count"
_FIX_THE_ORDER = "fix the order with a wait, or with a lock for each pair of actors"


Excuse = Callable[[Outcome], None]
"""Takes the harmless faults out of a run's outcome, so that they do not end a search."""


def explore_orders(runner: Runner, trial: Trial, excuse: Excuse) -> Outcome:
    """One run finds all faults, unless the order of some events depends on the timing."""
    return _Search(runner, trial, excuse).explore()


class _Part(NamedTuple):
    """Actors that meet the others only through the controller, and their contests."""

    actors: set[int]
    contests: set[int]


class _StartAgain(Exception):
    """A run has shown a contest, or a tie between parts, that the earlier ones have missed."""


class _Stop(Exception):
    pass


class _Search:
    """The orders of one part can only delay the others, so each part is searched on its own."""

    def __init__(self, runner: Runner, trial: Trial, excuse: Excuse) -> None:
        self._runner = runner
        self._excuse = excuse
        self._trial = trial
        self._handle = runner.sim.handle
        self._outcome = Outcome()
        self._most_work = runner.budget.spent + runner.budget.left * _SHARE_OF_BUDGET
        self._runs = 0
        self._known = set[int]()
        """These contests are logged from the start."""
        self._raced = set[int]()
        self._is_one_part = False
        self._parts: list[_Part] = []
        self._tree = OrderTree(has_fixed_turns=False)
        self._cut: Delay | None = None
        names = {call.sequence for call in trial.calls} - {None}
        retries = find_retries(runner.sim.programs.program(name, Report()) for name in names)
        lib = self._handle.lib
        self._retries = [n for line in retries.idle_loops for n in (lib.NPU_RETRY, line, 0)]
        self._retries += [n for line in retries.waits for n in (lib.NPU_WAIT, line, 0)]
        if retries.are_counted:
            self._outcome.assume(_FEW_RETRIES)

    def explore(self) -> Outcome:
        while True:
            try:
                self._search()
            except _StartAgain:
                continue
            except _Stop:
                if not self._outcome.faults:
                    tried, left = counted(self._runs, "order"), len(self._tree) + 1
                    message = f"the search of open orders has found no fault in {tried}"
                    message += f", but has at least {left:,} more to try"
                    self._doubt(message, f"{RAISE_IT}; or {_FIX_THE_ORDER}")
            return self._outcome

    def _search(self) -> None:
        first = self._run()
        if first.races:
            self._parts = self._parts_of(first)
            parts = [part for part in self._parts if first.at(part.contests).races]
            if len(parts) > 1:
                self._outcome.assume(_APART)
            is_fixed = not self._handle.data_steers()
            for part in [part for part in parts if not self._put_each_last(part, first, is_fixed)]:
                self._search_part(part, first.at(part.contests), is_fixed)
        if self._cut:
            self._run(delay=self._cut)

    def _put_each_last(self, part: _Part, first: Run, is_fixed: bool) -> bool:
        """Tries the orders that put one actor off for longest, and says if they cover all others.

        They do where only givers race, which can never block each other: what a taker knows of
        an actor is least in the order that puts this one off. They also do at a single merge of
        simple packets. Its room depends on the count of words, and on how far each sender is.
        """
        first = first.at(part.contests)
        if len(first.races) <= _FEW_RACES or "ATTEMPT" in self._outcome.nondeterminism:
            return False
        contests, kinds = {turn.contest for turn in first.racing}, set(first.races.values())
        covers_all = kinds == {Race.GIVERS} or (kinds == {Race.SENDERS} and len(contests) == 1)
        covers_all = covers_all and is_fixed
        rivals = {turn.actor_id for turn in first.turns if turn.contest in contests}
        others = (part.actors | self._controllers()) - rivals if covers_all else ()
        at_rest = [number for contest in sorted(contests) for number in (contest, 0, -1)]
        for actor in *sorted(rivals), *sorted(others):
            run = self._run_part(part, [*at_rest, self._handle.lib.NPU_LAST, actor, 0])
            covers_all = covers_all and run.summary == first.summary
        return covers_all

    def _search_part(self, part: _Part, first: Run, is_fixed: bool) -> None:
        is_fixed = is_fixed and not {"ATTEMPT", "RESET"} & self._outcome.nondeterminism
        tree = self._tree = OrderTree(is_fixed)
        tree.add_run(Branch(), first)
        while tree:
            branch = tree.next_branch()
            tree.add_run(branch, self._run_part(part, branch.choices))

    def _run_part(self, part: _Part, choices: list[int]) -> Run:
        run = self._run(choices)
        if self._is_one_part:
            return run
        own = [other for other in self._parts_of(run) if other.contests & part.contests]
        contests = {contest for other in own for contest in other.contests}
        if any(other is not part and other.contests & contests for other in self._parts):
            self._is_one_part = True
            raise _StartAgain
        return run.at(contests)

    def _controllers(self) -> set[int]:
        actors = range(self._handle.actor_count())
        kind = self._handle.lib.NPU_IS_CONTROLLER
        return {id for id in actors if self._handle.actor(id).kind == kind}

    def _parts_of(self, run: Run) -> list[_Part]:
        """The run must be the latest. Among the members of a part, contests are below 0."""
        handle = self._handle
        if {"ATTEMPT", "MEMORY"} & self._outcome.nondeterminism or handle.data_steers():
            self._is_one_part = True
        if self._is_one_part:
            return [_Part(set(range(handle.actor_count())), {turn.contest for turn in run.turns})]
        ids = array("i", handle.copy_of("ties"))
        ties = list(zip(ids[::2], ids[1::2], strict=True))
        for turn in run.turns:
            is_controller = turn.actor // 100 % 10 == handle.lib.NPU_NAME_CONTROLLER
            ties.append((-turn.contest, -turn.contest if is_controller else turn.actor_id))
        self._runner.budget.spend(len(ties))
        parts = (
            _Part({k for k in members if k >= 0}, {-k for k in members if k < 0})
            for members in _connected(ties)
        )
        return [part for part in parts if part.contests]

    def _run(self, choices: Sequence[int] = (), delay: Delay | None = None) -> Run:
        runner, handle = self._runner, self._handle
        if choices and runner.budget.spent > self._most_work:
            raise _Stop
        spent = runner.budget.spent
        logged = [number for contest in sorted(self._known) for number in (contest, 0, 0)]
        config = self._trial.config._replace(choices=(*self._retries, *logged, *choices))
        trial = self._trial._replace(config=config._replace(delay=delay) if delay else config)
        starts = dict[int, State]()

        def note_start(count: int, outcome: Outcome) -> bool:
            if count < len(trial.calls) and (choices or "ATTEMPT" in outcome.nondeterminism):
                starts[count + 1] = state_of(runner.sim, config)
            return True

        try:
            outcome = runner.run(trial, note_start)
        except CodegenError as refusal:
            if not choices:
                raise
            outcome = Outcome()  # The C has taken these arguments in another order.
            outcome.add_fault(Fault(refusal.diagnostics[0], trial))
        self._excuse(outcome)
        notes, turns = handle.search_notes(), read_turns(handle.copy_of("turns"))
        runner.budget.spend(_WORK_PER_TURN * len(turns))
        known, self._known = self._known, self._known | {turn.contest for turn in turns}
        if notes.lacks_turns and self._known != known:
            raise _StartAgain
        self._runs += 1
        repeats_from = inf if notes.repeats_from < 0 else notes.repeats_from
        starts = {
            k: state for k, state in starts.items() if state.has_data == runner.sim.moves_data
        }
        run = Run(turns, find_races(turns, runner.budget), repeats_from, starts)
        self._raced |= {turn.contest for turn in run.racing}
        self._give_choices(outcome.faults, run, notes.was_slow)
        outcome.nondeterminism -= OPEN_ORDERS.keys() - {"ATTEMPT"}
        self._outcome.add(outcome)
        if outcome.faults:
            self._most_work = min(self._most_work, spent + _WORK_AFTER_A_FAULT)
        self._take_notes(run)
        return run

    def _give_choices(self, faults: dict[object, Fault], run: Run, was_slow: bool) -> None:
        """The other contests have no order of their own."""

        @cache
        def choices(dispatches: int) -> tuple[int, ...]:
            taken = (turn for turn in run.turns if turn.time and turn.dispatch <= dispatches)
            own = choices_of((t.contest, t.actor) for t in taken if t.contest in self._raced)
            return (*_SLOW_SEQUENCE, *own) if was_slow else tuple(own)

        for key, fault in faults.items():
            config = fault.trial.config._replace(choices=choices(len(fault.trial.calls)))
            faults[key] = fault._replace(trial=fault.trial._replace(config=config))

    def _take_notes(self, run: Run) -> None:
        notes, outcome = self._handle.search_notes(), self._outcome
        kinds = {turn.kind for turn in run.racing}
        if Kind.PACKET in kinds:
            outcome.nondeterminism.add("MERGE")
        if any(kind < Kind.PACKET for kind in kinds):
            outcome.nondeterminism.add("LOCK")
        if any(turn.kind is Kind.STOP for turn in run.turns):
            outcome.nondeterminism.add("RESET")
        elif notes.was_slow:
            outcome.nondeterminism.add("STATUS")
        raced = {turn.contest for turn in run.racing if turn.kind in (Kind.GIVE, Kind.TAKE)}
        if Kind.PACKET in kinds or any(t.kind is Kind.TAKE for t in run.at(raced).turns):
            outcome.assume(_ANY_ORDER)
        if notes.has_ended_row:
            outcome.assume(_SLOW_HOST)
        if notes.runs_on:
            outcome.assume(_RUNS_ON)
        if notes.is_too_long:
            self._doubt("a run has too many turns in an open order to keep", _FIX_THE_ORDER)
        if notes.is_unsettled:
            message = "the search cannot try every order, since the others never come to rest"
            self._doubt(message, _FIX_THE_ORDER)
        if notes.retries_for_ever:
            message = "a loop may retry without end, and each retry may change what follows"
            self._doubt(message, "let the retries change nothing, or give up after a few")
        if notes.has_blind_poll:
            message = "firmware polls for a state that may pass, and might miss it"
            self._doubt(message, "wait for a task, or at a barrier")
        if notes.cut >= 0:
            self._note_cut(notes.cut, notes.cut_words)

    def _note_cut(self, actor: int, words: int) -> None:
        """The search holds back whole steps, and so does not try each word."""
        context, state = self._runner.sim.last_context, self._handle.actor(actor)
        assert context is not None
        message = f"{context.title(actor)} is stopped while it may be moving words"
        help = "the search does not try each word at which that may happen; wait for them first"
        self._outcome.doubt(Code.OPEN_ORDER, context.loc(actor, -1), message, help)
        if context.kind(state) == "CHANNEL":
            self._cut = self._cut or Delay(context.loaded.channel_of(state), words)

    def _doubt(self, message: str, help: str) -> None:
        self._outcome.doubt(Code.OPEN_ORDER, self._runner.sim.loc, message, help)


def _connected(ties: Iterable[tuple[int, int]]) -> list[set[int]]:
    groups = dict[int, set[int]]()
    for pair in ties:
        small, large = sorted((groups.setdefault(k, {k}) for k in pair), key=len)
        if small is not large:
            large |= small
            groups.update(dict.fromkeys(small, large))
    return list({id(group): group for group in groups.values()}.values())
