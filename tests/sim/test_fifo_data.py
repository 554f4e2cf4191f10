"""Each feature of a fifo, by the data that it moves."""

import numpy as np
import pytest

from tests.support.fifo_text import (
    NEWER,
    adder,
    design,
    fifo,
    from_stream,
    initial,
    kind,
    link,
    pads,
    to_stream,
)
from tests.support.rig import COUNT, failure, load, quietly

X = COUNT


def moved(*parts, send=None, receive, **timing):
    model = load(design(*parts, send=send, receive=receive), **timing)
    return quietly(model.run, X)["y"][: sum(receive.values())].tolist()


def through_memtile(sent=8, received=8, arrival="mem", departure="mem", attributes=""):
    parts = (
        fifo("in", "shim", arrival, sent),
        fifo("out", departure, "shim", received, 2, attributes),
    )
    return "".join(parts) + link("in", "out")


@pytest.mark.parametrize("second", ["north", "east", "b"])
@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_a_pipeline_of_neighbours_or_of_distant_cores(second, schedule):
    fifos = fifo("in", "shim", "a"), fifo("mid", "a", second), fifo("out", second, "shim")
    cores = adder("a", "in", "mid", 10), adder(second, "mid", "out", 100)
    found = moved(*fifos, *cores, send={"in": 56}, receive={"out": 56}, schedule=schedule)
    assert found == list(X[:56] + 110)


def test_a_broadcast_gives_each_consumer_its_own_order():
    fifos = fifo("in", "shim", f"a;{from_stream('b', (2, 1), (4, 2))}")
    fifos += fifo("p", "a", "shim") + fifo("q", "b", "shim")
    cores = adder("a", "in", "p", 0), adder("b", "in", "q", 0)
    found = moved(fifos, *cores, send={"in": 24}, receive={"p": 24, "q": 24})
    assert found == [*X[:24], *X[:24].reshape(3, 2, 4).transpose(0, 2, 1).flat]


def test_a_memtile_transposes_and_pads():
    attributes = f"{pads((1, 0), (0, 2))}, padValue = -7 : i32"
    parts = through_memtile(
        6, 16, departure=to_stream("mem", (3, 1), (2, 3)), attributes=attributes
    )
    blocks = X[:18].reshape(3, 2, 3).transpose(0, 2, 1)
    padded = np.pad(blocks, ((0, 0), (1, 0), (0, 2)), constant_values=-7)
    assert moved(parts, send={"in": 18}, receive={"out": 48}) == list(padded.flat)


@pytest.mark.parametrize(
    ("tile", "dimensions", "expected"),
    [
        ("mem", [(2, 1), (2, 2)], [0, 2, 1, 3, 1, 3, 2, 4]),
        ("mem", [(4, 1)], [0, 1, 2, 3, 1, 2, 3, 4]),
        ("mem", [(1, 4), (2, 1), (2, 2)], [0, 2, 1, 3, 1, 3, 2, 4]),
        ("a", [(1, 4), (2, 1), (2, 2)], [0, 2, 1, 3, 4, 6, 5, 7]),
    ],
)
def test_dimensions_that_are_short_of_the_object_start_again(tile, dimensions, expected):
    parts = through_memtile(arrival=tile, departure=to_stream(tile, *dimensions))
    assert moved(parts, send={"in": 8}, receive={"out": 8}) == list(X[expected])


@pytest.mark.parametrize(("sent", "received"), [(64, 16), (16, 64)])
def test_a_link_passes_nothing_on_until_its_larger_object_is_whole(sent, received):
    parts = through_memtile(sent, received)
    assert moved(parts, send={"in": 128}, receive={"out": 128}) == list(X[:128])
    failure("deadlock", moved, parts, send={"in": 48}, receive={"out": 16})


