"""The DMA channels that have names: allocations, the shim ends of fifos, and route endpoints."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.frontend.mlir import static_dma
from codegen.frontend.mlir.record import Op, keys, needs_lowering, read_packet
from codegen.ir.design import Channel, Tile
from codegen.ir.sequence import Packet

if TYPE_CHECKING:
    from codegen.frontend.mlir.device import DeviceReader

KINDS = ("aie.shim_dma_allocation", "aie.objectfifo", "aie.route_endpoint")

_ALLOCATION_KEYS = keys("sym_name tile col channel_dir channel_index packet plio consumed_by")
_FIFO_KEYS = keys(
    "sym_name producer consumers elemNumber elemType consumerElemType initValues plio"
    " dimensionsToStream dimensionsFromStreamPerConsumer padDimensions padValue repeat_count"
    " iter_count disable_synchronization via_DMA via_shared_mem aie_stream aie_stream_port"
    " prod_dma_channel cons_dma_channels prod_port cons_ports transport packet packet_id"
    " release_strategy"
)
_TRANSPORT_KEYS = keys("auto dma shared_mem cascade stream ends port packet out_of_order")
_ROUTE_END_KEYS = keys("sym_name tile bundle channelIndex fifoName packet")
_ROUTE_KEYS = keys("source sources destinations packet")
_DMA_BUNDLE = ("DMA", 1)
_UNPINNED = -1


class Endpoint(NamedTuple):
    """A channel that has a name, and the header that its descriptors send."""

    channel: Channel
    packet: Packet | None


class _End(NamedTuple):
    """An end of a fifo or of a route, which needs a channel."""

    op: Op
    tile: Tile
    direction: Direction
    pin: int


class Endpoints:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self._found: dict[Op, Endpoint] = {}
        self._channels: dict[Tile, dict[Op, Channel]] = {}

    def of(self, user: Op, op: Op) -> Endpoint:
        """`op` is of one of `KINDS`."""
        if op not in self._found:
            if op.name == "aie.objectfifo":
                self._found[op] = self._fifo(user, op)
            elif op.name == "aie.route_endpoint":
                self._found[op] = self._route_end(user, op)
            else:
                self._found[op] = self._allocation(user, op)
        return self._found[op]

    def _allocation(self, user: Op, op: Op) -> Endpoint:
        device = self._device
        op.allow(_ALLOCATION_KEYS)
        if "col" in op.fields:
            tile = device.tile_at(op, op.get("col", int), 0)
        else:
            tile = device.tile(user, op.need("tile"))
        if not tile.kind.is_shim:
            raise op.error(Code.BAD_TILE, f"an allocation needs a shim, and {tile} is not one")
        return Endpoint(device.channel_of(op, tile), read_packet(op, "packet"))

    def _fifo(self, user: Op, fifo: Op) -> Endpoint:
        name = fifo.fields["sym_name"]
        for op in self._device.unplaced:
            if op.fields.get("tile_type") not in ("CoreTile", "MemTile", 0, 1):
                raise needs_lowering(user.loc, f"the shim channel of @{name}", op.loc)
        end = next(iter(self._shim_ends(fifo)), None)
        if end is None or fifo.get("plio", bool, False):
            problem = "ends in programmable logic" if end else "has no end on a shim"
            message = f"@{name} {problem}, so no transfer can name it"
            raise error_at(Code.BAD_CHANNEL, user.loc, message, notes=[(fifo.loc, "declared here")])
        packet = _fifo_packet(user, fifo) if end.direction is Direction.MM2S else None
        return Endpoint(self._channels_of(user, end.tile)[fifo], packet)

    def _shim_ends(self, fifo: Op) -> list[_End]:
        """The producer comes first."""
        tiles = self._device.fifo_tiles(fifo)
        if not any(tile and tile.kind.is_shim for tile in tiles):
            return []
        fifo.allow(_FIFO_KEYS)
        _transport(fifo).allow(_TRANSPORT_KEYS)
        return [
            _End(fifo, tile, Direction.S2MM if k else Direction.MM2S, _pin(fifo, k, len(tiles)))
            for k, tile in enumerate(tiles)
            if tile and tile.kind.is_shim
        ]

    @cached_property
    def _routes(self) -> dict[str, tuple[Op, Direction]]:
        """For each endpoint's name, its route and its direction."""
        found: dict[str, tuple[Op, Direction]] = {}
        for route in self._device.declared("aie.route"):
            route.allow(_ROUTE_KEYS)
            given = route.fields.get("sources") or route.need("source")
            sources = given if type(given) is list else [given]
            for names, direction in (
                (sources, Direction.MM2S),
                (route.get("destinations", list), Direction.S2MM),
            ):
                for name in map(str, names):
                    if name in found:
                        raise route.error(Code.BAD_CHANNEL, f"routes name @{name} twice")
                    found[name] = route, direction
        return found

    def _route_of(self, op: Op) -> tuple[Op, Direction]:
        name = op.get("sym_name", str)
        if name not in self._routes:
            raise op.error(Code.BAD_CHANNEL, f"no aie.route names @{name}, so it has no direction")
        return self._routes[name]

    def _route_end(self, user: Op, op: Op) -> Endpoint:
        name, tile = op.fields["sym_name"], self._device.tile(user, op.need("tile"))
        op.allow(_ROUTE_END_KEYS)
        if op.need("bundle") not in _DMA_BUNDLE:
            message = f"@{name} is not a DMA's port, so no transfer can name it"
            raise error_at(Code.BAD_CHANNEL, user.loc, message, notes=[(op.loc, "declared here")])
        route, direction = self._route_of(op)
        if "channelIndex" in op.fields:
            channel = self._device.channel(op, tile, direction, op.get("channelIndex", int))
        elif rival := self._device.rival(tile) or self._device.fifo_programs.get(tile):
            raise needs_lowering(user.loc, f"the channel of @{name}", rival.loc)
        else:
            channel = self._channels_of(user, tile)[op]
        if direction is Direction.S2MM:
            return Endpoint(channel, None)
        return Endpoint(channel, _packet(user, op if "packet" in op.fields else route))

    @cached_property
    def _ends(self) -> dict[Tile, list[_End]]:
        """Those of fifos come before those of routes."""
        device = self._device
        ends = [end for fifo in device.declared("aie.objectfifo") for end in self._shim_ends(fifo)]
        for op in device.declared("aie.route_endpoint"):
            tile = device.placed(op, op.need("tile"))
            if tile and op.need("bundle") in _DMA_BUNDLE:
                op.allow(_ROUTE_END_KEYS)
                pin = op.get("channelIndex", int, _UNPINNED)
                ends.append(_End(op, tile, self._route_of(op)[1], pin))
        by_tile: dict[Tile, list[_End]] = {}
        for end in ends:
            by_tile.setdefault(end.tile, []).append(end)
        return by_tile

    def _channels_of(self, user: Op, tile: Tile) -> dict[Op, Channel]:
        """Pinned ends take their channels first; then each other takes the lowest that is free."""
        if tile in self._channels:
            return self._channels[tile]
        device = self._device
        if stranger := device.strangers.get(tile):
            what = f"which channels of {tile} {stranger.name} takes"
            raise needs_lowering(user.loc, what, stranger.loc)
        taken = {self.of(op, op).channel for op in device.declared("aie.shim_dma_allocation")}
        for op in device.program_ops(tile):
            chains = static_dma.read(device.scanner, op).chains
            taken.update(device.channel_of(chain.start, tile) for chain in chains)
        chosen: dict[_End, Channel] = {}
        for end in sorted(self._ends[tile], key=lambda end: end.pin == _UNPINNED):
            indices = range(tile.kind.channels) if end.pin == _UNPINNED else [end.pin]
            options = (device.channel(end.op, tile, end.direction, index) for index in indices)
            channel = next((option for option in options if option not in taken), None)
            if channel is None:
                which = "channels are all" if end.pin == _UNPINNED else f"channel {end.pin} is"
                message = f"on {tile}, {end.direction.name} {which} taken"
                help = "if aiecc lets ends share a channel here, pass its input_with_addresses.mlir"
                raise end.op.error(Code.BAD_CHANNEL, message, help)
            taken.add(channel)
            chosen[end] = channel
        # An op with two ends on the tile names the first.
        self._channels[tile] = {end.op: chosen[end] for end in reversed(self._ends[tile])}
        return self._channels[tile]


