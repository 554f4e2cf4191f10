"""What a run does to its process: the cache, the compiler, signals, and kernels that go wrong."""

import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest

import codegen
from tests.support.harness import ROOT
from tests.support.rig import core_design, failure, launch, load

EXAMPLE = ROOT / "examples/pingpong.mlir"
CALLING = core_design(
    "func.call @work(%out) : (memref<64xi32>) -> () // here",
    "func.func private @work(memref<64xi32>)",
)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return shlex.quote(str(path))


@pytest.mark.parametrize("suffix", [".so", ".py", ".sha256"])
def test_a_cached_file_that_is_cut_short_is_made_again(suffix, cache):
    program = f"import codegen; print(len(codegen.compile_txn({str(EXAMPLE)!r})(2)))"

    def build():
        return int(subprocess.check_output([sys.executable, "-c", program]))

    build()
    for entry in cache.glob(f"*/*{suffix}"):
        os.truncate(entry, entry.stat().st_size // 3)
    assert build() == len(codegen.build_txn(EXAMPLE, [2]))


def test_each_compiler_has_its_own_libraries(cache, tmp_path, monkeypatch):
    log = tmp_path / "log"
    body = f'echo >> {shlex.quote(str(log))}; exec {os.environ.get("CC", "cc")} "$@"'

    def compilations_after(command):
        monkeypatch.setenv("CC", command)
        codegen.compile_txn(EXAMPLE)
        return len(log.read_text())

    compiler = script(tmp_path / "cc", body)
    assert [compilations_after(cc) for cc in (compiler, compiler, f"{compiler} -g")] == [1, 1, 2]
    assert compilations_after(script(tmp_path / "cc", f"{body} # upgraded")) == 3


def test_a_library_for_another_machine_is_the_compilers_fault(cache, tmp_path, monkeypatch):
    body = 'while [ "$1" != -o ]; do shift; done; echo foreign > "$2"'
    monkeypatch.setenv("CC", script(tmp_path / "cc", body))
    failure("c-compiler", codegen.compile_txn, EXAMPLE)


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP), (signal.SIGINT, 130)],
)
def test_a_signal_stops_the_compiler_and_its_passes(number, status, cache, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "alive")
    monkeypatch.chdir(tmp_path)
    body = "sh -c 'sleep 1; echo started; sleep 60; echo survived' > alive; exit 1"
    monkeypatch.setenv("CC", script(tmp_path / "cc", body))
    with launch("run", EXAMPLE, "--args", "1") as process, open("alive") as alive:
        assert alive.readline() == "started\n"
        process.send_signal(number)
        assert (alive.read(), process.stderr.read()) == ("", "")
    assert process.returncode == status
    assert not [path for path in cache.glob("*/*") if path.is_dir()]


@pytest.mark.no_sanitize  # A sanitizer would report first.
@pytest.mark.parametrize(
    ("body", "number"),
    [
        ("*(volatile int *)8 = 1;", signal.SIGSEGV),
        ("abort();", signal.SIGABRT),
        ("volatile int deep[999] = {0}; work(out); out[deep[0]] = 1;", signal.SIGSEGV),
    ],
)
def test_a_kernel_that_crashes_is_an_error_at_its_call(body, number, tmp_path):
    (tmp_path / "bad.c").write_text(f"#include <stdlib.h>\nvoid work(int *out) {{ {body} }}")
    (tmp_path / "good.c").write_text("void work(int *out) { out[0] = 7; }")
    model = load(CALLING)
    model.bind("work", tmp_path / "bad.c")
    error = failure("kernel-failed", model.run)
    assert error.message == f"the kernel @work crashed: {signal.strsignal(number)}"
    assert CALLING.splitlines()[error.line - 1].endswith("// here")
    model.reset()
    model.bind("work", tmp_path / "good.c")
    model.run()
    assert model.buffer("out")[0] == 7


@pytest.mark.parametrize(
    "ending", ["exit(0)", "exit(3)", "_Exit(0)", "_exit(0)", "quick_exit(0)", "errx(0, NULL)"]
)
def test_a_kernel_that_exits_fails_the_run(ending, tmp_path):
    headers = "".join(f"#include <{name}.h>\n" for name in ("err", "stdlib", "unistd"))
    (tmp_path / "a.mlir").write_text(CALLING)
    (tmp_path / "k.c").write_text(f"{headers}void work(int *out) {{ {ending}; }}")
    with launch("run", tmp_path / "a.mlir", "--kernel", tmp_path / "k.c") as process:
        assert "[kernel-failed]: the kernel @work tried to exit" in process.stderr.read()
    assert process.returncode == 1


def test_a_library_that_exits_fails_each_run_and_leaves_the_process_its_status(tmp_path):
    (tmp_path / "a.mlir").write_text(CALLING)
    (tmp_path / "k.c").write_text("#include <stdlib.h>\nvoid work(int *out) { exit(0); }")
    subprocess.check_call(["cc", "-shared", "-fPIC", "k.c", "-o", "k.so"], cwd=tmp_path)
    program = """import sys, codegen
model = codegen.Model(sys.argv[1] + "/a.mlir")
model.bind("work", sys.argv[1] + "/k.so")
for _ in range(3):
    try:
        model.run()
    except codegen.CodegenError as error:
        print(error.diagnostics[0].code)
        model.reset()
sys.exit(7)"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (7, ["kernel-failed"] * 3)


def test_ctrl_c_stops_a_kernel_that_never_returns(tmp_path):
    (tmp_path / "a.mlir").write_text(CALLING)
    (tmp_path / "k.c").write_text(
        '#include <stdio.h>\nvoid work(int *out) { fputs("in\\n", stderr); for (;;); }'
    )
    with launch("run", tmp_path / "a.mlir", "--kernel", tmp_path / "k.c") as process:
        assert process.stderr.readline() == "in\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""
    assert process.returncode == 130


def test_a_c_kernel_takes_and_gives_numbers_on_any_thread(tmp_path):
    body = """%half = arith.constant 0.5 : f32  %minus = arith.constant -3 : i8
        %r = func.call @mix(%minus, %out, %half) : (i8, memref<64xi32>, f32) -> i32
        memref.store %r, %out[%c1] : memref<64xi32>"""
    (tmp_path / "k.c").write_text(
        "int mix(signed char a, int *out, float b) { out[0] = a; return (int)(8 * a * b); }"
    )
    model = load(core_design(body, "func.func private @mix(i8, memref<64xi32>, f32) -> i32"))
    model.bind("mix", tmp_path / "k.c")
    thread = threading.Thread(target=model.run)
    thread.start()
    thread.join()
    assert model.buffer("out")[:2].tolist() == [-3, -12]