def test_a_split_and_a_join_cut_at_their_offsets():
    parts = (
        fifo("in", "shim", "mem", 12) + fifo("p", "mem", "a", 8) + fifo("q", "mem", "b", 4),
        fifo("r", "a", "mem", 8) + fifo("s", "b", "mem", 4) + fifo("out", "mem", "shim", 12),
        link("in", "p q", split=(0, 8)) + link("s r", "out", joined=(0, 4)),
        adder("a", "p", "r", 100) + adder("b", "q", "s", 200, size=4),
    )
    rows = X[:60].reshape(5, 12)
    expected = np.hstack([rows[:, 8:] + 200, rows[:, :8] + 100])
    assert moved(*parts, send={"in": 60}, receive={"out": 60}) == list(expected.flat)


def test_a_split_passes_on_its_first_part_before_the_second_has_come():
    parts = fifo("in", "shim", "mem", 16) + fifo("p", "mem", "shim") + fifo("q", "mem", "shim")
    found = moved(parts, link("in", "p q", split=(0, 8)), send={"in": 8}, receive={"p": 8})
    assert found == list(X[:8])


def test_the_dimensions_of_a_joins_output_apply_to_each_part():
    parts = fifo("p", "shim", "mem", 4) + fifo("q", "shim", "mem", 4)
    parts += fifo("out", to_stream("mem", (2, 1), (2, 2)), "shim") + link("p q", "out", (0, 4))
    assert moved(parts, send={"p": 4, "q": 4}, receive={"out": 8}) == [0, 2, 1, 3] * 2


@pytest.mark.parametrize(
    "parts",
    [
        through_memtile(attributes="repeat_count = 3 : i32"),
        fifo("in", "shim", "a")
        + fifo("out", "a", "shim", attributes="repeat_count = 3 : i32")
        + adder("a", "in", "out", 0),
    ],
    ids=["memtile", "core"],
)
def test_each_object_is_repeated_before_the_next(parts):
    expected = np.repeat(X[:40].reshape(5, 8), 3, axis=0)
    assert moved(parts, send={"in": 40}, receive={"out": 120}) == list(expected.flat)


@pytest.mark.parametrize(
    ("attributes", "objects"),
    [
        ("", [5, 6]),
        ("iter_count = 3 : i32", [5, 6] * 3),
        ("iter_count = 2 : i32, repeat_count = 2 : i32", [5, 5, 6, 6] * 2),
    ],
)
def test_initial_values_are_sent_in_each_pass_and_no_more(attributes, objects):
    table = fifo("out", "mem", "shim", attributes=attributes, more=initial(5, 6))
    assert moved(table, receive={"out": 8 * len(objects)}) == list(np.repeat(objects, 8))
    failure("deadlock", moved, table, receive={"out": 8 * len(objects) + 8})


def test_a_links_initial_values_come_before_its_input():
    parts = fifo("in", "shim", "mem") + fifo("out", "mem", "shim", more=initial(5, 6))
    found = moved(parts, link("in", "out"), send={"in": 24}, receive={"out": 40})
    assert found == [5] * 8 + [6] * 8 + list(X[:24])


def test_without_synchronization_a_sender_repeats_its_buffers():
    table = fifo("out", "mem", "shim", 8, 2, "disable_synchronization = true", initial(5, 6))
    assert moved(table, receive={"out": 80}) == list(np.repeat([5, 6] * 5, 8))


def test_a_consumer_type_cuts_objects_smaller():
    fifos = fifo("in", "shim", "a"), fifo("mid", "a", "north", more=f"-> {kind(2)}")
    rest = fifo("out", "north", "shim", 2), adder("north", "mid", "out", 1, size=2)
    found = moved(*fifos, adder("a", "in", "mid", 0), *rest, send={"in": 16}, receive={"out": 16})
    assert found == list(X[:16] + 1)


@pytest.mark.parametrize(
    "attributes",
    [
        "packet",
        "packet, packet_id = 9 : i8",
        "transport = #aie.transport<dma, packet = #aie.packet_info<>>",
        "transport = #aie.transport<dma, packet = #aie.packet_info<pkt_id = 9>>",
    ],
)
def test_packets_carry_the_same_data(attributes):
    parts = fifo("in", "shim", "a", 8, 2, attributes) + fifo("out", "a", "shim", 8, 2, attributes)
    found = moved(parts, adder("a", "in", "out", 1), send={"in": 40}, receive={"out": 40})
    assert found == list(X[:40] + 1)


