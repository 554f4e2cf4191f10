"""`Design` and `Sequence`, as the user makes them."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, overload

from codegen.devices import DEVICES, txn
from codegen.diag import Code, Report, error_at
from codegen.frontend.controller_groups import group_of
from codegen.frontend.python import fifos, workers
from codegen.frontend.python.builder import current, error, here, wrong_type
from codegen.frontend.python.controllers import Barrier
from codegen.frontend.python.declarations import DesignBuilder, load_design
from codegen.frontend.python.descriptors import Lock
from codegen.frontend.python.entry import read_sequence
from codegen.frontend.python.fifo_arguments import FifoOptions, Place, Shape
from codegen.frontend.python.frames import SequenceFunction
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import constant
from codegen.frontend.python.views import View
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir.declarations import Declarations
from codegen.ir.module import DeviceDecl, Module, SequenceDecl
from codegen.support.files import StrPath

_Parameters = ParamSpec("_Parameters")
_Function = TypeVar("_Function", bound=Callable[..., None])

made: ContextVar[list[Design] | None] = ContextVar("designs", default=None)
"""The file that is being executed has made these designs."""


class Design:
    """One configuration of a device, such as `Design("npu2")`, with its runtime sequences."""

    def __init__(self, device: str, name: str = "main") -> None:
        if not isinstance(device, str) or device not in DEVICES:
            help = "use npu1, npu2, a variant such as npu2_4col, xcve2302, xcve2802 or xcve3858"
            raise error(Code.UNSUPPORTED_DEVICE, f"{device!r} is not a known device", help)
        if not isinstance(name, str):
            raise wrong_type("a design's name", "a string", name)
        declarations = Declarations(parts.Design(name, DEVICES[device]), here())
        self._begin(DesignBuilder(DeviceDecl(name, here(), declarations), []))

    @classmethod
    def load(cls, path: StrPath, device: str | None = None) -> Design:
        """Loads a device of an MLIR file, such as aiecc's `input_with_addresses.mlir`, without its
        sequences; or the configuration of an xclbin, whose NPU `device` may have to name.

        A relative path that leads nowhere is tried beside the calling file."""
        design = cls.__new__(cls)
        design._begin(load_design(path, device))
        return design

    def _begin(self, builder: DesignBuilder) -> None:
        self._builder = builder
        self._loc = here()
        self._sequences: dict[str, Sequence[...]] = {}
        if (designs := made.get()) is not None:
            designs.append(self)

    def __repr__(self) -> str:
        design = self._builder.design
        return f"<design {design.name} for {design.device.name}>"

    @overload
    def sequence(self, function: Callable[_Parameters, None]) -> Sequence[_Parameters]: ...

    @overload
    def sequence(
        self, *, controllers: int, columns_per_controller: int | None = None
    ) -> Callable[[Callable[_Parameters, None]], Sequence[_Parameters]]: ...

    def sequence(
        self,
        function: Callable[..., None] | None = None,
        *,
        controllers: int = 1,
        columns_per_controller: int | None = None,
    ) -> Any:
        """This decorator replaces an earlier sequence of the same name, as `def` does."""
        device, columns = self._builder.design.device, columns_per_controller
        count = constant(controllers, "controllers", 1, device.columns, Code.BAD_TILE)
        if columns is not None:
            columns = constant(columns, "columns_per_controller", 1, device.columns, Code.BAD_TILE)
        group = group_of(device, here(), count, columns)

        def decorate(function: Callable[..., None]) -> Sequence[...]:
            sequence = Sequence(self, function, group)
            self._sequences[function.__name__] = sequence
            return sequence

        return decorate if function is None else decorate(function)

    # Parts.

    def tile(self, column: int, row: int) -> Tile:
        design = self._builder.design
        at = (
            constant(column, "the column", 0, design.device.columns - 1, Code.BAD_TILE),
            constant(row, "the row", 0, design.device.rows - 1, Code.BAD_TILE),
        )
        return Tile(self._builder, design.tile(*at))

    def shim(self, column: int) -> Tile:
        return self.tile(column, 0)

    def memtile(self, column: int, row: int = 1) -> Tile:
        rows = self._builder.design.device.memtile_rows
        return self.tile(column, constant(row, "a memtile's row", 1, rows, Code.BAD_TILE))

    def channel(self, name: str) -> Channel:
        """Finds a named channel. Fifos name theirs, and so do a loaded design's allocations."""
        return self._builder.channel(name)

    def buffer(self, name: str) -> View:
        return self._builder.buffer(name)

    def lock(self, name: str) -> Lock:
        return self._builder.lock(name)

    def barrier(self, name: str) -> Barrier:
        """All controllers of a sequence meet at a barrier. Equal names give the same one."""
        return Barrier(name)

    def connect(self, source: Channel, to: Channel, *, packet: int | None = None) -> None:
        """Declares a flow, for the model. In a design with flows, no other data move."""
        if isinstance(source, fifos.FifoEnd) or isinstance(to, fifos.FifoEnd):
            raise error(Code.BAD_CHANNEL, "a fifo has its flow already")
        self._builder.connect(source, to, packet)

    # Dataflow.

    def fifo(
        self,
        name: str,
        element: object,
        shape: Shape,
        producer: Place,
        consumers: Place | abc.Sequence[Place],
        **options: Unpack[FifoOptions],
    ) -> fifos.Fifo:
        """Declares a queue of objects of this element type and shape. Each consumer gets all."""
        return fifos.declare(self._builder, name, element, shape, producer, consumers, options)

    def link(
        self,
        inputs: fifos.Fifo | abc.Sequence[fifos.Fifo],
        outputs: fifos.Fifo | abc.Sequence[fifos.Fifo],
        *,
        offsets: abc.Sequence[int] | None = None,
    ) -> None:
        """The tile where the inputs end passes their objects on, whole, split or joined."""
        fifos.link(self._builder, inputs, outputs, offsets)

    def worker(self, tile: Tile, *args: object) -> Callable[[_Function], _Function]:
        """This decorator makes a function the program of a tile's core. It is given `args`."""
        if not isinstance(tile, Tile):
            raise wrong_type("a worker's place", "a tile", tile, "write @design.worker(tile)")

        def decorate(function: _Function) -> _Function:
            workers.declare_worker(self._builder, tile._tile, args, function)
            return function

        return decorate

    def kernel(
        self, function: Callable[..., object] | str, file: StrPath | None = None
    ) -> workers.Kernel:
        """Declares what workers can call: a NumPy function, or the function of a name in C."""
        return workers.declare_kernel(self._builder, function, file)

    # What only the firmware of an NPU does.

    def load_pdi(self, id: int) -> None:
        current().add(ir.LoadPdi(constant(id, "the id", 0, 0xFFFF), 0, 0, current().place))

    def preempt(self, level: int) -> None:
        checked = constant(level, "the level", 0, txn.MAX_PREEMPT_LEVEL)
        current().add(ir.Preempt(checked, current().place))

    def create_scratchpad(self, words: int) -> None:
        size = 4 * constant(words, "the count of words", 1, txn.SCRATCHPAD_WORDS)
        current().add(ir.CreateScratchpad(size, current().place))

    def _module(self, report: Report) -> Module:
        module = module_of([self])
        if not module.entries:
            help = "put @design.sequence on a function"
            raise error_at(Code.NO_SEQUENCE, self._loc, "the design has no sequence", help)
        return module


