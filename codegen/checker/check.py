"""`codegen check`: from a file, or a bare stream, to a verdict."""

from __future__ import annotations

import os
import shlex
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from codegen.checker.arguments import Ranges, Space
from codegen.checker.explorer import FAULTS, OTHER_TIMINGS, Fault, ScheduleExplorer, Workload
from codegen.checker.explorer import Stream as StreamWorkload
from codegen.checker.loaders import room_for_buffers
from codegen.checker.proofs import Proofs, prove
from codegen.checker.search import Search
from codegen.checker.verdict import Coverage, Finding, Verdict, spelled
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report, counted
from codegen.diag.source import start_of
from codegen.driver.inputs import design_and_stream, read_file, select
from codegen.driver.options import Options, Selection, flags_of
from codegen.frontend import Input, SequenceDecl, place_of
from codegen.ir.control import Program
from codegen.ir.design import HostBuffer
from codegen.sim.simulator import Simulator, open_for_stream
from codegen.sim.source_map import SourceMap
from codegen.support.files import StrPath
from codegen.txn.stream import Stream

_OPEN = {
    "MERGE": "packets merge",
    "LOCK": "a lock has rivals, or is tested for one value",
    "RESET": "a channel is reset while it may run",
    "MEMORY": "the sequence shares memory with a core",
    "STATUS": "a poll needs a state of a channel that passes",
    "ATTEMPT": "a wait may time out",
}
_MOST_REPLAYS = 20


class Request(NamedTuple):
    selection: Selection
    options: Options
    arguments: Ranges
    stream: bytes | StrPath | None
    equip: Callable[[Simulator], object]
    """Attaches the user's stand-ins and kernels."""
    inputs: Callable[[Simulator, Sequence[HostBuffer]], Sequence[object]]
    flags: list[str]
    """What a replay needs, but for what the check knows itself."""


def check(file: Input, request: Request, report: Report) -> Verdict:
    """`file` is a design or a bare stream. Errors of any kind are in the verdict."""
    checker = _Checker(file, request, report)
    try:
        design, stream = design_and_stream(file, request.stream)
        if stream:
            checker.stream(design, stream)
        else:
            checker.design(file)
    except CodegenError as error:
        report.add(error.diagnostics)
    errors = [*report.errors, *(f for f in checker.findings if f.severity == "error")]
    superseded = {(error.code, error.line) for error in errors}
    superseded |= {(Code.QUEUE_OVERFLOW, w.line) for w in report.warnings if checker.saw_overflow}
    warnings = [*report.warnings, *(f for f in checker.findings if f.severity != "error")]
    kept = [warning for warning in warnings if (warning.code, warning.line) not in superseded]
    return Verdict([*errors, *kept], checker.coverage)


