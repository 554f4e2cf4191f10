"""Replaces each loop that only steps through buffers with one access for each of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from codegen.ir.configuration import MOST_REPEATS, Memory
from codegen.passes.cores.constants import (
    ORDERINGS,
    WIDE_BITS,
    base_of,
    can_fail,
    displacement,
    folded,
)
from codegen.passes.cores.graph import ACCESSES, WAITS, Block, Program, Step
from codegen.passes.cores.unknowns import writes_memory


def join_touches(program: Program) -> None:
    """Makes one access of those that follow each other in a buffer, as a vector's lanes do."""
    definitions = program.definitions()
    for block in program.blocks:
        kept, last, end = list[Step](), 0, None
        for step in block.steps:
            size = program.known(step.to) if step.name == "TOUCH" and not step.repeats else None
            if size:
                base, shift = base_of(program, definitions, step.b)
                fixed = program.known(base)
                series = step.a, step.c, step.loc, base if fixed is None else None
                start = shift + (fixed or 0)
                follows, end = end == (series, start), (series, start + size)
                if follows:
                    total = size + (program.known(kept[last].to) or 0)
                    kept[last] = kept[last]._replace(to=program.constant(total))
                    continue
                last = len(kept)
            elif step.name in WAITS or len(definitions.get(step.to, ())) != 1:
                end = None
            kept.append(step)
        block.steps = kept


def summarize_loops(program: Program) -> None:
    """Needs a program without dead steps. Inner loops go first."""
    has_changed = True
    while has_changed:
        entries, live, memories = program.entries(), program.live_slots(), program.memories()
        has_changed = False
        for head in program.blocks:
            for side, body in enumerate(head.exits if head.test else ()):
                if body is not head and (body.exits != [head] or len(entries[body]) > 1):
                    continue
                exit, ways_in = head.exits[1 - side], [b for b in entries[head] if b is not body]
                try:
                    loop = _Loop(program, head, [] if body is head else body.steps, side == 0)
                    head.steps = loop.summary(live[head], live[exit], ways_in, memories)
                except _Irregular:
                    continue
                head.go_to(exit)
                has_changed = True
                break
        program.simplify()


class _Irregular(Exception):
    """The loop has to run trip by trip."""


class _Value(NamedTuple):
    """These slots hold a value on one trip, and what each further trip adds to it."""

    start: int
    slope: int | None
    """It is None for a condition that holds on every trip between two on which it holds."""


