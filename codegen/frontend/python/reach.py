"""Finds all that code which is not inlined could get at: from its operands and its own names."""

from __future__ import annotations

import ast
import builtins
import dis
import gc
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from codegen.frontend.python import sources
from codegen.frontend.python.allowed import (
    CONSTRUCTORS,
    Kind,
    Use,
    constructors_of,
    hooks_of,
    is_generated,
    is_library,
    is_users,
    kind_of,
    owner_of,
    use_of,
)
from codegen.frontend.python.frames import Closure
from codegen.frontend.python.state import Journal, Unusable, is_container
from codegen.frontend.python.symbolic import Symbolic
from codegen.frontend.python.tasks import Task
from codegen.frontend.python.values import Int
from codegen.frontend.python.views import View

_CONTAINED = (
    *(ast.FunctionDef, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For, ast.While),
    *(ast.If, ast.With, ast.Raise, ast.Assert, ast.Expr, ast.Pass, ast.Break, ast.Continue),
    *(ast.Try, ast.Match),
)
"""These statements change only a function's own variables, and the items of what it can reach."""
_EMITTERS = [
    f"codegen.frontend.python.{name}"
    for name in ("descriptors", "design", "tasks", "controllers", "tiles", "views")
]


def is_run_time(thing: object) -> bool:
    """Whether it stands for something that is not known until the sequence runs."""
    if isinstance(thing, View):
        return thing._is_chosen or any(type(part) is Int for axis in thing._axes for part in axis)
    return thing._is_chosen if isinstance(thing, Task) else isinstance(thing, Symbolic)


def parts_of(thing: Any) -> Iterable[object]:
    """What a collection, an array or a record holds."""
    if kind_of(thing) is Kind.ARRAY:
        return thing.flat if thing.dtype.hasobject else ()
    if isinstance(thing, dict):
        return (*thing, *thing.values())
    if type(thing) is slice:
        return thing.start, thing.stop, thing.step
    if kind_of(thing) is Kind.COLLECTION:
        return tuple(thing)
    state = getattr(thing, "__dict__", None)
    inner = (part for part in gc.get_referents(thing) if part is not type(thing))
    return [part for part in (*(state or {}).values(), *inner) if part is not state]


class _Text(NamedTuple):
    """What a function's text shows."""

    globals: frozenset[str]
    attributes: frozenset[str]
    is_contained: bool
    inspects: bool


