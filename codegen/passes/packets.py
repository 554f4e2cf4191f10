"""Decides whether a memcpy without a packet header sends that of its allocation."""

from __future__ import annotations

from codegen.analysis.variation import has_varying_effects
from codegen.codes import Code
from codegen.diagnostics import Report
from codegen.ir import sequence as ir
from codegen.ir import traverse


def inherit_packets(sequence: ir.Sequence, report: Report) -> ir.Sequence:
    """Needs a folded sequence. A run-time one sends the header, as newer mlir-aie does; a
    constant one keeps the words that it has always had."""
    bare = {
        id(op): op
        for op in traverse.walk(sequence.body)
        if type(op) is ir.Memcpy and op.allocation_packet and not op.bd.packet
    }
    if not bare or not has_varying_effects(sequence):
        message = "a constant sequence's dma_memcpy_nd does not send its allocation's packet header"
        for op in bare.values():
            report.warn(Code.IGNORED_VALUE, op.loc, message, "give the op a packet = <...>")
        return sequence

    def change(op: ir.Op) -> list[ir.Op] | None:
        if memcpy := bare.get(id(op)):
            return [memcpy._replace(bd=memcpy.bd._replace(packet=memcpy.allocation_packet))]
        return None

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)
