"""The words that each op gives. Expected values are worked out from the register layouts."""

import pytest

from tests.support.designs import (
    HOST,
    constant,
    descriptors,
    design,
    ids,
    memcpy,
    ops,
    outline,
    pushes,
    start,
    stream,
    task,
    token_task,
    writebd,
)
from tests.support.harness import Compiled

L1, L2 = "%l1 : memref<1024xi32>", "%l2 : memref<8192xi32>"
MEM, CORE = 1 << 25 | 1 << 20, 1 << 25 | 2 << 20


def compiled(body, extra="", device="npu2"):
    return ops(Compiled(design(body, HOST, extra, device)).words())


def patches(found):
    return [(op[8], op[10] | op[11] << 32) for op in found if op[0] == 0x81]


@pytest.mark.parametrize(
    ("device", "header"),
    [
        ("npu1", [0x06030100, 0x104]),
        ("npu1_4col", [0x06030100, 0x104]),
        ("npu1_2col", [0x06030100, 0x102]),
        ("npu2", [0x06040100, 0x108]),
        ("npu2_7col", [0x06040100, 0x107]),
    ],
)
def test_header(device, header):
    assert stream(design("", "", device=device)) == [*header, 0, 16]


def test_memcpy():
    body = memcpy("3, 2, 4, 8", "1024, 128, 16, 1", id=5, to="out", offsets="1, 0, 2, 3")
    assert compiled(body + "aiex.npu.dma_wait {symbol = @out}", device="npu1") == [
        [1, 0, 0x1D0A0, 48, 64, 0, 0, 8 << 20, 0x8040000F, 0x0200007F, 0x002003FF, 0x02000000],
        [0x81, 48, 0, 0, 0, 0, 0x1D0A4, 0, 0, 0, 4 * 1059, 0],
        [3, 0, 0x1D200, 0, 0xF00, 0x1F00, 28],
        [0, 0, 0x1D204, 0, 0x80020005, 24],
        [0x80, 16, 0, 0x10100],
    ]


