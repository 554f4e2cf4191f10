"""The `arith` and `math` ops of a core, on numbers and on each lane of vectors."""

from __future__ import annotations

from codegen.diag import Code
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.core_code import Assembler, Translator, bits_of, format_of
from codegen.frontend.mlir.literals import FLOAT_BITS
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.values import ARITH, PREDICATES
from codegen.ir.assembler import VectorSlots
from codegen.ir.configuration import ScalarSlot, ViewSlots
from codegen.ir.memref import Vector

_INTEGER = ("add", "sub", "mul", "and", "or", "xor", "shl")
_SIGNED_OR_NOT = ("divs", "divu", "rems", "remu", "shrs", "shru", "ceildivu")
_FLOAT = ("add", "sub", "mul", "div", "rem", "minnum", "maxnum", "minimum", "maximum")
_BINARY = {
    **{f"{name}i": name.upper() for name in (*_INTEGER, *_SIGNED_OR_NOT)},
    **{f"{name}divsi": f"{name.upper()}DIV" for name in ("floor", "ceil")},
    **{f"{name}f": f"F{name.upper()}" for name in _FLOAT},
    "powf": "POW",
    "atan2": "ATAN2",
    "copysign": "COPYSIGN",
}
_CASTS = {
    **dict.fromkeys(("extsi", "trunci", "index_cast"), "MOVE"),
    **dict.fromkeys(("extui", "index_castui"), "ZEXT"),
    **dict.fromkeys(("extf", "truncf"), "FCONVERT"),
    **{name: name.upper() for name in ("sitofp", "uitofp", "fptosi", "fptoui")},
}
_NAMED_AS_IN_C = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erf", "erfc", "floor", "ceil", "trunc", "round", "roundeven"),
)
_FUNCTIONS = {"absf": "FABS", **{name: name.upper() for name in _NAMED_AS_IN_C}}
_MATH = [
    "vector.fma",
    *(f"math.{name}" for name in (*_FUNCTIONS, "powf", "atan2", "copysign", "fma", "absi")),
]
_OPERANDS = {"fma": 3, **dict.fromkeys((*_CASTS, *_FUNCTIONS, "bitcast", "negf", "absi"), 1)}
"""The other ops take two."""
_ON_FLOATS = {*core_syntax.FLOAT_ARITH, *_MATH} - {"arith.sitofp", "arith.uitofp", "math.absi"}
# These are in MLIR's order. The bits say when each holds: less, equal, greater, unordered.
_ORDERED = {"eq": 2, "gt": 4, "ge": 6, "lt": 1, "le": 3, "ne": 5}
_FLOAT_PREDICATES = {
    "false": 0,
    **{f"o{name}": cases for name, cases in _ORDERED.items()},
    "ord": 7,
    **{f"u{name}": cases | 8 for name, cases in _ORDERED.items()},
    "uno": 8,
    "true": 15,
}


def _compare(code: Assembler, predicate: str, a: int, b: int) -> int:
    if predicate in ("eq", "ne"):
        return code.compute(predicate.upper(), 1, a, b)
    sign, side, strictness = list(predicate)
    return code.compute(f"L{strictness}{sign}".upper(), 1, *((b, a) if side == "g" else (a, b)))


def combine(code: Assembler, name: str, kind: str, a: int, b: int) -> int:
    """Assembles an op with two operands and one result, such as `addf` or `maxsi`."""
    bits = format_of(code.op, kind)
    if name in _BINARY:
        return code.compute(_BINARY[name], bits, a, b)
    is_first = _compare(code, name[3] + ("lt" if name.startswith("min") else "gt"), a, b)
    return code.compute("SELECT", bits, a, b, is_first)


def _cast(code: Assembler, op: Op, name: str, kind: str, slot: int) -> ScalarSlot:
    result = code.element_of(op.need("$result"))
    if op.fields.get("roundingmode", 0) not in (0, "to_nearest_even"):
        raise op.error(Code.NOT_MODELLED, "the model rounds only to the nearest even number")
    if name == "bitcast":
        is_sound = bits_of(op, result) == bits_of(op, kind)
    else:
        is_sound = (result in FLOAT_BITS) == name.endswith(("f", "fp"))
        slot = code.compute(_CASTS[name], format_of(op, result), slot, c=format_of(op, kind))
    if not is_sound:
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} cannot turn {kind} into {result}")
    return ScalarSlot(result, slot)


