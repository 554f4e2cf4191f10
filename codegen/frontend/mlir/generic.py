"""MLIR's generic form: `"name"(operands)[successors] <{properties}> (regions) {attrs} : type`."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from codegen.diag import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir import syntax
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.memref import MemRef

_DYNAMIC = -(1 << 63)
"""In a `static_*` list, this stands for the next operand."""


def read(s: Scanner, op: Op, spelling: syntax.Syntax | None) -> None:
    """Passes over an op that has no `spelling`."""
    known = spelling is not None
    operands = s.enclosed("()", at.ref)
    successors = s.enclosed("[]", at.label) if s.sees("[") else []
    given: dict[str, Any] = {}
    if s.accept("<"):
        given |= _dictionary(s, known)
        s.expect(">")
    regions = s.enclosed("()", Scanner.region) if s.sees("(") else []
    given |= _dictionary(s, known)
    s.expect(":")
    operand_types = s.enclosed("()", at.type_)
    s.expect("->")
    result_types = at.types(s)
    if spelling is None:
        return

    fields = op.fields = {key: value for key, value in given.items() if not key.startswith("$")}
    fields.update(zip(("dest", "chain"), successors, strict=False))
    fields["$regions"] = regions
    if successors:
        fields["$successors"] = successors
    fields["$results"] = result_types
    if result_types:
        fields["$result"] = result_types[0]
    if operand_types:
        fields["$type"] = operand_types[-1 if op.name == "arith.select" else 0]
    if op.name == "arith.constant" and type(fields.get("value")) is bool:
        fields["$result"] = "i1"
    if op.name == "aiex.npu.address_patch":
        operands = _patch_operands(op, operands, operand_types)
    _name_operands(op, operands, spelling.operands)
    _merge_static(op)
    if regions and op.name in ("aie.runtime_sequence", "aie.bd_chain", "func.func", "scf.for"):
        end = s.pos
        s.seek(regions[0] + 1)
        fields["$args"] = syntax.arguments(s) if s.match(at.LABEL) and s.sees("(") else []
        s.pos = end


def _dictionary(s: Scanner, known: bool) -> dict[str, Any]:
    if not known and s.sees("{"):
        s.region()
    return at.dictionary(s) if known else {}


def _patch_operands(op: Op, operands: list[at.Ref], types: list[at.Type]) -> list[at.Ref]:
    """Names the buffer and the offset, and gives what is left: the register, if it is computed."""
    op.fields.pop("operandSegmentSizes", None)
    rest = []
    for name, kind in zip_longest(operands, types[: len(operands)]):
        if type(kind) is MemRef and "buffer" not in op.fields:
            op.fields["buffer"] = name
        else:
            rest.append(name)
    if rest:
        op.fields["arg_plus"] = rest.pop()
    return rest


def _name_operands(op: Op, operands: list[at.Ref], roles: list[str]) -> None:
    if "operandSegmentSizes" in op.fields:
        counts = op.integers("operandSegmentSizes")
        counts = counts + [0] * (len(roles) - len(counts))
        del op.fields["operandSegmentSizes"]
    else:
        spare, counts = len(operands) - sum(role[-1] not in "?*" for role in roles), []
        for role in roles:
            counts.append(spare if role[-1] == "*" else min(spare, 1) if role[-1] == "?" else 1)
            if role[-1] in "?*":
                spare -= counts[-1]
    fits = all(
        count >= 0 if role[-1] == "*" else count == 1 or (count == 0 and role[-1] == "?")
        for role, count in zip(roles, counts, strict=False)
    )
    if not fits or sum(counts[: len(roles)]) != len(operands) or any(counts[len(roles) :]):
        raise op.error(Code.SYNTAX, f"{op.name} does not take these {len(operands)} operands")
    for role, count in zip(roles, counts, strict=False):
        taken, operands = operands[:count], operands[count:]
        if role[-1] == "*":
            op.fields[role[:-1]] = taken
        elif taken:
            op.fields[role.rstrip("?")] = taken[0]


def _merge_static(op: Op) -> None:
    """Joins `static_x` and the operands `x` into one field, as the custom form writes them."""
    for key in ("offset", "len"):
        if f"static_{key}" in op.fields:
            op.fields.setdefault(key, op.fields.pop(f"static_{key}"))
    for key in ("offsets", "sizes", "strides"):
        if f"static_{key}" in op.fields:
            static, dynamic = op.integers(f"static_{key}"), op.get(key, list, [])
            if static.count(_DYNAMIC) != len(dynamic):
                message = f"{key} needs {static.count(_DYNAMIC)} operands, but has {len(dynamic)}"
                raise op.error(Code.SYNTAX, message)
            rest = iter(dynamic)
            op.fields[key] = [next(rest) if item == _DYNAMIC else item for item in static]
            del op.fields[f"static_{key}"]
