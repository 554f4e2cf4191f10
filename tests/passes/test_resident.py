"""What `--optimize` does with descriptors that repeat, controller ids and adjacent waits."""

import re

import pytest

import codegen
from tests.support.designs import (
    branch,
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
    start,
    stream,
    task,
    token_task,
    wait,
    writebd,
)
from tests.support.harness import diagnose, saved
from tests.support.rig import COUNT, failure, load, quietly

FAR = "offset = 1024 len = 32"
ITERATING = "offset = 0 len = 8 sizes = [4, 1, 1, 8] strides = [64, 0, 0, 1]"
OUT = "%shim, S2MM, 0"
CONTROL = 0x1D210


def write(address):
    return f"aiex.npu.write32 {{address = {address} : ui32, value = 0 : ui32}}\n"


def once(name, *args, **options):
    """A transfer that is awaited. The write to a lock after it keeps it from being folded."""
    whole = token_task(name, *args, **options) + start(name) + wait(name) + free(name)
    return whole + write(0x14000)


def optimised(body, n=3, flag=1, x=64, extra="", device="npu2", **options):
    found = ops(
        stream(design(body, extra=extra, device=device), n, flag, x, 0, optimize=True, **options)
    )
    return [op for op in found if len(op) > 1 and op[2] != 0x14000]


def test_a_descriptor_that_comes_again_is_only_pushed():
    found = optimised(once("a") + once("b", FAR) + once("c") + once("d", FAR))
    assert outline(found) == "BAMWT" + "BAWT" + "WT" + "WT"
    assert [op[4] & 15 for op in found if op[0] == 0] == [0, 1, 0, 1]


@pytest.mark.parametrize("repeat, writes", [(3, 1), (7, 1), (1, 2)])
def test_an_iteration_count_must_come_round(repeat, writes):
    body = "".join(once(name, ITERATING, repeat_count=repeat) for name in "ab")
    for options in {}, {"safe_reuse": False}:
        assert len(ids(optimised(body, **options))) == writes


@pytest.mark.parametrize("less, writes", [("%one", 1), ("%zero", 3)])
def test_a_run_time_iteration_count_too(less, writes):
    body = f"%runs = arith.extsi %x : i32 to i64 %again = arith.subi %x, {less} : i32\n"
    bd = ITERATING.replace("[4,", "[%runs,")
    body += once("a", bd, "%shim, MM2S, 0) repeat %again : i32")
    assert len(ids(optimised(loop(body), x=4))) == writes


def test_a_loop_that_does_not_run_writes_and_checks_nothing():
    body = loop(once("a", "offset = 0 len = %x"))
    assert outline(optimised(body)) == "BAM" + "WT" * 3
    assert optimised(body, n=0, x=0) == []
    failure("length-range", optimised, body, x=0)


def test_a_pipelined_loop_shares_the_task_that_it_carries():
    step = token_task("next") + start("next") + wait("old") + free("old") + write(0x14000)
    body = token_task("a") + start("a") + loop(step + give("next"), carry="last old a")
    assert outline(optimised(body + wait("last") + free("last"))) == "BAMW" + "WT" * 3 + "T"


def test_only_what_every_path_has_written_counts():
    after = branch(once("a")) + once("b")
    assert outline(optimised(after, flag=0)) == "BAMWT"
    inside = once("a") + branch(once("b"), once("c", FAR)) + once("d")
    assert outline(optimised(inside, flag=1)) == "BAMWT" + "WT" * 2
    assert outline(optimised(inside, flag=0)) == "BAMWT" + "BAWT" + "WT"


def test_memcpys_leave_their_ids_to_share_and_need_no_poll():
    found = optimised("".join(memcpy(id=0) + write(0x14000) for _ in range(3)))
    assert outline(found) == "BAWWW"


def test_a_poll_that_orders_data_stays():
    """Both transfers pin one id, so the second waits until the first has written its input."""
    pinned = "offset = 0 len = 64) {bd_id = 0 : i32"
    pair = task("a", pinned, OUT) + start("a") + free("a") + task("b", pinned) + start("b")
    pair += free("b")
    body = pair + re.sub(r"%([ab])\b", r"%\1\1", pair)
    assert outline(optimised(body)).count("P") == 3


def test_residents_give_way_before_a_task_would_wait_for_an_id():
    rounds = [
        task(f"t{r}_{k}", f"offset = {64 * k * k % 4001} len = {8 + k}") + start(f"t{r}_{k}")
        + free(f"t{r}_{k}") + write(0x14000)
        for r in range(2)
        for k in range(24)
    ]  # fmt: skip
    found = optimised("".join(rounds))
    assert 24 < len(ids(found)) <= 40
    assert {op[5] for op in found if op[0] == 4} == {0x400000}
    assert outline(found).count("P") == 48 - 4


COMPUTED = "aiex.npu.write32(%x, %zero) : i32, i32\n"


