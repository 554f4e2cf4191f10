"""The loaders table and direct leave the descriptors that firmware's patches would."""

import random
import struct
import warnings

import numpy as np
import pytest

import codegen
from codegen.cli import main
from tests.oracle import random_unrolled
from tests.support.designs import branch, design, here, loop, marked, ops, outline, stream, writebd
from tests.support.harness import Compiled, diagnose, saved
from tests.support.loaders import ADDRESSES, APERTURE, PINGPONG, added, at_pushes, packed

WRITE = writebd(bd_id=0, buffer_length=4, buffer_offset=64, valid_bd=1, packet_id=5)
CLEAR = writebd(bd_id=0, buffer_length=4, valid_bd=1)
PUSH = "aiex.npu.write32 {address = 0x1D214 : ui32, value = 0 : ui32}\n"
OTHER = "aiex.npu.write32 {address = 0x14000 : ui32, value = 1 : ui32}\n"


def patch(offset="%x", address=0x1D004, buffer=0):
    attributes = f"addr = {address} : ui32, arg_idx = {buffer} : i32"
    return f"aiex.npu.address_patch({offset} : i32) {{{attributes}}}\n"


def raw(body, **options):
    return design(body, "%host: memref<4096xi32>, %n: index, %flag: i1, %x: i32", **options)


CASES = [
    pytest.param(PINGPONG, (7,), id="reused ids"),
    pytest.param(raw(WRITE + patch() + PUSH), (0, 0, 0x400), id="raw"),
    pytest.param(raw(loop(WRITE + OTHER + patch() + PUSH)), (2, 0, 8), id="apart"),
    pytest.param(raw(CLEAR + branch(patch(), patch("%zero")) + PUSH), (0, 1, 8), id="branch"),
]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("text", "args"), CASES)
def test_each_loader_leaves_the_same_descriptors(text, args, optimize):
    wanted = at_pushes(stream(text, *args, optimize=optimize), ADDRESSES)
    cleared = stream(text, *args, loader="table", optimize=optimize)
    assert at_pushes(added(cleared, codegen.patch_table(packed(cleared)), ADDRESSES)) == wanted
    addresses = ADDRESSES if text is PINGPONG else {"host": ADDRESSES[0]}
    direct = stream(text, *args, loader="direct", addresses=addresses, optimize=optimize)
    assert "A" not in outline(ops(direct))
    assert at_pushes(direct) == wanted


def test_a_final_address_joins_the_block_write_before_it():
    text = raw(WRITE + "%y = arith.addi %x, %x : i32\n" + patch("%y") + PUSH)
    assert outline(ops(stream(text, 0, 0, 8, loader="direct", addresses=[64]))) == "BW"


def test_a_final_address_has_57_bits_on_xcve3858():
    base, text = 0x1AB_CDEF_0000_1000, raw(patch(address=0x9004), device="xcve3858")
    found = ops(stream(text, 0, 0, 8, loader="direct", addresses=[base]))
    assert [(op[2], op[4]) for op in found] == [(0x9004, 0x1008), (0x9008, 0xCDEF), (0x9020, 0x1AB)]


@pytest.fixture(scope="module")
def direct():
    return Compiled(PINGPONG, loader="direct")


def test_the_c_takes_the_addresses_before_the_scalars(direct):
    wanted = stream(PINGPONG, 7, loader="direct", addresses=ADDRESSES)
    assert direct.call(*ADDRESSES, 7, capacity=len(wanted)).words == wanted


@pytest.mark.parametrize(
    ("address", "code"),
    [
        (0x1002, "misaligned"),
        ((1 << 48) - APERTURE - (4 << 20) + 4, "offset-range"),
        ((1 << 64) - 4, "offset-range"),
    ],
)
def test_an_unfit_address_is_an_error_or_a_status(direct, address, code):
    assert direct.call(0, address, 7).status == "NPU_ERR_" + code.upper().replace("-", "_")
    with pytest.raises(codegen.CodegenError, match=rf"\[{code}\]: output: the address"):
        stream(PINGPONG, 7, loader="direct", addresses=[0, address])


def test_a_computed_offset_must_keep_the_address_within_48_bits():
    built, last = Compiled(raw(WRITE + patch()), loader="direct"), (1 << 48) - APERTURE - 16384
    statuses = [built.call(last, 0, 0, offset).status for offset in (16380, 16384, 2)]
    assert statuses == ["NPU_OK", "NPU_ERR_OFFSET_RANGE", "NPU_ERR_MISALIGNED"]


@pytest.mark.parametrize(
    ("loader", "addresses", "message"),
    [
        ("direct", {"input": 0}, "needs the address of output"),
        ("direct", {"input": 0, "0": 0}, "of input is given twice"),
        ("direct", [0, 0, 0], "'2' is not the name or the position of a buffer"),
        ("direct", [0, -4], "no unsigned 64-bit number"),
        ("elf", [0, 0], "--address needs --loader direct"),
    ],
)
def test_each_buffer_in_use_needs_one_address(loader, addresses, message):
    with pytest.raises(codegen.CodegenError, match=message):
        stream(PINGPONG, 7, loader=loader, addresses=addresses)


