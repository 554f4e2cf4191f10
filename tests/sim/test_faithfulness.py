"""Places where the model could give a plausible answer that is wrong."""

import subprocess
import sys

import numpy as np
import pytest

import codegen
from tests.support.designs import design, free, loop, start, task, token_task, wait
from tests.support.harness import ROOT
from tests.support.rig import COUNT, codes, core_design, failure, load, notes, quietly

PINGPONG = ROOT / "examples/pingpong.mlir"
OUT = "%shim, S2MM, 0"
TWO = "%host: memref<4096xi32>, %back: memref<4096xi32>, %n: index"


@pytest.mark.parametrize("rate", [None, 0.01])
@pytest.mark.parametrize("seed", range(6))
def test_a_receiver_never_finishes_before_its_sender(rate, seed):
    body = task("a") + token_task("b", on=OUT, buffer="%back : memref<4096xi32>")
    text = design(loop(body + start("a", "b") + wait("b") + free("a", "b")), TWO)
    model = load(text, schedule="random" if seed else "lazy", seed=seed)
    model.loopback("in", "out", rate=rate)
    run = model.run(COUNT, None, 20)
    assert (codes(run), run.channels["in"].tasks) == ([], 20)
    assert run.cycles >= 20 * 64 / (rate or 1)


def test_a_failed_run_needs_a_reset_which_starts_all_afresh():
    model = codegen.Model(PINGPONG)
    sink = model.sink("feed")
    model.source("drain", COUNT[:300])
    failure("deadlock", model.run, COUNT, blocks=2)
    assert "reset()" in failure("usage", model.run, COUNT, blocks=1).help
    assert model.last_run is None
    model.reset()
    run = model.run(COUNT, blocks=1)
    assert np.array_equal(run[np.int64(1)][:256], COUNT[:256]) and "output" in run
    assert np.array_equal(sink.data(), COUNT[:256])


FOR_EVER = """%other = aie.tile(1, 2)
aie.core(%other) { cf.br ^again ^again: aie.use_lock(%spare, Release, 0) cf.br ^again }"""


def test_a_busy_stranger_does_not_help_an_exact_acquire():
    declarations = f"%never = aie.lock(%tile, 1) %spare = aie.lock(%tile, 2) {FOR_EVER}"
    model = load(core_design("aie.use_lock(%never, Acquire, 1)", declarations), wait_limit=10**7)
    assert "nothing that is loaded changes it" in notes(failure("deadlock", model.run))[0]


def test_a_polling_loop_with_a_loop_inside_is_a_hang():
    body = """scf.while : () -> () {
      %sum = scf.for %k = %c0 to %c4 step %c1 iter_args(%s = %zero) -> i32 {
        %word = memref.load %out[%k] : memref<64xi32>
        %more = arith.addi %s, %word : i32
        scf.yield %more : i32 }
      %none = arith.cmpi eq, %sum, %zero : i32
      scf.condition(%none) } do { scf.yield }"""
    model = load(core_design(body), wait_limit=10**7)
    assert "only a write to its memory" in notes(failure("deadlock", model.run))[0]


def test_an_endless_sender_of_other_packets_is_no_help():
    extra = """
    aie.packet_flow(1) { aie.packet_source<%core, DMA : 0> aie.packet_dest<%shim, DMA : 0> }
    aie.packet_flow(2) { aie.packet_source<%core, DMA : 0> aie.packet_dest<%core, DMA : 0> }
    aie.mem(%core) {
      aie.dma(MM2S, 0) [{ aie.dma_bd_packet(0, 2) aie.dma_bd(%l1 : memref<1024xi32>) }]
      aie.dma(S2MM, 0) [{ aie.dma_bd(%l1 : memref<1024xi32>) }] aie.end }"""
    text = design(token_task("t", on=OUT) + start("t") + wait("t"), TWO, extra)
    error = failure("deadlock", load(text, wait_limit=10**7).run, n=0)
    assert "sends no packet 1" in notes(error)[0]


def test_a_poll_of_a_register_that_is_left_out_is_no_deadlock():
    text = design("aiex.npu.maskpoll {address = 0x232004, value = 1, mask = 1}", "")
    failure("not-modelled", load(text).run)


def test_each_core_has_its_own_globals_and_may_name_its_elf_file():
    count = """%g = memref.get_global @g : memref<1xi32>
        %old = memref.load %g[%c0] : memref<1xi32>
        %new = arith.addi %old, %one : i32
        memref.store %new, %g[%c0] : memref<1xi32>"""
    declarations = f"""memref.global "private" @g : memref<1xi32> = dense<0>
        %other = aie.tile(1, 2) %go = aie.lock(%tile, 1)
        aie.core(%other) {{ %c0 = arith.constant 0 : index %one = arith.constant 1 : i32
        {count} aie.use_lock(%go, Release, 1) aie.end }} {{elf_file = "core_1_2.elf"}}"""
    body = f"aie.use_lock(%go, Acquire, 1) {count} memref.store %new, %out[%c0] : memref<64xi32>"
    model = load(core_design(body, declarations))
    model.run()
    assert model.buffer("out")[0] == 1


@pytest.mark.parametrize("data", [None, COUNT])
def test_loading_an_image_neither_rewinds_a_source_nor_adds_actors(data):
    def receive(k):
        name = f"t{k}"
        take = token_task(name, f"offset = {8 * k} len = 8", OUT) + start(name) + wait(name)
        return f"aiex.npu.load_pdi {{id = {1 + k % 2} : i32}}\n{take}"

    main = design("".join(map(receive, range(12))), "%host: memref<4096xi32>")
    model = load(f"module {{ {main} aie.device(npu2) @other {{ }} }}")
    model.source("out", data)
    assert np.array_equal(quietly(model.run)[0][:96], COUNT[:96])
    assert model._sim.handle.actor_count() == 3


def test_a_kernel_is_never_found_in_libc_and_must_write_in_place(tmp_path):
    call = "func.call @abs(%out) : (memref<64xi32>) -> ()"
    model = load(core_design(call, "func.func private @abs(memref<64xi32>)"))
    (tmp_path / "k.c").write_text("#include <stdlib.h>\nvoid *other(void) { return malloc(1); }")
    failure("unbound-kernel", model.bind, "abs", tmp_path / "k.c")
    model.bind("abs", lambda out: np.abs(out, out=out))
    model.run()
    model.reset()
    model.bind("abs", np.abs)
    assert "in place" in failure("kernel-failed", model.run).message


def test_what_a_stand_in_sends_keeps_its_values():
    model = codegen.Model(PINGPONG)
    for wrong in (np.arange(256, dtype=np.int64), np.array(["text"])):
        failure("type-mismatch", model.source, "drain", wrong)
    model.kernel(lambda block: block.astype(">i4"), {"feed": (np.int32, 64)}, "drain")
    assert np.array_equal(model.run(COUNT, blocks=1)["output"][:256], COUNT[:256])


def test_files_are_saved_though_nobody_reads_the_summary(tmp_path):
    with open(tmp_path / "data.bin", "wb") as file:
        np.save(file, COUNT)
    command = [sys.executable, "-m", "codegen", "run", PINGPONG, "--args", "1", "--in=0=data.bin"]
    command += ["--loopback", "feed=drain", "--out", "1=out.npy"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy")[:256], COUNT[:256])
