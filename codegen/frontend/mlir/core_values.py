"""The ops of a core that have no control flow: `arith`, `memref` and locks."""

from __future__ import annotations

from collections.abc import Callable

from codegen.diag import Code
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.core_code import Assembler, bits_of, format_of
from codegen.frontend.mlir.literals import FLOAT_BITS
from codegen.frontend.mlir.record import Op, lock_action
from codegen.frontend.mlir.values import ARITH, PREDICATES
from codegen.ir.assembler import Label, VectorSlots
from codegen.ir.configuration import ScalarSlot, ViewSlots
from codegen.ir.memref import MemRef

_INTEGER = ("add", "sub", "mul", "and", "or", "xor", "shl")
_SIGNED_OR_NOT = ("divs", "divu", "rems", "remu", "shrs", "shru", "ceildivu")
_FLOAT = ("add", "sub", "mul", "div", "rem", "minnum", "maxnum", "minimum", "maximum")
_BINARY = {
    **{f"{name}i": name.upper() for name in (*_INTEGER, *_SIGNED_OR_NOT)},
    **{f"{name}divsi": f"{name.upper()}DIV" for name in ("floor", "ceil")},
    **{f"{name}f": f"F{name.upper()}" for name in _FLOAT},
}
_CASTS = {
    **dict.fromkeys(("extsi", "trunci", "index_cast"), "MOVE"),
    **dict.fromkeys(("extui", "index_castui"), "ZEXT"),
    **dict.fromkeys(("extf", "truncf"), "FCONVERT"),
    **{name: name.upper() for name in ("sitofp", "uitofp", "fptosi", "fptoui")},
}
_LOCK_OPS = {"Acquire": "ACQUIRE", "Release": "RELEASE", "AcquireGreaterEqual": "ACQUIRE_AT_LEAST"}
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


def _operands(code: Assembler, op: Op, count: int, is_float: bool) -> tuple[str, list[int]]:
    values = [code.scalar(name) for name in op.fields["$operands"]]
    kind = op.need("$type")
    if len(values) != count or {value.type for value in values} != {kind}:
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} takes {count} operands of {kind} here")
    if (kind in FLOAT_BITS) != is_float and op.name != "arith.bitcast":
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} does not work on {kind}")
    return kind, [value.slot for value in values]


def _cast(code: Assembler, op: Op, name: str) -> None:
    kind, (slot,) = _operands(code, op, 1, _CASTS.get(name, "").startswith("F"))
    result = op.need("$result")
    bits = format_of(op, result)
    if op.fields.get("roundingmode", 0) not in (0, "to_nearest_even"):
        raise op.error(Code.NOT_MODELLED, "the model rounds only to the nearest even number")
    if name == "bitcast":
        is_sound = bits_of(op, result) == bits_of(op, kind)
    else:
        is_sound = (result in FLOAT_BITS) == name.endswith(("f", "fp"))
        slot = code.compute(_CASTS[name], bits, slot, c=format_of(op, kind))
    if not is_sound:
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} cannot turn {kind} into {result}")
    code.define(ScalarSlot(result, slot))


def _arith(code: Assembler, op: Op) -> None:
    name = op.name.removeprefix("arith.")
    if name in _CASTS or name == "bitcast":
        return _cast(code, op, name)
    kind, slots = _operands(code, op, 1 if name == "negf" else 2, name.endswith("f"))
    a, b, bits = slots[0], slots[-1], format_of(op, kind)
    if name in _BINARY:
        results = [(kind, code.compute(_BINARY[name], bits, a, b))]
    elif name == "negf":
        sign = code.constant(-1 << bits_of(op, kind) - 1)
        results = [(kind, code.compute("XOR", 64, a, sign))]
    elif name == "cmpi":
        predicate = PREDICATES[op.choice("predicate", PREDICATES)]
        results = [("i1", _compare(code, predicate, a, b))]
    elif name == "cmpf":
        cases = [*_FLOAT_PREDICATES.values()][op.choice("predicate", [*_FLOAT_PREDICATES])]
        results = [("i1", code.compute("FCMP", bits, a, b, cases))]
    elif name == "addui_extended":
        total = code.compute("ADD", bits, a, b)
        results = [(kind, total), ("i1", _compare(code, "ult", total, a))]
    elif name.endswith("_extended"):
        high = code.compute(f"MULHIGH{name[3].upper()}", bits, a, b)
        results = [(kind, code.compute("MUL", bits, a, b)), (kind, high)]
    else:
        is_first = _compare(code, name[3] + ("lt" if name.startswith("min") else "gt"), a, b)
        results = [(kind, code.compute("SELECT", bits, a, b, is_first))]
    return code.define(*(ScalarSlot(*result) for result in results))


