"""The text and the syntax tree behind Python functions and stack frames."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import warnings
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from codegen.diag import Loc, Source, start_of

Definition = ast.FunctionDef | ast.Lambda

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_files: dict[str, File] = {}


class File:
    def __init__(self, name: str, text: str) -> None:
        self.source = Source(name, text)
        self.cached_lines: list[str] | None = None
        self._lines = text.split("\n")
        self._places: dict[tuple[int, int], Loc] = {}

    def at(self, line: int, byte: int = 0) -> Loc:
        """Python counts columns in UTF-8 bytes."""
        if (line, byte) not in self._places:
            line = min(max(line, 1), len(self._lines))
            column = len(self._lines[line - 1].encode()[:byte].decode(errors="ignore"))
            self._places[line, byte] = Loc(self.source, self.source.offset_of(line) + column)
        return self._places[line, byte]

    @cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings():  # Python has given its warnings already.
            warnings.simplefilter("ignore")
            return ast.parse(self.source.text, self.source.name)

    @cached_property
    def definitions(self) -> dict[tuple[str, int], list[Definition]]:
        found: dict[tuple[str, int], list[Definition]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.FunctionDef):
                line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                found.setdefault((node.name, line), []).append(node)
            elif isinstance(node, ast.Lambda):
                found.setdefault(("<lambda>", node.lineno), []).append(node)
        return found


def register(name: str, text: str) -> File:
    """Keeps the text of a file, so that it is not read again."""
    _files[name] = File(name, text)
    return _files[name]


def file_named(name: str) -> File | None:
    """Notebooks leave their cells in `linecache` too."""
    file = _files.get(name)
    if file is None or file.cached_lines is not None:
        linecache.checkcache(name)
        lines = linecache.getlines(name)
        if not lines:
            return None
        if file is None or file.cached_lines is not lines:
            file = register(name, "".join(lines))
            file.cached_lines = lines
    return file


def definition_of(code: CodeType) -> tuple[File, Definition] | None:
    file = file_named(code.co_filename)
    try:
        nodes = file.definitions.get((code.co_name, code.co_firstlineno), []) if file else []
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return None
    if len(nodes) > 1:  # Of lambdas on one line, take the innermost that holds the last step.
        line, _, byte, _ = max(p for p in code.co_positions() if None not in p and p[3])
        nodes = [node for node in nodes if _holds(node, line or 0, byte or 0)][-1:]
    return (file, nodes[0]) if file and nodes else None


def _holds(node: Definition, line: int, byte: int) -> bool:
    end = node.end_lineno or 0, node.end_col_offset or 0
    return (node.lineno, node.col_offset) < (line, byte) < end


def place_in(code: CodeType, offset: int) -> Loc:
    """The place of the instruction at this offset."""
    line, _, byte, _ = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    file = file_named(code.co_filename)
    return file.at(line or 1, byte or 0) if file else start_of(code.co_filename)


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def _calling_frame() -> FrameType:
    """The innermost frame that is not ours."""
    frame = sys._getframe()
    while frame.f_back and is_ours(frame.f_code):
        frame = frame.f_back
    return frame


def caller() -> Loc:
    frame = _calling_frame()
    return place_in(frame.f_code, frame.f_lasti)


def caller_locals() -> dict[str, Any]:
    return dict(_calling_frame().f_locals)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
    """These nodes and their descendants, but for the insides of nested functions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Definition):
            pending += ast.iter_child_nodes(node)
