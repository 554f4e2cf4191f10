"""Which pools may run dry? A pop from any other needs no check."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from math import inf
from typing import NamedTuple

from codegen.analysis.tasks import Tasks, draws_ids
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Pool


class _Use(NamedTuple):
    """What a piece of the sequence can do to one pool."""

    kept: float = 0
    """It leaves at most this many more ids out."""
    peak: float = 0
    """It holds at most this many more at one time."""


def scarce_pools(body: ir.Block, tasks: Tasks, pools: Mapping[Pool, Sized]) -> set[Pool]:
    return {pool for pool, use in _of_block(body, tasks).items() if use.peak > len(pools[pool])}


def dry_pop(program: c.Program) -> int | None:
    """The index in the program's body of a pop that no call can get past."""
    free = {pool: len(ids) for pool, ids in program.pools.items()}
    for index, s in enumerate(program.body if free else ()):
        if type(s) is c.Release:
            free[s.pool] += 1
        elif type(s) is c.Pop:
            if not free[s.pool]:
                return index
            free[s.pool] -= 1
        elif c.bodies(s) and any(isinstance(k, c.Pop | c.Release) for k in c.walk((s,))):
            break
    return None


def _of_block(block: ir.Block, tasks: Tasks) -> dict[Pool, _Use]:
    total: dict[Pool, _Use] = {}
    for op in block.ops:
        for pool, use in _of_op(op, tasks).items():
            before = total.get(pool, _Use())
            total[pool] = _Use(before.kept + use.kept, max(before.peak, before.kept + use.peak))
    return total


def _of_op(op: ir.Op, tasks: Tasks) -> dict[Pool, _Use]:
    match op:
        case ir.Configure() if draws_ids(op):
            return {op.channel.pool: _Use(len(op.bds), len(op.bds))}
        case ir.Free() if draws_ids(task := tasks[op.task].origin):
            return {task.channel.pool: _Use(-len(task.bds))}
        case ir.PoolPop():
            return {op.pool: _Use(1, 1)}
        case ir.PoolPush():
            return {op.pool: _Use(-1)}
        case ir.For():
            uses = _of_block(op.body, tasks).items()
            return {p: _Use(inf, inf) if use.kept > 0 else _Use(0, use.peak) for p, use in uses}
        case ir.If():
            then, otherwise = _of_block(op.then, tasks), _of_block(op.otherwise, tasks)
            sides = {p: (then.get(p, _Use()), otherwise.get(p, _Use())) for p in then | otherwise}
            return {
                p: _Use(max(a.kept, b.kept), max(a.peak, b.peak)) for p, (a, b) in sides.items()
            }
    return {}
