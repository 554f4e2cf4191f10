"""The declarations of one `aie.device`, as far as its sequences need them.

A declaration is turned into IR when a sequence first names it. So a buffer without an address,
or a tile that is not placed, is an error only for a stream that depends on it.
"""

from __future__ import annotations

import re
import struct
from functools import cached_property

from codegen.devices import DEVICES, Device
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report, error_at
from codegen.frontend.mlir import endpoints, ops, static_dma
from codegen.frontend.mlir.attributes import Dense, MemRef, Ref, Symbol
from codegen.frontend.mlir.literals import dense_bytes
from codegen.frontend.mlir.parameters import Parameters
from codegen.frontend.mlir.record import Op, keys, needs_lowering, only_region, read_packet
from codegen.frontend.mlir.scanner import SUFFIX, Scanner
from codegen.ir.design import Channel, Design, LocalBuffer, Lock, Tile
from codegen.support import limits

DIRECTIONS = tuple(direction.name for direction in Direction)
LOCK_ACTIONS = ("Acquire", "Release", "AcquireGreaterEqual")

STATIC_PROGRAMS = ("aie.mem", "aie.memtile_dma", "aie.shim_dma")
_TILES = ("aie.tile", "aie.logical_tile")
_DECLARATIONS = frozenset((
    *_TILES, *STATIC_PROGRAMS, "aie.buffer", "aie.external_buffer", "aie.lock", "aie.bd_chain",
    "aie.shim_dma_allocation", "aie.objectfifo", "aie.objectfifo_rearm_binding",
    "aie.objectfifo.register_external_buffers", "aie.runtime_sequence", "memref.global",
    "aie.route_endpoint", "aie.route", "arith.constant", "ctl.barrier",
))  # fmt: skip
# These ops name tiles, and take none of their channels or descriptors.
_BYSTANDERS = frozenset((
    "aie.core", "aie.flow", "aie.packet_flow", "aie.cascade_flow", "aie.configure_cascade",
    "aie.switchbox", "aie.shim_mux", "aie.shim_switchbox", "aie.wire", "aie.trace",
    "aie.trace.config", "aie.objectfifo.allocate", "aie.objectfifo.pool",
    "aie.objectfifo.core_endpoint",
))  # fmt: skip
_KNOWN = _DECLARATIONS | _BYSTANDERS

# The generic form gives a device by number, counting from 1.
_NUMBERED = ("xcvc1902", *DEVICES)
_OTHER_DEVICES = {
    "xcvc1902": "an AIE1 device, whose DMAs have no task queues",
    **dict.fromkeys(("npu3", "npu3_1col"), "an AIE4 device, whose descriptors are not supported"),
}
_OLDER_DEVICES = {"npu1_4col": "npu1"}
_VALUE = re.compile(rf"%({SUFFIX})", re.ASCII)
_OLDEST_SEQUENCE = re.compile(r'func\.func\s+@sequence\b|"func\.func"').match
_FIFO_ALLOCATION = re.compile(r"__?shim_alloc$")


