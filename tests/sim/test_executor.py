"""Streams from any tool: both loaders, firmware ops, and damage."""

import numpy as np
import pytest

import codegen
from tests.support.designs import design, start, task, token_task, wait
from tests.support.rig import (
    COUNT,
    HEADERS,
    bare,
    block,
    failure,
    last_word,
    load,
    patch,
    push,
    shim_bd,
    stream_of,
    token,
    write,
)

SEND_AND_WAIT = write(0x1D214, push(0, issue=True)), token(0, 0, 1)
SIX = ", ".join(f"%b{k}: memref<4xi32>" for k in range(5)) + ", %host: memref<4096xi32>"
SIXTH = design(token_task("a", "offset = 7 len = 2") + start("a") + wait("a"), SIX)


@pytest.mark.parametrize("loader", ["xclbin", "elf"])
def test_the_sixth_buffer_needs_the_loader_that_the_stream_was_built_for(loader, tmp_path):
    model = load(SIXTH, loader=loader)
    sink = model.sink("in")
    model.run(host=COUNT)
    assert sink.data().tolist() == [7, 8]
    (tmp_path / "a.mlir").write_text(SIXTH)
    other = codegen.build_txn(tmp_path / "a.mlir", loader="elf" if loader == "xclbin" else "xclbin")
    assert "aperture" in failure("out-of-bounds", model.run_stream, other).help


def test_only_the_elf_loader_needs_a_block_write_before_a_patch():
    stream = stream_of(
        write(0x1D000, 1), write(0x1D01C, last_word()), patch(0x1D004, 0), *SEND_AND_WAIT
    )
    assert bare().run_stream(stream, COUNT).channels["0,0,MM2S0"].bytes == 4
    assert "block write" in failure("bad-patch", bare(loader="elf").run_stream, stream).message


@pytest.mark.parametrize(("loader", "wanted"), [("xclbin", [1, 2]), ("elf", [2, 2])])
def test_the_elf_loader_edits_the_block_before_the_run(loader, wanted):
    model = bare(loader=loader)
    sink = model.sink("0,0,MM2S0")
    ops = *shim_bd(0, 1, offset=4), *SEND_AND_WAIT, patch(0x1D004, 0, 8), *SEND_AND_WAIT
    model.run_stream(stream_of(*ops), COUNT)
    assert sink.data().tolist() == wanted


def test_a_patch_must_name_a_shim_address():
    failure("bad-patch", bare().run_stream, stream_of(patch(0x1D008, 0)))
    failure("bad-patch", bare().run_stream, stream_of(patch(0x1D004, 500)))


@pytest.mark.parametrize("device", HEADERS)
@pytest.mark.parametrize("loader", ["xclbin", "elf"])
def test_every_device_moves_data_through_all_three_kinds_of_tile(device, loader):
    core_row = 3 if device in ("xcve2802", "xcve3858") else 2
    l1, l2 = "%l1 : memref<64xi32>", "%l2 : memref<64xi32>"
    hops = [
        ("%shim, MM2S, 0", "%host : memref<4096xi32>", "%mem, S2MM, 1", l2),
        ("%mem, MM2S, 5", l2, "%core, S2MM, 1", l1),
        ("%core, MM2S, 0", l1, "%shim, S2MM, 1", "%back : memref<64xi32>"),
    ]
    turn = "offset = 0 len = 64 sizes = [8, 8] strides = [1, 8]"
    body = "".join(
        task(f"s{k}", turn, sender, source)
        + token_task(f"r{k}", on=receiver, buffer=target)
        + start(f"s{k}", f"r{k}")
        + wait(f"r{k}")
        for k, (sender, source, receiver, target) in enumerate(hops)
    )
    model = load(
        f"""aie.device({device}) {{
        %shim = aie.tile(2, 0) %mem = aie.tile(2, 1) %core = aie.tile(2, {core_row})
        %l2 = aie.buffer(%mem) {{address = 4096 : i32}} : memref<64xi32>
        %l1 = aie.buffer(%core) {{address = 256 : i32}} : memref<64xi32>
        aie.runtime_sequence(%host: memref<4096xi32>, %back: memref<64xi32>) {{ {body} }} }}""",
        loader=loader,
    )
    model.loopback("2,0,MM2S0", "2,1,S2MM1")
    model.loopback("2,1,MM2S5", f"2,{core_row},S2MM1")
    model.loopback(f"2,{core_row},MM2S0", "2,0,S2MM1")
    turned = COUNT[:64].reshape(8, 8).T.ravel()
    assert (model.run(COUNT)["back"] == turned).all()
    assert (model.buffer("l2") == turned).all() and (model.buffer("l1") == COUNT[:64]).all()


