"""Finds the ops at which a controller waits, in a stream or among a program's statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from codegen.devices.tiles import Direction
from codegen.diag import Report
from codegen.ir import control as c
from codegen.ir.design import Channel, Design
from codegen.ir.ops import WaitQueueNotFull
from codegen.ir.sequence import Access
from codegen.txn.ops import Opcode
from codegen.txn.origins import Origin
from codegen.txn.stream import Stream

WAITS = (Opcode.TCT, Opcode.MASKPOLL, Opcode.MASKPOLL_BUSY)
TOKEN_FIELDS = "column", "row", "direction", "channel", "columns", "rows"


class Wait(NamedTuple):
    op: int
    register: int | None
    """The op polls this, or takes a token of the channel whose status it is. It is None for any
    other wait."""


def stream_waits(stream: Stream) -> Iterator[Wait]:
    design = Design(stream.name, stream.header.device)
    for op in stream.ops(Report()):
        if op.opcode == Opcode.TCT:
            for status in _statuses(design, *(op[name] for name in TOKEN_FIELDS)):
                yield Wait(op.index, status)
        elif op.opcode in WAITS:
            yield Wait(op.index, op["register"])


def statement_waits(design: Design, origins: Iterable[Origin]) -> Iterator[Wait]:
    for statement, _, ops in origins:
        match statement:
            case c.TakeTokens():
                fields = [getattr(statement, name) for name in TOKEN_FIELDS]
                is_constant = all(type(field) is int for field in fields)
                for status in _statuses(design, *fields) if is_constant else [None]:
                    yield Wait(ops.start, status)
            case c.Register(access=Access.POLL, address=address):
                yield Wait(ops.start, address if isinstance(address, int) else None)
            case WaitQueueNotFull(channel=channel) | c.SyncOp(subject=Channel() as channel):
                yield Wait(ops.start, channel.status)
            case c.SyncOp():
                yield Wait(ops.start, None)


def _statuses(
    design: Design, column: int, row: int, direction: int, index: int, columns: int, rows: int
) -> Iterator[int | None]:
    for own in range(column, column + columns):
        if rows == 1 and design.device.has_channel(own, row, direction, index):
            yield design.tile(own, row).channel(Direction(direction), index).status
        else:
            yield None
