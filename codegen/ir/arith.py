"""The meaning of each integer operator, for constants and run-time values alike.

Results wrap as in MLIR. Where MLIR leaves the result undefined, there is a check instead, or,
for the most negative number divided by -1, the wrapped quotient.
"""

from __future__ import annotations

from collections.abc import Callable

from codegen.diag import Code
from codegen.ir import expr as x
from codegen.ir.checks import Checker
from codegen.ir.expr import Int

Operator = Callable[..., Int]
"""Takes a `Checker`, the width of the arguments, and the arguments."""


def type_range(bits: int) -> tuple[int, int]:
    return (0, 1) if bits == 1 else (-(1 << bits - 1), (1 << bits - 1) - 1)


def wrap(value: Int, bits: int) -> Int:
    """`value` as an operand of that width holds it."""
    return x.unsigned(value, 1) if bits == 1 else x.signed(value, bits)


def apply(operator: str, args: tuple[Int, ...], bits: int, to_bits: int, check: Checker) -> Int:
    return wrap(OPERATORS[operator](check, bits, *args), to_bits)


def _as_signed(value: Int, bits: int) -> Int:
    return 0 - value if bits == 1 else value


def _division(op: str, view: Callable[[Int, int], Int]) -> Operator:
    def divide(check: Checker, bits: int, a: Int, b: Int) -> Int:
        a, b = view(a, bits), view(b, bits)
        check.require(x.compare("!=", b, 0), b, Code.DIVISION_BY_ZERO, "the divisor", "not be 0")
        least, most = type_range(bits)
        if bits == 1 or x.low(a) > least or not x.low(b) <= -1 <= x.high(b):
            return x.divide(op, a, b)
        by_minus_one = 0 if op == "%" else x.signed(0 - a, bits)
        if b == -1:
            return by_minus_one
        otherwise = x.divide(op, a, b)
        if type(otherwise) is x.Node:  # Only a divisor of -1 could have left the type.
            limits = max(otherwise.low, least), min(otherwise.high, most)
            otherwise = x.Node(otherwise.op, otherwise.args, *limits, 1)
        return x.select(x.equal(b, -1), by_minus_one, otherwise)

    return divide


def _shift(shift: Callable[[Int, Int], Int], view: Callable[[Int, int], Int]) -> Operator:
    def shifted(check: Checker, bits: int, a: Int, count: Int) -> Int:
        count = check.within(count, 0, bits - 1, Code.SHIFT_RANGE, "the shift count")
        return shift(view(a, bits), count)

    return shifted


def _comparison(op: str, view: Callable[[Int, int], Int]) -> Operator:
    return lambda check, bits, a, b: x.compare(op, view(a, bits), view(b, bits))


def _extreme(op: str, view: Callable[[Int, int], Int]) -> Operator:
    def extreme(check: Checker, bits: int, a: Int, b: Int) -> Int:
        chosen = x.select(x.compare(op, view(a, bits), view(b, bits)), a, b)
        if view is x.unsigned or bits == 1:
            return chosen
        pick = min if op == "<" else max
        return x.known(chosen, pick(x.low(a), x.low(b)), pick(x.high(a), x.high(b)))

    return extreme


def _logic(op: str, on_bools: Callable[[Int, Int], Int]) -> Operator:
    return lambda check, bits, a, b: on_bools(a, b) if bits == 1 else x.bitwise(op, a, b)


def _high_unsigned(check: Checker, bits: int, a: Int, b: Int) -> Int:
    a, b = x.unsigned(a, bits), x.unsigned(b, bits)
    if bits <= 32:
        return x.shift_right(a * b, bits)
    return x.multiply_high(x.shift_left(a, 64 - bits), b)


def _high_signed(check: Checker, bits: int, a: Int, b: Int) -> Int:
    a, b = _as_signed(a, bits), _as_signed(b, bits)
    if bits <= 32:
        return x.shift_right(a * b, bits)
    high = _high_unsigned(check, bits, a, b)
    for sign, other in ((a, b), (b, a)):
        high = x.signed(high - x.select(x.compare("<", sign, 0), other, 0), 64)
    return high


def _carry(check: Checker, bits: int, a: Int, b: Int) -> Int:
    return x.compare("<", x.unsigned(a + b, bits), x.unsigned(a, bits))


_ORDERS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}

OPERATORS: dict[str, Operator] = {
    "addi": lambda check, bits, a, b: a + b,
    "subi": lambda check, bits, a, b: a - b,
    "muli": lambda check, bits, a, b: a * b,
    "divsi": _division("/", _as_signed),
    "divui": _division("/", x.unsigned),
    "remsi": _division("%", _as_signed),
    "remui": _division("%", x.unsigned),
    "floordivsi": _division("floor_div", _as_signed),
    "ceildivsi": _division("ceil_div", _as_signed),
    "ceildivui": _division("ceil_div", x.unsigned),
    "andi": _logic("&", x.all_of),
    "ori": _logic("|", x.any_of),
    "xori": _logic("^", lambda a, b: x.compare("!=", a, b)),
    "shli": _shift(x.shift_left, x.unsigned),
    "shrui": _shift(x.shift_right, x.unsigned),
    "shrsi": _shift(x.shift_right, _as_signed),
    "minsi": _extreme("<", _as_signed),
    "maxsi": _extreme(">", _as_signed),
    "minui": _extreme("<", x.unsigned),
    "maxui": _extreme(">", x.unsigned),
    "eq": _comparison("==", lambda value, bits: value),
    "ne": _comparison("!=", lambda value, bits: value),
    **{f"s{name}": _comparison(op, _as_signed) for name, op in _ORDERS.items()},
    **{f"u{name}": _comparison(op, x.unsigned) for name, op in _ORDERS.items()},
    "select": lambda check, bits, condition, a, b: x.select(condition, a, b),
    "cast_signed": lambda check, bits, a: _as_signed(a, bits),
    "cast_unsigned": lambda check, bits, a: x.unsigned(a, bits),
    "carry": _carry,
    "high_signed": _high_signed,
    "high_unsigned": _high_unsigned,
}
