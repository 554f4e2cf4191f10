"""The DMA channels of the induction.

A route holds no words here: a sender waits until all its receivers can take them. What ends with no
room on its routes also ends with any room, and no knowledge flows back to a sender in either case.
A channel that has no route, in a file without dataflow, moves all its words at once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.ir import design
from codegen.prover.induction.array import Actor, Array, Lock, Recall
from codegen.prover.induction.order import Knower, Knowledge, Range
from codegen.prover.induction.patterns import pattern_of
from codegen.prover.induction.values import Unproved, Value, column_of, fixed, is_true, signed

_REPEATS, _WORDS = range(2)
_MOST_TOKENS = 8
"""No source says that a channel can hold more."""


class HostRange(NamedTuple):
    """A statement's transfer touches some words of this buffer, which `Sweep.footprint` gives."""

    buffer: int
    site: int


class Descriptor:
    def __init__(
        self,
        array: Array,
        tile: design.Tile,
        id: int,
        field: Callable[[str], Value],
        host: HostRange | None = None,
    ) -> None:
        self.id = id
        self.register: Range | None = Range((tile.address, id))
        """It is None in a static program, whose descriptors nobody may write."""
        self.length = field("length")
        self.next = fixed(field("next_bd")) if is_true(field("use_next_bd")) else None
        self.host = host
        self.is_far = False
        """It reaches into the memtile next door."""
        self._array, self._tile = array, tile
        if is_true(field("packet")) or not is_true(field("valid")):
            raise Unproved("a descriptor sends a packet, or is not valid")
        self.acquire = self._lock(field, "acquire") if is_true(field("lock_acquire")) else None
        self.release = self._lock(field, "release") if field("lock_release_value") else None
        if self.acquire and self.acquire[1] >= 0:
            raise Unproved("a lock is tested for an exact value")
        fixed(field("lock_release_value"))
        self.memory: Range | None = None
        self.fills = False
        """It touches all of `memory`, for every set of arguments."""
        if not tile.kind.is_shim:
            self._place({name: column_of(field(name)) for name in tile.kind.bd_fields})
        elif host is None:
            raise Unproved("a shim's descriptor names no buffer of the sequence")

    def _through_window(self, number: int, size: int) -> tuple[design.Tile, int]:
        tile = self._tile
        if not tile.kind.is_memtile:
            return tile, number
        window, rest = divmod(number, size)
        self.is_far |= window != 1
        if window > 2:
            raise Unproved("a descriptor reaches beyond its windows")
        return tile.design.tile(tile.column + window - 1, tile.row), rest

    def _lock(self, field: Callable[[str], Value], role: str) -> tuple[Lock, int]:
        tile, id = self._through_window(fixed(field(f"lock_{role}_id")), self._tile.kind.locks)
        value = signed(fixed(field(f"lock_{role}_value")), 7)
        return self._array.lock(design.Lock("", tile, id).address), value

    def _place(self, fields: Mapping[str, Any]) -> None:
        if np.any(fields.get("compression", 0)) or np.any(fields["iteration_current"]):
            raise Unproved("a descriptor is compressed, or starts in a later iteration")
        if any(np.ndim(fields[name]) for name in fields if "_zero_" in name):
            raise Unproved("a pad depends on the arguments")
        pattern = pattern_of(fields["address"], fields)
        first, end = int(np.min(pattern.start)), int(np.max(pattern.start + pattern.span()))
        tile, start = self._through_window(4 * first, self._tile.kind.memory_bytes)
        start += tile.address
        self.memory = self._array.locate(start, start + 4 * (end - first))
        self.fills = np.min(fields["length"]) >= end - first


class Task(NamedTuple):
    chain: tuple[Descriptor, ...]
    back: int | None
    """The chain is endless, and returns to this place in it."""
    runs: Value
    token: bool


class Ended(NamedTuple):
    """The sequence may not know yet that this task has ended."""

    register: Range | None
    """This is its last descriptor."""
    token: bool


class Phase(Enum):
    STARTING = auto()
    ACQUIRING = auto()
    MOVING = auto()
    REPEATING = auto()


