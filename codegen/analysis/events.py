"""What an op does to task queues and descriptors, however the user spells it."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices import OFFSET_MASK
from codegen.devices.registers import BdWord, ChannelRegister, Role, decode, decode_block, unpack
from codegen.devices.tiles import Direction
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Design, Tile
from codegen.ir.expr import WORD_MAX
from codegen.ir.sequence import Access, Operand, QueueEvent


class Event(NamedTuple):
    channel: Channel
    kind: QueueEvent
    token: Operand = 0
    """A push has 0, 1, or a run-time value that decides it."""
    bd: Operand | None = None
    """A push starts at this descriptor."""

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
    if type(op) is ir.TakeTokens:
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


def _sync(op: ir.TakeTokens[ir.Operand], design: Design) -> tuple[Event, ...]:
    column, row, direction, index = op.column, op.row, op.direction, op.channel
    if not (type(column) is int and type(row) is int and type(index) is int):
        return ()
    if (op.columns, op.rows) != (1, 1) or not isinstance(direction, int):
        return ()
    if not design.device.has_channel(column, row, direction, index):
        return ()
    return (Event(design.tile(column, row).channel(Direction(direction), index), QueueEvent.WAIT),)


def channel_at(design: Design, address: int, register: ChannelRegister) -> Channel:
    return design.locate(address)[0].channel(register.direction, register.channel)


def polled_channel(design: Design, status: object) -> Channel:
    """Needs the address of a poll of safe reuse's, which is always that of a status register."""
    assert type(status) is int
    register = decode(design.device, status)
    assert isinstance(register, ChannelRegister)
    return channel_at(design, status, register)


def _poll(op: ir.Register, design: Design) -> tuple[Event, ...]:
    address = constant_address(op.place, op.address)
    if address is None or type(op.value) is not int or type(op.mask) is not int:
        return ()
    register = decode(design.device, address)
    if not isinstance(register, ChannelRegister) or register.role is not Role.STATUS:
        return ()
    channel, clear = channel_at(design, address, register), op.mask & ~op.value
    if not clear & channel.queue_kind.full_mask:
        return ()
    is_idle = clear & channel.queue_kind.busy_mask == channel.queue_kind.busy_mask
    return (Event(channel, QueueEvent.IDLE if is_idle else QueueEvent.ROOM),)


def _writes(address: int | None, words: tuple[Operand, ...], design: Design) -> tuple[Event, ...]:
    if address is None or address < 0:
        return ()
    events = []
    for position, register in decode_block(design.device, address, len(words)):
        if isinstance(register, ChannelRegister) and register.role is Role.QUEUE:
            channel, word = channel_at(design, address, register), words[position]
            if type(word) is int:
                fields = unpack(register.fields, word)
                events.append(Event(channel, QueueEvent.PUSH, fields["token"], fields["start_bd"]))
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
        return [_linked(op.tile, op.id, op.words)]
    if type(op) is not ir.BlockWrite or not (address := constant_address(op.place, op.address)):
        return []
    tile = design.locate(max(address, 0))[0]
    size = tile.kind.bd_words
    return [
        _linked(tile, register.id, op.words[start : start + size])
        for start, register in decode_block(design.device, address, len(op.words) - size + 1)
        if isinstance(register, BdWord) and register.word == 0
    ]


def _linked(tile: Tile, id: int, words: tuple[Operand, ...]) -> RawDescriptor:
    link, used = tile.kind.bd_fields["next_bd"], tile.kind.bd_fields["use_next_bd"]
    word = words[link.word]
    return RawDescriptor(tile, id, link.of(word) if type(word) is int and used.of(word) else None)
