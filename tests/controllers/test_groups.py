"""Sequences for several controllers: reading them, their C, and what the model makes of them."""

import numpy as np
import pytest

import codegen
from tests.controllers.programs import RETRY, TRY, program
from tests.support.audit import audit
from tests.support.harness import ROOT, STRICT, diagnose, emit, run, saved, with_each_compiler
from tests.support.rig import codes, failure, load, notes, peek, quietly

pytestmark = pytest.mark.model

HALO, WAITERS = ROOT / "examples/halo.mlir", ROOT / "examples/two_waiters.py"
TASK = """%task = aiex.dma_configure_task(%shim, MM2S, 0) {
  aie.dma_bd(%host : memref<64xi32> offset = 0 len = 64)
  aie.end
} {issue_token = true}
aiex.dma_start_task(%task)
"""
TOUR = f"""{TASK}%id = ctl.controller_id : i32
ctl.arrive @halo
%ok = ctl.try_wait @halo parity %p ticks %t
%all = ctl.vote all %ok
%any = ctl.vote any %ok
scf.if %all {{ aiex.npu.rtp_write(@out, 0, %id) }} {{uniform}}
ctl.wait @halo parity %p
%last = ctl.broadcast %id from 2 : i32
aiex.npu.rtp_write(@out, 1, %last)
%done = ctl.try_await(%task) ticks %t
%same, %tries = scf.while (%k = %p, %mine = %task, %over = %done)
    : (i32, index, i1) -> (index, i32) {{
  %not = arith.xori %over, %true : i1
  %next = arith.addi %k, %one : i32
  scf.condition(%not) %mine, %next : index, i32
}} do {{
^bb0(%that: index, %count: i32):
  %again = ctl.try_await(%that) ticks %t
  scf.yield %count, %that, %again : i32, index, i1
}}
aiex.dma_free_task(%same)
aiex.npu.rtp_write(@out, 2, %tries)
"""


def mlir(body, group="controllers = 3 : i32, columns_per_controller = 4 : i32", more=""):
    return f"""aie.device(xcve3858) {{
%shim = aie.tile(0, 0)
%mem = aie.tile(0, 1)
%out = aie.buffer(%mem) {{address = 0 : i32, sym_name = "out"}} : memref<8xi32>
ctl.barrier @halo {more}
aie.runtime_sequence @layer(%host: memref<64xi32>, %p: i32, %t: i32) attributes {{{group}}} {{
%true = arith.constant true
%one = arith.constant 1 : i32
{body}
}} }}"""


def words(model, column, count=3):
    return [peek(model, column << 25 | 1 << 20 | 4 * k) for k in range(count)]


def test_every_op_runs_on_each_controllers_own_columns():
    model = load(mlir(TOUR))
    result = model.run(p=0, t=5000)
    assert [words(model, column) for column in (0, 4, 8)] == [[0, 2, 1], [1, 2, 1], [2, 2, 1]]
    assert {name: use.tasks for name, use in result.channels.items()} == {
        f"{column},0,MM2S0": 1 for column in (0, 4, 8)
    }


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_attempts_without_ticks_are_retried_and_counted(schedule):
    model = load(mlir(TOUR), schedule=schedule)
    for _ in range(3):  # Each call has its own phase 0, though the shared words go on counting.
        uses = model.run(p=0, t=0).controllers
        for column, use in zip((0, 4, 8), uses, strict=True):
            assert words(model, column)[2] == use.successes + use.time_outs - 1


def test_a_run_depends_on_its_seed_alone():
    def cycles(seed):
        return load(mlir(TOUR), schedule="random", seed=seed).run(p=0, t=40).controllers

    assert cycles(1) == cycles(1) != cycles(2)


