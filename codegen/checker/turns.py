"""The turns that a run has logged, and which of them another timing could have put off.

A *contest* is a lock, a merge or the like, at which the order of actors may be open. A *turn* is
one action there. runtime_c/model/npu_check_orders.h has the log, and the format of choices.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, IntEnum, auto
from itertools import islice
from typing import NamedTuple

from codegen.prover.budget import Budget

_LOCK_MAX = 63
_MOST_UNORDERED = 256
"""A turn with more rivals than this is taken to race, without a closer look."""
_FEW_CHOICES = 8


class Kind(IntEnum):
    """These are C's `npu_turn_kind`."""

    TAKE, GIVE, DROP, TEST, SET, KEEP = range(6)
    PACKET, STEP, STOP, FINISH, ARRIVE, LEAVE_ONE, SUCCEED, EXPIRE = range(6, 14)


_CHANGES = {Kind.TAKE, Kind.GIVE, Kind.DROP, Kind.SET}
CONFLICTS = {
    Kind.TAKE: {Kind.TAKE, Kind.DROP, Kind.TEST, Kind.SET, Kind.KEEP},
    Kind.GIVE: {Kind.GIVE, Kind.TEST, Kind.SET, Kind.KEEP},
    Kind.DROP: {Kind.TAKE, Kind.DROP, Kind.TEST, Kind.SET, Kind.KEEP},
    Kind.TEST: _CHANGES,
    Kind.SET: _CHANGES | {Kind.TEST, Kind.KEEP},
    Kind.KEEP: _CHANGES,
    Kind.PACKET: {Kind.PACKET},
    Kind.STEP: {Kind.STOP},
    Kind.FINISH: {Kind.STOP, Kind.EXPIRE},
    Kind.ARRIVE: {Kind.LEAVE_ONE},  # Only the last arrival at a barrier decides an attempt.
    Kind.LEAVE_ONE: {Kind.LEAVE_ONE},
    Kind.EXPIRE: {Kind.FINISH},
}
"""It matters whether a turn comes before one of these kinds at its contest, or after it."""
_KINDS = list(Kind)


class Turn(NamedTuple):
    contest: int
    actor: int
    actor_id: int
    kind: Kind
    amount: int
    value: int
    """The lock had this before."""
    dispatch: int
    time: int
    """This is 0 if the actor was still waiting for the turn when the run ended."""
    party: int
    """This is the actor's index in `known`."""
    known: Sequence[int]
    record: int

    def follows(self, other: Turn) -> bool:
        """Tells whether the earlier turn had to happen before the actor could even ask for this."""
        known, party = self.known, other.party
        return party == self.party or (party < len(known) and known[party] >= other.time)

    @property
    def value_after(self) -> int:
        if self.kind in (Kind.SET, Kind.KEEP):
            return self.amount
        sign = {Kind.GIVE: 1, Kind.TAKE: -1, Kind.DROP: -1}.get(self.kind, 0)
        return self.value + sign * self.amount

    def can_go(self, least: int, most: int) -> bool:
        """Tells whether the turn is possible at any of these values of its lock."""
        if self.kind is Kind.TEST:
            return self.amount < 0 or least <= self.amount <= most
        return self.kind is not Kind.TAKE or self.amount <= most


def read_turns(log: bytes) -> list[Turn]:
    """The turns that were taken come in their order, and then those that were still wanted."""
    words, at, record = array("q", log), 0, 0
    taken, wanted, parties = list[Turn](), dict[tuple[int, int], Turn](), dict[int, int]()
    while at < len(words):
        contest, actor, id, kind, amount, value, dispatch, time, _, count = words[at : at + 10]
        at += 10 + count
        party, known = parties.setdefault(id, len(parties)), words[at - count : at]
        turn = Turn(
            contest, actor, id, _KINDS[kind], amount, value, dispatch, time, party, known, record
        )
        record += 1
        if time:
            taken.append(turn)
            wanted.pop((contest, actor), None)
        else:
            wanted[contest, actor] = turn
    return [*taken, *wanted.values()]


class Race(Enum):
    """Says what it changes if another turn overtakes this one."""

    GIVERS = auto()
    """It changes only who has given the units that someone takes."""
    SENDERS = auto()
    """It changes only whose packet comes next. Each needs just room to reach its one receiver."""
    ANYTHING = auto()


