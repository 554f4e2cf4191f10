"""Attributes that are not used, calls, scratchpads, and the rules of run-time sequences."""

import shutil

import pytest

import codegen
from codegen.passes.sequence import fold
from tests.support.designs import (
    HOST,
    branch,
    constant,
    descriptors,
    design,
    free,
    give,
    here,
    loop,
    marked,
    memcpy,
    ops,
    start,
    stream,
    task,
    writebd,
)
from tests.support.harness import Compiled, diagnose, run

L2 = "%l2 : memref<8192xi32>"
PACKET = "packet = #aie.packet_info<pkt_type = 1, pkt_id = 3>"
CHAIN = "aie.bd_chain @c(%b: memref<4096xi32>) { aie.dma_bd(%b : memref<4096xi32>) aie.end }"
CREATE = "aiex.npu.create_scratchpad {size = 8 : ui32}\n"


def locked(acquire="%one)", release="%one)"):
    return (
        f"%a = aiex.dma_configure_task(%mem, MM2S, 0) {{ aie.use_lock(%full, Acquire, {acquire} "
        f"aie.dma_bd({L2} len = 4) aie.use_lock(%empty, Release, {release} aie.end }}\n"
    )


def only(text, **options):
    (found,) = diagnose(text, **options)
    assert found.line == marked(text)
    return found


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("NonBlocking", locked(acquire="%one, NonBlocking)")),
        ("did you mean 'repeat_count'", task("a", repeat_cuont=3)[:-1]),
        ("a column needs a row", "aiex.npu.write32(%one, %one) {row = 2 : i32} : i32, i32"),
        ("bd_id_val", task("a", "len = 4) bd_id_val %x : i32 {bd_id = 1")[:-1]),
        ("odd", locked(acquire="%one) {odd}")),
        ("expand_mode", "aiex.npu.load_pdi {id = 1 : i32, expand_mode = 1 : i32}"),
        ("devise_ref", "aiex.npu.load_pdi {devise_ref = @main}"),
        ("mask", "aiex.npu.rtp_write(@l1, 0, %one) {mask = 3 : i32} : i32"),
        ("row", "aiex.npu.write32(%one, %one) {buffer = @l1, row = 3 : i32} : i32, i32"),
        ("row", "aiex.npu.address_patch(%zero : i32) {addr = 4, arg_idx = 0, row = 0}"),
        ("odd", "aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 0, repeat_count = 0,"
                " issue_token = false, odd}"),
        ("odd", "aiex.npu.update_from_scratchpad {state_table_idx = 0, address = 4, odd}"),
        ("odd", memcpy(to="out")[:-1] + " aiex.npu.dma_wait {symbol = @out, odd}"),
        ("odd", task("a")[:-1] + " aiex.dma_free_task(%a) {odd}"),
    ],
)  # fmt: skip
def test_an_attribute_that_cannot_be_honoured_is_an_error(name, op):
    found = only(design(here(op.rstrip() + "\n"), extra=CHAIN))
    assert found.severity == "error"
    assert name in found.message + found.help


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("axcache", task("a", "len = 4) {axcache = 5 : i32", "%mem, MM2S, 0", L2)),
        ("axcache", writebd(row=1, axcache=5)),
        ("odd", "%s = arith.addi %x, %x {odd} : i32"),
        ("odd", "scf.if %flag { } {odd}"),
    ],
)
def test_an_attribute_that_cannot_matter_gets_a_warning(name, op):
    found = only(design(here(op + "\n")))
    assert (found.severity, found.code) == ("warning", "ignored-value")
    assert name in found.message


@pytest.mark.parametrize(
    "op",
    [
        writebd(ddr_id=2),
        task("a", alloc="@in"),
        locked(release="%one, NonBlocking)"),
        "aiex.npu.write32(%one, %one) {buffer = @l1, column = 1, row = 2} : i32, i32",
    ],
)
def test_leftovers_that_change_nothing_are_accepted(op):
    assert diagnose(design(op)) == []


