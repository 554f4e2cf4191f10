"""What `--optimize` joins, folds and drops, and what must stop it."""

import re

import numpy as np
import pytest

import codegen
from codegen.cli import main
from tests.oracle.stream import Push, Wait, decode
from tests.support import fifo_text
from tests.support.designs import (
    design,
    free,
    give,
    here,
    loop,
    marked,
    memcpy,
    start,
    stream,
    task,
    token_task,
    wait,
)
from tests.support.harness import ROOT, Compiled, saved
from tests.support.rig import quietly

OUT, OTHER = "%shim, S2MM, 0", "%shim, MM2S, 1"
PARAMETER = "aiex.npu.rtp_write(@l1, 0, 1)\n"
AT = """%k = arith.index_cast %i : index to i32 %step = arith.constant {} : i32
    %at = arith.muli %k, %step : i32\n"""


def sent(name, offset, length=8, token=False, **options):
    bd = f"offset = {offset} len = {length}{options.pop('more', '')}"
    return task(name, bd, issue_token=token, **options) + start(name)


def awaited(name, *args, **options):
    return sent(name, *args, token=True, **options) + wait(name) + free(name)


def events(body, *args, optimize=True, extra="", **options):
    words = stream(design(body, extra=extra), *args or (3, 1, 64, 0), optimize=optimize, **options)
    return [event for event in decode(words) if isinstance(event, Push | Wait)]


def addresses(found):
    walks = {}
    for push in (event for event in found if isinstance(event, Push)):
        for walk in push.walks:
            walks.setdefault(push.channel, []).extend(walk.at(np.arange(walk.length)))
    return walks


def shape(body, *args, **options):
    """Gives `descriptors x runs` for each push and `w` for each wait, if the addresses agree."""
    found = events(body, *args, **options)
    assert addresses(found) == addresses(events(body, *args, optimize=False, **options))
    return " ".join(f"{len(e.ids)}x{e.runs}" if isinstance(e, Push) else "w" for e in found)


def run_of(offsets, **options):
    return "".join(awaited(f"t{k}", offset, **options) for k, offset in enumerate(offsets))


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (awaited("a", 0, 8) + awaited("b", 8, 100) + awaited("c", 108, 1), "1x1 w"),
        (run_of(range(0, 4000, 40)), "1x1 w"),
        (run_of([64] * 5), "1x5 w"),
        (run_of(512 * k + 16 * j for k in range(3) for j in range(4)), "1x1 w"),
        (run_of([0, 100, 200] * 4), "1x4 w"),
        (run_of([0, 500, 1000], more=" sizes = [2, 2, 2] strides = [40, 8, 1]"), "1x3 w"),
        (run_of([700, 40, 0]), "3x1 w"),
        (token_task("t") + (start("t") + wait("t")) * 7, "1x7 w"),
        ("".join(memcpy(offsets=f"0, 0, 0, {64 * k}", id=k % 2) for k in range(9)), "1x1"),
    ],
    ids="contiguous strided repeated tiles cycle iteration chain restarted memcpys".split(),
)
def test_a_run_becomes_one_push(body, wanted):
    assert shape(body) == wanted


def test_a_run_ends_where_a_field_is_full():
    assert shape(run_of([64] * 300)) == "1x256 1x44 w"
    cube = {"more": " sizes = [2, 2, 2] strides = [7, 3, 1]"}
    assert shape(run_of(range(0, 2800, 40), **cube)) == "1x64 1x6 w"


def test_offsets_may_share_a_run_time_part():
    body = "%far = arith.constant 8 : i32 %next = arith.addi %x, %far : i32\n"
    assert shape(body + awaited("a", "%x") + awaited("b", "%next")) == "1x1 w"


@pytest.mark.parametrize(
    ("between", "wanted"),
    [
        (PARAMETER, "1x1 w 1x1 w"),
        (sent("other", 99, on=OTHER), "1x1 w 1x1 1x1 w"),
        (awaited("out", 8, on=OUT), "1x1 w 1x1 w 1x1 w"),
    ],
    ids=["parameter", "input", "output"],
)
def test_a_wait_stays_if_it_may_order_something(between, wanted):
    assert shape(awaited("a", 0) + between + awaited("b", 8)) == wanted


def test_a_push_passes_pushes_but_not_the_wait_of_another_channel():
    output = sent("out", 2048, on=OUT, token=True)
    assert shape(sent("a", 0) + output + sent("b", 8) + wait("out")) == "1x1 1x1 w"
    assert shape(sent("a", 0) + output + wait("out") + sent("b", 8)) == "1x1 1x1 w 1x1"


