"""A constant loop that stays a loop does what the unrolled one does."""

import pytest

import codegen
from codegen.passes.sequence import fold
from codegen.support import limits
from tests.support.designs import (
    HOST,
    branch,
    design,
    free,
    here,
    ids,
    loop,
    marked,
    ops,
    outline,
    pushes,
    start,
    stream,
    task,
    token_task,
    wait,
)
from tests.support.harness import Compiled, diagnose, saved

TRIPS = 300
ENDLESS = 10**9
SCALAR = f"{HOST}, %x: i32"
USE_X = "aiex.npu.write32(%zero, %x) : i32, i32\n"
COUNT = "%k = arith.index_cast %i : index to i32\n"
ROUND = token_task("a") + start("a") + wait("a")
PINNED = "len = 64) {bd_id = 3 : i32"


@pytest.fixture(autouse=True)
def short_budget(monkeypatch):
    monkeypatch.setattr(fold, "UNROLL_OPS", 100)


def counted(body, trips=TRIPS, end="end"):
    return f"%{end} = arith.constant {trips} : index\n" + loop(body, f"%{end}")


def carrying(body, kind, init):
    """A loop that carries %v, and yields the body's %next."""
    return f"""%end = arith.constant {TRIPS} : index
        %r = scf.for %i = %c0 to %end step %c1 iter_args(%v = {init}) -> ({kind}) {{
        {body} scf.yield %next : {kind} }}
    """


def findings(text, **options):
    return [(found.severity, found.code, found.line) for found in diagnose(text, **options)]


def is_kept(built):
    return "for (" in built.c


RUNNING = (
    token_task("y") + task("z", on="%shim, MM2S, 1") + start("y", "z") + wait("y") + free("z")
)  # fmt: skip


def test_a_loop_that_stays_leaves_a_running_task_its_descriptor():
    built = Compiled(design(RUNNING + counted(ROUND), HOST))
    assert is_kept(built)
    assert ids(ops(built.words())) == [0, 1] + [0] * TRIPS


def test_without_safe_reuse_every_constant_loop_is_unrolled():
    assert not is_kept(Compiled(design(counted(ROUND), HOST), safe_reuse=False))
    (error,) = diagnose(design(counted(ROUND, ENDLESS), HOST), safe_reuse=False)
    assert error.code == "too-large"


def test_a_sequence_that_pins_ids_is_unrolled():
    built = Compiled(design(counted(token_task("a", PINNED) + start("a") + wait("a")), HOST))
    assert not is_kept(built)
    assert ids(ops(built.words())) == [3] * TRIPS


def test_inputs_that_are_freed_after_their_output_leave_the_loop_a_loop():
    inputs = task("a") + task("b", on="%shim, MM2S, 1") + start("a", "b")
    output = token_task("c", on="%shim, S2MM, 0") + start("c") + wait("c")
    assert diagnose(design(counted(inputs + output + free("a", "b"), ENDLESS), HOST)) == []


