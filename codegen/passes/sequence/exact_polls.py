"""Keeps a poll of safe reuse from waiting for more than its task, in a straight-line sequence.

A mask can count the pushes behind a task only in powers of two. With any other count the poll would
also wait for a later task, and hang if that one needs a later op.
"""

from __future__ import annotations

from collections import deque

from codegen.analysis.events import polled_channel, queue_events
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.sequence import Access, QueueEvent

_INERT = (ir.PlacedBd, ir.Wait, ir.TakeTokens, ir.Arith, ir.Require, ir.Assert)
"""No task that has been pushed can be waiting for one of these."""


def make_polls_exact(sequence: ir.Sequence) -> ir.Sequence:
    """Needs a sequence without tasks. Keeps the transfers and their order."""
    ops, design = sequence.body.ops, sequence.design
    late: dict[Channel, dict[int, ir.Register]] = {}
    for now, op in enumerate(ops):
        if type(op) is ir.Register and op.behind:
            channel = polled_channel(design, op.address)
            if not channel.queue_kind.counts_exactly(op.behind):
                late.setdefault(channel, {})[now] = op
    if not late or not ir.is_straight(sequence):
        return sequence
    slots = [[op] for op in ops]
    """Each ends with its op, or with what replaces it."""
    for channel, polls in late.items():
        _mend(sequence, channel, polls, slots)
    return sequence.with_ops([op for slot in slots for op in slot])


def _mend(
    sequence: ir.Sequence,
    channel: Channel,
    polls: dict[int, ir.Register],
    slots: list[list[ir.Op]],
) -> None:
    """Moves each poll up, or has a token do its work. It stays where neither is possible."""
    ops = sequence.body.ops
    tokens = _Tokens(slots) if _has_own_tokens(sequence, channel) else None
    pushes: list[int] = []
    for now, op in enumerate(ops):
        if poll := polls.get(now):
            exact, _ = channel.queue_kind.poll_for(poll.behind)
            task, earlier = pushes[-1 - poll.behind], pushes[exact - poll.behind]
            if all(_is_inert(ops[k], channel) for k in range(earlier, now)):
                slots[now].pop()
                slots[earlier].insert(0, poll._replace(behind=exact))
            elif tokens:
                slots[now][-1:] = [ir.Wait(channel, poll.loc)] * tokens.take_up_to(task)
            continue
        for event in queue_events(op, sequence.design):
            if event.channel.control == channel.control:
                if event.kind is QueueEvent.PUSH:
                    pushes.append(now)
                if tokens:
                    tokens.follow(now, event.kind, event.token == 1)


def _is_inert(op: ir.Op, channel: Channel) -> bool:
    """A later push on a task's own channel does nothing until that task has finished."""
    if type(op) is ir.Push:
        return op.channel.control == channel.control
    return isinstance(op, _INERT) or (type(op) is ir.Register and op.access is Access.POLL)


def _has_own_tokens(sequence: ir.Sequence, channel: Channel) -> bool:
    """Whether the channel's tokens reach the controller, and each is taken by a known wait of the
    same call. A token that an earlier call has left would prove nothing."""
    tile, untaken = channel.tile, 0
    if not tile.kind.is_shim or tile.controller_id is None:
        return False
    if sequence.has_siblings or tile.static_ids:
        return False
    for op in sequence.body.ops:
        events = queue_events(op, sequence.design)
        if type(op) is ir.TakeTokens and not events:
            return False
        if isinstance(op, ir.Register | ir.BlockWrite) and type(op.address) is not int:
            return False
        for event in (event for event in events if event.channel.control == channel.control):
            if event.kind is QueueEvent.PUSH:
                if type(op) is not ir.Push or type(event.token) is not int:
                    return False
                untaken += event.token
            untaken -= event.kind is QueueEvent.WAIT
            if untaken < 0:
                return False
    return untaken == 0


class _Tokens:
    """Follows a channel's tokens. Each is known by the position of its push."""

    def __init__(self, slots: list[list[ir.Op]]) -> None:
        self._slots = slots
        self._untaken: deque[int] = deque()
        self._latest = -1
        """This is the token that was taken last."""
        self._early = 0
        """This many of the sequence's own waits are still to come, and have nothing left to do."""

    def follow(self, now: int, kind: QueueEvent, has_token: bool) -> None:
        if kind is QueueEvent.PUSH and has_token:
            self._untaken.append(now)
        elif kind is QueueEvent.WAIT and self._early:
            self._early -= 1
            self._slots[now].pop()
        elif kind is QueueEvent.WAIT:
            self._latest = self._untaken.popleft()

    def take_up_to(self, push: int) -> int:
        """Gives the number of waits that prove the push finished. It gets a token if need be."""
        waits = 0
        while self._untaken and self._untaken[0] <= push:
            self._latest, waits = self._untaken.popleft(), waits + 1
        self._early += waits
        if self._latest >= push:
            return waits
        op, self._latest = self._slots[push].pop(), push
        assert type(op) is ir.Push
        self._slots[push].append(op._replace(token=1))
        return waits + 1
