"""Reads parts of a binary file. Every read is checked, and an error names the byte offset."""

from __future__ import annotations

import struct
from array import array
from typing import Any, NamedTuple

from codegen.diag import Code, CodegenError, error_at, start_of
from codegen.support.words import words_of


class Span(NamedTuple):
    """A range of a file's bytes. The offsets that its methods take count from its start."""

    file: str
    data: bytes
    start: int
    size: int
    what: str
    """Messages call it this, such as "the PDI"."""
    code: Code

    @staticmethod
    def of(file: str, data: bytes, code: Code) -> Span:
        return Span(file, data, 0, len(data), "the file", code)

    def error(
        self, offset: int, message: str, help: str = "", code: Code | None = None
    ) -> CodegenError:
        text = f"at byte {self.start + offset}: {message}"
        return error_at(code or self.code, start_of(self.file), text, help)

    def part(self, offset: int, size: int, what: str) -> Span:
        if offset + size > self.size:
            end = self.start + self.size
            message = f"{what} takes {size:,} bytes, but {self.what} ends at byte {end}"
            raise self.error(offset, message, "the file is cut off or damaged; get it again")
        return Span(self.file, self.data, self.start + offset, size, what, self.code)

    def rest(self, offset: int, what: str) -> Span:
        return self.part(offset, max(self.size - offset, 0), what)

    def records(self, offset: int, count: int, size: int, what: str) -> list[Span]:
        """Gives the entries of a table. The caller bounds their count."""
        table = self.part(offset, count * size, f"the table of {what}")
        return [table.part(k * size, size, "an entry") for k in range(count)]

    def unpack(self, offset: int, layout: str) -> tuple[Any, ...]:
        """The layout is that of `struct`, and is read as little-endian."""
        field = self.part(offset, struct.calcsize(f"<{layout}"), "a field")
        return struct.unpack_from(f"<{layout}", self.data, field.start)

    def word(self, offset: int) -> int:
        return int(self.unpack(offset, "I")[0])

    def content(self) -> bytes:
        return self.data[self.start : self.start + self.size]

    def words(self) -> array[int]:
        return words_of(self.content())
