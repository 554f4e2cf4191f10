"""Do the books of a pool or a queue go through so few states that the C need not keep them?

The bookkeeping is run at compile time, taking every branch both ways and every loop for any number
of trips. The states that reach a loop's head, or the end of a branch, are numbered: those are its
phases. Up to the next such place, the phase decides every id and every poll.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from math import inf
from typing import NamedTuple, cast

from codegen.analysis import slices
from codegen.analysis.slices import Join, Leaf, Slice
from codegen.diag import CodegenError
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.books import Books, Entry
from codegen.ir.design import Pool
from codegen.ir.expr import Int, Var, evaluate

MOST_PHASES = 256
_SPARE_STEPS, _STEPS_PER_STATEMENT = 8192, 16
"""These bound the time that a slice takes, and with it the size of its tables."""

_MOST_SPARE_TOKENS = 16
"""With more, a loop is most likely piling up tokens for another, and its states have no end."""

NO_POLL = -1

Column = list[int]
"""It has a value for each phase."""


class Rotation(NamedTuple):
    """The fixed pattern that some slices follow in step. The keys are positions."""

    outcomes: dict[int, Column]
    """A pop has its id, and a wait for room has 1 if it polls. A reclaim has the pushes behind the
    task that it polls for, or `NO_POLL`."""
    joins: dict[int, tuple[Column, Column]]
    """A loop has its first phase and its next one. A branch has the phase after each arm."""


class _State(NamedTuple):
    books: Hashable
    values: frozenset[tuple[Var, int]]


class _NoPattern(Exception):
    """There are too many states, or a pop may find its pool empty."""


def rotations(program: c.Program) -> list[Rotation]:
    """Each statement of a slice without a fixed pattern is in none of them."""
    alike: dict[Hashable, list[Slice]] = {}
    for subject, steps in slices.slices(program).items():
        if _can_go(subject, steps):
            alike.setdefault(slices.shape(steps, program.pools), []).append(steps)
    found = []
    for first, *others in alike.values():
        try:
            rotation = _Explorer(program, first).explore()
        except _NoPattern:
            continue
        for other in others:
            for model, step in zip(slices.walk(first), slices.walk(other), strict=True):
                if type(step) is Leaf:
                    rotation.outcomes[step.position] = rotation.outcomes[model.position]
        found.append(rotation)
    return found


def _can_go(subject: slices.Subject, steps: Slice) -> bool:
    """Tags report a double free when the C runs, and firmware always waits for room."""
    statements = (step.statement for step in slices.walk(steps) if type(step) is Leaf)
    if isinstance(subject, Pool):
        return not any(isinstance(s, c.TagBd | c.CheckBdTag) for s in statements)
    return any(type(s) is ir.WaitQueueNotFull and not s.certain for s in statements)


class _Explorer:
    """Each phase passes each statement once, in the order of their numbers."""

    def __init__(self, program: c.Program, steps: Slice) -> None:
        self._steps = steps
        self._books = Books(program)
        self._waits = slices.most_waits(steps)
        self._live = slices.live_variables(steps)
        self._phases: dict[int, dict[_State, int]] = {position: {} for position in self._live}
        self._rotation = Rotation({}, {position: ([], []) for position in self._live})
        self._budget = _SPARE_STEPS + _STEPS_PER_STATEMENT * sum(1 for _ in slices.walk(steps))

    def explore(self) -> Rotation:
        self._flow(self._steps, [_State(self._books.fresh, frozenset())])
        return self._rotation

    def _flow(self, steps: Slice, states: list[_State]) -> list[_State]:
        """Takes states that are new at the start, and gives those that are new at the end."""
        for kind, group in groupby(steps, type):
            if kind is Leaf:
                leaves = cast("list[Leaf]", list(group))
                states = [self._run(leaves, state) for state in states]
            else:
                for join in group:
                    states = self._through(cast(Join, join), states) if states else []
        return states

    def _through(self, join: Join, states: list[_State]) -> list[_State]:
        new = self._meet(join, 0, self._flow(join.bodies[0], states))
        if not join.is_loop:
            return new + self._meet(join, 1, self._flow(join.bodies[1], states))
        latest = new
        while latest:
            latest = self._meet(join, 1, self._flow(join.bodies[1], latest))
            new = new + latest
        return new

    def _meet(self, join: Join, side: int, states: list[_State]) -> list[_State]:
        """Numbers the states that end one of the join's bodies, and gives those that are new."""
        phases, live, new = self._phases[join.position], self._live[join.position], []
        moves: list[tuple[c.Carried, Int]] = list(
            zip(join.carried, slices.operands(join)[side], strict=True)
        )
        self._spend(len(states))
        for books, pairs in states:
            values = dict(pairs)
            values.update([(carried.var, evaluate(value, values)) for carried, value in moves])
            state = _State(books, frozenset(pair for pair in values.items() if pair[0] in live))
            if state not in phases:
                phases[state] = len(phases)
                new.append(state)
            self._rotation.joins[join.position][side].append(phases[state])
        if len(phases) > MOST_PHASES:
            raise _NoPattern
        return new

    def _run(self, leaves: list[Leaf], state: _State) -> _State:
        self._spend(len(leaves))
        self._books.load(state.books)
        values = dict(state.values)
        for position, s in leaves:
            self._rotation.outcomes.setdefault(position, []).append(self._outcome(s, values))
        spare = self._books.limit_spare_tokens(self._waits)
        if spare > _MOST_SPARE_TOKENS and inf in self._waits.values():
            raise _NoPattern
        return _State(self._books.save(), frozenset(values.items()))

    def _outcome(self, s: Entry, values: dict[Var, int]) -> int:
        behind = self._books.pushes_behind(s, values) if type(s) is c.ReclaimMask else None
        try:
            polls = self._books.enter(s, values)
        except CodegenError:
            raise _NoPattern from None
        if type(s) is c.ReclaimMask:
            return NO_POLL if behind is None else behind
        return values[s.result] if type(s) is c.Pop and s.result is not None else int(polls)

    def _spend(self, steps: int) -> None:
        self._budget -= steps
        if self._budget < 0:
            raise _NoPattern
