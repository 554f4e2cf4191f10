"""The static DMA programs of a tile: their chains, and the descriptor ids that they hold."""

from __future__ import annotations

from typing import NamedTuple

from codegen.diag.codes import Code
from codegen.frontend.mlir import ops
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.design import Pool, Tile

_DECLARATIONS = ("arith.constant", "aie.buffer", "aie.lock")
_PARTS = ("aie.dma_bd", "aie.dma_bd_packet", "aie.use_lock", "aie.next_bd")
_WANTED = ("aie.dma_start", "aie.dma", *_PARTS, *_DECLARATIONS)


class Block:
    """One descriptor, and the ops beside it."""

    def __init__(self, names: dict[str, Op]) -> None:
        self.bd: Op | None = None
        self.others: list[Op] = []
        self.next: Block | None = None
        self.id = 0
        self.names = names
        """What its own region declares."""


class Chain(NamedTuple):
    start: Op
    first: Block | None
    blocks: list[Block]
    """Those that no earlier chain reaches."""


class Program(NamedTuple):
    chains: list[Chain]
    names: dict[str, Op]


def read(s: Scanner, op: Op) -> Program:
    """An `aie.mem`, `aie.memtile_dma` or `aie.shim_dma`."""
    names: dict[str, Op] = {}
    starts: list[Op] = []
    labelled = {"": Block(names)}
    block = labelled[""]
    for inner in (o for part in op.fields["$regions"] for o in ops.ops_in(s, part, _WANTED)):
        if inner.name == ops.LABEL:
            block = labelled[inner.fields["label"]] = Block(names)
        elif inner.name in ("aie.dma_start", "aie.dma"):
            starts.append(inner)
        else:
            _add(block, inner)

    def target(op: Op) -> Block | None:
        label = op.get("dest", str)
        if label not in labelled:
            raise op.error(Code.UNDEFINED_NAME, f"the DMA program has no block ^{label}")
        return labelled[label] if labelled[label].bd else None

    for block in labelled.values():
        block.next = next((target(o) for o in block.others if o.name == "aie.next_bd"), None)
    chains, seen = [], set()
    for start in starts:
        at = first = target(start) if start.name == "aie.dma_start" else _regions(s, start)
        chains.append(Chain(start, first, []))
        while at and at not in seen:
            seen.add(at)
            chains[-1].blocks.append(at)
            at = at.next
    return Program(chains, names)


def _add(block: Block, op: Op) -> None:
    if op.name == "aie.dma_bd":
        if block.bd:
            raise op.error(Code.BAD_CHAIN, "a block holds just one aie.dma_bd")
        block.bd = op
    elif op.name in _PARTS:
        block.others.append(op)
    elif op.name in _DECLARATIONS:
        block.names.update(dict.fromkeys(op.results, op))


def _regions(s: Scanner, dma: Op) -> Block | None:
    """Links the regions of an `aie.dma`, and gives the first."""
    blocks = [Block({}) for _ in dma.fields["$regions"]]
    for block, region in zip(blocks, dma.fields["$regions"], strict=True):
        for op in ops.ops_in(s, region, _WANTED):
            _add(block, op)
    blocks = [block for block in blocks if block.bd]
    followers = blocks[1:] + blocks[: dma.get("loop", bool, True)]
    for block, follower in zip(blocks, followers, strict=False):
        block.next = follower
    return blocks[0] if blocks else None


def reserve(tile: Tile, chains: list[Chain], pools: list[Pool]) -> None:
    """Given ids first; then each descriptor, in textual order, takes the lowest that is free."""
    pairs = zip(chains, pools, strict=True)
    bds = [(b.bd, b, pool) for chain, pool in pairs for b in chain.blocks if b.bd]
    for bd, block, pool in sorted(bds, key=lambda e: ("bd_id" not in e[0].fields, e[0].loc.offset)):
        if "bd_id" in bd.fields:
            id: int | None = bd.integer("bd_id", 0, tile.kind.bd_count - 1)
        else:
            id = next((id for id in pool.ids if id not in tile.static_ids), None)
        if id is None:
            raise bd.error(Code.POOL_EXHAUSTED, f"no descriptor is left on {pool}")
        block.id = id
        tile.static_ids[id] = bd.loc
