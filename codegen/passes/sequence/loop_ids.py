"""Holds the pools of a constant sequence that keeps loops against the compile-time allocator.

The two may choose different ids. That matters only for a pin, which may meet an id in use, and
for a task that is freed before it is proven finished: the pool must not rewrite its descriptors
before a wait that the allocator would have let pass first.
"""

from __future__ import annotations

from codegen.analysis import reuse
from codegen.analysis.completion import NEVER, BdKey, Completion
from codegen.analysis.events import queue_events
from codegen.analysis.tasks import Tasks, draws_ids
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool
from codegen.ir.sequence import Operand
from codegen.passes.sequence.allocate_static import allocate_bds_static
from codegen.passes.sequence.fold import Keep, fold, unrolled_ops
from codegen.support import limits

_SAMPLE_TRIPS = (100, 24, 6)
"""Iterations in which the ids of a loop settle. Nested loops get fewer, to stay within:"""
_SAMPLE_OPS = 50_000

_Ids = dict[Operand, list[Operand]]
_Pools = dict[Pool, tuple[int, ...]]


def ids_agree(sequence: ir.Sequence, pools: _Pools, report: Report, guarded: bool) -> bool:
    """Needs constant flow, and pools that cannot fail. Reports a pin that meets an id in use."""
    bds = [bd for op in traverse.walk(sequence.body) if type(op) is ir.Configure for bd in op.bds]
    matters = any(bd.id is not None for bd in bds) or bool(
        reuse.unsafe_frees(sequence, Tasks(sequence), guarded=False)
    )
    trips = next((n for n in _SAMPLE_TRIPS if unrolled_ops(sequence, n) <= _SAMPLE_OPS), None)
    if counts_ids(sequence) or not _is_regular(sequence):
        trips = None if matters else trips and _SAMPLE_TRIPS[-1]
    if trips is None and (not matters or unrolled_ops(sequence) > limits.SEQUENCE_OPS):
        return not matters
    found = Report()
    try:
        sample = fold(sequence, found, Keep.NONE, trips)
    except CodegenError:
        return not matters
    if not ir.is_straight(sample):
        return False
    placed = allocate_bds_static(sample, found, guarded, warn_unsafe_reuse=False)
    # A sample's count of tokens is not the sequence's.
    errors = [error for error in found.errors if error.code != Code.MISSING_TOKEN]
    report.add(error for error in errors if error.code == Code.ID_IN_USE)
    if errors or not matters:
        return not errors
    drawn = _rewrites(sample, _pool_ids(sample, pools))
    assigned = _rewrites(sample, _static_ids(sample, placed))
    return _none_too_early(sample, drawn, assigned, guarded)


def counts_ids(sequence: ir.Sequence) -> bool:
    """Whether a constant loop computes ids. Unrolled, they are pins, which a pool leaves out."""
    tasks = (op for op in traverse.walk(sequence.body) if type(op) is ir.Configure)
    return any(type(bd.id) is ir.Value and not bd.id.varies for op in tasks for bd in op.bds)


def _is_regular(sequence: ir.Sequence) -> bool:
    """Whether all iterations of each loop do the same with tasks and queues."""
    for op in traverse.walk(sequence.body):
        if type(op) is ir.If or (type(op) is ir.For and any(traverse.values_in(op[1:4]))):
            if any(result.is_task for result in op.results):
                return False
            for inner in traverse.walk(ir.Block((op,))):
                if isinstance(inner, ir.TaskOp | ir.Sync) or queue_events(inner, sequence.design):
                    return False
    return True


def _static_ids(sample: ir.Sequence, placed: ir.Sequence) -> _Ids:
    ids = (op.id for op in placed.body.ops if type(op) is ir.PlacedBd and not op.is_memcpy)
    tasks = (op for op in sample.body.ops if type(op) is ir.Configure)
    return {task.result: [next(ids) for _ in task.bds] for task in tasks}


def _pool_ids(sample: ir.Sequence, pools: _Pools) -> _Ids:
    stacks: dict[Pool, list[Operand]] = {pool: [*reversed(ids)] for pool, ids in pools.items()}
    homes: dict[Operand, list[Operand]] = {}
    ids: _Ids = {}
    for op in sample.body.ops:
        if type(op) is ir.Configure and draws_ids(op):
            stack = homes[op.result] = stacks[op.channel.pool]
            ids[op.result] = [stack.pop() for _ in op.bds]
        elif type(op) is ir.Free and op.task in homes:
            homes[op.task] += ids[op.task]
    return ids


def _rewrites(sample: ir.Sequence, ids: _Ids) -> dict[Operand, int]:
    """For each task, when another first takes one of its descriptors."""
    holders: dict[BdKey, Operand] = {}
    times: dict[Operand, int] = {}
    for now, op in enumerate(sample.body.ops):
        if type(op) is ir.Configure:
            for key in (
                (op.channel.tile.address, id) for id in ids.get(op.result, ()) if type(id) is int
            ):
                if key in holders:
                    times.setdefault(holders[key], now)
                holders[key] = op.result
    return times


def _none_too_early(
    sample: ir.Sequence, drawn: dict[Operand, int], assigned: dict[Operand, int], guarded: bool
) -> bool:
    finished = Completion(sample, guarded).finished
    proven: dict[Operand, int] = {}
    waits_before: list[int] = []
    waits = 0
    for now, op in enumerate(sample.body.ops):
        waits_before.append(waits)
        is_poll = type(op) is ir.Register and op.access is ir.Access.POLL
        waits += is_poll or isinstance(op, ir.Await | ir.Wait | ir.Sync)
        if type(op) is ir.Start:
            proven[op.task] = finished.get(now, NEVER)
    return all(
        proven.get(task, now) <= now
        or (task in assigned and waits_before[assigned[task]] <= waits_before[now])
        for task, now in drawn.items()
    )
