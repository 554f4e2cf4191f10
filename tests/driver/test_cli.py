"""The command line: files, streams and exit statuses."""

import os
import pty
import select
import subprocess
import sys
import termios
import time

import pytest

import codegen
from codegen.cli import main, progress
from codegen.diag import Report
from tests.support.harness import ROOT, run

EXAMPLE = str(ROOT / "examples/pingpong.mlir")
SEVERAL = """aie.device(npu1) @a { aie.runtime_sequence @one() {} aie.runtime_sequence @two() {} }
aie.device(npu2) @b { aie.runtime_sequence @one() {} }"""
HEADERS = "control", "queue", "registers", "rolled", "status", "stream", "txn", "update"
RUNTIME = [f"npu_{name}.h" for name in HEADERS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "several.mlir").write_text(SEVERAL)
    return tmp_path


def status(*argv):
    try:
        return main(argv)
    except SystemExit as exit:
        return exit.code


def command(*argv, **options):
    return subprocess.run([sys.executable, "-m", "codegen", *argv], capture_output=True, **options)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["a_one", "a_two", "b_one"]),
        (["--device", "a"], ["a_one", "a_two"]),
        (["--sequence", "@one"], ["a_one", "b_one"]),
        (["--sequence", "two", "--name", "mine"], ["mine"]),
    ],
)
def test_emit_takes_every_sequence_unless_told_which(flags, names):
    assert status("emit", "several.mlir", "-o", "deep/out", *flags) == 0
    assert sorted(os.listdir("deep/out")) == [f"{n}.{end}" for n in names for end in "ch"] + RUNTIME


@pytest.mark.parametrize(
    ("argv", "phrase"),
    [
        (["emit", "several.mlir", "--name", "x"], "--device a --sequence two"),
        (["emit", "several.mlir", "--device", "c"], "no sequence matches"),
        (["emit", EXAMPLE, "--name", "../x"], "cannot be a name"),
        (["emit", EXAMPLE, "--name", "npu_txn"], "cannot be a name"),
        (["emit", EXAMPLE, "--loader", "pdi"], "invalid choice"),
        (["txn", "several.mlir"], "3 match"),
        (["txn", EXAMPLE], "no value is given for blocks"),
        (["txn", EXAMPLE, "--args", "1,2"], "takes 1 scalar, not 2"),
        (["txn", EXAMPLE, "--args", "n=1"], "'n' is not the name"),
        (["txn", EXAMPLE, "--args", "1.5"], "not an integer"),
        (["txn", EXAMPLE, "--args", "4294967297"], "its type holds"),
    ],
)
def test_wrong_usage(argv, phrase, capsys):
    assert status(*argv, "-o", "out") == 2
    assert phrase in capsys.readouterr().err
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("argv", "phrase"),
    [
        (["emit", "absent.mlir", "-o", "out"], "absent.mlir:1:1: error[unreadable-input]"),
        (["emit", ".", "-o", "out"], "unreadable-input"),
        (["emit", EXAMPLE, "-o", "several.mlir"], "a file stands where its directory should be"),
        (["txn", "several.mlir", "--device", "b", "-o", "several.mlir"], "it is the input file"),
        (["txn", EXAMPLE, "--args", "0", "-o", "out"], ":16:7: error[length-range]"),
        (["emit", EXAMPLE, "-o", "a;b", "--depfile", "out"], "make has no reliable way"),
    ],
)
def test_faults_leave_every_file_as_it_was(argv, phrase, folder, capsys):
    assert status(*argv) == 1
    assert phrase in capsys.readouterr().err
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"several.mlir": SEVERAL}


def test_no_file_is_replaced_unless_all_can_be(folder):
    (folder / "out/x.h").mkdir(parents=True)
    (folder / "out/x.c").write_text("mine")
    assert status("emit", EXAMPLE, "-o", "out", "--name", "x") == 1
    assert (sorted(os.listdir("out")), (folder / "out/x.c").read_text()) == (["x.c", "x.h"], "mine")


def test_sequences_whose_files_would_collide(folder, capsys):
    (folder / "two.mlir").write_text(SEVERAL.replace("@two", "@ONE"))
    assert status("emit", "two.mlir", "-o", "out") == 1
    assert "error[name-clash]" in capsys.readouterr().err


@pytest.mark.parametrize("args", ["3", "blocks=3", "%blocks=0x3"])
def test_txn_writes_binary_or_hex(args, folder):
    wanted = codegen.build_txn(EXAMPLE, [3])
    assert status("txn", EXAMPLE, "--args", args, "-o", "insts.bin") == 0
    assert status("txn", EXAMPLE, "--args", args, "-o", "insts.txt", "--format", "hex") == 0
    assert (folder / "insts.bin").read_bytes() == wanted
    lines = (folder / "insts.txt").read_text().splitlines()
    assert lines == [f"{word:08X}" for word in memoryview(wanted).cast("I")]


