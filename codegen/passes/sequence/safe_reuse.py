"""Safe reuse at run time: a descriptor is rewritten only when its tasks are proven finished.

A pool gives out proven ids first. A memcpy whose id may be in use draws from the pool instead.
Where no id is proven, or the id cannot change, the stream polls. What analysis proves safe on every
path costs nothing.
"""

from __future__ import annotations

from typing import cast

from codegen.analysis import reuse
from codegen.analysis.completion import BdKey
from codegen.analysis.events import queue_events
from codegen.analysis.named_ids import NamedIds
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Pool
from codegen.ir.queue import ReclaimBd
from codegen.passes.sequence.queue_guard import token_of


def hold_back_ids(tasked: ir.Sequence, placed: ir.Sequence, guarded: bool) -> ir.Sequence:
    """`placed` is `tasked` with its ids chosen. The result starts the same transfers in order."""
    computed = {
        op.channel.pool
        for op in traverse.walk(placed.body)
        if type(op) is ir.PlacedBd and op.bd.id is not None and type(op.id) is not int
    }
    has_static_ids = not placed.pools and ir.is_straight(placed)
    if has_static_ids and not computed:
        return placed
    protection = _Protection(placed, computed)
    if not has_static_ids:
        protection.plan(tasked, guarded)
    protected = placed.with_ops(traverse.rewrite(placed.body, protection.change).ops)
    protected.pools = protection.pools
    return _with_tracking(protected)


class _Protection:
    def __init__(self, placed: ir.Sequence, computed: set[Pool]) -> None:
        self.pools = dict(placed.pools)
        self._computed = computed
        """In these pools the user computes an id, so any descriptor may be in use."""
        self._contested = set(computed)
        """These pools may get an id back while it is in use."""
        self._polled: set[BdKey] = set()
        self._moved: set[BdKey] = set()
        self._drawn: ir.Value | None = None
        """The id of a moved memcpy, from its descriptor to its push."""
        self._channels: dict[Pool, dict[int, Channel]] = {}
        self._may_run_dry: set[Pool] = set()
        for op in traverse.walk(placed.body):
            if type(op) is ir.PoolPop and op.may_fail:
                self._may_run_dry.add(op.pool)
            for event in queue_events(op, placed.design):
                if event.kind is ir.QueueEvent.PUSH and not (channel := event.channel).is_trace:
                    self._channels.setdefault(channel.pool, {})[channel.control] = channel

    def plan(self, tasked: ir.Sequence, guarded: bool) -> None:
        tasks, named = Tasks(tasked), NamedIds(tasked)
        for free in reuse.unsafe_frees(tasked, tasks, guarded):
            self._contested.add(tasks[free.task].origin.channel.pool)
        memcpys: dict[BdKey, list[Channel]] = {}
        for op in traverse.walk(tasked.body):
            if type(op) is ir.PoolPush:
                self._contested.add(op.pool)
            elif type(op) is ir.Configure:
                pins = (bd.id for bd in op.bds if type(bd.id) is int)
                self._polled.update((op.channel.tile.address, id) for id in pins)
            elif type(op) is ir.Memcpy and (key := reuse.memcpy_key(op)):
                memcpys.setdefault(key, []).append(op.channel)

        unsafe = reuse.unsafe_memcpys(tasked, tasks, guarded)
        for key, (channel, *others) in memcpys.items():
            is_fixed = named.holds(channel.tile, key[1]) or channel.pool in self._computed
            is_static = key[1] in tasked.group.static_ids(channel.tile)
            is_fixed |= is_static and tasked.has_siblings
            is_unsafe = key in unsafe or is_static
            if is_fixed or any(user.is_trace for user in (channel, *others)):
                self._polled.add(key)
            elif is_unsafe and key not in self._polled:
                self._moved.add(key)
        staying = self._polled | (memcpys.keys() - self._moved)
        for key in sorted(self._moved):
            tile, pool = memcpys[key][0].tile, memcpys[key][0].pool
            self._contested.add(pool)
            static = tasked.group.static_ids(tile)
            self.pools[pool] = tuple(
                id
                for id in pool.ids
                if id in self.pools.get(pool, ())
                or (
                    named.is_spare(tile, id)
                    and id not in static
                    and (tile.address, id) not in staying
                )
            )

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
        if (tile.address, op.id) in self._polled or pool in self._computed:
            return [*self._reclaims(pool, op.id, op), op]
        return None

    def _pop(self, op: ir.PoolPop) -> list[ir.Op]:
        if channels := tuple(self._channels.get(op.pool, {}).values()):
            reclaims = self._reclaims(op.pool, op.result, op)
            return [ir.PreferProvenBd(op.pool, channels, op.loc), op, *reclaims]
        return [op]

    def _reclaims(self, pool: Pool, id: ir.Operand, op: ir.Op) -> list[ir.Op]:
        channels = self._channels.get(pool, {}).values()
        return [cast(ir.Op, ReclaimBd(channel, id, op.loc)) for channel in channels]


def _with_tracking(sequence: ir.Sequence) -> ir.Sequence:
    """Follows the queue of each channel that a `ReclaimBd` asks about."""
    ops: list[object] = list(traverse.walk(sequence.body))
    tracked = {op.channel.control for op in ops if type(op) is ReclaimBd}

    def change(op: ir.Op) -> list[ir.Op]:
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
