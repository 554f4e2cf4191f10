"""Counts down trips, repeats and words whose number depends on the arguments.

A count is a product of factors, and so runs like a nest of loops. A factor is `first + step * u`,
where the column `u` is its *unknown*, and is 0 for some set. An actor does `first` units and then
asks whether `u` is larger than the number of times that it has been told to go on. So a countdown
never holds the value of `u`, and has only a few states.

Any answer is taken to be possible, with one exception, which is all that ties the actors' counts
together: those who have had equally many answers about one unknown get the same next answer. That
is true of every real dispatch, in which an unknown has one value. They form a *cohort*.

How a count is factored, and which factor is outermost, only decides whether a proof is found.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from codegen.prover.induction.values import (
    ArgumentClass,
    Column,
    Unproved,
    Value,
    Varying,
    column_of,
    spend_on,
)

NEW, ENDED = 0, -1
"""These are the cohorts that have had no answer yet, and that have been told to stop."""
_MOST_STEPS_BEHIND = 8


class Factor(NamedTuple):
    unknown: Varying | None
    first: int
    step: int


class Turn(NamedTuple):
    """A factor that is being counted has so many units `left` before it must ask."""

    left: int
    cohort: int


class Question(NamedTuple):
    unknown: Varying | None
    cohort: int


class Countdown(NamedTuple):
    factors: tuple[Factor, ...]
    """The outermost comes first."""
    turns: tuple[Turn, ...]
    """There is one for each factor, down to the one that asks. There is none at the end."""

    @property
    def left(self) -> int:
        """So many units are sure to follow. It is 0 at a question and at the end."""
        return self.turns[-1].left if self.turns else 0

    @property
    def is_over(self) -> bool:
        return not self.turns

    def questions(self) -> Iterator[tuple[Question, bool]]:
        """Gives the next question of each factor, and says whether it is being asked now."""
        for factor, turn in zip(self.factors, self.turns, strict=False):
            if turn.cohort != ENDED:
                yield Question(factor.unknown, turn.cohort), turn.left == 0

    def after(self, units: int) -> Countdown:
        *outer, (left, cohort) = self.turns
        return _settled(self.factors, [*outer, Turn(left - units, cohort)])

    def answered(self, question: Question, cohort: int) -> Countdown:
        """Those who have that question move to the cohort, and go on unless it is `ENDED`."""
        turns = list(self.turns)
        for k, (factor, turn) in enumerate(zip(self.factors, turns, strict=False)):
            if (factor.unknown, turn.cohort) == question:
                turns[k] = Turn(turn.left + (0 if cohort == ENDED else factor.step), cohort)
                if turn.left > factor.first + _MOST_STEPS_BEHIND * factor.step:
                    raise Unproved("two counts do not keep pace")
        return _settled(self.factors, turns)


def _settled(factors: tuple[Factor, ...], turns: list[Turn]) -> Countdown:
    """The end of a factor is a unit of the one around it, whose next unit starts it again."""
    while turns and turns[-1] == (0, ENDED):
        turns.pop()
        if turns:
            turns[-1] = Turn(turns[-1].left - 1, turns[-1].cohort)
    if turns and turns[-1].left:
        turns += map(_first_turn, factors[len(turns) :])
    return Countdown(factors, tuple(turns))


def _first_turn(factor: Factor) -> Turn:
    return Turn(factor.first, NEW if factor.unknown else ENDED)


class Counts:
    """Factors the counts of one class, going by those that an earlier try has met."""

    def __init__(self, arguments: ArgumentClass, nests: Iterable[tuple[Value, Varying]]) -> None:
        self.nests = dict.fromkeys(nests)
        """The second count of each pair has been started within the first."""
        self._arguments = arguments
        self._basis: dict[Varying, Factor] = {}
        self._factors: dict[Varying, list[Factor]] = {}
        self._scales: dict[Varying, int] = {}
        self._started: dict[Value, Countdown] = {}
        self._forgotten: dict[Value, Varying] = {}
        self._sources: dict[tuple[Factor, ...], Value] = {}
        self._around: dict[Varying | None, set[Varying | None]] = {}
        for count in sorted(dict.fromkeys(inner for _, inner in self.nests), key=_size):
            self._factorise(count)
        for outer, inner in self.nests:
            if isinstance(outer, Varying):
                for factor in self._factorise(inner):
                    around = self._around.setdefault(factor.unknown, set())
                    around |= {other.unknown for other in self._factorise(outer)} - {factor.unknown}

    def depth(self, unknown: Varying | None) -> int:
        return len(self._around.get(unknown, ()))

    def note(self, count: Value, around: Iterable[Countdown]) -> None:
        if isinstance(count, Varying):
            for outer in None, *(self._sources.get(countdown.factors) for countdown in around):
                self.nests[outer, count] = None

    def start(self, count: Value, around: Iterable[Countdown]) -> Countdown:
        """The count must be positive for every set."""
        self.note(count, around)
        if count not in self._started:
            if np.min(column_of(count)) < 1:
                raise Unproved("a count is not positive")
            if isinstance(count, Varying):
                *outer, inner = sorted(self._factorise(count), key=lambda f: self.depth(f.unknown))
                scale = self._scales[count]
                factors = *outer, Factor(inner.unknown, scale * inner.first, scale * inner.step)
            else:
                factors = (Factor(None, column_of(count), 0),)
            self._started[count] = Countdown(factors, tuple(map(_first_turn, factors)))
            self._sources[factors] = count
        return self._started[count]

    def left_open(self, count: Value) -> Countdown:
        """Forgets all about a count, except that it is positive."""
        factor = Factor(self._forgotten.setdefault(count, Varying(column_of(count) - 1)), 1, 1)
        return Countdown((factor,), (_first_turn(factor),))

    def _factorise(self, count: Varying) -> list[Factor]:
        if count not in self._factors:
            spend_on(self._arguments.budget, 40 + 8 * len(self._basis), count.column.size)
            self._scales[count] = int(np.gcd.reduce(count.column))
            rest, factors = count.column // self._scales[count], []
            for known, factor in self._basis.items():
                while not (rest % known.column).any():
                    rest //= known.column
                    factors.append(factor)
            if isinstance(new := self._arguments.value(rest), Varying):
                self._basis[new] = self._as_factor(rest)
                factors.append(self._basis[new])
            self._factors[count] = factors
        return self._factors[count]

    def _as_factor(self, column: Column) -> Factor:
        first = int(column.min())
        step = int(np.gcd.reduce(column - first))
        unknown = self._arguments.value((column - first) // step)
        assert isinstance(unknown, Varying)
        return Factor(unknown, first, step)


def _size(count: Varying) -> int:
    """A count is larger by this measure than each of its factors."""
    return int(count.column.max() // np.gcd.reduce(count.column))
