"""Ops that only compute or check a value: integer `arith`, assertions, and views of buffers."""

from __future__ import annotations

from codegen.diag import Code, counted
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.frontend.mlir.scope import (
    Global,
    Memory,
    Reader,
    Scalar,
    Scope,
    constant,
    element_bits,
    integer_bits,
)
from codegen.frontend.mlir.syntax import Readers, attrs, form
from codegen.ir import sequence as ir
from codegen.ir.memref import MemRef
from codegen.support import limits

_EXTENDED = {
    "addui_extended": ("addi", "carry"),
    "mulsi_extended": ("muli", "high_signed"),
    "mului_extended": ("muli", "high_unsigned"),
}
_BINARY = (
    *("addi", "subi", "muli", "divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi"),
    *("ceildivui", "andi", "ori", "xori", "shli", "shrsi", "shrui", "minsi", "minui", "maxsi"),
    "maxui",
)
_CASTS = ("extsi", "extui", "trunci", "index_cast", "index_castui", "bitcast")
ARITH = tuple(f"arith.{op}" for op in (*_BINARY, *_CASTS, *_EXTENDED, "select"))
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_VIEW = "attrs : types to &$result"

READERS = Readers[Reader]()


def _parse_constant(s: Scanner, op: Op) -> None:
    attrs(s, op)
    value = op.fields["value"] = at.attribute(s, typed=False)
    default = "i1" if type(value) is bool else "i64"
    op.fields["$result"] = at.type_(s) if s.accept(":") else default


def _parse_arith(s: Scanner, op: Op) -> None:
    if op.name == "arith.cmpi":
        form("'predicate ,")(s, op)
    op.fields["$operands"] = s.separated(at.ref)
    if s.accept_word("overflow"):
        s.enclosed("<>", Scanner.word)
    form("{ exact } { nneg } attrs : &$type { , &$other } { to &$result }")(s, op)


@READERS.of("arith.constant", _parse_constant, "$operands*", "value")
def _constant(scope: Scope, op: Op) -> None:
    scope.define(op, constant(op))


@READERS.of("arith.cmpi", _parse_arith, "$operands*", "predicate")
@READERS.of(" ".join(ARITH), _parse_arith, "$operands*", "overflowFlags isExact nonNeg")
def _arith(scope: Scope, op: Op) -> None:
    name, kind = op.name.removeprefix("arith."), op.need("$type")
    kinds: list[Type] = [kind, kind]
    results: list[tuple[str, Type]] = [(name, kind)]
    if name == "select":
        kind = op.fields.get("$other", kind)
        kinds, results = ["i1", kind, kind], [(name, kind)]
    elif name == "cmpi":
        results = [(PREDICATES[op.choice("predicate", PREDICATES)], "i1")]
    elif name in _EXTENDED:
        low, high = _EXTENDED[name]
        results = [(low, kind), (high, "i1" if high == "carry" else kind)]
    elif name in _CASTS:
        kinds = [kind]
        results = [("cast_unsigned" if name.endswith("ui") else "cast_signed", op.need("$result"))]

    bits, names = integer_bits(op, kind), op.fields["$operands"]
    if len(names) != len(kinds):
        message = f"{op.name} takes {counted(len(kinds), 'operand')}, not {len(names)}"
        raise op.error(Code.SYNTAX, message)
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


@READERS.of("emitc.cast", "%source attrs : &$type to &$result")
def _c_cast(scope: Scope, op: Op) -> None:
    """IRON makes an unsigned argument signless with this."""
    source, kind = scope.scalar(op, op.need("source"), op.need("$type")), op.need("$result")
    result, bits = scope.new_value(op, kind), integer_bits(op, source.type)
    if result.bits == 1 or kind.startswith("u"):
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} to {kind} is not supported")
    operator = "cast_unsigned" if bits == 1 or str(source.type)[0] == "u" else "cast_signed"
    scope.ops.append(ir.Arith(result, operator, (source.operand,), bits, op.loc))
    scope.define(op, Scalar(result, kind))


@READERS.of("cf.assert", "%condition , ~msg attrs")
def _assert(scope: Scope, op: Op) -> None:
    holds, text = scope.scalar(op, op.need("condition"), "i1").operand, op.get("msg", str)
    scope.ops.append(ir.Assert(holds, 0, Code.ASSERTION, f"'{text}'", "hold", op.loc))


@READERS.of("memref.get_global", "@name : &$result attrs")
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


@READERS.of("memref.cast", f"%source {_VIEW}")
@READERS.of("memref.assume_alignment", "%source , #alignment attrs : &$result")
def _same_memory(scope: Scope, op: Op) -> None:
    _define_view(scope, op, scope.memory(op, "source"))


@READERS.of(
    "memref.reinterpret_cast",
    f"%source to offset : =offsets , sizes : =sizes , strides : =strides {_VIEW}",
)
def _reinterpret(scope: Scope, op: Op) -> None:
    """MLIR counts the offset from the start of the memory behind the source. mlir-aie counts from
    the source, and its designs rely on that where they cast a subview with an offset of 0."""
    source = scope.memory(op, "source")
    offsets, sizes, strides = (scope.operands(op, key) for key in ("offsets", "sizes", "strides"))
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise op.error(Code.SYNTAX, f"{op.name} takes one offset, and a stride for each size")
    extent: ir.Operand | None = 1
    for size, stride in zip(reversed(sizes), reversed(strides), strict=True):
        if size == 1:
            continue
        if stride != extent:
            help = "take a contiguous view, and give the transfer sizes and strides"
            raise op.error(Code.BAD_BUFFER, "the view is not known to be contiguous", help)
        if isinstance(extent, int) and isinstance(size, int):
            extent *= size
        else:
            extent = size if extent == 1 else None
    (offset,), (width, odd_bits) = offsets, divmod(source.view.element_bits, 8)
    is_subview = source.type.strides is not None and source.view.shift != ()
    if offset == 0 or (
        is_subview and type(offset) is int and source.view.shift == ((offset * width, 1),)
    ):
        _define_view(scope, op, source)
    elif is_subview:
        message = "the offset is neither 0 nor that of the subview, so its meaning is unclear"
        raise op.error(Code.BAD_BUFFER, message, "cast the whole buffer, or use memref.subview")
    elif odd_bits:
        raise op.error(Code.BAD_BUFFER, "the view does not start at a known byte")
    elif type(offset) is int and offset < 0:
        raise op.error(Code.OFFSET_RANGE, f"the view's offset {offset} is negative")
    else:
        _define_view(scope, op, source, (offset, width))


@READERS.of("memref.view", f"%source [ %byte_shift ] =sizes {_VIEW}")
def _view(scope: Scope, op: Op) -> None:
    _define_view(scope, op, scope.memory(op, "source"), (scope.field(op, "byte_shift"), 1))


@READERS.of("memref.subview", f"%source =offsets =sizes =strides {_VIEW}")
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
