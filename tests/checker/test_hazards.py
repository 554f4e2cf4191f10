"""Faults that users have met on hardware, each with the answer that it must get."""

import json
import shlex
import subprocess
import sys

import pytest

import codegen
from codegen.cli import main
from tests.support.designs import free, here, loop, marked, start, wait
from tests.support.harness import ROOT, saved
from tests.support.pipelines import adder, through_memtile, transfer, whole, wire
from tests.support.rig import block, patch, poll, push, shim_bd, stream_of, token, write

pytestmark = pytest.mark.model

IN, OTHER, OUT = "0MM2S0", "0MM2S1", "0S2MM0"
N = ", %n: index"


@pytest.fixture
def check(tmp_path, capsys):
    """Gives the errors of `codegen check`, having run each one's replay.

    An undecided check gives the codes of its doubts instead.
    Users met these faults with mlir-aie's ids, so safe reuse is off unless a flag turns it on.
    """

    def run(text, *flags):
        source = tmp_path / "insts.bin" if isinstance(text, bytes) else saved(text, tmp_path)
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["check", str(source), "--format", "json", "--no-safe-reuse", *flags])
        run.report = json.loads(capsys.readouterr().out)
        errors = [item for item in run.report["diagnostics"] if item["severity"] == "error"]
        assert run.report["version"] == 2
        assert status == {"safe": 0, "fault": 1, "undecided": 3}[run.report["verdict"]]
        assert (status == 1) == bool(errors)
        if status == 3:
            return [{"code": f"undecided: {item['code']}"} for item in run.report["undecided"]]
        for error in (error for error in errors if "replay" in error):
            assert error["replay"], error
            main(shlex.split(error["replay"])[1:])
            shown = "deadlock" if error["code"] == "missing-token" else error["code"]
            assert f"[{shown}]" in capsys.readouterr().err, error["replay"]
        return errors

    return run


def codes(errors):
    return sorted({error["code"] for error in errors})


def send(name, on=IN, length=64, offset=0, buffer=0, **more):
    return transfer(name, on, buffer, offset, length, **more) + start(name)


def receive(name, length=64, offset=0, buffer=1):
    return send(name, OUT, length, offset, buffer, token=True)


def test_1_many_pushes_without_a_wait(check):
    text = whole("", "".join(send(f"t{k}") for k in range(14)))
    assert check(text) == []
    errors = check(text, "--no-queue-guard")
    assert codes(errors) == ["queue-overflow"] and errors[0]["line"] == marked(text, "(%t5)")
    assert errors[0]["notes"][0]["line"] == marked(text, "(%t0)")


def test_2_all_of_one_input_before_the_other(check):
    def rounds(order, size=512):
        tasks = transfer("a", IN, 0, 0, size) + transfer("b", OTHER, 0, 0, size)
        body = receive("c", 16 * size) + tasks + start(*order) + wait("c")
        return whole(adder(0, size, 1), body)

    (error,) = check(rounds("a" * 16 + "b" * 16))
    assert error["code"] == "deadlock" and "interleave" in error["help"]
    chain = " ".join(note["message"] for note in error["notes"])
    assert (
        "room in the queue" in error["message"]
        and "%b0_full" in chain
        and "MM2S 1 is idle" in chain
    )
    assert check(rounds("ab" * 16)) == []
    assert codes(check(rounds("a" * 16 + "b" * 16, 64))) == ["undecided: deadlock"]


def test_3_two_tokens_a_round_and_one_wait(check):
    def memcpy(id):
        return f"""aiex.npu.dma_memcpy_nd(%h1[0, 0, 0, {64 * id}][1, 1, 1, 64][0, 0, 0, 1])
            {{id = {id} : i64, metadata = @out}} : memref<8192xi32>\n"""

    body = (memcpy(2) + memcpy(3) + "aiex.npu.dma_wait {symbol = @out}\n") * 3
    errors = check(whole("aie.shim_dma_allocation @out(%shim0, S2MM, 0)", body))
    assert {"leftover-token", "live-descriptor"} <= set(codes(errors))


def test_4_one_token_awaited_in_a_loop(check):
    text = whole("", send("t", token=True) + loop(here(wait("t"))), N)
    (error,) = check(text, "--args", "n=1..64")
    assert (error["code"], error["line"], error["arguments"]) == (
        "missing-token",
        marked(text),
        {"n": 2},
    )
    assert "%i = 1" in error["message"] and not error["holds_for_all"]
    assert codes(check(text)) == ["leftover-token", "missing-token"]


