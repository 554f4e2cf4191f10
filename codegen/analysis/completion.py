"""In a straight-line sequence: when is each push known to have finished?

A time is the position of an op.
"""

from __future__ import annotations

import sys

from codegen.analysis.events import Event, queue_events, raw_descriptors
from codegen.ir import sequence as ir
from codegen.ir.queue import TaskQueue
from codegen.ir.sequence import QueueEvent

NEVER = sys.maxsize

BdKey = tuple[int, int]
"""A tile's address, and a descriptor id."""


class Claim:
    """The time during which a descriptor that is not a task's is in use."""

    __slots__ = ("begin", "end", "next_id", "pushes")

    def __init__(self, begin: int, next_id: int | None) -> None:
        self.begin = begin
        self.end = NEVER
        self.next_id = next_id
        self.pushes: list[int] = []


class _Proofs:
    """Notes, for the time of each push on one channel, the time at which it is proven finished."""

    def __init__(self, depth: int, proven: dict[int, int]) -> None:
        self.queue = TaskQueue(depth)
        self._proven = proven
        self._pushes: list[int] = []

    def follow(self, now: int, event: Event) -> bool:
        """Returns False for a wait that finds no token."""
        queue, before = self.queue, self.queue.finished
        if event.kind is QueueEvent.PUSH:
            queue.push(event.token != 0)
            self._pushes.append(now)
        elif event.kind is not QueueEvent.WAIT:
            queue.observe(event.kind)
        elif queue.wait() is None:
            return False
        for push in self._pushes[before : queue.finished]:
            self._proven[push] = now
        return True


class Completion:
    def __init__(self, sequence: ir.Sequence, guarded: bool = True) -> None:
        self.finished: dict[int, int] = {}
        """It maps the time of a push to that of the wait or idle poll that proves it finished."""
        self.proven: dict[int, int] = {}
        """This is the same, but it also counts what a poll for room proves."""
        self.chains: dict[int, list[int]] = {}
        """It maps the time of a push to the raw descriptors that it runs."""
        self.starved: list[int] = []
        """No token is coming for the waits at these times."""
        self.claims: dict[BdKey, list[Claim]] = {}
        """Memcpys and raw descriptors make these claims, in this order."""
        self._guarded = guarded
        self._proofs: dict[int, list[_Proofs]] = {}

        tasks: dict[ir.Operand, ir.Configure] = {}
        may_hide_pushes = False
        for now, op in enumerate(sequence.body.ops):
            if type(op) is ir.Configure:
                tasks[op.result] = op
            elif type(op) is ir.Start and (task := tasks.get(op.task)):
                token = int(task.token and not op.no_token)
                self._advance(now, Event(task.channel, QueueEvent.PUSH, token))
            elif type(op) is ir.Await and (task := tasks.get(op.task)):
                self._advance(now, Event(task.channel, QueueEvent.WAIT))
            elif type(op) is not ir.Free:
                may_hide_pushes |= type(op) is ir.Register and type(op.address) is not int
                for tile, id, next_id in raw_descriptors(op, sequence.design):
                    self.claims.setdefault((tile.address, id), []).append(Claim(now, next_id))
                for event in queue_events(op, sequence.design):
                    self._advance(now, event)
        if may_hide_pushes:
            self.starved.clear()
        for claims in self.claims.values():
            for claim, rewritten in zip(
                claims, [c.begin for c in claims[1:]] + [NEVER], strict=True
            ):
                ends = (self.finished.get(push, NEVER) for push in claim.pushes)
                claim.end = max(ends, default=rewritten)

    def _advance(self, now: int, event: Event) -> None:
        channel = event.channel
        if channel.control not in self._proofs:
            tables = self.finished, self.proven
            self._proofs[channel.control] = [_Proofs(channel.depth, table) for table in tables]
        strict, full = self._proofs[channel.control]
        if event.kind is QueueEvent.PUSH:
            if self._guarded and full.queue.may_be_full and not channel.is_trace:
                full.follow(now, Event(channel, QueueEvent.ROOM))
            self._reach(now, channel.tile.address, event.bd)
        if event.kind is not QueueEvent.ROOM:
            strict.follow(now, event)
        if not full.follow(now, event):
            self.starved.append(now)

    def _reach(self, now: int, tile: int, id: ir.Operand | None) -> None:
        """Notes the push in each raw descriptor of the chain that starts at `id`."""
        while type(id) is int and (claims := self.claims.get((tile, id))):
            if claims[-1].pushes[-1:] == [now]:
                break
            claims[-1].pushes.append(now)
            self.chains.setdefault(now, []).append(id)
            id = claims[-1].next_id
