"""The forms, spellings and encodings of MLIR that the reader takes, and its limits."""

import codecs

import pytest

import codegen
from codegen.support import limits
from tests.support.designs import HOST, constant, design, ops, outline, pushes, start, stream, task
from tests.support.harness import diagnose
from tests.support.spellings import CUSTOM, EXAMPLE, GENERIC


def refusal(content, **options):
    with pytest.raises(codegen.CodegenError) as caught:
        stream(content, **options)
    (found,) = caught.value.diagnostics
    return found


@pytest.mark.parametrize(
    "content",
    [
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.replace("\n", "\r").encode(),
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + EXAMPLE.encode("utf-16-be"),
        codecs.BOM_UTF32_BE + EXAMPLE.encode("utf-32-be"),
        EXAMPLE.encode("utf-32"),
        EXAMPLE.replace(" ", "\t").encode(),
        EXAMPLE.replace("  ", "\xa0").encode(),
        EXAMPLE.replace("Sends", 'Größe 大小 { " \u2028').encode(),
        EXAMPLE.replace("Sends", "Größe").encode("cp1252"),
        " ".join(EXAMPLE.split("\n", 1)[1].split()).encode(),
    ],
    ids=range(12),
)
def test_files_as_people_save_them(content):
    assert stream(content, 3) == stream(EXAMPLE, 3)


def test_lines_count_the_same_with_any_line_ends():
    text = EXAMPLE.replace("%offset len", "%nothing len")
    line = 1 + text.count("\n", 0, text.index("%nothing"))
    assert {refusal(text.replace("\n", end)).line for end in ("\n", "\r\n", "\r")} == {line}


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"", "no-sequence", "empty"),
        (b"// nothing yet\n", "no-sequence", "no aie.device"),
        (b"aie.device(npu1) {}", "no-sequence", "no aie.runtime_sequence"),
        (b"aie.device(xcvc1902) {}", "unsupported-device", "AIE1"),
        (b"aie.device(NPUDEVICE) { aie.runtime_sequence() {} }", "unsupported-device", "NPUDEVICE"),
        (b"ML\xefR\x0dMLIR20\0", "not-mlir", "bytecode"),
        (b"xclbin2\0\xff\xff\xff\xff", "no-sequence", "xclbin"),
        (b"\0\1\4\6\x08\1\0\0\0\0\0\0\x10\0\0\0", "not-mlir", "binary"),
        (b"\x1b[32maie.device(npu1) {}", "syntax", "colour code"),
        ("\u200baie.device(npu1) {}".encode(), "syntax", "U+200B"),
        (b"import aie\n", "syntax", "found 'import'"),
        (b"aie.device(npu1) {}\naie.device(npu1) {}", "redefined-name", "two devices"),
    ],
)
def test_other_files_get_a_message_that_names_the_cause(content, code, cause):
    found = refusal(content)
    assert (found.code, cause in found.message) == (code, True)


def test_a_file_cut_off_anywhere_says_so():
    first = EXAMPLE.index("(npu2")
    for end in range(first, len(EXAMPLE.rstrip()), 7):
        assert "cut off" in refusal(EXAMPLE[:end]).message


def test_what_a_sequence_does_not_need_is_passed_over():
    extra = """func.func private @kernel(memref<4xf32>, i32) -> f32 attributes {link_with = "a}.o"}
        %c = aie.core(%core) {
          ^bb1(%i: index): my.op<"{"> [{}] // }
          aie.end
        } {stack_size = 2048 : i32}
        %p:2 = other.dialect %c, affine_map<(d0) -> (d0 >= 1)> : !other.type<a.b>
        "other.generic"(%p#1) <{a = #x<"{">}> ({ ^b: "y.z"() : () -> () }) : (i1) -> () loc(unknown)
        aie.packet_flow(3) { aie.packet_source<%core, DMA : 0> } {keep_pkt_header = true}
        %unplaced = aie.logical_tile<CoreTile>(?, ?)
        %open = aie.buffer(%unplaced) : memref<2xf32> = dense<[1.5e+00, -2.0]>
        aie.shim_dma_allocation @last(%shim1, S2MM, 1)"""
    body = "aiex.npu.dma_wait {symbol = @last}"
    text = design(body, "", extra)
    wrapped = f"""#map = affine_map<(d0)[s0] -> (d0 + s0)>
        !words = memref<4xi32>
        module @top attributes {{a.b = 1}} {{ aie.device(xcvc1902) @old {{}} {text} }} loc(#here)
        #here = loc("a.py":1:1)
        {{-# dialect_resources: {{ builtin: {{ x: "0x04" }} }} #-}}"""
    assert ops(stream(wrapped)) == [[0x80, 16, 0x10000, 0x1010100]]


