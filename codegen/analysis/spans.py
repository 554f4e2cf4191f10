"""When may a descriptor whose id the user chose be in use, on any path?

A time is an op's position in the text. With control flow, a wait proves a memcpy finished only if
the two stand in one block, and no token of their channel passes into or out of any block.
"""

from __future__ import annotations

from collections import Counter
from itertools import count

from codegen.analysis.completion import NEVER, BdKey, Completion
from codegen.analysis.events import Event, queue_events
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import QueueEvent

Span = tuple[int, int]


class Spans:
    def __init__(self, sequence: ir.Sequence) -> None:
        self.is_straight = ir.is_straight(sequence)
        self._design = sequence.design
        self._ops = list(traverse.walk(sequence.body))
        self._completion = Completion(sequence.with_ops(self._ops))
        self._blocks: list[ir.Block] = []
        self._loop_starts: list[int | None] = []
        """The outermost loop around each time starts here."""
        self._tokens: Counter[int] = Counter()
        self._unsure: set[int] = set()
        """The waits of these channels prove nothing."""
        self._pushed_by_hand: set[int] = set()
        """On these tiles, any descriptor may be started again."""
        if not self.is_straight:
            self._tasks = Tasks(sequence)
            self._clock = count()
            self._visit(sequence.body, None)

    def of_push(self, now: int) -> Span:
        """Gives the span in which the memcpy at that time may be using its descriptor."""
        end, op = self._completion.finished.get(now, NEVER), self._ops[now]
        if self.is_straight:
            return now, end
        if (
            type(op) is ir.Memcpy
            and end != NEVER
            and self._blocks[end] is self._blocks[now]
            and op.channel.control not in self._unsure
            and op.channel.tile.address not in self._pushed_by_hand
        ):
            return now, end
        return self._for_good(now)

    def of_descriptors(self) -> dict[BdKey, list[Span]]:
        spans = {
            key: [(c.begin, c.end) if self.is_straight else self.of_push(c.begin) for c in claims]
            for key, claims in self._completion.claims.items()
        }
        for now, op in enumerate(self._ops):
            if type(op) is ir.Configure:
                for pin in (bd.id for bd in op.bds if type(bd.id) is int):
                    spans.setdefault((op.channel.tile.address, pin), []).append(self._for_good(now))
        return spans

    def _for_good(self, now: int) -> Span:
        loop_start = None if self.is_straight else self._loop_starts[now]
        return now if loop_start is None else loop_start, NEVER

    def _visit(self, block: ir.Block, loop_start: int | None) -> set[int]:
        """Returns the channels that the block uses."""
        used: set[int] = set()
        for op in block.ops:
            now = next(self._clock)
            self._blocks.append(block)
            self._loop_starts.append(loop_start)
            for event in self._events(op):
                key = event.channel.control
                used.add(key)
                if event.kind is QueueEvent.PUSH:
                    self._tokens[key] += event.token != 0
                elif event.kind is QueueEvent.WAIT:
                    self._tokens[key] = max(self._tokens[key] - 1, 0)
            is_outermost = loop_start is None and type(op) is ir.For
            for inner in traverse.blocks(op):
                before = self._tokens.copy()
                inside = self._visit(inner, now if is_outermost else loop_start)
                self._unsure.update(key for key in inside if before[key] or self._tokens[key])
                used |= inside
        return used

    def _events(self, op: ir.Op) -> tuple[Event, ...]:
        if (type(op) is ir.Start or type(op) is ir.Await) and op.task in self._tasks:
            origin = self._tasks[op.task].origin
            if origin.result is not op.task:
                self._unsure.add(origin.channel.control)
            if type(op) is ir.Start:
                token = int(origin.token and not op.no_token)
                return (Event(origin.channel, QueueEvent.PUSH, token),)
            return (Event(origin.channel, QueueEvent.WAIT),)
        events = queue_events(op, self._design)
        if type(op) is not ir.Memcpy:
            pushes = (event for event in events if event.kind is QueueEvent.PUSH)
            self._pushed_by_hand.update(event.channel.tile.address for event in pushes)
        return events
