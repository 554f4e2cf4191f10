"""Each run of a check starts from what the user gave."""

import numpy as np
import pytest

import codegen
from codegen.cli import main
from tests.support.harness import saved
from tests.support.rig import core_design, push, shim_bd, stream_of, token, write

pytestmark = pytest.mark.model


@pytest.mark.parametrize(("value", "codes"), [(1, []), (0, ["division-by-zero"])])
def test_each_run_sees_what_setup_wrote_to_a_buffer(value, codes, tmp_path):
    body = """%v = memref.load %out[%c0] : memref<64xi32>
        %q = arith.divsi %one, %v : i32
        memref.store %q, %out[%c1] : memref<64xi32>
        memref.store %zero, %out[%c0] : memref<64xi32>"""
    text = core_design(body).replace("runtime_sequence()", "runtime_sequence(%n: i32)")

    def setup(model):
        model.buffer("out")[0] = value

    verdict = codegen.check(saved(text, tmp_path), [range(3)], setup=setup)
    assert [item.code for item in verdict.diagnostics] == codes


@pytest.mark.parametrize(("offset", "codes"), [(0, []), (1 << 20, ["out-of-bounds"])])
def test_a_run_sees_what_setup_wrote_to_the_scratchpad(offset, codes, tmp_path):
    text = "aie.device(npu2) { aie.runtime_sequence(%a: memref<64xi32>) {} }"
    create, add_to_address = [10, 8, 0, 0], [12 | 1 << 8, 1, 0x1D004]
    send = write(0x1D214, push(0, issue=True)), token(0, 0, 1)
    stream = stream_of(create, *shim_bd(0, 1), add_to_address, *send)

    def setup(model):
        model.scratchpad[1] = offset

    verdict = codegen.check(saved(text, tmp_path), stream=stream, setup=setup)
    assert [item.code for item in verdict.diagnostics] == codes


def test_an_input_that_a_run_overwrites_is_restored(tmp_path, monkeypatch):
    transfer = "aiex.npu.dma_memcpy_nd(%a[0,0,0,0][1,1,1,4][0,0,0,1]) {} : memref<4xi32>"
    text = f"""aie.device(npu2) {{
        %shim = aie.tile(0, 0)
        aie.shim_dma_allocation @feed(%shim, MM2S, 0)
        aie.shim_dma_allocation @drain(%shim, S2MM, 0)
        aie.runtime_sequence(%a: memref<4xi32>, %n: i32) {{
            {transfer.format("{id = 0, metadata = @feed, issue_token = true}")}
            aiex.npu.dma_wait {{symbol = @feed}}
            {transfer.format("{id = 1, metadata = @drain}")}
            aiex.npu.dma_wait {{symbol = @drain}}
        }} }}"""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.arange(4, dtype=np.int32))
    (tmp_path / "setup.py").write_text(
        "def count_up(words):\n"
        "    assert words.tolist() == [0, 1, 2, 3]\n"
        "    return words + 1\n"
        "def setup(model):\n"
        "    model.kernel(count_up, {'feed': '4i4'}, 'drain')\n"
    )
    flags = ["--args", "n=0..3", "--in", "a=a.npy", "--setup", "setup.py", "--dispatches", "1"]
    assert main(["check", str(saved(text, tmp_path)), *flags]) == 0


def test_a_stall_that_setup_has_set_holds_in_each_run(tmp_path):
    text = """aie.device(npu2) {
        %shim = aie.tile(0, 0)
        aie.shim_dma_allocation @drain(%shim, S2MM, 0)
        aie.runtime_sequence(%a: memref<64xi32>, %n: i64) {
            aiex.npu.dma_memcpy_nd(%a[0,0,0,0][1,1,1,%n][0,0,0,1]) {id = 0, metadata = @drain}
                : memref<64xi32>
            aiex.npu.dma_wait {symbol = @drain}
        } }"""

    def verdict(lengths):
        path = saved(text, tmp_path)
        return codegen.check(
            path, [lengths], dispatches=1, setup=lambda m: m.stall("drain", after=8)
        )

    assert verdict(range(1, 9)).ok
    assert [(f.code, f.arguments) for f in verdict(range(1, 12)).diagnostics] == [
        ("deadlock", {"n": 9})
    ]
