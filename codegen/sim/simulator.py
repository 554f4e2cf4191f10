"""A design on the model, with the stand-ins, kernels and faults that last from run to run."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from codegen.diag import Code, CodegenError, Loc, Report, error_at, start_of
from codegen.driver.guesses import Guesses
from codegen.driver.inputs import choose_image, choose_pdi, read_file, require_npu, select
from codegen.driver.options import Options, Selection
from codegen.ir.configuration import Configuration, Core
from codegen.ir.declarations import Declarations
from codegen.ir.design import Design, HostBuffer
from codegen.ir.module import DeviceDecl, Input, Module
from codegen.sim.config import RunConfig
from codegen.sim.context import RunContext
from codegen.sim.core_programs import CorePrograms, Detail
from codegen.sim.dispatch import Dispatch, Job
from codegen.sim.handle import ModelHandle
from codegen.sim.hosts import Host, bind_buffers, bind_call
from codegen.sim.kernels import Kernel, require_bound
from codegen.sim.loader import LoadedDesign
from codegen.sim.made_up import MadeUpData
from codegen.sim.programs import Programs
from codegen.sim.result import Run
from codegen.sim.source_map import SourceMap
from codegen.sim.standins import StandIn
from codegen.support.words import words_of
from codegen.txn.origins import Origins
from codegen.txn.patches import patches
from codegen.txn.rewrite import executable_words
from codegen.txn.stream import Stream

_NEVER = (1 << 64) - 1
"""A stall after this many words is no stall."""


class SequenceCall(NamedTuple):
    """Runs the emitted C. The integers among the arguments are scalars, and the rest buffers."""

    sequence: str | None
    args: Sequence[object]
    named: Mapping[str, object] = {}


class StreamCall(NamedTuple):
    """Executes a finished stream."""

    stream: Stream
    buffers: Sequence[HostBuffer]
    given: Sequence[object] = ()
    is_foreign: bool = False
    """It was not built from this model's sequences, and so knows none of the model's guesses."""


Workload = SequenceCall | StreamCall


class Snapshot(NamedTuple):
    """All that a dispatch may change, but for its host buffers."""

    model: Any
    fields: dict[str, Any]
    standins: list[dict[str, Any]]
    memories: list[tuple[Any, bytes]]
    """These are the buffers that lie in no tile, each with its content."""


_SAVED_FIELDS = "loaded", "loaded_image", "has_failed", "moves_data", "core_detail", "_is_started"


def open_design(
    file: Input,
    selection: Selection,
    options: Options,
    report: Report,
    stream: Stream | None = None,
) -> Simulator:
    module = read_file(file, report, False, selection.device, stream)
    if module.container:
        require_npu(module)
        return Simulator(module, choose_pdi(module, selection, stream), options, report)
    device = selection.device
    if selection.sequence and module.entries:
        device = select(module.entries, selection._replace(single=True))[0].device
    return Simulator(module, choose_image(module, device), options, report)


def open_empty(stream: Stream, options: Options, report: Report) -> Simulator:
    """Opens an empty array of the stream's device."""
    empty = Declarations(Design("main", stream.header.device), start_of(stream.name))
    empty.is_partial = True
    return Simulator(Module([], [], []), DeviceDecl("main", empty.loc, empty), options, report)


