"""Gives the user's file to the reader that it needs, and picks sequences and devices from it."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from codegen.diag import Code, Report, error_at, start_of
from codegen.driver.options import Selection
from codegen.ir.declarations import Declarations
from codegen.ir.module import DeviceDecl, Input, Module, SequenceDecl
from codegen.passes.design import run_design_passes
from codegen.support.files import StrPath, display_name, read_bytes

if TYPE_CHECKING:
    from codegen.txn.stream import Stream

_MAIN = "main"
"""Where one device is needed and none is named, this is taken, as in aiecc."""


def read_file(file: Input, report: Report, needs_sequence: bool = True) -> Module:
    """Reads the file's declarations, and runs the design passes that its sequences rely on."""
    report.activity = "reading", None
    module = _read(file, report, needs_sequence)
    with exclusive_use(module):
        for image in module.images:
            if isinstance(image.contents, Declarations):
                run_design_passes(image.contents)
    return module


def exclusive_use(module: Module) -> AbstractContextManager[object]:
    """Threads may share a Python design, and must not see the guesses of each other's models."""
    if module.is_mlir:
        return nullcontext()
    from codegen.frontend.python.process import exclusive

    return exclusive


def _read(file: Input, report: Report, needs_sequence: bool) -> Module:
    if not isinstance(file, str | os.PathLike):
        if not hasattr(file, "_module"):
            raise TypeError(f"a path, a Design or a sequence is needed, not {type(file).__name__}")
        return file._module(report)
    if os.fspath(file).lower().endswith(".py"):
        from codegen.frontend.python.module import read_module
    else:
        from codegen.frontend.mlir.module import read_module
    return read_module(display_name(file), read_bytes(file), report, needs_sequence)


def design_and_stream(
    file: Input, stream: bytes | StrPath | None
) -> tuple[Input | None, Stream | None]:
    """The file is a design, unless it is a stream and no other is given."""
    from codegen.txn.reader import read_stream, stream_if_any

    if stream is not None:
        return file, read_stream(stream)
    found = stream_if_any(file) if isinstance(file, str | os.PathLike) else None
    return None if found else file, found


def select(entries: list[SequenceDecl], selection: Selection) -> list[SequenceDecl]:
    device, sequence = (
        name and name.removeprefix("@") for name in (selection.device, selection.sequence)
    )
    chosen = [e for e in entries if device in (None, e.device) and sequence in (None, e.name)]
    if selection.single and device is None:
        chosen = [entry for entry in chosen if entry.device == _MAIN] or chosen
    if chosen and (len(chosen) == 1 or not selection.single):
        return chosen
    problem = (
        f"one sequence is needed, and {len(chosen)} match" if chosen else "no sequence matches"
    )
    choices = [f"--device {e.device} --sequence {e.name}" for e in (chosen or entries)[:10]]
    place = start_of(entries[0].loc.source.name)
    raise error_at(Code.USAGE, place, problem, "choose one: " + "; ".join(choices))


def choose_image(module: Module, device: str | None) -> DeviceDecl:
    """Without a name, takes the device that has sequences, or `main` among several of those."""
    images = [
        image for image in module.images if not device or device.removeprefix("@") == image.name
    ]
    owners = {entry.device for entry in module.entries}
    images = [image for image in images if image.name in owners] or images
    images = [image for image in images if image.name == _MAIN] or images
    if len(images) == 1:
        return images[0]
    problem = f"one device is needed, and {len(images)} match" if images else "no device matches"
    choices = "; ".join(f"--device {image.name}" for image in (images or module.images)[:10])
    raise error_at(Code.USAGE, module.images[0].loc, problem, f"choose one: {choices}")
