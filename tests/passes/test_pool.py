"""Descriptor ids that are drawn at run time, in mlir-aie's order: without safe reuse."""

import pytest

from tests.support.designs import (
    HOST,
    branch,
    descriptors,
    design,
    free,
    give,
    here,
    ids,
    loop,
    marked,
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
from tests.support.rig import COUNT, load

L2 = "%l2 : memref<8192xi32>"
KEEP = branch("aiex.npu.write32(%one, %one) : i32, i32\n")
"""Control flow that stays, so that the sequence uses pools."""


def called(body, n=0, flag=0, x=0, **options):
    return ops(Compiled(design(body, **options), safe_reuse=False).words(n, flag, x, 0))


def test_ping_pong_alternates_between_two_ids():
    body = (
        task("a") + start("a") + loop(task("b") + start("b") + free("p") + give("b"), carry="r p a")
    )
    built = Compiled(design(body + free("r") + task("z")), safe_reuse=False)
    assert ids(ops(built.words(5, 0, 0, 0))) == [0, 1, 0, 1, 0, 1, 1]
    assert ids(ops(built.words(0, 0, 0, 0))) == [0, 0]


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_chains_that_are_carried_round_a_loop_send_every_block(schedule):
    block = "%at = arith.index_cast %i : index to i32\n"
    block += token_task("b", "offset = %at len = 2", bds=3) + start("b")
    body = token_task("a", "offset = 99 len = 1", bds=3) + start("a")
    body += loop(block + wait("p") + free("p") + give("b"), carry="r p a") + wait("r")
    model = load(design(body), schedule=schedule)
    sink = model.sink("in", rate=0.01)
    assert model.run(COUNT, 20, 0, 0, 0).peak_descriptors[0, 0] <= 6
    assert sink.data().tolist() == [99] * 3 + [i + k for i in range(20) for k in (0, 1) * 3]


def test_a_chain_pops_in_order_and_comes_back_reversed():
    found = called(task("a", bds=3) + start("a") + free("a") + task("b", bds=3) + start("b") + KEEP)
    assert ids(found) == [0, 1, 2, 2, 1, 0]
    links = [(words[7] >> 26 & 1, words[7] >> 27 & 15) for _, words in descriptors(found)]
    assert links == [(1, 1), (1, 2), (0, 0), (1, 1), (1, 0), (0, 0)]
    assert pushes(found) == [0, 2]


def test_pools_belong_to_a_tile_and_a_partition():
    channels = ["%mem, MM2S, 0", "%mem, S2MM, 2", "%mem, MM2S, 1", "%mem, S2MM, 5"]
    body = "".join(task(f"m{k}", on=on, buffer=L2) for k, on in enumerate(channels))
    body += task("a") + task("b", on="%shim, S2MM, 1") + task("c", on="%shim1, MM2S, 0")
    found = called(body + start("m3") + KEEP)
    assert ids(found) == [0, 1, 24, 25, 0, 1, 0]
    assert pushes(found) == [25]


def test_an_await_returns_no_ids_and_an_empty_pool_names_the_configure():
    text = design(loop(here(token_task("a")) + start("a") + wait("a")))
    built = Compiled(text)
    assert ids(ops(built.words(16, 0, 0, 0))) == list(range(16))
    result = built(17, 0, 0, 0)
    assert (result.status, result.line) == ("NPU_ERR_POOL_EXHAUSTED", marked(text))
    assert result.check == "%a: no descriptor is free on tile (0, 0), ids 0 to 15"


def test_a_balanced_loop_needs_no_test_for_an_empty_pool():
    assert "is_empty" not in Compiled(design(loop(task("a", bds=16) + free("a")))).c
    built = Compiled(design(task("z") + loop(task("a", bds=16) + free("a"))))
    assert [built(n, 0, 0, 0).status for n in (0, 1)] == ["NPU_OK", "NPU_ERR_POOL_EXHAUSTED"]


def test_ids_of_static_programs_memcpys_and_raw_descriptors_are_withheld():
    static = """%far = aie.external_buffer : memref<4xi32>
        aie.shim_dma(%shim) {
          aie.dma_start(S2MM, 1, ^first, ^end)
        ^first: aie.dma_bd(%far : memref<4xi32>) aie.next_bd ^second
        ^second: aie.dma_bd(%far : memref<4xi32>) {bd_id = 0 : i32} aie.next_bd ^first
        ^end: aie.end
        }"""
    body = task("a", bds=3) + branch(memcpy(id=3) + writebd(bd_id=5))
    assert ids(called(body, extra=static)) == [2, 4, 6]


def test_a_carried_task_brings_its_own_token_and_repeat():
    body = branch(token_task("a", repeat_count=3) + give("a"), task("b") + give("b"), "r")
    text = design(body + start("r") + branch(wait("r")) + loop(here(wait("r"))))
    built = Compiled(text)
    with_token, without = (ops(built.words(0, flag, 0, 0)) for flag in (1, 0))
    assert (outline(with_token), pushes(with_token)) == ("BAMWT", [0x80030000])
    assert (outline(without), pushes(without)) == ("BAW", [0])
    result = built(1, 0, 0, 0)
    assert (result.status, result.line) == ("NPU_ERR_AWAIT_WITHOUT_TOKEN", marked(text))


def test_a_select_of_two_tasks_is_a_task():
    body = task("a") + task("b") + "%r = arith.select %flag, %a, %b : index\n"
    built = Compiled(design(body + start("r") + free("r") + task("z")), safe_reuse=False)
    for flag, chosen in ((1, 0), (0, 1)):
        found = ops(built.words(0, flag, 0, 0))
        assert (pushes(found), ids(found)[-1]) == ([chosen], chosen)


def test_a_second_free_is_caught_after_the_id_has_gone_to_another_task():
    text = design(task("a") + branch(free("a")) + task("b") + here(free("a")))
    built = Compiled(text)
    assert built(0, 0, 0, 0).status == "NPU_OK"
    result = built(0, 1, 0, 0)
    assert (result.status, result.line, result.value) == ("NPU_ERR_DOUBLE_FREE", marked(text), 0)


def test_a_free_in_a_loop_fails_in_the_second_iteration():
    built = Compiled(design(task("a") + loop(free("a"))))
    assert [built(n, 0, 0, 0).status for n in (0, 1, 2)] == ["NPU_OK"] * 2 + ["NPU_ERR_DOUBLE_FREE"]


def test_a_rewritten_descriptor_keeps_nothing_of_the_one_before():
    strided = task("a", "len = 64 sizes = [8, 8] strides = [16, 2]")
    (_, first), (_, second) = descriptors(called(strided + free("a") + task("b") + KEEP))
    assert first[3] == 8 << 20 | 1
    assert second == [64, 0, 0, 0, 0xC0000000, 0x02000000, 0, 0x02000000]


POP = "%id = aiex.dma_bd_pool_pop(0, 0) : i32\n"


def give_back(name, where="(0, 0)"):
    return f"aiex.dma_bd_pool_push{where} bd_id %{name} : i32\n"


def test_hand_written_pops_share_the_pool_with_configures():
    by_hand = task("a", on="%shim, MM2S, 0) bd_id %id : i32")
    found = called(task("z") + POP + by_hand + start("a") + give_back("id") + task("b"))
    assert (ids(found), pushes(found)) == ([0, 1, 1], [1])


def test_a_hand_written_pop_can_name_a_partition_and_feed_one_descriptor():
    where = "(1, 1) partition [24, 48)"
    body = f"""%id = aiex.dma_bd_pool_pop{where} : i32
        %t = aiex.dma_configure_task(%mem, MM2S, 3) {{
          aie.dma_bd({L2} len = 8) bd_id_val %id : i32
          aie.end
        }}
    """
    assert pushes(called(loop(body + start("t") + give_back("id", where)), n=2)) == [24, 24]


@pytest.mark.parametrize(
    ("x", "status"),
    [(0, "NPU_OK"), (1, "NPU_ERR_DOUBLE_FREE"), (16, "NPU_ERR_ID_RANGE"), (-1, "NPU_ERR_ID_RANGE")],
)
def test_a_hand_written_push_must_give_back_an_id_that_is_out(x, status):
    assert Compiled(design(POP + give_back("x")))(0, 0, x, 0).status == status


def test_a_task_with_a_computed_id_can_be_carried():
    given = "%shim, MM2S, 0) bd_id %x : i32"
    body = branch(task("a", on=given) + give("a"), task("b", on=given) + give("b"), "r")
    assert pushes(called(body + start("r"), x=9)) == [9]


def test_each_sequence_is_judged_alone():
    pinned = task("a", "len = 64) {bd_id = 7 : i32") + start("a")
    other = f"aie.runtime_sequence @straight({HOST}) {{\n{pinned}}}"
    built = Compiled(design(KEEP, extra=other), sequence="straight")
    assert pushes(ops(built.words())) == [7]
