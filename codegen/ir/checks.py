"""One way to state a limit: it is an error for a constant, and a status for a run-time value."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import lcm

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir import expr as x
from codegen.ir.control import Check, Let, Statement
from codegen.ir.expr import Expr, Int, Node, Var


class Checker:
    """Appends statements to a body, and remembers what they have computed and shown."""

    def __init__(self, loc: Loc) -> None:
        self.loc = loc
        """The op that is being lowered stands here."""
        self.subject = ""
        """Messages start with this, which is the user's name for the op."""
        self.body: list[Statement] = []
        self._named: dict[Expr, Int] = {}
        self._shown: dict[Expr, Int] = {}
        self._checked: dict[Expr, Int] = {}
        self._undo: list[tuple[dict[Expr, Int], Expr, Int | None]] = []

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """A body that may not run: what it computes and shows is forgotten after it."""
        outer, mark = self.body, len(self._undo)
        self.body = []
        yield self.body
        self.body = outer
        while len(self._undo) > mark:
            table, key, old = self._undo.pop()
            if old is None:
                del table[key]
            else:
                table[key] = old

    def _remember(self, table: dict[Expr, Int], key: Int, value: Int) -> Int:
        if isinstance(key, Expr):
            self._undo.append((table, key, table.get(key)))
            table[key] = value
        return value

    def recall(self, value: Int) -> Int:
        """`value`, with all that earlier checks have shown about it."""
        key = x.bare(value)
        if isinstance(key, int) or key not in self._shown:
            return value
        shown = self._shown[key]
        if x.low(shown) > x.high(value) or x.high(shown) < x.low(value):
            return value
        return x.known(shown, x.low(value), x.high(value), x.factor(value))

    def assume(self, value: Int, least: int, most: int, multiple: int = 1) -> None:
        """Notes a range that is checked elsewhere. One that cannot hold tells nothing."""
        value = self.recall(value)
        least, most = max(least, x.low(value)), min(most, x.high(value))
        step = lcm(multiple, x.factor(value) or 1)
        if least + -least % step <= most:
            self._remember(self._shown, x.bare(value), x.known(value, least, most, multiple))

    def let(self, name: str, value: Int, bits: int = 0) -> Int:
        """Names a computed value. `bits` is the width of its type, if the user computes it."""
        plain = x.bare(value)
        if not isinstance(plain, Node):
            return value
        if plain not in self._named:
            bits = bits or int(plain.op in x.CONDITIONS)
            var = Var(name, x.low(value), x.high(value), x.factor(value), bits)
            self.body.append(Let(var, value, self.loc))
            self._remember(self._named, plain, var)
        named = self.recall(self._named[plain])
        return x.known(named, x.low(value), x.high(value), x.factor(value))

    def require(
        self, holds: Int, value: Int, code: Code, what: str, rule: str, help: str = ""
    ) -> None:
        """`what`, which is `value`, must follow `rule`; it does if `holds` is 1."""
        if isinstance(holds, int):
            if not holds:
                raise self.error(code, f"{what} is {describe(value)}; it must {rule}", help)
        elif holds not in self._checked:
            text = self.about(f"{what} must {rule}")
            self.body.append(Check(x.negate(holds), code, value, text, self.loc))
            self._remember(self._checked, holds, 1)

    def within(
        self, value: Int, least: int, most: int, code: Code, what: str, help: str = ""
    ) -> Int:
        if type(value) is int and least <= value <= most:
            return value
        value = self.recall(value)
        holds = x.all_of(x.compare(">=", value, least), x.compare("<=", value, most))
        if least == most:
            holds, rule = x.equal(value, least), f"be {least}"
        elif most >= x.INT64_MAX or (most >> 32 and x.high(value) <= most):
            rule = f"be at least {least}"
        else:
            rule = f"be in {least}..{most}"
        self.require(holds if least <= most else 0, value, code, what, rule, help)
        return self._remember(self._shown, x.bare(value), x.known(value, least, most))

    def within_if(
        self, applies: Int, value: Int, least: int, most: int, code: Code, what: str, help: str = ""
    ) -> Int:
        """Does as `within` does, but the limit and the result's range hold only if `applies`."""
        if applies == 0:
            return least
        if applies == 1 or isinstance(value, int):
            return self.within(value, least, most, code, what, help)
        value = self.recall(value)
        holds = x.all_of(x.compare(">=", value, least), x.compare("<=", value, most))
        rule = f"be in {least}..{most}"
        self.require(x.any_of(x.negate(applies), holds), value, code, what, rule, help)
        return least if holds == 0 else x.known(value, least, most)

    def multiple(self, value: Int, divisor: int, code: Code, what: str, help: str = "") -> Int:
        if x.factor(value) % divisor == 0:
            return value
        value = self.recall(value)
        holds = x.equal(x.divide("%", value, divisor), 0)
        self.require(holds, value, code, what, f"be a multiple of {divisor}", help)
        shown = x.known(value, x.low(value), x.high(value), divisor)
        return self._remember(self._shown, x.bare(value), shown)

    def error(self, code: Code, message: str, help: str = "") -> CodegenError:
        return error_at(code, self.loc, self.about(message), help)

    def about(self, text: str) -> str:
        return f"{self.subject}: {text}" if self.subject else text


def describe(value: Int) -> str:
    return str(value) if isinstance(value, int) else f"in {value.low}..{value.high}"
