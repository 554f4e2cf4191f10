"""Where may the optimiser choose other descriptor ids, and does its choice leave enough free?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from codegen.analysis import reuse
from codegen.analysis.events import polled_channel, raw_descriptors
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds, memcpy_key
from codegen.analysis.tasks import Tasks
from codegen.devices.tiles import Direction
from codegen.diag import Loc, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Design, Pool
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.task_expansion import memcpy_repeat


def open_pools(sequence: ir.Sequence, plain: ir.Sequence, report: Report) -> Iterator[Pool]:
    """Finds the pools in which nothing depends on the id that a task or a memcpy has."""
    reserved, ops = ReservedIds(sequence), list(traverse.walk(sequence.body))
    users: dict[Pool, ir.Configure | ir.Memcpy] = {}
    closed: dict[Pool, tuple[str, Loc]] = {}
    raw: set[tuple[int, int]] = set()
    for op in ops:
        if type(op) is ir.Configure or type(op) is ir.Memcpy:
            pool = op.channel.pool
            users.setdefault(pool, op)
            if op.channel.is_trace:
                closed[pool] = "a trace uses their tile", op.loc
            elif pool in reserved.computed or (type(op) is ir.Memcpy and not memcpy_key(op)):
                closed[pool] = "the sequence computes ids", op.loc
            elif sequence.has_siblings and any(bd.id is not None for bd in op.bds):
                closed[pool] = "the device's other sequences may rely on that", op.loc
        elif type(op) is ir.PoolPop or type(op) is ir.PoolPush:
            closed[op.pool] = "the sequence computes ids", op.loc
        else:
            raw.update((bd.tile.address, bd.id) for bd in raw_descriptors(op, sequence.design))
    raw -= reserved.pins.keys() | reserved.memcpys.keys()
    for channel, loc in _ordering_polls(ops, plain):
        closed[channel.pool] = "the polls for them may also order data", loc
    for pool, loc in _failing_pools(plain).items():
        closed.setdefault(pool, ("a call may run out of them, or free one twice", loc))
    for pool, user in users.items():
        tile = user.channel.tile
        if any(reserved.is_named(tile, id) and (tile.address, id) not in raw for id in pool.ids):
            closed[pool] = "a raw op or a link may refer to them", user.loc
        if pool in closed:
            why, loc = closed[pool]
            report.savings.obstacle(f"descriptors keep their ids, since {why}", loc)
        else:
            yield pool


def _failing_pools(placed: ir.Sequence) -> dict[Pool, Loc]:
    """Finds the pools that may give a status, which other pops and frees would lose."""
    return {
        op.pool: op.loc
        for op in (traverse.walk(placed.body) if placed.pools else ())
        if type(op) is ir.CheckBdTag or (type(op) is ir.PoolPop and op.may_fail)
    }


def _ordering_polls(ops: list[ir.Op], plain: ir.Sequence) -> Iterator[tuple[Channel, Loc]]:
    """Finds the polls of safe reuse that a sequence may rely on for more than a descriptor: those
    for a task that writes memory, or reads what the sequence writes."""
    transfers = [op for op in ops if isinstance(op, ir.Configure | ir.Memcpy)]
    outputs = (op for op in transfers if op.channel.direction is Direction.S2MM)
    written = {bd.view.buffer for op in outputs for bd in op.bds}
    has_raw_writes = any(isinstance(op, ir.Register | ir.BlockWrite) for op in ops)
    exposed = {
        op.channel
        for op in transfers
        if has_raw_writes or any(bd.view.buffer in written for bd in op.bds)
    }
    for op in traverse.walk(plain.body):
        is_pinned = type(op) is ir.ReclaimBd and type(op.id) is int
        channel = (
            op.channel if type(op) is ir.ReclaimBd and is_pinned else _polled(op, plain.design)
        )
        if channel and channel in exposed:
            yield channel, op.loc


def _polled(op: ir.Op, design: Design) -> Channel | None:
    return polled_channel(design, op.address) if type(op) is ir.Register and op.reclaims else None


def unpinned(sequence: ir.Sequence, pools: Container[Pool]) -> ir.Sequence:
    """Makes each transfer of these pools a task that may have any id."""

    def change(op: ir.Op) -> list[ir.Op] | None:
        if not isinstance(op, ir.Configure | ir.Memcpy) or op.channel.pool not in pools:
            return None
        if all(bd.id is None for bd in op.bds):
            return None
        bds = tuple(bd._replace(id=None) for bd in op.bds)
        if isinstance(op, ir.Configure):
            return [op._replace(bds=bds)]
        task, (ops, repeat) = ir.Value("memcpy", 64), memcpy_repeat(op)
        task.is_task = True
        if op.bd.split:  # Its `Rounds` gives the count.
            ops, repeat = [], 0
        configure = ir.Configure(task, op.channel, bds, op.token, repeat, op.loc)
        return [*ops, configure, ir.Start(task, None, False, op.loc), ir.Free(task, op.loc)]

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)


def short_of_spares(plain: ir.Sequence, placed: ir.Sequence) -> set[Pool]:
    """Finds the pools in which a split has fewer ids than it had, and so refuses more values."""
    before, after = (
        {op.bd.split: op for op in traverse.walk(own.body) if type(op) is ir.PlacedBd}
        for own in (plain, placed)
    )
    return {
        op.channel.pool
        for split, op in after.items()
        if split and op.bd.spare.length < before[split].bd.spare.length
    }


def crowded_pools(tasked: ir.Sequence, placed: ir.Sequence, policy: ReusePolicy) -> set[Pool]:
    """Finds the pools in which a task may find no id that is proven free, or a call may fail."""
    if not placed.pools:
        polled = (_polled(op, placed.design) for op in placed.body.ops)
        return {channel.pool for channel in polled if channel}
    tasks = Tasks(tasked)
    loops = (op for op in traverse.walk(tasked.body) if type(op) is ir.For)
    repeated = {id(op) for loop in loops for op in traverse.walk(loop.body)}
    unproven, longest = Counter[Channel](), Counter[Channel]()
    for free in reuse.unsafe_frees(tasked, tasks, policy.is_guarded):
        task = tasks[free.task].origin
        channel, count = task.channel, len(task.bds)
        unproven[channel] += count * (channel.depth + 1 if id(free) in repeated else 1)
        longest[channel] = max(longest[channel], count)
    room = {pool: len(ids) for pool, ids in placed.pools.items()}
    for channel, count in unproven.items():  # A queue that takes a push has let older tasks go.
        if channel.pool in room:
            room[channel.pool] -= min(count, longest[channel] * (channel.depth + 1))
    scarce = scarce_pools(tasked.body, tasks, {pool: range(count) for pool, count in room.items()})
    return scarce | _failing_pools(placed).keys()
