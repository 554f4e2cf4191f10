"""A hang ends at once and is explained; so are the faults that lead to one."""

import numpy as np
import pytest

import codegen
from tests.support.designs import design, free, here, loop, marked, start, task, token_task, wait
from tests.support.harness import ROOT
from tests.support.rig import COUNT, codes, core_design, failure, load, notes, quietly

ARGUMENTS = "%host: memref<4096xi32>, %n: index"
OUT = "%shim, S2MM, 0"


def model_of(body, extra="", **options):
    text = design(body, ARGUMENTS, extra)
    return load(text, **options), marked(text) if "// here" in text else None


def test_a_dropped_push_is_reported_as_it_happens_and_explains_the_hang():
    body = task("a") + token_task("z") + loop(start("a")) + here(start("z")) + wait("z")
    model, line = model_of(body, queue_guard=False)
    model.sink("in", rate=0.001)
    hang = failure("deadlock", model.run, 5)
    (dropped,) = model.last_run.warnings
    assert (dropped.code, dropped.line) == ("queue-overflow", line)
    assert "a push was dropped" in notes(hang)[0] and "queue guard" in hang.help


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_the_guard_saves_the_same_pushes(schedule):
    body = task("a") + token_task("z") + loop(start("a")) + start("z") + wait("z")
    model, _ = model_of(body, schedule=schedule)
    model.sink("in", rate=0.001)
    assert model.run(13).channels["in"] == (14, 14 * 256, 4)


def test_a_poll_on_one_input_while_the_kernel_needs_the_other():
    body = task("a") + task("b", on="%shim, MM2S, 1") + loop(here(start("a"))) + loop(start("b"))
    model, line = model_of(body)
    model.kernel(lambda a, b: None, {"in": (np.int32, 64), "0,0,MM2S1": (np.int32, 64)})
    hang = failure("deadlock", model.run, 16)
    assert hang.line == line
    assert (
        "room in the queue of tile (0, 0) MM2S 0 (@in)" in hang.message and "%i = 6" in hang.message
    )
    assert [note.split(" (op")[0] for note in notes(hang)] == [
        "tile (0, 0) MM2S 0 (@in) waits for the kernel <lambda> to take its words, "
        "with 48 of 64 words of descriptor 0 moved and 4 more tasks queued",
        "the kernel <lambda> waits for tile (0, 0) MM2S 1, with 0 of 64 words of a block",
        "tile (0, 0) MM2S 1 is idle",
        "its next task is pushed only here",
    ]
    assert "interleave" in hang.help


@pytest.mark.parametrize("bound", ["%n", "%three"])
def test_the_iteration_is_named_whether_or_not_the_loop_is_unrolled(bound):
    body = "%three = arith.constant 3 : index\n" + loop(
        token_task("t") + start("t") + here(wait("t")) + free("t"), bound
    )
    model, line = model_of(body)
    model.stall("in", after=130)
    hang = failure("deadlock", model.run, 3)
    assert hang.line == line and "%i = 2" in hang.message
    assert "stalled on request, with 2 of 64 words" in notes(hang)[0]


def test_a_second_wait_for_one_token():
    model, line = model_of(token_task("t") + start("t") + loop(here(wait("t"))))
    hang = failure("deadlock", model.run, 2)
    assert (hang.line, notes(hang)) == (
        line,
        ["tile (0, 0) MM2S 0 (@in) is idle, and has no token left"],
    )


def test_the_last_block_never_fills():
    body = (
        task("a", "len = 1024") + token_task("o", "len = 1024", OUT) + start("o", "a") + wait("o")
    )
    model, _ = model_of(body)
    model.kernel(lambda block: block, {"in": (np.int32, 300)}, "out")
    assert "with 124 of 300 words of a block" in notes(failure("deadlock", model.run, 0))[1]


