"""Gives the user's file to the reader that it needs, and picks sequences and devices from it."""

from __future__ import annotations

import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from codegen.diag import Code, Report, error_at, start_of
from codegen.driver.options import Selection
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import undecidable
from codegen.ir.module import NPUS, DeviceDecl, Input, KernelDecl, Module, SequenceDecl, place_of
from codegen.passes.design import run_design_passes
from codegen.support import limits
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import CONTAINERS, Kind, kind_of

if TYPE_CHECKING:
    from codegen.txn.stream import Stream

_MAIN = "main"
"""Where one device is needed and none is named, this is taken, as in aiecc."""


def read_file(
    file: Input,
    report: Report,
    needs_sequence: bool = True,
    device: str | None = None,
    stream: Stream | None = None,
) -> Module:
    """Reads the file's declarations, and runs the design passes that its sequences rely on.

    The user's `--device`, or the stream that is to run, may say which NPU a container is for.
    """
    report.activity = "reading", None
    module = _read(file, report, needs_sequence, device, stream)
    with exclusive_use(module):
        for image in module.images:
            if isinstance(image.contents, Declarations):
                run_design_passes(image.contents)
    return module


def require_npu(module: Module) -> None:
    """A container can be shown without knowing its NPU, but nothing can be built or run for it."""
    if module.container and not module.container.npu:
        message = f"this {module.container.format} does not say which NPU it is for"
        help = "pass --device npu1 (Phoenix, Hawk Point) or --device npu2 (Strix and later)"
        raise error_at(Code.USAGE, module.images[0].loc, message, help)


def exclusive_use(module: Module) -> AbstractContextManager[object]:
    """Threads may share a Python design, and must not see the guesses of each other's models."""
    if module.is_mlir or module.container:
        return nullcontext()
    from codegen.frontend.python.process import exclusive

    return exclusive


def _read(
    file: Input, report: Report, needs_sequence: bool, device: str | None, stream: Stream | None
) -> Module:
    if not isinstance(file, str | os.PathLike):
        if not hasattr(file, "_module"):
            raise TypeError(f"a path, a Design or a sequence is needed, not {type(file).__name__}")
        return file._module(report)
    name, data = display_name(file), read_bytes(file)
    if (kind := kind_of(data)) in CONTAINERS:
        if needs_sequence:
            message = f"this is {kind.value}, which has no runtime sequence to compile"
            help = "pass the design's .mlir file; or give run and check a stream, with --stream"
            raise undecidable(Code.NO_SEQUENCE, start_of(name), message, help)
        from codegen.frontend.xclbin.module import read_container

        generation = stream.header.device.generation if stream else None
        return read_container(name, data, device if device in NPUS else None, generation)
    if os.fspath(file).lower().endswith(".py"):
        from codegen.frontend.python.module import read_module
    else:
        from codegen.frontend.mlir.module import read_module
    return read_module(name, data, report, needs_sequence)


def design_and_stream(
    file: Input, stream: bytes | StrPath | None, selection: Selection
) -> tuple[Input | None, Stream | None]:
    """The file is a design, unless it is a stream and no other is given.

    A full ELF is both, unless its stream loads no PDI and so relies on whatever has run before.
    """
    from codegen.support.elf import Elf
    from codegen.txn.reader import read_stream, stream_if_any

    kernel = None if _is_for_container(selection.device) else selection.device
    if stream is not None:
        return file, read_stream(stream, kernel, selection.sequence)
    if not isinstance(file, str | os.PathLike):
        return file, None
    data = read_bytes(file)
    if (kind := kind_of(data)) is Kind.ELF and Elf(display_name(file), data).is_full:
        own = read_stream(file, kernel, selection.sequence)
        has_design = _is_for_container(selection.device) and selection.device not in NPUS
        return file if has_design or _first_pdi(own) is not None else None, own
    if kind in CONTAINERS and kind is not Kind.ELF:
        message = f"this is {kind.value}, which configures the array but holds no stream"
        help = "give the stream that the host dispatches with it: --stream insts.bin"
        raise undecidable(Code.NO_SEQUENCE, start_of(display_name(file)), message, help)
    found = stream_if_any(file)
    return None if found else file, found


def stream_selections(file: Input, selection: Selection) -> list[Selection]:
    """Gives one for each stream of a full ELF that matches, and otherwise just the one given."""
    from codegen.support.elf import Elf

    data = read_bytes(file) if isinstance(file, str | os.PathLike) else b""
    if kind_of(data) is not Kind.ELF or _is_for_container(selection.device):
        return [selection]
    found = [
        Selection(instance.kernel, instance.name)
        for instance in Elf(place_of(file).source.name, data).instances
        if instance.kernel
        and selection.device in (None, instance.kernel)
        and selection.sequence in (None, instance.name)
    ]
    if len(found) > limits.CHECKED_STREAMS:
        message = f"{len(found):,} streams match, and one check takes {limits.CHECKED_STREAMS}"
        help = "choose among them with --device KERNEL or --sequence INSTANCE"
        raise error_at(Code.TOO_LARGE, place_of(file), message, help)
    return found if len(found) > 1 else [selection]


def _first_pdi(stream: Stream) -> int | None:
    from codegen.txn.ops import Opcode

    return next((op["id"] for op in stream.ops(Report()) if op.opcode == Opcode.LOADPDI), None)


def _is_for_container(device: str | None) -> bool:
    """Beside a container, `--device` may name its NPU or one of its PDIs."""
    return device in NPUS or re.fullmatch(r"@?pdi_\d+", device or "") is not None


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


def _choose_kernel(module: Module, name: str | None) -> KernelDecl:
    """A container's kernel is named as `kernel:instance`, or by either part."""
    kernels = module.container.kernels if module.container else []
    chosen = [k for k in kernels if k.name == name]
    chosen = chosen or [k for k in kernels if name in (None, *k.name.split(":"))]
    if len(chosen) == 1:
        return chosen[0]
    problem = f"one kernel is needed, and {len(chosen)} match" if chosen else "no kernel matches"
    choices = "; ".join(f"--sequence {kernel.name}" for kernel in (chosen or kernels)[:10])
    help = f"choose one: {choices}" if choices else "the file names no kernels"
    raise error_at(Code.USAGE, module.images[0].loc, problem, help)


def choose_pdi(module: Module, selection: Selection, stream: Stream | None) -> DeviceDecl:
    """Takes the PDI that is named, or else that of the kernel, or the first that a stream loads."""
    assert module.container
    device = None if selection.device in NPUS else selection.device
    if module.container.format == "full ELF":
        if device is None or not _is_for_container(device):
            id = _first_pdi(stream) if stream else None
            device = next((image.name for image in module.images if image.id == id), None)
    elif device is None and (selection.sequence or len(module.images) > 1):
        kernel = _choose_kernel(module, selection.sequence)
        if (device := kernel.device) is None:
            message = f"no PDI of the file is for the kernel {kernel.name}"
            raise error_at(Code.BAD_CONTAINER, module.images[0].loc, message)
    return choose_image(module, device)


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
