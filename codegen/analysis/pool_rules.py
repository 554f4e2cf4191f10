"""Does a sequence keep the rules for tasks whose ids come from a pool?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.analysis import aliases, lifetimes
from codegen.analysis.tasks import Tasks, draws_ids, not_a_task, tokenless_await
from codegen.diag import Code, Diagnostic
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Value


class Findings(NamedTuple):
    errors: list[Diagnostic]
    doubtful_frees: list[ir.Free]
    """These are second frees on some paths, and so need a check at run time."""


def check(sequence: ir.Sequence, tasks: Tasks) -> Findings:
    """Needs a folded sequence. Later rules are tried only if the earlier ones hold."""
    ops = list(traverse.walk(sequence.body))
    errors = list(_bad_configures(ops))
    errors += (mismatches := tasks.mismatches())
    errors += _bad_uses(ops, tasks)
    found = lifetimes.Lifetimes([], [], []) if mismatches else lifetimes.analyse(sequence, tasks)
    errors += found.late_starts
    errors = errors or aliases.late_starts(sequence, tasks)
    if not errors:
        for op in ops:
            if isinstance(op, ir.Await | ir.TryAwait) and tasks[op.task].token == 0:
                errors.append(tokenless_await(op, tasks[op.task].origin))
        errors += found.double_frees
    return Findings(errors, found.doubtful_frees)


def _bad_configures(ops: list[ir.Op]) -> Iterator[Diagnostic]:
    allow_pins = any(isinstance(op, ir.PoolPop | ir.PoolPush) for op in ops)
    control = next((op for op in ops if isinstance(op, ir.For | ir.If | ir.TryAwait)), None)
    why = [(control.loc, "this makes the sequence draw its ids at run time")] if control else []
    for op in ops:
        if type(op) is not ir.Configure:
            continue
        pins = [bd for bd in op.bds if bd.id is not None and not bd.computed_id]
        if pins and not allow_pins and not any(bd.computed_id for bd in op.bds):
            message = f"{op.result} pins descriptor {pins[0].id}, but ids come from a pool here"
            yield Diagnostic("error", Code.PINNED_ID, pins[0].loc, message, "remove bd_id", why)
        elif not draws_ids(op) and (bare := [bd for bd in op.bds if bd.id is None]):
            message = f"other descriptors of {op.result} are given an id, but this one is not"
            help = "give ids to all, or to none"
            yield Diagnostic("error", Code.ID_SOURCE_MISMATCH, bare[0].loc, message, help)
        if draws_ids(op) and len(op.bds) > len(op.channel.pool.ids):
            message = (
                f"{op.result} chains {len(op.bds)} descriptors, "
                f"but {op.channel} reaches only {len(op.channel.pool.ids)}"
            )
            note = (op.bds[len(op.channel.pool.ids)].loc, "this is the first that does not fit")
            help = "divide the chain among several tasks"
            yield Diagnostic("error", Code.CHAIN_TOO_LONG, op.loc, message, help, [note])


def _bad_uses(ops: list[ir.Op], tasks: Tasks) -> Iterator[Diagnostic]:
    carriers = {value: phi.op.loc for phi in tasks.phis for value in phi.values}
    for op in ops:
        if isinstance(op, ir.TaskUse):
            if op.task not in tasks:
                yield not_a_task(op, carriers.get(op.task) if type(op.task) is Value else None)
            elif type(op) is ir.Free and any(bd.computed_id for bd in tasks[op.task].origin.bds):
                yield Diagnostic(
                    "error",
                    Code.FREE_WITHOUT_IDS,
                    op.loc,
                    f"{op.task} has no ids from the pool to free",
                    "give a popped id back with aiex.dma_bd_pool_push",
                    [(tasks[op.task].origin.loc, "it is given its id here")],
                )
