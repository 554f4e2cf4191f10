"""Decides whether long constant loops stay loops.

With safe reuse they stay and draw their ids from pools, unless the sequence needs what only
unrolling gives. Without safe reuse the ids must be mlir-aie's, so they are unrolled.
"""

from __future__ import annotations

from functools import partial

from codegen.analysis import pool_rules
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds
from codegen.analysis.tasks import Tasks
from codegen.diag import Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import LocalBuffer
from codegen.passes.sequence.fold import fold, unrolled_ops
from codegen.support import limits


def fold_loops(sequence: ir.Sequence, report: Report, safe_reuse: bool) -> ir.Sequence:
    """Keeps the effects of the sequence, as `fold` does."""
    if safe_reuse:
        found = Report()
        folded = fold(sequence, found, keeps_loops=True)
        ops = [] if ir.is_straight(folded) else list(traverse.walk(folded.body))
        has_constant_loop = any(isinstance(op, ir.For) and _is_constant(op) for op in ops)
        is_constant = has_constant_loop and all(map(_is_constant, ops))
        if is_constant:
            folded = _with_frees(folded)
        if not has_constant_loop or _can_stay(folded, is_constant):
            report.add([*found.errors, *found.warnings])
            return folded
    return fold(sequence, report, keeps_loops=False)


def _is_constant(op: ir.Op) -> bool:
    """Whether the op, once loops are unrolled, would give the sequence no need of a pool."""
    if isinstance(op, ir.For | ir.If):
        return not any(value.varies for value in traverse.values_in(traverse.deciders(op)))
    return not isinstance(op, ir.PoolPop | ir.PoolPush | ir.TryAwait)


def _can_stay(sequence: ir.Sequence, is_constant: bool) -> bool:
    tasks, reserved = Tasks(sequence), ReservedIds(sequence)
    findings = pool_rules.check(sequence, tasks)
    if is_constant and not findings.errors:
        pools = reserved.pools(tasks)
        if scarce_pools(sequence.body, tasks, pools):
            return False
    if unrolled_ops(sequence) > limits.SEQUENCE_OPS:
        return True  # It is then held to the rules of a run-time loop.
    shaping = tuple(map(_shaping_operands, traverse.walk(sequence.body)))
    is_shaped_by_counter = not all(value.varies for value in traverse.values_in(shaping))
    # The rules for pools take every branch both ways, and unrolling would make them exact.
    return not (reserved.pins or is_shaped_by_counter or findings.errors or findings.doubtful_frees)


def _shaping_operands(op: ir.Op) -> tuple[object, ...]:
    """Later passes can split, guard or reserve only where these operands are plain numbers."""
    match op:
        case ir.Configure():
            return op.repeat, *((bd.sizes, bd.strides, bd.id) for bd in op.bds)
        case ir.Memcpy():
            return op.bd.sizes, op.bd.strides
        case ir.Start():
            return (op.repeat,)
        case ir.Push():
            return (op.id,)
        case ir.Register() | ir.BlockWrite() if not isinstance(op.place, LocalBuffer):
            return (op.address,)
        case ir.TakeTokens():
            return op
    return ()


def _with_frees(sequence: ir.Sequence) -> ir.Sequence:
    """Unrolled, an await would give its task's ids back. A pool takes them back only at a free."""
    tasks = Tasks(sequence)
    frees = (op for op in traverse.walk(sequence.body) if isinstance(op, ir.Free))
    freed = tasks.with_aliases({op.task for op in frees})

    def visit(block: ir.Block, params: tuple[ir.Value, ...]) -> ir.Block:
        local = {*params, *(value for op in block.ops for value in traverse.defined(op))}
        last_use = {value: op for op in block.ops for value in traverse.values_in(op)}
        ending = local.intersection(tasks, last_use).difference(freed, block.yields)
        ended = {id(last_use[value]) for value in ending}
        out: list[ir.Op] = []
        frees: list[ir.Op] = []
        for op in block.ops:
            # Tokens come in order, so only the last of several waits proves all their tasks.
            if not isinstance(op, ir.Await):
                out += frees
                frees = []
            elif id(op) in ended:
                frees.append(ir.Free(op.task, op.loc))
            inner = op.params if isinstance(op, ir.For) else ()
            out.append(traverse.map_blocks(op, partial(visit, params=inner)))
        return ir.Block((*out, *frees), block.yields)

    return sequence.with_ops(visit(sequence.body, ()).ops)
