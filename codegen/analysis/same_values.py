"""Which run-time values are sure to be equal, since they are computed alike?"""

from __future__ import annotations

from collections.abc import Hashable

from codegen.ir import sequence as ir
from codegen.ir import traverse

_SMALL_BITS = 16


class SameValues:
    def __init__(self, sequence: ir.Sequence) -> None:
        self._nowhere = sequence.loc
        self._first: dict[ir.Value, ir.Operand] = {}
        """It maps a value to the first that is computed alike, which need not be in scope."""
        self._sums: dict[ir.Operand, tuple[ir.Operand, int]] = {}
        """The low bits of each key are those of an operand plus a constant."""
        seen: dict[Hashable, ir.Value] = {}
        for op in traverse.walk(sequence.body):
            if type(op) is ir.Arith:
                args = tuple(map(self._operand, op.args))
                first = seen.setdefault((op.operator, args, op.bits, op.result.bits), op.result)
                self._first[op.result] = first
                if min(op.bits, op.result.bits) >= _SMALL_BITS:
                    self._note_sum(first, op.operator, args)

    def content(self, task: ir.Configure) -> Hashable:
        """Two tasks give equal results only if their channels and descriptors are equal."""
        bds = tuple(bd._replace(loc=self._nowhere) for bd in task.bds)
        return task.channel, traverse.substitute(bds, self._first, {}) if self._first else bds

    def small_difference(self, a: ir.Operand, b: ir.Operand) -> int | None:
        """Gives `a - b` where that is constant. Something else must show that both are small."""
        (base, first), (other, second) = (self._sum(self._operand(n)) for n in (a, b))
        return first - second if base == other else None

    def _operand(self, operand: ir.Operand) -> ir.Operand:
        return self._first.get(operand, operand) if type(operand) is ir.Value else operand

    def _sum(self, operand: ir.Operand) -> tuple[ir.Operand, int]:
        return self._sums.get(operand, (operand, 0))

    def _note_sum(self, result: ir.Value, operator: str, args: tuple[ir.Operand, ...]) -> None:
        match operator, args:
            case (("cast_signed" | "cast_unsigned"), (term,)):
                added = 0
            case ("addi", (term, int(added))) | ("addi", (int(added), term)):
                pass
            case "subi", (term, int(taken)):
                added = -taken
            case _:
                return
        base, constant = self._sum(term)
        self._sums[result] = base, constant + added
