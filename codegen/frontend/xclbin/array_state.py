"""Applies the writes of a configuration to an array that starts as all zeros."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from codegen.devices import OFFSET_MASK, Device, split_address
from codegen.devices import tiles as hw
from codegen.devices.registers import ChannelRegister, Role, decode, register_name
from codegen.diag import Code, Loc, Source
from codegen.frontend.xclbin.cdo import Write
from codegen.ir.module import Written
from codegen.support import limits

Place = tuple[int, int]
"""A tile's column and row."""


class WriteLoc(Loc):
    """A command of a binary file. A message shows what it writes in place of a source line."""

    __slots__ = ("_address", "_device")

    def __init__(self, source: Source, offset: int, device: Device, address: int) -> None:
        super().__init__(source, offset)
        self._device = device
        self._address = address

    @property
    def column(self) -> int:
        return 1

    def excerpt(self, reach: int) -> tuple[str, str]:
        return "", f"byte {self.offset}: writes {register_name(self._device, self._address)}"


class Push(NamedTuple):
    word: int
    loc: Loc


class ArrayState:
    def __init__(self, source: Source, device: Device, words_before: int) -> None:
        self.source = source
        self.device = device
        self.words = words_before
        """The file's configurations have written this many words so far."""
        self.tiles: dict[Place, Loc] = {}
        """Each tile that is written has the place of its first write."""
        self.registers: dict[int, int] = {}
        """The keys are array addresses."""
        self.data: dict[Place, dict[int, int]] = defaultdict(dict)
        """The words of each tile's data memory stand here by their byte offsets."""
        self.programs: dict[Place, int] = defaultdict(int)
        """Each bit stands for a word of a core's program memory that is written."""
        self.pushes: dict[int, list[Push]] = defaultdict(list)
        """The keys are the addresses of queue registers."""
        self._offsets: dict[int, int] = {}

    def loc_of(self, register: int) -> Loc:
        """Gives the place of the last write to a register."""
        return WriteLoc(self.source, self._offsets[register], self.device, register)

    def summary(self) -> Written:
        return Written(
            {place: 4 * bits.bit_count() for place, bits in sorted(self.programs.items())},
            {place: 4 * len(words) for place, words in sorted(self.data.items())},
            sorted({column for column, _ in self.tiles}),
        )

    def apply(self, write: Write) -> None:
        column, row, offset = split_address(write.address)
        place, kind, size = (column, row), self.device.kind(row), write.data.size
        self._require_inside(write)
        if place not in self.tiles:
            self.tiles[place] = WriteLoc(
                self.source, write.command.start, self.device, write.address
            )
        program = hw.PROGRAM_MEMORY
        is_program = kind.is_core and program.start <= offset <= program.stop - size
        self.words += 1 if is_program else max(size // 4, 1)
        if self.words > limits.CONFIGURATION_WORDS:
            message = f"the file writes more than {limits.CONFIGURATION_WORDS:,} words"
            raise write.command.error(0, message, code=Code.TOO_LARGE)
        if is_program:
            self.programs[place] |= (1 << size // 4) - 1 << (offset - program.start) // 4
            return
        for k, value in enumerate(write.data.words()):
            if (at := offset + 4 * k) < kind.memory_bytes:
                memory = self.data[place]
                memory[at] = memory.get(at, 0) & ~write.mask | value & write.mask
            else:
                self._set_register(write.address + 4 * k, value, write)

    def _require_inside(self, write: Write) -> None:
        column, row, offset = split_address(write.address)
        if not self.device.holds(column, row):
            shape = f"{self.device.columns} x {self.device.rows} tiles"
            problem = f"is in tile ({column}, {row}), outside the partition of {shape}"
        elif offset % 4:
            problem = "is not to the address of a word"
        elif offset + write.data.size > OFFSET_MASK + 1:
            problem = "runs past the end of its tile"
        else:
            return
        raise write.command.error(0, f"the write to {write.address:#x} {problem}")

    def _set_register(self, address: int, value: int, write: Write) -> None:
        word = self.registers.get(address, 0) & ~write.mask | value & write.mask
        self.registers[address], self._offsets[address] = word, write.command.start
        register = decode(self.device, address)
        if not isinstance(register, ChannelRegister):
            return
        if register.role is Role.QUEUE:
            self.pushes[address].append(Push(self.registers.pop(address), self.loc_of(address)))
        elif (reset := register.fields.get("reset")) and reset.of(word):
            self.pushes.pop(address + hw.QUEUE_OFFSET, None)
