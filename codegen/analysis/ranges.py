"""The ranges that values have in any call that succeeds, given that it passes its checks."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from codegen.diag import Code
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Expr, Int, Node, Var

_DEPTH = 24
"""A range is followed through so many operations. Beyond them, each value has its own range."""
_SELECT_DEPTH = 8
"""A choice costs so many of them, since each side is followed under its own condition."""
_FORWARD: dict[str, Callable[..., Int]] = {
    "+": x.add,
    "-": x.subtract,
    "*": x.multiply,
    "<<": x.shift_left,
    ">>": x.shift_right,
    "signed": x.signed,
    "unsigned": x.unsigned,
    "mul_capped": x.multiply_capped,
    "known": lambda value: value,
    **{op: partial(x.divide, op) for op in x.DIVISIONS},
    **{op: partial(x.compare, op) for op in x.COMPARISONS},
    **{op: partial(x.bitwise, op) for op in "&|^"},
}


class Span(NamedTuple):
    low: int
    high: int

    def within(self, other: Span) -> Span:
        """No call that succeeds comes to a place where the two are apart, so either will do."""
        both = Span(max(self.low, other.low), min(self.high, other.high))
        return both if both.low <= both.high else self

    def hull(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high))


class Definitions:
    """What each variable of a program is computed from."""

    def __init__(self, body: c.Body) -> None:
        self.values: dict[Var, Int] = {}
        self.carried: dict[Var, c.Carried] = {}
        """Loops carry these, so what holds of them in one place need not hold in another."""
        self._sources: dict[Var, list[Var]] = {}
        pending: list[Int] = []
        for s in c.walk(body):
            if type(s) is c.Check and s.code is Code.ASSERTION:
                pending.append(s.fails)
            elif type(s) is c.Let:
                self.values[s.result] = s.value
                self._sources[s.result] = self.sources(s.value)
            elif type(s) is c.Branch:
                for var, first, second in s.carried:
                    self.values[var] = x.select(s.condition, first, second)
            elif type(s) is c.Loop:
                self.carried.update((item.var, item) for item in s.carried)
                pending += [s.counter, s.lower, s.upper, s.step, *(i.first for i in s.carried)]
        self._telling: set[Var] = set()
        """The bounds of loops and the user's own checks are computed from these."""
        while pending:
            for var in set(x.variables(pending.pop())) - self._telling:
                self._telling.add(var)
                pending.append(self.values.get(var, 0))

    def sources(self, value: Int) -> list[Var]:
        """Gives the scalars, counters and the like behind a value, but at most two of them."""
        found = (source for var in x.variables(value) for source in self._sources.get(var, [var]))
        return list(dict.fromkeys(found))[:2]

    def telling_checks(self, body: c.Body) -> list[c.Check]:
        """Gives the user's own checks, and those others that may limit a loop by themselves."""
        return [s for s in body if type(s) is c.Check and self._is_telling(s)]

    def _is_telling(self, check: c.Check) -> bool:
        sources = self.sources(check.fails)
        return check.code is Code.ASSERTION or (len(sources) == 1 and sources[0] in self._telling)


