"""Which pushes may come earlier, and which waits order nothing?

Folding only ever moves a push earlier, to an earlier push of its channel, and drops a wait together
with its token. This is why that keeps the bytes that move, and adds neither a race nor a hang.

1. A channel runs its tasks in order, so each channel visits the same addresses in the same order.
2. Two pushes with no wait between them are not ordered, since the controller may be faster than
   any transfer. Nor does a wait hold back a push on its own channel, which queues behind the
   awaited task anyway. So a push may pass other pushes, and its own channel's waits.
3. Through the dataflow, a token can prove anything at all. So a wait is taken to order each later
   push on another channel, each *barrier*, and the end of the sequence. A barrier is any op but
   arithmetic, a check, a plain transfer or a wait: a raw op, a loop or branch, or a transfer with
   locks or packets. No push passes one. A wait is dropped only if the next wait on its channel,
   which proves all that it proves, comes before any op that it orders.
4. The exception is an array whose parts meet only in fifos, under a sequence whose channels share
   no memory. No timing changes what such a network computes, so waits order no pushes there.
5. A joined transfer ends when its last part does, and it has only that part's token. So every
   wait that stays is for the same word as before, with at least the same pushes made, and ends if
   it did before.
6. The queue guard polls until the fourth task back has started. After a join that is the same task
   or an older one, and after a dropped wait it is one that the wait covered, so no hang is added.
   But such a poll proves less. Where it may order a raw op or shared memory, the transfers stay
   apart unless a token proves them finished first.

`folding` sees to the descriptors.
"""

from __future__ import annotations

from collections import deque

from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.sequence import Operand, QueueEvent
from codegen.passes.optimize.survey import SILENT, Survey, Tokens


class Transfer:
    """One start of a task whose descriptors only move data."""

    __slots__ = ("earliest", "fence", "has_token", "is_pinned", "position", "start", "task", "wait")

    def __init__(self, position: int, start: ir.Start, task: ir.Configure, has_token: bool) -> None:
        self.position = position
        self.start = start
        self.task = task
        self.has_token = has_token
        self.wait: Wait | None = None
        """This wait of the block takes its token."""
        self.earliest = -1
        """It must be pushed after the op at this position."""
        self.fence = ""
        """This says why."""
        self.is_pinned = False
        """A poll that counts its push may order something."""

    @property
    def repeat(self) -> Operand:
        return self.task.repeat if self.start.repeat is None else self.start.repeat


class Wait:
    __slots__ = ("is_needless", "position", "reason", "transfer")

    def __init__(self, position: int, transfer: Transfer | None) -> None:
        self.position = position
        self.transfer = transfer
        """It takes this one's token, unless the token is from outside the block or a barrier."""
        self.is_needless = False
        self.reason = "no later wait on their channel stands in for it"
        """This says why it is needed."""


