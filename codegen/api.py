"""The commands as Python functions.

Each raises `CodegenError` where the command would fail, and issues the command's warnings as
`CodegenWarning`s. Options are named as on the command line. A function imports its command
when it is called, which keeps start-up quick.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import index
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex

from codegen.devices.txn import LOADERS, Loader
from codegen.diag import CodegenWarning, Report
from codegen.driver.options import (
    BACKENDS,
    Backend,
    Selection,
    check_choice,
    checked_options,
)
from codegen.ir.module import Input
from codegen.support.files import StrPath
from codegen.support.formats import FORMATS, VERSIONS, Format, Version

if TYPE_CHECKING:
    from typing_extensions import Buffer

    from codegen.checker.verdict import Verdict
    from codegen.ops import Difference, Stream
    from codegen.profile.report.profile import Profile
    from codegen.sim.model import Model
    from codegen.txn.table import TableEntry


class Builder(Protocol):
    """A compiled sequence. It can be called from several threads at once."""

    @property
    def max_bytes(self) -> int | None:
        """No stream is longer. It is None if the scalars have no ranges that limit the length."""

    def __call__(self, /, *args: SupportsIndex, **named: SupportsIndex) -> bytes:
        """The stream for these scalars, as in `insts.bin`."""

    def in_place(self, buffer: Buffer) -> InPlace:
        """Keeps a stream in a writable buffer, to which nothing else may write from now on."""


class InPlace(Protocol):
    """A stream in the caller's buffer. Calls from several threads take turns."""

    def update(self, /, *args: SupportsIndex, **named: SupportsIndex) -> int:
        """Makes it the stream for these scalars, and returns its size in bytes."""

    def changed(self) -> list[tuple[int, int]]:
        """The offset and size in bytes of each part that the latest update has changed."""


def emit_c(
    file: Input,
    directory: StrPath,
    *,
    name: str | None = None,
    backend: Backend = "txn",
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader | None = None,
    queue_guard: bool = True,
    safe_reuse: bool = True,
    loose_types: bool = False,
    optimize: bool = False,
    profile: StrPath | None = None,
    warn_unsafe_reuse: bool = False,
    cpp: bool = False,
    elf: bool = False,
    depfile: StrPath | None = None,
    makefile: StrPath | None = None,
) -> list[Path]:
    """`codegen emit`: writes the C of each sequence. Returns the files written."""
    from codegen.commands.emit import EmitOptions, emit

    check_choice("backend", backend, BACKENDS)
    wanted = EmitOptions(name, backend, cpp, elf, depfile, makefile)
    options = checked_options(
        loader, queue_guard, safe_reuse, loose_types, profile, optimize, warn_unsafe_reuse
    )
    with _reporting() as report:
        return emit(file, directory, Selection(device, sequence), options, report, wanted)


def build_txn(
    file: Input,
    args: Sequence[SupportsIndex] | Mapping[str, SupportsIndex] = (),
    *,
    format: Format = "bin",
    addresses: Sequence[SupportsIndex]
    | Mapping[str, SupportsIndex]
    | Mapping[int, SupportsIndex] = (),
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader | None = None,
    queue_guard: bool = True,
    safe_reuse: bool = True,
    loose_types: bool = False,
    optimize: bool = False,
    profile: StrPath | None = None,
    warn_unsafe_reuse: bool = False,
) -> bytes:
    """`codegen txn`: the stream of one sequence for given scalars. Needs no C compiler."""
    from codegen.commands.txn import txn

    check_choice("format", format, FORMATS)
    options = checked_options(
        loader, queue_guard, safe_reuse, loose_types, profile, optimize, warn_unsafe_reuse
    )
    pairs = addresses.items() if isinstance(addresses, Mapping) else enumerate(addresses)
    given = [(str(key), index(address)) for key, address in pairs]
    with _reporting() as report:
        return txn(file, args, Selection(device, sequence), options, report, format, given).content


def patch_table(stream: bytes | bytearray | memoryview | StrPath) -> list[TableEntry]:
    """`codegen txn --table`: where a stream for the loader "table" needs which address."""
    from codegen.commands.txn import patch_table as table_of

    return table_of(stream)


def compile_txn(
    file: Input,
    *,
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader | None = None,
    queue_guard: bool = True,
    safe_reuse: bool = True,
    loose_types: bool = False,
    optimize: bool = False,
    profile: StrPath | None = None,
    warn_unsafe_reuse: bool = False,
) -> Builder:
    """Compiles one sequence with the C compiler, or finds it in the cache, and loads it."""
    from codegen.commands.txn import builder

    options = checked_options(
        loader, queue_guard, safe_reuse, loose_types, profile, optimize, warn_unsafe_reuse
    )
    with _reporting() as report:
        return builder(file, Selection(device, sequence), options, report)


