"""Assembles a core from MLIR: the types of its values, and their names."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from codegen.diag import Code
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.attributes import Dense, Ref, Type
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.literals import FLOAT_BITS, bit_pattern, dense_bytes
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import integer_bits
from codegen.ir.assembler import CoreAssembler, Slots, VectorSlots
from codegen.ir.configuration import CorePorts, Memory, ScalarSlot, ViewSlots
from codegen.ir.memref import MemRef, Vector, vector_of
from codegen.ir.resources import BufferDecl
from codegen.support import limits

UNKNOWN = "?"
"""This is the type of a value that the model cannot compute, or cannot even hold."""
_BF16 = 17
"""The model calls this format NPU_BF16."""
_NOUNS = {ScalarSlot: "a number", VectorSlots: "a vector", ViewSlots: "a buffer"}


def _is_vector(kind: Type) -> bool:
    return isinstance(kind, str) and kind.startswith("vector<")


def can_hold(kind: Type) -> bool:
    """Tells whether the model has slots for values of this type, or refuses it outright."""
    if _is_vector(kind):
        return vector_of(kind) is not None
    return not str(kind).startswith(("!", "tensor<", "complex<"))


def is_unknown(value: Slots) -> bool:
    return isinstance(value, ScalarSlot) and value.type == UNKNOWN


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
        self.addresses: dict[int, tuple[ViewSlots, ...]] = {}
        """The unknown value in each of these slots may lead into these buffers."""

    @property
    def op(self) -> Op:
        """This op is being translated."""
        return self._op

    @op.setter
    def op(self, op: Op) -> None:
        self._op, self.loc = op, op.loc

    # Types.

    def vector_type(self, kind: Type) -> Vector:
        vector = vector_of(kind)
        if vector is None and not _is_vector(kind):
            raise self.error(Code.TYPE_MISMATCH, f"{self.op.name} needs a vector, not {kind}")
        if vector is None:
            message = f"the model has only vectors of one dimension and fixed length, not {kind}"
            help = "move this into a function that is only declared, and bind that as a kernel"
            raise self.error(Code.NOT_MODELLED, message, help)
        if vector.length > limits.VECTOR_LANES:
            raise self.error(Code.TOO_LARGE, f"{kind} has more than {limits.VECTOR_LANES} lanes")
        bits_of(self.op, vector.element)
        return vector

    def element_of(self, kind: Type) -> str:
        """Gives the type of a vector's lanes, or the type of a number itself."""
        if _is_vector(kind):
            return self.vector_type(kind).element
        bits_of(self.op, kind)
        return str(kind)

    # Slots.

    def literal(self, op: Op) -> ScalarSlot | VectorSlots:
        kind = op.need("$result")
        if _is_vector(kind):
            return self._dense_vector(op, self.vector_type(kind))
        bits = bits_of(op, kind)
        pattern = bit_pattern(op.need("value"), kind, bits)
        if pattern is None:
            raise op.error(Code.FIELD_RANGE, f"the value does not fit {kind}")
        return ScalarSlot(kind, self._signed(pattern, bits))

    def _signed(self, pattern: int, bits: int) -> int:
        return self.constant(pattern % (1 << bits) - ((pattern >> bits - 1 & 1) << bits))

    def _dense_vector(self, op: Op, kind: Vector) -> VectorSlots:
        shape, bits = MemRef((kind.length,), kind.element), bits_of(op, kind.element)
        data = dense_bytes(self.device.scanner, op.get("value", Dense), shape)
        width = len(data) // kind.length
        lanes = (int.from_bytes(data[k : k + width], "little") for k in range(0, len(data), width))
        return VectorSlots(kind.element, tuple(self._signed(lane, bits) for lane in lanes))

    def poison(self, op: Op) -> ScalarSlot | VectorSlots:
        """Any value would do. All its bits are set, so that a float shows as NaN if it is used."""
        kind, slot = op.need("$result"), self.constant(-1)
        if _is_vector(kind):
            length, element = self.vector_type(kind)
            return VectorSlots(element, (slot,) * length)
        return ScalarSlot(self.element_of(kind), slot)

    def fresh(self, kind: Type) -> Slots:
        """Gives slots for a value that is assigned on several paths. Its type fixes some."""
        if not can_hold(kind):
            return ScalarSlot(UNKNOWN, self.variable())
        if _is_vector(kind):
            length, element = self.vector_type(kind)
            return VectorSlots(element, tuple(self.variable() for _ in range(length)))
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

    def assign(self, targets: Sequence[Slots], sources: Sequence[Slots]) -> None:
        if len(targets) == len(sources):
            sources = [self._passed(*pair) for pair in zip(targets, sources, strict=True)]
        super().assign(targets, sources)

    def _passed(self, target: Slots, source: Slots) -> Slots:
        """An unknown value takes any type, but the model must not lose track of a buffer."""
        if not is_unknown(source):
            return source
        assert isinstance(source, ScalarSlot)
        if isinstance(target, ViewSlots) or self.addresses.get(source.slot):
            message = f"the model cannot tell which buffer {self.op.name} passes on"
            raise self.error(Code.NOT_MODELLED, message, "pass on the whole buffer and an index")
        if isinstance(target, VectorSlots):
            return target._replace(lanes=(source.slot,) * len(target.lanes))
        return target._replace(slot=source.slot)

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
        kinds, what = ("arith.constant", "ub.poison", "aie.buffer"), "a value that a core can use"
        declared = self.device.declaration(self.op, name, kinds, what)
        if declared.name != "aie.buffer" and not can_hold(declared.fields.get("$result", "")):
            return ScalarSlot(UNKNOWN, self.compute("UNKNOWN", 64, 0))
        if declared.name == "arith.constant":
            return self.literal(declared)
        if declared.name == "ub.poison":
            return self.poison(self.device.in_full(declared, core_syntax.SYNTAX))
        return self.whole(self.device.part(declared, BufferDecl))

    def values(self, key: str) -> list[Slots]:
        return [self.value(name) for name in self.op.get(key, list, [])]

    def scalar(self, name: object) -> ScalarSlot:
        value = self.value(name)
        if not isinstance(value, ScalarSlot):
            raise self.op.error(
                Code.TYPE_MISMATCH, f"%{name} is {_NOUNS[type(value)]}, not a number"
            )
        return value

    def vector(self, name: object) -> VectorSlots:
        value = self.value(name)
        if not isinstance(value, VectorSlots):
            raise self.op.error(
                Code.TYPE_MISMATCH, f"%{name} is {_NOUNS[type(value)]}, not a vector"
            )
        return value

    def lanes(self, name: object, kind: Vector) -> tuple[int, ...]:
        element, lanes = self.vector(name)
        if (found := Vector(len(lanes), element)) != kind:
            raise self.op.error(Code.TYPE_MISMATCH, f"%{name} is {found}, not {kind}")
        return lanes

    def slot(self, key: str) -> int:
        return self.scalar(self.op.need(key)).slot

    def slot_list(self, key: str) -> list[int]:
        return [self.scalar(name).slot for name in self.op.get(key, list, [])]

    def view(self, key: str = "source") -> ViewSlots:
        return self.buffer(self.op.need(key))

    def buffer(self, name: object) -> ViewSlots:
        value = self.value(name)
        if not isinstance(value, ViewSlots):
            raise self.op.error(
                Code.TYPE_MISMATCH, f"%{name} is {_NOUNS[type(value)]}, not a buffer"
            )
        return value


Translator = Callable[[Assembler, Op], None]
