"""Hangs are explained in the words of fifos, with the depth that cures them."""

import json

import pytest

import codegen
from codegen.cli import main
from tests.support.fifo_designs import (
    OBJECT,
    TILES,
    acquire,
    core,
    design,
    fifo,
    give,
    release,
    take,
)
from tests.support.harness import saved

pytestmark = pytest.mark.model


def flag_last(depth, count=6, consumer="far", tiles=TILES):
    """One core sends objects and then a flag, and the other waits for the flag first."""
    return design(
        fifo("data", "a", consumer, depth),
        fifo("flag", "a", consumer),
        fifo("out", consumer, "shim"),
        core("a", *[give("data")] * count, give("flag"), times=1),
        core(consumer, take("flag"), *[take("data")] * count, give("out")),
        tiles=tiles,
    )


def through_memtile(depths, count=9):
    """The first core needs all of a broadcast before the second takes any of it."""
    return design(
        fifo("in", "shim", "a mem", depths),
        fifo("late", "mem", "far", [2, 1]),
        "aie.objectfifo.link [@in] -> [@late]([] [])",
        fifo("flag", "a", "far"),
        fifo("out", "far", "shim"),
        core("a", *[take("in")] * count, give("flag")),
        core("far", take("flag"), *[take("late")] * count, give("out")),
        sent=64 * count,
    )


def window(sent, depth=2):
    return design(
        fifo("in", "shim", "a", depth),
        fifo("out", "a", "shim"),
        core("a", take("in", 3), give("out")),
        sent=sent,
    )


@pytest.fixture
def hang(tmp_path):
    def found(text):
        (error,) = codegen.check(saved(text, tmp_path)).diagnostics
        assert error.code == "deadlock"
        return error

    return found


@pytest.fixture
def is_safe(tmp_path):
    return lambda text: codegen.check(saved(text, tmp_path)).ok


def note_with(error, words, text):
    """Gives the line of the design at which a note has these words."""
    (line,) = [loc.line for loc, note in error._notes if words in note]
    return text.splitlines()[line - 1]


def test_a_starved_core_is_shown_at_its_acquire(hang):
    error = hang(text := window(2 * 64 + 24))
    wants = "the core of tile (0, 2) wants 3 objects of @in and has 2"
    assert "acquire @in(Consume, 3)" in note_with(error, wants, text)
    partly = "has received 24 of the 64 words of an object"
    assert "objectfifo @in(" in note_with(error, partly, text)
    assert "(@out) waits for data from the core of tile (0, 2)" in str(error)
    assert "depth" not in error.help
    assert not any(word in note for _, note in error._notes for word in ("lock", "descriptor"))


def test_objects_that_a_core_holds_count(hang):
    steps = acquire("in", "Consume", 2), take("in", 4), give("out")
    text = design(fifo("in", "shim", "a"), fifo("out", "a", "shim"), core("a", *steps), sent=192)
    assert "wants 4 objects of @in and has 3" in str(hang(text))


def test_a_core_that_waits_for_more_input_at_the_end_is_normal(tmp_path):
    verdict = codegen.check(saved(window(192), tmp_path), dispatches=3)
    assert not verdict.diagnostics and "aiecc" not in str(verdict)


def test_a_window_that_is_wider_than_the_depth(hang):
    error = hang(window(192, [2, 2]))
    assert "wants 3 objects of @in and has 2, but the depth there is only 2" in str(error)
    assert "give @in the depth [2, 3]" in error.help


def test_both_the_declared_and_the_real_depth_are_given(hang, is_safe):
    error = hang(text := flag_last(8))
    both = "@data is declared with depth 8, but has 2 buffers on tile (0, 2)"
    assert "objectfifo @data(" in note_with(error, both, text)
    assert "such as [8, 8]" in str(error) and "wants 1 free object of @data and has 0" in str(error)
    assert "give @data the depth [4, 2]" in error.help
    assert is_safe(flag_last([4, 2])) and not is_safe(flag_last([3, 2]))


def test_shared_memory_has_one_depth(hang, is_safe):
    error = hang(flag_last(2, 11, "near"))
    assert "give @data the depth 11:" in error.help and "declared" not in str(error)
    assert is_safe(flag_last(11, 11, "near")) and not is_safe(flag_last(10, 11, "near"))


