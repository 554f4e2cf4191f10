"""`NAME_run` on the host, bound to the model."""

import re
import subprocess

import numpy as np
import pytest

import codegen
from benchmarks import workloads
from codegen.diag import Report
from codegen.sim.dispatch import Job
from codegen.sim.source_map import SourceMap
from tests.support.audit import audit
from tests.support.designs import (
    design,
    free,
    here,
    loop,
    marked,
    start,
    task,
    token_task,
    wait,
    writebd,
)
from tests.support.harness import CC, ROOT, STRICT, diagnose, emit, run, with_each_compiler
from tests.support.rig import COUNT, codes, failure, load, notes, peek, quietly

HOST = "%host: memref<4096xi32>"
ARGUMENTS = f"{HOST}, %n: index"
OUT = "%shim, S2MM, 0"
L2 = {"on": "%mem, MM2S, 1", "buffer": "%l2 : memref<8192xi32>"}


def firmware(body, arguments=ARGUMENTS, device="npu2", **options):
    return load(design(body, arguments, device=device), backend="firmware", **options)


def call(model, function, *scalars, budget=10_000):
    """Gives the status and the controller, where `run` would raise."""
    sim, found = model._sim, []
    compiled = sim.programs.firmware(None, sim.loaded.configuration, Report())

    def control(context):
        found.extend(compiled.call(function, context.handle, budget, *scalars))

    sim.dispatch(Job("call", control, [], SourceMap(sim.loc)), model._config(), Report())
    return found


