"""The `affine` ops of a core. A map or a set is assembled while it is read, at each use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from codegen.diag import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir import core_values, syntax
from codegen.frontend.mlir.core_code import Assembler, Translator
from codegen.frontend.mlir.core_syntax import define
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.frontend.mlir.syntax import form
from codegen.ir.configuration import ScalarSlot
from codegen.support import limits


class _Expressions:
    """Each method reads at the cursor, and gives the slot that holds the result."""

    def __init__(self, code: Assembler, pos: int) -> None:
        self._code = code
        self._scanner = code.device.scanner
        self._scanner.seek(pos)
        self._inputs: dict[str, int] = {}
        self._depth = 0

    def bind(self, inputs: Sequence[int]) -> None:
        """Reads the `<(d0, d1)[s0]` that opens a map or a set."""
        s, op = self._scanner, self._code.op
        s.expect("<")
        start, names = s.pos, s.enclosed("()", Scanner.word)
        if s.sees("["):
            names += s.enclosed("[]", Scanner.word)
        if len(set(names)) < len(names):
            raise s.error("two dimensions or symbols have one name", start)
        if len(names) != len(inputs):
            message = (
                f"{op.name} gives {len(inputs)} values for {len(names)} dimensions and symbols"
            )
            raise op.error(Code.TYPE_MISMATCH, message, declared=s.loc(start))
        self._inputs = dict(zip(names, inputs, strict=True))

    def constraint(self, s: Scanner) -> int:
        left = self.sum(s)
        if s.accept(">="):
            return self._code.compute("LES", 1, self.sum(s), left)
        if s.accept("<="):
            return self._code.compute("LES", 1, left, self.sum(s))
        if s.accept("=="):
            return self._code.compute("EQ", 1, left, self.sum(s))
        raise s.unexpected("'>=', '<=' or '=='")

    def sum(self, s: Scanner) -> int:
        total = self._product(s)
        while (is_plus := s.accept("+")) or s.accept("-"):
            total = self._code.compute("ADD" if is_plus else "SUB", 64, total, self._product(s))
        return total

    def _product(self, s: Scanner) -> int:
        code, left = self._code, self._factor(s)
        while True:
            if s.accept("*"):
                left = code.compute("MUL", 64, left, self._factor(s))
            elif s.accept_word("floordiv"):
                left = code.compute("FLOORDIV", 64, left, self._factor(s))
            elif s.accept_word("ceildiv"):
                left = code.compute("CEILDIV", 64, left, self._factor(s))
            elif s.accept_word("mod"):
                divisor = self._factor(s)
                quotient = code.compute("FLOORDIV", 64, left, divisor)
                left = code.compute("SUB", 64, left, code.compute("MUL", 64, quotient, divisor))
            else:
                return left

    def _factor(self, s: Scanner) -> int:
        code, start = self._code, s.pos
        if s.accept("-"):
            return code.compute("SUB", 64, code.zero, self._nested(self._factor))
        if s.accept_word("symbol") or s.sees("("):
            s.expect("(")
            inner = self._nested(self.sum)
            s.expect(")")
            return inner
        if s.sees(("%", *"0123456789")):
            operand, end = at.operand(s), s.pos
            slot = _index(code, operand)
            s.pos = end  # The cursor moves if the value is one that the device defines.
            return slot
        name = s.word("an affine expression")
        if name not in self._inputs:
            raise s.error(f"'{name[:40]}' is neither a dimension nor a symbol here", start)
        return self._inputs[name]

    def _nested(self, read: Callable[[Scanner], int]) -> int:
        if self._depth == limits.NESTING:
            raise self._scanner.too_deep(self._scanner.pos)
        self._depth += 1
        slot = read(self._scanner)
        self._depth -= 1
        return slot


def _index(code: Assembler, name: object) -> int:
    value = code.scalar(name)
    if value.type != "index":
        raise code.error(Code.TYPE_MISMATCH, f"%{name} is {value.type}, and an index is needed")
    return value.slot


def _inputs(code: Assembler, key: str) -> list[int]:
    return [_index(code, name) for name in code.op.get(key, list, [])]


def _opened(code: Assembler, key: str, inputs: Sequence[int]) -> _Expressions:
    op = code.op
    if type(op.need(key)) is not at.Affine:
        message = f"{op.name} needs an affine_map or affine_set, or the alias of one"
        raise op.error(Code.BAD_ATTRIBUTE, message, "define each alias at the top of the file")
    expressions = _Expressions(code, op.fields[key].pos)
    expressions.bind(inputs)
    return expressions


def apply_map(code: Assembler, key: str, inputs: Sequence[int]) -> list[int]:
    """Gives the results of the map that the current op has under `key`."""
    expressions, s = _opened(code, key, inputs), code.device.scanner
    s.expect("->")
    return s.enclosed("()", expressions.sum)


def _extreme(code: Assembler, slots: Sequence[int], is_least: bool) -> int:
    def pick(a: int, b: int) -> int:
        lesser, greater = (a, b) if is_least else (b, a)
        return code.compute("SELECT", 64, a, b, code.compute("LTS", 1, lesser, greater))

    if not slots:
        raise code.error(Code.TYPE_MISMATCH, f"the map of {code.op.name} has no result")
    return reduce(pick, slots)


def condition(code: Assembler) -> int:
    """Gives the slot that says whether an `affine.if` takes its first region."""
    expressions, s = _opened(code, "condition", _inputs(code, "$operands")), code.device.scanner
    s.expect(":")
    tests = s.enclosed("()", expressions.constraint)
    return reduce(lambda a, b: code.compute("AND", 1, a, b), tests, code.constant(-1))


def bound(code: Assembler, side: str) -> ScalarSlot:
    """Gives the "lower" or "upper" bound of an `affine.for`."""
    if side in code.op.fields:
        return ScalarSlot("index", _index(code, code.op.fields[side]))
    results = apply_map(code, f"{side}BoundMap", _inputs(code, f"{side}BoundOperands"))
    return ScalarSlot("index", _extreme(code, results, is_least=side == "upper"))


def _apply(code: Assembler, op: Op) -> None:
    results = apply_map(code, "map", _inputs(code, "$operands"))
    if op.name == "affine.apply" and len(results) > 1:
        raise op.error(Code.TYPE_MISMATCH, f"the map has {len(results)} results, and one is needed")
    code.define(ScalarSlot("index", _extreme(code, results, is_least=op.name == "affine.min")))


def _subscripts(code: Assembler, op: Op) -> list[int]:
    if "$subscripts" in op.fields:
        return code.device.scanner.enclosed("[]", _Expressions(code, op.fields["$subscripts"]).sum)
    return apply_map(code, "map", _inputs(code, "indices"))


# Custom forms.


def _parse_use(s: Scanner, op: Op, key: str, operands: str) -> None:
    """Reads `#map(dimensions)[symbols]`."""
    op.fields[key] = at.attribute(s, typed=False)
    dimensions = s.enclosed("()", at.ref)
    op.fields[operands] = dimensions + (s.enclosed("[]", at.ref) if s.sees("[") else [])


def _parse_apply(s: Scanner, op: Op) -> None:
    _parse_use(s, op, "map", "$operands")
    syntax.attrs(s, op)


def _parse_if(s: Scanner, op: Op) -> None:
    _parse_use(s, op, "condition", "$operands")
    form("results region { else region } attrs")(s, op)


def _parse_bound(s: Scanner, op: Op, side: str) -> None:
    s.accept_word("max" if side == "lower" else "min")
    if s.sees(("#", "affine_map")):
        _parse_use(s, op, f"{side}BoundMap", f"{side}BoundOperands")
    else:
        op.fields[side] = at.operand(s)


def _parse_for(s: Scanner, op: Op) -> None:
    counter = at.ref(s)
    s.expect("=")
    _parse_bound(s, op, "lower")
    s.expect_word("to")
    _parse_bound(s, op, "upper")
    op.fields["step"] = s.integer() if s.accept_word("step") else 1
    syntax.loop_body(s, op, counter)


def _parse_access(s: Scanner, op: Op) -> None:
    form("%value , %source" if op.name == "affine.store" else "%source")(s, op)
    if not s.sees("["):
        raise s.unexpected("'['")
    op.fields["$subscripts"] = s.pos
    s.skip_brackets()
    form("attrs : types")(s, op)


define("affine.apply affine.min affine.max", _parse_apply, "$operands*")
define("affine.if", _parse_if, "$operands*")
define("affine.for", _parse_for, "lowerBoundOperands* upperBoundOperands* inits*")
define("affine.load", _parse_access, "source indices*")
define("affine.store", _parse_access, "value source indices*")

TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), _apply),
    "affine.load": lambda code, op: core_values.load(code, _subscripts(code, op)),
    "affine.store": lambda code, op: core_values.store(code, _subscripts(code, op)),
}
