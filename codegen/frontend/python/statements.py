"""Executes statements. Control flow on constants happens now, and the rest goes into the IR.

A jump sets a hidden variable of its function. Where that becomes a run-time value, what follows
stands in a branch on it.
"""

from __future__ import annotations

import ast
import operator
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from inspect import BoundArguments
from typing import Any

from codegen.diag import Code, CodegenError, Iteration
from codegen.frontend.python.builder import Builder, error, here
from codegen.frontend.python.builtins import as_span, constant_span
from codegen.frontend.python.expressions import BINARY, Expressions
from codegen.frontend.python.failures import describe
from codegen.frontend.python.frames import Frame, Function
from codegen.frontend.python.merging import UNWANTED
from codegen.frontend.python.sources import own_nodes
from codegen.frontend.python.tasks import pending
from codegen.frontend.python.values import Int, negation, require
from codegen.frontend.python.views import View
from codegen.ir import sequence as ir
from codegen.support import limits

_RESULT, _JUMP = "its result", "pending jump"
_NONE, _CONTINUE, _BREAK, _RETURN = range(4)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_END: Any = object()
_MOST_UNCOUNTED = 100_000
"""A loop whose length is not known at its start is unrolled at most so often."""
_MOST_UNSURE = 4096
"""A loop is unrolled at most so often after a run-time value may have ended it."""
_MOST_UNROLLED_IN_CORE = 4


@lru_cache(4096)
def _always(kinds: tuple[type, ...], last: ast.stmt) -> bool:
    """Whether a block that ends with this statement always ends with one of these kinds."""
    if isinstance(last, ast.If):
        return bool(last.orelse) and all(
            _always(kinds, side[-1]) for side in (last.body, last.orelse)
        )
    if isinstance(last, ast.Assert) and ast.Raise in kinds:
        return isinstance(last.test, ast.Constant) and not last.test.value
    return isinstance(last, kinds)


@lru_cache(4096)
def _has(kinds: tuple[type, ...], loop: ast.For | ast.While) -> bool:
    return any(isinstance(part, kinds) for part in own_nodes(loop.body))


@contextmanager
def _as_diagnostic() -> Iterator[None]:
    try:
        yield
    except CodegenError:
        raise
    except (Exception, SystemExit) as failure:
        code, _, message = describe(failure, here())
        raise error(code, message) from failure