def test_a_hang_in_a_whole_design_is_followed_through_locks_and_cores():
    model = codegen.Model(ROOT / "examples/gemm.mlir")
    for name in ("zero", "multiply_add"):
        model.bind(name, lambda *_: None)
    model.stall("b", after=600)
    hang = failure("deadlock", model.run, 32, 64, 32)
    assert [note.split(", with")[0] for note in notes(hang)] == [
        "tile (0, 0) S2MM 0 (@c) waits for data from tile (0, 2) MM2S 0",
        "tile (0, 2) MM2S 0 waits to take 1 from lock %c_full, which is 0; "
        "it is released by the core of tile (0, 2)",
        "the core of tile (0, 2) waits to take 1 from lock %b_full, which is 0; "
        "it is released by tile (0, 2) S2MM 1",
        "tile (0, 2) S2MM 1 waits for data from tile (0, 0) MM2S 1 (@b)",
        "tile (0, 0) MM2S 1 (@b) is stalled on request",
    ]


def test_a_held_lock_and_the_end_of_faults():
    text = core_design(
        "aie.use_lock(%go, AcquireGreaterEqual, %one)", "%go = aie.lock(%tile, 1) {init = 1}"
    )
    model = load(text)
    model.hold("go")
    assert "held on request" in notes(failure("deadlock", model.run))[0]
    model.resume()
    model.reset()
    model.run()


ENDLESS = """aie.mem(%core) { aie.dma(MM2S, 0) [{ aie.dma_bd(%l1 : memref<1024xi32>) }] aie.end }"""
BUSY_CORE = """aie.core(%core) { %first = arith.constant 0 : index %one = arith.constant 1 : i32
    cf.br ^again(%one : i32)
    ^again(%n: i32): memref.store %n, %l1[%first] : memref<1024xi32>
    %m = arith.addi %n, %one : i32 cf.br ^again(%m : i32) }"""


@pytest.mark.parametrize("extra", [ENDLESS, BUSY_CORE])
def test_a_part_that_never_stops_hides_no_hang_and_delays_no_end(extra):
    model, _ = model_of(token_task("t") + start("t") + wait("t"), extra)
    model.run(0)
    model.stall("in")
    failure("deadlock", model.run, 0)
    assert model.last_run.cycles < 10_000_000


def test_a_chain_that_links_back_sends_no_token():
    body = token_task("t", bds=2).replace("aie.end", "aie.next_bd ^b1") + start("t") + wait("t")
    assert "never ends" in notes(failure("deadlock", model_of(body)[0].run, 0))[0]


def test_a_wait_that_a_moving_core_might_still_end_has_a_limit():
    model, _ = model_of("aiex.npu.maskpoll {address = 0x2200404, value = 1, mask = 1}", BUSY_CORE)
    model.wait_limit = 1_000_000
    assert "1,000,000 cycles" in failure("time-limit", model.run, 0).message


def test_a_rewritten_descriptor_names_both_lines_and_spoils_the_data():
    body = task("a", "offset = 0 len = 4") + start("a") + free("a")
    body += here(token_task("b", "offset = 100 len = 4")) + start("b") + wait("b")
    model, line = model_of(body, schedule="lazy", safe_reuse=False)
    sink = model.sink("in")
    (warning,) = quietly(model.run, COUNT, 0).warnings
    assert (warning.code, warning.line, len(notes(warning))) == ("live-descriptor", line, 1)
    assert sink.data().tolist() == [100, 101, 102, 103] * 2


@pytest.mark.parametrize(("schedule", "words"), [("eager", 64), ("lazy", 0)])
def test_an_output_that_is_not_waited_for(schedule, words):
    model, line = model_of(task("o", on=OUT) + here(start("o")), schedule=schedule)
    with pytest.warns(codegen.CodegenWarning, match="unfinished-output"):
        run = model.run(0)
    assert (run.warnings[0].line, run.channels["out"].bytes) == (line, 4 * words)


def test_a_leftover_token_lets_the_next_dispatch_return_early():
    body = token_task("o", on=OUT) + loop(start("o")) + wait("o")
    model, _ = model_of(body + "aiex.npu.maskpoll {address = 0x1D220, value = 0, mask = 0x80000}")
    assert codes(quietly(model.run, 2)) == ["leftover-token"]
    assert codes(model.run(0)) == []
    failure("deadlock", model.run, 0)
