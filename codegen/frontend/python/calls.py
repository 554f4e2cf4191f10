"""Calls: the user's functions are inlined, and Python runs the others if the policy allows."""

from __future__ import annotations

import dataclasses
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from inspect import isgeneratorfunction
from itertools import groupby, starmap
from types import FunctionType, MethodType, ModuleType
from typing import Any

from codegen.diag import Code
from codegen.frontend.python import builtins, sources
from codegen.frontend.python.allowed import (
    Kind,
    Use,
    is_library,
    is_users,
    kind_of,
    owner_of,
    use_of,
)
from codegen.frontend.python.builder import Builder, error
from codegen.frontend.python.flow import Flow, Span
from codegen.frontend.python.frames import (
    Closure,
    Frame,
    Function,
    SequenceFunction,
    facts_of,
    real_function,
)
from codegen.frontend.python.policy import Policy
from codegen.frontend.python.state import Journal
from codegen.frontend.python.symbolic import Symbolic
from codegen.frontend.python.tasks import UNNAMED, Channel, Task
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import Int, truth
from codegen.frontend.python.views import View
from codegen.support import limits

_MISSING: Any = object()
_PLAIN_DESCRIPTORS = (
    *("function", "classmethod", "staticmethod", "member_descriptor", "getset_descriptor"),
    *("method_descriptor", "classmethod_descriptor", "wrapper_descriptor", "_tuplegetter"),
    "_lru_cache_wrapper",
)
"""Reading one of these from an object runs none of the user's code."""
_HANDLES = frozenset((View, Task, Channel, Tile))
_INERT = _HANDLES | {int, bool, type(None), Int}
_WITH_KEY = ("sorted", "sort", "min", "max", "accumulate", "groupby")
_DRAINING = (list, tuple, set, frozenset, sorted, sum, min, max, any, all)


class _Drawn(Iterator[Any]):
    """Wraps an iterator that Python consumes, to count and check each item first."""

    def __init__(self, items: Iterator[Any], check: Callable[[Any], object]) -> None:
        self._items = items
        self._check = check
        self._count = 0

    def __next__(self) -> Any:
        item = next(self._items)
        self._count += 1
        if self._count > limits.PYTHON_STEPS:
            raise _too_many_items()
        if type(item) is not int:
            self._check([item])
        return item


def _too_many_items() -> Exception:
    message = f"this goes through over {limits.PYTHON_STEPS:,} items while compiling"
    return error(Code.TOO_LARGE, message, "a for statement up to a scalar argument stays a loop")


