"""Lowered designs: static DMA programs, circuits and packets."""

import numpy as np
import pytest

from tests.support.designs import marked, start, task, token_task, wait
from tests.support.rig import COUNT, codes, failure, load, notes, quietly

SCHEDULES = [
    {"schedule": "eager"},
    {"schedule": "lazy"},
    *({"schedule": "random", "seed": k} for k in range(4)),
]
every_schedule = pytest.mark.parametrize(
    "timing", SCHEDULES, ids=lambda t: "".join(map(str, t.values()))
)
LOOP = "aie.flow(%shim, DMA : 0, %shim, DMA : 0)"


def design(declarations, body, device="npu2"):
    return f"""aie.device({device}) {{
%shim = aie.tile(0, 0)
%other = aie.tile(1, 0)
%mem = aie.tile(0, 1)
%core = aie.tile(0, 2)
{declarations}
aie.runtime_sequence(%host: memref<4096xi32>, %a: memref<4096xi32>, %b: memref<4096xi32>) {{
{body} }} }}"""


def send(name, length, offset=0, on="%shim, MM2S, 0", **more):
    return task(name, f"offset = {offset} len = {length}", on, **more) + start(name)


def receive(name, length, on="%shim, S2MM, 0"):
    return token_task(f"to_{name}", f"len = {length}", on, f"%{name} : memref<4096xi32>") + start(
        f"to_{name}"
    )


def packet(id, sources, destinations, more=""):
    ends = [f"aie.packet_source<{port}>" for port in sources]
    ends += [f"aie.packet_dest<{port}>" for port in destinations]
    return f"aie.packet_flow({id}) {{ {' '.join(ends)} }} {more}\n"


THROUGH = """aie.flow(%shim, DMA : 0, %mem, DMA : 0)
aie.flow(%mem, DMA : 1, %shim, DMA : 0)
%ping = aie.buffer(%mem) : memref<24xi32>
%pong = aie.buffer(%mem) : memref<24xi32>
%free = aie.lock(%mem) {init = 2 : i32}
%full = aie.lock(%mem)
"""


def bd(buffer, sends, pattern=""):
    take, give = ("%full", "%free") if sends else ("%free", "%full")
    return f"""aie.use_lock({take}, AcquireGreaterEqual, 1)
        aie.dma_bd(%{buffer} : memref<24xi32> {pattern})
        aie.use_lock({give}, Release, 1)\n"""


def regions(pattern="", more=""):
    return f"""aie.memtile_dma(%mem) {{
        aie.dma(S2MM, 0) [{{ {bd("ping", 0)} }}, {{ {bd("pong", 0)} }}]
        aie.dma(MM2S, 1) {more} [{{ {bd("ping", 1, pattern)} }}, {{ {bd("pong", 1, pattern)} }}]
        aie.end }}"""


def blocks(pattern="", more=""):
    return f"""aie.memtile_dma(%mem) {{
        aie.dma_start(S2MM, 0, ^in0, ^sender)
        ^in0: {bd("ping", 0)} aie.next_bd ^in1
        ^in1: {bd("pong", 0)} aie.next_bd ^in0
        ^sender: aie.dma_start(MM2S, 1, ^out0, ^end) {more}
        ^out0: {bd("ping", 1, pattern)} aie.next_bd ^out1
        ^out1: {bd("pong", 1, pattern)} aie.next_bd ^out0
        ^end: aie.end }}"""


@every_schedule
@pytest.mark.parametrize("program", [regions, blocks])
def test_both_spellings_of_a_static_program_run_and_go_on_in_the_next_dispatch(program, timing):
    pattern = "sizes = [2, 2, 3, 2] strides = [1, 6, 2, 12]"
    text = design(THROUGH + program(pattern), receive("a", 72) + send("s", 72) + wait("to_a"))
    model = load(text, **timing)
    wanted = np.lib.stride_tricks.as_strided(COUNT, (3, 2, 2, 3, 2), (96, 4, 24, 8, 48)).ravel()
    for shift in (0, 100):
        assert (model.run(COUNT + shift)["a"][:72] == wanted + shift).all()