def _select(code: Assembler, op: Op) -> None:
    if len(op.fields["$operands"]) != 3:
        raise op.error(Code.SYNTAX, "arith.select takes 3 operands")
    condition = code.scalar(op.fields["$operands"][0]).slot
    _, first, second = code.values("$operands")
    slots = [
        a if a == b else code.compute("SELECT", 64, a, b, condition)
        for a, b in code.pairs(first, second)
    ]
    if isinstance(first, ScalarSlot):
        code.define(first._replace(slot=slots[0]))
    elif isinstance(first, VectorSlots):
        code.define(first._replace(lanes=tuple(slots)))
    else:
        sizes, strides = slots[2 : 2 + len(first.sizes)], slots[2 + len(first.sizes) :]
        code.define(ViewSlots(first.element, slots[0], slots[1], tuple(sizes), tuple(strides)))


def _load(code: Assembler, op: Op) -> None:
    view = code.view()
    offset = code.offset(view, code.slot_list("indices"))
    slot = code.compute("LOAD", bits_of(op, view.element), view.memory, offset)
    code.define(ScalarSlot(view.element, slot))


def _store(code: Assembler, op: Op) -> None:
    view, value = code.view(), code.scalar(op.need("value"))
    if value.type != view.element:
        raise op.error(Code.TYPE_MISMATCH, f"the buffer holds {view.element}, not {value.type}")
    offset = code.offset(view, code.slot_list("indices"))
    code.emit("STORE", bits_of(op, view.element), value.slot, view.memory, offset)


def _copy(code: Assembler, op: Op) -> None:
    source, target = code.view(), code.view("target")
    code.pairs(source, target)
    loops = []
    for size in source.sizes:
        index = code.compute("MOVE", 64, code.zero)
        loops.append((index, code.place(Label()), Label()))
        code.jump(loops[-1][2], "JUMP_UNLESS", code.compute("LTS", 1, index, size))
    indices, bits = [index for index, _, _ in loops], bits_of(op, source.element)
    value = code.compute("LOAD", bits, source.memory, code.offset(source, indices))
    code.emit("STORE", bits, value, target.memory, code.offset(target, indices))
    for index, head, end in reversed(loops):
        code.emit("ADD", 64, index, index, code.constant(1))
        code.jump(head)
        code.place(end)


def _dim(code: Assembler, op: Op) -> None:
    sizes, index = code.view().sizes, code.known(code.slot("index"))
    if index is None or not 0 <= index < len(sizes):
        raise op.error(Code.NOT_MODELLED, "memref.dim needs a constant index within the rank")
    code.define(ScalarSlot("index", sizes[index]))


def _subview(code: Assembler, op: Op) -> None:
    view, shape = code.view(), list(op.get("$result", MemRef).shape or ())
    offset = code.offset(view, code.slot_list("offsets"))
    sizes, steps = code.slot_list("sizes"), code.slot_list("strides")
    if not len(sizes) == len(steps) == len(view.sizes) >= len(shape):
        raise op.error(Code.SYNTAX, f"this subview needs {len(view.sizes)} sizes and strides")
    kept: list[tuple[int, int]] = []
    for d, (size, step, stride) in enumerate(zip(sizes, steps, view.strides, strict=True)):
        spare = len(sizes) - d - (len(shape) - len(kept))
        if not (spare and code.known(size) == 1 and shape[len(kept) :][:1] != [1]):
            kept.append((size, code.multiply_add(stride, step, code.zero)))
    if len(kept) != len(shape):
        raise op.error(Code.TYPE_MISMATCH, "a subview can only drop dimensions of size 1")
    parts = tuple(size for size, _ in kept), tuple(stride for _, stride in kept)
    code.define(ViewSlots(view.element, view.memory, offset, *parts))