def layer_boundary() -> None:
    """A layer has ended here. With `profile`, the counters are sampled; without, it is nothing."""
    current().add(ir.Boundary(current().place))


class Sequence(SequenceFunction, Generic[_Parameters]):
    """A runtime sequence. Pass it wherever the functions of `codegen` take a file."""

    def __init__(
        self, design: Design, function: Callable[_Parameters, None], group: parts.ControllerGroup
    ) -> None:
        super().__init__(function)
        self._design = design
        self._group = group
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<sequence {self._function.__name__}>"

    def __call__(self, *args: _Parameters.args, **named: _Parameters.kwargs) -> None:
        """Inside another sequence, it is inlined as a helper is."""
        help = "pass it to codegen.Model, codegen.build_txn or codegen.emit_c"
        raise error(Code.UNSUPPORTED_OP, "a sequence is compiled, and not called", help)

    def _module(self, report: Report) -> Module:
        return module_of([self._design], [self])


def module_of(
    designs: list[Design],
    chosen: list[Sequence[...]] | None = None,
    is_file: bool = False,
) -> Module:
    module = Module([], [], [])
    for design in designs:
        builder, name = design._builder, design._builder.design.name
        module.images.append(builder.device)
        module.files.extend(builder.files)
        for sequence in chosen or design._sequences.values():
            module.files.append(sequence._file.source.name)
            read = partial(read_sequence, sequence, sequence._group, builder, is_file)
            module.entries.append(
                SequenceDecl(name, sequence._function.__name__, sequence._loc, read)
            )
    return module