@pytest.mark.parametrize(
    "op",
    [
        f"%a = aiex.dma_configure_task_for @in {{ aie.dma_bd({HOST}) aie.end }} {{{PACKET}}}",
        "%a = aiex.dma_start_bd_chain @c(%host) : (memref<4096xi32>) on (%shim, MM2S, 0)"
        f" {{{PACKET}}}",
        "%a = aiex.dma_start_bd_chain_for @c(%host) : (memref<4096xi32>) for @k",
        memcpy(to="k"),
        loop(memcpy(to="k")),
    ],
)
def test_the_packet_of_a_task_or_its_allocation_is_sent(op):
    allocation = "aie.shim_dma_allocation @k(%shim, MM2S, 1, <pkt_type = 1, pkt_id = 3>)\n"
    words = stream(design(op, extra=allocation + CHAIN), 1, 0, 0, 0)
    assert descriptors(ops(words))[0][1][2] == 1 << 30 | 3 << 19 | 1 << 16


def test_a_disabled_acquire_is_left_out():
    enabled, disabled = (
        descriptors(constant(locked(f"%one) {{acq_en = {value}}}")))[0][1][7]
        for value in ("true", "false")
    )
    assert (enabled >> 15 & 1, disabled >> 15 & 1, enabled >> 16) == (1, 0, disabled >> 16)


def cast(source, offset, stride=1):
    part = "memref<64xi32, strided<[1], offset: 16>>"
    kind = part if source == "part" else "memref<4096xi32>"
    return (
        f"%part = memref.subview %host[16] [64] [1] : memref<4096xi32> to {part}\n"
        f"%v = memref.reinterpret_cast %{source} to offset: [{offset}], sizes: [8], "
        f"strides: [{stride}] : {kind} to memref<8xi32> // here\n"
    ) + task("a", "len = 8", buffer="%v : memref<8xi32>")


@pytest.mark.parametrize(
    ("source", "offset", "first"),
    [("host", 32, 32), ("host", "%n", 5), ("part", 0, 16), ("part", 16, 16)],
)
def test_the_offset_of_a_reinterpret_cast_moves_the_transfer(source, offset, first):
    assert ops(stream(design(cast(source, offset)), 5, 0, 0, 0))[1][10] == 4 * first


@pytest.mark.parametrize("body", [cast("part", 4), cast("host", 0, stride=2)])
def test_a_reinterpret_cast_that_a_transfer_cannot_follow_is_refused(body):
    assert only(design(body)).code == "bad-buffer"


def test_a_rearm_binding_without_its_descriptors_needs_lowering():
    binding = """aie.objectfifo_rearm_binding @b channels(%mem : index) locks()
        {channel_dirs = array<i32: 1>, channel_indices = array<i32: 0>, lock_inits = array<i32>}"""
    text = design(here("aiex.dma_channel_reset_for(@b)\n"), extra=binding)
    assert only(text).code == "needs-lowered-input"


@pytest.mark.parametrize(("device", "register"), [("npu2", 0x32000), ("xcve3858", 0x38000)])
def test_a_core_is_reset_through_the_register_of_its_generation(device, register):
    text = f"""aie.device({device}) {{ %t = aie.tile(0, 3)
        aie.runtime_sequence() {{ aiex.core_reset(%t) }} }}"""
    assert [op[2] for op in ops(stream(text))] == [3 << 20 | register] * 2


@pytest.mark.parametrize("inner", [task("a"), f"scf.for %j = %c0 to %i step %c1 {{ {task('a')} }}"])
def test_an_oversized_loop_is_refused_before_it_is_unrolled(inner, monkeypatch):
    monkeypatch.setattr(fold, "UnrolledLoc", None)  # Unrolling an op would need it.
    body = "%h = arith.constant 1500 : index %end = arith.muli %h, %h : index\n"
    assert [found.code for found in diagnose(design(body + loop(inner, "%end")))] == ["too-large"]


def test_attributes_that_say_what_happens_anyway_get_none():
    assert diagnose(design(locked("%one, Blocking) {acq_en = true}"))) == []


def patch(index):
    return f"aiex.npu.address_patch(%zero : i32) {{addr = 118788 : ui32, arg_idx = {index}}}\n"


