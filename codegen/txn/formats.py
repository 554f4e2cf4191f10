"""The kinds of file in which a stream is written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from codegen.diag import Report
from codegen.support.words import bytes_of

if TYPE_CHECKING:
    from codegen.txn.stream import Stream

Format = Literal["bin", "hex", "elf"]
FORMATS: tuple[Format, ...] = ("bin", "hex", "elf")
Version = Literal["0.1", "1.0"]
VERSIONS: tuple[Version, ...] = ("0.1", "1.0")


def file_content(stream: Stream, format: Format, report: Report) -> bytes:
    if format == "elf":
        from codegen.txn.elf_writer import instruction_elf

        return instruction_elf(stream, report)
    words = stream.words[: stream.header.size_bytes // 4]
    return b"".join(b"%08X\n" % word for word in words) if format == "hex" else bytes_of(words)
