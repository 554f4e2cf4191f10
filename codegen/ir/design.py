"""The parts of a design that a sequence names: tiles, channels, buffers and locks.

Each of these has its place. `declarations` has the design as a file gives it.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, overload

from codegen.devices import Device, split_address, tile_address
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir import expr as x
from codegen.ir.deferred import Deferred, defer, need

_Word = TypeVar("_Word", bound=x.Int)


Confirm = Callable[[Loc], object]
"""Raises for a user if a part's place is open. A script may have kept the part from a model."""


def never_open(user: Loc) -> None:
    """Confirms a place that the design gives."""


class Tile:
    """One tile of one design. Two designs' views of a tile have the same `address`."""

    def __init__(self, design: Design, column: int, row: int) -> None:
        self.design = design
        self.column = column
        self.row = row
        self.kind = design.device.kind(row)
        self.address = tile_address(column, row)
        self.controller_id: int | None = None
        """Pushes set this packet id for its tokens, unless it is None."""
        self.reserve: Callable[[], dict[int, Loc]] = dict
        """Numbers the descriptors of its static DMA programs, once something depends on them."""
        self._channels: dict[tuple[Direction, int], Channel] = {}

    def __str__(self) -> str:
        return f"tile ({self.column}, {self.row})"

    @cached_property
    def reserved(self) -> Deferred[dict[int, Loc]]:
        return defer(self.reserve)

    def forget_reserved(self) -> None:
        """Call this when the tile gets more DMA programs."""
        vars(self).pop("reserved", None)

    @property
    def static_ids(self) -> dict[int, Loc]:
        """Static DMA programs hold these descriptors, which are written at these places."""
        return {} if isinstance(self.reserved, CodegenError) else self.reserved

    def reaches(self, other: Tile) -> bool:
        """A core uses the memory of its own tile, and of the cores north, south and west of it."""
        step = other.column - self.column, other.row - self.row
        are_cores = self.kind.is_core and other.kind.is_core
        return are_cores and step in ((0, 0), (0, 1), (0, -1), (-1, 0))

    def channel(self, direction: Direction, index: int) -> Channel:
        if (direction, index) not in self._channels:
            self._channels[direction, index] = Channel(self, direction, index)
        return self._channels[direction, index]

    def checked_channel(self, direction: Direction, index: int, loc: Loc) -> Channel:
        device, kind = self.design.device, self.kind
        if not device.has_dma(self.column, self.row):
            help = f"on {device.name}, the shims of columns {device.shim_columns} have"
            raise error_at(Code.BAD_CHANNEL, loc, f"{self} has no DMA", help)
        if not 0 <= index < kind.channels:
            help = f"a {kind.name} has channels 0..{kind.channels - 1} in each direction"
            raise error_at(Code.BAD_CHANNEL, loc, f"{self} has no channel {index}", help)
        return self.channel(direction, index)

    def channels(self) -> list[Channel]:
        return [self.channel(way, k) for way in Direction for k in range(self.kind.channels)]

    @overload
    def bd_address(self, bd: int) -> int: ...
    @overload
    def bd_address(self, bd: x.Int) -> x.Int: ...
    def bd_address(self, bd: x.Int) -> x.Int:
        return self.address + self.kind.bd_base + bd * self.kind.bd_stride

    def bd_words(
        self, fields: Mapping[str, _Word], base: Sequence[_Word] = ()
    ) -> tuple[_Word, ...]:
        """Packs fields of a descriptor into its words, or adds them to the words `base`."""
        words: list[Any] = list(base) or [0] * self.kind.bd_words
        for name, value in fields.items():
            field = self.kind.bd_fields[name]
            assert (x.low(value) | x.high(value)) >> field.width == 0, f"{name} is unchecked"
            words[field.word] = words[field.word] | value << field.shift
        return tuple(words)

    def burst_code(self, length_bytes: int, loc: Loc) -> int:
        """Gives the descriptor's code for a burst length, where 0 asks for the longest."""
        lengths = self.design.device.burst_bytes
        if length_bytes and not self.kind.is_shim:
            raise error_at(Code.FIELD_RANGE, loc, f"a {self.kind.name} has no burst length to set")
        if length_bytes and length_bytes not in lengths:
            message = f"burst_length is {length_bytes}; it must be one of {lengths} or 0"
            raise error_at(Code.FIELD_RANGE, loc, message)
        return lengths.index(length_bytes or lengths[-1])


class Pool(NamedTuple):
    """The descriptor ids that some channels of a tile share."""

    column: int
    row: int
    ids: range

    def __str__(self) -> str:
        return f"tile ({self.column}, {self.row}), ids {self.ids[0]} to {self.ids[-1]}"


