"""`codegen profile ct` and `codegen profile report`."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from codegen.cli.output import print_lines
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report, error_at
from codegen.diag.source import start_of
from codegen.support.files import STANDARD_STREAM, display_name, write_files
from codegen.support.plots import picture_format


def run(arguments: Namespace, report: Report) -> None:
    (_ct if arguments.action == "ct" else _report)(arguments, report)


def _write(outputs: list[tuple[str, bytes]], inputs: list[str | None]) -> None:
    files = {Path(path): content for path, content in outputs if path != STANDARD_STREAM}
    if len({os.path.realpath(path) for path, _ in outputs}) < len(outputs):
        raise error_at(Code.USAGE, start_of(outputs[0][0]), "two outputs would go to the same file")
    write_files(files, list(filter(None, inputs)))
    print_lines(text.decode().rstrip("\n") for path, text in outputs if path == STANDARD_STREAM)


def _ct(arguments: Namespace, report: Report) -> None:
    from codegen.profile.ct.writer import Request, scripts

    place = start_of(arguments.output[0])
    if not len(arguments.columns) == len(arguments.asm) == len(arguments.output):
        raise error_at(Code.USAGE, place, "each partition needs its --columns, --asm and -o")
    partitions = list(zip(arguments.columns, arguments.asm, strict=True))
    sources = arguments.file, arguments.blob
    request = Request(*sources, arguments.target, partitions, arguments.design, arguments.device)
    texts = zip(arguments.output, scripts(request, report), strict=True)
    assembly = [str(path) for folder in arguments.asm for path in Path(folder).rglob("*.asm")]
    inputs = [*sources, arguments.design, *assembly]
    _write([(path, text.encode()) for path, text in texts if text], inputs)


def _report(arguments: Namespace, report: Report) -> None:
    from codegen.profile.report.profile import Profile, heat_map_content
    from codegen.profile.report.reading import read_files

    arguments.file, picture = arguments.files[0], arguments.heat_map
    if picture:
        picture_format(picture, "a heat map")
    recording = read_files(arguments.files, arguments.plan, report)
    profile = Profile(recording, start_of(display_name(arguments.file)), report)
    forms = {"table": lambda: f"{profile}\n", "csv": profile.to_csv, "json": profile.to_json}
    outputs = [(arguments.output, forms[arguments.format]().encode())]
    outputs += [(picture, heat_map_content(profile, picture))] if picture else []
    _write(outputs, [*arguments.files, arguments.plan])
