"""Assembles a core from MLIR: the types of its values, and their names."""

from __future__ import annotations

from collections.abc import Callable

from codegen.diag import Code
from codegen.frontend.mlir.attributes import Ref, Type
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.literals import FLOAT_BITS, bit_pattern
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import integer_bits
from codegen.ir.assembler import CoreAssembler, Slots
from codegen.ir.configuration import CorePorts, Memory, ScalarSlot, ViewSlots
from codegen.ir.declarations import BufferDecl
from codegen.ir.memref import MemRef

_BF16 = 17
"""The model calls this format NPU_BF16."""


def bits_of(op: Op, kind: Type) -> int:
    return FLOAT_BITS[kind] if type(kind) is str and kind in FLOAT_BITS else integer_bits(op, kind)


def format_of(op: Op, kind: Type) -> int:
    """Gives what an instruction's `bits` holds for arithmetic on this type."""
    return _BF16 if kind == "bf16" else bits_of(op, kind)


class Assembler(CoreAssembler):
    def __init__(
        self,
        device: DeviceReader,
        memory_of: Callable[[BufferDecl], Memory],
        ports: CorePorts,
        op: Op,
    ) -> None:
        super().__init__(memory_of, ports, op.loc)
        self.device = device
        self._op = op
        self.names: dict[str, Slots] = {}
        self.globals: dict[Op, BufferDecl] = {}
        """Each core is a program of its own, with its own copy of each global."""

    @property
    def op(self) -> Op:
        """This op is being translated."""
        return self._op

    @op.setter
    def op(self, op: Op) -> None:
        self._op, self.loc = op, op.loc

    # Slots.

    def literal(self, op: Op) -> ScalarSlot:
        kind = op.need("$result")
        bits = bits_of(op, kind)
        pattern = bit_pattern(op.need("value"), kind, bits)
        if pattern is None:
            raise op.error(Code.FIELD_RANGE, f"the value does not fit {kind}")
        return ScalarSlot(kind, self.constant(pattern - (pattern >> bits - 1 << bits)))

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
