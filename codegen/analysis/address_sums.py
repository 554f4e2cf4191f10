"""Do two computed register addresses name the same register, or lie a known distance apart?"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import WORD_MAX, Expr, Int, Var


class Sum(NamedTuple):
    """A sum, modulo 2**32."""

    terms: frozenset[tuple[Expr, int]]
    """Each computed term comes with its factor."""
    constant: int


class AddressSums:
    def __init__(self) -> None:
        self._sums: dict[Var, Sum] = {}

    def define(self, let: c.Let) -> None:
        self._sums[let.result] = self.of(let.value)

    def of(self, value: Int) -> Sum:
        """Two values get the same sum only if their low 32 bits are always equal."""
        value = x.bare(value)
        if isinstance(value, int):
            return Sum(frozenset(), value & WORD_MAX)
        if isinstance(value, Var):
            return self._sums.get(value) or Sum(frozenset([(value, 1)]), 0)
        assert isinstance(value, x.Node)
        parts: list[tuple[Int, int]]
        match value.op, value.args:
            case (("+" | "-"), (a, b)):
                parts = [(a, 1), (b, 1 if value.op == "+" else -1)]
            case "*", (a, int(factor)):
                parts = [(a, factor)]
            case "<<", (a, int(count)):
                parts = [(a, 1 << count)]
            case (("signed" | "unsigned"), (a, int(bits))) if bits >= 32:
                parts = [(a, 1)]
            case "|", (int(base), a) if x.low(a) >= 0 and x.high(a) < base & -base:
                parts = [(base, 1), (a, 1)]
            case "&", (a, int(mask)) if x.low(a) >= 0 and x.high(a) <= mask & ~(mask + 1):
                parts = [(a, 1)]
            case _:
                return Sum(frozenset([(value, 1)]), 0)
        terms: Counter[Expr] = Counter()
        constant = 0
        for part, factor in parts:
            inner, number = self.of(part)
            terms.update({term: weight * factor for term, weight in inner})
            constant += number * factor
        kept = ((term, weight & WORD_MAX) for term, weight in terms.items() if weight & WORD_MAX)
        return Sum(frozenset(kept), constant & WORD_MAX)
