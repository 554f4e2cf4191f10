"""What the newest mlir-aie prints: named channels, operands, assertions and patterns."""

from itertools import product

import numpy as np
import pytest

import codegen
from tests.support.designs import (
    HOST,
    branch,
    constant,
    descriptors,
    design,
    free,
    give,
    here,
    ids,
    loop,
    marked,
    memcpy,
    ops,
    outline,
    pushes,
    start,
    stream,
    task,
    token_task,
    wait,
)
from tests.support.harness import Compiled, diagnose, saved

FIFO = "!aie.objectfifo<memref<4xi32>>"
QUEUES = {0x1D204: "S2MM0", 0x1D20C: "S2MM1", 0x1D214: "MM2S0", 0x1D21C: "MM2S1"}
CORE_PORT = "aie.route_endpoint @port(%core) Core {channelIndex = 0 : i32}\n"


def refusal(text, **options):
    (found,) = diagnose(text, **options)
    assert (found.severity, found.line) == ("error", marked(text)), str(found)
    return found


def fifo(name="f", attributes="", ends="%shim1, {%core}"):
    return f"aie.objectfifo @{name}({ends}, 2 : i32) {{{attributes}}} : {FIFO}\n"


def route(pin="", more=""):
    source = f"aie.route_endpoint @e(%shim1) DMA {{{pin}}}\n"
    return f"{source}{CORE_PORT}aie.route from @e to [@port] {{{more}}}\n"


def naming(name):
    body = f"%t = aiex.dma_configure_task_for @{name} {{ aie.dma_bd({HOST}) aie.end }}\n"
    return body + start("t")


def sent(name, extra):
    """The channel that a task on this name is pushed to, and the type and id of its header."""
    found = constant(naming(name), extra)
    word = descriptors(found)[0][1][2]
    return QUEUES[found[-1][2] & 0xFFFFF], (word >> 16 & 7, word >> 19 & 31) if word else None


def transport(packet):
    return f"transport = #aie.transport<dma, packet = #aie.packet_info<{packet}>>"


TO_SHIM = "%core, {%mem, %shim1}"


@pytest.mark.parametrize(
    ("name", "extra", "channel", "header"),
    [
        ("f", fifo("f", "prod_port = #aie.end_port<DMA : 1>"), "MM2S1", None),
        ("f", fifo() + fifo("g", "prod_port = #aie.end_port<DMA : 0>"), "MM2S1", None),
        ("f__shim_alloc", fifo("f", "prod_port = #aie.end_port<DMA>"), "MM2S0", None),
        (
            "f",
            fifo("f", "cons_ports = [#aie.end_port<DMA>, #aie.end_port<DMA : 1>]", TO_SHIM),
            "S2MM1",
            None,
        ),
        ("f", fifo("f", transport("pkt_id = 5")), "MM2S0", (0, 5)),
        ("f", fifo("f", transport("pkt_id = 5, pkt_type = 3")), "MM2S0", (3, 5)),
        ("f", fifo("f", transport(""), TO_SHIM), "S2MM0", None),
        ("f", fifo("f", "packet, packet_id = 6 : i8"), "MM2S0", (0, 6)),
        ("f", fifo("f", "transport = #aie.transport<dma>, tool.note"), "MM2S0", None),
        ("f", fifo() + route("channelIndex = 0 : i32"), "MM2S1", None),
        ("e", route() + fifo(), "MM2S1", None),
        ("e", route(more="packet = #aie.packet_info<pkt_id = 2>"), "MM2S0", (0, 2)),
        (
            "e",
            f"aie.route_endpoint @e(%shim1) DMA\n{CORE_PORT}aie.route from [@port] to [@e]\n",
            "S2MM0",
            None,
        ),
        ("k", "aie.shim_dma_allocation @k(%shim1, MM2S, 1, <pkt_id = 4>)", "MM2S1", (0, 4)),
    ],
)
def test_a_name_gives_a_channel_and_a_header(name, extra, channel, header):
    assert sent(name, extra) == (channel, header)


