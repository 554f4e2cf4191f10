"""Calls: the user's functions are inlined, and all others run while compiling."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from codegen import limits
from codegen.codes import Code
from codegen.frontend.python import builtins, design, sources
from codegen.frontend.python.builder import Builder, error
from codegen.frontend.python.flow import Flow
from codegen.frontend.python.frames import (
    Closure,
    Frame,
    Function,
    facts_of,
    is_library,
    real_function,
)
from codegen.frontend.python.state import CONTAINERS, Journal
from codegen.frontend.python.tasks import UNNAMED, Task
from codegen.frontend.python.values import Int

_READING = frozenset(("copy", "count", "get", "index", "items", "keys", "values", *dir(frozenset)))
"""Methods that leave a container as it is."""


class Calls(ABC):
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.journal = Journal()
        self.flow = Flow(self.journal)
        self._functions: dict[FunctionType, Function | None] = {}

    @abstractmethod
    def run_body(self, function: Function, frame: Frame) -> Any:
        """Gives what it returns."""

    def call(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if isinstance(target, Closure):
            return self.inline(target.function, args, named)
        if isinstance(target, design.Sequence):
            return self.call(target._function, args, named)
        if isinstance(target, partial):
            return self.call(target.func, [*target.args, *args], {**target.keywords, **named})
        if isinstance(target, MethodType):
            return self.call(target.__func__, [target.__self__, *args], named)
        if isinstance(target, FunctionType) and (function := self._function(target)):
            unsupported = facts_of(function.node).unsupported
            is_constant = not any(isinstance(arg, Int) for arg in (*args, *named.values()))
            is_left_to_python = is_constant and not self.journal.is_in_control_flow
            if "yield" not in unsupported and not (unsupported and is_left_to_python):
                return self.inline(function, args, named)
        if isinstance(target, type | BuiltinFunctionType) and target in builtins.REPLACEMENTS:
            result = builtins.REPLACEMENTS[target](*args, **named)
            if result is not NotImplemented:
                return result
        return self._native(target, args, named)

    def _function(self, target: FunctionType) -> Function | None:
        if target not in self._functions:
            found = None if is_library(target) else sources.definition_of(target.__code__)
            self._functions[target] = found and real_function(target, *found)
        return self._functions[target]

    def inline(self, function: Function, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        builder = self.builder
        if len(builder.calls) == limits.NESTING:
            help = "a helper is inlined, so it can call itself only as far as constants decide"
            raise error(Code.TOO_LARGE, f"calls are over {limits.NESTING} deep here", help)
        bound = function.signature.bind(*args, **named)
        bound.apply_defaults()
        frame = Frame(function.outer.file, facts_of(function.node).names, function.outer)
        self.journal.born(frame.variables)
        for name, value in bound.arguments.items():
            frame.variables[name] = named_as(value, name)
        loc, iterations = builder.loc, builder.iterations
        builder.calls.append(loc)
        try:
            result = self.run_body(function, frame)
        finally:
            builder.calls.pop()
        builder.loc, builder.iterations = loc, iterations
        return self.journal.usable(result)

    def _native(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        is_builtin = isinstance(target, type | BuiltinFunctionType)
        owner, name = getattr(target, "__self__", None), getattr(target, "__name__", "")
        is_ours = isinstance(target, FunctionType) and sources.is_ours(target.__code__)
        if not is_ours:
            if isinstance(owner, (*CONTAINERS, set, Iterator)) and name not in _READING:
                self.will_change(owner)
            is_pure = is_builtin and (target in builtins.PURE or isinstance(owner, CONTAINERS))
            for arg in (*args, *named.values()):
                if isinstance(arg, Iterator):
                    self.will_change(arg)
                elif isinstance(arg, CONTAINERS) and not is_pure:
                    self.journal.change(arg)
        result = target(*args, **named)
        is_new = isinstance(target, type) or target is sorted or name == "copy"
        if is_new or isinstance(result, Iterator):
            self.journal.born(result)
        return self.journal.usable(result)

    def will_change(self, thing: object) -> None:
        if isinstance(thing, CONTAINERS):
            self.journal.mutate(thing)
        elif not self.journal.is_free_to_change(thing):
            message = f"a {type(thing).__name__} cannot change in a run-time loop or branch"
            raise error(Code.UNSUPPORTED_OP, message, "use variables, lists and dicts")


def named_as(thing: Any, name: str) -> Any:
    """Gives a run-time value or a task its first name."""
    if isinstance(thing, Int):
        thing.name(name)
    elif isinstance(thing, Task) and thing._value.name == UNNAMED:
        thing._value.name = name
    return thing