class Ranges:
    """What is known at one place of a program."""

    def __init__(self, definitions: Definitions, known: ChainMap[Expr, Span] | None = None) -> None:
        self._definitions = definitions
        self._known = ChainMap() if known is None else known
        self._found: dict[Expr, Span] = {}

    def inner(self) -> Ranges:
        return Ranges(self._definitions, self._known.new_child())

    def given(self, condition: Int, holds: bool, depth: int = _DEPTH) -> Ranges:
        ranges = self.inner()
        ranges.narrow(condition, Span(int(holds), int(holds)), depth)
        return ranges

    def assume_passed(self, checks: Iterable[c.Check]) -> None:
        for check in checks:
            self.narrow(check.fails, Span(0, 0))
        # A limit on a product says more about one factor once a later check has limited the other.
        for value, span in list(self._known.maps[0].items()):
            self._narrow_operands(value, span, _DEPTH)

    def of(self, value: Int, depth: int = _DEPTH) -> Span:
        if isinstance(value, int):
            return Span(value, value)
        span = Span(value.low, value.high)
        if value in self._known:
            span = span.within(self._known[value])
        if depth > 0 and value not in self._found:
            self._found[value] = self._computed(value, depth - 1) or span
        return span.within(self._found.get(value, span))

    def _computed(self, value: Expr, depth: int) -> Span | None:
        if isinstance(value, Var) and value in self._definitions.carried:
            # What is known here need not have held in the iteration that has given the value.
            _, first, second = self._definitions.carried[value]
            earlier = Ranges(self._definitions).of(second, depth - _SELECT_DEPTH)
            return self.of(first, depth).hull(earlier)
        if isinstance(value, Var):
            definition = self._definitions.values.get(value)
            return None if definition is None else self.of(definition, depth)
        assert isinstance(value, Node)
        if value.op == "?":
            depth -= _SELECT_DEPTH
            condition, then, otherwise = value.args
            a = self.given(condition, True, depth).of(then, depth)
            b = self.given(condition, False, depth).of(otherwise, depth)
            return a.hull(b)
        spans = [self.of(arg, depth) for arg in value.args]
        if value.op not in _FORWARD or (value.op in x.DIVISIONS and spans[1] == (0, 0)):
            return None
        result = _FORWARD[value.op](*(a if a == b else Var("", a, b) for a, b in spans))
        return Span(x.low(result), x.high(result))

    def most_between(self, lower: Int, upper: Int, depth: int = _DEPTH) -> int:
        """Gives the most that `upper - lower` can be, where one may be computed from the other."""
        most = self.of(upper).high - self.of(lower).low
        if x.bare(lower) == x.bare(upper):
            return 0
        if isinstance(lower, int) or depth <= 0:
            return most
        further = partial(self.most_between, lower, depth=depth - 1)
        match upper:
            case Var() if upper in self._definitions.values:
                return min(most, further(self._definitions.values[upper]))
            case Node(op="known", args=[inner]):
                return min(most, further(inner))
            case Node(op="signed", args=[inner, int(bits)]) if self.of(inner).low >= -1 << bits - 1:
                return min(most, further(inner))  # A wrap can only make it smaller.
            case Node(op="+", args=[a, b]):
                a, b = (b, a) if isinstance(a, int) or x.bare(b) == x.bare(lower) else (a, b)
                return min(most, further(a) + self.of(b).high)
            case Node(op="?", args=[condition, a, b]):
                depth -= _SELECT_DEPTH
                if operands := self._operands_of_minimum(condition, a, b):
                    return min(most, *(further(operand, depth=depth) for operand in operands))
                then = self.given(condition, True, depth).most_between(lower, a, depth)
                otherwise = self.given(condition, False, depth).most_between(lower, b, depth)
                return min(most, max(then, otherwise))
        return most

    def _operands_of_minimum(self, condition: Int, a: Int, b: Int) -> tuple[Int, ...]:
        if isinstance(condition, Var):
            condition = self._definitions.values.get(condition, condition)
        if not isinstance(condition, Node):
            return ()
        order = {"<": (a, b), "<=": (a, b), ">": (b, a), ">=": (b, a)}.get(condition.op, ())
        is_minimum = list(map(x.bare, order)) == list(map(x.bare, condition.args))
        return condition.args if is_minimum else ()

    def narrow(self, value: Int, wanted: Span, depth: int = _DEPTH) -> None:
        """Learns that a value lies in a span, and what follows for its operands."""
        if isinstance(value, int) or depth <= 0:
            return
        before = self.of(value, depth)
        span = before.within(wanted)
        if span == before:
            return
        if not any(var in self._definitions.carried for var in x.variables(value)):
            self._known[value] = span
            self._found.clear()
        self._narrow_operands(value, span, depth)

    def _narrow_operands(self, value: Expr, span: Span, depth: int) -> None:
        if isinstance(value, Var):
            self.narrow(self._definitions.values.get(value, 0), span, depth - 1)
        elif isinstance(value, Node):
            spans = [self.of(arg, depth - 1) for arg in value.args]
            for arg, implied in zip(value.args, _operand_spans(value, span, spans), strict=False):
                if implied is not None:
                    self.narrow(arg, implied, depth - 1)


def _operand_spans(node: Node, result: Span, spans: list[Span]) -> list[Span | None]:
    """Gives what a result says about the first operands, which lie in `spans`."""
    op, (low, high), a, b = node.op, result, spans[0], spans[-1]
    if op in x.COMPARISONS:
        opposite = x.negate(node)
        assert isinstance(opposite, Node)
        return _compared(op if low else opposite.op, a, b)
    if op == "known":
        return [result]
    if op == "!":
        return [Span(1 - high, 1 - low)]
    if op in ("&&", "&", "||", "|") and min(a.low, b.low) >= 0 and max(a.high, b.high) <= 1:
        return [result, result] if low == (op[0] == "&") else []
    if op == "+":
        return [Span(low - b.high, high - b.low), Span(low - a.high, high - a.low)]
    if op == "-":
        return [Span(low + b.low, high + b.high), Span(a.low - high, a.high - low)]
    if op in ("*", "mul_capped") and high < x.INT64_MAX:
        return [_quotient(result, b), _quotient(result, a)]
    if op == "<<":
        return [_quotient(result, Span(1 << b.low, 1 << b.high))]
    if op in ("/", "floor_div", "ceil_div") and b.low > 0:
        return [Span((min(low, 0) - 1) * b.high, (max(high, 0) + 1) * b.high - 1)]
    if op in ("signed", "unsigned"):
        may_have_wrapped = a.low <= high - (1 << b.low) or a.high >= low + (1 << b.low)
        return [] if may_have_wrapped else [result]
    return []


def _compared(op: str, a: Span, b: Span) -> list[Span | None]:
    gap = 1 if op in ("<", ">") else 0
    if op in ("<", "<="):
        return [Span(a.low, b.high - gap), Span(a.low + gap, b.high)]
    if op in (">", ">="):
        return [Span(b.low + gap, a.high), Span(b.low, a.high - gap)]
    return [b, a] if op == "==" else []


def _quotient(product: Span, factor: Span) -> Span | None:
    if factor.low < 1:
        return None
    return Span(min(-(-product.low // n) for n in factor), max(product.high // n for n in factor))