def test_5_a_token_is_left(check):
    others = loop(send("u", OTHER, token=True) + wait("u") + free("u"))
    tokens = send("s", token=True) + send("t", token=True) + wait("s")
    (error,) = check(whole("", tokens + others, N))
    assert (error["code"], error["holds_for_all"]) == ("leftover-token", True)


def test_a_token_that_no_wait_can_take_is_only_a_warning(check):
    assert check(whole("", send("t", token=True))) == []
    assert codes(check.report["diagnostics"]) == ["leftover-token"]


def test_6_the_wait_stands_before_the_fill(check):
    text = whole(through_memtile(0, 64, 2), receive("out") + here(wait("out")) + send("fill"))
    (error,) = check(text)
    assert (error["code"], error["line"]) == ("deadlock", marked(text))
    assert error["notes"][-1]["line"] == marked(text, "(%fill)")


def test_7_eighteen_live_tasks(check):
    (error, _) = check(whole("", "".join(send(f"t{k}") for k in range(18))))
    assert error["code"] == "pool-exhausted" and len(error["notes"]) == 16
    (error,) = check(whole("", loop(send("t", token=True) + wait("t")), N))
    assert (error["code"], error["arguments"]) == ("pool-exhausted", {"n": 17})
    assert "%t holds descriptors 0 (%i = 0), 1 (%i = 1)" in error["notes"][0]["message"]


def test_8_ids_modulo_16_on_two_channels(check, tmp_path):
    def transfers(count):
        lines = (
            f"""aiex.npu.dma_memcpy_nd(%h0[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1])
            {{id = {k % 16} : i64, metadata = @{"a" if k < 2 else "b"}}} : memref<8192xi32>\n"""
            for k in range(count)
        )
        names = "".join(
            f"aie.shim_dma_allocation @{n}(%shim0, MM2S, {k})\n" for k, n in enumerate("ab")
        )
        return whole(names, "".join(lines))

    assert check(transfers(16)) == []
    assert codes(check(transfers(18))) == ["undecided: live-descriptor"]  # A poll may order it.
    assert "live-descriptor" in codes(check(transfers(18), "--no-queue-guard"))
    assert not codegen.Model(saved(transfers(18), tmp_path)).run().warnings


def test_9_the_last_object_never_fills(check):
    text = whole(
        through_memtile(0, 300, 2), receive("out", 1024) + send("in", length=1024) + wait("out")
    )
    (error,) = check(text)
    assert error["code"] == "deadlock"
    assert any("124 of 300 words" in note["message"] for note in error["notes"])


def test_10_the_output_is_not_awaited(check):
    body = send("out", OUT, buffer=1) + send("in", token=True) + wait("in")
    assert codes(check(whole(wire(0, 0, 0), body))) == ["unfinished-output"]


IDIOM = loop(send("a") + send("b", OTHER) + receive("c") + wait("c") + free("a", "b", "c"))


def test_11_await_the_output_and_free_the_inputs(check):
    kernel = "func.call @add(%a0_0, %b0_0) : (memref<32xi32>, memref<32xi32>) -> ()"
    declared = "func.func private @add(memref<32xi32>, memref<32xi32>)\n"
    assert check(whole(declared + adder(0, 32, 1, kernel), IDIOM, N), "--args", "0..64") == []
    (coverage,) = check.report["sequences"]
    assert coverage["timings"] == "all" and coverage["dispatches"] is None


def test_without_dataflow_the_idiom_is_not_proven_unless_stand_ins_give_it(check, tmp_path):
    text = whole("", IDIOM, N)
    assert "undecided: live-descriptor" in codes(check(text, "--args", "0..64"))
    assert "no dataflow" in check.report["sequences"][0]["assumed"][0]
    assert check(text, "--safe-reuse", "--args", "0..64") == []
    assert "assumed to take and give" in check.report["summary"]

    def setup(model):
        assert isinstance(model, codegen.Model) and model.schedule == "eager"
        model.kernel(max, {"0,0,MM2S0": ("i4", 64), "0,0,MM2S1": ("i4", 64)}, "0,0,S2MM0")

    assert "kernel-failed" in str(codegen.check(saved(text, tmp_path), [1], setup=setup))
    assert codegen.check(
        saved(text.replace(send("b", OTHER), "").replace(free("b"), ""), tmp_path),
        [range(20)],
        setup=lambda model: model.loopback("0,0,MM2S0", "0,0,S2MM0"),
    ).ok


