"""Run-time integers of 64 bits, with Python's meaning of each operator.

A result is exact, or else the call ends with a status. Ranges remove the checks that cannot fail.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from functools import reduce
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn

from codegen.diag import Code
from codegen.frontend.python import polynomials as poly
from codegen.frontend.python.allowed import Kind, kind_of
from codegen.frontend.python.builder import Region, current, error, wrong_type
from codegen.frontend.python.symbolic import Symbolic
from codegen.ir import sequence as ir
from codegen.ir.expr import INT64_MAX

INT64_MIN = -INT64_MAX - 1
Interval = tuple[int, int]
ANY = INT64_MIN, INT64_MAX

_serials = count()
_DEEPEST_EXPRESSION = 5
"""A deeper expression gets a variable, so that the C stays readable and grows linearly."""
_COMPARISONS = ("<", "<=", "==", "!=")
_FITS = "give a result that fits 64 bits"


def _operator(name: str, is_mirrored: bool = False) -> Any:
    def apply(self: Int, other: object) -> Any:
        if not is_integer(other):
            if not isinstance(other, numbers.Number) and not _is_numpy(other):
                return NotImplemented
            raise wrong_type("the other operand of a run-time integer", "an integer", other)
        if name in _COMPARISONS:
            current().has_lost_types |= _is_numpy(other)
        else:
            require_exact(other)
            if name in ("+", "-") and self.is_bool and is_bool(number(other)):
                require_plain_type()
        a, b = self, number(other)
        result = _OPERATORS[name](*((b, a) if is_mirrored else (a, b)))
        if type(result) is bool:
            current().decided += current().has_narrowed
        return result

    return apply


class Int(Symbolic):
    """An integer, or a truth value, that is not known until the sequence runs."""

    _title = "a run-time integer"
    __array_ufunc__ = None  # NumPy's scalars then leave their operators to this class.

    def __init__(self, value: ir.Value, interval: Interval, depth: int = 0) -> None:
        builder = current()
        self.value = value
        self.serial = next(_serials)
        self.polynomial = poly.term(1, self.serial)
        self.depth = depth
        self.below: Number | None = None
        """If this is a loop's counter, it stays below this bound."""
        self.ceilings: tuple[poly.Polynomial, ...] = ()
        """If this is a minimum, it is at most each of these."""
        self._intervals: list[tuple[Region, Interval]] = [(builder.region, interval)]
        builder.remember(self.serial, self)
        builder.remember(self.polynomial, self)

    @property
    def interval(self) -> Interval:
        """Its range, narrowed by the checks that come before this place."""
        while self._intervals and not self._intervals[-1][0].is_open:
            self._intervals.pop()
        if not self._intervals:
            message = "this value has left its loop or branch in a way that is not followed"
            raise error(Code.UNSUPPORTED_OP, message, "pass it on in a variable, a list or a dict")
        return self._intervals[-1][1]

    @property
    def is_in_scope(self) -> bool:
        return bool(self._intervals) and self._intervals[0][0].is_open

    @property
    def is_bool(self) -> bool:
        return self.value.bits == 1

    def narrow(self, least: int, most: int) -> None:
        low, high = self.interval
        self._intervals.append((current().region, (max(low, least), min(high, most))))

    def name(self, name: str) -> None:
        """The first name that the user gives it is the one in the C."""
        self.value.name = self.value.name or name
        self.depth = 0

    def _label(self) -> str:
        return f"<run-time {self.value.name or 'value'}>"

    def __truediv__(self, other: object) -> NoReturn:
        raise error(Code.TYPE_MISMATCH, "a run-time value is always an integer", "use //")

    __rtruediv__ = __truediv__
    __hash__ = Symbolic._refuse

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", True)
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__ = __rxor__ = _operator("^")
    __lt__, __gt__ = _operator("<"), _operator("<", True)
    __le__, __ge__ = _operator("<="), _operator("<=", True)
    __eq__, __ne__ = _operator("=="), _operator("!=")

    def __pos__(self) -> Any:
        return widened(self)

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        if self.is_bool:
            require_plain_type()
        return -1 - self

    def __abs__(self) -> Any:
        return widened(self) if self.interval[0] >= 0 else extreme(max, widened(self), -self)


