"""Reading input files, writing output files whole, and finding the files that we ship."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, TextIO

from codegen.diag import Code, error_at, start_of
from codegen.support import limits
from codegen.support.signals import unwinding_on_signals

StrPath = str | os.PathLike[str]

STANDARD_STREAM = "-"
_CACHE_VERSION = "v1"


def shipped(folder: str) -> Path:
    """Our data folders lie inside the package in a wheel, but beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_directory() -> Path:
    if chosen := os.environ.get("CODEGEN_CACHE_DIR"):
        return Path(chosen, _CACHE_VERSION)
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "npu-codegen", _CACHE_VERSION)


def display_name(path: StrPath) -> str:
    return "<stdin>" if path == STANDARD_STREAM else os.fspath(path)


def read_bytes(path: StrPath, limit: int = limits.FILE_BYTES) -> bytes:
    """The content of a file, or of standard input for `-`."""
    place = start_of(display_name(path))
    data: bytes | None
    try:
        if path == STANDARD_STREAM:
            data = _read_once(sys.stdin, limit) if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                too_large = os.fstat(file.fileno()).st_size > limit
                data = None if too_large else _read_past(file, limit)
    except (OSError, ValueError) as error:
        raise error_at(Code.UNREADABLE_INPUT, place, f"cannot read it: {_reason(error)}") from None
    if data is None or len(data) > limit:
        raise error_at(Code.TOO_LARGE, place, f"the file is larger than {limit >> 20} MiB")
    return data


@lru_cache(1)
def _read_once(stream: TextIO, limit: int) -> bytes:
    """Standard input is kept, since a command may look at its kind before it reads it."""
    return _read_past(stream.buffer, limit)


def _read_past(file: BinaryIO, limit: int) -> bytes:
    """Stops once it has more than `limit` bytes. `read(limit)` would reserve all of them first."""
    data = BytesIO()
    while data.tell() <= limit and (piece := file.read(1 << 16)):
        data.write(piece)
    return data.getvalue()


def has_content(path: Path, content: bytes) -> bool:
    with suppress(OSError, ValueError):
        return (
            path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
        )
    return False


@unwinding_on_signals()
def write_files(files: Mapping[Path, bytes], inputs: Iterable[StrPath] = ()) -> None:
    """Writes every file under a temporary name first, so that a failure replaces none.

    A file that is replaced keeps its permissions.
    """
    staged: list[tuple[Path, Path]] = []
    path = Path()
    try:
        for path in files:
            _check_target(path, inputs)
        for path, content in files.items():
            if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
                path.write_bytes(content)
                continue
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
            staged.append((temporary, target))
            with open(temporary, "xb") as file:
                if target.exists():
                    temporary.chmod(target.stat().st_mode & 0o777)
                file.write(content)
        for temporary, path in staged:
            temporary.replace(path)
    except (OSError, ValueError) as error:
        message = f"cannot write it: {_reason(error)}"
        raise error_at(Code.UNWRITABLE_OUTPUT, start_of(str(path)), message) from None
    finally:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def _check_target(path: Path, inputs: Iterable[StrPath]) -> None:
    if path.is_dir():
        raise OSError("it is a directory")
    if path.is_file() and any(os.path.exists(i) and path.samefile(i) for i in inputs):
        raise OSError("it is the input file")


def _reason(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return "a file stands where its directory should be"
    return getattr(error, "strerror", None) or str(error)
