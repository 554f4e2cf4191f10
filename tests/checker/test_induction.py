"""The induction must prove what is safe, and nothing that a run of some arguments shows wrong."""

import itertools
import random
import re
import tempfile
from functools import partial

import numpy as np
import pytest

import codegen
from codegen.checker import proofs
from codegen.diag import Report
from codegen.driver.options import Options, Selection
from codegen.ir import expr as x
from codegen.prover.budget import USUAL_WORK, Budget
from codegen.prover.induction.patterns import Dimension, Pattern, are_apart
from codegen.prover.induction.proof import Proof
from codegen.prover.induction.values import Unproved, evaluate
from codegen.sim.simulator import open_design
from tests.oracle.sampling import assert_reached, sample
from tests.support import looping
from tests.support.harness import ROOT

pytestmark = pytest.mark.model


def prove(path, box=None, work=USUAL_WORK, **options):
    sim = open_design(path, Selection(), Options(**options), Report())
    program = sim.programs.program(None, Report())
    return proofs.prove_safe(sim, program, Budget(work), box or program.declared)


def script(folder, text):
    path = f"{folder}/design.py"
    with open(path, "w") as file:
        file.write(text)
    return path


def changed(folder, example, old, new):
    text = (ROOT / "examples" / example).read_text()
    assert old in text
    return script(folder, text.replace(old, new))


def compare_with_enumeration(family, rng, seen):
    is_flawed = rng.random() < 0.8
    with tempfile.TemporaryDirectory() as folder:
        path = script(folder, family(rng, 6, is_flawed))
        proof = prove(path)
        assert proof.holds or is_flawed, proof.obstacle
        seen[proof.obstacle] += 1
        if proof.holds and proof.taken == 18:
            assert codegen.check(path).ok


@pytest.mark.parametrize(
    ("family", "obstacles"),
    [
        (looping.bare_sequence, ["the sequence may hang", "two transfers may race in host memory"]),
        (looping.whole_design, ["the sequence may hang", "two accesses may race"]),
    ],
)
def test_what_is_proved_is_safe_in_every_run(family, obstacles, monkeypatch):
    monkeypatch.setattr("codegen.checker.check.prove_safe", lambda *_: Proof("it is off"))
    assert_reached(sample(partial(compare_with_enumeration, family), 20), [None, *obstacles])


@pytest.mark.parametrize("condition", ["n == 40001", "n % 9973 == 77"])
def test_a_fault_at_a_rare_value_gets_a_class_of_its_own(condition, tmp_path):
    extra = f"    if {condition}:\n        source.start(data[:4], token=True).free()\n    for i"
    proof = prove(changed(tmp_path, "pingpong.py", "    for i", extra))
    assert not proof.holds
    assert any(eval(condition, {"n": n}) for (n,) in proof.samples)


def test_a_fault_in_one_late_trip_is_not_proved(tmp_path):
    extra = "        if i == 900:\n            previous.wait()\n        previous.free()"
    path = changed(tmp_path, "pingpong.py", "        previous.free()", extra)
    assert prove(path, [range(1, 901)]).holds
    assert not prove(path, [range(1, 902)]).holds


@pytest.mark.parametrize(
    ("example", "old", "new"),
    [
        ("gemm_sequence.py", "c[band, own]", "c[band, own.start * (N != 3328) :][:strips]"),
        ("decode.py", "(length + BLOCK - 1) // BLOCK", "min(length // BLOCK + 1, 32)"),
        ("decode.py", "    go.set(1)", "    go.set(1 + (length == 1999))"),
        ("transpose.py", "send.start(band)", "send.start(band, times=1 + (rows == 992))"),
        ("memtile_chain.py", "    fill =", "    empty.set(2)\n    fill ="),
        ("memtile_chain.py", "init=2", "init=3"),
    ],
)  # fmt: skip
def test_a_broken_example_is_not_proved(example, old, new, tmp_path):
    assert prove(ROOT / "examples" / example).holds
    assert not prove(changed(tmp_path, example, old, new)).holds


TWO_CORES = """
shim, core, other = design.shim(0), design.tile(0, 2), design.tile(0, 3)
feed, out = design.fifo("a", i32, 16, shim, core), design.fifo("c", i32, 16, other, shim)
room, ready = core.lock("room", 8, init=2), core.lock("ready", 9)
go, idle = core.lock("go", 10), core.lock("idle", 11)

@design.worker(core)
def first():
    while True:
        feed.acquire()
        feed.release()
        room.acquire()
        ready.release()

@design.worker(other)
def second():
    while True:
        ready.acquire()
        room.release()
        c = out.acquire()
        for j in range(16):
            c[j] = 1
        out.release()

@design.worker(design.tile(1, 2))
def third():
    go.acquire()

@design.sequence
def run(x: Buffer[i32, 1 << 16], y: Buffer[i32, 1 << 16], n: Scalar[i32, 1:300]):
    idle.set(0)
    with scope():
        out.start(y[: 16 * n])
        feed.start(x[: 16 * n], token=False)
"""


