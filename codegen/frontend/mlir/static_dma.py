"""The static DMA programs of a tile: which channels and descriptors they hold."""

from __future__ import annotations

from typing import NamedTuple

from codegen.codes import Code
from codegen.frontend.mlir import ops
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.design import Pool, Tile

_WANTED = ("aie.dma_start", "aie.dma", "aie.dma_bd", "aie.next_bd")


class Chain(NamedTuple):
    start: Op
    bds: list[Op]


def read(s: Scanner, program: Op) -> list[Chain]:
    """Each start of an `aie.mem`, `aie.memtile_dma` or `aie.shim_dma`, with its descriptors."""
    chains: list[Chain] = []
    bds: dict[str, list[Op]] = {}
    links: dict[str, str] = {}
    label = ""
    for region in program.fields["$regions"]:
        for op in ops.ops_in(s, region, _WANTED):
            if op.name == ops.LABEL:
                label = op.fields["label"]
            elif op.name == "aie.dma_bd":
                bds.setdefault(label, []).append(op)
            elif op.name == "aie.next_bd":
                links[label] = op.get("dest", str)
            elif op.name == "aie.dma_start":
                chains.append(Chain(op, []))
            elif op.name == "aie.dma":
                inner = (o for part in op.fields["$regions"] for o in ops.ops_in(s, part, _WANTED))
                chains.append(Chain(op, [o for o in inner if o.name == "aie.dma_bd"]))
    for chain in chains:
        at = chain.start.get("dest", str) if chain.start.name == "aie.dma_start" else None
        while at is not None:
            chain.bds.extend(bds.pop(at, ()))
            at = links.pop(at, None)
    return chains


def reserve(tile: Tile, chains: list[Chain], pools: list[Pool]) -> None:
    """Given ids first; then each descriptor, in textual order, takes the lowest that is free."""
    bds = [(bd, pool) for chain, pool in zip(chains, pools, strict=True) for bd in chain.bds]
    for bd, pool in sorted(bds, key=lambda e: ("bd_id" not in e[0].fields, e[0].loc.offset)):
        if "bd_id" in bd.fields:
            tile.static_ids[bd.integer("bd_id", 0, tile.kind.bd_count - 1)] = bd.loc
            continue
        id = next((id for id in pool.ids if id not in tile.static_ids), None)
        if id is None:
            raise bd.error(Code.POOL_EXHAUSTED, f"no descriptor is left on {pool}")
        tile.static_ids[id] = bd.loc
