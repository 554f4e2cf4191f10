"""Splits a constant repeat count that is too large for one push."""

from __future__ import annotations

from codegen.analysis.tasks import Tasks
from codegen.devices.tiles import MAX_REPEAT
from codegen.diag import Code, Report, error_at
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.support import limits

_RUNS = MAX_REPEAT + 1


def split_repeats(sequence: ir.Sequence, report: Report) -> ir.Sequence:
    """Keeps the number of runs, and the one token, which the last push issues."""
    counts = (
        op.repeat
        for op in traverse.walk(sequence.body)
        if type(op) is ir.Configure or type(op) is ir.Start
    )
    if not any(type(count) is int and count > MAX_REPEAT for count in counts):
        return sequence
    tasks = Tasks(sequence)
    added = 0

    def change(op: ir.Op) -> list[ir.Op] | None:
        nonlocal added
        if type(op) is ir.Configure and type(op.repeat) is int and op.repeat > MAX_REPEAT:
            return [op._replace(repeat=0)]
        if type(op) is not ir.Start or op.task not in tasks:
            return None
        task = tasks[op.task]
        count = task.repeat if op.repeat is None else op.repeat
        if op.repeat_word is not None:
            if task.longest_repeat > MAX_REPEAT:
                message = f"a count from a parameter takes one push, so {op.task} cannot have a"
                report.error(Code.REPEAT_RANGE, op.loc, f"{message} count above {MAX_REPEAT}")
            return None
        if count is None and task.longest_repeat > MAX_REPEAT:
            message = f"{op.task} has a repeat count of {task.longest_repeat} on only some paths"
            help = f"a count above {MAX_REPEAT} must be the same on all, or be given at the start"
            report.error(Code.REPEAT_RANGE, op.loc, message, help)
        if type(count) is not int or count <= MAX_REPEAT:
            return None
        full, rest = divmod(count, _RUNS)
        added += full
        if full >= limits.PUSHES_PER_START:
            most = limits.PUSHES_PER_START * _RUNS - 1
            report.error(
                Code.REPEAT_RANGE, op.loc, f"the repeat count is {count}; the limit is {most}"
            )
            return [op._replace(repeat=0)]
        if added > limits.SEQUENCE_OPS:
            raise error_at(
                Code.TOO_LARGE, op.loc, f"long repeats need over {limits.SEQUENCE_OPS:,} pushes"
            )
        if full >= task.origin.channel.depth:
            message = (
                f"a repeat count of {count} takes {full + 1} pushes, more than the queue holds"
            )
            help = "the stream stops here until the channel has worked through the first of them"
            report.warn(Code.LONG_REPEAT, op.loc, message, help)
        starts: list[ir.Op] = [ir.Start(op.task, MAX_REPEAT, True, op.loc) for _ in range(full)]
        return [*starts, op._replace(repeat=rest)]

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)
