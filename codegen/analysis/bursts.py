"""How many descriptors of a pool may the sequence use in one burst, with no wait in between?

The tasks of a burst may all need its last one, as inputs need the task that drains their output.
"""

from __future__ import annotations

from functools import reduce
from math import inf
from typing import NamedTuple

from codegen.ir import sequence as ir
from codegen.ir.design import Pool


class _Counts(NamedTuple):
    """The most descriptors on a wait-free stretch of some ops."""

    through: float | None
    """This stretch is all of them. It is None if every path has a wait."""
    head: float
    tail: float
    anywhere: float


_NOTHING = _Counts(0, 0, 0, 0)
_WAIT = _Counts(None, 0, 0, 0)
_ENDLESS = _Counts(inf, inf, inf, inf)


def longest_burst(sequence: ir.Sequence, pool: Pool) -> float:
    """Needs tasks. Gives infinity if a loop adds to a burst in trips that have no wait."""
    return _of_block(sequence.body, pool).anywhere


def _of_block(block: ir.Block, pool: Pool) -> _Counts:
    return reduce(_in_turn, (_of_op(op, pool) for op in block.ops), _NOTHING)


def _of_op(op: ir.Op, pool: Pool) -> _Counts:
    match op:
        case ir.Configure() | ir.Memcpy() if op.channel.pool == pool:
            count = len(op.bds)
            return _Counts(count, count, count, count)
        case ir.Await() | ir.Wait() | ir.TakeTokens():
            return _WAIT
        case ir.If():
            return _either(_of_block(op.then, pool), _of_block(op.otherwise, pool))
        case ir.For():
            trip = _of_block(op.body, pool)
            return _ENDLESS if trip.through else _either(_NOTHING, _in_turn(trip, trip))
    return _NOTHING


def _in_turn(a: _Counts, b: _Counts) -> _Counts:
    return _Counts(
        None if a.through is None or b.through is None else a.through + b.through,
        a.head if a.through is None else max(a.head, a.through + b.head),
        b.tail if b.through is None else max(b.tail, a.tail + b.through),
        max(a.anywhere, b.anywhere, a.tail + b.head),
    )


def _either(a: _Counts, b: _Counts) -> _Counts:
    through = max((n for n in (a.through, b.through) if n is not None), default=None)
    return _Counts(through, max(a.head, b.head), max(a.tail, b.tail), max(a.anywhere, b.anywhere))
