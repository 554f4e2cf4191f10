"""A core's integer instructions, on values that may depend on the arguments or be unknown."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from codegen.ir.configuration import Instruction
from codegen.prover.induction.values import (
    ArgumentClass,
    Column,
    Unproved,
    Value,
    column_of,
    signed,
)

_ANY_SIGN: dict[str, Callable[..., Column]] = {
    "MOVE": lambda a: a, "ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul,
    "AND": operator.and_, "OR": operator.or_, "XOR": operator.xor,
    "EQ": lambda a, b: -1 * (a == b), "NE": lambda a, b: -1 * (a != b),
    "LTS": lambda a, b: -1 * (a < b), "LES": lambda a, b: -1 * (a <= b),
    "LTU": lambda a, b: -1 * ((a < b) ^ (a < 0) ^ (b < 0)),
    "LEU": lambda a, b: -1 * ((a <= b) ^ (a < 0) ^ (b < 0)),
    "MULADD": lambda a, b, addend: a * b + addend,
    "SELECT": lambda a, b, is_a: np.where(is_a, a, b),
}  # fmt: skip
_SHIFTS: dict[str, Callable[..., Column]] = {
    "SHL": operator.lshift, "SHRS": operator.rshift, "SHRU": operator.rshift
}  # fmt: skip
_DIVISIONS: dict[str, Callable[..., Column]] = {
    **dict.fromkeys(("DIVS", "DIVU", "FLOORDIV"), operator.floordiv),
    **dict.fromkeys(("REMS", "REMU"), operator.mod),
    **dict.fromkeys(("CEILDIV", "CEILDIVU"), lambda a, b: -(-a // b)),
}
"""These, and the shifts, are right only where no operand is negative."""
_FUNCTIONS = _ANY_SIGN | _SHIFTS | _DIVISIONS
_MONOTONE = ("MOVE", "ADD", "SUB", "MUL", "MULADD", "LTS", "LES", "SELECT")
COMPUTED = {*_FUNCTIONS, "ZEXT", "MULHIGHS"}


class Interval(NamedTuple):
    """A value is only known to lie within these limits, as one that follows a loop's counter."""

    least: int
    most: int


def estimate(s: Instruction, operands: list[Value | Interval]) -> Value | Interval:
    """Each function of `_MONOTONE` has its extremes where its operands have theirs."""
    if s.name in _SHIFTS or s.name in _DIVISIONS:
        _require_defined(s, operands[1])
    if s.name not in _MONOTONE or None in operands:
        return None
    if s.name == "SELECT":
        corners = [*_bounds(operands[0]), *_bounds(operands[1])]
    else:
        corners = [_FUNCTIONS[s.name](*corner) for corner in product(*map(_bounds, operands))]
    least, most = min(corners), max(corners)
    if (signed(least, s.bits), signed(most, s.bits)) != (least, most):
        return None
    return least if least == most else Interval(least, most)


def _require_defined(s: Instruction, second: Value | Interval) -> None:
    least, most = _bounds(second)
    if least < (s.name in _DIVISIONS) or (s.name in _SHIFTS and most >= s.bits):
        raise Unproved("a core may divide by 0, or shift too far")


def compute(s: Instruction, operands: list[Value], arguments: ArgumentClass) -> Value:
    """Anything that could make the core fail is not proved."""
    name, a, b = s.name, operands[0], operands[-1]
    if name in _SHIFTS or name in _DIVISIONS:
        _require_defined(s, b)
        if a is None or _bounds(a)[0] < 0:
            return None
    elif name == "ZEXT":
        mask = -1 if s.c == 64 else (1 << s.c) - 1
        return arguments.apply((name, mask, s.bits), lambda a: signed(a & mask, s.bits), operands)
    elif name == "MULHIGHS":  # It guards a product against overflow.
        if a is None or b is None or max(map(abs, _bounds(a) + _bounds(b))) >> s.bits // 2 - 1:
            return None
        return arguments.apply(name, lambda a, b: a * b >> 63, operands)
    function = _FUNCTIONS[name]
    return arguments.apply((name, s.bits), lambda *all: signed(function(*all), s.bits), operands)


def _bounds(value: Value | Interval) -> tuple[int, int]:
    if isinstance(value, Interval):
        return value
    column = column_of(value)
    return (value, value) if isinstance(value, int) else (int(column.min()), int(column.max()))
