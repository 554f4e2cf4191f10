"""`--safe-reuse`."""

import tempfile

import pytest

import codegen
from designs import free, loop, ops, start, wait
from harness import Compiled, diagnose, saved
from oracle import program as p
from oracle.evaluator import evaluate
from oracle.random_tasks import arguments, generate
from oracle.sampling import assert_reached, sample
from oracle.stream import Load, Poll, Push, decode
from pipelines import adder, transfer, whole
from rig import load
from test_moved_data import is_plain

N = ", %n: index"
SEND = transfer("t", "0MM2S0", 0, 0, 64) + start("t") + free("t")


def polls(text, *args, **options):
    return [op[5] for op in ops(Compiled(text, **options).words(*args)) if op[0] == 4]


def errors(text, folder, *args, **options):
    return {item.code for item in codegen.check(saved(text, folder), args, **options).diagnostics}


@pytest.mark.parametrize("bound", ["%n", "%c40"])
def test_freeing_without_waiting_needs_no_poll_but_the_guards(bound, tmp_path):
    text = whole("", "%c40 = arith.constant 40 : index\n" + loop(SEND, bound), N)
    assert errors(text, tmp_path, 40) == {"live-descriptor"}
    assert errors(text, tmp_path, 40, safe_reuse=True) == set()
    assert polls(text, 40, safe_reuse=True) == polls(text, 40) == [0x400000] * 36


@pytest.mark.parametrize("bound", ["%n", "%c6"])
@pytest.mark.parametrize(
    ("held", "mask"), [(15, 0x78003C), (14, 0x700000), (13, 0x600000), (12, 0x600000)]
)
def test_with_few_ids_it_polls_for_no_more_than_it_must(bound, held, mask, tmp_path):
    others = "".join(transfer(f"held{k}", "0S2MM0", 1, 0, 4) for k in range(held))
    text = whole("", f"%c6 = arith.constant 6 : index\n{others}" + loop(SEND, bound), N)
    assert polls(text, 6, safe_reuse=True)[0] == mask
    assert errors(text, tmp_path, 6, safe_reuse=True) == set()
    run = load(text, safe_reuse=True, backend="firmware", schedule="lazy").run(n=6)
    assert run.channels["0,0,MM2S0"].tasks >= 2


def test_check_finds_a_poll_that_would_deadlock(tmp_path):
    others = "".join(transfer(f"held{k}", "0S2MM1", 1, 0, 4) for k in range(14))
    out = transfer("c", "0S2MM0", 1, 0, 256, token=True) + start("c")
    a, b = (transfer(n, f"0MM2S{k}", 0, 0, 256) + start(n) + free(n) for k, n in enumerate("ab"))
    text = whole(adder(0, 16, 1), others + out + a + b + wait("c"))
    assert errors(text, tmp_path, safe_reuse=True) == {"deadlock"}


def check(rng, seen):
    program = generate(rng)
    text = program.text()
    if not all(map(is_plain, p.walk(program.body))) or any(
        d.severity == "error" for d in diagnose(text)
    ):
        return
    plain, safe = Compiled(text, "-O0"), Compiled(text, "-O0", safe_reuse=True)
    for args in (arguments(rng) for _ in range(3)):
        expected = evaluate(program, args)
        assert safe(*args).status == plain.call(*args).status
        if expected.failures or expected.starved:
            continue
        ours, theirs = (decode(built.words(*args)) for built in (safe, plain))
        assert _without_ids(ours) == _without_ids(theirs)
        with tempfile.TemporaryDirectory() as folder:
            before, after = (errors(text, folder, *args, safe_reuse=flag) for flag in (False, True))
        assert "live-descriptor" not in after
        seen["mended"] += "live-descriptor" in before


def _without_ids(events):
    kept = (event for event in events if not isinstance(event, Load | Poll))
    return [event._replace(ids=()) if isinstance(event, Push) else event for event in kept]


def test_random_programs_keep_their_effects_and_rewrite_no_live_descriptor():
    assert_reached(sample(check, 40), ["mended"])
