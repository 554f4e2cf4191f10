"""The names that `NAME.c` defines for the registers and other constants that it uses."""

from __future__ import annotations

from codegen.devices import Device, split_address
from codegen.devices.registers import BdWord, decode, tile_name
from codegen.emit.c.expressions import hex_word
from codegen.ir.design import Channel


class Symbols:
    def __init__(self, device: Device) -> None:
        self.definitions: dict[str, str] = {}
        """The text of each macro, by its name and parameters."""
        self._device = device
        self._registers: dict[int, str] = {}

    def define(self, name: str, text: str) -> str:
        self.definitions[name] = text
        return name

    def register(self, address: int) -> str:
        if address not in self._registers:
            self._registers[address] = self._name(address)
        return self._registers[address]

    def bd(self, first: int, word: int, id: str) -> str:
        """Names a word of a descriptor. `first` is the address of that word in descriptor 0."""
        column, row, _ = split_address(first)
        name = f"NPU_{column}_{row}_BD" + (f"_WORD{word}" if word else "")
        text = f"({hex_word(first)} + (id) * {self._device.kind(row).bd_stride}U)"
        self.define(f"{name}(id)", f"{text} {self._place(first)}")
        return f"{name}({id})"

    def _name(self, address: int) -> str:
        column, row, offset = split_address(address)
        register = decode(self._device, address)
        if isinstance(register, BdWord):
            first = address - register.id * self._device.kind(row).bd_stride
            return self.bd(first, register.word, str(register.id))
        if not register.fields:
            return f"NPU_ADDRESS({column}, {row}, 0x{offset:05X})"
        words = str(register).upper().replace("S2MM ", "S2MM").replace("MM2S ", "MM2S").split()
        name = f"NPU_{column}_{row}_{'_'.join(words)}"
        return self.define(name, f"{hex_word(address)} {self._place(address)}")

    def _place(self, address: int) -> str:
        return f"/* {tile_name(self._device, address)} + 0x{split_address(address)[2]:05X} */"


def channel_name(channel: Channel) -> str:
    tile = channel.tile
    return f"{tile.column}_{tile.row}_{channel.direction.name}{channel.index}"


def sharing_order(channel: Channel) -> tuple[int, ...]:
    """In this order, channels that share descriptors stand together, and shims come first."""
    return channel.tile.row, channel.tile.column, channel.pool.ids[0], channel.control
