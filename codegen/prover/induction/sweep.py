"""Evaluates a part of the control program for all sets of arguments at once, with every trip.

This is exact. It answers what depends on the values of loop counters, which the induction forgets:
which sets the C refuses, and which words of host memory a transfer touches.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var
from codegen.prover.budget import Budget
from codegen.prover.induction.patterns import Dimension, Pattern, pattern_of
from codegen.prover.induction.trips import Trips
from codegen.prover.induction.values import Column, Unproved, evaluate, spend_on

_FEW_TRIPS = 256
"""After so many trips, a loop goes on only if the budget has room for the rest."""

Wanted = Callable[[c.Statement], Iterable[Int] | None]
"""Gives the expressions that are needed at a statement, or None if it is of no interest."""


class _Stop(NamedTuple):
    """It stands before a statement that is wanted."""

    statement: c.Statement


class Sweep:
    def __init__(self, program: c.Program, sets: Column, budget: Budget) -> None:
        self._program = program
        self._budget = budget
        self._size = sets.shape[1]
        self._columns: dict[Var, Column] = dict(zip(program.scalars, sets, strict=True))
        self._taken = np.ones(self._size, bool)
        self._trips: dict[Var, tuple[int, Column]] = {}
        """For each loop's counter, this has the trip's number and the sets that have more."""

    def refusals(self) -> tuple[Column, list[int]]:
        """Marks the sets that pass all checks. Also gives the first set that fails each check."""
        firsts: dict[int, int] = {}
        for s, active in self._visit(lambda s: [s.fails] if isinstance(s, c.Check) else None):
            assert isinstance(s, c.Check)
            fails = self._get(s.fails)
            if np.any(fails) and (failing := active & self._taken & (fails != 0)).any():
                firsts[id(s)] = min(int(failing.argmax()), firsts.get(id(s), self._size))
                self._taken &= ~failing
        return self._taken, list(firsts.values())

    def footprint(self, write: c.WriteBd) -> tuple[Column, Pattern]:
        """Marks the sets that reach the statement, and gives the host words of all its trips."""
        assert write.host is not None
        layout = write.tile.kind.bd_fields
        names = [name for name in layout if name == "length" or name.endswith(("_wrap", "_step"))]
        words, offset = {layout[name].word for name in names}, write.host.offset_bytes
        needed = [offset, *(write.words[k] for k in words)]
        reached = np.zeros(self._size, bool)
        low = high = step = np.zeros(self._size, np.int64)
        most = dict.fromkeys(names, low)
        for _, active in self._visit(lambda s: needed if s is write else None):
            spend_on(self._budget, 40, self._size)
            start, values = self._get(offset) // 4, {k: self._get(write.words[k]) for k in words}
            is_first, is_later = active & ~reached, active & reached
            for name in names:
                field = layout[name].of(values[layout[name].word])
                if name != "length" and (is_later & (field != most[name])).any():
                    raise Unproved("the shape of a transfer changes from trip to trip")
                most[name] = np.where(active, np.maximum(field, most[name]), most[name])
            step = np.where(is_later, np.gcd(step, start - low), step)
            low = np.where(is_first | is_later & (start < low), start, low)
            high = np.where(is_first | is_later & (start > high), start, high)
            reached |= active
        trips = Dimension((high - low) // np.maximum(step, 1) + 1, step)
        return reached, Pattern(low, (*pattern_of(low, most).dimensions, trips))

    def by_trip(self, statement: c.Statement, expression: Int, loop: c.Loop) -> Trips:
        """Gives the values that an expression has at a statement within the loop."""
        trips: dict[tuple[int, bool], int] = {}
        for _, active in self._visit(lambda s: [expression] if s is statement else None):
            spend_on(self._budget, 6, self._size)
            (trip, goes_on), values = self._trips[loop.counter], self._get(expression)
            for is_last, there in (False, active & goes_on), (True, active & ~goes_on):
                if there.any():
                    seen = values[there] if np.ndim(values) else values
                    if np.any(seen != trips.setdefault((trip, is_last), int(np.max(seen)))):
                        raise Unproved("a trip's number does not tell what the sequence does in it")
        return trips

    def _visit(self, wanted: Wanted) -> Iterator[tuple[c.Statement, Column]]:
        """Stops at each statement of interest, and marks the sets that are there."""
        needed, known = set[Var](), -1
        while len(needed) > known:
            known = len(needed)
            body = _slice(self._program.body, wanted, needed)
        return self._run(body, self._taken)

    def _get(self, expression: Int) -> Column:
        column = evaluate(expression, self._columns)
        spend_on(self._budget, _operations(expression), np.size(column))
        return column

    def _run(self, body: c.Body, active: Column) -> Iterator[tuple[c.Statement, Column]]:
        for s in body:
            if not (active & self._taken).any():
                return
            if isinstance(s, c.Let):
                self._columns[s.result] = self._get(s.value)
            elif isinstance(s, c.Loop):
                yield from self._loop(s, active)
            elif isinstance(s, c.Branch):
                holds = np.not_equal(self._get(s.condition), 0)
                yield from self._side(s.then, active & holds, [(k.var, k.first) for k in s.carried])
                seconds = [(k.var, k.second) for k in s.carried]
                yield from self._side(s.otherwise, active & ~holds, seconds)
            else:
                stop: Any = s
                yield stop.statement, active

    def _loop(self, loop: c.Loop, active: Column) -> Iterator[tuple[c.Statement, Column]]:
        counter, upper, step = map(self._get, (loop.lower, loop.upper, loop.step))
        self._columns.update([(k.var, self._get(k.first)) for k in loop.carried])
        trip, goes_on = 0, np.less(counter, upper)
        while (active := active & self._taken & goes_on).any():
            spend_on(self._budget, 4 + len(loop.body), self._size // 16)
            if trip == _FEW_TRIPS:
                left = np.where(active, (upper - counter) // np.maximum(step, 1), 0)
                if int(left.max()) * (4 + len(loop.body)) > self._budget.left:
                    raise Unproved("a loop is too long for the budget")
            goes_on = np.less(counter + step, upper)
            self._columns[loop.counter], self._trips[loop.counter] = counter, (trip, goes_on)
            if trip == 0:
                yield from self._run(loop.prologue, active)
            yield from self._side(loop.body, active, [(k.var, k.second) for k in loop.carried])
            trip, counter = trip + 1, counter + step

    def _side(
        self, body: c.Body, active: Column, results: list[tuple[Var, Int]]
    ) -> Iterator[tuple[c.Statement, Column]]:
        """Runs the body, and then assigns its results for the sets that have run it."""
        yield from self._run(body, active)
        if results and (active & self._taken).any():
            for var, new in [(var, self._get(result)) for var, result in results]:
                self._columns[var] = np.where(active, new, self._columns.get(var, 0))


def _operations(expression: Int) -> int:
    return 1 + sum(map(_operations, expression.args)) if isinstance(expression, Node) else 0


def _slice(body: c.Body, wanted: Wanted, needed: set[Var]) -> c.Body:
    """Keeps what is wanted and what defines a needed variable, and adds to those that are."""
    kept: list[Any] = []
    for original in reversed(body):
        s, used = original, cast("Iterable[Int] | None", None)
        if isinstance(s, c.Let) and s.result in needed:
            used = [s.value]
        elif isinstance(s, c.Loop | c.Branch):
            carried = tuple(k for k in s.carried if k.var in needed)
            needed.update(v for k in carried for e in (k.first, k.second) for v in x.variables(e))
            second, first = (_slice(inner, wanted, needed) for inner in reversed(c.bodies(s)))
            used = c.inputs(s) if carried or first or second else None
            if isinstance(s, c.Loop):
                s = s._replace(carried=carried, prologue=first, body=second)
            else:
                s = s._replace(carried=carried, then=first, otherwise=second)
        if used is not None:
            needed.update(var for expression in used for var in x.variables(expression))
            kept.append(s)
        if (used := wanted(original)) is not None:
            needed.update(var for expression in used for var in x.variables(expression))
            kept.append(_Stop(original))
    return tuple(reversed(kept))
