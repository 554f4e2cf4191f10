"""Executes statements. Control flow on constants happens now, and the rest goes into the IR.

What is left to do is a chain of steps. Where a run-time branch returns, breaks or continues, both
of its sides follow that chain as far as the furthest place to which one could jump.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from codegen.codes import Code
from codegen.diagnostics import CodegenError
from codegen.frontend.python.builder import error
from codegen.frontend.python.builtins import as_span
from codegen.frontend.python.expressions import BINARY, Expressions
from codegen.frontend.python.failures import describe
from codegen.frontend.python.flow import Span
from codegen.frontend.python.frames import Frame, Function
from codegen.frontend.python.integers import negation, truth
from codegen.frontend.python.sources import own_nodes
from codegen.frontend.python.values import Int, require
from codegen.source import Iteration

_RESULT = "its result"
_Loop = ast.For | ast.While


class _Context(NamedTuple):
    """Where jumps lead."""

    frame: Frame
    iterations: tuple[Iteration, ...]
    barrier: str = ""
    """What a return would have to leave, and cannot."""
    loop: _Loop | None = None
    again: _Step | None = None
    after: _Step | None = None
    flag: str = ""
    """The variable that a break sets, in a run-time loop."""


class _Step(NamedTuple):
    node: ast.stmt
    rest: _Step | None
    context: _Context
    items: tuple[Iterator[Any], list[Any]] | None = None
    """Of a constant loop: its iterator, and what that has given. Several paths may ask."""
    trips: int = 0


def _chain(body: list[ast.stmt], rest: _Step | None, context: _Context) -> _Step | None:
    for node in reversed(body):
        rest = _Step(node, rest, context)
    return rest


@lru_cache(4096)
def _jumps(node: ast.If | _Loop) -> frozenset[type]:
    """Those that leave a branch, or the body of a loop."""
    nodes = list(own_nodes([*node.body, *node.orelse]))
    inner = set(own_nodes(part for n in nodes if isinstance(n, _Loop) for part in n.body))
    found = {type(n) for n in nodes if isinstance(n, ast.Return) or n not in inner}
    return frozenset(found & {ast.Return, ast.Break, ast.Continue})


class Interpreter(Expressions):
    def run_body(self, function: Function, frame: Frame) -> Any:
        node, context = function.node, _Context(frame, self.builder.iterations)
        body = node.body
        if not isinstance(body, list):
            body = [ast.copy_location(ast.Return(body), body)]
        frame.variables[_RESULT] = None
        self._run(_chain(body, None, context))
        return frame.variables[_RESULT]

    def _run(self, step: _Step | None, stop: _Step | None = None) -> None:
        try:
            while step is not stop and step is not None:
                node, frame = step.node, step.context.frame
                self.builder.iterations = step.context.iterations
                self.at(node, frame)
                self.count_step()
                if control := getattr(self, f"_control_{type(node).__name__}", None):
                    step = control(node, step)
                else:
                    getattr(self, f"_{type(node).__name__}", self.unsupported)(node, frame)
                    step = step.rest
        except CodegenError:
            raise
        except (Exception, SystemExit) as failure:
            code, _, message = describe(failure, self.builder.loc)
            raise error(code, message) from failure

    # Simple statements.

    def _Pass(self, node: ast.stmt, frame: Frame) -> None:
        pass

    _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr, frame: Frame) -> None:
        self.value(node.value, frame)

    def _Assign(self, node: ast.Assign, frame: Frame) -> None:
        value = self.value(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def _AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value, frame), frame)

    def _AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        target = node.target
        if isinstance(target, ast.Name):
            old, store = self._Name(target, frame), partial(self.assign, target, frame=frame)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value, frame)
            old = self.journal.usable(getattr(owner, target.attr))
            store = partial(self.set_attribute, owner, target.attr)
        else:
            owner, index = self.value(target.value, frame), self.value(target.slice, frame)
            old, store = self.get_item(owner, index), partial(self.set_item, owner, index)
        value, name = self.value(node.value, frame), f"__i{BINARY[type(node.op)]}__"
        self.at(node, frame)
        if hasattr(old, name):
            self.will_change(old)
        store(getattr(operator, name)(old, value))

    def _FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        function = self._Lambda(node, frame)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.value(decorator, frame), [function], {})
        self.set_variable(node.name, function, frame)

    def _Assert(self, node: ast.Assert, frame: Frame) -> None:
        holds = truth(self.value(node.test, frame))
        self._demand(holds, ast.unparse(node.test), node.msg, node, frame)

    def _demand(
        self, holds: Any, test: str, reason: ast.expr | None, node: ast.stmt, frame: Frame
    ) -> None:
        if holds is not True:
            text = f" ({self.value(reason, frame)})" if reason else ""
            self.at(node, frame)
            require(holds, holds, Code.ASSERTION, f"'{test}'", f"be true{text}")

    def _Raise(self, node: ast.Raise, frame: Frame) -> None:
        failure = self.value(node.exc, frame) if node.exc else RuntimeError()
        self.at(node, frame)
        raise failure

    def _With(self, node: ast.With, context: _Context) -> None:
        frame = context.frame
        with ExitStack() as stack:
            for item in node.items:
                value = stack.enter_context(self.value(item.context_expr, frame))
                if item.optional_vars:
                    self.assign(item.optional_vars, value, frame)
            self._run(_chain(node.body, None, _Context(frame, context.iterations, "a with block")))
            self.at(node, frame)
            self.builder.iterations = context.iterations

    # Control flow. Each gives the next step.

    def _control_With(self, node: ast.With, step: _Step) -> _Step | None:
        self._With(node, step.context)
        return step.rest

    def _control_Return(self, node: ast.Return, step: _Step) -> None:
        frame = step.context.frame
        if step.context.barrier:
            message = f"a sequence cannot return from inside {step.context.barrier}"
            raise error(Code.UNSUPPORTED_OP, message, "keep the result in a variable")
        value = self.value(node.value, frame) if node.value else None
        self.journal.change(frame.variables)
        frame.variables[_RESULT] = value

    def _control_Continue(self, node: ast.stmt, step: _Step) -> _Step | None:
        if step.context.loop is None:
            raise error(Code.UNSUPPORTED_OP, "a sequence cannot jump out of a with block")
        return step.context.again

    def _control_Break(self, node: ast.Break, step: _Step) -> _Step | None:
        self._control_Continue(node, step)
        if step.context.flag:
            self.journal.change(step.context.frame.variables)
            step.context.frame.variables[step.context.flag] = False
        return step.context.after

    def _control_If(self, node: ast.If, step: _Step) -> _Step | None:
        context = step.context
        test = truth(self.value(node.test, context.frame))
        if not isinstance(test, Int):
            return _chain(node.body if test else node.orelse, step.rest, context)
        if isinstance(refusal := node.body[0], ast.Raise):
            text = f"not ({ast.unparse(node.test)})"
            self._demand(negation(test), text, refusal.exc, refusal, context.frame)
            return _chain(node.orelse, step.rest, context)
        join = step.rest
        if jumps := _jumps(node):
            jumps |= _jumps(context.loop) if context.loop else frozenset()
            join = None if ast.Return in jumps else context.after
            join = context.again if jumps == {ast.Continue} else join
        sides = (_chain(body, step.rest, context) for body in (node.body, node.orelse))
        self.at(node, context.frame)
        self.flow.branch(test, *(partial(self._run, side, join) for side in sides))
        return join

    def _iteration(self, node: _Loop, again: _Step, *counters: Iteration) -> _Step | None:
        iterations = (*again.context.iterations, *counters)
        inner = again.context._replace(
            iterations=iterations, loop=node, again=again, after=again.rest, flag=""
        )
        return _chain(node.body, again, inner)

    def _control_While(self, node: ast.While, step: _Step) -> _Step | None:
        _refuse_else(node)
        test = truth(self.value(node.test, step.context.frame))
        if isinstance(test, Int):
            self.at(node, step.context.frame)
            help = "use for with an upper bound, and break"
            raise error(Code.WHILE_LOOP, "while cannot test a run-time value", help)
        return self._iteration(node, step._replace(trips=step.trips + 1)) if test else step.rest

    def _control_For(self, node: ast.For, step: _Step) -> _Step | None:
        frame, name = step.context.frame, getattr(node.target, "id", "k")
        if step.items is None:
            _refuse_else(node)
            source = self.value(node.iter, frame)
            self.at(node, frame)
            if (span := as_span(source)) is not None:
                self._run_time_loop(node, span, name, step.context)
                return step.rest
            step = step._replace(items=(self.iterate(source, node.iter, frame), []))
        assert step.items is not None
        iterator, seen = step.items
        seen += islice(iterator, step.trips + 1 - len(seen) if step.trips >= len(seen) else 0)
        if step.trips == len(seen):
            return step.rest
        item = seen[step.trips]
        self.assign(node.target, item, frame)
        loc = frame.file.at(node.lineno, node.col_offset)
        counters = [Iteration(loc, name, item)] if type(item) is int else []
        return self._iteration(node, step._replace(trips=step.trips + 1), *counters)

    def _run_time_loop(self, node: ast.For, span: Span, name: str, outer: _Context) -> None:
        """After a break, the remaining iterations do nothing."""
        frame, flag = outer.frame, f"goes on at {node.lineno}"
        context = _Context(frame, outer.iterations, "a run-time loop", node, flag=flag)
        self.journal.change(frame.variables)
        frame.variables[flag] = True

        def body(item: Any) -> None:
            self.assign(node.target, item, frame)
            self._run(_chain(node.body, None, context))
            self.at(node, frame)

        def iteration(item: Any) -> None:
            self.flow.branch(frame.variables[flag], partial(body, item), lambda: None)

        self.flow.loop(span, name, iteration)


def _refuse_else(node: _Loop) -> None:
    if node.orelse:
        raise error(Code.UNSUPPORTED_OP, "a loop in a sequence cannot have an else")
