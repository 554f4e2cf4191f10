"""Rows of constants, which let one piece of C stand for many places that differ only in those."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from codegen.diag import Loc
from codegen.emit.c.names import Names
from codegen.ir import expr as x
from codegen.ir.expr import Int, Var
from codegen.txn.template import Hole

LONG = 48
"""A body of fewer statements is written as it is, and so are the holes among fewer ops."""
MANY_CASES = 24
"""From this many shapes of steps on, a builder calls the runtime rather than inline it."""


class Rows:
    """One row for each place. A constant that differs from place to place becomes a column."""

    def __init__(self, count: int, hint: str, names: Names) -> None:
        self.count, self.table = count, names.fresh(hint)
        self.index = Var("row", 0, count - 1)
        self.columns: dict[tuple[int, ...] | tuple[str, ...], Var] = {}
        """The name of each variable is that of its field."""
        self._names, self._fields = names, Names()

    def numbers(self, name: str, values: Sequence[int]) -> Int:
        """Gives an expression for the current row's value. Steady offsets need no column."""
        first = values[0]
        step = values[1] - first if self.count > 1 else 0
        if all(value == first + k * step for k, value in enumerate(values)):
            return first + self.index * step if step >= 0 else first - self.index * -step
        return self._column(tuple(values), Var(name, min(values), max(values), gcd(*values)))

    def texts(self, values: Sequence[str]) -> Var:
        return self._column(tuple(values), Var("text", 0, x.WORD_MAX))

    def _column(self, values: tuple[int, ...] | tuple[str, ...], var: Var) -> Var:
        if self.columns.setdefault(values, var) is var:
            var.name, index = self._fields.fresh(var.name), self._names.of(self.index, "row")
            self._names.give(var, f"{self.table}[{index}].{var.name}")
        return self.columns[values]


class RowLoc(Loc):
    """It stands for one place in each row, and is the first of them in comments and names."""

    __slots__ = ("locs", "rows")

    def __init__(self, rows: Rows, locs: Sequence[Loc]) -> None:
        super().__init__(locs[0].source, locs[0].offset)
        self.rows, self.locs = rows, locs


class RowText(str):
    """It stands for one text in each row, and is the first of them in comments."""

    rows: Rows
    texts: Sequence[str]


class HoleClass(NamedTuple):
    """Holes in one field of like ops, whose values have one shape. A loop fills them."""

    holes: list[Hole]
    rows: Rows
    word: Int
    value: Int
