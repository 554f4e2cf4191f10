"""`check` covers repeated dispatches on one array, whose arguments may differ."""

import json
import shlex

import pytest

import codegen
from codegen.checker.runner import Runner
from codegen.cli import main
from tests.support.fifo_text import acquire, core, fifo, initial
from tests.support.harness import saved

pytestmark = pytest.mark.model

FOR_EVER = 2**63 - 1
FIFOS = fifo("in", "shim", "a") + fifo("out", "a", "shim")
PARAMETER = '%rtp = aie.buffer(%a) {sym_name = "rtp", address = 32768 : i32} : memref<2xi32>\n'
CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"


def design(*parts):
    tiles = "%shim = aie.tile(0, 0)\n%a = aie.tile(0, 2)\n"
    return f"aie.device(npu2) {{\n{tiles}{''.join(parts)}}}"


def loop(name, trips, body):
    bound = f"arith.constant {trips} : index" if isinstance(trips, int) else trips
    return f"%{name}s = {bound}\nscf.for %{name} = %c0 to %{name}s step %c1 {{\n{body}}}\n"


def use(name, port, between="", held=1):
    release = f"aie.objectfifo.release @{name}({port}, 1)\n"
    return acquire(f"{name}_object", name, port, held) + between + release


def worker(body, trips=FOR_EVER, first=""):
    return core("a", CONSTANTS + first + loop("round", trips, body))


COPY = use("in", "Consume", use("out", "Produce"))


def move(name, words, token=False, id=None):
    buffer, own = ("%y", 1) if name == "out" else ("%x", 0)
    attributes = f"id = {id or own}, metadata = @{name}, issue_token = {str(token).lower()}"
    place = f"{buffer}[0,0,0,0][1,1,1,{words}][0,0,0,1]"
    return f"aiex.npu.dma_memcpy_nd({place}) {{{attributes}}} : memref<4096xi32>\n"


def wait(name):
    return f"aiex.npu.dma_wait {{symbol = @{name}}}\n"


def exchange(sent, received):
    return move("out", received, True) + move("in", sent) + wait("out")


def sequence(body, name="step", scalars=""):
    buffers = "%x: memref<4096xi32>, %y: memref<4096xi32>"
    return f"aie.runtime_sequence @{name}({buffers}{scalars}) {{\n{body}}}\n"


def check(text, folder, *args, **options):
    return codegen.check(saved(text, folder), *args, **options)


def codes(verdict):
    return [item.code for item in verdict.diagnostics]


def replay(finding, capsys):
    main(shlex.split(finding.replay)[1:])
    return capsys.readouterr().err


TWO_BLOCKS = design(
    """%data = aie.buffer(%a) {address = 0 : i32} : memref<16xi32> = dense<1>
    aie.flow(%a, DMA : 0, %shim, DMA : 0)
    aie.shim_dma_allocation @out(%shim, S2MM, 0)
    aie.mem(%a) {
      aie.dma_start(MM2S, 0, ^send, ^end, repeat_count = 1)
    ^send:
      aie.dma_bd(%data : memref<16xi32>, 0, 16)
      aie.next_bd ^end
    ^end:
      aie.end
    }\n""",
    sequence(move("out", 16, True) + wait("out")),
)


@pytest.mark.parametrize(("dispatches", "found"), [(1, []), (2, []), (4, [("deadlock", 3)])])
def test_a_program_that_ends_serves_only_so_many_dispatches(dispatches, found, tmp_path):
    verdict = check(TWO_BLOCKS, tmp_path, dispatches=dispatches)
    assert [(item.code, item.dispatch) for item in verdict.diagnostics] == found


@pytest.mark.parametrize(
    ("text", "served"),
    [
        (TWO_BLOCKS, "2 dispatches"),
        (design(FIFOS, worker(COPY, 3), sequence(exchange(24, 24))), "one dispatch"),
        (design(FIFOS, worker(COPY, 100), sequence(exchange(24, 24))), "33 dispatches"),
    ],
    ids=["program", "core", "long loop"],
)
def test_a_design_that_ends_is_safe_and_says_how_long(text, served, tmp_path):
    verdict = check(text, tmp_path)
    assert (verdict.verdict, codes(verdict)) == ("safe", ["single-dispatch"])
    assert f"serves only {served}" in verdict.diagnostics[0].message