def test_an_output_proves_only_the_input_that_it_needs(check):
    body = send("in", length=65) + receive("out") + wait("out") + free("in") + send("again", OTHER)
    errors = check(whole(wire(0, 0, 0), body))
    assert codes(errors) == ["live-descriptor"]


@pytest.mark.parametrize(
    ("offset", "found"), [(0, []), (64, []), (1, ["data-race"]), (63, ["data-race"])]
)
def test_a_copy_in_place_races_only_if_it_writes_ahead_of_what_it_has_read(check, offset, found):
    body = receive("out", offset=offset, buffer=0) + send("in") + wait("out")
    assert codes(check(whole(wire(0, 0, 0), body))) == found


def test_two_outputs_race_only_on_the_same_words(check):
    def outputs(offset):
        column = " sizes = [8, 4] strides = [8, 1]"
        second = send("b", "1S2MM0", 32, offset, token=True, bd=column)
        return whole("", send("a", OUT, 32, token=True, bd=column) + second + wait("a", "b"))

    assert check(outputs(4)) == []
    (error,) = check(outputs(3))
    assert "byte 12 of %h0" in error["message"] and error["notes"]


def test_a_fault_for_one_value_in_a_wide_range_is_found_and_shrunk(check):
    body = "%limit = arith.constant 700 : index %many = arith.cmpi sgt, %n, %limit : index\n"
    body += send("u", token=True) + wait("u") + free("u")
    text = whole("", body + "scf.if %many {\n" + send("t", token=True) + "}", N)
    assert check(text)[0]["arguments"] == {"n": 701}
    assert check(text, "--args", "0..700") == []


def test_an_offset_that_leaves_its_buffer(check):
    assert codes(check(whole("", send("t", offset=8190)))) == ["out-of-bounds"]
    text = whole("", send("t", offset="%x"), ", %x: i32")
    assert check(text) == []
    assert check(text, "--args", "x=8000..9000")[0]["arguments"] == {"x": 8129}


def test_packets_that_merge_are_explored(check):
    flows = "".join(
        f"aie.packet_flow({k}) {{ aie.packet_source<%shim0, DMA : {k}> "
        "aie.packet_dest<%shim0, DMA : 0> }\n"
        for k in (0, 1)
    )
    a, b = (
        send(name, on, bd=f") {{packet = #aie.packet_info<pkt_type = 0, pkt_id = {k}>")
        for k, (name, on) in enumerate((("a", IN), ("b", OTHER)))
    )
    first = a + b + receive("x") + receive("y", offset=64) + wait("x")
    assert check(whole(flows, first + wait("y") + free("a") + transfer("z", IN, 0, 0, 4))) == []
    assert check.report["sequences"][0]["timings"] == "all"
    errors = check(whole(flows, first + free("a") + transfer("z", IN, 0, 0, 4) + wait("y")))
    assert codes(errors) == ["live-descriptor"]


SEND = [*shim_bd(0, 8), write(0x1D214, push(0, issue=True))]


@pytest.mark.parametrize(
    ("ops", "flags", "found"),
    [
        ([*SEND, token(0, 0, 1), *SEND, token(0, 0, 1)], [], []),
        ([*SEND, *SEND, token(0, 0, 1)], [], ["leftover-token", "live-descriptor"]),
        ([token(0, 0, 1)], [], ["undecided: missing-token"]),
        (
            [*SEND, poll(0x1D228, 0, 0x400000), *shim_bd(0, 8), token(0, 0, 1)],
            [],
            ["live-descriptor"],
        ),
        ([*SEND, poll(0x1D228, 0, 0x78003C), *shim_bd(0, 8), token(0, 0, 1)], [], []),
        ([*shim_bd(0, 8, 5), write(0x1D214, 0)], [], ["undecided: bad-patch"]),
        ([*shim_bd(0, 8, 5), write(0x1D214, 0)], ["--loader", "xclbin"], ["bad-patch"]),
        ([*shim_bd(0, 8, 5), write(0x1D214, 0)], ["--loader", "elf"], []),
        ([*shim_bd(0, 8, 5, 1 << 31), write(0x1D214, 0)], ["--loader", "elf"], ["bad-patch"]),
        ([*shim_bd(0, 8, 0, 5 << 30), write(0x1D214, 0)], [], []),
        ([write(0x1D000, 8), patch(0x1D004, 0)], ["--loader", "elf"], ["bad-patch"]),
        (
            [block(0x1D000, [8, 0, 0, 0, 0, 0, 0, 1 << 25]), write(0x1D214, 0)],
            [],
            ["undecided: out-of-bounds"],
        ),
        (
            [*shim_bd(0, 8, acquire=(1, -1)), write(0x1D214, push(0, issue=True)), token(0, 0, 1)],
            [],
            [],
        ),
        ([write(0x21DE14, push(3, issue=True)), token(0, 2, 1), poll(0x21F000, 1, 63)], [], []),
    ],
)
def test_a_bare_stream(check, ops, flags, found):
    assert codes(check(stream_of(*ops), *flags)) == found


