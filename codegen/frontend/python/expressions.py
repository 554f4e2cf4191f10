"""Evaluates expressions, and assigns to their targets."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from codegen import limits
from codegen.codes import Code
from codegen.frontend.python.builder import Builder, error
from codegen.frontend.python.calls import Calls, named_as
from codegen.frontend.python.frames import (
    UNSUPPORTED,
    Closure,
    Frame,
    Function,
    signature,
    stored_names,
)
from codegen.frontend.python.integers import negation, truth
from codegen.frontend.python.sources import Definition
from codegen.frontend.python.state import CONTAINERS
from codegen.frontend.python.values import Int, interval, require_within
from codegen.frontend.python.views import View

BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.BitAnd: "and",
}
_MOST_CHOICES = 32


def _contains(item: Any, collection: Any) -> Any:
    if isinstance(item, Int) and isinstance(collection, range) and collection.step == 1:
        return (item >= collection.start) & (item < collection.stop)
    is_listed = isinstance(collection, tuple | list) and Int in map(type, collection)
    if isinstance(item, Int) or is_listed:
        return reduce(lambda found, other: found | truth(item == other), collection, False)
    return item in collection


def _is(a: object, b: object) -> bool:
    if Int in (type(a), type(b)) and isinstance(a, Int | int) and isinstance(b, Int | int):
        raise error(Code.TYPE_MISMATCH, "'is' cannot compare run-time integers", "use ==")
    return a is b


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: negation,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: _is,
    ast.IsNot: lambda a, b: not _is(a, b),
    ast.In: _contains,
    ast.NotIn: lambda a, b: negation(_contains(a, b)),
    **{kind: getattr(operator, f"__{name}__") for kind, name in BINARY.items()},
}


class Expressions(Calls):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._steps = 0

    def at(self, node: ast.expr | ast.stmt | ast.arg, frame: Frame) -> None:
        self.builder.loc = frame.file.at(node.lineno, node.col_offset)

    def count_step(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > limits.PYTHON_STEPS:
            message = f"unrolled and inlined, this takes over {limits.PYTHON_STEPS:,} statements"
            raise error(Code.TOO_LARGE, message, "a loop up to a scalar argument stays a loop")

    def unsupported(self, node: ast.expr | ast.stmt, frame: Frame) -> Any:
        self.at(node, frame)
        what = UNSUPPORTED.get(type(node), type(node).__name__)
        help = "do it outside, or in a helper that takes only constants"
        raise error(Code.UNSUPPORTED_OP, f"'{what}' is not supported in a sequence", help)

    def value(self, node: ast.expr, frame: Frame) -> Any:
        return getattr(self, f"_{type(node).__name__}", self.unsupported)(node, frame)

    def _values(self, nodes: list[ast.expr], frame: Frame) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self.items(node.value, frame)
            else:
                values.append(self.value(node, frame))
        return values

    def items(self, node: ast.expr, frame: Frame) -> Iterator[Any]:
        return self.iterate(self.value(node, frame), node, frame)

    def iterate(self, thing: Any, node: ast.expr, frame: Frame) -> Iterator[Any]:
        self.at(node, frame)
        if isinstance(thing, Iterator):
            self.will_change(thing)
        elif isinstance(thing, range) and thing[limits.PYTHON_STEPS :]:
            self.count_step(limits.PYTHON_STEPS + 1)
        return map(self.journal.usable, iter(thing))

    def _Constant(self, node: ast.Constant, frame: Frame) -> Any:
        return node.value

    def _Name(self, node: ast.Name, frame: Frame) -> Any:
        self.at(node, frame)
        return self.journal.usable(frame.load(node.id))

    def _Attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        owner = self.value(node.value, frame)
        self.at(node, frame)
        return self.journal.usable(getattr(owner, node.attr))

    def _Subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        owner, index = self.value(node.value, frame), self.value(node.slice, frame)
        self.at(node, frame)
        return self.get_item(owner, index)

    def get_item(self, owner: Any, index: Any) -> Any:
        if isinstance(index, Int) and not isinstance(owner, View):
            return self._choose(index, self._positions(owner, index), lambda k: owner[k])
        return (
            self.journal.born(owner[index])
            if type(index) is slice
            else self.journal.usable(owner[index])
        )

    def _positions(self, owner: Any, index: Int) -> range:
        if isinstance(owner, dict) or not hasattr(owner, "__len__"):
            message = f"a {type(owner).__name__} cannot take a run-time index"
            raise error(Code.TYPE_MISMATCH, message, "use a list or a tuple")
        require_within(index, -len(owner), len(owner) - 1, Code.OUT_OF_BOUNDS, "the index")
        low, high = interval(index)
        if high - low >= 2 * _MOST_CHOICES:
            message = f"a run-time index can choose among at most {_MOST_CHOICES} items"
            raise error(Code.TOO_LARGE, message)
        return range(low, high + 1)

    def _choose(self, index: Int, positions: range, act: Callable[[int], Any]) -> Any:
        if len(positions) == 1:
            return self.journal.usable(act(positions[0]))
        half = len(positions) // 2
        sides = (partial(self._choose, index, p, act) for p in (positions[:half], positions[half:]))
        return self.journal.usable(self.flow.branch(index < positions[half], *sides))

    def _Slice(self, node: ast.Slice, frame: Frame) -> Any:
        parts = (node.lower, node.upper, node.step)
        return slice(*(part and self.value(part, frame) for part in parts))

    def _Tuple(self, node: ast.Tuple, frame: Frame) -> Any:
        return tuple(self._values(node.elts, frame))

    def _List(self, node: ast.List, frame: Frame) -> Any:
        return self.journal.born(self._values(node.elts, frame))

    def _Set(self, node: ast.Set, frame: Frame) -> Any:
        return self.journal.born(set(self._values(node.elts, frame)))

    def _Dict(self, node: ast.Dict, frame: Frame) -> Any:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                result.update(self.value(value, frame))
            else:
                result.update([(self.value(key, frame), self.value(value, frame))])
        return self.journal.born(result)

    def _JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Any:
        return "".join(self._values(node.values, frame))

    def _FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Any:
        convert: Any = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion)
        value = self.value(node.value, frame)
        spec = self.value(node.format_spec, frame) if node.format_spec else ""
        return (
            repr(value) if type(value) is Int else format((convert or (lambda v: v))(value), spec)
        )

    def _UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Any:
        value = self.value(node.operand, frame)
        self.at(node, frame)
        return _OPERATORS[type(node.op)](value)

    def _BinOp(self, node: ast.BinOp, frame: Frame) -> Any:
        a, b = self.value(node.left, frame), self.value(node.right, frame)
        self.at(node, frame)
        result = _OPERATORS[type(node.op)](a, b)
        return self.journal.born(result) if isinstance(result, CONTAINERS) else result

    def _BoolOp(self, node: ast.BoolOp, frame: Frame, position: int = 0) -> Any:
        first = self.value(node.values[position], frame)
        if position == len(node.values) - 1:
            return first
        self.at(node, frame)
        is_and = isinstance(node.op, ast.And)
        rest = partial(self._BoolOp, node, frame, position + 1)
        decided = not is_and if isinstance(first, Int) and first.is_bool else first
        sides = (rest, lambda: decided) if is_and else (lambda: decided, rest)
        return self.journal.usable(self.flow.branch(first, *sides))

    def _Compare(self, node: ast.Compare, frame: Frame) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.value(node.comparators[position], frame)
            self.at(node, frame)
            holds = _OPERATORS[type(node.ops[position])](left, right)
            if position == len(node.ops) - 1:
                return holds
            return self.flow.branch(holds, lambda: chain(right, position + 1), lambda: False)

        return chain(self.value(node.left, frame), 0)

    def _IfExp(self, node: ast.IfExp, frame: Frame) -> Any:
        test = self.value(node.test, frame)
        self.at(node, frame)
        sides = (partial(self.value, side, frame) for side in (node.body, node.orelse))
        return self.journal.usable(self.flow.branch(test, *sides))

    def _NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Any:
        value = self.value(node.value, frame)
        self.assign(node.target, value, frame)
        return value

    def _Call(self, node: ast.Call, frame: Frame) -> Any:
        target, args = self.value(node.func, frame), self._values(node.args, frame)
        named: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value, frame)
            named.update({keyword.arg: value} if keyword.arg else value)
        self.at(node, frame)
        return self.call(target, args, named)

    def _Lambda(self, node: Definition, frame: Frame) -> Any:
        args = node.args
        pairs = zip(args.kwonlyargs, args.kw_defaults, strict=True)
        named = {arg.arg: self.value(default, frame) for arg, default in pairs if default}
        function = Function(node, signature(args, self._values(args.defaults, frame), named), frame)
        return Closure(function, self.inline)

    def _comprehension(
        self, loops: list[ast.comprehension], outer: Frame, make: Callable[[Frame], Any]
    ) -> list[Any]:
        names = stored_names(part for loop in loops for part in ast.walk(loop.target))
        frame, results = Frame(outer.file, frozenset(names), outer), []
        self.journal.born(frame.variables)

        def go(depth: int) -> None:
            if depth == len(loops):
                results.append(make(frame))
                return
            for item in self.items(loops[depth].iter, frame if depth else outer):
                self.count_step()
                self.assign(loops[depth].target, item, frame)
                if all(self.value(test, frame) for test in loops[depth].ifs):
                    go(depth + 1)

        go(0)
        return results

    def _ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, frame: Frame) -> Any:
        items = self._comprehension(node.generators, frame, partial(self.value, node.elt))
        return self.journal.born(
            {ast.ListComp: list, ast.SetComp: set}.get(type(node), iter)(items)
        )

    _SetComp = _GeneratorExp = _ListComp

    def _DictComp(self, node: ast.DictComp, frame: Frame) -> Any:
        pair = partial(self._values, [node.key, node.value])
        return self.journal.born(dict(self._comprehension(node.generators, frame, pair)))

    # Targets.

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        match target:
            case ast.Name(name):
                self.at(target, frame)
                self.set_variable(name, value, frame)
            case ast.Tuple(parts) | ast.List(parts):
                self._unpack(parts, list(self.iterate(value, target, frame)), frame)
            case ast.Subscript():
                owner, index = self.value(target.value, frame), self.value(target.slice, frame)
                self.at(target, frame)
                self.set_item(owner, index, named_as(value, getattr(target.value, "id", "item")))
            case ast.Attribute():
                owner = self.value(target.value, frame)
                self.at(target, frame)
                self.set_attribute(owner, target.attr, value)

    def set_variable(self, name: str, value: Any, frame: Frame) -> None:
        owner = frame.owner(name)
        if owner is None:
            message = f"{name} belongs to a function outside the sequence, and cannot be assigned"
            raise error(Code.UNSUPPORTED_OP, message, "return the new value instead")
        self.journal.change(owner.variables)
        owner.variables[name] = named_as(value, name)

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if isinstance(index, Int) and not isinstance(owner, View):
            self._choose(
                index, self._positions(owner, index), lambda k: self.set_item(owner, k, value)
            )
            return
        if not isinstance(owner, View):
            self.will_change(owner)
        owner[index] = value

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        state = getattr(owner, "__dict__", None)
        self.will_change(state if isinstance(state, dict) else owner)
        setattr(owner, name, named_as(value, name))

    def _unpack(self, targets: list[ast.expr], values: list[Any], frame: Frame) -> None:
        stars = [k for k, target in enumerate(targets) if isinstance(target, ast.Starred)]
        if stars and len(values) >= len(targets) - 1:
            span = slice(stars[0], len(values) - (len(targets) - 1 - stars[0]))
            values[span] = [self.journal.born(values[span])]
        if len(values) != len(targets):
            message = f"{len(values)} values cannot be unpacked into {len(targets)} targets"
            raise error(Code.TYPE_MISMATCH, message)
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value, frame)
