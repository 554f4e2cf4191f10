"""Reading the small text and JSON files that profiling takes."""

from __future__ import annotations

import json
from typing import Any

from codegen.diag import Code, Loc, Source, error_at
from codegen.support import limits
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import text_source


def read_source(path: StrPath, code: Code, limit: int = limits.FILE_BYTES) -> Source:
    return text_source(display_name(path), read_bytes(path, limit), code)


class JsonObject(dict[str, Any]):
    """An object of JSON that remembers which of its keys have two different values."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        has_repeats = len(pairs) > len(self)
        self.conflicts = [key for key, value in pairs if self[key] != value] if has_repeats else []


def _unambiguous(pairs: list[tuple[str, Any]]) -> JsonObject:
    found = JsonObject(pairs)
    if found.conflicts:
        raise ValueError(f"the key {found.conflicts[0]!r:.60} has two values")
    return found


def json_prefix(text: str, keeps_conflicts: bool = False) -> tuple[Any, int]:
    """The value that the text starts with, and where it ends. Raises only `JSONDecodeError`."""
    start = len(text) - len(text.lstrip())
    decoder = json.JSONDecoder(object_pairs_hook=JsonObject if keeps_conflicts else _unambiguous)
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise json.JSONDecodeError(reason, text, start) from None


def parse_json(source: Source, code: Code, text: str | None = None) -> Any:
    """`text` has the same offsets as the source."""
    text = source.text if text is None else text
    try:
        value, end = json_prefix(text)
        if text[end:].strip():
            raise json.JSONDecodeError("more text follows", text, end)
    except json.JSONDecodeError as error:
        raise error_at(code, Loc(source, error.pos), f"this is not JSON: {error.msg}") from None
    return value
