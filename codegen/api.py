"""The commands as Python functions.

Each raises `CodegenError` where the command would fail, and issues the command's warnings as
`CodegenWarning`s. Options are named as on the command line.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, SupportsIndex

from codegen.diagnostics import CodegenWarning, Report
from codegen.files import StrPath
from codegen.frontend import Input
from codegen.options import (
    BACKENDS,
    Backend,
    Loader,
    Outputs,
    Selection,
    check_choice,
    checked_options,
)


class Builder(Protocol):
    """A compiled sequence. It can be called from several threads at once."""

    def __call__(self, *args: SupportsIndex, **named: SupportsIndex) -> bytes:
        """The stream for these scalars, as in `insts.bin`."""


def emit_c(
    file: Input,
    directory: StrPath,
    *,
    name: str | None = None,
    backend: Backend = "txn",
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader = "xclbin",
    queue_guard: bool = True,
    warn_unsafe_reuse: bool = False,
    cpp: bool = False,
    depfile: StrPath | None = None,
    makefile: StrPath | None = None,
) -> list[Path]:
    """`codegen emit`: writes the C of each sequence. Returns the files written."""
    from codegen import commands

    check_choice("backend", backend, BACKENDS)
    selection, wanted = Selection(device, sequence), Outputs(name, backend, cpp, depfile, makefile)
    options = checked_options(loader, queue_guard, warn_unsafe_reuse)
    with _reporting() as report:
        return commands.emit(file, directory, selection, options, report, wanted)


def build_txn(
    file: Input,
    args: Sequence[SupportsIndex] | Mapping[str, SupportsIndex] = (),
    *,
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader = "xclbin",
    queue_guard: bool = True,
    warn_unsafe_reuse: bool = False,
) -> bytes:
    """`codegen txn`: the stream of one sequence for given scalars. Needs no C compiler."""
    from codegen import commands

    options = checked_options(loader, queue_guard, warn_unsafe_reuse)
    with _reporting() as report:
        return commands.txn(file, args, Selection(device, sequence), options, report)


def compile_txn(
    file: Input,
    *,
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader = "xclbin",
    queue_guard: bool = True,
    warn_unsafe_reuse: bool = False,
) -> Builder:
    """Compiles one sequence with the C compiler, or finds it in the cache, and loads it."""
    from codegen import commands

    options = checked_options(loader, queue_guard, warn_unsafe_reuse)
    with _reporting() as report:
        return commands.load(file, Selection(device, sequence), options, report)


def to_mlir(file: Input, *, device: str | None = None, sequence: str | None = None) -> str:
    """`codegen mlir`: Python sequences, with their design, in mlir-aie's notation."""
    from codegen import commands

    with _reporting() as report:
        return commands.mlir(file, Selection(device, sequence), report)


def disassemble(stream: bytes | bytearray | memoryview | StrPath) -> str:
    """`codegen disasm`: a listing of a stream, given as its content or by its path."""
    from codegen.files import display_name, read_bytes
    from codegen.txn.listing import listing

    if isinstance(stream, bytes | bytearray | memoryview):
        name, data = "<stream>", bytes(stream)
    else:
        name, data = display_name(stream), read_bytes(stream)
    with _reporting() as report:
        return "".join(listing(name, data, report))


@contextmanager
def _reporting() -> Iterator[Report]:
    report = Report()
    yield report
    for warning in report.warnings:
        warnings.warn(CodegenWarning(warning), stacklevel=4)
