"""The declarations of C headers, for cffi, so that no signature is written twice."""

from __future__ import annotations

import re
from collections.abc import Iterable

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
    prelude = "".join(f"typedef int {name};" for name in _STANDARD_TYPES)
    unit = CParser().parse(prelude + "".join(_NOT_C.sub("", header) for header in headers))
    own = unit.ext[len(_STANDARD_TYPES) :]
    text: str = CGenerator().visit(
        c_ast.FileAST([node for node in own if not isinstance(node, c_ast.FuncDef)])
    )
    return text
