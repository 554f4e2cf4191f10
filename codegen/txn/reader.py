"""Reads an instruction stream from any tool, in binary or in hexadecimal."""

from __future__ import annotations

import re
from array import array
from functools import partial
from itertools import islice

from codegen.diag import Code, Loc, Source, error_at, start_of
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import Kind, decode_text, kind_of
from codegen.support.words import words_of
from codegen.txn.ops import ENCODINGS
from codegen.txn.stream import Stream

_HEX_ITEM = re.compile(
    r"(?://|[#;])[^\n]*|(?:0[xX])?(?P<word>[0-9a-fA-F]{1,8})[uU]?(?![^\s,#;/])"
    r"|(?P<other>[^\s,]{1,40})"
)


def read_stream(stream: bytes | bytearray | memoryview | StrPath) -> Stream:
    """Takes a stream's content, or its path."""
    if isinstance(stream, bytes | bytearray | memoryview):
        return parse_stream("<stream>", bytes(stream))
    return parse_stream(display_name(stream), read_bytes(stream))


def stream_if_any(path: StrPath) -> Stream | None:
    """The stream in a file, if the file starts with the version of one."""
    data = start = read_bytes(path)
    if kind_of(data) is Kind.TEXT:
        items = (item for item in _HEX_ITEM.finditer(decode_text(data)) if item.lastgroup)
        first = next(items, None)
        start = int(first["word"], 16).to_bytes(4, "little") if first and first["word"] else b""
    version = ".".join(map(str, start[:2]))
    return parse_stream(display_name(path), data) if version in ENCODINGS else None


def parse_stream(name: str, data: bytes) -> Stream:
    kind = kind_of(data)
    if kind is Kind.BINARY:
        return Stream(name, words_of(data))
    if kind is not Kind.TEXT:
        raise error_at(Code.BAD_STREAM, start_of(name), f"this is {kind.value}, not a bare stream")
    source, words = Source(name, decode_text(data)), array("I")
    for item in _HEX_ITEM.finditer(source.text):
        if item["word"]:
            words.append(int(item["word"], 16))
        elif item["other"]:
            message = f"expected a word of up to 8 hexadecimal digits, found '{item['other']}'"
            raise error_at(Code.BAD_STREAM, Loc(source, item.start()), message)
    return Stream(name, words, partial(_locate, source))


def _locate(source: Source, position: int) -> Loc:
    items = (item for item in _HEX_ITEM.finditer(source.text) if item["word"])
    found = next(islice(items, position, None), None)
    return Loc(source, found.start() if found else len(source.text.rstrip()))
