"""Proves a design safe for all sets of arguments in a box, over any number of dispatches.

The steps, and why they are sound:

1. `sweep` evaluates the C's checks for every set. The sets that it takes are then split into
   classes, within each of which every branch goes one way and every loop runs or is skipped.
2. Within a class, what varies is how often things repeat. `counts` replaces each such number by
   questions, whose answers are open. The states of the sequence, the channels, the locks and the
   cores are then finitely many, and all are visited. Among the paths is each real dispatch.
3. Each path is one timing. It stands for all, because only such designs are accepted in which the
   order of events is fixed (`array`), and in which all conflicting accesses are ordered (`order`).
   Then every timing does the same things, and ends if one does.
4. A dispatch must leave the array as it has found it, but for which buffer of a ring comes next.
   Every class is then tried from every such state, so arguments may change between dispatches.
5. Transfers that may use one host buffer at the same time must have no word in common, which
   `patterns` shows for every set.

Whatever does not fit these steps is not proved, and is left to the runs of the model.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np

from codegen.ir import control as c
from codegen.ir.configuration import Configuration, Core
from codegen.prover.budget import Budget, OutOfBudget
from codegen.prover.induction.counts import Counts, Question
from codegen.prover.induction.machine import Machine, State
from codegen.prover.induction.patterns import are_apart
from codegen.prover.induction.sweep import Sweep
from codegen.prover.induction.values import (
    ArgumentClass,
    Column,
    Retry,
    Split,
    Unproved,
    Value,
    Varying,
    spend_on,
)

MOST_SETS = 1 << 20
_MOST_WIDER_SETS = 1 << 16
_MOST_CLASSES = 128
_OUT_OF_BUDGET = "the budget has run out"

Values = tuple[int, ...]


class Proof(NamedTuple):
    obstacle: str | None
    """It is None if every set that the C takes is safe."""
    taken: int = 0
    """The C takes so many sets."""
    samples: Sequence[Values] = ()
    """These are the first set of each class, and the first that each of the C's checks refuses."""
    models: Sequence[Values] = ()
    """A proof of a wider box gives the first set of each class here. It may be out of question."""

    @property
    def holds(self) -> bool:
        return self.obstacle is None


def prove_box(
    program: c.Program,
    loaded: Configuration,
    cores: Sequence[Core],
    box: Sequence[range],
    budget: Budget,
) -> Proof:
    """The `cores` must be reduced to what steers them."""
    samples, classes, taken = list[Column](), list[Column](), 0
    try:
        if program.needs_firmware:
            raise Unproved("the sequence needs firmware")
        machine = Machine(program, loaded, cores, budget)
        sets = _all_sets(box)
        is_taken, refused = Sweep(program, sets, budget).refusals()
        samples += [sets[:, k] for k in refused]
        if taken := int(is_taken.sum()):
            classes.append(sets[:, is_taken])
            _Explorer(program, machine, budget).cover(classes)
        obstacle = None
    except (Unproved, OutOfBudget) as error:
        obstacle = str(error) or _OUT_OF_BUDGET
    samples += [sets[:, 0] for sets in classes]
    return Proof(obstacle, taken, sorted({tuple(map(int, values)) for values in samples}))


def prove_wider(
    program: c.Program,
    loaded: Configuration,
    cores: Sequence[Core],
    box: Sequence[range],
    budget: Budget,
) -> Proof:
    """Proves the box as a part of one in which its single values vary too.

    A count that is the same for all sets is run trip by trip, so more sets can be far less work.
    """
    try:
        sets = _all_sets(box)
        is_taken, refused = Sweep(program, sets, budget).refusals()
        wide = prove_box(program, loaded, cores, _widened(box, program.declared), budget)
        if not wide.holds:
            return Proof(wide.obstacle)
        are_models, _ = Sweep(program, np.array(wide.samples, np.int64).T, budget).refusals()
    except (Unproved, OutOfBudget) as error:
        return Proof(str(error) or _OUT_OF_BUDGET)
    samples = sorted({tuple(map(int, sets[:, k])) for k in refused})
    return Proof(None, int(is_taken.sum()), samples, list(compress(wide.samples, are_models)))


def _widened(box: Sequence[range], declared: Sequence[range | None]) -> list[range]:
    """Adds smaller values below each single one, and thins them out until they are few enough."""
    wide, singles = list(box), [k for k, axis in enumerate(box) if is_single(axis)]
    for k in singles:
        value, own = box[k][0], declared[k]
        wide[k] = own[: own.index(value) + 1] if own and value in own else range(1, value + 1)
    while prod(map(len, wide)) > _MOST_WIDER_SETS and wide != list(box):
        k = max(singles, key=lambda k: len(wide[k]))
        wide[k] = wide[k][::-2][::-1]
    return wide


def is_single(axis: range) -> bool:
    """Tells whether a scalar has just one value, and smaller ones could be added."""
    return axis[0] == axis[-1] > 1


