"""Which statement, in which loop iterations, each op of a call comes from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from codegen.diag import CodegenError, Iteration, Report
from codegen.ir import control as c
from codegen.ir.interpreter import Action, ControllerTrace, Interpreter, OutcomeUnknown
from codegen.txn.encode import Encoder


class Origin(NamedTuple):
    statement: Action
    run_time_iterations: tuple[Iteration, ...]
    ops: range
    """The numbers of all the ops that the statement gave this time."""

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """The iteration of each loop around the statement, unrolled or not, outermost first."""
        both = (*self.run_time_iterations, *self.statement.loc.iterations)
        return tuple(sorted(both, key=lambda item: item.loop.offset))


class Origins:
    """Evaluates the program only when it is asked, and only as far as the op in question.

    The ops are those of the TXN stream, unless `count_ops` gives a statement another number.
    """

    def __init__(
        self,
        program: c.Program,
        arguments: Sequence[int],
        count_ops: Callable[[Action], int] | None = None,
        controller: ControllerTrace | None = None,
    ) -> None:
        self.loc = program.loc
        self.design = program.design
        self._found: list[Origin] = []
        self._rest = _trace(program, arguments, count_ops, controller)

    def of(self, op: int) -> Origin | None:
        """Gives None if the call ends or fails before that op."""
        while not self._found or self._found[-1].ops.stop <= op:
            origin = next(self._rest, None)
            if origin is None:
                return None
            self._found.append(origin)
        origin = self._found[bisect_right(self._found, op, key=lambda found: found.ops.stop)]
        return origin if op in origin.ops else None


def _trace(
    program: c.Program,
    arguments: Sequence[int],
    count_ops: Callable[[Action], int] | None,
    controller: ControllerTrace | None,
) -> Iterator[Origin]:
    encode = Encoder(program.design.device, "elf").encode  # Each loader gets as many ops.
    interpreter, ops = Interpreter(program, arguments, Report(), controller), range(0)
    counts: dict[int, int] = {}
    with suppress(CodegenError, OutcomeUnknown):
        for s in interpreter.actions():
            if id(s) not in counts:
                counts[id(s)] = count_ops(s) if count_ops else len(encode(s))
            ops = range(ops.stop, ops.stop + counts[id(s)])
            yield Origin(s, interpreter.iterations(), ops)
