"""Runs one trial on the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from codegen.checker.cores import judge_cores
from codegen.checker.outcome import Call, Fault, Outcome, Trial
from codegen.checker.states import note_end
from codegen.checker.streams import Streams
from codegen.checker.triage import is_unreversed_race, triage
from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.ir.design import HostBuffer
from codegen.prover.budget import Budget
from codegen.sim.config import RunConfig
from codegen.sim.core_programs import Detail
from codegen.sim.dispatch import NeedsData
from codegen.sim.firmware import StatusError
from codegen.sim.hosts import Host, hollow_host, new_host
from codegen.sim.races import place_of
from codegen.sim.simulator import SequenceCall, Simulator, Snapshot, StreamCall, Workload

_WORK_PER_TRIAL, _WORK_PER_DISPATCH, _WORK_PER_FIRMWARE_CALL = 200, 300, 2000
_WORK_PER_OP, _WORK_PER_HEARTBEAT, _STEPS_PER_HEARTBEAT = 1, 2048, 4096

Given = Mapping[str | None, Sequence[Host | None]]
"""These are the buffers that the user has filled, for each sequence."""
After = Callable[[int, Outcome], bool]
"""Hears how many dispatches have run, and what they have shown. It returns whether to go on."""


class _Shown(Exception):
    """The run has shown the fault that it was made for."""


class Runner:
    """Each trial starts from the memory that the design and the `given` buffers have now.

    A trial moves no data, until it turns out that their values count. It then starts again.
    """

    def __init__(
        self, sim: Simulator, budget: Budget, given: Given, stream: StreamCall | None = None
    ) -> None:
        self.sim = sim
        self.budget = budget
        self.streams = Streams(sim.programs, budget)
        self._given = given
        self.stream = stream
        self._reload = sim.reloader()
        self._starts: dict[tuple[bool, Detail, bool], Snapshot] = {}
        """Each holds the design before its first dispatch. The key says what is computed."""
        self._hollow_hosts: dict[str | None, list[Host]] = {}
        self._are_inputs_changed = False
        self._sought: Fault | None = None
        """A replay ends as soon as it has shown this."""

    def run(self, trial: Trial, after: After | None = None) -> Outcome:
        """Stops at the first dispatch that cannot go on. Raises the C's refusal of arguments."""
        outcome = Outcome()
        self.begin(trial)
        for count in range(1, len(trial.calls) + 1):
            so_far, has_next = trial._replace(calls=trial.calls[:count]), count < len(trial.calls)
            if not self.dispatch(so_far, outcome, has_next):
                break
            if after and not after(count, outcome):
                break
        return outcome

    def run_until(self, trial: Trial, fault: Fault) -> Outcome:
        """Like `run`, but may stop halfway through the last call once it has shown that fault."""
        outcome = Outcome()
        self._sought = fault
        try:
            outcome = self.run(trial)
        except _Shown as shown:
            outcome.add_fault(shown.args[0])
        finally:
            self._sought = None
        return outcome

    def begin(self, trial: Trial) -> None:
        """Puts the model at the design's start, for `dispatch` to run the trial call by call."""
        is_replay = trial.config.order != "proven"  # There, cores compute with what they get.
        self._load(trial, moves_data=trial.config.needs_data or (is_replay and self.sim.has_cores))

    def dispatch(self, so_far: Trial, outcome: Outcome, has_next: bool = True) -> bool:
        """Runs the last call, on the model as the others have left it. Says if more can follow."""
        try:
            return self._dispatch(so_far, outcome, has_next)
        except NeedsData:
            self._load(so_far, moves_data=True)
        for count in range(1, len(so_far.calls)):
            if not self.dispatch(so_far._replace(calls=so_far.calls[:count]), outcome):
                return False
        return self.dispatch(so_far, outcome, has_next)

    def restore_inputs(self) -> None:
        for host in (host for hosts in self._given.values() for host in hosts if host):
            host.array = new_host(host.buffer, host.content, self.sim.loc).array

    def _load(self, trial: Trial, moves_data: bool) -> None:
        sim = self.sim
        self.budget.spend(_WORK_PER_TRIAL)
        if self._are_inputs_changed:
            self.restore_inputs()
        self._are_inputs_changed = moves_data
        detail: Detail = "all"
        if trial.config.order == "proven" and sim.has_cores:
            detail = "data" if moves_data else "steering"
        key = moves_data, detail, sim.core_programs.prolongs
        if key in self._starts and not sim.substitutes:
            sim.restore(self._starts[key])
            return
        if self._starts:  # Any of them has the stalls and delays that the user has set up.
            sim.restore(next(iter(self._starts.values())))
        elif not sim.is_fresh:
            sim.handle.end_delays()
        if sim.substitutes or not sim.is_fresh or sim.core_detail != detail:
            sim.core_detail = detail
            self._reload()
        sim.moves_data = moves_data
        if not sim.substitutes:
            with suppress(CodegenError):  # The dispatch meets that error again, and reports it.
                sim.start()
                self._starts[key] = sim.save()

    def _dispatch(self, so_far: Trial, outcome: Outcome, has_next: bool) -> bool:
        config, report = so_far.config, Report()
        own = config._replace(
            delay=config.delay if len(so_far.calls) == 1 else None,
            keeps_delays=has_next,
            skips_kernels=True,
            on_heartbeat=partial(self._on_heartbeat, so_far, report),
        )
        errors = self._errors(self._workload(so_far.calls[-1]), own, report, outcome)
        for found in *report.warnings, *errors:
            triage(self.sim, so_far, found, outcome)
        goes_on = not (errors or self.sim.has_failed)
        if config.order == "proven":
            judge_cores(self.sim, outcome)
            note_end(self.sim, config, outcome, is_last=goes_on and not has_next)
        return goes_on

    def _on_heartbeat(self, so_far: Trial, report: Report) -> None:
        self.budget.spend(_WORK_PER_HEARTBEAT)
        sought, context = self._sought, self.sim.last_context
        if sought is None or len(so_far.calls) < len(sought.trial.calls):
            return
        for found in report.warnings:
            fault = Fault(found, so_far, context.delays.get(found))
            if found in context.doubts or is_unreversed_race(context, so_far, found):
                continue
            is_race = found.code == sought.diagnostic.code == Code.DATA_RACE
            is_reversed = is_race and place_of(found) in context.reversed_races
            if fault.key == sought.key or is_reversed:
                raise _Shown(fault)

    def _workload(self, call: Call) -> Workload:
        if self.stream and call.sequence is None:
            return self.stream._replace(given=self._hosts(None, self.stream.buffers))
        program = self.sim.programs.program(call.sequence, Report())
        hosts = self._hosts(call.sequence, program.buffers)
        if program.needs_firmware:
            return SequenceCall(program.name, [*hosts, *call.values])
        return StreamCall(self.streams.of(call), program.buffers, hosts)

    def _hosts(self, sequence: str | None, buffers: Sequence[HostBuffer]) -> Sequence[Host | None]:
        given = self._given.get(sequence) or [None] * len(buffers)
        if self.sim.moves_data:
            return given
        if sequence not in self._hollow_hosts:
            pairs = zip(given, buffers, strict=True)
            self._hollow_hosts[sequence] = [host or hollow_host(buffer) for host, buffer in pairs]
        return self._hollow_hosts[sequence]

    def _errors(
        self, workload: Workload, config: RunConfig, report: Report, outcome: Outcome
    ) -> list[Diagnostic]:
        """Runs one dispatch, and leaves its warnings in the report."""
        errors, handle = list[Diagnostic](), self.sim.handle
        if isinstance(workload, SequenceCall):
            self.budget.spend(_WORK_PER_DISPATCH + _WORK_PER_FIRMWARE_CALL)
        else:
            self.budget.spend(_WORK_PER_DISPATCH + _WORK_PER_OP * workload.stream.header.ops)
        unpaid = handle.steps() % _STEPS_PER_HEARTBEAT
        try:
            self.sim.try_out(workload, config, report)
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
        steps = handle.steps() % _STEPS_PER_HEARTBEAT - unpaid  # Heartbeats have paid for the rest.
        self.budget.spend(steps * _WORK_PER_HEARTBEAT // _STEPS_PER_HEARTBEAT)
        return errors

    def _nondeterminism(self) -> set[str]:
        handle = self.sim.handle
        bits = handle.nondeterminism()
        return {
            handle.name("npu_nondeterminism", 1 << k)
            for k in range(bits.bit_length())
            if bits >> k & 1
        }
