"""Which pools have enough ids on every path, so that their pops need no check?"""

from __future__ import annotations

from math import inf

from codegen.ir import sequence as ir
from codegen.ir.design import Pool

_Use = dict[Pool, tuple[float, float]]
"""For each pool, the most ids that a block can leave out, and the most it can hold at once."""


def sufficient_pools(sequence: ir.Sequence) -> set[Pool]:
    use = _use(sequence.body)
    return {pool for pool, ids in sequence.pools.items() if use.get(pool, (0, 0))[1] <= len(ids)}


def _use(block: ir.Block) -> _Use:
    total: _Use = {}
    for op in block.ops:
        for pool, (net, peak) in _op_use(op).items():
            held, most = total.get(pool, (0, 0))
            total[pool] = held + net, max(most, held + peak)
    return total


def _op_use(op: ir.Op) -> _Use:
    if type(op) is ir.PoolPop:
        return {op.pool: (1, 1)}
    if type(op) is ir.PoolPush:
        return {op.pool: (-1, 0)}
    if type(op) is ir.For:
        body = _use(op.body).items()
        return {pool: (inf, inf) if net > 0 else (0, peak) for pool, (net, peak) in body}
    if type(op) is ir.If:
        then, otherwise = _use(op.then), _use(op.otherwise)
        sides = {p: (then.get(p, (0, 0)), otherwise.get(p, (0, 0))) for p in then | otherwise}
        return {pool: (max(a[0], b[0]), max(a[1], b[1])) for pool, (a, b) in sides.items()}
    return {}
