"""The commands that only compile. `codegen.api` and `codegen.cli` differ in how they report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from codegen.devices.txn import FIRMWARE_PATCHED_BUFFERS
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report, error_at
from codegen.diag.source import start_of
from codegen.driver.inputs import read_file, select
from codegen.driver.options import AUTOMATIC, Options, Outputs, Selection
from codegen.driver.pipeline import (
    Observer,
    compile_entries,
    compile_file,
    for_firmware,
    for_stream,
)
from codegen.frontend import Input, place_of
from codegen.ir.control import Patch, Program, walk
from codegen.support.files import STANDARD_STREAM, StrPath, has_content, write_files
from codegen.support.gc import gc_disabled
from codegen.txn.arguments import Arguments, bind_either

if TYPE_CHECKING:
    from codegen.jit.builder import CompiledBuilder


@gc_disabled()
def emit(
    file: Input,
    directory: StrPath,
    selection: Selection,
    options: Options,
    report: Report,
    wanted: Outputs,
    observer: Observer | None = None,
) -> list[Path]:
    from codegen.emit import make
    from codegen.emit.c import files, names

    module, name = read_file(file, report), wanted.name
    place = place_of(file)
    if name is not None and not names.is_usable_name(name):
        help = "use a C identifier that starts with a letter, and is not a header's name"
        raise error_at(Code.USAGE, place, f"{name!r} cannot be a name", help)
    if wanted.cpp and wanted.backend == "firmware":
        raise error_at(
            Code.USAGE, place, "the C++ header wraps a stream builder", "use --backend both"
        )
    runtime, texts = files.runtime_files(wanted.backend), dict[str, bytes]()
    taken: dict[str, Program] = {}
    one = selection._replace(single=name is not None)
    for program in compile_entries(module, select(module.entries, one), options, report, observer):
        report.activity = f"writing @{program.name}", None
        stem = name or names.default_name(program.design.name, program.name)
        first = taken.setdefault(stem.lower(), program)
        if first is not program:
            raise error_at(
                Code.NAME_CLASH,
                program.loc,
                f"this sequence and another would both be written to {stem}.c",
                "emit them one at a time, with --device, --sequence and --name",
                [(first.loc, "the other is here")],
            )
        builder = None if wanted.backend == "firmware" else for_stream(program)
        if wanted.cpp and not options.loader_is_stated:
            _require_any_loader_to_fit(program)
        firmware = None if wanted.backend == "txn" else for_firmware(program, report)
        texts |= files.sequence_files(stem, builder, firmware, options.loader, wanted.cpp)
        if program.probes:
            texts[f"{stem}.profile.json"] = files.plan_file(program.probes)

    outputs = {Path(directory, name): text for name, text in (runtime | texts).items()}
    own, shared = ([str(Path(directory, name)) for name in part] for part in (texts, runtime))
    source = os.fspath(file) if isinstance(file, str | os.PathLike) else STANDARD_STREAM
    inputs = [] if file == STANDARD_STREAM else list(dict.fromkeys(module.files))
    inputs += [] if options.profile in (None, AUTOMATIC) else [os.fspath(options.profile or "")]
    extras = [(wanted.depfile, make.depfile(own, inputs))] if wanted.depfile is not None else []
    if wanted.makefile is not None:
        again = make.Rerun(source, inputs, os.fspath(directory), selection, options, wanted)
        extras.append((wanted.makefile, make.fragment(own, shared, again)))
    for path, text in extras:
        if os.path.abspath(path) in map(os.path.abspath, outputs):
            raise error_at(Code.USAGE, start_of(os.fspath(path)), "it would replace another output")
        outputs[Path(path)] = text
    # Other sequences in the directory include the runtime, and need not be rebuilt for nothing.
    current = {path for path in map(Path, shared) if has_content(path, outputs[path])}
    write_files({path: text for path, text in outputs.items() if path not in current}, inputs)
    return list(outputs)


def _require_any_loader_to_fit(program: Program) -> None:
    """mlir-aie's C++ builder and its binary output assume different loaders."""
    patched = (s.host.buffer + 1 for s in walk(program.body) if isinstance(s, Patch))
    count = max(len(program.buffers), max(patched, default=0))
    if count > FIRMWARE_PATCHED_BUFFERS:
        message = f"with {count} buffers the stream depends on its loader, so --cpp needs --loader"
        help = (
            "--loader elf gives the words of mlir-aie's C++ builder; "
            "--loader xclbin is for a stream that is passed to an xclbin's kernel"
        )
        raise error_at(Code.USAGE, program.loc, message, help)


def mlir(file: Input, selection: Selection, report: Report, path: StrPath | None = None) -> str:
    module = read_file(file, report)
    entries, texts = select(module.entries, selection), []
    compile_entries(module, entries, Options(), report)  # What we would refuse is not printed.
    for image in module.images:
        if image.to_mlir is None:
            raise error_at(Code.USAGE, place_of(file), "this is MLIR already", "pass a .py file")
        if sequences := [entry.read() for entry in entries if entry.device == image.name]:
            texts.append(image.to_mlir(sequences))
    if path is not None:
        write_files({Path(path): "\n".join(texts).encode()}, module.files)
    return "\n".join(texts)


@gc_disabled()
def txn(
    file: Input, arguments: Arguments, selection: Selection, options: Options, report: Report
) -> bytes:
    from codegen.txn.build import build_stream

    (program,) = compile_file(file, selection._replace(single=True), options, report)
    report.activity = "building", None
    return build_stream(
        for_stream(program), bind_either(program, arguments), options.loader, report
    )


@gc_disabled()
def load(file: Input, selection: Selection, options: Options, report: Report) -> CompiledBuilder:
    from codegen.jit.builder import CompiledBuilder

    (program,) = compile_file(file, selection._replace(single=True), options, report)
    return CompiledBuilder(for_stream(program), options.loader)
