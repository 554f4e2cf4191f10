"""Finds the arguments at which a sequence changes its behaviour, since faults gather there."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise

from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var
from codegen.prover.admitted import Admitted
from codegen.prover.boxes import Values, count, cut, hull, size_of, smallest
from codegen.prover.budget import Budget, OutOfBudget

_SIGNS = (0, 1)
_POWERS = sorted({0, *(sign << k for k in range(64) for sign in (-1, 1))})
_MOST_CHANGES = 12
"""A remainder changes without end, so only its first changes are found."""
_MOST_EDGES, _SMALL_SETS, _PARTS, _MIXTURES = 600, 24, 8, 32
_WORK_PER_NODE, _WORK_PER_PART = 2, 3


def find_edges(program: c.Program, admitted: Admitted, budget: Budget) -> list[Values]:
    """Lists members of the admitted set, the smallest magnitudes first."""
    parts = admitted.parts
    found = list(islice(admitted.members(), _SMALL_SETS))
    if len(found) < _SMALL_SETS:
        return found
    found += islice(admitted.positive_first(), _SMALL_SETS)
    for part in parts[:_PARTS] + parts[-1:]:
        found += [smallest(part.box), *(tuple(axis[k] for axis in part.box) for k in (0, -1))]
    by_scalar = [set[int]() for _ in program.scalars]
    with suppress(OutOfBudget):
        decisions = _Decisions(program, budget)
        for base in _bases(admitted):
            for k, edges in enumerate(by_scalar):
                for value in decisions.along(base, k, admitted.line(base, k)):
                    edges.add(value)
                    found.append((*base[:k], value, *base[k + 1 :]))
    if all(by_scalar):
        rng = random.Random(0)
        columns = [sorted(edges, key=lambda n: (n < 0, abs(n))) for edges in by_scalar]
        found += zip(*columns, strict=False)
        found += [tuple(map(rng.choice, columns)) for _ in range(_MIXTURES)]
    found = sorted(set(found), key=lambda values: size_of(values)[1:])[:_MOST_EDGES]
    budget.spent += _WORK_PER_PART * len(parts) * len(found)
    return list(dict.fromkeys(filter(None, map(admitted.stand_in, found))))


def _bases(admitted: Admitted) -> list[Values]:
    """Gives the smallest set with no 0 in it, and one at which loops are likely to repeat."""
    box = admitted.parts[0].box
    base = smallest(box, 1)
    further = tuple(cut(axis, n)[1][:3][-1] for axis, n in zip(box, base, strict=True))
    return list(dict.fromkeys([base, further])) if len(base) > 1 else [base]


class _Decisions:
    """The comparisons, quotients and trip counts of a program, in the last trip of each loop."""

    def __init__(self, program: c.Program, budget: Budget) -> None:
        self._scalars, self._budget = program.scalars, budget
        statements = list(c.walk(program.body))
        depths = {s.channel.depth for s in statements if isinstance(s, c.Push)}
        depths |= set(map(len, program.pools.values()))
        self._counts = sorted({0, 1, 2, 3, *(depth + k for depth in depths for k in (1, 2))})
        self._watched: dict[Int, tuple[int, ...] | list[int]] = {}
        """Behaviour changes when the value of a key reaches one of its numbers."""
        self._definitions: dict[Var, Int] = {}
        self._visit(program.body)
        needed = {var for value in self._watched for var in x.variables(value)}
        for var in reversed(list(self._definitions)):
            if var in needed:
                needed.update(x.variables(self._definitions[var]))
            else:
                del self._definitions[var]
        self._unknown = {var: var.low for var in needed}
        evaluated = (*self._watched, *self._definitions.values())
        self._work = _WORK_PER_NODE * sum(1 + len(list(x.nodes(value))) for value in evaluated)

    def _visit(self, body: c.Body) -> None:
        for s in body:
            if not isinstance(s, c.Check):  # The ends of the admitted ranges are tried anyway.
                for node in (node for value in c.inputs(s) for node in x.nodes(value)):
                    self._watch(node)
            if isinstance(s, c.Let):
                self._definitions[s.result] = s.value
            elif isinstance(s, c.Loop):
                trips = _node("ceil_div", _node("-", s.upper, s.lower), s.step)
                self._watched[trips] = self._counts
                last = _node("+", s.lower, _node("*", _node("-", trips, 1), s.step))
                self._definitions[s.counter] = last
                self._definitions |= {carried.var: carried.first for carried in s.carried}
            for inner in c.bodies(s):
                self._visit(inner)
            if isinstance(s, c.Branch):
                for var, first, second in s.carried:
                    self._definitions[var] = _node("?", s.condition, first, second)

    def _watch(self, node: Node) -> None:
        a, b = node.args[0], node.args[-1]
        if node.op in x.COMPARISONS:
            self._watched[_node("-", a, b)] = _SIGNS
        elif node.op in x.DIVISIONS:
            self._watched[_node("floor_div", a, b)] = self._counts
            self._watched[_node("ceil_div", a, b)] = self._counts
        elif node.op == ">>":
            self._watched[node] = self._counts
        elif node.op == "&" and isinstance(b, int):
            self._watched[_node("floor_div", a, ~b & b + 1 if b & 1 else b & -b)] = self._counts
        elif node.op == "signed":
            self._watched[_node("-", a, node)] = _SIGNS

    def _levels(self, values: Values) -> list[int]:
        self._budget.spend(self._work)
        known = self._unknown | dict(zip(self._scalars, values, strict=True))
        for var, value in self._definitions.items():
            known[var] = min(max(_evaluate(value, known), var.low), var.high)
        return [bisect_right(at, _evaluate(value, known)) for value, at in self._watched.items()]

    def along(self, base: Values, k: int, ranges: list[range]) -> Iterator[int]:
        """Yields the values of one scalar on both sides of each change, and powers of 2."""
        line = hull(ranges)
        yield from (axis[end] for axis in ranges[:_PARTS] for end in (0, -1))
        seeds = sorted({min(count(cut(line, n)[0]), count(line) - 1) for n in _POWERS})
        yield from (line[seed] for seed in seeds)
        levels = cache(lambda at: self._levels((*base[:k], line[at], *base[k + 1 :])))
        changes = Counter[int]()
        for low, high in sorted(pairwise(seeds), key=lambda pair: size_of((line[pair[0]],))):
            for at in _changes(levels, low, high, changes):
                yield from line[at - 1 : at + 1]


def _changes(
    levels: Callable[[int], list[int]], low: int, high: int, seen: Counter[int]
) -> Iterator[int]:
    """Bisects, and yields the positions whose levels differ from those just before them."""
    pairs = enumerate(zip(levels(low), levels(high), strict=True))
    changed = [k for k, (a, b) in pairs if a != b and seen[k] < _MOST_CHANGES]
    if changed and low + 1 == high:
        seen.update(changed)
        yield high
    elif changed:
        yield from _changes(levels, low, (low + high) // 2, seen)
        yield from _changes(levels, (low + high) // 2, high, seen)


def _node(op: str, *args: Int) -> Node:
    """Nothing asks for the range of such a node."""
    return Node(op, args, 0, 0, 1)


def _evaluate(value: Int, known: dict[Var, int]) -> int:
    """No check or branch guards the operands here."""
    if type(value) is not Node:
        return x.evaluate(value, known)
    args = [_evaluate(arg, known) for arg in value.args]
    if value.op in x.DIVISIONS and not args[1]:
        return 0
    if value.op in ("<<", ">>") and not 0 <= args[1] <= 64:
        return 0
    return x.MEANING[value.op](*args)