@pytest.mark.parametrize(
    ("old", "new", "obstacle"),
    [
        ("", "", None),
        ("room.(acquire|release)..", "pass", "a lock may leave its range"),
        ("idle.set", "go.set(1); go.set", "a lock is set while it may still be taken"),
        (
            r"idle.set\(0\)",
            "for k in range(n): core.write(0x1F0B0 - 16 * (k == 5), 0)",
            "the sequence computes the address of a lock",
        ),
    ],
)
def test_a_lock_must_be_right_in_the_timings_that_are_not_run(old, new, obstacle, tmp_path):
    text = looping.HEAD + re.sub(old, new, TWO_CORES)
    assert prove(script(tmp_path, text)).obstacle == obstacle


def test_only_the_cores_order_a_freed_input():
    shapes = [range(256, 513, 256), range(64, 65), range(256, 257)]
    assert not prove(ROOT / "examples/gemm_sequence.py", shapes, safe_reuse=False).holds
    assert prove(ROOT / "examples/gemm.py", shapes, safe_reuse=False).holds


def test_refused_sets_are_counted_and_sampled():
    proof = prove(ROOT / "examples/attention_cache.py", [range(1000, 1025), range(1, 31)])
    assert (proof.holds, proof.taken) == (True, sum(range(25)))
    assert (1000, 25) in proof.samples


def test_a_declared_value_that_the_c_refuses_is_a_fault(tmp_path):
    times = "1 + 300_000 * (n * 7919 % 65521 == 5)"
    extra = f"    source.start(data[:4], times={times}, token=False).free()\n"
    verdict = codegen.check(changed(tmp_path, "pingpong.py", "    for i", f"{extra}    for i"))
    assert [found.arguments["n"] * 7919 % 65521 for found in verdict.diagnostics] == [5]


def test_the_limits_leave_it_unproved(tmp_path):
    path = ROOT / "examples/attention_cache.py"
    assert "budget" in prove(path, work=1000).obstacle
    longer = changed(tmp_path, "pingpong.py", "1:65536", "1:")
    assert "too long" in prove(longer, [range(1, 1 << 30, 1 << 29)]).obstacle
    assert "sets" in prove(path, [range(-(1 << 63), 1 << 63), range(1, 2)]).obstacle


def test_one_long_set_is_proved_among_smaller_ones(tmp_path, monkeypatch):
    path = script(tmp_path, looping.whole_design(random.Random(0), 1300, is_flawed=False))
    verdict = codegen.check(path, [1300, 3], budget=0.002)
    assert verdict.ok and "n=1300,k=3, by induction" in str(verdict)
    monkeypatch.setattr("codegen.checker.check.prove_safe", lambda *_: Proof("it is off"))
    assert codegen.check(path, [1300, 3], budget=0.002).verdict == "undecided"


@pytest.mark.parametrize(("flawed", "verdict"), [(1000, "fault"), (1, "safe")])
def test_only_the_long_set_itself_decides(flawed, verdict, tmp_path):
    extra = f"    if n == {flawed}:\n        source.start(data[:4], token=True).free()\n    for i"
    path = changed(tmp_path, "pingpong.py", "    for i", extra)
    assert codegen.check(path, [1000], budget=0.004).verdict == verdict


def words_of(pattern):
    axes = (range(0, size * step, step) for size, step in pattern.dimensions)
    return {pattern.start + sum(offsets) for offsets in itertools.product(*axes)}


def compare_patterns(rng, seen):
    def pattern():
        steps = 1, rng.choice([4, 12]), rng.choice([7, 12, 24])
        return Pattern(rng.randrange(40), tuple(Dimension(rng.randint(1, 3), k) for k in steps))

    first, second = pattern(), pattern()
    if are_apart(first, second):
        assert not words_of(first) & words_of(second)
        seen["interleaved"] += first.start < second.start < max(words_of(first))


def test_patterns_that_are_apart_share_no_word():
    assert_reached(sample(compare_patterns, 1000), ["interleaved"])


def compare_values(rng, seen):
    op = rng.choice(sorted(set(x.MEANING) - {"!", "known", "?", "mul_high"}))
    a, b = x.Var("a", -(1 << 63), x.INT64_MAX), x.Var("b", -(1 << 63), x.INT64_MAX)
    firsts = [rng.choice([-1, 1]) * rng.getrandbits(rng.choice([3, 31, 40])) for _ in range(6)]
    seconds = [rng.choice([-7, -1, 1, 3, 1 << 31]) for _ in firsts]
    if op in ("<<", ">>", "signed", "unsigned"):
        b = rng.choice([8, 16, 32])
    elif op in ("&&", "||"):
        firsts, seconds = [n & 1 for n in firsts], [int(n > 0) for n in seconds]
    node = x.Node(op, (a, b), -(1 << 127), 1 << 127, 1)
    try:
        found = evaluate(node, {a: np.array(firsts), b: np.array(seconds)})
    except Unproved:
        seen["too large"] += 1
    else:
        pairs = zip(firsts, seconds, strict=True)
        assert list(found) == [x.evaluate(node, {a: m, b: n}) for m, n in pairs]
        seen[op] += 1


def test_columns_compute_as_single_values_do():
    assert_reached(sample(compare_values, 600), ["too large", "*", "/", "%", "signed", "<<"])
