"""Folds a loop that stays into one trip, whose descriptors cover the transfers of all trips.

    if the loop runs:
        if all trips fit one descriptor for each channel: that one trip
        else: the loop as it was

The second test also rules out whatever would give a status in a later trip's descriptors, so such
arguments meet the same checks as before. The loop's own checks run first, in a loop of their own.
The one trip takes and frees ids and tokens as a first trip does, but it waits after all its pushes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from typing import NamedTuple

from codegen.diag import Loc
from codegen.ir import arith, traverse
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.sequence import Operand, QueueEvent, Value
from codegen.passes.optimize.affine import Polynomial, is_polynomial, slope
from codegen.passes.optimize.ordering import Timeline, Transfer
from codegen.passes.optimize.stacking import (
    MOST_RUNS,
    Slot,
    Stack,
    extent,
    limits_of,
    stacked,
    walk_of,
)
from codegen.passes.optimize.survey import SCALAR, SILENT, Survey, Tokens

_LARGEST = (1 << 31) - 1
"""Counts, steps and factors stay below this, so that no product of two leaves 64 bits."""
_FURTHEST = 1 << 40
_TOO_LARGE = "the transfers of its trips do not fit one descriptor"


class Obstacle(Exception):
    """It says why a loop is not folded."""


def fold_loop(
    loop: ir.For, body: Timeline, tokens: Tokens, after: Iterator[ir.Op], survey: Survey
) -> list[ir.Op]:
    """`tokens` are outstanding at the start of each trip, and `after` gives the ops that follow."""
    _check_order(body, tokens, after, survey)
    if type(loop.step) is not int or not 0 < loop.step <= _LARGEST or ir.is_while(loop):
        raise Obstacle("its step is not a constant")
    if not all(param in survey.tasks for param in loop.params):
        raise Obstacle("it carries an integer from trip to trip; compute that from the counter")
    return _Folder(loop, loop.step, body, survey).result()


def _check_order(body: Timeline, tokens: Tokens, after: Iterator[ir.Op], survey: Survey) -> None:
    if body.has_barrier:
        raise Obstacle("it holds a raw op, or a transfer that is left alone")
    if any(len(transfers) > 1 for transfers in body.transfers.values()):
        raise Obstacle("it has several transfers on one channel that cannot be joined")
    why = survey.why_waits_order if body.waits else survey.sharing
    if why and len(body.transfers) > 1:
        raise Obstacle(f"each trip may have to follow the one before, as {why}")
    if survey.polls_order and body.transfers.keys() - body.waits.keys():
        raise Obstacle("its polls for room may order a raw op or shared memory")
    # A wait that lags behind its pushes now proves less, until later waits have caught up.
    lags = +Tokens({channel.control: tokens[channel.control] for channel in body.waits})
    while lags:
        op = next(after, None)
        if op is not None and type(op) in SILENT:
            continue
        event = None if op is None else survey.event(op)
        if event is None or event.kind is not QueueEvent.WAIT:
            raise Obstacle("its last transfers are not awaited right after it")
        lags -= Tokens([event.channel.control])


class _Scalars:
    """Writes arithmetic in 64 bits, and folds constants."""

    def __init__(self, loc: Loc) -> None:
        self.ops: list[ir.Op] = []
        self._loc = loc

    def __call__(
        self, operator: str, *args: Operand, name: str = "", bits: int = 64, to: int = 64
    ) -> Operand:
        if constants := [arg for arg in args if isinstance(arg, int)]:
            if len(constants) == len(args):
                value = arith.apply(operator, tuple(constants), bits, to, Checker(self._loc))
                assert isinstance(value, int)
                return value
            if (operator, args[-1]) in (("addi", 0), ("subi", 0), ("muli", 1), ("andi", 1)):
                return args[0]
        result = Value(name, to)
        self.ops.append(ir.Arith(result, operator, args, bits, self._loc))
        return result

    def wide(self, operand: Operand) -> Operand:
        if isinstance(operand, int) or operand.bits == 64:
            return operand
        return self("cast_signed", operand, bits=operand.bits)

    def clamp(self, operand: Operand, low: int, high: int, name: str = "") -> Operand:
        """Shows later passes the range that a test has established."""
        at_least = self("maxsi", operand, low, name="at_least")
        return self("minsi", at_least, high, name=name or "clamped")

    def polynomial(self, form: Polynomial, known: dict[Value, Operand]) -> Operand:
        total: Operand = 0
        for atoms, factor in form.items():
            term: Operand = factor
            for atom in atoms:
                term = self("muli", self.wide(known.get(atom, atom)), term)
            total = self("addi", term, total)
        return total


class _Plan(NamedTuple):
    """What becomes of one transfer. Without a stack, it is repeated."""

    transfer: Transfer
    stack: Stack | None
    unit: Operand


class _Folder:
    def __init__(self, loop: ir.For, step: int, body: Timeline, survey: Survey) -> None:
        self._loop = loop
        self._step = step
        self._body = body
        self._survey = survey
        self._emit = _Scalars(loop.loc)
        self._first: dict[Value, Operand] = dict(zip(loop.params, loop.inits, strict=True))
        """The body's values are these in the first trip."""
        self._first[loop.counter] = loop.lower
        self._varying = {loop.counter}
        self._has_checks = False
        """Some arithmetic or check can fail in one trip and not in another."""
        self._fits: Operand = 1
        self._most = _LARGEST
        self._run_time_limits: list[Operand] = []

    def result(self) -> list[ir.Op]:
        loop, emit = self._loop, self._emit
        self._first_trip()
        plans = [self._plan(transfer) for (transfer,) in self._body.transfers.values()]
        if len(self._body.configures) > sum(self._is_own(plan.transfer) for plan in plans):
            raise Obstacle("one of its tasks is started elsewhere too")
        count = self._count()
        one_trip = self._one_trip(plans, count)
        results = tuple(map(copy, loop.results))
        plain = loop._replace(results=tuple(map(copy, loop.results)))
        choice = ir.If(self._fits, one_trip, ir.Block((plain,), plain.results), results, loop.loc)
        then = ir.Block((*emit.ops, choice), results)
        if self._fits == 1:
            then = ir.Block((*emit.ops, *one_trip.ops), one_trip.yields)
        test, operator = _Scalars(loop.loc), "ult" if loop.unsigned else "slt"
        runs = test(operator, loop.lower, loop.upper, bits=loop.counter.bits, to=1)
        return [*test.ops, ir.If(runs, then, ir.Block((), loop.inits), loop.results, loop.loc)]

    def _is_own(self, transfer: Transfer) -> bool:
        task = transfer.task.result
        return task in self._body.configures and self._survey.is_started_once(task)

    def _first_trip(self) -> None:
        """Writes what all trips compute alike, and the first trip's sums and products."""
        for op in self._loop.body.ops:
            if type(op) not in SCALAR:
                continue
            inputs = set(traverse.values_in(op)).difference(traverse.defined(op))
            if self._varying.isdisjoint(inputs):
                self._emit.ops += _copies([op], self._first)
                continue
            self._varying.update(traverse.defined(op))
            if type(op) is not ir.Arith or not is_polynomial(op):
                self._has_checks = True
            elif inputs & self._varying <= self._first.keys():
                args = (self._at_first(arg) for arg in op.args)
                self._first[op.result] = self._emit(
                    op.operator, *args, name=op.result.name, bits=op.bits, to=op.result.bits
                )

    def _at_first(self, operand: Operand) -> Operand:
        return operand if isinstance(operand, int) else self._first.get(operand, operand)

    def _require(self, value: Operand, low: int, high: int, divisor: int = 1) -> None:
        emit = self._emit
        tests = [emit("sge", value, low, to=1), emit("sle", value, high, to=1)]
        if divisor > 1:
            tests.append(emit("eq", emit("remsi", value, divisor), 0, to=1))
        for test in tests:
            self._add_test(test)

    def _add_test(self, test: Operand) -> None:
        if test == 0:
            raise Obstacle(_TOO_LARGE)
        is_first = self._fits == 1
        self._fits = test if is_first else self._emit("andi", self._fits, test, bits=1, to=1)

    def _limit_trips(self, most: Operand) -> None:
        if isinstance(most, int):
            self._most = min(self._most, most)
        else:
            self._run_time_limits.append(most)

    def _keep_below(self, first: Operand, step: Operand, last: Operand) -> None:
        """Allows only trips in which a value that grows by `step` is at most `last`."""
        emit = self._emit
        steps = emit("floordivsi", emit("subi", last, first), emit("maxsi", step, 1))
        self._limit_trips(emit("addi", steps, 1))

    def _plan(self, transfer: Transfer) -> _Plan:
        task, runs = transfer.task, transfer.repeat
        if type(runs) is not int or not 0 <= runs < MOST_RUNS:
            raise Obstacle("a repeat count in it is not a constant")
        runs += 1
        bd, limits = task.bds[0], limits_of(task)
        moving = self._varying.intersection(traverse.values_in(task.bds))
        if task.result not in self._body.configures or (not moving and _comes_round(task, runs)):
            self._limit_trips(MOST_RUNS // runs)
            return _Plan(transfer, None, runs)
        rest = bd._replace(offsets=tuple((0, scale) for _, scale in bd.offsets))
        if len(task.bds) > 1 or not self._varying.isdisjoint(traverse.values_in(rest)):
            raise Obstacle("more than the offset of one descriptor changes from trip to trip")
        first, step, form = self._offsets(bd)
        self._require(first, 0, _FURTHEST, limits.grain)
        if step == 0 and _comes_round(task, runs):
            self._limit_trips(MOST_RUNS // runs)
            return _Plan(transfer, None, runs)
        unit: Operand
        if walk := walk_of(bd, runs, limits):
            if not isinstance(step, int):
                self._require(step, 1, limits.stride, limits.grain)
                step = self._emit.clamp(step, 1, limits.stride, f"{task.result.name}_step")
            if (stack := stacked(walk, step, limits)) is None:
                raise Obstacle(_TOO_LARGE)
            unit, reach = stack.unit, extent(walk)
            self._limit_trips(stack.most)
            self._keep_in_buffer(bd, first, step, reach)
            return _Plan(transfer, stack, unit)
        is_plain = runs == 1 and not bd.sizes and not bd.pads
        if not (is_plain and bd.length and form == self._survey.polynomials.of(bd.length)):
            raise Obstacle("a pattern in it is not constant, and its trips are not contiguous")
        unit, most = self._emit.wide(self._at_first(bd.length)), min(limits.length, _LARGEST)
        self._require(unit, 1, most, limits.grain)
        self._add_test(self._emit("eq", unit, step, to=1))
        self._keep_below(unit, unit, most)
        self._keep_in_buffer(bd, first, unit, unit)
        return _Plan(transfer, Stack(Slot.LENGTH, (), 1, 1, most), unit)

    def _keep_in_buffer(self, bd: ir.Bd, first: Operand, step: Operand, reach: Operand) -> None:
        size = self._survey.elements(bd.view)
        self._keep_below(first, step, self._emit("subi", size or _FURTHEST, reach))

    def _offsets(self, bd: ir.Bd) -> tuple[Operand, Operand, Polynomial | None]:
        """Gives the first trip's offset and the step, which is a polynomial too if it is simple."""
        emit, polynomials = self._emit, self._survey.polynomials
        first: Operand = 0
        step: Operand = 0
        forms = []
        for index, scale in bd.offsets:
            if index == 0:
                continue
            if type(scale) is not int or not 0 <= scale <= _LARGEST:
                raise Obstacle("an offset in it is scaled by a run-time stride")
            if isinstance(index, Value) and index in self._varying:
                narrow = polynomials.narrowest(index)
                form = slope(polynomials.of(narrow), self._loop.counter, self._varying)
                if form is None or index not in self._first:
                    raise Obstacle("an offset in it does not grow by the same step in each trip")
                form = {atoms: factor * self._step for atoms, factor in form.items()}
                if any(abs(factor) > _LARGEST for factor in form.values()):
                    raise Obstacle(_TOO_LARGE)
                own, start = emit.polynomial(form, self._first), emit.wide(self._at_first(narrow))
                last = min(arith.type_range(narrow.bits)[1], _FURTHEST)
                self._require(own, 0, _LARGEST)
                self._require(start, 0, last)
                self._keep_below(start, own, last)  # So it does not wrap.
                step = emit("addi", emit("muli", own, scale), step)
                forms.append(form if scale == 1 else None)
            first = emit("addi", emit("muli", emit.wide(self._at_first(index)), scale), first)
        return first, step, forms[0] if len(forms) == 1 else None

    def _count(self) -> Operand:
        """Adds the tests of the number of trips, and gives that number."""
        loop, emit, bits = self._loop, self._emit, self._loop.counter.bits
        if self._most < 2:
            raise Obstacle(_TOO_LARGE)
        cast = "cast_unsigned" if loop.unsigned else "cast_signed"
        lower, upper = (
            bound if bits == 64 else emit(cast, bound, bits=bits)
            for bound in (loop.lower, loop.upper)
        )
        longest, name = self._most * self._step, "trips" if self._step == 1 else "span"
        if isinstance(lower, int) and 0 <= lower <= _LARGEST and not loop.unsigned:
            self._add_test(emit("sle", upper, lower + longest, to=1))
            span = emit("subi", emit.clamp(upper, lower + 1, lower + longest), lower, name=name)
        else:
            span = emit("subi", upper, lower, name="distance")
            self._require(span, 1, longest)
            span = emit.clamp(span, 1, longest, name)
        count = span if self._step == 1 else emit("ceildivsi", span, self._step, name="trips")
        for most in self._run_time_limits:
            self._add_test(emit("sle", count, most, to=1))
        return count

    def _one_trip(self, plans: list[_Plan], count: Operand) -> ir.Block:
        loop, emit, first = self._loop, _Scalars(self._loop.loc), self._first
        if self._has_checks:
            counter = copy(loop.counter)
            checks = _copies(
                (op for op in loop.body.ops if type(op) in SCALAR), {loop.counter: counter}
            )
            body = ir.Block(tuple(checks))
            emit.ops.append(
                loop._replace(counter=counter, params=(), inits=(), body=body, results=())
            )
        for transfer, stack, unit in plans:
            task, size = transfer.task, emit("muli", count, unit)
            if stack and not isinstance(unit, int):
                size = emit.clamp(size, 1, stack.most)
            if task.result in self._body.configures:
                bds = (stack.bd(task.bds[0], size),) if stack else task.bds
                emit.ops += _copies([task._replace(bds=bds)], first)
            is_one_run = stack is not None and stack.slot is not Slot.ITERATION
            start = transfer.start._replace(repeat=0 if is_one_run else emit("subi", size, 1))
            emit.ops += _copies([start], first)
        pushes = SCALAR | {ir.Configure, ir.Start}
        emit.ops += _copies((op for op in loop.body.ops if type(op) not in pushes), first)
        return ir.Block(tuple(emit.ops), tuple(map(self._at_first, loop.body.yields)))


def _comes_round(task: ir.Configure, runs: int) -> bool:
    """Whether a start leaves each descriptor's iteration count at 0, as a new task has it."""
    sizes = (bd.sizes[-1] for bd in task.bds if bd.sizes and bd.strides[-1] != 0)
    return all(type(size) is int and size > 0 and runs % size == 0 for size in sizes)


def _copies(ops: Iterable[ir.Op], operands: dict[Value, Operand]) -> list[ir.Op]:
    """Gives the ops again with new results, which it adds to `operands`."""
    out = []
    for op in ops:
        operands.update((value, copy(value)) for value in traverse.defined(op))
        out.append(traverse.substitute(op, operands, {}))
    return out
