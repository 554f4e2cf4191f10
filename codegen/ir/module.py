"""What a front end gives: the devices of a file, and its sequences, which are read on demand."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import NamedTuple, Protocol

from codegen.diag import Loc, Report, start_of
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import Deferred, need
from codegen.ir.sequence import Sequence
from codegen.support.files import StrPath, display_name


class SequenceDecl(NamedTuple):
    """A sequence of the file. If it has errors, `read` reports them and raises."""

    device: str
    name: str
    loc: Loc
    read: Callable[[], Sequence]


class LoadedText(NamedTuple):
    """The MLIR file that a Python design has loaded, into which its sequences are printed."""

    text: str
    end: int
    """The device's closing brace stands at this offset."""
    sequences: dict[str, range]
    """Each of the device's own sequences takes up these offsets."""
    has_other_devices: bool
    values: dict[str, str]
    """This gives the SSA value of each declaration that has one, by the declaration's name."""
    barriers: list[str]


class DeviceDecl:
    """One device of the file."""

    def __init__(
        self,
        name: str,
        loc: Loc,
        contents: Deferred[Declarations],
        loaded: LoadedText | None = None,
    ) -> None:
        self.name = name
        self.loc = loc
        self.contents = contents
        self.loaded = loaded

    @property
    def declarations(self) -> Declarations:
        return need(self.contents)


class Module(NamedTuple):
    entries: list[SequenceDecl]
    images: list[DeviceDecl]
    """They stand in the order of their ids, which count from 1."""
    files: list[str]
    """The module is read from these files."""
    is_mlir: bool = False


class PythonInput(Protocol):
    """A design or a sequence of `codegen.lang`."""

    _loc: Loc

    def _module(self, report: Report) -> Module: ...


Input = StrPath | PythonInput


def place_of(source: Input) -> Loc:
    return start_of(display_name(source)) if isinstance(source, str | PathLike) else source._loc
