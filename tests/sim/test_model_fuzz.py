"""Nothing that the model is given crashes or hangs it."""

import random
import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codegen
from tests.sim import test_cores, test_flows
from tests.support.harness import ROOT, SANITIZE, STRICT, need_sanitizers, run
from tests.support.mutation import mutate
from tests.support.rig import load, quietly

MODEL = ROOT / "runtime_c/model"
OF_TEAMS = ["DOUBLE_ARRIVAL", "STALE_WAIT", "SPLIT"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_model_draws_no_warning(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    assert run(compiler, *STRICT, "-fsyntax-only", *MODEL.glob("*.c")) == ""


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
    assert [kind for kind, count in counts.items() if not count] == [*OF_TEAMS, "OUT_OF_MEMORY"]


DESIGNS = [
    (ROOT / "examples/gemm.mlir").read_text(),
    test_cores.CALL,
    test_flows.design(
        test_flows.THROUGH + test_flows.blocks("sizes = [2, 12] strides = [1, 2]"),
        test_flows.receive("a", 48) + test_flows.send("s", 48),
    ),
]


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