if TYPE_CHECKING:
    Number = Any
    """An `int` or an `Int`. To the user both are `int`s."""
else:
    Number = int | Int
_INTEGERS = int | Int


def is_integer(thing: object) -> bool:
    if isinstance(thing, Symbolic | int):
        return isinstance(thing, Int | int)
    is_scalar = hasattr(type(thing), "__index__") and not getattr(thing, "ndim", 0)
    return is_scalar or _is_numpy_bool(thing)


def _is_numpy(thing: object) -> bool:
    return type(thing).__module__ == "numpy"


def _is_numpy_bool(thing: object) -> bool:
    return _is_numpy(thing) and type(thing).__name__.startswith("bool")


def is_exact(thing: Any) -> bool:
    """Whether this integer computes as a run-time one does. NumPy's narrow ones wrap."""
    if _is_numpy(thing):
        current().has_lost_types = True
        return thing.dtype.name in ("int64", "bool") and not hasattr(thing, "__len__")
    if type(thing) not in (Int, int, bool):
        current().has_lost_types = True
        return isinstance(thing, int) and kind_of(thing) is not Kind.HOOKED
    return True


def require_exact(thing: object) -> None:
    if not is_exact(thing):
        what = "what is combined with a run-time integer"
        raise wrong_type(what, "an int", thing, "convert it with int(), or an array with tolist()")


def require_plain_type() -> None:
    """Checks an operation whose result differs between NumPy's scalars and Python's."""
    if current().has_lost_types:
        message = "the result depends on a type that this run-time value may have lost"
        raise error(
            Code.TYPE_MISMATCH, message, "convert NumPy's scalars and enums with int() first"
        )


def number(thing: Any, what: str = "this") -> Number:
    if isinstance(thing, _INTEGERS):
        return thing
    if not is_integer(thing):
        raise wrong_type(what, "an integer", thing)
    return bool(thing) if _is_numpy_bool(thing) else operator.index(thing)


def constant(thing: object, what: str, least: int, most: int, code: Code = Code.FIELD_RANGE) -> int:
    value = number(thing, what)
    if isinstance(value, Int):
        raise wrong_type(what, "a constant", value)
    if not least <= value <= most:
        raise error(code, f"{what} is {shown(value)}; it must be in {least}..{most}")
    return int(value)


def shown(value: int) -> str:
    return str(value) if abs(value) < 1 << 128 else f"a number of {value.bit_length()} bits"


def interval(value: Number) -> Interval:
    return value.interval if isinstance(value, Int) else (int(value), int(value))


def polynomial(value: Number) -> poly.Polynomial:
    return value.polynomial if isinstance(value, Int) else poly.term(int(value))


def is_same(a: Number, b: Number) -> bool:
    return a == b if type(a) is type(b) is int else polynomial(a) == polynomial(b)


def is_same_here(a: Number, b: Number) -> bool:
    """Whether `a` can stand for both, after the branch or loop that may have computed them."""
    return is_same(a, b) and (not isinstance(a, Int) or a.is_in_scope)


def is_bool(value: Number) -> bool:
    return value.is_bool if isinstance(value, Int) else isinstance(value, bool)


def raw(value: Number) -> ir.Operand:
    """The value as an operand, at the width that it has."""
    low, _ = interval(value)
    if isinstance(value, Int):
        return value.value
    if not INT64_MIN <= low <= INT64_MAX:
        raise error(Code.OVERFLOW, f"{shown(low)} does not fit the 64 bits of a run-time integer")
    return low


def widened(value: Number) -> Number:
    if not isinstance(value, Int):
        return int(value)
    if value.value.bits == 64:
        return value
    wide: Int = compute(
        "cast_unsigned" if value.is_bool else "cast_signed", [value], value.interval
    )
    if isinstance(wide, Int):
        wide.polynomial = value.polynomial
    return wide


