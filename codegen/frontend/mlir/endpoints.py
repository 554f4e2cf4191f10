"""Reads what gives a DMA channel a name: shim allocations, fifos and route endpoints."""

from __future__ import annotations

from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op, keys, read_packet
from codegen.frontend.mlir.static_dma import channel_fields
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import Deferred, UseError, defer, left_open, need
from codegen.ir.resources import Endpoint, TileDecl
from codegen.ir.sequence import Packet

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

_Routes = dict[str, tuple[Op, Direction]]


def read_endpoints(device: DeviceReader, result: Declarations) -> None:
    for op in device.declared("aie.shim_dma_allocation"):
        result.allocations[op.get("sym_name", str)] = defer(_allocation, device, op)
    routes = defer(_routes, device)
    for op in device.declared("aie.route_endpoint"):
        name = op.get("sym_name", str)
        if op.fields.get("bundle", "DMA") in _DMA_BUNDLE:
            result.route_ends[name] = defer(_route_end, device, op, routes)
        else:
            message = f"@{name} is not a DMA's port, so no transfer can name it"
            result.channels[name] = UseError(Code.BAD_CHANNEL, op.loc, message)


def _allocation(device: DeviceReader, op: Op) -> Endpoint:
    op.allow(_ALLOCATION_KEYS)
    owner = device.part(op, TileDecl) if "col" in op.fields else device.owner(op, op.need("tile"))
    if owner.tile and not owner.kind.is_shim:
        raise op.error(Code.BAD_TILE, f"an allocation needs a shim, and {owner.tile} is not one")
    direction, number = channel_fields(op)
    packet = read_packet(op, "packet")
    return Endpoint(op.fields["sym_name"], op.loc, owner, direction, number, packet)


def fifo_tiles(device: DeviceReader, fifo: Op) -> list[TileDecl]:
    names = (fifo.need("producer"), *fifo.get("consumers", list))
    return [device.owner(fifo, name) for name in names]


def shim_ends(fifo: Op, given: Deferred[list[TileDecl]]) -> list[Endpoint]:
    tiles, ends = need(given), []
    if any(owner.kind.is_shim for owner in tiles):
        checked_transport(fifo)
    for position, owner in enumerate(tiles):
        if owner.kind.is_shim:
            direction = Direction.S2MM if position else Direction.MM2S
            packet = None if position else defer(_fifo_packet, fifo)
            bundle, pin = port_of(fifo, position, len(tiles))
            if bundle != "DMA":
                message = "a shim's end must be #aie.end_port<DMA> or <DMA : N>"
                raise fifo.error(Code.BAD_ATTRIBUTE, message)
            ends.append(Endpoint(fifo.fields["sym_name"], fifo.loc, owner, direction, pin, packet))
    return ends


def _routes(device: DeviceReader) -> _Routes:
    """Finds the route and the direction of each endpoint, by its name."""
    found: _Routes = {}
    for route in device.declared("aie.route"):
        route.allow(_ROUTE_KEYS)
        given = route.fields.get("sources") or route.need("source")
        sources = given if type(given) is list else [given]
        ends = {Direction.MM2S: sources, Direction.S2MM: route.get("destinations", list)}
        for direction, names in ends.items():
            for name in map(str, names):
                if name in found:
                    raise route.error(Code.BAD_CHANNEL, f"routes name @{name} twice")
                found[name] = route, direction
    return found


def _route_end(device: DeviceReader, op: Op, routes: Deferred[_Routes]) -> Endpoint:
    name, owner = op.fields["sym_name"], device.owner(op, op.need("tile"))
    op.allow(_ROUTE_END_KEYS)
    op.need("bundle")
    if name not in need(routes):
        raise op.error(Code.BAD_CHANNEL, f"no aie.route names @{name}, so it has no direction")
    route, direction = need(routes)[name]
    pin = op.optional("channelIndex")
    end = Endpoint(name, op.loc, owner, direction, pin)
    if direction is Direction.S2MM:
        return end
    return end._replace(packet=defer(_packet, op if "packet" in op.fields else route))


def port_of(fifo: Op, position: int, count: int) -> tuple[str, int | None]:
    """Gives the bundle and the channel that an end asks for. The producer's position is 0."""
    older, newer = (
        ("cons_dma_channels", "cons_ports") if position else ("prod_dma_channel", "prod_port")
    )
    given = [key for key in (older, newer) if key in fifo.fields]
    if not given:
        return "DMA", None
    if len(given) > 1:
        raise fifo.error(Code.BAD_ATTRIBUTE, f"'{older}' and '{newer}' pin the same end; give one")
    (key,) = given
    bundle, pin = "DMA", fifo.fields[key]
    if position:
        if len(fifo.get(key, list)) != count - 1:
            raise fifo.error(Code.BAD_ATTRIBUTE, f"'{key}' needs one entry for each consumer")
        pin = pin[position - 1]
    if key == newer:
        if type(pin) is not dict or list(pin) not in (["DMA"], ["Core"]):
            message = f"an end in '{key}' must be #aie.end_port<DMA>, <DMA : N> or <Core : N>"
            raise fifo.error(Code.BAD_ATTRIBUTE, message)
        ((bundle, number),) = pin.items()
        pin = _UNPINNED if number is None else number
    if type(pin) is not int:
        raise fifo.error(Code.BAD_ATTRIBUTE, f"'{key}' of {fifo.name} must hold integers")
    return bundle, None if pin == _UNPINNED else pin


def _transport(fifo: Op) -> Op:
    transport = Op("a fifo's transport", fifo.loc, ())
    transport.fields = fifo.get("transport", dict, {})
    return transport


def checked_transport(fifo: Op) -> Op:
    """Refuses the attributes that neither a fifo nor its transport has."""
    fifo.allow(_FIFO_KEYS)
    transport = _transport(fifo)
    transport.allow(_TRANSPORT_KEYS)
    return transport


def _fifo_packet(fifo: Op) -> Packet | None:
    if _transport(fifo).get("out_of_order", bool, False):
        raise left_open("the order in which the receiver takes packets", fifo.loc)
    return _packet(packet_holder(fifo))


def packet_holder(fifo: Op) -> Op:
    """Gives the record whose 'packet' holds the fifo's header, in any of its spellings."""
    transport = _transport(fifo)
    if "packet_id" in fifo.fields:
        if "packet" in transport.fields or not fifo.get("packet", bool, False):
            message = "'packet_id' goes with 'packet', and not with a transport's packet"
            raise fifo.error(Code.BAD_ATTRIBUTE, message)
        transport.fields = {"packet": {"pkt_id": fifo.fields["packet_id"]}}
    return transport if "packet" in transport.fields else fifo


def leaves_packet_id_open(op: Op) -> bool:
    given = op.fields.get("packet")
    return given is True or (type(given) is dict and given.keys() <= {"pkt_type"})


def _packet(op: Op) -> Packet | None:
    """Gives the header of a fifo or a route, which may leave its id to aiecc."""
    if leaves_packet_id_open(op):
        raise left_open("a packet id", op.loc)
    return read_packet(op, "packet")
