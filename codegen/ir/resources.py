"""The tiles, buffers, locks and channel ends of a design, which its other declarations name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from codegen.devices.tiles import Direction, TileKind
from codegen.diag import Code, Loc, error_at
from codegen.ir.deferred import Deferred, left_open
from codegen.ir.design import LocalBuffer, Lock, Tile
from codegen.ir.memref import MemRef
from codegen.ir.sequence import Packet


class TileDecl:
    def __init__(self, name: str, loc: Loc, kind: TileKind, tile: Tile | None) -> None:
        self.name = name
        self.loc = loc
        self.kind = kind
        self.tile = tile
        """It is None until the tile is placed."""
        self.column: int | None = None
        """A tile that is not placed may still be tied to a column, or else to a row."""
        self.row: int | None = None
        self.controller_id: int | None = None
        self.is_used = True
        self.is_guessed = False
        """The place was chosen for the model, so no stream may rely on it."""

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
        """The address was chosen for the model, and only that model's sequences see it."""
        self.is_named = False
        """A sequence has asked for its address."""
        self.read_initial: Callable[[], bytes] = bytes
        """The content can be large, so it is read on demand."""
        self._local: LocalBuffer | None = None

    def local(self, user: Loc) -> LocalBuffer:
        """Gives the buffer as a stream can address it."""
        self.is_named = True
        if self._local:
            return self._local
        assert self.owner
        tile, address, size = self.owner.placed(user), self.address, self.type.size_bytes
        if address is None:
            raise left_open(f"the address of {self.name}", self.loc).at(user)
        if tile.kind.memory_bytes:
            self.require_room(tile, address, size or 1)
        if address % 4 or not 0 <= address < 1 << 32:
            message = f"{self.name} is at {address:#x}, which is not the address of a word"
            raise error_at(Code.MISALIGNED, self.loc, message)
        self._local = LocalBuffer(self.name, tile, address, size)
        self._local.confirm = self.local
        return self._local

    def promised(self, user: Loc) -> LocalBuffer:
        """Like `local`, but the address may be open until a sequence confirms its use."""
        if self.address is not None:
            return self.local(user)
        assert self.owner
        buffer = LocalBuffer(self.name, self.owner.placed(user), 0, self.type.size_bytes)
        buffer.confirm = lambda use: setattr(buffer, "address", self.local(use).address)
        return buffer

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
        """The id was chosen for the model, and only that model's sequences see it."""
        self.is_named = False
        """A sequence has asked for its id."""

    def lock(self, user: Loc, for_model: bool = False) -> Lock:
        tile = self.owner.placed(user)
        self.is_named |= not for_model
        if self.id is None:
            raise left_open(f"the id of {self.name}", self.loc).at(user)
        lock = Lock(self.name, tile, self.id)
        lock.confirm = self.lock
        return lock

    def promised(self, user: Loc) -> Lock:
        """Like `lock`, but the id may be open until a sequence confirms its use."""
        if self.id is not None:
            return self.lock(user)
        lock = Lock(self.name, self.owner.placed(user), 0)

        def confirm(use: Loc) -> None:
            settled = self.lock(use)
            lock.id, lock.address = settled.id, settled.address

        lock.confirm = confirm
        return lock


class Endpoint(NamedTuple):
    """A shim allocation, or an end of a fifo or of a route. Each needs a DMA channel."""

    name: str
    loc: Loc
    owner: TileDecl
    direction: Direction
    number: int | None
    """The file asks for the channel of this index."""
    packet: Deferred[Packet | None] = None
    reaches_aside: bool = False
    """Some of its buffers are on the memtile beside its own."""