def operand(thing: object, what: str = "this") -> ir.Operand:
    if type(thing) is int and INT64_MIN <= thing <= INT64_MAX:
        return thing
    return raw(widened(number(thing, what)))


def compute(name: str, args: list[Number], bounds: Interval | None) -> Number:
    """Adds an op of `ir.arith`, or reuses an equal one. Without bounds, it gives a truth value."""
    builder, operands = current(), tuple(map(raw, args))
    if bounds and bounds[0] == bounds[1]:
        return bounds[0]
    if (found := builder.recall((name, operands))) is not None:
        return found
    parts = [arg for arg in args if isinstance(arg, Int)]
    for part in parts if name in ("eq", "ne") else ():
        part.name("part")  # C compilers warn of what they can decide, such as (x | 1) == 0.
    depth = 1 + max((part.depth for part in parts), default=0)
    value = ir.Value("", 64, range(bounds[0], bounds[1] + 1)) if bounds else ir.Value("", 1)
    bits = max((arg.bits for arg in operands if isinstance(arg, ir.Value)), default=64)
    builder.add(ir.Arith(value, name, operands, bits, builder.place))
    result = Int(value, bounds or (0, 1), depth)
    if depth > _DEEPEST_EXPRESSION:
        result.name("part")
    builder.remember((name, operands), result)
    return result


