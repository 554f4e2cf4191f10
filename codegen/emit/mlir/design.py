"""Prints the MLIR around a sequence: a device of its own, or the file that was loaded."""

from __future__ import annotations

import re

from codegen.devices.tiles import Direction
from codegen.diag import Code, Loc, error_at
from codegen.emit.mlir.fifos import fifo_text, link_text
from codegen.ir.declarations import FlowDecl, NamedChannel, Port
from codegen.ir.deferred import need
from codegen.ir.design import Barrier, LocalBuffer, Lock, Tile
from codegen.ir.module import DeviceDecl, LoadedText
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl

_LAST_END = re.compile(
    r'^[ \t]*(aie\.end|"aie\.end"\(\) : \(\) -> \(\))[^\n{}]*\s*\Z', re.MULTILINE
)


class DesignPrinter:
    """Gives the names by which a sequence refers to parts, and declares those that are missing."""

    def __init__(self, device: DeviceDecl) -> None:
        self._declarations = device.declarations
        self._loaded = device.loaded
        self._lines: list[str] = []
        self._taken: dict[str, int] = {}
        self._values: dict[str, str] = {}
        self._tiles: dict[Tile, str] = {}
        self._kept: set[Tile] = set()
        self._barriers: set[str] = set()
        self._symbols: dict[str, Loc] = {}
        self._types = {buffer.name: buffer.type for buffer in reversed(self._declarations.buffers)}
        if device.loaded:
            self._adopt(device.loaded)
        else:
            self._declare_all()

    def _adopt(self, loaded: LoadedText) -> None:
        self._values = loaded.values
        self._taken = {value[1:]: 0 for value in loaded.values.values()}
        self._barriers = set(loaded.barriers)
        for declared in self._declarations.tiles:
            if declared.tile and declared.name in loaded.values:
                self._tiles.setdefault(declared.tile, loaded.values[declared.name])

    def _declare_all(self) -> None:
        declarations = self._declarations
        for buffer in declarations.buffers:
            self.define(buffer.name[1:], buffer.loc)
            tile = self.tile(buffer.local(buffer.loc).tile)
            fields = f"address = {buffer.address} : i32, sym_name = {_string(buffer.name[1:])}"
            text = f"aie.buffer({tile}) {{{fields}}} : {buffer.type}"
            self._values[buffer.name] = self._declare(buffer.name, text)
        for lock in declarations.locks:
            self.define(lock.name[1:], lock.loc)
            fields = f"init = {lock.initial} : i32, sym_name = {_string(lock.name[1:])}"
            text = f"aie.lock({self.tile(lock.owner.placed(lock.loc))}, {lock.id}) {{{fields}}}"
            self._values[lock.name] = self._declare(lock.name, text)
        fifos = {fifo.name: fifo.read() for fifo in declarations.fifos}
        for name, named in declarations.channels.items():
            if name in fifos or not isinstance(named, NamedChannel):
                continue
            if (channel := named.channel).tile.kind.is_shim:
                place = f"{self.tile(channel.tile)}, {channel.direction.name}, {channel.index}"
                self._lines.append(
                    f"  aie.shim_dma_allocation {self.define(name, declarations.loc)}({place})"
                )
        for flow in declarations.flows:
            self._flow(need(flow))
        texts = [fifo_text(it, self.define(it.name, it.loc), self.owner) for it in fifos.values()]
        texts += [link_text(link(), symbol) for link in declarations.links]
        self._lines += [f"  {text}" for text in texts]

    def _flow(self, flow: FlowDecl) -> None:
        ports = [(port.direction, self._port(port)) for port in need(flow.ports)]
        if flow.packet_id is None:
            self._lines.append(f"  aie.flow({', '.join(text for _, text in ports)})")
            return
        self._lines.append(f"  aie.packet_flow({flow.packet_id}) {{")
        for direction, text in ports:
            role = "source" if direction is Direction.MM2S else "dest"
            self._lines.append(f"    aie.packet_{role}<{text}>")
        self._lines.append("  }")

    def _port(self, port: Port) -> str:
        return f"{self.tile(port.owner.placed(port.loc))}, {port.bundle} : {port.number}"

    def _declare(self, hint: str, text: str) -> str:
        name = self.fresh(hint)
        self._lines.append(f"  {name} = {text}")
        return name

    def define(self, name: str, loc: Loc) -> str:
        """Gives the symbol of something that is printed. A device's symbols must all differ."""
        if name in self._symbols:
            message = f"in MLIR, this cannot have the name {name}, which the design uses already"
            note = self._symbols[name], "the other is declared here"
            raise error_at(Code.REDEFINED_NAME, loc, message, "rename one of them", [note])
        self._symbols[name] = loc
        return symbol(name)

    def fresh(self, hint: str) -> str:
        name = stem = re.sub(r"\W+", "_", hint, flags=re.ASCII).lstrip("_0123456789") or "t"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return f"%{name}"

    def tile(self, tile: Tile, needs_use: bool = False) -> str:
        """mlir-aie drops a tile that nothing names, and its controller id with it."""
        if tile not in self._tiles:
            text = f"aie.tile({tile.column}, {tile.row})"
            self._tiles[tile] = self._declare(f"tile_{tile.column}_{tile.row}", text)
        if needs_use and tile not in self._kept:
            self._kept.add(tile)
            self._declare("keeps_tile", f"aie.lock({self._tiles[tile]})")
        return self._tiles[tile]

    def owner(self, owner: TileDecl) -> str:
        return self.tile(owner.placed(owner.loc))

    def value(self, part: BufferDecl | LockDecl) -> str:
        return self._values[part.name]

    def typed_buffer(self, buffer: LocalBuffer) -> str:
        return f"{self._values[buffer.name]} : {self._types[buffer.name]}"

    def lock(self, lock: Lock) -> str:
        return self._values[lock.name]

    def barrier(self, barrier: Barrier) -> str:
        name = symbol(barrier.name[1:])
        if barrier.name not in self._barriers:
            self._barriers.add(barrier.name)
            self._lines.append(f"  ctl.barrier {name}")
        return name

    def add(self, lines: list[str]) -> None:
        self._lines += lines

    def text(self, sequences: dict[str, list[str]]) -> str:
        lines = [*self._lines, *(line for body in sequences.values() for line in ("", *body))]
        added, design = "".join(f"{line}\n" for line in lines), self._declarations.design
        if self._loaded:
            return _spliced(self._loaded, added, set(sequences))
        name = "" if design.name == "main" else f" {symbol(design.name)}"
        return f"aie.device({design.device.name}){name} {{\n{added}}}\n"


def _spliced(loaded: LoadedText, added: str, replaced: set[str]) -> str:
    """The device's own sequences go, unless another device may run them."""
    text, parts, start = loaded.text, [], 0
    for name, span in loaded.sequences.items():
        if name in replaced or not loaded.has_other_devices:
            parts.append(text[start : span.start])
            start = span.stop
    last = _LAST_END.search(text, start, loaded.end)
    end = last.start() if last else loaded.end
    parts.append(text[start:end])
    return "".join(parts).rstrip() + f"\n{added}{text[end:]}"


def symbol(name: str) -> str:
    return f"@{name if re.fullmatch(r'[A-Za-z_][A-Za-z0-9_]*', name) else _string(name)}"


def _string(text: str) -> str:
    shown = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(shown)}"'
