"""`codegen profile ct` and `codegen profile report`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from codegen.commands import Output
from codegen.diag import Code, Report, error_at
from codegen.driver.inputs import choose_image, read_file
from codegen.ir.module import Input, place_of
from codegen.passes.design.configure import flows_of
from codegen.profile.ct.writer import checked_target, scripts
from codegen.profile.plan.settings import read_settings
from codegen.profile.report.profile import Profile
from codegen.profile.report.reading import read_files
from codegen.support.files import StrPath


def profile_ct(
    ini: StrPath | None,
    blob: StrPath | None,
    target: str,
    partitions: Sequence[tuple[int, StrPath]],
    design: Input | None,
    device: str | None,
    report: Report,
) -> list[Output | None]:
    """Gives each partition its script, or None if it is not instrumented.

    A partition is its number of columns and the folder of its assembly. They come in the order
    in which a process opens them.
    """
    if ini is None and blob is None:
        message = "no settings are given"
        raise error_at(Code.USAGE, place_of("<settings>"), message, "pass --ini or --blob")
    hardware = checked_target(target, [columns for columns, _ in partitions], report)
    settings, flows = read_settings(ini, report, blob), None
    inputs = [path for path in (ini, blob) if path is not None]
    if design is not None:
        module = read_file(design, report, needs_sequence=False)
        image = choose_image(module, device)
        if (theirs := image.declarations.design.device).is_ve2 != hardware.is_ve2:
            message = f"this design is for {theirs.name}, and the target is {hardware.name}"
            raise error_at(Code.USAGE, image.loc, message)
        flows = partial(flows_of, image.declarations)
        inputs += module.files
    texts = scripts(settings, hardware, partitions, flows, report)
    inputs += (path for _, folder in partitions for path in Path(folder).rglob("*.asm"))
    return [Output(text.encode(), inputs) if text else None for text in texts]


def profile_report(files: Sequence[StrPath], plan: StrPath | None, report: Report) -> Profile:
    return Profile(read_files(files, plan, report), place_of(files[0]), report)
