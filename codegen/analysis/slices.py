"""Which statements keep the books of each pool, and of each guarded queue?

No pool or queue reads another's records, so each has a slice of the program that runs by itself.
A position counts the statements of the program in the order of `control.walk`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from math import inf
from typing import NamedTuple

from codegen.diag import Loc
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.books import Entry
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Var

Subject = Pool | int
"""It is a pool with the tasks of its channels, or the control register of a guarded queue."""


class Leaf(NamedTuple):
    position: int
    statement: Entry


class Join(NamedTuple):
    """A loop or a branch, with only the statements and carried variables of the slice."""

    position: int
    is_loop: bool
    bodies: tuple[Slice, ...]
    carried: tuple[c.Carried, ...]


Slice = list[Leaf | Join]


def slices(program: c.Program) -> dict[Subject, Slice]:
    """Leaves out each subject that is given a value which its own pops do not decide."""
    reads: dict[Subject, list[Var]] = {}
    popped: dict[Var | None, Pool] = {}
    sources: dict[Var, list[Var]] = {}
    for s in c.walk(program.body):
        if isinstance(s, Entry):
            reads.setdefault(subject_of(s), []).extend(_variables(c.inputs(s)))
            if type(s) is c.Pop:
                popped[s.result] = s.pool
        elif isinstance(s, c.Loop | c.Branch):
            sources.update((k.var, _variables((k.first, k.second))) for k in s.carried)
    needs: dict[Subject, set[Var]] = {}
    for subject, pending in reads.items():
        needed: set[Var] = set()
        while pending:
            if (var := pending.pop()) not in needed:
                needed.add(var)
                pending += sources.get(var, ())
        if all(var in sources or popped.get(var) == subject for var in needed):
            needs[subject] = needed
    return _split(program.body, count(), needs) if needs else {}


def subject_of(s: Entry) -> Subject:
    if isinstance(s, c.UpdateQueue | ir.WaitQueueNotFull):
        return s.channel.control
    return s.channel.pool if isinstance(s, c.TrackInFlight | c.ReclaimMask) else s.pool


def _split(
    body: c.Body, positions: Iterator[int], needs: dict[Subject, set[Var]]
) -> dict[Subject, Slice]:
    found: dict[Subject, Slice] = {}
    for s in body:
        position = next(positions)
        if isinstance(s, Entry) and (subject := subject_of(s)) in needs:
            found.setdefault(subject, []).append(Leaf(position, s))
        elif isinstance(s, c.Loop | c.Branch):
            parts = [_split(inner, positions, needs) for inner in c.bodies(s)]
            for subject, needed in needs.items():
                bodies = tuple(part.get(subject, []) for part in parts)
                carried = tuple(k for k in s.carried if k.var in needed)
                if carried or any(bodies):
                    join = Join(position, type(s) is c.Loop, bodies, carried)
                    found.setdefault(subject, []).append(join)
    return found


def _variables(values: Iterable[x.Int]) -> list[Var]:
    return [var for value in values for var in x.variables(value)]


def walk(steps: Slice) -> Iterator[Leaf | Join]:
    for step in steps:
        yield step
        if type(step) is Join:
            for body in step.bodies:
                yield from walk(body)


def most_waits(steps: Slice) -> dict[int, float]:
    """The most waits that a call makes, by each channel's control register."""
    found: dict[int, float] = {}
    for step in steps:
        match step:
            case Leaf(_, c.UpdateQueue(channel, event) | c.TrackInFlight(channel, event)):
                if event is ir.QueueEvent.WAIT:
                    found[channel.control] = found.get(channel.control, 0) + 1
            case Join():
                for body in step.bodies:
                    for control, waits in most_waits(body).items():
                        found[control] = inf if step.is_loop else found.get(control, 0) + waits
    return found


def live_variables(steps: Slice) -> dict[int, set[Var]]:
    """For each join by its position, the variables that may be read once its paths have met."""
    found: dict[int, set[Var]] = {}

    def visit(steps: Slice, live: set[Var]) -> set[Var]:
        for step in reversed(steps):
            if isinstance(step, Leaf):
                live.difference_update(c.defined(step.statement))
                live.update(_variables(c.inputs(step.statement)))
                continue
            own = {k.var for k in step.carried}
            if step.is_loop:
                live |= own | _outer_variables(step)
            found[step.position] = live
            first, second = (
                visit(body, live - own | set(_variables(values)))
                for body, values in zip(step.bodies, operands(step), strict=True)
            )
            live = first | second - own
        return live

    visit(steps, set())
    return found


def operands(join: Join) -> tuple[list[x.Int], list[x.Int]]:
    """What the carried variables get at the end of each of the two bodies."""
    return [k.first for k in join.carried], [k.second for k in join.carried]


def _outer_variables(loop: Join) -> set[Var]:
    read, defined = set(_variables(operands(loop)[1])), set[Var]()
    for step in walk(loop.bodies[1]):
        if isinstance(step, Leaf):
            read.update(_variables(c.inputs(step.statement)))
            defined.update(c.defined(step.statement))
        else:
            read.update(*map(_variables, operands(step)))
            defined.update(k.var for k in step.carried)
    return read - defined


def shape(steps: Slice, pools: dict[Pool, tuple[int, ...]]) -> Hashable:
    """It is the same for slices that differ only in their tile, names and source lines."""
    numbers: dict[object, int] = {}

    def of(part: object) -> Hashable:
        if isinstance(part, x.Node):
            return part.op, *map(of, part.args)
        if isinstance(part, Var):
            return Var, numbers.setdefault(part, len(numbers))
        if isinstance(part, Channel):
            return part.depth, numbers.setdefault(part.control, len(numbers))
        if isinstance(part, Pool):
            return pools.get(part)
        if isinstance(part, Leaf):
            return of(part.statement)
        if isinstance(part, Loc | str):
            return None
        return (type(part), *map(of, part)) if isinstance(part, tuple | list) else part

    return of(steps)