def _pin(fifo: Op, position: int, count: int) -> int:
    """The channel that a shim end asks for. The producer's position is 0."""
    older, newer = (
        ("cons_dma_channels", "cons_ports") if position else ("prod_dma_channel", "prod_port")
    )
    given = [key for key in (older, newer) if key in fifo.fields]
    if not given:
        return _UNPINNED
    if len(given) > 1:
        raise fifo.error(Code.BAD_ATTRIBUTE, f"'{older}' and '{newer}' pin the same end; give one")
    (key,) = given
    pin = fifo.fields[key]
    if position:
        if len(fifo.get(key, list)) != count - 1:
            raise fifo.error(Code.BAD_ATTRIBUTE, f"'{key}' needs one entry for each consumer")
        pin = pin[position - 1]
    if key == newer:
        if type(pin) is not dict or list(pin) != ["DMA"]:
            message = f"a shim's end in '{key}' must be #aie.end_port<DMA> or <DMA : N>"
            raise fifo.error(Code.BAD_ATTRIBUTE, message)
        pin = _UNPINNED if pin["DMA"] is None else pin["DMA"]
    if type(pin) is not int:
        raise fifo.error(Code.BAD_ATTRIBUTE, f"'{key}' of {fifo.name} must hold integers")
    return pin


def _transport(fifo: Op) -> Op:
    transport = Op("a fifo's transport", fifo.loc, ())
    transport.fields = fifo.get("transport", dict, {})
    return transport


def _fifo_packet(user: Op, fifo: Op) -> Packet | None:
    transport = _transport(fifo)
    if transport.get("out_of_order", bool, False):
        raise needs_lowering(user.loc, "the order in which the receiver takes packets", fifo.loc)
    if "packet_id" in fifo.fields:
        if "packet" in transport.fields or not fifo.get("packet", bool, False):
            message = "'packet_id' goes with 'packet', and not with a transport's packet"
            raise fifo.error(Code.BAD_ATTRIBUTE, message)
        transport.fields = {"packet": {"pkt_id": fifo.fields["packet_id"]}}
    return _packet(user, transport if "packet" in transport.fields else fifo)


def _packet(user: Op, op: Op) -> Packet | None:
    """The header of a fifo or a route, which may leave its id to aiecc."""
    given = op.fields.get("packet")
    if given is True or (type(given) is dict and given.keys() <= {"pkt_type"}):
        raise needs_lowering(user.loc, "a packet id", op.loc)
    return read_packet(op, "packet")
