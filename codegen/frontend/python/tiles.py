"""Tiles: what can be declared on them, and their raw registers."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.devices import OFFSET_MASK, txn
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.python.builder import current, error, wrong_type
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.descriptors import Lock, require_own
from codegen.frontend.python.tasks import Channel, pulse
from codegen.frontend.python.values import constant, operand, require_multiple, require_within
from codegen.frontend.python.views import View
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir.expr import WORD_MAX


class Tile:
    """One tile of a design. An `offset` counts bytes from the start of the tile's address space."""

    _title = "a tile"

    def __init__(self, builder: DesignBuilder, tile: parts.Tile) -> None:
        self._builder = builder
        self._tile = tile
        self.column = tile.column
        self.row = tile.row

    def __repr__(self) -> str:
        return f"<{self._tile}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tile) and self._tile is other._tile

    def __hash__(self) -> int:
        return self._tile.address

    # Declarations.

    def mm2s(self, index: int, name: str | None = None) -> Channel:
        """Gives a channel that sends. The model and its reports know it by `name`."""
        return self._channel(Direction.MM2S, index, name)

    def s2mm(self, index: int, name: str | None = None) -> Channel:
        """Gives a channel that receives."""
        return self._channel(Direction.S2MM, index, name)

    def _channel(self, direction: Direction, index: int, name: str | None) -> Channel:
        tile = self._tile
        if not tile.design.device.has_dma(tile.column, tile.row):
            raise error(Code.BAD_CHANNEL, f"{tile} has no DMA")
        number = constant(index, "the channel", 0, tile.kind.channels - 1, Code.BAD_CHANNEL)
        channel = tile.channel(direction, number)
        if name is not None:
            self._builder.name_channel(name, channel)
        return Channel(channel)

    def buffer(self, name: str, element: object, *shape: int, address: int | None = None) -> View:
        """Declares a buffer in this tile's memory. Without a byte address, it takes a free one."""
        return self._builder.add_buffer(name, self._tile, element, shape, address)

    def lock(self, name: str, id: int | None = None, *, init: int = 0) -> Lock:
        """Declares a lock that starts at `init`. Without an id, it takes a free one."""
        return self._builder.add_lock(name, self._tile, id, init)

    def route_tokens(self) -> None:
        """Declares that a flow carries this tile's tokens. A shim needs none."""
        self._builder.route_tokens(self._tile)

    # Registers.

    def write(self, offset: int, value: int | Sequence[int], *, mask: int | None = None) -> None:
        """Writes a register, or just the bits of `mask` in it, or a list of words in a row."""
        place = current().place
        if not isinstance(value, Sequence):
            access = ir.Access.WRITE if mask is None else ir.Access.MASKWRITE
            words = operand(value, "a value"), operand(WORD_MAX if mask is None else mask, "a mask")
            current().add(ir.Register(access, self._tile, self._offset(offset), *words, place))
        elif value and mask is None:
            block = tuple(operand(word, "a word") for word in value)
            current().add(ir.BlockWrite(self._tile, self._offset(offset), block, place))
        else:
            raise error(Code.TYPE_MISMATCH, "a list of words cannot be empty, or have a mask")

    def poll(self, offset: int, value: int, *, mask: int = WORD_MAX) -> None:
        """Waits until the bits of `mask` in a register are `value`."""
        words = self._offset(offset), operand(value, "a value"), operand(mask, "a mask")
        current().add(ir.Register(ir.Access.POLL, self._tile, *words, current().place))

    def write_descriptor(self, id: int, **fields: int) -> None:
        """Writes a descriptor from raw fields, named and valued as `codegen disasm` shows them."""
        kind = self._tile.kind
        for name, value in fields.items():
            if name not in kind.bd_fields:
                message = f"the descriptor of a {kind.name} has no field named {name}"
                raise error(Code.UNDEFINED_NAME, message, f"it has {', '.join(kind.bd_fields)}")
            fields[name] = constant(value, name, 0, kind.bd_fields[name].max)
        current().add(
            ir.RawBd(self._tile, self._id(id), self._tile.bd_words(fields), current().place)
        )

    def patch(self, id: int, view: View) -> None:
        """Points a descriptor of this shim at the first element of a view of a host buffer."""
        if not isinstance(view, View):
            raise wrong_type("what a descriptor points at", "a view", view)
        buffer, element = view._storage
        if not isinstance(buffer, parts.HostBuffer) or not self._tile.kind.is_shim:
            raise error(Code.BAD_BUFFER, "a patch points a shim's descriptor at a host buffer")
        register = self._tile.bd_address(self._id(id)) + 4 * hw.SHIM.bd_fields["address"].word
        start = view._offset * (element.bits // 8)
        require_multiple(start, 4, Code.MISALIGNED, "the view's offset in bytes")
        offset = operand(start)
        current().add(ir.Patch(register, buffer.position, offset, current().place))

    def add_scratchpad(self, offset: int, word: int, *, scale: int = 1) -> None:
        """Adds `scale` times a scratchpad word to the address in a pair of registers."""
        index = constant(word, "the word", 0, txn.SCRATCHPAD_WORDS - 1)
        function, factor = (
            txn.SCRATCHPAD_FUNCTIONS.index("mul"),
            constant(scale, "scale", 0, WORD_MAX),
        )
        at = self._offset(constant(offset, "the offset", 0, OFFSET_MASK))
        current().add(
            ir.UpdateFromScratchpad(index, function, factor, self._tile, at, current().place)
        )

    def reset_core(self) -> None:
        require_own(self._tile)
        if not self._tile.kind.is_core:
            raise error(Code.BAD_TILE, f"{self._tile} is a {self._tile.kind.name}, with no core")
        control = self._tile.address + self._tile.design.device.core_control
        pulse(control, hw.CORE_CONTROL_FIELDS["reset"].mask)

    def _offset(self, offset: int) -> ir.Operand:
        require_own(self._tile)
        checked = operand(offset, "an offset")
        require_within(offset, 0, OFFSET_MASK, Code.FIELD_RANGE, "the offset in the tile")
        require_multiple(offset, 4, Code.MISALIGNED, "the offset in the tile")
        return checked

    def _id(self, id: int) -> int:
        require_own(self._tile)
        return constant(id, "the descriptor's id", 0, self._tile.kind.bd_count - 1, Code.ID_RANGE)
