"""The images of `make firmware`, on emulated processors whose registers are the model's."""

import shutil

import numpy as np
import pytest

import codegen
from examples.firmware import footprint
from tests.firmware.emulator import OK, TIMEOUT, Image, make
from tests.support.harness import ROOT, run
from tests.support.rig import COUNT, peek

GCC = "arm-none-eabi-gcc"
FEED, DRAIN = 0x1D228, 0x1D220


@pytest.fixture(scope="module", params=["r5", "aarch64", "rv32", "r5 by GCC"])
def built(request, tmp_path_factory):
    target, _, by = request.param.partition(" ")
    if by and not shutil.which(GCC):
        pytest.skip(f"needs {GCC}")
    out = tmp_path_factory.mktemp("images")
    make(out, f"TARGETS={target}", f"CROSS_r5={GCC if by else ''}")
    return out / target


def wire(**options):
    model = codegen.Model(ROOT / "examples/pingpong.mlir", **options)
    model.loopback("feed", "drain")
    return model


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_pingpong_moves_what_the_host_run_moves(built, schedule):
    result, host = np.zeros((2, 4096), np.int32)
    outcome = Image(built / "pingpong.elf").run(wire(schedule=schedule), [COUNT, result], [15])
    wire(schedule=schedule, backend="firmware").run(COUNT, host, 15)
    assert outcome.status == OK
    assert np.array_equal(result, host) and np.array_equal(result[:3840], COUNT[:3840])


def test_gemm_equals_numpy_and_stays_within_the_stated_stack(built):
    model = codegen.Model(ROOT / "examples/gemm.mlir")
    for name in model._sim.kernel_names():
        model.bind(name, ROOT / "examples/gemm_kernels.c")
    a, b = (np.random.default_rng(k).integers(-9, 9, (64, 64), np.int16) for k in (0, 1))
    c = np.zeros((64, 64), np.int32)
    outcome = Image(built / "gemm.elf").run(model, [a, b, c], [64, 64, 64])
    assert outcome.status == OK and np.array_equal(c, a.astype(np.int32) @ b)
    stated = footprint.image_stack(footprint.measure(built / "gemm.elf"))
    assert stated - 64 <= outcome.stack_bytes <= stated


def test_a_function_has_the_same_stack_alone_as_in_its_image_and_no_data(built):
    alone, image = (footprint.measure(built / f"gemm.{kind}") for kind in ("alone", "elf"))
    assert (alone.stacks["gemm_run"], alone.data) == (image.stacks["gemm_run"], 0)


def test_nothing_outside_is_called(built):
    assert " U " not in run("nm", built / "pingpong.o", built / "gemm.o")


def test_a_bad_value_writes_nothing(built):
    outcome = Image(built / "pingpong.elf").run(wire(), [COUNT, COUNT.copy()], [0])
    assert (outcome.status, outcome.line, outcome.accesses) == (8, 16, [])


@pytest.mark.parametrize("channel", ["feed", "drain"])
def test_a_stall_at_any_point_is_a_time_out_after_which_nothing_is_written(built, channel):
    image, budget, lines = Image(built / "pingpong.elf"), 50_000, set()
    for words in [*range(0, 1024, 64), 1, 255, 257, 1023]:
        model = wire(schedule="lazy" if words % 128 else "eager")
        model.stall(channel, after=words)
        outcome = image.run(model, [COUNT, COUNT.copy()], [4], budget, first_tick=-words - 20_000)
        assert outcome.status == TIMEOUT and outcome.address in (FEED, DRAIN)
        assert outcome.value == peek(model, outcome.address)
        assert budget <= outcome.ticks < 2 * budget
        last_wait = outcome.accesses[-7:]
        assert set(last_wait) == {("read", outcome.address), ("idle", 0)}
        assert last_wait[-1][0] == "read"
        lines.add(outcome.line)
    assert lines == ({34, 38, 39} if channel == "drain" else {34, 38})


def test_a_shim_that_stays_stalled_cannot_be_recovered(built):
    model = wire()
    model.stall("drain", after=8)
    outcome = Image(built / "pingpong.elf").run(model, [COUNT, COUNT.copy()], [1], recovers=True)
    assert (outcome.status, outcome.recovery_status) == (TIMEOUT, TIMEOUT)
