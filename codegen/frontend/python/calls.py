"""Calls: the user's functions are inlined, and all others run while compiling."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import partial, reduce
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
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
from codegen.frontend.python.guard import READING
from codegen.frontend.python.integers import truth
from codegen.frontend.python.state import CONTAINERS, Journal
from codegen.frontend.python.tasks import UNNAMED, Task
from codegen.frontend.python.values import Int

_UNCHANGING = (
    str,
    bytes,
    int,
    float,
    tuple,
    frozenset,
    range,
    slice,
    type,
    ModuleType,
    Enum,
    PurePath,
)
_ARRAY_READERS = ("all", "any", "astype", "item", "max", "min", "ravel", "reshape", "sum", "tolist")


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
        if isinstance(target, MethodType) and self._function(target.__func__):
            return self.call(target.__func__, [target.__self__, *args], named)
        if function := self._function(target):
            unsupported = facts_of(function.node).unsupported
            is_constant = not any(isinstance(arg, Int) for arg in (*args, *named.values()))
            is_left_to_python = is_constant and not self.journal.is_in_control_flow
            if "yield" not in unsupported and not (unsupported and is_left_to_python):
                return self.inline(function, args, named)
        elif method := self.method(target, "__call__"):
            return self.call(method, args, named)
        elif type(target) is type and self._is_plain_class(target):
            new = self.journal.born(object.__new__(target))
            self.call(new.__init__, args, named)
            return new
        elif target in (any, all) and len(args) == 1:
            return self._any(target is any, args[0])
        elif target is setattr:
            return self.set_attribute(*args)
        elif isinstance(target, type | BuiltinFunctionType) and target in builtins.REPLACEMENTS:
            result = builtins.REPLACEMENTS[target](*args, **named)
            if result is not NotImplemented:
                return result
        return self._native(target, args, named)

    def _is_plain_class(self, kind: Any) -> bool:
        return kind.__new__ is object.__new__ and self._function(kind.__init__) is not None

    def method(self, owner: object, name: str) -> Any:
        """A special method of the user's, bound; or else None."""
        function = getattr(type(owner), name, None)
        return MethodType(function, owner) if function and self._function(function) else None

    def get_attribute(self, owner: object, name: str) -> Any:
        found = getattr(type(owner), name, None)
        if type(found) is property and self._function(found.fget):
            return self.call(found.fget, [owner], {})
        return self.journal.usable(getattr(owner, name))

    def set_attribute(self, owner: object, name: str, value: Any) -> None:
        found, state = getattr(type(owner), name, None), getattr(owner, "__dict__", None)
        if type(found) is property and self._function(found.fset):
            self.call(found.fset, [owner, value], {})
            return
        self.will_change(state if isinstance(state, dict) else owner)
        setattr(owner, name, named_as(value, name))

    def _any(self, wanted: bool, things: Any) -> Any:
        """`any`, or `all`. A generator gives no more items than are needed."""
        if not isinstance(things, Iterator):
            return reduce(operator.or_ if wanted else operator.and_, map(truth, things), not wanted)
        self.will_change(things)

        def rest() -> Any:
            for thing in things:
                if isinstance(holds := truth(thing), Int):
                    sides = (lambda: wanted), rest
                    return self.flow.branch(holds, *(sides if wanted else sides[::-1]))
                if holds == wanted:
                    return wanted
            return not wanted

        return rest()

    def _function(self, target: object) -> Function | None:
        """None unless it is a function of the user's whose source is at hand."""
        if not isinstance(target, FunctionType):
            return None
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
        owner = None if isinstance(target, type) else getattr(target, "__self__", None)
        name = getattr(target, "__name__", "")
        function = getattr(target, "__func__", target)
        if not (isinstance(function, FunctionType) and sources.is_ours(function.__code__)):
            is_pure = isinstance(target, type | BuiltinFunctionType) and target in builtins.PURE
            is_reading = name in READING or (hasattr(owner, "dtype") and name in _ARRAY_READERS)
            if owner is not None and not isinstance(owner, _UNCHANGING) and not is_reading:
                self.will_change(owner)
            for arg in (*args, *named.values()):
                self.journal.usable_throughout(arg)
                if isinstance(arg, Iterator):
                    self.will_change(arg)
                elif (
                    isinstance(arg, CONTAINERS)
                    and not is_pure
                    and not isinstance(owner, CONTAINERS)
                ):
                    self.journal.mutate(arg)
            if target in (map, filter, sorted, reduce):
                args = [self._inlined(arg) for arg in args]
                named = {key: self._inlined(arg) for key, arg in named.items()}
        result = target(*args, **named)
        is_class = isinstance(target, type) and target is not super
        is_new = is_class or target is sorted or name == "copy"
        if is_new or isinstance(result, Iterator):
            self.journal.born(result)
        return self.journal.usable(result)

    def _inlined(self, thing: Any) -> Any:
        function = self._function(thing)
        return (
            Closure(function, self.inline)
            if function and not facts_of(function.node).unsupported
            else thing
        )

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
