"""Streams as ELFs and in both versions of TXN: reading, running and converting them."""

import io
import random
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import codegen
from codegen import ops
from codegen.cli import main
from tests.support.harness import ROOT
from tests.support.txn_words import (
    APERTURE,
    S2MM,
    bd,
    bd_at,
    bd_words,
    block,
    masked,
    patch,
    poll,
    push,
    stream,
    task,
    wait,
    write,
)

AIEBU = Path(__file__).with_name("aiebu")
DESIGN = ROOT / "examples/pingpong.mlir"
COPY = stream(*task(0, offset=16), *task(1, S2MM, buffer=1), wait(), wait(S2MM))
LOOPBACK = "0,0,MM2S0=0,0,S2MM0"


def edited(elf, section, offset, *words):
    content, start = (
        bytearray(elf),
        ELFFile(io.BytesIO(elf)).get_section_by_name(section)["sh_offset"],
    )
    struct.pack_into(f"<{len(words)}I", content, start + offset, *words)
    return bytes(content)


def offsets(content):
    return [op.offset_bytes for op in codegen.read_stream(content).ops if isinstance(op, ops.Patch)]


@pytest.mark.parametrize("path", sorted(AIEBU.glob("*.elf")), ids=lambda path: path.stem)
def test_the_bytes_are_those_of_aiebu(path):
    bare = path.with_suffix(".bin")
    assert codegen.convert(bare, "elf") == path.read_bytes()
    assert codegen.convert(codegen.convert(path, "hex"), "elf") == path.read_bytes()
    assert codegen.diff(path, bare) is None


def test_versions_convert_both_ways():
    long, short = ((AIEBU / f"{n}.bin").read_bytes() for n in ("pingpong", "pingpong_txn_1_0"))
    assert codegen.convert(long, "bin", txn_version="1.0") == short
    assert codegen.convert(short, "bin", txn_version="0.1") == long


@pytest.mark.parametrize("op", [patch(0, buffer=256), [0, 0, 0x1D000, 2, 5, 24]])
def test_the_short_version_cuts_nothing_off(op):
    with pytest.raises(codegen.CodegenError, match="field-range"):
        codegen.convert(stream(op), "bin", txn_version="1.0")


def test_the_aperture_follows_the_loader():
    bare = stream(*task(0, buffer=4, offset=8), *task(1, buffer=5, offset=APERTURE + 8))
    elf = codegen.convert(bare, "elf")
    assert offsets(elf) == offsets(codegen.convert(elf, "bin", loader="elf")) == [8, 8]
    assert codegen.convert(elf, "bin") == codegen.convert(bare, "bin") == bare
    assert offsets(codegen.convert(bare, "elf", loader="elf")) == [8, APERTURE + 8]
    assert codegen.diff(bare, elf) is None
    assert codegen.diff(bare, elf, loader="elf")
    with pytest.raises(codegen.CodegenError, match="lacks the aperture"):
        codegen.convert(stream(*task(0, buffer=5)), "elf", loader="xclbin")


@pytest.mark.parametrize(
    ("spelled", "phrase"),
    [
        ([patch(0)], "op 0: in an ELF, a patch needs an earlier block write"),
        ([block(bd_at(0), [1, 2]), patch(0)], "needs an earlier block write"),
        ([bd(0), patch(0), push(0), patch(0)], "op 3: this patch shares its block write"),
        (task(0, offset=1 << 32), "below 4 GiB"),
        ([bd(0), patch(0, word=0)], "not shim (0, 0) BD 0 word 0"),
        ([bd(0), patch(0, word=2)], "not shim (0, 0) BD 0 word 2"),
        ([[0x10008, 0, 0, 0]], "LOADPDI needs a full ELF"),
        ([[0x106]], "PREEMPT"),
        ([*task(0, buffer=5), *task(1, buffer=6, offset=APERTURE)], "others seem to have it"),
        ([bd(0), write(bd_at(0) + 4, 8), patch(0), push(0)], "would do something else"),
        ([bd(0), push(0), wait(), patch(0), push(0)], "would do something else"),
    ],
)
def test_what_an_elf_cannot_hold_is_refused(spelled, phrase):
    with pytest.raises(codegen.CodegenError) as caught:
        codegen.convert(stream(*spelled), "elf")
    assert phrase in str(caught.value)


