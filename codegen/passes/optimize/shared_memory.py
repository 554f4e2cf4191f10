"""May one channel write memory that another channel touches?

Different buffer arguments count as different memory. Two channels share a buffer unless their
parts lie one after the other, or take turns with a fixed period, as the columns of a matrix do.
"""

from __future__ import annotations

from itertools import combinations
from math import gcd
from typing import NamedTuple

from codegen.devices.limits import pattern_limits
from codegen.devices.tiles import Direction
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, HostBuffer, LocalBuffer
from codegen.passes.optimize.stacking import extent, walk_of


class _Part(NamedTuple):
    """Rows of at most `row` bits, which start at `low` plus multiples of `period`."""

    low: int
    high: int
    period: int
    row: int


def shared_buffer(sequence: ir.Sequence) -> HostBuffer | LocalBuffer | None:
    """Finds a shared buffer. One in a tile always is, since the array may touch it too."""
    users: dict[HostBuffer, dict[Channel, list[ir.Bd]]] = {}
    for op in traverse.walk(sequence.body):
        if type(op) is ir.Configure or type(op) is ir.Memcpy:
            for bd in op.bds:
                if isinstance(buffer := bd.view.buffer, LocalBuffer):
                    return buffer
                users.setdefault(buffer, {}).setdefault(op.channel, []).append(bd)
    for buffer, channels in users.items():
        if len(channels) > 1 and any(channel.direction is Direction.S2MM for channel in channels):
            parts = {channel: _part(channel, bds) for channel, bds in channels.items()}
            for one, other in combinations(channels, 2):
                is_written = Direction.S2MM in (one.direction, other.direction)
                if is_written and not _are_apart(parts[one], parts[other]):
                    return buffer
    return None


def _part(channel: Channel, bds: list[ir.Bd]) -> _Part | None:
    whole = None
    for bd in bds:
        bits = bd.view.element_bits
        limits = pattern_limits(channel.tile.kind, bits)
        runs = bd.sizes[-1] if bd.sizes else 1
        walk = walk_of(bd, runs, limits) if type(runs) is int else None
        offset, shift = constant_sum(bd.offsets), constant_sum(bd.view.shift)
        moves = bd.growth or bd.scratchpad_index is not None
        if walk is None or offset is None or shift is None or moves:
            return None
        low = offset * bits + 8 * shift
        row, rows = (walk[0].size, walk[1:]) if walk[0].stride == 1 else (1, walk)
        period = gcd(*(stride for _, stride in rows)) * bits
        own = _Part(low, low + extent(walk) * bits, period, row * bits)
        whole = whole or own
        period = gcd(whole.period, period, low - whole.low)
        whole = _Part(
            min(whole.low, low), max(whole.high, own.high), period, max(whole.row, own.row)
        )
    return whole


def constant_sum(terms: tuple[tuple[ir.Operand, ir.Operand], ...]) -> int | None:
    """Gives None unless all terms are constants that lowering accepts."""
    total = 0
    for index, scale in terms:
        if type(index) is not int or type(scale) is not int or min(index, scale) < 0:
            return None
        total += index * scale
    return total


def _are_apart(a: _Part | None, b: _Part | None) -> bool:
    if a is None or b is None:
        return False
    if a.high <= b.low or b.high <= a.low:
        return True
    period = gcd(a.period, b.period)
    return period > 0 and a.row <= (b.low - a.low) % period <= period - b.row
