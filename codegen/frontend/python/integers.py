"""Python's meaning of each integer operator, for run-time values of 64 bits.

A result is exact, or else the call ends with a status. Ranges remove the checks that cannot fail.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

from codegen.diag.codes import Code
from codegen.frontend.python import polynomials as poly
from codegen.frontend.python.builder import current
from codegen.frontend.python.values import (
    INT64_MIN,
    Int,
    Interval,
    Number,
    compute,
    constant,
    interval,
    is_at_most,
    is_bool,
    is_same,
    polynomial,
    product,
    raw,
    require,
    require_within,
    span,
    widened,
)
from codegen.ir.expr import INT64_MAX

ANY = INT64_MIN, INT64_MAX
_FITS = "give a result that fits 64 bits"


def _fits(bounds: Interval) -> bool:
    return bounds[0] >= INT64_MIN and bounds[1] <= INT64_MAX


def _meet(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])


def _known(terms: poly.Polynomial) -> Number | None:
    if (value := poly.constant(terms)) is not None:
        return value
    found = current().recall(terms)
    return None if found is None else widened(found)


def _described(result: Number, terms: poly.Polynomial | None) -> Number:
    if isinstance(result, Int) and terms is not None and poly.is_small(terms):
        result.polynomial = terms
        current().remember(terms, result)
    return result


def _ring(symbol: str, a: Number, b: Number) -> Number:
    """A sum, a difference or a product."""
    (a_low, a_high), (b_low, b_high) = interval(a), interval(b)
    if symbol == "*":
        terms, bounds = poly.multiply(polynomial(a), polynomial(b)), product(*map(interval, (a, b)))
    elif symbol == "+":
        terms, bounds = poly.add(polynomial(a), polynomial(b)), (a_low + b_low, a_high + b_high)
    else:
        terms, bounds = poly.add(polynomial(a), polynomial(b), -1), (a_low - b_high, a_high - b_low)
    if (found := _known(terms)) is not None:
        return found
    if symbol == "-" and len(terms) == 1 < len(polynomial(a)) and _fits(span(terms)):
        ((serials, coefficient),) = terms  # What has cancelled may vary where this does not.
        factors = [current().recall(serial) for serial in serials]
        if all(factor is not None for factor in factors):
            return reduce(operator.mul, factors) * coefficient
    a, b, bounds = widened(a), widened(b), _meet(bounds, span(terms))
    name = {"+": "addi", "-": "subi", "*": "muli"}[symbol]
    if not _fits(bounds):
        require(bounds[0] <= INT64_MAX and bounds[1] >= INT64_MIN, a, Code.OVERFLOW, symbol, _FITS)
        if isinstance(a, Int) and isinstance(b, Int):
            _require_exact(symbol, a, b, compute(name, [a, b], ANY))
        else:
            _require_small(symbol, a, b)
    result = compute(name, [a, b], _meet(bounds, ANY))
    if isinstance(result, Int):
        result.narrow(*bounds)
    return _described(result, terms)


def _require_small(symbol: str, a: Number, b: Number) -> None:
    """With a constant operand, an overflow is a range of the other."""
    value, known = (a, raw(b)) if isinstance(a, Int) else (b, raw(a))
    assert isinstance(known, int)
    if symbol == "*":
        least, most = ANY if known > 0 else ANY[::-1]
        limits = -(-least // known), most // known
    elif symbol == "+" or value is a:
        shift = known if symbol == "+" else -known
        limits = INT64_MIN - shift, INT64_MAX - shift
    else:
        limits = known - INT64_MAX, known - INT64_MIN
    require_within(
        value, *limits, Code.OVERFLOW, f"for a result of 64 bits, an operand of {symbol}"
    )


def _require_exact(symbol: str, a: Int, b: Int, wrapped: Int) -> None:
    def op(name: str, *args: Number) -> Number:
        return compute(name, list(args), ANY)

    if symbol == "*":
        fits = compute("eq", [op("high_signed", a, b), op("shrsi", wrapped, 63)], None)
    else:
        other = op("xori", b, wrapped if symbol == "+" else a)
        fits = compute("sge", [op("andi", op("xori", a, wrapped), other), 0], None)
    require(fits, a, Code.OVERFLOW, f"the left operand of {symbol}", _FITS)


def _require_divisor(b: Number) -> None:
    require(b != 0, b, Code.DIVISION_BY_ZERO, "the divisor", "not be 0")


def _floor_divide(a: Number, b: Number) -> Number:
    _require_divisor(b)
    terms = poly.divide(polynomial(a), polynomial(b))
    if terms is not None and (found := _known(terms)) is not None:
        return found
    (low, high), a, b = interval(b), widened(a), widened(b)
    corners = [x // d for x in interval(a) for d in (low, -1, 1, high) if d and low <= d <= high]
    if max(corners) > INT64_MAX:
        require((a != INT64_MIN) | (b != -1), a, Code.OVERFLOW, "the left operand of //", _FITS)
    bounds = _meet((min(corners), max(corners)), ANY)
    return _described(compute("floordivsi", [a, b], bounds), terms)


def _modulo(a: Number, b: Number) -> Number:
    _require_divisor(b)
    if poly.divide(polynomial(a), polynomial(b)) is not None:
        return 0
    (low, high), a, b = interval(b), widened(a), widened(b)
    bounds = min(low + 1, 0), max(high - 1, 0)
    if bounds[0] == bounds[1] or (interval(a)[0] >= 0 and low >= 0):
        return compute("remsi", [a, b], _meet(bounds, (0, max(interval(a)[1], 0))))
    if low == high > 0 and low & low - 1 == 0:
        return compute("andi", [a, low - 1], bounds)
    rest = compute("remsi", [a, b], ANY)
    is_off = (rest != 0) & ((rest < 0) != (b < 0))
    return compute("select", [is_off, compute("addi", [rest, b], ANY), rest], bounds)


def _shift_left(a: Number, count: Number) -> Number:
    require_within(count, 0, INT64_MAX, Code.SHIFT_RANGE, "the shift count")
    if not isinstance(count, Int) and count < 63:
        return a * (1 << count)
    if interval(a) == (0, 0):
        return 0
    if interval(count)[1] > 63:
        require((a == 0) | (count <= 63), a, Code.OVERFLOW, "the left operand of <<", _FITS)
    a, count = widened(a), extreme(min, widened(count), 63)
    low, high = interval(count)
    bounds = product(interval(a), (1 << low, 1 << high))
    if not isinstance(a, Int) and not isinstance(count, Int):
        return a << count
    result = compute("shli", [a, count], bounds if _fits(bounds) else ANY)
    if not _fits(bounds):
        fits = compute("eq", [compute("shrsi", [result, count], ANY), a], None)
        require(fits, a, Code.OVERFLOW, "the left operand of <<", _FITS)
    return result


def _shift_right(a: Number, count: Number) -> Number:
    require_within(count, 0, INT64_MAX, Code.SHIFT_RANGE, "the shift count")
    a, count = widened(a), extreme(min, widened(count), 63)
    corners = [x >> n for x in interval(a) for n in interval(count)]
    return compute("shrsi", [a, count], (min(corners), max(corners)))


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(exponent, Int) and interval(base) == (2, 2):
        return _shift_left(1, exponent)
    times = constant(exponent, "the exponent of a run-time value", 0, 64)
    return reduce(operator.mul, [base] * times, 1)


def _bitwise(name: str, a: Number, b: Number) -> Number:
    if is_bool(a) and is_bool(b):
        if isinstance(b, Int):
            return a if a is b and name != "xori" else compute(name, [a, b], None)
        return {"andi": a if b else False, "ori": True if b else a, "xori": a != b}[name]
    a, b = widened(a), widened(b)
    ends = (*interval(a), *interval(b))
    reach = 1 << max((end if end >= 0 else ~end).bit_length() for end in ends)
    natural = [high for low, high in map(interval, (a, b)) if low >= 0]
    if name == "andi" and natural:
        return compute(name, [a, b], (0, min(natural)))
    if not isinstance(a, Int) and not isinstance(b, Int):
        return {"andi": a & b, "ori": a | b, "xori": a ^ b}[name]
    return compute(name, [a, b], (0 if len(natural) == 2 else -reach, reach - 1))


def _is_below(a: Number, b: Number) -> bool:
    gap = span(poly.add(polynomial(b), polynomial(a), -1))
    return interval(a)[1] < interval(b)[0] or gap[0] > 0


def _compare(name: str, a: Number, b: Number) -> Number:
    if name in ("eq", "ne"):
        if is_same(a, b) or interval(a) == interval(b)[::-1] == interval(b):
            return name == "eq"
        if _is_below(a, b) or _is_below(b, a):
            return name == "ne"
        if is_bool(a) and not isinstance(b, Int):
            return a if (name == "eq") == bool(b) else compute("eq", [a, 0], None)
    elif _is_below(a, b) if name == "slt" else is_at_most(a, b):
        return True
    elif is_at_most(b, a) if name == "slt" else _is_below(b, a):
        return False
    return compute(name, [widened(a), widened(b)], None)


def extreme(pick: Callable[..., int], a: Number, b: Number) -> Number:
    """`min` or `max`."""
    if is_at_most(a, b) or is_at_most(b, a):
        return a if is_at_most(a, b) == (pick is min) else b
    lows, highs = zip(interval(a), interval(b), strict=True)
    return compute(f"{pick.__name__}si", [widened(a), widened(b)], (pick(lows), pick(highs)))


def truth(thing: object) -> Number:
    """A `bool`, or a run-time one."""
    return thing != 0 if isinstance(thing, Int) else bool(thing)


def negation(thing: object) -> Number:
    return thing == 0 if isinstance(thing, Int) else not thing


OPERATORS: dict[str, Callable[[Number, Number], Number]] = {
    "+": lambda a, b: _ring("+", a, b),
    "-": lambda a, b: _ring("-", a, b),
    "*": lambda a, b: _ring("*", a, b),
    "//": _floor_divide,
    "%": _modulo,
    "divmod": lambda a, b: (a // b, a % b),
    "**": _power,
    "<<": _shift_left,
    ">>": _shift_right,
    "&": lambda a, b: _bitwise("andi", a, b),
    "|": lambda a, b: _bitwise("ori", a, b),
    "^": lambda a, b: _bitwise("xori", a, b),
    "<": lambda a, b: _compare("slt", a, b),
    "<=": lambda a, b: _compare("sle", a, b),
    "==": lambda a, b: _compare("eq", a, b),
    "!=": lambda a, b: _compare("ne", a, b),
}