def test_budgets_survive_a_wrap_and_early_wake_ups_and_error_bits_end_a_wait(tmp_path):
    flags = [*STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    source = ROOT / "tests/firmware/waits.c"
    run(*CC, *flags, f"-I{ROOT / 'runtime_c'}", source, "-o", tmp_path / "waits")
    assert (
        subprocess.run(tmp_path / "waits", env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0
    )


@pytest.mark.parametrize("schedule", ["eager", "lazy"])
def test_an_await_waits_for_the_oldest_token_and_no_later_task(schedule):
    body = task("a") + token_task("b") + token_task("c") + start("a", "b", "c") + wait("c")
    model = firmware(body, HOST, schedule=schedule)
    model.stall("in", after=128)
    assert model.run(COUNT).channels["in"].tasks == 2
    model = firmware(body, HOST, schedule=schedule)
    model.stall("in", after=127)
    assert "stalled on request" in notes(failure("deadlock", model.run, COUNT))[0]


def test_tokens_of_tasks_that_finished_long_ago_are_kept():
    body = token_task("a") + loop(start("a")) + loop(wait("a"))
    assert firmware(body).run(COUNT, 40).channels["in"].tasks == 40


def test_a_wait_with_no_token_fails_at_once():
    body = token_task("a") + start("a") + loop(here(wait("a")))
    error = failure("missing-token", firmware(body).run, COUNT, 2)
    assert error.line == marked(design(body, ARGUMENTS)) and "%i = 1" in error.message


@pytest.mark.parametrize("bds", [1, 3])
@pytest.mark.parametrize("where", [{}, L2], ids=["shim", "memtile"])
def test_a_freed_descriptor_is_not_rewritten_while_it_is_live(bds, where):
    offset = "%k = arith.index_cast %i : index to i32\n"
    body = loop(
        offset + task("a", "offset = %k len = 8", bds=bds, **where) + start("a") + free("a")
    )
    body += token_task("z", "len = 1", **where) + start("z") + wait("z")
    sent = {}
    for backend in ("txn", "firmware"):
        model = load(design(body, ARGUMENTS), backend=backend, schedule="lazy", safe_reuse=False)
        model.buffer("l2")[:4096] = COUNT
        sink = model.sink("1,1,MM2S1" if where else "in")
        sent[backend] = codes(quietly(model.run, COUNT, 12)), sink.data().tolist()
    wanted = [word for k in range(12) for _ in range(bds) for word in range(k, k + 8)]
    assert sent["firmware"] == ([], [*wanted, 0])
    assert set(sent["txn"][0]) == {"live-descriptor"}


@pytest.mark.parametrize(("device", "depth"), [("npu2", 4), ("xcve3858", 16)])
def test_a_queue_is_filled_to_its_depth_and_no_further(device, depth):
    body = task("a") + loop(start("a")) + token_task("z") + start("z") + wait("z")
    model = firmware(body, device=device, schedule="lazy")
    use = model.run(COUNT, 50).channels["in"]
    assert (use.tasks, use.peak_queue) == (51, depth)


def test_without_the_guard_a_dropped_push_is_a_status():
    body = task("a") + loop(start("a")) + token_task("z") + start("z") + wait("z")
    model = firmware(body, schedule="lazy", queue_guard=False)
    failure("queue-overflow", model.run, COUNT, 9)


def test_raw_pushes_count_and_an_error_bit_names_its_channel():
    push = "aiex.npu.write32 {address = 0x1D214, value = 0x80000005}\n"
    sync = """aiex.npu.sync {column = 0, row = 0, direction = 1, channel = 0,
        column_num = 1, row_num = 1}"""
    model = firmware(writebd(bd_id=5) + push + sync, "")
    error = failure("channel-error", model.run)
    assert "(@in)" in error.message and int(error.message.split()[-1], 16) >> 11 & 1


def test_recovery_resets_a_memtile_and_the_next_call_works():
    body = token_task("a", **L2) + start("a") + here(wait("a"))
    model = firmware(body, "")
    model.stall("1,1,MM2S1", after=5)
    status, controller = call(model, "run")
    place = controller.line, controller.column, controller.row, controller.direction
    assert (status, *place, controller.channel) == ("TIMEOUT", marked(design(body)), 1, 1, 1, 1)
    address = controller.address
    assert controller.value == peek(model, address) != 0
    assert (call(model, "recover")[0], peek(model, address)) == ("OK", 0)
    model.resume()
    assert call(model, "run")[0] == "OK"


def test_finishing_lets_the_next_call_start_from_idle_channels():
    model = firmware(task("a", **L2) + start("a", "a", "a"), "", schedule="lazy")
    for _ in range(3):
        assert call(model, "run")[0] == "OK" and peek(model, 0x21A0684) & 0x78003C
        assert call(model, "finish")[0] == "OK" and not peek(model, 0x21A0684) & 0x78003C


def test_a_raw_descriptor_may_end_a_ring_that_is_running():
    def ring(**link):
        fields = {"column": 1, "row": 2, "buffer_length": 4, "valid_bd": 1}
        return writebd(**fields, **link)

    push = "aiex.npu.write32 {address = 0x221DE14, value = 0x80000000}\n"
    sync = """aiex.npu.sync {column = 1, row = 2, direction = 1, channel = 0,
        column_num = 1, row_num = 1}"""
    model = firmware(ring(use_next_bd=1) + push + ring() + sync, "")
    assert quietly(model.run).channels["1,2,MM2S0"].tasks == 1


def test_a_wait_for_a_freed_descriptor_says_so():
    body = task("a", on=OUT) + start("a") + free("a") + loop(here(task("b")) + start("b"))
    model = firmware(body, safe_reuse=False)
    model.loopback("in", "out")
    error = failure("deadlock", model.run, None, 1)
    assert error.line == marked(design(body)) and "reuse the descriptor" in error.message


def test_computed_descriptors_share_one_array(tmp_path):
    tasks = (task(f"t{k}", "len = %x") + start(f"t{k}") + free(f"t{k}") for k in range(9))
    emit(design("".join(tasks)), tmp_path, backend="firmware")
    assert (tmp_path / "seq.c").read_text().count("uint32_t words") == 1


@pytest.mark.parametrize(
    ("address", "status"), [(2, "MISALIGNED"), (1 << 48, "OFFSET_RANGE"), (-4, "OFFSET_RANGE")]
)
def test_an_address_that_does_not_fit_a_descriptor_is_refused(address, status):
    model = firmware(task("a") + start("a"), HOST)
    assert call(model, "run", address % (1 << 64))[0] == status
    assert model._sim.handle.ops() == 0


@pytest.mark.parametrize(
    "op",
    [
        "aiex.npu.load_pdi {id = 1 : i32}",
        "aiex.npu.preempt {level = 1 : ui8}",
        "aiex.npu.create_scratchpad {size = 8 : ui32}",
    ],
)
def test_ops_of_npu_firmware_are_refused(op):
    text = design(here(op + "\n"))
    (error,) = diagnose(text, backend="firmware")
    assert (error.code, error.line) == ("unsupported-op", marked(text))
    assert "--backend txn" in error.help


def test_a_long_straight_sequence_is_a_table_that_moves_the_same_data(tmp_path, capsys):
    workloads.layers(90)
    text = capsys.readouterr().out
    emit(text, tmp_path, backend="firmware")
    assert len(re.findall(r"\bnpu_\w+\(controller", (tmp_path / "seq.c").read_text())) < 12
    found = []
    for backend in ("txn", "firmware"):
        model = load(text, backend=backend)
        sink = model.sink("a0")
        for column in range(8):
            model.source(f"c{column}")
        result = quietly(model.run, np.arange(1 << 24, dtype=np.int32).view(np.uint8))
        found.append((sink.data().tobytes(), result[2][: 1 << 20].tobytes()))
    assert found[0] == found[1] and len(found[0][0]) > 0


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    out = tmp_path_factory.mktemp("both")
    codegen.emit_c(ROOT / "tests/golden/tour.mlir", out, name="tour", backend="both")
    codegen.emit_c(ROOT / "examples/gemm.mlir", out, name="gemm", backend="firmware")
    tasks = (token_task(f"t{k}") + start(f"t{k}") + wait(f"t{k}") for k in range(12))
    emit(design("".join(tasks), HOST), out, backend="firmware")
    return out


@pytest.mark.parametrize("name", ["tour", "gemm", "seq"])
def test_only_the_two_hooks_are_called(emitted, name):
    assert audit(emitted / f"{name}.c") == ["outside call: ->clock", "outside call: ->idle"]


@with_each_compiler
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O2"])
def test_it_needs_no_library(emitted, compiler, level, tmp_path):
    flags = [*STRICT, level, "-ffreestanding", "-fno-stack-protector", "-c"]
    if compiler == ["clang"]:
        flags += ["--target=armv7r-none-eabi", "-mcpu=cortex-r5"]
    run(*compiler, *flags, *emitted.glob("*.c"), cwd=tmp_path)
    assert " U " not in run("nm", "gemm.o", "seq.o", cwd=tmp_path)
