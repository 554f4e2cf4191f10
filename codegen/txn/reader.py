"""Reads an instruction stream from any tool, binary or hexadecimal, and finds its ops."""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from codegen.devices import DEVICES, Device, txn
from codegen.devices.txn import Opcode
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Report, error_at
from codegen.diag.source import Loc, Source, start_of
from codegen.support.files import StrPath, decode_text, display_name, read_bytes

_HEX_ITEM = re.compile(
    r"(?://|[#;])[^\n]*|(?:0[xX])?([0-9a-fA-F]{1,8})[uU]?(?![^\s,#;/])|([^\s,]{1,40})"
)
_BINARY_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")

# Either an op's length in words, or which of its words gives it in bytes and its least length.
_FIXED_WORDS = {
    Opcode.NOOP: 1,
    Opcode.PREEMPT: 1,
    Opcode.LOADPDI: 4,
    Opcode.LOAD_PM_START: 2,
    Opcode.CREATE_SCRATCHPAD: 4,
    Opcode.UPDATE_STATE_TABLE: 2,
    Opcode.UPDATE_REG: 3,
    Opcode.UPDATE_SCRATCH: 1,
}
_SIZED = {
    Opcode.WRITE: (5, 6),
    Opcode.BLOCKWRITE: (3, 4),
    **dict.fromkeys((Opcode.MASKWRITE, Opcode.MASKPOLL, Opcode.MASKPOLL_BUSY), (6, 7)),
    Opcode.TCT: (1, 4),
    Opcode.DDR_PATCH: (1, 12),
    Opcode.READ_REGS: (1, 4),
    Opcode.RECORD_TIMER: (1, 3),
    Opcode.MERGE_SYNC: (1, 4),
}
_SIZE_RULES: dict[int, tuple[int | None, int]] = {
    **dict.fromkeys(range(Opcode.TCT, 0x100), (1, 2)),  # Every custom op gives its size.
    **{code: (None, words) for code, words in _FIXED_WORDS.items()},
    **{int(code): rule for code, rule in _SIZED.items()},
}


class Header(NamedTuple):
    generation: int
    rows: int
    columns: int
    memtile_rows: int
    ops: int
    size_bytes: int

    @property
    def device(self) -> Device:
        """The device of this shape, or else one that is like the others of its generation."""
        for device in DEVICES.values():
            if (device.generation, device.rows, device.columns, device.memtile_rows) == self[:4]:
                return device
        kin = next((d for d in DEVICES.values() if d.generation == self.generation), None)
        name = f"generation {self.generation}, {self.columns} x {self.rows} tiles"
        return (kin or DEVICES["xcve2802"])._replace(
            name=name,
            generation=self.generation,
            rows=self.rows,
            columns=self.columns,
            memtile_rows=self.memtile_rows,
        )


class Stream:
    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._source: Source | None = None
        self.words = words = self._words(data)
        if len(words) < txn.HEADER_WORDS:
            raise self.error(0, "the stream is empty" if not words else "it ends within its header")
        if words[0] & 0xFFFF != txn.VERSION:
            if data.startswith((b"xclbin", b"\x7fELF")):
                raise self.error(0, "this is an xclbin or an ELF file, not a bare stream")
            version = f"{words[0] & 0xFF}.{words[0] >> 8 & 0xFF}"
            raise self.error(0, f"the header gives TXN version {version}; only 0.1 can be read")
        first, second = words[0].to_bytes(4, "little"), words[1].to_bytes(4, "little")
        self.header = Header(first[2], first[3], second[0], second[1], words[2], words[3])

    def _words(self, data: bytes) -> array[int]:
        words = array("I")
        if _BINARY_CHARACTER.search(decode_text(data[:64])):
            words.frombytes(data[: len(data) & ~3])
            if sys.byteorder == "big":
                words.byteswap()
            return words
        self._source = Source(self.name, decode_text(data))
        for item in _HEX_ITEM.finditer(self._source.text):
            if item[1]:
                words.append(int(item[1], 16))
            elif item[2]:
                message = f"expected a word of up to 8 hexadecimal digits, found '{item[2]}'"
                raise error_at(Code.BAD_STREAM, Loc(self._source, item.start()), message)
        return words

    def _loc(self, position: int) -> Loc:
        if self._source is None:
            return start_of(self.name)
        items = (item for item in _HEX_ITEM.finditer(self._source.text) if item[1])
        found = next(islice(items, position, None), None)
        return Loc(self._source, found.start() if found else len(self._source.text.rstrip()))

    def error(self, position: int, message: str) -> CodegenError:
        place = f"at byte {4 * position}: " if position and self._source is None else ""
        return error_at(Code.BAD_STREAM, self._loc(position), place + message)

    def ops(self, report: Report) -> Iterator[tuple[int, array[int]]]:
        """The position and words of each op. A fault is raised after the ops before it."""
        words, header = self.words, self.header
        if header.size_bytes % 4 or header.size_bytes < 4 * txn.HEADER_WORDS:
            raise self.error(3, f"the header gives an impossible size, {header.size_bytes} bytes")
        end, at, count = min(header.size_bytes // 4, len(words)), txn.HEADER_WORDS, 0
        while at < end:
            size = self._size(at, end, count)
            yield at, words[at : at + size]
            at, count = at + size, count + 1
        if 4 * end < header.size_bytes:
            raise self.error(
                end, f"the stream is cut off; its header gives {header.size_bytes} bytes"
            )
        if count != header.ops:
            raise self.error(2, f"the header counts {header.ops} ops, but there are {count}")
        if any(words[end:]):
            message = f"{len(words) - end} words follow the end that the header gives"
            report.warn(Code.IGNORED_VALUE, self._loc(end), message)

    def _size(self, at: int, end: int, count: int) -> int:
        opcode = self.words[at] & 0xFF
        if opcode not in _SIZE_RULES:
            raise self.error(at, f"op {count} has the unknown opcode {opcode:#04x}")
        size_word, least = _SIZE_RULES[opcode]
        size = 4 * least if size_word is None or at + least > end else self.words[at + size_word]
        if size % 4 or size < 4 * least:
            raise self.error(at, f"op {count} gives an impossible size, {size} bytes")
        if at + size // 4 > end:
            raise self.error(at, f"the stream is cut off within op {count}")
        return size // 4


def read_stream(stream: bytes | bytearray | memoryview | StrPath) -> Stream:
    """From its content, or from its path."""
    if isinstance(stream, bytes | bytearray | memoryview):
        return Stream("<stream>", bytes(stream))
    return Stream(display_name(stream), read_bytes(stream))


def stream_if_any(path: StrPath) -> Stream | None:
    """The stream in a file that starts like one, in binary or in hexadecimal."""
    data = read_bytes(path)
    is_binary = data[:2] == txn.VERSION.to_bytes(2, "little")
    return Stream(display_name(path), data) if is_binary or _starts_in_hex(data) else None


def _starts_in_hex(data: bytes) -> bool:
    items = (item for item in _HEX_ITEM.finditer(decode_text(data)) if item[1] or item[2])
    first = next(items, None)
    return first is not None and int(first[1] or "0", 16) & 0xFFFF == txn.VERSION