class Run(NamedTuple):
    turns: list[Turn]
    races: dict[int, Race]
    repeats_from: float
    """From this record on, the run shows nothing that another does not."""
    starts: Mapping[int, object]
    """These are the fingerprints of the states in which some dispatches have begun."""

    def at(self, contests: set[int]) -> Run:
        turns = [turn for turn in self.turns if turn.contest in contests]
        races = {t.record: self.races[t.record] for t in turns if t.record in self.races}
        return self._replace(turns=turns, races=races)

    @property
    def racing(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.record in self.races]

    @property
    def summary(self) -> object:
        """Two runs have the same if they differ only in the order of the same kinds of races."""
        counts = Counter((turn.contest, turn.actor) for turn in self.turns if turn.time)
        return counts, {(turn.contest, self.races[turn.record]) for turn in self.racing}


def find_races(turns: Sequence[Turn], budget: Budget) -> dict[int, Race]:
    """Maps the record of each turn that might have been overtaken. It may err only by too many."""
    contests = defaultdict[int, list[Turn]](list)
    for turn in turns:
        contests[turn.contest].append(turn)
    races = dict[int, Race]()
    for own in contests.values():
        are_simple = all(turn.kind is Kind.PACKET and turn.amount for turn in own)
        later = defaultdict[int, list[Turn]](list)
        consumer = None
        for turn in reversed(own):
            if turn.time:
                most = 1 if turn.kind is Kind.PACKET else _MOST_UNORDERED
                rivals = list(islice(_unordered(turn, later.values()), most))
                budget.spend(5 + len(rivals))
                if race := _race(turn, rivals, consumer):
                    races[turn.record] = Race.SENDERS if are_simple else race
                if turn.kind in (Kind.TAKE, Kind.DROP, Kind.SET, Kind.KEEP):
                    consumer = turn
            later[turn.actor].append(turn)
    return races


def _unordered(turn: Turn, later: Iterable[list[Turn]]) -> Iterator[Turn]:
    """Each list has one actor's later turns, with the next one last."""
    for turns in later:
        for other in reversed(turns):
            if other.follows(turn):
                break
            yield other


def _race(turn: Turn, rivals: list[Turn], consumer: Turn | None) -> Race | None:
    """`consumer` is the next turn that removes units from the lock."""
    kind, kinds = turn.kind, {rival.kind for rival in rivals}
    if kind is Kind.EXPIRE:  # What it waits for may come only if it waits longer.
        return Race.ANYTHING
    if not rivals or kind not in CONFLICTS:
        return None
    if kind >= Kind.PACKET:
        could_expire = kind in (Kind.FINISH, Kind.ARRIVE, Kind.LEAVE_ONE) and Kind.SUCCEED in kinds
        return Race.ANYTHING if could_expire or kinds & {Kind.PACKET, Kind.STOP} else None
    least = most = turn.value
    if kind in (Kind.TAKE, Kind.GIVE, Kind.DROP):  # Others may give and take before a conflict.
        most += sum(rival.amount for rival in rivals if rival.kind is Kind.GIVE)
        least -= sum(rival.amount for rival in rivals if rival.kind in (Kind.TAKE, Kind.DROP))
    leaves_range = (least < 0 and Kind.DROP in kinds) if kind is Kind.GIVE else most > _LOCK_MAX
    conflicts = [r for r in rivals if r.kind in CONFLICTS[kind] and r.can_go(least, most)]
    if leaves_range or len(rivals) == _MOST_UNORDERED:
        return Race.ANYTHING
    if any(kind is not Kind.GIVE or rival.kind is not Kind.GIVE for rival in conflicts):
        return Race.ANYTHING
    if not conflicts or consumer is None:
        return None
    takes_all = consumer.kind in (Kind.SET, Kind.KEEP) or consumer.value_after == 0
    takes_both = takes_all and all(r.time and r.record < consumer.record for r in conflicts)
    return None if takes_both else Race.GIVERS


def choices_of(turns: Iterable[tuple[int, int]]) -> list[int]:
    """Spells turns, each a contest and an actor, as the choices that put them in this order."""
    choices, last = list[int](), dict[int, int]()
    for contest, actor in turns:
        at = last.get(contest)
        if at is not None and choices[at + 1] == actor:
            choices[at + 2] += 1
        else:
            last[contest] = len(choices)
            choices += contest, actor, 1
    return choices


def beginnings(choices: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yields the choices that a replay should try. A fault may need none, or only the first."""
    yield ()
    count = _FEW_CHOICES
    while 3 * count < len(choices):
        yield choices[: 3 * count]
        count *= 4
    if choices:
        yield choices
