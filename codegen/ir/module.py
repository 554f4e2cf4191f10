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
        id: int | None = None,
    ) -> None:
        self.name = name
        self.loc = loc
        self.contents = contents
        self.loaded = loaded
        self.id = id
        """A container gives the id by which streams load it."""

    @property
    def declarations(self) -> Declarations:
        return need(self.contents)


def pdi_name(id: int) -> str:
    """Names the device that a container's PDI gives."""
    return f"pdi_{id}"


NPUS = ("npu1", "npu2")
"""A container is for one of these, and often does not say which."""


class KernelDecl(NamedTuple):
    """A host can run this. Its name is `kernel:instance`."""

    name: str
    id: int | None
    device: str | None
    """An xclbin has this device loaded for it. In a full ELF, its stream loads what it needs."""


class Written(NamedTuple):
    """What a PDI writes beside registers. The keys are a tile's column and row."""

    program_bytes: dict[tuple[int, int], int]
    data_bytes: dict[tuple[int, int], int]
    columns: list[int]


class Container(NamedTuple):
    """What an xclbin, a PDI, a CDO or a full ELF says beside its devices."""

    format: str
    npu: str | None
    npu_from: str
    columns: int | None
    """It is the partition's width, which a bare PDI or CDO does not give."""
    start_columns: tuple[int, ...]
    kernels: list[KernelDecl]
    written: dict[str, Written]
    """The keys are the names of the devices."""


class Module(NamedTuple):
    entries: list[SequenceDecl]
    images: list[DeviceDecl]
    """They stand in the order of their ids, which count from 1 unless a container gives them."""
    files: list[str]
    """The module is read from these files."""
    is_mlir: bool = False
    container: Container | None = None


class PythonInput(Protocol):
    """A design or a sequence of `codegen.lang`."""

    _loc: Loc

    def _module(self, report: Report) -> Module: ...


Input = StrPath | PythonInput


def place_of(source: Input) -> Loc:
    return start_of(display_name(source)) if isinstance(source, str | PathLike) else source._loc
