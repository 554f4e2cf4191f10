"""Lowers a pattern that is split at run time: its checks, its descriptors, and its pushes."""

from __future__ import annotations

from typing import NamedTuple

from codegen.analysis import layouts
from codegen.analysis.layouts import Dim, Layout
from codegen.devices.tiles import MAX_REPEAT
from codegen.diag import Code
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.expr import Int
from codegen.passes.lower.context import FURTHEST, Context
from codegen.passes.lower.pattern import PatternLowering, size_name, stride_name
from codegen.support import limits

_FEWER = "use fewer or smaller dimensions, or several transfers; dimension 0 is the innermost"


class Piece(NamedTuple):
    fields: dict[str, Int]
    offset_bytes: Int


class Pieces(PatternLowering):
    """The checks are of the pattern as it is written, so that messages are in its terms."""

    def __init__(self, ctx: Context, op: ir.PlacedBd, split: ir.Split) -> None:
        super().__init__(ctx, ctx.get, op.channel, op.bd, op.name)
        linear, total, given, self.own_runs = self.written()
        self.own_runs = ctx.within(self.own_runs, 1, x.WORD_MAX, Code.SIZE_RANGE, size_name(3))
        self.match_length(given, total, total)
        self.extent_words = self._extent(ctx.host_buffers.limit(op.bd.view.buffer))
        self.regroups = split.way is ir.Way.REGROUP
        dims = list(map(Dim, (*self.sizes[:3], self.own_runs), self.strides))
        layout = layouts.lay_out(dims, linear, self.limits, self.regroups, self.let)

        most, what = 1 + op.bd.spare.length, "the number of descriptors that the pattern takes"
        help = "a packet cannot be divided" if op.bd.packet else _FEWER
        count = self.let("descriptors", layout.descriptors)
        self.count = ctx.within(count, 1, most, Code.SIZE_RANGE, what, help)
        self.layout = layout = self._named(layout, most)
        size = layouts.product(dim.size for dim in layout.inner)
        is_merged = total != self.product(self.sizes[:3], "count")
        elements = x.select(layout.linear, total, size) if is_merged else size
        self.length(self.let("count", elements), "the product of the three inner sizes")
        self._walk(layout)
        if not self.regroups:
            self.iteration(layout.outer.size)

    def _extent(self, buffer_bytes: int | None) -> Int:
        """Checks the strides. Gives the words from the first that it touches to past the last."""
        ctx, sizes, strides = self.ctx, self.sizes, self.strides
        sizes[3] = ctx.within(sizes[3], 1, x.WORD_MAX, Code.SIZE_RANGE, size_name(3))
        longest = layouts.longest_stride(buffer_bytes, self.limits)
        extent: Int = 1
        for d, size in enumerate(sizes):
            if d == 0 and self.limits.element_bits != 32:
                extent, strides[0] = self.words(size), 1
            elif size != 1:
                is_used, what = x.compare(">", size, 1), stride_name(d)
                strides[d] = ctx.within_if(is_used, strides[d], 0, longest, Code.STRIDE_RANGE, what)
                span = self.let("span", x.multiply_capped(size - 1, self.words(strides[d])))
                what = f"the span of dimension {d} in words"
                extent = extent + ctx.within(span, 0, FURTHEST // 4, Code.STRIDE_RANGE, what)
        return extent

    def _named(self, layout: Layout, most: int) -> Layout:
        def few(name: str, count: Int) -> Int:
            return self.let(name, x.known(count, 1, most))

        return layout._replace(
            inner=tuple(
                Dim(self.let(f"d{d}_size", size), self.let(f"d{d}_stride", stride))
                for d, (size, stride) in enumerate(layout.inner)
            ),
            links=tuple(Dim(few("links", size), stride) for size, stride in layout.links),
            lanes=few("lanes", layout.lanes),
            odd_lanes=self.let("odd_lanes", x.known(layout.odd_lanes, 0, most - 1)),
            linear=self.let("is_linear", layout.linear),
        )

    def _walk(self, layout: Layout) -> None:
        """A size that is too large for its wrap belongs to the last dimension in use."""
        limits, strided = self.limits, x.negate(layout.linear)
        for d, most in enumerate((limits.row, limits.wrap)):
            size = layout.inner[d].size
            if (wraps := x.all_of(strided, x.compare("<=", size, most))) != 0:
                size = x.known(size, 1, most)
                self.field(f"d{d}_wrap", x.select(wraps, size if d else self.words(size), 0))
        for d, (size, stride) in enumerate(layout.inner):
            if d > 0 or limits.element_bits == 32:
                self._step(f"d{d}_step", self.takes_steps(d, strided, size, stride), stride)

    def _step(self, name: str, is_used: Int, stride: Int) -> None:
        least, most = self.limits.grain, self.limits.stride
        may_fit = x.low(stride) <= most and x.high(stride) >= least
        step = self.words(x.known(stride, least, most)) - 1 if may_fit else 0
        self.field(name, x.select(is_used, step, 0))

    def piece(self, position: Int) -> Piece:
        """Gives the descriptor at this place in the chain."""
        layout, (size, stride), lanes = self.layout, self.layout.outer, self.layout.lanes
        steps = []
        for link in layout.links:
            if position != 0:
                steps.append((x.divide("%", position, link.size), link.stride))
                position = position // link.size
        if self.regroups:
            turn, runs = x.known(position, 0, x.high(lanes) - 1), size // lanes
            if layout.odd_lanes != 0:
                turn = self.let("turn", turn + layout.odd_lanes)
                turn, runs = x.divide("%", turn, lanes), runs + x.compare(">=", turn, lanes)
            steps.append((turn, stride))
            runs = self.let("runs", runs)
            moves = x.all_of(x.compare(">", runs, 1), x.compare(">", stride, 0))
            last = x.known(runs - 1, 0, self.limits.iterations - 1) if moves != 0 else 0
            self.field("iteration_wrap", x.select(moves, last, 0))
            self._step("iteration_step", moves, x.multiply_capped(lanes, stride))
        words = sum(x.multiply_capped(k, self.words(step)) for k, step in steps if k != 0)
        return Piece(dict(self.fields), x.known(words, 0, FURTHEST // 4) * 4)


def runs_of(ctx: Context, repeat: ir.Operand | None, pieces: Pieces | None) -> Int:
    """Without a repeat count, a task runs once through its fourth dimension."""
    if repeat is None:
        return pieces.own_runs if pieces else 1
    most = limits.PUSHES_PER_START * (MAX_REPEAT + 1) - 1
    return ctx.within(ctx.get(repeat), 0, most, Code.REPEAT_RANGE, "the repeat count") + 1


def lower_rounds(ctx: Context, op: ir.Rounds, pieces: Pieces | None, count: Int) -> None:
    """`pieces` are those of `op.split`, whose chain has `count` descriptors."""
    runs = runs_of(ctx, op.repeat, pieces)
    if pieces and pieces.regroups:
        unit = pieces.layout.unit
        rule = "be a multiple of the size of dimension 3, which is split"
        is_whole = 1 if op.repeat is None else x.equal(x.divide("%", runs, unit), 0)
        ctx.require(is_whole, runs, Code.REPEAT_RANGE, "the number of runs", rule)
        rounds = 1 if runs == unit else x.known(runs // unit, 1, x.WORD_MAX)
        pushes = layouts.pushes(pieces.layout, ctx.let("rounds", rounds), ctx.let)
    else:
        copies = count if op.split and op.split.way is ir.Way.COPY else 1
        pushes = layouts.pushes_of_copies(runs, copies, ctx.let)
        _warn_of_waiting(ctx, op, x.high(copies))
    leading = ctx.let("further_pushes", pushes.leading)
    what = f"the number of further pushes, of {MAX_REPEAT + 1} runs each,"
    leading = ctx.within(leading, 0, op.most_leading, Code.REPEAT_RANGE, what)
    most = x.high(count) - 1 if op.entry else 0
    what = "the place at which the first push enters the chain"
    entry = ctx.within(ctx.let("entry", pushes.entry), 0, most, Code.SIZE_RANGE, what)
    results = op.leading, op.leading_repeat, op.last_repeat, op.entry
    for result, value in zip(results, pushes._replace(leading=leading, entry=entry), strict=True):
        if result:
            ctx.values[result] = ctx.let(result.name, value)


def _warn_of_waiting(ctx: Context, op: ir.Rounds, copies: int) -> None:
    """A count that has no bound but the limit of all counts tells nothing."""
    pushes = op.most_leading // copies + 1 + (copies > 1)
    if pushes > op.channel.depth and op.most_leading < limits.PUSHES_PER_START - 1:
        message = f"the repeat count may take {pushes} pushes, more than the queue holds"
        help = "the stream then stops here until the channel has worked through the first of them"
        ctx.warn(Code.LONG_REPEAT, message, help)
