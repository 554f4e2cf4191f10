"""The patch table of a stream, for a host that sets the addresses of its buffers itself."""

from __future__ import annotations

from typing import NamedTuple

from codegen.diag import Code, error_at, start_of
from codegen.ir.expr import WORD_MAX
from codegen.txn.patches import (
    ADDRESS_WORD,
    HIGH_MASK,
    HIGH_WORD,
    is_host_address,
    patch_error,
    patch_ops,
)
from codegen.txn.stream import Stream


class TableEntry(NamedTuple):
    """One descriptor of a stream points into a host buffer."""

    position: int
    """The descriptor starts at this byte of the stream."""
    buffer: int
    offset: int
    """It counts bytes from the start of the buffer."""


def table_of(stream: Stream) -> list[TableEntry]:
    """Refuses a stream whose addresses would come out wrong if a host added to them."""
    if stream.is_elf:
        message = "XRT patches an ELF itself, so it has no patch table"
        raise error_at(Code.USAGE, start_of(stream.name), message, "pass the bare stream")
    table: dict[int, TableEntry] = {}
    device, words = stream.header.device, stream.words
    for op, register, buffer, offset, at in patch_ops(stream):
        if at is None or at in table or not is_host_address(device, register):
            problem = "the patch has no block write of a shim's descriptor to itself"
        elif offset > WORD_MAX:
            problem = f"a patch table cannot hold the offset {offset:#x}"
        elif words[at + ADDRESS_WORD] or words[at + HIGH_WORD] & HIGH_MASK:
            problem = "the descriptor's address is not 0, and a host would add to it"
        else:
            table[at] = TableEntry(4 * at, buffer, offset)
            continue
        raise patch_error(stream, op, problem, "build the stream with --loader table")
    return list(table.values())
