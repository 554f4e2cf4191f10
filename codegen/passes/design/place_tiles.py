"""Places the logical tiles for the model, where mlir-aie's default placer of August 2026 does.

Cores come first. Shims and memtiles then go near the cores that they serve.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

from codegen.devices.tiles import Direction
from codegen.diag import Code, counted, error_at
from codegen.ir.declarations import Declarations
from codegen.ir.design import Tile
from codegen.ir.fifos import Transport
from codegen.ir.resources import TileDecl
from codegen.passes.design.place_cores import place_cores
from codegen.passes.design.tile_graph import TileGraph


def place_tiles(declarations: Declarations) -> None:
    """Places the open tiles, and forgets the channels that could not be named until then."""
    unplaced = [declared for declared in declarations.tiles if not declared.tile]
    if not unplaced:
        return
    graph = TileGraph(declarations)
    place_cores(declarations, graph)
    _place_shims_and_memtiles(declarations, graph)
    for declared in unplaced:
        declared.is_guessed = True
    fifos = (fifo.name for fifo in declarations.fifos)
    for name in (*declarations.allocations, *fifos, *declarations.route_ends):
        declarations.channels.pop(name, None)


def fifos_decided_by_placement(declarations: Declarations) -> list[str]:
    """Names the fifos that share memory under some placements, and use DMA under others."""
    if not any(declared.is_guessed for declared in declarations.tiles):
        return []
    graph, links = TileGraph(declarations), [read() for read in declarations.links]
    linked = {name for link in links for name in (*link.inputs, *link.outputs)}
    neighbours = set(map(frozenset, (*graph.cascades, *graph.memory_uses)))
    names = []
    for fifo in (outline.read() for outline in declarations.fifos):
        if fifo.can_share_memory and fifo.transport is Transport.AUTO and fifo.name not in linked:
            ends = frozenset(end.owner for end in fifo.ends)
            if len(ends) > 1 and ends not in neighbours and any(end.is_guessed for end in ends):
                names.append(fifo.name)
    return names


def _place_shims_and_memtiles(declarations: Declarations, graph: TileGraph) -> None:
    """Several may land on one tile, as long as it has channels for them all."""
    design = declarations.design
    used: defaultdict[Tile, Counter[Direction]] = defaultdict(Counter)
    pinned: defaultdict[Tile, set[tuple[Direction, int]]] = defaultdict(set)

    def has_room(tile: Tile, declared: TileDecl) -> bool:
        together = used[tile] + graph.demand[declared]
        is_free = pinned[tile].isdisjoint(graph.pins[declared])
        return is_free and max(together.values(), default=0) <= tile.kind.channels

    def order(declared: TileDecl) -> tuple[bool, int]:
        return declared.tile is None, -graph.demand[declared].total()

    device = design.device
    positions = product(range(device.columns), range(device.memtile_rows + 1))
    tiles = [design.tile(*position) for position in positions if device.has_dma(*position)]
    for declared in sorted((d for d in declarations.tiles if not d.kind.is_core), key=order):
        if declared.tile is None:
            target = _target_column(declared, graph, device.columns)
            options = [
                (abs(tile.column - target), used[tile].total(), position)
                for position, tile in enumerate(tiles)
                if tile.kind is declared.kind and declared.row in (None, tile.row)
                if has_room(tile, declared)
            ]
            if not options:
                demand = graph.demand[declared]
                inputs = counted(demand[Direction.S2MM], "input")
                outputs = counted(demand[Direction.MM2S], "output")
                message = f"{device.name} has no {declared.kind.name} left for {declared.name}"
                help = f"it has {inputs} and {outputs}, of {declared.kind.channels} each"
                raise error_at(Code.BAD_TILE, declared.loc, message, help)
            declared.tile = tiles[min(options)[-1]]
        used[declared.tile] += graph.demand[declared]
        pinned[declared.tile] |= graph.pins[declared]


def _target_column(declared: TileDecl, graph: TileGraph, columns: int) -> int:
    """Finds the column from which the tile's fifos and flows have the least way to go."""
    if declared.column is not None:
        if not 0 <= declared.column < columns:
            message = f"{declared.name} asks for column {declared.column}"
            raise error_at(Code.BAD_TILE, declared.loc, message, f"the last is {columns - 1}")
        return declared.column
    reached = (list(_core_columns(ends, graph)) for ends in graph.far_ends[declared])
    groups = [group for group in reached if group]
    if not groups:
        return 0
    mean = sum(map(sum, groups)) / sum(map(len, groups))
    spans = [(min(group), max(group)) for group in groups]

    def cost(column: int) -> tuple[int, float]:
        return sum(max(low - column, column - high, 0) for low, high in spans), abs(column - mean)

    return min(range(columns), key=cost)


def _core_columns(ends: list[TileDecl], graph: TileGraph) -> Iterator[int]:
    """An end that is no core stands for the cores that it talks to."""
    for end in ends:
        groups = [[end]] if end.kind.is_core else graph.far_ends[end]
        yield from (d.tile.column for group in groups for d in group if d.kind.is_core and d.tile)