def test_a_list_of_arguments_may_start_with_a_negative_one(folder):
    text = (
        "aie.device(npu1) { aie.runtime_sequence(%a: i32, %b: i32) { aiex.npu.write32(%b, %a) } }"
    )
    (folder / "a.mlir").write_text(text)
    assert status("txn", "a.mlir", "--args", "-2,8", "-o", "insts.bin") == 0
    assert list(memoryview((folder / "insts.bin").read_bytes()).cast("I")[6:9]) == [8, 0, 2**32 - 2]


def test_standard_streams():
    with open(EXAMPLE, "rb") as file:
        built = command("txn", "-", "--args", "1", "-o", "-", stdin=file, check=True).stdout
    assert built == codegen.build_txn(EXAMPLE, [1])
    assert command("disasm", "-", input=built).stdout.decode() == codegen.disassemble(built)
    assert command("emit", "-", "-o", "out", input=b"?").stderr.startswith(b"<stdin>:1:1: error")


def in_shell(redirection, *argv):
    line = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "codegen", *argv]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.mark.parametrize("redirection", [">&-", "1</dev/null"])
@pytest.mark.parametrize(
    "argv",
    [
        ["txn", EXAMPLE, "--args", "1", "-o", "-"],
        ["check", EXAMPLE, "--args", "1"],
        ["disasm", "insts.bin"],
        ["--help"],
        ["emit", "--help"],
        ["--version"],
    ],
)
def test_a_result_that_cannot_be_printed_is_one_error(redirection, argv, folder):
    (folder / "insts.bin").write_bytes(codegen.build_txn(EXAMPLE, [1]))
    done = in_shell(redirection, *argv)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("<stdout>:1:1: error[unwritable-output]")


def test_a_stream_never_replaces_the_settings_that_it_was_built_with(folder, capsys):
    settings = "[Debug]\naie_dtrace=true\n"
    (folder / "xrt.ini").write_text(settings)
    assert status("txn", EXAMPLE, "--args", "1", "--profile", "xrt.ini", "-o", "xrt.ini") == 1
    assert "it is the input file" in capsys.readouterr().err
    assert (folder / "xrt.ini").read_text() == settings


def test_a_closed_stream_matters_only_to_what_would_go_there():
    assert in_shell("<&- >&- 2>&-", "emit", EXAMPLE, "-o", "out").returncode == 0
    assert "npu_txn.h" in os.listdir("out")
    done = in_shell("2>&-", "txn", EXAMPLE, "-o", "-")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_a_file_that_is_replaced_keeps_its_permissions(mode, folder):
    (path := folder / "insts.bin").touch()
    path.chmod(mode)
    assert status("txn", EXAMPLE, "--args", "1", "-o", "insts.bin") == 0
    assert path.stat().st_mode & 0o777 == mode
    assert path.read_bytes() == codegen.build_txn(EXAMPLE, [1])


def test_a_stream_in_hex_is_known_after_a_comment_of_any_length(folder):
    assert status("txn", EXAMPLE, "--args", "1", "-o", "words", "--format", "hex") == 0
    (folder / "insts.txt").write_text("# banner\n" * 10_000 + (folder / "words").read_text())
    assert status("run", "insts.txt") == 0


def test_a_depfile_makes_make_rebuild_whatever_the_paths(folder):
    source = folder / "größe $(x) #1 50%: a.mlir"
    source.write_text(SEVERAL)
    assert status("emit", source.name, "-o", "o ut", "--device", "b", "--depfile", "b.d") == 0
    (folder / "Makefile").write_text("include b.d\no\\ ut/b_one.c:\n\t@echo stale\n")
    assert "stale" not in run("make", "o ut/b_one.c")
    os.utime(source, (time.time() + 1,) * 2)
    assert "stale" in run("make", "o ut/b_one.c")


def test_emit_imports_only_what_it_needs():
    script = "import sys, codegen.cli; codegen.cli.main(sys.argv[1:]); print(*sys.modules)"
    modules = run(sys.executable, "-c", script, "emit", EXAMPLE, "-o", "out").split()
    assert "jinja2" in modules
    assert not {"cffi", "numpy", "pycparser", "tqdm"} & set(modules)


def test_a_fault_of_ours_is_a_diagnostic_that_names_the_pass(monkeypatch, capsys):
    monkeypatch.setattr("codegen.driver.pipeline.hoist", lambda p: p._replace(body=p.body[1:]))
    assert status("emit", EXAMPLE, "-o", "out") == 1
    assert "error[internal]: after the pass 'hoist', fits is used" in capsys.readouterr().err
    monkeypatch.delenv("CODEGEN_TRACEBACK")
    monkeypatch.setattr("codegen.driver.pipeline.hoist", None)
    assert status("emit", EXAMPLE, "-o", "out") == 1
    assert "error[internal]: TypeError" in capsys.readouterr().err


def test_long_work_shows_progress_on_a_terminal(monkeypatch):
    screen, terminal = pty.openpty()
    report = Report()
    report.activity = "reading", lambda: 0.5
    termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
        with progress.showing_progress(report):
            seen = b""
            while b"reading" not in seen and select.select([shown], [], [], 30)[0]:
                seen += shown.read(100)
    assert b"reading" in seen