class Calls(ABC):
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.journal = Journal()
        self.aliases = self.journal.aliases
        self.policy = Policy(self.journal)
        self.flow = Flow(self.journal)
        self.steps = 0
        self.new_result: object = None
        """The result of the last inlined call, if it is a container that nothing else holds."""
        self._functions: dict[FunctionType, Function | None] = {}

    @abstractmethod
    def run_body(self, function: Function, frame: Frame) -> Any:
        """Executes the function's statements, and gives its result."""

    def count_step(self) -> None:
        self.steps += 1
        self.require_steps(0)

    def require_steps(self, more: int) -> None:
        if self.steps + more > limits.PYTHON_STEPS:
            message = f"unrolled and inlined, this takes over {limits.PYTHON_STEPS:,} statements"
            raise error(Code.TOO_LARGE, message, "a loop up to a scalar argument stays a loop")

    def truth(self, thing: object) -> Any:
        if type(thing) is not bool:
            self.policy.admit([thing], Use.SHALLOW)
        return truth(thing)

    def call(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if _is_inert_call(target, args, named):  # Most calls are, so this saves time.
            return target(*args, **named)
        if isinstance(target, Closure):
            return self.inline(target.function, args, named)
        if isinstance(target, SequenceFunction):
            return self.call(target._function, args, named)
        if type(target) is partial:
            return self.call(target.func, [*target.args, *args], {**target.keywords, **named})
        if isinstance(target, MethodType) and self._function(target.__func__):
            return self.call(target.__func__, [target.__self__, *args], named)
        if function := self._function(target):
            unsupported = facts_of(function.node).unsupported
            is_left_to_python = "yield" in unsupported or (
                unsupported and self.policy.is_free([target, *args, *named.values()])
            )
            if not is_left_to_python:
                return self.inline(function, args, named)
        elif method := self.method(target, "__call__"):
            return self.call(method, args, named)
        elif type(target) is type and self._is_plain_class(target):
            new = self.journal.born(object.__new__(target))
            self.call(new.__init__, args, named)
            return new
        elif kind_of(target) is Kind.CODE and target in _REFLECTION:
            return _REFLECTION[target](self, *args, **named)
        return self.journal.usable(self._handle(target, args, named))

    def _is_plain_class(self, kind: Any) -> bool:
        return kind.__new__ is object.__new__ and self._function(kind.__init__) is not None

    def method(self, owner: object, name: str) -> Any:
        """The bound special method of this name, or None unless the user wrote it."""
        function = _member(owner, name)
        return MethodType(function, owner) if self._function(function) else None

    # Attributes.

    def get_attribute(self, owner: object, name: str, default: Any = _MISSING) -> Any:
        if type(owner) in _HANDLES and default is _MISSING:
            return self.journal.usable(getattr(owner, name))
        if isinstance(owner, Symbolic) and not (
            isinstance(owner, Span) and owner.is_range and name in ("start", "stop", "step")
        ):
            message = f"this is known only at run time, so its attribute {name} cannot be read"
            raise error(Code.TYPE_MISMATCH, message)
        subject = owner.__self__ if type(owner) is super else owner  # type: ignore[attr-defined]
        found = _member(owner, name)
        if type(found) is property and self._function(found.fget):
            return self.call(found.fget, [subject], {})
        is_stored = found is _MISSING and name in getattr(owner, "__dict__", ())
        if is_users(type(subject)) or is_stored or isinstance(owner, type | ModuleType):
            self._admit_lookup(subject, name, found)
        elif kind_of(subject) is Kind.FOREIGN and not callable(found):
            self.policy.admit_unlisted([subject])
        is_optional = default is not _MISSING
        return self.journal.usable(
            getattr(owner, name, default) if is_optional else getattr(owner, name)
        )

    def _admit_lookup(self, owner: object, name: str, found: object) -> None:
        """Reading an attribute may run a descriptor or a `__getattr__` of the user's."""
        hooks = [_member(owner, "__getattribute__")]
        state = getattr(owner, "__dict__", {})
        if isinstance(owner, type):
            found = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), found)
        if found is _MISSING and name not in state:
            hooks += [_member(owner, "__getattr__"), state.get("__getattr__")]
        hooks = [hook for hook in hooks if isinstance(hook, FunctionType) and not is_library(hook)]
        kind = type(found)
        is_plain = kind.__name__ in _PLAIN_DESCRIPTORS or kind.__module__ == "enum"
        is_cached = kind.__name__ == "cached_property" and name in state
        if hasattr(kind, "__get__") and not is_plain and not is_cached:
            hooks.append(found)
        if hooks:
            self.policy.admit_unlisted([*hooks, owner])

    def set_attribute(self, owner: object, name: str, value: Any) -> None:
        if isinstance(owner, Symbolic | Task | View):
            raise error(Code.TYPE_MISMATCH, "this cannot be given attributes")
        found, state = _member(owner, name), getattr(owner, "__dict__", None)
        if type(found) is property and self._function(found.fset):
            self.call(found.fset, [owner, value], {})
            return
        is_slot = hasattr(type(found), "__set__")
        if self.method(owner, "__setattr__") or kind_of(owner) is Kind.FOREIGN:
            self.policy.admit_unlisted([owner, value])
        elif is_slot and type(found).__name__ not in _PLAIN_DESCRIPTORS:
            self.policy.admit_unlisted([getattr(found, "fset", found), owner, value])
        self.policy.will_change(state if isinstance(state, dict) and not is_slot else owner)
        setattr(owner, name, named_as(value, name))

    def _has_attribute(self, owner: object, name: str) -> bool:
        absent = object()
        return self.get_attribute(owner, name, absent) is not absent

    def _type(self, thing: object) -> type:
        if isinstance(thing, Symbolic | Closure):
            message = "the type of this is not known while compiling"
            raise error(Code.TYPE_MISMATCH, message, "use isinstance(..., int)")
        return type(thing)

    def _replace(self, record: Any, /, **changes: Any) -> Any:
        kept = (field.name for field in dataclasses.fields(record) if field.init)
        old = {name: self.get_attribute(record, name) for name in kept if name not in changes}
        return self.call(type(record), [], old | changes)

    def _see_variables(self, *args: object, **_: object) -> Any:
        message = "a sequence is not run by Python, so its variables cannot be reached by name"
        raise error(Code.UNSUPPORTED_OP, message, "keep them in a dict")

    def _vars(self, *args: Any) -> Any:
        return self.get_attribute(args[0], "__dict__") if args else self._see_variables()

    def any_of(self, wanted: bool, things: Iterator[Any], is_lazy: bool) -> Any:
        """Computes `any` if `wanted`, and else `all`. It takes no more items than Python would."""
        if not is_lazy:
            joined = operator.or_ if wanted else operator.and_
            return reduce(joined, map(self.truth, things), not wanted)

        def rest() -> Any:
            for thing in things:
                if isinstance(holds := self.truth(thing), Int):
                    sides = (lambda: wanted), rest
                    return self.flow.branch(holds, *(sides if wanted else sides[::-1]))
                if holds == wanted:
                    return wanted
            return not wanted

        return rest()

    # Inlining.

    def _function(self, target: object) -> Function | None:
        """What to inline, or None unless the target is the user's and its source is at hand."""
        if not isinstance(target, FunctionType):
            return None
        if target not in self._functions:
            found = None if is_library(target) else sources.definition_of(target.__code__)
            self._functions[target] = found and real_function(target, *found)
        return self._functions[target]

    def frame_for(self, function: Function, args: Sequence[Any], named: Mapping[str, Any]) -> Frame:
        bound = function.signature.bind(*args, **named)
        bound.apply_defaults()
        frame = Frame(function.outer.file, facts_of(function.node).names, function.outer)
        self.journal.born(frame.variables)
        for name, value in bound.arguments.items():
            frame.variables[name] = named_as(value, name)
        if function.node.args.kwarg:
            self.journal.born(frame.variables[function.node.args.kwarg.arg])
        return frame

    def inline(self, function: Function, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        builder = self.builder
        if len(builder.calls) == limits.NESTING:
            help = "a helper is inlined, so it can call itself only as far as constants decide"
            raise error(Code.TOO_LARGE, f"calls are over {limits.NESTING} deep here", help)
        frame = self.frame_for(function, args, named)
        loc, iterations = builder.loc, builder.iterations
        builder.calls.append(loc)
        try:
            result = self.run_body(function, frame)
        finally:
            builder.calls.pop()
        builder.loc, builder.iterations = loc, iterations
        self.new_result = result if self.aliases.is_owned(result) else None
        self.aliases.lend(result)
        return self.journal.usable(result)

    def is_self_contained(self, target: Any) -> bool:
        """Whether it is always inlined, and nothing reaches its variables afterwards."""
        inner = target.__func__ if type(target) is MethodType else target
        function = inner.function if isinstance(inner, Closure) else self._function(inner)
        if function is None:
            return False
        facts = facts_of(function.node)
        return not (facts.unsupported or facts.may_keep_arguments)

    def call_back(self, function: Function, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Inlines a function for a caller that is not on the allow-list."""
        result = self.inline(function, args, named)
        if not self.policy.is_free([result]):
            message = "this function gives a run-time value to code that runs while compiling"
            raise error(Code.TYPE_MISMATCH, message, "call it from the sequence itself")
        return result

    # What Python runs.

    def _handle(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        use = use_of(target, args, named)
        if use is None:
            return self._unlisted(target, args, named)
        replacement = builtins.REPLACEMENTS.get(target) if type(target) in _BUILT_IN else None
        if replacement and any(isinstance(arg, Symbolic | View | Closure) for arg in args):
            self.policy.admit(args, use & ~Use.CONSTANT)
            if (result := replacement(*args, **named)) is not NotImplemented:
                return result
        owner, name = owner_of(target), getattr(target, "__name__", "this")
        if Use.CHANGES in use:
            self.policy.will_change(args[0] if owner is None else owner)
        if Use.STORES not in use:
            args, named = self._admitted(target, use, name, list(args), dict(named))
        with self.builder.showing() if Use.SHOWS in use else nullcontext():
            if target is min or target is max:
                return builtins.extreme_of(target, *args, **named)
            result = target(*args, **named)
        if target is groupby:  # Each group is a new iterator.
            result = starmap(lambda key, group: (key, self.journal.born(group)), result)
        return self.journal.born(result) if Use.NEW in use else result

    def _admitted(
        self, target: Any, use: Use, name: str, args: list[Any], named: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Checks the arguments of a listed function, and has its callbacks interpreted."""
        admit, owner = partial(self.policy.admit, use=use, name=name), owner_of(target)

        def callback(function: Any) -> Any:
            def call(*values: Any) -> Any:
                self.count_step()
                admit([result := self.call(function, values, {})])
                return result

            return None if function is None else call

        for position, flag in enumerate((Use.CALLS_FIRST, Use.CALLS_SECOND)):
            if flag in use and position < len(args):
                args[position] = callback(args[position])
        if name in _WITH_KEY or name.startswith(("bisect", "insort")):
            named |= {key: callback(named[key]) for key in ("key", "func") if key in named}
        is_stream = named.get("file") is sys.stdout or named.get("file") is sys.stderr
        operands = [*args, *(v for key, v in named.items() if not (key == "file" and is_stream))]
        if isinstance(owner, dict) and Use.SHALLOW in use:
            self.policy.admit(args[:1])  # The key is hashed.
            return args, named
        is_unread = Use.SHOWS in use or (Use.CHANGES in use and isinstance(owner, dict | set))
        admit(operands if is_unread else [owner, *operands])
        if target is next or (target is iter and len(args) == 1):
            return args, named
        if any(target is drain for drain in _DRAINING) and args and type(args[0]) is range:
            self.require_few(args[0])
        return [self.drawn(arg, admit) for arg in args], named

    def require_few(self, items: range) -> None:
        if items[limits.PYTHON_STEPS :]:
            raise _too_many_items()

    def drawn(self, thing: Any, check: Callable[[Any], object]) -> Any:
        """An iterator may be endless, and may give what the policy has not seen."""
        is_plain = type(thing).__module__ in ("builtins", "itertools")
        if is_plain and kind_of(thing) is Kind.ITERATOR:
            return self.journal.born(_Drawn(thing, check))
        return thing

    def _unlisted(self, target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        def check(items: list[Any]) -> None:
            self.policy.admit_unlisted([target, *items])

        for arg in args:
            if kind_of(arg) is Kind.ITERATOR:
                self.policy.will_change(arg)
        args = [self.drawn(arg, check) for arg in args]
        check([*args, *named.values()])
        result = target(*args, **named)
        is_class = type(target) is type and target.__new__ is object.__new__  # type: ignore[comparison-overlap]
        function = getattr(target, "__wrapped__", target) if type(target) is FunctionType else None
        return self.journal.born(result) if is_class or isgeneratorfunction(function) else result


_BUILT_IN = (type, type(len))
_REFLECTION: dict[object, Callable[..., Any]] = {
    getattr: Calls.get_attribute,
    setattr: Calls.set_attribute,
    hasattr: Calls._has_attribute,
    type: Calls._type,
    vars: Calls._vars,
    dataclasses.replace: Calls._replace,
    **dict.fromkeys((locals, globals, eval, exec), Calls._see_variables),
}


def _is_inert_call(target: Any, args: Sequence[Any], named: Mapping[str, Any]) -> bool:
    """Whether this is a method of ours, with no operand that could run the user's code."""
    return (
        type(target) is MethodType
        and type(target.__self__) in _HANDLES
        and _INERT.issuperset(map(type, (*args, *named.values())))
        and sources.is_ours(target.__code__)
    )


def _member(owner: Any, name: str) -> Any:
    """What the class of an object has under this name, before any descriptor is applied."""
    bases = type(owner).__mro__
    if issubclass(type(owner), super):
        bases = owner.__self_class__.__mro__
        bases = bases[bases.index(owner.__thisclass__) + 1 :]
    for base in bases:
        if name in vars(base):
            return vars(base)[name]
    return _MISSING


def named_as(thing: Any, name: str) -> Any:
    """Gives a run-time value or a task its first name."""
    if isinstance(thing, Int):
        thing.name(name)
    elif isinstance(thing, Task) and thing._value.name == UNNAMED:
        thing._value.name = name
    return thing
