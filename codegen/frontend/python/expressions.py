"""Evaluates expressions, and assigns to their targets."""

from __future__ import annotations

import ast
import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial, reduce
from inspect import isgeneratorfunction
from typing import Any

from codegen.diag import Code
from codegen.frontend.python.allowed import Kind, Use, kind_of, owner_of, use_of
from codegen.frontend.python.builder import Builder, error, require_identity
from codegen.frontend.python.calls import Calls, named_as
from codegen.frontend.python.flow import Span
from codegen.frontend.python.frames import (
    UNSUPPORTED,
    Closure,
    Frame,
    Function,
    signature,
    stored_names,
)
from codegen.frontend.python.sources import Definition
from codegen.frontend.python.state import is_container
from codegen.frontend.python.symbolic import Symbolic, Text
from codegen.frontend.python.tasks import Channel, Task
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import (
    Int,
    interval,
    is_integer,
    negation,
    require_within,
    truth,
)
from codegen.frontend.python.views import View
from codegen.ir.expr import INT64_MAX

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
_DISPLAYS = (ast.List, ast.ListComp, ast.Dict, ast.DictComp)
_OPERATIONS = (ast.Call, ast.BinOp, ast.Subscript)
_STATEFUL = (Kind.ITERATOR, Kind.HOOKED, Kind.FOREIGN)
_PLAIN_INDICES = frozenset((int, Int, type(None)))
_MOST_CHOICES = 64
_SEQUENCES = (list, tuple, deque, range, str, bytes)


def _equal(a: Any, b: Any) -> Any:
    if type(a) in (tuple, list) and type(a) is type(b) and len(a) == len(b):
        return reduce(
            operator.and_, (x is y or truth(_equal(x, y)) for x, y in zip(a, b, strict=True)), True
        )
    return a == b


def _unequal(a: Any, b: Any) -> Any:
    return negation(_equal(a, b)) if type(a) in (tuple, list) else a != b


def _contains(item: Any, things: Any) -> Any:
    is_span = isinstance(things, Span) and things.is_range
    if is_span or (isinstance(item, Int) and isinstance(things, range) and things.step > 0):
        start, stop, step = things.start, things.stop, things.step
        require_within(step, 1, INT64_MAX, Code.LOOP_STEP, "the range's step")
        return (item >= start) & (item < stop) & (item % step == start % step)
    is_row = kind_of(things) is Kind.ARRAY and things.ndim == 1
    is_listed = kind_of(things) is Kind.COLLECTION or is_row or type(things) is range
    if (isinstance(item, Int) and is_listed) or type(things) in (tuple, list):
        return reduce(lambda found, x: found | (x is item or truth(_equal(x, item))), things, False)
    if isinstance(item, Int):
        message = f"a run-time value cannot be looked for in this {type(things).__name__}"
        raise error(Code.TYPE_MISMATCH, message, "make a list of its items first")
    return item in things


def _is_plain_index(index: Any) -> bool:
    if type(index) is slice:
        return _PLAIN_INDICES.issuperset(map(type, (index.start, index.stop, index.step)))
    return (
        all(map(_is_plain_index, index)) if type(index) is tuple else type(index) in _PLAIN_INDICES
    )


def _are_paired(targets: ast.Tuple, values: ast.Tuple) -> bool:
    parts = (*targets.elts, *values.elts)
    return len(targets.elts) == len(values.elts) and ast.Starred not in map(type, parts)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: _equal,
    ast.NotEq: _unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: _contains,
    ast.NotIn: lambda a, b: negation(_contains(a, b)),
    **{kind: getattr(operator, f"__{name}__") for kind, name in BINARY.items()},
}