@pytest.mark.parametrize(
    "extra",
    [
        fifo("f", transport("")),
        fifo("f", "packet"),
        fifo("f", transport("pkt_id = 1").replace(">>", ">, out_of_order = true>")),
        fifo() + "aie.objectfifo.dma_endpoint @d(%shim1) drains @pool\n",
    ],
)
def test_what_only_aiecc_knows_of_a_fifo_is_not_guessed(extra):
    assert refusal(design(here(naming("f")), extra=extra)).code == "needs-lowered-input"


@pytest.mark.parametrize(
    ("attributes", "phrase"),
    [
        ("prod_prot = #aie.end_port<DMA : 1>", "did you mean 'prod_port'"),
        ("lane = 1 : i32", "'lane' is not supported"),
        ("transport = #aie.transport<dma, lane = 1>", "'lane' is not supported"),
        ("prod_port = #aie.end_port<Core : 1>", "end_port<DMA>"),
        ("prod_port = #aie.end_port<DMA : 1>, prod_dma_channel = 0", "give one"),
    ],
)
def test_no_attribute_of_a_neighbouring_fifo_is_passed_over(attributes, phrase):
    text = design(naming("f"), extra=here(fifo("g", attributes)) + fifo())
    assert phrase in str(refusal(text))


def test_a_fifo_between_other_tiles_may_have_any_attribute():
    assert sent("f", fifo("g", "lane = 1", "%mem, {%core}") + fifo()) == ("MM2S0", None)


def test_a_controller_id_needs_no_type():
    tile = "%far = aie.tile(2, 0) {controller_id = #aie.packet_info<pkt_id = 7>}"
    assert constant(token_task("t", on="%far, MM2S, 0") + start("t"), tile)[2][4] == 7 << 8


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (here(design("", device="npu3")), "AIE4"),
        (design(here("aiex.npu.write_config {device_ref = @main}\n")), "write_config"),
        (design(here("aiex.npu.write_teardown {device_ref = @main}\n")), "write_teardown"),
        (design(here('aiex.npu.require(%flag) {message = "x"} : i1\n')), "aiex.npu.require"),
        (design(here("aiex.npu.read_reg(%core, 4)\n")), "read_reg"),
        (design("", extra=here("aie.buffer @b(%core) : memref<4xi32>\n")), "aie.buffer"),
        (design("", extra=here("aie.lock @l(%core, 0)\n")), "aie.lock"),
    ],
)
def test_what_cannot_be_built_is_refused_by_name(text, name):
    found = refusal(text)
    assert found.code.startswith("unsupported-") and name in found.message


@pytest.mark.parametrize("attribute", ["out_of_order", "core_pushes"])
def test_the_model_refuses_a_channel_that_it_would_run_wrongly(attribute, tmp_path):
    program = f"""aie.mem(%core) {{ aie.dma_start(S2MM, 0, ^bd, ^end) {{{attribute}}}
        ^bd: aie.dma_bd(%l1 : memref<1024xi32>) aie.next_bd ^bd ^end: aie.end }}"""
    with pytest.raises(codegen.CodegenError, match=f"not-modelled.*{attribute}"):
        codegen.Model(saved(design("", HOST, program), tmp_path))


# Operands and assertions.


