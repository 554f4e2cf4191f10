"""Cases that the property tests have found, cut down."""

import pytest

from tests.support.designs import descriptors, design, ops, task
from tests.support.harness import Compiled

LONG_MIN, LONG_MAX = -(2**63), 2**63 - 1


def written(built, *args):
    return [op[4] for op in ops(built.words(*args))]


def show(name, type):
    cast = "trunci" if type == "i64" else "extui"
    return f"""%shown = arith.{cast} {name} : {type} to i32
        aiex.npu.write32(%zero, %shown) : i32, i32\n"""


@pytest.mark.parametrize("type", ["i8", "i16"])
def test_a_narrow_step_draws_no_sign_warning(type):
    body = f"""%first = arith.constant 120 : {type}
        %end = arith.constant 126 : {type}
        scf.for %i = %first to %end step %step : {type} {{ {show("%i", type)} }}"""
    assert written(Compiled(design(body, f"%step: {type}")), 4) == [120, 124]


def test_a_narrow_size_draws_no_sign_warning():
    body = """%a = arith.extsi %rows : i8 to i64
        %b = arith.extsi %columns : i16 to i64
        aiex.npu.dma_memcpy_nd(%host[0, 0, %b, %a][1, %a, %b, %a][0, %b, %a, 2])
            {id = 0 : i64, metadata = @in} : memref<?xi32>"""
    built = Compiled(design(body, "%host: memref<?xi32>, %rows: i8, %columns: i16"))
    ((_, words),) = descriptors(ops(built.words(3, 5)))
    assert words[0] == 45


def test_the_most_negative_number_can_be_added_to_a_small_one():
    body = f"""%least = arith.constant {LONG_MIN} : i64
        %wide = arith.extui %byte : i8 to i64
        %sum = arith.addi %wide, %least : i64\n"""
    assert written(Compiled(design(body + show("%sum", "i64"), "%byte: i8")), -2) == [254]


def test_a_sum_may_need_an_unsigned_type_though_an_operand_is_negative():
    body = f"""%most = arith.constant {LONG_MAX} : i64
        %wide = arith.extsi %byte : i8 to i64
        %sum, %carry = arith.addui_extended %wide, %most : i64, i1\n"""
    built = Compiled(design(body + show("%carry", "i1"), "%byte: i8"))
    assert [written(built, byte) for byte in (-128, -1, 0, 127)] == [[1], [1], [0], [0]]


def test_a_lone_wide_element_may_have_any_stride_at_run_time_too():
    bd = "offset = 0 len = %length sizes = [%size] strides = [%stride]"
    arguments = "%host: memref<?xi64>, %length: i32, %size: i64, %stride: i64"
    built = Compiled(design(task("a", bd, buffer="%host : memref<?xi64>"), arguments))
    assert built(1, 1, 5).status == built(2, 2, 1).status == "NPU_OK"
    assert built(2, 2, 5).status == "NPU_ERR_STRIDE_RANGE"
