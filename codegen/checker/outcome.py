"""What the parts of a check hand to each other: trials, and what they have shown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from codegen.diag import Code, Diagnostic, Loc, Note
from codegen.sim.config import Delay, RunConfig

FAULTS = frozenset((
    Code.LIVE_DESCRIPTOR, Code.QUEUE_OVERFLOW, Code.LEFTOVER_TOKEN, Code.UNFINISHED_OUTPUT,
    Code.DATA_RACE, Code.CHANNEL_ERROR, Code.DOUBLE_ARRIVAL, Code.STALE_WAIT,
    Code.UNWRITTEN_READ, Code.LEFTOVER_DATA, Code.LOCK_RANGE, Code.MISSING_ROUTE,
    Code.ROUTE_IN_USE,
))  # fmt: skip
"""A run may miss these by its timing, and mostly only warns. For a check they are errors."""

EAGER = RunConfig(order="proven")


class Call(NamedTuple):
    """One dispatch: a sequence and its scalars. A finished stream has neither."""

    sequence: str | None = None
    values: tuple[int, ...] = ()


class Trial(NamedTuple):
    """Dispatches on one freshly loaded array, and their timing. `codegen run` can repeat it."""

    calls: tuple[Call, ...]
    config: RunConfig = EAGER


class State(NamedTuple):
    """What a dispatch leaves to the next, as far as that can steer anything."""

    buffering: str
    has_data: bool
    fingerprint: int


Path = tuple[tuple[Call, int], ...]
"""Dispatches from a freshly loaded array on: each call, and how often it comes in a row."""


class Fault(NamedTuple):
    """Something that a trial has shown to be possible. It counts once a replay has shown it too."""

    diagnostic: Diagnostic
    trial: Trial
    """It shows in the last of these calls."""
    delay: Delay | None = None
    """An ordinary run is likely to show the fault with this delay."""
    is_certain: bool = False
    """No core could prevent it, except by never letting the sequence get so far."""

    @property
    def key(self) -> tuple[object, ...]:
        """The same mistake has the same key, whatever the arguments."""
        found = self.diagnostic
        place = found._loc.offset if found._loc.source.text else self.delay and self.delay.channel
        return found.code, found.file, place


@dataclass(slots=True)
class Outcome:
    """What some trials have shown. With no fault and no doubt, they are safe."""

    faults: dict[object, Fault] = field(default_factory=dict)
    doubts: dict[object, Diagnostic] = field(default_factory=dict)
    """Each says what is not shown, and its help says what would settle that."""
    warnings: dict[object, Diagnostic] = field(default_factory=dict)
    """These do not change the verdict."""
    assumed: dict[str, None] = field(default_factory=dict)
    nondeterminism: set[str] = field(default_factory=set)
    """These are the kinds of `npu_nondeterminism` that any run has shown."""
    ends: set[State] = field(default_factory=set)
    """The last dispatch of a trial may leave these states."""
    inherited: set[int] = field(default_factory=set)
    """A dispatch has depended on the words at these addresses, which the states leave out."""
    paths: dict[State, Path] = field(default_factory=dict)
    """Each state has the shortest way to it that is known."""
    covered: dict[tuple[State | None, Call], int] = field(default_factory=dict)
    """Each call has been judged in a state, after so many dispatches. None is the first state."""
    served: int | None = None
    """The design's cores or static programs end, and may serve no more dispatches than these."""

    def add_fault(self, fault: Fault) -> None:
        self.faults.setdefault(fault.key, fault)

    def doubt(
        self, code: Code, loc: Loc, message: str, help: str, notes: Iterable[Note] = ()
    ) -> None:
        found = Diagnostic("warning", code, loc, message, help, notes)
        self.doubts.setdefault(_key(found), found)

    def warn(self, found: Diagnostic) -> None:
        self.warnings.setdefault(_key(found), found)

    def assume(self, text: str) -> None:
        self.assumed[text] = None

    def add(self, other: Outcome) -> None:
        """Where both have the same item, ours stays."""
        for key, fault in other.faults.items():
            self.faults.setdefault(key, fault)
        for ours, theirs in (self.doubts, other.doubts), (self.warnings, other.warnings):
            for key, found in theirs.items():
                ours.setdefault(key, found)
        self.assumed |= other.assumed
        self.nondeterminism |= other.nondeterminism
        self.ends |= other.ends
        self.inherited |= other.inherited
        for state, path in other.paths.items():
            self.reach(state, path)
        for step, depth in other.covered.items():
            self.covered[step] = min(depth, self.covered.get(step, depth))
        self.served = min(filter(None, [self.served, other.served]), default=None)

    def reach(self, state: State, path: Path) -> None:
        if state not in self.paths or length_of(path) < length_of(self.paths[state]):
            self.paths[state] = path


def length_of(path: Path) -> int:
    return sum(times for _, times in path)


def _key(found: Diagnostic) -> object:
    return found.code, found.file, found._loc.offset if found._loc.source.text else found.message
