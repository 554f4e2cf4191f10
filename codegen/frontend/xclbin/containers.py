"""Finds the PDIs and the kernels of an xclbin or a full ELF."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices.txn import HEADER_WORDS, Header
from codegen.diag import Code, error_at, start_of
from codegen.frontend.xclbin.span import Span
from codegen.ir.module import KernelDecl, pdi_name
from codegen.support import limits
from codegen.support.elf import Elf

_IP_LAYOUT, _AIE_PARTITION = 8, 32
_NPU_KERNEL = 7


class Contents(NamedTuple):
    pdis: dict[int, Span]
    """The keys are their ids. Those of an xclbin count its PDIs from 1."""
    kernels: list[KernelDecl]
    columns: int | None = None
    start_columns: tuple[int, ...] = ()
    generations: frozenset[int] = frozenset()
    """The headers of the file's own streams give these."""


def read_xclbin(file: Span) -> Contents:
    if file.unpack(0, "8s") != (b"xclbin2\0",):
        raise file.error(0, "only version 2 of the xclbin format can be read")
    file = file.part(0, file.unpack(0x130, "Q")[0], "the xclbin")
    sections: dict[int, Span] = {}
    _require_at_most(file.word(0x1C0), limits.XCLBIN_SECTIONS, "sections", file)
    for header in file.records(0x1C8, file.word(0x1C0), 40, "sections"):
        kind, offset, size = header.unpack(0, "I20xQQ")
        if kind == _AIE_PARTITION and kind in sections:
            raise header.error(0, "the xclbin has a second AIE_PARTITION section")
        sections.setdefault(kind, file.part(offset, size, "a section"))
    if _AIE_PARTITION not in sections:
        message = "this xclbin has no AIE_PARTITION section, so it is not for a Ryzen AI NPU"
        raise error_at(file.code, start_of(file.file), message)
    partition = sections[_AIE_PARTITION]

    def entries(owner: Span, at: int, size: int, what: str, most: int) -> list[Span]:
        count, offset = owner.unpack(at, "II")
        _require_at_most(count, most, what, owner)
        return partition.records(offset, count, size, what)

    pdis, owners, listed = dict[int, Span](), dict[int, str](), 0
    for id, record in enumerate(entries(partition, 120, 96, "PDIs", limits.PDIS), 1):
        size, offset = record.unpack(16, "II")
        pdis[id] = partition.part(offset, size, "the PDI")
        for group in entries(record, 24, 96, "groups of kernels", limits.KERNELS):
            kernels = entries(group, 16, 8, "kernels", limits.KERNELS)
            listed += max(len(kernels), 1)
            _require_at_most(listed, limits.KERNELS, "kernels", group)
            for kernel in kernels:
                owners.setdefault(kernel.unpack(0, "Q")[0], pdi_name(id))
    starts = entries(partition, 40, 2, "start columns", limits.KERNELS)
    return Contents(
        pdis,
        _xclbin_kernels(sections[_IP_LAYOUT], owners) if _IP_LAYOUT in sections else [],
        partition.unpack(32, "H")[0],
        tuple(start.unpack(0, "H")[0] for start in starts),
    )


def _xclbin_kernels(layout: Span, owners: dict[int, str]) -> list[KernelDecl]:
    _require_at_most(layout.word(0), limits.KERNELS, "kernels", layout)
    kernels = []
    for entry in layout.records(8, layout.word(0), 80, "kernels"):
        if entry.word(0) == _NPU_KERNEL:
            id = entry.word(4) >> 16 & 0xFFF
            name = entry.unpack(16, "64s")[0].partition(b"\0")[0].decode(errors="replace")
            kernels.append(KernelDecl(name, id, owners.get(id)))
    return kernels


def read_full_elf(file: Span) -> Contents:
    elf = Elf(file.file, file.data)
    if not elf.is_full:
        message = "this ELF file holds only instructions, and no configuration"
        help = "give its xclbin or its design as FILE, and this file as --stream"
        raise error_at(Code.BAD_CONTAINER, start_of(file.file), message, help)
    _require_at_most(len(elf.pdis), limits.PDIS, "PDIs", file)
    _require_at_most(len(elf.instances), limits.KERNELS, "instances", file)
    pdis = {id: file.part(s.offset, len(s.data), "the PDI") for id, s in sorted(elf.pdis.items())}
    kernels, generations = [], set()
    for instance in elf.instances:
        header = file.part(instance.code[0].offset, 4 * HEADER_WORDS, "the header of a stream")
        generations.add(Header.of(header.words()).device.generation)
        kernels.append(KernelDecl(f"{instance.kernel}:{instance.name}", None, None))
    return Contents(pdis, kernels, elf.columns, (), frozenset(generations))


def _require_at_most(count: int, most: int, what: str, place: Span) -> None:
    if count > most:
        raise place.error(0, f"there are more than {most:,} {what}", code=Code.TOO_LARGE)
