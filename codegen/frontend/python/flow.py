"""Run-time branches and loops. What their bodies change in Python's state becomes their results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from codegen.diag import Code, CodegenError
from codegen.frontend.python.builder import Region, current, error
from codegen.frontend.python.forks import Fork
from codegen.frontend.python.merging import ABSENT, CHOSEN, Leaf, Merger, predict
from codegen.frontend.python.state import (
    Changes,
    Journal,
    Variables,
    fill,
    slots_of,
)
from codegen.frontend.python.symbolic import Symbolic
from codegen.frontend.python.tasks import Task, pending
from codegen.frontend.python.values import (
    ANY,
    Int,
    Interval,
    Number,
    interval,
    is_bool,
    is_same_here,
    most_above,
    operand,
    raw,
    require_within,
    truth,
)
from codegen.ir import sequence as ir
from codegen.ir.expr import INT64_MAX
from codegen.support import limits

_MOST_TRIALS = 64
_MOST_PEELED = 8
_MOST_SCOPED_TRIPS = 64
"""A loop that starts tasks for a scope around it may have so many trips."""


@dataclass(eq=False, repr=False)
class Span(Symbolic):
    """What a run-time loop goes through. `item` takes each of `range(start, stop, step)`."""

    start: Number
    stop: Number
    step: Number
    item: Callable[[Number], Any]
    is_range: bool = False
    is_iterator: bool = False
    region: Region | None = None
    """The region that made this iterator, or None once it is used up."""

    def _refuse(self, *_: object) -> NoReturn:
        message = "how many items this has is known only at run time"
        raise error(
            Code.TYPE_MISMATCH, message, "go through it with a for statement, or test its len()"
        )

    __iter__ = __bool__ = __eq__ = __hash__ = _refuse


def _new(a: Any, b: Any, name: str, bounds: Interval = ANY) -> Any:
    """A value of the current region that can stand for either."""
    if isinstance(a, Task):
        value = ir.Value(name, 64)
        value.is_task = True
        is_alike = a._runs is not None and b._runs is not None and is_same_here(a._runs, b._runs)
        task = Task(value, a._origin, a._runs if is_alike else None)
        task._scope = a._scope or b._scope
        task._is_chosen, task._is_followed = True, False
        return task
    if is_bool(a) and is_bool(b):
        return Int(ir.Value(name, 1), (0, 1))
    return Int(
        ir.Value(name, 64, None if bounds == ANY else range(bounds[0], bounds[1] + 1)), bounds
    )


def _value(thing: Int | Task) -> ir.Value:
    return thing._value if isinstance(thing, Task) else thing.value


def _passed(thing: Any, target: Int | Task) -> ir.Operand:
    if isinstance(thing, Task):
        return thing._use(is_passed_on=True)
    return raw(thing) if _value(target).bits == 1 else operand(thing)


class Flow:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._depth = 0
        self.has_branched = False

    def _run(self, body: Callable[[], Any]) -> tuple[Any, Changes]:
        builder = current()
        if self._depth == limits.NESTING:
            raise error(Code.TOO_LARGE, f"run-time control flow is over {limits.NESTING} deep here")
        self._depth += 1
        self.has_branched = True
        loc, iterations = builder.loc, builder.iterations
        try:
            with self._journal.trial() as changes:
                result = body()
        finally:
            self._depth -= 1
        builder.loc, builder.iterations = loc, iterations
        return result, changes

    def _store(self, merger: Merger, changes: Changes) -> None:
        for container, slots in [(c, merger.slots(c)) for c, _ in changes.values()]:
            self._journal.change(container)
            fill(container, slots)

    def branch(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Builds an `if`, and gives a value that stands for the results of both sides."""
        condition, builder = truth(test), current()
        if not isinstance(condition, Int):
            return then() if condition else otherwise()
        place, sides, births = builder.place, [], self._journal.births
        fork = Fork(condition)
        for body in (then, otherwise):
            with builder.nested() as region, fork.side(region):
                sides.append((region, *self._run(body)))
        results: list[ir.Value] = []
        yields: tuple[list[ir.Operand], list[ir.Operand]] = [], []

        def leaf(a: Any, b: Any, name: str) -> Any:
            ends: list[int] = []
            for (region, _, _), thing in zip(sides, (a, b), strict=True):
                with builder.nested(region):
                    ends += () if isinstance(thing, Task) else interval(thing)
            new = _new(a, b, name, (min(ends), max(ends)) if ends else ANY)
            for (region, _, _), thing, out in zip(sides, (a, b), yields, strict=True):
                with builder.nested(region):
                    out.append(_passed(thing, new))
            results.append(_value(new))
            return new

        (_, first, ours), (_, second, theirs) = sides
        merger = Merger(
            self._journal, fork.following(leaf), "branch", builder.loc, (ours, theirs), births
        )
        result = merger.value(first, second, CHOSEN)
        self._store(merger, ours | theirs)
        fork.join(leaf)
        blocks = (ir.Block(tuple(s[0].ops), tuple(y)) for s, y in zip(sides, yields, strict=True))
        builder.add(ir.If(raw(condition), next(blocks), next(blocks), tuple(results), place))
        return result

    def loop(self, span: Span, name: str, body: Callable[[Any], object]) -> None:
        """An iteration that turns None into a task is taken out in front, if it is sure to run."""
        require_within(span.step, 1, INT64_MAX, Code.LOOP_STEP, "the loop's step")
        for peeled in range(_MOST_PEELED + 1):
            runs = span.start < span.stop
            if runs is False:
                return
            loop = _Loop(self, span, name, body)
            may_peel = runs is True and peeled < _MOST_PEELED
            trips = -(-most_above(span.stop, span.start) // interval(span.step)[0])
            is_short = pending().scopes and trips <= _MOST_SCOPED_TRIPS
            is_built = loop.build_in_scope(may_peel) if is_short else loop.build(may_peel)
            if is_built is None:
                self._unroll(span, trips, body)
            if is_built is not False or not may_peel:
                return
            body(span.item(span.start))
            span = replace(span, start=span.start + span.step)

    def _unroll(self, span: Span, trips: int, body: Callable[[Any], object]) -> None:
        """Gives each trip that may run a branch, through which a scope can follow its tasks."""

        def trip(counter: Number) -> None:
            body(span.item(counter))

        for k in range(trips):
            counter = span.start + k * span.step
            self.branch(counter < span.stop, partial(trip, counter), lambda: None)

    def try_loop(self, span: Span, name: str, body: Callable[[Any], object]) -> bool:
        """Builds a loop if its body can do with a run-time counter. If not, it leaves no trace."""
        builder = current()
        before = builder.loc, builder.iterations
        try:
            return _Loop(self, span, name, body).build(may_peel=False)
        except CodegenError:
            builder.loc, builder.iterations = before
            return False

    def repeat(self, enters: Number, body: Callable[[], Number]) -> None:
        """Builds a `while`. The body gives whether it runs again."""
        span = Span(0, INT64_MAX, 1, lambda counter: counter)
        _Loop(self, span, "iteration", lambda _: body(), enters).build(may_peel=False)


class _Peel(Exception):
    """The first iteration is unlike the others, so it must go in front of the loop."""


class _Loop:
    """Reads the body until the slots that it changes are all carried."""

    def __init__(
        self, flow: Flow, span: Span, name: str, body: Callable[[Any], Any], enters: Number = None
    ) -> None:
        self._enters = enters
        """Whether a `while` runs at all. A `for` has None."""
        self._flow = flow
        self._journal = journal = flow._journal
        self._span = span
        self._name = name
        self._body = body
        self._loc = current().loc
        self._samples: Changes = {}
        """These slots differ from the present ones wherever a value is carried."""
        self._hints = journal.hints.next_inner()
        for old, before, after in self._hints.carried:
            container = journal.successor(old)
            slots = slots_of(container)
            if any(isinstance(value, Int) and not value.is_in_scope for value in slots.values()):
                continue  # It is left over from an earlier reading.
            for key in slots.keys() & before.keys() & after.keys():
                now, slots[key] = slots[key], predict(slots[key], before[key], after[key])
                if slots[key] is not now and journal.aliases.is_owned(after[key]):
                    journal.aliases.own(slots[key])
            self._samples[id(container)] = container, slots

    def _merger(self, leaf: Leaf, changes: Changes) -> Merger:
        return Merger(self._journal, leaf, "loop", self._loc, ({}, changes))

    def _carry(self, leaf: Leaf) -> None:
        self._flow._store(self._merger(leaf, self._samples), self._samples)

    def build_in_scope(self, may_peel: bool) -> bool | None:
        """Does as `build` does, but gives None for a body that fails or leaves a scope tasks."""
        builder, tasks, body = current(), pending(), self._body
        marks = [(scope, scope.mark()) for scope in tasks.scopes]
        before = builder.loc, builder.iterations, tasks.tokens.copy()

        def tidy_body(item: Any) -> None:
            body(item)
            for scope, mark in marks:
                for task in scope.unfinished(mark):
                    raise scope.untracked(task)

        self._body = tidy_body
        try:
            return self.build(may_peel)
        except CodegenError:
            builder.loc, builder.iterations, tasks.tokens = before
            for scope, mark in marks:
                scope.forget(mark)
            return None

    def build(self, may_peel: bool) -> bool:
        """Adds the loop, or gives False if its first iteration is unlike the others."""
        builder, tasks = current(), pending()
        bounds = [operand(bound) for bound in (self._span.start, self._span.stop, self._span.step)]
        marks, place = [(scope, scope.mark()) for scope in tasks.scopes], builder.place
        tokens = tasks.tokens.copy()
        for _ in range(_MOST_TRIALS):
            try:
                with builder.nested() as region, self._journal.trial():
                    region.loop = region
                    found = self._try(may_peel)
                if found:
                    break
            except _Peel:
                self._samples.clear()
                self._hints.inner.clear()
            for scope, mark in marks:
                scope.forget(mark)
            tasks.tokens = tokens.copy()
            if not self._samples:
                return False
        else:
            message = "the loop changes other Python objects each time that its body is read"
            raise error(Code.PATH_DEPENDENT, message, "keep its state in variables and lists")
        counter, params, yields = found
        for channel in tokens - tasks.tokens:  # The body may take them all.
            del tokens[channel]
        tasks.tokens &= tokens
        self._hints.carried = [(c, slots_of(c), after) for c, after in self._samples.values()]
        inits: list[ir.Operand] = []
        results: list[ir.Value] = []

        def leaf(a: Any, b: Any, name: str) -> Any:
            new = _new(a, b, name)
            inits.append(_passed(a, new))
            results.append(_value(new))
            return new

        self._carry(leaf)
        lower, upper, step = bounds
        if self._enters is not None:
            upper, params = ir.UNBOUNDED, (*params, ir.Value("again", 1))
            inits.append(raw(self._enters))
            results.append(ir.Value("again", 1))
        body, carried = ir.Block(tuple(region.ops), yields), (params, tuple(inits))
        builder.add(
            ir.For(counter, lower, upper, step, False, *carried, body, tuple(results), place)
        )
        return True

    def _try(
        self, may_peel: bool
    ) -> tuple[ir.Value, tuple[ir.Value, ...], tuple[ir.Operand, ...]] | None:
        span, params = self._span, list[Any]()
        low, high = interval(span.start)[0], interval(span.stop)[1] - 1
        counter = Int(ir.Value(self._name, 64, range(low, high + 1)), (low, high))
        counter.below = span.stop

        def param(a: Any, b: Any, name: str) -> Any:
            params.append(_new(a, b, name))
            return params[-1]

        self._carry(param)
        aliases = self._journal.aliases
        mark = aliases.mark()
        outer, self._journal.hints = self._journal.hints, self._hints
        self._hints.visits.clear()
        try:
            again, after = self._flow._run(lambda: self._body(span.item(counter)))
        except CodegenError:
            if may_peel and self._samples:
                raise _Peel from None
            raise
        finally:
            self._journal.hints = outer
        nexts = {id(value): value for value in params}
        is_stable = True

        def leaf(a: Any, b: Any, name: str) -> Any:
            nonlocal is_stable
            new = _new(a, b, name)
            is_wider = isinstance(a, Task) and a._runs is not None and new._runs is None
            if id(a) in nexts and _value(a).bits == _value(new).bits and not is_wider:
                nexts[id(a)] = b
            else:
                is_stable = False
            return new

        merger = self._merger(leaf, after)
        for key, (container, slots) in after.items():
            if may_peel and type(container) is not Variables and len(container) != len(slots):
                raise _Peel
            self._samples[key] = container, merger.slots(container)
        if may_peel and any(a is None and isinstance(b, Task) for a, b in merger.mismatches):
            raise _Peel
        for container, _ in after.values():
            aliases.require_unshared(container)  # The next iteration changes it again.
            if type(container) is Variables:  # The body was read as if these had one name each.
                is_stable &= not any(aliases.is_shared(old, mark) for old in container.values())
        if not is_stable or any(a is not ABSENT for a, _ in merger.mismatches):
            return None
        yields = tuple(_passed(nexts[id(value)], value) for value in params)
        yields += () if self._enters is None else (raw(again),)
        return counter.value, tuple(map(_value, params)), yields
