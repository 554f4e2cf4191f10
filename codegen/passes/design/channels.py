"""Gives a channel to each shim allocation, route endpoint and shim end of a fifo."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from codegen.devices.tiles import MEM_NEIGHBOUR_CHANNELS
from codegen.diag import Code, Loc, error_at
from codegen.ir.declarations import Declarations, NamedChannel
from codegen.ir.deferred import Deferred, UseError, defer, left_open, need
from codegen.ir.design import Channel, Tile
from codegen.ir.resources import Endpoint

if TYPE_CHECKING:
    from codegen.ir.fifos import Fifo


def assign_channels(declarations: Declarations) -> None:
    """Adds their names to `declarations.channels`."""
    allocator, channels = _Allocator(declarations), declarations.channels
    for name, end in declarations.allocations.items():
        channels.setdefault(name, defer(_pinned, end))
    for fifo in declarations.fifos:
        channels.setdefault(fifo.name, defer(allocator.of_fifo, fifo))
    for name, end in declarations.route_ends.items():
        channels.setdefault(name, defer(allocator.of_route_end, end))


def _tile(end: Endpoint) -> Tile:
    if end.owner.tile is None:
        raise left_open(f"the place of {end.owner.name}", end.owner.loc)
    return end.owner.tile


def _pinned(given: Deferred[Endpoint]) -> NamedChannel:
    end = need(given)
    assert end.number is not None
    channel = _tile(end).checked_channel(end.direction, end.number, end.loc)
    return NamedChannel(channel, need(end.packet))


class _Allocator:
    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._chosen: dict[Tile, Deferred[dict[str, Channel]]] = {}
        unplaced = (tile for tile in declarations.tiles if not tile.tile and tile.kind.is_shim)
        self._unplaced_shim = next(unplaced, None)

    def of_fifo(self, fifo: Fifo) -> NamedChannel:
        if self._unplaced_shim:
            raise left_open(f"the shim channel of @{fifo.name}", self._unplaced_shim.loc)
        ends = need(fifo.shim_ends)
        if not ends or need(fifo.is_plio):
            problem = "ends in programmable logic" if ends else "has no end on a shim"
            message = f"@{fifo.name} {problem}, so no transfer can name it"
            raise UseError(Code.BAD_CHANNEL, fifo.loc, message)
        return self._allocated(ends[0])

    def of_route_end(self, given: Deferred[Endpoint]) -> NamedChannel:
        end = need(given)
        if end.number is not None:
            return _pinned(end)
        tile = _tile(end)
        unplaced = self._declarations.might_land_on(tile)
        if cause := unplaced.loc if unplaced else self._pending_programs.get(tile):
            raise left_open(f"the channel of @{end.name}", cause)
        return self._allocated(end)

    def _allocated(self, end: Endpoint) -> NamedChannel:
        tile, packet = _tile(end), need(end.packet)
        if tile not in self._chosen:
            self._chosen[tile] = defer(self._choose, tile)
        return NamedChannel(need(self._chosen[tile])[end.name], packet)

    @cached_property
    def _pending_programs(self) -> dict[Tile, Loc]:
        return self._declarations.pending_programs()

    @cached_property
    def _ends(self) -> list[Endpoint]:
        """The ends of fifos choose before those of routes."""
        ends = [end for fifo in self._declarations.fifos for end in need(fifo.shim_ends)]
        return [*ends, *map(need, self._declarations.route_ends.values())]

    def _choose(self, tile: Tile) -> dict[str, Channel]:
        """A fifo with two ends on the tile names the first."""
        ends = [end for end in self._ends if end.owner.tile is tile]
        chosen = zip(ends, choose_channels(self._declarations, tile, ends), strict=True)
        return {end.name: channel for end, channel in reversed(list(chosen))}


def choose_channels(declarations: Declarations, tile: Tile, ends: list[Endpoint]) -> list[Channel]:
    """Pinned ends choose first, and then those that reach aside. Each takes the lowest free one."""
    for op in declarations.opaque:
        if op.takes_channels and any(owner.tile is tile for owner in op.tiles):
            raise left_open(f"which channels of {tile} {op.name} takes", op.loc)
    taken = {_pinned(end).channel for end in declarations.allocations.values()}
    for program in declarations.programs:
        if program.owner.tile is tile:
            taken.update(chain.channel(tile) for chain in need(program.chains()))
    chosen: dict[int, Channel] = {}
    for position, end in sorted(enumerate(ends), key=lambda pair: _turn(pair[1])):
        count = MEM_NEIGHBOUR_CHANNELS if end.reaches_aside else tile.kind.channels
        numbers = range(count) if end.number is None else [end.number]
        options = (tile.checked_channel(end.direction, number, end.loc) for number in numbers)
        channel = next((option for option in options if option not in taken), None)
        if channel is None:
            which = "channels are all" if end.number is None else f"channel {end.number} is"
            message = f"on {tile}, {end.direction.name} {which} taken, and @{end.name} needs one"
            if end.reaches_aside:
                message += f" of the first {count}, for its buffers on another memtile"
            help = "if aiecc lets ends share a channel here, pass its input_with_addresses.mlir"
            raise error_at(Code.BAD_CHANNEL, end.loc, message, help)
        taken.add(channel)
        chosen[position] = channel
    return [chosen[position] for position in range(len(ends))]


def _turn(end: Endpoint) -> tuple[bool, bool]:
    return end.number is None, not end.reaches_aside
