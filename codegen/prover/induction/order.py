"""Who knows of which access, in a form that has finitely many states.

An *access* is one actor's reading or writing of one range. Only its latest occurrence counts, since
whoever knows of that knows of the earlier ones too. So a set of bits does the work of a vector
clock. An actor may make an access only if it knows of all those that conflict with it.

Each access has a byte. A new occurrence takes the next bit of that byte, which nobody has yet, so
that no other set needs a change. `gaps` and `restart` bring all back to the lowest bits.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from codegen.prover.induction.values import Unproved

Knowledge = int


class Range(NamedTuple):
    """Some bytes of a memory, or all of something else that two actors can both use."""

    place: Hashable
    start: int = 0
    end: int = 1

    def overlaps(self, other: Range) -> bool:
        return self.start < other.end and other.start < self.end


class Access:
    def __init__(self, actor: Knower, where: Range, writes: bool, number: int) -> None:
        self.actor = actor
        self.where = where
        self.writes = writes
        self.byte = 0xFF << 8 * number
        self.last_bit = 0x80 << 8 * number
        self.rivals = 0
        """These are the bytes of the accesses that conflict with it."""


class Knower:
    def __init__(self) -> None:
        self.known: Knowledge = 0
        self.untold: set[Access] = set()
        """Nobody else can know yet of these accesses."""

    def tell(self) -> Knowledge:
        self.untold.clear()
        return self.known


class Order:
    def __init__(self) -> None:
        self.is_crowded = False
        """Some access has no bit left."""
        self._accesses: dict[tuple[Knower, Range, bool], Access] = {}
        self._places: dict[Hashable, list[Access]] = {}
        self._lowest = self._latest = 0

    def access(self, actor: Knower, where: Range, writes: bool) -> Access:
        key = actor, where, writes
        if key not in self._accesses:
            new = Access(actor, where, writes, len(self._accesses))
            self._accesses[key] = new
            self._lowest |= new.last_bit >> 7
            for old in self.accesses_to(where.place):
                if old.actor is not actor and (writes or old.writes) and where.overlaps(old.where):
                    old.rivals |= new.byte
                    new.rivals |= old.byte
            self._places.setdefault(where.place, []).append(new)
        return self._accesses[key]

    def accesses_to(self, place: Hashable) -> list[Access]:
        return self._places.get(place, [])

    def knows(self, actor: Knower, access: Access) -> bool:
        return not self._latest & access.byte & ~actor.known

    def unordered(self, access: Access) -> Iterator[Access]:
        """Gives the conflicting accesses that may come later, if this one is made now."""
        if unknown := self._latest & access.rivals & ~access.actor.known:
            yield from (old for old in self.accesses_to(access.where.place) if old.byte & unknown)

    def make(self, actor: Knower, where: Range, writes: bool) -> None:
        access = self.access(actor, where, writes)
        if self._latest & access.rivals & ~actor.known:
            raise Unproved("two accesses may race")
        self.note(access)

    def note(self, access: Access) -> None:
        """Makes the access, whatever it may race with."""
        if access not in access.actor.untold:
            access.actor.untold.add(access)
            old = self._latest & access.byte
            new = old << 1 or access.last_bit >> 7
            self._latest ^= old | new
            access.actor.known |= new
            self.is_crowded |= new == access.last_bit

    def gaps(self, known: Knowledge) -> int:
        """Gives the lowest bit of each access that has occurred and is not known."""
        bits = self._latest & ~known
        bits |= bits >> 4
        bits |= bits >> 2
        return (bits | bits >> 1) & self._lowest

    def restart(self) -> None:
        """Every set must then be made anew, by `with_gaps`."""
        self._latest, self.is_crowded = self._lowest, False

    def with_gaps(self, gaps: int) -> Knowledge:
        return self._lowest & ~gaps
