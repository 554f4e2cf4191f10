"""Safe reuse at run time: a descriptor is rewritten only when its tasks are proven finished.

A pool gives out proven ids first. A memcpy whose id may be in use draws from the pool instead.
Where no id is proven, or the id cannot change, the stream polls. What analysis proves safe on every
path costs nothing.
"""

from __future__ import annotations

from codegen.analysis import queue_depth, reuse
from codegen.analysis.completion import BdKey
from codegen.analysis.events import queue_events
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Pool
from codegen.passes.sequence.queue_guard import token_of

_FIRST_INEXACT = 3
"""This is the least number of pushes behind a task that no mask can count."""


def hold_back_ids(
    tasked: ir.Sequence, placed: ir.Sequence, reserved: ReservedIds, guarded: bool, is_static: bool
) -> ir.Sequence:
    """`placed` is `tasked` with its ids chosen. The result starts the same transfers in order.

    Ids that were chosen at compile time are safe already, unless computed ones are among them.
    """
    protection = _Protection(placed, reserved)
    if not is_static:
        protection.plan(tasked, placed, guarded)
    protected = placed.with_ops(traverse.rewrite(placed.body, protection.change).ops)
    return _with_tracking(protected.with_pools(protection.pools))


class _Protection:
    def __init__(self, placed: ir.Sequence, reserved: ReservedIds) -> None:
        self.pools = dict(placed.pools)
        self._reserved = reserved
        self._contested = set(reserved.computed)
        """These pools may get an id back while it is in use."""
        self._roomy: set[Pool] = set()
        """These pools always have an id that is proven free, so they need no poll."""
        self._closed = set(reserved.computed)
        """No memcpy may draw from these pools."""
        self._polled: set[BdKey] = set()
        """These ids stay as the user gave them, and are polled for."""
        self._moved: set[BdKey] = set()
        """The memcpys with these ids draw from the pool instead."""
        self._drawn: ir.Value | None = None
        """It is the id of a moved memcpy, from its descriptor to its push."""
        self._channels: dict[Pool, dict[int, Channel]] = {}
        self._may_run_dry: set[Pool] = set()
        for op in traverse.walk(placed.body):
            if type(op) is ir.PoolPop and op.may_fail:
                self._may_run_dry.add(op.pool)
            elif type(op) is ir.Push and op.repeat_word is not None:
                self._closed.add(op.channel.pool)  # Its ids are all multiples of 4.
            for event in queue_events(op, placed.design):
                if event.kind is ir.QueueEvent.PUSH and not (channel := event.channel).is_trace:
                    self._channels.setdefault(channel.pool, {})[channel.control] = channel

    def plan(self, tasked: ir.Sequence, placed: ir.Sequence, guarded: bool) -> None:
        tasks, reserved = Tasks(tasked), self._reserved
        longest: dict[Channel, int] = {}
        """A task of the channel may give this many ids back while it is using them."""
        for free in reuse.unsafe_frees(tasked, tasks, guarded):
            task = tasks[free.task].origin
            longest[task.channel] = max(longest.get(task.channel, 0), len(task.bds))
        ops = traverse.walk(tasked.body)
        by_hand = {op.pool for op in ops if isinstance(op, ir.PoolPush)}
        self._polled.update(reserved.pins)

        unsafe = reuse.unsafe_memcpys(tasked, tasks, reserved, guarded)
        for key, channels in reserved.memcpys.items():
            tile, pool, id = channels[0].tile, channels[0].pool, key[1]
            is_static = id not in reserved.usable(tile, pool)
            if (
                reserved.is_named(tile, id)
                or pool in self._closed
                or (is_static and tasked.has_siblings)
                or any(channel.is_trace for channel in channels)
            ):
                self._polled.add(key)
            elif (key in unsafe or is_static) and key not in self._polled:
                self._moved.add(key)
        staying = self._polled | (reserved.memcpys.keys() - self._moved)
        for channel in (reserved.memcpys[key][0] for key in sorted(self._moved)):
            tile, pool = channel.tile, channel.pool
            spare = (id for id in reserved.usable(tile, pool) if reserved.is_spare(tile, id))
            gained = (id for id in spare if (tile.address, id) not in staying)
            self.pools[pool] = tuple(sorted({*self.pools.get(pool, ()), *gained}))
        for channel in (channel for key in self._moved for channel in reserved.memcpys[key]):
            longest.setdefault(channel, 1)
        self._contested |= by_hand | {channel.pool for channel in longest}
        self._roomy = self._roomy_pools(placed, tasks, longest) - by_hand - reserved.computed

    def _roomy_pools(
        self, placed: ir.Sequence, tasks: Tasks, longest: dict[Channel, int]
    ) -> set[Pool]:
        """A channel that has taken a push has one task that runs, and a queue of others."""
        room = {pool: len(ids) for pool, ids in self.pools.items()}
        for pool in {self._reserved.memcpys[key][0].pool for key in self._moved}:
            room[pool] -= 1  # The memcpy's own pop is not yet among the ops.
        for channel, ids in longest.items():
            room[channel.pool] = room.get(channel.pool, 0) - ids * (channel.depth + 1)
        scarce = scarce_pools(placed.body, tasks, {pool: range(n) for pool, n in room.items()})
        return {
            pool
            for pool, ids in self.pools.items()
            if pool not in scarce and room[pool] >= 0 and not self._has_named_id(pool, ids)
        }

    def _has_named_id(self, pool: Pool, ids: tuple[int, ...]) -> bool:
        """A raw push may run such an id on any channel."""
        tiles = {channel.tile for channel in self._channels.get(pool, {}).values()}
        return any(self._reserved.is_named(tile, id) for tile in tiles for id in ids)

    def change(self, op: ir.Op) -> list[ir.Op] | None:
        if type(op) is ir.PoolPop and op.pool in self._contested:
            return self._pop(op)
        if type(op) is ir.Push and (id := self._drawn):
            self._drawn = None
            return [op._replace(id=id), ir.PoolPush(op.channel.tile, op.channel.pool, id, op.loc)]
        if type(op) is not ir.PlacedBd or op.bd.id is None:
            return None
        tile, pool = op.channel.tile, op.channel.pool
        if (tile.address, op.id) in self._moved:
            id = self._drawn = ir.Value("memcpy_bd", 32, pool.ids)
            pop = ir.PoolPop(id, tile, pool, "dma_memcpy_nd", op.loc, pool in self._may_run_dry)
            return [*self._pop(pop), op._replace(id=id)]
        if (tile.address, op.id) in self._polled or pool in self._reserved.computed:
            return [*self._reclaims(pool, op.id, op), op]
        return None

    def _pop(self, op: ir.PoolPop) -> list[ir.Op]:
        if channels := tuple(self._channels.get(op.pool, {}).values()):
            reclaims = [] if op.pool in self._roomy else self._reclaims(op.pool, op.result, op)
            return [ir.PreferProvenBd(op.pool, channels, op.loc), op, *reclaims]
        return [op]

    def _reclaims(self, pool: Pool, id: ir.Operand, op: ir.Op) -> list[ir.Op]:
        channels = self._channels.get(pool, {}).values()
        return [ir.ReclaimBd(channel, id, op.loc) for channel in channels]


def _with_tracking(sequence: ir.Sequence) -> ir.Sequence:
    """Follows the queue of each channel that a pop or a `ReclaimBd` asks about."""
    ops = list(traverse.walk(sequence.body))
    polled = {op.channel.control for op in ops if type(op) is ir.ReclaimBd}
    sharers = (op.channels for op in ops if type(op) is ir.PreferProvenBd)
    tracked = polled | {channel.control for channels in sharers for channel in channels}
    long = queue_depth.channels_with(sequence, _FIRST_INEXACT + 1, polled) if polled else set()

    def change(op: ir.Op) -> list[ir.Op]:
        if type(op) is ir.ReclaimBd:
            return [op._replace(may_be_late=op.channel.control in long)]
        after: list[ir.Op] = []
        for event in queue_events(op, sequence.design):
            if event.channel.control in tracked:
                ids = op.rest if type(op) is ir.Push else ()
                first = event.bd
                if first is not None and (
                    type(first) is not int or first in event.channel.pool.ids
                ):
                    ids = (first, *ids)
                token = token_of(op, event, after)
                after.append(ir.TrackInFlight(event.channel, event.kind, token, ids, op.loc))
        return [op, *after]

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops) if tracked else sequence
