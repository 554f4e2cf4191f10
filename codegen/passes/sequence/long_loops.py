"""Lets a constant sequence keep a loop that is too long to unroll.

Unrolled, an await would give its task's ids back, and a pool takes them back only at a free.
So tasks that are awaited and never freed get a free, and the loop is kept only if that is safe
and the pools cannot run dry.
"""

from __future__ import annotations

from functools import partial

from codegen.analysis import reuse
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse


def has_constant_loop(sequence: ir.Sequence) -> bool:
    return not ir.is_straight(sequence) and any(
        type(op) is ir.For and not any(value.varies for value in traverse.values_in(op[1:4]))
        for op in traverse.walk(sequence.body)
    )


def is_constant_flow(sequence: ir.Sequence) -> bool:
    """Whether there is control flow, and unrolling would remove all of it."""
    if ir.is_straight(sequence):
        return False
    for op in traverse.walk(sequence.body):
        deciders = op[1:4] if type(op) is ir.For else op[:1] if type(op) is ir.If else ()
        if type(op) is ir.PoolPop or any(value.varies for value in traverse.values_in(deciders)):
            return False
    return True


def free_awaited(sequence: ir.Sequence) -> ir.Sequence | None:
    """The sequence with those frees, or None if one would come before its task has finished."""
    tasks = Tasks(sequence)
    ops = list(traverse.walk(sequence.body))
    uses = [op for op in ops if type(op) is ir.Start or type(op) is ir.Await or type(op) is ir.Free]
    if tasks.mismatches() or any(op.task not in tasks for op in uses):
        return None
    freed = _with_aliases({op.task for op in uses if type(op) is ir.Free}, tasks)
    added: set[int] = set()

    def visit(block: ir.Block, params: tuple[ir.Value, ...]) -> ir.Block:
        local = {*params, *(value for op in block.ops for value in traverse.defined(op))}
        local.difference_update(block.yields)
        last_use: dict[ir.Operand, int] = {
            value: k
            for k, op in enumerate(block.ops)
            for value in traverse.values_in(op)
            if value in local
        }
        out: list[ir.Op] = []
        frees: list[ir.Free] = []
        for k, op in enumerate(block.ops):
            if type(op) is not ir.Await:  # Tokens come in order, whichever task a wait names.
                out += frees
                frees = []
            inner = op.params if type(op) is ir.For else ()
            out.append(traverse.map_blocks(op, partial(visit, params=inner)))
            if type(op) is ir.Await and op.task not in freed and last_use.get(op.task) == k:
                frees.append(ir.Free(op.task, op.loc))
                added.add(id(frees[-1]))
        return ir.Block((*out, *frees), block.yields)

    result = sequence.with_ops(visit(sequence.body, ()).ops)
    unsafe = reuse.unsafe_frees(result, Tasks(result), guarded=False) if added else []
    return None if any(id(op) in added for op in unsafe) else result


def cannot_fail(placed: ir.Sequence) -> bool:
    """Whether the pools of a placed sequence are sure to serve every task."""
    may_run_dry = any(type(op) is ir.PoolPop and op.may_fail for op in traverse.walk(placed.body))
    return not may_run_dry and not may_free_twice(placed)


def may_free_twice(placed: ir.Sequence) -> bool:
    return any(
        type(op) is ir.CheckBdTag and op.generation != ir.BY_HAND
        for op in traverse.walk(placed.body)
    )


def _with_aliases(values: set[ir.Operand], tasks: Tasks) -> set[ir.Operand]:
    groups: dict[ir.Operand, list[tuple[ir.Operand, ...]]] = {}
    for phi in tasks.phis:
        group = (*phi.values, phi.first, phi.second)
        for value in group:
            groups.setdefault(value, []).append(group)
    pending = list(values)
    while pending:
        new = {value for group in groups.pop(pending.pop(), ()) for value in group} - values
        values |= new
        pending += new
    return values
