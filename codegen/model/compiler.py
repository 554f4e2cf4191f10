"""Compiles C files into a shared library, which is cached on disk by their content."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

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


def shared_library(files: Mapping[str, bytes], loc: Loc, rebuild: bool = False) -> Path:
    """A library appears in the cache whole, so processes can share the cache without a lock."""
    digest = hashlib.sha256(repr((_FLAGS, platform.system(), platform.machine())).encode())
    for name, content in sorted(files.items()):
        digest.update(f"{name}:{len(content)}:".encode() + content)
    library = cache_directory().absolute() / f"{digest.hexdigest()}.so"
    try:
        if rebuild or not library.is_file():
            library.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                _compile(files, Path(folder), loc).replace(library)
    except OSError as error:
        message = f"cannot use the cache in {library.parent}: {error.strerror}"
        raise refuse(Code.UNWRITABLE_OUTPUT, loc, message, "set CODEGEN_CACHE_DIR") from None
    return library


def _compile(files: Mapping[str, bytes], folder: Path, loc: Loc) -> Path:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(compiler[0]):
        help = "install GCC or Clang, or set CC; build_txn() needs no compiler"
        raise refuse(Code.C_COMPILER, loc, f"there is no C compiler named {compiler[0]}", help)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    library = folder / "library.so"
    sources = [str(folder / name) for name in files if name.endswith(".c")]
    command = [*compiler, *_FLAGS, *sources, "-o", str(library)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode or not library.is_file():
        message = f"{compiler[0]} failed: {' '.join(done.stderr.split())[:500]}"
        raise refuse(Code.C_COMPILER, loc, message)
    return library