def test_a_late_buffer_gets_a_warning():
    with pytest.warns(codegen.CodegenWarning, match="beyond number 32"):
        codegen.convert(stream(*task(0, buffer=33)), "elf")


def test_the_scratchpad_gets_a_relocation():
    content = codegen.convert(stream([5], [10, 24, 0, 0]), "elf")
    elf = ELFFile(io.BytesIO(content))
    (relocation,) = elf.get_section_by_name(".rela.dyn").iter_relocations()
    symbol = elf.get_section_by_name(".dynsym").get_symbol(relocation["r_info_sym"])
    assert (relocation["r_offset"], relocation["r_info_type"]) == (28, 8)
    assert (symbol.name, symbol["st_size"]) == ("scratch-pad-ctrl", 24)
    with pytest.warns(codegen.CodegenWarning, match="scratchpad only in an ELF"):
        codegen.convert(content, "bin")


def without_patch_ops(elf):
    """The first patch op becomes a timer of the same size."""
    return edited(elf, ".ctrltext", 64, 0x83)


@pytest.mark.parametrize(
    ("change", "first"),
    [
        (lambda elf: elf, 4),
        (lambda elf: codegen.convert(elf, "elf", txn_version="1.0"), 4),
        (lambda elf: codegen.convert(elf, "hex", txn_version="1.0"), 4),
        (lambda elf: edited(elf, ".rela.dyn", 8, 32), 8),
        (lambda elf: edited(elf, ".ctrltext", 104, 64), 4),  # This is the patch op's offset.
        (lambda elf: edited(elf, ".ctrltext", 36, 8), 6),  # XRT adds to this address.
        (without_patch_ops, 4),
    ],
)
def test_the_model_believes_the_relocations(change, first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = change(codegen.convert(COPY, "elf"))
    Path("insts").write_bytes(content)
    np.save("in.npy", np.arange(64, dtype=np.uint32))
    flags = ["--loopback", LOOPBACK, "--in", "0=in.npy", "--out", "1=out.bin"]
    assert main(["run", "insts", *flags]) == 0
    assert np.fromfile("out.bin", np.uint32)[:16].tolist() == list(range(first, first + 16))
    assert offsets(content) == offsets(codegen.convert(content, "bin")) == [4 * first, 0]
    assert (codegen.diff(content, COPY) is None) == (first == 4 and b"\x83\0\0\0" not in content)


def test_an_elf_implies_its_loader_and_keeps_the_op_indices():
    late = stream(*task(0, buffer=5, offset=APERTURE), wait())
    elf = codegen.convert(late, "elf", txn_version="1.0")
    assert "relocation at byte 28: buffer 5 + 0x0" in codegen.disassemble(elf)
    design_elf = codegen.build_txn(DESIGN, [2], format="elf")
    assert codegen.check(DESIGN, stream=design_elf).ok
    assert "DDR_PATCH" in codegen.explain(DESIGN, stream=design_elf, op=1)
    assert "cannot load" in str(
        codegen.check(DESIGN, stream=design_elf, loader="xclbin").diagnostics[0]
    )
    with pytest.raises(codegen.CodegenError, match="does not go with"):
        codegen.build_txn(DESIGN, [2], format="elf", loader="xclbin")


def test_a_late_buffer_of_an_elf_is_safe_without_a_flag(tmp_path):
    (tmp_path / "late.elf").write_bytes(codegen.convert(stream(*task(0, buffer=5), wait()), "elf"))
    assert codegen.check(tmp_path / "late.elf").ok


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda elf: elf[:40], "ends within its header"),
        (lambda elf: elf[:-1], "cut off within its table of sections"),
        (lambda elf: elf[:7] + b"\0" + elf[8:], "not one with instructions"),
        (lambda elf: elf.replace(b".ctrltext", b".whatever"), ".ctrltext"),
        (lambda elf: edited(elf, ".rela.dyn", 0, 1 << 20), "outside .ctrltext"),
        (lambda elf: edited(elf, ".rela.dyn", 4, 99 << 8 | 5), ".dynsym has no whole entry"),
        (lambda elf: edited(elf, ".rela.dyn", 0, 36), "not at a shim's descriptor"),
        (lambda elf: edited(elf, ".rela.dyn", 12, 32), "two relocations"),
        (lambda elf: edited(elf, ".rela.dyn", 4, 1 << 8 | 3), "relocation of type 3"),
        (lambda elf: edited(elf, ".ctrltext", 64, 0x55), "at byte 192: op 1"),
    ],
)
def test_damaged_elfs(change, phrase):
    with pytest.raises(codegen.CodegenError) as caught:
        codegen.read_stream(change(codegen.convert(COPY, "elf")))
    assert phrase in str(caught.value)


