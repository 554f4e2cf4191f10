"""npu_elf.h and npu_patches.h give what Python gives, and stay within their buffers."""

import random
import shutil
import struct
import subprocess

import pytest

import codegen
from tests.support.designs import design, here, marked, stream
from tests.support.harness import CC, ROOT, SANITIZE, STRICT, diagnose, emit, need_sanitizers, run
from tests.support.loaders import ADDRESSES, PINGPONG, added, packed

pytestmark = pytest.mark.no_sanitize


def built(folder, driver, **options):
    need_sanitizers(CC[0], folder)
    emit(PINGPONG, folder, **options)
    sources = folder / "seq.c", ROOT / "tests/emit" / driver
    run(*CC, *STRICT, *SANITIZE, "-I", folder, *sources, "-o", folder / "driver")
    return folder / "driver"


@pytest.fixture(scope="module")
def packager(tmp_path_factory):
    return built(tmp_path_factory.mktemp("elf"), "package_stream.c", elf=True)


def output(*command, words=()):
    return subprocess.run(command, input=packed(words), capture_output=True, check=True).stdout


def stream_of(ops):
    words = [word for op in ops for word in op]
    return [0x06040100, 0x108, len(ops), 4 * (4 + len(words)), *words]


def block(address, data):
    return [1, 0, address, 4 * (4 + len(data)), *data]


def patch(register, buffer=0, offset=0):
    return [0x81, 48, 0, 0, 0, 0, register, 0, buffer, 0, offset & 0xFFFFFFFF, offset >> 32]


def random_ops(rng, count, lengths):
    """Blocks have one or two descriptors, whose addresses are not cleared."""
    ops = []
    for _ in range(count):
        first, bds = rng.randrange(8) << 25 | 0x1D000 + 32 * rng.randrange(15), rng.randint(1, 2)
        data = [
            rng.randrange(lengths) if k % 8 == 0 else rng.getrandbits(32) for k in range(8 * bds)
        ]
        ops.append(block(first, data))
        for k in rng.sample(range(bds), rng.randint(0, bds)):
            ops.append(patch(first + 32 * k + 4, rng.randrange(9), rng.getrandbits(32)))
        ops += rng.choice([[], [[0, 0, 0x14000, 0, 1, 24]], [[10, 4 * rng.randint(1, 2), 0, 0]]])
    return ops


def test_the_elf_has_the_bytes_of_the_python_writer(packager):
    rng = random.Random(1)
    cases = [[block(0x14000, [0] * count)] for count in range(1, 18)]  # MD5 pads each differently.
    cases += [random_ops(rng, count, 3) for count in range(12)]
    cases += [random_ops(rng, 400, lengths) for lengths in (20, 1 << 32)]  # These need batches.
    for count in (127, 128, 129):
        pairs = ((block(0x1D000, [k, 0, 0]), patch(0x1D004)) for k in range(count))
        cases.append([op for pair in pairs for op in pair])
    for words in [*map(stream_of, cases), stream(PINGPONG, 7, loader="elf")]:
        wanted = codegen.convert(packed(words), format="elf", loader="elf")
        assert output(packager, words=words) == wanted


@pytest.mark.parametrize(
    ("ops", "status"),
    [
        ([patch(0x1D004)], 27),
        ([block(0x1D000, [0] * 8), patch(0x1D004), patch(0x1D004)], 27),
        ([block(0x1D000, [0] * 8), patch(0x1D008)], 27),
        ([block(0x1D000, [0] * 8), block(0x1D000, [0] * 2), patch(0x1D004)], 27),
        ([block(0x21D000, [0] * 8), patch(0x21D004)], 27),
        ([block(0x1D000, [0] * 8), patch(0x1D004, offset=1 << 32)], 7),
        ([block(0x1D000, [0] * 8), patch(0x1D004, buffer=0xFFFFFFFE)], 28),
        ([[6]], 29),
        ([[8, 0, 0, 0]], 29),
        ([[1, 0, 0x1D000, 20]], 26),
    ],
)
def test_a_stream_that_xrt_would_get_wrong_gives_a_status(packager, ops, status):
    assert subprocess.run([packager], input=packed(stream_of(ops))).returncode == status


def test_a_damaged_stream_gives_an_elf_or_a_status(packager):
    statuses = output(packager, "damage", words=stream(PINGPONG, 1, loader="elf")).split()
    assert {b"NPU_OK", b"NPU_ERR_BAD_STREAM", b"NPU_ERR_BAD_PATCH"} <= set(statuses)


def test_the_table_and_its_patches_are_those_of_python(tmp_path):
    printed = output(built(tmp_path, "patch_stream.c", loader="table"))
    words = stream(PINGPONG, 7, loader="table")
    table = codegen.patch_table(packed(words))
    assert list(struct.iter_unpack("<3I", printed[:96])) == table
    assert printed[96:] == packed(added(words, table, ADDRESSES))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs c++")
def test_the_headers_work_from_cpp_and_beside_firmware(tmp_path):
    emit(PINGPONG, tmp_path, elf=True, backend="both")
    run(*CC, *STRICT, "-ffreestanding", "-fsyntax-only", tmp_path / "seq.c")
    run("c++", "-std=c++17", *STRICT[1:], "-fsyntax-only", "-xc++", tmp_path / "seq.h")


def test_emit_refuses_what_it_cannot_package():
    text = design(here("aiex.npu.preempt {level = 1 : ui8}\n"))
    assert [(d.code, d.line) for d in diagnose(text, elf=True)] == [
        ("unsupported-op", marked(text))
    ]
    for options in ({"loader": "xclbin"}, {"backend": "firmware"}):
        assert [d.code for d in diagnose(PINGPONG, elf=True, **options)] == ["usage"]
