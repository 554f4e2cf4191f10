"""One dispatch on the model: its buffers, its events, and its outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report, error_at
from codegen.diag.source import Loc
from codegen.driver.options import Timing
from codegen.ir.design import HostBuffer
from codegen.sim import arrays
from codegen.sim.arrays import Array
from codegen.sim.context import RunContext
from codegen.sim.findings import Findings
from codegen.sim.hangs import explain_hang
from codegen.sim.kernels import Kernel, call_kernel, require_bound
from codegen.sim.loader import LoadedDesign
from codegen.sim.result import Run
from codegen.sim.standins import BlockKernel
from codegen.support import limits

if TYPE_CHECKING:
    from codegen.profile.report.profile import Profile
    from codegen.sim.profiling import Recorder


class Host(NamedTuple):
    """A host buffer of one dispatch."""

    buffer: HostBuffer
    array: Array
    is_unsized: bool = False
    """It is all the room that such a buffer gets; the result is what has been written."""
    is_copy: bool = False
    """The caller's array cannot be written."""


def host_for(buffer: HostBuffer, given: object, loc: Loc) -> Host:
    if given is None:
        size, is_unsized = buffer.size_bytes or 0, buffer.size_bytes is None or buffer.is_loose
        room = max(size, limits.UNSIZED_BUFFER_BYTES) if is_unsized else size
        data = arrays.zeros(room, loc, buffer.name)
        return Host(buffer, arrays.typed(data, buffer.element, buffer.shape), is_unsized)
    array = (
        np.frombuffer(given, np.uint8)
        if isinstance(given, bytes | bytearray | memoryview)
        else given
    )
    if not isinstance(array, np.ndarray):
        message = f"{buffer.name} needs a NumPy array or bytes, not a {type(given).__name__}"
        raise error_at(Code.USAGE, loc, message)
    arrays.check_elements(array, buffer, loc)
    if array.flags.c_contiguous and array.flags.writeable:
        return Host(buffer, array)
    return Host(buffer, np.array(array, order="C"), is_copy=True)


class Rules(NamedTuple):
    """What a check changes about a dispatch."""

    skips_kernels: bool
    is_partial: bool
    on_heartbeat: Callable[[], None]


class Dispatch:
    def __init__(
        self,
        context: RunContext,
        hosts: Sequence[Host],
        kernels: dict[str, Kernel],
        load_image: Callable[[int, Loc], LoadedDesign],
        timing: Timing,
        rules: Rules,
        report: Report,
    ) -> None:
        self.context = context
        self.run: Run | None = None
        """Set whether or not the dispatch succeeds."""
        self._hosts = hosts
        self._kernels = kernels
        self._load_image = load_image
        self._timing = timing
        self._rules = rules
        self._report = report
        self._op = 0
        self._warnings: list[Diagnostic] = []
        self._findings = Findings(
            context, [(host.buffer.name, host.array.nbytes) for host in hosts]
        )

    def carry_out(self, title: str, ops: int, control: Callable[[RunContext], None]) -> Run:
        """`control` is the controller's part."""
        handle, timing = self.context.handle, self._timing
        lib, ffi = handle.lib, handle.ffi
        for number in range(lib.NPU_HOST_ARGUMENTS):
            data = arrays.as_bytes(self._hosts[number].array) if number < len(self._hosts) else b""
            handle.map(number, ffi.from_buffer("uint8_t[]", data), len(data))
        schedule = getattr(lib, f"NPU_{timing.schedule.upper()}")
        setting = ffi.new(
            "npu_dispatch *",
            (
                schedule,
                timing.seed,
                timing.wait_limit,
                not self.context.is_check,
                self._rules.is_partial,
            ),
        )
        self._report.activity = "running", (lambda: self._op / ops) if ops else None
        handle.listen(self._hear)
        try:
            handle.begin(setting)
            handle.settle(lib.NPU_HOST_CYCLES)
            handle.restart_clock()
            if recorder := self.context.recorder:
                recorder.begin(handle)
            control(self.context)
            profile = self._profile(recorder) if recorder else None
            for finding in self._findings.at_end():
                self._warn(finding)
            cycles = handle.time()
            handle.end_delays()
            handle.settle(lib.NPU_HOST_CYCLES)
            self._check_copies()
        except CodegenError:
            self.run = Run(self.context, title, self._buffers(), self._warnings)
            raise
        finally:
            handle.listen(None)
        self.run = Run(self.context, title, self._buffers(), self._warnings)
        self.run.cycles, self.run.profile = cycles, profile
        return self.run

    def _profile(self, recorder: Recorder) -> Profile | None:
        from codegen.profile.report.profile import Profile

        report, loc = Report(), self.context.source_map.loc
        recording = recorder.end(self.context, report)
        if not any(sample.values for series in recording.series for sample in series.samples):
            message = "the run has passed no layer boundary, so there is no profile"
            self._warn(Diagnostic("warning", Code.MISSING_SAMPLES, loc, message))
            return None
        profile = Profile(recording, loc, report)
        for warning in report.warnings:
            self._warn(warning)
        return profile

    def _buffers(self) -> dict[str, Array]:
        results = {}
        for number, (buffer, array, is_unsized, _) in enumerate(self._hosts):
            size = max(self.context.handle.host_extent(number), buffer.size_bytes or 0)
            if is_unsized:
                used = array[: -(-size // array.itemsize)]
                array = arrays.typed(arrays.as_bytes(used), buffer.element, buffer.shape)
            results[buffer.name.removeprefix("%")] = array
        return results

    def _check_copies(self) -> None:
        for number, host in enumerate(self._hosts):
            if host.is_copy and self.context.handle.host_extent(number):
                message = f"{host.buffer.name} is written, but its array is read-only or has gaps"
                help = "pass a contiguous, writable array, or None"
                raise error_at(Code.BAD_BUFFER, self.context.source_map.loc, message, help)

    def _warn(self, warning: Diagnostic) -> None:
        self._warnings += self._report.add([warning])

    def _hear(self, event: Any) -> None:
        context, actor = self.context, event.actor
        match kind := context.handle.name("npu_event_kind", event.kind):
            case "HEARTBEAT":
                self._op = event.op
                self._rules.on_heartbeat()
            case "CALL":
                call = context.loaded.cores[actor].calls[event.a]
                if call.name in self._kernels:  # Otherwise its results stay 0.
                    call_kernel(context.loaded, actor, call, self._kernels[call.name])
            case "BLOCK":
                kernel = context.standin(actor)
                assert isinstance(kernel, BlockKernel)
                kernel.process()
            case "BOUNDARY":
                if context.recorder:
                    context.recorder.at_boundary(
                        context.handle, max(context.handle.actor(actor).index, 0)
                    )
            case "LOAD_IMAGE":
                for finding in self._findings.at_end(of_image=True):
                    self._warn(finding)
                context.loaded = self._load_image(event.a, context.source_map.place(event.b).loc)
                if not self._rules.skips_kernels:
                    require_bound(context.loaded, self._kernels)
            case "DEADLOCK":
                raise explain_hang(context, actor, event.op)
            case "TIME_LIMIT":
                raise explain_hang(context, actor, event.op, self._timing.wait_limit)
            case _ if not self._findings.is_harmless(kind, event):
                finding = self._findings.of_event(kind, event)
                if finding.severity == "error":
                    raise CodegenError([finding])
                self._warn(finding)