def test_a_loop_that_is_too_long_to_run_out_still_ends(tmp_path):
    text = design(FIFOS, worker(COPY, 0xFFFFFF), sequence(exchange(24, 24)))
    verdict = check(text, tmp_path, budget=0.01)
    assert (verdict.verdict, codes(verdict)) == ("safe", ["single-dispatch"])
    assert "any number" not in str(verdict)


def test_a_core_that_has_ended_excuses_no_other_hang(tmp_path):
    bystander = "%b = aie.tile(2, 2)\n" + core("b", "")
    stuck = "%gate = aie.lock(%a, 9) {init = 1 : i32}\n"
    body = "aie.use_lock(%gate, AcquireGreaterEqual, 1)\n" + COPY
    verdict = check(
        design(FIFOS, stuck, bystander, worker(body), sequence(exchange(8, 8))), tmp_path
    )
    assert [(item.code, item.dispatch) for item in verdict.diagnostics] == [("deadlock", 2)]


def test_the_replay_has_the_dispatches(tmp_path, capsys):
    path = str(saved(TWO_BLOCKS, tmp_path))
    assert main(["check", path, "--dispatches", "3", "--format", "json"]) == 1
    printed = capsys.readouterr()
    assert "in: dispatch 3" in printed.err
    (finding,) = json.loads(printed.out)["diagnostics"]
    assert main(shlex.split(finding["replay"])[1:]) == 1
    assert "error[deadlock]" in capsys.readouterr().err


def test_no_dispatch_at_all_is_refused(tmp_path):
    with pytest.raises(ValueError, match="at least 1"):
        check(TWO_BLOCKS, tmp_path, dispatches=0)


def test_a_state_that_does_not_repeat_is_undecided(tmp_path):
    count = """%old = memref.load %rtp[%c0] : memref<2xi32>
        %one = arith.constant 1 : i32
        %new = arith.addi %old, %one : i32
        memref.store %new, %rtp[%c0] : memref<2xi32>
        %limit = arith.constant 1000000 : i32
        %fine = arith.cmpi slt, %new, %limit : i32\n"""
    body = use("in", "Consume", count + f"scf.if %fine {{\n{use('out', 'Produce')}}}\n")
    zeroed = PARAMETER.replace("\n", " = dense<0>\n")
    text = design(FIFOS, zeroed, worker(body), sequence(exchange(8, 8)))
    verdict = check(text, tmp_path, budget=0.01)
    (doubt,) = verdict.diagnostics
    assert (verdict.verdict, doubt.code) == ("undecided", "out-of-budget")
    covered = int(doubt.help.split("--dispatches ")[1].split(";")[0])
    assert covered >= 8
    assert check(text, tmp_path, dispatches=covered).ok


SUM_OF_FOUR = use("out", "Produce", loop("part", 4, use("in", "Consume")))
SINK = sequence(move("in", 12, True) + wait("in"))


@pytest.mark.parametrize(
    "text",
    [
        design(FIFOS, worker(COPY), sequence(exchange(24, 16))),
        design(FIFOS, worker(COPY), sequence(exchange(12, 8))),
        design(FIFOS, worker(use("in", "Consume")), SINK),
        design(FIFOS, worker(use("in", "Consume", loop("copy", 2, use("out", "Produce")))),
               sequence(exchange(8, 8))),
    ],
    ids=["long input", "half an object", "half an object for a sink", "unreceived output"],
)  # fmt: skip
def test_data_that_shifts_the_next_dispatch_is_a_fault(text, tmp_path, capsys):
    found = {item.code: item for item in check(text, tmp_path).diagnostics}
    assert found["leftover-data"].dispatch == 2
    assert "[leftover-data]" in replay(found["leftover-data"], capsys)
    main(["run", str(saved(text, tmp_path)), "--dispatches", "2"])
    assert "[leftover-data]" in capsys.readouterr().err


