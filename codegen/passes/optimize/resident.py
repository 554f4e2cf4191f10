"""Chooses descriptor ids so that those which are wanted again stay in their registers.

`shared_tasks` does the rewriting. This module finds how many ids of each pool it may keep: as many
as leave a proven id for every other task. So the stream never waits for a descriptor on account of
it, and cannot hang where the plain one does not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from codegen.analysis import reuse
from codegen.analysis.events import channel_at, raw_descriptors
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds, memcpy_key
from codegen.analysis.tasks import Tasks
from codegen.devices.registers import ChannelRegister, decode
from codegen.devices.tiles import Direction
from codegen.diag import Loc, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Design, Pool
from codegen.passes.optimize.shared_tasks import Sharing
from codegen.passes.sequence.allocate import allocate_bds
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.task_expansion import memcpy_repeat


def allocate_resident(sequence: ir.Sequence, report: Report, policy: ReusePolicy) -> ir.Sequence:
    """Needs and leaves what `allocate_bds` does, and gives the same diagnostics."""
    failures = report.failures
    plain = allocate_bds(sequence, report, policy)
    if report.failures > failures or sequence.design.has_control_flows is not False:
        return plain
    if not policy.is_safe:
        report.savings.obstacle("descriptors keep their ids, since reuse is trusted", sequence.loc)
        return plain
    budgets = {pool: len(pool.ids) - 1 for pool in _open_pools(sequence, plain, report)}
    while budgets:
        sharing = Sharing(_unpinned(sequence, budgets), budgets)
        if budgets.keys() - sharing.kept.keys():  # The other pools stay as they are.
            sharing.tell_obstacles(report.savings, budgets.keys() - sharing.kept.keys())
            budgets = {pool: budgets[pool] for pool in sharing.kept}
            continue
        shared, trial = sharing.result(), Report()
        placed = allocate_bds(shared, trial, policy)
        crowded = set(budgets) if trial.failures else _crowded(shared, placed, policy)
        if crowded.isdisjoint(budgets):
            sharing.tell_obstacles(report.savings, budgets)
            sharing.tell_savings(report.savings)
            return placed
        for pool in crowded.intersection(budgets):
            budgets[pool] = sharing.kept[pool] * 2 // 3
            if not budgets[pool]:
                del budgets[pool]
                why = "descriptors are written again, since unfinished tasks may need all ids"
                report.savings.obstacle(why, sequence.loc)
    return plain


def _open_pools(sequence: ir.Sequence, plain: ir.Sequence, report: Report) -> Iterator[Pool]:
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
            elif sequence.has_siblings and any(bd.id is not None for bd in _bds(op)):
                closed[pool] = "the device's other sequences may rely on that", op.loc
        elif type(op) is ir.PoolPop or type(op) is ir.PoolPush:
            closed[op.pool] = "the sequence computes ids", op.loc
        else:
            raw.update((bd.tile.address, bd.id) for bd in raw_descriptors(op, sequence.design))
    raw -= reserved.pins.keys() | reserved.memcpys.keys()
    for channel, loc in _ordering_polls(ops, plain):
        closed[channel.pool] = "the polls for them may also order data", loc
    for pool, user in users.items():
        tile = user.channel.tile
        if any(reserved.is_named(tile, id) and (tile.address, id) not in raw for id in pool.ids):
            closed[pool] = "a raw op or a link may refer to them", user.loc
        if pool in closed:
            why, loc = closed[pool]
            report.savings.obstacle(f"descriptors keep their ids, since {why}", loc)
        else:
            yield pool


def _bds(op: ir.Configure | ir.Memcpy) -> tuple[ir.Bd, ...]:
    return op.bds if isinstance(op, ir.Configure) else (op.bd,)


def _ordering_polls(ops: list[ir.Op], plain: ir.Sequence) -> Iterator[tuple[Channel, Loc]]:
    """Finds the polls of safe reuse that a sequence may rely on for more than a descriptor: those
    for a task that writes memory, or reads what the sequence writes."""
    transfers = [op for op in ops if isinstance(op, ir.Configure | ir.Memcpy)]
    outputs = (op for op in transfers if op.channel.direction is Direction.S2MM)
    written = {bd.view.buffer for op in outputs for bd in _bds(op)}
    has_raw_writes = any(isinstance(op, ir.Register | ir.BlockWrite) for op in ops)
    exposed = {
        op.channel
        for op in transfers
        if has_raw_writes or any(bd.view.buffer in written for bd in _bds(op))
    }
    for op in traverse.walk(plain.body):
        is_pinned = type(op) is ir.ReclaimBd and type(op.id) is int
        channel = (
            op.channel if type(op) is ir.ReclaimBd and is_pinned else _polled(op, plain.design)
        )
        if channel and channel in exposed:
            yield channel, op.loc


def _polled(op: ir.Op, design: Design) -> Channel | None:
    if type(op) is not ir.Register or not op.reclaims or type(op.address) is not int:
        return None
    register = decode(design.device, op.address)
    assert isinstance(register, ChannelRegister)
    return channel_at(design, op.address, register)


def _unpinned(sequence: ir.Sequence, pools: Container[Pool]) -> ir.Sequence:
    """Makes each transfer of these pools a task that may have any id."""

    def change(op: ir.Op) -> list[ir.Op] | None:
        if not isinstance(op, ir.Configure | ir.Memcpy) or op.channel.pool not in pools:
            return None
        if all(bd.id is None for bd in _bds(op)):
            return None
        bds = tuple(bd._replace(id=None) for bd in _bds(op))
        if isinstance(op, ir.Configure):
            return [op._replace(bds=bds)]
        task, (ops, repeat) = ir.Value("memcpy", 64), memcpy_repeat(op)
        task.is_task = True
        configure = ir.Configure(task, op.channel, bds, op.token, repeat, op.loc)
        return [*ops, configure, ir.Start(task, None, False, op.loc), ir.Free(task, op.loc)]

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)


def _crowded(tasked: ir.Sequence, placed: ir.Sequence, policy: ReusePolicy) -> set[Pool]:
    """Finds the pools in which a task may find no id that is proven free."""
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
    return scarce_pools(tasked.body, tasks, {pool: range(count) for pool, count in room.items()})