def test_the_cheapest_end_of_a_link_is_grown(hang, is_safe):
    assert "give @in the depth [2, 2, 8]" in hang(through_memtile([2, 2, 2])).help
    assert is_safe(through_memtile([2, 2, 8])) and not is_safe(through_memtile([2, 2, 7]))


def test_two_ends_grow_where_one_tile_has_too_few_descriptors(hang, is_safe):
    help = hang(flag_last(2, 20)).help
    first, second = json.loads(help.partition("the depth ")[2].partition(":")[0])
    assert first + second == 20 and is_safe(flag_last([first, second], 20))


def test_no_depth_is_advised_that_does_not_fit(hang):
    assert "no greater depth of @data that fits" in hang(flag_last(2, 40)).help


def test_run_gives_the_cure_too_and_the_timeline_of_its_own_hang(tmp_path, capsys):
    path, trace = saved(flag_last(8), tmp_path), tmp_path / "trace.json"
    assert main(["run", str(path), "--timeline", str(trace)]) == 1
    assert "give @data the depth [4, 2]" in capsys.readouterr().err
    assert "@data on tile (2, 4), depth 2" in trace.read_text()


def test_a_link_that_has_made_its_passes(hang):
    parts = fifo("in", "shim", "mem"), fifo("out", "mem", "shim", 2, "{iter_count = 1 : i32}")
    link = "aie.objectfifo.link [@in] -> [@out]([] [])"
    error = hang(design(*parts, link, sent=192, received=192))
    assert "has received 128 of the 192 words of a transfer" in str(error)
    assert "(@out) has ended, after as many passes" in str(error)


def test_an_access_beyond_an_object_names_the_fifo(tmp_path):
    access = f"""%object = aie.objectfifo.subview.access %window0[0]
            : !aie.objectfifosubview<{OBJECT}> -> {OBJECT}
        %end = arith.constant 64 : index
        %beyond = arith.addi %end, %i : index
        %word = memref.load %object[%beyond] : {OBJECT}"""
    worker = core("a", acquire("in", "Consume"), access, give("out"))
    text = design(fifo("in", "shim", "a"), fifo("out", "a", "shim"), worker, sent=64)
    (error,) = codegen.check(saved(text, tmp_path)).diagnostics
    assert "byte 256 of an object of @in on tile (0, 2)" in error.message


def test_releasing_more_than_is_held(tmp_path):
    steps = acquire("in", "Consume"), release("in", "Consume", 2), give("out")
    text = design(fifo("in", "shim", "a"), fifo("out", "a", "shim"), core("a", *steps), sent=64)
    (error,) = codegen.check(saved(text, tmp_path)).diagnostics
    assert error.message == "the core of tile (0, 2) releases 2 objects of @in and holds 1"
    assert "release @in" in text.splitlines()[error.line - 1]


def test_the_fifos_that_depend_on_placement_are_named(tmp_path, hang):
    open_places = {"shim": (0, 0), "a": None, "far": None}
    verdict = codegen.check(saved(flag_last(6, tiles=open_places), tmp_path))
    (sequence,) = json.loads(verdict.to_json())["sequences"]
    (assumed,) = [text for text in sequence["assumed"] if "places" in text]
    assert verdict.ok and "@data, @flag" in assumed and "@out" not in assumed
    assert assumed in str(verdict)
    assert "@data shares memory because of where" in str(hang(flag_last(5, tiles=open_places)))
    assert "placed" not in str(hang(flag_last(5)))


def test_other_depths_leave_a_parameter_where_the_stream_writes_it(hang):
    parameter = '%count = aie.buffer(%a) {sym_name = "count"} : memref<1xi32>'
    check = """%value = memref.load %count[%c0] : memref<1xi32>
        %quotient = arith.divsi %value, %value : i32
        memref.store %quotient, %count[%c0] : memref<1xi32>"""
    worker = core("a", take("in", 3), check, give("out"))
    parts = fifo("in", "shim", "a", [2, 2]), fifo("out", "a", "shim"), parameter, worker
    write = "aiex.npu.rtp_write(@count, 0, 7)\naiex.npu.dma_memcpy_nd(%in"
    text = design(*parts, sent=192).replace("aiex.npu.dma_memcpy_nd(%in", write)
    assert "give @in the depth [2, 3]" in hang(text).help
