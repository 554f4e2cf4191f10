"""Checks sequences and streams one by one, and gathers what is found into a verdict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from codegen.checker.arguments import Ranges, Space
from codegen.checker.coverage import Coverage
from codegen.checker.depths import advise_depths
from codegen.checker.explorer import FAULTS, Fault, ScheduleExplorer
from codegen.checker.loaders import with_sizes
from codegen.checker.proofs import Proofs, prove
from codegen.checker.search import Search
from codegen.checker.verdict import Finding, Verdict
from codegen.diag import Code, Report, error_at
from codegen.ir.design import HostBuffer
from codegen.sim.config import RunConfig
from codegen.sim.hangs import Hang
from codegen.sim.hosts import Host
from codegen.sim.simulator import Simulator, StreamCall, Workload

Replay = Callable[[Mapping[str, int], RunConfig, int], str]
"""Spells the command that runs the sequence with these arguments, in this way, so many times."""
Prepare = Callable[[Sequence[HostBuffer]], Sequence[Host | None]]
"""Attaches the user's stand-ins and kernels. Returns what the buffers start with."""

_MOST_REPLAYS = 20
"""Only so many findings of a sequence get the extra runs that look for a replay."""


class Checker:
    def __init__(self, report: Report, dispatches: int) -> None:
        self._dispatches = dispatches
        self._findings: list[Finding] = []
        self._coverage: list[Coverage] = []
        self._report = report

    def check_sequence(
        self, sim: Simulator, sequence: str, ranges: Ranges, prepare: Prepare, replay: Replay
    ) -> None:
        report, known = self._report, len(self._report.warnings)
        program = sim.programs.program(sequence, report)
        proofs = prove(program, report.warnings[known:], sim.loaded.configuration)
        explorer = ScheduleExplorer(sim, prepare(program.buffers), self._dispatches)
        space = Space(program, ranges)
        search = Search(program, space, explorer)
        found = search.run(report)
        if not search.results:
            first = next(iter(search.refusals.values()))
            help = "the sequence takes none of the arguments that were tried; give some with --args"
            raise error_at(Code(first.code), first._loc, first.message, help)
        coverage = Coverage(f"@{program.name}", explorer)
        self._coverage.append(coverage)
        for values, fault in found:
            arguments = dict(zip(space.names, values, strict=True))
            workload = partial(search.workload, values)
            finding = self._add(fault, explorer, workload, partial(replay, arguments))
            finding.arguments = arguments
            finding.holds_for_all = not arguments or _is_certain(fault, proofs)
        if space.names:
            coverage.add_arguments(space, search, proofs)

    def check_stream(
        self, sim: Simulator, call: StreamCall, prepare: Prepare, replay: Replay
    ) -> None:
        explorer = ScheduleExplorer(sim, prepare(call.buffers), self._dispatches)
        buffers = with_sizes(call.stream, call.buffers, sim.device, sim.programs.options.loader)
        call = call._replace(buffers=buffers, given=explorer.given)
        faults = explorer.faults(call)
        self._coverage.append(Coverage(call.stream.name, explorer))
        for fault in faults:
            self._add(fault, explorer, lambda: call, partial(replay, {})).holds_for_all = True

    def _add(
        self,
        fault: Fault,
        explorer: ScheduleExplorer,
        workload: Callable[[], Workload],
        replay: Callable[[RunConfig, int], str],
    ) -> Finding:
        found, coverage = fault.diagnostic, self._coverage[-1]
        if isinstance(found, Hang) and coverage.errors < _MOST_REPLAYS:
            advise_depths(found, explorer, workload(), fault.config)
        finding = Finding(found, "error" if found.code in FAULTS else found.severity)
        finding.dispatch = fault.dispatch
        self._findings.append(finding)
        if finding.severity == "error":
            coverage.errors += 1
        config: RunConfig | None = fault.config._replace(delay=fault.delay)
        if found.code in FAULTS and coverage.errors <= _MOST_REPLAYS:
            config = explorer.reproduce(workload(), fault)
        if config:
            finding.replay = replay(config, self._dispatches)
        return finding

    def verdict(self) -> Verdict:
        """An error takes the place of the compiler's warning about the same mistake."""
        found = [*self._report.errors, *self._report.warnings, *self._findings]
        errors = [item for item in found if item.severity == "error"]
        superseded = {(error.code, error.line) for error in errors}
        if any(finding.code == Code.QUEUE_OVERFLOW for finding in self._findings):
            superseded |= {(Code.QUEUE_OVERFLOW, item.line) for item in self._report.warnings}
        warnings = [
            w for w in found if w.severity != "error" and (w.code, w.line) not in superseded
        ]
        return Verdict([*errors, *warnings], self._coverage)


def _is_certain(fault: Fault, proofs: Proofs) -> bool:
    """Tells whether the fault is about the tokens of a channel that is proved never to balance."""
    if fault.diagnostic.code not in (Code.LEFTOVER_TOKEN, Code.MISSING_TOKEN) or not fault.delay:
        return False
    return fault.delay.channel.control in proofs.unbalanced
