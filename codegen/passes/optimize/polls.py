"""Takes out the polls that the compiler has added, with the records that only they need."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum

from codegen.diag import Loc
from codegen.ir import control as c
from codegen.ir.ops import WaitQueueNotFull
from codegen.passes.control.dce import dce


class Purpose(Enum):
    REUSE = "for a descriptor"
    ROOM = "for room in a queue"


def _is_poll(s: c.Statement, purpose: Purpose) -> bool:
    if purpose is Purpose.ROOM:
        return isinstance(s, WaitQueueNotFull)
    return isinstance(s, c.Register) and s.reclaims


_RECORDS = {
    Purpose.REUSE: (c.TrackInFlight, c.PreferProvenBd, c.ReclaimMask),
    Purpose.ROOM: (c.UpdateQueue,),
}


def polls_for(program: c.Program, purpose: Purpose) -> list[Loc]:
    return [s.loc for s in c.walk(program.body) if _is_poll(s, purpose)]


def without_polls(program: c.Program, purposes: Collection[Purpose]) -> c.Program:
    """The result is safe only if something else shows what the polls did."""

    def swept(body: c.Body) -> c.Body:
        return tuple(
            c.map_bodies(s, swept)
            for s in body
            if not any(_is_poll(s, own) or isinstance(s, _RECORDS[own]) for own in purposes)
        )

    return dce(program._replace(body=swept(program.body)))
