"""A core, as an actor of the induction.

It computes with known integers and with columns, and nothing unknown may steer it. At a loop whose
trips depend on the arguments, a countdown takes over from the counter.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from codegen.ir.configuration import Core, Instruction, Memory, Touch
from codegen.ir.design import Lock
from codegen.prover.budget import Budget
from codegen.prover.induction.array import Actor, Array, Recall
from codegen.prover.induction.core_arithmetic import COMPUTED, Interval, compute, estimate
from codegen.prover.induction.core_code import LoopTest, live_slots, loop_tests, operands_of
from codegen.prover.induction.order import Range
from codegen.prover.induction.values import (
    Column,
    Unproved,
    Value,
    Varying,
    column_of,
    fixed,
    is_true,
    signed,
)

_SLICE = 256


class _Counter(NamedTuple):
    """This is `offset` more than the value that the test at `pc` has last compared."""

    pc: int
    bound: Value
    step: int
    offset: int

    def limits(self) -> Interval:
        """A loop that goes on has last compared a value from 0 to below its bound."""
        return Interval(-self.step, int(np.max(column_of(self.bound))) + self.step)


def _tests_left(counter: Column, ahead: int, bound: Column, step: int) -> Column:
    """A test that looks ahead subtracts the counter from the bound, which must not wrap."""
    value = counter + ahead
    if ahead and np.any(counter > bound):
        raise Unproved("the counter of a core's loop may be beyond its bound")
    if min(np.min(value), np.min(bound)) < 0 or int(max(np.max(value), np.max(bound))) + step >> 31:
        raise Unproved("the counter of a core's loop may be negative, or wrap")
    return np.maximum(-((value - bound) // step), 0) + 1


def _extent(
    offset: Value, size: Value, repeats: Iterable[tuple[Value, Value]]
) -> tuple[int, int, bool]:
    """Gives the start and the size of an access, and whether each set reaches all those bytes."""
    start, span, is_whole = 1.0 * column_of(offset), 1.0 * column_of(size), True
    pairs = [(1.0 * column_of(count), column_of(stride)) for count, stride in repeats]
    if min(np.min(column) for column in (span, *(count for count, _ in pairs))) < 0:
        raise Unproved("a core may leave its buffer")
    for count, stride in sorted(pairs, key=lambda pair: np.max(np.abs(pair[1]))):
        is_whole &= bool(np.all(np.abs(stride) <= span))
        start, span = start + np.minimum((count - 1) * stride, 0), span + (count - 1) * abs(stride)
    first, end = int(np.min(start)), int(np.max(start + span))
    return first, end - first, is_whole and np.min(span) == end - first


class CoreActor(Actor):
    def __init__(self, array: Array, core: Core, budget: Budget) -> None:
        super().__init__(array)
        self._core = core
        self._tests = loop_tests(core.code)
        self._live = live_slots(core.code, budget)
        self._slots: list[Any] = list(core.slots)
        self._pc = 0
        self._repeats: list[tuple[Value, Value]] = []
        """These are the counts and strides of the next `TOUCH`."""
        self._results: dict[Hashable, Value | Interval] = {}
        self._extents: dict[Hashable, tuple[int, int, bool]] = {}

    def save(self) -> Hashable:
        return self._pc, tuple(self._slots[slot] for slot in self._live[self._pc])

    def load(self, state: Any, recall: Recall) -> None:
        self._pc, values = state
        for slot, value in zip(self._live[self._pc], values, strict=True):
            self._slots[slot] = value

    def forget_dispatch(self) -> None:
        for slot in self._live[self._pc]:
            if isinstance(self._slots[slot], Varying | _Counter):
                self._slots[slot] = None

    def step(self) -> bool:
        """Runs up to a wait, or until it has released a lock."""
        code, count = self._core.code, 0
        while count < _SLICE or self._repeats:
            s, pc = code[self._pc], self._pc
            goes_on = self._test(self._tests[pc]) if pc in self._tests else None
            if goes_on is False or (goes_on is None and not self._carry_out(s)):
                break
            count += 1
            if s.name == "RELEASE":
                break
        if count:
            self.array.arguments.budget.spend(2 * count)
        return count > 0

    def _value(self, slot: int) -> Value:
        value = self._slots[slot]
        return value if isinstance(value, int | Varying) else None

    def _carry_out(self, s: Instruction) -> bool:
        slots, array, get = self._slots, self.array, self._value
        match s.name:
            case "ACQUIRE_AT_LEAST" | "RELEASE":
                tile, id = array.configuration.design.locate(s.b)
                lock, count = array.lock(Lock("", tile, id).address), fixed(get(s.a))
                if s.name == "RELEASE" or count < 0:
                    lock.give(self, count)
                elif not lock.take(self, count):
                    return False
            case "JUMP" | "JUMP_IF" | "JUMP_UNLESS":
                if s.name == "JUMP" or is_true(get(s.a)) == (s.name == "JUMP_IF"):
                    self._pc = s.c
                    return True
            case "END":
                return False
            case "MOVE" if isinstance(slots[s.a], Memory | _Counter) and s.bits >= 32:
                slots[s.to] = slots[s.a]
            case "ADD" if isinstance(slots[s.a], _Counter) and isinstance(slots[s.b], int):
                is_wide = s.bits >= 32 and 0 <= slots[s.a].offset + slots[s.b] <= slots[s.a].step
                moved = slots[s.a]._replace(offset=slots[s.a].offset + slots[s.b])
                slots[s.to] = moved if is_wide else None
            case "SELECT" if isinstance(slots[s.c], int):
                slots[s.to] = slots[s.a if slots[s.c] else s.b]
            case "PICK":
                slots[s.to] = slots[s.b + fixed(get(s.a)) % (1 << 64) % s.c]
            case "ASSERT":
                if not is_true(get(s.a)):
                    raise Unproved("a core may fail")
            case "UNKNOWN":
                slots[s.to] = None
            case "LOAD" | "STORE":
                self._load_or_store(s)
            case "REPEAT":
                self._repeats.append((get(s.a), get(s.b)))
            case "TOUCH":
                self._touch(s)
                self._repeats.clear()
            case _ if s.name not in COMPUTED:
                raise Unproved(f"the induction does not cover a core's {s.name}")
            case _:
                slots[s.to] = self._compute(s)
        self._pc += 1
        return True

    def _compute(self, s: Instruction) -> Value | Interval:
        operands = [self._slots[slot] for slot in operands_of(s)]
        key = s.name, s.bits, s.c, *operands
        if key not in self._results:
            if any(isinstance(value, Memory) for value in operands):
                return None
            if any(isinstance(value, Interval | _Counter) for value in operands):
                limits = [v.limits() if isinstance(v, _Counter) else v for v in operands]
                self._results[key] = estimate(s, limits)
            else:
                self._results[key] = compute(s, operands, self.array.arguments)
        return self._results[key]

    def _test(self, test: LoopTest) -> bool | None:
        """Returns False while it waits for an answer, and None if it is plain arithmetic."""
        slots, pc, array = self._slots, self._pc, self.array
        counter, bound, step = slots[test.counter], self._value(test.bound), slots[test.step]
        if not isinstance(step, int) or step < 1:
            return None
        ahead = step if test.looks_ahead else 0
        if not isinstance(counter, _Counter):
            if not isinstance(counter, Varying) and not isinstance(bound, Varying):
                return None
            if counter == 0 == ahead:  # The test before the first trip only splits the class.
                return None
            operands = [self._value(test.counter), ahead, bound, step]
            self.start(pc, array.arguments.apply("tests", _tests_left, operands))
            self._move_counters(None)
            slots[test.counter] = counter = _Counter(pc, bound, step, step - ahead)
        if counter == (pc, bound, step, step - ahead):
            self.countdowns[pc] = self.countdowns[pc].after(1)
            self._move_counters(-step)
        elif counter != (pc, bound, step, -ahead):
            return None
        countdown = self.countdowns[pc]
        if countdown.is_over:
            del self.countdowns[pc]
            self._move_counters(None)
        elif not countdown.left:
            return False
        slots[test.result] = 0 if countdown.is_over else -1
        if test.looks_ahead:
            slots[self._core.code[pc].to] = None
        self._pc += 1 + test.looks_ahead
        return True

    def _move_counters(self, change: int | None) -> None:
        """Changes the offsets of the present test's counters, or makes them unknown."""
        for slot in self._live[self._pc]:
            old = self._slots[slot]
            if isinstance(old, _Counter) and old.pc == self._pc:
                self._slots[slot] = change and old._replace(offset=old.offset + change)

    def _range(self, s: Instruction, start: int, size: int | None) -> Range:
        memory = self._slots[s.a]
        if isinstance(memory, Memory):
            end = memory.size_bytes if size is None else start + size
            if 0 <= start <= end <= memory.size_bytes:
                return Range(memory, start, end)
        raise Unproved("a core may leave its buffer")

    def _touch(self, s: Instruction) -> None:
        """Takes all bytes from the first to the last that it reaches for any set."""
        if s.c & Touch.ANYWHERE:
            where, is_whole = self._range(s, 0, None), False
        elif all(is_true(count) for count, _ in self._repeats):
            key = self._value(s.b), self._value(s.to), tuple(self._repeats)
            if key not in self._extents:
                self._extents[key] = _extent(*key)
            start, size, is_whole = self._extents[key]
            where = self._range(s, start, size)
        else:
            return
        if not s.c & Touch.WRITES:
            self.array.read(self, where)
        else:
            self.array.write(self, where, is_whole and not s.c & (Touch.READS | Touch.VAGUE))

    def _load_or_store(self, s: Instruction) -> None:
        array, where = self.array, self._range(s, fixed(self._value(s.b)), (s.bits + 7) // 8)
        word, is_word = (self._slots[s.a], where.start), s.bits == 32 and where.start % 4 == 0
        if s.name == "LOAD":
            array.read(self, where)
            value = array.words.get(word) if is_word else None
            self._slots[s.to] = array.arguments.apply("signed", signed, [value, 32])
        else:
            array.write(self, where)
            if is_word:
                array.words[word] = self._value(s.to)
