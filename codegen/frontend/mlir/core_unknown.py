"""The ops of a core that the model cannot run. One that only computes gives unknown values."""

from __future__ import annotations

import re

from codegen.diag import CodegenError
from codegen.frontend.mlir.attributes import Ref
from codegen.frontend.mlir.core_code import UNKNOWN, Assembler
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import SUFFIX
from codegen.ir.configuration import ScalarSlot, Touch, ViewSlots

HELP = "move it into a function that is only declared, and bind that as a kernel"

_TOKEN = re.compile(rf"%(?P<value>{SUFFIX}(?:#\d++)?)|\b(?P<outs>outs)\b")
_MAY_WAIT = re.compile(
    r"""(?<![\w.!#%@$])
        (?: aiex?\.(?!event\b)\w | (?:func\.|llvm\.)?call(?:_indirect|_intrinsic)?\b
          | llvm\.(?:inline_asm|invoke) | cf\.assert
          | [\w.]*(?:acquire|release|lock\b|barrier|cascade|stream|\.[ms]cd\b|\.(?:ms|ss)\b) )""",
    re.VERBOSE,
).search
_NOT_CODE = re.compile(r'//[^\n]*+|"(?![\w.$]++"\s*+\()(?:[^"\\\n]|\\.)*+"')
_ENDS_BLOCK = re.compile(r"(?:^|[._])(?:br|switch|return|unreachable|yield)$").search
_GIVES_ADDRESS = re.compile(r"(?:memref|tensor|ptr)\b(?!.*(?:->|\bto\b))|pointer|ptrtoint", re.S)
_READS = re.compile(r"load|read|gather|\.upd$").search
_WRITES = re.compile(r"store|write|scatter").search
_ONLY_NAMES = re.compile(r"^(?:arith|index)\.|cast|view|shape|transpose|extract|ptr").search


def skip(code: Assembler, op: Op, text: str, refusal: CodegenError, is_kernel: bool) -> None:
    """Assembles what the op may touch. It raises the refusal if the op may do more than compute."""
    plain = _NOT_CODE.sub("", text[text.index(op.name) :])
    if _ENDS_BLOCK(op.name) or (_MAY_WAIT(plain) and not is_kernel):
        raise refusal
    code.refusals += refusal.diagnostics
    views, is_output = dict[ViewSlots, Touch](), False
    for token in _TOKEN.finditer(plain):
        is_output |= bool(token["outs"])
        for view in _views(code, token["value"]) if token["value"] else ():
            views[view] = views.get(view, Touch(0)) | _direction(op, is_output, plain)
    reads = _READS(op.name) and not _ONLY_NAMES(op.name)
    only_names = bool(op.results) and _ONLY_NAMES(op.name) and not op.name.startswith("linalg.")
    for view, how in () if only_names else views.items():
        code.touch(view, how)
    gives_address = only_names or (not reads and _GIVES_ADDRESS.search(plain.rpartition(":")[2]))
    code.op = op
    for name in op.results:
        result = code.names[name] = ScalarSlot(UNKNOWN, code.compute("UNKNOWN", 64, 0))
        if gives_address:
            code.addresses[result.slot] = tuple(views)


def _views(code: Assembler, name: str) -> tuple[ViewSlots, ...]:
    """Gives the buffers that a value may lead to. A name that is defined within the op has none."""
    try:
        value = code.value(Ref(name))
    except CodegenError:
        return ()
    if isinstance(value, ScalarSlot):
        return code.addresses.get(value.slot, ())
    return (value,) if isinstance(value, ViewSlots) else ()


def _direction(op: Op, is_output: bool, text: str) -> Touch:
    if op.name.startswith("linalg.") and "outs" in text:
        return Touch.WRITES if is_output else Touch.READS
    if "{" in text.partition(":")[2] or bool(_READS(op.name)) == bool(_WRITES(op.name)):
        return Touch.EITHER | Touch.VAGUE
    return (Touch.READS if _READS(op.name) else Touch.WRITES) | Touch.VAGUE
