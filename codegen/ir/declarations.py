"""The design IR: what one device declares, as plain data that every front end builds.

What the file leaves open is None: a place, an address, a lock's id, a channel or a descriptor's
id. The passes of `passes.design` fill in what they can. What is faulty is `Deferred`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from codegen.devices.tiles import DEFAULT_STACK_BYTES, Direction
from codegen.diag import Code, CodegenError, Loc
from codegen.ir.deferred import Deferred, left_open, need
from codegen.ir.design import Channel, Design, Tile
from codegen.ir.resources import BufferDecl, Endpoint, LockDecl, TileDecl
from codegen.ir.sequence import Block, Packet

if TYPE_CHECKING:
    from codegen.ir.configuration import Core, CorePorts, Depths, FifoPort, Memory
    from codegen.ir.fifos import Fifo, FifoDecl, LinkDecl, PoolDecl
    from codegen.ir.switches import Route


# Flows, and the channels that have names.


class Port(NamedTuple):
    """A port of a stream switch. The sources of a flow are MM2S, whatever their bundle."""

    owner: TileDecl
    direction: Direction
    bundle: str
    number: int
    loc: Loc

    def channel(self) -> Channel | None:
        """Gives None unless it is a DMA's port."""
        tile, is_dma = self.owner.placed(self.loc), self.bundle == "DMA"
        return tile.checked_channel(self.direction, self.number, self.loc) if is_dma else None


class FlowDecl(NamedTuple):
    ports: Deferred[list[Port]]
    loc: Loc
    packet_id: Deferred[int | None] = None
    """It is None for a circuit."""
    keeps_header: Deferred[bool] = False
    route: Route | None = None
    """The settings of the switches give this, if the file has them."""


def flow_along(route: Route, owner_of: Callable[[int, int], TileDecl]) -> FlowDecl:
    """`owner_of` takes a column and a row. A route that does not arrive ends at no channel."""
    ports = [
        Port(owner_of(pin.column, pin.row), direction, pin.bundle, pin.number, route.loc)
        for pin, direction in ((route.source, Direction.MM2S), (route.destination, Direction.S2MM))
    ]
    if not route.arrives:
        ports[1] = ports[1]._replace(bundle=route.ending.value)
    return FlowDecl(ports, route.loc, route.packet_id, route.keeps_header, route)


class NamedChannel(NamedTuple):
    channel: Channel
    packet: Packet | None = None
    """Its descriptors send this header, unless they have their own."""


# Static DMA programs.


class Transfer(NamedTuple):
    """What a static descriptor does. The fields mean what they do in `Bd` and `Locking`."""

    buffer: BufferDecl
    offset: int
    length: int
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pads: tuple[tuple[int, int], ...] = ()
    packet: Packet | None = None
    acquire: LockDecl | None = None
    acquire_value: int = 0
    at_least: bool = True
    release: LockDecl | None = None
    release_value: int = 0


class EncodedTransfer(NamedTuple):
    """A descriptor as a container gives it. `devices.tiles` names the fields."""

    fields: dict[str, int]
    buffer: BufferDecl


class BdDecl:
    def __init__(
        self, loc: Loc, id: int | None, transfer: Deferred[Transfer | EncodedTransfer]
    ) -> None:
        self.loc = loc
        self.id = id
        self.transfer = transfer
        self.next: BdDecl | None = None


class Chain(NamedTuple):
    """One task that a static program pushes."""

    direction: Direction
    number: int
    loc: Loc
    first: BdDecl | None
    bds: list[BdDecl]
    """The chain reaches these descriptors, and no earlier chain does."""
    repeat: Deferred[int] = 0
    pad_value: Deferred[int] = 0
    issues_token: bool = False

    def channel(self, tile: Tile) -> Channel:
        return tile.checked_channel(self.direction, self.number, self.loc)


class DmaProgram(NamedTuple):
    loc: Loc
    owner: TileDecl
    chains: Callable[[], Deferred[list[Chain]]]
    """Most streams depend on few programs, so each is read at the first call."""


# The rest of a design.


