"""Fifos, links, and the parts whose address or id a Python design chooses."""

import numpy as np
import pytest

import codegen
from codegen.cli import main
from codegen.lang import Buffer, Design, bf16, i8, i32, scope
from tests.support.harness import ROOT, diagnose, saved
from tests.support.rig import quietly

DATA = np.arange(128, dtype=np.int32)


def moved(design, feed, drain, words, folder):
    """Gives what comes out for `DATA`, which must be the same for the printed design."""

    @design.sequence
    def run(x: Buffer[i32, 128], y: Buffer[i32, words]):
        with scope():
            if feed:
                feed.start(x)
            drain.start(y)

    printed = folder / "printed.mlir"
    printed.write_text(codegen.to_mlir(design))
    results = [np.zeros(words, np.int32) for _ in range(2)]
    for source, result in zip((design, printed), results, strict=True):
        quietly(codegen.Model(source).run_stream, codegen.build_txn(source), DATA.copy(), result)
    assert (results[0] == results[1]).all()
    return results[0]


BLOCKS = DATA.reshape(2, 8, 8)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, BLOCKS),
        ({"shape": 16}, BLOCKS),
        ({"packet": 5}, BLOCKS),
        ({"repeat": 3}, BLOCKS.repeat(3, axis=0)),
        ({"to_stream": [(8, 1), (8, 8)]}, BLOCKS.transpose(0, 2, 1)),
        (
            {"to_stream": [(8, 8), (8, 1)], "pad": [(1, 0), (2, 3)], "pad_value": -7},
            np.pad(BLOCKS, [(0, 0), (1, 0), (2, 3)], constant_values=-7),
        ),
    ],
)
def test_a_memtile_forwards_objects(options, expected, tmp_path):
    design = Design("npu2")
    feed = design.fifo("feed", i32, (8, 8), design.shim(0), design.memtile(1), packet=3)
    drain = feed.forward("drain", design.shim(2).s2mm(1), **options)
    assert (moved(design, feed, drain, expected.size, tmp_path) == expected.ravel()).all()


def test_objects_are_split_and_joined_in_the_order_of_the_tiles(tmp_path):
    design = Design("npu2")
    left, right = design.tile(0, 2), design.tile(1, 2)
    feed = design.fifo("feed", i32, (4, 8), design.shim(0), design.memtile(0), depth=3)
    drain = design.fifo("drain", i32, (4, 8), design.memtile(1), design.shim(0))
    parts, results = feed.split([left, right], packet=1), drain.join([right, left], depth=1)
    assert [(part.name, part.shape) for part in parts] == [("feed_0", (2, 8)), ("feed_1", (2, 8))]
    for tile, part, result in zip((left, right), parts, results[::-1], strict=True):
        design.worker(tile, part, result)(copy_objects)
    expected = DATA.reshape(4, 2, 16)[:, ::-1].ravel()
    assert (moved(design, design.channel("feed"), drain, 128, tmp_path) == expected).all()


def copy_objects(source, target):
    for _ in range(4):
        given, result = source.acquire().ravel(), target.acquire().ravel()
        for k in range(len(given)):
            result[k] = given[k]
        source.release()
        target.release()


@pytest.mark.parametrize(
    ("element", "values", "expected"),
    [
        (i8, [-1, range(8)], np.array([-1] * 8 + [*range(8)], np.int8)),
        (bf16, [[[1.5] * 4, [-2] * 4]], np.array([0x3FC0] * 4 + [0xC000] * 4, np.uint16)),
    ],
)
def test_initial_values_come_out_first(element, values, expected, tmp_path):
    design = Design("npu2")
    table = design.fifo("table", element, (2, 4), design.memtile(0), design.shim(0), initial=values)
    assert moved(design, None, table, 4, tmp_path).tobytes() == expected.tobytes()


