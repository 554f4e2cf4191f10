"""Builds the design IR from a script's declarations, or finds its parts in an MLIR file's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeVar

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.python.builder import error, here, is_reading, wrong_type
from codegen.frontend.python.descriptors import Lock
from codegen.frontend.python.kinds import Element, layout
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.values import constant
from codegen.frontend.python.views import Storage, View, whole
from codegen.ir import design as parts
from codegen.ir.declarations import FlowDecl, NamedChannel, Port
from codegen.ir.deferred import need
from codegen.ir.fifos import FifoDecl, LinkDecl
from codegen.ir.memref import MemRef
from codegen.ir.module import NPUS, DeviceDecl
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl
from codegen.passes.design import run_design_passes
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import CONTAINERS, kind_of

_T = TypeVar("_T")
_Part = TypeVar("_Part", BufferDecl, LockDecl)

_STACK_BYTES = 0x400
"""mlir-aie gives a core's stack this much by default, at the start of its memory."""
_ALIGNMENT_BYTES = 64
"""A core's widest vector load needs this."""


class DesignBuilder:
    """Only names for channels can be added to a device that was loaded."""

    def __init__(self, device: DeviceDecl, files: list[str]) -> None:
        self.device = device
        self.files = files
        self._declarations = device.declarations
        self.design = self._declarations.design
        self._names: set[str] = set()
        self._owners: dict[parts.Tile, TileDecl] = {}
        self._views: dict[BufferDecl, View] = {}
        self._fifos: dict[str, tuple[int, Channel]] = {}
        """Each fifo has a position among the declarations, and an object that the user holds."""
        self._users: dict[parts.Channel, str] = {}
        """A fifo, a flow or a name has taken each of these channels."""
        self._fifo_channels: set[parts.Channel] = set()
        self._chosen: set[BufferDecl] = set()
        """We have chosen the addresses of these."""

    # Finding a part by its name.

    def channel(self, name: str) -> Channel:
        if isinstance(name, str) and name in self._fifos:
            return self._fifos[name][1]
        channels, lowered = self._declarations.channels, f"{name}_shim_alloc"
        is_lowered = lowered in channels and name not in channels
        key = lowered if is_lowered else name
        found = need(_find("channel", key, channels), here())
        channel = Channel(found.channel, found.packet)
        channel._confirm = lambda user: need(self._declarations.channels[key], user)
        return channel

    def buffer(self, name: str) -> View:
        buffers = [buffer for buffer in self._declarations.buffers if buffer.owner]
        return self._view(self._part("buffer", name, buffers))

    def lock(self, name: str) -> Lock:
        lock = self._part("lock", name, self._declarations.locks)
        return Lock(lock.lock(here()) if is_reading() else lock.promised(here()))

    def require_static_ids(self, tile: parts.Tile, is_choosing: bool) -> None:
        self._declarations.require_static_ids(here(), tile, is_choosing)

    def _part(self, what: str, name: str, candidates: list[_Part]) -> _Part:
        """A loaded part answers to its symbol, and to the name of its SSA value."""
        loaded, symbols = self.device.loaded, [f"@{name}"]
        if loaded:
            candidates = [part for part in candidates if part.name in loaded.values]
            symbols += [part for part, value in loaded.values.items() if value == f"%{name}"]
        named = {part.name: part for part in candidates}
        for symbol in symbols:
            need(self._declarations.faulty.get(symbol))
            if symbol in named:
                return named[symbol]
        return _find(what, name, {symbol[1:]: part for symbol, part in named.items()})

    def _view(self, buffer: BufferDecl) -> View:
        local = buffer.local(here()) if is_reading() else buffer.promised(here())
        kind = buffer.type
        if buffer not in self._views:
            if kind.element_bits is None:
                raise error(Code.TYPE_MISMATCH, f"the width of the elements of {kind} is not known")
            storage = Storage(local, Element(kind.element, kind.element_bits))
            self._views[buffer] = whole(storage, kind.dense_shape)
        return self._views[buffer]

    # Declaring.

    def _require_outside(self) -> None:
        if is_reading():
            raise error(Code.UNSUPPORTED_OP, "this must be declared outside the sequence")

    def require_new(self, name: object) -> None:
        self._require_outside()
        if not (isinstance(name, str) and name.isidentifier()):
            raise wrong_type("a name", "a string that is an identifier", name)
        if name in self._names:
            raise error(Code.REDEFINED_NAME, f"the design has something named {name} already")

    def take_name(self, name: str) -> None:
        self.require_new(name)
        self._names.add(name)

    def owner(self, tile: parts.Tile) -> TileDecl:
        """Declares a tile, so that something can be declared on it."""
        if self.device.loaded or self._declarations.registers is not None:
            message = "a loaded design has just the buffers, locks, flows and fifos of its file"
            help = "name them: design.buffer(...), design.lock(...), design.channel(...)"
            raise error(Code.UNSUPPORTED_OP, message, help)
        self._require_outside()
        if tile not in self._owners:
            self._owners[tile] = TileDecl(str(tile), here(), tile.kind, tile)
            self._declarations.tiles.append(self._owners[tile])
        return self._owners[tile]

    def name_channel(self, name: str, channel: parts.Channel) -> None:
        channels, named = self._declarations.channels, NamedChannel(channel)
        if not (isinstance(name, str) and name in self._names and channels.get(name) == named):
            self.require_new(name)
            self._share(channel, f"the name {name}")
            self._names.add(name)
            channels[name] = named

    def _share(self, channel: parts.Channel, user: str) -> None:
        """Names and flows can share a channel with one another, but not with a fifo."""
        if channel in self._fifo_channels:
            help = "declare this first, or give the fifo a channel in place of the tile"
            raise error(Code.BAD_CHANNEL, f"{self._users[channel]} has taken {channel}", help)
        self._users.setdefault(channel, user)

    def free_channel(self, choices: list[parts.Channel]) -> parts.Channel:
        for channel in choices:
            if channel not in self._users:
                return channel
        users = ", and ".join(f"{self._users[channel]} has {channel}" for channel in choices)
        raise error(Code.BAD_CHANNEL, f"no channel is free for this fifo: {users}")

    def add_fifo(self, fifo: FifoDecl, handle: Channel) -> None:
        """This replaces what was added under its name before."""
        fifos = self._declarations.fifos
        index, _ = self._fifos.setdefault(fifo.name, (len(fifos), handle))
        fifos[index : index + 1] = [fifo.outline()]
        self._names.add(fifo.name)
        for position, end in enumerate(fifo.ends):
            if end.channel is not None:
                direction = Direction.S2MM if position else Direction.MM2S
                channel = end.owner.placed(fifo.loc).channel(direction, end.channel)
                self._users[channel] = f"the fifo {fifo.name}"
                self._fifo_channels.add(channel)

    def add_link(self, link: LinkDecl) -> None:
        self._require_outside()
        self._declarations.links.append(lambda: link)

    def add_buffer(
        self, name: str, tile: parts.Tile, element: object, shape: object, address: int | None
    ) -> View:
        owner = self.owner(tile)
        self.require_new(name)
        kind = layout(element, shape)
        size, room = kind.size_bytes, tile.kind.memory_bytes
        if size is None or size > room:
            raise error(Code.BAD_BUFFER, f"it needs a size, of at most the {room} bytes of {tile}")
        buffer = BufferDecl(f"@{name}", here(), MemRef(kind.shape, kind.element.name), owner)
        if address is None:
            buffer.address = self._free_address(owner, size)
            self._chosen.add(buffer)
        else:
            buffer.address = constant(address, "its address", 0, room - size, Code.BAD_BUFFER)
            self._require_apart(buffer)
        view = self._view(buffer)
        self._names.add(name)
        self._declarations.buffers.append(buffer)
        return view

    def _free_address(self, owner: TileDecl, size_bytes: int) -> int:
        """The printed design has this address too, so a stream can rely on it."""
        address = _STACK_BYTES if owner.kind.is_core else 0
        spans = [_span(buffer) for buffer in self._declarations.buffers if buffer.owner is owner]
        for span in sorted(spans, key=lambda span: span.start):
            if span.start < address + size_bytes:
                address = max(address, span.stop + -span.stop % _ALIGNMENT_BYTES)
        if address + size_bytes > owner.kind.memory_bytes:
            raise error(Code.BAD_BUFFER, f"{owner.name} has no room for {size_bytes} more bytes")
        return address

    def _require_apart(self, buffer: BufferDecl) -> None:
        """The user may overlay buffers, but not those whose addresses we have chosen."""
        new = _span(buffer)
        for other in self._declarations.buffers:
            old, is_chosen = _span(other), other in self._chosen and other.owner is buffer.owner
            if is_chosen and old.start < new.stop and new.start < old.stop:
                message = f"this overlaps {other.name[1:]}, which was put at {old.start:#x}"
                help = "declare the buffers that have an address first"
                raise error(Code.BAD_BUFFER, message, help, (other.loc, "that one is here"))

    def add_lock(self, name: str, tile: parts.Tile, id: int | None, init: int) -> Lock:
        """An id that we choose is the highest that is free, since users count from 0."""
        owner = self.owner(tile)
        self.require_new(name)
        taken = {lock.id: lock for lock in self._declarations.locks if lock.owner is owner}
        if id is None:
            id = max((k for k in range(tile.kind.locks) if k not in taken), default=None)
        if id is None:
            raise error(Code.BAD_LOCK, f"all {tile.kind.locks} locks of {tile} are taken")
        id = constant(id, "id", 0, tile.kind.locks - 1, Code.BAD_LOCK)
        if id in taken:
            message = f"lock {id} of {tile} is declared twice"
            raise error(Code.BAD_LOCK, message, "", (taken[id].loc, "the first is here"))
        lock = LockDecl(f"@{name}", here(), owner, id, constant(init, "init", 0, hw.MAX_LOCK_VALUE))
        self._names.add(name)
        self._declarations.locks.append(lock)
        return Lock(lock.lock(here()))

    def route_tokens(self, tile: parts.Tile) -> None:
        ports = [
            Port(self.owner(tile), Direction.MM2S, "TileControl", 0, here()),
            Port(self.owner(self.design.tile(tile.column, 0)), Direction.S2MM, "South", 0, here()),
        ]
        id = self.design.device.controller_id(tile.row)
        self._declarations.flows.append(FlowDecl(ports, here(), id))

    def connect(self, source: object, destination: object, packet: int | None) -> None:
        ports = []
        for end, direction in ((source, Direction.MM2S), (destination, Direction.S2MM)):
            if not isinstance(end, Channel):
                raise wrong_type("the end of a flow", "a channel", end)
            channel = end._channel
            if channel.direction is not direction or channel.tile.design is not self.design:
                message = "a flow leads from an MM2S channel of the design to an S2MM one"
                raise error(Code.BAD_CHANNEL, message)
            self._share(channel, "a flow")
            ports.append(Port(self.owner(channel.tile), direction, "DMA", channel.index, here()))
        id = packet and constant(packet, "packet", 0, hw.SHIM.bd_fields["packet_id"].max)
        self._declarations.flows.append(FlowDecl(ports, here(), id))


