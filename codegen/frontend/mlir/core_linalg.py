"""The `linalg` ops of a core that work on buffers element by element."""

from __future__ import annotations

from codegen.diag import Code
from codegen.frontend.mlir.core_arith import combine
from codegen.frontend.mlir.core_code import Assembler, Translator, bits_of
from codegen.frontend.mlir.core_syntax import define
from codegen.frontend.mlir.core_values import each_index
from codegen.frontend.mlir.literals import FLOAT_BITS
from codegen.frontend.mlir.record import Op
from codegen.ir.configuration import ScalarSlot, ViewSlots

_INPUTS = {"linalg.fill": 1, "linalg.copy": 1, "linalg.add": 2, "linalg.sub": 2, "linalg.mul": 2}


def _require_same_shape(code: Assembler, first: ViewSlots, second: ViewSlots) -> None:
    """Sizes that are not known yet are compared when the core runs."""
    sizes = list(zip(first.sizes, second.sizes, strict=False))
    differ = any(a != b and None not in (code.known(a), code.known(b)) for a, b in sizes)
    if differ or len(first.sizes) != len(second.sizes):
        raise code.error(Code.TYPE_MISMATCH, f"the buffers of {code.op.name} differ in shape")
    for a, b in sizes:
        if a != b:
            code.emit("ASSERT", a=code.compute("EQ", 1, a, b))


def _input(code: Assembler, name: object, target: ViewSlots) -> ScalarSlot | ViewSlots:
    op = code.op
    value = code.scalar(name) if op.name == "linalg.fill" else code.buffer(name)
    element = value.type if isinstance(value, ScalarSlot) else value.element
    if element != target.element:
        message = f"the model cannot run {op.name} from {element} to {target.element}"
        raise op.error(Code.NOT_MODELLED, message, "convert with an arith op")
    if isinstance(value, ViewSlots):
        _require_same_shape(code, value, target)
    return value


def _elementwise(code: Assembler, op: Op) -> None:
    names, outputs = op.get("inputs", list), op.get("outputs", list)
    if (len(names), len(outputs)) != (_INPUTS[op.name], 1):
        raise op.error(Code.SYNTAX, f"{op.name} takes {_INPUTS[op.name]} ins and 1 outs")
    target = code.buffer(outputs[0])
    inputs, bits = [_input(code, name, target) for name in names], bits_of(op, target.element)
    if len(inputs) == 2 and bits == 1:
        raise op.error(Code.NOT_MODELLED, f"the model cannot run {op.name} on i1")
    with each_index(code, target) as indices:
        result, *others = (
            value.slot
            if isinstance(value, ScalarSlot)
            else code.compute("LOAD", bits, value.memory, code.offset(value, indices))
            for value in inputs
        )
        if others:
            name = op.name.removeprefix("linalg.") + ("f" if target.element in FLOAT_BITS else "i")
            result = combine(code, name, target.element, result, *others)
        code.emit("STORE", bits, result, target.memory, code.offset(target, indices))
    code.define()


define(" ".join(_INPUTS), "attrs ins ( *inputs : types ) outs ( *outputs : types ) attrs results")

TRANSLATORS: dict[str, Translator] = dict.fromkeys(_INPUTS, _elementwise)
