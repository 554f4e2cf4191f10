"""Prints exact integer expressions as C.

Each operation is done in a C type that holds its operands and its result, by their known
ranges, so nothing overflows. What is meant to wrap is done in an unsigned type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var


class CType(NamedTuple):
    name: str
    low: int
    high: int

    def holds(self, least: int, most: int) -> bool:
        return self.low <= least and most <= self.high


BOOL = CType("bool", 0, 1)
_SIGNED = {n: CType(f"int{n}_t", -(1 << n - 1), (1 << n - 1) - 1) for n in (8, 16, 32, 64)}
_UNSIGNED = {n: CType(f"uint{n}_t", 0, (1 << n) - 1) for n in (8, 16, 32, 64)}
I32, I64, U32, U64 = _SIGNED[32], _SIGNED[64], _UNSIGNED[32], _UNSIGNED[64]
_WORKING = (U32, I32, I64, U64)

_RING = ("+", "-", "*", "<<")
_CALLS = {
    "floor_div": (I64, I64),
    "ceil_div": (I64, I64),
    "mul_capped": (U64, I64),
    "mul_high": (U64, U64),
}

# These say how loosely a text binds. All but arithmetic is bracketed inside another operator.
_ATOM, _UNARY, _PRODUCT, _SUM, _BITS, _COMPARISON, _LOGIC, _CHOICE = range(8)
_LEVELS = {"*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT, "+": _SUM, "-": _SUM}


class _Text(NamedTuple):
    text: str
    type: CType
    level: int = _ATOM
    op: str = ""

    def within(self, level: int) -> str:
        return self.text if self.level <= level else f"({self.text})"


def smallest_type(least: int, most: int, *preferred: CType | None) -> CType:
    candidates = (t for t in (*preferred, *_WORKING) if t is not None and t in _WORKING)
    return next(t for t in candidates if t.holds(least, most))


def declared_type(var: Var) -> CType:
    """The user's type where there is one."""
    if var.bits:
        return BOOL if var.bits == 1 else next(t for n, t in _SIGNED.items() if n >= var.bits)
    return smallest_type(var.low, var.high)


def hex_word(value: int) -> str:
    return f"0x{value:08X}U"


def _literal(value: int, kind: CType, in_hex: bool = False) -> _Text:
    if kind is BOOL:
        return _Text("true" if value else "false", kind)
    if kind in (I32, I64) and value == kind.low:
        return _Text(f"{kind.name[:-2].upper()}_MIN", kind)
    if kind.low == 0:
        value %= kind.high + 1
    digits = f"0x{value:08X}" if in_hex and value > 255 else str(value)
    if not -(1 << 31) < value < 1 << (32 if kind.low == 0 else 31):
        digits = f"{kind.name[:-2].upper()}_C({digits.lstrip('-')})"
        return _Text(f"-{digits}" if value < 0 else digits, kind, _UNARY)
    suffix = "U" if kind in (U32, U64) else ""
    # A short literal has a 32-bit type, whatever it is about to be converted to.
    return _Text(digits + suffix, U32 if suffix else I32, _UNARY if value < 0 else _ATOM)


def _cast(operand: _Text, kind: CType) -> _Text:
    if operand.type == kind:
        return operand
    return _Text(f"({kind.name}){operand.within(_UNARY)}", kind, _UNARY)


def _converts(source: CType, target: CType) -> bool:
    """Whether C converts it without a cast, and compilers without a warning."""
    return source == target or (
        target is not BOOL
        and source is not BOOL
        and target.holds(*source[1:])
        and (source in _WORKING or target.low < 0)
    )


def _without_sign(operand: _Text, value: Int, kind: CType) -> _Text:
    """GCC 12 warns of a change of sign in `a + (uint32_t)b`, if `b` is signed and narrower."""
    for bits in (8, 16):
        if kind is U32 and operand.type is _SIGNED[bits] and x.low(value) >= 0:
            return _cast(operand, _UNSIGNED[bits])
    return operand