def load_design(path: StrPath, name: str | None) -> DesignBuilder:
    """Without a name, takes the one device of the file that has sequences, or the only one."""
    from codegen.frontend.mlir.module import load_devices  # Most scripts load no MLIR.

    beside = os.path.join(os.path.dirname(here().source.name), path)
    path = beside if not os.path.exists(path) and os.path.exists(beside) else os.fspath(path)
    data = read_bytes(path)
    if kind_of(data) in CONTAINERS:
        devices, name = _pdis(display_name(path), data, name)
    else:
        devices = load_devices(display_name(path), data)
    if name:
        found = [device for device in devices if device.name == name]
    else:
        found = [
            device for device in devices if device.loaded and device.loaded.sequences
        ] or devices
    if len(found) != 1:
        help = f"choose one with device=: {', '.join(d.name for d in devices) or 'it has none'}"
        raise error(Code.UNDEFINED_NAME, f"one device of {path} is needed", help)
    (device,) = found
    run_design_passes(device.declarations)  # The script names channels before the driver runs.
    return DesignBuilder(DeviceDecl(device.name, here(), device.contents, device.loaded), [path])


def _pdis(file: str, data: bytes, device: str | None) -> tuple[list[DeviceDecl], str]:
    """`device` names the container's NPU, one of its PDIs, or both, as `npu2:pdi_1` does."""
    from codegen.frontend.xclbin.module import read_container

    npu, _, name = (device or "").partition(":")
    if npu not in NPUS:
        npu, name = "", device or ""
    module = read_container(file, data, npu or None)
    if not (module.container and module.container.npu):
        help = 'pass device="npu1" (Phoenix, Hawk Point) or device="npu2" (Strix and later)'
        raise error(Code.USAGE, f"{file} does not say which NPU it is for", help)
    return module.images, name


def _span(buffer: BufferDecl) -> range:
    start = buffer.address or 0
    return range(start, start + (buffer.type.size_bytes or 0))


def _find(what: str, name: object, known: Mapping[str, _T]) -> _T:
    if isinstance(name, str) and name in known:
        return known[name]
    from difflib import get_close_matches  # Only this error needs it.

    shown = get_close_matches(str(name), list(known), 8, 0)
    help = f"it has {', '.join(shown) or 'none'}{' and more' if len(known) > len(shown) else ''}"
    raise error(Code.UNDEFINED_NAME, f"the design has no {what} named {name!r}", help)
