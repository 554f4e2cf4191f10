"""Designs with one error or one warning each, as parameters of a test: code, text and phrase."""

import pytest

from tests.support.designs import (
    branch,
    design,
    free,
    give,
    here,
    loop,
    memcpy,
    start,
    task,
    token_task,
    wait,
    writebd,
)

L2 = "%l2 : memref<8192xi32>"
KEEP = branch("aiex.npu.preempt {level = 0 : ui8}\n")
POP = "%id = aiex.dma_bd_pool_pop(0, 0) : i32\n"
PUSH = "aiex.dma_bd_pool_push(0, 0) bd_id %id : i32\n"
FIFO = "!aie.objectfifo<memref<4xi32>>"


def note(text):
    return here(text, "// note")


def case(code, body, text, extra="", **options):
    """The diagnostic is expected on the body's marked line, or else its first."""
    body = body if "// here" in body + extra else here(body + "\n")
    return pytest.param(code, design(body, extra=extra, **options), text, id=f"{code}: {text}")


def raw_task(*lines, on="%mem, MM2S, 0"):
    return f"%t = aiex.dma_configure_task({on}) {{ {' '.join(lines)} }}"


BD = f"aie.dma_bd({L2} len = 4)"
PIN = "len = 4) {bd_id = 0 : i32"
PAD = "pad [<const_pad_before = {}, const_pad_after = 0>]"