@with_each_compiler
@pytest.mark.parametrize("text", [mlir(TOUR), HALO.read_text(), WAITERS.read_text()], ids=range(3))
def test_the_c_is_clean(text, compiler, tmp_path):
    assert emit(text, tmp_path, backend="firmware") == []
    run(*compiler, *STRICT, "-O2", "-ffreestanding", "-c", "seq.c", cwd=tmp_path)
    assert run("nm", "-u", tmp_path / "seq.o") == ""
    assert audit(tmp_path / "seq.c") == ["outside call: ->clock", "outside call: ->idle"]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("while-loop", mlir("scf.while : () -> () { scf.condition(%true) } do {" + TASK + "}")),
        ("while-loop", program("t = send.start(data)\nwhile n > me:\n    t.free()")),
        ("undefined-name", mlir("ctl.arrive @nowhere")),
        ("field-range", mlir("ctl.wait @halo parity 2")),
        ("field-range", mlir("%ok = ctl.try_wait @halo parity 0 ticks -1")),
        ("field-range", program("broadcast(n, source=3)")),
        ("type-mismatch", mlir("%all = ctl.vote all %p")),
        ("bad-attribute", mlir("%all = ctl.vote most %true")),
        ("not-a-task", mlir("%done = ctl.try_await(%p) ticks 1")),
        (
            "await-without-token",
            mlir(TASK.replace("true", "false") + "ctl.try_await(%task) ticks 1"),
        ),
        ("syntax", mlir("scf.while : () -> () { scf.yield } do { scf.yield }")),
        ("syntax", mlir("scf.if %true { scf.condition(%true) }")),
        ("bad-tile", mlir("", "controllers = 10, columns_per_controller = 4")),
        ("bad-tile", mlir("", "controllers = 0")),
        ("bad-tile", program("design.shim(2).write(0, 1)")),
        (
            "bad-channel",
            mlir(TASK, "controllers = 2, columns_per_controller = 4")
            .replace("xcve3858", "xcve2302")
            .replace("tile(0, 0)", "tile(2, 0)")
            .replace("= 4}", "= 3}"),
        ),
        (
            "divergent-branch",
            mlir(
                "%id = ctl.controller_id : i32\nscf.for %i = %p to %id step %one : i32 {} {uniform}"
            ),
        ),
        ("unsupported-op", program("with scope(): send.start(data).try_wait(ticks=1)")),
    ],
    ids=lambda item: item[:20],
)
def test_errors(code, text):
    assert [error.code for error in diagnose(text, backend="firmware")] == [code]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("unsupported-op", mlir("ctl.arrive @halo", "")),
        ("unsupported-op", mlir("")),
        ("while-loop", mlir("scf.while : () -> () { scf.condition(%true) } do { scf.yield }", "")),
    ],
    ids=range(3),
)
def test_the_stream_builder_says_why_it_refuses(code, text, tmp_path):
    (error,) = diagnose(text)
    assert error.code == code and "a stream" in error.message and "--backend firmware" in error.help
    failure(code, codegen.build_txn, saved(text, tmp_path), [0, 0])
    failure(code, load(text, backend="txn").run, p=0, t=0)


def test_a_declaration_alone_needs_no_firmware():
    body = (
        "%c = arith.cmpi eq, %p, %t : i32\nscf.if %c { aiex.npu.rtp_write(@out, 0, %p) } {uniform}"
    )
    assert diagnose(mlir(body, "")) == []


def test_run_time_values_are_checked():
    assert "parity" in failure("field-range", load(mlir(TOUR)).run, p=2, t=0).message
    model = load(mlir("aiex.npu.write32(%p, %t) : i32, i32"))
    assert "stamp" in failure("field-range", model.run, p=4 << 25, t=0).message


def test_ids_of_a_static_program_in_any_stamp_are_left_alone(tmp_path):
    static = """%far = aie.tile(8, 0) %outer = aie.external_buffer : memref<64xi32>
    aie.shim_dma(%far) { aie.dma(MM2S, 1) [{ aie.dma_bd(%outer : memref<64xi32>) }] aie.end }"""
    for body in (TASK + "aiex.dma_await_task(%task)", TOUR):
        assert load(mlir(body, more=static)).run(p=0, t=9).warnings == []


def test_a_deadlock_says_who_is_missing_and_where_they_stand():
    body = "task = send.start(data, token=True)\ntask.wait()\ngate.arrive()\ngate.wait(0)"
    model = load(program(body))
    model.stall("4,0,MM2S0")
    error = failure("deadlock", model.run, n=0)
    assert (
        error.message
        == "controller 0 waits for ever for phase 0 of @gate, which lacks controller 2"
    )
    assert error.line == 11 and ":9:5: note: controller 2 waits for a task of tile (4, 0)" in str(
        error
    )
    assert "tile (4, 0) MM2S 0 is stalled on request" in notes(error)[1]


def test_a_retry_that_cannot_succeed_is_a_deadlock_at_its_attempt():
    error = failure("deadlock", load(program(RETRY)).run, n=0)
    assert "retries for ever" in error.message and "has not arrived itself" in error.message
    assert error.line == 9


@pytest.mark.parametrize("body", ["out[0] = 1", "gate.arrive(); gate.wait(p); p ^= 1"])
def test_an_endless_loop_reaches_the_limit(body):
    model = load(program(f"p = 0\nwhile n > 0: {body}"), wait_limit=100_000)
    assert failure("time-limit", model.run, n=1).line == 9


