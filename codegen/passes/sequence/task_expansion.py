"""The ops that stand for a task or a memcpy once its descriptors are chosen."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.devices.tiles import MAX_REPEAT
from codegen.diag import Code
from codegen.ir import sequence as ir


def place_task(op: ir.Configure, ids: Sequence[ir.Operand]) -> list[ir.Op]:
    name, ops = op.result.name, list[ir.Op]()
    if type(op.repeat) is not int or not 0 <= op.repeat <= MAX_REPEAT:
        what = f"{op.result}: the repeat count"
        ops.append(ir.Require(op.repeat, 0, MAX_REPEAT, Code.REPEAT_RANGE, what, op.loc))
    for bd, id in zip(op.bds, ids, strict=True):
        next_id = bd.next_id if bd.successor is None else ids[bd.successor]
        ops.append(ir.PlacedBd(op.channel, bd, id, next_id, name, False, bd.loc))
    return ops


def place_memcpy(op: ir.Memcpy) -> list[ir.Op]:
    id, (ops, repeat) = op.bd.id, memcpy_repeat(op)
    assert id is not None
    write = ir.PlacedBd(op.channel, op.bd, id, None, "memcpy", True, op.loc)
    return [write, *ops, ir.Push(op.channel, id, repeat, int(op.token), op.loc)]


def memcpy_repeat(op: ir.Memcpy) -> tuple[list[ir.Op], ir.Operand]:
    """Gives the repeat count, after the ops that compute it."""
    runs = op.bd.sizes[3]
    if isinstance(runs, int):  # Lowering refuses the descriptor if this is out of range.
        return [], min(max(runs - 1, 0), MAX_REPEAT)
    repeat = ir.Value("memcpy_repeat", 64)
    return [ir.Arith(repeat, "subi", (runs, 1), 64, op.loc)], repeat
