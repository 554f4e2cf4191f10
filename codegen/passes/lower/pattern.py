"""Turns sizes and strides in elements into a descriptor's length, wrap, step and pad fields."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from codegen.devices.limits import pattern_limits
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.design import Channel
from codegen.ir.expr import Int
from codegen.passes.lower.context import Context

Get = Callable[[ir.Operand], Int]

_WHOLE_WORDS = "a DMA moves whole 32-bit words"
_SIZE_HELP = "write it as two dimensions, or as several transfers; dimension 0 is the innermost"


class Pattern(NamedTuple):
    fields: dict[str, Int]
    extent_words: Int
    """It spans this much, from the first word that it can touch to just past the last."""


def lower_pattern(ctx: Context, op: ir.PlacedBd) -> Pattern:
    bd = op.bd
    if bd.growth and bd.length == 0:  # The sizes give only the shape of what is added.
        shape = PatternLowering(ctx, ctx.get, op.channel, bd._replace(length=None), op.name)
        return Pattern((shape.strided().fields if bd.sizes else {}) | {"length": 0}, 0)
    lowering = PatternLowering(ctx, ctx.get, op.channel, bd, op.name)
    return lowering.strided() if bd.sizes else lowering.flat()


def lower_static_pattern(ctx: Checker, channel: Channel, bd: ir.Bd) -> dict[str, Int]:
    return PatternLowering(ctx, constant, channel, bd, "").static()


def constant(operand: ir.Operand | None) -> int:
    assert isinstance(operand, int)
    return operand


class PatternLowering:
    def __init__(self, ctx: Checker, get: Get, channel: Channel, bd: ir.Bd, name: str) -> None:
        self.ctx = ctx
        self.channel = channel
        self.bd = bd
        self.name = name
        self.kind = channel.tile.kind
        self.limits = pattern_limits(self.kind, bd.view.element_bits)
        self.sizes = [get(size) for size in bd.sizes]
        self.strides = [get(stride) for stride in bd.strides]
        self.get = get
        self.fields: dict[str, Int] = {}

    def words(self, elements: Int) -> Int:
        return elements // self.limits.grain * self.limits.grain_words

    def whole(self, elements: Int, what: str) -> Int:
        return self.ctx.multiple(elements, self.limits.grain, Code.MISALIGNED, what, _WHOLE_WORDS)

    def let(self, name: str, value: Int) -> Int:
        return self.ctx.let(f"{self.name}_{name}", value)

    def field(self, name: str, value: Int) -> Int:
        self.fields[name] = self.let(name, value)
        return self.fields[name]

    def length(self, elements: Int, what: str, least: int = 1) -> Int:
        """Checks a length in elements, and writes it."""
        elements = self.ctx.within(elements, least, self.limits.length, Code.LENGTH_RANGE, what)
        return self.field("length", self.words(self.whole(elements, what)))

    def flat(self) -> Pattern:
        assert self.bd.length is not None
        return Pattern(self.fields, self.length(self.get(self.bd.length), "the length"))

    def strided(self) -> Pattern:
        linear, total, given, runs = self.written()
        padded = self.product(self.pad(), "padded_count") if self.bd.pads else total
        length = self.length(padded, "the product of the three inner sizes")
        self.match_length(given, total, padded)
        extent = x.select(linear, length, self.walk(linear)) + self.iteration(runs)
        return Pattern(self.fields, extent)

    def written(self) -> tuple[Int, Int, Int | None, Int]:
        """Gives whether it is linear, the elements of a run, the given length, and the runs."""
        sizes, strides = self.sizes, self.strides
        if self.limits.element_bits != 32:
            self.adjacent_elements()
        for d in (1, 2, 3):
            strides[d] = self.whole(strides[d], stride_name(d))
        linear = self.linear()
        total = self.product(sizes[:3], "count")
        runs = sizes[3]
        given = None if self.bd.length is None else self.get(self.bd.length)
        if given is not None and self.kind.is_shim and runs != 1 and linear != 0:
            total, runs = self.merge_runs(linear, total, given)
        return linear, total, given, runs

    def match_length(self, given: Int | None, total: Int, padded: Int) -> None:
        if given is not None:
            rule = f"be {total}," if isinstance(total, int) else "be"
            self.ctx.require(
                x.any_of(x.equal(given, total), x.equal(given, padded)),
                given,
                Code.LENGTH_MISMATCH,
                "the length",
                f"{rule} the product of the three inner sizes",
                "the fourth dimension steps from run to run, and is not part of the length",
            )

    def static(self) -> dict[str, Int]:
        """A static program's pattern has no iteration, and ends at the length, which counts the
        pads. A length of 0 leaves just the locks.

        With a length beyond the sizes, the outermost dimension wraps if the hardware's can, and the
        pattern starts again one word further on.
        """
        ctx, limits, sizes, pads = self.ctx, self.limits, self.sizes, self.bd.pads
        self.length(constant(self.bd.length), "the length", least=0)
        overruns = not pads and constant(self.bd.length) > prod(map(constant, self.bd.sizes))
        all_wrap = overruns or bool(pads)
        pairs = zip(self.bd.sizes, self.bd.strides, strict=True)
        strides = tuple(1 if size == 1 else constant(stride) for size, stride in pairs)
        if not sizes or (ir.is_contiguous(self.bd.sizes, strides) and not all_wrap):
            return self.fields
        if limits.element_bits != 32:
            self.adjacent_elements()
        for d, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
            can_wrap = f"d{d}_wrap" in self.kind.bd_fields
            goes_on = overruns and not can_wrap
            if goes_on:  # Even a dimension of size 1 then takes steps.
                stride = constant(self.bd.strides[d]) or limits.grain
            if (size != 1 or goes_on) and (d, stride) != (0, 1):
                ctx.within(stride, 1, limits.stride, Code.STRIDE_RANGE, stride_name(d))
                self.field(f"d{d}_step", self.words(self.whole(stride, stride_name(d))) - 1)
            if can_wrap and (d + 1 < len(sizes) or all_wrap):
                ctx.within(size, 1, limits.wrap if d else limits.row, Code.SIZE_RANGE, size_name(d))
                self.field(f"d{d}_wrap", size if d else self.words(self.whole(size, size_name(d))))
        if pads:
            self.pad()
        return self.fields

    def adjacent_elements(self) -> None:
        """The inner stride must be 1, except for a lone element that is whole words."""
        ctx, stride = self.ctx, self.strides[0]
        help = "the hardware steps by words, so it cannot skip elements of another width"
        alone = x.equal(self.sizes[0], 1) if self.limits.grain == 1 else 0
        if alone == 0:
            self.strides[0] = ctx.within(stride, 1, 1, Code.STRIDE_RANGE, stride_name(0), help)
        else:
            holds = x.any_of(alone, x.equal(stride, 1))
            ctx.require(holds, stride, Code.STRIDE_RANGE, stride_name(0), "be 1", help)

    def product(self, factors: list[Int], name: str) -> Int:
        total = factors[0]
        for other in factors[1:]:
            total = x.multiply_capped(total, other)
        return self.let(name, total)

    def linear(self) -> Int:
        """Checks the three inner sizes. Gives 1 where the descriptor is to use no dimensions.

        Where only run-time values can tell, dimensions are used unless they might not fit.
        """
        ctx, sizes, limits = self.ctx, self.sizes, self.limits
        (s0, s1, s2, _), (t0, t1, t2, _) = sizes, self.strides
        joins_rows = x.equal(t1, s0) if self.kind.is_shim else 0
        rows = x.all_of(x.equal(t0, 1), x.any_of(x.equal(s1, 1), joins_rows))
        if not self.kind.is_shim:
            rows = x.all_of(rows, x.equal(s2, 1), x.equal(t1, 0), x.equal(t2, 0))
        wraps = (limits.row, limits.wrap, limits.wrap if self.bd.pads else limits.length)
        might_not_fit = x.high(s0) > wraps[0] or (joins_rows != 0 and x.high(s1) > wraps[1])
        could_fit = bool(self.bd.split) or (x.low(s0) <= wraps[0] and x.low(s1) <= wraps[1])
        joins_planes = isinstance(s0, int) and isinstance(s1, int) and t2 == s0 * s1
        surely = rows == 1 and (s2 == 1 or joins_planes)
        maybe = surely or (rows != 0 and could_fit and (might_not_fit or self.may_merge_runs()))
        maybe = maybe and not self.bd.pads
        for d in range(3):
            most = limits.length if maybe or self.bd.split else wraps[d]
            sizes[d] = ctx.within(sizes[d], 1, most, Code.SIZE_RANGE, size_name(d), _SIZE_HELP)
        sizes[0] = self.whole(sizes[0], size_name(0))
        if not maybe:
            return 0
        planes = x.any_of(x.equal(sizes[2], 1), x.equal(t2, x.multiply_capped(sizes[0], sizes[1])))
        return self.let("is_linear", x.all_of(rows, planes))

    def may_merge_runs(self) -> bool:
        shortest_run = prod(max(x.low(size), 1) for size in self.sizes[:3])
        is_task = self.bd.length is not None
        return is_task and self.sizes[3] != 1 and x.high(self.strides[3]) >= shortest_run

    def merge_runs(self, linear: Int, total: Int, given: Int) -> tuple[Int, Int]:
        """A contiguous pattern whose length covers all four dimensions is one plain run."""
        ctx, joined = self.ctx, x.all_of(linear, x.equal(self.strides[3], total))
        if joined == 0:
            return total, self.sizes[3]
        runs = ctx.within(self.sizes[3], 1, x.INT64_MAX, Code.SIZE_RANGE, size_name(3))
        whole = self.product([total, runs], "whole")
        merged = self.let("is_one_run", x.all_of(joined, x.equal(given, whole)))
        return self.let("count", x.select(merged, whole, total)), x.select(merged, 1, runs)

    def walk(self, linear: Int) -> Int:
        """Writes the fields of the three inner dimensions. Gives the words that one run spans."""
        ctx, limits, sizes = self.ctx, self.limits, self.sizes
        strided = x.negate(linear)
        counts = [self.words(sizes[0]), sizes[1], sizes[2]]
        for d, most in enumerate((limits.row, limits.wrap)):
            size = ctx.within_if(
                strided, sizes[d], 1, most, Code.SIZE_RANGE, size_name(d), _SIZE_HELP
            )
            self.field(f"d{d}_wrap", x.select(linear, 0, size if d else self.words(size)))
        if self.bd.pads:
            self.field("d2_wrap", sizes[2])
        span: Int = 1
        for d, stride in enumerate(self.strides[:3]):
            if d == 0 and limits.element_bits != 32:
                step: Int = 0
            else:
                used, what = self.takes_steps(d, strided, sizes[d], stride), stride_name(d)
                stride = ctx.within_if(used, stride, 1, limits.stride, Code.STRIDE_RANGE, what)
                step = self.field(f"d{d}_step", x.select(used, self.words(stride) - 1, 0))
            span = span + (counts[d] - 1) * (step + 1)
        return span

    def takes_steps(self, d: int, strided: Int, size: Int, stride: Int) -> Int:
        used = x.all_of(strided, x.compare(">", size, 1))
        if d == 0 and x.low(stride) >= 1:  # mlir-aie writes it even for a single element.
            return x.all_of(strided, x.any_of(used, x.compare("<=", stride, self.limits.stride)))
        return used

    def iteration(self, runs: Int) -> Int:
        """Writes the fields of the fourth dimension. Gives the words that it adds to the span."""
        ctx, limits, stride = self.ctx, self.limits, self.strides[3]
        most = limits.plain_runs if x.low(stride) <= 0 else limits.iterations
        runs = ctx.within(self.let("runs", runs), 1, most, Code.SIZE_RANGE, size_name(3))
        several = x.compare(">", runs, 1)
        stride = ctx.within_if(several, stride, 0, limits.stride, Code.STRIDE_RANGE, stride_name(3))
        moves = x.compare(">", stride, 0)
        runs = ctx.within_if(moves, runs, 1, limits.iterations, Code.SIZE_RANGE, size_name(3))
        wrap = self.field("iteration_wrap", x.select(moves, runs - 1, 0))
        step = self.words(x.known(stride, 1, limits.stride)) - 1 if moves != 0 else 0
        step = self.field("iteration_step", x.select(x.all_of(several, moves), step, 0))
        return wrap * (step + 1)

    def pad(self) -> list[Int]:
        """Writes the pad fields. Gives the inner sizes with their pads."""
        ctx, channel, pads = self.ctx, self.channel, self.bd.pads
        if not self.kind.is_memtile or channel.direction is not Direction.MM2S:
            raise ctx.error(Code.BAD_PADDING, f"{channel} cannot pad; a memtile's MM2S channels do")
        if any(map(any, pads[3:])):
            raise ctx.error(Code.BAD_PADDING, "the fourth dimension cannot be padded")
        sizes = self.sizes[:3]
        for d, pair in enumerate(pads[:3]):
            for side, count in zip(("before", "after"), pair, strict=True):
                name, what = f"d{d}_zero_{side}", f"the padding {side} dimension {d}"
                most = self.kind.pad_limit(name)
                if d == 0:
                    most = most // self.limits.grain_words * self.limits.grain
                    self.whole(count, what)
                ctx.within(count, 0, most, Code.BAD_PADDING, what)
                words = count // self.limits.grain * self.limits.grain_words
                self.fields |= self.kind.pad_fields(name, count if d else words)
            sizes[d] = sizes[d] + sum(pair)
        return sizes


def size_name(dimension: int) -> str:
    return f"the size of dimension {dimension}"


def stride_name(dimension: int) -> str:
    return f"the stride of dimension {dimension}"
