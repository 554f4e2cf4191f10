"""The operators of `ir.expr` on strided intervals. A result holds every value that can occur."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from codegen.ir.expr import COMPARISONS, DIVISIONS, INT64_MAX, MEANING


class Interval(NamedTuple):
    """The values from `low` to `high` in steps of `stride`, which is 0 for a single value."""

    low: int
    high: int
    stride: int

    def holds(self, value: int) -> bool:
        return self.low <= value <= self.high and (value - self.low) % (self.stride or 1) == 0

    @property
    def truth(self) -> bool | None:
        if not self.stride:
            return bool(self.low)
        return None if self.holds(0) else True


def exactly(value: int) -> Interval:
    return Interval(value, value, 0)


def between(low: int, high: int, stride: int = 1, anchor: int = 0) -> Interval:
    """Gives the values within the bounds that differ from `anchor` by a multiple of `stride`."""
    if not stride:
        return exactly(anchor)
    low, high = low + (anchor - low) % stride, high - (high - anchor) % stride
    return Interval(low, high, stride if low < high else 0)


def join(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), max(a.high, b.high), gcd(a.stride, b.stride, a.low - b.low))


def extreme(a: Interval, b: Interval, is_least: bool) -> Interval:
    pick = min if is_least else max
    return between(pick(a.low, b.low), pick(a.high, b.high), join(a, b).stride, a.low)


_EITHER = Interval(0, 1, 1)
_ANY = Interval(-(1 << 128), 1 << 128, 1)
"""This stands for the result of a division by 0, or of a shift by a wrong count."""


def negate(a: Interval) -> Interval:
    return _EITHER if a.truth is None else exactly(int(not a.truth))


def apply(op: str, a: Interval, b: Interval) -> Interval:
    """Applies any operator that has two operands."""
    if op in DIVISIONS and b.holds(0):
        return _ANY
    if op in ("<<", ">>") and not 0 <= b.low <= b.high <= 64:
        return _ANY
    if not a.stride and not b.stride:
        return exactly(MEANING[op](a.low, b.low))
    if op in COMPARISONS:
        return _compare(op, apply("-", a, b))
    match op:
        case "+":
            return Interval(a.low + b.low, a.high + b.high, gcd(a.stride, b.stride))
        case "-":
            return Interval(a.low - b.high, a.high - b.low, gcd(a.stride, b.stride))
        case "*":
            stride = gcd(a.stride * b.stride, a.stride * b.low, b.stride * a.low)
            return between(*_corners(op, a, (b.low, b.high)), stride, a.low * b.low)
        case "/" | "floor_div" | "ceil_div":
            return _quotient(op, a, b)
        case "%":
            return _remainder(a, b)
        case "<<" | ">>":
            power = between(1 << b.low, 1 << b.high, 1 << b.low)
            return apply("*" if op == "<<" else "floor_div", a, power)
        case "&" | "|" | "^":
            return _bitwise(op, a, b)
        case "&&" | "||":
            decisive = op == "||"
            return exactly(int(decisive)) if decisive in (a.truth, b.truth) else _EITHER
        case "signed":
            return _wrapped(a, -(1 << b.low - 1), 1 << b.low)
        case "unsigned":
            return _wrapped(a, 0, 1 << b.low)
        case "mul_capped":
            return extreme(apply("*", a, b), exactly(INT64_MAX), is_least=True)
    assert op == "mul_high", op
    return apply(">>", apply("*", a, b), exactly(64))


def _corners(op: str, a: Interval, others: tuple[int, ...]) -> tuple[int, int]:
    corners = [MEANING[op](x, y) for x in (a.low, a.high) for y in others]
    return min(corners), max(corners)


def _compare(op: str, difference: Interval) -> Interval:
    cases = [difference.low, difference.high]
    if difference.holds(0):
        cases.append(0)
    outcomes = {MEANING[op](case, 0) for case in cases}
    return exactly(outcomes.pop()) if len(outcomes) == 1 else _EITHER


def _quotient(op: str, a: Interval, b: Interval) -> Interval:
    divisors = tuple(d for d in (b.low, -1, 1, b.high) if b.low <= d <= b.high)
    low, high = _corners(op, a, divisors)
    rounds_one_way = op != "/" or a.low >= 0 or a.high <= 0 or a.low % b.low == 0
    is_even = not b.stride and a.stride % b.low == 0 and rounds_one_way
    return between(low, high, a.stride // abs(b.low) if is_even else 1, low)


def _remainder(a: Interval, b: Interval) -> Interval:
    quotient = _quotient("/", a, b)
    most = max(-b.low, b.high) - 1
    low, high = max(min(a.low, 0), -most), min(max(a.high, 0), most)
    if quotient.stride:
        return between(low, high, gcd(a.stride, b.low, b.stride), a.low)
    rest = apply("-", a, apply("*", quotient, b))
    return between(max(low, rest.low), min(high, rest.high), rest.stride, rest.low)


def _wrapped(a: Interval, least: int, period: int) -> Interval:
    turns = (a.low - least) // period
    if turns == (a.high - least) // period:
        return Interval(a.low - turns * period, a.high - turns * period, a.stride)
    return between(least, least + period - 1, gcd(a.stride, period), a.low)


def _bitwise(op: str, a: Interval, b: Interval) -> Interval:
    """The bits that all values of both operands share, at the top and at the bottom, stay known."""
    if op == "&":
        for value, mask in (a, b), (b, a):
            if not mask.stride and mask.low >= 0 and mask.low & mask.low + 1 == 0:
                return _wrapped(value, 0, mask.low + 1)
            if not mask.stride and mask.low < 0 and -mask.low & ~mask.low == 0:
                unit = exactly(-mask.low)
                return apply("*", apply("floor_div", value, unit), unit)
    anchor, stride = MEANING[op](a.low, b.low), gcd(a.stride, b.stride)
    if any(x.low < 0 <= x.high for x in (a, b)):
        span = 1 << max(abs(n).bit_length() for x in (a, b) for n in (x.low, x.high))
        low, high = -span, span - 1
    else:
        span = 1 << max((x.low ^ x.high).bit_length() for x in (a, b))
        low, high = anchor & -span, anchor | span - 1
    for x in a, b:
        if op == "&" and x.low >= 0:
            low, high = max(low, 0), min(high, x.high)
    return between(low, high, stride & -stride, anchor)