class Expressions(Calls):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self._unnamed: object = None
        """The result of the last call or generator expression, if it is a private iterator."""
        self._new: object = None
        """The result of the last call, operator or subscript, if it is a new container."""

    def at(self, node: ast.expr | ast.stmt | ast.arg, frame: Frame) -> None:
        self.builder.loc = frame.file.at(node.lineno, node.col_offset)

    def unsupported(self, node: ast.expr | ast.stmt, frame: Frame) -> Any:
        self.at(node, frame)
        what = UNSUPPORTED.get(type(node), type(node).__name__)
        help = "do it outside, or in a helper that takes only constants"
        raise error(
            Code.UNSUPPORTED_OP, f"'{what}' is not supported in a sequence or a worker", help
        )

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

    def value_for(self, target: ast.expr, node: ast.expr, frame: Frame) -> Any:
        """Evaluates what is assigned to `target`."""
        if type(target) is ast.Tuple and type(node) is ast.Tuple and _are_paired(target, node):
            return tuple(map(partial(self.value_for, frame=frame), target.elts, node.elts))
        return self.owned(node, frame) if type(target) is ast.Name else self.value(node, frame)

    def owned(self, node: ast.expr, frame: Frame) -> Any:
        """Evaluates a variable's next value. The variable owns a container that is made for it."""
        value = self.value(node, frame)
        is_new = type(node) in _DISPLAYS or (type(node) in _OPERATIONS and value is self._new)
        if is_new and is_container(value):
            self.aliases.own(value)
        return value

    def done_with(self, node: ast.expr, value: object) -> None:
        """The operation that took this node's value has ended, and has not kept the value."""
        if type(node) is ast.Name:
            self.aliases.take_back(value)

    def source(self, node: ast.expr, frame: Frame) -> tuple[Any, bool]:
        """The node's value, and whether that is *private*: nothing else could tell how many items
        have been taken from it."""
        thing = self.value(node, frame)
        if thing is self._unnamed and type(node) in (ast.Call, ast.GeneratorExp):
            return thing, True
        return thing, kind_of(thing) not in _STATEFUL

    def items(self, node: ast.expr, frame: Frame) -> Iterator[Any]:
        return self.iterate(*self.source(node, frame), node, frame)

    def iterate(self, thing: Any, is_private: bool, node: ast.expr, frame: Frame) -> Iterator[Any]:
        self.at(node, frame)
        self.policy.admit([thing], Use.SHALLOW)
        if isinstance(thing, range):
            self.require_few(thing)
        items = iter(thing)
        if items is thing or not is_private:
            items = self.drawn(items, len)
        elif is_container(thing):
            items = self._borrowed(items, node, thing)
        return map(
            self.journal.usable,
            items if is_private else self._on_one_path(items, self.journal.depth),
        )

    def _borrowed(self, items: Iterator[Any], node: ast.expr, container: object) -> Iterator[Any]:
        yield from items
        self.done_with(node, container)

    def _on_one_path(self, items: Iterator[Any], depth: int) -> Iterator[Any]:
        """Each item must be taken on all the paths that know the iterator."""
        while True:
            if self.journal.depth != depth:
                message = "how many items are taken from this iterator depends on a run-time value"
                raise error(Code.UNSUPPORTED_OP, message, "make a list of them first")
            try:
                yield next(items)
            except StopIteration:
                return

    def _Constant(self, node: ast.Constant, frame: Frame) -> Any:
        return node.value

    def _Name(self, node: ast.Name, frame: Frame) -> Any:
        self.at(node, frame)
        self.aliases.lend(value := frame.load(node.id))
        return self.journal.usable(value)

    def _Attribute(self, node: ast.Attribute, frame: Frame) -> Any:
        owner = self.value(node.value, frame)
        self.at(node, frame)
        return self.get_attribute(owner, frame.attribute(node.attr))

    def _Subscript(self, node: ast.Subscript, frame: Frame) -> Any:
        owner, index = self.value(node.value, frame), self.value(node.slice, frame)
        self.at(node, frame)
        item = self.get_item(owner, index)
        self.done_with(node.value, owner)
        self._new = item if type(owner) is list and type(index) is slice else None
        return item

    def get_item(self, owner: Any, index: Any) -> Any:
        if type(owner) is View and _is_plain_index(index):
            return owner[index]
        if method := self.method(owner, "__getitem__"):
            return self.call(method, [index], {})
        if isinstance(index, Int) and not isinstance(owner, View):
            return self._choose(index, self._positions(owner, index), lambda k: owner[k])
        is_plain = self._admit_index(owner, index)
        if type(owner) is defaultdict and index not in owner and owner.default_factory:
            self.set_item(owner, index, self.call(owner.default_factory, [], {}))
        is_copy = is_plain and type(index) is slice and type(owner) is list
        return self.journal.born(owner[index]) if is_copy else self.journal.usable(owner[index])

    def _admit_index(self, owner: Any, index: Any) -> bool:
        use = Use.CONSTANT if kind_of(owner) is Kind.ARRAY else Use.READS
        self.policy.admit([index], use, "indexing an array")
        if kind_of(owner) in (Kind.HOOKED, Kind.FOREIGN):
            self.policy.admit_unlisted([owner, index])
            return False
        return True

    def _positions(self, owner: Any, index: Int) -> range:
        is_array = kind_of(owner) is Kind.ARRAY and not index.is_bool
        if not is_array and not (isinstance(owner, _SEQUENCES) and self._admit_index(owner, 0)):
            message = f"a {type(owner).__name__} cannot take a run-time index"
            raise error(Code.TYPE_MISMATCH, message, "use a list or a tuple")
        require_within(index, -len(owner), len(owner) - 1, Code.OUT_OF_BOUNDS, "the index")
        low, high = interval(index)
        if high - low >= _MOST_CHOICES:
            message = f"a run-time index can choose among at most {_MOST_CHOICES} values"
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
        return self.journal.born(set(map(self._key, self._values(node.elts, frame))))

    def _key(self, thing: Any) -> Any:
        self.policy.admit([thing])
        return thing

    def _mapping(self, node: ast.expr, frame: Frame) -> Any:
        self.policy.admit([thing := self.value(node, frame)], Use.SHALLOW)
        return {**thing}

    def _Dict(self, node: ast.Dict, frame: Frame) -> Any:
        result: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                result.update(self._mapping(value, frame))
            else:
                result.update([(self._key(self.value(key, frame)), self.value(value, frame))])
        return self.journal.born(result)

    def _JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Any:
        parts = self._values(node.values, frame)
        text = "".join(part._label() if type(part) is Text else part for part in parts)
        return Text(text) if Text in map(type, parts) else text

    def _FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Any:
        convert: Any = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion)
        value = self.value(node.value, frame)
        spec = self.value(node.format_spec, frame) if node.format_spec else ""
        self.policy.admit([value])
        with self.builder.showing():
            text = format(convert(value) if convert else value, spec)
            return Text(text) if self.builder.shown else text

    def _UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Any:
        value = self.value(node.operand, frame)
        self.at(node, frame)
        if isinstance(node.op, ast.Not):
            return negation(self.truth(value))
        self.policy.admit([value])
        return _OPERATORS[type(node.op)](value)

    def _BinOp(self, node: ast.BinOp, frame: Frame) -> Any:
        a, b = self.value(node.left, frame), self.value(node.right, frame)
        self.at(node, frame)
        is_plain = self.admit_operands(a, b)
        result = _OPERATORS[type(node.op)](a, b)
        is_new = is_plain and (is_container(result) or type(result) is set)
        if is_plain:
            self.done_with(node.left, a)
            self.done_with(node.right, b)
        self._new = self.journal.born(result) if is_new else None
        return result

    def admit_operands(self, a: object, b: object) -> bool:
        if type(a) is type(b) is int:
            return True
        if Kind.ARRAY in (kind_of(a), kind_of(b)):
            return self.policy.admit([a, b], Use.CONSTANT, "an operator of NumPy's")
        return self.policy.admit([a, b], Use.SHALLOW if type(a) in (list, tuple) else Use.READS)

    def _BoolOp(self, node: ast.BoolOp, frame: Frame, position: int = 0) -> Any:
        first = self.value(node.values[position], frame)
        if position == len(node.values) - 1:
            return first
        self.at(node, frame)
        is_and = isinstance(node.op, ast.And)
        rest = partial(self._BoolOp, node, frame, position + 1)
        decided = not is_and if isinstance(first, Int) and first.is_bool else first
        sides = (rest, lambda: decided) if is_and else (lambda: decided, rest)
        return self.journal.usable(self.flow.branch(self.truth(first), *sides))

    def _Compare(self, node: ast.Compare, frame: Frame) -> Any:
        def chain(left: Any, position: int) -> Any:
            right = self.value(node.comparators[position], frame)
            self.at(node, frame)
            if isinstance(node.ops[position], ast.Is | ast.IsNot):
                self._require_identity(left, right)
            elif isinstance(node.ops[position], ast.In | ast.NotIn):
                is_hashed = kind_of(right) is Kind.COLLECTION and isinstance(right, dict | set)
                self.policy.admit([left] if is_hashed else [left, right])
                right = self.drawn(right, self.policy.admit)
            else:
                self.policy.admit([left, right])
            holds = _OPERATORS[type(node.ops[position])](left, right)
            if position == len(node.ops) - 1:
                return holds
            return self.flow.branch(
                self.truth(holds), lambda: chain(right, position + 1), lambda: False
            )

        decided = self.builder.decided
        holds = chain(self.value(node.left, frame), 0)
        self.builder.hides_asserts |= self.builder.decided > decided
        return holds

    def _require_identity(self, a: object, b: object) -> None:
        """Equal values from two paths become one object, and unequal ones a third."""
        if is_integer(a) and is_integer(b) and Int in (type(a), type(b)):
            raise error(Code.TYPE_MISMATCH, "'is' cannot compare run-time integers", "use ==")
        if type(a) is not type(b) or not self.flow.has_branched:
            return
        if isinstance(a, Task | View):
            require_identity(a is not b and (a._is_chosen or b._is_chosen))  # type: ignore[attr-defined]
        elif is_container(a):
            require_identity(a is not b and all(map(self.aliases.is_shared, (a, b))))
        else:
            require_identity(isinstance(a, Symbolic | tuple | slice | Channel | Tile))

    def _IfExp(self, node: ast.IfExp, frame: Frame) -> Any:
        test = self.value(node.test, frame)
        self.at(node, frame)
        sides = (partial(self.value, side, frame) for side in (node.body, node.orelse))
        return self.journal.usable(self.flow.branch(self.truth(test), *sides))

    def _NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Any:
        value = self.value(node.value, frame)
        self.assign(node.target, value, frame)
        return value

    def _Call(self, node: ast.Call, frame: Frame) -> Any:
        target, args, is_private = self.value(node.func, frame), list[Any](), True
        for arg in node.args:
            if isinstance(arg, ast.Starred):
                args += (spread := list(self.items(arg.value, frame)))
                is_private &= all(kind_of(item) in (Kind.VALUE, Kind.COLLECTION) for item in spread)
            else:
                value, is_own = self.source(arg, frame)
                args.append(value)
                is_private &= is_own
        named: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg:
                named[keyword.arg] = self.value(keyword.value, frame)
            else:
                named = dict(**named, **self._mapping(keyword.value, frame))
        self.at(node, frame)
        if target is super and not args:
            return super(frame.load("__class__"), frame.first_argument())
        if (target is any or target is all) and len(args) == 1:
            items = self.iterate(args[0], is_private, node, frame)
            result = self.any_of(target is any, items, kind_of(args[0]) is not Kind.COLLECTION)
        else:
            result = self.call(target, args, named)
        self._new = None
        if any(map(is_container, (result, owner_of(target), *args))):
            self._note_aliases(node, frame, target, args, named, result)
        is_private &= kind_of(result) is Kind.ITERATOR
        self._unnamed = result if is_private and self._makes_private(target, args, named) else None
        return result

    def _note_aliases(
        self,
        node: ast.Call,
        frame: Frame,
        target: Any,
        args: list[Any],
        named: dict[str, Any],
        result: Any,
    ) -> None:
        """Notes whether a call's result is new, and which operands it cannot have kept."""
        if self.is_self_contained(target):  # What it does keep, it has read from its variables.
            self._new = result if result is self.new_result else None
        else:
            use, owner = use_of(target, args, named), owner_of(target)
            self._new = result if use and Use.NEW in use else None
            if not use or not (kind_of(result) is Kind.VALUE or type(self._new) is list):
                return
            match node.func:
                case ast.Attribute(ast.Name(name)) if frame.load(name) is owner:
                    self.aliases.take_back(owner)
            if len(args) > 1 if owner is None else kind_of(owner) is not Kind.VALUE:
                return  # One operand may have been stored in another.
        if ast.Starred not in map(type, node.args):
            for arg, value in zip(node.args, args, strict=True):
                self.done_with(arg, value)

    def _makes_private(self, target: Any, args: list[Any], named: dict[str, Any]) -> bool:
        if isgeneratorfunction(target):
            return self.policy.is_pure([target, *args, *named.values()])
        is_plain = all(kind_of(value) is Kind.VALUE for value in named.values())
        return is_plain and Use.LAZY in (use_of(target, args, named) or Use.READS)

    def _Lambda(self, node: Definition, frame: Frame) -> Any:
        args = node.args
        pairs = zip(args.kwonlyargs, args.kw_defaults, strict=True)
        named = {arg.arg: self.value(default, frame) for arg, default in pairs if default}
        function = Function(node, signature(args, self._values(args.defaults, frame), named), frame)
        return Closure(function, self.call_back)

    def _comprehension(
        self, loops: list[ast.comprehension], outer: Frame, make: Callable[[Frame], Any]
    ) -> Iterator[Any]:
        names = stored_names(part for loop in loops for part in ast.walk(loop.target))
        frame = Frame(outer.file, frozenset(names), outer)
        self.journal.born(frame.variables)

        def go(depth: int, items: Iterator[Any]) -> Iterator[Any]:
            for item in items:
                self.count_step()
                self.assign(loops[depth].target, item, frame)
                if not all(self.truth(self.value(test, frame)) for test in loops[depth].ifs):
                    continue
                if depth == len(loops) - 1:
                    yield make(frame)
                else:
                    yield from go(depth + 1, self.items(loops[depth + 1].iter, frame))

        return go(0, self.items(loops[0].iter, outer))

    def _ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, frame: Frame) -> Any:
        items = self._comprehension(node.generators, frame, partial(self.value, node.elt))
        if isinstance(node, ast.GeneratorExp):
            self._unnamed = items
            return self.journal.born(items)
        is_list = isinstance(node, ast.ListComp)
        return self.journal.born(list(items) if is_list else set(map(self._key, items)))

    _SetComp = _GeneratorExp = _ListComp

    def _DictComp(self, node: ast.DictComp, frame: Frame) -> Any:
        pair = partial(self._values, [node.key, node.value])
        pairs = self._comprehension(node.generators, frame, pair)
        return self.journal.born({self._key(key): value for key, value in pairs})

    # Targets.

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        match target:
            case ast.Name(name):
                self.at(target, frame)
                self.set_variable(name, value, frame)
            case ast.Tuple(parts) | ast.List(parts):
                self._unpack(parts, list(self.iterate(value, False, target, frame)), frame)
            case ast.Subscript():
                owner, index = self.value(target.value, frame), self.value(target.slice, frame)
                self.at(target, frame)
                self.set_item(owner, index, named_as(value, getattr(target.value, "id", "item")))
                self.done_with(target.value, owner)
            case ast.Attribute():
                owner = self.value(target.value, frame)
                self.at(target, frame)
                self.set_attribute(owner, frame.attribute(target.attr), value)

    def set_variable(self, name: str, value: Any, frame: Frame) -> None:
        owner = frame.owner(name)
        if owner is None:
            message = f"{name} belongs to a function outside the sequence, and cannot be assigned"
            raise error(Code.UNSUPPORTED_OP, message, "return the new value instead")
        self.journal.change(owner.variables)
        owner.variables[name] = named_as(value, name)

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if method := self.method(owner, "__setitem__"):
            self.call(method, [index, value], {})
            return
        if isinstance(index, Int) and not isinstance(owner, View):
            self._choose(
                index, self._positions(owner, index), lambda k: self.set_item(owner, k, value)
            )
            return
        if not self._admit_index(owner, index):
            self.policy.admit_unlisted([owner, value])
        elif kind_of(owner) is Kind.ARRAY:
            self.policy.admit([value], Use.CONSTANT, "writing to an array")
        elif isinstance(owner, View) or type(index) is slice:
            self.policy.admit([value])
            value = self.drawn(value, self.policy.admit)
        if not isinstance(owner, View):
            self.policy.will_change(owner)
        owner[index] = value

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
