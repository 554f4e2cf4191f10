"""What the lowering of every op shares."""

from __future__ import annotations

from functools import cached_property

from codegen.devices import HOST_ADDRESS_BITS
from codegen.diag import Code, Report
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.checks import Checker
from codegen.ir.design import Channel, ControllerGroup
from codegen.ir.expr import Int
from codegen.passes.lower.host_buffers import HostBuffers

LOOSE_TYPES_HELP = "if it is the type of the buffer that is too small, pass --loose-types"

FURTHEST = (1 << HOST_ADDRESS_BITS) - 1
_TERMS_IN_A_SUM = 8


class Context(Checker):
    def __init__(self, sequence: ir.Sequence, report: Report, loose_types: bool) -> None:
        super().__init__(sequence.loc)
        self.sequence = sequence
        self.report = report
        self.loose_types = loose_types
        self.host_buffers = HostBuffers(sequence.buffers, loose_types)
        self.values: dict[ir.Value, Int] = {}
        self.hides_asserts = sequence.hides_asserts
        self.needs_firmware = sequence.group != ControllerGroup()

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

    def offset_sum(
        self, terms: tuple[tuple[ir.Operand, ir.Operand], ...], name: str, what: str
    ) -> Int:
        total: Int = 0
        for count, (index, scale) in enumerate(terms):
            if count and count % _TERMS_IN_A_SUM == 0:
                total = self.let(name, total)
            if scale == 1:
                term = self.get(index)
            elif scale == 0:
                continue
            else:
                a, b = (
                    self.within(
                        self.get(n), 0, x.INT64_MAX, Code.OFFSET_RANGE, f"a factor of {what}"
                    )
                    for n in (index, scale)
                )
                term = self.let(name, x.multiply_capped(a, b))
            total = total + self.within(term, 0, FURTHEST, Code.OFFSET_RANGE, what)
        return total

    @cached_property
    def scratchpad(self) -> ir.CreateScratchpad | None:
        """Finds the first scratchpad that the sequence creates, wherever that is."""
        ops = traverse.walk(self.sequence.body)
        return next((op for op in ops if type(op) is ir.CreateScratchpad), None)

    def check_scratchpad_index(self, word: int) -> None:
        if self.scratchpad:
            last = self.scratchpad.size_bytes // 4 - 1
            self.within(word, 0, last, Code.FIELD_RANGE, "the index into the scratchpad")

    def warn(self, code: Code, message: str, help: str = "") -> None:
        self.report.warn(code, self.loc, self.about(message), help)