def calling(argument):
    callee = f"aie.runtime_sequence @inner({HOST}) {{\n%zero = arith.constant 0 : i32\n"
    body = f"aiex.configure @main {{ aiex.run @inner({argument}) : (memref<4096xi32>) }}"
    return design(body, f"{HOST}, %other: memref<4096xi32>", callee + here(patch(0)) + "}")


def test_a_raw_patch_in_a_callee_names_a_buffer_of_the_outermost_sequence():
    assert diagnose(calling("%host"), sequence="sequence") == []
    found = only(calling("%other"), sequence="sequence")
    assert (found.code, "%other" in found.message) == ("odd-address", True)
    assert ops(stream(calling("%other"), sequence="sequence"))[-1][8] == 0


def test_a_raw_patch_beyond_the_buffers_gets_a_warning():
    assert only(design(here(patch(1)))).code == "odd-address"


def chain(length, order, wrap="{}"):
    def sequence(k):
        call = f"aiex.configure @main {{ aiex.run @s{k - 1}() : () }}" if k else ""
        return f"aie.runtime_sequence @s{k}() {{ {wrap.replace('{}', call)} }}\n"

    return f"aie.device(npu2) {{\n{''.join(map(sequence, order(range(length + 1))))}}}"


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("length", "regions", "fits"),
    [(16, 0, True), (17, 0, False), (600, 0, False), (1, 30, True), (2, 30, False)],
)
def test_the_depth_of_calls_has_one_limit_however_the_file_is_read(
    tmp_path, order, length, regions, fits
):
    source = tmp_path / "chain.mlir"
    source.write_text(
        chain(length, order, "scf.execute_region { " * regions + "{}" + " }" * regions)
    )
    for sequence in (None, f"s{length}"):
        try:
            codegen.emit_c(source, tmp_path / "out", sequence=sequence)
            codes = set()
        except codegen.CodegenError as error:
            codes = {found.code for found in error.diagnostics}
        assert codes == (set() if fits else {"too-large"})


def views(count):
    kinds = "memref<?xi32> to memref<?xi32>"
    body = "".join(f"%v{k + 1} = memref.subview %v{k}[%n][64][1] : {kinds}\n" for k in range(count))
    return design(
        body + task("a", buffer=f"%v{count} : memref<?xi32>"), "%v0: memref<?xi32>, %n: index"
    )


def test_views_at_computed_offsets_add_up_to_a_limit():
    assert ops(Compiled(views(64)).words(3))[1][10] == 64 * 3 * 4
    assert [found.code for found in diagnose(views(600))] == ["too-large"]


def test_a_value_that_a_freed_task_flows_into_cannot_be_started():
    body = task("a") + branch(free("a") + task("b") + give("b"), give("a"), "r")
    assert only(design(body + here(start("r")))).code == "start-after-free"
    assert diagnose(design(task("a") + branch(free("a"), start("a")))) == []


def test_a_loop_cannot_create_a_scratchpad():
    assert only(design(loop(here(CREATE)))).code == "redefined-name"


@pytest.mark.parametrize(
    "use",
    [
        "aiex.npu.update_from_scratchpad {state_table_idx = 2 : ui8, address = 4 : ui32}\n",
        task("a", "len = 4) {offset_state_table_idx = 2 : ui8"),
    ],
)
def test_an_index_must_lie_in_the_scratchpad_wherever_that_is_created(use):
    for body in (here(use) + CREATE, CREATE + here(use)):
        assert only(design(body)).code == "field-range"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_scalar_may_have_the_name_of_the_builder_or_of_its_macro(tmp_path):
    source = tmp_path / "design.mlir"
    body = "aiex.npu.write32(%seq_txn, %seq_TXN_WORDS) : i32, i32"
    source.write_text(design(body, "%seq_txn: i32, %seq_TXN_WORDS: i32"))
    codegen.emit_c(source, tmp_path, name="seq", cpp=True)
    (tmp_path / "main.cpp").write_text('#include "seq.hpp"\n')
    run("c++", "-std=c++17", "-fsyntax-only", "main.cpp", cwd=tmp_path)