@pytest.mark.parametrize(
    "content", [b"00000011\n01000405\n", struct.pack("<4I", 17, 0x1000405, 0, 0)]
)
def test_the_format_before_txn_is_named(content, tmp_path):
    (tmp_path / "insts").write_bytes(content)
    assert "before TXN" in codegen.check(tmp_path / "insts").diagnostics[0].message


@pytest.mark.parametrize("version", ["0.1", "1.0"])
def test_typed_ops(version):
    spelled = [
        *task(2, buffer=1, offset=8),
        masked(4, 1, 3),
        poll(8, 0, 2),
        wait(column=1, columns=2),
    ]
    content = codegen.convert(stream(*spelled, [0xC8, 12, 7]), "elf", txn_version=version)
    assert codegen.read_stream(content) == ops.Stream(
        version,
        "npu2",
        (
            ops.BlockWrite(0, 0x1D040, tuple(bd_words())),
            ops.Patch(1, 0x1D044, 1, 8),
            ops.Write(2, 0x1D214, 0x80000002, 0xFFFFFFFF),
            ops.Write(3, 4, 1, 3),
            ops.Poll(4, 8, 0, 2),
            ops.Wait(5, range(1, 3), range(1), True, 0),
            ops.Other(6, "OP_0xc8", (0xC8, 12, 7)),
        ),
    )


def test_convert_does_not_replace_its_input(tmp_path):
    (path := tmp_path / "insts.bin").write_bytes(COPY)
    assert main(["convert", str(path), "-o", str(path), "--format", "elf"]) == 1
    assert path.read_bytes() == COPY


def test_damage_never_brings_another_exception():
    chance, outcomes = random.Random(1), set()
    samples = [
        codegen.convert(COPY, f, txn_version=v) for f in ("bin", "elf") for v in ("0.1", "1.0")
    ]
    uses = [
        codegen.disassemble,
        codegen.read_stream,
        lambda content: codegen.diff(content, COPY),
        lambda content: codegen.convert(content, "elf", txn_version="1.0"),
        lambda content: codegen.convert(content, "bin", txn_version="0.1"),
    ]
    for _ in range(400):
        content = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.choice([0, 1, 12, 17, 0x80, 0xFF])
        for use in uses:
            try:
                with warnings.catch_warnings(action="ignore"):
                    use(content)
                outcomes.add("read")
            except codegen.CodegenError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_the_model_steps_over_a_custom_op(tmp_path, capsys):
    (path := tmp_path / "insts.bin").write_bytes(stream([0xC8, 12, 1], *task(0), wait()))
    assert main(["run", str(path)]) == 0
    out, err = capsys.readouterr()
    assert "MM2S 0" in out
    assert "warning[not-modelled]" in err
    assert codegen.check(path).verdict == "undecided"