def test_the_scratchpad_moves_an_address():
    model = bare()
    sink = model.sink("0,0,MM2S0")
    model.scratchpad[1] = 500
    create, add_two, times_four = (
        [10, 8, 0, 0],
        [11 | 1 << 8 | 1 << 16, 2],
        [12 | 1 << 8, 4, 0x1D004],
    )
    ops = create, *shim_bd(0, 1, offset=4000), add_two, times_four, *SEND_AND_WAIT
    model.run_stream(stream_of(*ops), COUNT)
    assert sink.data().tolist() == [1502]


def image(name, value):
    return f"""aie.device(npu2) @{name} {{
        %shim = aie.tile(0, 0) %tile = aie.tile(0, 2)
        %data = aie.buffer(%tile) : memref<2xi32> = dense<{value}>
        aie.flow(%tile, DMA : 0, %shim, DMA : 0)
        aie.mem(%tile) {{ aie.dma(MM2S, 0) {{loop = false}} [{{
            aie.dma_bd(%data : memref<2xi32>) }}] aie.end }}
        aie.runtime_sequence @take(%out: memref<2xi32>) {{
        {token_task("t", "", "%shim, S2MM, 0", "%out : memref<2xi32>")}
        {start("t")} {wait("t")} }} }}"""


def test_load_pdi_configures_the_array_anew():
    calls = "".join(
        f"aiex.configure @{name} {{ aiex.run @take(%{out}) : (memref<2xi32>) }}\n"
        for name, out in zip(("first", "second", "first"), "abc", strict=True)
    )
    arguments = ", ".join(f"%{name}: memref<2xi32>" for name in "abc")
    text = f"aie.device(npu2) {{ aie.runtime_sequence({arguments}) {{ {calls} }} }}"
    run = load(text + image("first", 11) + image("second", 22), device="main").run()
    assert np.concatenate([run[k] for k in range(3)]).tolist() == [11, 11, 22, 22, 11, 11]
    failure("not-modelled", bare().run_stream, stream_of([8 | 7 << 16, 0, 0, 0]))


@pytest.mark.parametrize("row", [1, 2])
def test_load_pdi_keeps_the_data_that_the_image_does_not_set_and_a_reset_does_not(row):
    def device(name, first, second, more=""):
        return f"""aie.device(npu2) @{name} {{ %tile = aie.tile(0, {row})
            %a = aie.buffer(%tile) {{address = 0 : i32}} : memref<2xi32> {first}
            %b = aie.buffer(%tile) {{address = 8 : i32}} : memref<2xi32> {second} {more} }}"""

    loads = "".join(f"aiex.npu.load_pdi {{device_ref = @{name}}} " for name in ("fill", "main"))
    main = device("main", "", "= dense<0>", f"aie.runtime_sequence() {{ {loads} }}")
    model = load(device("fill", "= dense<7>", "= dense<8>") + main, device="main")
    model.run()
    assert [model.buffer(name).tolist() for name in "ab"] == [[7, 7], [0, 0]]
    model.reset()
    assert model.buffer("a").tolist() == [0, 0]


def test_ops_without_an_effect_here_are_passed_over():
    ops = (
        [5],
        [6 | 2 << 8],
        [0x83, 12, 1],
        [0x82, 24, 1, 0, 0x1D228, 0],
        [3, 0, 0x14000, 0, 9, 7, 32, 0],
    )
    model = bare()
    model.run_stream(stream_of(*ops, [4, 0, 0x14000, 0, 1, 63, 28]))


def test_a_damaged_or_foreign_stream_is_refused_before_it_runs():
    whole = stream_of(block(0x1D000, [1] * 8))
    failure("bad-stream", bare().run_stream, whole[:-4])
    assert "for npu2" in failure("bad-stream", bare("npu1").run_stream, whole).message
