"""Sees that the buffers and locks of fifos fit their tiles, and spills those of memtiles."""

from __future__ import annotations

from collections import Counter

from codegen.diag import Code
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import need
from codegen.ir.design import Tile
from codegen.ir.fifos import PoolDecl
from codegen.ir.resources import BufferDecl, TileDecl
from codegen.passes.design.fifo_rules import fault


def make_room(declarations: Declarations) -> None:
    """The largest buffers stay at home. What is left goes to the emptier memtile beside it."""
    _count_locks(declarations)
    pools = (pool for pool in declarations.pools if not pool.owner.kind.is_shim)
    waiting = {buffer: pool for pool in pools for buffer in pool.buffers}
    used = Counter[Tile]()
    for core in map(need, declarations.cores):
        used[core.owner.placed(core.loc)] += need(core.stack_bytes)
    for buffer in declarations.buffers:
        if buffer.owner and buffer.owner.kind.memory_bytes and buffer not in waiting:
            used[buffer.owner.placed(buffer.loc)] += _bytes(buffer)

    def take(tile: Tile, buffer: BufferDecl) -> bool:
        fits = used[tile] + _bytes(buffer) <= tile.kind.memory_bytes
        if fits:
            used[tile] += _bytes(buffer)
        return fits

    by_size = sorted(waiting, key=_bytes, reverse=True)
    left = [buffer for buffer in by_size if not take(_home(waiting[buffer]), buffer)]
    for buffer in left:
        pool = waiting[buffer]
        home = _home(pool)
        spare = min(_beside(home), key=used.__getitem__, default=None)
        if spare is None or not take(spare, buffer):
            needed = used[home] + sum(_bytes(b) for b in left if b.owner and b.owner.tile is home)
            size, room = buffer.model_bytes(), home.kind.memory_bytes
            problem = f"has {len(pool.buffers)} buffers of {size} bytes, which do not fit {home}"
            rest = "the memtiles beside it are full" if spare else "that counts any core's stack"
            help = f"the tile has {room} bytes and needs {needed}; {rest}"
            raise fault(Code.BAD_BUFFER, pool.fifo, problem, help)
        buffer.owner = TileDecl(str(spare), buffer.loc, spare.kind, spare)


def _home(pool: PoolDecl) -> Tile:
    return pool.owner.placed(pool.fifo.loc)


def _bytes(buffer: BufferDecl) -> int:
    """Each buffer starts at a word."""
    size = buffer.model_bytes()
    return size + -size % 4


def _beside(tile: Tile) -> list[Tile]:
    design, columns = tile.design, (tile.column - 1, tile.column + 1)
    if not tile.kind.is_memtile:
        return []
    return [design.tile(k, tile.row) for k in columns if design.device.holds(k, tile.row)]


def _count_locks(declarations: Declarations) -> None:
    counts = Counter(lock.owner.placed(lock.loc) for lock in declarations.locks)
    for pool in reversed(declarations.pools):
        home = _home(pool)
        if pool.segments[0].free and counts[home] > home.kind.locks:
            problem = f"finds no locks on {home}, which needs {counts[home]} of {home.kind.locks}"
            help = "each end of a fifo takes two, and so does each part of a join or a split"
            raise fault(Code.BAD_LOCK, pool.fifo, problem, help)
