"""Assembles the instructions of one core, for any front end.

A value lives in 64-bit slots. runtime_c/model/npu_model.h gives the meaning of each instruction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir.configuration import Core, Instruction, KernelCall, Memory, ScalarSlot, ViewSlots
from codegen.ir.declarations import BufferDecl, LockDecl
from codegen.ir.design import Tile
from codegen.ir.memref import MemRef
from codegen.support import limits


class VectorSlots(NamedTuple):
    """A vector of one dimension has a slot for each lane."""

    element: str
    lanes: tuple[int, ...]


Slots = ScalarSlot | ViewSlots | VectorSlots


class Label:
    def __init__(self) -> None:
        self.position = 0


class CoreAssembler:
    def __init__(self, memory_of: Callable[[BufferDecl], Memory], loc: Loc) -> None:
        self.loc = loc
        """The next instructions and errors belong to this place."""
        self.slots: list[int | Memory] = []
        self._memory_of = memory_of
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
        return Core(tile, self._code, self.slots, self._calls, loc)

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

    def call(
        self, name: str, arguments: Sequence[ScalarSlot | ViewSlots], results: Sequence[ScalarSlot]
    ) -> None:
        """Calls the kernel of that name, which assigns the results."""
        self.emit("CALL", c=len(self._calls))
        self._calls.append(KernelCall(name, tuple(arguments), tuple(results), self.loc))

    def use_lock(self, name: str, declared: LockDecl, value: int) -> None:
        """`name` is ACQUIRE, ACQUIRE_AT_LEAST or RELEASE, and `value` is a slot."""
        lock = declared.lock(self.loc, for_model=True)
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
        self.jump(end, "JUMP_UNLESS", self.compute(less, 1, counter, upper))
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


def _parts(value: Slots) -> tuple[str, Sequence[int]]:
    if isinstance(value, ScalarSlot):
        return value.type, [value.slot]
    if isinstance(value, VectorSlots):
        return value.element, value.lanes
    return value.element, [value.memory, value.offset, *value.sizes, *value.strides]