class Simulator:
    def __init__(self, module: Module, image: DeviceDecl, options: Options, report: Report) -> None:
        self.loc = image.loc
        self.guesses = Guesses(module._replace(images=module.images or [image]), report)
        self.kernels: dict[str, Kernel] = {}
        self.core_programs = CorePrograms(self.kernels)
        self.core_detail: Detail = "all"
        """It counts from the next load on."""
        self.has_delays = False
        """The user has delayed a channel, which is a way to look for races."""
        self.last_run: Run | None = None
        self._last_context: RunContext | None = None
        self.moves_data = True
        """Without data, channels only count words. Set it only before a design's first dispatch."""
        self.substitutes: dict[Configuration, Configuration] = {}
        """Each value is loaded in place of its key, to try the design with other depths."""
        self.made_up = MadeUpData()
        self._images = module.images
        self._read = self.guesses.configuration
        self.image = self.loaded_image = image
        self._runs_own_sequence = False
        self._standins: list[StandIn] = []
        self._held_locks: set[tuple[int, int, int]] = set()
        self._is_started = self._is_running = self.has_failed = False
        self.device = self._read(image).design.device
        report.activity = "compiling the model", None
        self.handle = ModelHandle(self.device, image.loc)
        host_address = self.handle.lib.npu_model_host_address
        self.programs = Programs(module, image, options, self.guesses, host_address)
        cores = self.core_programs.of(self._read(image), "all")
        self.loaded = LoadedDesign(self.handle, self._read(image), cores)

    def misuse(self, message: str, help: str = "") -> CodegenError:
        return error_at(Code.USAGE, self.loc, message, help)

    @property
    def _is_without_source(self) -> bool:
        """Then `--sequence` can only name a container's kernel."""
        return self.image.id is not None or not self._images

    @property
    def has_dispatched(self) -> bool:
        return self._last_context is not None

    @property
    def last_context(self) -> RunContext:
        assert self._last_context, "no dispatch has begun"
        return self._last_context

    @cached_property
    def has_cores(self) -> bool:
        return any(self._read(image).cores for image in self._images)

    @cached_property
    def _has_own_kernels(self) -> bool:
        cores = (core for image in self._images for core in self._read(image).cores)
        return any(call.source is not None for core in cores for call in core.calls)

    def opaque_cores(self) -> Iterator[tuple[Configuration, Core]]:
        """Yields the cores that lack both code and rates, in any image that may be loaded."""
        is_container = self.image.id is not None
        for configuration in map(self._read, self._images if is_container else [self.image]):
            cores = self.core_programs.of(configuration, "all")
            yield from ((configuration, core) for core in cores if core.is_opaque)

    def kernel_names(self) -> set[str]:
        """Names the kernels that the cores of any device in the file call."""
        cores = (core for image in self._images for core in self._read(image).cores)
        return {call.name for core in cores for call in core.calls}

    def skips_code(self) -> bool:
        """Tells whether a run needs `skips_kernels`."""
        lacks = (self.core_programs.needs_skipping(self._read(image)) for image in self._images)
        return bool(self.unbound_kernels()) or any(lacks)

    def unbound_kernels(self) -> set[str]:
        cores = (core for image in self._images for core in self._read(image).cores)
        calls = (call for core in cores for call in core.calls if call.source is None)
        return {call.name for call in calls} - self.kernels.keys()

    def attach(self, standin: StandIn) -> None:
        taken = [channel.control for other in self._standins for channel in other.channels]
        for channel in standin.channels:
            title = self.loaded.title(channel)
            if flow := self.loaded.flows.get(channel.control):
                note = (flow.loc, "the flow is here")
                raise error_at(Code.USAGE, self.loc, f"{title} has a flow already", notes=[note])
            actor = self.handle.actor(self.loaded.actor_of(channel))
            if channel.control in taken or actor.has_default:
                help = "attach each channel once, before the first run"
                raise self.misuse(f"{title} has a stand-in already", help)
            taken.append(channel.control)
        standin.attach(self.loaded)
        self._standins.append(standin)

    def hold(self, lock: tuple[int, int, int]) -> None:
        self._held_locks.add(lock)
        self.handle.hold(*lock, True)

    def end_faults(self) -> None:
        for column in range(self.device.columns):
            self.handle.slow(column, 1)
        while self._held_locks:
            self.handle.hold(*self._held_locks.pop(), False)
        for actor in range(self.handle.actor_count()):
            self.handle.stall(actor, _NEVER)

    def stream_call(
        self, stream: Stream, sequence: str | None, report: Report, given: Sequence[object] = ()
    ) -> StreamCall:
        """The buffers are the sequence's if one is meant, and any more that the stream patches."""
        header, device, loc = stream.header, self.device, start_of(stream.name)
        if (header.generation, header.rows) != (device.generation, device.rows):
            message = f"the stream is for {header.device.name}, and the design for {device.name}"
            raise error_at(Code.BAD_STREAM, loc, message)
        options = self.programs.options
        if stream.is_elf and options.loader_is_stated and options.loader != "elf":
            message = f"this is an ELF, which --loader {options.loader} cannot load"
            raise error_at(Code.USAGE, loc, message, "leave out --loader")
        self.guesses.require_places(self.image, loc)
        buffers: list[HostBuffer] = []
        if (sequence is not None and not self._is_without_source) or len(
            self.programs.entries
        ) == 1:
            buffers += self.programs.buffers(sequence)
        if self.programs.options.loose_types:
            buffers = [buffer.loosened() for buffer in buffers]
        stream.verify(report)
        self.programs.require_loadable(stream)
        patched = (patch.buffer for patch in patches(stream))
        most = self.handle.lib.NPU_HOST_ARGUMENTS
        count = max([len(given), *(number + 1 for number in patched if number < most)])
        buffers += [HostBuffer(f"buffer {k}", k, None) for k in range(len(buffers), count)]
        return StreamCall(stream, buffers, given, is_foreign=True)

    def run(self, workload: Workload, config: RunConfig, report: Report) -> Run:
        self.last_run = None
        config = self._with_order(config)
        self.dispatch(self._job(workload, config, report), config, report)
        assert self.last_run
        return self.last_run

    def try_out(self, workload: Workload, config: RunConfig, report: Report) -> None:
        """Runs only for the diagnostics. Raises `NeedsData` if it cannot do without data."""
        config = self._with_order(config)
        job = self._job(workload, config, report)
        skips_calls = not (self.kernels or self._has_own_kernels)
        job = job._replace(is_trial=True, skips_calls=skips_calls, moves_data=self.moves_data)
        self.dispatch(job, config, report)

    def _with_order(self, config: RunConfig) -> RunConfig:
        if (self.has_delays or config.follows_order) and config.order == "ignored":
            return config._replace(order="races")
        return config

    def _job(self, workload: Workload, config: RunConfig, report: Report) -> Job:
        if isinstance(workload, SequenceCall):
            job = self._sequence_job(workload, config, report)
        else:
            source_map = SourceMap.of(workload.stream)
            hosts = bind_buffers(workload.buffers, workload.given, {}, source_map.loc)
            stream, name = workload.stream, source_map.loc.source.name
            words = executable_words(stream, self.handle.lib.npu_model_host_address)
            job = self._stream_job(name, words, hosts, source_map, stream.is_elf)
        if not self._is_running:
            self._runs_own_sequence = isinstance(workload, SequenceCall) or not workload.is_foreign
            self._admit_guesses()
        return job

    def _admit_guesses(self) -> None:
        """Our sequences may reach a guessed buffer or lock by its name. A foreign stream never."""
        for address in self.guesses.named_addresses(self.loaded_image):
            self.handle.trust(address, self._runs_own_sequence)

    def _sequence_job(self, call: SequenceCall, config: RunConfig, report: Report) -> Job:
        if self.has_failed and not self._is_running:  # Only a stream may be meant to recover.
            raise self.misuse("the last run has stopped halfway", "call reset() before the next")
        program = self.programs.program(call.sequence, report)
        hosts, scalars = bind_call(program, call.args, call.named)
        name = f"@{program.name}"
        recorder = None if config.order == "proven" else self.programs.recorder_for(program)
        if config.backend == "txn" or not (config.backend or program.needs_firmware):
            words = words_of(self.programs.builder(call.sequence, report)(*scalars))
            origins = Origins(self.programs.for_stream(call.sequence, report), scalars)
            source_map = SourceMap(program.loc, origins)
            return self._stream_job(name, words, hosts, source_map)._replace(recorder=recorder)
        firmware = self.programs.firmware(call.sequence, self.loaded.configuration, report)
        values = [*map(self.handle.lib.npu_model_host_address, range(len(hosts))), *scalars]
        control = partial(firmware.run, arguments=values, wait_limit=config.wait_limit)
        name += " as firmware"
        if program.group.controllers > 1:
            name += f" of {program.group.controllers} controllers"
        return Job(name, control, hosts, firmware.source_map(self.handle, values), 0, recorder)

    def _stream_job(
        self,
        name: str,
        words: array[int],
        hosts: list[Host],
        source_map: SourceMap,
        is_elf: bool = False,
    ) -> Job:
        pointer = self.handle.ffi.from_buffer("uint32_t[]", words)

        def control(context: RunContext) -> None:
            self.handle.execute(
                pointer, len(words), is_elf or self.programs.options.loader != "xclbin"
            )

        return Job(name, control, hosts, source_map, ops=words[2])

    @property
    def is_fresh(self) -> bool:
        """Nothing has run since the design was loaded."""
        return not self._is_started

    def start(self) -> None:
        """Starts the design's static programs, unless they have been started."""
        if not self._is_started:
            self.loaded.start()
            self._is_started = True

    def dispatch(self, job: Job, config: RunConfig, report: Report) -> None:
        handle = self.handle
        if self._is_running:
            raise self.misuse("the model is running already", "give each thread a model of its own")
        if not config.skips_kernels:
            require_bound(self.loaded, self.kernels)
        if len(job.hosts) > handle.lib.NPU_HOST_ARGUMENTS:
            message = f"the model takes at most {handle.lib.NPU_HOST_ARGUMENTS} host buffers"
            raise error_at(Code.TOO_LARGE, job.source_map.loc, message)
        self.start()
        if config.delay:
            handle.delay(self.loaded.actor_of(config.delay.channel), config.delay.words)
        is_check = config.order == "proven"
        context = RunContext(self.loaded, self._standins, job.source_map, job.hosts, is_check)
        context.options = self.programs.options if self._runs_own_sequence else None
        self._last_context = context

        def follow_data() -> None:
            if not (is_check or job.is_trial):
                self.made_up.follow(self.loaded, self._standins, job.hosts)

        def load_image(id: int, loc: Loc) -> LoadedDesign:
            follow_data()
            return self._load_image(id, loc)

        def load_routes(loaded: LoadedDesign) -> None:
            self.loaded = context.loaded = loaded

        dispatch = Dispatch(job, config, context, self.kernels, load_image, load_routes, report)
        self._is_running = self.has_failed = True
        try:
            dispatch.carry_out()
            self.has_failed = False
        finally:
            self._is_running, self.last_run = False, dispatch.run
            follow_data()
            if dispatch.run:
                dispatch.run._made_up = list(map(self.made_up.origin, job.hosts))

    def _load_image(self, id: int, loc: Loc) -> LoadedDesign:
        images = self._images or [self.image] * id  # A bare stream loads empty arrays.
        by_id = {k if image.id is None else image.id: image for k, image in enumerate(images, 1)}
        if id not in by_id:
            help = "images are the devices of the design's file, counted from 1"
            raise error_at(Code.NOT_MODELLED, loc, f"the model has no image {id} to load", help)
        configuration = self._read(by_id[id])
        if configuration.design.device.rows != self.device.rows:
            raise error_at(Code.BAD_CALL, loc, f"image {id} is not for {self.device.name}")
        self._load(configuration, is_reset=False)
        self.loaded_image = by_id[id]
        if not self._runs_own_sequence:
            self.guesses.require_places(self.loaded_image, loc)
        self._admit_guesses()
        self.loaded.start()
        return self.loaded

    def reset(self) -> None:
        if self._is_running:
            raise self.misuse("the model cannot be reset while it runs")
        self.handle.end_delays()
        self.core_detail = "all"
        self._load_first_image()

    def _load_first_image(self) -> None:
        self._load(self._read(self.image), is_reset=True)
        self.made_up = MadeUpData()
        self.loaded_image, self._is_started, self.has_failed = self.image, False, False
        self.moves_data = True

    def save(self) -> Snapshot:
        """Call it between dispatches. A kernel that waits in a put or a get cannot be saved."""
        assert not self.loaded.waiting_kernels
        memories = [
            (data, bytes(data))
            for memory, data in self.loaded.data.items()
            if not memory.tile and (self.moves_data or not memory.is_external)
        ]
        fields = {name: getattr(self, name) for name in _SAVED_FIELDS}
        standins = [vars(standin).copy() for standin in self._standins]
        return Snapshot(self.handle.snapshot(), fields, standins, memories)

    def restore(self, saved: Snapshot) -> None:
        self.loaded.waiting_kernels.clear()
        self.handle.restore(saved.model)
        vars(self).update(saved.fields)
        for standin, fields in zip(self._standins, saved.standins, strict=True):
            vars(standin).update(fields)
        for data, content in saved.memories:
            data[:] = content

    def reloader(self) -> Callable[[], None]:
        """Returns a function that resets the design, but to the buffers that it has now."""
        changed = {
            (memory.name, memory.tile): content
            for memory, data in self.loaded.data.items()
            if (content := bytes(data)) != memory.initial.ljust(len(data), b"\0")
        }

        def reload() -> None:
            self._load_first_image()
            for memory, data in self.loaded.data.items() if changed else ():
                content = changed.get((memory.name, memory.tile), b"")
                if len(content) == len(data):
                    data[:] = content

        return reload

    def _load(self, configuration: Configuration, is_reset: bool) -> None:
        for standin in self._standins:
            standin.detach()
            if is_reset:
                standin.rewind()
        configuration = self.substitutes.get(configuration, configuration)
        self.loaded.waiting_kernels.clear()
        cores = self.core_programs.of(configuration, self.core_detail)
        self.loaded = LoadedDesign(self.handle, configuration, cores, keeps_memory=not is_reset)
        for standin in self._standins:
            if not any(channel.control in self.loaded.flows for channel in standin.channels):
                standin.attach(self.loaded)
        for lock in self._held_locks:
            self.handle.hold(*lock, True)
