"""The `vector` ops of a core, on vectors of one dimension. Each lane has its own instructions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce

from codegen.diag import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir import syntax
from codegen.frontend.mlir.core_affine import apply_map
from codegen.frontend.mlir.core_arith import combine
from codegen.frontend.mlir.core_code import Assembler, Translator, bits_of
from codegen.frontend.mlir.core_syntax import define, fastmath
from codegen.frontend.mlir.literals import FLOAT_BITS
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.frontend.mlir.syntax import form
from codegen.ir.assembler import Label, VectorSlots
from codegen.ir.configuration import ScalarSlot, ViewSlots
from codegen.ir.memref import Vector

_INTEGER_KINDS = {
    **{kind: f"{kind}i" for kind in ("add", "mul", "and", "or", "xor")},
    **{kind: kind for kind in ("minsi", "minui", "maxsi", "maxui")},
}
_FLOAT_KINDS = {
    **{kind: f"{kind}f" for kind in ("add", "mul")},
    **{kind: kind for kind in ("minnumf", "maxnumf", "minimumf", "maximumf")},
}


def _element(code: Assembler, key: str, element: str) -> int:
    value = code.scalar(code.op.need(key))
    if value.type != element:
        raise code.error(Code.TYPE_MISMATCH, f"the vector holds {element}, not {value.type}")
    return value.slot


# Memory.


def _axis(code: Assembler, op: Op, rank: int) -> int | None:
    """Gives the dimension along which the lanes lie, or None if all are the same element."""
    if "permutation_map" not in op.fields:
        return rank - 1 if rank else None
    dimensions = [code.variable() for _ in range(rank)]
    results = apply_map(code, "permutation_map", dimensions)
    if len(results) != 1 or results[0] not in (*dimensions, code.zero):
        raise op.error(Code.BAD_ATTRIBUTE, "the permutation_map must give one dimension, or 0")
    return None if results[0] == code.zero else dimensions.index(results[0])


def _lane_offsets(code: Assembler, op: Op, view: ViewSlots, kind: Vector) -> Iterator[int]:
    """Yields each lane's byte offset. What is then assembled is skipped for a lane past the end."""
    if "mask" in op.fields:
        raise op.error(Code.NOT_MODELLED, f"the model cannot run {op.name} with a mask")
    if kind.element != view.element:
        raise op.error(Code.TYPE_MISMATCH, f"the buffer holds {view.element}, not {kind.element}")
    indices = code.slot_list("indices")
    first, axis = code.offset(view, indices), _axis(code, op, len(indices))
    if axis is None:
        yield from [first] * kind.length
        return
    room, end = None, Label()
    if op.name.startswith("vector.transfer") and op.get("in_bounds", list, []) != [True]:
        room = code.compute("SUB", 64, view.sizes[axis], indices[axis])
    for lane in map(code.constant, range(kind.length)):
        if room is not None:
            code.jump(end, "JUMP_UNLESS", code.compute("LTS", 1, lane, room))
        yield code.multiply_add(lane, view.strides[axis], first)
    code.place(end)


def _read(code: Assembler, op: Op) -> None:
    kind, view = code.vector_type(op.need("$result")), code.view()
    lanes = tuple(code.variable() for _ in range(kind.length))
    if "padding" in op.fields:
        padding = _element(code, "padding", kind.element)
        if op.fields.get("in_bounds") != [True]:
            for lane in lanes:
                code.emit("MOVE", 64, lane, padding)
    for lane, offset in zip(lanes, _lane_offsets(code, op, view, kind), strict=True):
        code.emit("LOAD", bits_of(op, kind.element), lane, view.memory, offset)
    code.define(VectorSlots(kind.element, lanes))


def _write(code: Assembler, op: Op) -> None:
    value, view = code.vector(op.need("value")), code.view()
    offsets = _lane_offsets(code, op, view, Vector(len(value.lanes), value.element))
    for lane, offset in zip(value.lanes, offsets, strict=True):
        code.emit("STORE", bits_of(op, value.element), lane, view.memory, offset)


# Values.