def test_narrow_operands_are_zero_extended():
    bd = "offset = %at : i8 len = 400 sizes = [%rows : i8, 2] strides = [4, 1]"
    body = task("t", bd, on="%shim, MM2S, 0) repeat %at : i8") + start("t")
    built = Compiled(design(body, f"{HOST}, %at: i8, %rows: i8"))
    found = ops(built.words(130 - 256, 200 - 256))
    assert (found[1][10], descriptors(found)[0][1][4] >> 20 & 1023) == (4 * 130, 200)
    assert pushes(found) == [130 << 16]


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_an_unsigned_argument_keeps_its_top_bit(bits):
    body = f"""%wide = emitc.cast %u : ui{bits} to i64
        %by = arith.constant {bits - 8} : i64
        %top = arith.shrui %wide, %by : i64
        %word = arith.trunci %top : i64 to i32
        aiex.npu.write32(%zero, %word) : i32, i32"""
    built = Compiled(design(body, f"%u: ui{bits}"))
    assert ops(built.words((1 << bits) - 1))[0][4] == 255
    if bits < 32:
        assert built(1 << bits).status == "NPU_ERR_ARGUMENT_RANGE"


def test_an_assertion_gives_a_status_with_its_line_and_text():
    text = design(here('cf.assert %flag, "at most 8 rows */ %s\\22); \\0A??/"\n'), "%flag: i1")
    built = Compiled(text)
    assert built(1).status == "NPU_OK"
    failed = built(0)
    assert (failed.status, failed.line) == ("NPU_ERR_ASSERTION", marked(text))
    assert 'at most 8 rows */ %s"); \n??/' in failed.check


def test_a_constant_assertion_is_dropped_or_is_an_error_where_it_is_reached():
    def asserting(value):
        return here(f'%k = arith.constant {value} cf.assert %k, "never"\n')

    assert constant(asserting("true")) == []
    assert "never" in refusal(design(asserting("false"))).message
    built = Compiled(design(branch(asserting("false")), "%flag: i1"))
    assert (built(0).status, built(1).status) == ("NPU_OK", "NPU_ERR_ASSERTION")


def test_a_patch_follows_its_buffer_through_views_and_calls():
    row = "memref<64xi32, strided<[1], offset: 16>>"
    callee = f"""aie.runtime_sequence @inner({HOST}) {{ %c = arith.constant 8 : i32
        %v = memref.subview %host[16] [64] [1] : memref<4096xi32> to {row}
        aiex.npu.address_patch(%c : i32) buffer %v : {row} {{addr = 118788 : ui32}} }}"""
    body = "aiex.configure @main { aiex.run @inner(%other) : (memref<4096xi32>) }"
    text = design(body, f"{HOST}, %other: memref<4096xi32>", callee)
    assert diagnose(text, sequence="sequence") == []
    patch = ops(stream(text, sequence="sequence"))[-1]
    assert (patch[8], patch[10]) == (1, 8 + 4 * 16)


def test_generic_operands_come_in_the_order_of_mlir_aie():
    body = """%three = arith.constant 3 : i32 %at = arith.constant 118788 : i32
        "aiex.npu.push_queue"(%three, %one) <{column = 0, row = 0, direction = 1, channel = 0,
            issue_token = false}> : (i32, i32) -> ()
        "aiex.npu.address_patch"(%at, %three) <{addr = 0, arg_idx = 0}> : (i32, i32) -> ()
        "aiex.npu.address_patch"(%three, %host) <{addr = 118788}> : (i32, memref<4096xi32>) -> ()"""
    push, *patches = constant(body)
    assert push[4] == 3 << 16 | 1
    assert [(patch[6], patch[10]) for patch in patches] == [(118788, 3)] * 2


# Patterns.


def model_of(text, folder, **options):
    model = codegen.Model(saved(text, folder), **options)
    return model, model.sink("0,0,MM2S0")


def moved(text, folder, *args, scratchpad=(), **options):
    """The positions in the host's buffer of what the sequence sends."""
    model, sink = model_of(text, folder, **options)
    model.scratchpad[: len(scratchpad)] = scratchpad
    model.run(np.arange(4096, dtype=np.int32), *args)
    return sink.data().tolist()


def visited(sizes, strides):
    return (np.array(list(product(*map(range, sizes)))) @ strides).tolist()


