"""Assembles the instructions of one core: its slots, its labels and its named values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from codegen.diag import Code
from codegen.frontend.mlir.attributes import Ref, Type
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.literals import FLOAT_BITS, bit_pattern
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import integer_bits
from codegen.ir.configuration import Instruction, Memory, ScalarSlot, ViewSlots
from codegen.ir.declarations import BufferDecl
from codegen.ir.memref import MemRef
from codegen.support import limits

Slots = ScalarSlot | ViewSlots

_BF16 = 17
"""The model calls this format NPU_BF16."""


def bits_of(op: Op, kind: Type) -> int:
    return FLOAT_BITS[kind] if type(kind) is str and kind in FLOAT_BITS else integer_bits(op, kind)


def format_of(op: Op, kind: Type) -> int:
    """Gives what an instruction's `bits` holds for arithmetic on this type."""
    return _BF16 if kind == "bf16" else bits_of(op, kind)


class Label:
    def __init__(self) -> None:
        self.position = 0


class Assembler:
    def __init__(
        self, device: DeviceReader, memory_of: Callable[[BufferDecl], Memory], op: Op
    ) -> None:
        self.device = device
        self._memory_of = memory_of
        self.op = op
        """This op is being translated."""
        self.slots: list[int | Memory] = []
        self.names: dict[str, Slots] = {}
        self.globals: dict[Op, BufferDecl] = {}
        """Each core is a program of its own, with its own copy of each global."""
        self._code: list[Instruction] = []
        self._jumps: list[tuple[int, Label]] = []
        self._constants: dict[int | Memory, int] = {}
        self._fixed: set[int] = set()
        self.zero = self.constant(0)

    # Slots.

    def constant(self, value: int | Memory) -> int:
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
            raise self.op.error(Code.FIELD_RANGE, f"{value} does not fit 64 bits")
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

    def literal(self, op: Op) -> ScalarSlot:
        kind = op.need("$result")
        bits = bits_of(op, kind)
        pattern = bit_pattern(op.need("value"), kind, bits)
        if pattern is None:
            raise op.error(Code.FIELD_RANGE, f"the value does not fit {kind}")
        return ScalarSlot(kind, self.constant(pattern - (pattern >> bits - 1 << bits)))

    def element_bytes(self, element: str) -> int:
        bits = MemRef((), element).element_bits or 0
        if bits != 1 and (not bits or bits % 8):
            raise self.op.error(Code.NOT_MODELLED, f"a core cannot address elements of {element}")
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

    def fresh(self, kind: Type) -> Slots:
        """Gives slots for a value that is assigned on several paths. Its type fixes some."""
        if not isinstance(kind, MemRef):
            bits_of(self.op, kind)
            return ScalarSlot(kind, self.variable())
        if kind.shape is None:
            raise self.op.error(Code.NOT_MODELLED, f"the model needs the rank of {kind}")
        sizes = tuple(self.variable() if n is None else self.constant(n) for n in kind.shape)
        if kind.strides is None and None not in kind.shape:
            return self.dense(kind.element, self.variable(), self.variable(), sizes)
        strides = tuple(self.variable() for _ in sizes)
        return ViewSlots(kind.element, self.variable(), self.variable(), sizes, strides)

    # Names.

    def define(self, *values: Slots) -> None:
        op = self.op
        if op.results and len(op.results) != len(values):
            message = f"{op.name} gives {len(values)} results here, not {len(op.results)}"
            raise op.error(Code.SYNTAX, message)
        self.names.update(zip(op.results, values, strict=False))

    def value(self, name: object) -> Slots:
        if type(name) is int:
            return ScalarSlot("index", self.constant(name))
        if type(name) is Ref and (found := self.names.get(name.removesuffix("#0"))):
            return found
        kinds, what = ("arith.constant", "aie.buffer"), "a value that a core can use"
        declared = self.device.declaration(self.op, name, kinds, what)
        if declared.name == "arith.constant":
            return self.literal(declared)
        return self.whole(self.device.part(declared, BufferDecl))

    def values(self, key: str) -> list[Slots]:
        return [self.value(name) for name in self.op.get(key, list, [])]

    def scalar(self, name: object) -> ScalarSlot:
        value = self.value(name)
        if not isinstance(value, ScalarSlot):
            raise self.op.error(Code.TYPE_MISMATCH, f"%{name} is a buffer, not a number")
        return value

    def slot(self, key: str) -> int:
        return self.scalar(self.op.need(key)).slot

    def slot_list(self, key: str) -> list[int]:
        return [self.scalar(name).slot for name in self.op.get(key, list, [])]

    def view(self, key: str = "source") -> ViewSlots:
        name = self.op.need(key)
        value = self.value(name)
        if not isinstance(value, ViewSlots):
            raise self.op.error(Code.TYPE_MISMATCH, f"%{name} is a number, not a buffer")
        return value

    # Instructions.

    def emit(
        self, name: str, bits: int = 64, to: int = 0, a: int = 0, b: int = 0, c: int = 0
    ) -> None:
        if len(self._code) == limits.CORE_INSTRUCTIONS:
            message = f"inlined, the core has more than {limits.CORE_INSTRUCTIONS:,} instructions"
            raise self.op.error(Code.TOO_LARGE, message)
        self._code.append(Instruction(name, bits, to, a, b, c, self.op.loc))

    def compute(self, name: str, bits: int, a: int, b: int = 0, c: int = 0) -> int:
        result = self.variable()
        self.emit(name, bits, result, a, b, c)
        return result

    def multiply_add(self, a: int, b: int, addend: int) -> int:
        x, y, z = self.known(a), self.known(b), self.known(addend)
        if x is not None and y is not None and z is not None:
            return self.constant(x * y + z)
        return addend if 0 in (x, y) else self.compute("MULADD", 64, a, b, addend)

    def pairs(self, first: Slots, second: Slots) -> list[tuple[int, int]]:
        """Pairs up the slots of two values of one type."""
        if isinstance(first, ScalarSlot) and isinstance(second, ScalarSlot):
            if first.type == second.type:
                return [(first.slot, second.slot)]
        elif isinstance(first, ViewSlots) and isinstance(second, ViewSlots):
            ours, theirs = (
                [view.memory, view.offset, *view.sizes, *view.strides] for view in (first, second)
            )
            if len(ours) == len(theirs) and first.element == second.element:
                return list(zip(ours, theirs, strict=True))
        raise self.op.error(Code.TYPE_MISMATCH, f"the types that {self.op.name} passes on differ")

    def assign(self, targets: Sequence[Slots], sources: Sequence[Slots]) -> None:
        """Assigns all targets at once, so that none is overwritten before it is read."""
        if len(targets) != len(sources):
            message = f"{self.op.name} passes {len(sources)} values, and {len(targets)} are needed"
            raise self.op.error(Code.TYPE_MISMATCH, message)
        pairs = (pair for both in zip(targets, sources, strict=True) for pair in self.pairs(*both))
        moves = {to: source for to, source in pairs if to != source and to not in self._fixed}
        early = {s: self.compute("MOVE", 64, s) for s in moves.values() if s in moves}
        for to, source in moves.items():
            self.emit("MOVE", 64, to, early.get(source, source))

    def jump(self, label: Label, name: str = "JUMP", condition: int = 0) -> None:
        self._jumps.append((len(self._code), label))
        self.emit(name, a=condition)

    def place(self, label: Label) -> Label:
        label.position = len(self._code)
        return label

    def finish(self) -> list[Instruction]:
        self.emit("END")
        for at, label in self._jumps:
            self._code[at] = self._code[at]._replace(c=label.position)
        return self._code
