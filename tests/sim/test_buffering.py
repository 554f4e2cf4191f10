"""How many words the routes and a shim hold, with each of the three bufferings."""

import tempfile

import numpy as np
import pytest

from codegen.diag import CodegenError, Report
from codegen.driver.options import Options, Selection
from codegen.sim.config import RunConfig
from codegen.sim.simulator import SequenceCall, open_design
from tests.support.harness import saved

pytestmark = pytest.mark.model

READ_AHEAD = 1580
DATA = np.arange(4000, dtype=np.int32)


def task(name, tile, channel, buffer, words, offset=0, packet=None):
    header = (
        "" if packet is None else f"{{packet = #aie.packet_info<pkt_type = 0, pkt_id = {packet}>}}"
    )
    return f"""%{name} = aiex.dma_configure_task(%{tile}, {channel}) {{
        aie.dma_bd(%{buffer} : memref<4000xi32> offset = {offset} len = {words}) {header}
        aie.end
    }} {{issue_token = true}}
    aiex.dma_start_task(%{name})
    """


def wait(*names):
    return "".join(f"aiex.dma_await_task(%{name})\n" for name in names)


def run(device, flows, body, buffering, schedule="eager"):
    """Returns the two outputs, or None if the run hangs or must read ahead as a last resort."""
    text = f"""aie.device({device}) {{
    %s0 = aie.tile(0, 0)
    %s1 = aie.tile(1, 0)
    %s3 = aie.tile(3, 0)
    {flows}
    aie.runtime_sequence(%in: memref<4000xi32>, %a: memref<4000xi32>, %b: memref<4000xi32>) {{
    {body}
    }}
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        sim = open_design(saved(text, folder), Selection(), Options(), Report())
        config = RunConfig(schedule, buffering=buffering)
        try:
            result = sim.run(SequenceCall(None, [DATA]), config, Report())
        except CodegenError as error:
            assert error.diagnostics[0].code == "deadlock", error
            return None
    return None if result.warnings else (result[1], result[2])


@pytest.mark.parametrize(
    ("device", "to", "buffering", "words"),
    [
        ("npu2", "s0", "least", 6),
        ("npu2", "s3", "least", 8),
        ("npu1", "s3", "least", 30),
        ("npu2", "s3", "usual", 48),
        ("npu2", "s0", "most", 8 + READ_AHEAD),
        ("npu2", "s3", "most", 30 + READ_AHEAD),
        ("npu1", "s3", "most", 48 + READ_AHEAD),
    ],
)
def test_a_sender_ends_before_its_receiver_starts_if_its_words_fit(device, to, buffering, words):
    def send(count):
        body = task("i", "s0", "MM2S, 0", "in", count) + wait("i")
        body += task("o", to, "S2MM, 0", "a", count) + wait("o")
        return run(device, f"aie.flow(%s0, DMA : 0, %{to}, DMA : 0)", body, buffering)

    assert np.array_equal(send(words)[0][:words], DATA[:words])
    assert send(words + 1) is None


BROADCAST = "aie.flow(%s0, DMA : 0, %s1, DMA : 0)\naie.flow(%s0, DMA : 0, %s3, DMA : 0)"


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_what_a_shim_holds_reaches_each_branch_of_a_broadcast(schedule):
    body = task("i", "s0", "MM2S, 0", "in", 1500) + wait("i")
    body += task("j", "s0", "MM2S, 0", "in", 2500, offset=1500)
    body += task("x", "s1", "S2MM, 0", "a", 4000) + task("y", "s3", "S2MM, 0", "b", 4000)
    for output in run("npu2", BROADCAST, body + wait("x", "y", "j"), "most", schedule):
        assert np.array_equal(output, DATA)


@pytest.mark.parametrize(("buffering", "lead"), [("least", 6), ("usual", 8), ("most", 30)])
def test_only_the_route_lets_one_branch_get_ahead(buffering, lead):
    def send(count):
        body = task("i", "s0", "MM2S, 0", "in", count) + task("x", "s1", "S2MM, 0", "a", count)
        body += wait("x") + task("y", "s3", "S2MM, 0", "b", count) + wait("y", "i")
        return run("npu2", BROADCAST, body, buffering)

    assert send(lead) is not None
    assert send(lead + 1) is None


PACKETS = "\n".join(
    f"""aie.packet_flow({id}) {{
    aie.packet_source<%s0, DMA : 0>
    aie.packet_dest<%s{id}, DMA : 0>
    }}"""
    for id in (1, 3)
)


def test_a_packet_that_a_shim_holds_cannot_overtake_another():
    sends = task("i", "s0", "MM2S, 0", "in", 500, packet=1)
    sends += task("j", "s0", "MM2S, 0", "in", 500, offset=500, packet=3) + wait("i", "j")
    first = task("x", "s1", "S2MM, 0", "a", 500) + wait("x")
    second = task("y", "s3", "S2MM, 0", "b", 500) + wait("y")
    a, b = run("npu2", PACKETS, sends + first + second, "most")
    assert np.array_equal([*a[:500], *b[:500]], DATA[:1000])
    assert run("npu2", PACKETS, sends + second + first, "most") is None
