"""The kinds of file in which a stream is written."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.diag import Report
from codegen.support.formats import Format
from codegen.support.words import bytes_of
from codegen.txn.stream import Stream


def file_content(stream: Stream, format: Format, report: Report) -> bytes:
    if format == "elf":
        from codegen.txn.elf_writer import instruction_elf

        return instruction_elf(stream, report)
    return words_content(stream.words[: stream.header.size_bytes // 4], format)


def words_content(words: Sequence[int], format: Format) -> bytes:
    return b"".join(b"%08X\n" % word for word in words) if format == "hex" else bytes_of(words)