def test_the_outputs_of_a_time_link_take_turns():
    parts = (
        fifo("in", "shim", "mem", depth=3) + fifo("p", "mem", "shim") + fifo("q", "mem", "shim1")
    )
    parts += link("in", "p q", in_time=True)
    rows = X[:64].reshape(8, 8)
    found = moved(parts, send={"in": 64}, receive={"p": 32, "q": 32})
    assert found == [*rows[::2].flat, *rows[1::2].flat]


@pytest.mark.parametrize("schedule", ["eager", "lazy", "random"])
def test_the_inputs_of_a_time_link_arrive_whole_and_each_in_its_order(schedule):
    parts = fifo("in", "shim", "a;b") + fifo("p", "a", "mem") + fifo("q", "b", "mem")
    parts += fifo("out", "mem", "shim") + link("p q", "out", in_time=True)
    parts += adder("a", "in", "p", 100) + adder("b", "in", "q", 200)
    found = moved(parts, send={"in": 32}, receive={"out": 64}, schedule=schedule)
    rows = np.reshape(found, (8, 8))
    for amount in (100, 200):
        assert list(rows[rows[:, 0] // 100 * 100 == amount].flat) == list(X[:32] + amount)


@pytest.mark.parametrize(
    ("arriving", "leaving"),
    [
        ("aie_stream = 1 : i32, aie_stream_port = 0", "aie_stream = 0 : i32, aie_stream_port = 0"),
        ("cons_ports = [#aie.end_port<Core : 0>]", "prod_port = #aie.end_port<Core : 0>"),
    ],
)
def test_a_core_reads_and_writes_stream_ends(arriving, leaving):
    parts = fifo("in", "shim", "a", 8, 2, arriving) + fifo("out", "a", "shim", 8, 2, leaving)
    code = """aie.core(%a) { %port = arith.constant 0 : i32
        %first = aie.get_stream(%port : i32) : i32
        %second = aie.get_stream(%port : i32) : i32
        aie.put_stream(%port : i32, %second : i32)
        aie.put_stream(%port : i32, %first : i32)
        aie.end }\n"""
    assert moved(parts, code, send={"in": 2}, receive={"out": 2}) == [1, 0]


def test_buffers_that_spill_to_the_next_memtile_still_carry_their_data():
    filler = "%filler = aie.buffer(%mem) : memref<131060xi32>\n"
    assert moved(filler, through_memtile(), send={"in": 40}, receive={"out": 40}) == list(X[:40])


def test_a_link_on_a_core_tile_needs_no_core():
    parts = fifo("in", "shim", "a", 16, 2, NEWER) + fifo("p", "a", "shim") + fifo("q", "a", "shim")
    parts += link("in", "p q", split=(0, 8))
    found = moved(parts, send={"in": 48}, receive={"p": 24, "q": 24})
    assert found == list(X[:48].reshape(3, 2, 8).transpose(1, 0, 2).flat)


def test_a_shim_cycles_through_registered_buffers_without_the_sequence():
    parts = fifo("in", "shim1", "mem", 8, 2, "disable_synchronization = true")
    parts += fifo("out", "mem", "shim", 16) + link("in", "out")
    parts += """%e = aie.external_buffer {sym_name = "e"} : memref<3xi32>
        %f = aie.external_buffer {sym_name = "f"} : memref<1xi32>
        aie.objectfifo.register_external_buffers @in(%shim1, {%e, %f})
          : (memref<3xi32>, memref<1xi32>)\n"""
    model = load(design(parts, receive={"out": 64}))
    model.buffer("e")[:], model.buffer("f")[:] = [1, 2, 3], [9]
    assert quietly(model.run, X)["y"][:64].tolist() == [1, 2, 3, 9] * 16
