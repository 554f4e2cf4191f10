"""The CMake function, and the example hosts, which are built against a mock of XRT."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from codegen.cli import main
from tests.support.harness import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")

DESIGN = ROOT / "examples/pingpong.mlir"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
XRT_HEADERS = """xrt_bo xrt_device xrt_hw_context xrt_kernel
    experimental/xrt_elf experimental/xrt_ext experimental/xrt_module""".split()
XRT_CONFIG = """add_library(XRT::xrt_coreutil INTERFACE IMPORTED)
target_include_directories(XRT::xrt_coreutil INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
"""
TIME_OUT = "Command failed (ERT_CMD_STATE_TIMEOUT)\ntxn_op_idx = 0x0000000B\nctx_pc = 0x28B060AD"


def attempt(*command, cwd=None, **variables):
    env = os.environ | {"PATH": PATH} | variables
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=cwd)


def configure(source, build, *options, **variables):
    package = f"-DNpuCodegen_DIR={ROOT / 'cmake'}"
    return attempt("cmake", "-S", source, "-B", build, package, *options, **variables)


def project(folder, call, languages="C"):
    folder.mkdir(exist_ok=True)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(p {languages})\n"
        f"find_package(NpuCodegen REQUIRED)\nnpu_add_sequence({call})\n"
    )
    return folder


@pytest.mark.skipif(not shutil.which("c++"), reason="needs c++")
def test_the_hosts_dispatch_their_stream_and_explain_a_time_out(tmp_path):
    xrt, build = tmp_path / "mock", tmp_path / "build"
    (xrt / "xrt/experimental").mkdir(parents=True)
    shutil.copy(ROOT / "tests/hosts/xrt_mock.hpp", xrt)
    (xrt / "XRTConfig.cmake").write_text(XRT_CONFIG)
    for name in XRT_HEADERS:
        (xrt / f"xrt/{name}.h").write_text('#include "xrt_mock.hpp"\n')
    warnings = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Wconversion -Werror"
    done = configure(ROOT / "examples/xrt", build, f"-DXRT_DIR={xrt}", warnings)
    assert (done.returncode, done.stderr) == (0, "")
    run("cmake", "--build", build)
    (build / "a.xclbin").touch()

    for host, format in [("./xclbin_host", "bin"), ("./elf_host", "elf")]:
        expected = tmp_path / f"expected.{format}"
        assert main(["txn", str(DESIGN), "--args=3", f"--format={format}", f"-o{expected}"]) == 0
        assert run(host, "a.xclbin", 3, cwd=build) == f"sum: {sum(range(3 * 256))}\n"
        assert (build / "dispatched.bin").read_bytes() == expected.read_bytes()

        done = attempt(host, "a.xclbin", "3", cwd=build, MOCK_ERROR=TIME_OUT)
        assert (done.returncode, done.stderr) == (1, f"{TIME_OUT}\n")
        assert "op 11" in done.stdout
        assert (build / "timed_out.bin").read_bytes() == expected.read_bytes()

        done = attempt(host, "a.xclbin", "3", cwd=build, MOCK_ERROR="aborted")
        assert (done.returncode, done.stdout, done.stderr) == (1, "", "aborted\n")
        assert "must not wrap" in attempt(host, "a.xclbin", "70000", cwd=build).stderr
        assert attempt(host, "a.xclbin", "3x", cwd=build).returncode == 2


@pytest.mark.parametrize(
    ("generator", "tool", "name"),
    [
        ("Unix Makefiles", "make", "a b&(c) $HOME.py"),
        ("Ninja", "ninja", "a b(c).py"),  # With & or $ in a depfile, it would emit on each build.
    ],
)
def test_paths_stay_text_and_the_c_follows_each_input(generator, tool, name, tmp_path):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    source = project(tmp_path / "my project", f"seq [=[{name}]=] --cpp")
    (source / "sizes.py").write_text("WORDS = 4444\n")
    (source / name).write_text(
        "from codegen.lang import *\nfrom sizes import WORDS\ndesign = Design('npu2')\n"
        "@design.sequence\ndef main(x: Buffer[i32, WORDS]):\n"
        "    with scope():\n        design.shim(0).mm2s(0).start(x)\n"
    )
    build = source / "build"
    done = configure(source, build, "-G", generator)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Emitting" in run("cmake", "--build", build)
    assert "Emitting" not in run("cmake", "--build", build)
    (source / "sizes.py").write_text("WORDS = 55555\n")
    run("cmake", "--build", build)
    assert f"{4 * 55555} bytes" in (build / "npu_sequences/seq/seq.h").read_text()
    assert (build / "npu_sequences/seq/seq.hpp").is_file()


def test_what_cmake_would_not_keep_as_text_is_refused(tmp_path):
    for call, words in [
        ('s "a;b.mlir"', "cannot pass ';'"),
        ('s "$(HOME).mlir"', "cannot pass '$('"),
        ('s a.mlir --sequence "$<CONFIG>"', "cannot pass '$<'"),
        ('s a.mlir --sequence "&&"', "cannot pass '&&'"),
        ("../s a.mlir", "must be a C identifier"),
    ]:
        done = configure(project(tmp_path, call), tmp_path / "build")
        assert done.returncode and words in " ".join(done.stderr.split())
    done = configure(project(tmp_path, "s a.mlir", "NONE"), tmp_path / "other")
    assert done.returncode and "add C to the languages" in done.stderr
