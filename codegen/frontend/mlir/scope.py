"""The SSA names that the ops of a sequence can see."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Report, counted
from codegen.frontend.mlir.attributes import Ref, Type
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op, suggestion
from codegen.frontend.mlir.syntax import SYNTAX
from codegen.ir import arith
from codegen.ir import sequence as ir
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl
from codegen.ir.sequence import Operand, Value, View

_INTEGER_TYPE = re.compile(r"[su]?i([1-9]\d?)").fullmatch


class Scalar(NamedTuple):
    operand: Operand
    type: Type


class Memory(NamedTuple):
    view: View
    type: MemRef


class Global(NamedTuple):
    name: str


Binding = Scalar | Memory | Global | None
"""None stands for the result of an op that was refused."""


@lru_cache(256)
def _bits(kind: Type) -> int | None:
    found = _INTEGER_TYPE(kind) if type(kind) is str else None
    return 64 if kind == "index" else int(found[1]) if found and int(found[1]) <= 64 else None


def integer_bits(op: Op, kind: Type) -> int:
    bits = _bits(kind)
    if bits is None:
        rule = "a sequence computes with integers of 1 to 64 bits"
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} works on {kind} here; {rule}")
    return bits


def element_bits(op: Op, kind: MemRef) -> int:
    bits = kind.element_bits
    if bits is None:
        raise op.error(Code.TYPE_MISMATCH, f"the width of the elements of {kind} is not known")
    return bits


def _is_same_type(stated: Type, actual: MemRef) -> bool:
    """The layouts may differ."""
    return isinstance(stated, MemRef) and stated._replace(strides=actual.strides) == actual


def constant(op: Op) -> Scalar:
    kind = op.need("$result")
    bits = integer_bits(op, kind)
    value = op.need("value")
    if not isinstance(value, int):
        raise op.error(Code.BAD_ATTRIBUTE, f"the value of a constant of {kind} must be an integer")
    if not -(1 << bits - 1) <= value < 1 << bits:
        raise op.error(Code.FIELD_RANGE, f"{value} does not fit {kind}")
    wrapped = arith.wrap(int(value), bits)
    assert isinstance(wrapped, int)
    return Scalar(wrapped, kind)


class Scope:
    """The readers of single ops share this: the names, the device and the block being filled."""

    def __init__(self, device: DeviceReader, report: Report) -> None:
        self.device = device
        self.declarations = device.declarations
        self.report = report
        self.target = device
        """The enclosing `aiex.configure` loads this device."""
        self.ops: list[ir.Op] = []
        self.names: dict[str, Binding] = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Drops the names that are bound inside it, at its end."""
        mark = len(self.names)
        try:
            yield
        finally:
            while len(self.names) > mark:
                self.names.popitem()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Hides the sequence's names, for a body that is written elsewhere in the device."""
        names, self.names = self.names, {}
        try:
            yield
        finally:
            self.names = names

    def bind(self, op: Op, name: str, binding: Binding) -> None:
        if name in self.names:
            raise op.error(Code.REDEFINED_NAME, f"%{name} is defined twice")
        self.names[name] = binding

    def define(self, op: Op, *bindings: Binding) -> None:
        """Binds the results of an op. MLIR lets an op leave them all unnamed."""
        if op.results and len(op.results) != len(bindings):
            given = counted(len(bindings), "result")
            raise op.error(Code.SYNTAX, f"{op.name} gives {given} here, not {len(op.results)}")
        for name, binding in zip(op.results, bindings, strict=False):
            self.bind(op, name, binding)

    def new_value(self, op: Op, kind: Type, position: int = 0) -> Value:
        name = op.results[position] if position < len(op.results) else "unnamed"
        return Value(name, integer_bits(op, kind))

    def lookup(self, op: Op, name: object) -> Scalar | Memory | Global:
        if type(name) is not Ref:
            raise op.error(Code.SYNTAX, f"{op.name} needs an SSA value in place of {name}")
        key = name if name in self.names else name.removesuffix("#0")
        if key not in self.names:
            return self._outer(op, name)
        binding = self.names[key]
        if binding is None:
            raise CodegenError(())  # Its definition has been reported.
        return binding

    def _outer(self, op: Op, name: Ref) -> Scalar | Memory:
        device = self.device
        if name not in device.values:
            raise op.error(Code.UNDEFINED_NAME, f"%{name} is not defined here")
        kinds = ("arith.constant", "aie.buffer", "aie.external_buffer")
        what = "an integer or a buffer that can be used here"
        declared = device.declaration(op, name, kinds, what)
        if declared.name == "arith.constant":
            return constant(declared)
        if declared.name == "aie.external_buffer":
            message = f"a stream cannot address external buffer %{name}"
            raise op.error(Code.BAD_BUFFER, message, "make the buffer an argument of the sequence")
        buffer = device.part(declared, BufferDecl)
        return Memory(View(buffer.local(op.loc), element_bits(op, buffer.type)), buffer.type)

    def scalar(self, op: Op, name: object, kind: Type | None = None) -> Scalar:
        binding = self.lookup(op, name)
        if type(binding) is not Scalar:
            raise op.error(Code.TYPE_MISMATCH, f"%{name} is a buffer, not an integer or a task")
        if kind is not None and binding.type != kind:
            raise op.error(Code.TYPE_MISMATCH, f"%{name} has type {binding.type}, not {kind}")
        return binding

    def operand(self, op: Op, item: object) -> Operand:
        """Reads an integer literal, or an integer of any type."""
        return item if type(item) is int else self.scalar(op, item).operand

    def field(self, op: Op, key: str) -> Operand:
        return self.operand(op, op.need(key))

    def operands(self, op: Op, key: str) -> tuple[Operand, ...]:
        return tuple([self.operand(op, item) for item in op.get(key, list, [])])

    def count(self, op: Op, item: object) -> Operand:
        """Reads an offset, length, size, stride or repeat count. A narrow one is zero-extended."""
        if type(item) is int:
            return item
        operand, kind = self.scalar(op, item)
        bits = integer_bits(op, kind)
        if bits >= 32:
            return operand
        if isinstance(operand, int):
            return operand % (1 << bits)
        wide = Value("", 64)
        self.ops.append(ir.Arith(wide, "cast_unsigned", (operand,), bits, op.loc))
        return wide

    def counts(self, op: Op, key: str) -> tuple[Operand, ...]:
        items = op.get(key, list, [])
        return tuple([item if type(item) is int else self.count(op, item) for item in items])

    def memory(self, op: Op, key: str) -> Memory:
        name = op.need(key)
        binding = self.lookup(op, name)
        if type(binding) is not Memory:
            message = f"%{name} is not a buffer argument, an aie.buffer, or a view of one"
            raise op.error(Code.BAD_BUFFER, message)
        stated = op.fields.get("$type")
        if stated is not None and not _is_same_type(stated, binding.type):
            raise op.error(Code.TYPE_MISMATCH, f"%{name} has type {binding.type}, not {stated}")
        return binding

    def check_attributes(self, op: Op) -> None:
        """Refuses an attribute that the op's definition does not name."""
        known = SYNTAX[op.name].fields if op.name in SYNTAX else None
        if known is None:
            return
        for key in op.unknown(known):
            # Tools annotate MLIR's own ops freely. Only one attribute changes what those do.
            guess = suggestion(key, known)
            if op.name.startswith(("aie", "ctl")) or guess == "unsignedCmp":
                raise op.unknown_attribute(key, known)
            self.ignore(op, f"'{key}'", f"{op.name} has no such attribute", guess)

    def ignore(self, op: Op, what: str, reason: str, guess: str | None = None) -> None:
        """Warns of something that cannot change what moves."""
        help = f"did you mean '{guess}'?" if guess else ""
        self.report.warn(Code.IGNORED_VALUE, op.loc, f"{what} is ignored: {reason}", help)


Reader = Callable[[Scope, Op], None]
