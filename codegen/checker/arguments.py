"""The arguments in question: those given, else those declared, else those that are admitted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import index
from typing import SupportsIndex

from codegen.diag import Code, error_at
from codegen.ir import control as c
from codegen.prover import boxes
from codegen.prover.admitted import Admitted, Part
from codegen.prover.box_interpreter import BoxInterpreter
from codegen.prover.boxes import Box, Values, cut, only
from codegen.prover.budget import Budget
from codegen.txn.arguments import bind_arguments

Ranges = Sequence[SupportsIndex | range] | Mapping[str, SupportsIndex | range]

_PRECONDITIONS = (Code.ARGUMENT_RANGE, Code.ASSERTION)
"""The user has written these checks to say which arguments the sequence takes."""
_MISTAKES = (Code.POOL_EXHAUSTED, Code.DOUBLE_FREE, Code.AWAIT_WITHOUT_TOKEN)
"""These statuses blame the sequence, whatever the arguments."""
_MOST_SUSPECTS, _MOST_PARTS = 1024, 64


class Space:
    def __init__(self, program: c.Program, given: Ranges) -> None:
        named, scalars = _named(program, given), program.scalars
        self.names = [scalar.name for scalar in scalars]
        self._stated = [named.get(n, r) for n, r in zip(self.names, program.declared, strict=True)]
        self._types = tuple(range(scalar.low, scalar.high + 1) for scalar in scalars)
        self.box = tuple(s or t for s, t in zip(self._stated, self._types, strict=True))
        """It has the given or declared range of each scalar, or else that of its type."""
        self.is_stated = all(self._stated)
        """The user says that the sequence takes all these sets, but for its assertions."""
        self._program = program
        narrowing = _PRECONDITIONS if self.is_stated else set(Code).difference(_MISTAKES)
        self.admitted = Admitted(program, self.box, narrowing)
        self.work = Budget()
        """This counts the work of `unusable` and `blames`."""
        self._assertions = BoxInterpreter(program, self.work, _PRECONDITIONS)
        self._checks = BoxInterpreter(program, self.work, narrowing)

    @cached_property
    def _limits(self) -> set[Code]:
        """These are the codes of the checks that lowering has added."""
        checks = {s.code for s in c.walk(self._program.body) if isinstance(s, c.Check)}
        return checks.difference(_PRECONDITIONS, _MISTAKES)

    def is_excluded_by(self, status: str, values: Values) -> bool:
        """Tells whether the C's refusal of a set only puts it out of question, or is a fault."""
        if status in _PRECONDITIONS:
            return True
        if status not in self._limits:
            return False
        return not self.is_stated or self._assertions.read(tuple(map(only, values))).is_refused

    def may_blame(self, status: str) -> bool:
        return self.is_stated and status not in _PRECONDITIONS

    def unusable(self, refused: Mapping[Values, str]) -> Iterator[Values]:
        """Yields sets with a stated value that no positive value of the other scalars suits.

        Values below 1 excuse nothing, since they tend to skip the work. The caller must still
        see which check refuses each set, and whether `blames` holds for it.
        """
        parts = self.admitted.parts[:_MOST_PARTS]
        free = [k for k, stated in enumerate(self._stated) if not stated]
        if self.is_stated or len(free) == len(self.names):
            return
        first = _least(parts[0].box if parts else self.box)
        line = self._with_free(self.box, lambda k: only(max(first[k], 1)))
        suspects = {*islice(boxes.members([line]), _MOST_SUSPECTS), tuple(a[-1] for a in line)}
        for part in parts:
            for k, axis in enumerate(line):
                for value in cut(axis, part.box[k][-1] + 1)[1][:1]:
                    suspects.add(_least(boxes.replaced(line, k, only(value))))
        for values in sorted(suspects, key=boxes.size_of):
            self.work.spend(len(self.admitted.parts))
            pieces = (self._positive(part, values) for part in self.admitted.parts)
            if all(other in refused for other in boxes.members(filter(all, pieces))):
                yield values

    def blames(self, status: str, values: Values) -> bool:
        """Tells whether a limit, and no assertion, makes the stated ones of `values` unusable."""
        own, any_other = (
            self._with_free(box, lambda k: cut(self._types[k], 1)[1])
            for box in (tuple(map(only, values)), self._types)
        )
        is_excused = self._assertions.read(own).is_refused
        return status in self._limits and not (
            is_excused or self._checks.read(any_other).is_refused
        )

    def _with_free(self, box: Box, axis_of: Callable[[int], range]) -> Box:
        return tuple(axis if self._stated[k] else axis_of(k) for k, axis in enumerate(box))

    def _positive(self, part: Part, values: Values) -> Box:
        """Gives the sets of a part that have the stated ones of `values`, and others above 0."""
        pairs = zip(values, part.box, strict=True)
        own = tuple(only(n) if n in axis else range(0) for n, axis in pairs)
        return self._with_free(own, lambda k: cut(part.box[k], 1)[1])


def _least(box: Box) -> Values:
    return boxes.smallest(box, 1)


def _named(program: c.Program, given: Ranges) -> dict[str, range]:
    names = [scalar.name for scalar in program.scalars]
    if not isinstance(given, Mapping) and len(given) > len(names):
        bind_arguments(program, [0] * len(given), {})  # It says what is wrong.
    pairs = given.items() if isinstance(given, Mapping) else zip(names, given, strict=False)
    named = {}
    for name, item in pairs:
        values = named[name] = item if isinstance(item, range) else range(item, index(item) + 1)
        if not values or values.step < 0:
            message = f"the range of {name} is empty, or runs backwards"
            raise error_at(Code.USAGE, program.loc, message)
    for end in (0, -1):
        ends = {name: values[end] for name, values in named.items()}
        bind_arguments(program, (), dict.fromkeys(names, 0) | ends)
    return named
