"""Exact integer expressions that know their range.

An expression stands for a mathematical integer; nothing wraps unless `signed` or `unsigned`
says so. Every constructor folds constants, so the same lowering code turns constant operands
into plain `int`s and run-time operands into expressions. Conditions are 0 or 1.

The range of an expression must fit `int64_t` or `uint64_t`, unless it is a sum, difference,
product or left shift that stands directly under a wrap.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from math import gcd

INT64_MAX = (1 << 63) - 1
WORD_MAX = (1 << 32) - 1


class Expr:
    __slots__ = ("factor", "high", "low")

    low: int
    high: int
    factor: int
    """The value is always a multiple of this."""

    def __add__(self, other: Int) -> Int:
        return add(self, other)

    def __radd__(self, other: int) -> Int:
        return add(other, self)

    def __sub__(self, other: Int) -> Int:
        return subtract(self, other)

    def __rsub__(self, other: int) -> Int:
        return subtract(other, self)

    def __mul__(self, other: Int) -> Int:
        return multiply(self, other)

    def __rmul__(self, other: int) -> Int:
        return multiply(self, other)

    def __floordiv__(self, other: Int) -> Int:
        return divide("floor_div", self, other)

    def __rfloordiv__(self, other: int) -> Int:
        return divide("floor_div", other, self)

    def __lshift__(self, other: Int) -> Int:
        return shift_left(self, other)

    def __rshift__(self, other: Int) -> Int:
        return shift_right(self, other)

    def __and__(self, other: Int) -> Int:
        return bitwise("&", self, other)

    def __rand__(self, other: int) -> Int:
        return bitwise("&", self, other)

    def __or__(self, other: Int) -> Int:
        return bitwise("|", self, other)

    def __ror__(self, other: int) -> Int:
        return bitwise("|", other, self)

    def __bool__(self) -> bool:
        raise TypeError("the truth of a run-time value is not known while compiling")


Int = int | Expr


class Var(Expr):
    """A variable of the control program. Two are equal only if they are the same."""

    __slots__ = ("bits", "name")

    def __init__(self, name: str, low: int, high: int, factor: int = 1, bits: int = 0) -> None:
        self.name = name
        self.low, self.high, self.factor = low, high, factor
        self.bits = bits
        """The user's type has this width. It is 0 for a variable of our own."""


class Node(Expr):
    """Two nodes are equal if they compute the same, whatever is known of their arguments."""

    __slots__ = ("_hash", "_key", "args", "op")

    def __init__(self, op: str, args: tuple[Int, ...], low: int, high: int, factor: int) -> None:
        self.op = op
        self.args = args
        self.low, self.high, self.factor = low, high, factor
        self._key = (op, *map(bare, args))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Node and self._key == other._key