class Timeline:
    """The transfers and waits of one block, by channel. Positions count the block's ops."""

    def __init__(self, block: ir.Block, tokens: Tokens, survey: Survey, is_nested: bool) -> None:
        self.block = block
        self.is_nested = is_nested
        self.transfers: dict[Channel, list[Transfer]] = {}
        self.waits: dict[Channel, list[Wait]] = {}
        self.configures: dict[Operand, ir.Configure] = {}
        self.has_barrier = False
        self.queue_changes: list[int] = []
        """The barriers at these positions may push."""
        self._survey = survey
        self._tokens = _foreign(tokens)
        self._channels: dict[int, Channel] = {}
        """Each device has its own object for a channel. These were used last."""
        self._open_waits: dict[Channel, Wait] = {}
        """These have ordered nothing so far."""
        self._unproven: dict[Channel, list[Transfer]] = {}
        """Only polls say anything about these so far."""
        self._fences: list[tuple[int, Channel | None, str]] = []
        """No push may pass these ops unless it is on their channel. They differ in that."""
        for position, op in enumerate(block.ops):
            if type(op) is ir.Configure:
                self.configures[op.result] = op
            elif type(op) not in SILENT:
                self._follow(position, op)
        if is_nested:
            self._pin(None)

    def _follow(self, position: int, op: ir.Op) -> None:
        survey = self._survey
        task = self.configures.get(op.task) if type(op) is ir.Start else None
        event = survey.event(op, task)
        if event:
            known = self._channels.get(event.channel.control, event.channel)
            self._channels[event.channel.control] = event.channel
            if known is not event.channel:
                self._barrier(position - 1, op, "another device's use of their channel")
        if event is None or event.channel.pool not in survey.open_pools:
            what = "a transfer that is left alone" if event else "a loop, a branch or a raw op"
            self._barrier(position, op, what)
        elif event.kind is QueueEvent.WAIT:
            self._wait(position, event.channel)
        else:
            transfer = None
            if type(op) is ir.Start:
                task = task or survey.tasks[op.task].origin
                if task.result is op.task and op.repeat_word is None and _only_moves_data(task):
                    transfer = Transfer(position, op, task, event.token == 1)
            if transfer:
                self._push(transfer)
            else:
                self._barrier(position, op, "a transfer with locks, a header or a parameter")
            if event.token == 1:
                self._tokens.setdefault(event.channel.control, deque()).append(transfer)

    def _barrier(self, position: int, op: ir.Op, what: str) -> None:
        self.has_barrier = True
        if isinstance(op, ir.For | ir.If | ir.Start):
            self.queue_changes.append(position)
        self._fences = [(position, None, f"{what} stands between them")]
        self._close_waits(None, f"the wait between them orders {what}")
        self._pin(None)
        if type(op) is ir.For or type(op) is ir.If:
            self._tokens = _foreign(self._survey.tokens[id(op)][1])

    def _wait(self, position: int, channel: Channel) -> None:
        wait = Wait(position, self._tokens[channel.control].popleft())
        if wait.transfer:
            wait.transfer.wait = wait
            if wait.transfer is self.transfers[wait.transfer.task.channel][-1]:
                self._unproven.pop(wait.transfer.task.channel, None)
        if earlier := self._open_waits.get(channel):
            earlier.is_needless = True
        self._open_waits[channel] = wait
        self.waits.setdefault(channel, []).append(wait)
        if why := self._survey.why_waits_order:
            self._fence(position, channel, f"a wait stands between them, and {why}")

    def _push(self, transfer: Transfer) -> None:
        survey, channel = self._survey, transfer.task.channel
        self.transfers.setdefault(channel, []).append(transfer)
        for position, own, why in self._fences:
            if own is not channel:
                transfer.earliest, transfer.fence = position, why
        if self._open_waits and (why := survey.why_waits_order):
            self._close_waits(channel, f"a wait stands between them, and {why}")
        if survey.sharing:
            self._pin(channel)
        if channel.control in survey.polled and survey.polls_order:
            self._unproven.setdefault(channel, []).append(transfer)
            if survey.sharing:
                why = f"a poll for room may stand between them, and {survey.sharing}"
                self._fence(transfer.position, channel, why)

    def _fence(self, position: int, channel: Channel, why: str) -> None:
        others = [fence for fence in self._fences if fence[1] is not channel]
        self._fences = [*others[-1:], (position, channel, why)]

    def _close_waits(self, spared: Channel | None, why: str) -> None:
        for channel in [channel for channel in self._open_waits if channel is not spared]:
            self._open_waits.pop(channel).reason = why

    def _pin(self, spared: Channel | None) -> None:
        for channel in [channel for channel in self._unproven if channel is not spared]:
            for transfer in self._unproven.pop(channel):
                transfer.is_pinned = True


def _foreign(tokens: Tokens) -> dict[int, deque[Transfer | None]]:
    return {key: deque([None] * count) for key, count in tokens.items()}


def _only_moves_data(task: ir.Configure) -> bool:
    """A chain that loops back never ends, and so it does more."""
    return task.bds[-1].successor is None and not any(
        bd.locking
        or bd.packet
        or bd.growth
        or bd.scratchpad_index is not None
        or (bd.successor is not None and bd.successor <= position)
        for position, bd in enumerate(task.bds)
    )