def test_a_stream_with_its_design(check, tmp_path):
    ops = stream_of(*shim_bd(1, 64, 1), write(0x1D204, push(1, issue=True)), token(0, 0, 0))
    (tmp_path / "s.bin").write_bytes(ops)
    assert check(ops) == []
    errors = check(whole(wire(0, 0, 0), ""), "--stream", str(tmp_path / "s.bin"))
    assert codes(errors) == ["deadlock"] and errors[0]["replay"].count("--stream") == 1


def test_a_file_that_cannot_be_read_gives_json_too(check):
    assert codes(check("aie.device(")) == ["syntax"]


def test_explain(tmp_path, capsys):
    body = loop(
        here(send("a"), "// a") + send("b", OTHER) + receive("c") + here(wait("c")) + free(*"abc")
    )
    text = whole(adder(0, 64, 1), body, N)
    source = saved(text, tmp_path)
    assert main(["explain", str(source), "--args", "3", "--op", "21"]) == 0
    first, *rest = (line for line in capsys.readouterr().out.splitlines() if "design.mlir" in line)
    assert (
        f":{marked(text)}:1: TCT: wait for a token of tile (0, 0) S2MM 0 (op 21, with %i = 1)"
        in first
    )
    assert "token 2 of" in rest[0] and "(op 20, with %i = 1)" in rest[0]
    assert "come from tile (0, 2) MM2S 0" in rest[1]
    assert any("MM2S 1 to get as far as this task (op 16" in line for line in rest)
    assert "waits for nothing" in codegen.explain(source, [3], op=12)
    assert main(["explain", str(source), "--args", "3", "--op", "33"]) == 2
    hung = saved(text.replace(start("b"), ""), tmp_path)
    assert "MM2S 1 is idle" in codegen.explain(hung, [1], op=9)


def test_a_hang_that_more_buffering_cures_is_undecided(tmp_path):
    def verdict(words):
        body = transfer("t", "0MM2S0", 0, 0, words, token=True) + start("t") + wait("t")
        body += transfer("o", "0S2MM0", 1, 0, words, token=True) + start("o") + wait("o")
        text = whole("aie.flow(%shim0, DMA : 0, %shim0, DMA : 0)", body)
        return codegen.check(saved(text, tmp_path))

    assert str(verdict(32)).startswith("undecided: if routes buffer little")
    assert verdict(8192).verdict == "fault"


def test_the_smallest_arguments_are_found_in_a_huge_range():
    verdict = codegen.check(ROOT / "examples/pingpong.mlir", [range(1, 2_000_000_000)])
    assert [found.arguments for found in verdict.diagnostics] == [{"blocks": 4097}]


def test_a_compiler_that_fails_is_no_fault_of_the_design(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "codegen", "check", ROOT / "examples/gemm.mlir"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3 and done.stdout.startswith("undecided: there is no C compiler")


def test_wrong_usage_gets_no_verdict(capsys):
    assert main(["check", str(ROOT / "examples/gemm.mlir"), "--after", "load"]) == 2
    out, err = capsys.readouterr()
    assert not out and "--after names @load" in err and "@gemm" in err


def test_sequences_of_one_name_are_told_apart_by_their_devices(tmp_path):
    text = "".join(whole("", "").replace("(npu2)", f"(npu2) @{name}") for name in "ab")
    summary = str(codegen.check(saved(f"module {{ {text} }}", tmp_path)))
    assert "@sequence of @a on npu2" in summary and "@sequence of @b on npu2" in summary