def pattern(sizes, strides, rounds=1, **options):
    bd = f"len = {np.prod(sizes[-3:])} sizes = {sizes} strides = {strides}"
    return token_task("t", bd, **{"repeat_count": rounds * np.prod(sizes[:-3]) - 1, **options})


def test_the_iteration_attribute_is_the_fourth_dimension(tmp_path):
    bd = "len = 4) {iteration = #aie.bd_iteration<size = 3, stride = 10, current = 0>"
    text = design(token_task("t", bd, repeat_count=2) + start("t") + wait("t"), HOST)
    assert moved(text, tmp_path) == visited([3, 4], [10, 1])


FIVE = [2, 3, 2, 3, 4], [2000, 300, 100, 16, 1]


@pytest.mark.parametrize(
    ("sizes", "strides", "rounds", "tasks"),
    [
        (*FIVE, 1, 2),
        (*FIVE, 2, 2),
        ([2, 2, 3, 2, 2, 2], [7, 2000, 300, 100, 16, 1], 1, 4),
        ([2, 3, 2, 3, 4], [900, 300, 100, 16, 1], 1, 1),
        ([3, 2, 2, 3, 4], [0, 300, 100, 16, 1], 1, 1),
        ([2, 3, 1, 1, 4], [2000, 300, 0, 0, 1], 3, 1),
        ([2, 3, 1, 2, 4], [2000, 0, 0, 9, 1], 1, 2),
    ],
)
def test_more_than_four_dimensions(sizes, strides, rounds, tasks, tmp_path):
    body = pattern(sizes, strides, rounds) + start("t") + wait("t")
    assert moved(design(body, HOST), tmp_path) == visited(sizes, strides) * rounds
    found = constant(body)
    assert len(ids(found)) == tasks
    assert [push >> 31 for push in pushes(found)] == [0] * (len(pushes(found)) - 1) + [1]


@pytest.mark.parametrize("backend", ["txn", "firmware"])
def test_the_parts_of_a_task_go_back_to_the_pool(backend, tmp_path):
    text = design(loop(pattern(*FIVE) + start("t") + wait("t") + free("t")), f"{HOST}, %n: index")
    assert moved(text, tmp_path, 20, backend=backend) == visited(*FIVE) * 20


def test_an_await_gives_up_the_ids_of_all_parts():
    body = "%end = arith.constant 20 : index\n"
    body += loop(pattern(*FIVE) + start("t") + wait("t"), "%end")
    assert ids(constant(body)) == [0, 1] * 20


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (here(pattern(*FIVE, repeat_count=4)) + start("t"), "repeat-range"),
        (here(pattern([17, 2, 2, 2, 2], [200, 50, 20, 4, 1])), "pool-exhausted"),
        (here(pattern(*FIVE)) + branch(give("t"), task("u") + give("u"), "r"), "size-range"),
        (here(pattern(*FIVE).replace("len = 24", "len = 25")), "length-mismatch"),
        (here(pattern(*FIVE).replace("[2000", "[%y")), "size-range"),
    ],
)
def test_dimensions_that_tasks_cannot_stand_for_are_refused(body, code):
    assert refusal(design(body)).code == code


# Scratchpad parameters.


def with_parameters(text, *names):
    return "".join(f"aiex.scratchpad_parameter @{name} : i32\n" for name in names) + text


def growing(bd, unit):
    body = token_task("t", f"{bd}) {{length_parameter = @p, length_unit = {unit} : i32")
    return body + start("t") + wait("t")


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (growing("offset = 4 len = 8", 4), list(range(4, 24))),
        (growing("len = 0", 4), list(range(12))),
        (growing("len = 8 sizes = [2, 4] strides = [16, 1]", 4), visited([5, 4], [16, 1])),
        (growing("len = 0 sizes = [2, 4] strides = [16, 1]", 4), visited([3, 4], [16, 1])),
        (
            growing("len = 8 sizes = [2, 2, 2] strides = [64, 8, 1]", 4),
            visited([5, 2, 2], [64, 8, 1]),
        ),
        (
            memcpy(
                "1, 1, 2, 4",
                "0, 0, 16, 1",
                more=", issue_token = true, length_parameter = @p, length_unit = 4",
            )
            + "aiex.npu.dma_wait {symbol = @in}",
            visited([5, 4], [16, 1]),
        ),
    ],
)
def test_a_length_parameter_continues_the_pattern(body, wanted, tmp_path):
    assert moved(with_parameters(design(body, HOST), "p"), tmp_path, scratchpad=[3]) == wanted


