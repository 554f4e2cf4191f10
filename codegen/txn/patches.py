"""Where a stream takes the addresses of host buffers: from its patch ops, or its relocations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from codegen.devices import Device, split_address, txn
from codegen.devices.registers import BdWord, decode
from codegen.diag import Code, CodegenError, Report, error_at, printable, start_of
from codegen.support.elf import Relocation, RelocationType
from codegen.txn.ops import Opcode
from codegen.txn.stream import Stream, StreamOp

ADDRESS_WORD, HIGH_WORD, HIGH_MASK = 1, 2, 0xFFFF
"""A shim descriptor holds an address in one word, and in the low half of the next."""
_NOTED_WORDS = 8
"""Packaging notes where every so many words of a block write go."""
_POINTER_OPS = (Opcode.LOADPDI, Opcode.CREATE_SCRATCHPAD)
POINTER_WORD = 2
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


class Patch(NamedTuple):
    op: int
    """This is the index of the patch op, or of the block write that a relocation changes."""
    register: int
    buffer: int
    offset: int
    position: int | None
    """The descriptor starts at this word of the stream, if a block write holds its address."""


def patches(stream: Stream) -> Iterator[Patch]:
    """In an ELF, only the relocations count. XRT does not look at its patch ops."""
    return _relocated(stream) if stream.is_elf else patch_ops(stream)


def patch_ops(stream: Stream) -> Iterator[Patch]:
    """Each belongs to the latest block write of its descriptor, as ELF packaging has it."""
    positions: dict[int, int | None] = {}
    for op in stream.ops(Report()):
        if op.opcode == Opcode.BLOCKWRITE:
            first, start = op["register"] + 4 * ADDRESS_WORD, op.start + op.form.size
            for at in range(start, op.end, _NOTED_WORDS):
                positions[first + 4 * (at - start)] = at if at + HIGH_WORD < op.end else None
        elif op.opcode == Opcode.DDR_PATCH:
            register = op["register"]
            yield Patch(op.index, register, op["buffer"], op["offset"], positions.get(register))


def patches_by_op(stream: Stream) -> dict[int, list[Patch]]:
    """A relocation stands in for its patch op. If it has none, it goes with its block write."""
    if not stream.is_elf:
        return {patch.op: [patch] for patch in patch_ops(stream)}
    ops = {patch.position: patch.op for patch in patch_ops(stream)}
    found: dict[int, list[Patch]] = {}
    for patch in _relocated(stream):
        found.setdefault(ops.get(patch.position, patch.op), []).append(patch)
    return found


def is_host_address(device: Device, register: int) -> bool:
    found = decode(device, register)
    is_shim = device.kind(split_address(register)[1]).is_shim
    return is_shim and isinstance(found, BdWord) and found.word == ADDRESS_WORD


def aperture_in(loader: txn.Loader, device: Device, buffer: int) -> int:
    """How much of the aperture a patch's own offset must hold, under a loader."""
    is_left_to_stream = loader == "xclbin" and buffer >= txn.FIRMWARE_PATCHED_BUFFERS
    return device.aperture if is_left_to_stream else 0


def loader_of(stream: Stream, stated: txn.Loader | None, report: Report) -> txn.Loader:
    """A bare stream is for an xclbin, unless its patches lack the aperture that this needs."""
    if stream.is_elf:
        return "elf"
    device = stream.header.device
    telling = [p for p in patch_ops(stream) if aperture_in("xclbin", device, p.buffer)]
    lacking = [p for p in telling if p.offset < device.aperture]
    if lacking and stated == "xclbin":
        message = (
            f"with --loader xclbin, the patch of buffer {lacking[0].buffer} lacks the aperture"
        )
        raise patch_error(stream, lacking[0].op, message + " offset", "it suits --loader elf")
    if stated is None and 0 < len(lacking) < len(telling):
        message = "this patch lacks the aperture offset, but others seem to have it"
        help = "if those are offsets of 2 GiB or more, say --loader elf"
        raise patch_error(stream, lacking[0].op, message, help)
    if lacking and stated is None:
        remark = "lacks the aperture offset, and so is taken to be for --loader elf"
        report.remarks.append(f"{printable(stream.name)} {remark}")
    return stated or ("elf" if lacking else "xclbin")


def patch_error(stream: Stream, op: int, message: str, help: str = "") -> CodegenError:
    return error_at(Code.BAD_PATCH, start_of(stream.name), f"op {op}: {message}", help)


def buffer_of(stream: Stream, relocation: Relocation) -> int | None:
    """Gives None if the symbol is not the number of a buffer."""
    assert stream.packaging
    number = int(relocation.symbol) if _NUMBER.fullmatch(relocation.symbol) else -1
    first = stream.packaging.first_buffer
    return number - first if number >= first else None


def relocations_by_op(
    stream: Stream, report: Report
) -> Iterator[tuple[StreamOp, list[Relocation]]]:
    """Gives every op, with the relocations that start within it."""
    left = sorted(stream.packaging.relocations if stream.packaging else (), reverse=True)
    for op in stream.ops(report):
        own = []
        while left and left[-1].offset < 4 * op.end:
            own.append(left.pop())
        yield op, own


def _relocated(stream: Stream) -> Iterator[Patch]:
    device, words, previous = stream.header.device, stream.words, None
    for op, relocations in relocations_by_op(stream, Report()):
        for relocation in relocations:
            at, buffer = relocation.offset // 4, buffer_of(stream, relocation)
            is_pointer = op.opcode in _POINTER_OPS and at == op.start + POINTER_WORD
            if relocation.type == RelocationType.POINTER and is_pointer:
                continue
            if relocation.type != RelocationType.DESCRIPTOR or buffer is None:
                what = f"a relocation of type {relocation.type} to '{printable(relocation.symbol)}'"
                help = "only the addresses of host buffers, PDIs and the scratchpad are followed"
                loc = start_of(stream.name)
                raise error_at(Code.NOT_MODELLED, loc, f"op {op.index} has {what}", help)
            start = op.start + op.form.size
            is_in_block = op.opcode == Opcode.BLOCKWRITE and start <= at < op.end - HIGH_WORD
            register = op["register"] + 4 * (at - start + ADDRESS_WORD) if is_in_block else 0
            if relocation.offset % 4 or not is_host_address(device, register):
                message = f"the relocation of buffer {buffer} is not at a shim's descriptor"
                raise patch_error(stream, op.index, message)
            if at == previous:
                message = "a descriptor has two relocations, and XRT adds both addresses"
                raise patch_error(stream, op.index, message)
            stored = words[at + ADDRESS_WORD] | (words[at + HIGH_WORD] & HIGH_MASK) << 32
            yield Patch(op.index, register, buffer, (stored & ~3) + relocation.addend, at)
            previous = at
