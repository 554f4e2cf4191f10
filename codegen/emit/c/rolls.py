"""Finds where a template repeats itself but for a few words, as an unrolled loop does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate, chain, compress, zip_longest
from operator import ne, sub
from typing import NamedTuple

from codegen.emit.c.layout import packed_rows
from codegen.ir import control as c
from codegen.txn.template import Template

_SPARSE = 1 / 9
"""A roll may cost this many changes a word. Beyond that, a plain table is clearly faster."""
_DENSE = 1 / 2
_SPARE = 1 / 48
"""Each word that a sparse roll saves allows this many changes in dense ones."""
_COST_OF_A_COPY = 6
_COST_OF_A_GROUP = 1
_LEAST_TIMES = 3
_LEAST_WORDS = 400
_LONGEST_PERIOD = 1 << 14
_MOST_PERIODS = 96
_CHUNK = 128
_WORK_AN_OP = 24
"""The search passes over ops so that it compares at most this many values for each."""


class Group(NamedTuple):
    """Words that change alike from one period to the next."""

    words: list[int]
    """They count from the start of the period."""
    steps: tuple[int, ...]
    """The change in each copy, or one for them all."""
    fields: dict[str, None]


class Roll(NamedTuple):
    """The ops from `start` on are a period and copies of it, `times` in all."""

    start: int
    period: int
    times: int
    period_words: int
    groups: list[Group]

    @property
    def copies(self) -> range:
        return range(self.start + self.period, self.start + self.times * self.period)

    @property
    def cost(self) -> int:
        """It counts the changes of one copy, and their overhead."""
        return _COST_OF_A_COPY + sum(len(group.words) + _COST_OF_A_GROUP for group in self.groups)


def find_rolls(template: Template) -> list[Roll]:
    """Gives them in the order of their copies. A period may hold the copies of earlier rolls."""
    search = _Search(template)
    rolls = found = list(search.rolls(range(len(template.entries)), _SPARSE))
    spare = 0.0
    while found:
        spare += _SPARE * sum(
            (r.times - 1) * r.period_words for r in found if r.cost <= _SPARSE * r.period_words
        )
        found = []
        for ops in _written_ops(rolls, len(template.entries)):
            for roll in list(search.rolls(ops, _SPARSE)) or search.rolls(ops, _DENSE):
                cost = (roll.times - 1) * max(roll.cost - _SPARSE * roll.period_words, 0)
                if cost <= spare:
                    spare -= cost
                    found.append(roll)
        rolls = sorted(rolls + found, key=lambda roll: roll.copies.start)
    return rolls


def _written_ops(rolls: list[Roll], count: int) -> list[range]:
    """The ops that stand before each roll's copies, and those after the last."""
    ends = [0, *(end for roll in rolls for end in (roll.copies.start, roll.copies.stop)), count]
    return list(map(range, ends[::2], ends[1::2]))


