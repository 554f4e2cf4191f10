"""Stops loops and branches from passing on tasks that all have the same descriptors.

A pipelined loop carries a task only to await or free it later. Without that, the tasks can share.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import TypeVar

from codegen.analysis.same_values import SameValues
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool

_Item = TypeVar("_Item")


def without_carried_tasks(sequence: ir.Sequence, pools: Container[Pool]) -> ir.Sequence:
    """Needs safe reuse, since it frees each such task as soon as it has started."""
    tasks = Tasks(sequence)
    if not tasks.phis:
        return sequence
    values, starts, gone = SameValues(sequence), Counter[ir.Operand](), set[ir.Operand]()
    _count_starts(sequence.body, starts)
    for names in _families(tasks):
        origins = {tasks[name].origin for name in names}
        if (
            len({(values.content(op), op.token) for op in origins}) == 1
            and all(op.channel.pool in pools for op in origins)
            and all(starts[name] == (tasks[name].origin.result is name) for name in names)
        ):
            gone |= names

    def kept(items: tuple[_Item, ...], results: tuple[ir.Value, ...]) -> tuple[_Item, ...]:
        return tuple(item for item, own in zip(items, results, strict=True) if own not in gone)

    def block(body: ir.Block, results: tuple[ir.Value, ...]) -> ir.Block:
        return ir.Block(
            tuple(new for op in body.ops for new in change(op)), kept(body.yields, results)
        )

    def change(op: ir.Op) -> list[ir.Op]:
        match op:
            case ir.For(results=old):
                op = op._replace(params=kept(op.params, old), inits=kept(op.inits, old))
                return [op._replace(body=block(op.body, old), results=kept(old, old))]
            case ir.If(results=old):
                then, otherwise = block(op.then, old), block(op.otherwise, old)
                return [op._replace(then=then, otherwise=otherwise, results=kept(old, old))]
            case ir.Start() if op.task in gone:
                return [op, ir.Free(op.task, op.loc)]
            case ir.Await() if op.task in gone:
                return [ir.Wait(tasks[op.task].origin.channel, op.loc)]
            case ir.Free() if op.task in gone:
                return []
        return [op]

    return sequence.with_ops(block(sequence.body, ()).ops)


def _count_starts(block: ir.Block, starts: Counter[ir.Operand]) -> None:
    """A task counts 1 only if it is started just once, in the block that configures it."""
    own = {op.result for op in block.ops if type(op) is ir.Configure}
    for op in block.ops:
        if type(op) is ir.Start or type(op) is ir.TryAwait:
            starts[op.task] += 1 if type(op) is ir.Start and op.task in own else 2
        for inner in traverse.blocks(op):
            _count_starts(inner, starts)


def _families(tasks: Tasks) -> list[set[ir.Operand]]:
    """Groups the names of tasks that meet in a loop or a branch."""
    family: dict[ir.Operand, set[ir.Operand]] = {}
    for phi in tasks.phis:
        names = (*phi.values, phi.first, phi.second)
        if all(name in tasks for name in names):
            *smaller, largest = sorted((family.setdefault(k, {k}) for k in names), key=len)
            for other in (other for other in smaller if other is not largest):
                largest |= other
                family.update(dict.fromkeys(other, largest))
    return list({id(names): names for names in family.values()}.values())