def test_an_input_that_a_core_has_taken_too_early_is_a_fault(tmp_path, capsys):
    body = move("out", 8, True) + move("in", 40, True) + wait("out") + wait("in")
    text = design(FIFOS, worker(SUM_OF_FOUR), sequence(body))
    assert check(text, tmp_path, dispatches=1).ok
    (finding,) = check(text, tmp_path, dispatches=2).diagnostics
    assert "16 words of tile (0, 0) MM2S 0 (@in) have reached no output" in finding.message
    assert "[leftover-data]" in replay(finding, capsys)


PRIMED = fifo("in", "shim", "a") + fifo("out", "a", "shim", more=initial(1, 2))
AWAITED = move("out", 24, True) + move("in", 24, True) + wait("out") + wait("in")
WINDOW = fifo("in", "shim", "a", depth=4) + fifo("out", "a", "shim")
HELD = acquire("weights", "w", "Consume")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (design(fifo("out", "a", "shim"), worker(use("out", "Produce")),
                sequence(move("out", 5, True) + wait("out"))), []),
        (design(PRIMED, worker(COPY), sequence(AWAITED)), []),
        (design(WINDOW, worker(use("in", "Consume", use("out", "Produce"), held=3)),
                sequence(move("in", 16, True) + wait("in"), "prime"), sequence(exchange(8, 8))),
         ["--after", "prime"]),
        (design(FIFOS, fifo("w", "shim", "a"), worker(COPY, first=HELD),
                sequence(move("w", 8, True, id=2) + wait("w"), "load"), sequence(exchange(24, 24))),
         ["--after", "load"]),
    ],
    ids=["free-running", "primed", "window", "weights"],
)  # fmt: skip
def test_data_that_rightly_stays_is_no_fault(text, flags, tmp_path, capsys):
    assert main(["check", str(saved(text, tmp_path)), *flags]) == 0, capsys.readouterr().err


def test_a_sequence_that_lacks_its_set_up_is_told_so(tmp_path):
    load = sequence(move("w", 8, True, id=2) + wait("w"), "load")
    parts = FIFOS, fifo("w", "shim", "a"), worker(COPY, first=HELD), load, sequence(exchange(8, 8))
    (finding,) = check(design(*parts), tmp_path, sequence="step").diagnostics
    assert (finding.code, "pass --after load" in finding.help) == ("deadlock", True)


@pytest.mark.parametrize(("other", "verdict"), [("", "safe"), (wait("in"), "fault")])
def test_a_token_is_a_fault_only_if_some_wait_can_take_it(other, verdict, tmp_path):
    step = sequence(move("out", 8, True) + move("in", 8, True) + wait("out"))
    text = design(FIFOS, worker(COPY), step, sequence(move("in", 8, True) + other, "other"))
    found = check(text, tmp_path, sequence="step")
    assert (found.verdict, codes(found)) == (verdict, ["leftover-token"])


def test_an_unfinished_input_matters_once_its_descriptor_is_rewritten(tmp_path, capsys):
    text = design(FIFOS, worker(use("in", "Consume")), sequence(move("in", 4096)))
    assert check(text, tmp_path, dispatches=1).ok
    (finding,) = check(text, tmp_path).diagnostics
    assert (finding.code, finding.dispatch) == ("live-descriptor", 2)
    assert "[live-descriptor]" in replay(finding, capsys)


def test_an_array_without_dataflow_has_taken_its_inputs_by_the_next_dispatch(tmp_path):
    body = move("in", 1 << 20).replace("4096", str(1 << 20))
    text = design("aie.shim_dma_allocation @in(%shim, MM2S, 0)\n", sequence(body))
    assert check(text.replace("4096", str(1 << 20)), tmp_path).ok


SCALED = """%eight = arith.constant 8 : i32
    %short = arith.muli %n, %eight : i32
    %words = arith.extsi %short : i32 to i64\n"""
LOAD_COUNT = "%count = memref.load %rtp[%c0] : memref<2xi32>\n"
COUNT = "arith.index_cast %count : i32 to index"
PARTS = loop("part", COUNT, use("in", "Consume"))
COUNTED = use("out", "Produce", acquire("first", "in", "Consume") + LOAD_COUNT + PARTS)
SET_COUNT = "aiex.npu.rtp_write(@rtp, 0, %n) : i32\n"


