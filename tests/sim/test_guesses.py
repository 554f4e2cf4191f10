"""The model's own sequences may rest on its guesses, and no other stream may."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

import codegen
from codegen.lang import Buffer, Design, i32
from tests.support.designs import marked
from tests.support.rig import COUNT, failure, load, stream_of, write

OPEN = "needs-lowered-input"
BARRIER = """aie.device(npu2) {
%core = aie.tile(0, 2)
%n = aie.buffer(%core) {sym_name = "n"} : memref<1xi32>
%twice = aie.buffer(%core) {sym_name = "twice"} : memref<1xi32>
%go = aie.lock(%core)
aie.core(%core) {
  %c0 = arith.constant 0 : index
  aie.use_lock(%go, Acquire, 1)
  %x = memref.load %n[%c0] : memref<1xi32>
  %y = arith.addi %x, %x : i32
  memref.store %y, %twice[%c0] : memref<1xi32>
  aie.end
}
aie.runtime_sequence(%value: i32) {
  aiex.npu.rtp_write(@n, 0, %value) : i32
  aiex.set_lock(%go, 1)
  MORE
} }"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "open.mlir").write_text(BARRIER.replace("MORE", ""))
    return tmp_path / "open.mlir"


@pytest.fixture
def script(path):
    design = Design.load(path)

    @design.sequence
    def start(value: int):
        design.buffer("n")[0] = value
        design.lock("go").set(1)

    return design


@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_a_sequence_reaches_a_parameter_and_a_barrier_that_the_model_has_placed(path, backend):
    model = codegen.Model(path, backend=backend)
    for value in (21, 4):
        model.run(value)
        assert model.buffer("twice")[0] == 2 * value
        model.reset()


def test_check_and_explain_choose_too(path):
    assert not codegen.check(path, [3]).diagnostics
    assert "set_lock" in codegen.explain(path, [3], op=1)


def test_a_raw_write_does_not_reach_what_the_sequence_has_not_named():
    text = BARRIER.replace("MORE", "aiex.npu.write32 {address = 0x200004, value = 1} // here")
    assert failure(OPEN, load(text).run, 1).line == marked(text)


@pytest.mark.parametrize("address", [0x200000, 0x21F000])
def test_a_finished_stream_does_not_reach_what_a_sequence_has_named(path, address):
    model = codegen.Model(path)
    model.run(1)
    failure(OPEN, model.run_stream, stream_of(write(address, 1)))


def refusals(design, folder):
    for function, *args in (
        (codegen.build_txn, [1]),
        (codegen.compile_txn,),
        (codegen.emit_c, folder),
        (codegen.to_mlir,),
    ):
        yield failure(OPEN, function, design, *args).message


def test_a_design_that_is_on_a_model_gives_no_stream_that_rests_on_its_guesses(script, tmp_path):
    before = list(refusals(script, tmp_path / "c"))
    for value in (5, 6):
        model = codegen.Model(script)
        assert list(refusals(script, tmp_path / "c")) == before
        model.run(value)
        assert model.buffer("twice")[0] == 2 * value
        assert list(refusals(script, tmp_path / "c")) == before


USES = {
    "buffer": lambda kept, host: kept("buffer", "n").__setitem__(0, 1),
    "descriptor": lambda kept, host: kept("tile", 0, 2).mm2s(0).start(kept("buffer", "n")),
    "lock": lambda kept, host: kept("lock", "go").set(1),
    "channel": lambda kept, host: kept("channel", "feed").start(host),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_part_that_a_script_keeps_from_a_model_gives_no_stream(path, use):
    shim = """%shim = aie.logical_tile<ShimNOCTile>(?, ?)
        aie.shim_dma_allocation @feed(%shim, MM2S, 0)
        %n ="""
    path.write_text(path.read_text().replace("%n =", shim))
    design = Design.load(path)
    kept = cache(lambda kind, *name: getattr(design, kind)(*name))

    @design.sequence
    def start(host: Buffer[i32, 4]):
        use(kept, host)

    for _ in range(2):
        codegen.Model(design).run()
        failure(OPEN, codegen.build_txn, design)


def test_a_design_with_fifos_is_the_same_before_and_after_a_model():
    design = Design("npu2")
    there = design.fifo("there", i32, 4, design.shim(0), design.memtile(0))
    back = there.forward("back", design.shim(0))

    @design.sequence
    def copy(a: Buffer[i32, 4], b: Buffer[i32, 4]):
        there.start(a)
        back.start(b, token=True).wait()

    before = codegen.build_txn(design), codegen.to_mlir(design)
    for _ in range(2):
        assert (codegen.Model(design).run(COUNT[:4])["b"] == COUNT[:4]).all()
        assert (codegen.build_txn(design), codegen.to_mlir(design)) == before


def test_another_thread_sees_no_guess(script):
    def on_a_model():
        return [codegen.explain(script, [1], op=0) for _ in range(20)]

    with ThreadPoolExecutor(1) as pool:
        explained = pool.submit(on_a_model)
        while not explained.done():
            with pytest.raises(codegen.CodegenError, match=OPEN):
                codegen.build_txn(script, [1])
        assert len(set(explained.result())) == 1