def test_the_generic_form_means_the_same():
    assert outline(ops(stream(CUSTOM, 4))) == "BABAMW" * 2 + "WBAW"
    assert stream(GENERIC, 4) == stream(CUSTOM, 4)
    assert diagnose(GENERIC) == []


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (
            task("t", ", 4, 8, [<size = 2, stride = 16>, <size = 4, stride = 1>]"),
            task("t", "offset = 4 len = 8 sizes = [2, 4] strides = [16, 1]"),
        ),
        (
            f"aiex.npu.dma_memcpy_nd(0, 0, %host[0, 0, 1, 0][1, 1, 2, 4][0, 0, 8]) {{id = 1, metadata = @in}} : {HOST[8:]}",  # noqa: E501
            f"aiex.npu.dma_memcpy_nd(%host[0, 0, 1, 0][1, 1, 2, 4][0, 0, 8, 1]) {{id = 1, metadata = @in}} : {HOST[8:]}",  # noqa: E501
        ),
        (
            "aiex.npu.maskwrite32 {address = 1 : ui32, value = 0 : ui32, mask = 1 : ui32}",
            "aiex.npu.maskwrite32(%one, %zero, %one) : i32, i32, i32",
        ),
        (
            "aiex.npu.address_patch {addr = 8 : ui32, arg_idx = 1 : i32, arg_plus = 1 : i32}",
            "aiex.npu.address_patch(%one : i32) {addr = 8 : ui32, arg_idx = 1 : i32}",
        ),
        (
            "aiex.npu.push_queue(0, 0, S2MM : 1) {bd_id = 1, repeat_count = 0, issue_token = true}",
            "aiex.npu.push_queue(0, 0, S2MM : 1) bd_id %one repeat %zero {issue_token = true}",
        ),
        ("aiex.npu.rtp_write(@l1, 2, 1)", "aiex.npu.rtp_write(@l1, 2, %one) : i32"),
    ],
)
def test_older_spellings_of_ops(older, newer):
    assert constant(older) == constant(newer) != []


@pytest.mark.parametrize(
    "form", ["aiex.runtime_sequence({}) {{ {} }}", "func.func @sequence({}) {{ {} return }}"]
)
def test_older_spellings_of_sequences_and_allocations(form):
    body = f"%t = aiex.dma_configure_task_for @in {{ aie.dma_bd({HOST}, 0, 8) aie.end }} {{issue_token = true}}"  # noqa: E501
    older = f"""aie.device(npu1_4col) {{
        memref.global "public" @in : memref<8xi32>
        aie.shim_dma_allocation @in(MM2S, 0, 0)
        {form.format(HOST, body + start("t"))}
    }}"""
    assert ops(stream(older)) == constant(body + start("t"), device="npu1")


def spelled_out(name, offset, buffer="%host", repeat=""):
    return f"""%{name} = aiex.dma_configure_task_for @in {repeat} {{
      aie.dma_bd({buffer} : memref<4096xi32> offset = {offset} len = 8) {{burst_length = 64 : i32}}
      aie.end
    }} {{issue_token = true}}
    aiex.dma_start_task(%{name})
    aiex.dma_await_task(%{name})
    """


def test_tasks_that_are_spelled_alike_keep_their_own_meaning(monkeypatch):
    body = spelled_out("a", 0) + spelled_out("b", 8)
    for k in (1, 2):  # The same names, for other values.
        body += f"""scf.if %flag {{
            %r = arith.constant {k} : i32
            %v = memref.subview %host[{k}] [4096] [1] : memref<4096xi32> to memref<4096xi32>
            {spelled_out("c", 0, "%v")} {spelled_out("d", 0, repeat="repeat %r : i32")}
        }}"""
    quick = stream(design(body), 0, 1, 0, 0)
    assert [op[10] for op in ops(quick) if op[0] == 0x81] == [0, 32, 4, 0, 8, 0]
    assert [value >> 16 & 255 for value in pushes(ops(quick))] == [0, 0, 0, 1, 0, 2]
    monkeypatch.setattr("codegen.frontend.mlir.fast_path.FastPath.read", lambda self: False)
    assert stream(design(body), 0, 1, 0, 0) == quick


def test_a_fault_in_a_task_that_is_spelled_alike_has_its_own_place():
    (found,) = diagnose(text := design(spelled_out("a", 0) + spelled_out("b", 10**15)))
    assert text.splitlines()[found.line - 1][found.column - 1 :].startswith("aie.dma_bd")
    assert found.message.startswith(f"%b: the offset is {10**15}")


def test_the_file_size_limit(tmp_path):
    with open(tmp_path / "huge.mlir", "wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(codegen.CodegenError, match=r"too-large.*256 MiB"):
        codegen.build_txn(tmp_path / "huge.mlir")


def nested(depth):
    return design("scf.if %flag {" * depth + "aiex.npu.preempt {level = 0}" + "}" * depth)


def test_the_nesting_limit():
    assert ops(stream(nested(limits.NESTING - 3), 0, 1, 0, 0)) == [[6]]
    for text in (nested(limits.NESTING), design("aiex.npu.preempt {level = " + "[" * 9999 + "}")):
        assert refusal(text).code == "too-large"


def test_calls_that_multiply_are_refused_before_they_are_inlined():
    calls = (
        f"aie.runtime_sequence @s{k}() {{ {f'aiex.run @s{k + 1}() : () ' * 10} }}"
        for k in range(12)
    )
    text = design("aiex.run @s0() : ()", "", "\n".join([*calls, "aie.runtime_sequence @s12() {}"]))
    assert "4,000,000 ops" in refusal(text, sequence="sequence").message


def test_a_constant_loop_that_can_neither_stay_nor_unroll_is_refused():
    body = "%end = arith.constant 1000000000000 : index\n"
    body += f"scf.for %i = %c0 to %end step %c1 {{ {task('t')} }}"
    assert refusal(design(body, HOST)).code == "too-large"


def test_a_huge_global_is_refused_before_it_is_expanded():
    kind = "memref<1000000000000xi32>"
    body = f"%d = memref.get_global @g : {kind}\naiex.npu.blockwrite(%d) {{address = 0}} : {kind}"
    assert refusal(design(body, "", f"memref.global @g : {kind} = dense<0>")).code == "too-large"
