"""Compiles C files into a shared library and loads it. Both steps are cached on disk."""

from __future__ import annotations

import hashlib
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from runpy import run_path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import _cffi_backend

from codegen.diag import Code, Loc, error_at
from codegen.jit import toolchain
from codegen.support.files import cache_directory
from codegen.support.signals import unwinding_on_signals


def load_library(files: Mapping[str, bytes], headers: Sequence[str], loc: Loc) -> tuple[Any, Any]:
    """Compiles the C among `files`. Returns cffi's `ffi` and `lib` for what `headers` declare."""
    texts = [files[header] for header in headers]
    key = [_cffi_backend.__version__.encode(), *texts]
    module = _cached(key, ".py", lambda path: _write_declarations(texts, path), loc)
    ffi = run_path(str(module))["ffi"]
    library = shared_library(files, loc, headers)
    try:
        return ffi, ffi.dlopen(str(library))
    except OSError as error:
        help = "CC must compile for this machine, and the cache must allow programs to run"
        raise error_at(Code.C_COMPILER, loc, str(error), help) from None


def shared_library(files: Mapping[str, bytes], loc: Loc, headers: Sequence[str] = ()) -> Path:
    """The library exports at least the functions that `headers` declare."""
    flags = toolchain.library_flags()

    def build(library: Path) -> None:
        texts = dict(files)
        if headers and toolchain.is_windows():
            from codegen.jit.declarations import function_names

            names = function_names(files[header].decode() for header in headers)
            texts["npu_exports.c"] = toolchain.exporting(names)
        for name, content in texts.items():
            (library.parent / name).write_bytes(content)
        sources = [str(library.parent / name) for name in texts if name.endswith(".c")]
        run_compiler([*sources, *flags, "-o", str(library)], loc)

    program, *options = toolchain.compiler_command(loc)
    installed = os.stat(program)
    compiler = os.path.realpath(program), installed.st_size, installed.st_mtime_ns
    machine = toolchain.SYSTEM, platform.machine()
    setting = repr((program, compiler, options, flags, headers, machine))
    parts = (part for name, content in sorted(files.items()) for part in (name.encode(), content))
    return _cached([setting.encode(), *parts], toolchain.library_suffix(), build, loc)


@unwinding_on_signals()
def run_compiler(arguments: Sequence[str], loc: Loc) -> bytes:
    """Returns what the compiler prints. It has a process group, so that its passes stop with it."""
    command = [*toolchain.compiler_command(loc), *arguments]
    name = os.path.basename(command[0])
    try:
        process = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, process_group=0)
    except OSError as error:
        raise error_at(Code.C_COMPILER, loc, f"cannot start {name}: {error.strerror}") from None
    with process:
        try:
            output, errors = process.communicate()
        except BaseException:
            if sys.platform == "win32":
                process.terminate()
            else:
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
            try:
                new.replace(path)
            except PermissionError:  # Windows keeps a library that another process has loaded.
                if not (toolchain.is_windows() and path.is_file()):
                    raise
            checksum.write_bytes(_checksum(path))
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
