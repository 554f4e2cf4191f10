"""Writes a stream's ops again: in another version of TXN, or for another loader."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

from codegen.devices import txn
from codegen.diag import Code, Report, error_at, start_of
from codegen.ir.expr import WORD_MAX
from codegen.txn.ops import ENCODINGS, LONG_VERSION, Form, Opcode
from codegen.txn.patches import (
    ADDRESS_WORD,
    HIGH_MASK,
    HIGH_WORD,
    Patch,
    aperture_in,
    patch_ops,
    patches,
    patches_by_op,
)
from codegen.txn.stream import Stream, StreamOp

_WIDE_FIELDS = ("register", "buffer")
"""Version 0.1 gives these 64 bits, but for the register of a block write."""


def in_version(stream: Stream, version: str) -> Stream:
    """Needs a bare stream. Keeps the ops and their indices."""
    return _assembled(stream, version, (_recoded(op, version) for op in stream.ops(Report())))


def for_loader(stream: Stream, old: txn.Loader, new: txn.Loader) -> Stream:
    """Gives a bare stream. An ELF's relocations become its patch ops, and replace any others."""
    if old == new and not stream.is_elf:
        return stream
    version, device = stream.header.version, stream.header.device
    placed = patches_by_op(stream)

    def encoded(patch: Patch) -> Sequence[int]:
        change = aperture_in(new, device, patch.buffer) - aperture_in(old, device, patch.buffer)
        high, low = divmod(patch.offset + change, WORD_MAX + 1)
        values = {"register": patch.register, "buffer": patch.buffer}
        values |= {"offset_low": low, "offset_high": high}
        return _encoded(stream, patch.op, ENCODINGS[version][Opcode.DDR_PATCH], values)

    def ops() -> Iterator[Sequence[int]]:
        for op in stream.ops(Report()):
            if op.opcode != Opcode.DDR_PATCH:
                yield stream.words[op.start : op.end]
            yield from map(encoded, placed.get(op.index, ()))

    return _assembled(stream, version, ops())


def executable_words(stream: Stream, address_of: Callable[[int], int]) -> array[int]:
    """Gives a copy for the model, which takes version 0.1 and knows no relocations.

    The model applies an ELF's patch ops as XRT would their relocations. So a patch op that has no
    equal relocation becomes a NOOP, and a relocation that has no equal patch op is applied here.
    """
    if not stream.is_elf and stream.header.version == LONG_VERSION:
        return stream.words[:]
    bare, idle = Stream(stream.name, stream.words[:]), set[int]()
    if stream.is_elf:
        left = {patch._replace(op=0) for patch in patches(stream)}
        idle = {patch.op for patch in patch_ops(stream) if patch._replace(op=0) not in left}
        for patch in left - {patch._replace(op=0) for patch in patch_ops(stream)}:
            at, address = cast("int", patch.position), address_of(patch.buffer) + patch.offset
            bare.words[at + ADDRESS_WORD] = address & WORD_MAX & ~3
            bare.words[at + HIGH_WORD] &= ~HIGH_MASK
            bare.words[at + HIGH_WORD] |= address >> 32 & HIGH_MASK
    ops = (
        [Opcode.NOOP] if op.index in idle else _recoded(op, LONG_VERSION)
        for op in bare.ops(Report())
    )
    return _assembled(bare, LONG_VERSION, ops).words


def _recoded(op: StreamOp, version: str) -> Sequence[int]:
    stream, old = op.stream, op.form
    new = ENCODINGS[version].get(op.opcode, old)
    if new is old:
        return stream.words[op.start : op.end]
    values = {name: op[name] if name in old.fields else 0 for name in new.fields}
    if op.opcode == Opcode.BLOCKWRITE:
        return _encoded(stream, op.index, new, values, op.data)
    if stream.header.version == LONG_VERSION:
        for name in filter(values.__contains__, _WIDE_FIELDS):
            values[name] |= stream.words[op.start + old.fields[name].word + 1] << 32
    return _encoded(stream, op.index, new, values)


def _encoded(
    stream: Stream, index: int, form: Form, values: dict[str, int], data: Sequence[int] = ()
) -> list[int]:
    words = cast("list[int]", form.encode([0] * len(form.parameters), data))
    for name, value in values.items():
        field = form.fields[name]
        if not 0 <= value <= field.max:
            message = f"op {index}: {name} is {value:#x}, and {form.name} would hold {field.max:#x}"
            raise error_at(Code.FIELD_RANGE, start_of(stream.name), message + " at most")
        words[field.word] |= value << field.shift
    return words


def _assembled(stream: Stream, version: str, ops: Iterable[Sequence[int]]) -> Stream:
    words, count = stream.words[: txn.HEADER_WORDS], 0
    for op in ops:
        words.extend(op)
        count += 1
    major, minor = map(int, version.split("."))
    words[0] = words[0] & ~0xFFFF | minor << 8 | major
    words[2], words[3] = count, 4 * len(words)
    return Stream(stream.name, words)
