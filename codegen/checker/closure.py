"""Judges each set of arguments in each state that a dispatch can leave, until no new one turns up.

runtime_c/model/carry.h says why a state need not hold what the next dispatch overwrites.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from itertools import chain, islice, repeat

from codegen.checker.buffering import explore
from codegen.checker.harmless import Waits, excuse_spent
from codegen.checker.orders import OPEN_ORDERS
from codegen.checker.outcome import Call, Outcome, Path, State, Trial, length_of
from codegen.checker.runner import Runner
from codegen.checker.states import state_of
from codegen.checker.triage import GUESSED
from codegen.diag import Code, Report
from codegen.prover.budget import RAISE_IT, OutOfBudget
from codegen.sim.config import RunConfig
from codegen.sim.simulator import Snapshot

Judge = Callable[[Call], Outcome]
"""Says what can go wrong with one set of arguments."""
Sweep = Callable[[Judge], Outcome]
"""Asks a judge about all the arguments in question."""

_FIRST_HORIZON = 8
"""A sweep goes so many dispatches deep at first, and then twice as far each time."""
_LEAST_SHARE = 1 / 32
"""The deeper a state has failed to repeat, the less of the budget it gets, down to this share."""
_DEPTH_AFTER_A_DOUBT = 2
_MOST_SNAPSHOTS = 64
CLOCKS = -1
"""This stands among the inherited words if a dispatch may have needed what actors forgot."""
_SHORT_OF_WORK = (Code.OUT_OF_BUDGET, Code.UNCOVERED_ARGUMENTS)


def mixes_data(outcome: Outcome) -> bool:
    """If any dispatch depends on data, then states without them may differ unseen."""
    return len({state.has_data for state in outcome.paths}) > 1


class Closure:
    def __init__(
        self,
        runner: Runner,
        before: tuple[Call, ...],
        count: int | None,
        config: RunConfig,
        waits: Waits,
        forgets: bool,
    ) -> None:
        self.gave_up_at: int | None = None
        self._forgets = forgets
        self._runner = runner
        self._before = before
        self._count = count
        self._config = config
        self._waits = waits
        self._known = Outcome()
        self._horizon = min(count or _FIRST_HORIZON, _FIRST_HORIZON)
        self._snapshots: dict[State, Snapshot] = {}

    def take(self, sweep: Sweep) -> Outcome:
        """Gives up as soon as the states turn out to leave out too much."""
        known, budget = self._known, self._runner.budget
        known.add(sweep(self._judge))
        while not (known.faults or known.inherited or mixes_data(known) or _is_short(known)):
            if not (waiting := self._waiting()):
                break
            call, depth = self._calls()[0], length_of(known.paths[waiting[0]])
            if self._is_in_vain(known, depth):
                break
            if depth >= self._horizon:
                share = max((_FIRST_HORIZON / depth) ** 2, _LEAST_SHARE)
                if not self._count and budget.spent > share * budget.limit:
                    self._give_up(known, call, depth)
                    break
                self._horizon = min(self._count or 2 * depth, 2 * depth)
            try:
                self._save(waiting)
                found = sweep(self._judge)
            except OutOfBudget:
                self._give_up(known, call, depth)
                break
            if _is_short(found):
                found.doubts = {
                    k: d for k, d in found.doubts.items() if d.code not in _SHORT_OF_WORK
                }
                self._give_up(found, call, depth)
            elif not found.covered:
                self._give_up(found, call, depth)
            known.add(found)
        return known

    def _give_up(self, outcome: Outcome, call: Call, depth: int) -> None:
        """All orders of so many dispatches are covered."""
        self.gave_up_at = depth
        dispatches = "one dispatch is" if depth == 1 else f"{depth:,} dispatches in a row are"
        message = f"only {dispatches} covered, and the array's state has not repeated by then"
        help = f"if the host needs no more, pass --dispatches {depth}; or else {RAISE_IT}"
        programs, name = self._runner.sim.programs, call.sequence
        loc = programs.program(name, Report()).loc if name else self._runner.sim.loc
        outcome.doubt(Code.OUT_OF_BUDGET, loc, message, help)

    def _is_in_vain(self, outcome: Outcome, depth: int) -> bool:
        """After a doubt, only a fault could change the verdict."""
        has_doubts = bool(outcome.doubts or self._known.doubts)
        return has_doubts and not self._count and depth >= _DEPTH_AFTER_A_DOUBT

    def _calls(self) -> list[Call]:
        return [call for state, call in self._known.covered if state is None]

    def _is_due(self, outcome: Outcome, state: State | None, call: Call, depth: int) -> bool:
        """With a count, more may follow a state once a shorter way to it is known."""
        depths = (each.covered.get((state, call)) for each in (self._known, outcome))
        return not any(d is not None and (d <= depth or not self._count) for d in depths)

    def _waiting(self) -> list[State]:
        """Lists the states that some call has yet to be judged in, the nearest first."""
        known, calls = self._known, self._calls()
        depths = {state: length_of(path) for state, path in known.paths.items()}
        return [
            state
            for state, depth in sorted(depths.items(), key=lambda item: item[1])
            if depth != self._count and any(self._is_due(known, state, c, depth) for c in calls)
        ]

    def _trial(self, path: Path) -> Trial:
        calls = chain.from_iterable(repeat(call, times) for call, times in path)
        return Trial((*self._before, *calls), self._config)

    def _save(self, states: list[State]) -> None:
        """A snapshot spares each set of arguments the way to the state."""
        self._snapshots.clear()
        for state in islice(states, _MOST_SNAPSHOTS if len(self._calls()) > 1 else 0):
            if self._go_to(self._known.paths[state], Outcome()) and not self._runner.sim.moves_data:
                self._snapshots[state] = self._runner.sim.save()

    def _go_to(self, path: Path, outcome: Outcome) -> bool:
        """Runs the path, and says whether it leaves one state whatever the timing."""
        runner, trial = self._runner, self._trial(path)
        runner.begin(trial)
        return all(
            self._step(trial._replace(calls=trial.calls[:count]), outcome)
            for count in range(1, len(trial.calls) + 1)
        )

    def _step(self, trial: Trial, outcome: Outcome, has_next: bool = True) -> bool:
        """Says whether all has gone well, in an order that is fixed."""
        goes_on = self._runner.dispatch(trial, outcome, has_next)
        self._excuse(outcome)
        is_plain = goes_on and not (outcome.faults or _is_open(outcome))
        if is_plain and self._forgets:
            self._runner.sim.handle.forget()
        return is_plain

    def _excuse(self, outcome: Outcome) -> None:
        """The set-up may well fill a fifo in several dispatches."""
        self._waits.excuse_tokens(outcome)
        for key, fault in list(outcome.faults.items()):
            is_set_up = len(fault.trial.calls) <= len(self._before)
            if is_set_up and fault.diagnostic.code == Code.LEFTOVER_DATA:
                del outcome.faults[key]

    def _judge(self, call: Call) -> Outcome:
        """Judges the call in each known state, and in those that it leads to."""
        outcome, known = Outcome(), self._known
        todo = deque[tuple[State | None, Path]]([(None, ()), *known.paths.items()])
        at: Path | None = None
        while todo and not (outcome.faults or outcome.inherited):
            state, path = todo.popleft()
            depth = length_of(path)
            is_too_deep = depth >= self._horizon or self._is_in_vain(outcome, depth)
            if is_too_deep or not self._is_due(outcome, state, call, depth):
                continue
            longer = _extended(path, call)
            found = Outcome()
            if depth:  # The state may rest on a guess that an earlier dispatch has made.
                found.nondeterminism = (outcome.nondeterminism | known.nondeterminism) & {GUESSED}
            try:
                found, is_there = self._dispatch(state, path, longer, at == path, found)
            except OutOfBudget:
                if call.values or not depth:
                    raise
                self._give_up(outcome, call, depth)
                break
            at = longer if is_there else None
            _advise_fewer(found, depth)
            for start in state, *(s for s, p in todo if p == path):
                found.covered[start, call] = depth
            found.paths = dict.fromkeys(sorted(found.ends), longer)
            todo.extendleft(found.paths.items())
            outcome.add(found)
        if outcome.inherited:  # The check starts again, and these may not come back.
            outcome.faults.clear()
        return outcome

    def _dispatch(
        self, state: State | None, path: Path, longer: Path, is_there: bool, found: Outcome
    ) -> tuple[Outcome, bool]:
        """Judges the last dispatch of the longer path. Says whether the model is at its one end."""
        runner, trial = self._runner, self._trial(longer)
        if not is_there and state in self._snapshots and self._known.paths[state] == path:
            runner.sim.restore(self._snapshots[state])
            is_there = True
        if not (is_there or self._go_to(path, found)):
            return self._explore(trial, has_forgotten=False), False
        has_forgotten = self._forgets and len(trial.calls) > 1
        if self._step(trial, found, has_next=length_of(longer) != self._count):
            found.ends = {state_of(runner.sim, self._config)}
            if has_forgotten and any(d.code == Code.DATA_RACE for d in found.doubts.values()):
                found.inherited.add(CLOCKS)
            return found, True
        if _is_open(found) and has_forgotten:
            return Outcome(inherited={*found.inherited, CLOCKS}), False
        if not _is_open(found) and (spent := self._spent(found)):
            return spent, False
        may_hang = any(fault.diagnostic.code == Code.DEADLOCK for fault in found.faults.values())
        if _is_open(found) or may_hang or has_forgotten:
            return self._explore(trial, has_forgotten), False
        return found, False

    def _explore(self, trial: Trial, has_forgotten: bool) -> Outcome:
        """Nothing is forgotten here, so a finding that does not come back may have been false."""
        runner = self._runner
        found = explore(runner, trial, self._excuse)
        if has_forgotten and not found.faults:
            found.inherited.add(CLOCKS)
        for key, fault in list(found.faults.items()):
            if self._may_be_spent(fault.trial):
                runner.run(fault.trial)
                if spent := self._spent(Outcome({key: fault})):
                    del found.faults[key]
                    found.add(spent)
        return found

    def _may_be_spent(self, trial: Trial) -> bool:
        return not self._count and len(trial.calls) > len(self._before) + 1

    def _spent(self, found: Outcome) -> Outcome | None:
        """The model must be as the outcome's one trial has left it."""
        for fault in found.faults.values():
            served = len(fault.trial.calls) - len(self._before) - 1
            if self._may_be_spent(fault.trial) and (
                spent := excuse_spent(self._runner, fault, served)
            ):
                spent.inherited = found.inherited
                return spent
        return None


def _advise_fewer(found: Outcome, depth: int) -> None:
    """The orders of all dispatches on a path multiply, so that more budget gains little."""
    for doubt in found.doubts.values():
        if depth and doubt.code == Code.OPEN_ORDER:
            fewer = f"if the host needs at most {depth}, pass --dispatches {depth}"
            doubt.help = f"this is in dispatch {depth + 1}, so {fewer}; or else {doubt.help}"


def _extended(path: Path, call: Call) -> Path:
    if path and path[-1][0] == call:
        return *path[:-1], (call, path[-1][1] + 1)
    return *path, (call, 1)


def _is_open(outcome: Outcome) -> bool:
    return bool(outcome.nondeterminism & OPEN_ORDERS.keys())


def _is_short(outcome: Outcome) -> bool:
    return any(doubt.code in _SHORT_OF_WORK for doubt in outcome.doubts.values())
