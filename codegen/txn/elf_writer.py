"""Packages a stream as an instruction ELF, with the bytes that AMD's aiebu gives."""

from __future__ import annotations

from hashlib import md5
from typing import NamedTuple

from codegen.devices.registers import register_name
from codegen.diag import Code, Report, error_at, start_of
from codegen.ir.expr import WORD_MAX
from codegen.support import elf
from codegen.support.elf import RelocationType, SectionType
from codegen.support.words import bytes_of
from codegen.txn.ops import Opcode
from codegen.txn.patches import (
    ADDRESS_WORD,
    HIGH_MASK,
    HIGH_WORD,
    POINTER_WORD,
    Patch,
    is_host_address,
    patch_error,
    patch_ops,
)
from codegen.txn.stream import FIRST_BUFFER_SYMBOL, Stream

_ABI_VERSION, _EXECUTABLE, _MACHINE = 2, 2, 1
_SEGMENT_BYTES, _SEGMENTS, _LOAD, _PHDR = 32, 2, 1, 6
_READ, _READ_AND_EXECUTE, _ALLOCATED_CODE = 4, 5, 6
_CODE_OFFSET, _CODE_ALIGNMENT = 128, 16
_NAMES, _CODE, _STRINGS, _SYMBOLS, _RELOCATIONS = range(1, 6)
"""These are the numbers of the sections."""
_GLOBAL_OBJECT, _DT_RELA, _DT_RELASZ, _UID_NOTE = 0x11, 7, 8, 4
_LAST_SURE_BUFFER = 32
_SCRATCHPAD = "scratch-pad-ctrl"
_OTHER_LOADER = "load the bare stream beside an xclbin"
_REFUSED_OPS: dict[int, str] = {
    Opcode.LOADPDI: "LOADPDI needs a full ELF, which holds the PDI",
    Opcode.PREEMPT: "PREEMPT needs the streams that aiebu adds to save and restore the array",
}


class _Section(NamedTuple):
    name: str
    type: SectionType
    content: bytes
    alignment: int
    flags: int = 0
    link: int = 0
    info: int = 0
    entry_bytes: int = 0


class _Use(NamedTuple):
    """A relocation, with the name and the size of its symbol."""

    position: int
    type: RelocationType
    addend: int
    symbol: tuple[str, int]


