"""Attributes that are not used, calls, scratchpads, and the rules of run-time sequences."""

import shutil

import pytest

import codegen
from designs import (
    HOST,
    branch,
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
from harness import Compiled, diagnose, run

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
        (
            "packet",
            f"%a = aiex.dma_configure_task_for @in {{ aie.dma_bd({HOST}) aie.end }} {{{PACKET}}}",
        ),
        (
            "packet",
            "%a = aiex.dma_start_bd_chain @c(%host) : (memref<4096xi32>) on (%shim, MM2S, 0)"
            f" {{{PACKET}}}",
        ),
        ("acq_en", locked(acquire="%one) {acq_en = false}")),
        ("NonBlocking", locked(release="%one, NonBlocking)")),
        ("odd", locked(acquire="%one) {odd}")),
        ("axcache", task("a", "len = 4) {axcache = 5 : i32", "%mem, MM2S, 0", L2)),
        ("axcache", writebd(row=1, axcache=5)),
        ("expand_mode", "aiex.npu.load_pdi {id = 1 : i32, expand_mode = 1 : i32}"),
        ("devise_ref", "aiex.npu.load_pdi {devise_ref = @main}"),
        ("mask", "aiex.npu.rtp_write(@l1, 0, %one) {mask = 3 : i32} : i32"),
        ("row", "aiex.npu.write32(%one, %one) {buffer = @l1, row = 2 : i32} : i32, i32"),
        ("row", "aiex.npu.address_patch(%zero : i32) {addr = 4, arg_idx = 0, row = 0}"),
        ("odd", "aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 0, repeat_count = 0,"
                " issue_token = false, odd}"),
        ("odd", "aiex.npu.update_from_scratchpad {state_table_idx = 0, address = 4, odd}"),
        ("odd", memcpy(to="out")[:-1] + " aiex.npu.dma_wait {symbol = @out, odd}"),
        ("odd", task("a")[:-1] + " aiex.dma_free_task(%a) {odd}"),
        ("odd", "%s = arith.addi %x, %x {odd} : i32"),
        ("odd", "scf.if %flag { } {odd}"),
    ],
)  # fmt: skip
def test_an_attribute_that_has_no_effect_gets_a_warning(name, op):
    found = only(design(here(op + "\n"), extra=CHAIN))
    assert (found.severity, found.code) == ("warning", "ignored-value")
    assert name in found.message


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


@pytest.mark.parametrize(
    ("body", "header"),
    [(loop(here(memcpy(to="k"))), 1 << 30 | 3 << 19), (here(memcpy(to="k")), 0)],
    ids=["run-time", "constant"],
)
def test_only_a_run_time_memcpy_sends_the_packet_of_its_allocation(body, header):
    allocation = "aie.shim_dma_allocation @k(%shim, MM2S, 1, <pkt_type = 0, pkt_id = 3>)"
    text = design(body, extra=allocation)
    assert descriptors(ops(stream(text, 1, 0, 0, 0)))[0][1][2] == header
    assert [found.code for found in diagnose(text)] == ["ignored-value"] * (not header)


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
