"""Which values of a folded sequence can differ from one call to the next?"""

from __future__ import annotations

from collections.abc import Iterator

from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Operand, Value


def inputs(loop: ir.For) -> list[Value]:
    """The values that a loop takes from outside."""
    own: set[Value] = set()
    for op in traverse.walk(ir.Block((loop,))):
        own.update(traverse.defined(op))
        if type(op) is ir.For:
            own.update((op.counter, *op.params))
    return [value for value in dict.fromkeys(traverse.values_in(loop)) if value not in own]


def spread(body: ir.Block) -> None:
    """Completes the new values of a sequence that is being folded.

    Only now is it known what comes round a loop: a value that varies, or a task.
    """
    data: dict[Value, list[Value]] = {}
    phis: dict[Value, list[Value]] = {}
    for op in traverse.walk(body):
        for target, sources, deciders in _flows(op):
            for source in traverse.values_in((*sources, *deciders)):
                data.setdefault(source, []).append(target)
            for source in traverse.values_in(sources):
                phis.setdefault(source, []).append(target)
    for value in _reached(data, [value for value in data if value.varies]):
        value.varies = True
    for value in _reached(phis, [value for value in phis if value.is_task]):
        value.is_task = True


def _reached(edges: dict[Value, list[Value]], pending: list[Value]) -> Iterator[Value]:
    while pending:
        targets = edges.pop(pending.pop(), [])
        pending += targets
        yield from targets


def _flows(op: ir.Op) -> Iterator[tuple[Value, tuple[Operand, ...], tuple[Operand, ...]]]:
    """Gives each value of an op, the values that it may be, and others that it depends on."""
    match op:
        case ir.Arith():
            yield op.result, (), op.args
        case ir.If():
            for result, *sides in zip(op.results, op.then.yields, op.otherwise.yields, strict=True):
                yield result, tuple(sides), (op.condition,)
        case ir.For():
            yield op.counter, (), traverse.deciders(op)
            for param, init, last in zip(op.params, op.inits, op.body.yields, strict=True):
                yield param, (init, last), (op.counter,)
            for result, param in zip(op.results, op.params, strict=True):
                yield result, (param,), ()
