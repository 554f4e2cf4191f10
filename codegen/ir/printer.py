"""The IR as text, for `--print-ir`. It is meant for people, and nothing reads it back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Barrier, HostBuffer, LocalBuffer, Lock, Pool
from codegen.ir.expr import Node, Var

_UNSHOWN = ("loc", "name", "label", "is_memcpy", "joined", "result", "var")
_HEX_FIELDS = ("address", "words", "mask")


def format_ir(unit: ir.Sequence | c.Program) -> str:
    printer = _Printer()
    arguments = printer.join((*unit.buffers, *unit.scalars))
    lines = [
        f"sequence @{unit.design.name}::@{unit.name}({arguments}) on {unit.design.device.name}"
    ]
    lines += [f"  pool of {pool}: {list(ids)}" for pool, ids in unit.pools.items()]
    lines += printer.lines(unit.body.ops if isinstance(unit, ir.Sequence) else unit.body, "  ")
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._uses: dict[str, int] = {}

    def join(self, items: Iterable[object], in_hex: bool = False) -> str:
        return ", ".join(self.text(item, in_hex) for item in items)

    def text(self, item: object, in_hex: bool = False) -> str:
        if isinstance(item, ir.Value | Var):
            if item not in self._names:
                copy = self._uses[item.name] = self._uses.get(item.name, 0) + 1
                self._names[item] = f"%{item.name}" + (f"'{copy}" if copy > 1 else "")
            return self._names[item]
        if isinstance(item, Node):
            args = [self.text(arg, in_hex) for arg in item.args]
            if item.op == "known":
                return args[0]
            if item.op == "?":
                return "({} ? {} : {})".format(*args)
            is_infix = len(args) == 2 and not item.op[0].isalpha()
            return (
                f"({args[0]} {item.op} {args[1]})" if is_infix else f"{item.op}({', '.join(args)})"
            )
        if isinstance(item, HostBuffer | LocalBuffer | Lock | Barrier | ir.Sequence | Enum):
            return item.name.lower() if isinstance(item, Enum) else item.name
        if isinstance(item, ir.Bd):
            start = f"{item.view.buffer.name}[{self._sum(item.offsets)}]"
            shift = f" + {self._sum(item.view.shift)} bytes" if item.view.shift else ""
            return f"({start}{shift} : {item.view.element_bits} bits, {self._fields(item, 2)})"
        if isinstance(item, tuple) and not isinstance(item, Pool):
            return (
                f"({self._fields(item)})"
                if hasattr(item, "_fields")
                else f"[{self.join(item, in_hex)}]"
            )
        if type(item) is int:
            return hex(item) if in_hex and item > 9 else str(item)
        return f'"{item}"' if " " in str(item) else str(item)

    def _sum(self, terms: Iterable[tuple[object, object]]) -> str:
        products = (self.text(a) + ("" if b == 1 else f" * {self.text(b)}") for a, b in terms)
        return " + ".join(products) or "0"

    def _fields(self, node: Any, skip: int = 0) -> str:
        defaults = node._field_defaults
        return ", ".join(
            f"{key}={self.text(value, key in _HEX_FIELDS)}"
            for key, value in list(zip(node._fields, node, strict=True))[skip:]
            if key not in _UNSHOWN and value not in (None, ()) and defaults.get(key) != value
        )

    def lines(self, ops: Iterable[Any], indent: str) -> Iterator[str]:
        for op in ops:
            head, sections = self._op(op)
            yield f"{indent}{head}  // line {op.loc.line}"
            for title, inner, yields in sections:
                if title and (inner or yields):
                    yield f"{indent}{title}"
                yield from self.lines(inner, indent + "  ")
                if yields:
                    yield f"{indent}  yield {self.join(yields)}"

    def _assigned(self, targets: Iterable[object], text: str) -> str:
        return f"{self.join(targets)} = {text}" if targets else text

    def _loop(self, op: ir.For | c.Loop, pairs: Iterable[tuple[object, object]]) -> str:
        carried = ", ".join(f"{self.text(name)} = {self.text(first)}" for name, first in pairs)
        if op.is_while if isinstance(op, c.Loop) else ir.is_while(op):
            return f"while the last is 1 of {carried}"
        counter, lower, upper, step = map(self.text, (op.counter, op.lower, op.upper, op.step))
        return f"for {counter} = {lower} to {upper} step {step}" + (carried and f" with {carried}")

    def _op(self, op: Any) -> tuple[str, list[tuple[str, Any, Any]]]:
        """The first line, and the title, ops and yields of each part that follows."""
        results = traverse.defined(op) or c.defined(op)
        match op:
            case ir.For():
                head = self._loop(op, zip(op.params, op.inits, strict=True))
                return self._assigned(op.results, head), [("", *op.body)]
            case ir.If():
                head = self._assigned(op.results, f"if {self.text(op.condition)}")
                return head, [("", *op.then), ("else", *op.otherwise)]
            case c.Loop():
                body = ("each time" if op.prologue else "", op.body, [k.second for k in op.carried])
                head = self._loop(op, ((k.var, k.first) for k in op.carried))
                return head, [("once", op.prologue, ()), body]
            case c.Branch():
                then = ("", op.then, [k.first for k in op.carried])
                otherwise = ("else", op.otherwise, [k.second for k in op.carried])
                return self._assigned(c.defined(op), f"if {self.text(op.condition)}"), [
                    then,
                    otherwise,
                ]
            case ir.Arith():
                return self._assigned(
                    results, f"{op.operator} {self.join(op.args)} : i{op.bits}"
                ), []
            case ir.PoolPop() | c.Pop():
                check = " or fail" if op.may_fail else ""
                return self._assigned(results, f"pop from {op.pool}{check}"), []
            case ir.PoolPush() | c.Release():
                return f"push {self.text(op.id)} to {op.pool}", []
            case c.Let():
                return self._assigned(results, self.text(op.value)), []
        name = type(op).__name__
        title = "enqueue" if name == "Push" else re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
        return self._assigned(results, f"{title} {self._fields(op)}"), []
