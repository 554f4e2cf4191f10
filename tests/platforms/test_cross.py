"""`make cross`: all the C that the product compiles links for other systems, and runs under musl.

Zig first builds each system's C library, which takes minutes, so `make test` leaves these out.
"""

import os
import platform
import shlex
import shutil
import sys

import pytest

import codegen
from codegen.diag import start_of
from codegen.emit.c.controllers import layout_of
from codegen.jit import c_call, compiler, toolchain
from codegen.jit.declarations import function_names
from codegen.sim import firmware
from codegen.sim.handle import model_files, model_headers
from tests.controllers.programs import RETRY, program
from tests.support.harness import CC, ROOT, STRICT, run
from tests.support.rig import core_design, load

pytestmark = [pytest.mark.cross, pytest.mark.timeout(1200)]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

LOC = start_of("test")
ZIG = [sys.executable, "-m", "ziglang", "cc"]
MUSL = f"{platform.machine()}-linux-musl"
TARGETS = {"x86_64-windows-gnu": "win32", "aarch64-macos": "darwin", MUSL: "linux"}
GROUP = f"""gate.arrive()
{RETRY}out[0] = broadcast(me + n, source=2)
out[1] = me
out[2] = count
"""
KERNEL = b"#include <stdlib.h>\nvoid work(int *out) { if (out[0]) exit(0); out[1] = 7; }\n"


@pytest.fixture
def group(monkeypatch):
    """The files and headers that the model compiles for a group, and the group's layout."""
    calls, layouts = [], []

    def load_library(files, headers, loc):
        calls.append((files, headers))
        return compiler.load_library(files, headers, loc)

    def noted_layout(program):
        layouts.append(layout_of(program))
        return layouts[-1]

    monkeypatch.setattr(firmware, "load_library", load_library)
    monkeypatch.setattr(firmware, "layout_of", noted_layout)
    load(program(GROUP)).run(n=5)
    return *calls[-1], layouts[-1]


def save(files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files if name.endswith(".c")]


@pytest.mark.parametrize("target", TARGETS)
def test_each_library_links_and_exports_its_functions(target, group, tmp_path, monkeypatch):
    zig = [*ZIG, "-target", target]
    script = tmp_path / "cc"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(zig)} "$@" -O0 -Wall -Werror\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", shlex.quote(str(script)))
    monkeypatch.setattr(toolchain, "SYSTEM", TARGETS[target])

    libraries = {
        c_call.kernel_library(KERNEL, LOC): ["work"],
        c_call.caller_library("(void)values, kernel()", LOC): ["npu_call_kernel"],
    }
    model = model_files()
    for files, headers in [(model, model_headers(model)), group[:2]]:
        names = function_names(files[header].decode() for header in headers)
        libraries[compiler.shared_library(files, LOC, headers)] = names

    names = [name for names in libraries.values() for name in names]
    assert {"npu_model_new", "npu_model_save", "npu_fiber_new", "sequence_run"} <= set(names)
    prototypes = "".join(f"void {name}(void);\n" for name in names)
    calls = "".join(f"{name}();\n" for name in names)
    (tmp_path / "user.c").write_text(f"{prototypes}int main(void) {{\n{calls}}}\n")
    suffix = toolchain.library_suffix()
    copies = [shutil.copy(path, tmp_path / f"lib{k}{suffix}") for k, path in enumerate(libraries)]
    run(*zig, "-O0", "user.c", *copies, "-o", "user", cwd=tmp_path)


@on_linux
def test_under_musl_the_model_does_as_it_does_here(group, tmp_path):
    files, _, layout = group
    model, sequence = save(model_files(), tmp_path), save(files, tmp_path)
    musl = [*ZIG, "-target", MUSL]

    def build(name, cc, *sources):
        run(*cc, *STRICT, "-O0", "-I.", *sources, *model, "-lm", "-o", name, cwd=tmp_path)
        return tmp_path / name

    def outputs(executable):
        return [run(executable, layout.rows, layout.sites, seed).split() for seed in range(8)]

    driver = [ROOT / "tests/platforms/run_group.c", *sequence]
    expected = outputs(build("here", CC, *driver))
    assert all(words[0:9:3] == ["7"] * 3 and words[1:9:3] == ["0", "1", "2"] for words in expected)
    assert len({words[-1] for words in expected}) > 1
    assert outputs(build("musl", musl, *driver)) == expected
    assert outputs(build("threads", musl, "-DCOROUTINE_THREADS", *driver)) == expected

    finished = run(build("fuzz", musl, ROOT / "tests/sim/fuzz_model.c"), 0, 200).split()[-1]
    assert int(finished) > 0


@on_linux
def test_ziglang_serves_where_there_is_no_compiler(tmp_path):
    env = {key: value for key, value in os.environ.items() if key != "CC"}
    env |= {"PATH": str(tmp_path), "CODEGEN_CACHE_DIR": str(tmp_path / "cache")}

    def command(*arguments):
        return run(sys.executable, "-m", "codegen", *arguments, env=env)

    call = "func.call @work(%out) : (memref<64xi32>) -> ()"
    (tmp_path / "a.mlir").write_text(core_design(call, "func.func private @work(memref<64xi32>)"))
    (tmp_path / "k.c").write_text('#include <stdio.h>\nvoid work(int *out) { puts("called"); }')
    assert "called\n" in command("run", tmp_path / "a.mlir", "--kernel", tmp_path / "k.c")
    waiters = ROOT / "examples/two_waiters.py"
    assert f"about {codegen.Model(waiters).run().cycles:,} cycles" in command("run", waiters)
