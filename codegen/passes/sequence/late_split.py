"""Marks the transfers that lowering is to split, since only their run-time values can tell how.

The same goes for constant patterns that no plain chain can hold. A marked task keeps one
descriptor and one start until ids are chosen, so it costs the other tasks nothing.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from codegen.analysis import layouts
from codegen.analysis.layouts import Dim, Layout
from codegen.analysis.operand_ranges import OperandRanges
from codegen.analysis.tasks import Tasks
from codegen.devices.limits import pattern_limits
from codegen.devices.tiles import MAX_REPEAT, TileKind
from codegen.diag import Code
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, HostBuffer
from codegen.ir.expr import Int
from codegen.support import limits

_Transfer = ir.Configure | ir.Memcpy
_MOST_RUNS = limits.PUSHES_PER_START * (MAX_REPEAT + 1)
_LARGEST_I32 = (1 << 31) - 1


class _Shape(NamedTuple):
    """A pattern that may not fit its descriptor."""

    layout: Layout
    regroups: bool
    may_wrap_late: bool
    """One of its two inner sizes may be too large for a wrap."""
    is_bounded: bool


class _Run(NamedTuple):
    """A start, or a memcpy."""

    op: ir.Start | ir.Memcpy
    repeat: ir.Operand | None
    """With None it runs once through its fourth dimension."""
    pushes: layouts.Pushes


class _Plan(NamedTuple):
    op: _Transfer
    shapes: list[_Shape | None]
    runs: list[_Run]

    @property
    def is_open(self) -> bool:
        """Whether the ranges allow values that no split could serve."""
        most = len(self.op.channel.pool.ids)
        return any(s and x.high(s.layout.descriptors) > most for s in self.shapes) or any(
            x.high(run.pushes.leading) >= limits.PUSHES_PER_START for run in self.runs
        )


def mark_late_splits(sequence: ir.Sequence, loose_types: bool) -> ir.Sequence:
    """Needs a folded sequence. Gives descriptors their `split`, and starts their `Rounds`."""
    if not any(map(_may_not_fit, traverse.walk(sequence.body))):
        return sequence
    plans = _Planner(sequence, loose_types).plans()
    are_many_open = sum(plan.is_open for plan in plans) > limits.OPEN_SPLITS
    changes: dict[int, list[ir.Op]] = {}
    for plan in plans:
        is_frugal = are_many_open and plan.is_open
        if not is_frugal or any(shape and shape.may_wrap_late for shape in plan.shapes):
            changes |= _changes(plan, is_frugal)
    return sequence.with_ops(traverse.rewrite(sequence.body, lambda op: changes.get(id(op))).ops)


def _may_not_fit(op: ir.Op) -> bool:
    if type(op) is ir.Configure or type(op) is ir.Memcpy:
        kind = op.channel.tile.kind
        for bd in op.bds:
            if bd.sizes and not _always_fits(kind, bd.view.element_bits, bd.sizes, bd.strides):
                return True
    return (type(op) is ir.Configure or type(op) is ir.Start) and type(op.repeat) is ir.Value


@lru_cache(4096)
def _always_fits(
    kind: TileKind,
    element_bits: int,
    sizes: tuple[ir.Operand, ...],
    strides: tuple[ir.Operand, ...],
) -> bool:
    dims = [Dim(n, t) for n, t in zip(sizes, strides, strict=True) if type(n) is type(t) is int]
    if len(dims) != ir.DIMENSIONS:
        return False
    return layouts.fits(dims, _linear(kind, dims), pattern_limits(kind, element_bits)) == 1


def _linear(kind: TileKind, dims: list[Dim]) -> Int:
    (s0, t0), (s1, t1), (s2, t2), _ = dims
    if not kind.is_shim:
        return x.all_of(*map(x.equal, (t0, s1, s2, t1, t2), (1, 1, 1, 0, 0)))
    rows = x.any_of(x.equal(s1, 1), x.equal(t1, s0))
    planes = x.any_of(x.equal(s2, 1), x.equal(t2, x.multiply_capped(s0, s1)))
    return x.all_of(x.equal(t0, 1), rows, planes)


def _unnamed(_: str, value: Int) -> Int:
    return value


class _Planner:
    def __init__(self, sequence: ir.Sequence, loose_types: bool) -> None:
        self._loose_types = loose_types
        self._ranges = OperandRanges(sequence)
        tasks = Tasks(sequence)
        starts = [op for op in traverse.walk(sequence.body) if type(op) is ir.Start]
        passed = {side for phi in tasks.phis for side in (phi.first, phi.second)}
        direct = {value for value, task in tasks.items() if task.origin.result is value}
        self._tasks = tasks
        self._hidden = passed & tasks.with_aliases({op.task for op in starts} - direct)
        """These tasks may be started under another name, or with a count from a parameter."""
        self._hidden |= {op.task for op in starts if op.repeat_word is not None}
        self._shapes: dict[object, _Shape | None] = {}

    def plans(self) -> list[_Plan]:
        found: dict[object, _Plan] = {}
        for op in self._ranges.walk():
            if type(op) is ir.Configure:
                found[op.result] = _Plan(op, [self._shape(op, bd) for bd in op.bds], [])
            elif type(op) is ir.Memcpy:
                if shape := self._shape(op, op.bd):
                    run = self._run(op, None, op.bd, shape)
                    found[id(op)] = _Plan(op, [shape], [run])
            elif type(op) is ir.Start and op.task in self._tasks and op.repeat_word is None:
                task = self._tasks[op.task].origin
                if task.result is op.task and op.task not in self._hidden:
                    plan, repeat = found[op.task], task.repeat if op.repeat is None else op.repeat
                    plan.runs.append(self._run(op, repeat, task.bds[0], plan.shapes[0]))
                elif type(op.repeat) is ir.Value:
                    run = self._run(op, op.repeat, task.bds[0], None)
                    found[id(op)] = _Plan(task._replace(bds=()), [], [run])
        return [
            plan for plan in found.values() if any(plan.shapes) or any(map(_is_long, plan.runs))
        ]

    def _shape(self, op: _Transfer, bd: ir.Bd) -> _Shape | None:
        if not bd.sizes or bd.pads or bd.growth:
            return None
        is_alone = len(op.bds) == 1 and bd.successor is None and bd.next_id is None
        is_hidden = isinstance(op, ir.Configure) and op.result in self._hidden
        # Locks and headers come once a run.
        regroups = is_alone and not (is_hidden or bd.locking or bd.packet)
        kind, bits = op.channel.tile.kind, bd.view.element_bits
        for size in bd.sizes:
            self._ranges.require_positive(size)
        values = tuple(map(self._ranges.get, bd.sizes + bd.strides))
        is_loose = self._loose_types and type(bd.view.buffer) is HostBuffer
        room = None if is_loose else bd.view.buffer.size_bytes
        key = kind, bits, room, regroups, values, tuple((x.low(v), x.high(v)) for v in values)
        if key not in self._shapes:
            self._shapes[key] = _shape(kind, bits, room, values, regroups)
        return self._shapes[key]

    def _run(
        self, op: ir.Start | ir.Memcpy, repeat: ir.Operand | None, bd: ir.Bd, shape: _Shape | None
    ) -> _Run:
        layout = shape.layout if shape and shape.regroups else layouts.AS_WRITTEN
        if shape and repeat is not None and self._ranges.is_one_below(repeat, bd.sizes[3]):
            repeat = None
        given = self._ranges.get(bd.sizes[3]) if repeat is None else self._ranges.get(repeat) + 1
        runs = x.known(given, 1, x.WORD_MAX) if x.low(given) <= x.WORD_MAX else 1
        rounds = x.known(runs // layout.unit, 1, x.WORD_MAX) if x.high(given) >= 1 else 1
        if repeat is None and layout.unit != 1 and x.low(self._ranges.get(bd.strides[3])) > 0:
            # Either it is one round, or its runs are those of a fourth dimension that fits.
            pushes = layouts.pushes(layout, 1, _unnamed)
            return _Run(op, None, pushes._replace(last_repeat=x.Var("", 0, MAX_REPEAT)))
        return _Run(op, repeat, layouts.pushes(layout, 1 if rounds == 0 else rounds, _unnamed))


def _is_long(run: _Run) -> bool:
    return type(run.repeat) is ir.Value and x.high(run.pushes.leading) > 0


def _shape(
    kind: TileKind, bits: int, room_bytes: int | None, values: tuple[Int, ...], regroups: bool
) -> _Shape | None:
    """Gives None for a pattern that always fits, and for one that lowering is sure to refuse."""
    most, dims = pattern_limits(kind, bits), []
    furthest = layouts.longest_stride(room_bytes, most)
    for d, (size, stride) in enumerate(zip(values[:4], values[4:], strict=True)):
        longest = most.length if d < 3 else x.WORD_MAX
        if size == 1 or (d == 0 and bits != 32):
            stride = 1 if d == 0 and bits != 32 else stride
        elif x.high(stride) < 0 or x.low(stride) > furthest:
            return None
        else:
            stride = x.known(stride, 0, furthest)
        if room_bytes is not None and x.low(stride) > 0:
            longest = min(longest, room_bytes * 8 // bits // x.low(stride) + 1)
        if x.high(size) < 1 or x.low(size) > longest:
            return None
        dims.append(Dim(x.known(size, 1, longest), stride))
    if isinstance(dims[0].size, int) and dims[0].size % most.grain:
        return None
    linear = _linear(kind, dims)
    if layouts.fits(dims, linear, most) == 1:
        return None
    layout = layouts.lay_out(dims, linear, most, regroups, _unnamed)
    may_wrap_late = x.any_of(linear, layouts.wraps_fit(dims, most)) != 1
    is_bounded = all(isinstance(value, int) or value.high < _LARGEST_I32 for value in values)
    return _Shape(layout, regroups, may_wrap_late, is_bounded)


def _changes(plan: _Plan, is_frugal: bool) -> dict[int, list[ir.Op]]:
    """What replaces each op, by its `id`. A frugal transfer gets one descriptor and one push."""
    op = plan.op
    bds = [_marked(bd, shape, is_frugal) for bd, shape in zip(op.bds, plan.shapes, strict=True)]
    if not is_frugal and _may_be_copied(plan):
        most = max(x.high(run.pushes.leading) for run in plan.runs)
        needed = most // (op.channel.depth - 1) if most >= op.channel.depth else 0
        split = ir.Split(ir.Way.COPY, min(most, len(op.channel.pool.ids) - 1), needed)
        bds[0] = bds[0]._replace(split=split, repeat=plan.runs[0].repeat)
    changes: dict[int, list[ir.Op]] = {}
    regroups = bool(bds and bds[0].split and bds[0].split.way is not ir.Way.CHAIN)
    moves_count = False
    for run in plan.runs:
        rounds = _rounds(run, op.channel, bds[0].split if bds else None, is_frugal)
        if isinstance(run.op, ir.Memcpy):
            changes[id(op)] = [rounds, run.op._replace(bd=bds[0])]
        elif regroups or _is_long(run):
            changes[id(run.op)] = [rounds, run.op._replace(repeat=rounds.last_repeat)]
            moves_count = True
        elif run.op.repeat is None and isinstance(op, ir.Configure):
            changes[id(run.op)] = [run.op._replace(repeat=op.repeat)]
    if isinstance(op, ir.Configure) and bds:
        changes[id(op)] = [op._replace(bds=tuple(bds), repeat=0 if moves_count else op.repeat)]
        if moves_count and (type(op.repeat) is not int or op.repeat < 0):
            what = f"{op.result}: the repeat count"
            check = ir.Require(op.repeat, 0, _MOST_RUNS - 1, Code.REPEAT_RANGE, what, op.loc)
            changes[id(op)].insert(0, check)
    return changes


def _marked(bd: ir.Bd, shape: _Shape | None, is_frugal: bool) -> ir.Bd:
    if shape is None:
        return bd
    further = 0 if is_frugal or bd.packet else x.high(shape.layout.descriptors) - 1
    way = ir.Way.REGROUP if shape.regroups else ir.Way.CHAIN
    return bd._replace(split=ir.Split(way, further, further if shape.is_bounded else 0))


def _may_be_copied(plan: _Plan) -> bool:
    """Whether one descriptor may have many runs that are alike, and knows their number."""
    op, runs = plan.op, plan.runs
    if len(plan.shapes) != 1 or not any(x.high(run.pushes.leading) > 1 for run in runs):
        return False
    (bd,), (shape,) = op.bds, plan.shapes
    if bd.pads or bd.growth or bd.successor is not None or bd.next_id is not None:
        return False
    if isinstance(op, ir.Configure) and any(
        isinstance(run.op, ir.Start) and run.op.repeat is not None for run in runs
    ):
        return False
    if shape:
        return shape.layout.descriptors == 1 and shape.layout.outer.size == 1
    return not bd.sizes or bd.sizes[3] == 1 or bd.strides[3] == 0


def _rounds(run: _Run, channel: Channel, split: ir.Split | None, is_frugal: bool) -> ir.Rounds:
    def result(name: str, is_needed: bool) -> ir.Value | None:
        return ir.Value(name, 64) if is_needed and not is_frugal else None

    most = 0 if is_frugal else min(x.high(run.pushes.leading), limits.PUSHES_PER_START - 1)
    return ir.Rounds(
        ir.Value("repeat", 64, range(MAX_REPEAT + 1)),
        result("pushes", most > 0),
        result("leading_repeat", most > 0),
        result("entry", run.pushes.entry != 0 or bool(split and split.way is ir.Way.COPY)),
        most,
        channel,
        split,
        run.repeat,
        run.op.loc,
    )