class _Checker:
    def __init__(self, file: Input, request: Request, report: Report) -> None:
        self._path = (
            os.fspath(file) if isinstance(file, str | os.PathLike) else place_of(file).source.name
        )
        self.findings: list[Finding] = []
        self.coverage: list[Coverage] = []
        self._request = request
        self._report = report

    @property
    def saw_overflow(self) -> bool:
        return any(finding.code == Code.QUEUE_OVERFLOW for finding in self.findings)

    def _prepare(self, sim: Simulator) -> ScheduleExplorer:
        sim.skips_kernels = True
        self._request.equip(sim)
        return ScheduleExplorer(sim)

    def design(self, file: Input) -> None:
        request, module = self._request, read_file(file, self._report)
        entries = select(module.entries, request.selection._replace(single=bool(request.arguments)))
        for entry in entries:
            try:
                image = next(image for image in module.images if image.name == entry.device)
                sim = Simulator(module, image, request.options, self._report)
                names = [f"--device={entry.device}", f"--sequence={entry.name}"]
                self._sequence(sim, entry, names * (len(module.entries) > 1))
            except CodegenError as error:
                self._report.add(error.diagnostics)

    def _sequence(self, sim: Simulator, entry: SequenceDecl, flags: list[str]) -> None:
        request, known = self._request, len(self._report.warnings)
        program = sim.program(entry.name)
        proofs = prove(program, self._report.warnings[known:], sim.loaded.configuration)
        explorer, space = self._prepare(sim), Space(program, request.arguments)
        given = request.inputs(sim, program.buffers)
        search = Search(program, space, explorer, request.options.loader, given)
        found = search.run(self._report)
        if not search.results:
            raise CodegenError([_nothing_taken(next(iter(search.refusals.values())))])
        names = [scalar.name for scalar in program.scalars]
        coverage = self._cover(f"@{program.name} on {sim.device.name}", sim, explorer)
        for values, fault in found:
            arguments = dict(zip(names, values, strict=True))
            more = [*flags, *[f"--args={spelled(arguments)}"] * bool(names)]
            finding = self._add(fault, sim, explorer, partial(search.subject, values), more)
            finding.arguments = arguments
            finding.holds_for_all = not names or _is_certain(fault, proofs)
        if names:
            coverage.tried = [dict(zip(names, v, strict=True)) for v in sorted(search.results)]
            coverage.arguments = _tried(program, space, search)
            coverage.proved = _proved(proofs)

    def stream(self, file: Input | None, stream: Stream) -> None:
        request = self._request
        sim = open_for_stream(file, stream, request.selection, request.options, self._report)
        if request.arguments:
            raise sim.misuse("a finished stream takes no --args")
        sim.require_fit(stream)
        explorer = self._prepare(sim)
        buffers = sim.stream_buffers(stream, request.selection.sequence)
        given = list(request.inputs(sim, buffers))
        room_for_buffers(stream, buffers, given, sim.device, request.options.loader, self._report)
        subject = StreamWorkload(
            array("I", stream.words), buffers, given, SourceMap(start_of(stream.name))
        )
        faults = explorer.faults(subject)
        self._cover(f"{stream.name} on {sim.device.name}", sim, explorer)
        pairs = zip(("--device", "--sequence"), request.selection, strict=False)
        flags = [f"{flag}={name}" for flag, name in pairs if name]
        flags += [f"--stream={stream.name}"] * (file is not None)
        for fault in faults:
            self._add(fault, sim, explorer, lambda: subject, flags).holds_for_all = True

    def _add(
        self,
        fault: Fault,
        sim: Simulator,
        explorer: ScheduleExplorer,
        subject: Callable[[], Workload],
        flags: list[str],
    ) -> Finding:
        found = fault.diagnostic
        finding = Finding(found, "error" if found.code in FAULTS else found.severity)
        self.findings.append(finding)
        self.coverage[-1].errors += finding.severity == "error"
        witness = fault.timing, fault.pause
        if found.code in FAULTS and self.coverage[-1].errors <= _MOST_REPLAYS:
            if (shown := explorer.witness(subject(), fault)) is None:
                return finding
            witness = shown
        (schedule, seed, *_), pause = witness
        flags = [*flags, *flags_of(self._request.options)]
        flags += ["--skip-kernels"] * bool(sim.kernel_names() - sim.kernels.keys())
        flags += [f"--schedule={schedule}"] * (schedule != "eager")
        flags += [f"--seed={seed}"] * bool(seed)
        flags += [f"--delay={sim.loaded.key_of(pause.channel)}={pause.words}"] if pause else []
        finding.replay = shlex.join(["codegen", "run", self._path, *self._request.flags, *flags])
        return finding

    def _cover(self, title: str, sim: Simulator, explorer: ScheduleExplorer) -> Coverage:
        coverage = Coverage(title)
        self.coverage.append(coverage)
        if reasons := [text for name, text in _OPEN.items() if name in explorer.nondeterminism]:
            coverage.timings = (
                f"all that keep one of the orders of {1 + len(OTHER_TIMINGS)} runs; "
                f"the order is open, since {' and '.join(reasons)}"
            )
        skipped = sorted(sim.kernel_names() - sim.kernels.keys())
        has_cores = bool(sim.loaded.cores)
        assumptions = {
            "the file has no dataflow: channels without a stand-in are independent, and drain "
            "in the end": sim.loaded.configuration.is_open,
            "locks, polls and descriptors of the parts that are not in the file do their share": (
                "FOREIGN" in explorer.nondeterminism
            ),
            f"the kernels {', '.join(skipped)} use no lock, and decide none": skipped,
            "a route buffers as much as here, so a short send ends before its receiver starts": (
                "BUFFERED" in explorer.nondeterminism
            ),
            "an assertion that fails after an attempt is meant to": "GAVE_UP"
            in explorer.nondeterminism,
            "cores use their locks the same way for any data": has_cores,
            "no race in the memory beyond the first 64 million words": "TOO_MUCH"
            in explorer.nondeterminism,
        }
        coverage.assumed = [text for text, applies in assumptions.items() if applies]
        return coverage


def _nothing_taken(refusal: Diagnostic) -> Diagnostic:
    help = "the sequence takes none of the arguments that were tried; give some with --args"
    return Diagnostic("error", Code(refusal.code), refusal._loc, refusal.message, help)


def _is_certain(fault: Fault, proofs: Proofs) -> bool:
    is_about_tokens = fault.diagnostic.code in (Code.LEFTOVER_TOKEN, Code.MISSING_TOKEN)
    return is_about_tokens and bool(
        fault.pause and fault.pause.channel.control in proofs.unbalanced
    )


def _proved(proofs: Proofs) -> list[str]:
    claims = {
        "each wait has its token, and none is left": proofs.tokens,
        "no pool runs dry": proofs.pools,
        "no queue overflows": proofs.queues,
    }
    return [text for text, holds in claims.items() if holds]


def _tried(program: Program, space: Space, search: Search) -> str:
    spans = []
    for k, (scalar, domain) in enumerate(zip(program.scalars, space.domains, strict=True)):
        least, most = (pick(values[k] for values in search.results) for pick in (min, max))
        ends = domain.values[0], domain.values[-1]
        whole = " {}..{}".format(*ends) * (domain.is_meant and ends != (least, most))
        spans.append(
            f"{scalar.name}={least}{f'..{most}' * (most > least)} ({domain.origin}{whole})"
        )
    done = len(search.results) + len(search.refusals)
    share = f"all {done:,}" if done == space.size else counted(len(search.results), "set")
    share = f"{share} of {space.size:,}" if space.is_meant and done < space.size else share
    rest = [f"refused with a status: {len(search.refusals)}"] * bool(search.refusals)
    rest += [f"too long to check: {search.too_long}"] * bool(search.too_long)
    return "; ".join([f"tried {share}, in {', '.join(spans)}", *rest])
