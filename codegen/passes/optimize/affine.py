"""How do two offsets differ, and how far does one move from trip to trip?

An integer is a polynomial in *atoms*, which are the values that are not sums or products. It equals
its polynomial only modulo its width, so whoever uses an answer must rule out a wrap.
"""

from __future__ import annotations

from collections import Counter
from itertools import product

from codegen.ir import arith, traverse
from codegen.ir import sequence as ir
from codegen.ir.sequence import Operand, Value

Polynomial = dict[tuple[Value, ...], int]
"""It maps each product of atoms to its coefficient, which is not 0."""

_LARGEST = 16
"""A value with more terms than this, or more atoms in one, is an atom itself."""
_CASTS = ("cast_signed", "cast_unsigned")


def is_polynomial(op: ir.Arith) -> bool:
    """Such an op cannot fail."""
    if op.operator == "shli":
        return type(op.args[1]) is int and 0 <= op.args[1] < op.bits
    return op.operator in ("addi", "subi", "muli", *_CASTS)


class Polynomials:
    def __init__(self, sequence: ir.Sequence) -> None:
        self._forms: dict[Value, Polynomial] = {}
        self._wrapping: set[Value] = set()
        """These may differ from their polynomial by a wrap."""
        self._narrow: dict[Value, Value] = {}
        for op in traverse.walk(sequence.body):
            if type(op) is ir.Arith and is_polynomial(op) and op.bits > 1 and op.result.bits > 1:
                self._learn(op)

    def of(self, operand: Operand) -> Polynomial:
        if isinstance(operand, int):
            return {(): operand} if operand else {}
        return self._forms.get(operand, {(operand,): 1})

    def narrowest(self, value: Value) -> Value:
        """Gives the value before any widening. The two are equal unless that one is negative."""
        return self._narrow.get(value, value)

    def _learn(self, op: ir.Arith) -> None:
        first, result = op.args[0], op.result
        may_wrap = not self._wrapping.isdisjoint(op.args)
        if op.operator in _CASTS and result.bits >= op.bits:
            if isinstance(first, Value):
                self._narrow[result] = self.narrowest(first)
            if result.bits > op.bits and (may_wrap or op.operator == "cast_unsigned"):
                return
        else:
            may_wrap |= result.bounds is None
        terms = Counter[tuple[Value, ...]]()
        for atoms, factor in self._terms(op):
            terms[tuple(sorted(atoms, key=id))] += factor
        wrapped = ((atoms, arith.wrap(factor, result.bits)) for atoms, factor in terms.items())
        form = {atoms: factor for atoms, factor in wrapped if isinstance(factor, int) and factor}
        if max(len(form), 0, *map(len, form)) <= _LARGEST:
            self._forms[result] = form
            if may_wrap:
                self._wrapping.add(result)

    def _terms(self, op: ir.Arith) -> list[tuple[tuple[Value, ...], int]]:
        first, last = self.of(op.args[0]).items(), self.of(op.args[-1]).items()
        match op.operator, op.args[-1]:
            case "addi", _:
                return [*first, *last]
            case "subi", _:
                return [*first, *((atoms, -factor) for atoms, factor in last)]
            case "muli", _:
                return [(a + b, m * n) for (a, m), (b, n) in product(first, last)]
            case "shli", int(count):
                return [(atoms, factor << count) for atoms, factor in first]
        return list(first)


def slope(form: Polynomial, counter: Value, varying: set[Value]) -> Polynomial | None:
    """Gives what is added when the counter grows by 1, or None if that is not always the same."""
    found: Polynomial = {}
    for atoms, factor in form.items():
        moving = [atom for atom in atoms if atom in varying]
        if moving == [counter]:
            found[tuple(atom for atom in atoms if atom is not counter)] = factor
        elif moving:
            return None
    return found
