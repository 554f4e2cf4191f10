"""Checks one sequence over its arguments, and finds the smallest that show each fault."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.checker.arguments import Space, Values, size_of
from codegen.checker.explorer import Fault, Firmware, ScheduleExplorer, Stream, TooLong, Workload
from codegen.devices.txn import Loader
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report
from codegen.driver.options import Timing
from codegen.ir.control import Program
from codegen.sim.source_map import SourceMap
from codegen.txn.build import TooManyOps, build_stream

_MISTAKES = (Code.POOL_EXHAUSTED, Code.DOUBLE_FREE, Code.AWAIT_WITHOUT_TOKEN)
"""Statuses that blame the sequence, whatever the arguments."""
_PRECONDITIONS = (Code.ARGUMENT_RANGE, Code.ASSERTION)
_WORK, _WORK_IF_GIVEN = 200_000, 2_000_000
_MOST_SHRUNK = 20
"""Faults, beyond which their arguments stay as they were found."""


class Search:
    def __init__(
        self,
        program: Program,
        space: Space,
        explorer: ScheduleExplorer,
        loader: Loader,
        given: Sequence[object],
    ) -> None:
        self.results: dict[Values, list[Fault]] = {}
        self.refusals: dict[Values, Diagnostic] = {}
        """Arguments that the C does not take."""
        self.too_long = 0
        self._program = program
        self._space = space
        self._judge = explorer
        self._loader = loader
        self._given = given
        self._budget = _WORK_IF_GIVEN if space.is_given else _WORK
        self._end = explorer.work + self._budget

    def subject(self, values: Values, most_ops: float = float("inf")) -> Workload:
        program = self._program
        if program.needs_firmware:
            return Firmware(program.name, [*self._given, *values])
        stream = build_stream(program, values, self._loader, Report(), most_ops)
        return Stream(stream.words, program.buffers, self._given, SourceMap.of(stream))

    def run(self, report: Report) -> list[tuple[Values, Fault]]:
        """Each fault once, with the smallest arguments."""
        explorer, start = self._judge, self._judge.work
        report.activity = "checking", lambda: min((explorer.work - start) / self._budget, 1)
        diagonal = self._space.diagonal()
        taken = (values for values in diagonal if self._faults(values) is not None)
        small = [values for values, _ in zip(taken, range(3), strict=False)]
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
        """Those that are refused whatever is guessed for the other scalars."""
        taken = set(map(self._space.meant_part, self.results)) | {None}
        for values, found in list(self.refusals.items()):
            if self._space.meant_part(values) not in taken and found.code not in _PRECONDITIONS:
                self.results[values] = [Fault(self.refusals.pop(values), Timing(), None)]

    def _faults(self, values: Values) -> list[Fault] | None:
        """None for arguments that are refused, or whose run is too long. The first has no limit."""
        explorer = self._judge
        if values in self.results or values in self.refusals:
            return self.results.get(values)
        is_limited = bool(self.results) and self._space.size > 2
        most = min(self._end - explorer.work, self._budget // 4) if is_limited else float("inf")
        explorer.most_work = explorer.work + most
        explorer.work += 10
        try:
            self.results[values] = explorer.faults(self.subject(values, most))
        except (TooLong, TooManyOps):
            self.too_long += 1
            explorer.work = max(explorer.work, int(explorer.most_work))
        except CodegenError as error:
            (found,) = error.diagnostics
            is_meant = self._space.is_meant and found.code not in _PRECONDITIONS
            if is_meant or found.code in _MISTAKES:
                self.results[values] = [Fault(found, Timing(), None)]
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
            low = max(-(choices[0] // choices.step), 0)  # The first that is not negative.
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
