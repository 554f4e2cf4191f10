"""Where the model puts logical tiles, and what then depends on that."""

import pytest

import codegen
from codegen.diag import Report
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import read_file
from codegen.lang import Buffer, Design, i32
from codegen.passes.design.place_tiles import place_tiles
from tests.support.designs import marked
from tests.support.rig import COUNT, failure, load, stream_of, write

KINDS = {"c": "CoreTile", "m": "MemTile", "s": "ShimNOCTile"}
OPEN = "needs-lowered-input"


def design(tiles, fifos="", more="", device="npu2"):
    """A tile is `c0` or `c0(1,?)`, whose letter gives its kind. A fifo is `c0>c1,c2`."""
    lines = []
    for name, _, place in (tile.partition("(") for tile in tiles.split()):
        lines.append(f"%{name} = aie.logical_tile<{KINDS[name[0]]}>({place or '?, ?)'}")
    for k, (producer, consumers) in enumerate(fifo.split(">") for fifo in fifos.split()):
        ends = f"%{producer}, {{%{consumers.replace(',', ', %')}}}"
        lines.append(f"aie.objectfifo @f{k}({ends}, 2 : i32) : !aie.objectfifo<memref<16xi32>>")
    return "\n".join([f"aie.device({device}) {{", *lines, more, "}"])


@pytest.fixture
def saved(tmp_path):
    def save(*args, **named):
        (tmp_path / "d.mlir").write_text(design(*args, **named))
        return tmp_path / "d.mlir"

    return save


@pytest.fixture
def places(saved):
    def place(*args, **named):
        declared = read_file(saved(*args, **named), Report(), False).images[0].declarations
        place_tiles(declared)
        return [(tile.tile.column, tile.tile.row) for tile in declared.tiles]

    return place


def test_cores_fill_each_column_upwards_whatever_their_fifos(places):
    assert places("c0 c1 c2 c3 c4", "c0>c4") == [(0, 2), (0, 3), (0, 4), (0, 5), (1, 2)]


def test_what_is_given_is_kept_and_chooses_first(places):
    assert places("c0 c1(0,?) c2(?,5) c3(0,2)") == [(0, 4), (0, 3), (0, 5), (0, 2)]


def test_a_core_goes_where_it_reaches_the_buffer_that_it_uses(places):
    more = """%b = aie.buffer(%c1) : memref<i32>
        aie.core(%c0) { %x = memref.load %b[] : memref<i32>  aie.end }"""
    assert places("c0 c1(3,3)", more=more) == [(3, 2), (3, 3)]
    assert places("c0(3,3) c1", more=more) == [(3, 3), (2, 3)]


def test_a_cascade_leads_east_or_south(places):
    assert places("c0 c1", more="aie.cascade_flow(%c0, %c1)") == [(0, 2), (1, 2)]
    assert places("c0 c1", more="aie.cascade_flow(%c1, %c0)") == [(0, 2), (0, 3)]


def test_a_core_with_too_few_channels_goes_first_and_between_its_peers(places):
    found = places("c0 c1 c2 c3 s0", "s0>c3 s0>c3 c1>c3 c2>c3")
    assert found == [(0, 5), (0, 2), (0, 4), (0, 3), (0, 0)]


def test_shims_merge_until_their_channels_run_out(places):
    found = places("c0(2,2) c1(2,3) s0 s1 s2 s3", "s0>c0 s1>c0 s2>c1 c1>s3")
    assert found[2:] == [(2, 0), (2, 0), (1, 0), (2, 0)]


def test_shims_that_name_the_same_channel_do_not_merge(places):
    more = "aie.flow(%s0, DMA : 0, %c0, DMA : 0)  aie.flow(%s1, DMA : 0, %c0, DMA : 1)"
    assert places("c0 s0 s1", more=more) == [(0, 2), (0, 0), (1, 0)]


def test_a_memtile_and_its_shim_go_to_the_middle_of_their_cores(places):
    assert places("c0(2,2) c1(6,2) s0 m0", "s0>m0 m0>c0,c1")[2:] == [(4, 0), (4, 1)]


def test_a_shim_goes_only_where_there_is_a_dma(places):
    assert places("c0 s0", "s0>c0", device="xcve2302")[1] == (2, 0)


@pytest.mark.parametrize(
    ("tiles", "fifos", "more", "blamed"),
    [
        ("c0 c1 c2 c3 c4", "", "", "%c4"),
        ("c0(1,?)", "", "", "%c0"),
        ("m0(1,?)", "", "", "%m0"),
        ("m0 s0 s1 s2", "s0>m0 s1>m0 s2>m0", "", "%s2"),
        ("c0 c1", "", "aie.cascade_flow(%c0, %c1)", "%c1"),
        ("c0 c1 c2 c3 s0", "s0>c0 s0>c0 c1>c0 c2>c0 c3>c0", "", "%c0"),
    ],
)
def test_a_tile_without_a_place_is_named(places, tiles, fifos, more, blamed):
    error = failure("bad-tile", places, tiles, fifos, more, "npu1_1col")
    assert blamed in error.message
    assert error.line == marked(design(tiles), f"{blamed} =")


def test_only_fifos_that_could_be_of_either_kind_depend_on_placement(saved):
    fifos = "s0>c0 c0>c1 c1>c2,c3 c2>c2 c4>c5 c3>c4 c2>c3"
    path = saved("s0 c0 c1 c2 c3 c4(5,2) c5(5,3)", fifos, "aie.cascade_flow(%c2, %c3)")
    module = read_file(path, Report(), False)
    assert Guesses(module, Report()).configuration(*module.images).placed_fifos == ["f1", "f5"]


LOOP = """aie.flow(%s0, DMA : 0, %s1, DMA : 0)
aie.shim_dma_allocation @feed(%s0, MM2S, 0)
aie.shim_dma_allocation @drain(%s1, S2MM, 0)"""


def test_an_unplaced_design_runs_and_still_gives_no_stream(saved):
    script = Design.load(saved("s0 s1", more=LOOP))

    @script.sequence
    def copy(a: Buffer[i32, 64], b: Buffer[i32, 64]):
        script.channel("feed").start(a)
        script.channel("drain").start(b, token=True).wait()

    for _ in range(2):
        assert (codegen.Model(script).run(COUNT[:64])["b"] == COUNT[:64]).all()
        assert "the place of %s0" in failure(OPEN, codegen.build_txn, script).message


def test_a_finished_stream_is_not_run_on_our_placement():
    model = load(design("s0 s1", more=LOOP))
    assert (
        "%s0 and the place of %s1"
        in failure(OPEN, model.run_stream, stream_of(write(0, 0))).message
    )


def test_many_open_choices_give_one_error_at_the_first_use(saved):
    locks = "".join(f"%l{k} = aie.lock(%core)\n" for k in range(9))
    uses = "".join(f"aiex.set_lock(%l{k % 9}, 1)\n" for k in range(60))
    path = saved("", more=f"%core = aie.tile(0, 2)\n{locks}aie.runtime_sequence() {{\n{uses}}}")
    error = failure(OPEN, codegen.build_txn, path)
    assert "the id of %l0, the id of %l1, the id of %l2 and 6 more choices" in error.message
    assert error.line == marked(path.read_text(), "runtime_sequence") + 1