@pytest.mark.parametrize("program", [regions, blocks])
def test_padding_in_three_dimensions_with_the_channels_value(program):
    pads = ((1, 0), (0, 2), (3, 1))
    pad = ", ".join(f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in pads)
    pattern = f"len = 120 sizes = [2, 3, 4] strides = [12, 4, 1] pad [{pad}]"
    body = receive("a", 120) + send("s", 24) + wait("to_a")
    text = design(THROUGH + program(pattern, "{pad_value = -7 : i32}"), body)
    wanted = np.pad(COUNT[:24].reshape(2, 3, 4), pads, constant_values=-7).ravel()
    assert (load(text).run(COUNT)["a"][:120] == wanted).all()
    failure("bad-padding", load, text.replace("npu2", "npu1"))


def test_starts_queue_with_their_repeats_and_buffers_have_their_first_values():
    declarations = """aie.flow(%core, DMA : 0, %shim, DMA : 0)
    %halves = aie.buffer(%core) : memref<2x2xi16> = dense<[[1, 0], [-1, -1]]>
    %floats = aie.buffer(%core) : memref<2xbf16> = dense<1.5>
    %hex = aie.buffer(%core) : memref<1xi32> = dense<"0x01020000">
    aie.mem(%core) {
      aie.dma_start(MM2S, 0, ^one, ^next, repeat_count = 1)
      ^one: aie.dma_bd(%halves : memref<2x2xi16>) aie.next_bd ^end
      ^next: aie.dma_start(MM2S, 0, ^two, ^end)
      ^two: aie.dma_bd(%floats : memref<2xbf16>) aie.next_bd ^three
      ^three: aie.dma_bd(%hex : memref<1xi32>, 0, 1) aie.next_bd ^end
      ^end: aie.end }"""
    run = load(design(declarations, receive("a", 6) + wait("to_a"))).run()
    assert run["a"][:6].tolist() == [1, -1, 1, -1, 0x3FC03FC0, 0x201]


def test_a_static_shim_program_moves_an_external_buffer():
    declarations = """%far = aie.external_buffer {sym_name = "far"} : memref<8xi32>
    aie.flow(%other, DMA : 0, %shim, DMA : 0)
    aie.shim_dma(%other) { aie.dma(MM2S, 0) {loop = false} [{
      aie.dma_bd(%far : memref<8xi32> offset = 2 len = 3) }] aie.end }"""
    model = load(design(declarations, receive("a", 3) + wait("to_a")))
    model.buffer("far")[:] = COUNT[10:18]
    assert model.run()["a"][:3].tolist() == [12, 13, 14]


BROADCAST = "aie.flow(%shim, DMA : 0, %shim, DMA : 0) aie.flow(%shim, DMA : 0, %other, DMA : 0)"
OTHER = "%other, S2MM, 0"


@every_schedule
def test_a_broadcast_reaches_every_receiver(timing):
    body = send("s", 3000) + receive("a", 3000) + receive("b", 3000, OTHER) + wait("to_a", "to_b")
    run = load(design(BROADCAST, body), **timing).run(COUNT)
    assert (run["a"][:3000] == COUNT[:3000]).all() and (run["b"] == run["a"]).all()


@every_schedule
def test_a_broadcast_waits_for_its_slowest_receiver_once_the_route_is_full(timing):
    def run(length):
        body = send("s", length) + receive("a", length) + wait("to_a")
        return load(
            design(BROADCAST, body + receive("b", length, OTHER) + wait("to_b")), **timing
        ).run()

    assert run(8).channels["1,0,S2MM0"].bytes == 32
    assert "8 of 9 words" in notes(failure("deadlock", run, 9))[0]