@pytest.mark.parametrize("row", [3, 5])
@pytest.mark.parametrize(
    ("depth", "options"), [(1, {}), (4, {}), ([1, 3], {}), (3, {"from_stream": [(8, 1), (8, 8)]})]
)
def test_a_fifo_holds_as_many_objects_as_it_was_asked_to(row, depth, options):
    def can_hold(count):
        design = Design("npu2")
        producer = design.tile(0, 2)
        data = design.fifo("data", i32, 64, producer, design.tile(0, row), depth=depth, **options)
        done = design.fifo("done", i32, 1, producer, design.shim(0))

        @design.worker(producer)
        def fill():
            for fifo in [data] * count + [done]:
                fifo.acquire()
                fifo.release()

        @design.worker(design.tile(0, row))
        def hold():
            data.acquire()

        @design.sequence
        def run(flag: Buffer[i32, 1]):
            done.start(flag, token=True).wait()

        try:
            quietly(codegen.Model(design).run_stream, codegen.build_txn(design))
        except codegen.CodegenError as error:
            assert "error[deadlock]" in str(error)
            return False
        return True

    is_shared = row == 3 and isinstance(depth, int) and not options
    room = depth if is_shared else np.broadcast_to(depth, 2).sum()
    assert can_hold(int(room)) and not can_hold(int(room) + 1)


def test_no_branch_of_a_broadcast_from_a_shim_gets_an_object_ahead():
    design = Design("npu2")
    wide, idle = design.tile(0, 2), design.tile(1, 2)
    feed = design.fifo("feed", i32, 16, design.shim(0), [wide, idle], depth=[2, 3, 2])
    done = design.fifo("done", i32, 1, wide, design.shim(0))

    @design.worker(wide)
    def take_three():
        feed.acquire(3)
        done.acquire()
        done.release()

    @design.sequence
    def run(x: Buffer[i32, 48], flag: Buffer[i32, 1]):
        feed.start(x)
        done.start(flag, token=True).wait()

    with pytest.raises(codegen.CodegenError, match=r"error\[deadlock\]"):
        quietly(codegen.Model(design).run_stream, codegen.build_txn(design))


def test_the_printed_design_has_every_choice_that_the_stream_relies_on(tmp_path):
    design = Design("npu2")
    shim, core = design.shim(0), design.tile(0, 2)
    shim.mm2s(0, "raw")
    core.buffer("fixed", i8, 100, address=1024)
    core.lock("last", 15)
    counts, go = core.buffer("counts", i32, 2), core.lock("go")
    feed = design.fifo("feed", i32, 16, shim, core)

    @design.sequence
    def run(x: Buffer[i32, 16], n: i32):
        counts[1] = n
        go.set(1)
        feed.start(x)

    before = quietly(codegen.build_txn, design, [7])
    quietly(codegen.Model(design).run_stream, before)
    text = quietly(codegen.to_mlir, design)
    for choice in ('address = 1152 : i32, sym_name = "counts"', "_0_2, 14)", "end_port<DMA : 1>"):
        assert choice in text
    assert text.count("aie.buffer") == 2 and text.count("aie.shim_dma_allocation") == 1
    assert quietly(codegen.build_txn, design, [7]) == before


