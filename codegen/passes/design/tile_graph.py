"""What a design's tiles have to do with one another, which is all that a placer looks at."""

from __future__ import annotations

from collections import Counter, defaultdict

from codegen.devices.tiles import Direction
from codegen.ir.declarations import Declarations, FlowDecl
from codegen.ir.deferred import need
from codegen.ir.fifos import FifoDecl
from codegen.ir.resources import TileDecl

Pair = tuple[TileDecl, TileDecl]


class TileGraph:
    def __init__(self, declarations: Declarations) -> None:
        self.demand: defaultdict[TileDecl, Counter[Direction]] = defaultdict(Counter)
        """Each tile needs this many DMA channels, besides those for fifos between cores."""
        self.pins: defaultdict[TileDecl, set[tuple[Direction, int]]] = defaultdict(set)
        """The design names these channels of each tile by their numbers."""
        self.far_ends: defaultdict[TileDecl, list[list[TileDecl]]] = defaultdict(list)
        """Each fifo and flow of a tile has these tiles at its other side."""
        self.peers: defaultdict[TileDecl, list[tuple[Direction, TileDecl]]] = defaultdict(list)
        """A core sends to these cores through fifos, or receives from them."""
        self.cascades: list[Pair] = [
            (cascade.source, cascade.destination) for cascade in map(need, declarations.cascades)
        ]
        self.memory_uses: list[Pair] = [
            (core.owner, part.owner)
            for core in map(need, declarations.cores)
            for part in core.uses()
            if part.owner and part.owner is not core.owner
        ]
        """The core of the first tile uses a buffer or a lock of the second."""
        for flow in declarations.flows:
            self._add_flow(need(flow))
        for end in map(need, declarations.allocations.values()):
            assert end.number is not None
            self._take(end.owner, end.direction, end.number)
        for end in map(need, declarations.route_ends.values()):
            self._take(end.owner, end.direction, end.number)
        for fifo in declarations.fifos:
            self._add_fifo(fifo.read())

    def _take(self, owner: TileDecl, direction: Direction, number: int | None) -> None:
        if number is None or (direction, number) not in self.pins[owner]:
            self.demand[owner][direction] += 1
        if number is not None:
            self.pins[owner].add((direction, number))

    def _join(self, sources: list[TileDecl], destinations: list[TileDecl]) -> None:
        for source in sources:
            self.far_ends[source].append(destinations)
        for destination in destinations:
            self.far_ends[destination].append(sources)

    def _add_flow(self, flow: FlowDecl) -> None:
        ports = need(flow.ports)
        self._join(
            [port.owner for port in ports if port.direction is Direction.MM2S],
            [port.owner for port in ports if port.direction is Direction.S2MM],
        )
        for port in ports:
            if port.bundle == "DMA":
                self._take(port.owner, port.direction, port.number)

    def _add_fifo(self, fifo: FifoDecl) -> None:
        producer = fifo.producer.owner
        self._join([producer], [end.owner for end in fifo.consumers])
        for end in fifo.consumers:
            if not (producer.kind.is_core and end.owner.kind.is_core):
                self._take(end.owner, Direction.S2MM, end.channel)
            elif end.owner is not producer:
                self.peers[producer].append((Direction.MM2S, end.owner))
                self.peers[end.owner].append((Direction.S2MM, producer))
        if not all(end.owner.kind.is_core for end in fifo.ends):
            self._take(producer, Direction.MM2S, fifo.producer.channel)