def tagged(id, channel=0):
    return f"%shim, MM2S, {channel}, <pkt_type = 3, pkt_id = {id}>"


@every_schedule
def test_packets_go_by_their_id_and_lose_their_header_unless_it_is_kept(timing):
    flows = packet(1, ["%shim, DMA : 0"], ["%shim, DMA : 0"])
    flows += packet(2, ["%shim, DMA : 0"], ["%other, DMA : 0"], "{keep_pkt_header = true}")
    body = receive("a", 4) + receive("b", 3, OTHER)
    body += send("x", 2, 10, tagged(1)) + send("y", 2, 20, tagged(2)) + send("z", 2, 30, tagged(1))
    run = load(design(flows, body + wait("to_a", "to_b")), **timing).run(COUNT)
    assert run["a"][:4].tolist() == [10, 11, 30, 31]
    assert run["b"][:3].tolist() == [0x3002, 20, 21]


def test_packets_that_merge_stay_whole_and_their_order_is_open():
    flows = packet(1, ["%shim, DMA : 0", "%shim, DMA : 1"], ["%shim, DMA : 0"])
    body = task("x", "len = 2000", tagged(1)) + task("y", "offset = 2000 len = 2000", tagged(1, 1))
    text = design(flows, body + receive("a", 4000) + start("x", "y") + wait("to_a"))
    firsts = set()
    for seed in range(12):
        result = load(text, schedule="random", seed=seed).run(COUNT)["a"][:4000]
        assert (result == np.roll(COUNT[:4000], result[0])).all()
        firsts.add(result[0])
    assert firsts == {0, 2000}


def test_data_may_bring_their_own_header_and_an_unknown_id_goes_nowhere():
    text = design(packet(5, ["%shim, DMA : 0"], ["%shim, DMA : 0"]), "{}")
    body = receive("a", 2) + send("s", 3, 5) + wait("to_a")
    assert load(text.replace("{}", body)).run(COUNT)["a"][:2].tolist() == [6, 7]
    hang = failure("deadlock", load(text.replace("{}", body)).run, COUNT + 1)
    assert "no flow that carries packet id 6" in notes(hang)[1]


@pytest.mark.parametrize("routed", [True, False])
def test_the_token_of_a_memtile_needs_a_route(routed):
    declarations = """aie.flow(%shim, DMA : 0, %mem, DMA : 0)
        %l2 = aie.buffer(%mem) {address = 0 : i32} : memref<64xi32>\n"""
    declarations += packet(26, ['%mem, "TileControl" : 0'], ["%shim, South : 0"]) * routed
    body = token_task("t", on="%mem, S2MM, 0", buffer="%l2 : memref<64xi32>") + start("t")
    model = load(design(declarations, body + send("s", 64) + wait("t")))
    if routed:
        assert codes(model.run()) == []
    else:
        assert "TileControl" in failure("deadlock", model.run).help


def test_a_descriptor_must_stay_in_its_buffer():
    text = design(THROUGH + regions("len = 25"), receive("a", 25) + send("s", 24) + wait("to_a"))
    error = failure("out-of-bounds", load(text).run)
    assert "byte 96 of %ping, which has 96" in error.message and "len = 25" in str(error)


@every_schedule
@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_a_shim_reads_ahead_where_nothing_else_would_end_the_wait(timing, backend):
    def run(length):
        body = token_task("s", f"len = {length}", "%shim, MM2S, 0") + start("s") + wait("s")
        text = design(LOOP, body + receive("a", length) + wait("to_a"))
        return quietly(load(text, backend=backend, **timing).run, COUNT)

    assert codes(run(48)) == []
    longest = run(48 + 1580)
    assert codes(longest) == ["deadlock"] and "1,580" in str(longest.warnings[0])
    assert (longest["a"][:1628] == COUNT[:1628]).all()
    assert "buffering" not in str(failure("deadlock", run, 48 + 1581))


