"""Which register an array address is, and how values are packed into its fields."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeVar

from codegen.devices import DEVICES, MAX_ROW, OFFSET_MASK, ROW_SHIFT, Device, split_address
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction, Field, TileKind

Fields = Mapping[str, Field]
_Value = TypeVar("_Value")
"""An `int`, or a run-time expression that has its operators."""

_LAST_GENERATION = max(device.generation for device in DEVICES.values())

TRACE_CONTROLS = (0x340D0, 0x140D0, 0x940D0)
"""These offsets hold the events that start and stop a trace: of a core or a shim, of a core
tile's memory, and of a memtile."""


class BdWord(NamedTuple):
    id: int
    word: int
    fields: Fields

    def __str__(self) -> str:
        return f"BD {self.id} word {self.word}"


class Role(Enum):
    CONTROL = "control"
    QUEUE = "queue"
    STATUS = "status"


class ChannelRegister(NamedTuple):
    role: Role
    direction: Direction
    channel: int
    fields: Fields

    def __str__(self) -> str:
        return f"{self.direction.name} {self.channel} {self.role.value}"


class OtherRegister(NamedTuple):
    """A lock, a core's control, a word of memory, or an address that the tables do not name."""

    name: str
    fields: Fields

    def __str__(self) -> str:
        return self.name


Register = BdWord | ChannelRegister | OtherRegister


def decode(device: Device, address: int) -> Register:
    kind, offset = device.kind(address >> ROW_SHIFT & MAX_ROW), address & OFFSET_MASK
    register = _table(kind, device.core_control)[0].get(offset)
    if register and device.generation <= _LAST_GENERATION:
        return register
    space = "memory" if offset < kind.memory_bytes else "register"
    return OtherRegister(f"{space} {offset:#07x}", {})


def decode_block(device: Device, address: int, words: int) -> list[tuple[int, Register]]:
    """The named registers that a block covers in its first tile, each after its word's index."""
    kind, start = device.kind(address >> ROW_SHIFT & MAX_ROW), address & OFFSET_MASK
    if start % 4 or device.generation > _LAST_GENERATION:
        return []
    known, offsets = _table(kind, device.core_control)
    covered = offsets[bisect_left(offsets, start) : bisect_left(offsets, start + 4 * words)]
    return [((offset - start) // 4, known[offset]) for offset in covered]


def tile_name(device: Device, address: int) -> str:
    column, row, _ = split_address(address)
    return f"{device.kind(row).name} ({column}, {row})"


def register_name(device: Device, address: int) -> str:
    return f"{tile_name(device, address)} {decode(device, address)}"


def pack(fields: Fields, **values: _Value) -> _Value:
    """One word from values that fit their fields."""
    word: Any = 0
    value: Any
    for name, value in values.items():
        word |= value << fields[name].shift
    return word  # type: ignore[no-any-return]


def unpack(fields: Fields, word: _Value) -> dict[str, _Value]:
    """The value of each field of one word."""
    bits: Any = word
    return {name: bits >> field.shift & field.max for name, field in fields.items()}


class Dimension(NamedTuple):
    """One level of a descriptor's walk through memory. The stride counts words."""

    size: int
    stride: int
    pads: tuple[int, int]


def dimensions(fields: Mapping[str, int]) -> list[Dimension]:
    """Gives the levels that a descriptor's length reaches, outermost first."""
    found, left = [], fields["length"]
    for name in (f"d{k}" for k in range(4) if f"d{k}_step" in fields):
        size = min(fields.get(f"{name}_wrap") or left, left)
        pads = fields.get(f"{name}_zero_before", 0), fields.get(f"{name}_zero_after", 0)
        if size > 1 or any(pads):
            found.append(Dimension(size, fields[f"{name}_step"] + 1, pads))
            left = -(-left // (size + sum(pads)))
    return found[::-1]


@cache
def _table(kind: TileKind, core_control: int) -> tuple[dict[int, Register], list[int]]:
    """The registers of a tile by their offsets, and those offsets in order."""
    known: dict[int, Register] = {}
    for word in range(kind.bd_words):
        fields = {name: f for name, f in reversed(kind.bd_fields.items()) if f.word == word}
        for id in range(kind.bd_count):
            known[kind.bd_base + kind.bd_stride * id + 4 * word] = BdWord(id, word, fields)
    for direction in Direction:
        for index in range(kind.channels):
            for role, offset, layout in _channel_registers(kind, direction, index):
                known[offset] = ChannelRegister(role, direction, index, layout)
    for id in range(kind.locks):
        known[kind.lock_base + hw.LOCK_STRIDE * id] = OtherRegister(f"lock {id}", hw.LOCK_FIELDS)
    if kind.is_core:
        known[core_control] = OtherRegister("core control", hw.CORE_CONTROL_FIELDS)
    return known, sorted(known)


def _channel_registers(
    kind: TileKind, direction: Direction, index: int
) -> list[tuple[Role, int, Fields]]:
    control = kind.control_bases[direction] + hw.CONTROL_STRIDE * index
    status = kind.status_bases[direction] + hw.STATUS_STRIDE * index
    return [
        (Role.CONTROL, control, hw.SHIM_CONTROL_FIELDS if kind.is_shim else hw.CONTROL_FIELDS),
        (Role.QUEUE, control + hw.QUEUE_OFFSET, dict(reversed(kind.queue_fields.items()))),
        (Role.STATUS, status, kind.queues[direction].status_fields),
    ]
