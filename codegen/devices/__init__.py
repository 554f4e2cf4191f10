"""Every hardware fact that the generator uses. docs/design.md gives the sources."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices import tiles as hw

COLUMN_SHIFT = 25
ROW_SHIFT = 20
OFFSET_MASK = (1 << ROW_SHIFT) - 1
MAX_COLUMN = 127
MAX_ROW = 31

HOST_ADDRESS_BITS = 48
_NPU_APERTURE = 0x80000000


class Device(NamedTuple):
    name: str
    generation: int
    """The generation byte of a stream's header."""
    columns: int
    rows: int
    memtile_rows: int
    burst_bytes: tuple[int, ...]
    """The burst lengths of a shim, in the order of their codes."""
    aperture: int = 0
    """The array sees host memory this much higher than XRT does."""
    shim_columns: tuple[int, ...] | None = None
    """The columns whose shim has a DMA, or None if all have."""
    has_pad_value: bool = False
    shim: hw.TileKind = hw.SHIM
    memtile: hw.TileKind = hw.MEM

    @property
    def is_ve2(self) -> bool:
        return self.shim is hw.SHIM_VE2

    @property
    def address_bits(self) -> int:
        """The width of a byte address in a shim's descriptor."""
        return 57 if self.is_ve2 else HOST_ADDRESS_BITS

    @property
    def core_control(self) -> int:
        """The offset of a core's control register in its tile."""
        return hw.CORE_CONTROL_VE2 if self.is_ve2 else hw.CORE_CONTROL

    def kind(self, row: int) -> hw.TileKind:
        return self.shim if row == 0 else self.memtile if row <= self.memtile_rows else hw.CORE

    def has_dma(self, column: int, row: int) -> bool:
        return row > 0 or self.shim_columns is None or column in self.shim_columns

    def controller_id(self, row: int) -> int:
        """The packet id that mlir-aie's driver gives to the tokens of a row."""
        return row if self.rows > len(_CONTROLLER_IDS) else _CONTROLLER_IDS[row]

    def holds(self, column: int, row: int) -> bool:
        return 0 <= column < self.columns and 0 <= row < self.rows

    def has_channel(self, column: int, row: int, direction: int, index: int) -> bool:
        is_direction = direction in (hw.Direction.S2MM, hw.Direction.MM2S)
        return self.holds(column, row) and is_direction and 0 <= index < self.kind(row).channels


def tile_address(column: int, row: int) -> int:
    return column << COLUMN_SHIFT | row << ROW_SHIFT


def split_address(address: int) -> tuple[int, int, int]:
    """Gives the column, the row, and the offset in that tile."""
    return address >> COLUMN_SHIFT, address >> ROW_SHIFT & MAX_ROW, address & OFFSET_MASK


def _with_column_variants(whole: Device) -> dict[str, Device]:
    parts = (
        whole._replace(name=f"{whole.name}_{n}col", columns=n) for n in range(1, whole.columns)
    )
    return {device.name: device for device in (whole, *parts)}


_CONTROLLER_IDS = (15, 26, 27, 29, 30, 31)
_BURSTS = (64, 128, 256)
_LONG_BURSTS = (*_BURSTS, 512)
_VE2802_SHIMS = (2, 3, 6, 7, 14, 15, 22, 23, 30, 31, 34, 35)

DEVICES = {
    "xcve2302": Device("xcve2302", 3, 17, 4, 1, _BURSTS, shim_columns=(2, 3, 6, 7, 10, 11)),
    "xcve2802": Device("xcve2802", 3, 38, 11, 2, _BURSTS, shim_columns=_VE2802_SHIMS),
    **_with_column_variants(Device("npu1", 3, 4, 6, 1, _BURSTS, _NPU_APERTURE)),
    **_with_column_variants(
        Device("npu2", 4, 8, 6, 1, _LONG_BURSTS, _NPU_APERTURE, has_pad_value=True)
    ),
    "xcve3858": Device(
        "xcve3858", 5, 36, 7, 2, _LONG_BURSTS, 0, None, True, hw.SHIM_VE2, hw.MEM_VE2
    ),
}
"""The devices stand in the order in which mlir-aie numbers them."""
