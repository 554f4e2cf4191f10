"""Makes fewer and longer transfers, and drops waits. `ordering` says why that keeps the data.

A joined transfer holds its descriptor for longer, and a dropped wait proves none free. So ids are
chosen on trial, and a pool in which a task may find no id that is proven free gets less folding.
A folded stream therefore never waits for a descriptor. Like a plain one, it takes all ids to be
free when a dispatch starts; it ends with the same waits, so that is no less true.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial

from codegen.analysis import queue_depth, reuse
from codegen.analysis.tasks import Tasks
from codegen.diag import CodegenError, Loc, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool
from codegen.passes.optimize.edits import Edits, Note
from codegen.passes.optimize.loops import Obstacle, fold_loop
from codegen.passes.optimize.ordering import Timeline, Transfer
from codegen.passes.optimize.pools import crowded_pools, unpinned
from codegen.passes.optimize.runs import Joiner
from codegen.passes.optimize.survey import Survey, Tokens
from codegen.passes.optimize.waits import drop_waits
from codegen.passes.sequence.allocate import allocate_bds
from codegen.passes.sequence.reuse_policy import ReusePolicy

_ROUNDS = ir.DIMENSIONS + 1
"""Runs of runs are joined this often: once for each dimension, and once for the repeat count."""


class _Level(IntEnum):
    """Each level includes those before it, and needs more ids."""

    NONE = 0
    JOINS = 1
    WAITS = 2
    CHAINS = 3


def fold_transfers(
    sequence: ir.Sequence, report: Report, policy: ReusePolicy, loose_types: bool
) -> ir.Sequence:
    """Needs tasks that each fit their descriptors and one push, and leaves such tasks."""
    if report.errors:
        return sequence
    survey = Survey(sequence, loose_types)
    for why, loc in survey.closed.values():
        report.savings.obstacle(f"transfers are left alone, since {why}", loc)
    best = _Level.CHAINS if ir.is_straight(sequence) else _Level.WAITS
    levels, is_plain_tried = dict.fromkeys(survey.open_pools, best), False
    while pools := {pool for pool, level in levels.items() if level}:
        current = survey
        if any(channel.pool in pools for channel in survey.pinned):
            current = Survey(unpinned(sequence, pools), loose_types)
        current.open_pools = pools
        folder = _Folder(current, levels)
        folded = current.sequence.with_ops(folder.block(current.sequence.body, None).ops)
        if not folder.saved:
            folder.tell(report)
            return sequence
        if not is_plain_tried:
            crowded, is_plain_tried = _crowded(sequence, policy), True
            if crowded is None:
                return sequence  # Its errors are reported as they are without the optimiser.
            if crowded and survey.polls_order:
                why = "the polls for their descriptors may also order data"
                report.savings.obstacle(f"transfers are left alone, since {why}", sequence.loc)
                return sequence
            if crowded & pools and best is not _Level.CHAINS:  # The pool may give a status.
                levels |= dict.fromkeys(crowded & pools, _Level.NONE)
                _tell_crowding(report, sequence.loc)
                continue
        crowded = _crowded(folded, policy, must_be_safe=True)
        if crowded is not None and crowded.isdisjoint(pools):
            folder.tell(report)
            return folded
        for pool in pools if crowded is None else pools & crowded:
            levels[pool] = _Level(levels[pool] - 1)
            if levels[pool] < _Level.WAITS:
                _tell_crowding(report, sequence.loc)
    return sequence


def _tell_crowding(report: Report, loc: Loc) -> None:
    why = "some transfers or waits stay, since unfinished tasks may need all ids or a whole queue"
    report.savings.obstacle(why, loc)


def _crowded(
    sequence: ir.Sequence, policy: ReusePolicy, must_be_safe: bool = False
) -> set[Pool] | None:
    """Gives None after an error. With `must_be_safe`, it adds what the options leave unguarded."""
    trial = Report()
    try:
        placed = allocate_bds(sequence, trial, policy)
    except CodegenError:
        return None
    if trial.failures:
        return None
    crowded = crowded_pools(sequence, placed, policy)
    if must_be_safe and not policy.is_safe:
        tasks = Tasks(sequence)
        frees = reuse.unsafe_frees(sequence, tasks, policy.is_guarded)
        crowded.update(tasks[free.task].origin.channel.pool for free in frees)
    if must_be_safe and not policy.is_guarded:
        crowded.update(channel.pool for channel, _, _ in queue_depth.overflows(placed))
    return crowded


_Rewrite = Callable[[Timeline, Edits], Callable[[list[Transfer]], None]]


class _Folder:
    def __init__(self, survey: Survey, levels: dict[Pool, _Level]) -> None:
        self.saved: list[Note] = []
        self._obstacles: list[Note] = []
        self._survey = survey
        self._levels = levels

    def tell(self, report: Report) -> None:
        for what, loc in self.saved:
            report.savings.saved(what, loc)
        for why, loc in self._obstacles:
            report.savings.obstacle(why, loc)

    def block(self, block: ir.Block, tokens: Tokens | None) -> ir.Block:
        """`tokens` are outstanding at the start of a nested block."""
        survey = self._survey
        timeline = Timeline(block, tokens or Tokens(), survey, tokens is not None)

        def apply(rewrite: _Rewrite, level: _Level) -> Edits:
            nonlocal timeline
            edits = Edits(timeline, survey)
            change = rewrite(timeline, edits)
            for channel, transfers in timeline.transfers.items():
                if self._levels[channel.pool] >= level:
                    change(transfers)
            if edits.saved:
                self.saved += edits.saved
                timeline = Timeline(edits.result(), tokens or Tokens(), survey, timeline.is_nested)
            return edits

        for _ in range(_ROUNDS):
            edits = apply(lambda t, e: Joiner(t, survey, e).fold, _Level.JOINS)
            if not edits.saved:
                self._obstacles += edits.obstacles
                break
        apply(lambda t, e: Joiner(t, survey, e).chain, _Level.CHAINS)
        apply(lambda t, e: lambda transfers: drop_waits(t, transfers, e), _Level.WAITS)
        return self._nested(timeline.block)

    def _nested(self, block: ir.Block) -> ir.Block:
        ops, out = block.ops, list[ir.Op]()
        for position, op in enumerate(ops):
            if type(op) is not ir.For and type(op) is not ir.If:
                out.append(op)
                continue
            tokens = self._survey.tokens[id(op)][0]
            op = traverse.map_blocks(op, partial(self.block, tokens=tokens))
            if type(op) is ir.For and {ir.For, ir.If}.isdisjoint(map(type, op.body.ops)):
                body = Timeline(op.body, tokens, self._survey, is_nested=True)
                after = (ops[k] for k in range(position + 1, len(ops)))
                try:
                    if body.transfers:
                        out += fold_loop(op, body, tokens, after, self._survey)
                        self.saved.append(("loops folded into one trip", op.loc))
                        continue
                except Obstacle as reason:
                    self._obstacles.append((f"a loop is not folded, since {reason}", op.loc))
            elif type(op) is ir.For and ir.Start in map(type, traverse.walk(op.body)):
                why = "a loop is not folded, since it holds a run-time loop or branch"
                self._obstacles.append((why, op.loc))
            out.append(op)
        return ir.Block(tuple(out), block.yields)
