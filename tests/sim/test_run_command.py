"""`codegen run`, and the pytest fixture."""

import io
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from codegen.cli import main
from tests.support.designs import start, token_task, wait
from tests.support.harness import ROOT
from tests.support.rig import COUNT, core_design, launch, push, shim_bd, stream_of, token, write


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line among the examples. Gives its status, output and diagnostics."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path / "examples")
    np.save("count.npy", COUNT)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


PINGPONG = "run pingpong.mlir --args 2"


def test_buffers_come_and_go_as_npy_or_raw_bytes(command):
    Path("short.bin").write_bytes(COUNT[:300].tobytes())
    status, summary, _ = command(
        f"{PINGPONG} --loopback feed=drain --in 0=short.bin --out output=a.npy --out 0=b"
    )
    assert status == 0 and "loopback" in summary
    assert np.load("a.npy")[:512].tolist() == [*range(300), *[0] * 212]
    assert np.load("a.npy").shape == (1048576,) and Path("b").stat().st_size == 4 << 20


@pytest.mark.parametrize(("file_words", "moved"), [(8, 4), (8, 100), (40, 20), (40, 100)])
def test_a_short_input_of_a_loose_buffer_is_followed_by_zeros(command, file_words, moved):
    """The types say 16 words. A stream's patches tell nothing of how far its transfers go."""
    Path("d.mlir").write_text(
        "aie.device(npu2) { aie.runtime_sequence(%a: memref<16xi32>, %b: memref<16xi32>) {} }"
    )
    ops = *shim_bd(0, moved), *shim_bd(1, moved, buffer=1), write(0x1D214, push(0))
    Path("insts").write_bytes(stream_of(*ops, write(0x1D204, push(1, issue=True)), token(0, 0, 0)))
    np.save("in.npy", COUNT[1 : 1 + file_words])
    np.save("ones.npy", np.ones(file_words, np.int32))
    line = "run d.mlir --stream insts --loose-types --loopback 0,0,MM2S0=0,0,S2MM0"
    status, _, errors = command(f"{line} --in a=in.npy --in b=ones.npy --out a=a.npy --out b=b.npy")
    assert status == 0, errors
    size = max(file_words, 16, moved)
    a, b = (np.pad(np.load(f), (0, size - file_words)) for f in ("in.npy", "ones.npy"))
    b[:moved] = a[:moved]
    assert np.load("a.npy").tolist() == a.tolist() and np.load("b.npy").tolist() == b.tolist()


def test_sources_sinks_and_rates(command):
    line = f"{PINGPONG} --in input=count.npy --sink feed=sent.npy --out 1=o.npy"
    line += " --source 0,0,S2MM0=count.npy"
    fast, slow = (command(line + more)[1].split()[6] for more in ("", " --rate drain=0.01"))
    assert int(slow.replace(",", "")) > 40_000 > int(fast.replace(",", ""))
    assert (np.load("sent.npy") == COUNT[:512]).all() and np.load("o.npy")[511] == 511


@pytest.mark.parametrize("more", ["", "--rate drain=0.5", "--backend firmware", "--dispatches 2"])
def test_what_an_unattached_channel_has_counted_is_not_saved(command, more):
    status, _, errors = command(f"{PINGPONG} --out input=i.npy --out output=o.npy {more}")
    assert status == 1 and "error[made-up-data]: %output" in errors and "--source drain=" in errors
    assert not Path("o.npy").exists() and not Path("i.npy").exists()
    assert command(f"{PINGPONG} --out input=i.npy --sink feed=sent.npy {more}")[0] == 0


def test_a_counting_source_that_is_asked_for_is_saved(command):
    Path("s.py").write_text("def setup(model):\n    model.source('drain')\n")
    assert command(f"{PINGPONG} --setup s.py --out output=o.npy")[0] == 0
    assert np.load("o.npy")[511] == 511


RELAY = """aie.device(npu2) {
%shim = aie.tile(0, 0)
%mem = aie.tile(0, 1)
%buffer = aie.buffer(%mem) {address = 0 : i32} : memref<64xi32>
aie.runtime_sequence(%a: memref<64xi32>, %b: memref<64xi32>, %c: memref<64xi32>) { BODY } }"""


def test_made_up_data_are_followed_through_memories_and_stand_ins(command):
    def moves(*steps):
        tasks = (
            token_task(name, on=on, buffer=f"%{to} : memref<64xi32>") for name, on, to in steps
        )
        names = [name for name, _, _ in steps]
        return "".join([*tasks, *map(start, names), *map(wait, names)])

    body = moves(("t0", "%mem, S2MM, 0", "buffer"))
    body += moves(("t1", "%mem, MM2S, 0", "buffer"), ("t2", "%shim, S2MM, 0", "a"))
    body += moves(("t3", "%shim, MM2S, 0", "a"))
    body += moves(("t4", "%shim, MM2S, 1", "b"), ("t5", "%shim, S2MM, 1", "c"))
    Path("d.mlir").write_text(RELAY.replace("BODY", body))
    line = "run d.mlir --loopback 0,1,MM2S0=0,0,S2MM0 --loopback 0,0,MM2S1=0,0,S2MM1"
    for saved in ("--out a=x", "--sink 0,0,MM2S0=x"):
        status, _, errors = command(f"{line} {saved}")
        assert status == 1 and "nothing feeds 0,1,S2MM0" in errors
        assert command(f"{line} {saved} --source 0,1,S2MM0=count.npy")[0] == 0
    assert command(f"{line} --out c=x")[0] == 0


