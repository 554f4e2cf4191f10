"""Designs as earlier releases of mlir-aie, its router and its scripts have written them."""

import numpy as np
import pytest

import codegen
from tests.support.harness import saved

COPY = """aie.device({device}) {{
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  {design}
  {head}(%x: memref<16xi32>, %y: memref<16xi32>) {{
    {body}
  }}
}}"""
NAMES = """aie.shim_dma_allocation @in(%shim, MM2S, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)"""


def memcpy(buffer, name, id, length=16, offset=0, more=""):
    return f"""aiex.npu.dma_memcpy_nd(%{buffer}[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1]
      {more}) {{id = {id} : i64, metadata = @{name}}} : memref<16xi32>\n"""


WAIT = "aiex.npu.dma_wait {symbol = @out}\n"
BODY = memcpy("y", "out", 0) + memcpy("x", "in", 1) + WAIT


def design(design=NAMES, body=BODY, head="aie.runtime_sequence", device="npu1"):
    return COPY.format(design=design, body=body, head=head, device=device)


@pytest.fixture
def words(tmp_path):
    return lambda text: codegen.build_txn(saved(text, tmp_path))


@pytest.fixture
def moved(tmp_path):
    def run(text):
        return codegen.Model(saved(text, tmp_path)).run(np.arange(16, dtype="i4"))[1].tolist()

    return run


@pytest.fixture
def refusal(words):
    def refuse(text):
        with pytest.raises(codegen.CodegenError) as caught:
            words(text)
        return caught.value.diagnostics[0]

    return refuse


@pytest.mark.parametrize("device", ["ipu", "npu"])
def test_a_function_of_any_name_is_the_sequence_of_a_device_that_has_no_other(words, device):
    kernel = NAMES + "\nfunc.func private @kernel(memref<16xi32>)\nfunc.func @idle() { return }"
    old = design(kernel, BODY + "return", "func.func @matmul", device)
    assert words(old.replace("aiex.npu.", f"aiex.{device}.")) == words(design())


def test_a_function_beside_a_sequence_is_none(words):
    assert words(design(NAMES + f"\nfunc.func @other() {{ {WAIT} return }}")) == words(design())


def test_the_older_raw_ops(moved):
    zeros = (
        "column enable_packet out_of_order_id packet_id packet_type d0_size d0_stride d1_size"
        " d1_stride d2_stride iteration_current iteration_size iteration_stride next_bd use_next_bd"
        " lock_rel_val lock_rel_id lock_acq_enable lock_acq_val lock_acq_id"
    )
    rest = ", ".join(f"{name} = 0" for name in zeros.split()) + ", column_num = 1, valid_bd = 1"
    body = "".join(
        f"""aiex.npu.writebd_shimtile {{bd_id = {id}, ddr_id = {id}, buffer_length = 4,
              buffer_offset = {offset}, {rest}}}
            aiex.npu.shimtile_push_queue {{metadata = @{name}, issue_token = {token}, bd_id = {id},
              repeat_count = 0}}\n"""
        for id, name, offset, token in ((1, "out", 8, "true"), (0, "in", 20, "false"))
    )
    text = design(NAMES + "\naie.flow(%shim, DMA : 0, %shim, DMA : 0)", body + WAIT)
    assert moved(text) == [0, 0, 5, 6, 7, 8] + [0] * 10


def test_the_older_rtp_write(words, refusal):
    buffer = """%t = aie.tile(1, 2)
        %p = aie.buffer(%t) {sym_name = "p", address = 2048 : i32} : memref<4xi32>"""
    old = design(buffer, 'aiex.npu.rtp_write(1, 2, 3, 50) {buffer_sym_name = "p"}')
    assert words(old) == words(design(buffer, "aiex.npu.rtp_write(@p, 3, 50)"))
    assert refusal(old.replace("write(1, 2", "write(1, 3")).code == "bad-tile"


SPLIT = """aie.objectfifo @in(%shim, {%mem}, 1 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @out(%mem toStream [<size = 2, stride = 1>, <size = 2, stride = 2>], {%shim},
    1 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @rest(%mem, {%shim}, 1 : i32) : !aie.objectfifo<memref<12xi32>>
  aie.objectfifo.link [@in] -> [@out, @rest]"""


def test_the_parts_of_a_link_without_offsets_lie_in_a_row(moved):
    body = memcpy("y", "out", 0, 4, 12) + memcpy("y", "rest", 2, 12) + memcpy("x", "in", 1)
    body += WAIT + WAIT.replace("@out", "@rest")
    assert moved(design(SPLIT + "()", body)) == [*range(4, 16), 0, 2, 1, 3]


def test_a_part_of_a_link_may_be_empty(moved):
    body = memcpy("y", "rest", 2) + memcpy("x", "in", 1) + WAIT.replace("@out", "@rest")
    with pytest.warns(codegen.CodegenWarning, match="@out moves nothing"):
        assert moved(design(SPLIT + "([] [0, 0])", body)) == list(range(16))


MUX = """
  aie.shim_mux(%shim) { aie.connect<DMA : 0, North : 3> aie.connect<North : 2, DMA : 0> }
  aie.switchbox(%mem) { aie.connect<SOUTH : 1, SOUTH : 4> }"""
CIRCUIT = "aie.switchbox(%shim) { aie.connect<South:3, North:1> aie.connect<North:4, South:2> }"
PACKETS = """aie.switchbox(%shim) {
    aie.connect<South : 3, North : 1>
    %a = aie.amsel<0> (0)
    %b = aie.amsel<0> (1)
    %m = aie.masterset(South : 2, %a) KEEP
    aie.packet_rules(North : 4) { aie.rule(31, 5, %b) aie.rule(28, 4, %a) }
  }"""


@pytest.mark.parametrize("kept", ["", "aie.flow(%shim, DMA : 0, %shim, DMA : 0)"])
def test_the_model_follows_the_circuits_of_a_routed_design(moved, kept):
    assert moved(design(NAMES + MUX + CIRCUIT + kept)) == list(range(16))


def test_a_route_that_breaks_off_carries_nothing(moved):
    with pytest.raises(codegen.CodegenError, match="a flow that the design lacks"):
        moved(design(NAMES + MUX + CIRCUIT.replace("North:1", "North:0")))


def test_the_first_rule_that_matches_routes_a_packet(moved):
    def sent(id, keep=""):
        packet = f", packet = <pkt_type = 0, pkt_id = {id}>"
        body = memcpy("y", "out", 0) + memcpy("x", "in", 1, more=packet) + WAIT
        return moved(design(NAMES + MUX + PACKETS.replace("KEEP", keep), body))

    assert sent(6) == list(range(16))
    header, *rest = sent(7, "{keep_pkt_header = true}")
    assert (header & 31, rest) == (7, list(range(15)))
    for id in (5, 8):
        with pytest.raises(codegen.CodegenError, match=f"no flow that carries packet id {id}"):
            sent(id)


@pytest.mark.parametrize("line", ["Generating design...", 'size is 4" {', "[INFO] M=64", "128"])
def test_lines_of_a_log_above_the_design_are_named(refusal, line):
    error = refusal(f"// A note.\n{line}\nmodule {{\n{design()}\n}}")
    assert (error.code, error.line) == ("not-mlir", 2)
    assert "a log" in error.message and "line 3" in error.message


def test_a_mistake_in_an_alias_is_no_log(refusal):
    assert refusal(f"#map = )\n{design()}").code == "syntax"


def test_the_placeholder_of_a_device_is_named(refusal):
    assert "placeholder" in refusal(design(device="NPUDEVICE")).message