class Interpreter(Expressions):
    def __init__(self, builder: Builder, keeps_loops: bool = False) -> None:
        super().__init__(builder)
        self.keeps_loops = keeps_loops
        """`while True` and long ranges stay loops, since a core has little room for code."""
        self._optional_steps = 0
        """The steps that the next iteration of an unrolled loop need not take again."""

    @contextmanager
    def _optional(self) -> Iterator[None]:
        others = self.steps - self._optional_steps
        yield
        self._optional_steps = self.steps - others

    def run_body(self, function: Function, frame: Frame) -> Any:
        node = function.node
        frame.variables.update({_RESULT: UNWANTED, _JUMP: _NONE})
        if isinstance(node, ast.Lambda):
            self._block([ast.copy_location(ast.Return(node.body), node.body)], frame)
        else:
            self._block([*node.body, ast.copy_location(ast.Return(None), node)], frame)
        return None if frame.variables[_RESULT] is UNWANTED else frame.variables[_RESULT]

    def call_decorated(self, wrapper: object, inner: Function, given: dict[str, Any]) -> Any:
        bound = BoundArguments(inner.signature, OrderedDict(given))
        with _as_diagnostic():
            return self.call(wrapper, bound.args, bound.kwargs)

    def _set(self, frame: Frame, name: str, value: Any) -> None:
        self.journal.change(frame.variables)
        frame.variables[name] = value

    def _unless_jumping(self, frame: Frame, body: Callable[[], None]) -> None:
        def go_on() -> None:
            self._set(frame, _JUMP, _NONE)
            body()

        self.flow.branch(frame.variables[_JUMP] == _NONE, go_on, lambda: None)

    def _block(self, body: list[ast.stmt], frame: Frame) -> None:
        with _as_diagnostic():
            for position, node in enumerate(body):
                self.at(node, frame)
                self.count_step()
                if not isinstance(node, ast.If):
                    getattr(self, f"_{type(node).__name__}", self.unsupported)(node, frame)
                elif self._If(node, frame, body, position + 1):
                    return
                if _may_jump(frame):
                    if rest := body[position + 1 :]:
                        self._unless_jumping(frame, partial(self._block, rest, frame))
                    return

    # Simple statements.

    def _Pass(self, node: ast.stmt, frame: Frame) -> None:
        pass

    _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr, frame: Frame) -> None:
        self.value(node.value, frame)

    def _Assign(self, node: ast.Assign, frame: Frame) -> None:
        if len(node.targets) == 1:
            self._assign_one(node.targets[0], node.value, frame)
            return
        value = self.value(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def _AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value:
            self._assign_one(node.target, node.value, frame)

    def _assign_one(self, target: ast.expr, node: ast.expr, frame: Frame) -> None:
        self.assign(target, value := self.value_for(target, node, frame), frame)
        if isinstance(target, ast.Tuple):
            self.done_with(node, value)

    def _AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        target = node.target
        if isinstance(target, ast.Name):
            old, store = self._Name(target, frame), partial(self.assign, target, frame=frame)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value, frame)
            old = self.get_attribute(owner, frame.attribute(target.attr))
            store = partial(self.set_attribute, owner, frame.attribute(target.attr))
        else:
            owner, index = self.value(target.value, frame), self.value(target.slice, frame)
            old, store = self.get_item(owner, index), partial(self.set_item, owner, index)
        value, name = self.value(node.value, frame), f"__i{BINARY[type(node.op)]}__"
        self.at(node, frame)
        if hasattr(old, name):
            self.policy.will_change(old)
        self.admit_operands(old, value)
        value = self.drawn(value, len)
        store(getattr(operator, name)(old, value))
        if isinstance(target, ast.Subscript):
            self.done_with(target.value, owner)

    def _FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        function = self._Lambda(node, frame)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.value(decorator, frame), [function], {})
        self.set_variable(node.name, function, frame)

    def _Assert(self, node: ast.Assert, frame: Frame) -> None:
        decided = self.builder.decided
        holds = self.truth(self.value(node.test, frame))
        self.builder.hides_asserts |= self.builder.decided > decided
        if holds is not True:
            self.at(node, frame)
            self._demand(holds, ast.unparse(node.test), node.msg)

    def _demand(self, holds: Any, test: str, reason: ast.expr | None) -> None:
        """In a run-time loop or branch, even a certain failure is left to run time."""
        rule = f"be true ({ast.unparse(reason)})" if reason else "be true"
        if holds is False and self.journal.is_in_control_flow:
            self.builder.add(ir.Assert(0, 0, Code.ASSERTION, f"'{test}'", rule, self.builder.place))
        else:
            require(holds, holds, Code.ASSERTION, f"'{test}'", rule)

    def _Raise(self, node: ast.Raise, frame: Frame) -> None:
        if self.journal.is_in_control_flow:
            self._demand(False, "this line is not reached", node.exc)
            self._set(frame, _JUMP, _RETURN)
            return
        failure = self.value(node.exc, frame) if node.exc else RuntimeError()
        self.at(node, frame)
        raise failure

    def _With(self, node: ast.With, frame: Frame, position: int = 0) -> None:
        if position == len(node.items):
            self._block(node.body, frame)
            return
        item, scopes = node.items[position], len(pending().scopes)
        manager = self.value(item.context_expr, frame)
        try:
            value = self.call(self.get_attribute(manager, "__enter__"), (), {})
            if item.optional_vars:
                self.assign(item.optional_vars, value, frame)
            self._With(node, frame, position + 1)
            self.at(node, frame)
            self.call(self.get_attribute(manager, "__exit__"), (None, None, None), {})
        finally:
            del pending().scopes[scopes:]

    # Control flow.

    def _Return(self, node: ast.Return, frame: Frame) -> None:
        self._set(frame, _RESULT, self.owned(node.value, frame) if node.value else None)
        self._set(frame, _JUMP, _RETURN)

    def _Continue(self, node: ast.Continue, frame: Frame) -> None:
        self._set(frame, _JUMP, _CONTINUE)

    def _Break(self, node: ast.Break, frame: Frame) -> None:
        self._set(frame, _JUMP, _BREAK)

    def _If(self, node: ast.If, frame: Frame, block: list[ast.stmt], after: int) -> bool:
        """Gives True if it has also run the rest of the block, in the side that goes on."""
        decided = self.builder.decided
        test, sides = self.truth(self.value(node.test, frame)), [node.body, node.orelse]
        self.builder.hides_asserts |= self.builder.decided > decided
        if not isinstance(test, Int):
            with self._optional():
                self._block(node.body if test else node.orelse, frame)
            return False
        for side, other, holds in ((sides[0], sides[1], False), (sides[1], sides[0], True)):
            if side and _always((ast.Raise,), side[-1]):
                self.at(side[-1], frame)
                text = ast.unparse(node.test) if holds else f"not ({ast.unparse(node.test)})"
                self._demand(
                    test if holds else negation(test), text, getattr(side[-1], "exc", None)
                )
                self._block(other, frame)
                return False
        jumps = [bool(side) and _always(_JUMPS, side[-1]) for side in sides]
        if any(jumps):
            sides = [
                side if ends else side + block[after:]
                for side, ends in zip(sides, jumps, strict=True)
            ]
        self.at(node, frame)
        self.flow.branch(test, *(partial(self._block, side, frame) for side in sides))
        return any(jumps)

    def _iteration(self, node: ast.For | ast.While, frame: Frame, item: Any = None) -> bool:
        """Runs one iteration, and gives True if it is sure that no other follows."""
        ends: list[Any] = []

        def body() -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, item, frame)
            self._block(node.body, frame)
            self._end_jump(frame, _CONTINUE)
            ends.append(frame.variables[_JUMP])

        self.count_step()
        self._unless_jumping(frame, body)
        self.at(node, frame)
        return all(not isinstance(jump, Int) and jump != _NONE for jump in ends)

    def _end_jump(self, frame: Frame, kind: int) -> None:
        """Clears the pending jump, unless it goes further than one of this kind."""
        if _may_jump(frame):
            jump = frame.variables[_JUMP]
            self._set(frame, _JUMP, self.flow.branch(jump > kind, lambda: jump, lambda: _NONE))

    def _While(self, node: ast.While, frame: Frame) -> None:
        def goes_on() -> Any:
            def test() -> Any:
                return self.truth(self.value(node.test, frame))

            result = self.flow.branch(frame.variables[_JUMP] == _NONE, test, lambda: False)
            self.at(node, frame)
            return result

        def iteration() -> Any:
            self._iteration(node, frame)
            return goes_on()

        _refuse_else(node)
        count = 0
        while not _may_jump(frame):
            test = self.truth(self.value(node.test, frame))
            self.at(node, frame)
            if test is False:
                break
            if test is True and not (self.keeps_loops and isinstance(node.test, ast.Constant)):
                _require_end(count := count + 1, _MOST_UNCOUNTED)
                with self._optional():
                    self._iteration(node, frame)
                if not isinstance(frame.variables[_JUMP], Int):
                    continue
                test = goes_on()
            self.flow.repeat(test, iteration)
            breaks = _has((ast.Break,), node)
            if isinstance(node.test, ast.Constant) and not breaks:  # Only a return ends it.
                self._set(frame, _JUMP, _RETURN)
                return
            break
        self._end_loop(node, frame)

    def _end_loop(self, node: ast.For | ast.While, frame: Frame) -> None:
        if _has((ast.Return, ast.Raise), node):
            self._end_jump(frame, _BREAK)
        else:
            self._set(frame, _JUMP, _NONE)

    def _For(self, node: ast.For, frame: Frame) -> None:
        _refuse_else(node)
        source, is_private = self.source(node.iter, frame)
        self.at(node, frame)
        body = partial(self._iteration, node, frame)
        is_kept = self.keeps_loops and type(source) is range and source[_MOST_UNROLLED_IN_CORE:]
        is_too_long = is_kept and source[limits.PYTHON_STEPS :]
        if (span := constant_span(source) if is_too_long else as_span(source)) is not None:
            self.flow.loop(span, _counter(node), body)
        elif not (is_kept and self.flow.try_loop(constant_span(source), _counter(node), body)):
            with self._optional() if _has(_JUMPS, node) else nullcontext():
                self._unroll(node, frame, source, is_private)
        self._end_loop(node, frame)

    def _unroll(self, node: ast.For, frame: Frame, source: Any, is_private: bool) -> None:
        builder, loc, outer = self.builder, self.builder.loc, self.builder.iterations
        items = self.iterate(source, is_private, node.iter, frame)
        length = len(source) if type(source) in (range, list, tuple, View) else None
        count = unsure = last_cost = 0
        while True:
            if isinstance(frame.variables[_JUMP], Int):
                _require_end(unsure := unsure + 1, _MOST_UNSURE)
                item = self._next_unseen(items)
            else:
                item = next(items, _END)
            if item is _END:
                return
            count += 1
            if length is None:
                _require_end(count, _MOST_UNCOUNTED)
            if type(item) is int:
                builder.iterations = (*outer, Iteration(loc, _counter(node), item))
            before = self.steps - self._optional_steps
            is_last = self._iteration(node, frame, item)
            builder.iterations = outer
            if is_last:
                return
            cost = self.steps - self._optional_steps - before
            if length and cost == last_cost and not _has(_JUMPS, node):
                self.require_steps((length - count) * cost)
            last_cost = cost

    def _next_unseen(self, items: Iterator[Any]) -> Any:
        """The loop may have ended at run time, so taking an item must leave no trace."""
        ops = self.builder.region.ops
        before = self.steps, len(ops)
        with self.journal.trial():
            item = next(items, _END)
        if before != (self.steps, len(ops)):
            message = "this loop may have ended at run time, so its items cannot be computed now"
            raise error(Code.UNSUPPORTED_OP, message, "make a list of them first")
        return item


def _counter(node: ast.For) -> str:
    return getattr(node.target, "id", "k")


def _require_end(count: int, most: int) -> None:
    if count > most:
        message = f"this loop is unrolled, and is not sure to have ended after {most:,} iterations"
        raise error(Code.TOO_LARGE, message, "a loop over a range up to a scalar stays a loop")


def _may_jump(frame: Frame) -> bool:
    jump = frame.variables[_JUMP]
    return isinstance(jump, Int) or jump != _NONE


def _refuse_else(node: ast.For | ast.While) -> None:
    if node.orelse:
        raise error(Code.UNSUPPORTED_OP, "a loop in a sequence or a worker cannot have an else")
