"""Performance counters, and the events of stream switch ports that they count.

An event *slot* watches one port. A counter whose start and stop are the same event adds one for
each cycle in which that is asserted.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from codegen.devices import Device
from codegen.devices.tiles import Direction


class Bank(NamedTuple):
    """The counters of one tile. All but `size` and `events` are offsets."""

    size: int
    """The counters that we use. On xcve3858 the manual has six, but the driver has four."""
    first: int
    controls: tuple[int, ...]
    """Each holds the start and stop events of an even counter and an odd one, a byte each."""
    selection: int
    """It holds a byte for each of the slots 0 to 3."""
    events: int
    """The number of slot 0's idle event. Running, stalled and tlast follow, and then slot 1's."""

    def counter(self, number: int) -> int:
        return self.first + 4 * number

    def counting(self, events: Sequence[int]) -> list[tuple[int, int]]:
        """The offsets and values that zero one counter for each event, and then start them."""
        zeros = [(self.counter(number), 0) for number in range(len(events))]
        pairs = zip(self.controls, events[::2], events[1::2], strict=False)
        return zeros + [(at, 0x0101 * even | 0x01010000 * odd) for at, even, odd in pairs]

    def port_event(self, slot: int, is_stall: bool) -> int:
        return self.events + 4 * slot + 1 + is_stall


MEMTILE = Bank(4, 0x91020, (0x91000, 0x91004), 0xB0F00, 79)
_SHIM = Bank(2, 0x31020, (0x31000,), 0x3FF00, 77)
_SHIM_VE2 = Bank(4, 0x31020, (0x31000, 0x3100C), 0x3FF00, 133)

_MASTER = 0x20
"""This bit of a slot's byte says that the port is an output of the switch."""
_SLOT_MASK = 0x3F

SHIM_STALLS = {
    Direction.MM2S: {"lock": 28, "memory_starvation": 36, "stream_backpressure": 32},
    Direction.S2MM: {"lock": 26, "stream_starvation": 30, "memory_backpressure": 34},
}
"""The events of channel 0. Those of channel 1 follow each."""


def shim_bank(device: Device) -> Bank:
    return _SHIM_VE2 if device.is_ve2 else _SHIM


def shim_port(device: Device, direction: Direction, channel: int) -> int:
    """The byte that points a slot at the port of a shim's channel."""
    if direction is Direction.MM2S:
        return (5, 9)[channel]
    return _MASTER | (3 if device.is_ve2 else 4, 5)[channel]


def memtile_s2mm_port(channel: int) -> int:
    """The byte that points a slot at the port of a memtile's S2MM channel."""
    return _MASTER | channel


def selecting(ports: Mapping[int, int]) -> tuple[int, int]:
    """The value and the mask that point these slots at these ports."""
    value = sum(port << 8 * slot for slot, port in ports.items())
    return value, sum(_SLOT_MASK << 8 * slot for slot in ports)


def word_bytes(device: Device) -> int:
    """The bytes that a port moves in one running cycle."""
    return 8 if device.is_ve2 else 4
