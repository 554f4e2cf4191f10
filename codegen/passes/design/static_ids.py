"""Gives the descriptors of static DMA programs their ids, when their tile is first asked."""

from __future__ import annotations

from functools import partial

from codegen.devices.registers import BdWord, decode
from codegen.diag import Code, Loc, error_at
from codegen.ir.declarations import Declarations, DmaProgram
from codegen.ir.deferred import defer, need
from codegen.ir.design import Tile


def assign_static_ids(declarations: Declarations) -> None:
    declarations.unknown_ids = defer(_unknown_ids, declarations)
    written = _written_ids(declarations)
    by_tile: dict[Tile, list[DmaProgram]] = {tile: [] for tile in written}
    for program in declarations.programs:
        if tile := program.owner.tile:
            by_tile.setdefault(tile, []).append(program)
    for tile, programs in by_tile.items():
        tile.reserve = partial(_reserve, tile, programs, written.get(tile, {}))
        tile.forget_reserved()


def _written_ids(declarations: Declarations) -> dict[Tile, dict[int, Loc]]:
    """A container may write descriptors that it leaves to a stream to start."""
    design, found = declarations.design, dict[Tile, dict[int, Loc]]()
    for address, word in (declarations.registers or {}).items():
        if word and isinstance(register := decode(design.device, address), BdWord):
            found.setdefault(design.locate(address)[0], {})[register.id] = declarations.loc
    return found


def _reserve(tile: Tile, programs: list[DmaProgram], written: dict[int, Loc]) -> dict[int, Loc]:
    """Given ids come first. Then each descriptor, in textual order, takes the lowest free one."""
    taken = dict(written)
    for program in programs:
        pools = [(chain, chain.channel(tile).pool) for chain in need(program.chains())]
        bds = [(bd, pool) for chain, pool in pools for bd in chain.bds]
        for bd, pool in sorted(bds, key=lambda pair: (pair[0].id is None, pair[0].loc.offset)):
            if bd.id is None:
                bd.id = next((id for id in pool.ids if id not in taken), None)
            if bd.id is None:
                raise error_at(Code.POOL_EXHAUSTED, bd.loc, f"no descriptor is left on {pool}")
            taken[bd.id] = bd.loc
    return taken


def _unknown_ids(declarations: Declarations) -> dict[Tile, Loc]:
    """A memtile or a core tile that is not placed brings its programs wherever it lands."""
    design, causes = declarations.design, declarations.pending_programs()
    unplaced = {(d.kind, d.column): d for d in reversed(declarations.tiles) if not d.tile}
    for declared in unplaced.values():
        rows = [r for r in range(1, design.device.rows) if design.device.kind(r) is declared.kind]
        for column in range(design.device.columns):
            for row in rows if declared.column in (None, column) else ():
                causes.setdefault(design.tile(column, row), declared.loc)
    return causes
