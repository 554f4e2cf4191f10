"""Compiles C files into a shared library and loads it. Both steps are cached on disk."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from runpy import run_path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import _cffi_backend

from codegen.diag import Code, Loc, error_at
from codegen.support.files import cache_directory
from codegen.support.signals import unwinding_on_signals

_FLAGS = ("-std=c11", "-O2", "-fPIC", "-shared")


def load_library(files: Mapping[str, bytes], headers: Sequence[str], loc: Loc) -> tuple[Any, Any]:
    """Compiles the C among `files`. Returns cffi's `ffi` and `lib` for what `headers` declare."""
    texts = [files[header] for header in headers]
    key = [_cffi_backend.__version__.encode(), *texts]
    module = _cached(key, ".py", lambda path: _write_declarations(texts, path), loc)
    ffi = run_path(str(module))["ffi"]
    library = shared_library(files, loc)
    try:
        return ffi, ffi.dlopen(str(library))
    except OSError as error:
        help = "CC must compile for this machine, and the cache must allow programs to run"
        raise error_at(Code.C_COMPILER, loc, str(error), help) from None


def shared_library(files: Mapping[str, bytes], loc: Loc) -> Path:
    def build(library: Path) -> None:
        for name, content in files.items():
            (library.parent / name).write_bytes(content)
        sources = [str(library.parent / name) for name in files if name.endswith(".c")]
        run_compiler([*_FLAGS, *sources, "-o", str(library), "-lm"], loc)

    program, *options = _compiler(loc)
    installed = os.stat(program)
    compiler = os.path.realpath(program), installed.st_size, installed.st_mtime_ns
    setting = repr((program, compiler, options, _FLAGS, platform.system(), platform.machine()))
    parts = (part for name, content in sorted(files.items()) for part in (name.encode(), content))
    return _cached([setting.encode(), *parts], ".so", build, loc)


def _compiler(loc: Loc) -> list[str]:
    """Returns the path of the C compiler, and the options that CC gives it."""
    try:
        name, *options = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise error_at(Code.C_COMPILER, loc, f"CC is not a command: {error}") from None
    program = shutil.which(name)
    if program is None:
        help = "install GCC or Clang, or set CC; `codegen emit` and `txn` need no compiler"
        raise error_at(Code.C_COMPILER, loc, f"there is no C compiler named {name}", help)
    return [program, *options]


@unwinding_on_signals()
def run_compiler(arguments: Sequence[str], loc: Loc) -> bytes:
    """Returns what the compiler prints. It has a process group, so that its passes stop with it."""
    command = [*_compiler(loc), *arguments]
    name = os.path.basename(command[0])
    try:
        process = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, process_group=0)
    except OSError as error:
        raise error_at(Code.C_COMPILER, loc, f"cannot start {name}: {error.strerror}") from None
    with process:
        try:
            output, errors = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        text = " ".join(errors.decode(errors="replace").split())
        raise error_at(Code.C_COMPILER, loc, f"{name} failed: {text[:500]}")
    return output


def _cached(key: Iterable[bytes], suffix: str, make: Callable[[Path], None], loc: Loc) -> Path:
    """A file appears in the cache whole, so processes can share the cache without a lock.

    It is made again unless it matches its checksum: loading a damaged library can crash.
    """
    digest = hashlib.sha256()
    for part in key:
        digest.update(b"%d:%s" % (len(part), part))
    path = cache_directory().absolute() / f"{digest.hexdigest()}{suffix}"
    checksum = path.with_suffix(".sha256")
    with suppress(OSError):
        if checksum.read_bytes() == _checksum(path):
            return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with unwinding_on_signals(), tempfile.TemporaryDirectory(dir=path.parent) as folder:
            new = Path(folder, f"result{suffix}")
            make(new)
            if not new.is_file():
                raise error_at(Code.C_COMPILER, loc, "the C compiler wrote no library")
            checksum.write_bytes(_checksum(new))
            new.replace(path)
    except OSError as error:
        message = f"cannot use the cache in {path.parent}: {error.strerror}"
        raise error_at(Code.UNWRITABLE_OUTPUT, loc, message, "set CODEGEN_CACHE_DIR") from None
    return path


def _checksum(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _write_declarations(headers: list[bytes], path: Path) -> None:
    """Writes the declarations as a Python module, which loads without a C parser."""
    from cffi import FFI
    from cffi.recompiler import make_py_source

    from codegen.jit.declarations import declarations

    ffi = FFI()
    ffi.cdef(declarations(header.decode() for header in headers))
    # `emit_python_code` would print a line, and standard output belongs to the whole process.
    make_py_source(ffi, "declarations", str(path))