def _all_sets(box: Sequence[range]) -> Column:
    ends = [abs(end) for values in box for end in (values.start, values.stop)]
    if max(ends, default=0) >> 61 or prod(map(len, box)) > MOST_SETS:
        raise Unproved(f"there are more than {MOST_SETS:,} sets of arguments")
    if not box:
        return np.empty((0, 1), np.int64)
    axes = (np.array(values, np.int64) for values in box)
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])


class _Class:
    """What has been shown for one class so far."""

    def __init__(self, arguments: ArgumentClass, nests: Iterable[tuple[Value, Varying]]) -> None:
        self.arguments = arguments
        self.counts = Counts(arguments, nests)
        self.counts_known = len(self.counts.nests)
        self.seen: dict[Hashable, State] = {}
        self.starts: dict[Hashable, State] = {}
        self.idle: dict[Hashable, dict[bool, Hashable]] = {}
        self.unordered: dict[tuple[int, int], None] = {}


class _Explorer:
    def __init__(self, program: c.Program, machine: Machine, budget: Budget) -> None:
        self._program = program
        self._machine = machine
        self._budget = budget
        self._rests: dict[Hashable, State] = {}
        """A dispatch may start in any of these states."""

    def cover(self, classes: list[Column]) -> None:
        """Splits the classes in place, as far as that is needed."""
        array = self._machine.array
        states = [self._new_class(classes[0])]
        array.arguments, array.counts = states[0].arguments, states[0].counts
        _merge(self._rests, self._machine.settle())
        while due := [k for k, own in enumerate(states) if own.starts != self._rests]:
            own = states[k := due[0]]
            try:
                self._explore(own)
            except Split as split:
                if len(classes) == _MOST_CLASSES:
                    raise Unproved("the arguments fall into too many classes") from None
                classes[k : k + 1] = classes[k][:, split.marked], classes[k][:, ~split.marked]
                states[k : k + 1] = map(self._new_class, classes[k : k + 2])
            except (Unproved, Retry) as error:  # The counts that it has met may factor better now.
                if isinstance(error, Unproved) and len(own.counts.nests) == own.counts_known:
                    raise
                states[k] = _Class(own.arguments, own.counts.nests)
        for own in states:
            self._keep_apart(own)

    def _new_class(self, sets: Column) -> _Class:
        return _Class(ArgumentClass(sets, self._budget), ())

    def _explore(self, own: _Class) -> None:
        """Visits all that a dispatch of this class can reach from the known states of rest."""
        machine, array = self._machine, self._machine.array
        array.arguments, array.counts, array.unordered = own.arguments, own.counts, own.unordered
        starts, rests = dict(self._rests), list[State]()
        due: dict[Hashable, Question] = {}

        def go_on() -> Hashable:
            array.has_advanced = False
            machine.run()
            if (question := machine.question()) is None:
                machine.end_dispatch()
                rests.append(machine.save())
                return None
            if _merge(own.seen, state := machine.save()):
                due[state.key] = question
            return None if array.has_advanced else state.key

        for key, start in starts.items():
            if own.starts.get(key) != start:
                machine.load(start)
                machine.controller.begin()
                go_on()
        while due:
            key, question = due.popitem()
            for goes_on in True, False:
                machine.load(own.seen[key])
                machine.answer(question, goes_on)
                if (reached := go_on()) is not None:
                    own.idle.setdefault(key, {})[goes_on] = reached
        _require_progress(own.idle)
        own.starts = starts
        for state in rests:
            _merge(self._rests, state)

    def _keep_apart(self, own: _Class) -> None:
        sites, sets = self._machine.controller.sites, own.arguments.sets
        footprint = cache(lambda k: Sweep(self._program, sets, self._budget).footprint(sites[k]))
        for pair in dict.fromkeys(map(frozenset, own.unordered)):
            (has_first, first), (has_second, second) = footprint(min(pair)), footprint(max(pair))
            spend_on(self._budget, 1000, sets.shape[1])
            if (has_first & has_second & ~are_apart(first, second)).any():
                raise Unproved("two transfers may race in host memory")


def _merge(states: dict[Hashable, State], state: State) -> bool:
    """Says whether the state is new, or has made the one with its key less sure."""
    old = states.get(state.key)
    states[state.key] = new = old.weakened(state) if old else state
    return old is None or new[1:] != old[1:]


def _require_progress(idle: dict[Hashable, dict[bool, Hashable]]) -> None:
    """Cores that could finish loops for ever, while the sequence stands still, might hide a hang.

    `idle` has the answers after which only cores and static programs have run.
    """
    for key, answers in idle.items():
        due, seen = [answers.get(False)], set[Hashable]()
        while due:
            if (reached := due.pop()) == key:
                raise Unproved("a core may run for ever")
            if reached not in seen:
                seen.add(reached)
                due += idle.get(reached, {}).values()
