"""Which registers may a raw op change? The optimiser forgets what it knows of those.

A write to a register that the tables do not name may be a reset, so it counts for its whole column.
"""

from __future__ import annotations

from codegen.analysis.events import constant_address
from codegen.devices import COLUMN_SHIFT, OFFSET_MASK, ROW_SHIFT
from codegen.devices.registers import decode_block
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Design, LocalBuffer, Tile

_NOTHING = range(0)
_EVERYTHING = range(1 << 32)
_ADDRESS_WORDS = 2
"""A patch or an update changes an address that stands in this many registers."""


def overwritten_by_op(op: ir.Op, design: Design) -> range:
    """Gives array addresses. Tasks, memcpys and pushes count for none."""
    place: ir.Place
    match op:
        case ir.LoadPdi() | ir.Preempt():
            return _EVERYTHING
        case ir.RawBd():
            return range(op.tile.bd_address(op.id), op.tile.bd_address(op.id + 1))
        case ir.Register() if op.access is not ir.Access.POLL:
            place, words = op.place, 1
        case ir.BlockWrite():
            place, words = op.place, len(op.words)
        case ir.Patch():
            place, words = None, _ADDRESS_WORDS
        case ir.UpdateFromScratchpad():
            place, words = op.place, _ADDRESS_WORDS
        case _:
            return _NOTHING
    if (address := constant_address(place, op.address)) is not None:
        return _reach(design, address, words)
    if isinstance(place, LocalBuffer):
        return _NOTHING
    return _EVERYTHING if place is None else _columns(place.address, place.address)


def overwritten_by_statement(s: c.Statement, design: Design) -> range:
    """Gives array addresses. A `WriteBd`, a `RouteToken` and a push count for none."""
    match s:
        case ir.LoadPdi() | ir.Preempt():
            return _EVERYTHING
        case c.Register() if s.access is not ir.Access.POLL:
            return _reach(design, s.address, 1)
        case c.BlockWrite():
            return _reach(design, s.address, len(s.words))
        case c.Patch() | c.Update():
            return _reach(design, s.address, _ADDRESS_WORDS)
        case c.Push(repeat_word=int()):  # The update goes on into the next channel's control.
            return range(s.channel.queue + 4, s.channel.queue + 4 * _ADDRESS_WORDS)
    return _NOTHING


def descriptor_registers(tile: Tile) -> range:
    return range(tile.bd_address(0), tile.bd_address(tile.kind.bd_count))


def overlap(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)


def _reach(design: Design, address: x.Int, words: int) -> range:
    first, last = max(x.low(address), 0), x.high(address) + 4 * words - 1
    if first >> ROW_SHIFT == last >> ROW_SHIFT:
        tile = design.locate(first)[0]
        registers = descriptor_registers(tile)
        count = (last + 1 - first) // 4
        if (
            last & OFFSET_MASK < tile.kind.memory_bytes
            or (first in registers and last in registers)
            or len(decode_block(design.device, first, count)) == count
        ):
            return range(first, last + 1)
    return _columns(first, last)


def _columns(first: int, last: int) -> range:
    return range(first >> COLUMN_SHIFT << COLUMN_SHIFT, (last >> COLUMN_SHIFT) + 1 << COLUMN_SHIFT)
