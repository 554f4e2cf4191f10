"""A design on the model, with its stand-ins and kernels. `Model` and `codegen run` drive it."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report, counted, error_at
from codegen.diag.source import Loc, start_of
from codegen.driver.inputs import choose_image, read_file, select
from codegen.driver.options import Options, Order, Selection, Timing
from codegen.frontend import DeviceDecl, Input, Module
from codegen.ir.configuration import Configuration
from codegen.ir.control import Program
from codegen.ir.design import Channel, Design, HostBuffer
from codegen.sim.context import Pause, RunContext
from codegen.sim.dispatch import Dispatch, Host, Rules, host_for
from codegen.sim.handle import ModelHandle
from codegen.sim.kernels import Kernel, require_bound
from codegen.sim.loader import LoadedDesign
from codegen.sim.programs import Programs
from codegen.sim.result import Run
from codegen.sim.source_map import SourceMap
from codegen.sim.standins import StandIn
from codegen.txn.arguments import bind_arguments
from codegen.txn.ops import Opcode
from codegen.txn.origins import Origins
from codegen.txn.stream import Stream

if TYPE_CHECKING:
    from codegen.sim.profiling import Recorder

_CHANNEL = re.compile(r"(\d{1,3}),(\d{1,3}),(S2MM|MM2S)(\d)", re.IGNORECASE).fullmatch
_LOCK = re.compile(r"(\d{1,3}),(\d{1,3}),(\d{1,3})").fullmatch


def open_design(file: Input, selection: Selection, options: Options, report: Report) -> Simulator:
    module = read_file(file, report, needs_sequence=False)
    device = selection.device
    if selection.sequence and module.entries:
        device = select(module.entries, selection._replace(single=True))[0].device
    return Simulator(module, choose_image(module, device), options, report)


def open_for_stream(
    file: Input | None, stream: Stream, selection: Selection, options: Options, report: Report
) -> Simulator:
    """The design, or else an empty array of the stream's device."""
    if file is not None:
        return open_design(file, selection, options, report)
    empty = Configuration(Design("main", stream.header.device), start_of(stream.name))
    empty.is_partial = True
    image = DeviceDecl("main", empty.loc, lambda: stream.header.device, lambda: empty, list)
    return Simulator(Module([], [], []), image, options, report)


