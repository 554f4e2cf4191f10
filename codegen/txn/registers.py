"""Names for array addresses, and for the fields of what is written there."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from codegen.devices import DEVICES, Device, split_address
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction, Field, TileKind

_LAST_GENERATION = max(device.generation for device in DEVICES.values())


class Register(NamedTuple):
    name: str
    fields: dict[str, Field]
    bd: tuple[int, int] | None = None
    """The descriptor, and the word of it."""


def find_register(address: int, device: Device) -> tuple[str, Register]:
    """The tile, and the register in it."""
    column, row, offset = split_address(address)
    kind = device.kind(row)
    unnamed = f"{'memory' if offset < kind.memory_bytes else 'register'} {offset:#07x}"
    known = _registers(kind, device.core_control)
    register = known.get(offset) if device.generation <= _LAST_GENERATION else None
    return f"{kind.name} ({column}, {row})", register or Register(unnamed, {})


@cache
def _registers(kind: TileKind, core_control: int) -> dict[int, Register]:
    """By offset in the tile."""
    known = {}
    for word in range(kind.bd_words):
        fields = {name: f for name, f in reversed(kind.bd_fields.items()) if f.word == word}
        for bd in range(kind.bd_count):
            offset = kind.bd_base + kind.bd_stride * bd + 4 * word
            known[offset] = Register(f"BD {bd} word {word}", fields, (bd, word))
    control = {
        ("pause" if kind.is_shim and n == "reset" else n): f for n, f in hw.CONTROL_FIELDS.items()
    }
    for direction in Direction:
        for index in range(kind.channels):
            name = f"{direction.name} {index}"
            offset = kind.control_bases[direction] + hw.CONTROL_STRIDE * index
            known[offset] = Register(f"{name} control", control)
            queue = dict(reversed(kind.queue_fields.items()))
            known[offset + hw.QUEUE_OFFSET] = Register(f"{name} queue", queue)
            offset = kind.status_bases[direction] + hw.STATUS_STRIDE * index
            known[offset] = Register(f"{name} status", kind.queues[direction].status_fields)
    for lock in range(kind.locks):
        known[kind.lock_base + hw.LOCK_STRIDE * lock] = Register(f"lock {lock}", hw.LOCK_FIELDS)
    if kind.is_core:
        known[core_control] = Register("core control", hw.CORE_CONTROL_FIELDS)
    return known


def field_values(register: Register, value: int, mask: int | None = None) -> list[str]:
    """Under a mask, the fields that it touches. Otherwise those that are not 0, or the first."""
    texts = []
    for position, (name, field) in enumerate(register.fields.items()):
        number = field.of(value if mask is None else value & mask)
        if field.of(mask) if mask is not None else number or (position == 0 and not register.bd):
            if name.startswith("lock_") and name.endswith("_value") and number > hw.MAX_LOCK_VALUE:
                number -= field.max + 1
            texts.append(
                f"{name}={number:#x}" if name.startswith("address") else f"{name}={number}"
            )
    return texts
