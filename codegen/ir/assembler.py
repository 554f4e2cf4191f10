"""Assembles the instructions of one core, for any front end.

A value lives in 64-bit slots. runtime_c/model/npu_model.h gives the meaning of each instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from codegen.devices.tiles import MAX_LOCK_VALUE
from codegen.diag import Code, CodegenError, Diagnostic, Loc, error_at
from codegen.ir.configuration import (
    MOST_REPEATS,
    Core,
    CorePorts,
    CoreStream,
    FifoPool,
    FifoPort,
    FifoUse,
    Instruction,
    KernelCall,
    Memory,
    ScalarSlot,
    Touch,
    ViewSlots,
)
from codegen.ir.design import Lock, Tile
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, LockDecl
from codegen.support import limits


class VectorSlots(NamedTuple):
    """A vector of one dimension has a slot for each lane."""

    element: str
    lanes: tuple[int, ...]


Slots = ScalarSlot | ViewSlots | VectorSlots


class Label:
    def __init__(self) -> None:
        self.position = 0


class _Cursor(NamedTuple):
    """These slots say where a core stands at one port of a fifo."""

    head: int
    """It holds the index of the oldest buffer that the core has not released."""
    held: int
    buffers: int
    """The numbers of the pool's buffers stand in a row of slots from here on."""


