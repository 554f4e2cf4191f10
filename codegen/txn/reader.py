"""Reads an instruction stream from any tool, in binary, in hexadecimal or in an ELF."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import islice

from codegen.diag import Code, Loc, Source, error_at, start_of
from codegen.support.elf import Elf, Instance
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import Kind, decode_text, kind_of
from codegen.support.words import words_of
from codegen.txn.ops import ENCODINGS
from codegen.txn.stream import FIRST_BUFFER_SYMBOL, OLDER_FORMAT, Packaging, Stream

_HEX_ITEM = re.compile(
    r"(?://|[#;])[^\n]*|(?:0[xX])?(?P<word>[0-9a-fA-F]{1,8})[uU]?(?![^\s,#;/])"
    r"|(?P<other>[^\s,]{1,40})"
)


StreamInput = bytes | bytearray | memoryview | StrPath
"""A stream is given as its content, or by its path."""


def read_stream(
    stream: StreamInput, device: str | None = None, sequence: str | None = None
) -> Stream:
    """`device` and `sequence` choose among the streams of a full ELF."""
    name, data = _content(stream)
    if kind_of(data) is not Kind.ELF:
        return _bare_stream(name, data)
    elf = Elf(name, data)
    return _packaged_stream(elf, elf.instance(device, sequence))


def read_streams(stream: StreamInput) -> Iterator[Stream]:
    """Only a full ELF has more than one."""
    name, data = _content(stream)
    if kind_of(data) is not Kind.ELF:
        return iter([_bare_stream(name, data)])
    elf = Elf(name, data)
    return (_packaged_stream(elf, instance) for instance in elf.instances)


def stream_if_any(path: StrPath) -> Stream | None:
    """The stream in a file, if the file is an ELF or starts as a stream does."""
    name, data = _content(path)
    kind, first = kind_of(data), int.from_bytes(data[:4], "little")
    if kind is Kind.ELF:
        elf = Elf(name, data)
        return _packaged_stream(elf, elf.instance())
    if kind is Kind.TEXT:
        items = (item for item in _HEX_ITEM.finditer(decode_text(data)) if item.lastgroup)
        item = next(items, None)
        first = int(item["word"], 16) if item and item["word"] else 0
    version = f"{first & 0xFF}.{first >> 8 & 0xFF}"
    return _bare_stream(name, data) if version in ENCODINGS or first == OLDER_FORMAT[0] else None


def _content(stream: StreamInput) -> tuple[str, bytes]:
    if isinstance(stream, bytes | bytearray | memoryview):
        return "<stream>", bytes(stream)
    return display_name(stream), read_bytes(stream)


def _packaged_stream(elf: Elf, instance: Instance) -> Stream:
    words = words_of(b"".join(section.data for section in instance.code))
    title = f"{instance.kernel}:{instance.name}" if instance.kernel else ""
    first_buffer = 0 if elf.is_full else FIRST_BUFFER_SYMBOL
    packaging = Packaging(instance.code[0].offset, elf.relocations(instance), first_buffer, title)
    return Stream(elf.name, words, packaging=packaging)


def _bare_stream(name: str, data: bytes) -> Stream:
    kind = kind_of(data)
    if kind is Kind.BINARY:
        return Stream(name, words_of(data))
    if kind is not Kind.TEXT:
        help = "its stream is a file of its own, such as insts.bin" if kind is Kind.XCLBIN else ""
        raise error_at(Code.BAD_STREAM, start_of(name), f"this is {kind.value}, not a stream", help)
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
