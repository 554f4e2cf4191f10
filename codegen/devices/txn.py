"""The TXN format, version 0.1: the instruction stream that NPU firmware executes."""

from enum import IntEnum
from typing import Literal

from codegen.devices import Device


class Opcode(IntEnum):
    WRITE = 0
    BLOCKWRITE = 1
    MASKWRITE = 3
    MASKPOLL = 4
    NOOP = 5
    PREEMPT = 6
    MASKPOLL_BUSY = 7
    LOADPDI = 8
    LOAD_PM_START = 9
    CREATE_SCRATCHPAD = 10
    UPDATE_STATE_TABLE = 11
    UPDATE_REG = 12
    UPDATE_SCRATCH = 13
    TCT = 0x80
    DDR_PATCH = 0x81
    READ_REGS = 0x82
    RECORD_TIMER = 0x83
    MERGE_SYNC = 0x84


VERSION = 0x0100
"""The low half of header word 0: minor 1, major 0."""
HEADER_WORDS = 4

FIRMWARE_PATCHED_BUFFERS = 5
"""Under an xclbin, firmware adds the aperture for this many buffers; the stream, for the rest."""

UPDATE_MULTIPLE = 4
"""An update from the scratchpad clears the low two bits of its register."""
SCRATCHPAD_WORDS = 32
SCRATCHPAD_FUNCTIONS = ("mul", "incr", "decr")
MAX_PREEMPT_LEVEL = 3


def device_words(device: Device) -> tuple[int, int]:
    """The first two words of a stream's header."""
    return (
        device.rows << 24 | device.generation << 16 | VERSION,
        device.memtile_rows << 8 | device.columns,
    )


Loader = Literal["xclbin", "elf"]
"""How XRT gets the stream, which decides who adds the aperture offset to an address."""
LOADERS: tuple[Loader, ...] = ("xclbin", "elf")