class CoreDecl(NamedTuple):
    owner: TileDecl
    loc: Loc
    read: Callable[[Tile, Callable[[BufferDecl], Memory], CorePorts], Core]
    """Reads the body on demand. Its second argument gives each buffer's memory in the model."""
    acquires: Callable[[], Mapping[tuple[str, FifoPort], int]] = dict
    """Gives the largest count that the body's text acquires, by fifo and port."""
    uses: Callable[[], list[BufferDecl | LockDecl]] = list
    """Gives the buffers and locks of the design that the body names."""
    stack_bytes: Deferred[int] = DEFAULT_STACK_BYTES
    body: Callable[[], Block] | None = None
    """Reads the body of a worker, which holds the ops of `ir.worker`."""


class CascadeDecl(NamedTuple):
    source: TileDecl
    destination: TileDecl
    loc: Loc


class OpaqueOp(NamedTuple):
    """We do not lower this declaration, and aiecc may write DMA programs on its tiles for it."""

    name: str
    loc: Loc
    tiles: list[TileDecl]
    takes_channels: bool = True


class Caution(NamedTuple):
    """A pass has this warning for whoever loads the design."""

    code: Code
    loc: Loc
    message: str
    help: str


class Declarations:
    def __init__(self, design: Design, loc: Loc) -> None:
        self.design = design
        self.loc = loc
        self.tiles: list[TileDecl] = []
        self.buffers: list[BufferDecl] = []
        self.locks: list[LockDecl] = []
        self.faulty: dict[str, CodegenError] = {}
        """The buffers and locks that could not be read stand here, by their names."""
        self.flows: list[Deferred[FlowDecl]] = []
        self.allocations: dict[str, Deferred[Endpoint]] = {}
        self.route_ends: dict[str, Deferred[Endpoint]] = {}
        self.fifos: list[Fifo] = []
        self.links: list[Callable[[], LinkDecl]] = []
        """Only the model needs them, so each is read when it is called."""
        self.depths: Depths = {}
        """`lower_fifos` gives fifos these depths in place of their own."""
        self.lowered_fifos: list[FifoDecl] = []
        """`lower_fifos` fills this in, and the pools and channels that follow."""
        self.pools: list[PoolDecl] = []
        self.fifo_channels: dict[Channel, tuple[str, ...]] = {}
        self.cautions: list[Caution] = []
        self.unmodelled: list[CodegenError] = []
        """A stream can do without the ops that have these errors, but the model cannot."""
        self.cascades: list[Deferred[CascadeDecl]] = []
        self.programs: list[DmaProgram] = []
        self.cores: list[Deferred[CoreDecl]] = []
        self.opaque: list[OpaqueOp] = []
        self.routed_flows: Callable[[], list[FlowDecl]] = list
        """Follows the settings of the stream switches. Only the model needs them."""
        self.switch_registers: Callable[[], dict[int, int] | None] = lambda: self.registers
        """Gives at least the registers of the switches, or None if the file does not set them."""
        self.registers: dict[int, int] | None = None
        """A container leaves these values at these addresses, and 0 in all other registers."""
        self.is_partial = False
        """The real array holds buffers, locks and DMA programs that are not declared here."""
        self.channels: dict[str, Deferred[NamedChannel]] = {}
        """A transfer can name these. `assign_channels` adds those of the endpoints and fifos."""
        self.unknown_ids: Deferred[dict[Tile, Loc]] = {}
        """aiecc will take descriptors of these tiles, for the declarations at these places."""

    def might_land_on(self, tile: Tile) -> TileDecl | None:
        """Finds a tile that is not placed, and that aiecc might put here."""
        unplaced = (other for other in self.tiles if not other.tile and other.kind is tile.kind)
        return next((other for other in unplaced if other.column in (None, tile.column)), None)

    def pending_programs(self) -> dict[Tile, Loc]:
        """Finds the tiles on which aiecc will write a static program, or might, and for what."""
        found = {owner.tile: op.loc for op in self.opaque for owner in op.tiles if owner.tile}
        for fifo in () if self.lowered_fifos else self.fifos:
            tiles = (owner.tile for owner in need(fifo.tiles) if not owner.kind.is_shim)
            found |= {tile: fifo.loc for tile in tiles if tile}
        return found

    def require_static_ids(self, user: Loc, tile: Tile, is_choosing: bool) -> None:
        """A transfer needs the tile's `static_ids`, and all of them if we are to choose its ids."""
        if is_choosing and (cause := need(self.unknown_ids).get(tile)):
            raise left_open(f"which descriptors are free on {tile}", cause).at(user)
        need(tile.reserved)
