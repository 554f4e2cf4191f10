"""Keeps the counters of endless loops out of a core's state, so that the state can repeat."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import lcm
from typing import NamedTuple

from codegen.passes.cores.constants import (
    ORDERINGS,
    WIDE_BITS,
    Definitions,
    base_of,
    displacement,
)
from codegen.passes.cores.graph import Block, Program, Step

_ENDLESS_TRIPS = (1 << 31) - 1
_LONG_TRIPS = 64
_MOST_UNROLLED = 1024
"""A compiler may have unrolled an endless loop so many times, which scales its step."""
_BEYOND_ANY_RUN = 1 << 62
_DEEPEST = 64


class Counter(NamedTuple):
    first: int
    increment: int
    step: Step
    """This one adds the increment."""


class _Cycle(NamedTuple):
    """From `start` on, two values that are `period` apart have the same effects."""

    start: int
    period: int
    bears_overflow: bool = False
    """Only the value's lowest bits have any effect."""


def _counters(program: Program, definitions: Definitions) -> dict[int, Counter]:
    found = {}
    for slot, steps in definitions.items():
        if len(steps) != 2 or steps[0].name != "MOVE":
            continue
        first, added = program.known(steps[0].a), displacement(program, steps[1])
        if first is not None and added is not None:
            base, increment = base_of(program, definitions, added[0])
            if base == slot and increment + added[1] > 0:
                found[slot] = Counter(first, increment + added[1], steps[1])
    return found


class _Test(NamedTuple):
    """A block that tests a counter against a limit which it has `distance` to go to."""

    block: Block
    stays: Block
    leaves: Block
    distance: int
    increment: int


def _tests(program: Program) -> Iterator[_Test]:
    definitions = program.definitions()
    counters = _counters(program, definitions)
    for block in program.blocks:
        steps = definitions.get(block.test.a, ()) if block.test else ()
        if len(steps) != 1 or steps[0].name not in ORDERINGS:
            continue
        rising, limit, holds = _bound(program, definitions, steps[0])
        slot, shift = base_of(program, definitions, rising)
        if limit is not None and slot in counters:
            stays, leaves = block.exits if holds else reversed(block.exits)
            distance = limit - counters[slot].first - shift
            yield _Test(block, stays, leaves, distance, counters[slot].increment)


def make_loops_endless(program: Program) -> bool:
    """Drops the test of each loop with 2^31 - 1 trips. Tells whether one could end in practice."""
    could_end = False
    for block, stays, _, distance, increment in _tests(program):
        is_unrolled = increment <= _MOST_UNROLLED and distance >= _ENDLESS_TRIPS - 2 * increment
        if is_unrolled or distance // increment >= _ENDLESS_TRIPS:
            block.go_to(stays)
            could_end |= distance < _BEYOND_ANY_RUN
    program.simplify()
    return could_end


def prolong_last_loop(program: Program) -> bool:
    """Drops the test of a long loop after which the core just ends. Tells whether there is one."""
    is_found = False
    for block, stays, leaves, distance, increment in _tests(program):
        for _ in program.blocks:
            leaves = leaves.exits[0] if len(leaves.exits) == 1 else leaves
        if not leaves.exits and distance // increment >= _LONG_TRIPS:
            block.go_to(stays)
            is_found = True
    program.simplify()
    return is_found


def _bound(program: Program, definitions: Definitions, test: Step) -> tuple[int, int | None, bool]:
    """Gives the slot that is compared, its limit, and the test's result far below that."""
    lower, upper = program.known(test.a), program.known(test.b)
    if lower is None:
        return test.a, upper, True
    steps = definitions.get(test.b, ())
    if len(steps) == 1 and steps[0].name == "SUB" and (end := program.known(steps[0].a)):
        return steps[0].b, end - lower, True
    return test.b, lower, False


def wrap_counters(program: Program) -> None:
    """A counter that only steers by a remainder, or until it is large, steps back now and then."""
    definitions, users = program.definitions(), program.users()
    wraps: dict[int, list[Step]] = {}
    for slot, counter in _counters(program, definitions).items():
        cycle = _Uses(program, definitions, users, slot).cycle(slot)
        additions = (step for step in users[slot] if displacement(program, step))
        if cycle is None or not all(_keeps(cycle, counter.increment, s.bits) for s in additions):
            continue
        period = lcm(cycle.period, counter.increment)
        end = max(cycle.start, counter.first) + period
        if end < _ENDLESS_TRIPS:
            is_over, earlier, loc = program.variable(), program.variable(), counter.step.loc
            wraps[id(counter.step)] = [
                Step("LES", 1, is_over, program.constant(end), slot, 0, loc),
                Step("SUB", 64, earlier, slot, program.constant(period), 0, loc),
                Step("SELECT", 64, slot, earlier, slot, is_over, loc),
            ]
    for block in program.blocks:
        block.steps = [each for step in block.steps for each in (step, *wraps.get(id(step), ()))]


def _keeps(cycle: _Cycle, factor: int, bits: int) -> bool:
    """Tells whether the cycle holds for a multiple of a loop's trips, until those are endless."""
    return cycle.bears_overflow or factor * _ENDLESS_TRIPS < 1 << bits - 1


class _Uses(NamedTuple):
    program: Program
    definitions: Definitions
    users: Mapping[int, Sequence[Step]]
    counter: int

    def cycle(self, slot: int, depth: int = 0) -> _Cycle | None:
        if depth == _DEEPEST or (depth and len(self.definitions.get(slot, ())) != 1):
            return None
        start, period, bears_overflow = 0, 1, True
        for step in self.users[slot]:
            if self.counter not in self.program.writes(step):
                if (own := self._cycle_of(step, slot, depth)) is None:
                    return None
                start, period = max(start, own.start), lcm(period, own.period)
                bears_overflow &= own.bears_overflow
        return _Cycle(start, period, bears_overflow)

    def _cycle_of(self, step: Step, slot: int, depth: int) -> _Cycle | None:
        name, other = step.name, self.program.known(step.b if step.a == slot else step.a)
        if name == "PICK":
            return _Cycle(0, step.c)
        if name == "MOVE" and step.bits < WIDE_BITS:
            return _Cycle(0, 1 << step.bits, True)
        if added := displacement(self.program, step):
            later = self.cycle(step.to, depth + 1)
            return later and later._replace(start=later.start - added[1])
        if other is None or other < 0:
            return None
        if name in ORDERINGS or name in ("EQ", "NE"):
            return _Cycle(other + 1, 1)
        if name == "AND":
            return _Cycle(0, 1 << other.bit_length(), True)
        if name == "MUL":
            later = self.cycle(step.to, depth + 1)
            return later if later and _keeps(later, other, step.bits) else None
        if name == "ZEXT" and step.c >= WIDE_BITS:
            return self.cycle(step.to, depth + 1)
        divisor = 1 << other % 64 if name in ("SHRS", "SHRU") else other
        if step.a != slot or divisor == 0:
            return None
        if name in ("REMS", "REMU"):
            return _Cycle(0, divisor, name == "REMU" and divisor.bit_count() == 1)
        if name in ("DIVS", "DIVU", "FLOORDIV", "SHRS", "SHRU"):
            later = self.cycle(step.to, depth + 1)
            return later and _Cycle(later.start * divisor, later.period * divisor)
        return None
