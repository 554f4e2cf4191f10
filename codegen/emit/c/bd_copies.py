"""The descriptors of which firmware keeps a copy, so that it writes only the words that change."""

from __future__ import annotations

from codegen.analysis.overwrites import descriptor_registers, overlap, overwritten_by_statement
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.design import Tile

_Key = tuple[Tile, int]


class BdCopies:
    """A descriptor has one if it may be written twice, and only `WriteBd`s write to its tile's."""

    def __init__(self, program: c.Program) -> None:
        self._once: set[_Key] = set()
        self._again: set[_Key] = set()
        self._positions: dict[_Key, int] = {}
        if not program.writes_changes:
            return
        self._count(program.body, False)
        changes = {overwritten_by_statement(s, program.design) for s in c.walk(program.body)}
        for tile in sorted({tile for tile, _ in self._again}, key=lambda tile: tile.address):
            if not any(overlap(changed, descriptor_registers(tile)) for changed in changes):
                for id in range(tile.kind.bd_count):
                    if (tile, id) in self._again:
                        self._positions[tile, id] = len(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def _count(self, body: c.Body, is_repeated: bool) -> None:
        for s in body:
            if type(s) is c.WriteBd:
                keys = {(s.tile, id) for id in range(x.low(s.id), x.high(s.id) + 1)}
                # The copies of all that a computed id may name stand in a row.
                self._again |= keys if is_repeated or len(keys) > 1 else keys & self._once
                self._once |= keys
            for inner in c.bodies(s):
                self._count(inner, is_repeated or type(s) is c.Loop)

    def position(self, write: c.WriteBd) -> x.Int | None:
        first = self._positions.get((write.tile, x.low(write.id)))
        return None if first is None else write.id + (first - x.low(write.id))