HEAD = """from codegen.lang import *
design = Design("npu2")
shim, mem, core, far = design.shim(0), design.memtile(0), design.tile(0, 2), design.tile(3, 3)
a = design.fifo("a", i32, 64, shim, mem, depth=3)
def fifo(*ends, name="f", size=64, **options): return design.fifo(name, i32, size, *ends, **options)
b, c = fifo(mem, core, name="b", size=32), fifo(mem, far, name="c", size=16)
"""
NEW = 'design.fifo("f", i32, 64, '
WRONG = [
    ('design.fifo("a", i32, 64, mem, core)', "redefined-name", "named a"),
    ('design.fifo("f", int, 64, mem, core)', "type-mismatch", "element type"),
    ('design.fifo("f", i32, (), mem, core)', "bad-buffer", "fixed shape"),
    (NEW + "(0, 1), core)", "type-mismatch", "a tile"),
    (NEW + "mem, a)", "type-mismatch", "a tile"),
    (NEW + "mem, [])", "bad-tile", "one consumer"),
    (NEW + "mem, [core, core])", "bad-tile", "different tiles"),
    (NEW + "mem, Design('npu2').shim(0))", "bad-tile", "another design"),
    (NEW + "mem, core, deep=2)", "undefined-name", "deep"),
    (NEW + "mem, core, depth=0)", "bad-buffer", "depth"),
    (NEW + "mem, [core, far], depth=[2, 2])", "type-mismatch", "2 depths for 3 ends"),
    (NEW + "mem, core, to_stream=[8, 1])", "type-mismatch", "pairs"),
    (NEW + "shim, core, to_stream=[(64, 1)])", "bad-tile", "no dimensions"),
    (NEW + "mem, core, from_stream={far: [(64, 1)]})", "bad-tile", "not a consumer"),
    (NEW + "core, far, to_stream=[(62, 1)], pad=[(1, 1)])", "bad-padding", "memtile"),
    (NEW + "mem, far, pad_value=1)", "bad-padding", "pad="),
    (NEW + "mem, far, to_stream=[(64, 1)], pad=[(8, 8)])", "bad-padding", "80 elements"),
    ("fifo(mem, far, name='g', packet=1)\n" + NEW + "mem, core, packet=1)", "bad-channel", "id 1"),
    (NEW + "shim, core, repeat=2)", "repeat-range", "shim"),
    (NEW + "shim, core, initial=[0])", "bad-buffer", "shim"),
    (NEW + "mem, core, depth=2, initial=[0])", "bad-buffer", "1 initial values"),
    (NEW + "mem, core, initial=[[1, 2]])", "length-mismatch", "(2,)"),
    (NEW + "mem, core, initial=[1 << 31])", "field-range", "2147483648"),
    (NEW + "mem, core, initial=[0.5])", "field-range", "0.5"),
    (NEW + "mem, core, initial=['x'])", "type-mismatch", "numbers"),
    (NEW + "mem.s2mm(0), core)", "bad-channel", "MM2S"),
    (NEW + "shim.mm2s(0), core)", "bad-channel", "the fifo a has"),
    ("shim.mm2s(1, 'raw')\n" + NEW + "shim, core)", "bad-channel", "the name raw has"),
    ("shim.mm2s(0, 'raw')", "bad-channel", "the fifo a has"),
    ("design.connect(a, core.s2mm(0))", "bad-channel", "flow"),
    ("a.cons(core)", "bad-channel", "no consumer on tile (0, 2)"),
    ("a.acquire()", "unsupported-op", "only a worker"),
    ("a.split([core, far, design.tile(1, 2)])", "length-mismatch", "3 equal parts"),
    ("b.forward('f', far)", "bad-tile", "memtile"),
    ("design.link(a, mem)", "type-mismatch", "a fifo"),
    ("design.link(b, c)", "bad-channel", "no consumer on tile (0, 1)"),
    ("design.link([a, b], [b, c])", "type-mismatch", "one fifo"),
    ("design.link(a, [b, b])", "redefined-name", "twice"),
    ("design.link(a, b)\ndesign.link(a, c)", "redefined-name", "already"),
    ("design.link(a, [b, c])", "length-mismatch", "48 elements"),
    ("design.link(a, [b, c], offsets=[32, 0])", "type-mismatch", "rise"),
    ("f = fifo(mem, core, depth=2)\ndesign.link(a, f)", "bad-buffer", "3 for a, 2 for f"),
    ("core.buffer('p', i8, 4)\ncore.buffer('q', i8, 4, address=1024)", "bad-buffer", "overlaps p"),
    ("core.buffer('p', i8, 65536)", "bad-buffer", "no room"),
    ("[core.lock(f'l{k}') for k in range(16)]\ncore.lock('l')", "bad-lock", "all 16"),
    ("@design.sequence\ndef f(x: Buffer[i32, 8]): b.start(x)", "bad-channel", "no end on a shim"),
    ("@design.sequence\ndef f(): " + NEW + "mem, core)", "unsupported-op", "outside"),
]