class Channel:
    """A DMA channel. `control` identifies it across designs."""

    def __init__(self, tile: Tile, direction: Direction, index: int) -> None:
        kind = tile.kind
        self.tile = tile
        self.direction = direction
        self.index = index
        self.control = tile.address + kind.control_bases[direction] + hw.CONTROL_STRIDE * index
        self.queue = self.control + hw.QUEUE_OFFSET
        self.status = tile.address + kind.status_bases[direction] + hw.STATUS_STRIDE * index
        self.queue_kind = kind.queues[direction]
        self.depth = self.queue_kind.depth
        self.pool = Pool(tile.column, tile.row, kind.partitions[index % len(kind.partitions)])
        self._name = f"{tile} {direction.name} {index}"

    def __str__(self) -> str:
        return self._name

    @property
    def is_trace(self) -> bool:
        """Says whether only trace units feed it. Its tasks may never end, so no poll may wait."""
        traced = self.tile.design.trace_channels
        return self.direction is Direction.S2MM and self in need(traced)

    def window(self, owner: Tile) -> int | None:
        """Says which of a descriptor's windows shows the memory and locks of `owner`, if any."""
        tile = self.tile
        reach = int(tile.kind.is_memtile and self.index < hw.MEM_NEIGHBOUR_CHANNELS)
        if owner.row != tile.row or abs(owner.column - tile.column) > reach:
            return None
        return owner.column - tile.column + tile.kind.is_memtile


class LocalBuffer:
    """A buffer in a tile's memory."""

    def __init__(self, name: str, tile: Tile, address: int, size_bytes: int | None) -> None:
        self.name = name
        self.tile = tile
        self.address = address
        self.size_bytes = size_bytes
        self.confirm: Confirm = never_open


class HostBuffer:
    """A buffer argument of a sequence. `position` counts buffers only."""

    def __init__(self, name: str, position: int, size_bytes: int | None) -> None:
        self.name = name
        self.position = position
        self.size_bytes = size_bytes
        self.element = ""
        self.shape: tuple[int, ...] | None = None
        """It is None unless the buffer is dense and of a fixed size."""
        self.needed_bytes: int | None = None
        """No call of a control program touches more than this, where that is known."""
        self.is_loose = False
        """Transfers may go beyond `size_bytes`, by an amount that is not known."""

    def loosened(self) -> HostBuffer:
        loose = copy(self)
        loose.is_loose = True
        return loose


class Lock:
    def __init__(self, name: str, tile: Tile, id: int) -> None:
        self.name = name
        self.tile = tile
        self.id = id
        self.address = tile.address + tile.kind.lock_base + hw.LOCK_STRIDE * id
        self.confirm: Confirm = never_open


class Barrier(NamedTuple):
    """All controllers of a sequence meet at a barrier. Its name identifies it."""

    name: str


class ControllerGroup(NamedTuple):
    """The controllers that run a sequence. Each has a *stamp* of columns, and they lie in a row."""

    controllers: int = 1
    columns: int = 0
    """A stamp is this wide. It is 0 where one controller has the whole array."""

    def replica(self, tile: Tile, controller: int) -> Tile:
        """Gives the tile that one of the first stamp stands for in another stamp."""
        return tile.design.tile(tile.column + controller * self.columns, tile.row)

    def replicas(self, tile: Tile) -> list[Tile]:
        return [self.replica(tile, controller) for controller in range(self.controllers)]

    def static_ids(self, tile: Tile) -> dict[int, Loc]:
        """Gives the descriptors that a static program holds in any stamp."""
        if self.controllers == 1:
            return tile.static_ids
        return {
            id: loc for replica in self.replicas(tile) for id, loc in replica.static_ids.items()
        }


class Routes(NamedTuple):
    """What the array does with the data of a sequence's transfers."""

    packet_channels: Container[Channel] = ()
    """Packet-switched flows start or end at these, so the end of each transfer means something."""
    has_fifos_only: bool = False
    """Its parts meet only in circuit-switched fifos, so no timing changes what it computes."""


class Design:
    """One configuration of a device."""

    def __init__(self, name: str, device: Device) -> None:
        self.name = name
        self.device = device
        self.trace_channels: Deferred[Container[Channel]] = ()
        """Only trace units feed these channels."""
        self.has_control_flows: Deferred[bool] = False
        """A flow ends at a tile's control port, so its packets can write registers."""
        self.routes: Callable[[], Routes | None] = Routes
        """Reads the flows, fifos and cores. It gives None if one of them is faulty."""
        self._tiles: dict[tuple[int, int], Tile] = {}

    def tile(self, column: int, row: int) -> Tile:
        if (column, row) not in self._tiles:
            self._tiles[column, row] = Tile(self, column, row)
        return self._tiles[column, row]

    def locate(self, address: int) -> tuple[Tile, int]:
        """Gives the tile that an array address lies in, and the offset there."""
        column, row, offset = split_address(address)
        return self.tile(column, row), offset