def instruction_elf(stream: Stream, report: Report) -> bytes:
    """Needs a bare stream whose offsets do not hold the aperture."""
    words, uses = stream.words[: stream.header.size_bytes // 4], []
    patches, patched = patch_ops(stream), set[int]()
    for op in stream.ops(report):
        if op.opcode in _REFUSED_OPS:
            message = f"op {op.index}: {_REFUSED_OPS[op.opcode]}"
            help = "write the bare stream, and package it with aiebu"
            raise error_at(Code.UNSUPPORTED_OP, start_of(stream.name), message, help)
        if op.opcode == Opcode.CREATE_SCRATCHPAD:
            symbol = _SCRATCHPAD, op["bytes"]
            uses.append(_Use(op.start + POINTER_WORD, RelocationType.POINTER, 0, symbol))
        elif op.opcode == Opcode.DDR_PATCH:
            patch = next(patches)
            at = _checked_position(stream, patch, patched, report)
            patched.add(at)
            words[at + ADDRESS_WORD] &= 3
            words[at + HIGH_WORD] &= ~HIGH_MASK
            symbol = str(patch.buffer + FIRST_BUFFER_SYMBOL), 4 * words[at] & WORD_MAX
            uses.append(_Use(at, RelocationType.DESCRIPTOR, patch.offset, symbol))
    return _file(bytes_of(words), _relocation_sections(uses) if uses else [])


def _checked_position(stream: Stream, patch: Patch, patched: set[int], report: Report) -> int:
    device = stream.header.device
    if not device.aperture:
        problem = f"an instruction ELF can patch addresses only for an NPU, not for {device.name}"
    elif not is_host_address(device, patch.register):
        name = register_name(device, patch.register)
        problem = f"an ELF can patch only the address of a shim's descriptor, not {name}"
    elif patch.position is None:
        problem = "in an ELF, a patch needs an earlier block write that starts with its descriptor"
    elif patch.position in patched:
        problem = "this patch shares its block write with another, and XRT would add both addresses"
    elif patch.offset > WORD_MAX:
        problem = f"in an ELF, a patch's offset must be below 4 GiB, not {patch.offset:#x}"
    else:
        if patch.buffer > _LAST_SURE_BUFFER:
            message = f"older versions of aiebu refuse buffers beyond number {_LAST_SURE_BUFFER}"
            report.warn(Code.XRT_DIFFERS, start_of(stream.name), message)
        return patch.position
    raise patch_error(stream, patch.op, problem, _OTHER_LOADER)


def _relocation_sections(uses: list[_Use]) -> list[_Section]:
    numbers = {symbol: k for k, symbol in enumerate(dict.fromkeys(u.symbol for u in uses), 1)}
    strings, symbols = bytearray(1), bytearray(elf.SYMBOL.size)
    for name, size in numbers:
        symbols += elf.SYMBOL.pack(len(strings), 0, size, _GLOBAL_OBJECT, 0, _CODE)
        strings += name.encode() + b"\0"
    table = b"".join(
        elf.RELOCATION.pack(4 * use.position, numbers[use.symbol] << 8 | use.type, use.addend)
        for use in uses
    )
    dynamic = bytes_of([_DT_RELA, _RELOCATIONS, _DT_RELASZ, len(table)])
    return [
        _Section(".dynstr", SectionType.STRTAB, bytes(strings), 0),
        _Section(".dynsym", SectionType.DYNSYM, bytes(symbols), 8, 0, _STRINGS, 1, elf.SYMBOL.size),
        _Section(".rela.dyn", SectionType.RELA, table, 8, 0, _SYMBOLS, 0, elf.RELOCATION.size),
        _Section(".dynamic", SectionType.DYNAMIC, dynamic, 8, 0, _STRINGS, 0, 8),
    ]


def _file(code: bytes, relocations: list[_Section]) -> bytes:
    digest, owner = md5(code, usedforsecurity=False).digest(), b"XRT\0"
    note = bytes_of([len(owner), len(digest), _UID_NOTE]) + owner + digest
    sections = [
        _Section(elf.CODE, SectionType.PROGBITS, code, _CODE_ALIGNMENT, _ALLOCATED_CODE),
        *relocations,
        _Section(".note.xrt.UID", SectionType.NOTE, note, 1),
    ]
    names = "\0".join(["", ".shstrtab", *(section.name for section in sections), ""]).encode()
    sections.insert(0, _Section(".shstrtab", SectionType.STRTAB, names, 1))

    file, table, name_at = bytearray(_CODE_OFFSET) + code, bytearray(elf.SECTION.size), 1
    for section in sections:
        offset = _CODE_OFFSET
        if section.name != elf.CODE:
            file += bytes(-len(file) % max(section.alignment, 1))
            offset = len(file)
            file += section.content
        table += bytes_of([name_at, section.type, section.flags, 0, offset, len(section.content)])
        table += bytes_of([section.link, section.info, section.alignment, section.entry_bytes])
        name_at += len(section.name) + 1
    file += bytes(16 - len(file) % 16)
    headers = _headers(len(code), len(file), len(sections) + 1)
    file[: len(headers)] = headers
    return bytes(file + table)


def _headers(code_bytes: int, table_offset: int, sections: int) -> bytes:
    start, size = elf.HEADER.size, _SEGMENTS * _SEGMENT_BYTES
    header = elf.HEADER.pack(
        *(elf.IDENTITY + bytes([_ABI_VERSION]), _EXECUTABLE, _MACHINE, 1, 0),
        *(start, table_offset, 0, elf.HEADER.size),
        *(_SEGMENT_BYTES, _SEGMENTS, elf.SECTION.size, sections, _NAMES),
    )
    own = [_PHDR, start, 0, 0, size, size, _READ, 0]
    code = [_LOAD, _CODE_OFFSET, 0, 0, code_bytes, code_bytes, _READ_AND_EXECUTE, _CODE_ALIGNMENT]
    return header + bytes_of(own + code)
