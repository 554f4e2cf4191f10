"""What the lowering of every op shares."""

from __future__ import annotations

from codegen.codes import Code
from codegen.diagnostics import Report
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.design import Channel
from codegen.ir.expr import Int
from codegen.source import Loc


class Context(Checker):
    def __init__(self, loc: Loc, report: Report) -> None:
        super().__init__(loc)
        self.report = report
        self.values: dict[ir.Value, Int] = {}

    def get(self, operand: ir.Operand) -> Int:
        if isinstance(operand, int):
            return operand
        if operand.is_task:
            raise self.error(Code.NOT_A_TASK, f"{operand} is a task, where an integer is needed")
        return self.recall(self.values[operand])

    def bd_id(self, operand: ir.Operand, channel: Channel, what: str = "the descriptor id") -> Int:
        ids = channel.pool.ids
        if type(operand) is int and operand in ids:
            return operand
        help = f"{channel} reaches no others"
        return self.within(self.get(operand), ids[0], ids[-1], Code.ID_RANGE, what, help)

    def warn(self, code: Code, message: str, help: str = "") -> None:
        self.report.warn(code, self.loc, self.about(message), help)