def _broadcast(code: Assembler, op: Op) -> None:
    kind, source = code.vector_type(op.need("$result")), code.value(op.need("source"))
    if not isinstance(source, VectorSlots):
        source = VectorSlots(kind.element, (_element(code, "source", kind.element),))
    count = len(source.lanes)
    if source.element != kind.element or count not in (1, kind.length):
        message = f"{op.name} cannot turn {Vector(count, source.element)} into {kind}"
        raise op.error(Code.TYPE_MISMATCH, message)
    code.define(VectorSlots(kind.element, source.lanes * (kind.length // count)))


def _reduction(code: Assembler, op: Op) -> None:
    """The accumulator comes first, and then the lanes in order. Each step is rounded."""
    element, lanes = code.vector(op.need("source"))
    kinds, kind = _FLOAT_KINDS if element in FLOAT_BITS else _INTEGER_KINDS, op.get("kind", str)
    if kind not in kinds:
        message = f"a reduction of {element} is one of {', '.join(kinds)}, not {kind}"
        raise op.error(Code.BAD_ATTRIBUTE, message)
    if "acc" in op.fields:
        lanes = (_element(code, "acc", element), *lanes)
    code.define(ScalarSlot(element, reduce(partial(combine, code, kinds[kind], element), lanes)))


def _bitcast(code: Assembler, op: Op) -> None:
    """Lane 0 has the lowest bits."""
    source, kind = code.vector(op.need("source")), code.vector_type(op.need("$result"))
    old, new = bits_of(op, source.element), bits_of(op, kind.element)
    if old * len(source.lanes) != new * kind.length:
        message = f"{op.name} cannot turn {Vector(len(source.lanes), source.element)} into {kind}"
        raise op.error(Code.TYPE_MISMATCH, message)
    lanes = []
    for start in range(0, new * kind.length, new):
        lane = code.zero
        for k in range(start // old, (start + new - 1) // old + 1):
            part, shift = code.compute("ZEXT", 64, source.lanes[k], c=old), k * old - start
            part = code.compute("SHL" if shift > 0 else "SHRU", 64, part, code.constant(abs(shift)))
            lane = code.compute("OR", 64, lane, part)
        lanes.append(code.compute("MOVE", new, lane))
    code.define(VectorSlots(kind.element, tuple(lanes)))


def _position(code: Assembler, op: Op, length: int) -> int:
    """Gives the slot with the number of a lane. One that is out of range stops the core."""
    given = op.get("position", list, []) or op.get("static_position", list, [])
    if len(given) != 1:
        raise op.error(Code.NOT_MODELLED, f"the model runs {op.name} only with one position")
    slot = code.scalar(given[0]).slot
    known = code.known(slot)
    if known is None:
        code.emit("ASSERT", a=code.compute("LTU", 1, slot, code.constant(length)))
    elif not 0 <= known < length:
        raise op.error(Code.FIELD_RANGE, f"the position is {known}; it must be in 0..{length - 1}")
    return slot


def _if_at(code: Assembler, position: int, lane: int, then: int, otherwise: int) -> int:
    if (known := code.known(position)) is not None:
        return then if known == lane else otherwise
    is_here = code.compute("EQ", 1, position, code.constant(lane))
    return code.compute("SELECT", 64, then, otherwise, is_here)


def _extract(code: Assembler, op: Op) -> None:
    element, lanes = code.vector(op.need("source"))
    position, found = _position(code, op, len(lanes)), code.zero
    for k, lane in enumerate(lanes):
        found = _if_at(code, position, k, lane, found)
    code.define(ScalarSlot(element, found))


def _insert(code: Assembler, op: Op) -> None:
    element, lanes = code.vector(op.need("target"))
    position, value = _position(code, op, len(lanes)), _element(code, "value", element)
    changed = (_if_at(code, position, k, value, lane) for k, lane in enumerate(lanes))
    code.define(VectorSlots(element, tuple(changed)))


def _parse_reduction(s: Scanner, op: Op) -> None:
    form("< 'kind > , %source { , %acc }")(s, op)
    fastmath(s)
    form("attrs : types into types")(s, op)


def _parse_poison(s: Scanner, op: Op) -> None:
    syntax.attrs(s, op)
    if s.accept("<"):
        at.attribute(s)
        s.expect(">")
    form(": &$result")(s, op)


define("vector.load", "%source =indices attrs : &$type , &$result")
define("vector.store", "%value , %source =indices attrs : types")
define("vector.transfer_read", "%source =indices , %padding { , %mask } attrs : &$type , &$result")
define("vector.transfer_write", "%value , %source =indices { , %mask } attrs : types")
define("vector.broadcast vector.bitcast", "%source attrs : types to &$result")
define("vector.splat", "%source attrs : &$result")
define("vector.reduction", _parse_reduction, "source acc?")
define("vector.extract vector.extractelement", "%source =position attrs : types { from types }")
define(
    "vector.insert vector.insertelement", "%value , %target =position attrs : types { into types }"
)
define("ub.poison", _parse_poison, "")

TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(("vector.load", "vector.transfer_read"), _read),
    **dict.fromkeys(("vector.store", "vector.transfer_write"), _write),
    **dict.fromkeys(("vector.broadcast", "vector.splat"), _broadcast),
    **dict.fromkeys(("vector.extract", "vector.extractelement"), _extract),
    **dict.fromkeys(("vector.insert", "vector.insertelement"), _insert),
    "vector.reduction": _reduction,
    "vector.bitcast": _bitcast,
    "ub.poison": lambda code, op: code.define(code.poison(op)),
}
