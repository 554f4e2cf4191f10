"""Which values can an operand have where it stands, given the checks and branches before it?"""

from __future__ import annotations

from collections.abc import Iterator

from codegen.diag import CodegenError
from codegen.ir import arith, traverse
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.expr import Int, Node, Var

_DEPTH = 3
"""A check reaches the values that were computed from its subject before it, in so many steps."""


class OperandRanges:
    """Needs a folded sequence. `get` answers for the op that `walk` has just given."""

    def __init__(self, sequence: ir.Sequence) -> None:
        self._sequence = sequence
        self._facts = Checker(sequence.loc)
        self._values: dict[ir.Value, Int] = {}
        self._ops: dict[ir.Value, ir.Arith] = {}
        self._definitions: dict[Int, Int] = {}

    def walk(self) -> Iterator[ir.Op]:
        return self._block(self._sequence.body)

    def get(self, operand: ir.Operand, depth: int = _DEPTH) -> Int:
        if isinstance(operand, int):
            return operand
        if operand not in self._values:
            bounds = operand.bounds
            ends = (bounds[0], bounds[-1]) if bounds else arith.type_range(operand.bits)
            self._values[operand] = Var(operand.name, *ends)
        value = self._values[operand]
        if depth and (op := self._ops.get(operand)) and x.bare(value) in self._definitions:
            again = self._apply(op, depth - 1)  # More may be known of its arguments by now.
            if again is not None:
                self._facts.assume(value, x.low(again), x.high(again))
        return self._facts.recall(value)

    def require_positive(self, operand: ir.Operand) -> None:
        """Notes that the present op fails otherwise."""
        self._narrow(self.get(operand), 1, x.INT64_MAX)

    def is_one_below(self, low: ir.Operand, high: ir.Operand) -> bool:
        value, wanted = x.bare(self.get(low)), self.get(high) - 1
        return bool(self._definitions.get(value, value) == wanted)

    def _block(self, block: ir.Block, holds: Int = 1) -> Iterator[ir.Op]:
        with self._facts.nested():
            self._assume(holds)
            for op in block.ops:
                yield op
                if type(op) is ir.Arith:
                    self._arith(op)
                elif type(op) is ir.Require:
                    self._narrow(self.get(op.value), op.low, op.high, op.divisor)
                elif type(op) is ir.Assert:
                    self._assume(self.get(op.holds))
                elif type(op) is ir.If:
                    condition = self.get(op.condition)
                    for side, test in zip(
                        traverse.blocks(op), (condition, x.negate(condition)), strict=True
                    ):
                        yield from self._block(side, test)
                elif type(op) is ir.For:
                    first, last = x.low(self.get(op.lower)), x.high(self.get(op.upper)) - 1
                    if not op.unsigned and first <= last:
                        self._values[op.counter] = Var(op.counter.name, first, last)
                    yield from self._block(op.body)

    def _apply(self, op: ir.Arith, depth: int) -> Int | None:
        args = tuple(self.get(arg, depth) for arg in op.args)
        try:
            return arith.apply(op.operator, args, op.bits, op.result.bits, self._facts)
        except CodegenError:  # Lowering reports it.
            return None

    def _arith(self, op: ir.Arith) -> None:
        result, value = op.result, self._apply(op, 0)
        if value is None:
            return
        self._ops[result] = op
        self._values[result] = named = self._facts.let(result.name, value)
        if x.bare(named) is not x.bare(value):
            self._definitions[x.bare(named)] = x.bare(value)
        if result.bounds:
            self._narrow(named, result.bounds[0], result.bounds[-1])

    def _assume(self, condition: Int) -> None:
        pending, seen = [(condition, True)], set[tuple[Int, bool]]()
        while pending:
            seen.add(item := pending.pop())
            test, is_true = self._definitions.get(x.bare(item[0]), item[0]), item[1]
            if type(test) is not Node:
                continue
            if test.op in ("!", "&&" if is_true else "||"):
                pending += {(arg, is_true != (test.op == "!")) for arg in test.args} - seen
            elif test.op in x.COMPARISONS:
                holds = test if is_true else x.negate(test)
                assert type(holds) is Node
                self._compare(holds.op, *holds.args)

    def _compare(self, op: str, a: Int, b: Int) -> None:
        gap = int(op in ("<", ">"))
        orders = {"<": [(a, b)], ">": [(b, a)], "=": [(a, b), (b, a)], "!": []}
        for less, more in orders[op[0]]:
            self._narrow(less, x.low(less), x.high(more) - gap)
            self._narrow(more, x.low(less) + gap, x.high(more))

    def _narrow(self, value: Int, least: int, most: int, multiple: int = 1) -> None:
        if type(value) is Node and value.op == "unsigned" and most <= x.high(value.args[0]):
            value = value.args[0]  # Only a negative one would become larger.
        self._facts.assume(value, least, most, multiple)
        source = self._definitions.get(x.bare(value))
        if least > 0 and type(source) is Node and source.op in ("*", "/"):
            part, scale = source.args
            if x.low(scale) > 0:  # A positive product or quotient has a positive operand.
                self._facts.assume(part, 1, x.high(part))
