"""Removes the values that reading Python leaves unused: those of dead variables, above all."""

from __future__ import annotations

from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Operand, Value


def dce(body: ir.Block) -> ir.Block:
    """Any arithmetic can go, since the checks that it needs are ops of their own."""
    needs: dict[Value, tuple[Operand, ...]] = {}
    pending: list[Value] = []
    for op in traverse.walk(body):
        if type(op) is ir.Arith:
            needs[op.result] = op.args
        elif type(op) is ir.If:
            pending += traverse.values_in((op.condition,))
            needs.update(
                zip(op.results, zip(op.then.yields, op.otherwise.yields, strict=True), strict=True)
            )
        elif type(op) is ir.For:
            bounds = op.lower, op.upper, op.step
            pending += op.params[-1:] if ir.is_while(op) else traverse.values_in(bounds)
            needs.update(zip(op.params, zip(op.inits, op.body.yields, strict=True), strict=True))
            needs.update(zip(op.results, zip(op.params, strict=True), strict=True))
        else:
            pending += traverse.values_in(op)
    live: set[Value] = set()
    while pending:
        live.add(value := pending.pop())
        pending += traverse.values_in(needs.pop(value, ()))
    return _swept(body, live, [])


def _swept(block: ir.Block, live: set[Value], yields: list[int]) -> ir.Block:
    ops: list[ir.Op] = []
    for op in block.ops:
        if type(op) is ir.If:
            kept = [k for k, result in enumerate(op.results) if result in live]
            then, otherwise = (_swept(side, live, kept) for side in traverse.blocks(op))
            if kept or then.ops or otherwise.ops:
                results = tuple(op.results[k] for k in kept)
                ops.append(op._replace(then=then, otherwise=otherwise, results=results))
        elif type(op) is ir.For:
            kept = [k for k, param in enumerate(op.params) if param in live]
            ops.append(
                op._replace(
                    params=tuple(op.params[k] for k in kept),
                    inits=tuple(op.inits[k] for k in kept),
                    body=_swept(op.body, live, kept),
                    results=tuple(op.results[k] for k in kept),
                )
            )
        elif type(op) is not ir.Arith or op.result in live:
            ops.append(op)
    return ir.Block(tuple(ops), tuple(block.yields[k] for k in yields))
