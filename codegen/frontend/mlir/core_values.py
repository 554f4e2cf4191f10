"""The ops of a core that have no control flow: `memref` and locks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from codegen.diag import Code
from codegen.frontend.mlir.core_code import Assembler, Translator, bits_of
from codegen.frontend.mlir.record import Op, lock_action
from codegen.ir.configuration import ScalarSlot, ViewSlots
from codegen.ir.memref import MemRef

_LOCK_OPS = {"Acquire": "ACQUIRE", "Release": "RELEASE", "AcquireGreaterEqual": "ACQUIRE_AT_LEAST"}


def load(code: Assembler, indices: Sequence[int]) -> None:
    view = code.view()
    bits, offset = bits_of(code.op, view.element), code.offset(view, indices)
    code.define(ScalarSlot(view.element, code.compute("LOAD", bits, view.memory, offset)))


def store(code: Assembler, indices: Sequence[int]) -> None:
    op = code.op
    view, value = code.view(), code.scalar(op.need("value"))
    if value.type != view.element:
        raise op.error(Code.TYPE_MISMATCH, f"the buffer holds {view.element}, not {value.type}")
    offset = code.offset(view, indices)
    code.emit("STORE", bits_of(op, view.element), value.slot, view.memory, offset)


@contextmanager
def each_index(code: Assembler, view: ViewSlots) -> Iterator[list[int]]:
    """Repeats what is assembled inside for each element, in row-major order."""
    with ExitStack() as loops:
        yield [loops.enter_context(code.loop(code.zero, n, code.constant(1))) for n in view.sizes]


def _copy(code: Assembler, op: Op) -> None:
    source, target = code.view(), code.view("target")
    code.pairs(source, target)
    bits = bits_of(op, source.element)
    with each_index(code, source) as indices:
        value = code.compute("LOAD", bits, source.memory, code.offset(source, indices))
        code.emit("STORE", bits, value, target.memory, code.offset(target, indices))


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


def _sizes(code: Assembler, op: Op) -> list[int]:
    """Gives the sizes of the result. The op lists all of them, or else just the unknown ones."""
    kind, given = op.get("$result", MemRef), code.slot_list("sizes")
    if kind.shape is not None and len(given) == len(kind.shape):
        return given
    if kind.shape is None or len(given) != kind.shape.count(None):
        raise op.error(Code.NOT_MODELLED, f"the model needs each size of {kind}")
    return [given.pop(0) if size is None else code.constant(size) for size in kind.shape]


def _view(code: Assembler, op: Op) -> None:
    view = code.view()
    if view != code.dense(view.element, view.memory, view.offset, view.sizes):
        raise op.error(Code.NOT_MODELLED, f"the model takes {op.name} only of a dense buffer")
    offset = code.multiply_add(code.slot("byte_shift"), code.constant(1), view.offset)
    code.define(
        code.dense(op.get("$result", MemRef).element, view.memory, offset, _sizes(code, op))
    )


def _groups(op: Op, rank: int) -> list[range]:
    """Gives the runs of dimensions that a reshape joins, or splits into."""
    groups, start = [], 0
    for group in op.get("reassociation", list):
        groups.append(range(start, start + len(group) if type(group) is list else start))
        start = groups[-1].stop
    is_listed = [list(group) for group in groups if group] == op.fields["reassociation"]
    if not is_listed or (groups and start != rank):
        raise op.error(Code.BAD_ATTRIBUTE, f"the groups must list {rank} dimensions, in order")
    return groups


def _collapse(code: Assembler, op: Op) -> None:
    view, sizes, strides = code.view(), [], []
    for group in _groups(op, len(view.sizes)):
        *outer, inner = [d for d in group if code.known(view.sizes[d]) != 1] or [group[-1]]
        size, stride = view.sizes[inner], view.strides[inner]
        for d in reversed(outer):
            extent = code.known(code.multiply_add(size, stride, code.zero))
            if extent is not None and code.known(view.strides[d]) not in (None, extent):
                raise op.error(Code.BAD_BUFFER, "the dimensions to collapse are not contiguous")
            size = code.multiply_add(size, view.sizes[d], code.zero)
        sizes.append(size)
        strides.append(stride)
    code.define(view._replace(sizes=tuple(sizes), strides=tuple(strides)))


def _expand(code: Assembler, op: Op) -> None:
    view, sizes = code.view(), _sizes(code, op)
    groups, strides = _groups(op, len(sizes)), [code.zero] * len(sizes)
    if len(groups) != len(view.sizes):
        raise op.error(Code.BAD_ATTRIBUTE, f"the buffer needs {len(view.sizes)} groups")
    for group, stride in zip(groups, view.strides, strict=True):
        strides[group[-1]] = stride
        for d in reversed(group[1:]):
            strides[d - 1] = code.multiply_add(strides[d], sizes[d], code.zero)
    code.define(view._replace(sizes=tuple(sizes), strides=tuple(strides)))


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


TRANSLATORS: dict[str, Translator] = {
    "memref.load": lambda code, op: load(code, code.slot_list("indices")),
    "memref.store": lambda code, op: store(code, code.slot_list("indices")),
    "memref.view": _view,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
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
