"""One short test that stands for many checks, where each limits a variable by steady offsets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import gcd, lcm

from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var

_FAR = 1 << 130


def may_fail(checks: Iterable[c.Check], inlined: Mapping[Var, Int]) -> Int:
    """Gives a condition that holds whenever a check fails. It is 1 if there is no short one."""
    limits = _Limits(inlined)
    if not all(limits.prevent(check.fails) for check in checks):
        return 1
    tests = []
    for var, (least, most) in limits.ranges.items():
        if least > most:
            return 1
        tests += [x.compare("<", var, least), x.compare(">", var, most)]
    for var, divisor in limits.divisors.items():
        if divisor > x.WORD_MAX >> 1:
            return 1
        tests.append(x.compare("!=", x.divide("%", var, divisor), 0))
    return x.any_of(*tests)


class _Limits:
    """Each method limits variables far enough for its aim, and tells whether it could."""

    def __init__(self, inlined: Mapping[Var, Int]) -> None:
        self._inlined = inlined
        self.ranges: dict[Var, tuple[int, int]] = {}
        self.divisors: dict[Var, int] = {}

    def _parts(self, value: Int) -> Var | tuple[str, *tuple[Int, ...]]:
        value = x.bare(value)
        if isinstance(value, Var):
            return self._parts(self._inlined[value]) if value in self._inlined else value
        return (value.op, *value.args) if isinstance(value, Node) else ("",)

    def prevent(self, condition: Int) -> bool:
        match self._parts(condition):
            case "||", a, b:
                return self.prevent(a) and self.prevent(b)
            case "<" | "<=" as op, a, int(n):
                return self._confine(a, n if op == "<" else n + 1, _FAR)
            case ">" | ">=" as op, a, int(n):
                return self._confine(a, -_FAR, n if op == ">" else n - 1)
            case "!=", a, 0:
                return self._confine(a, 0, 0)
            case "%", *_:  # A remainder of 2 is its own condition.
                return self._confine(condition, 0, 0)
        return False

    def _confine(self, value: Int, least: int, most: int) -> bool:
        match self._parts(value):
            case Var() as var:
                low, high = self.ranges.get(var, (var.low, var.high))
                self.ranges[var] = max(low, least), min(high, most)
                return True
            case ("+", a, int(n)) | ("+", int(n), a):
                return self._confine(a, least - n, most - n)
            case "-", a, int(n):
                return self._confine(a, least + n, most + n)
            case "-", int(n), a:
                return self._confine(a, n - most, n - least)
            case "*", a, int(n) if n > 0:
                return self._confine(a, -(-least // n), most // n)
            case "/", a, int(n) if n > 0:
                return self._confine(a, max(least, 0) * n, most * n + n - 1)
            case "%", a, int(n) if n > 0 and least <= 0 <= most:
                return self._align(a, n)
            case "signed" | "unsigned" as op, a, int(bits):
                low = -(1 << bits - 1) if op == "signed" else 0
                return self._confine(a, max(least, low), min(most, low + (1 << bits) - 1))
        return False

    def _align(self, value: Int, divisor: int) -> bool:
        match self._parts(value):
            case Var() as var:
                self.divisors[var] = lcm(self.divisors.get(var, 1), divisor)
                return True
            case ("+" | "-", a, int(n)) | ("+" | "-", int(n), a) if n % divisor == 0:
                return self._align(a, divisor)
            case "*", a, int(n):
                return self._align(a, divisor // gcd(divisor, n))
            case "signed" | "unsigned", a, int(bits) if (1 << bits) % divisor == 0:
                return self._align(a, divisor)
        return False
