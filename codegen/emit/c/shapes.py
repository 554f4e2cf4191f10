"""Finds statements and expressions that differ only in constants, and makes one for them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import gcd
from typing import Any

from codegen.diag import Loc
from codegen.emit.c.rows import RowLoc, Rows, RowText
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var
from codegen.ir.ops import kinds_in

_OPERANDS = frozenset(
    "address first id ids lower mask offset_bytes repeat second token upper value words".split()
)
"""These fields of statements take run-time values, so their constants may come from a row."""
_KINDS: frozenset[Any] = kinds_in(c.Statement) | {c.Carried, c.HostAddress}
_RECORDS = {kind: [name in _OPERANDS for name in kind._fields] for kind in _KINDS}
_FIXED_RIGHT = x.DIVISIONS | {"<<", ">>", "signed", "unsigned"}
"""These operators need a constant on their right, or are much faster with one."""


def _span(least: int, most: int) -> tuple[bool, bool]:
    """Values that agree in this fit one C type together."""
    return least < 0, most > x.INT64_MAX


class Shape:
    """Gives keys that are equal for things that `Merger` can merge."""

    def __init__(self, inlined: Mapping[Var, Int], renamed: Mapping[Var, int]) -> None:
        self._inlined, self._renamed = inlined, renamed
        self.variables: dict[Var, int] = {}
        """Those of `renamed` that have been met, in order. Others must be the very same."""
        self.mentions: list[Var] = []
        """It has each of them as often as it has been met."""

    def of(self, part: Any, is_operand: bool = True) -> object:
        kind = type(part)
        if kind is int:
            return _span(part, part) if is_operand else part
        if kind is Var:
            if part in self._inlined:
                return self.of(self._inlined[part])
            if part not in self._renamed:
                return part
            self.mentions.append(part)
            number = self.variables.setdefault(part, len(self.variables))
            return number, part.bits, _span(part.low, part.high)
        if kind is Node:
            first, *rest = part.args
            others = [self.of(arg, part.op not in _FIXED_RIGHT) for arg in rest]
            return part.op, _span(part.low, part.high), self.of(first), *others
        if kind is tuple:
            return tuple([self.of(item, is_operand) for item in part])
        if kind in _RECORDS:
            return kind, *map(self.of, part, _RECORDS[kind])
        return None if kind is str or isinstance(part, Loc) else part


class Merger:
    """Makes one thing out of several of one shape. What differs is taken from the current row."""

    def __init__(self, rows: Rows, inlined: Mapping[Var, Int], renamed: Mapping[Var, int]) -> None:
        self._rows, self._inlined, self._renamed = rows, inlined, renamed
        self.variables: dict[Var, Var] = {}
        """The variable that stands for each renamed one of the first row."""

    def merge(self, parts: Sequence[Any], name: str = "term") -> Any:
        if not self._inlined.keys().isdisjoint(p for p in parts if type(p) is Var):
            return self.merge([self._inlined.get(part, part) for part in parts], name)
        first = parts[0]
        kind = type(first)
        if kind is int:
            return self._rows.numbers(name, parts)
        if kind is Node:
            args = zip(*(part.args for part in parts), strict=True)
            return Node(first.op, tuple(map(self.merge, args)), *_hull(parts))
        if kind is Var and first in self._renamed:
            return self.variables.setdefault(first, Var(first.name, *_hull(parts), first.bits))
        if kind is tuple:
            return tuple(self.merge(items, name) for items in zip(*parts, strict=True))
        if kind in _RECORDS:
            return kind(*map(self.merge, zip(*parts, strict=True), first._fields))
        if isinstance(first, Loc):
            return RowLoc(self._rows, parts)
        if kind is str and len(set(parts)) > 1:
            text = RowText(first)
            text.rows, text.texts = self._rows, parts
            return text
        return first


def _hull(values: Sequence[Var | Node]) -> tuple[int, int, int]:
    least, most = min(v.low for v in values), max(v.high for v in values)
    return least, most, gcd(*(v.factor for v in values))
