"""The sweep over arguments: its order, its budget, its workers and its words."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import codegen
from codegen.checker import search as search_module
from codegen.checker.arguments import Space
from codegen.checker.outcome import Fault, Outcome, Trial
from codegen.checker.runner import Runner
from codegen.checker.search import Search
from codegen.checker.workers import in_workers, usable_cores
from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.driver.options import Options, Selection
from codegen.prover.budget import USUAL_WORK, Budget
from codegen.sim.simulator import open_design
from tests.checker.scalar_sequences import send, sequence
from tests.support.harness import saved

pytestmark = pytest.mark.model
forks = pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")

DECLARED = "n: Scalar[i32, 1:4096]"


class Sweep:
    """Sweeps a sequence with a judge that spends `cost`, and finds a fault where it is told to."""

    def __init__(self, folder, text, cost=lambda *v: 1000, fails=lambda *v: False, given=()):
        sim = open_design(saved(text, folder), Selection(), Options(), Report())
        self.program, self.budget = sim.programs.program(None, Report()), Budget(USUAL_WORK)
        self.cost, self.fails, self.asked = cost, fails, []
        runner = Runner(sim, self.budget, {})
        self.outcome = Search(self.program, Space(self.program, given), runner, True).sweep(self)
        self.found = [fault.trial.calls[-1].values for fault in self.outcome.faults.values()]

    def __call__(self, call):
        self.asked.append(call.values)
        self.budget.spend(self.cost(*call.values))
        outcome, loc = Outcome(), self.program.loc
        if self.fails(*call.values):
            found = Diagnostic("error", Code.DEADLOCK, loc, "it hangs")
            outcome.add_fault(Fault(found, Trial((call,))))
        if call.values[0] % 1000 == 777:
            outcome.warn(Diagnostic("warning", Code.IGNORED_VALUE, loc, f"at {call.values}"))
            outcome.assume(f"something of {call.values}")
        return outcome


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(search_module, "usable_cores", lambda: count)


@pytest.fixture(autouse=True)
def one_core(cores):
    cores(1)


@pytest.mark.parametrize(
    ("words", "edge"),
    [("n // 700 + 1", 1400), ("min(n, 1234)", 1234), ("2 if 3 * n > 1000 else 1", 334)],
)
def test_edges_are_tried_first(words, edge, tmp_path):
    text = sequence([send(words), send("n")], DECLARED)
    sweep = Sweep(tmp_path, text, fails=lambda n: n == edge)
    assert sweep.found == [(edge,)] and sweep.asked.index((edge,)) < 100


def test_a_fault_at_no_edge_is_found_and_ends_the_sweep(tmp_path):
    sweep = Sweep(tmp_path, sequence([send("n")], DECLARED), fails=lambda n: n == 999)
    assert sweep.found == [(999,)] and len(sweep.asked) < 1100


def test_each_scalar_of_a_fault_is_shrunk(tmp_path):
    text = sequence([send("n"), send("m")], "n: i32, m: i32")
    assert Sweep(tmp_path, text, fails=lambda n, m: n > 300 and m > 20).found == [(301, 21)]


def test_sets_with_the_same_stream_are_judged_once(tmp_path):
    sweep = Sweep(tmp_path, sequence([send("n % 5 + 1")], "n: Scalar[i32, 0:299]"))
    assert sorted(n % 5 for (n,) in sweep.asked) == [0, 1, 2, 3, 4] and not sweep.outcome.doubts


def test_one_long_set_waits_for_the_short_ones(tmp_path):
    text = sequence([send("n")], "n: Scalar[i32, 1:200]")
    endless = Sweep(tmp_path, text, lambda n: 10**12 if n == 2 else 1000, lambda n: n == 99)
    assert endless.found == [(99,)]
    long = Sweep(tmp_path, text, lambda n: USUAL_WORK * 9 // 10 if n == 2 else 1000)
    assert not long.outcome.doubts and long.asked[-1] == (2,)
    assert Sweep(tmp_path, text, lambda n: 10**12 if n == 2 else 1000).outcome.doubts


def test_a_hopeless_sweep_stops_early_and_says_what_would_do(tmp_path):
    text = sequence([send("n")], DECLARED)
    sweep = Sweep(tmp_path, text, lambda n: 20 * n)
    (doubt,) = sweep.outcome.doubts.values()
    assert doubt.code == "uncovered-arguments" and sweep.budget.spent < USUAL_WORK / 8
    assert "of the 4,096 in n=1..4096" in doubt.message
    last = int(doubt.help.partition("--args=n=1..")[2].partition(";")[0])
    assert {(n,) for n in range(1, last + 1)} <= set(sweep.asked) and last > 100
    needed = sum(20 * n for n in range(4097)) / USUAL_WORK
    assert needed <= int(doubt.help.rpartition("--budget to about ")[2]) < 4 * needed


@forks
@pytest.mark.parametrize(
    ("cost", "fails"),
    [
        (lambda n: 2000, lambda n: False),
        (lambda n: 2000, lambda n: n in (901, 902, 903)),
        (lambda n: 100 * n, lambda n: False),
        (lambda n: 3_000_000 if n % 500 == 7 else 2000, lambda n: False),
    ],
)
def test_workers_change_nothing(cost, fails, cores, tmp_path):
    text = sequence(["assert n % 37 != 5", send("n // 2 + 1"), send("n % 2 * (n > 600) + 1")],
                    "n: Scalar[i32, 1:2000]")  # fmt: skip

    def result(count):
        cores(count)
        sweep = Sweep(tmp_path, text, cost, fails)
        said = [*sweep.outcome.doubts.values(), *sweep.outcome.warnings.values()]
        seen = sweep.found, list(map(str, said)), list(sweep.outcome.assumed), sweep.budget.spent
        return seen, len(sweep.asked)

    (alone, asked), (shared, asked_here) = result(1), result(3)
    assert shared == alone and asked_here < asked


@forks
def test_the_death_of_a_worker_is_an_error(cores, tmp_path):
    def cost(n, parent=os.getpid()):  # noqa: B008
        if n == 999 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return 2000

    cores(2)
    with pytest.raises(CodegenError, match="has died: Killed"):
        Sweep(tmp_path, sequence([send("n")], DECLARED), cost)


@forks
def test_a_task_that_raises_is_left_to_the_caller():
    assert list(in_workers(lambda n: 6 // n, [3, 0, 2], 2)) == [(3, 2), (0, None), (2, 3)]


@forks
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_busy_workers_end_with_their_parent(ending):
    script = (
        "import os, signal\nfrom codegen.checker.workers import in_workers\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def spin(n):\n    os.write(1, b'.')\n    while True: pass\n"
        "list(in_workers(spin, range(2), 2))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        assert parent.stdout.read(2) == b".."
        parent.send_signal(ending)
        assert parent.communicate(timeout=30)[0] == b""  # The workers hold the pipe open too.


def test_a_program_with_threads_gets_no_workers():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        assert usable_cores() == 1
    finally:
        done.set()
        thread.join()


def checked(folder, body, scalars, args=(), **options):
    verdict = codegen.check(saved(sequence(body, scalars), folder), args, **options)
    (covered,) = json.loads(verdict.to_json())["sequences"] or [None]
    return verdict, covered


def test_the_summary_names_the_admitted_sets(tmp_path):
    verdict, covered = checked(tmp_path, ["assert n % 64 == 0", send("n")], "n: i32")
    assert verdict.ok and covered["tried"] == [{"n": n} for n in range(64, 4097, 64)]
    assert covered["arguments"].endswith("64 sets within n=64..4096:64")


def test_an_assertion_only_narrows_what_is_given(tmp_path):
    body = [send("n"), "assert n < 20"]
    verdict, covered = checked(tmp_path, body, "n: i32", [range(1, 5000)])
    assert verdict.ok and len(covered["tried"]) == 19
    (error,) = checked(tmp_path, body, "n: i32", [20])[0].diagnostics
    assert error.code == "assertion" and "takes none" in error.help


def test_a_declared_value_that_the_c_refuses_is_a_fault(tmp_path):
    (error,) = checked(tmp_path, [send("n")], "n: Scalar[i32, 1:9000]")[0].diagnostics
    assert error.code == "out-of-bounds" and error.message.startswith("n=4097 ")
    body = ["assert m < 3", "for i in range(m):", f"    {send('n')}"]
    (finding,) = checked(tmp_path, body, "n: Scalar[i32, 1:9000], m: i32")[0].diagnostics
    assert finding.code == "out-of-bounds" and finding.arguments["n"] == 4097


def test_a_declared_value_needs_only_some_value_of_a_free_scalar(tmp_path):
    body = ["assert 0 < m < 9", send("n * m")]
    assert checked(tmp_path, body, "n: Scalar[i32, 512:4096:512], m: i32")[0].ok


def test_a_call_that_is_too_long_to_build_is_no_refusal(tmp_path):
    body = ["total = 1", "for i in range(n):", "    total = (total * 3) % 7", send("total")]
    verdict, _ = checked(tmp_path, body, "n: i32", [range(1, 2**30, 2**29)], budget=0.02)
    assert [doubt.code for doubt in verdict.undecided] == ["too-large"]