def with_count(body, program=COUNTED, declared=PARAMETER):
    return design(FIFOS, declared, worker(program), sequence(SCALED + body, scalars=", %n: i32"))


def test_what_the_next_dispatch_overwrites_makes_no_new_state(tmp_path, monkeypatch):
    calls, dispatch = [], Runner.dispatch
    monkeypatch.setattr(Runner, "dispatch", lambda *all: calls.append(1) or dispatch(*all))
    text = with_count(SET_COUNT + exchange("%words", 8))
    assert check(text, tmp_path, [range(4, 84, 4)], setup=lambda model: None).ok
    assert 2 * 20 <= len(calls) <= 5 * 20


def test_a_parameter_that_only_some_arguments_write_is_part_of_the_state(tmp_path, capsys):
    write = f"""%one = arith.constant 1 : i32
        %is_long = arith.cmpi sgt, %n, %one : i32
        scf.if %is_long {{ {SET_COUNT} }}\n"""
    declared = PARAMETER.replace("\n", " = dense<1>\n")
    text = with_count(write + exchange("%words", 8), declared=declared)
    assert all(check(text, tmp_path, [n]).ok for n in (1, 2))
    (finding,) = check(text, tmp_path, [range(1, 3)]).diagnostics
    assert (finding.code, finding.arguments, finding.dispatch) == ("deadlock", {"n": 1}, 2)
    assert "--after=step:n=2" in finding.replay
    assert "error[deadlock]" in replay(finding, capsys)


def test_a_write_of_the_same_value_hides_no_race_with_other_arguments(tmp_path):
    late_read = use("in", "Consume", use("out", "Produce") + LOAD_COUNT)
    late_read += loop("idle", COUNT, "aie.use_lock(%free, Release, 0)\n")
    declared = PARAMETER + "%free = aie.lock(%a, 9) {init = 0 : i32}\n"
    text = with_count(SET_COUNT + exchange(8, 8), late_read, declared)
    assert check(text, tmp_path, [1]).ok
    assert check(text, tmp_path, [range(1, 3)], dispatches=1).ok
    (finding,) = check(text, tmp_path, [range(1, 3)]).diagnostics
    assert (finding.code, finding.dispatch) == ("data-race", 2)


def test_a_descriptor_that_an_earlier_dispatch_has_left_is_part_of_the_state(tmp_path):
    text = design(FIFOS, worker(COPY), sequence(
        f"""%one = arith.constant 1 : i32
        %is_long = arith.cmpi sgt, %n, %one : i32
        scf.if %is_long {{ {move("out", 16, True)} {move("in", 16, id=5)} {wait("out")} }} else {{
          {move("out", 8, True)}
          aiex.npu.push_queue(0, 0, MM2S:0)
              {{issue_token = false, repeat_count = 0 : i32, bd_id = 5 : i32}}
          {wait("out")}
        }}\n""", scalars=", %n: i32"),
        sequence(move("out", 8, True) + move("in", 8, id=5) + wait("out"), "first"),
    )  # fmt: skip
    path = str(saved(text, tmp_path))
    statuses = [main(["check", path, "--after", "first", "--args", n]) for n in ("1", "2", "1..2")]
    assert statuses == [0, 0, 1]


def test_a_trace_is_started_afresh_by_each_dispatch(tmp_path):
    flow = """aie.packet_flow(1) {
          aie.packet_source<%a, Trace : 0>
          aie.packet_dest<%shim, DMA : 1>
        }
        aie.shim_dma_allocation @trace(%shim, S2MM, 1)\n"""
    body = move("trace", 64, True, id=15) + exchange(8, 8)
    verdict = check(design(flow, FIFOS, worker(COPY), sequence(body)), tmp_path)
    assert (verdict.verdict, codes(verdict)) == ("safe", [])


def test_a_token_without_a_route_is_left_nowhere(tmp_path):
    parts = """%data = aie.buffer(%a) {address = 0 : i32} : memref<8xi32> = dense<1>
        aie.flow(%a, DMA : 0, %shim, DMA : 0)
        aie.shim_dma_allocation @out(%shim, S2MM, 0)\n"""
    send = """%task = aiex.dma_configure_task(%a, MM2S, 0) {
          aie.dma_bd(%data : memref<8xi32>, 0, 8)
          aie.end
        } {issue_token = true}
        aiex.dma_start_task(%task)\n"""
    verdict = check(design(parts, sequence(send + move("out", 8, True) + wait("out"))), tmp_path)
    assert (verdict.verdict, codes(verdict)) == ("safe", [])