class Expressions:
    def __init__(self, name_of: Callable[[Var], str]) -> None:
        self._name_of = name_of
        self.types: dict[Var, CType] = {}
        """Variables whose type is not their `declared_type`."""
        self.inlined: dict[Var, Int] = {}
        """These variables are never declared. Their values are printed in their place."""
        self._in_hex = False

    def variables(self, value: Int) -> Iterator[Var]:
        """The variables that the printed expression reads."""
        for var in x.variables(value):
            yield from self.variables(self.inlined[var]) if var in self.inlined else (var,)

    def type_of(self, var: Var) -> CType:
        return self.types.get(var) or declared_type(var)

    def value(self, value: Int, kind: CType, in_hex: bool = False) -> str:
        """The expression, fit to be assigned to `kind` or passed as one."""
        self._in_hex = in_hex
        if kind is BOOL:
            return self._truth(value).text
        text = self._print(value, kind)
        fits = _converts(text.type, kind) or isinstance(value, int)
        return (text if fits else _cast(text, kind)).text

    def step(self, value: Int, kind: CType) -> str:
        """The expression, fit to be added to a variable of `kind`."""
        self._in_hex = False
        text = _without_sign(self._print(value, kind), value, kind)
        fits = _converts(text.type, kind) or isinstance(value, int)
        return (text if fits else _cast(text, kind)).text

    def _print(self, value: Int, want: CType | None = None) -> _Text:
        if isinstance(value, int):
            usable = want and (want in _WORKING or want.low < 0) and want.holds(value, value)
            kind = want if want and usable else smallest_type(value, value, I32)
            return _literal(value, kind, self._in_hex)
        if isinstance(value, Var):
            if value in self.inlined:
                return self._print(self.inlined[value], want)
            return _Text(self._name_of(value), self.type_of(value))
        assert isinstance(value, Node)
        op, args = value.op, value.args
        if op == "known":
            return self._print(args[0], want)
        if op in ("signed", "unsigned"):
            return self._wrapped(
                args[0], (_SIGNED if op == "signed" else _UNSIGNED)[x.low(args[1])]
            )
        if op in _CALLS:
            takes, gives = _CALLS[op]
            return _Text(f"npu_{op}({', '.join(self.value(a, takes) for a in args)})", gives)
        if op == "!":
            return _Text("!" + self._truth(args[0]).within(_UNARY), BOOL, _UNARY)
        if op in ("&&", "||"):
            a, b = (t.text if t.op == op else t.within(_COMPARISON) for t in map(self._truth, args))
            return _Text(f"{a} {op} {b}", BOOL, _LOGIC, op)
        if op == "?":
            kind = self._working_type(args[1:], value.low, value.high, want)
            a, b = (self._operand(arg, kind).within(_SUM) for arg in args[1:])
            narrow = all(isinstance(arg, int) for arg in args[1:])
            kind = self._widest_literal(args[1:], kind) if narrow else kind
            return _Text(f"{self._truth(args[0]).within(_COMPARISON)} ? {a} : {b}", kind, _CHOICE)
        if op in x.COMPARISONS:
            kind = self._working_type(args, *_span(args), None)
            a, b = (text.within(_SUM) for text in self._operands(args, kind))
            return _Text(f"{a} {op} {b}", BOOL, _COMPARISON)
        operands = args[:1] if op in ("<<", ">>") else args
        least, most = _span((*operands, value))
        if op in _RING and not any(t.holds(least, most) for t in _WORKING):
            return self._wrapped(value, I64 if value.low < 0 else U64)
        if op == "%" and x.low(args[1]) < 0:  # The quotient must fit as well.
            most = min(max(most, -least), x.INT64_MAX)
        if op in ("<<", ">>") and x.high(args[1]) >= 32:
            most = max(most, 1 << 32)
        return self._binary(value, self._working_type(operands, least, most, want))

    def _working_type(
        self, args: tuple[Int, ...], least: int, most: int, want: CType | None
    ) -> CType:
        own = (self.type_of(v) for v in map(x.bare, args) if isinstance(v, Var))
        return smallest_type(least, most, want, *own)

    @staticmethod
    def _widest_literal(args: tuple[Int, ...], kind: CType) -> CType:
        return max((_literal(x.low(arg), kind).type for arg in args), key=lambda t: t.high)

    def _operand(self, value: Int, kind: CType) -> _Text:
        if isinstance(value, int):
            return _literal(value, kind, self._in_hex)
        return _cast(self._print(value, kind), kind)

    def _operands(
        self, args: tuple[Int, ...], kind: CType, is_arithmetic: bool = False
    ) -> list[_Text]:
        """Two operands, such that C works in `kind`."""
        a, b = (
            _literal(v, kind, self._in_hex) if isinstance(v, int) else self._print(v, kind)
            for v in args
        )
        if is_arithmetic and not isinstance(args[0], int):
            b = _without_sign(b, args[1], kind)
        if b.type != kind and (a.type == kind or isinstance(args[0], int)):
            return [a, b if a.type == kind and _converts(b.type, kind) else _cast(b, kind)]
        if b.type == kind and _converts(a.type, kind):
            return [a, b]
        return [_cast(a, kind), b if _converts(b.type, kind) else _cast(b, kind)]

    def _binary(self, node: Node, kind: CType) -> _Text:
        op = node.op
        if op in ("<<", ">>"):
            count = node.args[1]
            a = _cast(self._operand(node.args[0], kind), kind)
            b = _literal(count, I32) if isinstance(count, int) else self._operand(count, U32)
            return _Text(f"{a.within(_UNARY)} {op} {b.within(_UNARY)}", kind, _BITS, op)
        a, b = self._operands(node.args, kind, is_arithmetic=True)
        if op in _LEVELS:
            level = _LEVELS[op]
            return _Text(f"{a.within(level)} {op} {b.within(level - 1)}", kind, level, op)
        left = a.text if a.op == op else a.within(_UNARY)
        return _Text(f"{left} {op} {b.within(_UNARY)}", kind, _BITS, op)

    def _wrapped(self, value: Int, kind: CType) -> _Text:
        if isinstance(value, Node) and value.op in _RING:
            long_shift = value.op == "<<" and x.high(value.args[1]) >= 32
            return _cast(self._binary(value, U64 if kind.high >> 32 or long_shift else U32), kind)
        return _cast(self._print(value), kind)

    def _truth(self, value: Int) -> _Text:
        if isinstance(value, int):
            return _literal(value, BOOL)
        text = self._print(value)
        return (
            text if text.type is BOOL else _Text(f"{text.within(_UNARY)} != 0", BOOL, _COMPARISON)
        )


def _span(values: tuple[Int, ...]) -> tuple[int, int]:
    return min(map(x.low, values)), max(map(x.high, values))
