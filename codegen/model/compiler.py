"""Compiles C files into a shared library and loads it. Both steps are cached on disk by content."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from runpy import run_path
from typing import Any

import _cffi_backend

from codegen.codes import Code
from codegen.diagnostics import refuse
from codegen.source import Loc

_FLAGS = ("-std=c11", "-O2", "-fPIC", "-shared")
_CACHE_VERSION = "v1"


def cache_directory() -> Path:
    if chosen := os.environ.get("CODEGEN_CACHE_DIR"):
        return Path(chosen, _CACHE_VERSION)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "npu-codegen", _CACHE_VERSION)


def load_library(files: Mapping[str, bytes], headers: Sequence[str], loc: Loc) -> tuple[Any, Any]:
    """cffi's `ffi` and `lib` for the C files among `files`, as these headers declare them."""
    texts = [files[header] for header in headers]

    def load(rebuild: bool) -> tuple[Any, Any]:
        key = [_cffi_backend.__version__.encode(), *texts]
        module = _cached(key, ".py", lambda path: _write_declarations(texts, path), loc, rebuild)
        ffi = run_path(str(module))["ffi"]
        return ffi, ffi.dlopen(str(shared_library(files, loc, rebuild)))

    try:
        return load(rebuild=False)
    except (OSError, SyntaxError, KeyError, ValueError):  # A cached file is damaged.
        return load(rebuild=True)


def shared_library(files: Mapping[str, bytes], loc: Loc, rebuild: bool = False) -> Path:
    def build(library: Path) -> None:
        for name, content in files.items():
            (library.parent / name).write_bytes(content)
        sources = [str(library.parent / name) for name in files if name.endswith(".c")]
        run_compiler([*_FLAGS, *sources, "-o", str(library), "-lm"], loc)

    setting = repr((_FLAGS, platform.system(), platform.machine()))
    parts = (part for name, content in sorted(files.items()) for part in (name.encode(), content))
    return _cached([setting.encode(), *parts], ".so", build, loc, rebuild)


def run_compiler(arguments: Sequence[str], loc: Loc) -> bytes:
    """What the C compiler prints."""
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    except ValueError as error:
        raise refuse(Code.C_COMPILER, loc, f"CC is not a command: {error}") from None
    if not shutil.which(compiler[0]):
        help = "install GCC or Clang, or set CC; `codegen emit` and `txn` need no compiler"
        raise refuse(Code.C_COMPILER, loc, f"there is no C compiler named {compiler[0]}", help)
    done = subprocess.run([*compiler, *arguments], capture_output=True, check=False)
    if done.returncode:
        output = " ".join(done.stderr.decode(errors="replace").split())
        raise refuse(Code.C_COMPILER, loc, f"{compiler[0]} failed: {output[:500]}")
    return done.stdout


def _cached(
    key: Iterable[bytes], suffix: str, make: Callable[[Path], None], loc: Loc, rebuild: bool
) -> Path:
    """A file appears in the cache whole, so processes can share the cache without a lock."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(b"%d:%s" % (len(part), part))
    path = cache_directory().absolute() / f"{digest.hexdigest()}{suffix}"
    try:
        if rebuild or not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                new = Path(folder, f"result{suffix}")
                make(new)
                if not new.is_file():
                    raise refuse(Code.C_COMPILER, loc, "the C compiler wrote no library")
                new.replace(path)
    except OSError as error:
        message = f"cannot use the cache in {path.parent}: {error.strerror}"
        raise refuse(Code.UNWRITABLE_OUTPUT, loc, message, "set CODEGEN_CACHE_DIR") from None
    return path


def _write_declarations(headers: list[bytes], path: Path) -> None:
    """As a module, they load without a C parser."""
    from cffi import FFI

    from codegen.model.declarations import declarations

    ffi = FFI()
    ffi.cdef(declarations(header.decode() for header in headers))
    ffi.set_source("declarations", None)
    with redirect_stdout(StringIO()):
        ffi.emit_python_code(str(path))