def _reinterpret(code: Assembler, op: Op) -> None:
    view, sizes = code.view(), code.slot_list("sizes")
    width = code.constant(code.element_bytes(view.element))
    offsets, strides = (
        [code.multiply_add(slot, width, code.zero) for slot in code.slot_list(key)]
        for key in ("offsets", "strides")
    )
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise op.error(Code.SYNTAX, f"{op.name} takes one offset, and a stride for each size")
    code.define(ViewSlots(view.element, view.memory, offsets[0], tuple(sizes), tuple(strides)))


def _reshape(code: Assembler, op: Op) -> None:
    """Translates `memref.view`, and the reshapes of a dense buffer."""
    view, kind = code.view(), op.get("$result", MemRef)
    is_view, given = op.name == "memref.view", iter(code.slot_list("sizes"))
    if kind.shape is None or (None in kind.shape and not is_view):
        raise op.error(Code.NOT_MODELLED, f"the model needs a fixed shape, not {kind}")
    if view != code.dense(view.element, view.memory, view.offset, view.sizes):
        raise op.error(Code.NOT_MODELLED, f"the model takes {op.name} only of a dense buffer")
    sizes = [next(given, code.zero) if n is None else code.constant(n) for n in kind.shape]
    shift = code.slot("byte_shift") if is_view else code.zero
    offset = code.multiply_add(shift, code.constant(1), view.offset)
    code.define(code.dense(kind.element, view.memory, offset, sizes))


def _allocate(code: Assembler, op: Op) -> None:
    code.define(code.whole(code.device.new_buffer(op, op.get("$result", MemRef))))


def _get_global(code: Assembler, op: Op) -> None:
    declared = code.device.symbol(op, op.get("name", str), ("memref.global",), "memref.global")
    if declared not in code.globals:
        code.globals[declared] = code.device.new_buffer(declared, declared.get("type", MemRef))
    code.define(code.whole(code.globals[declared]))


def _use_lock(code: Assembler, op: Op) -> None:
    lock = code.device.lock(op, op.need("lock"))
    value = code.scalar(op.fields.get("value", 1)).slot
    if op.fields.get("blocking") in ("NonBlocking", 0):
        raise op.error(Code.NOT_MODELLED, "the model has no NonBlocking lock ops")
    code.use_lock(_LOCK_OPS[lock_action(op)], lock, value)


TRANSLATORS: dict[str, Callable[[Assembler, Op], None]] = {
    **dict.fromkeys(("arith.cmpi", *ARITH, *core_syntax.FLOAT_ARITH), _arith),
    "arith.constant": lambda code, op: code.define(code.literal(op)),
    "arith.select": _select,
    **dict.fromkeys(("memref.load", "affine.load"), _load),
    **dict.fromkeys(("memref.store", "affine.store"), _store),
    **dict.fromkeys(("memref.view", "memref.collapse_shape", "memref.expand_shape"), _reshape),
    "memref.cast": lambda code, op: code.define(code.view()),
    "memref.assume_alignment": lambda code, op: code.define(code.view()),
    **dict.fromkeys(("memref.alloc", "memref.alloca"), _allocate),
    **dict.fromkeys(("memref.dealloc", "aie.event"), lambda code, op: None),
    "memref.copy": _copy,
    "memref.dim": _dim,
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.get_global": _get_global,
    "aie.use_lock": _use_lock,
    "cf.assert": lambda code, op: code.emit("ASSERT", a=code.slot("condition")),
}
