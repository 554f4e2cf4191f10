"""Follows the words of the counting sources that nobody has asked for, to where they may end up.

It goes by whole host buffers and tile memories, and ignores the order of events within a run. So
it may find too much, but never too little.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from codegen.devices import tile_address
from codegen.devices.tiles import Direction
from codegen.diag import Code, Diagnostic, Loc
from codegen.ir.configuration import Memory
from codegen.ir.design import Channel, Tile
from codegen.sim.hosts import Host
from codegen.sim.loader import LoadedDesign
from codegen.sim.standins import Source, StandIn

_Place = int | Host | Memory
"""A channel is known by its control register, and a tile's memory by the tile's address."""


class MadeUpData:
    def __init__(self) -> None:
        self._origins: dict[_Place, str] = {}
        """Each place may hold words that were made up for the channel of this name."""

    def follow(
        self, loaded: LoadedDesign, standins: Sequence[StandIn], hosts: Sequence[Host]
    ) -> None:
        """Call it at the end of a run, and before another image is loaded."""
        origins = self._origins
        for earlier in [p for p in origins if isinstance(p, Host) and p not in hosts]:
            del origins[earlier]
        unasked = [s.outputs[0] for s in standins if isinstance(s, Source) and s.is_default]
        for channel, actor in loaded.channels():
            is_default = actor.has_default or any(channel.control == c.control for c in unasked)
            if is_default and actor.words and channel.direction is Direction.S2MM:
                origins[channel.control] = loaded.key_of(channel)
        if not origins:
            return
        onward: defaultdict[_Place, list[_Place]] = defaultdict(list)
        for source, to in (*_transfers(loaded, hosts), *_routes(loaded, standins)):
            onward[source].append(to)
        pending = list(origins)
        while pending:
            source = pending.pop()
            for to in onward.pop(source, ()):
                if to not in origins:
                    origins[to] = origins[source]
                    pending.append(to)

    def origin(self, place: Host | Channel) -> str | None:
        """Names a channel whose made-up words may be in the buffer, or have left the channel."""
        return self._origins.get(place if isinstance(place, Host) else place.control)


def made_up(what: str, channel: str, loc: Loc, is_error: bool) -> Diagnostic:
    message = f"{what} holds made-up data: nothing feeds {channel}, so the model counts 0, 1, 2.."
    if is_error:
        help = f"attach --source {channel}=PATH, --loopback CH={channel} or a --setup file"
        return Diagnostic("error", Code.MADE_UP_DATA, loc, message, help)
    help = f"attach a stand-in first; model.source({channel!r}) counts because you ask for it"
    return Diagnostic("warning", Code.MADE_UP_DATA, loc, message, help)


def _transfers(loaded: LoadedDesign, hosts: Sequence[Host]) -> Iterator[tuple[_Place, _Place]]:
    """Pairs each channel with the memories that it has read or written."""
    handle = loaded.handle
    buffers: dict[int, _Place] = {**dict(enumerate(hosts)), **loaded.externals}
    for channel, _ in loaded.channels():
        tile, touched = channel.tile, handle.touched(loaded.actor_of(channel))
        row = (tile_address(tile.column + step, tile.row) for step in (-1, 0, 1))
        memories = buffers if tile.kind.is_shim else dict(enumerate(row))
        for memory in (memory for number, memory in memories.items() if touched[number]):
            sends = channel.direction is Direction.MM2S
            yield (memory, channel.control) if sends else (channel.control, memory)


def _routes(loaded: LoadedDesign, standins: Sequence[StandIn]) -> Iterator[tuple[_Place, _Place]]:
    """Gives the ways that words take through flows, stand-ins and cores."""

    def end(channel: Channel | None, core: Tile | None) -> int | None:
        return channel.control if channel else core.address if core else None

    configuration = loaded.configuration
    for flow in configuration.flows:
        source = end(flow.source, flow.source_core)
        to = end(flow.destination, flow.destination_core)
        if source is not None and to is not None:
            yield source, to
    for cascade in configuration.cascades:
        yield cascade.source.address, cascade.destination.address
    for standin in standins:
        yield from ((a.control, b.control) for a in standin.inputs for b in standin.outputs)
    for core in configuration.cores:
        for tile in {slot.tile for slot in core.slots if isinstance(slot, Memory) and slot.tile}:
            yield from ((tile.address, core.tile.address), (core.tile.address, tile.address))