@pytest.mark.parametrize(("text", "code", "words"), WRONG)
def test_a_mistake_is_reported_at_its_line(text, code, words):
    (error,) = diagnose(HEAD + text)
    assert (error.code, error.line) == (code, len((HEAD + text).splitlines())), error
    assert words in error.message


def test_a_design_that_does_not_fit_its_tiles_is_not_printed(tmp_path):
    source = tmp_path / "large.py"
    large = 'design.fifo("f", i32, 16384, mem, core)\n'
    source.write_text(f"{HEAD}{large}@design.sequence\ndef run(): pass")
    with pytest.raises(codegen.CodegenError, match=r"large.py:7:.*error"):
        codegen.to_mlir(source)


@pytest.mark.parametrize(
    "text",
    [
        "@design.sequence\ndef b(): pass",
        "@design.sequence\ndef run(): pass\nk = design.kernel('run', 'a.c')\n"
        "@design.worker(core)\ndef work(): k()",
    ],
)
def test_a_symbol_is_not_printed_twice(text, tmp_path):
    with pytest.raises(codegen.CodegenError, match=r"redefined-name.*the name (b|run),"):
        codegen.to_mlir(saved(HEAD + text, tmp_path))


def test_a_task_beside_the_fifos_of_a_memtile_is_printed_but_not_streamed(tmp_path):
    text = "x = mem.buffer('x', i32, 8)\n@design.sequence\ndef run(): mem.mm2s(5).start(x)"
    source = saved(HEAD + text, tmp_path)
    assert "dma_configure_task(%tile_0_1, MM2S, 5)" in quietly(codegen.to_mlir, source)
    with pytest.raises(codegen.CodegenError, match="needs-lowered-input"):
        codegen.build_txn(source)


def test_setup_and_kernel_files_import_their_neighbours(tmp_path):
    (tmp_path / "ends.py").write_text("ENDS = 'feed', 'drain'\n")
    (tmp_path / "setup.py").write_text(
        "def setup(model):\n    from ends import ENDS\n    model.loopback(*ENDS)\n"
    )
    (tmp_path / "factor.py").write_text("FACTOR = 3\n")
    (tmp_path / "kernels.py").write_text(
        "from factor import FACTOR\ndef fill(out): out[:] = FACTOR\n"
    )
    (tmp_path / "design.mlir").write_text(FILLS)
    data, result = tmp_path / "data.npy", tmp_path / "result.npy"
    np.save(data, np.arange(256, dtype=np.int32))
    line = f"run {ROOT}/examples/pingpong.mlir --args 1 --in 0={data} --out output={result}"
    assert main([*line.split(), "--setup", str(tmp_path / "setup.py")]) == 0
    assert (np.load(result)[:256] == np.load(data)).all()
    line = f"run {tmp_path}/design.mlir --kernel {tmp_path}/kernels.py --out 0={result}"
    assert main(line.split()) == 0
    assert np.load(result).tolist() == [3] * 4


FILLS = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @out(%core, {%shim}, 1 : i32) : !aie.objectfifo<memref<4xi32>>
  func.func private @fill(memref<4xi32>)
  aie.core(%core) {
    %object = aie.objectfifo.acquire @out(Produce, 1) : memref<4xi32>
    func.call @fill(%object) : (memref<4xi32>) -> ()
    aie.objectfifo.release @out(Produce, 1)
    aie.end
  }
  aie.runtime_sequence(%y: memref<4xi32>) {
    %task = aiex.dma_configure_task_for @out {
      aie.dma_bd(%y : memref<4xi32>, 0, 4)
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%task)
    aiex.dma_await_task(%task)
  }
}
"""
