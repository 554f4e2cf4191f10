"""Every hardware fact that the generator uses. docs/hardware.md gives the sources."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices.tiles import TileKind, kind_of_row

COLUMN_SHIFT = 25
ROW_SHIFT = 20
OFFSET_MASK = (1 << ROW_SHIFT) - 1
MAX_COLUMN = 127
MAX_ROW = 31

HOST_ADDRESS_BITS = 48


class Device(NamedTuple):
    name: str
    generation: int
    """The generation byte of a stream's header."""
    columns: int
    rows: int
    memtile_rows: int
    burst_bytes: tuple[int, ...]
    """Shim burst lengths, in the order of their codes."""
    controller_ids: tuple[int, ...]
    """The packet id that mlir-aie's driver gives to the tokens of each row."""

    def kind(self, row: int) -> TileKind:
        return kind_of_row(row, self.memtile_rows)

    def holds(self, column: int, row: int) -> bool:
        return 0 <= column < self.columns and 0 <= row < self.rows


def tile_address(column: int, row: int) -> int:
    return column << COLUMN_SHIFT | row << ROW_SHIFT


def split_address(address: int) -> tuple[int, int, int]:
    """Column, row and offset in the tile."""
    return address >> COLUMN_SHIFT, address >> ROW_SHIFT & MAX_ROW, address & OFFSET_MASK


def _with_column_variants(whole: Device) -> dict[str, Device]:
    parts = (
        whole._replace(name=f"{whole.name}_{n}col", columns=n) for n in range(1, whole.columns)
    )
    return {device.name: device for device in (whole, *parts)}


_CONTROLLER_IDS = (15, 26, 27, 29, 30, 31)

DEVICES = {
    **_with_column_variants(Device("npu1", 3, 4, 6, 1, (64, 128, 256), _CONTROLLER_IDS)),
    **_with_column_variants(Device("npu2", 4, 8, 6, 1, (64, 128, 256, 512), _CONTROLLER_IDS)),
}