ERRORS = [
    case("syntax", "aiex.dma_start_task(%t,)", "expected ')', found ','"),
    case("syntax", task("t", "len = 4 sizes = [2, 2] strides = [1]"), "2 sizes, but 1 strides"),
    case("unsupported-op", "aiex.control_packet {address = 0 : ui32}", "aiex.control_packet"),
    case("unsupported-op", "%f = arith.sitofp %x : i32 to f32", "arith.sitofp is not supported"),
    case(
        "unsupported-op", raw_task(BD, "aiex.npu.preempt {level = 0}", "aie.end"), "inside a task"
    ),
    case("undefined-name", start("t"), "%t is not defined"),
    case("undefined-name", branch(task("t")) + here(start("t")), "%t is not defined"),
    case("undefined-name", memcpy(to="nowhere"), "named @nowhere"),
    case("redefined-name", task("t") + here(task("t")), "%t is defined twice"),
    case("type-mismatch", "%r = arith.addi %x, %y : i32", "%y has type i64, not i32"),
    case("type-mismatch", "%r = arith.trunci %x : i32 to i64", "cannot turn i32 into i64"),
    case("type-mismatch", task("t", buffer="%host : memref<4096xi8>"), "not memref<4096xi8>"),
    case("bad-attribute", task("t", issue_token=7), "must be true or false"),
    case("bad-attribute", task("t", "len = 4) {out_of_order_id = 1"), "'out_of_order_id'"),
    case("misaligned", writebd(1, 2, buffer_offset=6), "buffer_offset is 6"),
    case("out-of-bounds", task("t", "offset = 4095 len = 2"), "the end is 16388"),
    case("bad-tile", "", "npu2 has no tile (8, 0)", here("%far = aie.tile(8, 0)\n")),
    case("bad-tile", "aiex.core_reset(%mem)", "has no core"),
    case("bad-channel", task("t", on="%shim, MM2S, 2"), "has no channel 2"),
    case("bad-channel", "aiex.dma_channel_reset(%shim, MM2S, 0)", "no reset bit"),
    case("bad-buffer", task("t", on="%mem, MM2S, 0"), "only a shim can reach"),
    case(
        "bad-buffer",
        task("t", on="%mem, MM2S, 4", buffer="%l2_west : memref<64xi32>"),
        "cannot reach",
    ),
    case("bad-chain", raw_task(BD, BD, "aie.end"), "just one aie.dma_bd"),
    case("bad-chain", raw_task(BD, "aie.end ^b:", BD, "aie.end"), "no aie.next_bd leads"),
    case("bad-chain", raw_task(BD), "does not end"),
    case("bad-lock", raw_task("aie.use_lock(%full, Release, %one)", BD, "aie.end"), "one acquire"),
    case(
        "bad-padding", task("t", "len = 4 sizes = [4] strides = [1] " + PAD.format(1)), "cannot pad"
    ),
    case(
        "bad-padding",
        task("t", "len = 4 sizes = [4] strides = [1] " + PAD.format(64), "%mem, MM2S, 0", L2),
        "is 64; it must be in 0..63",
    ),
    case("bad-call", "aiex.run @sequence() : ()", "ends up running itself"),
    case(
        "bad-call", "aiex.run @f(%x) : (i32)", "i64", note("aie.runtime_sequence @f(%a: i64) {}\n")
    ),
    case(
        "needs-lowered-input",
        task("t", on="%somewhere, MM2S, 0"),
        "the place of %somewhere",
        note("%somewhere = aie.logical_tile<ShimNOCTile>(?, ?)\n"),
    ),
    case(
        "needs-lowered-input",
        "aiex.npu.rtp_write(@b, 0, %x) : i32",
        "the address of @b",
        note('%b = aie.buffer(%core) {sym_name = "b"} : memref<4xi32>\n'),
    ),
    case("needs-lowered-input", "aiex.set_lock(%l, 1)", "id of %l", note("%l = aie.lock(%core)\n")),
    case(
        "needs-lowered-input",
        task("t", on="%mem, MM2S, 0", buffer=L2),
        "which descriptors are free",
        note(f"aie.objectfifo @f(%mem, {{%core}}, 2 : i32) : {FIFO}\n"),
    ),
    case("needs-lowered-input", "aie.trace.start_config @t", "trace"),
    case(
        "while-loop", "scf.while : () -> () { scf.condition(%flag) } do { scf.yield }", "firmware"
    ),
    case(
        "pinned-id", here(task("t", "len = 4) {bd_id = 3 : i32")) + note(KEEP), "pins descriptor 3"
    ),
    case("chain-too-long", here(task("t", bds=17)) + KEEP, "chains 17 descriptors"),
    case(
        "chain-mismatch",
        note(task("a")) + here(loop(task("b", bds=2) + give("b"), carry="r p a")),
        "chains of 1 and 2",
    ),
    case("one-sided-task", here(branch(note(task("a")) + give("a"), give("n"), "r")), "one branch"),
    case("dropped-task", note(task("a")) + here(loop(give("i"), carry="r p a")), "does not yield"),
    case(
        "channel-mismatch",
        note(task("a")) + task("b", on="%shim, MM2S, 1") + here(branch(give("a"), give("b"), "r")),
        "MM2S 0 and of tile (0, 0) MM2S 1",
    ),
    case(
        "id-source-mismatch",
        note(task("a", on="%shim, MM2S, 0) bd_id %x : i32"))
        + here(loop(task("b") + give("b"), carry="r p a")),
        "its own ids",
    ),
    case(
        "free-without-ids",
        note(loop(here(free("p")) + task("b") + give("b"), carry="r p c0")),
        "%p is not a task",
    ),
    case(
        "free-without-ids",
        POP + note(task("a", on="%shim, MM2S, 0) bd_id %id : i32")) + here(free("a")),
        "no ids from the pool",
    ),
    case("not-a-task", start("n"), "%n is not a task"),
    case("not-a-task", task("t") + here("%r = arith.addi %t, %n : index\n"), "%t is a task"),
    case("start-after-free", task("a") + note(free("a")) + here(start("a")), "has been freed"),
    case("start-after-free", task("a") + branch(note(free("a"))) + here(start("a")), "may have"),
    case("start-after-free", task("a") + loop(here(start("a")) + note(free("a"))), "may have"),
    case(
        "start-after-free",
        task("a") + loop(task("b") + give("b"), carry="r p a") + note(free("r")) + here(start("a")),
        "%a is started after it may",
    ),
    case("double-free", task("a") + note(free("a")) + here(free("a")), "already been freed"),
    case("double-free", task("a") + note(free("a")) + branch(here(free("a"))), "%a has already"),
    case(
        "double-free",
        task("a")
        + loop(note(free("p")) + task("b") + give("b"), carry="r p a")
        + free("r")
        + here(free("a")),
        "has already",
    ),
    case("double-free", POP + note(PUSH) + here(PUSH), "%id has already"),
    case("bad-partition", "%id = aiex.dma_bd_pool_pop(1, 1) partition [4, 8) : i32", "[24, 48)"),
    case("id-in-use", note(task("a", PIN)) + here(task("b", PIN)), "belongs to %a"),
    case("id-range", task("t", "len = 4) {bd_id = 3 : i32", "%mem, MM2S, 1", L2), "24..47"),
    case("id-range", memcpy(id=16), "is 16; it must be in 0..15"),
    case("missing-token", token_task("a") + start("a") + wait("a") + here(wait("a")), "never end"),
    case("await-without-token", note(task("a")) + start("a") + here(wait("a")), "issues no token"),
    case("await-without-token", note(task("a")) + loop(here(wait("a"))), "%a is awaited"),
    case("pool-exhausted", note(task("a", bds=16)) + here(task("b")), "tasks hold 16"),
    case(
        "stride-range",
        memcpy("1, 1, 17, 2", "0, 0, 2097152, 1"),
        "2097152; it must be in 1..1048576",
    ),
    case("size-range", memcpy("2003, 2, 2, 2", "64, 16, 4, 1"), "dimension 3 is 2003"),
    case("repeat-range", task("a", repeat_count=10**9) + here(start("a")), "limit is 262143"),
    case("field-range", writebd(d0_size=1024), "d0_size is 1024"),
    case("field-range", task("t", "len = 4) {burst_length = 512"), "burst_length", device="npu1"),
    case("field-range", "%big = arith.constant 256 : i8", "256 does not fit i8"),
]

WARNINGS = [
    case("missing-token", "aiex.npu.dma_wait {symbol = @in}", "ends this wait"),
    case("long-repeat", task("a", repeat_count=1024) + here(start("a")), "5 pushes"),
    case("ignored-value", writebd(1, 1, d2_size=2), "d2_size is not written"),
    case("odd-address", writebd(9, 0), "has no tile (9, 0)"),
]