def test_polls_stay_if_they_may_order_something():
    inputs = "".join(sent(f"t{k}", 8 * k) + free(f"t{k}") for k in range(7))
    assert shape(inputs) == "1x1"
    assert shape(inputs + PARAMETER) == " ".join(["1x1"] * 7)
    assert shape(inputs + awaited("out", 0, on=OUT)) == " ".join(["1x1"] * 8) + " w"
    assert shape(inputs + awaited("last", 56) + PARAMETER) == "1x1 w"


def test_no_wait_gives_way_to_a_poll():
    chains = "".join(awaited(f"t{k}", 99 * k, bds=2) for k in range(9))
    for guard in True, False:
        assert shape(chains, queue_guard=guard).split() == (["2x1"] * 4 + ["w"]) * 2 + ["2x1", "w"]


LOCKED = """%{0} = aiex.dma_configure_task(%mem, MM2S, 0) {{
    aie.use_lock(%full, AcquireGreaterEqual, 1)
    aie.dma_bd(%l2 : memref<8192xi32> offset = {1} len = 8)
    aie.use_lock(%empty, Release, 1) aie.end }} aiex.dma_start_task(%{0})\n"""
PACKETS = """aie.packet_flow(1) { aie.packet_source<%core, DMA : 0>
    aie.packet_dest<%shim, DMA : 0> }"""


def test_locks_and_packets_are_left_alone():
    assert shape(LOCKED.format("a", 0) + LOCKED.format("b", 8)) == "1x1 1x1"
    assert shape(sent("a", 0) + LOCKED.format("m", 0) + sent("b", 8)) == "1x1 1x1 1x1"
    header = ") {packet = #aie.packet_info<pkt_type = 0, pkt_id = 1>"
    assert shape(run_of([0, 8], more=header)) == "1x1 w 1x1 w"
    assert shape(run_of([0, 8], on=OUT), extra=PACKETS) == "1x1 w 1x1 w"


def test_a_task_that_is_started_again_keeps_its_descriptor():
    assert shape(sent("a", 0) + sent("b", 8) + PARAMETER + start("b")) == "1x1 1x1 1x1"
    body = AT.format(8) + free("p") + sent("t", "%at") + give("t")
    carried = task("first") + loop(body, carry="last p first") + start("last")
    assert shape(carried) == "1x1 1x1 1x1 1x1"


def test_a_wait_that_no_push_ends_is_left_alone():
    assert shape(run_of([0, 8]) + "aiex.npu.dma_wait {symbol = @out}\n") == "1x1 w 1x1 w w"


def test_an_error_is_the_one_without_the_optimiser():
    def error(**options):
        with pytest.raises(codegen.CodegenError) as caught:
            events(run_of([4080, 4088, 4096]), **options)
        return [(found.line, found.message) for found in caught.value.diagnostics]

    assert error() == error(optimize=False)


@pytest.mark.parametrize(
    ("step", "more", "trips", "wanted"),
    [
        (8, "", 500, "1x1 w"),
        (8, "", 1, "1x1 w"),
        (8, "", 0, ""),
        (24, "", 100, "1x1 w"),
        (0, "", 256, "1x256 w"),
        (0, "", 257, "1x1 w " * 257),
        (40, " sizes = [2, 2, 2] strides = [7, 3, 1]", 64, "1x64 w"),
        (40, " sizes = [2, 2, 2] strides = [7, 3, 1]", 65, "1x1 w " * 65),
    ],
    ids=lambda value: str(value)[:6],
)
def test_a_run_time_loop_is_one_push_if_its_trips_fit(step, more, trips, wanted):
    body = loop(AT.format(step) + awaited("t", "%at", more=more))
    assert shape(body, trips, 0, 0, 0) == wanted.strip()


def test_the_length_and_the_step_may_be_run_time_values():
    at = "%k = arith.index_cast %i : index to i32 %at = arith.muli %k, %x : i32\n"
    assert shape(loop(at + awaited("t", "%at", "%x")), 9, 0, 100, 0) == "1x1 w"
    assert shape(loop(at + awaited("t", "%at")), 9, 0, 100, 0) == "1x1 w"
    assert shape(loop(at + awaited("t", "%at")), 2, 0, 0, 0) == "1x1 w 1x1 w"


def test_a_lagging_wait_stays_if_something_follows_it():
    body = AT.format(8) + sent("t", "%at", token=True) + wait("p") + free("p") + give("t")
    head = sent("first", 99, token=True) + loop(body, carry="last p first")
    assert shape(head + wait("last") + PARAMETER) == "1x1 1x1 w w"
    assert shape(head + PARAMETER + wait("last")) == "1x1 1x1 w 1x1 w 1x1 w w"


