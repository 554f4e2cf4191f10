"""Safe reuse at compile time: which descriptors may unfinished tasks be using?"""

from __future__ import annotations

from collections.abc import Iterable

from codegen.analysis.completion import Completion
from codegen.analysis.events import Event
from codegen.diag import Code, Loc, Report
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Tile
from codegen.ir.queue import TaskQueue
from codegen.ir.sequence import QueueEvent


class InFlight:
    """It follows a straight-line sequence op by op, and adds its polls to `out`."""

    def __init__(self, completion: Completion, guarded: bool, out: list[ir.Op]) -> None:
        self._completion = completion
        self._guarded = guarded
        self._out = out
        self._queues: dict[int, dict[int, tuple[Channel, TaskQueue]]] = {}
        """The keys are a tile's address, and then a channel's."""

    def _queue(self, channel: Channel) -> TaskQueue:
        queues = self._queues.setdefault(channel.tile.address, {})
        if channel.control not in queues:
            queues[channel.control] = channel, TaskQueue(channel.depth)
        return queues[channel.control][1]

    def follow(self, event: Event, now: int, ids: Iterable[ir.Operand | None] = ()) -> None:
        channel, queue = event.channel, self._queue(event.channel)
        if event.kind is not QueueEvent.PUSH:
            queue.observe(event.kind)
            return
        if self._guarded and not channel.is_trace:
            queue.make_room()
        ids = ids or (event.bd, *self._completion.chains.get(now, ()))
        queue.push(event.token != 0, [id for id in ids if type(id) is int])

    def users(self, tile: Tile, id: int) -> list[tuple[Channel, int]]:
        """The channels that may still use a descriptor, each with its pushes since."""
        queues = self._queues.get(tile.address, {}).values()
        return [
            (channel, behind)
            for channel, queue in queues
            if (behind := queue.pushes_behind(id)) is not None
        ]

    def choose(self, tile: Tile, ids: Iterable[int]) -> int | None:
        """The first id that is proven free, or else the one that needs the shortest wait."""
        queues = [queue for _, queue in self._queues.get(tile.address, {}).values()]
        unproven = []
        for id in ids:
            for queue in queues:
                if queue.pushes_behind(id) is not None:
                    unproven.append(id)
                    break
            else:
                return id
        best, most_behind = None, -1
        for id in unproven:
            users = self.users(tile, id)
            behind = min(-1 if channel.is_trace else behind for channel, behind in users)
            if behind > most_behind:
                best, most_behind = id, behind
        return best

    def reclaim(self, tile: Tile, id: int, loc: Loc, report: Report) -> None:
        """Polls until no task can be using the descriptor."""
        for channel, behind in self.users(tile, id):
            if channel.is_trace:
                message = f"descriptor {id} of {tile} may still be taking the trace of {channel}"
                report.error(Code.ID_IN_USE, loc, message, "choose another id")
                continue
            behind = min(behind, channel.depth)
            _, mask = channel.queue_kind.poll_for(behind)
            poll = ir.Register(ir.Access.POLL, None, channel.status, 0, mask, loc)
            self._out.append(poll._replace(reclaims=True, behind=behind))
            self._queue(channel).drain_to(behind)  # `make_polls_exact` may take away any more.
