"""Asks a judge about sets of arguments, here or in workers, and keeps what it has said.

What is kept and what is charged to the budget depend only on the order in which the results are
taken. A worker merely computes some of them ahead of time.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from hashlib import blake2b
from typing import Literal, NamedTuple

from codegen.checker.arguments import Space
from codegen.checker.outcome import Call, Fault, Outcome, Trial
from codegen.checker.runner import Runner
from codegen.checker.workers import WorkerDied, in_workers
from codegen.diag import Code, CodegenError, Diagnostic, error_at
from codegen.ir.control import Program
from codegen.prover.boxes import Values, size_of
from codegen.prover.budget import RAISE_IT, OutOfBudget

Judge = Callable[[Call], Outcome]

_WORK_PER_SET = 100


class Attempt(NamedTuple):
    kind: Literal["judged", "same", "refused", "long"]
    """A set is the `same` if an earlier one gave its stream, and `long` if its work ran out."""
    work: int
    outcome: Outcome
    status: str = ""
    """The C has refused the set with this code."""
    stream: bytes = b""
    """This is a digest of the stream."""
    stream_work: int = 0


class Smallest(NamedTuple):
    """The smallest set that has shown a fault."""

    values: Values
    fault: Fault
    work: int


class Attempts:
    """The attempts of one sweep."""

    def __init__(self, program: Program, space: Space, runner: Runner, judge: Judge) -> None:
        self.outcome = Outcome()
        """This has all that was found, but for the faults."""
        self.faults: dict[object, Smallest] = {}
        self.taken: dict[Values, tuple[object, ...]] = {}
        """Each set that the C has taken comes with the keys of its faults."""
        self.judged: list[Values] = []
        """These are the sets that were taken, less those whose stream was known."""
        self.refused: dict[Values, str] = {}
        self.long: dict[Values, int] = {}
        """So much work was spent on each of these sets, in vain."""
        self.costs: list[int] = []
        self.has_same_streams = False
        self._program, self._space, self._runner, self._judge = program, space, runner, judge
        self._streams = set[bytes]()
        self._findings = set[str]()

    def __contains__(self, values: Values) -> bool:
        return values in self.taken or values in self.refused or values in self.long

    @property
    def is_decided(self) -> bool:
        """There is a fault, or the judge will ask for the whole sweep again."""
        return bool(self.faults or self.outcome.inherited)

    def make(self, values: Values, most_work: float, is_last: bool = False) -> None:
        """A long set gets a second try if it `is_last`, and then all its doubts stand."""
        if self._needs(values, is_last):
            self._keep(values, self._attempt(values, most_work, is_last))

    def make_all(
        self, sets: Iterable[Values], most_work: float, workers: int, is_last: bool = False
    ) -> Generator[Values, None, None]:
        """Yields each set once it is tried. Making attempts must not change what `sets` yields."""

        def ahead(values: Values) -> tuple[Attempt, set[str]] | None:
            if not self._needs(values, is_last):
                return None
            attempt = self._attempt(values, most_work, is_last)
            self._keep(values, attempt)
            plain = replace(attempt.outcome, faults={}, doubts={}, warnings={})
            findings = _findings_of(attempt.outcome)
            return None if attempt.outcome.faults else (attempt._replace(outcome=plain), findings)

        if workers > 1:
            self._runner.streams.compile(self._program)
        try:
            with closing(in_workers(ahead, sets, workers)) as results:
                for values, result in results:
                    if result and self._needs(values, is_last) and self._is_whole(*result):
                        self._keep(values, result[0])
                    else:
                        self.make(values, most_work, is_last)
                    yield values
        except WorkerDied as error:
            message = f"a process that was checking @{self._program.name} has died: {error}"
            help = "if memory has run out, `taskset -c 0` keeps the check in one process"
            raise error_at(Code.INTERNAL, self._program.loc, message, help) from None

    def refusal_of(self, values: Values) -> Diagnostic | None:
        """Gives the error with which the C refuses a set."""
        with suppress(OutOfBudget):
            try:
                self._judge(Call(self._program.name, values))
            except CodegenError as error:
                return error.diagnostics[0]
        return None

    def blame(self, values: Values, refusal: Diagnostic) -> None:
        self.refused.pop(values, None)
        self._keep(values, Attempt("judged", 0, self._as_fault(values, refusal)))

    def _needs(self, values: Values, is_last: bool) -> bool:
        return values not in self or (is_last and values in self.long)

    def _is_whole(self, attempt: Attempt, findings: set[str]) -> bool:
        """Diagnostics do not leave a worker, so a set that has a new one is tried again here."""
        is_known = attempt.kind != "same" or attempt.stream in self._streams
        return is_known and findings <= self._findings

    def _attempt(self, values: Values, most_work: float, is_last: bool) -> Attempt:
        """This leaves the budget as it was."""
        budget = self._runner.budget
        start = budget.spent
        try:
            with budget.allowing(most_work):
                attempt = self._ask(values, is_last)
        except OutOfBudget:
            attempt = Attempt("long", 0, Outcome())
        work, budget.spent = int(min(budget.spent - start, most_work)), start
        outcome = attempt.outcome
        is_cut_short = any(RAISE_IT in doubt.help for doubt in outcome.doubts.values())
        if is_cut_short and not outcome.faults and not is_last:
            attempt = Attempt("long", 0, Outcome())
        return attempt._replace(work=work)

    def _ask(self, values: Values, is_last: bool) -> Attempt:
        call, budget = Call(self._program.name, values), self._runner.budget
        start, digest, outcome = budget.spent, b"", Outcome()
        budget.spend(_WORK_PER_SET)
        if values and not self._program.needs_firmware:
            try:
                stream = self._runner.streams.of(call, locates=False)
                digest = blake2b(stream.words, digest_size=16).digest()
            except CodegenError as error:
                if self._space.is_excluded_by(status := error.diagnostics[0].code, values):
                    return Attempt("refused", 0, outcome, status)
                if status == Code.TOO_LARGE and not is_last:
                    budget.spend(int(budget.left) + 1)
        stream_work = budget.spent - start
        if digest in self._streams:
            return Attempt("same", 0, outcome, stream=digest, stream_work=stream_work)
        try:
            outcome = self._judge(call)
        except CodegenError as error:
            found = error.diagnostics[0]
            if self._space.is_excluded_by(found.code, values):
                return Attempt("refused", 0, outcome, found.code)
            if found.code != Code.TOO_LARGE:
                return Attempt("judged", 0, self._as_fault(values, found))
            help = "leave out such arguments with --args, a declared range or an assertion"
            outcome.doubt(Code.TOO_LARGE, found._loc, found.message, help)
        return Attempt("judged", 0, outcome, stream=digest, stream_work=stream_work)

    def _as_fault(self, values: Values, refusal: Diagnostic) -> Outcome:
        outcome = Outcome()
        outcome.add_fault(Fault(refusal, Trial((Call(self._program.name, values),))))
        return outcome

    def _keep(self, values: Values, attempt: Attempt) -> None:
        if attempt.stream in self._streams:  # A worker knows only the streams that it has met.
            attempt = Attempt("same", attempt.stream_work, Outcome())
            self.has_same_streams = True
        self._runner.budget.spent += attempt.work - self.long.pop(values, 0)
        self.costs.append(attempt.work)
        outcome = attempt.outcome
        if attempt.kind == "long":
            self.long[values] = attempt.work
        elif attempt.kind == "refused":
            self.refused[values] = attempt.status
        else:
            self.taken[values] = tuple(outcome.faults)
        if attempt.kind == "judged":
            self.judged.append(values)
        if attempt.stream and not outcome.faults:
            self._streams.add(attempt.stream)
        for key, fault in outcome.faults.items():
            if key not in self.faults or size_of(values) < size_of(self.faults[key].values):
                self.faults[key] = Smallest(values, fault, attempt.work)
        self._findings |= _findings_of(outcome)
        self.outcome.add(replace(outcome, faults={}))


def _findings_of(outcome: Outcome) -> set[str]:
    doubts = {f"doubt {key}" for key in outcome.doubts}
    return doubts | {f"warning {key}" for key in outcome.warnings}
