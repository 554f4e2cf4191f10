"""What an op does to task queues and descriptors, however the user spells it."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices import OFFSET_MASK
from codegen.devices.tiles import Direction
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Design, Tile
from codegen.ir.expr import WORD_MAX
from codegen.ir.sequence import Access, Operand, QueueEvent


class Event(NamedTuple):
    channel: Channel
    kind: QueueEvent
    token: Operand = 0
    """Of a push: 0, 1, or a run-time value that decides it."""
    bd: Operand | None = None
    """Of a push: the first descriptor."""

    @property
    def tokens(self) -> tuple[int, ...]:
        return (self.token,) if type(self.token) is int else (0, 1)


def queue_events(op: ir.Op, design: Design) -> tuple[Event, ...]:
    """The events of an op other than a task op. A run-time address or channel gives none."""
    if type(op) is ir.Push:
        return (Event(op.channel, QueueEvent.PUSH, op.token, op.id),)
    if type(op) is ir.Wait:
        return (Event(op.channel, QueueEvent.WAIT),)
    if type(op) is ir.Memcpy:
        return (Event(op.channel, QueueEvent.PUSH, int(op.token), op.bd.id),)
    if type(op) is ir.Sync:
        return _sync(op, design)
    if type(op) is ir.Register and op.access is Access.POLL:
        return _poll(op, design)
    if type(op) is ir.Register:
        value = op.value & op.mask if type(op.value) is int and type(op.mask) is int else op.value
        return _writes(constant_address(op.place, op.address), (value,), design)
    if type(op) is ir.BlockWrite:
        return _writes(constant_address(op.place, op.address), op.words, design)
    return ()


def constant_address(place: ir.Place, address: Operand) -> int | None:
    if type(address) is not int:
        return None
    if place is None:
        return address & WORD_MAX
    if isinstance(place, Tile):
        return place.address | address & OFFSET_MASK
    return place.tile.address + place.address + 4 * address


def _sync(op: ir.Sync, design: Design) -> tuple[Event, ...]:
    column, row, direction, index = op[:4]
    if (op.columns, op.rows) != (1, 1) or direction not in (0, 1):
        return ()
    if type(column) is int and type(row) is int and design.device.holds(column, row):
        tile = design.tile(column, row)
        if type(index) is int and 0 <= index < tile.kind.channels:
            return (Event(tile.channel(Direction(direction == 1), index), QueueEvent.WAIT),)
    return ()


def _poll(op: ir.Register, design: Design) -> tuple[Event, ...]:
    address = constant_address(op.place, op.address)
    if address is None or type(op.value) is not int or type(op.mask) is not int:
        return ()
    clear = op.mask & ~op.value
    for channel in design.locate(address)[0].channels():
        if channel.status == address and clear & channel.queue_kind.full_mask:
            is_idle = clear & channel.queue_kind.busy_mask == channel.queue_kind.busy_mask
            return (Event(channel, QueueEvent.IDLE if is_idle else QueueEvent.ROOM),)
    return ()


def _writes(address: int | None, words: tuple[Operand, ...], design: Design) -> tuple[Event, ...]:
    if address is None or address < 0:
        return ()
    tile, offset = design.locate(address)
    if not offset - 0x100 < tile.kind.control_bases[0] < offset + 4 * len(words):
        return ()
    events, fields = [], tile.kind.queue_fields
    for channel in tile.channels():
        position, odd = divmod(channel.queue - address, 4)
        if not odd and 0 <= position < len(words):
            word = words[position]
            if type(word) is int:
                token, bd = fields["token"].of(word), fields["start_bd"].of(word)
                events.append(Event(channel, QueueEvent.PUSH, token, bd))
            else:
                events.append(Event(channel, QueueEvent.PUSH, word))
    return tuple(events)


class RawDescriptor(NamedTuple):
    tile: Tile
    id: int
    next_id: int | None


def raw_descriptors(op: ir.Op, design: Design) -> list[RawDescriptor]:
    """The whole descriptors that an op writes under ids of the user's choosing."""
    if type(op) is ir.Memcpy and type(op.bd.id) is int:
        return [RawDescriptor(op.channel.tile, op.bd.id, None)]
    if type(op) is ir.RawBd:
        return [_decode(op.tile, op.id, op.words)]
    if type(op) is not ir.BlockWrite or not (address := constant_address(op.place, op.address)):
        return []
    tile = design.locate(max(address, 0))[0]
    starts = ((id, (tile.bd_address(id) - address) // 4) for id in range(tile.kind.bd_count))
    size = tile.kind.bd_words
    return [
        _decode(tile, id, op.words[start : start + size])
        for id, start in starts
        if 0 <= start <= len(op.words) - size
    ]


def _decode(tile: Tile, id: int, words: tuple[Operand, ...]) -> RawDescriptor:
    link, used = tile.kind.bd_fields["next_bd"], tile.kind.bd_fields["use_next_bd"]
    word = words[link.word]
    return RawDescriptor(tile, id, link.of(word) if type(word) is int and used.of(word) else None)