def test_a_length_parameter_follows_an_id_from_a_pool(tmp_path):
    body = task("other", on="%shim, S2MM, 0") + loop(growing("len = 4", 4) + free("t"))
    text = with_parameters(design(body, f"{HOST}, %n: index"), "p")
    assert moved(text, tmp_path, 2, scratchpad=[1]) == list(range(8)) * 2
    assert Compiled(text)(2).status == "NPU_OK"


def test_a_length_that_a_core_also_reads_is_scaled_down():
    bd = "len = 4) {length_state_table_idx = 2, length_core_encoded, length_unit = 32"
    assert constant(task("t", bd))[-1] == [12 | 2 << 8, 8, 0x1D000]


REPEATING = token_task("t", "len = 4", repeat_count=9)
REPEATED = "aiex.dma_start_task(%t) {repeat_parameter = @p}\n"


def test_a_repeat_parameter_needs_an_id_that_is_a_multiple_of_four(tmp_path):
    body = task("other", on="%shim, S2MM, 0") + REPEATING + REPEATED + wait("t")
    text = with_parameters(design(body, HOST), "p")
    assert ids(ops(stream(text))) == [0, 4]
    assert moved(text, tmp_path, scratchpad=[2 << 16]) == [0, 1, 2, 3] * 3


def test_a_pool_gives_a_repeat_parameter_ids_that_are_multiples_of_four(tmp_path):
    body = task("other", on="%shim, S2MM, 0") + loop(REPEATING + REPEATED + wait("t") + free("t"))
    text = with_parameters(design(body, f"{HOST}, %n: index"), "p")
    assert ids(ops(Compiled(text).words(2))) == [0, 4, 4]
    assert moved(text, tmp_path, 2, scratchpad=[2 << 16]) == [0, 1, 2, 3] * 6


def test_the_guard_counts_a_push_by_a_parameter():
    found = ops(stream(with_parameters(design(REPEATING + REPEATED * 6, HOST), "p")))
    plain = constant(REPEATING + start("t") * 6)
    assert [op[0] for op in found].count(4) == outline(plain).count("P") > 0


def test_firmware_has_no_parameters():
    text = with_parameters(design(REPEATING + REPEATED, HOST), "p")
    assert {found.code for found in diagnose(text, backend="firmware")} == {"unsupported-op"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (here(growing("len = 6", 4)), "misaligned"),
        (here(growing("len = 4", 6)), "misaligned"),
        (here(growing("len = 4 sizes = [1, 4] strides = [16, 1]", 4)), "size-range"),
        (task("t", "len = 4) {bd_id = 1") + here(REPEATED), "id-range"),
        (task("t", repeat_count=256) + here(REPEATED), "repeat-range"),
        (growing("len = 4", 4) + here(REPEATED), "type-mismatch"),
    ],
)
def test_a_parameter_that_would_be_misread_is_refused(body, code):
    assert refusal(with_parameters(design(body), "p")).code == code


def test_the_words_of_parameters_are_not_guessed():
    text = design(REPEATING + REPEATED, HOST)
    (found,) = diagnose(with_parameters(text, "unused", "p"))
    assert found.code == "needs-lowered-input"
    found = ops(stream("aiex.scratchpad_parameter @p : i32 {state_table_idx = 5 : ui8}\n" + text))
    assert (found[0][1], found[-1][0] >> 8 & 255) == (24, 5)
