"""Ids and polls that follow a fixed pattern are decided at compile time, with the same stream."""

import tempfile
from unittest.mock import patch

import pytest

from codegen.diag import CodegenError, Report
from codegen.driver.inputs import read_file
from codegen.driver.options import Options
from codegen.driver.pipeline import compile_entries
from codegen.ir import control as c
from codegen.ir.ops import kinds_in
from codegen.ir.verify import verify
from codegen.passes.control.rotate import rotate
from codegen.passes.sequence.safe_reuse import _Protection
from codegen.txn.build import build_stream
from tests.oracle.random_tasks import arguments, generate
from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import (
    branch,
    design,
    free,
    give,
    ids,
    loop,
    memcpy,
    ops,
    start,
    task,
    token_task,
    wait,
)
from tests.support.harness import Compiled, saved

BOOKKEEPING = ("npu_pool", "npu_queue", "npu_poll_")


def send(name, on="%shim, MM2S, 0", **options):
    return task(name, on=on, **options) + start(name) + free(name)


def held(count):
    return "".join(task(f"held{k}") for k in range(count))


def is_decided(built):
    return not any(name in built.c for name in BOOKKEEPING)


PINGPONG = (
    token_task("a")
    + start("a")
    + loop(token_task("b") + start("b") + wait("b") + free("p") + give("b"), carry="r p a")
    + wait("r")
    + free("r")
)
NESTED = loop(send("a") + loop(send("b", "%shim, MM2S, 1")).replace("%i ", "%j "))
CHAIN = task("m", on="%mem, MM2S, 1", buffer="%l2 : memref<8192xi32>", bds=2)


@pytest.mark.parametrize(
    "body",
    [
        PINGPONG,
        loop(send("a")) + send("z"),
        loop(memcpy() + memcpy(to="out", id=1) + "aiex.npu.dma_wait {symbol = @out}\n"),
        loop(send("a", issue_token=True)) + token_task("z") + start("z") + wait("z") + send("w"),
        held(14) + loop(send("a")),
        held(13) + NESTED,
        loop(branch(send("a"), send("b") + send("c"))),
        loop(CHAIN + start("m") + free("m")),
    ],
    ids=[
        "carried",
        "freed early",
        "memcpys",
        "spare tokens",
        "few ids",
        "nested",
        "branch",
        "memtile chain",
    ],
)
def test_the_c_keeps_no_books_and_gives_the_stream_of_the_pool(body):
    built = Compiled(design(body))  # It compares each call with the interpreter's pool.
    assert is_decided(built)
    for n in (0, 1, 2, 7, 23):
        for flag in (0, 1):
            built.words(n, flag, 0, 0)


def test_two_tasks_in_flight_take_turns():
    assert ids(ops(Compiled(design(PINGPONG)).words(4, 0, 0, 0))) == [0, 1, 0, 1, 0]


def test_tiles_that_do_the_same_share_their_tables():
    built = Compiled(design(loop(send("a") + send("b", "%shim1, MM2S, 0"))))
    assert is_decided(built) and built.c.count("_by_phase[] =") == 1


def test_ids_before_the_first_branch_are_constants():
    built = Compiled(design("".join(send(f"t{k}") for k in range(9)) + branch(send("z"))))
    assert is_decided(built) and "phase" not in built.c


def test_a_pool_that_may_run_dry_stays_while_another_goes():
    built = Compiled(design(loop(task("a") + send("b", "%shim1, MM2S, 0"))))
    assert "pool_0_0" in built.c and "pool_1_0" not in built.c
    statuses = [built(n, 0, 0, 0).status for n in (16, 17)]
    assert statuses == ["NPU_OK", "NPU_ERR_POOL_EXHAUSTED"]


def test_the_c_ends_at_a_pop_that_always_fails():
    built = Compiled(design(held(17) + loop(send("a"))))
    assert built(1, 0, 0, 0).status == "NPU_ERR_POOL_EXHAUSTED" and "%a" not in built.c


def test_a_pool_with_too_many_states_stays():
    body = "".join(branch(send(f"t{k}", f"%shim, MM2S, {k}")) for k in range(2))
    built = Compiled(design(loop(body)))
    assert "npu_pool_pop" in built.c
    assert len(ids(ops(built.words(9, 1, 0, 0)))) == 18


def outcome(program, args):
    try:
        return build_stream(program, args, "xclbin", Report()).words
    except CodegenError as error:
        return [(item.code, item.line, item.message) for item in error.diagnostics]


def compiled(text, options):
    with tempfile.TemporaryDirectory() as folder:
        module = read_file(saved(text, folder), Report())
        return compile_entries(module, module.entries, options, Report())[0]


def check(rng, seen):
    text = generate(rng, careless=rng.random() < 0.1).text()
    options = Options(safe_reuse=rng.random() < 0.8, queue_guard=rng.random() < 0.9)
    try:
        rotated = rotate(compiled(text, options))
    except CodegenError:
        return
    with patch.object(_Protection, "_roomy_pools", return_value=set()):
        plain = compiled(text, options)  # It asks before every reuse whether a poll is needed.
    assert verify(rotated, kinds_in(c.Statement)) is None
    for args in (arguments(rng) for _ in range(4)):
        assert outcome(rotated, args) == outcome(plain, args)
    before, after = (set(map(type, c.walk(program.body))) for program in (plain, rotated))
    seen.update(f"no {kind.__name__}" for kind in before - after)
    seen.update(kind.__name__ for kind in after)


def test_random_programs_give_the_very_same_stream_or_failure():
    wanted = ["no Pop", "no ReclaimMask", "no UpdateQueue", "Lookup", "Pop"]
    assert_reached(sample(check, 60), wanted)