def test_a_patched_buffer_beyond_the_signature_has_an_address_too():
    text = raw(WRITE + patch(buffer=2) + PUSH)
    direct = stream(text, 0, 0, 8, loader="direct", addresses={2: 4096})
    assert at_pushes(direct) == at_pushes(stream(text, 0, 0, 8), {2: 4096})


def test_an_update_follows_a_buffer_that_has_moved(tmp_path):
    builder = codegen.compile_txn(saved(PINGPONG, tmp_path), loader="direct")
    buffer = bytearray(4096)
    kept, flushed = builder.in_place(buffer), bytearray(4096)
    for *addresses, blocks in [(64, 128, 5), (1 << 40, 128, 5), (1 << 40, 256, 6), (64, 256, 4)]:
        size = kept.update(input=addresses[0], output=addresses[1], blocks=blocks)
        for offset, count in kept.changed():
            flushed[offset : offset + count] = buffer[offset : offset + count]
        wanted = stream(PINGPONG, blocks, loader="direct", addresses=addresses)
        assert flushed[:size] == buffer[:size] == packed(wanted)
    kept.update(64, 512, 4)
    assert kept.changed() == [(0, 64)]


@pytest.mark.parametrize(
    ("loader", "body"),
    [
        ("table", WRITE + patch() + here(patch())),
        ("table", WRITE + branch(here(patch()))),
        ("table", branch(WRITE, CLEAR) + here(patch())),
        ("direct", WRITE + here(patch(address=0x1D008))),
    ],
)
def test_a_patch_that_would_go_wrong_is_refused(loader, body):
    text = raw(body)
    assert [(d.code, d.line) for d in diagnose(text, loader=loader)] == [
        ("bad-patch", marked(text))
    ]


def test_a_stream_with_offsets_in_its_descriptors_has_no_table():
    with pytest.raises(codegen.CodegenError, match="a host would add to it"):
        codegen.patch_table(packed(stream(raw(WRITE + patch()), 0, 0, 64)))


def test_the_command_writes_the_table_and_takes_addresses(tmp_path):
    source, out, table = saved(PINGPONG, tmp_path), tmp_path / "out", tmp_path / "table"
    command = ["txn", str(source), "--args=3", "-o", str(out)]
    assert main([*command, "--loader=table", f"--table={table}"]) == 0
    entries = list(struct.iter_unpack("<3I", table.read_bytes()))
    assert [entry[1:] for entry in entries] == [(1, 0), (0, 0), (0, 1024), (0, 2048)]
    assert entries == codegen.patch_table(out)
    assert main([*command, f"--table={table}"]) == 2
    assert main([*command, "--loader=direct", "--address=0=0x40", "--address=%output=128"]) == 0
    assert out.read_bytes() == packed(stream(PINGPONG, 3, loader="direct", addresses=[64, 128]))


@pytest.mark.parametrize("loader", ["table", "direct"])
def test_the_model_runs_checks_and_explains(tmp_path, loader):
    source = saved(PINGPONG, tmp_path)
    data, result = np.arange(1 << 20, dtype=np.int32), np.zeros(1 << 20, np.int32)
    model = codegen.Model(source, loader=loader)
    model.loopback("feed", "drain")
    model.run(data, result, 9)
    assert (result[: 9 * 256] == data[: 9 * 256]).all()
    assert codegen.check(source, args=[range(1, 4)], loader=loader).ok
    letters = outline(ops(stream(PINGPONG, 3, loader="table")))
    op = letters.replace("A", "" if loader == "direct" else "A").index("T")
    explained = codegen.explain(source, args=[3], op=op, loader=loader)
    assert f":{marked(PINGPONG, 'dma_await_task(%previous)')}:" in explained.splitlines()[0]


def test_a_finished_stream_must_suit_the_loader(tmp_path):
    path = tmp_path / "insts.bin"
    path.write_bytes(packed(stream(raw(WRITE + patch()), 0, 0, 64)))
    assert "a host would add to it" in str(codegen.check(path, loader="table"))
    assert codegen.check(path, loader="direct").verdict == "undecided"


@pytest.mark.parametrize("style", ["constant", "straight", "guarded", "pooled"])
def test_the_short_forms_of_long_sequences_follow_their_buffers(style, tmp_path):
    rng = random.Random(style)
    text = random_unrolled.generate(rng, style)
    with warnings.catch_warnings(action="ignore"):
        builder = codegen.compile_txn(saved(text, tmp_path), loader="direct")
    buffer, args = bytearray(1 << 20), [2, False, 1, 1]
    kept = builder.in_place(buffer)
    for address in ADDRESSES:
        size = kept.update(address, *args)
        assert buffer[:size] == packed(stream(text, *args, loader="direct", addresses=[address]))
    direct = list(memoryview(buffer[:size]).cast("I"))
    assert at_pushes(direct) == at_pushes(stream(text, *args), [address])
