"""`check --dispatches` runs the sequence several times on one array."""

import json
import shlex

import pytest

import codegen
from codegen.cli import main
from tests.support.harness import saved

pytestmark = pytest.mark.model

TWO_BLOCKS = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  %data = aie.buffer(%tile) {address = 0 : i32} : memref<16xi32>
  aie.flow(%tile, DMA : 0, %shim, DMA : 0)
  aie.shim_dma_allocation @drain(%shim, S2MM, 0)
  aie.mem(%tile) {
    aie.dma_start(MM2S, 0, ^send, ^end, repeat_count = 1)
  ^send:
    aie.dma_bd(%data : memref<16xi32>, 0, 16)
    aie.next_bd ^end
  ^end:
    aie.end
  }
  aie.runtime_sequence(%a: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0,0,0,0][1,1,1,16][0,0,0,1]) {id = 0, metadata = @drain}
        : memref<16xi32>
    aiex.npu.dma_wait {symbol = @drain}
  }
}"""


@pytest.mark.parametrize(("dispatches", "found"), [(1, []), (2, []), (4, [("deadlock", 3)])])
def test_a_program_that_ends_serves_only_so_many_dispatches(dispatches, found, tmp_path):
    verdict = codegen.check(saved(TWO_BLOCKS, tmp_path), dispatches=dispatches)
    assert [(item.code, item.dispatch) for item in verdict.diagnostics] == found


def test_the_replay_has_the_dispatches(tmp_path, capsys):
    path = str(saved(TWO_BLOCKS, tmp_path))
    assert main(["check", path, "--dispatches", "3", "--format", "json"]) == 1
    printed = capsys.readouterr()
    assert "in: dispatch 3" in printed.err
    (finding,) = json.loads(printed.out)["diagnostics"]
    assert main(shlex.split(finding["replay"])[1:]) == 1
    assert "error[deadlock]" in capsys.readouterr().err


def test_no_dispatch_at_all_is_refused(tmp_path):
    with pytest.raises(ValueError, match="at least 1"):
        codegen.check(saved(TWO_BLOCKS, tmp_path), dispatches=0)
