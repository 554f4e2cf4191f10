"""Chooses an id for each lock that has none, for the model."""

from __future__ import annotations

from codegen.diag import Code, error_at
from codegen.ir.declarations import Declarations
from codegen.ir.design import Tile


def guess_lock_ids(declarations: Declarations) -> None:
    """Each takes the lowest that is free. Which are free in a partial design is not known."""
    ids: dict[Tile, set[int]] = {}
    for lock in sorted(declarations.locks, key=lambda lock: lock.id is None):
        if declarations.is_partial and (lock.id is None or not lock.owner.tile):
            continue
        tile = lock.owner.placed(lock.loc)
        taken = ids.setdefault(tile, set())
        if lock.id is None:
            lock.id = next((id for id in range(tile.kind.locks) if id not in taken), None)
            lock.is_guessed = True
        if lock.id is None or lock.id in taken:
            problem = "no lock is left" if lock.id is None else f"lock {lock.id} is declared twice"
            raise error_at(Code.BAD_LOCK, lock.loc, f"{problem} on {tile}")
        taken.add(lock.id)