class Simulator:
    def __init__(self, module: Module, image: DeviceDecl, options: Options, report: Report) -> None:
        self.loc = image.loc
        self.report = report
        self.kernels: dict[str, Kernel] = {}
        self.last_run: Run | None = None
        self.order: Order = "ignored"
        """It takes effect when the design is next started."""
        self.skips_kernels = False
        """One that is not bound does nothing."""
        self.watched: set[int] = set()
        """The host buffers whose reads are held against writes."""
        self.on_heartbeat: Callable[[], None] = lambda: None
        self.pauses: dict[Diagnostic, Pause] = {}
        """For the diagnostics of the last run."""
        self.programs = Programs(module, image, options)
        self._module = module
        self._configurations: dict[DeviceDecl, Configuration] = {image: image.read()}
        self._standins: list[StandIn] = []
        self._is_started = self._is_running = self._has_failed = False
        self._first = image
        self._held: set[tuple[int, int, int]] = set()
        configuration = self._configurations[image]
        self.device = configuration.design.device
        report.activity = "compiling the model", None
        self.handle = ModelHandle(self.device, image.loc)
        self.loaded = LoadedDesign(self.handle, configuration)

    def misuse(self, message: str, help: str = "") -> CodegenError:
        return error_at(Code.USAGE, self.loc, message, help)

    # Parts, by the user's names.

    def channel(self, name: str, direction: Direction | None = None) -> Channel:
        named, key = self.loaded.configuration.channels, name.removeprefix("@")
        channel = named.get(key) or named.get(f"{key}_shim_alloc")
        if found := _CHANNEL("".join(name.split())):
            column, row, index = int(found[1]), int(found[2]), int(found[4])
            way, device = Direction[found[3].upper()], self.device
            if device.holds(column, row) and device.has_dma(column, row):
                tile = self.loaded.design.tile(column, row)
                channel = tile.channel(way, index) if index < tile.kind.channels else None
        if channel is None:
            choices = "".join(f"{other}, " for other in list(named)[:12])
            raise self.misuse(f"there is no channel {name!r}", f"use {choices}or such as 0,0,MM2S0")
        if direction not in (None, channel.direction):
            help = "a stand-in takes what MM2S channels send, and feeds S2MM channels"
            raise self.misuse(f"{self.loaded.title(channel)} runs the wrong way for this", help)
        return channel

    def hold(self, name: str) -> None:
        locks = self.loaded.locks
        places = [place for place, s in locks.items() if s.lock.name[1:] == name.lstrip("@%")]
        if found := _LOCK("".join(name.split())):
            column, row, id = map(int, found.groups())
            if self.device.holds(column, row) and id < self.device.kind(row).locks:
                places = [(column, row, id)]
        if len(places) != 1:
            raise self.misuse(f"{name!r} does not name one lock", "give its name, or COLUMN,ROW,ID")
        self._held.add(places[0])
        self.handle.hold(*places[0], True)

    def delay(self, channel: Channel, after_words: int) -> None:
        self.handle.delay(self.loaded.actor_of(channel), after_words)

    def slow(self, columns: Iterable[int], factor: int) -> None:
        for column in columns:
            if not 0 <= column < self.device.columns:
                raise self.misuse(f"{self.device.name} has no column {column}")
            self.handle.slow(column, factor)

    def end_faults(self) -> None:
        self.slow(range(self.device.columns), 1)
        while self._held:
            self.handle.hold(*self._held.pop(), False)
        for actor in range(self.handle.actor_count()):
            self.handle.stall(actor, (1 << 64) - 1)

    def kernel_names(self) -> set[str]:
        """Those that the cores of any device call."""
        images = self._module.images
        return {c.name for i in images for core in self._configuration(i).cores for c in core.calls}

    def attach(self, standin: StandIn) -> None:
        taken = [c.control for other in self._standins for c in (*other.inputs, *other.outputs)]
        for channel in (*standin.inputs, *standin.outputs):
            title = self.loaded.title(channel)
            if flow := self.loaded.flows.get(channel.control):
                note = (flow.loc, "the flow is here")
                raise error_at(Code.USAGE, self.loc, f"{title} has a flow already", notes=[note])
            if (
                channel.control in taken
                or self.handle.actor(self.loaded.actor_of(channel)).has_default
            ):
                help = "attach each channel once, before the first run"
                raise self.misuse(f"{title} has a stand-in already", help)
            taken.append(channel.control)
        standin.attach(self.loaded)
        self._standins.append(standin)

    # Dispatches.

    def program(self, sequence: str | None) -> Program:
        return self.programs.program(sequence, self.report)

    def run(
        self,
        sequence: str | None,
        args: Sequence[object],
        named: Mapping[str, object],
        timing: Timing,
    ) -> Run:
        """Integers among `args` are the scalars in order, and the rest are the buffers."""
        self.last_run = None
        if self._has_failed and not self._is_running:  # A stream, though, may be meant to recover.
            raise self.misuse("the last run has stopped halfway", "call reset() before the next")
        program = self.program(sequence)
        names = {buffer.name.removeprefix("%") for buffer in program.buffers}
        numbers = {key: value for key, value in named.items() if key not in names}
        in_order = [item for item in args if _is_integer(item)]
        if odd := [key for key, value in numbers.items() if not _is_integer(value)]:
            raise error_at(
                Code.USAGE, program.loc, f"{odd[0]!r} is not a buffer, nor given an integer"
            )
        scalars = bind_arguments(program, list(map(int, in_order)), numbers)  # type: ignore[arg-type]
        buffers = [item for item in args if not _is_integer(item)]
        given = {key: value for key, value in named.items() if key in names}
        hosts = _hosts(program.buffers, buffers, given, program.loc)
        recorder = None if self.order == "proven" else self.programs.recorder_for(program)
        if timing.backend == "txn" or not (timing.backend or program.needs_firmware):
            words = array("I", self.programs.builder(sequence, self.report)(*scalars))
            source_map = SourceMap(program.loc, Origins(program, scalars))
            return self._execute(f"@{program.name}", words, hosts, source_map, timing, recorder)
        firmware = self.programs.firmware(sequence, self.loaded.configuration, self.report)
        values = [*map(self.handle.lib.npu_model_host_address, range(len(hosts))), *scalars]
        control = partial(firmware.run, arguments=values, wait_limit=timing.wait_limit)
        count, source = program.group.controllers, firmware.source_map(self.handle, values)
        name = f"@{program.name} as firmware" + f" of {count} controllers" * (count > 1)
        return self.dispatch(name, control, hosts, source, timing, recorder=recorder)

    def stream_buffers(
        self, stream: Stream, sequence: str | None, least: int = 0
    ) -> list[HostBuffer]:
        """Those of the sequence if there is just one, and as many more as the stream patches."""
        has_one = sequence is not None or len(self.programs.entries) == 1
        buffers = list(self.programs.entry(sequence).read().buffers) if has_one else []
        buffers = (
            [buffer.loosened() for buffer in buffers]
            if self.programs.options.loose_types
            else buffers
        )
        patched = (op["buffer"] for op in stream.ops(self.report) if op.opcode == Opcode.DDR_PATCH)
        most = self.handle.lib.NPU_HOST_ARGUMENTS
        count = max(least, max((number + 1 for number in patched if number < most), default=0))
        return buffers + [HostBuffer(f"buffer {k}", k, None) for k in range(len(buffers), count)]

    def run_stream(
        self, stream: Stream, buffers: Sequence[HostBuffer], given: Sequence[object], timing: Timing
    ) -> Run:
        self.last_run = None
        self.require_fit(stream)
        source_map = SourceMap(start_of(stream.name))
        return self.run_words(array("I", stream.words), buffers, given, source_map, timing)

    def require_fit(self, stream: Stream) -> None:
        header, device, loc = stream.header, self.device, start_of(stream.name)
        if (header.generation, header.rows) != (device.generation, device.rows):
            message = f"the stream is for {header.device.name}, and the design for {device.name}"
            raise error_at(Code.BAD_STREAM, loc, message)

    def run_words(
        self,
        words: array[int],
        buffers: Sequence[HostBuffer],
        given: Sequence[object],
        source_map: SourceMap,
        timing: Timing,
    ) -> Run:
        hosts = _hosts(buffers, given, {}, source_map.loc)
        return self._execute(source_map.loc.source.name, words, hosts, source_map, timing)

    def _execute(
        self,
        name: str,
        words: array[int],
        hosts: list[Host],
        source_map: SourceMap,
        timing: Timing,
        recorder: Recorder | None = None,
    ) -> Run:
        pointer = self.handle.ffi.from_buffer("uint32_t[]", words)

        def control(context: RunContext) -> None:
            self.handle.execute(pointer, len(words), self.programs.options.loader == "elf")

        return self.dispatch(name, control, hosts, source_map, timing, words[2], recorder)

    def dispatch(
        self,
        name: str,
        control: Callable[[RunContext], None],
        hosts: list[Host],
        source_map: SourceMap,
        timing: Timing,
        ops: int = 0,
        recorder: Recorder | None = None,
    ) -> Run:
        """`control` is the controller's part, and `ops` its length if that is known."""
        handle = self.handle
        if self._is_running:
            raise self.misuse("the model is running already", "give each thread a model of its own")
        if not self.skips_kernels:
            require_bound(self.loaded, self.kernels)
        if len(hosts) > handle.lib.NPU_HOST_ARGUMENTS:
            message = f"the model takes at most {handle.lib.NPU_HOST_ARGUMENTS} host buffers"
            raise error_at(Code.TOO_LARGE, source_map.loc, message)
        if not self._is_started:
            handle.follow_order(getattr(handle.lib, f"NPU_ORDER_{self.order.upper()}"))
            for number in range(handle.lib.NPU_HOST_BUFFERS) if self.order != "ignored" else ():
                handle.watch(number, self.order == "races" or number in self.watched)
            self.loaded.start()
            self._is_started = True
        context = RunContext(self.loaded, self._standins, source_map)
        context.recorder = recorder
        context.is_check, self.pauses = self.order == "proven", context.pauses
        is_partial = self.loaded.configuration.is_partial and self.order != "ignored"
        rules = Rules(self.skips_kernels, is_partial, self.on_heartbeat)
        dispatch = Dispatch(
            context, hosts, self.kernels, self._load_image, timing, rules, self.report
        )
        seed = f", seed {timing.seed}" if timing.schedule == "random" or timing.seed else ""
        title = f"{name} on {self.device.name}, {timing.schedule} schedule{seed}"
        self._is_running = self._has_failed = True
        try:
            run = dispatch.carry_out(title, ops, control)
            self._has_failed = False
            return run
        finally:
            self._is_running, self.last_run = False, dispatch.run

    def _configuration(self, image: DeviceDecl) -> Configuration:
        if image not in self._configurations:
            self._configurations[image] = image.read()
        return self._configurations[image]

    def _load_image(self, id: int, loc: Loc) -> LoadedDesign:
        images = self._module.images or [self._first] * id  # A bare stream's are all unknown.
        if not 1 <= id <= len(images):
            help = "images are the devices of the design's file, counted from 1"
            raise error_at(Code.NOT_MODELLED, loc, f"the model has no image {id} to load", help)
        configuration = self._configuration(images[id - 1])
        if configuration.design.device.rows != self.device.rows:
            raise error_at(Code.BAD_CALL, loc, f"image {id} is not for {self.device.name}")
        self._replace(configuration)
        self.loaded.start()
        return self.loaded

    def reset(self) -> None:
        if self._is_running:
            raise self.misuse("the model cannot be reset while it runs")
        self._replace(self._configurations[self._first], rewinds=True)
        self._is_started = self._has_failed = False

    def _replace(self, configuration: Configuration, rewinds: bool = False) -> None:
        for standin in self._standins:
            standin.detach()
            if rewinds:
                standin.rewind()
        self.loaded = LoadedDesign(self.handle, configuration, keeps_memory=not rewinds)
        for standin in self._standins:
            if not any(c.control in self.loaded.flows for c in (*standin.inputs, *standin.outputs)):
                standin.attach(self.loaded)
        for place in self._held:
            self.handle.hold(*place, True)


def _is_integer(item: object) -> bool:
    return isinstance(item, Integral | np.bool_)


def _hosts(
    buffers: Sequence[HostBuffer], in_order: Sequence[object], named: Mapping[str, object], loc: Loc
) -> list[Host]:
    if len(in_order) > len(buffers):
        raise error_at(
            Code.USAGE,
            loc,
            f"too many arrays: there are {len(in_order)}, for {counted(len(buffers), 'buffer')}",
        )
    given = dict(enumerate(in_order))
    for position, buffer in enumerate(buffers):
        name = buffer.name.removeprefix("%")
        if name in named and given.setdefault(position, named[name]) is not named[name]:
            raise error_at(Code.USAGE, loc, f"{buffer.name} is given twice")
    return [host_for(buffer, given.get(k), loc) for k, buffer in enumerate(buffers)]
