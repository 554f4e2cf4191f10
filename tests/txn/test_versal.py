"""Streams for the Versal devices, held against the register descriptions."""

import struct

import pytest

import codegen
from tests.support.designs import (
    branch,
    descriptors,
    free,
    loop,
    ops,
    outline,
    start,
    stream,
    task,
    token_task,
)
from tests.support.harness import Compiled, diagnose


def design(device, body, column=2, arguments="%host: memref<4096xi32>"):
    return f"""aie.device({device}) {{
        %shim = aie.tile({column}, 0)
        %mem = aie.tile({column}, 1)
        %l2 = aie.buffer(%mem) {{address = 0 : i32}} : memref<64xi32>
        aie.runtime_sequence({arguments}) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {body} }} }}"""


@pytest.mark.parametrize(
    ("device", "header"),
    [
        ("xcve2302", [0x04030100, 0x111]),
        ("xcve2802", [0x0B030100, 0x226]),
        ("xcve3858", [0x07050100, 0x224]),
    ],
)
def test_the_header_and_the_listing_name_the_device(device, header):
    words = stream(design(device, task("a") + start("a")))
    assert words[:2] == header
    listing = codegen.disassemble(struct.pack(f"<{len(words)}I", *words))
    assert f"for {device}:" in listing and "shim (2, 0) MM2S 0 queue" in listing


def test_a_ve2_shim_has_its_own_registers_and_nine_words():
    body = task("a") + token_task("b") + start("b")
    _, _, block, patch, route, push = ops(stream(design("xcve3858", body)))
    base = 2 << 25
    assert (block[2], len(block[4:]), patch[6]) == (base + 0x9030, 9, base + 0x9034)
    assert (route[2], route[4], push[2]) == (base + 0x9310, 0, base + 0x9314)


@pytest.mark.parametrize(
    ("direction", "depth", "mask"), [("MM2S", 16, 1 << 24), ("S2MM", 4, 1 << 22)]
)
def test_the_guard_knows_the_depth_of_a_ve2_queue(direction, depth, mask):
    body = task("a", on=f"%shim, {direction}, 0") + start("a") * (depth + 1)
    found = ops(stream(design("xcve3858", body)))
    assert outline(found) == "BA" + "W" * depth + "PW"
    assert found[-2][5] == mask


def test_a_deep_queue_with_more_states_than_the_analysis_follows_is_still_guarded_exactly():
    body = task("a") + token_task("b") + loop(branch(start("a"), start("b"))) + free("a", "b")
    arguments = "%host: memref<4096xi32>, %n: index, %flag: i1"
    built = Compiled(design("xcve3858", body, arguments=arguments))
    assert [outline(ops(built.words(n, 1))).count("P") for n in (16, 17, 20)] == [0, 1, 4]


def test_no_aperture_is_added_on_versal():
    arguments = ", ".join(f"%b{k}: memref<8xi32>" for k in range(5)) + ", %host: memref<4096xi32>"
    _, patch = ops(stream(design("xcve2802", task("a"), arguments=arguments)))
    assert patch[8:] == [5, 0, 0, 0]


def test_a_shim_without_a_dma_is_refused():
    (error,) = diagnose(design("xcve2302", task("a"), column=4))
    assert (error.code, error.message) == ("bad-channel", "tile (4, 0) has no DMA")


def test_ve2_pads_by_more_rows():
    pads = "pad [<const_pad_before = 33, const_pad_after = 2>, <const_pad_before = 0, const_pad_after = 0>]"  # noqa: E501
    bd = f"offset = 0 len = 8 sizes = [2, 4] strides = [4, 1] {pads}"
    body = task("a", bd, "%mem, MM2S, 0", "%l2 : memref<64xi32>")
    ((_, words),) = descriptors(ops(stream(design("xcve3858", body))))
    assert (words[0], words[2] >> 27 & 1, words[3] >> 27) == (37 * 4, 1, 1)
    assert [error.code for error in diagnose(design("xcve2802", body))] == ["bad-padding"]