def test_a_hang_before_a_stand_in_says_if_it_depends_on_buffering():
    model = load(design("", token_task("s", "len = 64", "%shim, MM2S, 0") + start("s") + wait("s")))
    model.loopback("0,0,MM2S0", "0,0,S2MM0")
    assert "depends on buffering" in str(failure("deadlock", model.run))


@pytest.mark.parametrize(("device", "words"), [("npu1", 48), ("npu2", 8)])
def test_a_route_holds_what_was_measured_on_the_device(device, words):
    parts = """%data = aie.buffer(%mem) {address = 0 : i32} : memref<64xi32>
        aie.flow(%mem, DMA : 0, %shim, DMA : 0)"""
    body = task("s", "len = 64", "%mem, MM2S, 0", "%data : memref<64xi32>") + start("s")
    model = load(design(parts, body, device))
    assert model.run().channels["0,1,MM2S0"].bytes == 4 * words


@pytest.mark.parametrize("address", ["0x3F008", "0x1F000", "0x1B0000", "0x220000"])
def test_a_write_that_could_change_a_route_or_a_core_is_not_ignored(address):
    text = design(LOOP, f"aiex.npu.write32 {{address = {address}, value = 1}} // here\n")
    assert failure("not-modelled", load(text).run).line == marked(text)
    tracing = design(LOOP, "aiex.npu.write32 {address = 0x2340D0, value = 1}")
    assert codes(quietly(load(tracing).run)) == ["not-modelled"]


@pytest.mark.parametrize("address", ["0x100000", "0x1C0000"])
def test_a_stream_cannot_rely_on_a_place_that_the_model_has_chosen(address):
    text = design(THROUGH, f"aiex.npu.write32 {{address = {address}, value = 1}} // here\n")
    assert failure("needs-lowered-input", load(text).run).line == marked(text)


def test_a_trace_buffer_need_not_fill_but_a_control_packet_cannot_be_followed():
    flows = packet(1, ["%core, Trace : 0"], ["%shim, DMA : 0"])
    flows += packet(2, ["%shim, DMA : 0"], ["%core, TileControl : 0"])
    trace = task("t", on="%shim, S2MM, 0") + start("t")
    (warning,) = quietly(load(design(flows, trace)).run).warnings
    assert (warning.code, "has written nothing" in warning.message) == ("not-modelled", True)
    surplus = trace + start("t") * 6
    assert codes(quietly(load(design(flows, surplus), queue_guard=False).run)) == ["not-modelled"]
    failure("not-modelled", load(design(flows, send("s", 2, on=tagged(2)))).run)


@pytest.mark.parametrize(
    ("declarations", "code"),
    [
        (THROUGH + regions("sizes = [2, 2000] strides = [3, 2]"), "size-range"),
        (THROUGH + regions("sizes = [2, 2] strides = [0, 1]"), "stride-range"),
        (THROUGH + regions("len = 200000"), "length-range"),
        (THROUGH + regions("offset = 24"), "out-of-bounds"),
        (THROUGH.replace("aie.buffer(%mem)", "aie.buffer(%core)") + regions(), "bad-buffer"),
        (THROUGH.replace("aie.lock(%mem)", "aie.lock(%mem, 3)"), "bad-lock"),
        (THROUGH + blocks().replace("^in0, ^sender", "^nowhere, ^sender"), "undefined-name"),
        ("%big = aie.buffer(%core) : memref<20000xi32>", "bad-buffer"),
        ("%b = aie.buffer(%core) : memref<2xi8> = dense<[1, 300]>", "syntax"),
        ("aie.flow(%shim, DMA : 2, %mem, DMA : 0)", "bad-channel"),
        (BROADCAST + packet(1, ["%shim, DMA : 0"], ["%mem, DMA : 0"]), "bad-channel"),
    ],
)
def test_a_faulty_design_is_refused(declarations, code):
    failure(code, load, design(declarations, ""))
