"""Turns a stream into the plain values of `codegen.ops`."""

from __future__ import annotations

from collections.abc import Iterator

from codegen import ops
from codegen.devices.tiles import Direction
from codegen.diag import Report
from codegen.ir.expr import WORD_MAX
from codegen.txn.ops import Opcode
from codegen.txn.patches import patches_by_op
from codegen.txn.stream import Stream, StreamOp


def public_stream(stream: Stream, report: Report) -> ops.Stream:
    header = stream.header
    return ops.Stream(header.version, header.device.name, tuple(_ops(stream, report)))


def _ops(stream: Stream, report: Report) -> Iterator[ops.Op]:
    placed = patches_by_op(stream)
    for op in stream.ops(report):
        own = placed.get(op.index, ())
        if not (own and op.opcode == Opcode.DDR_PATCH):
            yield _op(op)
        yield from (ops.Patch(op.index, p.register, p.buffer, p.offset) for p in own)


def _op(op: StreamOp) -> ops.Op:
    match op.opcode:
        case Opcode.WRITE:
            return ops.Write(op.index, op["register"], op["value"], WORD_MAX)
        case Opcode.MASKWRITE:
            return ops.Write(op.index, op["register"], op["value"], op["mask"])
        case Opcode.BLOCKWRITE:
            return ops.BlockWrite(op.index, op["register"], tuple(op.data))
        case Opcode.MASKPOLL | Opcode.MASKPOLL_BUSY:
            return ops.Poll(op.index, op["register"], op["value"], op["mask"])
        case Opcode.TCT if op["direction"] < len(Direction):
            columns = range(op["column"], op["column"] + op["columns"])
            rows = range(op["row"], op["row"] + op["rows"])
            return ops.Wait(
                op.index, columns, rows, op["direction"] == Direction.MM2S, op["channel"]
            )
    return ops.Other(op.index, op.form.name, tuple(op.stream.words[op.start : op.end]))
