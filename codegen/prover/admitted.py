"""Narrows a box of arguments to those that the sequence's checks may admit.

A set is dropped only if a check is certain to refuse it. The boxes that remain may still hold
sets that are refused, which shows when they are tried.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from heapq import heappop, heappush
from itertools import chain
from typing import NamedTuple

from codegen.diag import Code
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.prover import boxes
from codegen.prover.box_interpreter import BoxInterpreter, Reading, Scalars
from codegen.prover.boxes import Box, Values, count, cut, only, replaced, smallest, volume
from codegen.prover.budget import Budget, OutOfBudget

_FEW = 4
"""So few sets are tried more quickly than they are analysed."""
_TOO_MANY = 1 << 24
"""Once so many sets need a run, nothing is gained by knowing the others more exactly."""
_SAMPLES = 5
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)


class Part(NamedTuple):
    box: Box
    distinct: Box
    """Each set in `box` does just what one of these does. A scalar without effect has one value."""


class Admitted:
    def __init__(self, program: c.Program, box: Box, codes: Collection[Code]) -> None:
        """Only the checks that have one of these codes narrow the box."""
        self.parts = [Part(box, box)]
        """These are disjoint, and in the order of their `rank`."""
        self.work = Budget()
        self._read = BoxInterpreter(program, self.work, codes).read
        self._program = program
        self._unread = [(rank(box), box)]
        self._settled: dict[tuple[int, ...], list[Box]] = {}
        """The key lists the axes in which each value needs its own run."""
        self._runs = 0

    def refine(self, most_work: float) -> None:
        """Goes on, in order of rank, until all the calls together have done so much work."""
        self.work.limit = most_work
        with suppress(OutOfBudget):
            while self._unread and self._runs < _TOO_MANY and self.work.left > 0:
                pieces = self._pieces(self._unread[0][1])
                heappop(self._unread)
                for piece in filter(all, pieces):
                    heappush(self._unread, (rank(piece), piece))
        parts = [Part(box, box) for _, box in self._unread]
        for axes, settled in self._settled.items():
            parts += [Part(box, _distinct(box, axes)) for box in boxes.merged(settled, axes)]
        self.parts = sorted(parts, key=lambda part: rank(part.box))

    def hull(self) -> Box:
        return tuple(map(boxes.hull, zip(*(part.box for part in self.parts), strict=True)))

    def members(self) -> Iterator[Values]:
        """Yields the sets that need a run, from small to large."""
        return boxes.members(part.distinct for part in self.parts)

    def positive_first(self) -> Iterator[Values]:
        """Yields the same members, but first those with no value below 1, which do real work."""
        positive, others = list[Box](), list[Box]()
        for _, box in self.parts:
            for k in range(len(box)):
                below, above = cut(box[k], 1)
                if below and above:
                    others.append(replaced(box, k, below))
                    box = replaced(box, k, above)
            (others if rank(box)[0] else positive).append(box)
        return chain(boxes.members(positive), boxes.members(others))

    def stand_in(self, values: Values) -> Values | None:
        """Gives the member that does what `values` do, or None if they are refused."""
        for box, distinct in self.parts:
            if boxes.contains(box, values):
                pairs = zip(values, distinct, strict=True)
                return tuple(value if value in axis else axis[0] for value, axis in pairs)
        return None

    def line(self, values: Values, k: int) -> list[range]:
        """Gives the values that one scalar may have while the others keep theirs."""
        crossed = (part.box for part in self.parts)
        return [b[k] for b in crossed if boxes.contains(replaced(b, k, only(values[k])), values)]

    def _pieces(self, box: Box) -> list[Box]:
        """Gives the boxes that must be read in the place of this one, which may be none."""
        if volume(box) <= _FEW:
            return self._settle(box, -1)
        reading = self._read(box)
        if reading.is_refused:
            return []
        axes = list(dict.fromkeys(k for scalars in reading.open for k in _axes(box, scalars)))
        for k in axes:
            if ends := self._without_end(box, k, 1, lambda other: other.is_refused):
                return ends[:1]
        if axes and not self._seems_admitted(box):
            first = next(filter(None, (_axes(box, scalars) for scalars in reading.open)))
            return self._by_residue(box, axes) or _halves(box, first)
        for k in _axes(box, reading.matters):

            def is_idle(other: Reading, k: int = k) -> bool:
                return not other.matters >> k & 1

            if ends := self._without_end(box, k, max(count(box[k]) // 4, _FEW), is_idle):
                return ends
        return self._settle(box, reading.matters)

    def _settle(self, box: Box, matters: Scalars) -> list[Box]:
        axes = tuple(k for k, axis in enumerate(box) if matters >> k & 1 or count(axis) == 1)
        self._settled.setdefault(axes, []).append(box)
        self._runs += volume(_distinct(box, axes))
        return []

    def _without_end(
        self, box: Box, k: int, least: int, holds: Callable[[Reading], bool]
    ) -> list[Box]:
        """Cuts off as many values as it can, if `holds` is true of at least `least` at one end.

        Returns the rest of the box and then that end.
        """
        for order in 1, -1:
            axis, good, bad = box[k][::order], least, count(box[k])
            if good >= bad or not holds(self._read(replaced(box, k, axis[:good][::order]))):
                continue
            while good + 1 < bad:
                middle = (good + bad) // 2
                if holds(self._read(replaced(box, k, axis[:middle][::order]))):
                    good = middle
                else:
                    bad = middle
            return [replaced(box, k, piece[::order]) for piece in (axis[good:], axis[:good])]
        return []

    def _seems_admitted(self, box: Box) -> bool:
        """If few sets are refused, it costs less to try them than to find them."""
        rng = random.Random(0)
        samples = (tuple(map(only, random_member(box, rng))) for _ in range(_SAMPLES))
        return not any(self._read(sample).is_refused for sample in samples)

    @cached_property
    def _primes(self) -> list[int]:
        divisors = _divisors(self._program)
        return [prime for prime in _PRIMES if any(d % prime == 0 for d in divisors)]

    def _by_residue(self, box: Box, axes: list[int]) -> list[Box]:
        for k in axes:
            for prime in self._primes:
                if count(box[k]) < 2 * prime:
                    break
                classes = [replaced(box, k, box[k][r::prime]) for r in range(prime)]
                kept = [piece for piece in classes if not self._read(piece).is_refused]
                if len(kept) < prime:
                    return kept or [replaced(box, k, range(0))]
        return []


def rank(box: Box) -> tuple[int, boxes.Size]:
    """Puts first the boxes with small sets in which no value is below 1."""
    values = smallest(box, 1)
    return sum(value < 1 for value in values), boxes.size_of(values)


def random_member(box: Box, rng: random.Random) -> Values:
    return tuple(axis[rng.randrange(count(axis))] for axis in box)


def _axes(box: Box, scalars: Scalars) -> list[int]:
    return [k for k, axis in enumerate(box) if scalars >> k & 1 and count(axis) > 1]


def _distinct(box: Box, axes: tuple[int, ...]) -> Box:
    pairs = enumerate(zip(box, smallest(box), strict=True))
    return tuple(axis if k in axes else only(value) for k, (axis, value) in pairs)


def _halves(box: Box, axes: list[int]) -> list[Box]:
    """Cuts at 0 if it can, and else where the magnitudes of one scalar lie furthest apart."""
    for k in axes:
        for at in 1, 0:
            if all(pieces := cut(box[k], at)):
                return [replaced(box, k, piece) for piece in pieces]
    k = max(axes, key=lambda k: max(box[k][0] / box[k][-1], box[k][-1] / box[k][0]))
    return [replaced(box, k, piece) for piece in cut(box[k], (box[k][0] + box[k][-1] + 1) // 2)]


def _divisors(program: c.Program) -> set[int]:
    found = set[int]()
    for s in c.walk(program.body):
        for node in (node for value in c.inputs(s) for node in x.nodes(value)):
            if node.op in ("&", ">>", "signed", "unsigned"):
                found.add(2)
            elif node.op in x.DIVISIONS:
                found.add(x.factor(node.args[1]))
    return found