def test_retrying_for_a_controller_that_is_only_slow_is_no_deadlock():
    work = "for i in range(20_000 * (me == 2)): out[0] = i\ngate.arrive()\n"
    uses = load(program(work + RETRY), wait_limit=10_000_000).run(n=0).controllers
    assert uses[0].time_outs > 1000


def test_a_long_constant_loop_of_waits_stays_a_loop(tmp_path):
    bounds = "%c0 = arith.constant 0 : i32\n%many = arith.constant 5000 : i32\n"
    body = "%bit = arith.andi %i, %one : i32\nctl.arrive @halo\nctl.wait @halo parity %bit"
    text = mlir(f"{bounds}scf.for %i = %c0 to %many step %one : i32 {{ {body} }}")
    emit(text.replace(", %p: i32, %t: i32", ""), tmp_path, backend="firmware")
    assert (tmp_path / "seq.c").read_text().count("npu_arrive") == 1


def test_a_stamp_whose_buffer_lies_elsewhere_is_an_error():
    other = "%far = aie.tile(4, 1) %b = aie.buffer(%far) {address = 64 : i32} : memref<8xi32>"
    with pytest.raises(codegen.CodegenError, match=r"tile \(4, 1\) has no buffer at 0x0"):
        load(mlir("aiex.npu.rtp_write(@out, 0, %p)", more=other)).run(p=0, t=0)


@pytest.mark.parametrize("mark", ["uniform", "uniform = unit", "uniform = true", "ctl.uniform"])
def test_spellings_of_the_declaration(mark):
    body = "%ok = ctl.try_wait @halo parity %p ticks %t : (i32, i32) -> i1\n"
    body += f"scf.if %ok {{}} {{{mark}}}"
    assert [error.code for error in diagnose(mlir(body))] == ["divergent-branch"]
    misspelt = mlir(body.replace(mark, "unifrom"))
    assert [warning.code for warning in diagnose(misspelt, backend="firmware")] == ["ignored-value"]


def test_a_budget_that_runs_out_ends_the_call():
    model = load(program("for i in range(200 * me): out[0] = i\ngate.arrive()\ngate.wait(0)"))
    model.wait_limit = 500
    assert "lacks controllers 1, 2" in failure("time-limit", model.run, n=0).message


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("double-arrival", TRY + "gate.arrive()"),
        (
            "stale-wait",
            "gate.arrive()\nvote_all(True)\n" * 2 + "gate.try_wait(0, ticks=1)",
        ),
    ],
)
def test_misuse_of_phases(code, body, tmp_path):
    result = quietly(load(program(body)).run, n=0)
    assert codes(result) == [code] and result.warnings[0].line == 8 + body.count("\n")
    (finding,) = codegen.check(saved(program(body), tmp_path), [0]).diagnostics
    assert (finding.code, finding.severity) == (code, "error") and finding.replay


def test_check_finds_a_double_arrival_that_only_some_timing_brings(tmp_path):
    text = program("gate.arrive()\ngate.try_wait(0, ticks=1_000_000)\ngate.arrive()")
    assert load(text).run(n=0).warnings == []
    (finding,) = codegen.check(saved(text, tmp_path), [0]).diagnostics
    assert finding.code == "double-arrival" and "--choices=" in finding.replay


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
@pytest.mark.parametrize("layers", [0, 1, 5])
def test_the_halo_example_equals_numpy(schedule, layers):
    grid = np.random.default_rng(0).integers(-(1 << 20), 1 << 20, (26, 256), np.int32)
    result = codegen.Model(HALO, schedule=schedule).run(grid.copy(), layers=layers)
    for _ in range(layers):
        grid[1:-1] = (grid[:-2] + 2 * grid[1:-1] + grid[2:]) >> 2
    assert np.array_equal(result["result"], grid[1:-1])


def test_the_halo_example_needs_its_barrier(tmp_path):
    assert not codegen.check(HALO, [range(4)]).diagnostics
    text = (
        HALO.read_text().replace("ctl.wait", "// ctl.wait").replace("ctl.arrive", "// ctl.arrive")
    )
    verdict = codegen.check(saved(text, tmp_path), [2])
    assert {finding.code for finding in verdict.diagnostics} == {"data-race"}


def test_two_waiters_with_equal_operands_disagree_and_a_vote_mends_that():
    assert sorted(codegen.Model(WAITERS).run()["results"].tolist()) == [[0, 0], [1, 0]]
    assert not codegen.check(WAITERS).diagnostics
    (error,) = diagnose(WAITERS.read_text().replace("vote_all(ok)", "ok"), backend="firmware")
    assert error.code == "divergent-branch"
    assert error.message in (ROOT / "docs/controllers.md").read_text()
