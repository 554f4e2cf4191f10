"""Brings the descriptors of tasks down to four dimensions.

All dimensions beyond the innermost three count runs. A descriptor has one counter for those, so
what does not fit it becomes several tasks, which are started in turn.
"""

from __future__ import annotations

from itertools import product
from math import gcd, prod
from typing import NamedTuple

from codegen.analysis.tasks import Tasks
from codegen.devices.limits import PatternLimits, pattern_limits
from codegen.diag import Code, error_at
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.support import limits

_INNER = ir.DIMENSIONS - 1


class _Dimension(NamedTuple):
    size: int
    stride: int


_ABSENT = _Dimension(1, 0)


def reduce_dimensions(sequence: ir.Sequence) -> ir.Sequence:
    """Needs a folded sequence. Keeps the order of addresses and the number of tokens."""
    tasks = [
        op
        for op in traverse.walk(sequence.body)
        if type(op) is ir.Configure and any(len(bd.sizes) > ir.DIMENSIONS for bd in op.bds)
    ]
    if not tasks:
        return sequence
    uses: dict[ir.Operand, list[ir.TaskUse]] = {task.result: [] for task in tasks}
    blocks: dict[int, int] = {}
    pending = [sequence.body]
    for block in pending:
        blocks.update((id(op), id(block)) for op in block.ops)
        pending += [inner for op in block.ops for inner in traverse.blocks(op)]
    for op in traverse.walk(sequence.body):
        if isinstance(op, ir.TaskUse) and op.task in uses:
            uses[op.task].append(op)
    carried = {side for m in Tasks(sequence).phis for side in (m.first, m.second)}

    changes: dict[int, list[ir.Op]] = {}
    added = 0
    for task in tasks:
        reduction = _Reduction(task, uses[task.result], task.result in carried)
        changed = reduction.changes()
        last = uses[task.result][-1] if uses[task.result] else task
        is_freed = ir.Free in map(type, uses[task.result])
        if type(last) is ir.Await and not is_freed and blocks[id(last)] == blocks[id(task)]:
            # An await gives up the ids of the part that it names, so the others need a free.
            changed[id(last)] = [last, *reduction.frees(last)]
        changes |= changed
        added += sum(map(len, changed.values()))
        if added > limits.SEQUENCE_OPS:
            message = f"patterns of many dimensions need over {limits.SEQUENCE_OPS:,} ops"
            raise error_at(Code.TOO_LARGE, task.loc, message)
    return sequence.with_ops(traverse.rewrite(sequence.body, lambda op: changes.get(id(op))).ops)


