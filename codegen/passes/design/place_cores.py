"""Places logical cores: each takes the first position that suits it, column by column.

A fifo between neighbours takes no DMA channel. A core's *need* is how many of its fifos with
other cores must be of that kind, because its channels do not go round. Only a need, a cascade or
the use of another tile's memory draws cores together.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError, error_at
from codegen.ir.declarations import Declarations
from codegen.ir.design import Tile
from codegen.ir.resources import TileDecl
from codegen.passes.design.tile_graph import Pair, TileGraph


def place_cores(declarations: Declarations, graph: TileGraph) -> None:
    placer = _Placer(declarations, graph)
    cores = [declared for declared in declarations.tiles if declared.kind.is_core]
    for core in sorted(cores, key=placer.order):
        placer.place(core)


class _Placer:
    def __init__(self, declarations: Declarations, graph: TileGraph) -> None:
        design = declarations.design
        self._device = device = design.device
        self._graph = graph
        positions = product(range(device.columns), range(device.memtile_rows + 1, device.rows))
        self._free = dict.fromkeys(design.tile(*position) for position in positions)
        self._kept_for: defaultdict[Tile, set[TileDecl]] = defaultdict(set)
        """These cores, which have a need, want the tile for one of their peers."""

    def order(self, core: TileDecl) -> tuple[int, int, int]:
        """The more that is given, the earlier. Then come cores with a need, and their peers."""
        unknowns = 0 if core.tile else [core.column, core.row].count(None)
        need = self._need(core)
        most = max([need, *(self._need(peer) for _, peer in self._graph.peers[core])])
        return unknowns, -most, -need

    def place(self, core: TileDecl) -> None:
        if core.tile is None:
            core.tile = self._choose(core)
        self._free.pop(core.tile, None)
        if self._need(core):
            for tile in self._free_neighbours(core.tile):
                self._kept_for[tile].add(core)

    def _choose(self, core: TileDecl) -> Tile:
        peers, has_need = {peer for _, peer in self._graph.peers[core]}, self._need(core) > 0
        outer_rows = (self._device.memtile_rows + 1, self._device.rows - 1)

        def rank(tile: Tile) -> tuple[bool, int, bool, int]:
            is_kept = not self._kept_for[tile] <= peers
            return is_kept, tile.column, has_need and tile.row in outer_rows, tile.row

        options = [t for t in self._free if core.column in (None, t.column)]
        options = sorted((t for t in options if core.row in (None, t.row)), key=rank)
        if not options:
            raise self._refusal(core, "none that it may take is free")
        options = [tile for tile in options if self._is_in_reach(core, tile)]
        if not options:
            raise self._refusal(core, "none is next to the tiles whose memory or cascade it uses")
        for tile in options:
            if self._has_channels(core, tile):
                return tile
        raise self._refusal(core, "on each, it or a core that it shares fifos with lacks channels")

    def _refusal(self, core: TileDecl, reason: str) -> CodegenError:
        message = f"{self._device.name} has no core tile left for {core.name}: {reason}"
        help = "give the tiles their places, or take a larger device"
        return error_at(Code.BAD_TILE, core.loc, message, help)

    def _is_in_reach(self, core: TileDecl, tile: Tile) -> bool:
        def placed(pairs: list[Pair]) -> list[tuple[Tile, Tile]]:
            own = ([tile if end is core else end.tile for end in p] for p in pairs if core in p)
            return [(first, second) for first, second in own if first and second]

        uses, cascades = placed(self._graph.memory_uses), placed(self._graph.cascades)
        return all(user.reaches(owner) for user, owner in uses) and all(
            (to.column - source.column, to.row - source.row) in ((1, 0), (0, -1))
            for source, to in cascades
        )

    def _has_channels(self, core: TileDecl, tile: Tile) -> bool:
        """Says whether the needs of the core and of its peers can still be met if it goes here."""

        def near_and_far(center: TileDecl, direction: Direction) -> tuple[int, int]:
            here = center.tile or tile
            peers = (peer for way, peer in self._graph.peers[center] if way is direction)
            places = filter(None, (tile if peer is core else peer.tile for peer in peers))
            reached = [here.reaches(place) for place in places]
            return reached.count(True), reached.count(False)

        sides = [(core, direction) for direction in Direction]
        sides += [(peer, Direction(1 - way)) for way, peer in self._graph.peers[core] if peer.tile]
        if any(near_and_far(*side)[1] > self._spare_channels(*side) for side in sides):
            return False
        lacking = (self._need_in(core, way) - near_and_far(core, way)[0] for way in Direction)
        return sum(max(count, 0) for count in lacking) <= len(self._free_neighbours(tile))

    def _free_neighbours(self, tile: Tile) -> list[Tile]:
        return [other for other in self._free if other is not tile and tile.reaches(other)]

    def _spare_channels(self, core: TileDecl, direction: Direction) -> int:
        """A core that lacks channels wherever it goes is refused when its fifos are lowered."""
        return max(core.kind.channels - self._graph.demand[core][direction], 0)

    def _need_in(self, core: TileDecl, direction: Direction) -> int:
        fifos = sum(way is direction for way, _ in self._graph.peers[core])
        return max(fifos - self._spare_channels(core, direction), 0)

    def _need(self, core: TileDecl) -> int:
        return sum(self._need_in(core, direction) for direction in Direction)
