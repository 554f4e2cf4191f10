"""The registers of the stream switches of npu1 and npu2.

Words enter a switch at a slave port, and leave it at a master port.
"""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices.tiles import TileKind, parse_fields

SwitchPort = tuple[str, int]
"""A bundle, as mlir-aie names it, and a number in that bundle."""


class SwitchKind(NamedTuple):
    base: int
    masters: list[SwitchPort]
    """The ports stand in the order of their registers."""
    slaves: list[SwitchPort]


def _ports(**counts: int) -> list[SwitchPort]:
    return [(bundle, number) for bundle, count in counts.items() for number in range(count)]


_CORE = SwitchKind(
    0x3F000,
    _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=4, West=4, North=6, East=4),
    _ports(Core=1, DMA=2, TileControl=1, FIFO=1, South=6, West=4, North=4, East=4, Trace=2),
)
_MEMTILE = SwitchKind(
    0xB0000,
    _ports(DMA=6, TileControl=1, South=4, North=6),
    _ports(DMA=6, TileControl=1, South=6, North=4, Trace=1),
)
_SHIM = SwitchKind(
    0x3F000,
    _ports(TileControl=1, FIFO=1, South=6, West=4, North=6, East=4),
    _ports(TileControl=1, FIFO=1, South=8, West=4, North=4, East=4, Trace=1),
)

SLAVES, SLOTS = 0x100, 0x200
"""These count from a switch's base, where the registers of the masters stand."""
SLOTS_PER_SLAVE = 4
MERGE_REGISTERS = range(0x800, 0x820, 4)
"""They turn on the deterministic merge."""

MASTER_FIELDS = parse_fields("enable=31 packet=30 drop_header=7 selects=6:3 arbiter=2:0 slave=4:0")
SLAVE_FIELDS = parse_fields("enable=31 packet=30")
SLOT_FIELDS = parse_fields("id=28:24 mask=20:16 enable=8 select=5:4 arbiter=2:0")
PACKET_IDS = range(SLOT_FIELDS["id"].max + 1)

SHIM_MUX, SHIM_DEMUX = 0x1F000, 0x1F004
MUX_PORTS = ((3, 10), (7, 14))
"""Each MM2S channel of a shim borrows this south port, by the two bits at this shift."""
DEMUX_PORTS = ((2, 4), (3, 6))
MUX_MASK, MUX_DMA = 3, 1


def switch_of(kind: TileKind) -> SwitchKind:
    return _SHIM if kind.is_shim else _MEMTILE if kind.is_memtile else _CORE


def is_switch_register(kind: TileKind, offset: int) -> bool:
    is_mux = kind.is_shim and offset in (SHIM_MUX, SHIM_DEMUX)
    return is_mux or 0 <= offset - switch_of(kind).base < MERGE_REGISTERS.stop


def can_connect(kind: TileKind, slave: SwitchPort, master: SwitchPort) -> bool:
    """A switch is not a full crossbar."""
    (source, number), (target, other) = slave, master
    if source == "Trace":
        if kind.is_shim:
            return target in ("South", "FIFO") or master in (("West", 0), ("East", 0))
        return target in ("South", "FIFO") or master == ("DMA", 5 if kind.is_memtile else 0)
    if source == "TileControl" and target == "DMA":
        return kind.is_memtile and other == 5
    if source == target:
        is_shim_south = kind.is_shim and source == "South"
        return source not in ("TileControl", "Core") and (number == other or is_shim_south)
    return not (kind.is_memtile and {source, target} == {"North", "South"}) or number == other
