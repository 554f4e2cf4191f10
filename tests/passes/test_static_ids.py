"""Descriptor ids that are chosen at compile time, and constant loops."""

import pytest

from tests.support.designs import (
    HOST,
    constant,
    design,
    free,
    give,
    ids,
    loop,
    memcpy,
    ops,
    outline,
    pushes,
    start,
    task,
    token_task,
    wait,
    writebd,
)
from tests.support.harness import Compiled

WAIT_IN = "aiex.npu.dma_wait {symbol = @in}\n"
TOKEN = ", issue_token = true"


def raw_push(id, token="true"):
    return f"aiex.npu.push_queue(0, 0, MM2S : 0) bd_id %{id} repeat %zero {{issue_token = {token}}} : i32, i32\n"  # noqa: E501


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (task("a") + task("b") + task("c") + free("c", "a") + task("d", bds=2), [0, 1, 2, 0, 2]),
        (token_task("a") + start("a") + wait("a") + task("b"), [0, 0]),
        (token_task("a") + start("a") + wait("a") + task("b") + free("a") + task("c"), [0, 0, 1]),
        (task("a", "len = 64) {bd_id = 0 : i32") + task("b"), [0, 1]),
        # The wait takes a's token, so b is not proven finished until the next one.
        (
            token_task("a") + token_task("b") + start("a", "b") + wait("b") + task("c") + WAIT_IN
            + task("d"),
            [0, 1, 2, 1],
        ),
        (token_task("a") + start("a") + wait("a") + task("b") + start("a"), [0, 1]),
        (memcpy(more=TOKEN) + task("a") + WAIT_IN + task("b"), [0, 1, 0]),
        (token_task("a") + start("a") + memcpy() + wait("a"), [1, 0]),
        (token_task("a") + start("a") + wait("a") + memcpy(), [0, 0]),
        (
            writebd(use_next_bd=1, next_bd=1) + writebd(bd_id=1) + raw_push("zero") + task("a")
            + WAIT_IN + task("b"),
            [0, 1, 2, 0],
        ),
        (task("a", on="%mem, MM2S, 1", buffer="%l2 : memref<8192xi32>"), [24]),
    ],
    ids=[
        "lowest free", "await releases", "late free", "pin", "unproven", "started again",
        "live memcpy", "memcpy to come", "memcpy after", "raw chain", "odd channel",
    ],
)  # fmt: skip
def test_ids(body, wanted):
    assert ids(constant(body)) == wanted


def test_static_programs_keep_their_ids():
    static = """aie.mem(%core) {
        %0 = aie.dma(S2MM, 0) [{ aie.dma_bd(%l1 : memref<1024xi32>) },
                               { aie.dma_bd(%l1 : memref<1024xi32>) {bd_id = 2 : i32} }]
        aie.end
    }"""
    body = task("a", on="%core, MM2S, 0", buffer="%l1 : memref<1024xi32>", bds=2)
    assert ids(constant(body, static)) == [1, 3]


def counted(trips, body, carry=""):
    return f"%end = arith.constant {trips} : index\n" + loop(body, "%end", carry)


def test_constant_loops_unroll_even_if_one_bounds_the_next():
    inner = f"scf.for %j = %c0 to %i step %c1 {{\n{token_task('a') + start('a') + wait('a')}}}\n"
    assert outline(constant(counted(8, inner))) == "BAMWT" * 28


def test_a_long_constant_loop_stays_a_loop_and_its_awaits_still_release():
    bd = "offset = %at len = 4"
    body = "%k = arith.index_cast %i : index to i32\n%at = arith.addi %k, %k : i32\n"
    built = Compiled(
        design(counted(30_000, body + token_task("a", bd) + start("a") + wait("a")), HOST),
        loose_types=True,
    )
    assert "for (" in built.c
    assert len(built.c) < 4000
    assert "#define seq_BUFFER_0_BYTES 240008U" in built.header
    found = ops(built.words())
    assert outline(found) == "BAMWT" * 30_000
    assert [op[10] for op in found if op[0] == 0x81] == list(range(0, 240_000, 8))


def test_a_long_ping_pong_without_frees_stays_a_loop():
    body = counted(10**6, token_task("b") + start("b") + wait("p") + give("b"), "r p a")
    built = Compiled(design(token_task("a") + start("a") + body + wait("r"), HOST))
    assert len(built.c) < 5000
    assert built.call().length == 4 + 41 * (10**6 + 1)


def test_a_long_loop_that_pools_cannot_serve_is_unrolled(monkeypatch):
    monkeypatch.setattr("codegen.passes.sequence.fold.UNROLL_OPS", 50)
    # The await of b takes a's token, and a raw wait takes b's.
    body = token_task("a") + token_task("b") + start("a", "b") + wait("b") + WAIT_IN + free("a")
    assert pushes(constant(counted(40, body))) == [0x80000000, 0x80000001] * 40
