"""What a front end gives: the devices and sequences of a file."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, Protocol

from codegen.diag.diagnostics import Report
from codegen.diag.source import Loc, start_of
from codegen.support.files import StrPath, display_name

if TYPE_CHECKING:
    from codegen.devices import Device
    from codegen.ir.configuration import Configuration, Flow
    from codegen.ir.sequence import Sequence


class SequenceDecl(NamedTuple):
    """A sequence of the file. If it has errors, `read` reports them and raises."""

    device: str
    name: str
    loc: Loc
    read: Callable[[], Sequence]


class DeviceDecl(NamedTuple):
    """What one device of the file loads into the array."""

    name: str
    loc: Loc
    device: Callable[[], Device]
    read: Callable[[], Configuration]
    flows: Callable[[], list[Flow]]
    """These and the device can be read where the rest cannot."""
    to_mlir: Callable[[list[Sequence]], str] | None = None
    """Prints the device with these sequences, unless it is MLIR already."""


class Module(NamedTuple):
    entries: list[SequenceDecl]
    images: list[DeviceDecl]
    """In the order of their ids, which count from 1."""
    files: list[str]
    """All that it is read from."""


class PythonInput(Protocol):
    """A design or a sequence of `codegen.lang`."""

    _loc: Loc

    def _module(self, report: Report) -> Module: ...


Input = StrPath | PythonInput


def place_of(source: Input) -> Loc:
    return start_of(display_name(source)) if isinstance(source, str | PathLike) else source._loc
