"""The ops of an instruction stream, as `codegen.read_stream` gives them.

A `register` is an address in the array: `column << 25 | row << 20 | offset`.
"""

from __future__ import annotations

from dataclasses import dataclass

__all__ = ["BlockWrite", "Difference", "Op", "Other", "Patch", "Poll", "Stream", "Wait", "Write"]


@dataclass(frozen=True, slots=True)
class Write:
    """Sets the bits of a register that are under the mask. A plain write has all 32."""

    index: int
    register: int
    value: int
    mask: int


@dataclass(frozen=True, slots=True)
class BlockWrite:
    """Writes consecutive registers."""

    index: int
    register: int
    words: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Patch:
    """Puts the address of a host buffer, plus an offset, into a descriptor."""

    index: int
    register: int
    buffer: int
    offset_bytes: int


@dataclass(frozen=True, slots=True)
class Poll:
    """Waits until `register & mask == value`."""

    index: int
    register: int
    value: int
    mask: int


@dataclass(frozen=True, slots=True)
class Wait:
    """Takes a token of one channel from each tile of a rectangle."""

    index: int
    columns: range
    rows: range
    is_mm2s: bool
    channel: int


@dataclass(frozen=True, slots=True)
class Other:
    """Any other op, under the name that `codegen disasm` shows, with all its words."""

    index: int
    name: str
    words: tuple[int, ...]


Op = Write | BlockWrite | Patch | Poll | Wait | Other


@dataclass(frozen=True, slots=True)
class Stream:
    version: str
    device: str
    ops: tuple[Op, ...]


@dataclass(frozen=True, slots=True)
class Difference:
    """The first effect in which two streams differ. A stream that has no op for it has None."""

    first_op: int | None
    second_op: int | None
    text: str
