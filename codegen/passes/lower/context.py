"""What the lowering of every op shares."""

from __future__ import annotations

from functools import cached_property

from codegen.codes import Code
from codegen.diagnostics import Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.checks import Checker
from codegen.ir.design import Channel, Team
from codegen.ir.expr import Int
from codegen.passes.lower.host_buffers import HostBuffers

LOOSE_TYPES_HELP = "if it is the type of the buffer that is too small, pass --loose-types"


class Context(Checker):
    def __init__(self, sequence: ir.Sequence, report: Report, loose_types: bool) -> None:
        super().__init__(sequence.loc)
        self.sequence = sequence
        self.report = report
        self.loose_types = loose_types
        self.host_buffers = HostBuffers(sequence.buffers, loose_types)
        self.values: dict[ir.Value, Int] = {}
        self.watches = sequence.team != Team()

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

    @cached_property
    def scratchpad(self) -> ir.CreateScratchpad | None:
        """The first that the sequence creates, wherever that is."""
        ops = traverse.walk(self.sequence.body)
        return next((op for op in ops if type(op) is ir.CreateScratchpad), None)

    def check_scratchpad_index(self, word: int) -> None:
        if self.scratchpad:
            last = self.scratchpad.size_bytes // 4 - 1
            self.within(word, 0, last, Code.FIELD_RANGE, "the index into the scratchpad")

    def warn(self, code: Code, message: str, help: str = "") -> None:
        self.report.warn(code, self.loc, self.about(message), help)
