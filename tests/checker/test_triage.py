"""What is a fault, what is only a doubt, and what is neither, where a file leaves things out."""

import json

import pytest

import codegen
from codegen.cli import main
from tests.support.designs import free, here, marked, start, wait, writebd
from tests.support.harness import saved
from tests.support.pipelines import transfer, whole, wire
from tests.support.rig import at, block, last_word, patch, poll, push, shim_bd, stream_of
from tests.support.rig import token as take
from tests.support.rig import write as poke

pytestmark = pytest.mark.model

IN, OTHER, OUT, OUT1 = "0MM2S0", "0MM2S1", "0S2MM0", "1S2MM0"
SENDS, RECEIVES, TRACES = 0x1D214, 0x1D204, 0x1D20C
"""These are the queues of shim 0's MM2S 0, S2MM 0 and S2MM 1."""
IDLE = 0, 0x78003C


@pytest.fixture
def check(tmp_path, capsys):
    """Gives the verdict, followed by the codes of the errors or else of the doubts."""

    def run(text, *flags):
        source = tmp_path / "insts.bin" if isinstance(text, bytes) else saved(text, tmp_path)
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["check", str(source), "--format", "json", "--no-safe-reuse", *flags])
        run.report = report = json.loads(capsys.readouterr().out)
        assert status == {"safe": 0, "fault": 1, "undecided": 3}[report["verdict"]]
        assert all(doubt["help"] for doubt in report["undecided"])
        errors = [item for item in report["diagnostics"] if item["severity"] == "error"]
        run.reasons = errors or report["undecided"]
        return " ".join([report["verdict"], *sorted({item["code"] for item in run.reasons})])

    return run


def send(name, on=IN, buffer=0, token=False):
    return transfer(name, on, buffer, 0, 64, token) + start(name)


def receive(name, on=OUT, buffer=1):
    return send(name, on, buffer, token=True)


def test_a_rewrite_is_certain_only_without_a_wait_on_another_channel(check):
    again = free("a") + send("b")
    text = whole("", send("a") + receive("c") + here(wait("c")) + again)
    assert check(text) == "undecided live-descriptor"
    assert check.reasons[0]["notes"][-1]["line"] == marked(text)
    assert check(text, "--loopback", "0,0,MM2S0=0,0,S2MM0", "--dispatches", "1") == "safe"
    assert check(text, "--loopback", "0,0,MM2S0=0,0,S2MM1").startswith("fault")
    assert check(whole("", receive("c") + wait("c") + send("a") + again)) == "fault live-descriptor"
    earlier = send("c", token=True) + send("a") + wait("c")
    assert check(whole("", earlier + again + send("d"))) == "fault live-descriptor"


def test_an_overflow_likewise(check):
    pushes = "".join(send(f"t{k}") for k in range(5))
    between = receive("c") + wait("c")
    assert check(whole("", pushes + between + send("u")), "--no-queue-guard") == (
        "undecided queue-overflow"
    )
    assert check(whole("", between + pushes + send("u")), "--no-queue-guard") == (
        "fault queue-overflow"
    )


def test_an_unfinished_output_likewise(check):
    output, other = send("c", OUT, 1), send("a", token=True) + wait("a")
    assert check(whole("", output + other)) == "undecided unfinished-output"
    assert check(whole("", other + output)) == "fault unfinished-output"


def test_an_output_may_depend_on_the_input_that_it_overwrites(check):
    assert check(whole("", receive("c", buffer=0) + send("a") + wait("c"))) == "undecided data-race"


def test_two_outputs_race_unless_a_wait_may_stand_between(check):
    first, second, between = receive("c"), receive("d", OUT1), send("a", token=True) + wait("a")
    assert check(whole("", first + second + wait("c", "d"))) == "fault data-race"
    assert check(whole("", first + between + second + wait("c", "d"))) == "undecided data-race"


def test_a_descriptor_that_a_bare_stream_only_patches_is_written_elsewhere(check):
    task, done = [patch(0x1D004, 0), poke(RECEIVES, push(0))], poll(0x1D220, *IDLE)
    assert check(stream_of(*task, done, *task, done)) == "safe"
    assert check(stream_of(*task, *task, done)) == "fault live-descriptor"


def test_a_bare_stream_may_wait_for_a_lock_that_its_own_task_releases(check):
    words = [16, 0x20000, 0, 0, 0, 0, 0, 1 << 31 | 1 << 24 | 65 << 16]
    task = [block(at(0, 1, 0xA0000), words), poke(at(0, 1, 0xA0604), push(0))]
    ops = [poke(at(0, 1, 0xC0010), 0), *task, poll(at(0, 1, 0xD0604), 1, 1), *task]
    assert check(stream_of(*ops), "--dispatches", "1") == "safe"


def test_a_bare_stream_may_wait_for_a_task_that_its_design_starts(check):
    assert check(stream_of(take(0, 0, 0))) == "undecided missing-token"
    task = [*shim_bd(0, 8), poke(RECEIVES, push(0))]
    assert check(stream_of(*task, take(0, 0, 0))) == "fault missing-token"


