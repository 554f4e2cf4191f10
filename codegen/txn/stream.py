"""An instruction stream, read or built, as typed ops that know where they come from."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from codegen.devices.txn import HEADER_WORDS, Header
from codegen.diag import Code, CodegenError, Loc, Report, error_at, start_of
from codegen.support.formats import SAVE_AS_UTF8
from codegen.txn.ops import ENCODINGS, OPCODE_MASK, Form, custom_form
from codegen.txn.origins import Origin, Origins

if TYPE_CHECKING:
    from codegen.support.elf import Relocation

FIRST_BUFFER_SYMBOL = 3
"""A kernel beside an xclbin has three other arguments before its buffers."""
OLDER_FORMAT = (0x00000011, 0x01000405)
"""Streams from before TXN start with these words."""


class Packaging(NamedTuple):
    """What the ELF around a stream adds to it."""

    offset: int
    """The stream starts at this byte of the file."""
    relocations: list[Relocation]
    first_buffer: int
    """The symbol of buffer 0 has this number for its name."""
    title: str
    """A full ELF calls the stream `kernel:instance`."""


class StreamOp:
    """A view of one op. `op["offset"]` gives a field, or joins `offset_low` and `offset_high`."""

    __slots__ = ("end", "form", "index", "start", "stream")

    def __init__(self, stream: Stream, form: Form, index: int, start: int, end: int) -> None:
        self.stream = stream
        self.form = form
        self.index = index
        """Ops are numbered from 0, as the driver numbers one that is stuck."""
        self.start, self.end = start, end
        """The op's place among the stream's words."""

    def __getitem__(self, name: str) -> int:
        if f"{name}_low" in self.form.fields:
            return self[f"{name}_low"] | self[f"{name}_high"] << 32
        field = self.form.fields[name]
        return field.of(self.stream.words[self.start + field.word])

    @property
    def opcode(self) -> int:
        return self.form.opcode

    @property
    def data(self) -> array[int]:
        return self.stream.words[self.start + self.form.size : self.end]

    @property
    def origin(self) -> Origin | None:
        """An op of a stream that was read from a file has none."""
        return self.stream.origins.of(self.index) if self.stream.origins else None


class Stream:
    """The header is checked at once, and the ops as they are reached.

    `locate` finds a word in the text that the stream was read from, if it was text.
    """

    def __init__(
        self,
        name: str,
        words: array[int],
        locate: Callable[[int], Loc] | None = None,
        origins: Origins | None = None,
        packaging: Packaging | None = None,
    ) -> None:
        self.name = name
        self.words = words
        self.origins = origins
        self.packaging = packaging
        self._locate = locate
        if tuple(words[:2]) == OLDER_FORMAT:
            message = "this stream has the format that mlir-aie wrote before TXN, which is not read"
            raise self._error(0, message, "build it again, with `codegen txn` or a newer mlir-aie")
        if len(words) < HEADER_WORDS:
            raise self._error(0, "it ends within its header" if words else "the stream is empty")
        self.header = header = Header.of(words)
        if header.version not in ENCODINGS:
            known = " and ".join(ENCODINGS)
            message = f"the header gives TXN version {header.version}; only {known} can be read"
            raise self._error(0, message, "" if locate or packaging else SAVE_AS_UTF8)

    @property
    def is_elf(self) -> bool:
        return self.packaging is not None

    def ops(self, report: Report) -> Iterator[StreamOp]:
        """A fault is raised after the ops before it have been given."""
        words, header, forms = self.words, self.header, ENCODINGS[self.header.version]
        if header.size_bytes % 4 or header.size_bytes < 4 * HEADER_WORDS:
            raise self._error(3, f"the header gives an impossible size, {header.size_bytes} bytes")
        end, at, count = min(header.size_bytes // 4, len(words)), HEADER_WORDS, 0
        while at < end:
            opcode = words[at] & OPCODE_MASK
            form = forms.get(opcode) or custom_form(opcode)
            if form is None:
                raise self._error(at, f"op {count} has the unknown opcode {opcode:#04x}")
            after = at + form.size
            if form.size_word is not None and after <= end:
                size = words[at + form.size_word]
                if size % 4 or size < 4 * form.size:
                    raise self._error(at, f"op {count} gives an impossible size, {size} bytes")
                after = at + size // 4
            if after > end:
                raise self._error(at, f"the stream is cut off within op {count}")
            yield StreamOp(self, form, count, at, after)
            at, count = after, count + 1
        if 4 * end < header.size_bytes:
            message = f"the stream is cut off; its header gives {header.size_bytes} bytes"
            raise self._error(end, message)
        if count != header.ops:
            raise self._error(2, f"the header counts {header.ops} ops, but there are {count}")
        if any(words[end:]):
            message = f"{len(words) - end} words follow the end that the header gives"
            report.warn(Code.IGNORED_VALUE, self._loc(end), message)

    def verify(self, report: Report) -> None:
        """Raises the first fault of the ops, and reports the warnings."""
        for _ in self.ops(report):
            pass

    def first_ops(self, count: int) -> Stream:
        """A stream that has only the first ops of this one."""
        end = max((op.end for op in islice(self.ops(Report()), count)), default=HEADER_WORDS)
        words = self.words[:end]
        words[2:HEADER_WORDS] = array("I", (count, 4 * end))
        return Stream(self.name, words, self._locate, self.origins, self.packaging)

    def _loc(self, position: int) -> Loc:
        return self._locate(position) if self._locate else start_of(self.name)

    def _error(self, position: int, message: str, help: str = "") -> CodegenError:
        byte = 4 * position + (self.packaging.offset if self.packaging else 0)
        place = f"at byte {byte}: " if byte and not self._locate else ""
        return error_at(Code.BAD_STREAM, self._loc(position), place + message, help)
