"""Runs one trial on the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from codegen.checker.budget import Budget
from codegen.checker.outcome import Call, Outcome, Trial
from codegen.checker.triage import triage
from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.sim.config import RunConfig
from codegen.sim.firmware import StatusError
from codegen.sim.hosts import Host, new_host
from codegen.sim.simulator import SequenceCall, Simulator, StreamCall, Workload
from codegen.txn.build import TooManyOps, build_stream

_WORK_PER_RUN, _WORK_PER_CALL, _WORK_PER_OP, _WORK_PER_HEARTBEAT = 2500, 50_000, 50, 4096

Given = Mapping[str | None, Sequence[Host | None]]
"""These are the buffers that the user has filled, for each sequence."""


class Runner:
    """Each trial starts from the memory that the design and the `given` buffers have now."""

    def __init__(
        self, sim: Simulator, budget: Budget, given: Given, stream: StreamCall | None = None
    ) -> None:
        self.sim = sim
        self.budget = budget
        self._given = given
        self._stream = stream
        self._restore_design = sim.snapshot()
        self._watched = frozenset[int]()

    def run(self, trial: Trial) -> Outcome:
        """Stops at the first dispatch that cannot go on. Raises the C's refusal of arguments."""
        outcome, handle = self._run(trial), self.sim.handle
        if "UNWATCHED" in outcome.nondeterminism:
            self._watched |= set(filter(handle.host_extent, range(handle.lib.NPU_HOST_BUFFERS)))
            outcome = self._run(trial)
        return outcome

    def needs_firmware(self, trial: Trial) -> bool:
        names = {call.sequence for call in trial.calls} - {None}
        return any(self.sim.programs.program(name, Report()).needs_firmware for name in names)

    def arguments_of(self, call: Call) -> dict[str, int]:
        scalars = self.sim.programs.program(call.sequence, Report()).scalars if call.values else ()
        return {scalar.name: value for scalar, value in zip(scalars, call.values, strict=True)}

    def _run(self, trial: Trial) -> Outcome:
        self._restore_design()
        outcome, report, config = Outcome(), Report(), trial.config
        try:
            for count, call in enumerate(trial.calls, 1):
                delay = config.delay if count == 1 else None
                own = config._replace(delay=delay, keeps_delays=count < len(trial.calls))
                known = len(report.warnings)
                errors = self._dispatch(self._workload(call), own, report, outcome)
                so_far = trial._replace(calls=trial.calls[:count])
                for found in *report.warnings[known:], *errors:
                    triage(self.sim, so_far, found, outcome)
                if errors or self.sim.has_failed:
                    break
        finally:
            self.restore_inputs()
        return outcome

    def _workload(self, call: Call) -> Workload:
        given, programs = self._given.get(call.sequence, ()), self.sim.programs
        if self._stream and call.sequence is None:
            return self._stream._replace(given=given)
        program = programs.program(call.sequence, Report())
        if program.needs_firmware:
            buffers = given or [None] * len(program.buffers)
            return SequenceCall(program.name, [*buffers, *call.values])
        most_ops = self.budget.left / _WORK_PER_OP
        try:
            stream = build_stream(program, call.values, programs.options.loader, Report(), most_ops)
        except TooManyOps:
            self.budget.spend(int(self.budget.left) + 1)
            raise
        return StreamCall(stream, program.buffers, given)

    def restore_inputs(self) -> None:
        for host in (host for hosts in self._given.values() for host in hosts if host):
            host.array = new_host(host.buffer, host.content, self.sim.loc).array

    def _dispatch(
        self, workload: Workload, config: RunConfig, report: Report, outcome: Outcome
    ) -> list[Diagnostic]:
        """Returns the errors, and leaves the warnings in the report."""
        errors = list[Diagnostic]()
        on_heartbeat = partial(self.budget.spend, _WORK_PER_HEARTBEAT)
        own = config._replace(skips_kernels=True, watched=self._watched, on_heartbeat=on_heartbeat)
        if isinstance(workload, SequenceCall):
            self.budget.spend(_WORK_PER_RUN + _WORK_PER_CALL)
        else:
            self.budget.spend(_WORK_PER_RUN + _WORK_PER_OP * workload.stream.header.ops)
        try:
            self.sim.run(workload, own, report)
        except StatusError as error:  # After a time-out, the sequence may mean to give up.
            may_time_out = "ATTEMPT" in self._nondeterminism()
            if may_time_out and error.diagnostics[0].code == Code.ASSERTION:
                outcome.nondeterminism.add("GAVE_UP")
            elif config.schedule == "eager":
                raise
            else:
                errors = list(error.diagnostics)
        except CodegenError as error:
            errors = list(error.diagnostics)
        outcome.nondeterminism |= self._nondeterminism()
        return errors

    def _nondeterminism(self) -> set[str]:
        handle = self.sim.handle
        bits = handle.nondeterminism()
        return {handle.name("npu_nondeterminism", 1 << k) for k in range(32) if bits >> k & 1}
