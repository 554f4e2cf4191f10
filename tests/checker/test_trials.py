"""What makes a trial cheap must not change what it shows."""

import tempfile
from contextlib import suppress

import pytest

from codegen.checker import streams
from codegen.checker.outcome import EAGER, Call, Outcome, Trial
from codegen.checker.runner import Runner
from codegen.diag import CodegenError, Report
from codegen.driver.options import Options, Selection
from codegen.prover.budget import Budget
from codegen.sim.config import BUFFERINGS, SCHEDULES, RunConfig
from codegen.sim.simulator import open_design
from codegen.txn.build import build_stream
from tests.oracle.sampling import assert_reached, sample
from tests.support import pipelines, two_cores
from tests.support.harness import ROOT, saved

pytestmark = pytest.mark.model


def runner_of(text):
    """Returns a runner, and the name of its sequence."""
    with tempfile.TemporaryDirectory() as folder:
        sim = open_design(saved(text, folder), Selection(), Options(safe_reuse=False), Report())
        return Runner(sim, Budget(), {}), sim.programs.program(None, Report()).name


def run_with(runner, trial, moves_data):
    outcome = Outcome()
    runner._load(trial, moves_data)
    for count in range(1, len(trial.calls) + 1):
        if not runner.dispatch(trial._replace(calls=trial.calls[:count]), outcome):
            break
    faults = (fault.diagnostic for fault in outcome.faults.values())
    return [*faults, *outcome.doubts.values(), *outcome.warnings.values()]


def mutant(rng, family):
    design = family.generate(rng)
    mutate = rng.choice(family.MUTATIONS)
    if family is two_cores:
        return mutate(rng, design).text()
    ops = list(design.ops)
    mutate(rng, ops)
    return design._replace(ops=ops).text()


def compare_events(rng, seen):
    with suppress(CodegenError):  # The compiler refuses some mutants.
        runner, name = runner_of(mutant(rng, pipelines))
        config = RunConfig(
            rng.choice(SCHEDULES),
            rng.getrandbits(32),
            buffering=rng.choice(BUFFERINGS),
            finds_races=rng.random() < 0.5,
        )
        results = []
        for moves_data in False, True:
            found = run_with(runner, Trial((Call(name),) * 2, config), moves_data)
            assert runner.sim.moves_data == moves_data
            results.append([runner.sim.handle.time(), *map(str, found)])
        assert results[0] == results[1]
        seen.update(item.code for item in found)


def test_runs_with_and_without_data_give_the_same_events_at_the_same_times():
    assert_reached(sample(compare_events, 80), ["deadlock", "unfinished-output", "data-race"])


def compare_long_steps(rng, seen):
    with suppress(CodegenError):
        runner, name = runner_of(mutant(rng, rng.choice([pipelines, two_cores])))
        trial = Trial((Call(name),), EAGER._replace(buffering=rng.choice(BUFFERINGS)))
        long, short = ({item.code for item in run_with(runner, trial, d)} for d in (False, True))
        assert long == short
        seen.update(long or ["nothing"])


def test_long_steps_find_the_same_kinds_of_faults():
    outcomes = ["nothing", "deadlock", "live-descriptor", "data-race"]
    assert_reached(sample(compare_long_steps, 80), outcomes)


def resume(rng, seen):
    with suppress(CodegenError):
        runner, name = runner_of(mutant(rng, rng.choice([pipelines, two_cores])))
        sim, first, results = runner.sim, Trial((Call(name),)), []
        runner._load(first, moves_data=rng.random() < 0.5)
        if runner.dispatch(first, Outcome()):
            snapshot = sim.save()
            for _ in range(2):
                outcome = Outcome()
                runner.dispatch(Trial(first.calls * 2), outcome)
                results.append((sim.handle.time(), sim.handle.steps(), list(outcome.faults)))
                runner.run(Trial(first.calls * 3, RunConfig("random", 1)))
                sim.restore(snapshot)
            assert results[0] == results[1]
            seen["with a fault" if outcome.faults else "clean"] += 1


def test_a_snapshot_brings_back_the_state_between_two_dispatches():
    assert_reached(sample(resume, 30), ["clean", "with a fault"])


