"""Each pass is a function from IR to IR, which can be run and verified alone."""

import pytest

from codegen.diag import Report
from codegen.driver.options import STAGES, Options
from codegen.driver.pipeline import PASSES
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.ops import kinds_in
from codegen.ir.printer import format_ir
from codegen.ir.verify import verify
from tests.support.designs import design, free, loop, memcpy, start, task
from tests.support.harness import ROOT, saved
from tests.support.sequences import read_sequence

NAMED = {step.name: step for step in PASSES}


@pytest.fixture
def run(tmp_path):
    """Reads a sequence, and runs just the named passes on it."""

    def run(body, *names, **options):
        unit = read_sequence(saved(design(body), tmp_path))
        for name in names:
            unit = NAMED[name].run(unit, Options(**options), Report())
        return unit

    return run


def kinds(block):
    return [type(op).__name__ for op in block.ops]


def test_the_stages_that_can_be_printed_are_those_of_the_passes():
    assert tuple(step.stage for step in PASSES if step.stage) == STAGES


def test_no_pass_changes_what_it_is_given_or_leaves_an_op_that_it_should_not():
    unit = read_sequence(ROOT / "tests/golden/tour.mlir")
    for step in PASSES:
        before, report = format_ir(unit), Report()
        result = step.run(unit, Options(), report)
        assert format_ir(unit) == before, step.name
        assert (report.errors, verify(result, kinds_in(step.leaves))) == ([], None), step.name
        unit = result


def test_the_verifier_names_an_op_of_another_stage(run):
    assert "Configure" in verify(run(task("a")), kinds_in(ir.PlacedOp))


def test_ops_of_different_kinds_are_never_equal(run):
    (op,) = run(task("a")).body.ops
    awaited, freed = ir.Await(op.result, op.loc), ir.Free(op.result, op.loc)
    assert awaited != freed and len({awaited, freed, ir.Free(op.result, op.loc)}) == 2


def test_fold_unrolls_a_constant_loop(run):
    body = "%c3 = arith.constant 3 : index\n" + loop(task("a") + free("a"), "%c3")
    assert kinds(run(body, "fold").body) == ["Configure", "Free"] * 3


def test_split_repeats_keeps_the_runs_and_one_token(run):
    _, *starts = run(task("a", repeat_count=600) + start("a"), "split-repeats").body.ops
    assert [(op.repeat, op.no_token) for op in starts] == [(255, True), (255, True), (88, False)]


def test_split_patterns_makes_a_memcpy_for_each_piece(run):
    wide = memcpy("1, 1, 2, 4", f"0, 0, {1 << 21}, 1")
    assert [op.bd.id for op in run(wide, "split-patterns").body.ops] == [0, 1]


def test_allocation_pops_and_pushes_in_a_loop(run):
    (placed,) = run(loop(task("a") + free("a")), "allocate-bds").body.ops
    assert kinds(placed.body) == ["PoolPop", "PlacedBd", "PoolPush"]


def test_the_guard_waits_before_the_fifth_push(run):
    guarded = run(task("a") + start("a") * 5, "allocate-bds", "guard-queues")
    assert kinds(guarded.body) == ["PlacedBd", *["Push"] * 4, "WaitQueueNotFull", "Push"]


def test_dce_drops_an_unused_value_and_hoist_moves_an_invariant_check(run):
    body = "%unused = arith.muli %x, %x : i32\n" + loop(
        task("a", "offset = %x len = 4") + free("a")
    )
    (only,) = run(body, "allocate-bds", "lower", "dce", "hoist").body
    assert c.Check in map(type, only.prologue) and c.Check not in map(type, only.body)
