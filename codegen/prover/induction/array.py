"""What the actors of the induction share: locks, memory, and what is known of each access.

It accepts only what leaves the order of events fixed: a lock has one giver and one taker, nobody
tests it for an exact value, and the sequence sets it only when that is ordered with the taker.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise

from codegen.devices.tiles import MAX_LOCK_VALUE
from codegen.ir.configuration import Configuration, Memory
from codegen.prover.induction.counts import Countdown, Counts
from codegen.prover.induction.order import Knower, Knowledge, Order, Range
from codegen.prover.induction.values import ArgumentClass, Unproved, Value
from codegen.support.words import words_of

_MOST_FOLLOWED_BYTES = 256
"""Larger initial values are taken to be data."""

Recall = Callable[[], Knowledge]
"""Gives the sets back one by one, in the order in which `knowledge` has listed them."""


class Actor(Knower):
    def __init__(self, array: Array) -> None:
        super().__init__()
        self.array = array
        self.countdowns: dict[int, Countdown] = {}

    def step(self) -> bool:
        """Says whether it has done anything. It tells others what it knows at most once."""
        raise NotImplementedError

    def save(self) -> Hashable:
        """Gives its state, apart from its countdowns and its knowledge."""
        raise NotImplementedError

    def load(self, state: Hashable, recall: Recall) -> None:
        raise NotImplementedError

    def knowledge(self) -> Iterator[Knowledge]:
        """Lists the sets that it keeps for others."""
        return iter(())

    def start(self, key: int, count: Value) -> None:
        self.countdowns.pop(key, None)
        self.countdowns[key] = self.array.counts.start(count, self.countdowns.values())


class Lock:
    """The induction runs one timing, and a lock that stays in range there may overflow in another.

    So a lock may only be given what its giver has taken from its *partner*. In any timing, the two
    then hold no more than they have had at first.
    """

    def __init__(self, array: Array, address: int, value: int, is_set: bool) -> None:
        self.units: list[Knowledge] = [0] * value
        """Each has what its giver knew, and the oldest is taken first."""
        self.held = 0
        """Its taker has yet to give so many units to its partner."""
        self.is_set = is_set
        """The sequence may write its value."""
        self._array, self._address, self._initial = array, address, value
        self._taker: Knower | None = None
        self._partner: Lock | None = None

    def take(self, actor: Knower, count: int) -> bool:
        order = self._array.order
        if self._taker not in (None, actor):
            raise Unproved("a lock has rivals")
        self._taker = actor
        if self.is_set and any(order.unordered(order.access(actor, Range(self), False))):
            raise Unproved("a lock is set while it may still be taken")
        if len(self.units) < count:
            return False
        if self.is_set:
            order.make(actor, Range(self), False)
        else:
            self.held += count
        for known in self.units[:count]:
            actor.known |= known
        del self.units[:count]
        return True

    def give(self, actor: Knower, count: int) -> None:
        source = self._partner or self._choose_partner(actor)
        if source._taker is not actor or not 0 <= count <= source.held:
            raise Unproved("a lock may leave its range")
        source.held -= count
        self.units += [actor.tell()] * count

    def set(self, actor: Knower, value: int) -> None:
        """A later take need not know of this if the lock is empty, since it cannot come sooner."""
        order = self._array.order
        if not self.is_set:
            raise Unproved("the sequence computes the address of a lock")
        if self.units:
            order.make(actor, Range(self), True)
        elif not all(order.knows(actor, take) for take in order.accesses_to(self)):
            raise Unproved("a lock is set while it may still be taken")
        self.units = [actor.tell()] * value

    def _choose_partner(self, giver: Knower) -> Lock:
        """Takes the nearest lock that the giver holds. A wrong choice only loses the proof."""
        locks = self._array.locks.values()
        held = [k for k in locks if k.held and k._taker is giver and not k._partner]
        held.sort(key=lambda k: (abs(k._address - self._address), k._address))
        if self.is_set or not held or self._initial + held[0]._initial > MAX_LOCK_VALUE:
            raise Unproved("a lock may leave its range")
        self._partner, held[0]._partner = held[0], self
        return held[0]


class Array:
    arguments: ArgumentClass
    counts: Counts

    def __init__(self, configuration: Configuration, written: set[int]) -> None:
        """The sequence writes to the registers at the addresses `written`."""
        self.configuration = configuration
        self.order = Order()
        self.locks = {
            s.lock.address: Lock(self, s.lock.address, s.initial, s.lock.address in written)
            for s in configuration.locks
        }
        self.words: dict[tuple[Memory, int], Value] = {}
        """These words of memory are known. The keys have their offsets."""
        for memory in configuration.memories:
            if len(memory.initial) <= _MOST_FOLLOWED_BYTES:
                words = words_of(memory.initial)
                self.words.update(((memory, 4 * k), word) for k, word in enumerate(words))
        self.filled = frozenset(
            Range(memory, 0, len(memory.initial)) for memory in configuration.memories
        )
        """These bytes have surely been written."""
        self.has_advanced = False
        """The sequence or one of its tasks has done something since the last answer."""
        self.unordered: dict[tuple[int, int], None] = {}
        """These pairs of transfers must share no word of host memory."""
        self._placed = sorted(
            ((m.tile.address + m.address, m) for m in configuration.memories if m.tile),
            key=lambda pair: pair[0],
        )
        if any(start + m.size_bytes > later for (start, m), (later, _) in pairwise(self._placed)):
            raise Unproved("two buffers overlap")

    def lock(self, address: int) -> Lock:
        if address not in self.locks:
            raise Unproved("a lock is not declared")
        return self.locks[address]

    def locate(self, start: int, end: int) -> Range:
        """Gives the part of a buffer that lies between two array addresses."""
        for address, memory in self._placed:
            if address <= start and end <= address + memory.size_bytes:
                return Range(memory, start - address, end - address)
        raise Unproved("an access may leave its buffer")

    def read(self, actor: Knower, where: Range) -> None:
        self.order.make(actor, where, False)
        if where not in self.filled:
            covered = where.start
            for start, end in sorted(r[1:] for r in self.filled if r.place is where.place):
                covered = max(covered, end) if start <= covered else covered
            if covered < where.end:
                raise Unproved("a read may find nothing written")
            self.filled |= {where}

    def write(self, actor: Knower, where: Range, is_sure: bool = True) -> None:
        """Leaves the words unknown. Unless it `is_sure`, it may reach only some of them."""
        self.order.make(actor, where, True)
        if is_sure and where not in self.filled:
            self.filled |= {where}
        for memory, offset in [key for key in self.words if key[0] is where.place]:
            if where.overlaps(Range(memory, offset, offset + 4)):
                del self.words[memory, offset]
