"""Checks that each stamp has the buffers that the sequence names in the first stamp."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.diag import Code, Diagnostic
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.configuration import Configuration
from codegen.ir.design import LocalBuffer


def misplaced_buffers(sequence: ir.Sequence, loaded: Configuration) -> Iterator[Diagnostic]:
    """A tile on which the design declares none is taken on trust."""
    users: dict[LocalBuffer, ir.Op] = {}
    for op in traverse.walk(sequence.body):
        operands = [bd.view.buffer for bd in op.bds] if isinstance(op, ir.Configure) else op
        for operand in operands:
            if isinstance(operand, LocalBuffer):
                users.setdefault(operand, op)
    for buffer, op in users.items():
        end = buffer.address + (buffer.size_bytes or 0)
        for replica in sequence.group.replicas(buffer.tile)[1:]:
            own = [memory for memory in loaded.memories if memory.tile is replica]
            if own and not any(
                m.address <= buffer.address and end <= m.address + m.size_bytes for m in own
            ):
                message = (
                    f"{replica} has no buffer at {buffer.address:#x} to stand for {buffer.name}"
                )
                help = "each controller uses the addresses of the first stamp"
                note = (own[0].loc, "it has this one")
                yield Diagnostic("error", Code.BAD_BUFFER, op.loc, message, help, [note])
