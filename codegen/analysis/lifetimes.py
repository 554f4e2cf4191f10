"""Can a task be started, or freed, after it has been freed, under any of its names?"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from codegen.analysis import paths
from codegen.analysis.tasks import Tasks
from codegen.diag import Code, Diagnostic, Loc, error_at
from codegen.ir import sequence as ir
from codegen.support import limits

_NAMED_FREES = 16
"""A message can point at this many frees of a channel. Each adds a state to every path behind it,
so the rest share one."""


class Lifetimes(NamedTuple):
    late_starts: list[Diagnostic]
    double_frees: list[Diagnostic]
    """These happen on every path that reaches them."""
    doubtful_frees: list[ir.Free]
    """These are second frees on some paths, and so need a check at run time."""


def start_after_free(op: ir.Start, freed: Loc | None, certain: bool) -> Diagnostic:
    return Diagnostic(
        "error",
        Code.START_AFTER_FREE,
        op.loc,
        f"{op.task} is started after it {'has' if certain else 'may have'} been freed",
        "free it after its last start, or configure it anew",
        [(freed, "it is freed here")] if freed else [],
    )


def double_free(name: ir.Operand, loc: Loc, freed: Loc | None) -> Diagnostic:
    message = f"{name} has already been freed"
    notes = [(freed, "it is first freed here")] if freed else []
    return Diagnostic("error", Code.DOUBLE_FREE, loc, message, "free each task once", notes)


def analyse(sequence: ir.Sequence, tasks: Tasks) -> Lifetimes:
    """Needs tasks whose phis match."""
    keys: dict[ir.Operand, Hashable] = {
        value: task.origin.channel.control for value, task in tasks.items()
    }
    popped: set[ir.Operand] = set()

    def steps(op: ir.Op) -> Iterator[tuple[Hashable, paths.Step]]:
        if type(op) is ir.Configure:
            yield keys[op.result], paths.Step(op, op.result, creates=True)
        elif (type(op) is ir.Start or type(op) is ir.Free) and op.task in keys:
            yield keys[op.task], paths.Step(op, op.task)
        elif type(op) is ir.PoolPop:
            popped.add(op.result)
            yield op.pool, paths.Step(op, op.result, creates=True)
        elif type(op) is ir.PoolPush and op.id in popped:
            yield op.pool, paths.Step(op, op.id)

    # Each step gets the places where its task was freed before, and None for a path with no free.
    earlier: dict[int, tuple[paths.Step, set[Loc | None]]] = {}
    named_frees: set[Loc] = set()

    def advance(step: paths.Step, named: bool, freed: Loc | None) -> tuple[Loc | None, ...]:
        if not named:
            return (freed,)
        earlier.setdefault(id(step), (step, set()))[1].add(freed)
        if type(step.op) is ir.Start:
            return (freed,)
        if freed:
            return ()
        if len(named_frees) < _NAMED_FREES:
            named_frees.add(step.op.loc)
        return (step.op.loc if step.op.loc in named_frees else sequence.loc,)

    try:
        for tree in paths.project(sequence.body, steps, keys).values():
            named_frees.clear()
            paths.Explorer(advance).explore(tree, None)
    except paths.TooManyFacts as error:
        message = f"the tasks that are live here have more than {limits.PATH_FACTS} combinations"
        raise error_at(Code.TOO_LARGE, error.loc, message, "free tasks sooner") from None

    result = Lifetimes([], [], [])
    for (op, subject, _, _), places in sorted(earlier.values(), key=lambda e: e[0].op.loc.offset):
        if not any(places) or subject is None:
            continue
        known = (loc for loc in places if loc and loc is not sequence.loc)
        freed = min(known, key=lambda loc: loc.offset, default=None)
        if type(op) is ir.Start:
            result.late_starts.append(start_after_free(op, freed, None not in places))
        elif None not in places:
            result.double_frees.append(double_free(subject, op.loc, freed))
        elif type(op) is ir.Free:
            result.doubtful_frees.append(op)
    return result