def test_what_a_core_knows_through_another_is_not_lost_between_dispatches(tmp_path):
    """Only a third core tells the writer that the reader is done, and no input wakes that."""
    parts = """%n = aie.tile(0, 3)
        %m = aie.tile(0, 4)
        %data = aie.buffer(%n) {address = 32768 : i32} : memref<2xi32> = dense<0>
        %free = aie.lock(%n, 0) {init = 0 : i32}
        %full = aie.lock(%n, 1) {init = 0 : i32}
        %read = aie.lock(%n, 2) {init = 0 : i32}
        %next = aie.lock(%n, 4) {init = 1 : i32}\n"""

    def passing(take, between, *gives):
        releases = "".join(f"aie.use_lock(%{name}, Release, 1)\n" for name in gives)
        return f"aie.use_lock(%{take}, AcquireGreaterEqual, 1)\n{between}{releases}"

    store = "%v = arith.constant 7 : i32\nmemref.store %v, %data[%c0] : memref<2xi32>\n"
    load = "%v = memref.load %data[%c0] : memref<2xi32>\n"
    writer = passing("free", store, "full")
    hand_on = passing("next", "", "free") + passing("read", "", "next")
    drain = sequence(move("out", 8, True) + wait("out"))
    cores = (
        core("m", CONSTANTS + loop("round", FOR_EVER, writer)),
        core("n", CONSTANTS + loop("round", FOR_EVER, passing("full", load, "read"))),
        worker(use("out", "Produce", hand_on)),
    )
    verdict = check(design(parts, fifo("out", "a", "shim"), *cores, drain), tmp_path)
    assert (verdict.verdict, codes(verdict)) == ("safe", [])


def test_a_fault_in_a_later_dispatch_says_how_many_go_well(tmp_path):
    text = design(FIFOS, worker(COPY), sequence(exchange(24, 16)))
    verdict = check(text, tmp_path)
    assert "there may be others" in str(verdict) and "pass --dispatches 1" in str(verdict)
    assert verdict.diagnostics[-1].replay.endswith("design.mlir --dispatches=2")
    assert check(text, tmp_path, dispatches=1).ok


def test_data_behind_a_stalled_channel_is_not_left_by_the_sequence(tmp_path):
    sink = sequence(move("in", 8, True) + wait("in"))
    model = codegen.Model(saved(design(FIFOS, worker(use("in", "Consume")), sink), tmp_path))
    model.stall("0,2,S2MM0")
    assert not [found for _ in range(3) for found in model.run().warnings]


def endless_chain(row):
    """Each dispatch writes and starts a descriptor of 8 words at address 0 that links to itself."""
    memtile = {0xA0000: 8, 0xA0004: 1 << 19, 0xA001C: 1 << 31, 0xA0604: 0}
    words = memtile if row == 1 else {0x1D000: 8, 0x1D014: 3 << 25, 0x1DE04: 0}
    return "".join(
        f"aiex.npu.write32 {{address = {row << 20 | at} : ui32, value = {value} : ui32}}\n"
        for at, value in words.items()
    )


def test_no_wait_is_advised_for_a_chain_that_never_ends(tmp_path):
    text = design("aie.flow(%shim, DMA : 0, %a, DMA : 0)\n", sequence(endless_chain(2)))
    found = check(text, tmp_path).diagnostics[0]
    assert found.code == "live-descriptor" and "no wait helps" in found.help


def test_what_follows_from_a_guess_in_an_earlier_dispatch_is_no_fault(tmp_path):
    """The descriptor names the memtile west of the first column."""
    flow = "%mem = aie.tile(0, 1)\naie.flow(%shim, DMA : 0, %mem, DMA : 0)\n"
    text = design(flow, sequence(endless_chain(1))).replace("npu2", "npu1")
    verdict = check(text, tmp_path)
    assert verdict.verdict == "undecided" and "live-descriptor" in codes(verdict)
