"""What each command does. `codegen.api` and `codegen.cli` differ only in how they report."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, SupportsIndex

from codegen.codes import Code
from codegen.diagnostics import Report, refuse
from codegen.files import STANDARD_STREAM, StrPath, display_name, write_files
from codegen.ir.control import Program
from codegen.options import Options, Selection
from codegen.pipeline import Observer, compile_file
from codegen.source import start_of

if TYPE_CHECKING:
    from codegen.model.builder import CompiledBuilder

Arguments = Sequence[SupportsIndex] | Mapping[str, SupportsIndex]


@contextmanager
def without_collection() -> Iterator[None]:
    """The IR is many small objects that all stay alive; looking for cycles among them is waste."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@without_collection()
def emit(
    file: StrPath,
    directory: StrPath,
    selection: Selection,
    options: Options,
    report: Report,
    name: str | None = None,
    cpp: bool = False,
    depfile: StrPath | None = None,
    observer: Observer | None = None,
) -> list[Path]:
    from codegen.emit import files, names

    if name is not None and not names.is_usable_name(name):
        help = "use a C identifier that starts with a letter, and is not a header's name"
        raise refuse(Code.USAGE, start_of(display_name(file)), f"{name!r} cannot be a name", help)
    selection = selection._replace(single=name is not None)
    texts = files.runtime_files()
    taken: dict[str, Program] = {}
    for program in compile_file(file, selection, options, report, observer):
        report.activity = f"writing @{program.name}", None
        stem = name or names.default_name(program.design.name, program.name)
        first = taken.setdefault(stem.lower(), program)
        if first is not program:
            raise refuse(
                Code.NAME_CLASH,
                program.loc,
                f"this sequence and another would both be written to {stem}.c",
                "emit them one at a time, with --device, --sequence and --name",
                [(first.loc, "the other is here")],
            )
        texts |= files.builder_files(program, stem, options.loader, cpp)
    outputs = {Path(directory, name): text for name, text in texts.items()}
    if depfile is not None:
        if os.path.abspath(depfile) in map(os.path.abspath, outputs):
            message = "the depfile would replace another output"
            raise refuse(Code.USAGE, start_of(os.fspath(depfile)), message)
        own = [str(path) for path in outputs if path.name not in files.RUNTIME_FILES]
        source = None if file == STANDARD_STREAM else os.fspath(file)
        outputs[Path(depfile)] = files.depfile(own, source)
    write_files(outputs, [file])
    return list(outputs)


@without_collection()
def txn(
    file: StrPath, arguments: Arguments, selection: Selection, options: Options, report: Report
) -> bytes:
    from codegen.txn.arguments import bind_arguments
    from codegen.txn.build import build_stream

    (program,) = compile_file(file, selection._replace(single=True), options, report)
    report.activity = "building", None
    in_order, named = ((), arguments) if isinstance(arguments, Mapping) else (arguments, {})
    return build_stream(program, bind_arguments(program, in_order, named), options.loader, report)


@without_collection()
def load(file: StrPath, selection: Selection, options: Options, report: Report) -> CompiledBuilder:
    from codegen.model.builder import CompiledBuilder

    (program,) = compile_file(file, selection._replace(single=True), options, report)
    return CompiledBuilder(program, options.loader)
