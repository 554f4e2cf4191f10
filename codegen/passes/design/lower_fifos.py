"""Lowers fifos to buffers, locks, static DMA programs and flows, for the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import cycle, pairwise
from math import lcm, prod

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.ir.configuration import PoolEnd
from codegen.ir.declarations import (
    BdDecl,
    Chain,
    Declarations,
    DmaProgram,
    FlowDecl,
    NamedChannel,
    Port,
    Transfer,
)
from codegen.ir.deferred import need
from codegen.ir.design import Channel, Pool, Tile
from codegen.ir.fifos import FifoDecl, PoolDecl, SegmentDecl
from codegen.ir.resources import BufferDecl, Endpoint, LockDecl
from codegen.ir.sequence import Packet
from codegen.passes.design.channels import choose_channels
from codegen.passes.design.fifo_pools import Mover, Place, PoolPlanner
from codegen.passes.design.fifo_room import make_room
from codegen.passes.design.fifo_rules import check_fifo, check_links, fault


def lower_fifos(declarations: Declarations) -> None:
    """Needs placed tiles. Leaves addresses and the ids of locks and descriptors open."""
    for error in declarations.unmodelled:
        need(error)
    if declarations.lowered_fifos or not (declarations.fifos or declarations.links):
        return
    fifos = {fifo.name: fifo.read() for fifo in declarations.fifos}
    for name, depth in declarations.depths.items():
        fifos[name] = fifos[name].with_depth(depth)
    links = [read() for read in declarations.links]
    for fifo in fifos.values():
        check_fifo(fifo)
    check_links(links, fifos)
    planner = PoolPlanner(declarations, fifos)
    for link in links:
        planner.add_link(link)
    for fifo in fifos.values():
        planner.add_fifo(fifo)
    make_room(declarations)
    by_dma = [fifo for fifo in fifos.values() if (fifo.name, 0) in planner.movers]
    _Wiring(declarations, planner.movers).run(by_dma)
    # The chains that registered external buffers have called for are now among the programs.
    declarations.opaque = [op for op in declarations.opaque if op.takes_channels]
    declarations.lowered_fifos = list(fifos.values())


class _Wiring:
    """Gives the fifos that use DMA their channels, chains and flows."""

    def __init__(self, declarations: Declarations, movers: dict[tuple[str, int], Mover]) -> None:
        self._declarations = declarations
        self._movers = movers
        self._channels: dict[tuple[str, int], Channel] = {}
        self._packets: dict[str, Packet] = {}
        self._descriptors = Counter[Pool]()

    def run(self, fifos: list[FifoDecl]) -> None:
        declarations = self._declarations
        self._choose_packets(fifos)
        by_tile: dict[Tile, dict[tuple[str, int], Mover]] = {}
        for fifo in fifos:
            for position in range(len(fifo.ends)):
                mover = self._movers[fifo.name, position]
                by_tile.setdefault(mover.places[0].tile, {})[mover.places[0].key] = mover
        self._count_static_descriptors()
        programs = [self._program(tile, list(movers.values())) for tile, movers in by_tile.items()]
        declarations.programs += [program for program in programs if program.chains()]
        declarations.flows += map(self._flow, fifos)
        for fifo in fifos:
            if fifo.producer.owner.kind.is_shim:  # The sequence's descriptors send the header.
                named = NamedChannel(self._channels[fifo.name, 0], self._packets.get(fifo.name))
                declarations.channels[fifo.name] = named

    def _choose_packets(self, fifos: list[FifoDecl]) -> None:
        """Open ids count up past the given ones. They have to differ only within one channel."""
        given = {need(flow.packet_id) for flow in map(need, self._declarations.flows)}
        given |= {fifo.packet.id for fifo in fifos if fifo.packet}
        all_ids = range(hw.SHIM.bd_fields["packet_id"].max + 1)
        ids = cycle([id for id in all_ids if id not in given] or all_ids)
        for fifo in fifos:
            movers = [self._movers[fifo.name, position] for position in range(len(fifo.ends))]
            if fifo.is_packet_switched or any(len(mover.places) > 1 for mover in movers):
                packet = fifo.packet or Packet(0, next(ids))
                for other, _ in movers[0].places:
                    if other.name in self._packets and self._packets[other.name].id == packet.id:
                        problem = f"shares a channel and packet id {packet.id} with @{other.name}"
                        raise fault(Code.BAD_ATTRIBUTE, fifo, problem, "give each its own id")
                self._packets[fifo.name] = packet

    def _count_static_descriptors(self) -> None:
        for program in self._declarations.programs:
            for chain in need(program.chains()):
                channel = chain.channel(program.owner.placed(program.loc))
                self._descriptors[channel.pool] += len(chain.bds)

    def _program(self, tile: Tile, movers: list[Mover]) -> DmaProgram:
        channels = choose_channels(self._declarations, tile, list(map(_endpoint, movers)))
        chains = []
        for mover, channel in zip(movers, channels, strict=True):
            for place in mover.places:
                self._channels[place.key] = channel
                if mover.pool:
                    is_filling = place.position > 0
                    mover.pool.ends.append(
                        PoolEnd(*place.key, tile, channel, is_filling, mover.segments)
                    )
            if mover.places[0].end.stream_port is None:
                names = tuple(place.fifo.name for place in mover.places)
                self._declarations.fifo_channels[channel] = names
            if mover.pool:
                chains.append(self._chain(mover, mover.pool, channel))
        first = movers[0].places[0]
        return DmaProgram(first.fifo.loc, first.end.owner, lambda: chains)

    def _chain(self, mover: Mover, pool: PoolDecl, channel: Channel) -> Chain:
        fifo, ids = mover.places[0].fifo, channel.pool
        bds = []
        for place, transfer in self._transfers(mover, pool):
            self._descriptors[ids] += 1
            if self._descriptors[ids] > len(ids.ids):
                problem = f"needs more descriptors than are left on {ids}"
                help = "an end takes one for each buffer, each part of a link and each repeat"
                raise fault(Code.POOL_EXHAUSTED, fifo, problem, help)
            bds.append(BdDecl(place.fifo.loc, None, transfer))
        for bd, follower in pairwise(bds):
            bd.next = follower
        passes = _passes(mover.places[0])
        if passes is None:
            bds[-1].next = bds[0]
        pad_value = fifo.pad_value if fifo.is_padded and mover.places[0].position == 0 else 0
        repeat = (passes or 1) - 1
        return Chain(channel.direction, channel.index, fifo.loc, bds[0], bds, repeat, pad_value)

    def _transfers(self, mover: Mover, pool: PoolDecl) -> Iterator[tuple[Place, Transfer]]:
        """Gives one pass over the buffers. The outputs of a time link take turns."""
        is_sender = mover.places[0].position == 0
        turns = mover.places if is_sender else mover.places[:1]
        for step in range(lcm(len(pool.buffers), len(turns))):
            place, buffer = turns[step % len(turns)], pool.buffers[step % len(pool.buffers)]
            for segment in (pool.segments[index] for index in mover.segments):
                transfer = _movement(mover, place, buffer, segment)
                if is_sender:
                    transfer = transfer._replace(packet=self._packets.get(place.fifo.name))
                    for _ in range(pool.scale):
                        yield place, _locked(transfer, segment.full, segment.free, 1)
                else:
                    yield place, _locked(transfer, segment.free, segment.full, pool.scale)

    def _flow(self, fifo: FifoDecl) -> FlowDecl:
        ports = []
        for position, end in enumerate(fifo.ends):
            channel = self._channels[fifo.name, position]
            port = Port(end.owner, channel.direction, "DMA", channel.index, fifo.loc)
            if end.stream_port is not None:
                port = port._replace(bundle="Core", number=end.stream_port)
            ports.append(port)
        packet = self._packets.get(fifo.name)
        return FlowDecl(ports, fifo.loc, packet.id if packet else None)


def _endpoint(mover: Mover) -> Endpoint:
    """As in mlir-aie, an end at a stream port uses up a channel too."""
    place = mover.places[0]
    pin, *others = {other.end.channel for other in mover.places} - {None} or [None]
    if others:
        problem = "shares a channel in a time link, but the link's fifos pin different ones"
        raise fault(Code.BAD_CHANNEL, place.fifo, problem)
    buffers = mover.pool.buffers if mover.pool else ()
    is_spilled = any(buffer.owner and buffer.owner.tile is not place.tile for buffer in buffers)
    way = Direction.S2MM if place.position else Direction.MM2S
    fifo = place.fifo
    return Endpoint(fifo.name, fifo.loc, place.end.owner, way, pin, reaches_aside=is_spilled)


def _passes(place: Place) -> int | None:
    """Says how often an end's chain runs. It gives None for a chain that never ends."""
    fifo, kind = place.fifo, place.tile.kind
    if fifo.iterations is None or kind.is_shim:
        return None
    if fifo.follows_older_rules:
        return fifo.iterations if kind.is_memtile else None
    passes = fifo.iterations * (fifo.repeat or 1) if place.position else fifo.iterations
    if passes > hw.MAX_REPEAT + 1:
        problem = f"needs {passes} passes on {place.tile}, and a task makes {hw.MAX_REPEAT + 1}"
        raise fault(Code.REPEAT_RANGE, fifo, problem)
    return passes


