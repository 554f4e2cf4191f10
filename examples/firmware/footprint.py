"""Prints the size and the worst-case stack of firmware images: footprint.py IMAGE.elf...

Beside NAME.elf it needs NAME.alone, which holds only NAME_run(). A function's frame is the largest
in its call frame information (-g). Its calls are the functions that its relocations name
(--emit-relocs), and a function whose address is taken counts as called.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from pathlib import Path
from typing import Any, NamedTuple

from elftools.dwarf.callframe import FDE
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

HOOKS = ("board_clock", "board_idle")
"""The firmware calls these through pointers."""


class Footprint(NamedTuple):
    code: int
    """The bytes of code and constants."""
    data: int
    """The bytes of .data and .bss."""
    stacks: dict[str, int]
    """The stack that each function needs, together with all that it calls by name."""


def measure(path: Path) -> Footprint:
    with path.open("rb") as file:
        elf: Any = ELFFile(file)
        sizes = [0, 0]
        for section in elf.iter_sections():
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                sizes[bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE)] += section["sh_size"]
        return Footprint(sizes[0], sizes[1], _stacks(elf))


def _stacks(elf: Any) -> dict[str, int]:
    symbols = elf.get_section_by_name(".symtab")
    functions = [s for s in symbols.iter_symbols() if s["st_info"]["type"] == "STT_FUNC"]
    names = {s.name: s["st_value"] & ~1 for s in functions}  # Bit 0 marks Thumb code.
    starts = sorted(set(names.values()))

    # A function that the linker has dropped leaves its entry behind, at address 0.
    extents = {(s["st_value"] & ~1, s["st_size"]) for s in functions}
    frames: dict[int, int] = {}
    for entry in elf.get_dwarf_info(relocate_dwarf_sections=False).CFI_entries():
        if isinstance(entry, FDE):
            offsets = (row["cfa"].offset or 0 for row in entry.get_decoded().table)
            start = entry["initial_location"] & ~1
            if start or (start, entry["address_range"]) in extents:
                frames[start] = max(frames.get(start, 0), *offsets, 0)

    calls: dict[int, set[int]] = {start: set() for start in starts}
    relocations = elf.get_section_by_name(".rela.text") or elf.get_section_by_name(".rel.text")
    for relocation in relocations.iter_relocations() if relocations else ():
        target = symbols.get_symbol(relocation["r_info_sym"])
        address = target["st_value"] & ~1
        if target["st_info"]["type"] == "STT_SECTION" and relocation.is_RELA():
            address += relocation["r_addend"]
        elif target["st_info"]["type"] != "STT_FUNC":
            continue
        at = bisect_right(starts, relocation["r_offset"]) - 1
        if at >= 0 and address in calls and address != starts[at]:
            calls[starts[at]].add(address)

    def depth(start: int, callers: tuple[int, ...] = ()) -> int:
        if start in callers or start not in frames:
            name = next(name for name in names if names[name] == start)
            sys.exit(f"{name} is recursive or has no frame information, so its stack has no bound")
        return frames[start] + max((depth(k, (*callers, start)) for k in calls[start]), default=0)

    return {name: depth(start) for name, start in names.items()}


def image_stack(image: Footprint) -> int:
    return image.stacks["board_main"] + max(image.stacks[hook] for hook in HOOKS)


def main() -> None:
    print(f"{'':24}{'NAME_run() alone':>24}{'whole image':>28}")
    print(f"{'bytes':24}{'code':>8}{'data':>8}{'stack':>8}    {'code':>8}{'data':>8}{'stack':>8}")
    for path in map(Path, sys.argv[1:]):
        alone, image = measure(path.with_suffix(".alone")), measure(path)
        own = f"{alone.code:8}{alone.data:8}{alone.stacks[f'{path.stem}_run']:8}"
        title = f"{path.parent.name}/{path.name}"
        print(f"{title:24}{own}    {image.code:8}{image.data:8}{image_stack(image):8}")


if __name__ == "__main__":
    main()
