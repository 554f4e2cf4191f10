"""The streams of a full ELF, and the older ways of an instruction ELF."""

import struct

import pytest

import codegen
from tests.support.txn_words import stream, task

PROGBITS, SYMTAB, STRTAB, RELA, NOTE, DYNSYM, GROUP = 1, 2, 3, 4, 7, 11, 17
FIRST, SECOND = stream(*task(0, buffer=1, offset=8)), stream(*task(0, length=4))


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def strings(*names):
    return "\0".join(["", *names, ""]).encode()


def symbols(*entries):
    """Gives the tables of names and of symbols. An entry is a name and a section."""
    names = strings(*(name for name, _ in entries))
    rows = (words(names.index(strings(name)) + 1, 0, 0, section << 16) for name, section in entries)
    return names, bytes(16) + b"".join(rows)


def elf(version, *sections):
    """A section is a name, a type, its content, its link and its info. They count from 1."""
    names = strings(*(section[0] for section in sections), ".shstrtab")
    body, table = b"", bytes(40)
    for name, kind, content, link, info in (*sections, (".shstrtab", STRTAB, names, 0, 0)):
        name_at = names.index(strings(name)) + 1
        table += words(name_at, kind, 0, 0, 52 + len(body), len(content), link, info, 0, 0)
        body += content
    count = len(table) // 40
    fields = struct.pack("<16xI10x3H", 52 + len(body), 40, count, count - 1)
    return b"\x7fELF\1\1\1\x45" + bytes([version]) + bytes(7) + fields + body + table


def full_elf(first_kernel="main", second_member=2):
    kernel = f"_Z{len(first_kernel)}{first_kernel}PcPc"
    names, table = symbols((kernel, 0), ("all", 1), ("_Z4halfPc", 0), ("short", 3))
    buffer_names, buffers = symbols(("1", 1), ("0", 2))
    return elf(
        0x10,
        (".ctrltext.0", PROGBITS, FIRST, 0, 0),
        (".ctrltext.1", PROGBITS, SECOND, 0, 0),
        (".strtab", STRTAB, names, 0, 0),
        (".symtab", SYMTAB, table, 3, 0),
        (".group.0", GROUP, words(1, 1), 4, 2),
        (".group.1", GROUP, words(1, second_member), 4, 4),
        (".dynstr", STRTAB, buffer_names, 0, 0),
        (".dynsym", DYNSYM, buffers, 7, 0),
        (".rela.dyn", RELA, words(32, 1 << 8 | 5, 8, 32, 2 << 8 | 5, 0), 8, 0),
        (".note.xrt.configuration", NOTE, words(4, 4, 6) + b"XRT\0" + words(8), 0, 0),
    )


def test_each_stream_has_its_own_relocations():
    assert codegen.convert(full_elf(), "bin") == FIRST
    assert codegen.convert(full_elf(), "bin", device="half") == SECOND
    assert codegen.convert(full_elf(), "elf", sequence="short") == codegen.convert(SECOND, "elf")


def test_a_listing_has_them_all():
    first, second = codegen.disassemble(full_elf()).split("\n\n")
    assert first.startswith("main:all")
    assert second.startswith("half:short")
    assert "relocation at byte 32: buffer 1 + 0x8" in first


def test_without_main_a_stream_must_be_chosen():
    with pytest.raises(codegen.CodegenError, match="--device whole --sequence all; --device half"):
        codegen.read_stream(full_elf("whole"))


@pytest.mark.parametrize(
    ("member", "phrase"), [(1, "overlaps"), (3, "missing"), (99, "no section")]
)
def test_bad_groups(member, phrase):
    with pytest.raises(codegen.CodegenError, match=phrase):
        codegen.read_stream(full_elf(second_member=member))


def test_version_1_has_the_type_in_the_addend_and_sections_of_code_are_joined():
    names, buffers = symbols(("4", 2))
    content = elf(
        1,
        (".ctrltext.a", PROGBITS, FIRST[:16], 0, 0),
        (".ctrltext.b", PROGBITS, FIRST[16:], 0, 0),
        (".dynstr", STRTAB, names, 0, 0),
        (".dynsym", DYNSYM, buffers, 3, 0),
        (".rela.dyn", RELA, words(16, 1 << 8, 8 << 4 | 5), 4, 0),
    )
    assert codegen.convert(content, "bin") == FIRST


def naming(name_offsets):
    """Each relocation has a symbol whose name starts at that byte of one long text."""
    table = bytes(16) + b"".join(words(at, 0, 0, 1 << 16) for at in name_offsets)
    relocations = b"".join(words(32, k + 1 << 8 | 5, 0) for k in range(len(name_offsets)))
    return elf(
        2,
        (".ctrltext", PROGBITS, FIRST, 0, 0),
        (".dynstr", STRTAB, strings("x" * 1000), 0, 0),
        (".dynsym", DYNSYM, table, 2, 0),
        (".rela.dyn", RELA, relocations, 3, 0),
    )


def test_names_that_share_their_bytes_take_no_more_room_than_the_file():
    assert codegen.disassemble(naming([1] * 100)).count("x" * 1000) == 100
    with pytest.raises(codegen.CodegenError, match="names together are longer than the file"):
        codegen.disassemble(naming(range(1, 101)))
