"""Removes variables that nothing needs, and the loops and branches that are then empty."""

from __future__ import annotations

from collections.abc import Iterable

from codegen.ir import control as c
from codegen.ir.expr import Int, Var, variables


def dce(program: c.Program) -> c.Program:
    """Keeps every effect and every check."""
    if program.is_constant:
        return program
    needs = _Needs()
    needs.collect(program.body, None)
    return program._replace(body=_sweep(program.body, needs.closure()))


_Item = Var | int | None
"""An item is a variable, the `id` of a loop or branch, or None for the whole program."""


class _Needs:
    def __init__(self) -> None:
        self._edges: dict[_Item, list[_Item]] = {None: []}

    def _add(self, item: _Item, values: Iterable[Int], parent: _Item) -> None:
        needed = self._edges.setdefault(item, [])
        needed += [parent, *(var for value in values for var in variables(value))]

    def collect(self, body: c.Body, parent: _Item) -> None:
        for statement in body:
            if isinstance(statement, c.Loop | c.Branch):
                self._add(id(statement), c.inputs(statement), parent)
                if isinstance(statement, c.Loop) and statement.is_while:
                    self._add(None, [statement.carried[-1].var], id(statement))
                for var, first, second in statement.carried:
                    self._add(var, (first, second), id(statement))
                for inner in c.bodies(statement):
                    self.collect(inner, id(statement))
            else:
                item = statement.result if isinstance(statement, c.Let | c.Lookup) else None
                self._add(item, c.inputs(statement), parent)

    def closure(self) -> set[_Item]:
        live: set[_Item] = set()
        pending: list[_Item] = [None]
        while pending:
            item = pending.pop()
            live.add(item)
            pending += self._edges.pop(item, ())
        return live


def _sweep(body: c.Body, live: set[_Item]) -> c.Body:
    kept: list[c.Statement] = []
    for statement in body:
        if isinstance(statement, c.Loop | c.Branch):
            if id(statement) not in live:
                continue
            first, second = (_sweep(inner, live) for inner in c.bodies(statement))
            carried = tuple(item for item in statement.carried if item.var in live)
            if isinstance(statement, c.Loop):
                kept.append(statement._replace(prologue=first, body=second, carried=carried))
            else:
                kept.append(statement._replace(then=first, otherwise=second, carried=carried))
        elif isinstance(statement, c.Pop | c.TagBd | c.SyncOp) and statement.result not in live:
            kept.append(statement._replace(result=None))
        elif not isinstance(statement, c.Let | c.Lookup) or statement.result in live:
            kept.append(statement)
    return tuple(kept)
