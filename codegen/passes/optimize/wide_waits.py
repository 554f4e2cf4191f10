"""Joins waits for the same channel of adjacent shims into one op."""

from __future__ import annotations

from codegen.diag import Report
from codegen.ir import control as c

_Key = tuple[int, int, int]
"""The direction, the channel's index and the column of a wait."""


def join_waits(program: c.Program, report: Report) -> c.Program:
    """Keeps the tokens that are taken between any two other effects.

    The controller does nothing between such waits, so their order does not matter.
    """
    if program.design.device.is_ve2:  # Each column's tokens go to a controller of its own.
        return program

    def joined(body: c.Body) -> c.Body:
        out: list[c.Statement | None] = []
        run: dict[_Key, int] = {}
        for s in body:
            key = _key(s, program)
            if key in run or not (key or isinstance(s, _SILENT)):
                _join(run, out, report)
            if key:
                run[key] = len(out)
            out.append(c.map_bodies(s, joined))
        _join(run, out, report)
        return tuple(s for s in out if s is not None)

    return program._replace(body=joined(program.body))


_SILENT = (c.Let, c.Check, c.Release, c.CheckBdTag, c.UpdateQueue, c.TrackInFlight)
"""These statements add nothing to a stream."""


def _key(s: c.Statement, program: c.Program) -> _Key | None:
    match s:
        case c.TakeTokens(int(column), 0, int(direction), int(index), 1, 1):
            device = program.design.device
            if device.has_channel(column, 0, direction, index) and device.has_dma(column, 0):
                return direction, index, column
    return None


def _join(run: dict[_Key, int], out: list[c.Statement | None], report: Report) -> None:
    """Empties `run`, which has the position of each wait. A joined one takes the earliest."""
    for direction, index, column in sorted(run):
        positions: list[int] = []
        while (key := (direction, index, column + len(positions))) in run:
            positions.append(run.pop(key))
        if len(positions) < 2:
            continue
        locs = tuple(wait.loc for k in positions if (wait := out[k]))
        for k in positions:
            out[k] = None
        out[min(positions)] = c.TakeTokens(column, 0, direction, index, len(locs), 1, locs[0], locs)
        report.savings.saved("waits joined with the column before", locs[1], len(locs) - 1)