class _Reduction:
    """One task, and the ops that name it."""

    def __init__(self, task: ir.Configure, uses: list[ir.TaskUse], is_carried: bool) -> None:
        self._task = task
        self._uses = uses
        self._starts = [op for op in uses if type(op) is ir.Start]
        self._earlier: list[ir.Value] = []
        """These are the tasks of all parts but the last, which keeps the name."""
        self._runs: int | None = None
        """If the runs may be divided up, this is the greatest divisor of those of all starts."""
        counts = [task.repeat, *(op.repeat for op in self._starts if op.repeat is not None)]
        first, *others = task.bds
        is_alone = not others and first.successor is None and first.next_id is None
        has_parameter = any(op.repeat_word is not None for op in self._starts)
        if is_alone and not is_carried and not has_parameter:
            runs = [self._repeat(op) for op in self._starts]
            if all(type(count) is int and count >= 0 for count in counts):
                self._runs = gcd(*(count + 1 for count in runs if type(count) is int))

    def _repeat(self, start: ir.Start) -> ir.Operand:
        return self._task.repeat if start.repeat is None else start.repeat

    def frees(self, op: ir.TaskUse) -> list[ir.Op]:
        return [ir.Free(task, op.loc) for task in self._earlier]

    def changes(self) -> dict[int, list[ir.Op]]:
        """What replaces each op, by its `id`."""
        task, bds = self._task, []
        checks: list[ir.Op] = []
        beyond: list[_Dimension] = []
        joined = 1
        for bd in task.bds:
            if len(bd.sizes) > ir.DIMENSIONS:
                dims = self._constants(bd)
                length = prod(dim.size for dim in dims[:_INNER])
                if bd.length is not None:
                    what = f"{task.result}: the length, which the three inner sizes fix,"
                    checks.append(
                        ir.Require(bd.length, length, length, Code.LENGTH_MISMATCH, what, bd.loc)
                    )
                dims = self._simplified(bd, dims)
                joined = prod(dim.size for dim in dims[:_INNER]) // length
                sizes, strides = zip(*dims[: ir.DIMENSIONS], strict=True)
                beyond += dims[ir.DIMENSIONS :]
                bd = bd._replace(length=None, sizes=sizes, strides=strides)
            bds.append(bd)
        if beyond:
            return self._divided(bds[0], beyond, joined, checks)
        changes: dict[int, list[ir.Op]] = {id(task): [*checks, task._replace(bds=tuple(bds))]}
        for start in self._starts if joined > 1 else ():
            changes[id(start)] = [start._replace(repeat=self._runs_of(start) // joined - 1)]
        return changes

    def _runs_of(self, start: ir.Start) -> int:
        repeat = self._repeat(start)
        assert type(repeat) is int
        return repeat + 1

    def _constants(self, bd: ir.Bd) -> list[_Dimension]:
        dims = []
        for size, stride in zip(bd.sizes, bd.strides, strict=True):
            if type(size) is not int or type(stride) is not int or size < 1:
                message = f"with over {ir.DIMENSIONS} dimensions, sizes and strides are constants"
                raise error_at(Code.SIZE_RANGE, bd.loc, f"{message}, and each size is at least 1")
            dims.append(_Dimension(size, stride))
        return dims

    def _simplified(self, bd: ir.Bd, dims: list[_Dimension]) -> list[_Dimension]:
        """Gives at least four dimensions, and as few as give the same addresses."""
        most = pattern_limits(self._task.channel.tile.kind, bd.view.element_bits)
        inner, outer = dims[:_INNER], [dim for dim in dims[_INNER:] if dim.size > 1]
        # Locks and headers come once a run, so their runs cannot be joined.
        if self._runs is not None and not (bd.locking or bd.packet):
            inner = [inner[0], *(dim for dim in inner[1:] if dim.size > 1)]
            runs = self._runs
            while len(inner) < _INNER and outer and _can_join(inner, outer[0], runs, most):
                runs //= outer[0].size
                inner.append(outer.pop(0))
            inner += [_ABSENT] * (_INNER - len(inner))
        merged: list[_Dimension] = []
        for dim in outer:
            last = merged[-1] if merged else _ABSENT
            size = last.size * dim.size
            if merged and dim.stride == last.size * last.stride and size <= most.iterations:
                merged[-1] = _Dimension(size, last.stride)
            else:
                merged.append(dim)
        while len(merged) > 1 and merged[-1].stride == 0:  # The runs wrap around anyway.
            merged.pop()
        return inner + (merged or [_ABSENT])

    def _divided(
        self, bd: ir.Bd, beyond: list[_Dimension], joined: int, checks: list[ir.Op]
    ) -> dict[int, list[ir.Op]]:
        """Makes one task for each index of the dimensions `beyond` the fourth."""
        task, count, runs = self._task, prod(dim.size for dim in beyond), bd.sizes[_INNER]
        assert type(runs) is int
        round_runs = joined * runs * count
        need = f"{task.result} needs {count} tasks for its dimensions beyond the fourth"
        help = "write those dimensions as a loop over tasks"
        if count > len(task.channel.pool.ids):
            message = f"{need}, but {task.channel} reaches only {len(task.channel.pool.ids)} ids"
            raise error_at(Code.POOL_EXHAUSTED, bd.loc, message, help)
        if self._runs is None or bd.computed_id:
            message = (
                f"{need}, so it must be one descriptor without a computed id, have a constant "
                "repeat count, and not be yielded"
            )
            raise error_at(Code.SIZE_RANGE, bd.loc, message, help)
        if self._runs % round_runs:
            message = f"{need}, so each start must run it a multiple of {round_runs} times"
            raise error_at(Code.REPEAT_RANGE, task.loc, message, "it runs repeat_count + 1 times")

        for k in range(count - 1):
            self._earlier.append(ir.Value(f"{task.result.name}_{k}", task.result.bits))
            self._earlier[-1].is_task, self._earlier[-1].varies = True, task.result.varies
        parts = [*self._earlier, task.result]
        steps = ([k * dim.stride for k in range(dim.size)] for dim in reversed(beyond))
        changes = {id(task): checks}
        for part, offsets in zip(parts, product(*steps), strict=True):
            moved = bd._replace(offsets=(*bd.offsets, (sum(offsets), 1)))
            bds = (moved if part is parts[0] else moved._replace(id=None),)
            token = task.token and part is task.result
            changes[id(task)].append(
                ir.Configure(part, task.channel, bds, token, runs - 1, task.loc)
            )
        for use in self._uses:
            if type(use) is ir.Free:
                changes[id(use)] = [*self.frees(use), use]
            elif type(use) is ir.Start:
                rounds = self._runs_of(use) // round_runs
                if rounds * count > limits.PUSHES_PER_START:
                    message = f"this start takes over {limits.PUSHES_PER_START} pushes"
                    raise error_at(Code.REPEAT_RANGE, use.loc, message, help)
                order = (parts * rounds)[:-1]
                changes[id(use)] = [ir.Start(part, None, True, use.loc) for part in order]
                changes[id(use)].append(use._replace(repeat=None))
        return changes


def _can_join(inner: list[_Dimension], dim: _Dimension, runs: int, most: PatternLimits) -> bool:
    """Whether a dimension that counts runs can become part of one longer run."""
    length = dim.size * prod(size for size, _ in inner)
    fits = dim.size <= most.wrap and 0 < dim.stride <= most.stride and length <= most.length
    return fits and runs % dim.size == 0