class Channel(Actor):
    def __init__(self, array: Array, channel: design.Channel) -> None:
        super().__init__(array)
        self.channel = channel
        self.receivers: list[Channel] = []
        self.has_sender = False
        self.tasks: list[Task] = []
        self.ended: list[Ended] = []
        self.tokens: list[Knowledge] = []
        self._sends = channel.direction is Direction.MM2S
        self._at_pushes: list[Knowledge] = []
        self._at_ends: list[Knowledge] = []
        self._phase, self._at = Phase.STARTING, 0

    @property
    def is_routed(self) -> bool:
        return self.has_sender or bool(self.receivers)

    def save(self) -> Hashable:
        return tuple(self.tasks), tuple(self.ended), len(self.tokens), self._phase, self._at

    def knowledge(self) -> Iterator[Knowledge]:
        return iter(self._at_pushes + self._at_ends + self.tokens)

    def load(self, state: Any, recall: Recall) -> None:
        tasks, ended, tokens, self._phase, self._at = state
        self.tasks, self.ended = list(tasks), list(ended)
        self._at_pushes = [recall() for _ in tasks]
        self._at_ends = [recall() for _ in ended]
        self.tokens = [recall() for _ in range(tokens)]

    def outlook(self) -> Hashable:
        """Says how far it is in its descriptor, whichever buffer of a ring that names."""
        return self._phase, len(self.tasks), self.countdowns.get(_WORDS)

    # The sequence calls these.

    def push(
        self,
        first: int,
        runs: Value,
        token: bool,
        bd_of: Callable[[int], Descriptor],
        known: Knowledge,
    ) -> None:
        channel, ids = self.channel, list[int]()
        id: int | None = first
        while id is not None and id not in ids:
            is_too_far = bd_of(id).is_far and channel.index >= hw.MEM_NEIGHBOUR_CHANNELS
            if is_too_far or id not in channel.pool.ids:
                raise Unproved("a descriptor, or what it names, is out of its channel's reach")
            ids.append(id)
            id = bd_of(id).next
        chain = tuple(map(bd_of, ids))
        self.tasks.append(Task(chain, None if id is None else ids.index(id), runs, token))
        self._at_pushes.append(known)

    def take_token(self, actor: Knower) -> None:
        actor.known |= self.tokens.pop(0)
        with_tokens = [k for k, ended in enumerate(self.ended) if ended.token]
        if len(with_tokens) > len(self.tokens):
            self._drop_ended(with_tokens[-len(self.tokens) - 1] + 1)

    def show_drained(self, actor: Knower, unfinished: int) -> None:
        """The actor has seen that at most so many tasks are unfinished."""
        if (count := len(self.ended) + len(self.tasks) - unfinished) > 0:
            actor.known |= self._at_ends[count - 1]
            self._drop_ended(count)

    def forget_known_ends(self, actor: Knower) -> None:
        """Who knows of the last word of a task knows that it and all before it have ended."""
        order = self.array.order
        for count in range(len(self.ended), 0, -1):
            register = self.ended[count - 1].register
            if register and order.knows(actor, order.access(self, register, False)):
                self._drop_ended(count)
                return

    def _drop_ended(self, count: int) -> None:
        del self.ended[:count], self._at_ends[:count]

    # The channel itself does the rest.

    def step(self) -> bool:
        if not self.tasks:
            return False
        task = self.tasks[0]
        bd = task.chain[self._at]
        if self._phase is Phase.MOVING:
            return self._end(task, bd) if self.countdowns[_WORDS].is_over else self._send()
        if self._phase is Phase.ACQUIRING:
            return self._acquire(bd)
        if self._phase is Phase.REPEATING:
            return self._repeat(task)
        self.known |= self._at_pushes[0]
        is_alone = not self.is_routed and not any(bd.acquire or bd.release for bd in task.chain)
        self.start(_REPEATS, 1 if is_alone else task.runs)
        self._phase = Phase.ACQUIRING
        return True

    def _acquire(self, bd: Descriptor) -> bool:
        if bd.acquire and not bd.acquire[0].take(self, -bd.acquire[1]):
            return False
        if not self.is_routed and not self.array.configuration.is_open:
            raise Unproved("a channel has no flow")
        self._phase = Phase.MOVING
        if self.is_routed and is_true(bd.length):
            self.start(_WORDS, bd.length)
        else:
            self.start(_WORDS, 1)
            self._move(1)
        return True

    def _room(self) -> int:
        return self.countdowns[_WORDS].left if self._phase is Phase.MOVING else 0

    def _send(self) -> bool:
        if not self.receivers or not (words := min(map(Channel._room, (self, *self.receivers)))):
            return False
        before = self.tell()
        self._move(words)
        known = self.tell()
        for receiver in self.receivers:  # It writes its first word before the last one is read.
            receiver.known |= before
            receiver._move(words)
            receiver.known |= known
        return True

    def _move(self, words: int) -> None:
        array, order, bd = self.array, self.array.order, self.tasks[0].chain[self._at]
        self.countdowns[_WORDS] = self.countdowns[_WORDS].after(words)
        if bd.register:
            order.make(self, bd.register, False)
            array.has_advanced |= self.tasks[0].back is None
        if bd.memory and self._sends:
            array.read(self, bd.memory)
        elif bd.memory:
            array.write(self, bd.memory, bd.fills)
        elif bd.host:  # The end of the range only tells the sites apart.
            access = order.access(self, Range(bd.host.buffer, -1, bd.host.site), not self._sends)
            for other in order.unordered(access):
                array.unordered[bd.host.site, other.where.end] = None
            order.note(access)

    def _end(self, task: Task, bd: Descriptor) -> bool:
        del self.countdowns[_WORDS]
        if bd.release:
            bd.release[0].give(self, bd.release[1])
        self._phase = Phase.ACQUIRING
        if self._at + 1 < len(task.chain):
            self._at += 1
        elif task.back is not None:
            self._at = task.back
        else:
            self.countdowns[_REPEATS] = self.countdowns[_REPEATS].after(1)
            self._phase, self._at = Phase.REPEATING, 0
        return True

    def _repeat(self, task: Task) -> bool:
        repeats = self.countdowns[_REPEATS]
        if repeats.left:
            self._phase = Phase.ACQUIRING
        elif repeats.is_over:
            del self.countdowns[_REPEATS], self.tasks[0], self._at_pushes[0]
            self._phase = Phase.STARTING
            self.ended.append(Ended(task.chain[-1].register, task.token))
            self._at_ends.append(self.tell())
            if task.token:
                self.tokens.append(self.known)
            if len(self.tokens) > _MOST_TOKENS:
                raise Unproved("tokens pile up")
        return self._phase is not Phase.REPEATING
