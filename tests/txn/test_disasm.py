"""Listings of streams, ours or not."""

import struct

import pytest

import codegen
from codegen.cli import main

WRITE = [0, 0, 0x0401D214, 0, 0x00030002, 24]


def words(*ops, header=(0x06030100, 0x104)):
    body = [word for op in ops for word in op]
    return [*header, len(ops), 16 + 4 * len(body), *body]


def binary(stream):
    return struct.pack(f"<{len(stream)}I", *stream)


def text_of(*ops, **options):
    return " ".join(codegen.disassemble(binary(words(*ops, **options))).split())


@pytest.mark.parametrize(
    ("op", "wanted"),
    [
        (WRITE, "WRITE shim (2, 0) MM2S 0 queue = 0x00030002 start_bd=2 repeat=3"),
        ([0, 0, 0x1C0030, 0, 5, 24], "memtile (0, 1) lock 3 = 0x00000005 value=5"),
        ([0, 0, 0x200400, 0, 5, 24], "core tile (0, 2) memory 0x00400 = 0x00000005"),
        ([0, 0, 0x234000, 0, 5, 24], "core tile (0, 2) register 0x34000 = 0x00000005"),
        ([3, 0, 0x232000, 0, 0, 2, 32, 0], "core control & 0x00000002 = 0x00000000 reset=0"),
        ([7, 0, 0x1A0684, 0, 0, 0x400000, 28], "until memtile (0, 1) MM2S 1 status & 0x00400000"),
        ([1, 0, 0x1A00DC, 20, 0x8000FF01], "BD 6: lock_acquire_id=1 lock_acquire_value=-1"),
        ([0x80, 16, 0x30401, 0x5010200], "tile (3, 4) MM2S 5, over 1 columns x 2 rows"),
        ([0x81, 48, 0, 0, 0, 0, 0x1D024, 0, 5, 0, 4, 1], "BD 1 word 1 = buffer 5 + 0x100000004"),
        ([5], "0 16 NOOP"),
        ([0x306], "PREEMPT level 3"),
        ([0x20008, 64, 1, 2], "image 2, 64 bytes at 0x200000001"),
        ([0x409, 7], "image 7, in the next 4 ops"),
        ([10, 8, 0, 0], "CREATE_SCRATCHPAD 8 bytes"),
        ([0x1030B, 9], "incr(scratchpad[3], 9)"),
        ([0x30C, 4, 0x1D004], "BD 0 word 1 += mul(scratchpad[3], 4)"),
        ([0x82, 24, 1, 0, 0x1D220, 0], "1 registers shim (0, 0) S2MM 0 status"),
        ([0x83, 12, 77], "RECORD_TIMER id 77"),
        ([0x84, 16, 0x203, 0], "3 tokens over 2 columns"),
        ([0xC8, 12, 0xAB], "OP_0xc8 000000AB"),
    ],
)
def test_every_op(op, wanted):
    text = text_of(op, WRITE)
    assert wanted in text
    assert f" 1 {16 + 4 * len(op)} WRITE" in text


def test_registers_of_an_unknown_generation_get_no_wrong_names():
    text = text_of(WRITE, header=(0x07060100, 0x224))
    assert "generation 6, 36 x 7 tiles" in text
    assert "register 0x1d214" in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form", ["{:08X}\r\n", "{:x} ", "0x{:08x}U, // note\n", "# word\n{:08x}\n"]
)
def test_hexadecimal(form, encoding):
    content = "".join(map(form.format, words(WRITE))).encode(encoding)
    assert codegen.disassemble(content) == codegen.disassemble(binary(words(WRITE)))


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "empty"),
        (binary(words())[:9], "ends within its header"),
        (binary(words(WRITE))[:-4], "at byte 16: the stream is cut off within op 0"),
        (binary(words(WRITE, WRITE))[:-24], "cut off; its header gives 64 bytes"),
        (binary(words([0x55])), "unknown opcode 0x55"),
        (binary(words([1, 0, 0, 0])), "impossible size, 0 bytes"),
        (binary(words([5, 5])), "counts 1 ops, but there are 2"),
        (binary(words(header=(0x06030002, 0))), "version 2.0"),
        (b"xclbin2\0" * 4, "xclbin"),
        (b"06030100\n 000000104", ":2:2: error[bad-stream]: expected a word"),
        (b"06030100 104 1 14\n\n  55", ":3:3: error[bad-stream]: op 0"),
    ],
)
def test_faults(content, phrase):
    with pytest.raises(codegen.CodegenError) as caught:
        codegen.disassemble(content)
    assert phrase in str(caught.value)


def test_zero_padding_is_fine_and_other_words_beyond_the_end_are_mentioned():
    codegen.disassemble(binary([*words(WRITE), 0, 0]))
    with pytest.warns(codegen.CodegenWarning, match="2 words follow"):
        codegen.disassemble(binary([*words(WRITE), 0, 5]))


def test_the_command_prints_the_ops_before_a_fault(tmp_path, capsys):
    (tmp_path / "insts.bin").write_bytes(binary(words(WRITE, [0x55])))
    assert main(["disasm", str(tmp_path / "insts.bin")]) == 1
    out, err = capsys.readouterr()
    assert "MM2S 0 queue" in out
    assert "error[bad-stream]: at byte 40: op 1" in err