def test_kernels_from_c_and_python_files(command):
    a = np.arange(32 * 64, dtype=np.int16).reshape(32, 64) % 7
    np.save("a.npy", a)
    np.save("b.npy", a.T)
    Path("k.py").write_text("def zero(c):\n    c[:] = 1000\n")
    line = "run gemm.mlir --args M=32,K=64,N=32 --in A=a.npy --in B=b.npy --out C=c.npy"
    assert command(line + " --kernel gemm_kernels.c --kernel zero=k.py")[0] == 0
    assert (np.load("c.npy")[:1024].reshape(32, 32) == a @ a.T + 1000).all()


def test_a_setup_file_attaches_a_kernel(command):
    Path("s.py").write_text(
        "def setup(model):\n    model.kernel(lambda v: -v, {'feed': '256i4'}, 'drain')\n"
    )
    assert command(f"{PINGPONG} --setup s.py --in 0=count.npy --out 1=o.npy")[0] == 0
    assert np.load("o.npy")[511] == -511


@pytest.mark.parametrize("format", ["bin", "hex"])
def test_a_stream_runs_alone_or_on_a_design(command, format, monkeypatch):
    command(f"txn pingpong.mlir --args 2 --format {format} -o insts")
    assert command("run insts --loopback 0,0,MM2S0=0,0,S2MM0 --in 0=count.npy --out 1=o")[0] == 0
    assert Path("o").read_bytes() == COUNT[:512].tobytes()
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("pingpong.mlir").read_bytes()))
    )
    assert "(@feed)" in command("run - --stream insts --dispatches 2")[1]


def test_a_hang_gives_a_summary_and_a_timeline_but_no_buffers(command):
    status, summary, errors = command(
        f"{PINGPONG} --stall feed=300 --out 1=o.npy --timeline t.json"
    )
    assert status == 1 and "1,200" in summary
    assert errors.startswith("pingpong.mlir:38:5: error[deadlock]")
    assert Path("t.json").exists() and not Path("o.npy").exists()


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--in 2=count.npy", 2, "no buffer '2'"),
        ("--in 0=count.npy --in input=count.npy", 2, "twice"),
        ("--in 0=missing", 1, "unreadable-input"),
        ("--in 0=wide.npy", 1, "type-mismatch"),
        ("--in 0=text.npy", 1, "not a .npy file"),
        ("--in count.npy", 2, "each side"),
        ("--out 0=x --out 1=./x", 2, "same file"),
        ("--out 0=pingpong.mlir", 1, "it is the input"),
        ("--out 0=x --timeline x.gif", 2, ".json, .svg, .png"),
        ("--loopback drain=feed", 2, "wrong way"),
        ("--rate feed=fast", 2, "not a number"),
        ("--source drain=odd", 2, "32-bit words"),
        ("--hold nothing", 2, "does not name one lock"),
        ("--kernel gemm_kernels.c", 1, "unbound-kernel"),
        ("--kernel count.npy", 1, "cannot load it"),
        ("--setup text.npy", 1, "kernel-failed"),
        ("--stream count.npy", 1, "bad-stream"),
        ("--device other", 2, "--device main"),
        ("--args 1,2", 2, "1 scalar, not 2"),
    ],
)
def test_wrong_use(command, flags, status, text):
    np.save("wide.npy", np.arange(4))
    Path("text.npy").write_text("1 2 3")
    Path("odd").write_text("odd")
    found, _, errors = command(f"{PINGPONG} {flags}")
    assert (found, text in errors, Path("x").exists()) == (status, True, False), errors


def test_no_output_replaces_a_script_and_an_archive_is_not_raw_bytes(command):
    Path("s.py").write_text(script := "def setup(model): pass")
    assert command(f"{PINGPONG} --setup s.py --out 1=s.py")[0] == 1
    assert Path("s.py").read_text() == script
    np.savez("both.npz", COUNT)
    assert "unreadable-input" in command(f"{PINGPONG} --in 0=both.npz")[2]


def test_a_long_run_warns_as_it_goes_and_stops_on_ctrl_c(tmp_path):
    forever = """cf.br ^again(%one : i32)
        ^again(%n: i32): %m = arith.addi %n, %one : i32 cf.br ^again(%m : i32)
        ^never:"""
    text = core_design(forever, sequence="aiex.npu.write32 {address = 0x34000, value = 1}")
    (tmp_path / "a.mlir").write_text(text.replace("0x21F000", "0x200000"))
    with launch("run", tmp_path / "a.mlir", "--wait-limit", str(10**15)) as process:
        assert "warning[not-modelled]" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_the_fixture_runs_a_test_under_every_schedule_and_shows_the_last_run(pytester):
    shutil.copy(ROOT / "examples/pingpong.mlir", pytester.path)
    pytester.makepyfile(
        """
        def test_it(npu):
            model = npu("pingpong.mlir")
            model.run(2)
            assert model.schedule != "lazy"
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    result = pytester.runpytest_subprocess("--npu-schedule", "all", "--npu-seeds", "2")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*NPU model*", "@sequence on npu2, lazy schedule*"])
