"""A straight run of ops, with the words that depend on run-time values listed as holes."""

from __future__ import annotations

from typing import NamedTuple

from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import Expr, Int, Node, Var
from codegen.txn.ops import Op

DATA = "data"
"""This stands for the field of a word that follows its op's fields."""
_COMPUTED = frozenset((Var, Node))


class Hole(NamedTuple):
    word: int
    """The word's index among the template's words."""
    op: int
    """The index of its op among the template's entries."""
    field: str
    """The first computed field of the word, or `DATA`."""
    value: Int
    """The whole word, its constant bits included."""


class Entry(NamedTuple):
    start: int
    """The index of the op's first word."""
    op: Op
    origin: c.Effect | ir.WaitQueueNotFull


class Template:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.words = 0

    def extend(self, ops: list[Op], origin: c.Effect | ir.WaitQueueNotFull) -> None:
        for op in ops:
            self.entries.append(Entry(self.words, op, origin))
            self.words += op.form.size + len(op.data)

    def holes(self) -> list[Hole]:
        holes = []
        for index, (start, op, _) in enumerate(self.entries):
            if _COMPUTED.isdisjoint(map(type, op.args + op.data)):
                continue
            named = zip(op.form.parameters, op.args, strict=True)
            computed = [name for name, arg in named if isinstance(arg, Expr)]
            fields = {op.form.fields[name].word: name for name in reversed(computed)}
            for k, word in enumerate(op.form.encode(op.args, op.data)):
                if k in fields or isinstance(word, Expr):
                    holes.append(Hole(start + k, index, fields.get(k, DATA), word))
        return holes
