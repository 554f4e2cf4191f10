"""`codegen emit`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from codegen.analysis.late_polls import warn_of_late_polls
from codegen.devices.txn import FIRMWARE_PATCHED_BUFFERS
from codegen.diag import Code, Loc, Report, error_at, start_of
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Backend, Options, Selection, as_flags, flags_of
from codegen.driver.pipeline import Observer, compile_entries, for_builder, for_firmware
from codegen.emit import make
from codegen.emit.c import files, names
from codegen.ir.control import Patch, Program, walk
from codegen.ir.module import Input, place_of
from codegen.ir.sequence import LoadPdi, Preempt
from codegen.passes.control.rotate import rotate
from codegen.support.files import STANDARD_STREAM, StrPath, has_content, write_files
from codegen.support.gc import gc_disabled


class EmitOptions(NamedTuple):
    """These choose the files that `emit` writes. Each field is named after its flag."""

    name: str | None
    backend: Backend
    cpp: bool
    elf: bool
    depfile: StrPath | None
    makefile: StrPath | None


@gc_disabled()
def emit(
    file: Input,
    directory: StrPath,
    selection: Selection,
    options: Options,
    report: Report,
    wanted: EmitOptions,
    observer: Observer | None = None,
) -> list[Path]:
    module = read_file(file, report)
    _check_usage(wanted, options, place_of(file))
    if wanted.elf:
        options = options._replace(loader="elf", loader_is_stated=True)
    entries = select(module.entries, selection._replace(single=wanted.name is not None))
    programs = compile_entries(module, entries, options, report, observer)
    extras = () if wanted.backend == "firmware" else files.host_headers(options.loader, wanted.elf)
    runtime = files.runtime_files(wanted.backend, extras)
    texts = _sequence_files(programs, options, wanted, extras, report)
    outputs = {Path(directory, name): text for name, text in (runtime | texts).items()}
    own, shared = ([str(Path(directory, name)) for name in part] for part in (texts, runtime))
    inputs = [] if file == STANDARD_STREAM else list(dict.fromkeys(module.files))
    inputs += options.files

    def add(path: StrPath, text: bytes) -> None:
        if os.path.abspath(path) in map(os.path.abspath, outputs):
            raise error_at(Code.USAGE, start_of(os.fspath(path)), "it would replace another output")
        outputs[Path(path)] = text

    if wanted.depfile is not None:
        add(wanted.depfile, make.depfile(own, inputs))
    if wanted.makefile is not None:
        path, folder = os.fspath(wanted.makefile), os.fspath(directory) or "."
        if not isinstance(file, str | os.PathLike) or file == STANDARD_STREAM:
            raise error_at(Code.USAGE, start_of(path), "make needs a file to read again")
        flags = as_flags(output=folder, device=selection.device, sequence=selection.sequence)
        flags += [*as_flags(**wanted._asdict()), *flags_of(options), "--", os.fspath(file)]
        add(path, make.fragment(path, folder, [*own, *shared], inputs, flags))
    # Other sequences in the directory include the runtime, and need not be rebuilt for nothing.
    current = {path for path in map(Path, shared) if has_content(path, outputs[path])}
    write_files({path: text for path, text in outputs.items() if path not in current}, inputs)
    report.add_savings()
    return list(outputs)


def _check_usage(wanted: EmitOptions, options: Options, place: Loc) -> None:
    if wanted.name is not None and not names.is_usable_name(wanted.name):
        help = "use a C identifier that starts with a letter, and is not a header's name"
        raise error_at(Code.USAGE, place, f"{wanted.name!r} cannot be a name", help)
    if wanted.cpp and wanted.backend == "firmware":
        message = "the C++ header wraps a stream builder"
        raise error_at(Code.USAGE, place, message, "use --backend both")
    if wanted.elf and wanted.backend == "firmware":
        raise error_at(Code.USAGE, place, "an ELF holds a stream", "use --backend both")
    if wanted.elf and options.loader_is_stated and options.loader != "elf":
        message = f"--elf packages a stream for --loader elf, not {options.loader}"
        raise error_at(Code.USAGE, place, message, "leave out --loader")


def _sequence_files(
    programs: list[Program],
    options: Options,
    wanted: EmitOptions,
    extras: tuple[str, ...],
    report: Report,
) -> dict[str, bytes]:
    texts: dict[str, bytes] = {}
    taken: dict[str, Program] = {}
    for program in programs:
        report.activity = f"writing @{program.name}", None
        stem = wanted.name or names.default_name(program.design.name, program.name)
        first = taken.setdefault(stem.lower(), program)
        if first is not program:
            message = f"this sequence and another would both be written to {stem}.c"
            help = "emit them one at a time, with --device, --sequence and --name"
            note = (first.loc, "the other is here")
            raise error_at(Code.NAME_CLASH, program.loc, message, help, [note])
        builder = (
            None if wanted.backend == "firmware" else rotate(for_builder(program, options.loader))
        )
        if builder:
            warn_of_late_polls(program, report)
        if wanted.cpp and not options.loader_is_stated:
            _require_any_loader_to_fit(program)
        if wanted.elf:
            _require_packaging_to_work(program)
        firmware = None if wanted.backend == "txn" else rotate(for_firmware(program, report))
        texts |= files.sequence_files(
            stem, builder, firmware, options.loader, wanted.cpp, extras=extras
        )
        if program.probes:
            texts[f"{stem}.profile.json"] = files.plan_file(program.probes)
    return texts


def _require_packaging_to_work(program: Program) -> None:
    device = program.design.device
    if not device.aperture:
        message = f"an instruction ELF is for an NPU, not for {device.name}"
        raise error_at(Code.USAGE, program.loc, message, "leave out --elf")
    for s in walk(program.body):
        if isinstance(s, LoadPdi | Preempt):
            message = "npu_write_elf() cannot package a stream that loads a PDI or can be preempted"
            help = "use --loader elf in place of --elf, and package the stream with aiebu"
            raise error_at(Code.UNSUPPORTED_OP, s.loc, message, help)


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