class CoreAssembler:
    def __init__(
        self, memory_of: Callable[[BufferDecl], Memory], ports: CorePorts, loc: Loc
    ) -> None:
        self.loc = loc
        """The next instructions and errors belong to this place."""
        self.slots: list[int | Memory] = []
        self.refusals: list[Diagnostic] = []
        self._memory_of = memory_of
        self._ports = ports
        self._cursors: dict[tuple[str, FifoPort], _Cursor] = {}
        self._fifo_uses: dict[int, FifoUse] = {}
        self._checks: dict[int, tuple[Code, str]] = {}
        self._code: list[Instruction] = []
        self._calls: list[KernelCall] = []
        self._jumps: list[tuple[int, Label]] = []
        self._constants: dict[int | Memory, int] = {}
        self._fixed: set[int] = set()
        self.zero = self.constant(0)

    def error(self, code: Code, message: str, help: str = "") -> CodegenError:
        return error_at(code, self.loc, message, help)

    def finish(self, tile: Tile, loc: Loc) -> Core:
        self.emit("END")
        for at, label in self._jumps:
            self._code[at] = self._code[at]._replace(c=label.position)
        parts = self._fifo_uses, self._checks, tuple(self.refusals)
        return Core(tile, self._code, self.slots, self._calls, loc, *parts)

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """If the block raises an error, the instructions that it has assembled are dropped."""
        length, jumps = len(self._code), len(self._jumps)
        try:
            yield
        except CodegenError:
            del self._code[length:], self._jumps[jumps:]
            raise

    # Slots.

    def constant(self, value: int | Memory) -> int:
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
            raise self.error(Code.FIELD_RANGE, f"{value} does not fit 64 bits")
        if value not in self._constants:
            self._constants[value] = len(self.slots)
            self._fixed.add(len(self.slots))
            self.slots.append(value)
        return self._constants[value]

    def known(self, slot: int) -> int | None:
        value = self.slots[slot]
        return value if slot in self._fixed and isinstance(value, int) else None

    def variable(self) -> int:
        self.slots.append(0)
        return len(self.slots) - 1

    def like(self, value: Slots) -> Slots:
        """Gives new slots, to which any value of the same type can be assigned."""
        if isinstance(value, ScalarSlot):
            return ScalarSlot(value.type, self.variable())
        if isinstance(value, VectorSlots):
            return VectorSlots(value.element, tuple(self.variable() for _ in value.lanes))
        sizes, strides = (tuple(self.variable() for _ in value.sizes) for _ in range(2))
        return ViewSlots(value.element, self.variable(), self.variable(), sizes, strides)

    def pairs(self, first: Slots, second: Slots) -> list[tuple[int, int]]:
        """Pairs up the slots of two values of one type."""
        (kind, ours), (other_kind, theirs) = _parts(first), _parts(second)
        if type(first) is not type(second) or kind != other_kind or len(ours) != len(theirs):
            raise self.error(Code.TYPE_MISMATCH, "the types that are passed on here differ")
        return list(zip(ours, theirs, strict=True))

    def assign(self, targets: Sequence[Slots], sources: Sequence[Slots]) -> None:
        """Assigns all targets at once, so that none is overwritten before it is read."""
        if len(targets) != len(sources):
            message = f"this passes {len(sources)} values, and {len(targets)} are needed"
            raise self.error(Code.TYPE_MISMATCH, message)
        pairs = (pair for both in zip(targets, sources, strict=True) for pair in self.pairs(*both))
        moves = {to: source for to, source in pairs if to != source and to not in self._fixed}
        early = {s: self.compute("MOVE", 64, s) for s in moves.values() if s in moves}
        for to, source in moves.items():
            self.emit("MOVE", 64, to, early.get(source, source))

    # Instructions.

    def emit(
        self, name: str, bits: int = 64, to: int = 0, a: int = 0, b: int = 0, c: int = 0
    ) -> None:
        if len(self._code) == limits.CORE_INSTRUCTIONS:
            message = f"inlined, the core has more than {limits.CORE_INSTRUCTIONS:,} instructions"
            raise self.error(Code.TOO_LARGE, message)
        self._code.append(Instruction(name, bits, to, a, b, c, self.loc))

    def compute(self, name: str, bits: int, a: int, b: int = 0, c: int = 0) -> int:
        result = self.variable()
        self.emit(name, bits, result, a, b, c)
        return result

    def multiply_add(self, a: int, b: int, addend: int) -> int:
        x, y, z = self.known(a), self.known(b), self.known(addend)
        if x is not None and y is not None and z is not None:
            return self.constant(x * y + z)
        return addend if 0 in (x, y) else self.compute("MULADD", 64, a, b, addend)

    def pick(self, index: int, values: Sequence[int | Memory]) -> int:
        """Gives the one of these constants that the slot says, modulo their number."""
        self.slots += values
        return self.compute("PICK", 64, index, len(self.slots) - len(values), len(values))

    def call(
        self,
        name: str,
        arguments: Sequence[ScalarSlot | ViewSlots],
        results: Sequence[ScalarSlot],
        source: Callable[..., object] | str | None = None,
    ) -> None:
        """Calls the kernel of that name, which assigns the results."""
        for argument in arguments:
            if isinstance(argument, ViewSlots):
                self.touch(argument, Touch.EITHER | Touch.ARGUMENT)
        self.emit("CALL", c=len(self._calls))
        self._calls.append(KernelCall(name, tuple(arguments), tuple(results), self.loc, source))

    def require(self, holds: int, code: Code, rule: str) -> None:
        """The core fails, and the rule is reported, unless that slot is true."""
        self._checks[len(self._code)] = code, rule
        self.emit("ASSERT", a=holds)

    def use_lock(self, name: str, declared: LockDecl, value: int) -> None:
        """`name` is ACQUIRE, ACQUIRE_AT_LEAST or RELEASE, and `value` is a slot."""
        self.lock_op(name, declared.lock(self.loc, for_model=True), value)

    def lock_op(self, name: str, lock: Lock, value: int) -> None:
        self.emit(name, a=value, b=lock.tile.address + lock.id)

    # Control flow.

    def jump(self, label: Label, name: str = "JUMP", condition: int = 0) -> None:
        self._jumps.append((len(self._code), label))
        self.emit(name, a=condition)

    def place(self, label: Label) -> Label:
        label.position = len(self._code)
        return label

    @contextmanager
    def loop(
        self, lower: int, upper: int, step: int, bits: int = 64, is_signed: bool = True
    ) -> Iterator[int]:
        """Repeats what is assembled inside, and gives the counter. The step must be positive."""
        counter, less, end = self.compute("MOVE", 64, lower), "LTS" if is_signed else "LTU", Label()
        if (self.known(step) or 0) <= 0:
            self.emit("ASSERT", a=self.compute(less, 1, self.zero, step))
        self.jump(end, "JUMP_UNLESS", self.compute(less, 1, lower, upper))
        head = self.place(Label())
        yield counter
        # The distance to the bound is compared, since a last step could overflow.
        goes_on = self.compute("LTU", 1, step, self.compute("SUB", bits, upper, counter))
        self.emit("ADD", bits, counter, counter, step)
        self.jump(head, "JUMP_IF", goes_on)
        self.place(end)

    # Buffers.

    def element_bytes(self, element: str) -> int:
        bits = MemRef((), element).element_bits or 0
        if bits != 1 and (not bits or bits % 8):
            raise self.error(Code.NOT_MODELLED, f"a core cannot address elements of {element}")
        return (bits + 7) // 8

    def dense(self, element: str, memory: int, offset: int, sizes: Sequence[int]) -> ViewSlots:
        strides = [self.constant(self.element_bytes(element))]
        for size in reversed(sizes[1:]):
            strides.insert(0, self.multiply_add(strides[0], size, self.zero))
        return ViewSlots(element, memory, offset, tuple(sizes), tuple(strides[: len(sizes)]))

    def whole(self, buffer: BufferDecl) -> ViewSlots:
        memory = self._memory_of(buffer)
        sizes = [self.constant(size) for size in memory.shape]
        return self.dense(memory.element, self.constant(memory), self.zero, sizes)

    def offset(self, view: ViewSlots, indices: Sequence[int]) -> int:
        """Gives the byte offset of an element, for LOAD and STORE."""
        if len(indices) != len(view.strides):
            message = f"{len(indices)} indices are given, for {len(view.strides)} dimensions"
            raise self.error(Code.TYPE_MISMATCH, message)
        offset = view.offset
        for index, stride in zip(indices, view.strides, strict=True):
            offset = self.multiply_add(index, stride, offset)
        return offset

    def touch(self, view: ViewSlots, how: Touch) -> None:
        """Says that code which the model does not see reaches the view's elements."""
        bits = MemRef((), view.element).element_bits
        dimensions = list(zip(view.sizes, view.strides, strict=True))
        if not bits or len(dimensions) > MOST_REPEATS:
            self.emit("TOUCH", a=view.memory, c=how | Touch.ANYWHERE)
            return
        size = (bits + 7) // 8
        while dimensions and self.known(dimensions[-1][1]) == size:
            if (count := self.known(dimensions[-1][0])) is None:
                break
            size *= count
            dimensions.pop()
        for count, stride in reversed(dimensions):
            self.emit("REPEAT", a=count, b=stride)
        self.emit("TOUCH", 64, self.constant(size), view.memory, view.offset, how)

    # Streams and cascades.

    def put(self, stream: CoreStream, words: Sequence[int]) -> None:
        """Sends the low 32 bits of each slot. A cascade takes whole values only."""
        row = [self.compute("MOVE", 32, word) for word in words]
        for first in row[:: stream.words]:
            self.emit("PUT", a=first, c=stream)

    def get(self, stream: CoreStream, count: int) -> list[int]:
        """Gives a slot for each of that many words."""
        row = [self.variable() for _ in range(count)]
        for first in row[:: stream.words]:
            self.emit("GET", a=first, c=stream)
        return row

    # Fifos.

    def pool(self, fifo: str, port: FifoPort) -> FifoPool:
        if (fifo, port) not in self._ports:
            role = "the producer" if port is FifoPort.PRODUCE else "a consumer"
            message = f"this core is not {role} of @{fifo}, or has only a stream port there"
            help = "a core reaches the objects of the ends on its own tile that are in no link"
            raise self.error(Code.BAD_CHANNEL, message, help)
        return self._ports[fifo, port]

    def _cursor(self, fifo: str, port: FifoPort) -> _Cursor:
        if (fifo, port) not in self._cursors:
            self._cursors[fifo, port] = _Cursor(self.variable(), self.variable(), len(self.slots))
            self.slots += self.pool(fifo, port).buffers
        return self._cursors[fifo, port]

    def acquire(self, fifo: str, port: FifoPort, objects: int) -> list[ViewSlots]:
        self.wait_for(fifo, port, objects)
        return [self.held_object(fifo, port, index) for index in range(objects)]

    def wait_for(self, fifo: str, port: FifoPort, objects: int) -> None:
        """Takes, in one step, what the core lacks to hold that many objects."""
        pool, held = self.pool(fifo, port), self._cursor(fifo, port).held
        lock = pool.segments[0].free if port is FifoPort.PRODUCE else pool.segments[0].full
        if lock is None and objects > pool.depth:
            message = f"this acquires {objects} objects of @{fifo}, which has {pool.depth} buffers"
            raise self.error(Code.OUT_OF_BOUNDS, message, "give the fifo a greater depth")
        wanted, enough = self.constant(objects), Label()
        self.jump(enough, "JUMP_UNLESS", self.compute("LTS", 1, held, wanted))
        if lock is not None:
            units = self.compute("SUB", 64, wanted, held)
            if objects * pool.scale > MAX_LOCK_VALUE:  # No lock holds that much, so it waits.
                units = self.constant(MAX_LOCK_VALUE + 1)
            elif pool.scale > 1:
                units = self.compute("MUL", 64, units, self.constant(pool.scale))
            self._fifo_uses[len(self._code)] = FifoUse(fifo, port, pool, False, objects, held)
            self.lock_op("ACQUIRE_AT_LEAST", lock, units)
        self.emit("MOVE", 64, held, wanted)
        self.place(enough)

    def held_object(self, fifo: str, port: FifoPort, index: int) -> ViewSlots:
        """The oldest is at index 0. The view stays with its buffer after a release."""
        pool, cursor = self.pool(fifo, port), self._cursor(fifo, port)
        place = self.compute("ADD", 64, cursor.head, self.constant(index)) if index else cursor.head
        memory = self.compute("PICK", 64, place, cursor.buffers, pool.depth)
        sizes = [self.constant(size) for size in pool.buffers[0].shape]
        return self.dense(pool.buffers[0].element, memory, self.zero, sizes)

    def release(self, fifo: str, port: FifoPort, objects: int) -> None:
        """Hands on the oldest objects. The core fails if it does not hold that many."""
        pool, (head, held, _) = self.pool(fifo, port), self._cursor(fifo, port)
        lock = pool.segments[0].full if port is FifoPort.PRODUCE else pool.segments[0].free
        given = self.constant(objects)
        holds_them = self.compute("LES", 1, given, held)
        self._fifo_uses[len(self._code)] = FifoUse(fifo, port, pool, True, objects, held)
        self.emit("ASSERT", a=holds_them)
        self.emit("SUB", 64, held, held, given)
        self.emit("REMU", 64, head, self.compute("ADD", 64, head, given), self.constant(pool.depth))
        if lock is not None and objects:
            self.lock_op("RELEASE", lock, self.constant(objects * pool.scale))


def _parts(value: Slots) -> tuple[str, Sequence[int]]:
    if isinstance(value, ScalarSlot):
        return value.type, [value.slot]
    if isinstance(value, VectorSlots):
        return value.element, value.lanes
    return value.element, value.slots