@pytest.mark.parametrize(
    "between, again",
    [
        (write(CONTROL), "M"),
        (write(CONTROL + 8), ""),
        (write(0x1D000), "BA"),
        (write(0xFFF28), "BAM"),
        (write(1 << 25 | 0xFFF28), ""),
        (COMPUTED, "BAM"),
        ("aiex.npu.preempt {level = 1 : ui8}\n", "BAM"),
    ],
)
def test_what_may_change_a_register_is_followed_by_its_write(between, again):
    for body in once("a") + between + once("b"), loop(once("a") + between):
        found = outline(optimised(body, n=2))
        assert ("M" in again) == (found.count("M") == 2)
        assert "B" not in again or found.count("BA") == 2


def test_nothing_is_taken_for_known_where_control_packets_flow():
    flow = """aie.packet_flow(1) { aie.packet_source<%shim, DMA : 1>
        aie.packet_dest<%shim, TileControl : 0> }"""
    assert outline(optimised(once("a") + once("b"), extra=flow)) == "BAMWT" * 2


def test_a_raw_descriptor_and_its_patch_go_together():
    def raw(offset):
        patch = f"{{addr = {0x1D004} : ui32, arg_idx = 0 : i32, arg_plus = {offset} : i32}}"
        return writebd(buffer_length=8, valid_bd=1) + f"aiex.npu.address_patch {patch}\n"

    assert outline(optimised(raw(0) + raw(0) + raw(4), loader="elf")) == "BABA"


def columns(*which):
    tiles = "".join(f"%s{k} = aie.tile({k}, 0)\n" for k in which if k > 1)
    names = {k: ["%shim", "%shim1"][k] if k < 2 else f"%s{k}" for k in which}
    starts = (token_task(f"t{k}", on=f"{names[k]}, MM2S, 0") + start(f"t{k}") for k in which)
    return "".join(starts), tiles


def test_waits_for_adjacent_columns_become_one():
    starts, tiles = columns(0, 1, 2, 4)
    found = optimised(starts + wait("t2", "t4", "t0", "t1"), extra=tiles)
    assert [(op[2] >> 16, op[3] >> 16 & 255) for op in found if op[0] == 0x80] == [(0, 3), (4, 1)]
    parted = starts + wait("t0") + write(0x14010) + wait("t1")
    assert outline(optimised(parted, extra=tiles)).endswith("TWT")


@pytest.mark.model
@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_a_joined_wait_that_hangs_is_shown_at_its_own_line(backend):
    body = token_task("a", on=OUT) + token_task("b", on="%shim1, S2MM, 0") + start("a", "b")
    text = design(body + wait("a") + here(wait("b")), "%host: memref<4096xi32>")
    model = load(text, optimize=True, backend=backend)
    model.source("0,0,S2MM0", COUNT[:64])
    model.source("1,0,S2MM0", COUNT[:63])
    with pytest.raises(codegen.CodegenError) as error:
        quietly(model.run, COUNT.copy())
    assert error.value.diagnostics[0].line == marked(text)


@pytest.mark.model
def test_an_optimised_loop_is_proved_for_all_arguments(tmp_path):
    starts, _ = columns(0, 1)
    body = """%most = arith.constant 5000 : index %fits = arith.cmpi ule, %n, %most : index
        cf.assert %fits, "too many trips"\n"""
    body += loop(starts + wait("t0", "t1") + free("t0", "t1"))
    source = saved(design(body, "%host: memref<4096xi32>, %n: index"), tmp_path)
    assert codegen.check(source, optimize=True).ok


@pytest.mark.model
def test_explain_names_the_task_of_each_joined_wait(tmp_path):
    starts, _ = columns(0, 1)
    source = saved(design(starts + wait("t0", "t1"), "%host: memref<4096xi32>"), tmp_path)
    text = codegen.explain(source, op=8, optimize=True)
    assert re.findall(r"token 1 of .*?\((\d), 0\)", text) == ["0", "1"]


def test_a_lowered_file_sets_a_controller_id_once_too():
    def setting(id):
        fields = f"address = {CONTROL} : ui32, mask = 3840 : ui32, value = {id << 8} : ui32"
        return f"aiex.npu.maskwrite32 {{{fields}}}\n" + write(CONTROL + 4)

    body = setting(15) + setting(15) + loop(setting(15)) + setting(3) + setting(15)
    assert outline(optimised(body, n=2, queue_guard=False)) == "MW" + "W" * 3 + "MW" * 2


AWAITED = token_task("a") + start("a") + wait("a")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (loop(AWAITED), "pool-exhausted"),
        (AWAITED + branch(free("a")) + free("a") + once("b"), "double-free"),
        (AWAITED + loop(token_task("b") + start("b") + wait("b") + free("b", "a")), "double-free"),
    ],
    ids=["never freed", "freed again after a branch", "freed in each trip"],
)
def test_a_pool_keeps_its_statuses(body, code):
    for optimize in False, True:
        failure(code, stream, design(body), 20, 1, 0, 0, optimize=optimize)


def test_what_leaves_a_long_inner_loop_stays_in_the_outer_one_that_it_depends_on():
    offset = "%k = arith.index_cast %i : index to i32 %at = arith.muli %k, %k : i32\n"
    inner = loop(offset + once("t", "offset = %at len = 4"), "%many").replace("for %i", "for %j")
    body = "%many = arith.constant 3000000 : index\n"
    body += loop(once("o", "offset = %x len = 4", OUT) + inner)
    assert not diagnose(design(body), optimize=True)
