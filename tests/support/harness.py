"""Emits a design, compiles the C with every warning on, and calls it through cffi."""

import os
import shlex
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from cffi import FFI

import codegen
from codegen.jit.declarations import declarations

ROOT = Path(__file__).parents[2]
CC = shlex.split(os.environ.get("CC", "cc"))
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
with_each_compiler = pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(
            command,
            id=name,
            marks=[
                pytest.mark.no_sanitize,
                pytest.mark.skipif(not shutil.which(command[0]), reason=f"needs {command[0]}"),
            ],
        )
        for name, command in [("cc", CC), ("clang", ["clang"])]
    ],
)
CANARY = 0xDEADBEEF


def run(*command, **options):
    """Runs a command that must succeed, and returns what it prints."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need_sanitizers(compiler, folder):
    """Skips the test without them. Clang's come in a package of their own."""
    command = [compiler, *SANITIZE, "-xc", "-", "-o", folder / "empty"]
    program = {"input": b"int main(void) {}", "capture_output": True}
    if not shutil.which(compiler) or subprocess.run(command, **program).returncode:
        pytest.skip(f"needs {compiler} with ASan and UBSan")


def saved(text, folder):
    source = Path(folder, "design.py" if "codegen.lang" in text else "design.mlir")
    source.write_text(text, encoding="utf-8")
    return source


def emit(text, folder, **options):
    """Writes seq.c and its headers to `folder`, and returns the warnings."""
    source = saved(text, folder)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        codegen.emit_c(source, folder, name="seq", **options)
    return [item.message.args[0] for item in caught if item.category is codegen.CodegenWarning]


def diagnose(text, **options):
    """The errors for a design, or else its warnings."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return emit(text, folder, **options)
        except codegen.CodegenError as error:
            assert os.listdir(folder) in (["design.mlir"], ["design.py"])
            return list(error.diagnostics)


class Result(NamedTuple):
    status: str
    words: list[int]
    """The stream, or after a failure the whole buffer."""
    length: int
    line: int
    value: int
    check: str | None


class Compiled:
    """One sequence as a C function. Every call is repeated in Python, and the two must agree."""

    def __init__(self, text, optimize="-O1", shortens=False, **options):
        """`optimize` is for the C compiler, and `shortens` stands for `--optimize`."""
        if shortens:
            options["optimize"] = True
        self.text, self.options = text, options
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self.warnings = emit(text, folder, **options)
            self.c = (folder / "seq.c").read_text()
            self.header = (folder / "seq.h").read_text()
            run(*CC, *STRICT, optimize, "-fPIC", "-shared", "seq.c", "-o", "seq.so", cwd=folder)
            self.ffi = FFI()
            self.ffi.cdef(
                declarations(
                    (folder / name).read_text() for name in ("npu_status.h", "npu_txn.h", "seq.h")
                )
            )
            self.library = self.ffi.dlopen(str(folder / "seq.so"))

    def call(self, *args, capacity=None):
        """Calls the C alone. Without a capacity, it only measures."""
        ffi, txn = self.ffi, self.ffi.new("npu_txn *")
        if capacity is not None:
            buffer = txn.words = ffi.new("uint32_t[]", [CANARY] * (capacity + 8))
            txn.capacity = capacity
        status = ffi.string(ffi.cast("npu_status", self.library.seq_txn(txn, *args)))
        words = []
        if capacity is not None:
            assert list(buffer[capacity : capacity + 8]) == [CANARY] * 8
            words = list(buffer[0 : txn.length if status == "NPU_OK" else capacity])
        check = ffi.string(txn.check).decode() if txn.check else None
        return Result(status, words, txn.length, txn.line, txn.value, check)

    def __call__(self, *args):
        measured = self.call(*args)
        result = self.call(*args, capacity=measured.length or 64)
        assert result._replace(words=[]) == measured
        assert self._in_python(args) == (
            result.words if result.status == "NPU_OK" else (result.status, result.line)
        )
        return result

    def words(self, *args):
        result = self(*args)
        assert result.status == "NPU_OK", result._replace(words=[])
        return result.words

    def _in_python(self, args):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            source = saved(self.text, folder)
            try:
                return list(memoryview(codegen.build_txn(source, args, **self.options)).cast("I"))
            except codegen.CodegenError as error:
                (found,) = error.diagnostics
                return f"NPU_ERR_{found.code.upper().replace('-', '_')}", found.line
