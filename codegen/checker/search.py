"""Checks one sequence over its arguments, and finds the smallest that show each fault."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice

from codegen.checker.arguments import Space, Values, size_of
from codegen.checker.budget import RAISE_IT, Budget, OutOfBudget
from codegen.checker.coverage import Coverage
from codegen.checker.dispatches import Judge
from codegen.checker.outcome import Call, Fault, Outcome, Trial
from codegen.checker.proofs import Proofs
from codegen.diag import Code, CodegenError, Diagnostic, counted, error_at
from codegen.ir.control import Program

_MISTAKES = (Code.POOL_EXHAUSTED, Code.DOUBLE_FREE, Code.AWAIT_WITHOUT_TOKEN)
"""These statuses blame the sequence, whatever the arguments."""
_PRECONDITIONS = (Code.ARGUMENT_RANGE, Code.ASSERTION)
_MOST_SHRUNK = 20
"""Smaller arguments are sought for only so many faults."""


class Search:
    def __init__(self, program: Program, space: Space, budget: Budget) -> None:
        self.results: dict[Values, Outcome] = {}
        self.refusals: dict[Values, Diagnostic] = {}
        """The C does not take these arguments."""
        self._program = program
        self._space = space
        self._budget = budget

    def sweep(self, judge: Judge) -> Outcome:
        """Gives each fault once, with the smallest arguments that show it."""
        self._judge, outcome, program = judge, Outcome(), self._program
        diagonal = self._space.diagonal()
        with suppress(OutOfBudget):
            taken = (values for values in diagonal if self._outcome(values) is not None)
            small = list(islice(taken, 3))
            for values in self._space.around(small[-1] if small else diagonal[0]):
                self._outcome(values)
        if self._space.is_given:
            self._blame_given_values()
        if not self.results and self.refusals:
            first = next(iter(self.refusals.values()))
            help = "the sequence takes none of the arguments that were tried; give some with --args"
            raise error_at(Code(first.code), first._loc, first.message, help)
        for values in sorted(self.results, key=size_of):
            outcome.add(self.results[values])
        with suppress(OutOfBudget), self._budget.allowing(self._budget.limit):
            for key, fault in list(outcome.faults.items())[:_MOST_SHRUNK]:
                outcome.faults[key] = self._shrunk(fault)
        if len(self.results) + len(self.refusals) < self._space.size and not outcome.faults:
            message = f"not all arguments of @{program.name} are covered"
            outcome.doubt(Code.UNCOVERED_ARGUMENTS, program.loc, message, RAISE_IT)
        return outcome

    def describe(self, coverage: Coverage, proofs: Proofs) -> None:
        names = self._space.names
        if names:
            coverage.tried = [dict(zip(names, v, strict=True)) for v in sorted(self.results)]
            coverage.arguments = f"tried {counted(len(self.results), 'set')}"
            claims = {
                "each wait has its token, and none is left": proofs.tokens,
                "no pool runs dry": proofs.pools,
                "no queue overflows": proofs.queues,
            }
            coverage.proved = [text for text, holds in claims.items() if holds]

    def _refused(self, values: Values, found: Diagnostic) -> Outcome:
        outcome = Outcome()
        outcome.add_fault(Fault(found, Trial((Call(self._program.name, values),))))
        return outcome

    def _blame_given_values(self) -> None:
        """A given value is at fault if the C refuses it with all values of the other scalars."""
        taken = set(map(self._space.stated_part, self.results)) | {None}
        for values, found in list(self.refusals.items()):
            if self._space.stated_part(values) not in taken and found.code not in _PRECONDITIONS:
                self.results[values] = self._refused(values, self.refusals.pop(values))

    def _outcome(self, values: Values) -> Outcome | None:
        """Returns None if the C refuses the values."""
        if values in self.results or values in self.refusals:
            return self.results.get(values)
        try:
            self.results[values] = self._judge(Call(self._program.name, values))
        except CodegenError as error:
            (found,) = error.diagnostics
            is_stated = self._space.is_stated and found.code not in _PRECONDITIONS
            if is_stated or found.code in _MISTAKES:
                self.results[values] = self._refused(values, found)
            else:
                self.refusals[values] = found
        return self.results.get(values)

    def _shrunk(self, fault: Fault) -> Fault:
        """Takes each scalar in turn: doubles it from its least value, and then bisects."""
        values = fault.trial.calls[-1].values
        for k, domain in enumerate(self._space.domains):
            choices = domain.values
            low = max(-(choices[0] // choices.step), 0)  # Negative values are left out.
            high = (values[k] - choices[0]) // choices.step
            least = low
            while low < high:
                middle = min((low + high) // 2, 2 * low - least)
                other = (*values[:k], choices[middle], *values[k + 1 :])
                if same := (self._outcome(other) or Outcome()).faults.get(fault.key):
                    values, fault, high = other, same, middle
                else:
                    low = middle + 1
        return fault
