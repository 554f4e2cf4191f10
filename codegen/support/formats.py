"""Tells what kind of file some bytes are, and turns those of a text file into text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from enum import Enum
from io import BytesIO, TextIOWrapper
from typing import Literal

from codegen.diag import Code, Loc, Source, error_at, start_of

Format = Literal["bin", "hex", "elf"]
FORMATS: tuple[Format, ...] = ("bin", "hex", "elf")
Version = Literal["0.1", "1.0"]
VERSIONS: tuple[Version, ...] = ("0.1", "1.0")
"""A stream can be written in these formats, and in these versions of TXN."""


class Kind(Enum):
    """Each value completes the sentence "this is ..."."""

    TEXT = "text"
    BINARY = "binary data"
    MLIR_BYTECODE = "MLIR bytecode"
    XCLBIN = "an xclbin"
    ELF = "an ELF file"
    PDI = "a PDI"
    CDO = "a CDO"
    GZIP = "compressed with gzip"
    ZIP = "a zip archive"


CONTAINERS = (Kind.XCLBIN, Kind.ELF, Kind.PDI, Kind.CDO)
"""These can hold a configuration of the array."""

_SIGNATURES = {
    b"ML\xefR": Kind.MLIR_BYTECODE,
    b"xclbin": Kind.XCLBIN,
    b"\x7fELF": Kind.ELF,
    b"\xdd\0\0\0\x44\x33\x22\x11": Kind.PDI,
    b"\x04\0\0\0CDO\0": Kind.CDO,
    b"\x1f\x8b\x08": Kind.GZIP,
    b"PK\x03\x04": Kind.ZIP,
}
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",  # This comes first, since it starts with the mark of UTF-16.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
SAVE_AS_UTF8 = "if it is text, save it as UTF-8, or with a byte order mark"
_ADVICE = dict.fromkeys((Kind.GZIP, Kind.ZIP), "unpack it first")


def kind_of(data: bytes) -> Kind:
    """Only the first bytes decide."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            return kind
    return Kind.BINARY if _CONTROL_CHARACTER.search(decode_text(data[:64])) else Kind.TEXT


def decode_text(data: bytes) -> str:
    """Reads UTF-8, or the encoding that a byte order mark names, with any line ends.

    A byte of another encoding becomes U+FFFD, which is harmless in a comment.
    """
    marked = (name for mark, name in _MARKED_ENCODINGS.items() if data.startswith(mark))
    return TextIOWrapper(BytesIO(data), next(marked, "utf-8-sig"), "replace").read()


def text_source(
    name: str, data: bytes, code: Code, wanted: str = "text", advice: Mapping[Kind, str] = _ADVICE
) -> Source:
    """Raises an error for a file that is not text. `advice` gives the way out for each kind."""
    kind, advice = kind_of(data), {**_ADVICE, **advice}
    if kind not in (Kind.TEXT, Kind.BINARY):
        message = f"this is {kind.value}, not {wanted}"
        raise error_at(code, start_of(name), message, advice.get(kind, ""))
    source = Source(name, decode_text(data))
    if (offset := source.text.find("\0")) >= 0:
        message = f"a NUL byte: this is binary data, not {wanted}"
        help = "; ".join(filter(None, [SAVE_AS_UTF8, advice.get(Kind.BINARY)]))
        raise error_at(code, Loc(source, offset), message, help)
    return source
