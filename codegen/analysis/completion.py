"""In a straight-line sequence: when is each push known to have finished?

A time is the position of an op. A channel runs its tasks in order and a wait takes its oldest
token, so a wait proves that token's push finished, and all before it.
"""

from __future__ import annotations

import sys
from collections import deque

from codegen.analysis.events import Event, queue_events, raw_descriptors
from codegen.ir import sequence as ir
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


class _Queue:
    def __init__(self) -> None:
        self.unproven: deque[int] = deque()
        self.tokens: deque[int] = deque()
        self.recent: deque[int] = deque()


class Completion:
    def __init__(self, sequence: ir.Sequence, guarded: bool = True) -> None:
        self.finished: dict[int, int] = {}
        """For the time of a push, that of the wait or idle poll that proves it finished."""
        self.dequeued: dict[int, int] = {}
        """Likewise by the queue's depth: the weaker proof that a poll for room gives."""
        self.chains: dict[int, list[int]] = {}
        """For the time of a push, the raw descriptors that it runs."""
        self.starved: list[int] = []
        """Waits for which no token is coming."""
        self.claims: dict[BdKey, list[Claim]] = {}
        """For memcpys and raw descriptors, in order."""
        self._guarded = guarded
        self._queues: dict[int, _Queue] = {}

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
        channel, kind = event.channel, event.kind
        queue = self._queues.get(channel.control) or self._queues.setdefault(
            channel.control, _Queue()
        )
        if kind is QueueEvent.PUSH:
            if self._guarded and not channel.is_trace:
                self._dequeue(now, queue, channel.depth)
            queue.unproven.append(now)
            queue.recent.append(now)
            if event.token != 0:
                queue.tokens.append(now)
            if event.bd is not None:
                self._reach(now, channel.tile.address, event.bd)
        elif kind is QueueEvent.ROOM:
            self._dequeue(now, queue, channel.depth)
        elif kind is QueueEvent.WAIT and not queue.tokens:
            self.starved.append(now)
        else:
            newest = queue.tokens.popleft() if kind is QueueEvent.WAIT else now
            while queue.unproven and queue.unproven[0] <= newest:
                self.finished[queue.unproven.popleft()] = now

    def _dequeue(self, now: int, queue: _Queue, depth: int) -> None:
        while len(queue.recent) > depth:
            self.dequeued[queue.recent.popleft()] = now

    def _reach(self, now: int, tile: int, id: ir.Operand | None) -> None:
        """Notes the push in each raw descriptor of the chain that starts at `id`."""
        while type(id) is int and (claims := self.claims.get((tile, id))):
            if claims[-1].pushes[-1:] == [now]:
                break
            claims[-1].pushes.append(now)
            self.chains.setdefault(now, []).append(id)
            id = claims[-1].next_id