class DeviceReader:
    def __init__(
        self,
        s: Scanner,
        op: Op,
        position: int,
        siblings: dict[str, DeviceReader],
        parameters: Parameters,
        report: Report,
    ) -> None:
        self.scanner = s
        self.name: str = op.get("sym_name", str, "main")
        self.loc = op.loc
        self.position = position
        """Among the file's devices, from 1: the id of its configuration image."""
        self.siblings = siblings
        self.parameters = parameters
        self.report = report
        self.sequences: dict[str, Op] = {}
        self.values: dict[str, Op] = {}
        self._op = op
        self._symbols: dict[str, Op] = {}
        self._declarations: dict[str, list[Op]] = {}
        self._unread: list[tuple[Op, int]] = []
        """The ops of mlir-aie that we know nothing of, and where each ends."""
        self._endpoints = endpoints.Endpoints(self)
        self._buffers: dict[Op, LocalBuffer] = {}
        self._programs: dict[Tile, list[static_dma.Program]] = {}
        self._words: dict[str, tuple[int, ...]] = {}
        self.region = only_region(op)
        self.end = s.closers[self.region]
        """The offset of its closing brace."""
        for inner in ops.ops_in(s, self.region, _DECLARATIONS):
            self._declare(inner)

    def _declare(self, op: Op) -> None:
        s = self.scanner
        if op.name == "func.func" and _OLDEST_SEQUENCE(s.text, op.loc.offset):
            s.pos = op.loc.offset
            op = ops.read_op(s)
            if op.fields.get("sym_name") == "sequence":
                op.name = "aie.runtime_sequence"
        self._declarations.setdefault(op.name, []).append(op)
        if op.name.startswith("aie") and op.name not in _KNOWN:
            self._unread.append((op, s.pos))
        for result in op.results:
            _enter(self.values, result, op, "%")
        if op.name == "aie.runtime_sequence":
            _enter(self.sequences, op.get("sym_name", str, "sequence"), op, "@")
            self.parameters.sequences += op.fields["$regions"]
        elif "sym_name" in op.fields and op.name != "func.func":
            name = op.get("sym_name", str)
            # Older files give an allocation's type in a global of the same name.
            if op.name == "memref.global" and "initial_value" not in op.fields:
                self._symbols.setdefault(name, op)
            elif name in self._symbols and self._symbols[name].name == "memref.global":
                self._symbols[name] = op
            else:
                _enter(self._symbols, name, op, "@")

    def declared(self, *names: str) -> list[Op]:
        return [op for name in names for op in self._declarations.get(name, ())]

    @cached_property
    def device(self) -> Device:
        name = self._op.need("device")
        if type(name) is int and 1 <= name <= len(_NUMBERED):
            name = _NUMBERED[name - 1]
        name = _OLDER_DEVICES.get(str(name), str(name))
        if name not in DEVICES:
            raise self._op.error(
                Code.UNSUPPORTED_DEVICE,
                f"{name} is {_OTHER_DEVICES.get(name, 'not a known device')}",
                "use npu1, npu2, a variant such as npu2_4col, xcve2302, xcve2802 or xcve3858",
            )
        return DEVICES[name]

    @cached_property
    def design(self) -> Design:
        design = Design(self.name, self.device)
        if self.declared("aie.flow", "aie.packet_flow"):
            design.find_trace_channels = self._trace_channels
        tiles = self.declared(*_TILES)
        unused = self._unused({name for op in tiles for name in op.results})
        for op in tiles:
            column, row = op.fields.get("col"), op.fields.get("row")
            if op.name == "aie.tile" or (column is not None and row is not None):
                tile = self.tile_at(op, op.get("col", int), op.get("row", int), design)
                # mlir-aie deletes a tile that nothing uses before it gives out controller ids.
                if not unused.issuperset(op.results):
                    tile.controller_id = self._controller_id(op, tile)
        for op in self.declared("aie.shim_dma_allocation"):
            if "col" in op.fields:
                tile = self.tile_at(op, op.get("col", int), 0, design)
                if tile.controller_id is None:
                    tile.controller_id = self.device.controller_id(0)
        return design

    def _trace_channels(self) -> set[int]:
        from codegen.frontend.mlir.configuration import read_trace_channels

        return read_trace_channels(self)

    def _unused(self, names: set[str]) -> set[str]:
        """Those that the device's text mentions only where it defines them."""
        s, seen = self.scanner, set()
        for found in _VALUE.finditer(s.text, self.region, self.end):
            if not names:
                break
            if found[1] in seen:
                names.discard(found[1])
            elif found[1] in names:
                seen.add(found[1])
        return names

    def _controller_id(self, op: Op, tile: Tile) -> int:
        op.refuse_misspellings(keys("controller_id"))
        packet = read_packet(op, "controller_id")
        return packet.id if packet else self.device.controller_id(tile.row)

    # Tiles and channels.

    def tile_at(self, op: Op, column: int, row: int, design: Design | None = None) -> Tile:
        device = self.device
        if not device.holds(column, row):
            raise op.error(
                Code.BAD_TILE,
                f"{device.name} has no tile ({column}, {row})",
                f"its columns are 0..{device.columns - 1} and its rows 0..{device.rows - 1}",
            )
        return (design or self.design).tile(column, row)

    def declaration(self, user: Op, name: object, kinds: tuple[str, ...], what: str) -> Op:
        """The op that defines an SSA value of the device."""
        op = self.values.get(name) if type(name) is Ref else None
        if op is None:
            raise user.error(Code.UNDEFINED_NAME, f"%{name} is not {what} of @{self.name}")
        if op.name not in kinds:
            note = (op.loc, "it is defined here")
            raise error_at(Code.TYPE_MISMATCH, user.loc, f"%{name} is not {what}", notes=[note])
        return op

    def placed(self, user: Op, name: object) -> Tile | None:
        op = self.declaration(user, name, _TILES, "a tile")
        if op.fields.get("col") is None or op.fields.get("row") is None:
            return None
        return self.design.tile(op.fields["col"], op.fields["row"])

    def tile(self, user: Op, name: object) -> Tile:
        tile = self.placed(user, name)
        if tile is None:
            raise needs_lowering(user.loc, f"the place of %{name}", self.values[str(name)].loc)
        return tile

    @cached_property
    def unplaced(self) -> list[Op]:
        logical = self.declared("aie.logical_tile")
        return [op for op in logical if None in (op.fields.get("col"), op.fields.get("row"))]

    def rival(self, tile: Tile) -> Op | None:
        """A tile that is not placed and might land on this one."""
        types = {hw.CORE: ("CoreTile", 0), self.device.memtile: ("MemTile", 1)}
        for op in self.unplaced:
            kinds = (kind for kind, names in types.items() if op.fields.get("tile_type") in names)
            if next(kinds, self.device.shim) is tile.kind and op.fields.get("col") in (
                None,
                tile.column,
            ):
                return op
        return None

    def channel(self, op: Op, tile: Tile, direction: int, index: int) -> Channel:
        if not self.device.has_dma(tile.column, tile.row):
            help = f"on {self.device.name}, the shims of columns {self.device.shim_columns} have"
            raise op.error(Code.BAD_CHANNEL, f"{tile} has no DMA", help)
        if not 0 <= index < tile.kind.channels:
            raise op.error(
                Code.BAD_CHANNEL,
                f"{tile} has no channel {index}",
                f"a {tile.kind.name} has channels 0..{tile.kind.channels - 1} in each direction",
            )
        return tile.channel(Direction(direction), index)

    def channel_of(self, op: Op, tile: Tile) -> Channel:
        direction = op.choice("channel_dir", DIRECTIONS)
        if type(name := op.fields.get("channel_index")) is Symbol:
            raise needs_lowering(op.loc, f"the channel of @{name}")
        return self.channel(op, tile, direction, op.get("channel_index", int))

    def symbol(self, user: Op, name: str, kinds: tuple[str, ...], what: str) -> Op:
        op = self._symbols.get(name)
        if op is None or op.name not in kinds:
            notes = [(op.loc, f"@{name} is this {op.name}")] if op else []
            message = f"@{self.name} has no {what} named @{name}"
            raise error_at(Code.UNDEFINED_NAME, user.loc, message, notes=notes)
        return op

    def endpoint(self, user: Op, name: str) -> endpoints.Endpoint:
        target = name if name in self._symbols else _FIFO_ALLOCATION.sub("", name)
        what = "shim_dma_allocation, objectfifo or route_endpoint"
        return self._endpoints.of(user, self.symbol(user, target, endpoints.KINDS, what))

    def fifo_tiles(self, fifo: Op) -> list[Tile | None]:
        """The producer's, and then each consumer's."""
        names = (fifo.need("producer"), *fifo.get("consumers", list))
        return [self.placed(fifo, name) for name in names]

    @cached_property
    def strangers(self) -> dict[Tile, Op]:
        """The tiles that an op names which we do not read, and which might use their DMAs."""
        tiles = {
            name: self.placed(op, Ref(name)) for op in self.declared(*_TILES) for name in op.results
        }
        return {
            tile: op
            for op, end in self._unread
            for name in _VALUE.findall(self.scanner.text, op.loc.offset, end)
            if (tile := tiles.get(name))
        }

    @cached_property
    def fifo_programs(self) -> dict[Tile, Op]:
        """The tiles on which aiecc will write a static program for a fifo, or might."""
        tiles = {
            tile: fifo
            for fifo in self.declared("aie.objectfifo")
            for tile in self.fifo_tiles(fifo)
            if tile and not tile.kind.is_shim
        }
        for op in self.declared("aie.objectfifo.register_external_buffers"):
            if tile := self.placed(op, op.need("tile")):
                tiles[tile] = op
        return self.strangers | tiles

    @cached_property
    def _static_programs(self) -> dict[Tile | None, list[Op]]:
        programs: dict[Tile | None, list[Op]] = {}
        for op in self.declared(*STATIC_PROGRAMS):
            programs.setdefault(self.placed(op, op.need("tile")), []).append(op)
        return programs

    def program_ops(self, tile: Tile) -> list[Op]:
        return self._static_programs.get(tile, [])

    def prepare_ids(self, user: Op, tile: Tile, choosing: bool) -> None:
        """Fills in `tile.static_ids`. `choosing` says that we are to pick ids on this tile."""
        if choosing and (
            op := self.fifo_programs.get(tile) or (not tile.kind.is_shim and self.rival(tile))
        ):
            raise needs_lowering(user.loc, f"which descriptors are free on {tile}", op.loc)
        self.static_programs(tile)

    def static_programs(self, tile: Tile) -> list[static_dma.Program]:
        if tile not in self._programs:
            read = [static_dma.read(self.scanner, op) for op in self.program_ops(tile)]
            for chains, _ in read:
                pools = [self.channel_of(chain.start, tile).pool for chain in chains]
                static_dma.reserve(tile, chains, pools)
            self._programs[tile] = read
        return self._programs[tile]

    # Memory and locks.

    def buffer(self, user: Op, op: Op) -> LocalBuffer:
        if op not in self._buffers:
            name = name_of(op)
            tile = self.tile(user, op.need("tile"))
            if "address" not in op.fields:
                raise needs_lowering(user.loc, f"the address of {name}", op.loc)
            address = op.get("address", int)
            size = op.get("$result", MemRef).size_bytes
            if tile.kind.memory_bytes and not 0 <= address <= tile.kind.memory_bytes - (size or 1):
                message = f"{name}, at {address:#x}, does not fit the memory of {tile}"
                raise op.error(Code.BAD_BUFFER, message, f"it has {tile.kind.memory_bytes} bytes")
            if address % 4 or not 0 <= address < 1 << 32:
                message = f"{name} is at {address:#x}, which is not the address of a word"
                raise op.error(Code.MISALIGNED, message)
            self._buffers[op] = LocalBuffer(name, tile, address, size)
        return self._buffers[op]

    def named_buffer(self, user: Op, name: str) -> LocalBuffer:
        return self.buffer(user, self.symbol(user, name, ("aie.buffer",), "buffer"))

    def lock(self, user: Op, name: object) -> Lock:
        op = self.declaration(user, name, ("aie.lock",), "a lock")
        tile = self.tile(user, op.need("tile"))
        if "lockID" not in op.fields:
            raise needs_lowering(user.loc, f"the id of {name_of(op)}", op.loc)
        id = op.integer("lockID", 0, tile.kind.locks - 1, code=Code.BAD_LOCK)
        return Lock(name_of(op), tile, id)

    def words(self, user: Op, name: str) -> tuple[int, ...]:
        """The content of a global of 32-bit integers."""
        if name not in self._words:
            op = self.symbol(user, name, ("memref.global",), "memref.global")
            kind, content = op.get("type", MemRef), op.fields.get("initial_value")
            count = kind.elements
            if kind.element not in ("i32", "ui32", "si32") or type(content) is not Dense:
                message = f"@{name} must hold 32-bit integers and have a dense<...> value"
                raise error_at(
                    Code.BAD_BUFFER, user.loc, message, notes=[(op.loc, "declared here")]
                )
            if not count or count > limits.BLOCK_WORDS:
                message = f"a block write takes 1 to {limits.BLOCK_WORDS} words, not {kind}"
                raise user.error(Code.TOO_LARGE if count else Code.BAD_BUFFER, message)
            self._words[name] = struct.unpack(
                f"<{count}I", dense_bytes(self.scanner, content, kind)
            )
        return self._words[name]


def require_blocking(acquire: Op) -> None:
    if not acquire.choice("blocking", ("NonBlocking", "Blocking"), 1):
        message = "a descriptor always waits for its lock, so it cannot be NonBlocking"
        raise acquire.error(Code.BAD_LOCK, message, "leave the acquire out if it is not to wait")


def name_of(op: Op) -> str:
    return f"@{op.fields['sym_name']}" if "sym_name" in op.fields else f"%{op.results[0]}"


def _enter(table: dict[str, Op], name: str, op: Op, sigil: str) -> None:
    if name in table:
        note = (table[name].loc, "the first is here")
        raise error_at(Code.REDEFINED_NAME, op.loc, f"{sigil}{name} is defined twice", notes=[note])
    table[name] = op
