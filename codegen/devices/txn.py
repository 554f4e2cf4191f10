"""What NPU firmware asks of an instruction stream. Its ops are in txn/ops.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from codegen.devices import DEVICES, Device

TXN_0_1 = 0x0100
"""We write version 0.1. This is the low half of header word 0, with the minor number on top."""
HEADER_WORDS = 4

FIRMWARE_PATCHED_BUFFERS = 5
"""Under an xclbin, firmware adds the aperture for this many buffers; the stream, for the rest."""

UPDATE_MULTIPLE = 4
"""An update from the scratchpad clears the low two bits of its register."""
SCRATCHPAD_WORDS = 32
SCRATCHPAD_FUNCTIONS = ("mul", "incr", "decr")
MAX_PREEMPT_LEVEL = 3
_SAME_ARRAY = {8: 4, 9: 4}
"""AMD's driver has two more generation numbers for npu2."""


class Header(NamedTuple):
    version: str
    generation: int
    rows: int
    columns: int
    memtile_rows: int
    ops: int
    size_bytes: int

    @staticmethod
    def of(words: Sequence[int]) -> Header:
        major, minor, generation, rows = words[0].to_bytes(4, "little")
        columns, memtile_rows, _, _ = words[1].to_bytes(4, "little")
        version = f"{major}.{minor}"
        return Header(version, generation, rows, columns, memtile_rows, words[2], words[3])

    @property
    def device(self) -> Device:
        """The device of this shape, or else one that is like the others of its generation."""
        generation = _SAME_ARRAY.get(self.generation, self.generation)
        kin = [device for device in DEVICES.values() if device.generation == generation]
        for device in kin:
            shape = device.rows, device.columns, device.memtile_rows
            if shape == (self.rows, self.columns, self.memtile_rows):
                return device
        kin.sort(key=lambda device: device.rows != self.rows)
        return (kin[0] if kin else DEVICES["xcve2802"])._replace(
            name=f"generation {self.generation}, {self.columns} x {self.rows} tiles",
            generation=self.generation,
            rows=self.rows,
            columns=self.columns,
            memtile_rows=self.memtile_rows,
        )


def device_words(device: Device) -> tuple[int, int]:
    """The first two words of a stream's header."""
    return (
        device.rows << 24 | device.generation << 16 | TXN_0_1,
        device.memtile_rows << 8 | device.columns,
    )


Loader = Literal["xclbin", "elf", "table", "direct"]
"""It says who sets a descriptor's host address: firmware, XRT, the host, or the builder."""
LOADERS: tuple[Loader, ...] = ("xclbin", "elf", "table", "direct")