def _truncating_div(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


MEANING: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _truncating_div,
    "%": lambda a, b: a - b * _truncating_div(a, b),
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: -(-a // b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "==": lambda a, b: int(a == b),
    "!=": lambda a, b: int(a != b),
    "<": lambda a, b: int(a < b),
    "<=": lambda a, b: int(a <= b),
    ">": lambda a, b: int(a > b),
    ">=": lambda a, b: int(a >= b),
    "&&": lambda a, b: a and b,
    "||": lambda a, b: a or b,
    "!": lambda a: 1 - a,
    "?": lambda condition, a, b: a if condition else b,
    "known": lambda a: a,
    "signed": lambda a, bits: (a + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1),
    "unsigned": lambda a, bits: a % (1 << bits),
    "mul_capped": lambda a, b: min(a * b, INT64_MAX),
    "mul_high": lambda a, b: a * b >> 64,
}

_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
COMPARISONS = frozenset(_OPPOSITE)
CONDITIONS = COMPARISONS | {"&&", "||", "!"}
DIVISIONS = frozenset(("/", "%", "floor_div", "ceil_div"))


def low(x: Int) -> int:
    return x if isinstance(x, int) else x.low


def high(x: Int) -> int:
    return x if isinstance(x, int) else x.high


def factor(x: Int) -> int:
    return abs(x) if isinstance(x, int) else x.factor


def bare(x: Int) -> Int:
    """The expression without what a check has shown about it."""
    return x.args[0] if type(x) is Node and x.op == "known" else x


def _node(op: str, args: tuple[Int, ...], least: int, most: int, multiple: int = 1) -> Int:
    return least if least == most else Node(op, args, least, most, multiple)


def known(x: Int, least: int, most: int, multiple: int = 1) -> Int:
    """`x`, where something else has shown its range or a factor of it."""
    if isinstance(x, int) or (least <= x.low and x.high <= most and x.factor % multiple == 0):
        return x
    multiple = multiple * x.factor // gcd(multiple, x.factor)
    least, most = max(least, x.low), min(most, x.high)
    return _node("known", (bare(x),), least + -least % multiple, most - most % multiple, multiple)


def add(a: Int, b: Int) -> Int:
    if a == 0 or b == 0:
        return b if a == 0 else a
    if isinstance(b, int) and b < 0:
        return subtract(a, -b)
    if isinstance(b, int) and type(a) is Node and a.op == "+" and isinstance(a.args[0], int):
        return add(a.args[0] + b, a.args[1])
    return _node("+", (a, b), low(a) + low(b), high(a) + high(b), gcd(factor(a), factor(b)))


def subtract(a: Int, b: Int) -> Int:
    if b == 0:
        return a
    return _node("-", (a, b), low(a) - high(b), high(a) - low(b), gcd(factor(a), factor(b)))


def multiply(a: Int, b: Int) -> Int:
    if isinstance(a, int):
        a, b = b, a
    if b == 1:
        return a
    if isinstance(b, int) and type(a) is Node and a.op == "*" and isinstance(a.args[1], int):
        return multiply(a.args[0], a.args[1] * b)
    corners = [x * y for x in (low(a), high(a)) for y in (low(b), high(b))]
    return _node("*", (a, b), min(corners), max(corners), factor(a) * factor(b))


def multiply_capped(a: Int, b: Int) -> Int:
    """The product of two values in 0..INT64_MAX, or INT64_MAX if a run-time one is larger."""
    if high(a) * high(b) <= INT64_MAX or (isinstance(a, int) and isinstance(b, int)):
        return a * b
    return _node("mul_capped", (a, b), min(low(a) * low(b), INT64_MAX), INT64_MAX)


def multiply_high(a: Int, b: Int) -> Int:
    """Bits 127 to 64 of the product of two unsigned values."""
    return _node("mul_high", (a, b), low(a) * low(b) >> 64, high(a) * high(b) >> 64)


def divide(op: str, a: Int, b: Int) -> Int:
    """`/`, `%`, `floor_div` or `ceil_div`, where something else has shown that `b` is not 0."""
    if isinstance(a, int) and isinstance(b, int):
        return MEANING[op](a, b)
    if op == "%":
        if isinstance(b, int) and factor(a) % b == 0:
            return 0
        most = max(-low(b), high(b)) - 1
        return _node(op, (a, b), max(min(low(a), 0), -most), min(max(high(a), 0), most))
    if b == 1:
        return a
    if low(a) >= 0 and low(b) >= 0 and op != "/":
        quotient = divide("/", a, b)
        return quotient + compare("!=", divide("%", a, b), 0) if op == "ceil_div" else quotient
    divisors = [d for d in (low(b), -1, 1, high(b)) if d and low(b) <= d <= high(b)]
    corners = [MEANING[op](x, d) for x in (low(a), high(a)) for d in divisors]
    multiple = factor(a) // abs(b) if isinstance(b, int) and factor(a) % b == 0 else 1
    return _node(op, (a, b), min(corners), max(corners), multiple or 1)


def shift_left(a: Int, count: Int) -> Int:
    if count == 0:
        return a
    corners = [x << n for x in (low(a), high(a)) for n in (low(count), high(count))]
    return _node("<<", (a, count), min(corners), max(corners), factor(a) << low(count))


def shift_right(a: Int, count: Int) -> Int:
    if count == 0:
        return a
    corners = [x >> n for x in (low(a), high(a)) for n in (low(count), high(count))]
    return _node(">>", (a, count), min(corners), max(corners))


def bitwise(op: str, a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return MEANING[op](a, b)
    if a == 0 or b == 0:
        return 0 if op == "&" else b if a == 0 else a
    if a == b:
        return 0 if op == "^" else a
    if op == "|" and isinstance(b, int):  # Constants gather on the left.
        a, b = b, a
    if op == "|" and isinstance(a, int) and type(b) is Node and b.op == "|":
        return bitwise(op, a | b.args[0], b.args[1])
    span = 1 << max((x if x >= 0 else ~x).bit_length() for x in (low(a), high(a), low(b), high(b)))
    natural = [x for x in (a, b) if low(x) >= 0]
    if op == "&" and natural:
        if b == span - 1 and low(a) >= 0:
            return a
        twos = max(factor(x) & -factor(x) for x in (a, b))
        return _node(op, (a, b), 0, min(map(high, natural)), twos)
    return _node(op, (a, b), 0 if len(natural) == 2 else -span, span - 1)


def compare(op: str, a: Int, b: Int) -> Int:
    if isinstance(a, int):
        if isinstance(b, int):
            return MEANING[op](a, b)
        op, a, b = _MIRRORED[op], b, a
    if bare(a) == bare(b):
        return MEANING[op](0, 0)
    least, most = low(a) - high(b), high(a) - low(b)
    outcomes = {MEANING[op](x, 0) for x in (least, most, min(max(0, least), most))}
    if op in ("==", "!=") and isinstance(b, int):
        if b % factor(a):
            return int(op == "!=")
        if (low(a), high(a)) == (0, 1) and b in (0, 1):
            return a if (op == "==") == (b == 1) else negate(a)
    return _node(op, (a, b), min(outcomes), max(outcomes))


def equal(a: Int, b: Int) -> Int:
    return compare("==", a, b)


def negate(condition: Int) -> Int:
    if isinstance(condition, int):
        return 1 - condition
    if type(condition) is Node:
        if condition.op in _OPPOSITE:
            return Node(_OPPOSITE[condition.op], condition.args, 0, 1, 1)
        if condition.op == "!":
            return condition.args[0]
        if condition.op in ("&&", "||"):
            return (any_of if condition.op == "&&" else all_of)(*map(negate, condition.args))
    return Node("!", (condition,), 0, 1, 1)


def _connect(op: str, neutral: int, conditions: tuple[Int, ...]) -> Int:
    if 1 - neutral in conditions:
        return 1 - neutral
    result: Int = neutral
    for condition in dict.fromkeys(c for c in conditions if c != neutral):
        result = condition if result == neutral else Node(op, (result, condition), 0, 1, 1)
    return result


def all_of(*conditions: Int) -> Int:
    return _connect("&&", 1, conditions)


def any_of(*conditions: Int) -> Int:
    return _connect("||", 0, conditions)


def select(condition: Int, a: Int, b: Int) -> Int:
    """Only the chosen side is evaluated."""
    if isinstance(condition, int):
        return a if condition else b
    if a == b:
        return a
    if (a, b) in ((1, 0), (0, 1)):
        return condition if a == 1 else negate(condition)
    least, most = min(low(a), low(b)), max(high(a), high(b))
    return _node("?", (condition, a, b), least, most, gcd(factor(a), factor(b)))


def _wrap(op: str, x: Int, bits: int, least: int) -> Int:
    if isinstance(x, int):
        return MEANING[op](x, bits)
    most = least + (1 << bits) - 1
    if least <= x.low and x.high <= most:
        return x
    if type(x) is Node and x.op in ("signed", "unsigned") and low(x.args[1]) >= bits:
        return _wrap(op, x.args[0], bits, least)
    if x.factor % (1 << bits) == 0:
        return 0
    return Node(op, (x, bits), least, most, gcd(x.factor, 1 << bits))


def unsigned(x: Int, bits: int) -> Int:
    """`x` modulo 2**bits."""
    if bits in (8, 16, 32, 64):
        return _wrap("unsigned", x, bits, 0)
    return unsigned(x, 32 if bits < 32 else 64) & (1 << bits) - 1


def signed(x: Int, bits: int) -> Int:
    """The two's-complement value of the low bits of `x`."""
    sign = 1 << bits - 1
    if bits in (8, 16, 32, 64) or isinstance(x, int):
        return _wrap("signed", x, bits, -sign)
    return x if -sign <= x.low and x.high < sign else bitwise("^", unsigned(x, bits), sign) - sign


def variables(x: Int) -> Iterator[Var]:
    """Each mention of a variable."""
    if type(x) is Var:
        yield x
    elif type(x) is Node:
        for arg in x.args:
            yield from variables(arg)


def nodes(x: Int) -> Iterator[Node]:
    if type(x) is Node:
        yield x
        for arg in x.args:
            yield from nodes(arg)


def evaluate(x: Int, values: Mapping[Var, int]) -> int:
    if type(x) is Var:
        return values[x]
    if type(x) is Node:
        return MEANING[x.op](*[evaluate(arg, values) for arg in x.args])
    assert isinstance(x, int)
    return x