def test_a_carried_flag_is_constant_beside_an_argument():
    body = "scf.if %v { aiex.npu.write32(%zero, %one) : i32, i32 }\n" + ROUND
    body += "%next = arith.xori %v, %true : i1\n"
    text = design("%true = arith.constant true\n" + USE_X + carrying(body, "i1", "%true"), SCALAR)
    built = Compiled(text)
    assert is_kept(built)
    assert outline(ops(built.words(7))) == "W" + "WBAMWTBAMWT" * (TRIPS // 2)


@pytest.mark.parametrize(("init", "step"), [("%zero", "%many"), ("%x", "%many"), ("%zero", "%x")])
def test_a_carried_offset_must_stay_in_its_buffer(init, step):
    body = here(token_task("a", "offset = %v len = 64")) + start("a") + wait("a")
    body += f"%next = arith.addi %v, {step} : i32\n"
    before = "%many = arith.constant 64 : i32\n" + USE_X
    text = design(before + carrying(body, "i32", init), SCALAR)
    result = Compiled(text)(64)
    assert (result.status, result.line) == ("NPU_ERR_OUT_OF_BOUNDS", marked(text))
    assert Compiled(text, loose_types=True)(64).status == "NPU_OK"


LONG_REPEATS = (
    COUNT + "%odd = arith.andi %k, %one : i32\n%many = arith.constant 300 : i32\n"
    "%r = arith.muli %odd, %many : i32\n"
    + here(token_task("a", on="%shim, MM2S, 0) repeat %r : i32")) + start("a") + wait("a")
)  # fmt: skip


@pytest.mark.parametrize("flow", ["", branch(USE_X)], ids=["constant", "run-time"])
def test_a_long_repeat_that_the_counter_decides_is_split(flow):
    found = ops(stream(design(flow + counted(LONG_REPEATS + free("a"))), 0, 0, 0, 0))
    assert [push >> 16 & 255 for push in pushes(found)] == [0, 255, 44] * (TRIPS // 2)


def test_a_loop_that_is_too_long_to_unroll_stays_with_its_checks():
    text = design(counted(LONG_REPEATS.replace("300", "300000"), ENDLESS), HOST)
    result = Compiled(text).call()
    assert (result.status, result.line) == ("NPU_ERR_REPEAT_RANGE", marked(text))


LAST = COUNT + f"%last = arith.constant {TRIPS - 1} : i32\n%left = arith.subi %last, %k : i32\n"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        ("DIVISION_BY_ZERO", LAST + here("%q = arith.divsi %one, %left : i32\n") + ROUND),
        ("LENGTH_RANGE", LAST + here(task("a", "len = %left")) + free("a")),
    ],
)
def test_a_check_that_fails_in_the_last_iteration_gives_no_stream(status, body):
    text = design(counted(body), HOST)
    result = Compiled(text)()
    assert (result.status, result.line) == (f"NPU_ERR_{status}", marked(text))


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("id-in-use", task("z", PINNED) + counted(here(task("a", PINNED)) + free("a"))),
        ("double-free", task("a") + counted(here(free("a"))) + branch(USE_X)),
        ("pool-exhausted", counted(here(task("a")) + start("a"))),
        ("redefined-name", counted(here("aiex.npu.create_scratchpad {size = 8 : ui32}\n"))),
    ],
)
def test_a_long_loop_has_the_errors_of_the_unrolled_one(code, body):
    text = design(body)
    assert set(findings(text)) == {("error", code, marked(text))}


def test_check_finds_a_wait_without_a_token_in_a_loop_that_stays(tmp_path):
    verdict = codegen.check(saved(design(counted(ROUND + wait("a")), HOST), tmp_path))
    assert "missing-token" in {found.code for found in verdict.diagnostics}


def test_a_push_at_an_address_that_the_counter_decides_is_guarded():
    body = COUNT + """%odd = arith.andi %k, %one : i32
        %eight = arith.constant 8 : i32
        %queue = arith.constant 0x1D204 : i32
        %step = arith.muli %odd, %eight : i32
        %at = arith.addi %queue, %step : i32
        aiex.npu.write32(%at, %zero) : i32, i32
    """  # fmt: skip
    assert outline(ops(stream(design(counted(body), HOST)))) == "W" * 8 + "PW" * (TRIPS - 8)


def test_ids_that_the_counter_decides_are_kept_from_other_tasks():
    body = COUNT + "%id = arith.andi %k, %one : i32\n"
    body += token_task("a", on="%shim, MM2S, 0) bd_id %id : i32") + start("a") + wait("a")
    found = ops(stream(design(counted(body) + task("z") + branch(USE_X)), 0, 0, 0, 0))
    assert ids(found)[-1] == 2


MOVED = COUNT + "%at = arith.addi %k, %x : i32\n" + token_task("a", "offset = %at len = 64")


def test_a_loop_that_uses_an_argument_stays_a_loop_much_sooner(monkeypatch):
    monkeypatch.undo()
    built = Compiled(design(counted(MOVED + start("a") + wait("a"), 2048), SCALAR))
    assert len(built.c.splitlines()) < 100
    found = ops(built.words(5))
    assert outline(found) == "BAMWT" * 2048
    assert [op[10] for op in found if op[0] == 0x81] == [4 * (5 + k) for k in range(2048)]


def test_a_doubtful_free_is_left_to_run_time_if_the_loop_cannot_be_unrolled(monkeypatch):
    monkeypatch.setattr(limits, "SEQUENCE_OPS", TRIPS)
    built = Compiled(design(task("a") + branch(free("a")) + counted(USE_X) + free("a")))
    assert [built(0, flag, 0, 0).status for flag in (0, 1)] == ["NPU_OK", "NPU_ERR_DOUBLE_FREE"]
