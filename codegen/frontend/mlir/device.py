"""One `aie.device`: its ops by their names, and the parts of the design IR that they stand for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TypeVar

from codegen.devices import DEVICES, Device
from codegen.devices import tiles as hw
from codegen.diag import Code, CodegenError, error_at
from codegen.frontend.mlir import ops, syntax
from codegen.frontend.mlir.attributes import Dense, Ref
from codegen.frontend.mlir.literals import dense_bytes
from codegen.frontend.mlir.parameters import Parameters
from codegen.frontend.mlir.record import Op, keys, only_region
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.declarations import Declarations, NamedChannel
from codegen.ir.deferred import Deferred, defer, need
from codegen.ir.design import Design, LocalBuffer, Tile
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl
from codegen.support import limits
from codegen.support.words import words_of

_Part = TypeVar("_Part", TileDecl, BufferDecl, LockDecl)

STATIC_PROGRAMS = ("aie.mem", "aie.memtile_dma", "aie.shim_dma")
TILES = ("aie.tile", "aie.logical_tile")
_ENDPOINTS = ("aie.shim_dma_allocation", "aie.objectfifo", "aie.route_endpoint")
DECLARATIONS = frozenset((
    *TILES, *STATIC_PROGRAMS, *_ENDPOINTS, "aie.buffer", "aie.external_buffer", "aie.lock",
    "aie.bd_chain", "aie.objectfifo_rearm_binding", "aie.objectfifo.register_external_buffers",
    "aie.runtime_sequence", "memref.global", "aie.route", "arith.constant", "ctl.barrier",
))  # fmt: skip
"""These ops are parsed at once. All others are passed over at first."""

# The generic form gives a device by number, counting from 1.
_NUMBERED = ("xcvc1902", *DEVICES)
_OTHER_DEVICES = {
    "xcvc1902": "an AIE1 device, whose DMAs have no task queues",
    **dict.fromkeys(("npu3", "npu3_1col"), "an AIE4 device, whose descriptors are not supported"),
}
_OLDER_DEVICES = dict.fromkeys(("npu1_4col", "npu", "ipu"), "npu1")
_PLACEHOLDER = "NPUDEVICE"
_OLDEST_SEQUENCE = re.compile(r'func\.func\s+@sequence\b|"func\.func"').match
_OP_OF_A_SEQUENCE = re.compile(r"\baiex\.(?:[in]pu\.|dma_)").search
_FIFO_ALLOCATION = re.compile(r"__?shim_alloc$")


class DeviceReader:
    contents: Deferred[Declarations]
    """`read_declarations` builds it, and the design passes complete it for the sequences."""

    def __init__(
        self, s: Scanner, op: Op, siblings: dict[str, DeviceReader], parameters: Parameters
    ) -> None:
        self.scanner = s
        self.name: str = op.get("sym_name", str, "main")
        self.loc = op.loc
        self.position = len(siblings) + 1
        """Its place among the file's devices is the id of its configuration image."""
        self.siblings = siblings
        self.parameters = parameters
        self.sequences: dict[str, Op] = {}
        self.values: dict[str, Op] = {}
        self.parts: dict[Op, Deferred[TileDecl | BufferDecl | LockDecl]] = {}
        self.ends: dict[Op, int] = {}
        """Each op of the device reaches up to this offset."""
        self._op = op
        self._symbols: dict[str, Op] = {}
        self._by_kind: dict[str, list[Op]] = {}
        self._in_full: dict[Op, Op] = {}
        self._words: dict[str, tuple[int, ...]] = {}
        self.region = only_region(op)
        self.end = s.closers[self.region]
        """Its closing brace stands at this offset."""
        for inner in ops.ops_in(s, self.region, DECLARATIONS):
            self._declare(inner)
        if not self.sequences:  # Older files have a function of any name in place of a sequence.
            for function in self.declared("func.func"):
                if _OP_OF_A_SEQUENCE(s.text, function.loc.offset, self.ends[function]):
                    s.pos = function.loc.offset
                    sequence = ops.read_op(s)
                    sequence.name = "aie.runtime_sequence"
                    self._declare(sequence)

    def _declare(self, op: Op) -> None:
        s = self.scanner
        if op.name == "func.func" and _OLDEST_SEQUENCE(s.text, op.loc.offset):
            s.pos = op.loc.offset
            op = ops.read_op(s)
            if op.fields.get("sym_name") == "sequence":
                op.name = "aie.runtime_sequence"
        self._by_kind.setdefault(op.name, []).append(op)
        self.ends[op] = s.pos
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
        return [op for name in names for op in self._by_kind.get(name, ())]

    def in_full(self, op: Op, table: Mapping[str, syntax.Syntax] = syntax.SYNTAX) -> Op:
        """Parses an op that has been passed over."""
        if op not in self._in_full:
            self.scanner.pos = op.loc.offset
            self._in_full[op] = ops.read_op(self.scanner, None, table)
        return self._in_full[op]

    @cached_property
    def device(self) -> Device:
        name = self._op.need("device")
        if type(name) is int and 1 <= name <= len(_NUMBERED):
            name = _NUMBERED[name - 1]
        name = _OLDER_DEVICES.get(str(name), str(name))
        if name == _PLACEHOLDER:
            message = f"{name} is a placeholder, which mlir-aie's tests replace before they compile"
            help = "put the device in its place, such as npu1_1col or npu2"
            raise self._op.error(Code.UNSUPPORTED_DEVICE, message, help)
        if name not in DEVICES:
            message = f"{name} is {_OTHER_DEVICES.get(name, 'not a known device')}"
            help = "use npu1, npu2, a variant such as npu2_4col, xcve2302, xcve2802 or xcve3858"
            raise self._op.error(Code.UNSUPPORTED_DEVICE, message, help)
        return DEVICES[name]

    @property
    def declarations(self) -> Declarations:
        return need(self.contents)

    @property
    def design(self) -> Design:
        return self.declarations.design

    # Finding what an op names.

    def declaration(self, user: Op, name: object, kinds: tuple[str, ...], what: str) -> Op:
        """Finds the op that defines an SSA value of the device."""
        op = self.values.get(name) if type(name) is Ref else None
        if op is None:
            raise user.error(Code.UNDEFINED_NAME, f"%{name} is not {what} of @{self.name}")
        if op.name not in kinds:
            note = (op.loc, "it is defined here")
            raise error_at(Code.TYPE_MISMATCH, user.loc, f"%{name} is not {what}", notes=[note])
        return op

    def symbol(self, user: Op, name: str, kinds: tuple[str, ...], what: str) -> Op:
        op = self._symbols.get(name)
        if op is None or op.name not in kinds:
            notes = [(op.loc, f"@{name} is this {op.name}")] if op else []
            message = f"@{self.name} has no {what} named @{name}"
            raise error_at(Code.UNDEFINED_NAME, user.loc, message, notes=notes)
        return op

    def part(self, op: Op, kind: type[_Part]) -> _Part:
        part = need(self.parts[op])
        assert isinstance(part, kind)
        return part

    def tile_at(self, op: Op, column: int, row: int) -> Tile:
        device = self.device
        if not device.holds(column, row):
            help = f"its columns are 0..{device.columns - 1} and its rows 0..{device.rows - 1}"
            raise op.error(Code.BAD_TILE, f"{device.name} has no tile ({column}, {row})", help)
        return self.design.tile(column, row)

    def owner(self, user: Op, name: object) -> TileDecl:
        return self.part(self.declaration(user, name, TILES, "a tile"), TileDecl)

    def tile(self, user: Op, name: object) -> Tile:
        return self.owner(user, name).placed(user.loc)

    def named_channel(self, user: Op, name: str) -> NamedChannel:
        target = name if name in self._symbols else _FIFO_ALLOCATION.sub("", name)
        self.symbol(user, target, _ENDPOINTS, "shim_dma_allocation, objectfifo or route_endpoint")
        return need(self.declarations.channels[target], user.loc)

    def named_buffer(self, user: Op, name: str) -> LocalBuffer:
        op = self.symbol(user, name, ("aie.buffer",), "buffer")
        return self.part(op, BufferDecl).local(user.loc)

    def lock(self, user: Op, name: object) -> LockDecl:
        return self.part(self.declaration(user, name, ("aie.lock",), "a lock"), LockDecl)

    # Buffers and locks, which a static program may declare too.

    def add_part(self, op: Op) -> None:
        read = self._lock if op.name == "aie.lock" else self._buffer
        part = self.parts[op] = defer(read, op)
        if isinstance(part, CodegenError):
            self.declarations.faulty[name_of(op)] = part
        elif isinstance(part, LockDecl):
            self.declarations.locks.append(part)
        else:
            self.declarations.buffers.append(part)

    def _lock(self, op: Op) -> BufferDecl | LockDecl:
        owner, id = self.owner(op, op.need("tile")), None
        if "lockID" in op.fields:
            id = op.integer("lockID", 0, owner.kind.locks - 1, code=Code.BAD_LOCK)
        return LockDecl(name_of(op), op.loc, owner, id, defer(_initial_count, op))

    def _buffer(self, op: Op) -> BufferDecl | LockDecl:
        buffer = self.new_buffer(op, op.get("$result", MemRef))
        buffer.is_external = op.name == "aie.external_buffer"
        if not buffer.is_external:
            buffer.owner = self.owner(op, op.need("tile"))
            buffer.address = op.optional("address")
        return buffer

    def new_buffer(self, op: Op, kind: MemRef) -> BufferDecl:
        """Gives a buffer that is on no tile so far."""
        buffer = BufferDecl(name_of(op), op.loc, kind)
        if op.fields.get("initial_value") not in (None, "uninitialized", True):
            buffer.read_initial = partial(_initial_bytes, self.scanner, op, kind)
        return buffer

    def words(self, user: Op, name: str) -> tuple[int, ...]:
        """Gives the content of a global of 32-bit integers."""
        if name not in self._words:
            op = self.symbol(user, name, ("memref.global",), "memref.global")
            kind, content = op.get("type", MemRef), op.fields.get("initial_value")
            count = kind.elements
            if kind.element not in ("i32", "ui32", "si32") or type(content) is not Dense:
                message = f"@{name} must hold 32-bit integers and have a dense<...> value"
                raise user.error(Code.BAD_BUFFER, message, declared=op.loc)
            if not count or count > limits.BLOCK_WORDS:
                message = f"a block write takes 1 to {limits.BLOCK_WORDS} words, not {kind}"
                raise user.error(Code.TOO_LARGE if count else Code.BAD_BUFFER, message)
            self._words[name] = tuple(words_of(dense_bytes(self.scanner, content, kind)))
        return self._words[name]


def _initial_count(lock: Op) -> int:
    lock.reject_misspellings(keys("init lockID"))
    return lock.integer("init", 0, hw.MAX_LOCK_VALUE, 0)


def _initial_bytes(s: Scanner, op: Op, kind: MemRef) -> bytes:
    if type(content := op.fields["initial_value"]) is not Dense:
        raise op.error(Code.BAD_BUFFER, "the model reads initial values as dense<...> only")
    return dense_bytes(s, content, kind)


def name_of(op: Op) -> str:
    if "sym_name" in op.fields:
        return f"@{op.fields['sym_name']}"
    return f"%{op.results[0]}" if op.results else f"this {op.name}"


def _enter(table: dict[str, Op], name: str, op: Op, sigil: str) -> None:
    if name in table:
        note = (table[name].loc, "the first is here")
        raise error_at(Code.REDEFINED_NAME, op.loc, f"{sigil}{name} is defined twice", notes=[note])
    table[name] = op
