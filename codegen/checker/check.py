"""Checks sequences and streams one by one, and gathers what is found into a verdict."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from codegen.checker.arguments import Ranges, Space
from codegen.checker.closure import Sweep
from codegen.checker.coverage import Coverage
from codegen.checker.depths import advise_depths
from codegen.checker.dispatches import check_dispatches
from codegen.checker.loaders import with_sizes
from codegen.checker.outcome import Call, Fault, Outcome, Trial
from codegen.checker.proofs import Proofs, prove, prove_safe
from codegen.checker.replays import confirm
from codegen.checker.runner import Given, Runner
from codegen.checker.search import Search
from codegen.checker.sizes import least_sizes
from codegen.checker.triage import as_doubt
from codegen.checker.verdict import Finding, Verdict
from codegen.diag import Code, Diagnostic, Report
from codegen.prover.budget import RAISE_IT, USUAL_WORK, Budget, OutOfBudget
from codegen.sim.hangs import Hang
from codegen.sim.simulator import Simulator, StreamCall


class Subject(NamedTuple):
    """A design that is ready to be checked, with the user's stand-ins and kernels attached."""

    sim: Simulator
    given: Given
    before: tuple[Call, ...]
    """These are dispatched once, before the sequence in question."""
    spell: Callable[[Trial], str]
    """Gives the `codegen run` that repeats a trial."""
    calls_user_code: bool
    """A kernel or a stand-in may be the user's own, and keep state from one run to the next."""
    is_as_written: bool
    """The user has added no stand-in, data or earlier dispatch to what the file says."""


class Checker:
    def __init__(self, report: Report, dispatches: int | None, budget: float) -> None:
        """`budget` is a multiple of the usual work, and each sequence gets as much."""
        self._dispatches = dispatches
        self._work = budget * USUAL_WORK
        self._findings: list[Diagnostic] = []
        self._coverage: list[Coverage] = []
        self._report = report

    def check_sequence(self, subject: Subject, sequence: str, name: str, ranges: Ranges) -> None:
        """The summary calls the sequence by `name`."""
        sim, report, known = subject.sim, self._report, len(self._report.warnings)
        program = sim.programs.program(sequence, report)
        proofs = prove(program, report.warnings[known:], sim.loaded.configuration)
        runner = Runner(sim, Budget(self._work), subject.given)
        prover = partial(prove_safe, sim, program, runner.budget) if subject.is_as_written else None
        space = Space(program, ranges)
        search = Search(program, space, runner, not subject.calls_user_code, prover)
        report.activity = f"checking {name}", search.progress
        coverage = self._check(name, subject, runner, search.sweep, proofs)
        search.describe(coverage, proofs)

    def check_stream(self, subject: Subject, call: StreamCall) -> None:
        sim = subject.sim
        buffers = with_sizes(call.stream, call.buffers, sim.device, sim.programs.options)
        runner = Runner(sim, Budget(self._work), subject.given, call._replace(buffers=buffers))
        stream, budget = call.stream, runner.budget
        name, loader = stream.name, "elf" if stream.is_elf else sim.programs.options.loader
        if stream.packaging and stream.packaging.title:
            name = f"{stream.packaging.title} of {name}"
        sizes = least_sizes(stream, sim.device, loader, sim.loaded.configuration.registers or {})
        self._report.activity = f"checking {name}", lambda: budget.spent / self._work
        self._check(name, subject, runner, lambda judge: judge(Call()), None).least_bytes = sizes

    def _check(
        self, name: str, subject: Subject, runner: Runner, sweep: Sweep, proofs: Proofs | None
    ) -> Coverage:
        budget = runner.budget
        try:
            outcome = check_dispatches(runner, subject.before, sweep, self._dispatches)
        except OutOfBudget:
            outcome = Outcome()
            message = f"the budget has run out before {name} was covered"
            outcome.doubt(Code.OUT_OF_BUDGET, subject.sim.loc, message, RAISE_IT)
        self._report.activity = "running replays", None
        with budget.allowing(max(self._work, USUAL_WORK)):
            findings = [
                _finding(subject, runner, proofs, *pair) for pair in confirm(runner, outcome)
            ]
        self._findings += [*findings, *outcome.warnings.values()]
        faulty = [finding.dispatch for finding in findings]
        coverage = Coverage(name, subject.sim, outcome, faulty, self._dispatches)
        self._coverage.append(coverage)
        return coverage

    def verdict(self) -> Verdict:
        """An error takes the place of the compiler's warning about the same mistake."""
        refusals = {error: as_doubt(error) for error in self._report.errors}
        certain = [error for error, doubt in refusals.items() if not doubt]
        found = [*certain, *self._report.warnings, *self._findings]
        errors = [item for item in found if item.severity == "error"]
        doubts = [*filter(None, refusals.values())]
        doubts += [doubt for coverage in self._coverage for doubt in coverage.doubts]
        superseded = {(item.code, item.line) for item in (*errors, *doubts)}
        if any(finding.code == Code.QUEUE_OVERFLOW for finding in self._findings):
            superseded |= {(Code.QUEUE_OVERFLOW, item.line) for item in self._report.warnings}
        warnings = [
            w for w in found if w.severity != "error" and (w.code, w.line) not in superseded
        ]
        return Verdict([*errors, *doubts, *warnings], doubts, self._coverage)


def _finding(
    subject: Subject, runner: Runner, proofs: Proofs | None, fault: Fault, replay: Trial
) -> Finding:
    if isinstance(fault.diagnostic, Hang):
        advise_depths(fault.diagnostic, runner, fault.trial)
    arguments = subject.sim.programs.named(*fault.trial.calls[-1])
    holds_for_all = not arguments or _is_certain(fault, proofs)
    dispatch = len(fault.trial.calls) - len(subject.before)
    return Finding(fault.diagnostic, arguments, dispatch, holds_for_all, subject.spell(replay))


def _is_certain(fault: Fault, proofs: Proofs | None) -> bool:
    """Tells whether the fault is about the tokens of a channel that is proved never to balance."""
    is_about_tokens = fault.diagnostic.code in (Code.LEFTOVER_TOKEN, Code.MISSING_TOKEN)
    if not (is_about_tokens and fault.delay and proofs):
        return False
    return fault.delay.channel.control in proofs.unbalanced