def _lane(code: Assembler, op: Op, name: str, kind: str, *slots: int) -> list[ScalarSlot]:
    """Gives the results of an op on numbers of that kind."""
    a, b, bits = slots[0], slots[-1], format_of(op, kind)
    if name in _CASTS or name == "bitcast":
        return [_cast(code, op, name, kind, a)]
    if name == "cmpi":
        predicate = PREDICATES[op.choice("predicate", PREDICATES)]
        return [ScalarSlot("i1", _compare(code, predicate, a, b))]
    if name == "cmpf":
        cases = [*_FLOAT_PREDICATES.values()][op.choice("predicate", [*_FLOAT_PREDICATES])]
        return [ScalarSlot("i1", code.compute("FCMP", bits, a, b, cases))]
    if name == "addui_extended":
        total = code.compute("ADD", bits, a, b)
        return [ScalarSlot(kind, total), ScalarSlot("i1", _compare(code, "ult", total, a))]
    if name.endswith("_extended"):
        high = code.compute(f"MULHIGH{name[3].upper()}", bits, a, b)
        return [ScalarSlot(kind, code.compute("MUL", bits, a, b)), ScalarSlot(kind, high)]
    if name in _FUNCTIONS:
        result = code.compute(_FUNCTIONS[name], bits, a)
    elif name == "negf":
        result = code.compute("XOR", 64, a, code.constant(-1 << bits_of(op, kind) - 1))
    elif name == "absi":
        result = combine(code, "maxsi", kind, a, code.compute("SUB", bits, code.zero, a))
    elif name == "fma":
        result = code.compute("MOVE", 64, slots[2])
        code.emit("FMA", bits, result, a, slots[1])
    else:
        result = combine(code, name, kind, a, b)
    return [ScalarSlot(kind, result)]


def _elementwise(code: Assembler, op: Op) -> None:
    name, kind, names = op.name.partition(".")[2], op.need("$type"), op.fields["$operands"]
    element, count = code.element_of(kind), _OPERANDS.get(name, 2)
    if len(names) != count:
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} takes {count} operands of {kind} here")
    if (element in FLOAT_BITS) != (op.name in _ON_FLOATS) and name != "bitcast":
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} does not work on {kind}")
    if element == kind:
        values = [code.scalar(operand) for operand in names]
        if {value.type for value in values} != {kind}:
            raise op.error(Code.TYPE_MISMATCH, f"{op.name} takes {count} operands of {kind} here")
        code.define(*_lane(code, op, name, element, *(value.slot for value in values)))
        return
    vectors = [code.lanes(operand, code.vector_type(kind)) for operand in names]
    lanes = [_lane(code, op, name, element, *slots) for slots in zip(*vectors, strict=True)]
    results = zip(*lanes, strict=True)
    code.define(*(VectorSlots(r[0].type, tuple(lane.slot for lane in r)) for r in results))


def _select(code: Assembler, op: Op) -> None:
    if len(op.fields["$operands"]) != 3:
        raise op.error(Code.SYNTAX, "arith.select takes 3 operands")
    given, first, second = code.values("$operands")
    pairs = code.pairs(first, second)
    if isinstance(given, VectorSlots) and isinstance(first, VectorSlots):
        conditions = code.lanes(op.fields["$operands"][0], Vector(len(pairs), "i1"))
    else:
        conditions = (code.scalar(op.fields["$operands"][0]).slot,) * len(pairs)
    slots = [
        a if a == b else code.compute("SELECT", 64, a, b, condition)
        for (a, b), condition in zip(pairs, conditions, strict=True)
    ]
    if isinstance(first, ScalarSlot):
        code.define(first._replace(slot=slots[0]))
    elif isinstance(first, VectorSlots):
        code.define(first._replace(lanes=tuple(slots)))
    else:
        sizes, strides = slots[2 : 2 + len(first.sizes)], slots[2 + len(first.sizes) :]
        code.define(ViewSlots(first.element, slots[0], slots[1], tuple(sizes), tuple(strides)))


core_syntax.define(" ".join(_MATH), core_syntax.float_arith, "$operands*")

TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(("arith.cmpi", *ARITH, *core_syntax.FLOAT_ARITH, *_MATH), _elementwise),
    "arith.constant": lambda code, op: code.define(code.literal(op)),
    "arith.select": _select,
}
