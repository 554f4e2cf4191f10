"""Ops that only compute a value: integer `arith`, and views of buffers."""

from __future__ import annotations

from collections.abc import Callable

from codegen import limits
from codegen.codes import Code
from codegen.diagnostics import counted
from codegen.frontend.mlir import syntax
from codegen.frontend.mlir.attributes import MemRef, Type
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import (
    Global,
    Memory,
    Scalar,
    Scope,
    constant,
    element_bits,
    integer_bits,
)
from codegen.ir import sequence as ir

_EXTENDED = {
    "addui_extended": ("addi", "carry"),
    "mulsi_extended": ("muli", "high_signed"),
    "mului_extended": ("muli", "high_unsigned"),
}


def _constant(scope: Scope, op: Op) -> None:
    scope.define(op, constant(op))


def _arith(scope: Scope, op: Op) -> None:
    name, kind = op.name.removeprefix("arith."), op.need("$type")
    kinds: list[Type] = [kind, kind]
    results: list[tuple[str, Type]] = [(name, kind)]
    if name == "select":
        kind = op.fields.get("$other", kind)
        kinds, results = ["i1", kind, kind], [(name, kind)]
    elif name == "cmpi":
        results = [(syntax.PREDICATES[op.choice("predicate", syntax.PREDICATES)], "i1")]
    elif name in _EXTENDED:
        low, high = _EXTENDED[name]
        results = [(low, kind), (high, "i1" if high == "carry" else kind)]
    elif name in syntax.CASTS:
        kinds = [kind]
        results = [("cast_unsigned" if name.endswith("ui") else "cast_signed", op.need("$result"))]

    bits, names = integer_bits(op, kind), op.fields["$operands"]
    if len(names) != len(kinds):
        raise op.error(
            Code.SYNTAX, f"{op.name} takes {counted(len(kinds), 'operand')}, not {len(names)}"
        )
    args = tuple(scope.scalar(op, *pair).operand for pair in zip(names, kinds, strict=True))
    bindings = []
    for position, (operator, result_type) in enumerate(results):
        result = scope.new_value(op, result_type, position)
        growth = result.bits - bits
        wanted = {"extsi": growth > 0, "extui": growth > 0, "trunci": growth < 0}
        if not wanted.get(name, name != "bitcast" or growth == 0):
            raise op.error(Code.TYPE_MISMATCH, f"{op.name} cannot turn {kind} into {result_type}")
        scope.ops.append(ir.Arith(result, operator, args, bits, op.loc))
        bindings.append(Scalar(result, result_type))
    scope.define(op, *bindings)


def _get_global(scope: Scope, op: Op) -> None:
    name = op.get("name", str)
    scope.device.symbol(op, name, ("memref.global",), "memref.global")
    scope.define(op, Global(name))


def _define_view(scope: Scope, op: Op, source: Memory, *shift: tuple[ir.Operand, int]) -> None:
    kind = op.get("$result", MemRef) if op.results else source.type
    terms = (*source.view.shift, *(term for term in shift if 0 not in term))
    constant_bytes = sum(index * scale for index, scale in terms if type(index) is int)
    if constant_bytes > 0:
        terms = (*(term for term in terms if type(term[0]) is not int), (constant_bytes, 1))
    if sum(type(index) is not int for index, _ in terms) > limits.NESTING:
        message = f"the view is moved by more than {limits.NESTING} computed offsets"
        raise op.error(Code.TOO_LARGE, message, "add the offsets up, and take one view")
    scope.define(op, Memory(ir.View(source.view.buffer, element_bits(op, kind), terms), kind))


def _same_memory(scope: Scope, op: Op) -> None:
    source = scope.memory(op, "source")
    if any(offset != 0 for offset in scope.operands(op, "offsets")):
        message = f"{op.name} does not move a transfer, as in mlir-aie: its offset is ignored"
        scope.report.warn(Code.IGNORED_VALUE, op.loc, message, "use memref.subview to move it")
    _define_view(scope, op, source)


def _view(scope: Scope, op: Op) -> None:
    _define_view(scope, op, scope.memory(op, "source"), (scope.field(op, "byte_shift"), 1))


def _subview(scope: Scope, op: Op) -> None:
    source = scope.memory(op, "source")
    offsets, sizes, steps = (scope.operands(op, key) for key in ("offsets", "sizes", "strides"))
    shape, bits = source.type.shape or (), source.view.element_bits
    strides = source.type.strides or _dense_strides(shape)
    if not len(offsets) == len(sizes) == len(steps) == len(shape) == len(strides):
        raise op.error(Code.SYNTAX, f"a subview of {source.type} needs {len(shape)} of each list")
    shift: list[tuple[ir.Operand, int]] = []
    extent: int | None = 1
    for offset, size, step, stride in zip(
        *map(reversed, (offsets, sizes, steps, strides)), strict=True
    ):
        if size != 1 and (step != 1 or stride is None or stride != extent):
            help = "take a contiguous subview, and give the transfer sizes and strides"
            raise op.error(Code.BAD_BUFFER, "the subview is not known to be contiguous", help)
        if offset != 0:
            if stride is None or stride < 0 or stride * bits % 8:
                raise op.error(Code.BAD_BUFFER, "the subview does not start at a known byte")
            if type(offset) is int and offset < 0:
                raise op.error(Code.OFFSET_RANGE, f"the subview's offset {offset} is negative")
            shift.append((offset, stride * bits // 8))
        extent = extent * size if extent is not None and type(size) is int else None
    _define_view(scope, op, source, *shift)


def _dense_strides(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    strides: list[int | None] = []
    stride: int | None = 1
    for size in reversed(shape):
        strides.append(stride)
        stride = None if stride is None or size is None else stride * size
    return tuple(reversed(strides))


READERS: dict[str, Callable[[Scope, Op], None]] = {
    **dict.fromkeys(syntax.ARITH, _arith),
    "arith.constant": _constant,
    "memref.get_global": _get_global,
    "memref.cast": _same_memory,
    "memref.reinterpret_cast": _same_memory,
    "memref.assume_alignment": _same_memory,
    "memref.view": _view,
    "memref.subview": _subview,
}
