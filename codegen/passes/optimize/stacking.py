"""Which one descriptor visits the addresses of several transfers that lie a steady step apart?

Sizes, strides and steps count elements, and dimensions run innermost first.
"""

from __future__ import annotations

from enum import Enum
from functools import lru_cache
from math import prod
from typing import NamedTuple

from codegen.devices.limits import PatternLimits, pattern_limits
from codegen.devices.tiles import MAX_REPEAT
from codegen.ir import sequence as ir
from codegen.ir.sequence import Operand

MOST_RUNS = MAX_REPEAT + 1


class Dimension(NamedTuple):
    size: int
    stride: int


Walk = tuple[Dimension, ...]
"""The addresses of all runs, in as few dimensions as give them. Only the last stride can be 0."""

_ABSENT = Dimension(1, 0)


def limits_of(task: ir.Configure) -> PatternLimits:
    return pattern_limits(task.channel.tile.kind, task.bds[0].view.element_bits)


def walk_of(bd: ir.Bd, runs: int, limits: PatternLimits) -> Walk | None:
    """Gives None unless the pattern is constant and sound, and the runs take it round in full."""
    return None if bd.pads else _walk(bd.length, bd.sizes, bd.strides, runs, limits)


@lru_cache(4096)
def _walk(
    length: Operand | None,
    sizes: tuple[Operand, ...],
    strides: tuple[Operand, ...],
    runs: int,
    limits: PatternLimits,
) -> Walk | None:
    pairs = zip(sizes or (length, 1, 1, 1), strides or (1, 0, 0, 0), strict=True)
    dims = [Dimension(n, step) for n, step in pairs if type(n) is int and type(step) is int]
    if len(dims) != ir.DIMENSIONS or any(n < 1 or step < 0 for n, step in dims):
        return None
    *inner, iteration = dims
    if iteration.stride == 0:
        iteration = _ABSENT
    if (
        length not in (None, prod(size for size, _ in inner))
        or runs % iteration.size
        or any(size > 1 and stride == 0 for size, stride in inner)
        or any(n % limits.grain for n in (dims[0].size, *(stride for _, stride in dims[1:])))
        or (dims[0].stride != 1 and limits.element_bits != 32)
    ):
        return None
    walk = [Dimension(1, 1)]
    for dim in (*inner, iteration, Dimension(runs // iteration.size, 0)):
        if dim.stride == walk[-1].size * walk[-1].stride:
            walk[-1] = Dimension(walk[-1].size * dim.size, walk[-1].stride)
        elif dim.size > 1:
            walk.append(dim)
    is_skipping = walk[0].size == 1 and len(walk) > 1 and walk[1].stride
    return tuple(walk[1:] if is_skipping and limits.element_bits == 32 else walk)


def extent(walk: Walk) -> int:
    """Gives the elements from the first one to just past the last."""
    return 1 + sum((size - 1) * stride for size, stride in walk)


def is_linear(walk: Walk) -> bool:
    return len(walk) == 1 and walk[0].stride == 1


class Slot(Enum):
    """The part of a descriptor that counts the transfers."""

    LENGTH = "length"
    DIMENSION = "dimension"
    ITERATION = "iteration"


class Stack(NamedTuple):
    slot: Slot
    inner: Walk
    unit: int
    """Each transfer adds this much to the slot's size."""
    stride: Operand
    most: int
    """The descriptor can stand for this many transfers."""

    def bd(self, first: ir.Bd, size: Operand) -> ir.Bd:
        """An iteration needs `size` runs, and the other slots one."""
        if self.slot is Slot.LENGTH:
            return first._replace(length=size, sizes=(), strides=())
        dims: list[tuple[Operand, Operand]] = [_ABSENT] * ir.DIMENSIONS
        dims[: len(self.inner)] = self.inner
        dims[-1 if self.slot is Slot.ITERATION else -2] = size, self.stride
        sizes, strides = zip(*dims, strict=True)
        return first._replace(length=None, sizes=sizes, strides=strides)


@lru_cache(4096)
def stacked(walk: Walk, step: Operand, limits: PatternLimits) -> Stack | None:
    """The caller holds a run-time step to the limits of a stride."""
    unit, stride = 1, step
    if walk[-1].stride == 0:
        return None
    if step == walk[-1].size * walk[-1].stride:
        walk, (unit, stride) = walk[:-1], walk[-1]
        if not walk and stride == 1:
            return Stack(Slot.LENGTH, (), unit, 1, limits.length // unit)
    if type(stride) is int and not (0 < stride <= limits.stride and stride % limits.grain == 0):
        return None
    inner = _within_wraps(walk or (Dimension(1, 1),), limits)
    if inner and len(inner) <= 2:
        each = unit * prod(size for size, _ in inner)
        return Stack(Slot.DIMENSION, inner, unit, stride, limits.length // each)
    inner = walk if is_linear(walk) else inner
    if inner and len(inner) <= 3 and prod(size for size, _ in inner) <= limits.length:
        return Stack(Slot.ITERATION, inner, unit, stride, limits.iterations // unit)
    return None


def _within_wraps(walk: Walk, limits: PatternLimits) -> Walk | None:
    """Factors the two inner dimensions where they are too large for their fields."""
    dims = list(walk)
    for d, (most, grain) in enumerate(((limits.row, limits.grain), (limits.wrap, 1))):
        if d < len(dims) and dims[d].size > most:
            size, stride = dims[d]
            part = next((k for k in range(most, 1, -grain) if size % k == 0), None)
            if part is None:
                return None
            dims[d : d + 1] = Dimension(part, stride), Dimension(size // part, stride * part)
    return tuple(dims) if all(stride <= limits.stride for _, stride in dims) else None
