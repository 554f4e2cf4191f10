"""Drops the waits that order nothing, with their tokens, where no poll would take their place."""

from __future__ import annotations

from bisect import bisect
from itertools import pairwise

from codegen.passes.optimize.edits import Edits
from codegen.passes.optimize.ordering import Timeline, Transfer, Wait


def drop_waits(timeline: Timeline, transfers: list[Transfer], edits: Edits) -> None:
    """`transfers` are those of one channel."""
    channel, positions = transfers[0].task.channel, [each.position for each in transfers]
    waits = timeline.waits.get(channel, [])
    proven = None if timeline.is_nested else -1
    """The waits that stay prove all pushes up to this position finished."""

    def may_fill_queue(wait: Wait, following: Wait) -> bool:
        pushed = bisect(positions, following.position)
        if pushed == bisect(positions, wait.position):
            return False
        if proven is None or _any_between(timeline.queue_changes, proven, wait.position):
            return True
        return pushed - bisect(positions, proven) > channel.depth

    for wait, following in pairwise(waits):
        if wait.transfer and wait.is_needless and not may_fill_queue(wait, following):
            edits.drop(wait)
        elif wait.transfer:
            proven = wait.transfer.position


def _any_between(positions: list[int], first: int, last: int) -> bool:
    return bisect(positions, first) < bisect(positions, last)
