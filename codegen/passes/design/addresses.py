"""Chooses an address for each buffer that has none, for the model."""

from __future__ import annotations

from bisect import insort

from codegen.diag import Code, error_at
from codegen.ir.declarations import Declarations
from codegen.ir.design import Tile
from codegen.support import limits


def guess_addresses(declarations: Declarations) -> None:
    """Each takes the lowest gap that holds it. A partial design's gaps are not known."""
    spans: dict[Tile, list[tuple[int, int]]] = {}
    for buffer in sorted(declarations.buffers, key=lambda buffer: buffer.address is None):
        owner = buffer.owner
        if not owner or (declarations.is_partial and (buffer.address is None or not owner.tile)):
            continue
        tile = owner.placed(buffer.loc)
        if not tile.kind.memory_bytes:
            continue
        taken, size = spans.setdefault(tile, []), buffer.model_bytes()
        if len(taken) == limits.TILE_BUFFERS:
            message = f"{tile} has more than {limits.TILE_BUFFERS} buffers"
            raise error_at(Code.TOO_LARGE, buffer.loc, message)
        if buffer.address is None:
            buffer.address, buffer.is_guessed = _lowest_gap(taken, size), True
        buffer.require_room(tile, buffer.address, size)
        insort(taken, (buffer.address, buffer.address + size))


def _lowest_gap(taken: list[tuple[int, int]], size_bytes: int) -> int:
    address = 0
    for start, end in taken:
        if start < address + size_bytes:
            address = max(address, end + -end % 4)
    return address
