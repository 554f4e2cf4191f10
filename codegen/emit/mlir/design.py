"""The MLIR around a printed sequence: a device of its own, or the file that was loaded."""

from __future__ import annotations

import re

from codegen.frontend.mlir import ops
from codegen.frontend.mlir.attributes import MemRef
from codegen.frontend.python.declarations import Declarations, LoadedDeclarations
from codegen.ir.design import Barrier, Channel, LocalBuffer, Lock, Tile

_LAST_END = re.compile(
    r'^[ \t]*(aie\.end|"aie\.end"\(\) : \(\) -> \(\))[^\n{}]*\s*\Z', re.MULTILINE
)


def memref(shape: tuple[int, ...] | None, element: str) -> str:
    return str(MemRef((None,) if shape is None else shape, element))


def surroundings_of(declarations: Declarations) -> Surroundings:
    is_loaded = isinstance(declarations, LoadedDeclarations)
    return (_File if is_loaded else Surroundings)(declarations)


class Surroundings:
    """Declares each part when it is first named."""

    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._lines: list[str] = []
        self._taken: dict[str, int] = {}
        self._tiles: dict[Tile, str] = {}
        self._parts: dict[object, str] = {}
        self._begin()

    def _begin(self) -> None:
        own = self._declarations.own
        for memory in own.memories:
            assert memory.tile is not None
            kind = memref(memory.shape, memory.element)
            fields = f"address = {memory.address} : i32, sym_name = {_string(memory.name[1:])}"
            name = self._declare(
                memory.name, f"aie.buffer({self.tile(memory.tile)}) {{{fields}}} : {kind}"
            )
            self._parts[memory.name] = f"{name} : {kind}"
        for lock, initial, _, _ in own.locks:
            fields = f"init = {initial} : i32, sym_name = {_string(lock.name[1:])}"
            text = f"aie.lock({self.tile(lock.tile)}, {lock.id}) {{{fields}}}"
            self._parts[lock.address] = self._declare(lock.name, text)
        for name, channel in own.channels.items():
            if channel.tile.kind.is_shim:
                place = f"{self.tile(channel.tile)}, {channel.direction.name}, {channel.index}"
                self._lines.append(f"  aie.shim_dma_allocation {self.symbol(name)}({place})")
        for source, destination, id, _, _ in own.flows:
            ends = self._port(source), self._port(destination)
            self._lines.append(
                f"  aie.flow({', '.join(ends)})" if id is None else _packets(id, *ends)
            )
        for tile in own.token_routes:
            shim = self.tile(tile.design.tile(tile.column, 0))
            id = tile.design.device.controller_id(tile.row)
            self._lines.append(
                _packets(id, f"{self.tile(tile)}, TileControl : 0", f"{shim}, South : 0")
            )

    def _port(self, channel: Channel | None) -> str:
        assert channel is not None
        return f"{self.tile(channel.tile)}, DMA : {channel.index}"

    def _declare(self, hint: str, text: str) -> str:
        name = self.fresh(hint)
        self._lines.append(f"  {name} = {text}")
        return name

    def fresh(self, hint: str) -> str:
        name = stem = re.sub(r"\W+", "_", hint, flags=re.ASCII).lstrip("_0123456789") or "t"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return f"%{name}"

    def symbol(self, name: str) -> str:
        return f"@{name if re.fullmatch(r'[A-Za-z_][A-Za-z0-9_]*', name) else _string(name)}"

    def tile(self, tile: Tile, needs_use: bool = False) -> str:
        """mlir-aie drops a tile that nothing names, and its controller id with it."""
        if tile not in self._tiles:
            text = f"aie.tile({tile.column}, {tile.row})"
            self._tiles[tile] = self._declare(f"tile_{tile.column}_{tile.row}", text)
        if needs_use and tile not in self._parts:
            self._parts[tile] = self._declare("keeps_tile", f"aie.lock({self._tiles[tile]})")
        return self._tiles[tile]

    def buffer(self, buffer: LocalBuffer) -> str:
        """With its type."""
        return self._parts[buffer.name]

    def lock(self, lock: Lock) -> str:
        return self._parts[lock.address]

    def barrier(self, barrier: Barrier) -> str:
        if barrier not in self._parts:
            self._parts[barrier] = self.symbol(barrier.name[1:])
            self._lines.append(f"  ctl.barrier {self._parts[barrier]}")
        return self._parts[barrier]

    def text(self, sequences: dict[str, list[str]]) -> str:
        design = self._declarations.design
        name = "" if design.name == "main" else f" {self.symbol(design.name)}"
        return f"aie.device({design.device.name}){name} {{\n{self._added(sequences)}}}\n"

    def _added(self, sequences: dict[str, list[str]]) -> str:
        lines = [*self._lines, *(line for body in sequences.values() for line in ("", *body))]
        return "".join(f"{line}\n" for line in lines)


class _File(Surroundings):
    _declarations: LoadedDeclarations

    def _begin(self) -> None:
        reader = self._declarations.reader
        self._taken = dict.fromkeys(reader.values, 0)
        for op in reader.declared("ctl.barrier"):
            name = op.get("sym_name", str)
            self._parts[Barrier(f"@{name}")] = self.symbol(name)
        for op in reader.declared("aie.tile", "aie.logical_tile"):
            if op.results and None not in (op.fields.get("col"), op.fields.get("row")):
                tile = reader.design.tile(op.fields["col"], op.fields["row"])
                self._tiles.setdefault(tile, f"%{op.results[0]}")

    def buffer(self, buffer: LocalBuffer) -> str:
        op = self._declarations.origins[buffer]
        return f"%{op.results[0]} : {op.fields['$result']}"

    def lock(self, lock: Lock) -> str:
        return f"%{self._declarations.origins[lock.address].results[0]}"

    def text(self, sequences: dict[str, list[str]]) -> str:
        """The device's own sequences go, unless another device may run them."""
        reader = self._declarations.reader
        scanner, text, parts, start = reader.scanner, reader.scanner.text, [], 0
        for name, op in reader.sequences.items():
            if name in sequences or len(reader.siblings) == 1:
                parts.append(text[start : op.loc.offset])
                scanner.pos = op.loc.offset
                ops.read_op(scanner)
                start = scanner.pos
        last = _LAST_END.search(text, start, reader.end)
        end = last.start() if last else reader.end
        parts.append(text[start:end].rstrip(" \t"))
        return "".join(parts).rstrip() + f"\n{self._added(sequences)}{text[end:]}"


def _string(text: str) -> str:
    shown = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(shown)}"'


def _packets(id: int, source: str, destination: str) -> str:
    ends = f"aie.packet_source<{source}>", f"aie.packet_dest<{destination}>"
    return f"  aie.packet_flow({id}) {{\n    {ends[0]}\n    {ends[1]}\n  }}"
