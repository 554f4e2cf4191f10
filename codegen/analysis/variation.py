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
    """Sets `Value.varies` on all that a varying value reaches, around loops too."""
    reached: dict[Value, list[Value]] = {}
    for op in traverse.walk(body):
        for target, sources in _flows(op):
            for source in traverse.values_in(sources):
                reached.setdefault(source, []).append(target)
    pending = [source for source in reached if source.varies]
    while pending:
        for target in reached.pop(pending.pop(), ()):
            target.varies = True
            pending.append(target)


def _flows(op: ir.Op) -> Iterator[tuple[Value, tuple[Operand, ...]]]:
    if type(op) is ir.Arith:
        yield op.result, op.args
    elif type(op) is ir.If:
        for result, a, b in zip(op.results, op.then.yields, op.otherwise.yields, strict=True):
            yield result, (op.condition, a, b)
    elif type(op) is ir.For:
        yield op.counter, (op.lower, op.upper, op.step)
        for param, init, last in zip(op.params, op.inits, op.body.yields, strict=True):
            yield param, (op.counter, init, last)
        for result, param in zip(op.results, op.params, strict=True):
            yield result, (param,)
