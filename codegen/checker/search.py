"""Checks one sequence over its arguments, and finds the smallest that show each fault."""

from __future__ import annotations

from itertools import islice

from codegen.checker.arguments import Space, Values, size_of
from codegen.checker.explorer import Fault, ScheduleExplorer, TooLong
from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.ir.control import Program
from codegen.sim.simulator import SequenceCall, StreamCall, Workload
from codegen.txn.build import TooManyOps, build_stream

_MISTAKES = (Code.POOL_EXHAUSTED, Code.DOUBLE_FREE, Code.AWAIT_WITHOUT_TOKEN)
"""These statuses blame the sequence, whatever the arguments."""
_PRECONDITIONS = (Code.ARGUMENT_RANGE, Code.ASSERTION)
_WORK, _WORK_IF_GIVEN = 200_000, 2_000_000
_MOST_SHRUNK = 20
"""Smaller arguments are sought for only so many faults."""


class Search:
    def __init__(self, program: Program, space: Space, explorer: ScheduleExplorer) -> None:
        self.results: dict[Values, list[Fault]] = {}
        self.refusals: dict[Values, Diagnostic] = {}
        """The C does not take these arguments."""
        self.too_long = 0
        self._program = program
        self._space = space
        self._explorer = explorer
        self._budget = _WORK_IF_GIVEN if space.is_given else _WORK
        self._end = explorer.work + self._budget

    def workload(self, values: Values, most_ops: float = float("inf")) -> Workload:
        program, given = self._program, self._explorer.given
        if program.needs_firmware:
            return SequenceCall(program.name, [*given, *values])
        loader = self._explorer.sim.programs.options.loader
        stream = build_stream(program, values, loader, Report(), most_ops)
        return StreamCall(stream, program.buffers, given)

    def run(self, report: Report) -> list[tuple[Values, Fault]]:
        """Returns each fault once, with the smallest arguments that show it."""
        explorer, start = self._explorer, self._explorer.work
        report.activity = "checking", lambda: min((explorer.work - start) / self._budget, 1)
        diagonal = self._space.diagonal()
        taken = (values for values in diagonal if self._faults(values) is not None)
        small = list(islice(taken, 3))
        for values in self._space.around(small[-1] if small else diagonal[0]):
            if explorer.work > self._end:
                break
            self._faults(values)
        for values in diagonal if explorer.work <= self._end else ():
            self._faults(values)

        if self._space.is_given:
            self._blame_given_values()

        first: dict[object, tuple[Values, Fault]] = {}
        for values in sorted(self.results, key=size_of):
            for fault in self.results[values]:
                first.setdefault(fault.key, (values, fault))
        self._end = explorer.work + self._budget
        found = list(first.values())
        return [*map(self._shrunk, found[:_MOST_SHRUNK]), *found[_MOST_SHRUNK:]]

    def _blame_given_values(self) -> None:
        """A given value is at fault if the C refuses it with all values of the other scalars."""
        taken = set(map(self._space.stated_part, self.results)) | {None}
        for values, found in list(self.refusals.items()):
            if self._space.stated_part(values) not in taken and found.code not in _PRECONDITIONS:
                self.results[values] = [Fault(self.refusals.pop(values))]

    def _faults(self, values: Values) -> list[Fault] | None:
        """Returns None if the C refuses the values or the run is too long. The first never is."""
        explorer = self._explorer
        if values in self.results or values in self.refusals:
            return self.results.get(values)
        is_limited = bool(self.results) and self._space.size > 2
        most = min(self._end - explorer.work, self._budget // 4) if is_limited else float("inf")
        explorer.most_work = explorer.work + most
        explorer.work += 10
        try:
            self.results[values] = explorer.faults(self.workload(values, most))
        except (TooLong, TooManyOps):
            self.too_long += 1
            explorer.work = max(explorer.work, int(explorer.most_work))
        except CodegenError as error:
            (found,) = error.diagnostics
            is_stated = self._space.is_stated and found.code not in _PRECONDITIONS
            if is_stated or found.code in _MISTAKES:
                self.results[values] = [Fault(found)]
            else:
                self.refusals[values] = found
        finally:
            explorer.most_work = float("inf")
        return self.results.get(values)

    def _shrunk(self, found: tuple[Values, Fault]) -> tuple[Values, Fault]:
        """Takes each scalar in turn: doubles it from its least value, and then bisects."""
        values, fault = found
        for k, domain in enumerate(self._space.domains):
            choices = domain.values
            low = max(-(choices[0] // choices.step), 0)  # Negative values are left out.
            high = (values[k] - choices[0]) // choices.step
            least = low
            while low < high:
                middle = min((low + high) // 2, 2 * low - least)
                other = (*values[:k], choices[middle], *values[k + 1 :])
                same = [f for f in self._faults(other) or () if f.key == fault.key]
                if same:
                    values, fault, high = other, same[0], middle
                else:
                    low = middle + 1
        return values, fault
