"""The declarations of C headers, for cffi, so that no signature is written twice."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

# cffi knows these by name; the parser only has to know that they are types.
_STANDARD_TYPES = (
    "bool",
    "size_t",
    "uintptr_t",
    *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_NOT_C = re.compile(
    r"/\*.*?\*/|^#ifdef __cplusplus$.*?^#endif$|^#(?:\\\n|[^\n])*", re.DOTALL | re.MULTILINE
)


def declarations(headers: Iterable[str]) -> str:
    """Extracts the types and prototypes, in order. The declarations must use no macros."""
    text: str = CGenerator().visit(c_ast.FileAST(_parse(headers)))
    return text


def function_names(headers: Iterable[str]) -> list[str]:
    named = (node for node in _parse(headers) if isinstance(node, c_ast.Decl))
    return [n.name for n in named if isinstance(n.type, c_ast.FuncDecl) and not n.storage]


def _parse(headers: Iterable[str]) -> list[Any]:
    texts = (_NOT_C.sub("", header.replace("\r\n", "\n")) for header in headers)
    prelude = "".join(f"typedef int {name};" for name in _STANDARD_TYPES)
    unit = CParser().parse(prelude + "".join(texts))
    own = unit.ext[len(_STANDARD_TYPES) :]
    return [node for node in own if not isinstance(node, c_ast.FuncDef)]
