"""Gives the descriptors of static DMA programs their ids, and reserves those on their tiles."""

from __future__ import annotations

from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, error_at
from codegen.diag.source import Loc
from codegen.ir.declarations import Chain, Declarations
from codegen.ir.deferred import attempt, need
from codegen.ir.design import Tile


def assign_static_ids(declarations: Declarations) -> None:
    declarations.unknown_ids = attempt(_unknown_ids, declarations)
    for program in declarations.programs:
        if tile := program.owner.tile:
            try:
                _reserve(tile, need(program.chains))
            except CodegenError as error:
                declarations.faulty_programs.setdefault(tile, error)


def _reserve(tile: Tile, chains: list[Chain]) -> None:
    """Given ids come first. Then each descriptor, in textual order, takes the lowest free one."""
    pools = [chain.channel(tile).pool for chain in chains]
    bds = [(bd, pool) for chain, pool in zip(chains, pools, strict=True) for bd in chain.bds]
    for bd, pool in sorted(bds, key=lambda pair: (pair[0].id is None, pair[0].loc.offset)):
        if bd.id is None:
            bd.id = next((id for id in pool.ids if id not in tile.static_ids), None)
        if bd.id is None:
            raise error_at(Code.POOL_EXHAUSTED, bd.loc, f"no descriptor is left on {pool}")
        tile.static_ids[bd.id] = bd.loc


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
