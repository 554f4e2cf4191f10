"""Builds the streams of a check's calls."""

from __future__ import annotations

from codegen.checker.budget import Budget
from codegen.checker.outcome import Call
from codegen.diag import Report
from codegen.sim.programs import Programs
from codegen.txn.build import TooManyOps, build_stream
from codegen.txn.stream import Stream

_WORK_PER_OP = 10
_KEPT = 4


class Streams:
    def __init__(self, programs: Programs, budget: Budget) -> None:
        self._programs = programs
        self._budget = budget
        self._recent: dict[Call, Stream] = {}

    def of(self, call: Call) -> Stream:
        """Raises the C's refusal of the arguments."""
        stream = self._recent.pop(call, None) or self._build(call)
        self._recent[call] = stream
        if len(self._recent) > _KEPT:
            del self._recent[next(iter(self._recent))]
        return stream

    def _build(self, call: Call) -> Stream:
        program, budget = self._programs.program(call.sequence, Report()), self._budget
        most_ops = budget.left / _WORK_PER_OP
        try:
            return build_stream(
                program, call.values, self._programs.options.loader, Report(), most_ops
            )
        except TooManyOps:
            budget.spend(int(budget.left) + 1)
            raise
