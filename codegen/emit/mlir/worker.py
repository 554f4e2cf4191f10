"""Prints each worker as an `aie.core`, and declares the kernels that they call."""

from __future__ import annotations

import struct
from pathlib import PurePath

from codegen.diag import Code, error_at
from codegen.emit.mlir.body import BodyPrinter
from codegen.emit.mlir.design import DesignPrinter, _string, symbol
from codegen.ir import sequence as ir
from codegen.ir import worker
from codegen.ir.declarations import CoreDecl, Declarations
from codegen.ir.expr import INT64_MAX
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl
from codegen.ir.sequence import Operand, Value

_Signatures = dict[str, tuple[worker.CallKernel, str]]
"""Maps each kernel's name to its first call, and to the types of that call's arguments."""


def worker_lines(declarations: Declarations, design: DesignPrinter) -> list[str]:
    signatures, cores = _Signatures(), list[str]()
    for core in declarations.cores:
        if isinstance(core, CoreDecl) and core.body:
            cores += ["", *_Printer(core, core.body(), design, signatures).lines]
    for call, _ in signatures.values():
        design.define(call.name, call.loc)
    return [*(_declaration(call, types) for call, types in signatures.values()), *cores]


def _declaration(call: worker.CallKernel, types: str) -> str:
    stem = PurePath(call.source).stem if isinstance(call.source, str) else call.name
    attributes = f"attributes {{link_with = {_string(f'{stem}.o')}}}"
    return f"  func.func private {symbol(call.name)}({types}) {attributes}"


class _Printer(BodyPrinter):
    def __init__(
        self, core: CoreDecl, body: ir.Block, design: DesignPrinter, signatures: _Signatures
    ) -> None:
        super().__init__(design)
        self._signatures = signatures
        with self._region(f"aie.core({design.owner(core.owner)})"):
            self._block(body)
            self._line("aie.end")
        self._declare_constants()

    def _op(self, op: ir.Op | worker.CoreOp) -> None:
        match op:
            case ir.For() if _is_endless(op):
                self._endless(op)
            case ir.For() | ir.If() | ir.Arith():
                self._scalar_op(op)
            case ir.Require() | ir.Assert():
                pass  # Only the model checks these, since a core has no way to report a failure.
            case worker.Acquire():
                self._acquire(op)
            case worker.Release():
                self._line(f"aie.objectfifo.release {_port(op, op.objects)}")
            case worker.UseLock():
                lock, value = self._design.value(op.lock), self._use(op.value, "i32")
                self._line(f"aie.use_lock({lock}, {op.action}, {value})")
            case worker.Load():
                name, kind = self._let("element", f"memref.load {self._element(op)}"), _element(op)
                if kind != "i64":
                    name = self._let(op.result.name, f"arith.extsi {name} : {kind} to i64")
                self._names[op.result] = name
            case worker.Store():
                value = self._narrowed(op.value, _element(op))
                self._line(f"memref.store {value}, {self._element(op)}")
            case worker.CallKernel():
                self._call(op)
            case _:
                raise AssertionError(f"a worker has no {type(op).__name__}")

    def _endless(self, op: ir.For) -> None:
        """This is IRON's form of `while True`."""
        lower, upper, step = (self._use(bound, "index") for bound in (0, INT64_MAX, 1))
        with self._region(f"scf.for {self._name(op.counter)} = {lower} to {upper} step {step}"):
            self._block(op.body)

    def _acquire(self, op: worker.Acquire) -> None:
        names = [self._design.fresh(item.name) for item in op.objects]
        self._names.update(zip(op.objects, names, strict=True))
        port, types = _port(op, len(names)), ", ".join(str(item.type) for item in op.objects)
        self._line(f"{', '.join(names)} = aie.objectfifo.acquire {port} : {types}")

    def _narrowed(self, value: Operand, kind: str) -> str:
        if not isinstance(value, Value) or kind == "i64":
            return self._use(value, kind)
        return self._let(value.name, f"arith.trunci {self._use(value)} : i64 to {kind}")

    def _seen_as(self, memory: worker.Memory, kind: MemRef) -> str:
        name = self._design.value(memory) if isinstance(memory, BufferDecl) else self._names[memory]
        if kind == memory.type:
            return name
        sizes = list(kind.dense_shape or ())
        strides = [MemRef(tuple(sizes[k + 1 :]), kind.element).elements for k in range(len(sizes))]
        layout = f"offset: [0], sizes: {sizes}, strides: {strides}"
        text = f"memref.reinterpret_cast {name} to {layout} : {memory.type} to {kind}"
        return self._let(memory.name, text)

    def _element(self, op: worker.Load | worker.Store) -> str:
        flat = MemRef((op.memory.type.elements,), _element(op))
        if isinstance(op.position, Value):
            index = self._let("at", f"arith.index_cast {self._use(op.position)} : i64 to index")
        else:
            index = self._use(op.position, "index")
        return f"{self._seen_as(op.memory, flat)}[{index}] : {flat}"

    def _argument(self, given: worker.Reference | Operand | float) -> tuple[str, str]:
        if isinstance(given, worker.Reference):
            return self._seen_as(given.memory, given.type), str(given.type)
        if isinstance(given, float):
            bits = struct.pack(">f", given).hex().upper()
            return self._let("number", f"arith.constant 0x{bits} : f32"), "f32"
        return self._narrowed(given, "i32"), "i32"

    def _call(self, op: worker.CallKernel) -> None:
        arguments = [self._argument(given) for given in op.arguments]
        names, types = (", ".join(pair[k] for pair in arguments) for k in (0, 1))
        first, declared = self._signatures.setdefault(op.name, (op, types))
        if declared != types:
            message = f"in MLIR a kernel has one signature, and {op.name} gets ({types}) here"
            note = first.loc, f"it gets ({declared}) here"
            help = "declare a kernel of another name for these types"
            raise error_at(Code.TYPE_MISMATCH, op.loc, message, help, [note])
        self._line(f"func.call {symbol(op.name)}({names}) : ({types}) -> ()")


def _is_endless(op: ir.For) -> bool:
    return ir.is_while(op) and op.inits == op.body.yields == (1,)


def _port(op: worker.Acquire | worker.Release, count: int) -> str:
    return f"{symbol(op.fifo)}({op.port.name.title()}, {count})"


def _element(op: worker.Load | worker.Store) -> str:
    element = op.memory.type.element
    if not element.startswith("i") or element == "index":
        message = f"MLIR's arithmetic does not work on elements of {element}"
        raise error_at(Code.TYPE_MISMATCH, op.loc, message, "use a signed type, or a kernel")
    return element