class _Search:
    def __init__(self, template: Template) -> None:
        self._entries = template.entries
        ops = [entry.op for entry in template.entries]
        numbers: dict[object, int] = {}
        kinds = [numbers.setdefault((op.form, len(op.data)), len(numbers)) for op in ops]
        self._kinds = "".join(map(chr, kinds))
        """It has a letter for each op, since strings are searched quickly."""
        operands = [op.args + op.data for op in ops]
        self._offsets = [0, *accumulate(map(len, operands))]
        # A table has 0 for whatever is filled in later.
        self._values = [v if isinstance(v, int) else 0 for v in chain.from_iterable(operands)]
        self._work = 0

    def rolls(self, ops: range, share: float) -> Iterator[Roll]:
        start = latest = ops.start
        while (start := self._task_start(start, ops.stop)) < ops.stop:
            self._work = 0
            if roll := self._best(start, ops.stop, share):
                yield roll
                start = latest = roll.copies.stop
            else:
                # The longer nothing has been found, the more ops are passed over.
                start += 1 + max(self._work // _WORK_AN_OP, (start - latest) // 4)

    def _task_start(self, start: int, end: int) -> int:
        """A period reads best from the start of a descriptor, if one is near."""
        near = range(start, min(start + 16, end))
        entries = ((k, self._entries[k]) for k in near)
        return next((k for k, e in entries if type(e.origin) is c.WriteBd and e.op.data), start)

    def _best(self, start: int, end: int, share: float) -> Roll | None:
        """Tries ever longer periods, and keeps the first that reaches furthest."""
        best, period, reach = None, 0, 0
        last = start + min((end - start) // _LEAST_TIMES, _LONGEST_PERIOD)
        for _ in range(_MOST_PERIODS):
            # A longer period starts with the shorter one.
            prefix = self._kinds[start : start + period + 1]
            period = self._kinds.find(prefix, start + len(prefix), last + len(prefix)) - start
            self._work += 16 if period > 0 else 16 + (last - start >> 5)
            if period <= 0:
                break
            if _LEAST_TIMES * period > reach:
                roll = self._roll(start, period, end, share)
                if roll and roll.times * period > reach:
                    best, reach = roll, roll.times * period
                if roll and share == _DENSE:
                    break  # A longer period would pair ops that have little in common.
        return best

    def _roll(self, start: int, period: int, end: int, share: float) -> Roll | None:
        words = self._entries[start + period].start - self._entries[start].start
        first, size = self._offsets[start], self._offsets[start + period] - self._offsets[start]
        kinds, most = self._kinds[start : start + period], share * words - _COST_OF_A_COPY
        times, changing = 1, set[int]()
        while self._kinds.startswith(kinds, start + times * period, end):
            more = self._differences(first + times * size, size, most)
            if more is None or len(more := more | changing) > most:
                break
            times, changing = times + 1, more
        if times < _LEAST_TIMES or (times - 1) * words < _LEAST_WORDS:
            return None
        roll = Roll(start, period, times, words, self._groups(start, period, times, changing))
        return roll if roll.cost <= share * words else None

    def _differences(self, at: int, size: int, most: float) -> set[int] | None:
        """Compares a period with the one before. It gives up once there will be too many."""
        found: set[int] = set()
        for low in range(0, size, _CHUNK):
            high = min(low + _CHUNK, size)
            now, before = (self._values[k + low : k + high] for k in (at, at - size))
            found.update(compress(range(low, high), map(ne, now, before)))
            self._work += high - low
            if len(found) > most * high / size + _CHUNK // 4:
                return None
        return found

    def _groups(self, start: int, period: int, times: int, changing: set[int]) -> list[Group]:
        first, size = self._offsets[start], self._offsets[start + period] - self._offsets[start]
        series: dict[int, list[int]] = {}
        names: dict[int, str] = {}
        index = start
        for value in sorted(changing):
            while self._offsets[index + 1] <= first + value:
                index += 1
            at, op, _ = self._entries[index]
            operand = first + value - self._offsets[index]
            if operand < len(op.args):
                name = op.form.parameters[operand]
                word, shift = op.form.fields[name].word, op.form.fields[name].shift
            else:
                name = f"data word {operand - len(op.args)}"
                word, shift = op.form.size + operand - len(op.args), 0
            word += at - self._entries[start].start
            values = self._values[first + value : first + times * size : size]
            others = series.get(word, [0] * times)
            series[word] = [n + (v << shift) for n, v in zip(others, values, strict=True)]
            names[word] = f"{op.form.macro.removeprefix('NPU_')} {name}"
        groups: dict[tuple[int, ...], Group] = {}
        for word, values in sorted(series.items()):
            steps = tuple(map(sub, values[1:], values))
            steps = steps[:1] if len(set(steps)) == 1 else steps
            group = groups.setdefault(steps, Group([], steps, {}))
            group.words.append(word)
            group.fields[names[word]] = None
        return list(groups.values())


def rolled_rows(
    template: Template, rolls: list[Roll], rows_of: Callable[[range], list[str]], width: int
) -> list[str]:
    """Gives the rows of a rolled table. `rows_of` gives those of ops that are written out."""
    entries, rows = template.entries, []
    for ops, roll in zip_longest(_written_ops(rolls, len(entries)), rolls):
        if ops:
            end = entries[ops.stop].start if roll else template.words
            rows += [f"NPU_OPS(/* words */ {end - entries[ops.start].start}),", *rows_of(ops)]
        if roll:
            rows += _copy_rows(roll, entries[roll.start].origin.loc.line, width)
    return rows


def _copy_rows(roll: Roll, line: int, width: int) -> list[str]:
    rows = [
        f"/* The ops from line {line} on come {roll.times} times, with these changes each time. */",
        f"NPU_AGAIN(/* words */ {roll.period_words}, /* copies */ {roll.times - 1}, "
        f"/* groups */ {len(roll.groups)}),",
    ]
    for words, steps, fields in roll.groups:
        rows.append(f"/* {', '.join(fields)} */")
        texts = map(_addend, steps)
        cells = [f"NPU_ADD({len(steps)})", *texts, f"NPU_TO({len(words)})", *map(str, words)]
        rows += packed_rows(cells, width)
    return rows


def _addend(step: int) -> str:
    """Words wrap, so a step counts as the nearer of its two readings."""
    step %= 1 << 32
    return str(step) if step <= 1 << 31 else f"0U - {(1 << 32) - step}"
