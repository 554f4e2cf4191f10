"""Cores read the scratchpad parameters that the sequence copies to them."""

import ml_dtypes
import numpy as np
import pytest

import codegen
from tests.support.harness import saved
from tests.support.rig import failure, load

READS = """%n = aiex.read_scratchpad_parameter @n : i32
    %x = "aiex.read_scratchpad_parameter"() <{parameter = @x}> : () -> bf16
    %wide = arith.extf %x : bf16 to f32
    aie.put_stream(%port : i32, %n : i32)
    aie.put_stream(%port : i32, %wide : f32)
"""


def design(body):
    return f"""aiex.scratchpad_parameter @x : bf16
    aiex.scratchpad_parameter @n : i32
    aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %tile = aie.tile(0, 2)
      aie.flow(%tile, Core : 0, %shim, DMA : 0)
      aie.shim_dma_allocation @out(%shim, S2MM, 0)
      aie.core(%tile) {{
        %port = arith.constant 0 : i32
        {body}
        aie.end
      }}
      aie.runtime_sequence(%y: memref<2xi32>) {{
        %out = aiex.dma_configure_task_for @out {{
          aie.dma_bd(%y : memref<2xi32>, 0, 2)
          aie.end
        }} {{issue_token = true}}
        aiex.dma_start_task(%out)
        aiex.dma_await_task(%out)
      }}
    }}"""


def sent(model, x, n):
    model.scratchpad[:2] = int(ml_dtypes.bfloat16(x).view(np.uint16)) << 2, n << 2
    result = np.zeros(2, np.int32)
    model.run(result)
    return float(result.view(np.float32)[1]), int(result[0])


def test_a_core_starts_only_once_its_parameters_are_there():
    assert sent(load(design(READS)), -1.5, 2**30 - 1) == (-1.5, 2**30 - 1)


def test_a_core_that_waits_in_each_round_sees_the_values_of_each_dispatch():
    rounds = (
        f"cf.br ^round\n^round:\n aiex.wait_scratchpad_parameters\n {READS} cf.br ^round\n^end:"
    )
    model = load(design(rounds))
    assert [sent(model, x, n) for x, n in [(2, 7), (0.25, 9)]] == [(2, 7), (0.25, 9)]


def test_no_stream_is_written_out_with_the_places_that_the_model_chooses(tmp_path):
    failure("needs-lowered-input", codegen.emit_c, saved(design(READS), tmp_path), tmp_path / "c")


@pytest.mark.parametrize(
    ("code", "read"), [("undefined-name", "@m : i32"), ("type-mismatch", "@n : i16")]
)
def test_a_read_must_match_a_declaration(code, read):
    failure(code, load, design(f"%v = aiex.read_scratchpad_parameter {read}"))
