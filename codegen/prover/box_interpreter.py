"""Evaluates a control program for a whole box of arguments at once, to see what its checks say.

One pass gives each loop's counter all its values. Further passes follow single iterations that
every call in the box makes, since a check that fails in one of them refuses the call. The ranges
that expressions carry are not used, because they hold only once the checks have passed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from codegen.diag import Code
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Expr, Int, Node, Var
from codegen.prover import intervals
from codegen.prover.boxes import Box
from codegen.prover.budget import Budget
from codegen.prover.intervals import Interval, between, exactly

Scalars = int
"""A set of scalars, with a bit for each."""
_Value = tuple[Interval, Scalars]
"""The values that an expression may have, and the scalars that they depend on."""

_WORK_PER_NODE, _WORK_PER_PASS = 4, 30
_THIRDS = (0, 3, 2)
"""A further pass follows the iteration that lies so many thirds through each loop."""


class Reading(NamedTuple):
    is_refused: bool
    """A check fails for every set of arguments in the box."""
    open: tuple[Scalars, ...]
    """Each check that may fail depends on some scalars. These are in the order of the checks."""
    matters: Scalars
    """Sets that agree on these scalars pass the same checks, and do the same to the array."""


class _Use(NamedTuple):
    """This stands for a statement that hands a value to the array, or to the bookkeeping."""

    value: Expr


class _Loop(NamedTuple):
    loop: c.Loop
    body: _Body


class _Branch(NamedTuple):
    branch: c.Branch
    then: _Body
    otherwise: _Body


_Body = tuple[c.Let | c.Check | _Use | _Loop | _Branch, ...]


class BoxInterpreter:
    def __init__(self, program: c.Program, budget: Budget, codes: Collection[Code]) -> None:
        """Only the checks that have one of these codes refuse."""
        self._program, self._budget, self._codes = program, budget, codes
        self._scalars = program.scalars
        self._varying = set(program.scalars)
        self._values: dict[Var, _Value] = {}
        self._open: dict[Scalars, None] = {}
        self._matters = self._nodes = 0
        self._third: int | None = None
        self._is_open_in_loop = False

    def read(self, box: Box) -> Reading:
        self._is_open_in_loop = False
        reading = self._pass(box, None)
        if reading.is_refused or not self._is_open_in_loop:
            return reading
        return reading._replace(is_refused=any(self._pass(box, k).is_refused for k in _THIRDS))

    @cached_property
    def _body(self) -> _Body:
        return self._sliced(self._program.body)

    def _sliced(self, body: c.Body) -> _Body:
        """Leaves out what no scalar and no check has to do with."""
        kept = list[c.Let | c.Check | _Use | _Loop | _Branch]()
        used = set[Expr]()
        for s in body:
            if isinstance(s, c.Let):
                if self._varies(s.value):
                    self._varying.add(s.result)
                    kept.append(s)
            elif isinstance(s, c.Loop):
                self._varying |= {s.counter, *c.defined(s)}
                kept.append(_Loop(s, self._sliced(s.prologue + s.body)))
            elif isinstance(s, c.Branch):
                self._varying.update(c.defined(s))
                then, otherwise = self._sliced(s.then), self._sliced(s.otherwise)
                if then or otherwise or s.carried or self._varies(s.condition):
                    kept.append(_Branch(s, then, otherwise))
            elif isinstance(s, c.Check) and s.code in self._codes:
                kept.append(s)
            else:
                for value in _used_by(s):
                    if value not in used and self._varies(value):
                        used.add(value)
                        kept.append(_Use(value))
        return tuple(kept)

    def _varies(self, value: Int) -> bool:
        return not self._varying.isdisjoint(x.variables(value))

    def _pass(self, box: Box, third: int | None) -> Reading:
        self._third, self._open, self._matters, self._nodes = third, {}, 0, 0
        self._values = {
            scalar: _tagged(between(axis[0], axis[-1], axis.step, axis[0]), 1 << k)
            for k, (scalar, axis) in enumerate(zip(self._scalars, box, strict=True))
        }
        is_refused = self._fails(self._body, 0, False)
        self._budget.spend(_WORK_PER_PASS + _WORK_PER_NODE * self._nodes)
        return Reading(is_refused, tuple(self._open), self._matters)

    def _fails(self, body: _Body, context: Scalars, is_in_loop: bool) -> bool:
        """Tells whether every call that enters the body fails in it.

        The scalars of `context` decide whether, and how often, a call enters it.
        """
        for s in body:
            if isinstance(s, c.Let):
                self._values[s.result] = self._value(s.value)
            elif isinstance(s, _Use):
                if self._third is None and self._matters != (1 << len(self._scalars)) - 1:
                    self._matters |= self._value(s.value)[1]
            elif isinstance(s, c.Check):
                fails, scalars = self._value(s.fails)
                if fails.truth is not False:
                    self._matters |= scalars
                    self._open[scalars | context] = None
                    self._is_open_in_loop |= is_in_loop
                if fails.truth:
                    return True
            elif isinstance(s, _Loop):
                if self._loop_fails(s.loop, s.body, context):
                    return True
            elif self._branch_fails(s, context, is_in_loop):
                return True
        return False

    def _branch_fails(self, s: _Branch, context: Scalars, is_in_loop: bool) -> bool:
        condition, scalars = self._value(s.branch.condition)
        self._matters |= scalars
        sides = [
            side
            for side, body in ((True, s.then), (False, s.otherwise))
            if condition.truth in (side, None)
            and not self._fails(body, context | scalars, is_in_loop)
        ]
        for var, first, second in s.branch.carried if sides else ():
            chosen = [self._value(first if side else second) for side in sides]
            (a, of_a), (b, of_b) = chosen[0], chosen[-1]
            self._values[var] = _tagged(intervals.join(a, b), scalars | of_a | of_b)
        return not sides

    def _loop_fails(self, loop: c.Loop, body: _Body, context: Scalars) -> bool:
        (lower, of_lower), (upper, of_upper), (step, of_step) = map(
            self._value, (loop.lower, loop.upper, loop.step)
        )
        scalars = of_lower | of_upper | of_step
        if step.low < 1:  # A check refuses such steps, and the loop may be long for the others.
            trips, counter = Interval(0, 1 << 64, 1), _any_value(loop.counter)
        else:
            trips = intervals.apply("ceil_div", intervals.apply("-", upper, lower), step)
            trips = intervals.extreme(trips, exactly(0), is_least=False)
            iteration = between(0, max(trips.high - 1, 0))
            if self._third is not None and trips.low:
                iteration = exactly((trips.low - 1) * self._third // 3)
            counter = intervals.apply("+", lower, intervals.apply("*", iteration, step))
            last = min(counter.high, max(upper.high - 1, counter.low))
            counter = between(counter.low, last, counter.stride, counter.low)
        firsts = {carried.var: self._value(carried.first) for carried in loop.carried}
        if not trips.high:
            self._values |= firsts
            return False
        if trips.stride:
            self._matters |= scalars
            context |= scalars
        self._values[loop.counter] = _tagged(counter, of_lower | of_step)
        later = {var: (_any_value(var), first[1] | scalars) for var, first in firsts.items()}
        self._values |= firsts if self._third == 0 else later
        fails = self._fails(body, context, True)
        self._values |= later
        for carried in loop.carried:
            self._matters |= firsts[carried.var][1] | self._value(carried.second)[1]
        return fails and trips.low > 0 and not loop.is_while

    def _value(self, value: Int) -> _Value:
        if type(value) is Var:
            return self._values.get(value) or (_any_value(value), 0)
        if type(value) is not Node:
            assert isinstance(value, int)
            return exactly(value), 0
        self._nodes += 1
        a, of_a = self._value(value.args[0])
        if value.op == "known":
            return a, of_a
        if value.op == "!":
            return _tagged(intervals.negate(a), of_a)
        if value.op == "?":
            return self._selected(value, a, of_a)
        b, of_b = self._value(value.args[1])
        return _tagged(intervals.apply(value.op, a, b), of_a | of_b)

    def _selected(self, select: Node, condition: Interval, scalars: Scalars) -> _Value:
        test, first, second = map(x.bare, select.args)
        if condition.truth is not None:
            return self._value(first if condition.truth else second)
        (a, of_a), (b, of_b) = self._value(first), self._value(second)
        either = intervals.join(a, b)
        if type(test) is Node and test.op in ("<", "<=", ">", ">="):
            compared = tuple(map(x.bare, test.args))
            if compared in ((first, second), (second, first)):
                is_least = test.op.startswith("<") == (compared == (first, second))
                either = intervals.extreme(a, b, is_least)
        return _tagged(either, scalars | of_a | of_b)


def _used_by(s: c.Statement) -> Iterator[Expr]:
    return (v for v in ([s.fails] if type(s) is c.Check else c.inputs(s)) if isinstance(v, Expr))


def _tagged(values: Interval, scalars: Scalars) -> _Value:
    return values, scalars if values.stride else 0


def _any_value(var: Var) -> Interval:
    return between(var.low, var.high)
