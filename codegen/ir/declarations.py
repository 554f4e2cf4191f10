"""The design IR: what one device declares, as plain data that every front end builds.

What the file leaves open is None: a place, an address, a lock's id, a channel or a descriptor's
id. The passes of `passes.design` fill in what they can. What is faulty is `Deferred`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from codegen.devices.tiles import Direction, TileKind
from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir.deferred import Deferred, left_open, need
from codegen.ir.design import Channel, Design, LocalBuffer, Lock, Tile
from codegen.ir.memref import MemRef
from codegen.ir.sequence import Packet

if TYPE_CHECKING:
    from codegen.ir.configuration import Core, Memory


class TileDecl:
    def __init__(self, name: str, loc: Loc, kind: TileKind, tile: Tile | None) -> None:
        self.name = name
        self.loc = loc
        self.kind = kind
        self.tile = tile
        """It is None until the tile is placed."""
        self.column: int | None = None
        """A tile that is not placed may still be tied to a column."""
        self.controller_id: int | None = None
        self.is_used = True

    def placed(self, user: Loc) -> Tile:
        if self.tile is None:
            raise left_open(f"the place of {self.name}", self.loc).at(user)
        return self.tile


class BufferDecl:
    def __init__(self, name: str, loc: Loc, type: MemRef, owner: TileDecl | None = None) -> None:
        self.name = name
        self.loc = loc
        self.type = type
        self.owner = owner
        """It is None for a buffer in host memory, and for one that only a core sees."""
        self.is_external = False
        self.address: int | None = None
        self.is_guessed = False
        """The address was chosen for the model, so no stream may rely on it."""
        self.read_initial: Callable[[], bytes] = bytes
        """The content can be large, so it is read on demand."""
        self._local: LocalBuffer | None = None

    def local(self, user: Loc) -> LocalBuffer:
        """Gives the buffer as a stream can address it."""
        if self._local:
            return self._local
        assert self.owner
        tile, address, size = self.owner.placed(user), self.address, self.type.size_bytes
        if address is None or self.is_guessed:
            raise left_open(f"the address of {self.name}", self.loc).at(user)
        if tile.kind.memory_bytes:
            self.require_room(tile, address, size or 1)
        if address % 4 or not 0 <= address < 1 << 32:
            message = f"{self.name} is at {address:#x}, which is not the address of a word"
            raise error_at(Code.MISALIGNED, self.loc, message)
        self._local = LocalBuffer(self.name, tile, address, size)
        return self._local

    def require_room(self, tile: Tile, address: int, size_bytes: int) -> None:
        room = tile.kind.memory_bytes
        if not 0 <= address <= room - size_bytes:
            message = f"{self.name}, at {address:#x}, does not fit the memory of {tile}"
            raise error_at(Code.BAD_BUFFER, self.loc, message, f"it has {room} bytes")

    def model_bytes(self) -> int:
        """Gives the room that it takes in the model, which keeps an `i1` in a byte."""
        count, bits = self.type.elements, self.type.element_bits
        if count is None or bits is None or self.type.strides is not None:
            message = f"the model needs a fixed, dense size, not {self.type}"
            raise error_at(Code.BAD_BUFFER, self.loc, message)
        return count if bits == 1 else (count * bits + 7) // 8


class LockDecl:
    def __init__(
        self, name: str, loc: Loc, owner: TileDecl, id: int | None, initial: Deferred[int] = 0
    ) -> None:
        self.name = name
        self.loc = loc
        self.owner = owner
        self.id = id
        self.initial = initial
        self.is_guessed = False
        """The id was chosen for the model, so no stream may rely on it."""

    def lock(self, user: Loc, for_model: bool = False) -> Lock:
        tile = self.owner.placed(user)
        if self.id is None or (self.is_guessed and not for_model):
            raise left_open(f"the id of {self.name}", self.loc).at(user)
        return Lock(self.name, tile, self.id)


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


class Endpoint(NamedTuple):
    """A shim allocation, or an end of a fifo or of a route. Each needs a DMA channel."""

    name: str
    loc: Loc
    owner: TileDecl
    direction: Direction
    number: int | None
    """The file asks for the channel of this index."""
    packet: Deferred[Packet | None] = None


class Fifo(NamedTuple):
    name: str
    loc: Loc
    tiles: Deferred[list[TileDecl]]
    """The producer comes first."""
    shim_ends: Deferred[list[Endpoint]]
    is_plio: Deferred[bool] = False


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


class BdDecl:
    def __init__(self, loc: Loc, id: int | None, transfer: Deferred[Transfer]) -> None:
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
    read: Callable[[Tile, Callable[[BufferDecl], Memory]], Core]
    """Reads the body on demand. Its second argument gives each buffer's memory in the model."""


class OpaqueOp(NamedTuple):
    """We do not lower this declaration, and aiecc may write DMA programs on its tiles for it."""

    name: str
    loc: Loc
    tiles: list[TileDecl]
    takes_channels: bool = True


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
        self.programs: list[DmaProgram] = []
        self.cores: list[Deferred[CoreDecl]] = []
        self.opaque: list[OpaqueOp] = []
        self.switch_settings: Loc | None = None
        """The design is routed, and its first switch is set here."""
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
        for fifo in self.fifos:
            tiles = (owner.tile for owner in need(fifo.tiles) if not owner.kind.is_shim)
            found |= {tile: fifo.loc for tile in tiles if tile}
        return found

    def require_static_ids(self, user: Loc, tile: Tile, is_choosing: bool) -> None:
        """A transfer needs the tile's `static_ids`, and all of them if we are to choose its ids."""
        if is_choosing and (cause := need(self.unknown_ids).get(tile)):
            raise left_open(f"which descriptors are free on {tile}", cause).at(user)
        need(tile.reserved)