def _movement(mover: Mover, place: Place, buffer: BufferDecl, segment: SegmentDecl) -> Transfer:
    fifo, dimensions = place.fifo, place.end.dimensions[::-1]
    elements = buffer.type.elements or 0
    if buffer.is_external:
        buffer.model_bytes()  # The whole buffer is meant, so it needs a fixed size.
        return Transfer(buffer, 0, elements)
    extent = 1 + sum((size - 1) * stride for size, stride in dimensions)
    room = segment.length if len(mover.segments) > 1 else elements - segment.offset
    if dimensions and extent > room:
        problem = f"has dimensions that span {extent} elements of {room} on {place.tile}"
        help = "the model does not lower a window over several objects of a link"
        may_be_window = mover.is_linked and place.position == 0
        raise fault(Code.OUT_OF_BOUNDS, fifo, problem, help if may_be_window else "")
    sizes, strides = tuple(d.size for d in dimensions), tuple(d.stride for d in dimensions)
    if place.position == 0 and fifo.is_padded:
        pads = fifo.pads[::-1] if any(map(any, fifo.pads)) else ()
        padded = prod(size + sum(pad) for size, pad in zip(sizes, fifo.pads[::-1], strict=True))
        length = place.elements if fifo.follows_older_rules else padded
        return Transfer(buffer, segment.offset, length, sizes, strides, pads)
    return Transfer(buffer, segment.offset, segment.length, sizes, strides)


def _locked(
    transfer: Transfer, take: LockDecl | None, give: LockDecl | None, count: int
) -> Transfer:
    if take is None:
        return transfer
    return transfer._replace(acquire=take, acquire_value=count, release=give, release_value=count)