def test_the_c_gives_the_same_statuses():
    body = """%k = arith.index_cast %i : index to i32 %far = arith.muli %k, %x : i32
        %start = arith.trunci %y : i64 to i32 %at = arith.addi %far, %start : i32
        %odd = arith.constant 777 : i32 %fine = arith.cmpi ne, %at, %odd : i32
        cf.assert %fine, "unlucky"\n"""
    text = design(loop(body + awaited("t", "%at")))
    plain, folded = Compiled(text), Compiled(text, shortens=True)
    seen = set()
    for n in -1, 0, 1, 2, 3, 512, 513:
        for x in -(1 << 31), -8, 0, 8, 776, 2044, 1 << 30, (1 << 31) - 1:
            for y in -1, 0, 1, 4088:
                wanted, found = (each.call(n, 0, x, y) for each in (plain, folded))
                assert found._replace(length=0) == wanted._replace(length=0), (n, x, y)
                seen.add(found.status)
    assert len(seen) == 4


@pytest.mark.parametrize(("name", "n"), [("pingpong.py", 65536), ("pingpong.mlir", 1024)])
def test_ping_pong_is_two_transfers(name, n):
    assert len(codegen.build_txn(ROOT / "examples" / name, [n], optimize=True)) <= 4 * 128


def through_fifos(body, more=""):
    """A core adds 5 to each word."""
    parts = fifo_text.fifo("in", "shim", "a"), fifo_text.fifo("out", "a", "shim")
    text = fifo_text.design(*parts, fifo_text.adder("a", "in", "out", 5), more)
    return re.sub(r"\) \{  \}\n", lambda _: f", %n: index) {{\n{body}}}\n", text)


def round_trip(name, source, target, buffers="xy"):
    text = ""
    for fifo, buffer, offset in zip(("in", "out"), buffers, (source, target), strict=True):
        text += f"""%{fifo}{name} = aiex.dma_configure_task_for @{fifo} {{
            aie.dma_bd(%{buffer} : memref<4096xi32> offset = {offset} len = 8) aie.end
            }} {{issue_token = {str(fifo == "out").lower()}}}\n{start(fifo + name)}"""
    return text + wait(f"out{name}") + free(f"in{name}", f"out{name}")


def tiles(*args):
    return "".join(round_trip(str(k), 8 * k, 8 * k + 8, *args) for k in range(6))


SHARED = """%both = aie.buffer(%north) : memref<8xi32> = dense<0>
    aie.core(%north) { %z = arith.constant 0 : index
      %v = memref.load %both[%z] : memref<8xi32> aie.end }
    aie.core(%far) { %z = arith.constant 0 : index
      %v = memref.load %both[%z] : memref<8xi32> aie.end }"""
LOOP = "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index\n" + loop(
    AT.format(8) + round_trip("t", "%at", "%at")
)


@pytest.mark.model
@pytest.mark.parametrize(
    ("text", "waits"),
    [
        (through_fifos(tiles()), 1),
        (through_fifos(LOOP), 1),
        (through_fifos(tiles("xx")), 6),
        (through_fifos(tiles(), "%far = aie.tile(0, 4)\n" + SHARED), 6),
    ],
    ids=["unrolled", "loop", "each-reads-the-last", "cores-share-a-buffer"],
)
def test_waits_order_no_pushes_between_fifos_and_distinct_memory(text, waits, tmp_path):
    source, results = saved(text, tmp_path), []
    for optimize in False, True:
        words = quietly(codegen.build_txn, source, [6], optimize=optimize)
        hosts = np.arange(8192, dtype=np.int32).reshape(2, -1)
        quietly(codegen.Model(source).run_stream, words, *hosts)
        results.append(hosts.tobytes())
    assert results[0] == results[1]
    assert codegen.disassemble(words).count("TCT") == waits
    assert quietly(codegen.check, source, [6], optimize=True).ok


def test_the_report_and_explain_name_lines(tmp_path, capsys):
    first, apart = here(awaited("a", 0)), here(awaited("c", 16), "// apart")
    text = design(first + awaited("b", 8) + PARAMETER + apart, "%host: memref<4096xi32>")
    source = str(saved(text, tmp_path))
    assert main(["txn", source, "--optimize", "-o", str(tmp_path / "out.bin")]) == 0
    report = capsys.readouterr().err
    assert "saved: contiguous transfers joined (1)" in report
    assert re.search(f":{marked(text, '// apart') + 1}:1: kept: .* a raw op stands", report)
    assert main(["explain", source, "--optimize", "--op", "0"]) == 0
    assert f"design.mlir:{marked(text)}:" in capsys.readouterr().out
