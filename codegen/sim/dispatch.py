"""One dispatch on the model: its buffers, its events, and its outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from codegen.diag import Code, CodegenError, Diagnostic, Loc, Report, error_at
from codegen.ir.switches import Tracer
from codegen.sim.choices import choose, misfit
from codegen.sim.config import RunConfig
from codegen.sim.context import RunContext
from codegen.sim.core_waits import impossible_acquires
from codegen.sim.findings import diagnose
from codegen.sim.hangs import explain_hang
from codegen.sim.hosts import Host
from codegen.sim.kernels import Kernel, call_kernel, kernel_for, require_bound, unused_streams
from codegen.sim.leftovers import leftover_data, leftover_tokens, unfinished_outputs
from codegen.sim.loader import LoadedDesign
from codegen.sim.result import Run
from codegen.sim.routes import missing_routes, reroute
from codegen.sim.source_map import SourceMap
from codegen.sim.standins import BlockKernel

if TYPE_CHECKING:
    from codegen.profile.report.profile import Profile
    from codegen.sim.profiling import Recorder


class Job(NamedTuple):
    name: str
    control: Callable[[RunContext], None]
    """This plays the controller: it executes a stream, or calls firmware."""
    hosts: Sequence[Host]
    source_map: SourceMap
    ops: int = 0
    """A progress bar needs the length of the stream. Firmware has 0."""
    recorder: Recorder | None = None
    is_trial: bool = False
    """Only its diagnostics are wanted, and no `Run`."""
    skips_calls: bool = False
    """No kernel has a function, so the model need not tell of their calls."""
    moves_data: bool = True
    """The first run after a load or a reset fixes this for the runs that follow."""


class NeedsData(Exception):
    """A run that moves no data has come to a point where their values count."""


class Dispatch:
    def __init__(
        self,
        job: Job,
        config: RunConfig,
        context: RunContext,
        kernels: dict[str, Kernel],
        load_image: Callable[[int, Loc], LoadedDesign],
        load_routes: Callable[[LoadedDesign], None],
        report: Report,
    ) -> None:
        self.run: Run | None = None
        """This is set even if the dispatch fails, but not for a trial."""
        self._job = job
        self._config = config
        self._context = context
        self._kernels = kernels
        self._load_image = load_image
        self._load_routes = load_routes
        self._report = report
        self._device = context.loaded.design.device.name
        self._tracer = Tracer(context.loaded.design.device)
        self._op = 0
        self._warnings: list[Diagnostic] = []

    def carry_out(self) -> None:
        job, context, handle = self._job, self._context, self._context.handle
        lib = handle.lib
        handle.map_hosts([host.array for host in job.hosts], job.moves_data)
        self._report.activity = "running", (lambda: self._op / job.ops) if job.ops else None
        handle.listen(self._on_event)
        try:
            self._check_streams()
            choose(handle, self._config.choices, job.source_map.loc)
            handle.start_run(self._c_config())
            handle.finish_rows()
            handle.settle(lib.NPU_HOST_CYCLES)
            handle.restart_clock()
            if job.recorder:
                job.recorder.begin(handle)
            job.control(context)
            profile = self._profile(job.recorder) if job.recorder else None
            self._warn(*unfinished_outputs(context, "the sequence ends"), *leftover_tokens(context))
            cycles = handle.time()
            if not self._config.keeps_delays:
                if self._config.order == "races":  # A delay lasts while anything else can go on.
                    handle.settle(lib.NPU_HOST_CYCLES)
                handle.end_delays()
                handle.end_choices()
            handle.settle(lib.NPU_HOST_CYCLES)
            self._warn(*missing_routes(context), *impossible_acquires(context))
            self._warn(*leftover_data(context))
            self._check_copies()
            if context.is_check:
                handle.hand_over(self._config.kept, len(self._config.kept))
        except CodegenError:
            self.run = None if job.is_trial else self._outcome()
            raise
        finally:
            handle.listen(None)
        if not job.is_trial:
            run = self.run = self._outcome()
            run.cycles, run.profile = cycles, profile
            run._dump = job.recorder.dump if job.recorder else {}

    def _c_config(self) -> Any:
        config, context, handle = self._config, self._context, self._context.handle
        fields = {
            "schedule": getattr(handle.lib, f"NPU_{config.schedule.upper()}"),
            "seed": config.seed,
            "wait_limit": config.wait_limit,
            "buffering": getattr(handle.lib, f"NPU_BUFFERING_{config.buffering.upper()}"),
            "timeline": not (context.is_check or self._job.is_trial),
            "moves_data": self._job.moves_data,
            "takes_long_steps": context.is_check,
            "skips_calls": self._job.skips_calls,
            "trusts_cores": config.skips_kernels,
            "is_partial": context.loaded.configuration.is_partial and config.order != "ignored",
            "order": getattr(handle.lib, f"NPU_ORDER_{config.order.upper()}"),
        }
        c_config = handle.ffi.new("npu_run_config *", fields)
        for number, host in enumerate(self._job.hosts):
            c_config.is_given[number] = host.is_given
        return c_config

    def _profile(self, recorder: Recorder) -> Profile | None:
        from codegen.profile.report.profile import Profile

        report, loc = Report(), self._job.source_map.loc
        recording = recorder.end(self._context, report)
        if not any(sample.values for series in recording.series for sample in series.samples):
            message = "the run has passed no layer boundary, so there is no profile"
            self._warn(Diagnostic("warning", Code.MISSING_SAMPLES, loc, message))
            return None
        profile = Profile(recording, loc, report)
        self._warn(*report.warnings)
        return profile

    def _outcome(self) -> Run:
        context, config, handle = self._context, self._config, self._context.handle
        buffers = {}
        for number, host in enumerate(self._job.hosts):
            end = handle.host_reach if host.buffer.is_loose else handle.host_extent
            host.used_bytes = max(host.used_bytes, end(number))
            buffers[host.buffer.name.removeprefix("%")] = host.result()
        title = f"{self._job.name} on {self._device}, {config.schedule} schedule"
        if config.schedule == "random" or config.seed:
            title += f", seed {config.seed}"
        return Run(context, title, buffers, self._warnings)

    def _check_streams(self) -> None:
        found = list(unused_streams(self._context.loaded, self._kernels))
        if errors := [one for one in found if one.severity == "error"]:
            raise CodegenError(errors)
        self._warn(*found)

    def _check_copies(self) -> None:
        for number, host in enumerate(self._job.hosts):
            if host.is_copy and self._context.handle.host_extent(number):
                message = f"{host.buffer.name} is written, but its array is read-only or has gaps"
                help = "pass a contiguous, writable array, or None"
                raise error_at(Code.BAD_BUFFER, self._job.source_map.loc, message, help)

    def _warn(self, *warnings: Diagnostic) -> None:
        self._warnings += self._report.add(warnings)

    def _on_event(self, event: Any) -> None:
        context, actor = self._context, event.actor
        match kind := context.handle.name("npu_event_kind", event.kind):
            case "HEARTBEAT":
                self._op = event.op
                if self._config.on_heartbeat:
                    self._config.on_heartbeat()
            case "CALL":
                call = context.loaded.cores[actor].calls[event.a]
                if kernel := kernel_for(call, self._kernels):  # Otherwise its results stay 0.
                    if not self._job.moves_data:
                        raise NeedsData
                    call_kernel(context.loaded, actor, call, kernel, is_resumed=bool(event.b))
            case "BLOCK":
                standin = context.standin(actor)
                assert isinstance(standin, BlockKernel)
                standin.process()
            case "BOUNDARY":
                if recorder := self._job.recorder:
                    recorder.at_boundary(context.handle, max(context.handle.actor(actor).index, 0))
            case "LOAD_IMAGE":
                self._warn(*unfinished_outputs(context, "another image is loaded"))
                context.unloaded.append(context.loaded)
                context.loaded = self._load_image(event.a, context.source_map.place(event.b).loc)
                if not self._config.skips_kernels:
                    require_bound(context.loaded, self._kernels)
                self._check_streams()
            case "REROUTE":
                if self._config.on_heartbeat:  # Tracing is about as much work as a beat stands for.
                    self._config.on_heartbeat()
                self._load_routes(reroute(context, self._tracer, event.a, event.b, event.op))
            case "NEEDS_DATA":
                raise NeedsData
            case "BAD_CHOICE":
                raise misfit(self._config.choices, event.a, self._job.source_map.loc)
            case "DEADLOCK":
                self._warn(*missing_routes(context))
                raise explain_hang(context, actor, event.op)
            case "TIME_LIMIT":
                raise explain_hang(context, actor, event.op, self._config.wait_limit)
            case _ if finding := diagnose(context, kind, event):
                if finding.severity == "error":
                    raise CodegenError([finding])
                self._warn(finding)
