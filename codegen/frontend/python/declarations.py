"""What a design holds: declared in Python, or found in an MLIR file."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report
from codegen.diag.source import Loc
from codegen.frontend.mlir.attributes import MemRef, Ref
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.module import read_devices
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import element_bits
from codegen.frontend.python.builder import error, here, is_reading, wrong_type
from codegen.frontend.python.descriptors import Lock
from codegen.frontend.python.kinds import Element, layout
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.values import constant
from codegen.frontend.python.views import Storage, View, whole
from codegen.ir import design as parts
from codegen.ir.configuration import Configuration, Flow, LockSetting, Memory
from codegen.support.files import StrPath, display_name, read_bytes


class Declarations:
    def __init__(self, design: parts.Design, loc: Loc) -> None:
        self.design = design
        self.own = Configuration(design, loc)
        self.buffers: dict[str, View] = {}
        self.files: list[str] = []

    def channel(self, name: str) -> Channel:
        if name not in self.own.channels:
            raise _unknown("channel", name, list(self.own.channels))
        return Channel(self.own.channels[name])

    def buffer(self, name: str) -> View:
        if name not in self.buffers:
            raise _unknown("buffer", name, list(self.buffers))
        return self.buffers[name]

    def lock(self, name: str) -> Lock:
        locks = {setting.lock.name[1:]: setting.lock for setting in self.own.locks}
        if name not in locks:
            raise _unknown("lock", name, list(locks))
        return Lock(locks[name])

    def prepare_ids(self, tile: parts.Tile, is_choosing: bool) -> None:
        """Fills in `tile.static_ids`."""

    def configuration(self) -> Configuration:
        result = copy.copy(self.own)
        result.is_open = not result.flows
        return result

    def flows(self) -> list[Flow]:
        return self.own.flows

    @contextmanager
    def reporting_to(self, report: Report) -> Iterator[None]:
        yield

    # Declaring.

    def _check_new(self, name: object = None) -> None:
        if is_reading():
            raise error(Code.UNSUPPORTED_OP, "this must be declared outside the sequence")
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise wrong_type("a name", "a string that is an identifier", name)
        locks = (setting.lock.name[1:] for setting in self.own.locks)
        if name in (*self.own.channels, *self.buffers, *locks):
            raise error(Code.REDEFINED_NAME, f"the design has something named {name} already")

    def name_channel(self, name: str, channel: parts.Channel) -> None:
        if not isinstance(name, str) or self.own.channels.get(name) is not channel:
            self._check_new(name)
            self.own.channels[name] = channel

    def add_buffer(
        self, name: str, tile: parts.Tile, element: object, shape: object, address: int
    ) -> View:
        self._check_new(name or 0)
        kind = layout(element, shape)
        size, room = kind.size_bytes, tile.kind.memory_bytes
        if kind.shape is None or size is None or size > room:
            raise error(Code.BAD_BUFFER, f"it needs a size, of at most the {room} bytes of {tile}")
        start = constant(address, "its address", 0, room - size, Code.BAD_BUFFER)
        if start % 4:
            raise error(Code.MISALIGNED, f"{start:#x} is not the address of a word")
        memory = Memory(f"@{name}", kind.shape, kind.element.name, size, here())
        memory.tile, memory.address = tile, start
        self.own.memories.append(memory)
        buffer = parts.LocalBuffer(memory.name, tile, start, size)
        self.buffers[name] = whole(Storage(buffer, kind.element), kind.shape)
        return self.buffers[name]

    def add_lock(self, name: str, tile: parts.Tile, id: int, init: int) -> Lock:
        self._check_new(name or 0)
        lock = parts.Lock(
            f"@{name}", tile, constant(id, "id", 0, tile.kind.locks - 1, Code.BAD_LOCK)
        )
        for other in self.own.locks:
            if other.lock.address == lock.address:
                message = f"lock {id} of {tile} is declared twice"
                raise error(Code.BAD_LOCK, message, "", (other.loc, "the first is here"))
        value = constant(init, "init", 0, hw.MAX_LOCK_VALUE)
        self.own.locks.append(LockSetting(lock, value, False, here()))
        return Lock(lock)

    def route_tokens(self, tile: parts.Tile) -> None:
        self._check_new()
        self.own.token_routes.append(tile)

    def connect(self, source: object, destination: object, packet: int | None) -> None:
        self._check_new()
        ends = []
        for end, direction in ((source, Direction.MM2S), (destination, Direction.S2MM)):
            if not isinstance(end, Channel):
                raise wrong_type("the end of a flow", "a channel", end)
            if (
                end._channel.direction is not direction
                or end._channel.tile.design is not self.design
            ):
                message = "a flow leads from an MM2S channel of the design to an S2MM one"
                raise error(Code.BAD_CHANNEL, message)
            ends.append(end._channel)
        id = packet and constant(packet, "packet", 0, hw.SHIM.bd_fields["packet_id"].max)
        self.own.flows.append(Flow(ends[0], ends[1], id, False, here()))


class LoadedDeclarations(Declarations):
    """One device of an MLIR file. Only names for channels can be added to it."""

    def __init__(self, path: StrPath, name: str | None) -> None:
        beside = os.path.join(os.path.dirname(here().source.name), path)
        path = beside if not os.path.exists(path) and os.path.exists(beside) else os.fspath(path)
        self._report = Report()
        devices = read_devices(display_name(path), read_bytes(path), self._report)
        with_sequences = [device for device in devices.values() if device.sequences]
        found = [devices[name]] if name in devices else [] if name else with_sequences
        found = found or ([] if name else list(devices.values()))
        if len(found) != 1:
            help = f"choose one with device=: {', '.join(devices) or 'it has none'}"
            raise error(Code.UNDEFINED_NAME, f"one device of {path} is needed", help)
        self.reader: DeviceReader = found[0]
        super().__init__(self.reader.design, self.reader.loc)
        self.files = [path]
        self.origins: dict[object, Op] = {}
        """For each buffer that has been named, and each lock's address, its op."""

    def _user(self) -> Op:
        return Op("python", here(), ())

    def _find(self, what: str, name: str, *kinds: str) -> Op:
        ops = self.reader.declared(*kinds)
        named = {result: op for op in ops for result in op.results}
        named |= {op.fields["sym_name"]: op for op in ops if "sym_name" in op.fields}
        if name not in named and f"{name}_shim_alloc" not in named:
            symbols = [op.fields.get("sym_name") or op.results[0] for op in ops]
            raise _unknown(what, name, symbols)
        return named.get(name) or named[f"{name}_shim_alloc"]

    def channel(self, name: str) -> Channel:
        if name in self.own.channels:
            return super().channel(name)
        op = self._find("channel", name, "aie.shim_dma_allocation", "aie.objectfifo")
        return Channel(*self.reader.endpoint(self._user(), op.fields["sym_name"]))

    def buffer(self, name: str) -> View:
        op = self._find("buffer", name, "aie.buffer")
        buffer, kind = self.reader.buffer(self._user(), op), op.get("$result", MemRef)
        self.origins[buffer] = op
        element = Element(kind.element, element_bits(op, kind))
        return whole(Storage(buffer, element), kind.dense_shape)

    def lock(self, name: str) -> Lock:
        op = self._find("lock", name, "aie.lock")
        lock = self.reader.lock(self._user(), Ref(op.results[0]))
        self.origins[lock.address] = op
        return Lock(lock)

    def prepare_ids(self, tile: parts.Tile, is_choosing: bool) -> None:
        self.reader.prepare_ids(self._user(), tile, is_choosing)

    def configuration(self) -> Configuration:
        from codegen.frontend.mlir.configuration import read_configuration

        result = read_configuration(self.reader)
        result.channels |= self.own.channels
        return result

    def flows(self) -> list[Flow]:
        from codegen.frontend.mlir.configuration import read_flows

        return read_flows(self.reader)

    @contextmanager
    def reporting_to(self, report: Report) -> Iterator[None]:
        try:
            yield
        finally:
            report.add(self._report.warnings)

    def _check_new(self, name: object = None) -> None:
        message = "a loaded design has just the buffers, locks and flows of its file"
        raise error(Code.UNSUPPORTED_OP, message, "name them: design.buffer(...), design.lock(...)")

    def name_channel(self, name: str, channel: parts.Channel) -> None:
        if not isinstance(name, str) or self.own.channels.get(name) is not channel:
            super()._check_new(name)
            self.own.channels[name] = channel


def _unknown(what: str, name: object, known: list[str]) -> Exception:
    from difflib import get_close_matches

    shown = get_close_matches(str(name), known, 8, 0)
    help = f"it has {', '.join(shown) or 'none'}{' and more' * (len(known) > 8)}"
    return error(Code.UNDEFINED_NAME, f"the design has no {what} named {name!r}", help)