class _Loop:
    def __init__(self, program: Program, head: Block, after: list[Step], goes_on_if: bool) -> None:
        assert head.test
        self._program, self._test, self._goes_on_if = program, head.test, goes_on_if
        self._before, self._after = head.steps, after
        self._zero = program.constant(0)
        self._steps: list[Step] = []
        self._computed: dict[tuple[object, ...], int] = {}
        self._values: dict[int, _Value] = {}
        self._compared: dict[int, tuple[str, _Value, _Value]] = {}

    def summary(
        self,
        live_in: set[int],
        live_out: set[int],
        ways_in: Sequence[Block],
        memories: Mapping[int, set[Memory]],
    ) -> list[Step]:
        program, steps = self._program, self._before + self._after
        assigned = {slot for step in steps for slot in program.writes(step)}
        waits = any(step.name in WAITS or step.name == "STORE" for step in steps)
        if waits or assigned & live_out or self._test.name != "JUMP_IF":
            raise _Irregular
        counters = {
            slot: _Value(self._first_value(slot, ways_in), program.constant(increment))
            for slot, increment in self._increments(steps, assigned & live_in).items()
        }
        self._values = dict(counters)
        early = self._follow(self._before)
        passes = self._passes()
        late = self._follow(self._after)
        is_checked = [can_fail(program, step) or step.name == "LOAD" for step in self._after]
        if any(is_checked) and not program.known(passes):
            raise _Irregular
        if any(step.name == "ASSERT" for step in self._before):
            self._check_trip(counters, passes, self._before)
        if any(step.name == "ASSERT" for step in self._after):
            self._check_trip(counters, self._add(passes, program.constant(-1)), steps)
        self._require_plain_order(early + late, memories)
        trips = self._add(passes, program.constant(1))
        touches = [self._repeated(*access, trips) for access in early if access[0].name == "TOUCH"]
        touches += [self._repeated(*access, passes) for access in late if access[0].name == "TOUCH"]
        return self._steps + touches

    def _increments(self, steps: list[Step], carried: set[int]) -> dict[int, int]:
        shifts: dict[int, tuple[int, int] | None] = {}
        for step in steps:
            added = displacement(self._program, step)
            base = added and shifts.get(added[0], (added[0], 0))
            for slot in self._program.writes(step):
                shifts[slot] = (base[0], base[1] + added[1]) if added and base else None
        found = {s: shift[1] for s in sorted(carried) if (shift := shifts[s]) and shift[0] == s}
        if len(found) < len(carried):
            raise _Irregular
        return found

    def _first_value(self, slot: int, ways_in: Sequence[Block]) -> int:
        for step in reversed(ways_in[0].steps) if len(ways_in) == 1 else ():
            if slot in self._program.writes(step):
                value = folded(self._program, step)
                return slot if value is None else self._program.constant(value)
        return slot

    def _follow(self, steps: list[Step]) -> list[tuple[Step, int]]:
        """Computes the steps' values. Gives each access, with the slot of its stride."""
        accesses = []
        for step in steps:
            values = {slot: self._value(slot) for slot in self._program.reads(step)}
            own = step.reading({slot: value.start for slot, value in values.items()}.__getitem__)
            moving = {slot for slot, value in values.items() if value.slope != self._zero}
            if step.name == "TOUCH":
                if moving.intersection(self._program.reads(step._replace(b=0))):
                    raise _Irregular
                accesses.append((own, self._slope(step.b)))
            elif step.name == "ASSERT":
                if moving and values[step.a].slope is not None:
                    raise _Irregular
                self._steps.append(own)
            else:
                slope = self._derive(step) if moving else self._zero
                self._compared.pop(step.to, None)
                if step.name in ORDERINGS:
                    self._compared[step.to] = step.name, values[step.a], values[step.b]
                self._values[step.to] = _Value(self._emit(own), slope)
                if step.name in ACCESSES:
                    accesses.append((own, self._zero))
        return accesses

    def _derive(self, step: Step) -> int | None:
        name, a, b, zero = step.name, self._value(step.a), self._value(step.b), self._zero
        if name == "AND" and step.bits == 1 and {a.slope, b.slope} <= {None, zero}:
            return None
        slope_a, slope_b = self._slope(step.a), self._slope(step.b)
        if name in ORDERINGS:
            return None
        if step.bits < WIDE_BITS:
            raise _Irregular
        if name in ("MOVE", "ADD"):
            return self._add(slope_a, slope_b)
        if name == "SUB":
            return self._compute("SUB", slope_a, slope_b)
        if name == "SHL" and not can_fail(self._program, step):
            factor = 1 << (self._program.known(step.b) or 0)
            return self._compute("MULADD", slope_a, self._program.constant(factor), zero)
        if name in ("MUL", "MULADD") and zero in (slope_a, slope_b):
            factors = (slope_a, b.start) if slope_b == zero else (slope_b, a.start)
            return self._compute("MULADD", *factors, self._slope(step.c) if name != "MUL" else zero)
        raise _Irregular

    def _passes(self) -> int:
        """Computes how often the test lets the loop go on."""
        if self._test.a not in self._compared:
            raise _Irregular
        program, (name, low, high) = self._program, self._compared[self._test.a]
        if not self._goes_on_if:
            name, low, high = ("LE" if name[1] == "T" else "LT") + name[2], high, low
        if low.slope is None or high.slope is None:
            raise _Irregular
        closing = self._compute("SUB", low.slope, high.slope)
        speed = program.known(closing) or 0
        could_wrap = name[2] == "U" and high.slope != self._zero
        if speed <= 0 or (could_wrap and (program.known(low.start) or 0) < speed):
            raise _Irregular
        gap = self._compute("SUB", high.start, low.start)
        gap = self._add(gap, program.constant(int(name[1] == "E")))
        gap = self._compute("SELECT", gap, self._zero, self._compute(name, low.start, high.start))
        return self._compute("CEILDIVU", gap, closing)

    def _check_trip(self, counters: dict[int, _Value], trip: int, steps: list[Step]) -> None:
        self._values = {
            slot: _Value(self._compute("MULADD", trip, slope or 0, start), slope)
            for slot, (start, slope) in counters.items()
        }
        self._follow(steps)

    def _require_plain_order(
        self, accesses: list[tuple[Step, int]], memories: Mapping[int, set[Memory]]
    ) -> None:
        """A summary loses the order of trips, which tells whether what is read has been written."""
        read, written = (defaultdict[Memory, set[object]](set) for _ in range(2))
        originals = [step for step in self._before + self._after if step.name in ACCESSES]
        for original, (step, stride) in zip(originals, accesses, strict=True):
            for memory in memories[original.a]:
                key = step.name, step.b, stride
                (written if writes_memory(step) else read)[memory].add(key)
        if any(not read[memory] <= written[memory] for memory in written):
            raise _Irregular

    def _repeated(self, touch: Step, stride: int, count: int) -> Step:
        known = self._program.known
        if known(count) == 1 or (known(stride) == 0 and known(count)):
            return touch
        if len(touch.repeats) == MOST_REPEATS:
            raise _Irregular
        return touch._replace(repeats=(*touch.repeats, (count, stride)))

    # The summary's own steps.

    def _value(self, slot: int) -> _Value:
        if slot in self._values:
            return self._values[slot]
        is_constant = slot not in self._program.variables
        start = self._program.constant(self._program.slots[slot]) if is_constant else slot
        return _Value(start, self._zero)

    def _slope(self, slot: int) -> int:
        if (slope := self._value(slot).slope) is None:
            raise _Irregular
        return slope

    def _add(self, a: int, b: int) -> int:
        return a if b == self._zero else self._compute("ADD", a, b)

    def _compute(self, name: str, a: int, b: int, c: int = 0) -> int:
        if name == "MULADD" and self._zero in (a, b):
            return c
        return self._emit(Step(name, 64, 0, a, b, c, self._test.loc))

    def _emit(self, step: Step) -> int:
        if (value := folded(self._program, step)) is not None:
            return self._program.constant(value)
        if step.name == "FMA":
            raise _Irregular
        key = step.name, step.bits, step.a, step.b, step.c
        if key not in self._computed:
            self._computed[key] = self._program.variable()
            self._steps.append(step._replace(to=self._computed[key]))
        return self._computed[key]