def test_a_bare_stream_need_not_wait_for_its_trace(check):
    trace = [*shim_bd(15, 2048, 4), poke(TRACES, push(15, issue=True))]
    work = [*shim_bd(0, 8, 1), poke(RECEIVES, push(0, issue=True)), take(0, 0, 0)]
    assert check(stream_of(poke(at(0, 2, 0x340D0), 1), *trace, *work)) == "safe"
    assert any("trace" in text for text in check.report["sequences"][0]["assumed"])
    assert check(stream_of(*trace, *work)) == "undecided unfinished-output"


TRACED = (
    wire(0, 0, 0)
    + """%t = aie.tile(0, 2)
    aie.packet_flow(1) { aie.packet_source<%t, Trace : 0> aie.packet_dest<%shim0, DMA : 1> }"""
)


def test_a_trace_beyond_the_signature_raises_no_alarm(check):
    trace = f"""aiex.npu.write32 {{address = 0x340D0, column = 0, row = 2, value = 1}}
        {writebd(bd_id=15, buffer_length=2048, valid_bd=1)}
        aiex.npu.address_patch {{addr = 0x1D1E4, arg_idx = 4, arg_plus = 0}}
        aiex.npu.push_queue(0, 0, S2MM : 1) {{bd_id = 15, repeat_count = 0, issue_token = false}}
    """
    assert check(whole(TRACED, trace * 2 + receive("c") + send("a") + wait("c"))) == "safe"
    assert check.report["diagnostics"] == []


def test_a_wait_for_words_that_the_model_does_not_send_is_no_certain_hang(check):
    assert check(whole(TRACED, receive("c", "0S2MM1") + wait("c"))) == "undecided deadlock"
    hang = send("t", "0S2MM1") + receive("c") + wait("c")
    assert check(whole(TRACED, hang)) == "fault deadlock"


@pytest.mark.parametrize(
    ("device", "verdict"), [("npu2", "fault channel-error"), ("npu1", "undecided not-modelled")]
)
def test_a_memtile_window_with_no_neighbour(check, device, verdict):
    task = block(at(0, 1, 0xA0000), [16, 0, 0, 0, 0, 0, 0, 1 << 31]), poke(at(0, 1, 0xA0634), 0)
    assert check(stream_of(*task, device=device), "--dispatches", "1") == verdict


def test_the_header_of_five_columns_is_that_of_an_npu(check):
    ops = stream_of(*shim_bd(0, 8), poke(SENDS, push(0, issue=True)), take(0, 0, 1), device="npu1")
    assert check(ops[:4] + b"\5" + ops[5:]) == "safe"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (whole("", "aiex.npu.control_packet {address = 0, opcode = 0}"), "unsupported-op"),
        (whole("", "aie.trace.start_config @t"), "needs-lowered-input"),
        (whole("", 'aiex.npu.preempt {level = 1, colour = "red"}'), "bad-attribute"),
        (whole(wire(0, 0, 0), "aiex.npu.write32 {address = 0x3F008, value = 1}"), "not-modelled"),
        (whole("", "aiex.npu.load_pdi {id = 7}"), "not-modelled"),
        ("aie.device(npu2) { %t = aie.tile(0, 2) }", "no-sequence"),
        ("aie.device(NPUDEVICE) { aie.runtime_sequence() { } }", "unsupported-device"),
        (stream_of([0x90, 8]), "not-modelled"),
        (
            stream_of(block(0x1D000, [8, 0, 0, 0, 0, 0, 0, last_word()]), poke(SENDS, 0)),
            "out-of-bounds",
        ),
    ],
)
def test_what_we_cannot_read_or_run_is_no_fault(check, text, code):
    assert check(text) == f"undecided {code}"


def test_a_misspelling_is_a_fault(check):
    assert check(whole("", "aiex.npu.preempt {levle = 1}")) == "fault bad-attribute"


def test_a_finding_in_a_called_sequence_names_the_call(check):
    text = f"""aie.device(npu2) {{
      %shim0 = aie.tile(0, 0)
      aie.runtime_sequence @drain(%h0: memref<8192xi32>) {{ {send("c", OUT)} }}
      aie.runtime_sequence @outer(%y: memref<8192xi32>) {{
        aiex.run @drain(%y) // here
      }}
    }}"""
    assert check(text, "--sequence", "outer") == "fault unfinished-output"
    (note,) = check.reasons[0]["notes"]
    assert (note["line"], note["message"]) == (marked(text), "called here")


def test_a_finding_in_a_python_helper_names_the_call(tmp_path):
    (script := tmp_path / "helper.py").write_text("""from codegen.lang import *
design = Design("npu2")
def drain(y):
    design.tile(0, 0).s2mm(0).start(y, token=False)
@design.sequence
def outer(y: Buffer[i32, 16]):
    drain(y)
""")
    (finding,) = codegen.check(script).diagnostics
    assert (finding.code, finding.line) == ("unfinished-output", 4)
    assert "helper.py:7:5: note: called here" in str(finding)
