"""Keeps each controller to its own columns."""

from __future__ import annotations

from codegen.devices import COLUMN_SHIFT, tile_address
from codegen.diag import Code, CodegenError, Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.design import Channel
from codegen.ir.expr import Int


def confine(program: c.Program, report: Report) -> c.Program:
    """Adds only checks of computed addresses."""
    if not program.group.columns:
        return program
    check = Checker(program.loc)

    def confined(body: c.Body) -> c.Body:
        with check.nested() as out:
            for s in body:
                check.loc = s.loc
                try:
                    _require_own(program, check, s)
                except CodegenError as error:
                    report.add(error.diagnostics)
                out.append(c.map_bodies(s, confined))
        return tuple(out)

    return program._replace(body=confined(program.body))


def _require_own(program: c.Program, check: Checker, s: c.Statement) -> None:
    group, address = program.group, _address(s)
    if address is None:
        return
    words = len(s.words) if isinstance(s, c.BlockWrite) else 1
    if x.low(address) >> COLUMN_SHIFT >= group.columns:
        message = f"column {x.low(address) >> COLUMN_SHIFT} is not among a stamp's {group.columns}"
        help = "name the tiles of the first stamp; each controller adds its own first column"
        raise check.error(Code.BAD_TILE, message, help)
    last = tile_address(group.columns, 0) - 4 * words
    check.within(address, 0, last, Code.FIELD_RANGE, "an address in the controller's stamp")
    for replica in group.replicas(s.channel.tile) if isinstance(s, c.Push) else ():
        if not program.design.device.has_dma(replica.column, replica.row):
            raise check.error(Code.BAD_CHANNEL, f"in another stamp this is {replica}, with no DMA")


def _address(s: c.Statement) -> Int | None:
    match s:
        case c.Register() | c.BlockWrite() | c.Patch():
            return s.address
        case c.WriteBd():
            return s.tile.address
        case c.Push() | ir.WaitQueueNotFull():
            return s.channel.control
        case c.TakeTokens():
            column: Int = s.column
            return column << COLUMN_SHIFT
        case c.SyncOp(subject=Channel() as channel):
            return channel.control
    return None
