"""Transfers stay within their buffers, and the header says how large those must be."""

import re

import numpy as np
import pytest

import codegen
from tests.support.designs import (
    HOST,
    design,
    here,
    loop,
    marked,
    memcpy,
    start,
    task,
    token_task,
    wait,
)
from tests.support.harness import Compiled, diagnose
from tests.support.rig import load

OUT = "%shim, S2MM, 0"
UNSIZED = "%host : memref<?xi32>"
RTP = "aiex.npu.rtp_write(@l1, {}, 1)\n".format


def needed(text, **options):
    found = re.findall(r"seq_BUFFER_(\d+)_BYTES (\d+)U", Compiled(text, **options).header)
    return {int(position): int(size) for position, size in found}


@pytest.mark.parametrize(
    "op",
    [
        task("a", "offset = 4093 len = 4"),
        task("a", "len = 8 sizes = [2, 4] strides = [4093, 1]"),
        memcpy("2, 1, 1, 4", "4093, 0, 0, 1"),
        RTP(1024),
    ],
)
def test_a_constant_overrun_is_an_error_unless_types_are_loose(op):
    text = design(here(op))
    (error,) = diagnose(text)
    assert (error.severity, error.code, error.line) == ("error", "out-of-bounds", marked(text))
    assert "--loose-types" in error.help
    assert diagnose(text, loose_types=True) == []


def test_a_dma_stays_within_a_tiles_buffer_even_with_loose_types():
    text = design(task("a", "len = 1028", "%core, MM2S, 0", "%l1 : memref<1024xi32>"))
    assert [error.code for error in diagnose(text, loose_types=True)] == ["out-of-bounds"]


def test_the_header_gives_the_bytes_that_are_touched():
    assert needed(design(task("a", "offset = 4092 len = 4"))) == {0: 16384}
    assert needed(design(task("a", "offset = 8 len = 4"))) == {0: 48}
    assert needed(design(task("a", "len = 5000")), loose_types=True) == {0: 20000}
    assert needed(design(task("a", "offset = 8 len = 4", buffer=UNSIZED), UNSIZED)) == {0: 48}


def test_a_computed_reach_is_bounded_by_the_type_or_else_unknown():
    text = design(task("a", "offset = %x len = 4"))
    assert needed(text) == {0: 16384}
    assert needed(text, loose_types=True) == {}
    assert Compiled(text, loose_types=True)(0, 0, 5000, 0).status == "NPU_OK"


def test_the_reach_of_a_raw_patch_is_unknown():
    patch = "aiex.npu.address_patch(%zero : i32) {addr = 0x1D004 : ui32, arg_idx = 0 : i32}\n"
    assert needed(design(task("a") + patch)) == {}


@pytest.mark.parametrize("length", ["5000", "%x"])
def test_with_loose_types_the_model_goes_by_the_bytes_touched(length):
    body = token_task("a", f"len = {length}", OUT) + start("a") + wait("a")
    model = load(design(body, f"{HOST}, %x: i32"), loose_types=True)
    model.source("out", np.arange(5000, dtype=np.int32))
    assert model.run(x=5000)["host"].tolist() == list(range(5000))


def test_with_loose_types_a_buffer_is_no_smaller_than_its_type():
    body = token_task("a", "len = %x", OUT) + start("a") + wait("a")
    model = load(design(body, f"{HOST}, %x: i32"), loose_types=True)
    model.source("out", np.ones(8, np.int32))
    assert model.run(x=8)["host"].tolist() == [1] * 8 + [0] * 4088


@pytest.mark.parametrize("tile", ["", ", column = 0 : i32, row = 1 : i32"])
def test_a_block_write_stays_within_its_tile(tile):
    data = "memref.global constant @four : memref<4xi32> = dense<[1, 2, 3, 4]>"
    body = "%w = memref.get_global @four : memref<4xi32>\n"
    write = "aiex.npu.blockwrite(%w) {{address = {} : ui32{}}} : memref<4xi32>\n".format
    assert diagnose(design(body + write(0xFFFF0, tile), extra=data)) == []
    (error,) = diagnose(design(body + write(0xFFFF4, tile), extra=data))
    assert error.code == "offset-range"


def test_with_several_devices_main_is_taken(tmp_path):
    other = design(loop(task("a"))).replace("(npu2)", "(npu2) @other")
    main = design(task("a"), HOST)
    (tmp_path / "both.mlir").write_text(f"module {{\n{other}{main}}}\n")
    (tmp_path / "main.mlir").write_text(main)
    assert codegen.build_txn(tmp_path / "both.mlir") == codegen.build_txn(tmp_path / "main.mlir")
    assert list(codegen.Model(tmp_path / "both.mlir").run()["host"].shape) == [4096]
    assert (
        len(
            list(
                filter(lambda p: p.suffix == ".c", codegen.emit_c(tmp_path / "both.mlir", tmp_path))
            )
        )
        == 2
    )
