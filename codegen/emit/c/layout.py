"""Line breaks, so that emitted C needs no formatter."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from codegen.emit.c.expressions import hex_word
from codegen.ir.expr import Int

WIDTH = 100
INDENT = "    "
LATER = "NPU_LATER"
_ROW_WORDS = 8

_PART = re.compile(r'"[^"]*"|/\*.*?\*/|[()]|,(?= )|(?<= )(?:=|\|\||&&|[?:|+-]|[<>!=]=|[<>])(?= )')
_RANKS = {"=": 0, ",": 1, "?": 2, ":": 2, "||": 3, "&&": 4, "|": 6, "+": 7, "-": 7}
_COMPARISON_RANK = 5


def wrap_code(indent: str, text: str, width: int = WIDTH) -> list[str]:
    """Breaks a statement after its loosest operators."""
    if len(indent) + len(text) <= width:
        return [indent + text]
    breaks, depth = [], 0
    for part in _PART.finditer(text):
        if part[0] in "()":
            depth += 1 if part[0] == "(" else -1
        elif part[0][0] not in '"/':
            breaks.append((depth, _RANKS.get(part[0], _COMPARISON_RANK), -part.end()))
    lines, start, lead = [], 0, indent
    while len(lead) + len(text) - start > width:
        fitting = [b for b in breaks if start < -b[2] <= start + width - len(lead)]
        if not fitting:
            break
        end = -min(fitting)[2]
        lines.append(lead + text[start:end])
        start, lead = end + 1, indent + INDENT * (2 if text.endswith("{") else 1)
    return [*lines, lead + text[start:]]


def wrap_rows(indent: str, rows: list[str]) -> str:
    """The rows of a table, each broken after a comma if it is too long."""
    separator, width = f"\n{indent}", WIDTH - len(indent)
    return indent + separator.join([r if len(r) <= width else _wrap_row(r, indent) for r in rows])


def packed_rows(cells: Iterable[str], width: int) -> list[str]:
    """Gives the rows of a table for these elements, with as many in each as fit."""
    rows = [""]
    for cell in cells:
        if rows[-1] and len(rows[-1]) + len(cell) + 2 > width:
            rows.append("")
        rows[-1] += f" {cell}," if rows[-1] else f"{cell},"
    return rows


def word_rows(words: tuple[Int, ...]) -> list[str]:
    """Gives the rows of a table for these words. A word that is computed is filled in later."""
    texts = list(map(_table_word, words))
    if len(texts) <= _ROW_WORDS:
        return [", ".join(texts) + ","]
    return [f"{', '.join(texts[k : k + _ROW_WORDS])}," for k in range(0, len(texts), _ROW_WORDS)]


@lru_cache(4096)
def _table_word(word: Int) -> str:
    return (hex_word(word) if word else "0") if isinstance(word, int) else LATER


@lru_cache(1024)
def _wrap_row(row: str, indent: str) -> str:
    lines, width, lead = (
        [],
        WIDTH - len(indent),
        "   " if row[0] == "/" else "" if row[0] == "0" else INDENT,
    )
    while len(row) > width and (cut := row.rfind(", ", 8, width)) > 0:
        lines.append(row[: cut + 1])
        row = lead + row[cut + 2 :]
    return f"\n{indent}".join([*lines, row])
