"""Replaces the bookkeeping of pools and queues by constants, and by tables indexed by a phase."""

from __future__ import annotations

from itertools import count
from operator import is_not
from typing import Any

from codegen.analysis.phases import NO_POLL, Column, Rotation, rotations
from codegen.analysis.pool_use import dry_pop
from codegen.diag import Loc
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.expr import Int, Node, Var
from codegen.passes.control.dce import dce


def rotate(program: c.Program) -> c.Program:
    """Keeps every word of the stream, and every failure. Only the C writers take the result."""
    if (end := dry_pop(program)) is not None:
        return dce(program._replace(body=program.body[: end + 1]))
    found = [] if program.is_constant else rotations(program)
    if not found:
        return program
    rotated = program._replace(body=_flatten(_Rewriter(found).body(program.body)))
    # Only a loop or branch can be left with a variable that nothing needs.
    return dce(rotated) if any(rotation.joins for rotation in found) else rotated


class _Phase:
    """A phase from where it is set to where the next is. Its tables are read at that first place,
    so that they do not cut a run of ops in two."""

    def __init__(self, var: Var | None = None, loc: Loc | None = None) -> None:
        self.reads: list[c.Statement] = []
        self._var, self._loc = var, loc
        self._values: dict[tuple[int, ...], Int] = {}

    def value(self, column: Column, name: str) -> Int:
        phase, last, key = self._var, len(column) - 1, tuple(column)
        if min(column) == max(column):
            return column[0]
        assert phase is not None and self._loc is not None
        if column == list(range(last + 1)):
            return phase
        if column == sorted(column) and column[-1] == 1:
            return x.compare(">=", phase, column.index(1))
        if key not in self._values:
            var = self._values[key] = Var(name, min(column), max(column))
            self.reads.append(c.Lookup(var, key, phase, self._loc))
        return self._values[key]

    def successor(self, column: Column) -> Int:
        """Most loops count through a prefix, and then round and round a period."""
        last = len(column) - 1
        if self._var is not None and column == [1, 0]:
            return 1 - self._var
        if self._var is None or last < 2 or column[:last] != list(range(1, last + 1)):
            return self.value(column, "next_phase")
        return x.select(x.compare("<", self._var, last), self._var + 1, column[last])


_Parts = list[c.Statement | _Phase]


def _flatten(parts: _Parts) -> c.Body:
    return tuple(s for part in parts for s in (part.reads if isinstance(part, _Phase) else [part]))


class _Rewriter:
    def __init__(self, found: list[Rotation]) -> None:
        self._positions = count()
        self._outcomes: dict[int, tuple[int, Column]] = {}
        self._joins: dict[int, dict[int, tuple[Column, Column]]] = {}
        """The keys are a position, and then the number of a rotation."""
        for k, rotation in enumerate(found):
            self._outcomes.update((at, (k, column)) for at, column in rotation.outcomes.items())
            for at, columns in rotation.joins.items():
                self._joins.setdefault(at, {})[k] = columns
        self._phases = {k: _Phase() for k in range(len(found))}
        self._known: dict[Var, Int] = {}

    def body(self, body: c.Body) -> _Parts:
        out: _Parts = []
        for s in body:
            position = next(self._positions)
            if position in self._outcomes:
                k, column = self._outcomes[position]
                out += self._decided(s, self._phases[k], column)
            elif isinstance(s, c.Loop | c.Branch):
                out += self._join(s, self._joins.get(position, {}))
            else:
                out += self._simplified(_substitute(s, self._known))
        return out

    def _decided(self, s: c.Statement, phase: _Phase, column: Column) -> _Parts:
        if type(s) is c.Pop and s.result is not None:
            self._known[s.result] = phase.value(column, s.result.name)
        elif type(s) is c.ReclaimMask:
            poll_for = s.channel.queue_kind.poll_for
            masks = [0 if behind == NO_POLL else poll_for(behind)[1] for behind in column]
            self._known[s.result] = phase.value(masks, s.result.name)
        elif isinstance(s, ir.WaitQueueNotFull) and any(column):
            poll, is_full = s._replace(certain=True), phase.value(column, "may_be_full")
            return [poll if is_full == 1 else c.Branch(is_full, (poll,), (), (), s.loc)]
        return []

    def _simplified(self, s: c.Statement) -> _Parts:
        if type(s) is c.Let and isinstance(s.value, int):
            self._known[s.result] = s.value
            return []
        return [] if type(s) is c.Check and s.fails == 0 else [s]

    def _join(self, s: c.Loop | c.Branch, columns: dict[int, tuple[Column, Column]]) -> _Parts:
        before = {k: self._phases[k] for k in columns}
        phases = {k: Var("phase", 0, max(map(max, both))) for k, both in columns.items()}
        bodies, nexts = [], []
        for side, body in enumerate(c.bodies(s)):
            begun = {}
            if side and isinstance(s, c.Loop):
                begun = {k: _Phase(var, s.loc) for k, var in phases.items()}
            self._phases |= before | begun
            parts = [*begun.values(), *self.body(body)]
            nexts.append([self._phases[k].successor(columns[k][side]) for k in columns])
            bodies.append(_flatten(parts))
        after = {k: _Phase(var, s.loc) for k, var in phases.items()}
        self._phases |= after
        carried = (*map(c.Carried, phases.values(), *nexts), *_substitute(s.carried, self._known))
        first, second = bodies
        if isinstance(s, c.Loop):
            return [s._replace(carried=carried, prologue=first, body=second), *after.values()]
        condition = _substitute(s.condition, self._known)
        if condition is not s.condition and not carried:  # It is the poll of a reclaim.
            first = tuple(k._replace(reclaims=False) if type(k) is c.Register else k for k in first)
            if isinstance(condition, int):
                return list(first if condition else second)
        return [c.Branch(condition, first, second, carried, s.loc), *after.values()]


def _substitute(part: Any, known: dict[Var, Int]) -> Any:
    """Takes a statement or a part of one. Gives the very same if it has no known variable."""
    if type(part) is Var:
        return known.get(part, part)
    if type(part) is Node:
        args = _substitute(part.args, known)
        if all(isinstance(arg, int) for arg in args):
            return x.MEANING[part.op](*args)
        return part if args is part.args else Node(part.op, args, part.low, part.high, part.factor)
    if isinstance(part, tuple):
        items = [k if type(k) is int else _substitute(k, known) for k in part]
        if any(map(is_not, items, part)):
            return tuple.__new__(type(part), items)
    return part
