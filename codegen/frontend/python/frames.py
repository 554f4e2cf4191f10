"""The variables of a function that is being inlined, and the functions that can be."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterable
from functools import lru_cache
from inspect import Parameter, Signature, unwrap
from itertools import pairwise
from types import CellType, FunctionType
from typing import Any, NamedTuple

from codegen.diag import Code
from codegen.frontend.python import sources
from codegen.frontend.python.builder import error, wrong_type
from codegen.frontend.python.sources import Definition, File
from codegen.frontend.python.state import Variables

UNSUPPORTED = {
    ast.Try: "try",
    ast.TryStar: "try",
    ast.Match: "match",
    ast.ClassDef: "class",
    ast.Import: "import",
    ast.ImportFrom: "import",
    ast.Global: "global",
    ast.Delete: "del",
    ast.Yield: "yield",
    ast.YieldFrom: "yield",
    ast.Await: "await",
    ast.AsyncFunctionDef: "async def",
}


class Frame:
    """The scope of a call or a comprehension. The outermost one holds only globals and cells."""

    def __init__(self, file: File, names: frozenset[str], parent: Frame | None) -> None:
        self.file = file
        self.variables = Variables()
        self.globals: dict[str, Any] = parent.globals if parent else {}
        self.cells: dict[str, CellType] = parent.cells if parent else {}
        self.class_name: str = parent.class_name if parent else ""
        self._names = names
        self._parent = parent

    def owner(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame and name not in frame._names:
            frame = frame._parent
        return frame

    def first_argument(self) -> Any:
        return next(iter(self.variables.values()))

    def attribute(self, name: str) -> str:
        """Inside a class, Python renames a private attribute."""
        is_private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name}{name}" if is_private else name

    def load(self, name: str) -> Any:
        try:
            if frame := self.owner(name):
                return frame.variables[name]
            if name in self.cells:
                return self.cells[name].cell_contents
        except (KeyError, ValueError):
            raise error(Code.UNDEFINED_NAME, f"{name} is used before it is assigned") from None
        if name in self.globals:
            return self.globals[name]
        if not hasattr(builtins, name):
            raise error(Code.UNDEFINED_NAME, f"{name} is not defined")
        return getattr(builtins, name)


class Function(NamedTuple):
    node: Definition
    signature: Signature
    outer: Frame


class Closure:
    """A function that is defined inside a sequence. Code that Python runs can call it."""

    def __init__(self, function: Function, call: Callable[..., Any]) -> None:
        self.function = function
        self._call = call

    def __call__(self, *args: object, **named: object) -> Any:
        return self._call(self.function, args, named)


class SequenceFunction:
    """The function under `@design.sequence` or `@design.worker`, with its source."""

    def __init__(self, function: Callable[..., None], what: str = "a sequence") -> None:
        if not isinstance(function, FunctionType):
            raise wrong_type(what, "a plain function", function)
        self._function = function
        self._inner = inner = unwrap(function)
        """This one has the parameters, if another decorator stands between."""
        found = isinstance(inner, FunctionType) and sources.definition_of(inner.__code__)
        if not found:
            help = "define it with a plain def, in a file or in a notebook's cell"
            raise error(Code.UNSUPPORTED_OP, "the source of this function cannot be found", help)
        self._file, self._node = found
        self._loc = self._file.at(self._node.lineno, self._node.col_offset)
        self._names = inner.__globals__ | sources.caller_locals()
        """Annotations that are strings are evaluated with these names."""


class Facts(NamedTuple):
    names: frozenset[str]
    unsupported: frozenset[str]
    """The keywords in the function that cannot be inlined."""
    may_keep_arguments: bool
    """A closure, a generator or `*args` may hold them after the call."""


@lru_cache(1024)
def facts_of(node: Definition) -> Facts:
    nodes = list(sources.own_nodes(node.body if isinstance(node.body, list) else [node.body]))
    targets = (n.target for n in nodes if isinstance(n, ast.comprehension))
    inner = {part for target in targets for part in ast.walk(target)}
    names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    names |= stored_names(n for n in nodes if n not in inner)
    names |= {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    names -= {name for n in nodes if isinstance(n, ast.Nonlocal | ast.Global) for name in n.names}
    unsupported = (UNSUPPORTED[type(n)] for n in nodes if type(n) in UNSUPPORTED)
    has_closure = any(isinstance(n, Definition | ast.GeneratorExp) for n in nodes)
    return Facts(frozenset(names), frozenset(unsupported), has_closure or bool(node.args.vararg))


def stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def real_function(function: FunctionType, file: File, node: Definition) -> Function:
    outer = Frame(file, frozenset(), None)
    outer.globals = function.__globals__
    path = function.__code__.co_qualname.split(".")
    classes = [name for name, after in pairwise(path) if "<locals>" not in (name, after)]
    outer.class_name = classes[-1].lstrip("_") if classes else ""
    outer.cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    defaults = list(function.__defaults__ or ())
    return Function(node, signature(node.args, defaults, function.__kwdefaults__ or {}), outer)


def signature(args: ast.arguments, defaults: list[Any], named: dict[str, Any]) -> Signature:
    in_order = [arg.arg for arg in (*args.posonlyargs, *args.args)]
    given = dict(zip(in_order[::-1], defaults[::-1], strict=False)) | named
    groups = (
        (args.posonlyargs, Parameter.POSITIONAL_ONLY),
        (args.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([args.vararg] if args.vararg else [], Parameter.VAR_POSITIONAL),
        (args.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([args.kwarg] if args.kwarg else [], Parameter.VAR_KEYWORD),
    )
    return Signature(
        [
            Parameter(arg.arg, kind, default=given.get(arg.arg, Parameter.empty))
            for group, kind in groups
            for arg in group
        ]
    )