def product(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def bounds_of(terms: poly.Polynomial) -> Interval:
    """The values that a polynomial can take, going by those of its factors."""
    low = high = 0
    for monomial, coefficient in terms:
        part = coefficient, coefficient
        for serial in monomial:
            factor = current().recall(serial)
            part = product(part, ANY if factor is None else factor.interval)
        low, high = low + part[0], high + part[1]
    return low, high


def most_above(a: Number, b: Number) -> int:
    """The most that `a - b` can be."""
    ceilings = polynomial(a), *(a.ceilings if isinstance(a, Int) else ())
    gaps = (bounds_of(poly.add(ceiling, polynomial(b), -1))[1] for ceiling in ceilings)
    return min(interval(a)[1] - interval(b)[0], *gaps)


def is_at_most(a: Number, b: Number) -> bool:
    """Whether `a <= b` is sure. A counter is known to stay below its bound."""
    if interval(a)[1] <= interval(b)[0]:
        return True
    gap = poly.add(polynomial(b), polynomial(a), -1)
    while poly.is_small(gap) and bounds_of(gap)[0] < 0:
        factors = (current().recall(s) for s in sorted({s for m, _ in gap for s in m})[::-1])
        counter = next((f for f in factors if f is not None and f.below is not None), None)
        if counter is None:
            return False
        moving = frozenset(item for item in gap if counter.serial in item[0])
        slope = poly.divide(moving, poly.term(1, counter.serial)) or moving
        if bounds_of(slope)[1] > 0 or any(counter.serial in monomial for monomial, _ in slope):
            return False
        last = poly.add(polynomial(counter.below), poly.term(-1))
        gap = poly.add(gap - moving, poly.multiply(slope, last))
    return bounds_of(gap)[0] >= 0


# Checks.


def require_within(value: Number, least: int, most: int, code: Code, what: str) -> None:
    """Raises an error if the value cannot be in the range, and adds a check if it may not be."""
    low, high = interval(value)
    least, most = max(least, INT64_MIN), min(most, INT64_MAX)
    if high < least or low > most or least > most:
        rule = f"at least {least}" if most == INT64_MAX else f"in {least}..{most}"
        state = shown(low) if low == high else f"in {low}..{high}"
        raise error(code, f"{what} is {state}; it must be {rule}")
    if low < least or high > most:
        current().add(ir.Require(operand(value), least, most, code, what, current().place))
        value.narrow(least, most)
        current().has_narrowed = True


def require_multiple(value: Number, divisor: int, code: Code, what: str) -> None:
    if not isinstance(value, Int):
        if value % divisor:
            raise error(code, f"{what} is {value}; it must be a multiple of {divisor}")
    elif poly.divide(value.polynomial, poly.term(divisor)) is None:
        op = ir.Require(operand(value), INT64_MIN, INT64_MAX, code, what, current().place, divisor)
        current().add(op)


def require(holds: Number, value: Number, code: Code, what: str, rule: str) -> None:
    """`what`, which is `value`, must follow `rule`; it does if `holds`."""
    if not isinstance(holds, Int):
        if not holds:
            state = "" if isinstance(value, Int) else f", and is {shown(value)}"
            raise error(code, f"{what} must {rule}{state}")
    elif (earlier := current().recall(("holds", holds.serial))) is None:
        current().remember(("holds", holds.serial), code)
        current().add(ir.Assert(raw(holds), operand(value), code, what, rule, current().place))
    elif code is Code.ASSERTION and earlier is not code:
        current().hides_asserts = True


# Operators.


def _fits(bounds: Interval) -> bool:
    return bounds[0] >= INT64_MIN and bounds[1] <= INT64_MAX


def _intersection(a: Interval, b: Interval) -> Interval:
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
        terms, bounds = (
            poly.add(polynomial(a), polynomial(b), -1),
            (a_low - b_high, most_above(a, b)),
        )
    if (found := _known(terms)) is not None:
        return found
    if symbol == "-" and len(terms) == 1 < len(polynomial(a)) and _fits(bounds_of(terms)):
        ((serials, coefficient),) = terms  # What has cancelled may vary where this does not.
        factors = [current().recall(serial) for serial in serials]
        if all(factor is not None for factor in factors):
            return reduce(operator.mul, factors) * coefficient
    a, b, bounds = widened(a), widened(b), _intersection(bounds, bounds_of(terms))
    name = {"+": "addi", "-": "subi", "*": "muli"}[symbol]
    if not _fits(bounds):
        require(bounds[0] <= INT64_MAX and bounds[1] >= INT64_MIN, a, Code.OVERFLOW, symbol, _FITS)
        if isinstance(a, Int) and isinstance(b, Int):
            _require_exact(symbol, a, b, compute(name, [a, b], ANY))
        else:
            _require_small(symbol, a, b)
    result = compute(name, [a, b], _intersection(bounds, ANY))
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
    bounds = _intersection((min(corners), max(corners)), ANY)
    return _described(compute("floordivsi", [a, b], bounds), terms)


def _modulo(a: Number, b: Number) -> Number:
    _require_divisor(b)
    if poly.divide(polynomial(a), polynomial(b)) is not None:
        return 0
    (low, high), a, b = interval(b), widened(a), widened(b)
    bounds = min(low + 1, 0), max(high - 1, 0)
    if bounds[0] == bounds[1] or (interval(a)[0] >= 0 and low >= 0):
        return compute("remsi", [a, b], _intersection(bounds, (0, max(interval(a)[1], 0))))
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
    gap = bounds_of(poly.add(polynomial(b), polynomial(a), -1))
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
    """The `min` or the `max` of two values."""
    if is_at_most(a, b) or is_at_most(b, a):
        return a if is_at_most(a, b) == (pick is min) else b
    lows, highs = zip(interval(a), interval(b), strict=True)
    result = compute(f"{pick.__name__}si", [widened(a), widened(b)], (pick(lows), pick(highs)))
    if pick is min and isinstance(result, Int):
        result.ceilings = polynomial(a), polynomial(b)
    return result


def truth(thing: object) -> Number:
    """Its truth value, as a `bool` or a run-time one."""
    return thing != 0 if isinstance(thing, Int) else bool(thing)


def negation(thing: object) -> Number:
    return thing == 0 if isinstance(thing, Int) else not thing


_OPERATORS: dict[str, Callable[[Number, Number], Number]] = {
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