def test_memtile_task_with_locks_and_a_packet():
    body = f"""%t = aiex.dma_configure_task(%mem, MM2S, 1, <pkt_type = 2, pkt_id = 9>) {{
          %two = arith.constant 2 : i32
          aie.use_lock(%full, AcquireGreaterEqual, %two)
          aie.dma_bd({L2} offset = 16 len = 32 sizes = [4, 8] strides = [64, 2])
          aie.use_lock(%empty, Release, %one)
          aie.end
        }} {{issue_token = true, repeat_count = 2 : i32}}
    """
    bd = [0xA4800020, 64, 8 << 17 | 1, 4 << 17 | 63, 0, 0, 0, 0x8144FE43]
    for device in ("npu1", "npu2"):  # Both use the tile's own window.
        assert compiled(body + start("t"), device=device) == [
            [1, 0, MEM | 0xA0300, 48, *bd],
            [3, 0, MEM | 0xA0304, 0, (0x80000 + 256 + 64) // 4, 0x7FFFF, 28],
            [3, 0, MEM | 0xA0638, 0, 26 << 8, 0x1F00, 28],
            [0, 0, MEM | 0xA063C, 0, 0x80020018, 24],
        ]


def test_a_memtile_reaches_its_neighbour():
    found = constant(task("t", on="%mem, S2MM, 3", buffer="%l2_west : memref<64xi32>"))
    assert found[1][4] == 512 // 4


def test_core_task():
    assert compiled(task("t", "offset = 2 len = 6", on="%core, S2MM, 1", buffer=L1)) == [
        [1, 0, CORE | 0x1D000, 40, 2 << 14 | 6, 0, 0, 0, 0, 0x02000000],
        [3, 0, CORE | 0x1D000, 0, (1024 + 8) // 4 << 14, 0x0FFFC000, 28],
    ]


def test_a_computed_descriptor_is_one_block_of_finished_words():
    body = task("t", "offset = %x len = 6", on="%core, S2MM, 1", buffer=L1)
    assert ops(Compiled(design(body)).words(0, 0, 2, 0)) == [
        [1, 0, CORE | 0x1D000, 40, (1024 + 8) // 4 << 14 | 6, 0, 0, 0, 0, 0x02000000]
    ]


@pytest.mark.parametrize("length", ["len = 24", "len = 72", ""])
def test_padding_counts_elements_and_is_part_of_the_length(length):
    extra = "%h = aie.buffer(%mem) {address = 65536 : i32} : memref<256xi16>"
    pads = (
        "<const_pad_before = 2, const_pad_after = 1>, <const_pad_before = 4, const_pad_after = 0>"
    )
    bd = f"{length} sizes = [3, 8] strides = [16, 1] pad [{pads}]"
    ((_, words),) = descriptors(
        constant(task("t", bd, "%mem, MM2S, 0", "%h : memref<256xi16>"), extra)
    )
    assert words[:6] == [36, 2 << 26, 4 << 17, 2 << 27 | 3 << 17 | 7, 1 << 17, 1 << 23]


def test_a_contiguous_fourth_dimension_is_flat_or_iterates_as_the_length_says():
    built = Compiled(design(task("t", "len = %x sizes = [%y, 1, 1, 64] strides = [64, 0, 0, 1]")))
    for length, wanted in ((128, (128, 0)), (64, (64, 1 << 20 | 63))):
        fixed = constant(task("t", f"len = {length} sizes = [2, 1, 1, 64] strides = [64, 0, 0, 1]"))
        assert ops(built.words(0, 0, length, 2)) == fixed
        assert (fixed[0][4], fixed[0][10]) == wanted


def test_an_oversized_row_is_factored():
    ((_, words),) = descriptors(
        constant(memcpy("1, 1, 4, 1920", "0, 0, 1921, 1"), loose_types=True)
    )
    assert words[3:6] == [960 << 20, 0xC0000000 | 2 << 20 | 959, 0x02000000 | 1920]


def test_oversized_memcpys_claim_ids_last_first_and_keep_one_token():
    big = ("1, 1, 1031, 2", "0, 0, 3, 1")
    found = constant(memcpy(*big, id=0, to="out") + memcpy(*big, id=1, to="out"))
    assert pushes(found) == [0, 0x80000003, 1, 0x80000002]
    assert patches(found) == [(0, 0), (0, 4 * 3 * 1023)] * 2


def test_pieces_avoid_the_live_memcpys_of_other_channels():
    found = constant(memcpy(id=1, to="out") + memcpy("1, 1, 1031, 2", "0, 0, 3, 1", id=0))
    assert ids(found) == [1, 0, 2]


def test_many_oversized_memcpys_can_reuse_ids():
    one = memcpy("1, 1, 1031, 2", "0, 0, 3, 1", to="out") + "aiex.npu.dma_wait {symbol = @out}\n"
    assert outline(constant(one * 40)) == "BAWBAMWT" * 40


def test_a_split_task_acquires_first_and_releases_last():
    body = f"""%t = aiex.dma_configure_task(%mem, MM2S, 0) {{
          aie.use_lock(%full, AcquireGreaterEqual, %one)
          aie.dma_bd({L2} len = 2062 sizes = [1031, 2] strides = [3, 1])
          aie.use_lock(%empty, Release, %one)
          aie.end
        }}"""
    found = [(words[0], words[7]) for _, words in descriptors(constant(body))]
    assert found == [(2046, 0x8000FF43), (16, 0x81440000)]


def test_long_repeats_and_options_of_one_start():
    body = token_task("t", repeat_count=600) + start("t")
    body += "aiex.dma_start_task(%t) {repeat_count = 256 : i32, no_token}\n"
    body += "aiex.dma_start_task(%t) repeat %one : i32\n"
    assert pushes(constant(body)) == [0xFF0000, 0xFF0000, 0x80580000, 0xFF0000, 0, 0x80010000]


def test_offsets_above_four_gibibytes():
    kind = "memref<8589934592xi32>"
    body = task("a", "offset = 5000000000 len = 4", buffer=f"%big : {kind}")
    body += task("b", "offset = %x len = 4", buffer=f"%big : {kind}")
    built = Compiled(design(body, f"%x: i32, %big: {kind}"))
    assert patches(ops(built.words(2**31 - 1))) == [(0, 20_000_000_000), (0, 2**33 - 4)]


@pytest.mark.parametrize(("loader", "aperture"), [("xclbin", 1 << 31), ("elf", 0)])
def test_the_sixth_buffer_needs_the_aperture_under_an_xclbin(loader, aperture):
    arguments = "%x: i32, " + ", ".join(f"%b{k}: memref<?xi32>" for k in range(6))
    body = "".join(
        task(f"t{k}", "offset = %x len = 4", buffer=f"%b{k} : memref<?xi32>") for k in (4, 5)
    )
    found = ops(Compiled(design(body, arguments), loader=loader).words(3 << 28))
    assert patches(found) == [(4, 3 << 30), (5, (3 << 30) + aperture)]


def test_views_add_up():
    rows = "memref<64xi32, strided<[1], offset: ?>>"
    body = f"""%typed = memref.view %bytes[%c64][] : memref<65536xi8> to memref<16x64xi32>
        %row = memref.subview %typed[%n, 0] [1, 64] [1, 1] : memref<16x64xi32> to {rows}
        %any = memref.cast %row : {rows} to memref<?xi32>
    """
    body = "%c64 = arith.constant 64 : index\n" + body
    body += task("t", "offset = 2 len = 4", buffer="%any : memref<?xi32>")
    built = Compiled(design(body, "%bytes: memref<65536xi8>, %n: index"))
    assert patches(ops(built.words(3))) == [(0, 64 + 3 * 256 + 8)]
    assert built(256).status == "NPU_ERR_OUT_OF_BOUNDS"
    assert built(1 << 62).status == "NPU_ERR_OFFSET_RANGE"


def test_a_chain_is_a_configure_and_a_start():
    extra = """aie.bd_chain @twice(%a: memref<4096xi32>) {
          aie.dma_bd(%a : memref<4096xi32> offset = 0 len = 64)
          aie.next_bd ^b1
        ^b1:
          aie.dma_bd(%a : memref<4096xi32> offset = 0 len = 64)
          aie.end
        }"""
    wanted = constant(token_task("t", bds=2) + start("t"))
    call = "@twice(%host) : (memref<4096xi32>)"
    for op in (f"chain {call} on (%shim, MM2S, 0)", f"chain_for {call} for @in"):
        assert constant(f"%t = aiex.dma_start_bd_{op} {{issue_token = true}}", extra) == wanted


GLOBALS = """memref.global "private" constant @list : memref<2x2xi32> = dense<[[1, -1], [3, 4]]>
    memref.global "private" constant @splat : memref<3xi32> = dense<7>
    memref.global "private" constant @raw : memref<2xi32> = dense<"0x0100000000000080">
    aie.objectfifo_rearm_binding @again channels(%core : index) locks(%full : index) {
      channel_dirs = array<i32: 1>, channel_indices = array<i32: 0>, lock_inits = array<i32: 2>,
      head_bd_ids = array<i32: 5>, repeat_counts = array<i32: 1>}
"""


def block(name, kind, place):
    return f"%d = memref.get_global @{name} : {kind}\naiex.npu.blockwrite(%d) {{{place}}} : {kind}"


def pulse(address):
    return [[3, 0, address, 0, value, 2, 28] for value in (2, 0)]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("aiex.npu.write32(%one, %zero) : i32, i32", [[0, 0, 1, 0, 0, 24]]),
        (
            "aiex.npu.write32(%one, %one) {buffer = @l1} : i32, i32",
            [[0, 0, CORE | 1028, 0, 1, 24]],
        ),
        (
            "aiex.npu.maskwrite32(%one, %zero, %one) {column = 1 : i32, row = 2 : i32} : i32, i32, i32",  # noqa: E501
            [[3, 0, CORE | 1, 0, 0, 1, 28]],
        ),
        ("aiex.npu.maskpoll(%one, %zero, %one) : i32, i32, i32", [[4, 0, 1, 0, 0, 1, 28]]),
        ("aiex.npu.rtp_write(@l1, 3, %one) : i32", [[0, 0, CORE | 1036, 0, 1, 24]]),
        (
            block("list", "memref<2x2xi32>", "address = 8 : ui32, column = 1 : i32, row = 2 : i32"),
            [[1, 0x201, CORE | 8, 32, 1, 0xFFFFFFFF, 3, 4]],
        ),
        (
            block("splat", "memref<3xi32>", "address = 1 : ui32, buffer = @l1"),
            [[1, 0, CORE | 1028, 28, 7, 7, 7]],
        ),
        (block("raw", "memref<2xi32>", "address = 4 : ui32"), [[1, 0, 4, 24, 1, 0x80000000]]),
        (
            "aiex.npu.blockwrite_values(%zero : i32) values %one, %zero : i32, i32",
            [[1, 0, 0, 24, 1, 0]],
        ),
        (
            "aiex.npu.address_patch(%one : i32) addr %zero : i32 {addr = 9 : ui32, arg_idx = 2 : i32}",  # noqa: E501
            [[0x81, 48, 0, 0, 0, 0, 0, 0, 2, 0, 1, 0]],
        ),
        (
            writebd(1, 2, bd_id=2, buffer_offset=8, lock_rel_val=-1, lock_acq_val=65),
            [[1, 0, CORE | 0x1D040, 40, 2 << 14, 0, 0, 0, 0, 127 << 18 | 65 << 5]],
        ),
        ("aiex.set_lock(%empty, 63)", [[0, 0, MEM | 0xC0040, 0, 63, 24]]),
        ("aiex.dma_channel_reset(%mem, MM2S, 5)", pulse(MEM | 0xA0658)),
        ("aiex.core_reset(%core)", pulse(CORE | 0x32000)),
        (
            "aiex.dma_channel_reset_for(@again)",
            [
                *pulse(CORE | 0x1DE10),
                [0, 0, MEM | 0xC0030, 0, 2, 24],
                [0, 0, CORE | 0x1DE14, 0, 0x10005, 24],
            ],
        ),
        ("aiex.npu.preempt {level = 2 : ui8}", [[0x206]]),
        (
            "aiex.npu.load_pdi {id = 65535 : i32, size = 8 : i32, address = 0x500000006 : ui64}\n"
            * 2,
            [[0xFFFF0008, 8, 6, 5]],
        ),
        (
            """aiex.npu.create_scratchpad {size = 8 : ui32}
            aiex.npu.update_from_scratchpad <decr>
              {state_table_idx = 1 : ui8, func_arg = 4 : ui32, address = 0 : ui32, buffer = @l1}""",
            [[10, 8, 0, 0], [0x2010C, 4, CORE | 1024]],
        ),
        ("aiex.npu.assert_bd_divisible(%one) {divisor = 4 : i32, allow_unit} : i32", []),
        ("scf.execute_region { aiex.npu.preempt {level = 0 : ui8} scf.yield }", [[6]]),
    ],
)
def test_raw_ops(body, wanted):
    assert compiled(body, GLOBALS) == wanted


def test_a_scratchpad_offset_follows_the_patch():
    found = constant(task("t", "len = 8) {offset_state_table_idx = 3 : ui8"))
    assert found[2] == [0x30C, 4, 0x1D004]


def test_run_inlines_a_sequence_with_its_own_device_s_meaning():
    text = f"""aie.device(npu2) {{
      aie.runtime_sequence(%first: memref<8xi32>, %x: i32, %second: memref<8192xi32>) {{
        %half = memref.subview %second[4096] [4096] [1] : memref<8192xi32> to memref<4096xi32>
        aiex.npu.preempt {{level = 1 : ui8}}
        aiex.configure @other {{
          aiex.run @send(%half, %x) : (memref<4096xi32>, i32)
          aiex.run @send(%half, %x) : (memref<4096xi32>, i32)
        }}
      }}
    }}
    aie.device(npu2) @other {{
      %shim = aie.tile(3, 0)
      aie.runtime_sequence @send({HOST}, %at: i32) {{
        aiex.npu.create_scratchpad {{size = 4 : ui32}}
        {task("t", "offset = %at len = 4")}
      }}
    }}"""
    found = ops(Compiled(text, device="main").words(2))
    assert found[:3] == [[10, 4, 0, 0], [0x106], [0x20008, 0, 0, 0]]
    assert [op[2] for op in found[3::2]] == [3 << 25 | 0x1D000, 3 << 25 | 0x1D020]
    assert patches(found) == [(1, 4 * 4098)] * 2


def test_objectfifos_take_the_lowest_shim_channels_that_are_left():
    kind = "!aie.objectfifo<memref<16xi32>>"
    extra = f"""aie.objectfifo @free(%shim1, {{%core}}, 2 : i32) : {kind}
        aie.objectfifo @pinned(%shim1, {{%core}}, 2 : i32) {{prod_dma_channel = 0 : i32}} : {kind}
        aie.objectfifo @back(%core dimensionsToStream [<size = 4, stride = 4>], {{%shim}}, [2, 2]) : {kind}
    """  # noqa: E501
    body = "".join(
        f"aiex.npu.dma_wait {{symbol = @{name}}}\n" for name in ("free", "pinned", "back")
    )
    waits = [(op[2], op[3] >> 24) for op in constant(body, extra)]
    assert waits == [(0x10001, 1), (0x10001, 0), (0, 1)]


@pytest.mark.parametrize(
    ("tile", "wanted"),
    [
        ("", []),
        ("%t = aie.tile(2, 0)", []),
        ("%t = aie.tile(2, 0) aie.flow(%t, DMA : 0, %core, DMA : 0)", [15]),
        (
            "%t = aie.tile(2, 0) {controller_id = #aie.packet_info<pkt_type = 0, pkt_id = 4>}"
            " aie.flow(%t, DMA : 0, %core, DMA : 0)",
            [4],
        ),
    ],
)
def test_only_tiles_in_use_have_a_controller_id(tile, wanted):
    push = (
        "aiex.npu.push_queue(2, 0, S2MM : 1) bd_id %one repeat %one {issue_token = true} : i32, i32"
    )
    found = constant(push, tile)
    assert [op[4] >> 8 for op in found[:-1]] == wanted
    assert pushes(found) == [0x80010001]
