"""Cuts a long body into pieces, each of which has a short form in C."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from codegen.emit.c.rows import LONG
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import Int, Node, Var
from codegen.ir.ops import kinds_in

ALIKE = 12
"""From this many things of one shape on, a loop over rows takes their place."""
_INLINED_NODES = 40
_MOST_VARIABLES = 600
"""A run that needs more is written as steps, since C compilers slow down badly on it."""
_LONGEST_PREFACE = 24

_PREFACE = frozenset((c.Let, c.Lookup, c.Check))
_STRAIGHT = kinds_in(c.Effect) | _PREFACE | {ir.Boundary}
_ENDS_A_STEP = (kinds_in(c.Effect) - {c.WriteBd, c.RouteToken}) | {c.Loop, c.Branch, c.Release}


class Run(NamedTuple):
    """Straight code. No stream is left after a failure, so all its checks can come first."""

    preface: list[c.Statement]
    effects: list[c.Statement]


def pieces(body: c.Body, inlined: dict[Var, Int]) -> Iterator[Run | c.Body]:
    """Gives long runs, long loops and branches, and what lies between. Adds to `inlined`."""
    between: list[c.Statement] = []
    for is_straight, group in groupby(body, _is_straight):
        statements = list(group)
        if is_straight and len(statements) >= LONG and (run := _run(statements, inlined)):
            yield from (tuple(between), run)
            between.clear()
        elif is_straight:
            between += statements
        else:
            for statement in statements:
                if any(islice(c.walk((statement,)), LONG, None)):
                    yield from (tuple(between), (statement,))
                    between.clear()
                else:
                    between.append(statement)
    yield tuple(between)


def _is_straight(s: c.Statement) -> bool:
    return type(s) in _STRAIGHT or (type(s) is ir.WaitQueueNotFull and s.certain)


def _run(statements: list[c.Statement], inlined: dict[Var, Int]) -> Run | None:
    preface = [s for s in statements if type(s) in _PREFACE]
    lets = [s for s in preface if isinstance(s, c.Let)]
    alike = _alike(lets, inlined)
    if len(lets) - len(alike) > _MOST_VARIABLES:
        return None
    inlined.update(alike)
    return Run(preface, [s for s in statements if type(s) not in _PREFACE])


def _alike(lets: list[c.Let], inlined: dict[Var, Int]) -> dict[Var, Int]:
    """The variables that many places compute in one way. They are computed where they are used."""
    numbers: dict[Hashable, int] = {}
    shapes: dict[Var, int] = {}
    alike: dict[Var, Int] = {}

    def shape(value: Int) -> Hashable:
        if isinstance(value, Node):
            return value.op, *map(shape, value.args)
        return shapes.get(value, value) if isinstance(value, Var) else None

    def size(value: Int) -> int:
        if isinstance(value, Var) and (value in alike or value in inlined):
            return size(alike[value] if value in alike else inlined[value])
        return 1 + sum(map(size, value.args)) if isinstance(value, Node) else 1

    for let in lets:
        shapes[let.result] = numbers.setdefault(shape(let.value), len(numbers))
    counts = Counter(shapes.values())
    for result, value, _ in lets:
        if counts[shapes[result]] >= ALIKE and size(value) <= _INLINED_NODES:
            alike[result] = value
    return alike


def steps(body: Sequence[c.Statement]) -> list[c.Body]:
    """Cuts after each push, wait, free and so on, so that few shapes make up a long body."""
    found: list[list[c.Statement]] = []
    is_over = True
    for is_preface, group in groupby(body, lambda s: type(s) in _PREFACE):
        statements = list(group)
        for s in statements:
            # The records of a push or a wait stay with it, and a poll with its mask.
            goes_on = not is_over or type(s) in (c.TrackInFlight, c.UpdateQueue)
            if not (found and ((goes_on and len(found[-1]) < LONG) or _is_reclaiming_poll(s))):
                found.append([])
                is_over = False
            found[-1].append(s)
            is_over |= type(s) in _ENDS_A_STEP and not _is_reclaiming_poll(s)
            is_over |= is_preface and len(statements) > _LONGEST_PREFACE
    return list(map(tuple, found))


def _is_reclaiming_poll(s: c.Statement) -> bool:
    return type(s) is c.Branch and any(type(k) is c.Register and k.reclaims for k in s.then)
