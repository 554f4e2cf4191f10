"""Fifos and links as a design declares them, and the pools that `lower_fifos` makes of them.

Sizes, strides and offsets count elements of the flattened object.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from codegen.devices.tiles import Direction
from codegen.diag import Loc
from codegen.ir.deferred import Deferred, left_open
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, Endpoint, LockDecl, TileDecl
from codegen.ir.sequence import Packet

if TYPE_CHECKING:
    from codegen.ir.configuration import PoolEnd


class Dimension(NamedTuple):
    size: int
    stride: int


class Transport(Enum):
    AUTO = "auto"
    DMA = "dma"
    SHARED_MEMORY = "shared_mem"


class FifoEnd(NamedTuple):
    """The producer of a fifo, or one of its consumers."""

    owner: TileDecl
    depth: int
    dimensions: tuple[Dimension, ...] = ()
    """A producer reads in this order, and a consumer writes in it. The outermost comes first."""
    channel: int | None = None
    """The end asks for the DMA channel of this index."""
    stream_port: int | None = None
    """The end is this stream port of a core, and has no buffers."""
    external_buffers: tuple[BufferDecl, ...] = ()
    """A shim's end cycles through these by itself."""


class FifoDecl(NamedTuple):
    name: str
    """It has no `@`."""
    loc: Loc
    type: MemRef
    producer: FifoEnd
    consumers: tuple[FifoEnd, ...]
    has_depth_list: bool = False
    """Each end was given its own depth. Otherwise a core's buffers follow from its acquires."""
    consumer_type: MemRef | None = None
    transport: Transport = Transport.AUTO
    pool_owner: TileDecl | None = None
    """`aie.objectfifo.allocate` puts the shared buffers on this tile."""
    pads: tuple[tuple[int, int], ...] = ()
    """Each of the producer's dimensions has this padding before it and after it."""
    pad_value: int = 0
    repeat: int | None = None
    """Each object is sent this many times. Even 1 rules out shared memory."""
    iterations: int | None = None
    """A memtile's chain ends after this many passes over its buffers."""
    is_synchronized: bool = True
    initial: tuple[Callable[[], bytes], ...] = ()
    """These give the content that each of the producer's buffers starts with."""
    is_packet_switched: bool = False
    packet: Packet | None = None
    """A fifo that is packet-switched leaves its header open if this is None."""
    is_plio: bool = False
    follows_older_rules: bool = False
    """It is written for mlir-aie of August 2026 or before. docs/dataflow.md has what differs."""

    @property
    def ends(self) -> tuple[FifoEnd, ...]:
        """The producer's position is 0."""
        return (self.producer, *self.consumers)

    def type_at(self, position: int) -> MemRef:
        return self.consumer_type if position and self.consumer_type else self.type

    @property
    def is_padded(self) -> bool:
        """Only a memtile that sends with dimensions applies the pads."""
        return bool(self.pads and self.producer.dimensions) and self.producer.owner.kind.is_memtile

    @property
    def asks_for_dma(self) -> bool:
        """Says whether it needs DMA wherever its tiles are."""
        return (
            len(self.consumers) > 1
            or self.transport is Transport.DMA
            or self.consumer_type is not None
            or self.repeat is not None
            or any(end.dimensions or end.stream_port is not None for end in self.ends)
        )

    @property
    def can_share_memory(self) -> bool:
        """Says whether it shares memory if its tiles are neighbours and it is in no link."""
        return not self.asks_for_dma and all(end.owner.kind.is_core for end in self.ends)

    def with_depth(self, depth: int | tuple[int, ...]) -> FifoDecl:
        """Gives it one depth, or a list with an entry for each end."""
        depths = (depth,) * len(self.ends) if isinstance(depth, int) else depth
        first, *others = (end._replace(depth=n) for end, n in zip(self.ends, depths, strict=True))
        is_list = not isinstance(depth, int)
        return self._replace(producer=first, consumers=tuple(others), has_depth_list=is_list)

    def outline(self) -> Fifo:
        """Gives its entry in `Declarations.fifos`."""
        packet: Deferred[Packet | None] = self.packet
        if self.is_packet_switched and not self.packet:
            packet = left_open("a packet id", self.loc)
        shim_ends = []
        for position, end in enumerate(self.ends):
            if end.owner.kind.is_shim:
                way, sent = (Direction.S2MM, None) if position else (Direction.MM2S, packet)
                shim_ends.append(Endpoint(self.name, self.loc, end.owner, way, end.channel, sent))
        tiles = [end.owner for end in self.ends]
        return Fifo(self.name, self.loc, tiles, shim_ends, lambda: self, self.is_plio)


class Fifo(NamedTuple):
    """What a stream may need to know of a fifo."""

    name: str
    loc: Loc
    tiles: Deferred[list[TileDecl]]
    """The producer comes first."""
    shim_ends: Deferred[list[Endpoint]]
    read: Callable[[], FifoDecl]
    """Gives all of it, which only the model needs, or raises."""
    is_plio: Deferred[bool] = False


class LinkDecl(NamedTuple):
    """The consumers of the inputs and the producers of the outputs share one tile's buffers."""

    loc: Loc
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_offsets: tuple[int, ...] = ()
    """In a join, each input fills the output's object from this offset on."""
    output_offsets: tuple[int, ...] = ()
    """In a split, each output sends the input's object from this offset on."""
    is_in_time: bool = False
    """The fifos on the side that has several take turns with whole objects."""


# What the lowering makes. `configuration` has the same once nothing is open.


class SegmentDecl(NamedTuple):
    offset: int
    length: int
    free: LockDecl | None
    full: LockDecl | None


class PoolDecl(NamedTuple):
    """The fields mean what they do in `FifoPool`."""

    fifo: FifoDecl
    position: int
    owner: TileDecl
    buffers: tuple[BufferDecl, ...]
    segments: tuple[SegmentDecl, ...]
    scale: int
    ends: list[PoolEnd]