def check(
    file: Input,
    args: Sequence[SupportsIndex | range] | Mapping[str, SupportsIndex | range] = (),
    *,
    stream: bytes | StrPath | None = None,
    setup: Callable[[Model], object] | None = None,
    dispatches: int | None = None,
    after: Sequence[str | tuple[str, Sequence[SupportsIndex] | Mapping[str, SupportsIndex]]] = (),
    budget: float = 1,
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader | None = None,
    queue_guard: bool = True,
    safe_reuse: bool = True,
    loose_types: bool = False,
    optimize: bool = False,
    profile: StrPath | None = None,
) -> Verdict:
    """`codegen check`. It raises no `CodegenError`: all errors and warnings are in the result.

    `setup` may attach stand-ins and bind kernels. The replay commands do not know of those.
    """
    from codegen.commands.check import check
    from codegen.commands.sim_request import Earlier, SimOptions, SimRequest

    if dispatches is not None and dispatches < 1:
        raise ValueError(f"dispatches must be at least 1, not {dispatches}")
    if not 0 < budget < float("inf"):
        raise ValueError(f"budget must be a positive number, not {budget}")
    if isinstance(after, str):
        raise TypeError(f"after must be a list, such as [{after!r}]")
    earlier = [Earlier(call) if isinstance(call, str) else Earlier(*call) for call in after]
    options = checked_options(loader, queue_guard, safe_reuse, loose_types, profile, optimize)
    selection, attached = Selection(device, sequence), SimOptions(setup=setup)
    request = SimRequest(file, stream, args, selection, options, attached, earlier)
    return check(request, Report(), dispatches, budget)


def explain(
    file: Input,
    args: Sequence[SupportsIndex] | Mapping[str, SupportsIndex] = (),
    *,
    op: int,
    stream: bytes | StrPath | None = None,
    device: str | None = None,
    sequence: str | None = None,
    loader: Loader | None = None,
    queue_guard: bool = True,
    safe_reuse: bool = True,
    loose_types: bool = False,
    optimize: bool = False,
    profile: StrPath | None = None,
) -> str:
    """`codegen explain`: where an op of the stream comes from, and what it waits for."""
    from codegen.commands.check import explain
    from codegen.commands.sim_request import SimRequest

    options = checked_options(loader, queue_guard, safe_reuse, loose_types, profile, optimize)
    request = SimRequest(file, stream, args, Selection(device, sequence), options)
    with _reporting() as report:
        return explain(request, op, report)


def profile_ct(
    ini: StrPath | None,
    *,
    target: str,
    columns: int,
    asm: StrPath,
    blob: StrPath | None = None,
    design: Input | None = None,
    device: str | None = None,
) -> str:
    """`codegen profile ct`: the script for one partition."""
    from codegen.commands.profile import profile_ct

    with _reporting() as report:
        (script,) = profile_ct(ini, blob, target, [(columns, asm)], design, device, report)
    assert script is not None
    return script.content.decode()


def profile_report(file: StrPath, *more: StrPath, plan: StrPath | None = None) -> Profile:
    """`codegen profile report`. `plan` is the CT file, or the plan that `emit_c` has written."""
    from codegen.commands.profile import profile_report

    with _reporting() as report:
        return profile_report([file, *more], plan, report)


def to_mlir(file: Input, *, device: str | None = None, sequence: str | None = None) -> str:
    """`codegen mlir`: Python sequences, with their design, in mlir-aie's notation."""
    from codegen.commands.mlir import mlir

    with _reporting() as report:
        return mlir(file, Selection(device, sequence), report).content.decode()


def disassemble(stream: bytes | bytearray | memoryview | StrPath) -> str:
    """`codegen disasm`: a listing of a stream, given as its content or by its path."""
    from codegen.commands.disasm import disasm

    with _reporting() as report:
        return "".join(disasm(stream, report))


def read_stream(
    stream: bytes | bytearray | memoryview | StrPath,
    *,
    device: str | None = None,
    sequence: str | None = None,
) -> Stream:
    """The ops of a stream in any format, as the types of `codegen.ops`."""
    from codegen.txn.public import public_stream
    from codegen.txn.reader import read_stream

    with _reporting() as report:
        return public_stream(read_stream(stream, device, sequence), report)


def convert(
    stream: bytes | bytearray | memoryview | StrPath,
    format: Format,
    *,
    txn_version: Version | None = None,
    loader: Loader | None = None,
    device: str | None = None,
    sequence: str | None = None,
) -> bytes:
    """`codegen convert`: the content of the stream's file in another format."""
    from codegen.commands.convert import convert

    check_choice("format", format, FORMATS)
    check_choice("txn_version", txn_version or VERSIONS[0], VERSIONS)
    check_choice("loader", loader or LOADERS[0], LOADERS[:2])
    selection = Selection(device, sequence)
    with _reporting() as report:
        return convert(stream, format, txn_version, selection, loader, report).content


def diff(
    first: bytes | bytearray | memoryview | StrPath,
    second: bytes | bytearray | memoryview | StrPath,
    *,
    loader: Loader | None = None,
    device: str | None = None,
    sequence: str | None = None,
) -> Difference | None:
    """`codegen diff`: the first effect in which two streams differ, or None."""
    from codegen.commands.diff import diff

    check_choice("loader", loader or LOADERS[0], LOADERS[:2])
    with _reporting() as report:
        return diff(first, second, Selection(device, sequence), loader, report)


def inspect(
    file: Input, *, device: str | None = None, picture: StrPath | None = None
) -> dict[str, Any]:
    """`codegen inspect`: what a container or a design configures, as the command's JSON has it."""
    from codegen.commands.inspect import inspect

    with _reporting() as report:
        return inspect(file, device, picture, report)


@contextmanager
def _reporting() -> Iterator[Report]:
    report = Report()
    yield report
    for warning in report.warnings:
        warnings.warn(CodegenWarning(warning), stacklevel=4)
