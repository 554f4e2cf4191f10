"""Reads the ELF files that XRT loads onto an NPU: an instruction ELF, or a full one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from struct import Struct
from typing import Any, NamedTuple

from codegen.diag import Code, CodegenError, error_at, start_of
from codegen.support import limits

HEADER = Struct("<16sHHIIIIIHHHHHH")
SECTION = Struct("<10I")
SYMBOL = Struct("<IIIBBH")
RELOCATION = Struct("<III")
_WORD, _NOTE = Struct("<I"), Struct("<III")

IDENTITY = b"\x7fELF\x01\x01\x01\x45"
"""The file has 32-bit little-endian fields, and the OS ABI of both NPUs."""
CODE = ".ctrltext"
_CONFIGURATION = ".note.xrt.configuration"
_TYPE_IN_ADDEND, _FIRST_WITH_GROUPS = 1, 0x10
"""These are versions of the ABI."""
_PDI = re.compile(r"\.pdi\.([0-9]{1,5})")
_MANGLED = re.compile(r"_Z([0-9]{1,4})(.*)", re.DOTALL)


class SectionType(IntEnum):
    PROGBITS = 1
    STRTAB = 3
    RELA = 4
    DYNAMIC = 6
    NOTE = 7
    NOBITS = 8
    DYNSYM = 11
    GROUP = 17


class RelocationType(IntEnum):
    DESCRIPTOR = 5
    """XRT adds a buffer's address, the addend and the aperture to a shim descriptor's address."""
    POINTER = 8
    """XRT stores the address of a PDI or of the scratchpad."""


class Section(NamedTuple):
    number: int
    name: str
    type: int
    offset: int
    data: memoryview
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    section: int


class Relocation(NamedTuple):
    offset: int
    """It counts bytes from the start of the code."""
    type: int
    symbol: str
    addend: int


class Instance(NamedTuple):
    """One stream of a full ELF. mlir-aie names them after the device and the sequence."""

    kernel: str
    name: str
    buffers: int
    code: tuple[Section, ...]


class Elf:
    """The table of sections is checked at once, and their contents when they are asked for."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._data = data
        if len(data) < HEADER.size:
            raise self.error(len(data), "the ELF ends within its header")
        if not data.startswith(IDENTITY):
            message = "this is an ELF file, but not one with instructions for a Ryzen AI NPU"
            raise self.error(0, message, "a core's program and a host's program hold no stream")
        self.abi_version = data[len(IDENTITY)]
        self._names: dict[tuple[int, int], str] = {}
        """The keys are a table's number and an offset in it."""
        self._name_bytes = 0
        self.sections = self._read_sections()

    def error(self, offset: int, message: str, help: str = "") -> CodegenError:
        place = f"at byte {offset}: " if offset else ""
        return error_at(Code.BAD_STREAM, start_of(self.name), place + message, help)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    @cached_property
    def is_full(self) -> bool:
        """A full ELF brings its own configuration, and so needs no xclbin."""
        return self.section(_CONFIGURATION) is not None

    @property
    def columns(self) -> int | None:
        """The width of a full ELF's partition."""
        if (note := self.section(_CONFIGURATION)) is None:
            return None
        owner_bytes, _, _ = self._record(note, _NOTE, 0)
        return int(self._record(note, _WORD, _NOTE.size + (owner_bytes + 3 & ~3))[0])

    @cached_property
    def pdis(self) -> dict[int, Section]:
        """Each PDI under the id by which LOADPDI calls it. Of equal names, the first counts."""
        found: dict[int, Section] = {}
        for section in self.sections:
            if match := _PDI.fullmatch(section.name):
                found.setdefault(int(match[1]), section)
        return found

    @cached_property
    def instances(self) -> list[Instance]:
        """A file with no groups has one instance, whose names are empty."""
        groups = [section for section in self.sections if section.type == SectionType.GROUP]
        if groups and self.abi_version >= _FIRST_WITH_GROUPS:
            self._check_disjoint(groups)
            found = [self._instance(group) for group in groups]
        else:
            found = [Instance("", "", 0, tuple(s for s in self.sections if CODE in s.name))]
        if not all(instance.code for instance in found):
            raise self.error(0, f"a section {CODE}, which would hold the stream, is missing")
        self._check_disjoint([section for instance in found for section in instance.code])
        return found

    def instance(self, kernel: str | None = None, name: str | None = None) -> Instance:
        """Takes the only one that matches, or else that of the kernel `main`."""
        if not self.instances[0].kernel:
            return self.instances[0]
        kernel, name = (text and text.removeprefix("@") for text in (kernel, name))
        chosen = [
            i for i in self.instances if kernel in (None, i.kernel) and name in (None, i.name)
        ]
        chosen = [instance for instance in chosen if instance.kernel == "main"] or chosen
        if len(chosen) == 1:
            return chosen[0]
        problem = (
            f"one stream is needed, and {len(chosen)} match" if chosen else "no stream matches"
        )
        flags = [
            f"--device {i.kernel} --sequence {i.name}" for i in (chosen or self.instances)[:10]
        ]
        raise error_at(Code.USAGE, start_of(self.name), problem, "choose one: " + "; ".join(flags))

    def relocations(self, instance: Instance) -> list[Relocation]:
        """The offsets count through the instance's sections, which XRT joins."""
        found, start = [], 0
        for section in instance.code:
            for relocation in self._relocations.get(section.number, ()):
                found.append(relocation._replace(offset=start + relocation.offset))
            start += len(section.data)
        return found

    @cached_property
    def _relocations(self) -> dict[int, list[Relocation]]:
        """A relocation belongs to the section that its symbol names."""
        table, symbols, names = map(self.section, (".rela.dyn", ".dynsym", ".dynstr"))
        found: dict[int, list[Relocation]] = {}
        if not (table and symbols and names):  # XRT then patches nothing.
            return found
        for at in range(0, len(table.data), RELOCATION.size):
            offset, info, addend = self._record(table, RELOCATION, at)
            symbol, kind = self._symbol(symbols, names, info >> 8), info & 0xFF
            if self.abi_version == _TYPE_IN_ADDEND:
                addend, kind = divmod(addend, 16)
            target = self._numbered(symbol.section, table.offset + at)
            if offset >= len(target.data):
                raise self.error(table.offset + at, f"a relocation lies outside {target.name}")
            found.setdefault(target.number, []).append(
                Relocation(offset, kind, symbol.name, addend)
            )
        return found

    def _read_sections(self) -> list[Section]:
        _, _, _, _, _, _, table, _, _, _, _, entry, count, names = HEADER.unpack_from(self._data)
        if entry != SECTION.size or names >= count:
            raise self.error(46, "the ELF's header describes no valid table of sections")
        if table + count * entry > len(self._data):
            raise self.error(table, "the ELF is cut off within its table of sections")
        sections, name_offsets, whole = [], [], memoryview(self._data)
        for number in range(count):
            at = table + number * entry
            name, kind, _, _, offset, size, link, info, _, _ = SECTION.unpack_from(whole, at)
            if kind == SectionType.NOBITS:
                offset = size = 0
            if offset + size > len(whole):
                raise self.error(at, f"section {number} ends beyond the file")
            data = whole[offset : offset + size]
            sections.append(Section(number, f"section {number}", kind, offset, data, link, info))
            name_offsets.append(name)
        pairs = zip(sections, name_offsets, strict=True)
        return [section._replace(name=self._text(sections[names], at)) for section, at in pairs]

    def _instance(self, group: Section) -> Instance:
        symbols = self._numbered(group.link, group.offset)
        names = self._numbered(symbols.link, symbols.offset)
        instance = self._symbol(symbols, names, group.info)
        kernel, buffers = self._symbol(symbols, names, instance.section).name, 0
        if mangled := _MANGLED.fullmatch(kernel):
            length, rest = int(mangled[1]), mangled[2]
            kernel, buffers = rest[:length], rest[length:].count("Pc")
        code = tuple(section for section in self._members(group) if CODE in section.name)
        return Instance(kernel, instance.name, buffers, code)

    def _members(self, group: Section) -> Iterator[Section]:
        for at in range(_WORD.size, len(group.data), _WORD.size):
            yield self._numbered(self._record(group, _WORD, at)[0], group.offset + at)

    def _check_disjoint(self, sections: list[Section]) -> None:
        """Sections that share bytes could make a small file stand for a huge one."""
        end = 0
        for section in sorted(sections, key=lambda section: (section.offset, len(section.data))):
            if section.offset < end:
                raise self.error(section.offset, f"{section.name} overlaps another section")
            end = section.offset + len(section.data)

    def _numbered(self, number: int, named_at: int) -> Section:
        if not 0 < number < len(self.sections):
            raise self.error(named_at, f"there is no section {number}")
        return self.sections[number]

    def _symbol(self, symbols: Section, names: Section, number: int) -> Symbol:
        name, _, _, _, _, section = self._record(symbols, SYMBOL, number * SYMBOL.size)
        return Symbol(self._text(names, name), section)

    def _record(self, section: Section, layout: Struct, at: int) -> tuple[Any, ...]:
        if at + layout.size > len(section.data):
            raise self.error(section.offset, f"{section.name} has no whole entry at its byte {at}")
        return layout.unpack_from(section.data, at)

    def _text(self, table: Section, at: int) -> str:
        """Names that share their bytes could make a small file take much memory."""
        if (table.number, at) in self._names:
            return self._names[table.number, at]
        last = min(len(table.data), at + limits.ELF_NAME_BYTES + 1)
        end = self._data.find(b"\0", table.offset + at, table.offset + last)
        if end < 0:
            message = f"{table.name} has no name of up to {limits.ELF_NAME_BYTES} bytes at {at}"
            raise self.error(table.offset, message)
        name = self._data[table.offset + at : end]
        self._name_bytes += len(name)
        if self._name_bytes > len(self._data):
            raise self.error(table.offset, "the names together are longer than the file")
        return self._names.setdefault((table.number, at), name.decode(errors="replace"))
