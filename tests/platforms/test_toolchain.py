"""What differs between systems, as far as this one can show it without a cross compiler."""

import os
import shlex
import time
from pathlib import Path

import pytest

from codegen.diag import start_of
from codegen.jit import toolchain
from codegen.jit.declarations import declarations, function_names
from tests.controllers.programs import RETRY, program
from tests.support.harness import CC, ROOT
from tests.support.rig import failure, load

LOC = start_of("test")


def executable(path):
    path.touch(0o755)
    return str(path)


def test_on_windows_cc_keeps_its_backslashes(tmp_path, monkeypatch):
    compiler = executable(tmp_path / r"C:\Program Files\LLVM\clang.exe")
    monkeypatch.setattr(toolchain, "SYSTEM", "win32")
    monkeypatch.setenv("CC", rf""""{compiler}" -IC:\Users\O'Neill\#1""")
    assert toolchain.compiler_command(LOC) == [compiler, r"-IC:\Users\O'Neill\#1"]
    assert {"-fPIC", "-lm"}.isdisjoint(toolchain.library_flags())


def test_ziglang_is_the_last_resort(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    program, command, *_ = toolchain.compiler_command(LOC)
    assert (Path(program).name, command) == ("zig", "cc")
    for name in ("clang", "gcc", "cc"):
        path = executable(tmp_path / name)
        assert toolchain.compiler_command(LOC) == [path]
    monkeypatch.setenv("CC", "absent")
    assert "named absent" in failure("c-compiler", toolchain.compiler_command, LOC).message


def test_without_any_compiler_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(toolchain, "find_spec", lambda name: None)
    assert "npu-codegen[cc]" in failure("c-compiler", toolchain.compiler_command, LOC).help


def test_headers_may_have_crlf():
    headers = [(ROOT / "runtime_c" / name).read_text() for name in ("npu_status.h", "npu_txn.h")]
    headers.append((ROOT / "tests/golden/pingpong.h").read_text())
    converted = [header.replace("\n", "\r\n") for header in headers]
    assert declarations(converted) == declarations(headers)
    assert function_names(converted) == ["pingpong_txn", "pingpong_update", "pingpong_changed"]


@pytest.mark.model
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_controllers_as_threads_run_alike_and_leave_no_thread(monkeypatch):
    text = program(f"gate.arrive()\n{RETRY}out[0] = 6 // n\n")

    def runs():
        models = [load(text, schedule="random", seed=seed) for seed in range(3)]
        results = [model.run(n=1).controllers for model in models]
        failure("division-by-zero", models[0].run, n=0)  # It abandons the other controllers.
        return results

    expected = runs()
    threads = set(os.listdir("/proc/self/task"))
    monkeypatch.setenv("CC", shlex.join([*CC, "-DCOROUTINE_THREADS"]))
    assert runs() == expected
    deadline = time.monotonic() + 10  # Linux lists a thread for a moment after it is joined.
    while set(os.listdir("/proc/self/task")) - threads:
        assert time.monotonic() < deadline
