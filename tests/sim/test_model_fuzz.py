"""The model's C keeps its layers, and nothing that it is given crashes or hangs it."""

import random
import re
import shutil
from contextlib import suppress
from graphlib import TopologicalSorter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen
from tests.support.harness import ROOT, SANITIZE, STRICT, need_sanitizers, run
from tests.support.mutation import mutate
from tests.support.rig import core_design, load, quietly

MODEL = ROOT / "runtime_c/model"
HARDWARE = ["core.c", "dma.c", "locks.c", "schedule.c", "streams.c", "tiles.c", "walk.c"]
OF_GROUPS = ["DOUBLE_ARRIVAL", "STALE_WAIT", "SPLIT"]


@pytest.mark.no_sanitize
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_model_draws_no_warning(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    assert run(compiler, *STRICT, "-fsyntax-only", *MODEL.glob("*.c")) == ""


@pytest.mark.no_sanitize
def test_the_files_call_in_no_cycle_and_export_only_the_interface(tmp_path):
    homes, uses = {}, {}
    for source in MODEL.glob("*.c"):
        run("gcc", "-fPIC", "-c", source, "-o", tmp_path / f"{source.stem}.o")
        symbols = run("nm", "-gP", tmp_path / f"{source.stem}.o")
        homes |= dict.fromkeys(re.findall(r"(\w+) [^U]", symbols), source.name)
        uses[source.name] = re.findall(r"(\w+) U", symbols)
    callees = {file: {homes[name] for name in uses[file] if name in homes} for file in uses}
    TopologicalSorter(callees).prepare()  # It raises an error that names a cycle.
    assert "streams.c" in callees["dma.c"]
    observers = {"clocks.c", "counters.c", "history.c", "races.c", "timeline.c"}
    assert not observers & set.union(*(callees[f] for f in HARDWARE))

    run("gcc", "-shared", *tmp_path.glob("*.o"), "-o", tmp_path / "model.so")
    exported = run("nm", "-DP", "--defined-only", tmp_path / "model.so")
    headers = MODEL / "npu_model.h", *MODEL.glob("npu_check_*.h")
    declared = re.findall(r"(npu_model_\w+)\(", "".join(path.read_text() for path in headers))
    assert set(re.findall(r"^[a-z]\w+", exported, re.MULTILINE)) == set(declared)


@pytest.mark.no_sanitize
def test_random_streams_registers_and_cores_under_the_sanitizers(tmp_path):
    need_sanitizers("gcc", tmp_path)
    sources = [*MODEL.glob("*.c"), ROOT / "tests/sim/fuzz_model.c"]
    run(
        "gcc",
        *STRICT,
        "-g",
        "-O1",
        *SANITIZE,
        f"-I{MODEL}",
        *sources,
        "-lm",
        "-o",
        tmp_path / "fuzz",
    )
    first = 0 if settings().derandomize else random.SystemRandom().getrandbits(40)
    output = run(tmp_path / "fuzz", first, 6 * settings().max_examples, env={}, timeout=900)
    kinds = re.findall(r"^    NPU_EVENT_(\w+)", (MODEL / "npu_model.h").read_text(), re.MULTILINE)
    counts = dict(zip([*kinds, "finished"], map(int, output.split()), strict=True))
    assert [kind for kind, count in counts.items() if not count] == [*OF_GROUPS, "OUT_OF_MEMORY"]


CALLING = core_design(
    """%column = memref.subview %grid[0, 1] [4, 1] [1, 1]
        : memref<4x4xi32> to memref<4xi32, strided<[4], offset: 1>>
    %half = arith.constant 0.5 : f32
    %r = func.call @scale(%column, %one, %half)
        : (memref<4xi32, strided<[4], offset: 1>>, i32, f32) -> i32
    memref.store %r, %out[%c0] : memref<64xi32>""",
    """%grid = aie.buffer(%tile) : memref<4x4xi32>
    func.func private @scale(memref<4xi32>, i32, f32) -> i32""",
)
THROUGH_A_MEMTILE = """aie.device(npu2) {
%shim = aie.tile(0, 0)
%mem = aie.tile(0, 1)
aie.flow(%shim, DMA : 0, %mem, DMA : 0)
aie.flow(%mem, DMA : 1, %shim, DMA : 0)
%held = aie.buffer(%mem) : memref<24xi32>
%free = aie.lock(%mem) {init = 1 : i32}
%full = aie.lock(%mem)
aie.memtile_dma(%mem) {
    aie.dma_start(S2MM, 0, ^in, ^sender)
^in:
    aie.use_lock(%free, AcquireGreaterEqual, 1)
    aie.dma_bd(%held : memref<24xi32>)
    aie.use_lock(%full, Release, 1)
    aie.next_bd ^in
^sender:
    aie.dma_start(MM2S, 1, ^out, ^end)
^out:
    aie.use_lock(%full, AcquireGreaterEqual, 1)
    aie.dma_bd(%held : memref<24xi32> sizes = [2, 12] strides = [1, 2])
    aie.use_lock(%free, Release, 1)
    aie.next_bd ^out
^end:
    aie.end
}
}"""
DESIGNS = [(ROOT / "examples/gemm.mlir").read_text(), CALLING, THROUGH_A_MEMTILE]


@pytest.mark.parametrize("design", DESIGNS, ids=["gemm", "calling", "memtile"])
def test_the_designs_load_before_they_are_mutated(design):
    assert load(design).last_run is None


@settings(max_examples=2 * settings().max_examples)
@given(st.randoms(use_true_random=True))
def test_mutated_designs(random):
    with suppress(codegen.CodegenError):
        model = quietly(load, mutate(random, DESIGNS), wait_limit=100_000)
        for name in model._sim.kernel_names():
            model.bind(name, lambda *_: 0)
        assert quietly(
            model.run_stream, codegen.build_txn(ROOT / "examples/pingpong.mlir", [1])
        ).cycles
