"""Refuses a declared range that holds a value with which no call can succeed.

The search takes a bounded amount of work, so it may leave a value to the checks of the C. What it
reports is certain: every call with that value fails, and one of them passes all the asserts.
"""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from itertools import islice, product

from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.ir import control as c
from codegen.ir.interpreter import Interpreter, OutcomeUnknown, TooLong
from codegen.prover.box_interpreter import BoxInterpreter
from codegen.prover.boxes import Box, Values, count, only, replaced, smallest, volume
from codegen.prover.budget import Budget, OutOfBudget

_WORK = 30_000
"""Each scalar gets so much, in the units of `Budget`."""
_WITNESSES = 8
_WITNESS_TRIPS = 1 << 16
_LIMITS = frozenset(Code) - {Code.ASSERTION, Code.ARGUMENT_RANGE}


def refuse_sure_failures(program: c.Program, report: Report) -> c.Program:
    """Changes nothing."""
    if program.hides_asserts:
        return program
    statements = list(c.walk(program.body))
    may_run_dry = any(type(s) is c.Pop and s.may_fail for s in statements)
    if may_run_dry or any(type(s) is c.Check and s.code in _LIMITS for s in statements):
        search = _Search(program, may_run_dry)
        for k, declared in enumerate(program.declared):
            if declared and (found := search.along(k)):
                report.add([_explained(program.scalars[k].name, *found)])
                break
    return program


def _explained(name: str, value: int, failure: Diagnostic) -> Diagnostic:
    error, cause = copy(failure), failure.message.replace("these arguments make", "that makes")
    error.message = f"{name}={value} is in its declared range, and is sure to fail: {cause}"
    error.help = f"declare a range without that value, or exclude it with an assert on {name}"
    return error


class _Search:
    def __init__(self, program: c.Program, may_run_dry: bool) -> None:
        self._program, self._may_run_dry, self._work = program, may_run_dry, Budget()
        self._limits = BoxInterpreter(program, self._work, _LIMITS).read
        self._asserts = BoxInterpreter(program, self._work, {Code.ASSERTION}).read
        self._box: Box = tuple(
            declared or range(var.low, var.high + 1)
            for var, declared in zip(program.scalars, program.declared, strict=True)
        )

    def along(self, k: int) -> tuple[int, Diagnostic] | None:
        """Gives the least such value of a scalar, or an end of its range if the work runs out.

        A range with an open end promises only its other one.
        """
        axis, var = self._box[k], self._program.scalars[k]
        ends = [axis[0]] if axis[0] - axis.step >= var.low else []
        if axis[-1] + axis.step <= var.high:
            ends.append(axis[-1])
        with suppress(OutOfBudget), self._work.allowing(_WORK):
            pending = [axis] if len(ends) == 2 else list(map(only, ends))
            while pending:
                piece = pending.pop()
                if not self._may_fail(k, piece):
                    continue
                if count(piece) > 1:
                    half = count(piece) // 2
                    pending += piece[half:], piece[:half]
                elif failure := self._failure(k, piece[0]):
                    return piece[0], failure
            if not self._may_run_dry:
                return None
        for value in ends:
            if failure := self._failure(k, value):
                return value, failure
        return None

    def _may_fail(self, k: int, piece: range) -> bool:
        """A value is not sure to fail if it passes beside one choice of the other scalars."""
        probe = replaced(tuple(map(only, smallest(self._box, 1))), k, piece)
        is_open = bool(self._limits(probe).open)
        return is_open and not self._asserts(replaced(self._box, k, piece)).is_refused

    def _failure(self, k: int, value: int) -> Diagnostic | None:
        box = replaced(self._box, k, only(value))
        if self._limits(box).is_refused:
            ends = (
                dict.fromkeys((low, axis[-1]))
                for low, axis in zip(smallest(box, 1), box, strict=True)
            )
            calls = islice(product(*ends), _WITNESSES)
            return next(filter(None, map(self._run, calls)), None)
        if self._may_run_dry and volume(box) == 1:
            return self._run(smallest(box))
        return None

    def _run(self, call: Values) -> Diagnostic | None:
        """Gives the call's failure, unless an assert may exclude the call."""
        if self._asserts(tuple(map(only, call))).open:
            return None
        try:
            for _ in Interpreter(self._program, call, Report(), None, _WITNESS_TRIPS).actions():
                pass
        except (TooLong, OutcomeUnknown):
            return None
        except CodegenError as error:
            return error.diagnostics[0]
        return None
