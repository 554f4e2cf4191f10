"""A script may name parts of a loaded design whose places the file leaves to aiecc."""

import pytest

import codegen

DESIGN = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %first = aie.buffer(%mem) {sym_name = "first"} : memref<64xi32>
  %words = aie.buffer(%mem) {sym_name = "words"} : memref<2xi32>
  %other = aie.lock(%mem) {init = 0 : i32, sym_name = "other"}
  %full = aie.lock(%mem) {init = 0 : i32, sym_name = "full"}
  aie.flow(%mem, DMA : 0, %shim, DMA : 0)
  aie.memtile_dma(%mem) {
    aie.dma(MM2S, 0) [{
      aie.use_lock(%full, AcquireGreaterEqual, 1)
      aie.dma_bd(%words : memref<2xi32>)
      aie.use_lock(%other, Release, 1)
    }]
    aie.end
  }
}"""
SCRIPT = """from codegen.lang import *
design = Design.load("real.mlir")
words, full = design.buffer("words"), design.lock("full")
@design.sequence
def send(y: Buffer[i32, 2]):
    words[:] = [7, 8]
    full.set(1)
    design.tile(0, 0).s2mm(0).start(y, token=True).wait()
"""


def test_the_model_chooses_their_places_and_a_stream_does_not(tmp_path):
    (tmp_path / "real.mlir").write_text(DESIGN)
    (script := tmp_path / "send.py").write_text(SCRIPT)
    assert codegen.Model(script).run()["y"].tolist() == [7, 8]
    with pytest.raises(codegen.CodegenError, match=r"send.py:6:.*the address of @words"):
        codegen.build_txn(script)
