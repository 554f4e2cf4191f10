"""The make fragment, and the project's own firmware build."""

import os
import shutil
import subprocess
import sys

import pytest

import codegen
from tests.firmware.emulator import make
from tests.support.harness import CC, ROOT, run

MAKEFILE = """include gen/a.mk gen/b.mk
all.a: $(NPU_SOURCES:.c=.o)
\tar rcs $@ $^
%.o: %.c $(NPU_HEADERS)
\t$(CC) $(NPU_CPPFLAGS) -c $< -o $@
"""


def test_fragments_keep_their_c_up_to_date(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = "it's a $(design) #1.mlir.txt"
    for name, source in (("a", odd), ("b", "b.mlir")):
        shutil.copy(ROOT / "examples/pingpong.mlir", source)
        codegen.emit_c(source, "gen", name=name, backend="both", makefile=f"gen/{name}.mk")
    (tmp_path / "Makefile").write_text(MAKEFILE)

    def build():
        settings = [f"CODEGEN={sys.executable} -m codegen", f"CC={' '.join(CC)}"]
        return run("make", "-j4", "--no-print-directory", *settings)

    assert " emit " not in build() and "T b_run" in run("nm", "all.a")
    assert "-c" not in build()
    os.utime("gen/a.mk", (0, 0))
    assert build().count(" emit ") == 1
    os.utime("b.mlir", (2**32, 2**32))
    assert build().count(" emit ") == 1
    os.utime("b.mlir", (1, 1))
    os.remove("gen/b.c")
    assert "-c gen/b.c" in build()
    (tmp_path / odd).write_text("nonsense")
    os.utime("gen/a.mk", (0, 0))
    done = subprocess.run(["make", f"CODEGEN={sys.executable} -m codegen"], capture_output=True)
    assert done.returncode != 0 and b"error[" in done.stderr


@pytest.mark.parametrize("folder", ["a b", "$(shell x)", "a;b"])
def test_a_path_that_make_would_read_as_code_is_refused(folder, tmp_path):
    with pytest.raises(codegen.CodegenError, match="unwritable-output"):
        codegen.emit_c(ROOT / "examples/pingpong.mlir", tmp_path / folder, makefile=tmp_path / "m")
    assert not os.listdir(tmp_path)


def test_images_are_rebuilt_only_as_far_as_needed(tmp_path):
    shutil.copy(ROOT / "examples/pingpong.mlir", tmp_path)
    settings = (tmp_path / "out", "TARGETS=rv32", "EXAMPLES=pingpong", f"DESIGNS={tmp_path}")
    assert "rv32/pingpong.elf  " in make(*settings)
    assert "ziglang" not in make(*settings)
    os.utime(tmp_path / "out/c/pingpong.mk", (0, 0))
    log = make(*settings)
    assert "/pingpong.c " in log and "main.c" not in log
    assert "main.c" in make(*settings, "FIRMWARE_CFLAGS=-DNPU_CHECK_TEXTS")
