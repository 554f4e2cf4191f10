"""Builds the design IR from the state in which a configuration leaves the array.

A configuration records no buffers. Each range of memory that descriptors or initial data cover
stands for one.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from codegen.devices import tiles as hw
from codegen.devices.registers import dimensions, unpack
from codegen.devices.tiles import Direction
from codegen.diag import Code, Loc, error_at
from codegen.frontend.xclbin.array_state import ArrayState, Place
from codegen.ir.assembler import CoreAssembler
from codegen.ir.configuration import Core, CorePorts, Memory
from codegen.ir.declarations import (
    BdDecl,
    CascadeDecl,
    Chain,
    CoreDecl,
    Declarations,
    DmaProgram,
    EncodedTransfer,
    flow_along,
)
from codegen.ir.design import Design, Tile
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl
from codegen.ir.switches import Tracer, decode_switches
from codegen.support import limits
from codegen.support.words import bytes_of

Fields = dict[str, int]


def read_declarations(name: str, state: ArrayState, tracer: Tracer) -> Declarations:
    return _Reader(name, state).read(tracer)


class _Reader:
    def __init__(self, name: str, state: ArrayState) -> None:
        self._state = state
        self._design = Design(name, state.device)
        self._result = Declarations(self._design, Loc(state.source, 0))
        self._owners: dict[Place, TileDecl] = {}
        self._bds: dict[tuple[Tile, int], BdDecl] = {}
        self._fields: dict[tuple[Tile, int], Fields] = {}
        self._buffers: dict[Tile, list[BufferDecl]] = defaultdict(list)

    def read(self, tracer: Tracer) -> Declarations:
        state, result = self._state, self._result
        result.registers = state.registers
        tiles = [self._design.tile(*place) for place in sorted(state.tiles)]
        for tile in tiles:
            self._owner(tile.column, tile.row)
            self._program(tile)
            self._core(tile)
        self._add_buffers()
        for (tile, id), fields in self._fields.items():
            self._bds[tile, id].transfer = EncodedTransfer(fields, self._buffer_of(tile, fields))
        self._add_locks(tiles)
        self._add_cascades(tiles)
        routes = tracer.routes(decode_switches(state.device, state.registers, state.loc_of))
        result.flows = [flow_along(route, self._owner) for route in routes]
        for route in (route for route in routes if route.carries_tokens):
            owner = self._owner(route.source.column, route.source.row)
            usual = state.device.controller_id(route.source.row)
            if owner.controller_id is None or route.packet_id == usual:
                owner.controller_id = route.packet_id  # A mask may admit several ids.
        return result

    def _owner(self, column: int, row: int) -> TileDecl:
        if (column, row) not in self._owners:
            tile = self._design.tile(column, row)
            loc = self._state.tiles.get((column, row), self._result.loc)
            self._owners[column, row] = TileDecl(f"%tile_{column}_{row}", loc, tile.kind, tile)
            self._result.tiles.append(self._owners[column, row])
        return self._owners[column, row]

    # Channels and their chains.

    def _program(self, tile: Tile) -> None:
        chains = []
        for channel in tile.channels():
            pad = 0
            if tile.kind.is_memtile and channel.direction is Direction.MM2S:
                register = tile.address + hw.MEM_PAD_VALUE + 4 * channel.index
                pad = self._state.registers.get(register, 0)
            pushes = self._state.pushes.get(channel.queue, [])
            if len(pushes) > limits.STATIC_STARTS:
                message = f"{channel} is started more than {limits.STATIC_STARTS} times"
                raise error_at(Code.TOO_LARGE, pushes[-1].loc, message)
            for word, loc in pushes:
                push = unpack(tile.kind.queue_fields, word)
                bds = self._follow(tile, push["start_bd"], loc)
                first, token = self._bds[tile, push["start_bd"]], bool(push["token"])
                way = channel.direction, channel.index
                chains.append(Chain(*way, loc, first, bds, push["repeat"], pad, token))
        if chains:
            owner = self._owner(tile.column, tile.row)
            self._result.programs.append(DmaProgram(chains[0].loc, owner, lambda: chains))

    def _follow(self, tile: Tile, first: int, user: Loc) -> list[BdDecl]:
        """Gives the written descriptors that this chain is the first to reach."""
        found, id = list[BdDecl](), first
        while (tile, id) not in self._bds:
            addresses = [tile.bd_address(id) + 4 * k for k in range(tile.kind.bd_words)]
            written = [address for address in addresses if address in self._state.registers]
            missing = error_at(Code.BAD_CHAIN, user, f"descriptor {id} of {tile} is not written")
            if not written or id >= tile.kind.bd_count:
                self._bds[tile, id] = BdDecl(user, id, missing)
                break
            user = self._state.loc_of(written[0])
            self._bds[tile, id] = BdDecl(user, id, missing)
            found.append(self._bds[tile, id])
            words = [self._state.registers.get(address, 0) for address in addresses]
            fields = {name: f.of(words[f.word]) for name, f in tile.kind.bd_fields.items()}
            self._fields[tile, id] = fields
            id = fields["next_bd"] if fields["use_next_bd"] else id
        for bd in found:
            assert bd.id is not None
            if (fields := self._fields[tile, bd.id])["use_next_bd"]:
                bd.next = self._bds[tile, fields["next_bd"]]
        return found

    def _window(self, tile: Tile, index: int, size: int) -> tuple[Tile, int] | None:
        """Finds a lock or a byte that a descriptor names. A memtile also sees its neighbours'."""
        window, own = divmod(index, size)
        step = window - tile.kind.is_memtile
        if abs(step) > tile.kind.is_memtile or not self._state.device.holds(tile.column + step, 0):
            return None
        return self._design.tile(tile.column + step, tile.row), own

    # Memory and locks.

    def _start_of(self, tile: Tile, fields: Fields) -> tuple[Tile, int] | None:
        size = tile.kind.memory_bytes
        return self._window(tile, 4 * fields["address"], size) if size else None

    def _add_buffers(self) -> None:
        spans: dict[Tile, list[tuple[int, int, Loc]]] = defaultdict(list)
        for (tile, id), fields in self._fields.items():
            if found := self._start_of(tile, fields):
                home, start = found
                end = min(start + 4 * _reach(fields), home.kind.memory_bytes)
                spans[home].append((start, end, self._bds[tile, id].loc))
        for place, words in self._state.data.items():
            loc = self._state.tiles[place]
            spans[self._design.tile(*place)] += [(*run, loc) for run in _runs(words)]
        for tile, found_spans in spans.items():
            merged: list[tuple[int, int, Loc]] = []
            for start, end, loc in sorted(found_spans, key=lambda span: span[0]):
                if merged and start < merged[-1][1]:
                    start, last, loc = merged.pop()
                    end = max(end, last)
                merged.append((start, end, loc))
            if len(merged) > limits.TILE_BUFFERS:
                message = f"{tile} has more than {limits.TILE_BUFFERS} buffers"
                raise error_at(Code.TOO_LARGE, merged[-1][2], message)
            self._buffers[tile] = [self._buffer(tile, *span) for span in merged]
            self._result.buffers += self._buffers[tile]

    def _buffer(self, tile: Tile, start: int, end: int, loc: Loc) -> BufferDecl:
        name, kind = f"@buffer_{tile.column}_{tile.row}_{start:#x}", _words((end - start) // 4)
        buffer = BufferDecl(name, loc, kind, self._owner(tile.column, tile.row))
        buffer.address = start
        if words := self._state.data.get((tile.column, tile.row)):
            buffer.read_initial = partial(_initial, words, range(start, end, 4))
        return buffer

    def _buffer_of(self, tile: Tile, fields: Fields) -> BufferDecl:
        if (found := self._start_of(tile, fields)) is None:
            return BufferDecl("@outside_the_array", self._result.loc, _words(1))
        buffers = self._buffers[found[0]]
        return buffers[bisect_right(buffers, found[1], key=lambda b: b.address or 0) - 1]

    def _add_locks(self, tiles: list[Tile]) -> None:
        """Declares the locks that do not start at 0, and those that descriptors use."""
        used: dict[tuple[Tile, int], Loc] = {}
        for (tile, id), fields in self._fields.items():
            uses = ("lock_acquire", "lock_acquire_id"), ("lock_release_value", "lock_release_id")
            for switch, key in uses:
                if fields[switch] and (lock := self._window(tile, fields[key], tile.kind.locks)):
                    used.setdefault(lock, self._bds[tile, id].loc)
        values: dict[tuple[Tile, int], int] = {}
        for tile in tiles:
            for id in range(tile.kind.locks):
                address = tile.address + tile.kind.lock_base + hw.LOCK_STRIDE * id
                if value := self._state.registers.get(address, 0) & hw.MAX_LOCK_VALUE:
                    used[tile, id], values[tile, id] = self._state.loc_of(address), value
        for (tile, id), loc in used.items():
            name, owner = f"@lock_{tile.column}_{tile.row}_{id}", self._owner(tile.column, tile.row)
            self._result.locks.append(LockDecl(name, loc, owner, id, values.get((tile, id), 0)))

    # Cores.

    def _core(self, tile: Tile) -> None:
        address = tile.address + self._state.device.core_control
        control = unpack(hw.CORE_CONTROL_FIELDS, self._state.registers.get(address, 0))
        if tile.kind.is_core and control["enable"] and not control["reset"]:
            owner, loc = self._owner(tile.column, tile.row), self._state.loc_of(address)
            self._result.cores.append(CoreDecl(owner, loc, partial(_opaque_core, loc)))

    def _add_cascades(self, tiles: list[Tile]) -> None:
        """A cascade leads from one core's output to the input of a neighbour that faces it."""
        sides = {
            (tile.column, tile.row): unpack(hw.CASCADE_FIELDS, self._state.registers[address])
            for tile in tiles
            if tile.kind.is_core
            and (address := tile.address + hw.CASCADE_CONTROL) in self._state.registers
        }
        for (column, row), side in sides.items():
            to = (column + 1, row) if side["to_east"] else (column, row - 1)
            if to in sides and sides[to]["from_west"] == side["to_east"]:
                loc = self._state.loc_of(self._design.tile(*to).address + hw.CASCADE_CONTROL)
                ends = self._owner(column, row), self._owner(*to)
                self._result.cascades.append(CascadeDecl(*ends, loc))


def _words(count: int) -> MemRef:
    return MemRef((count,), "i32")


def _reach(fields: Fields) -> int:
    """Gives the number of words from a descriptor's address to the last that it may touch."""
    last = sum(max(size - 1, 0) * stride for size, stride, _ in dimensions(fields))
    return last + fields["iteration_wrap"] * (fields["iteration_step"] + 1) + 1


def _runs(words: dict[int, int]) -> Iterator[tuple[int, int]]:
    starts = sorted(offset for offset in words if offset - 4 not in words)
    ends = sorted(offset + 4 for offset in words if offset + 4 not in words)
    return zip(starts, ends, strict=True)


def _initial(words: dict[int, int], offsets: range) -> bytes:
    if words.keys().isdisjoint(offsets):
        return b""
    return bytes_of(words.get(offset, 0) for offset in offsets)


def _opaque_core(
    loc: Loc, tile: Tile, memory_of: Callable[[BufferDecl], Memory], ports: CorePorts
) -> Core:
    code = CoreAssembler(memory_of, ports, loc)
    message = f"the core of {tile} is machine code, which the model cannot run"
    help = "pass --skip-kernels, and say what it takes and gives with --core-rates"
    code.refusals += code.error(Code.NOT_MODELLED, message, help).diagnostics
    code.emit("OPAQUE")
    return code.finish(tile, loc)