@lru_cache(1024)
def names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that the code loads, and the names that may be its attributes."""
    loads = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    inner = [names_in(part) for part in code.co_consts if isinstance(part, CodeType)]
    return (
        frozenset(loads).union(*(names for names, _ in inner)),
        frozenset(code.co_names).union(*(names for _, names in inner)),
    )


@lru_cache(1024)
def _text(code: CodeType, node: sources.Definition | None) -> _Text:
    if node is None:
        return _Text(*names_in(code), is_contained=False, inspects=True)
    own = code.co_varnames[:1] if code.co_name in CONSTRUCTORS[1:] else ()

    def is_contained(part: ast.AST) -> bool:
        if not isinstance(part, ast.Attribute):
            return not isinstance(part, ast.stmt) or isinstance(part, _CONTAINED)
        if isinstance(part.ctx, ast.Load):
            return part.attr in CONSTRUCTORS or not part.attr.endswith("__")
        return getattr(part.value, "id", None) in own

    def inspects(part: ast.AST) -> bool:
        if isinstance(part, ast.Compare) and {ast.Is, ast.IsNot} & set(map(type, part.ops)):
            return any(getattr(other, "value", part) is not None for other in part.comparators)
        return isinstance(part, ast.Match) or (isinstance(part, ast.Try) and bool(part.handlers))

    parts = list(ast.walk(node))
    return _Text(*names_in(code), all(map(is_contained, parts)), any(map(inspects, parts)))


class Reach:
    """What some code and its operands, the roots, can read, change or call."""

    def __init__(self, roots: Iterable[object], journal: Journal) -> None:
        self.has_run_time = False
        self.has_closure = False
        self.inspects = False
        """Some code goes by types or identities, or catches exceptions."""
        self.unknown: object = None
        """The first function or object found that may do anything, if there is one."""
        self.changeable: list[object] = []
        self._journal = journal
        self._can_emit = False
        self._cache: object = None
        self._pending = list(roots)
        self._attributes: set[str] = set()
        self._namespaces: dict[int, type | ModuleType] = {}
        seen: dict[int, object] = {}
        while self._pending:
            thing = self._pending.pop()
            if id(thing) not in seen:
                seen[id(thing)] = thing
                self._visit(thing)
        if self.changeable or self._can_emit or self.has_run_time:
            self._give_up(self._cache)  # Which calls a cache skips would depend on the path.

    def _give_up(self, thing: object) -> None:
        if self.unknown is None:
            self.unknown = thing

    def _visit(self, thing: Any) -> None:
        kind = kind_of(thing)
        if is_run_time(thing) or self._journal.aliases.is_shared(thing):
            self.has_run_time = True
        self.inspects |= type(thing) is Unusable  # Even `is None` cannot be answered for it.
        self._can_emit |= (
            getattr(thing if kind is Kind.CODE else type(thing), "__module__", None) in _EMITTERS
        )
        if isinstance(thing, Closure):
            self.has_closure = True
            self._give_up(thing)
        elif kind is Kind.CODE:
            self._visit_code(thing)
        elif kind is Kind.ITERATOR:
            self._visit_iterator(thing)
        elif kind is Kind.FOREIGN:
            self._visit_foreign(thing)
        elif kind is not Kind.VALUE:
            if is_container(thing) or type(thing) is set or kind is Kind.ARRAY:
                self.changeable.append(thing)
            if type(thing) is defaultdict:
                self._pending.append(thing.default_factory)
            self._pending += (*parts_of(thing), *hooks_of(type(thing)))
            self._open(type(thing))

    def _visit_iterator(self, thing: Any) -> None:
        self.changeable.append(thing)
        if type(thing) is GeneratorType and sources.is_ours(thing.gi_code):
            self.has_run_time = True  # Nothing is known of the items to come.
        elif not type(thing).__module__.startswith("codegen."):  # Ours checks its own items.
            self._pending += gc.get_referents(thing)

    def _visit_foreign(self, thing: Any) -> None:
        if type(thing) is property:
            self._pending.append(thing.fget)
        elif type(thing) in (classmethod, staticmethod):
            self._pending.append(thing.__func__)
        elif type(thing).__name__ == "_lru_cache_wrapper":
            self._cache = thing.__wrapped__
            self._pending.append(thing.__wrapped__)
        elif type(thing).__name__ not in ("member_descriptor", "_tuplegetter"):
            self._give_up(thing)
            self._pending += gc.get_referents(thing)

    def _visit_code(self, thing: Any) -> None:
        if isinstance(thing, ModuleType):
            self._open(thing)
        elif isinstance(thing, type) and is_users(thing):
            self._pending += (*constructors_of(thing), *hooks_of(thing))
            self._open(thing)
            if any(
                not is_users(b)
                and use_of(b) is None
                and b.__module__ not in ("abc", "enum", "typing")
                for b in thing.__mro__
            ):
                self._give_up(thing)
        elif (use := use_of(thing)) is not None:
            self.inspects |= Use.CONSTANT in use
            self._pending.append(owner_of(thing))
        elif type(thing) is MethodType:
            self._pending += (thing.__func__, thing.__self__)
        elif type(thing) is not FunctionType:
            self._give_up(thing)
            self._pending.append(owner_of(thing))
        elif is_library(thing):
            if thing.__code__.co_qualname != "contextmanager.<locals>.helper":
                self._give_up(thing)
            self._pending.append(getattr(thing, "__wrapped__", None))
        else:
            self._visit_function(thing)

    def _visit_function(self, function: FunctionType) -> None:
        found = sources.definition_of(function.__code__)
        text = _text(function.__code__, found and found[1])
        self.inspects |= text.inspects
        if not text.is_contained:
            self._give_up(function)
        self._pending += (
            function.__globals__.get(name, vars(builtins).get(name)) for name in text.globals
        )
        self._pending += gc.get_referents(*function.__closure__ or ())
        self._pending += (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        self._pending += vars(function).values()
        names = text.attributes - self._attributes
        self._attributes |= names
        for namespace in self._namespaces.values():
            self._look_up(namespace, names)

    def _open(self, namespace: type | ModuleType) -> None:
        """Code can reach only those members of a class or a module that it names."""
        for part in (
            filter(is_users, namespace.__mro__) if isinstance(namespace, type) else [namespace]
        ):
            if id(part) not in self._namespaces:
                self._namespaces[id(part)] = part
                self._look_up(part, self._attributes | {"__call__", "__enter__", "__exit__"})

    def _look_up(self, namespace: type | ModuleType, names: Iterable[str]) -> None:
        members = vars(namespace)
        for member in (members[name] for name in names if name in members):
            if not (isinstance(namespace, type) and is_generated(member, namespace)):
                self._pending.append(member)