STRIDED = """aie.device(npu2) {
%shim = aie.tile(0, 0)
aie.runtime_sequence(%a: memref<SIZExi32>) {
aiex.npu.writebd {bd_id = 0, buffer_length = 600000000, buffer_offset = 0, column = 0, row = 0,
    d0_size = 1000, d0_stride = 1, d1_size = 1000, d1_stride = 2999, d2_size = 0, d2_stride = 6,
    enable_packet = 0, iteration_current = 0, iteration_size = 0, iteration_stride = 0,
    lock_acq_enable = 0, lock_acq_id = 0, lock_acq_val = 0, lock_rel_id = 0, lock_rel_val = 0,
    next_bd = 0, out_of_order_id = 0, packet_id = 0, packet_type = 0, use_next_bd = 0,
    valid_bd = 1, d0_zero_before = 0, d0_zero_after = 0, d1_zero_before = 0, d1_zero_after = 0,
    d2_zero_before = 0, d2_zero_after = 0}
%zero = arith.constant 0 : i32
aiex.npu.address_patch(%zero : i32) {addr = 0x1D004, arg_idx = 0}
aiex.npu.write32 {address = 0x1D214, value = 0x80000000}
aiex.npu.sync {column = 0, row = 0, direction = 1, channel = 0, column_num = 1, row_num = 1}
}
}"""


def test_a_long_step_checks_bounds_to_the_word():
    last = 999 * 2 + 999 * 3000 + 599 * 7

    def faults(words):
        runner, name = runner_of(STRIDED.replace("SIZE", str(words)))
        found = runner.run(Trial((Call(name),))).faults.values()
        assert runner.sim.handle.steps() < 100
        return [fault.diagnostic.message for fault in found]

    assert faults(last + 1) == []
    (message,) = faults(last)
    assert f"reaches byte {4 * last:,} of %a" in message


def test_the_compiled_builder_gives_the_words_and_errors_of_python(monkeypatch):
    monkeypatch.setattr(streams, "_OPS_PER_COMPILATION", 0)
    runner, name = runner_of((ROOT / "examples/pingpong.mlir").read_text())
    program = runner.sim.programs.program(name, Report())
    for blocks in 4000, 1, 2:
        expected = build_stream(program, [blocks], "xclbin", Report())
        assert runner.streams.of(Call(name, (blocks,))).words == expected.words
        assert name in runner.streams._builders
    with pytest.raises(CodegenError) as in_python:
        build_stream(program, [0], "xclbin", Report())
    with pytest.raises(CodegenError) as in_c:
        runner.streams.of(Call(name, (0,)))
    assert str(in_c.value) == str(in_python.value)


RARE_WRITES = """aie.device(npu2) {
aie.runtime_sequence(%n: index, %writes: index) {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
scf.for %i = %c0 to %n step %c1 {
%is_early = arith.cmpi slt, %i, %writes : index
scf.if %is_early {
aiex.npu.write32 {address = 0x14000, value = 1}
}
}
}
}"""


def test_the_compiled_builder_gives_up_a_loop_that_would_not_end(monkeypatch):
    monkeypatch.setattr(streams, "_OPS_PER_COMPILATION", 0)
    runner, name = runner_of(RARE_WRITES)
    assert runner.streams.of(Call(name, (9000, 5000))).header.ops == 5000
    with pytest.raises(CodegenError, match="loops run more than"):
        runner.streams.of(Call(name, (1 << 62, 1)))
    assert runner.streams.of(Call(name, (9, 5))).header.ops == 5


def test_a_replay_stops_once_it_has_shown_its_fault():
    text = STRIDED.replace("SIZE", "4000000").replace("600000000", "6000000")
    rewrite = "aiex.npu.write32 {address = 0x1D000, value = 6000000}\n"
    runner, name = runner_of(text.replace("aiex.npu.sync", rewrite + "aiex.npu.sync"))
    trial = Trial((Call(name),), RunConfig("lazy"))
    (fault,) = runner.run(trial).faults.values()
    all_steps = runner.sim.handle.steps()
    assert list(runner.run_until(trial, fault).faults) == [fault.key]
    assert runner.sim.handle.steps() < all_steps / 2
