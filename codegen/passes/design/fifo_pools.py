"""Decides which buffers and locks each end of a fifo gets, as mlir-aie does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from codegen.devices import tiles as hw
from codegen.diag import Code, error_at
from codegen.ir.configuration import PoolEnd
from codegen.ir.declarations import Caution, Declarations
from codegen.ir.deferred import need
from codegen.ir.design import Tile
from codegen.ir.fifos import FifoDecl, FifoEnd, LinkDecl, PoolDecl, SegmentDecl, Transport
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl
from codegen.passes.design.fifo_rules import fault
from codegen.support import limits


class Place(NamedTuple):
    """One end of one fifo."""

    fifo: FifoDecl
    position: int

    @property
    def key(self) -> tuple[str, int]:
        return self.fifo.name, self.position

    @property
    def end(self) -> FifoEnd:
        return self.fifo.consumers[self.position - 1] if self.position else self.fifo.producer

    @property
    def tile(self) -> Tile:
        return self.end.owner.placed(self.fifo.loc)

    @property
    def elements(self) -> int:
        return self.fifo.type_at(self.position).elements or 0


class Mover(NamedTuple):
    """One DMA channel's work for fifos. Only in a time link does it serve several ends."""

    places: tuple[Place, ...]
    pool: PoolDecl | None
    """It is None at a stream port, and at a shim that the sequence programs."""
    segments: tuple[int, ...] = (0,)
    is_linked: bool = False


class PoolPlanner:
    """Adds the pools to the declarations, and finds the work for the DMA channels."""

    def __init__(self, declarations: Declarations, fifos: Mapping[str, FifoDecl]) -> None:
        self._declarations = declarations
        self._fifos = fifos
        self._linked: set[str] = set()
        self._buffer_counts = Counter[Tile]()
        self._largest_acquire: dict[tuple[Tile, str], int] = {}
        for core in map(need, declarations.cores):
            for (name, _), count in core.acquires().items():
                key = core.owner.placed(core.loc), name
                self._largest_acquire[key] = max(count, self._largest_acquire.get(key, 0))
        self.movers: dict[tuple[str, int], Mover] = {}
        """The keys are those of places. A fifo in shared memory has none."""

    def _warn(self, code: Code, fifo: FifoDecl, problem: str, help: str = "") -> None:
        self._declarations.cautions.append(Caution(code, fifo.loc, f"@{fifo.name} {problem}", help))

    # Fifos. Their links are planned first.

    def add_fifo(self, fifo: FifoDecl) -> None:
        if fifo.pads and not fifo.is_padded:
            help = "only a memtile that sends with dimensions can pad"
            self._warn(Code.IGNORED_VALUE, fifo, "has padding, which mlir-aie drops here", help)
        source, target = Place(fifo, 0), Place(fifo, 1)
        are_neighbours = source.tile.reaches(target.tile) or target.tile.reaches(source.tile)
        if fifo.can_share_memory and are_neighbours and fifo.name not in self._linked:
            self._share(source, target)
            return
        self._check_dma(source, target)
        for position in range(len(fifo.ends)):
            place = Place(fifo, position)
            if place.key not in self.movers:
                self.movers[place.key] = Mover((place,), self._own_pool(place))

    def _share(self, source: Place, target: Place) -> None:
        fifo = source.fifo
        nearest = source if target.tile.reaches(source.tile) else target
        owner = fifo.pool_owner or nearest.end.owner
        home = owner.placed(fifo.loc)
        for place in (source, target):
            if not place.tile.reaches(home):
                problem = f"is allocated on {home}, which the core of {place.tile} cannot reach"
                raise fault(Code.BAD_TILE, fifo, problem)
        is_first = fifo.follows_older_rules or source.end.depth >= target.end.depth
        deepest = source if is_first else target
        pool = self._pool(source, owner, deepest.end.depth)
        pool.ends.append(PoolEnd(fifo.name, 0, source.tile, None, True, (0,)))
        pool.ends.append(PoolEnd(fifo.name, 1, target.tile, None, False, (0,)))

    def _check_dma(self, source: Place, target: Place) -> None:
        fifo, tile = source.fifo, source.tile
        is_linked = fifo.name in self._linked
        # mlir-aie lets `allocate` pass if it leaves the sender's buffers with a near producer.
        is_in_place = fifo.pool_owner is source.end.owner and target.tile.reaches(tile)
        is_elsewhere = fifo.pool_owner is not None and not is_in_place
        if fifo.transport is Transport.SHARED_MEMORY or is_elsewhere:
            help = (
                "that takes two neighbouring cores, and no broadcast, link, dimensions,"
                " consumer type, stream end or repeat_count"
            )
            raise fault(Code.BAD_ATTRIBUTE, fifo, "asks for shared memory, but needs DMA", help)
        comes_back = any(end.owner.tile is tile for end in fifo.consumers)
        if tile.kind.is_core and comes_back and all(e.stream_port is None for e in fifo.ends):
            problem = "goes by DMA from a core to itself, which mlir-aie lowers wrongly"
            raise fault(Code.NOT_MODELLED, fifo, problem, "link two fifos at a memtile")
        if is_linked or target.tile.row != tile.row:
            return
        east = target.tile.column - tile.column
        if tile.kind.is_memtile and abs(east) <= 1 and not fifo.asks_for_dma:
            problem = "joins neighbouring memtiles, between which mlir-aie would move nothing"
            raise fault(Code.NOT_MODELLED, fifo, problem, "link it, or ask for DMA")
        plain = fifo._replace(consumers=tuple(e._replace(dimensions=()) for e in fifo.consumers))
        if east == -1 and fifo.follows_older_rules and plain.can_share_memory:
            problem = "uses DMA only for the dimensions of a consumer just to the west"
            self._warn(Code.NOT_MODELLED, fifo, problem, "mlir-aie may fail on that; ask for DMA")

    def _own_pool(self, place: Place) -> PoolDecl | None:
        fifo, end, tile = place.fifo, place.end, place.tile
        if end.external_buffers:
            return self._pool(place, end.owner, len(end.external_buffers))
        if tile.kind.is_shim or end.stream_port is not None:
            return None
        is_sender = place.position == 0
        # Nothing refills a table that is sent in several passes, so it has no locks.
        is_table = is_sender and bool(fifo.initial) and (fifo.iterations or 1) > 1
        scale = (fifo.repeat or 1) if is_sender else 1
        has_locks = not is_table or fifo.name in self._linked
        takes_several = self._largest_acquire.get((tile, fifo.name), 0) > 1
        if scale > 1 and takes_several and fifo.follows_older_rules:
            problem = "repeats, so mlir-aie takes too few if its core acquires while it holds some"
            self._warn(Code.NOT_MODELLED, fifo, problem, "release all before each acquire")
        pool = self._pool(place, end.owner, self._depth(place), scale, has_locks=has_locks)
        if tile.kind.is_core:
            pool.ends.append(PoolEnd(fifo.name, place.position, tile, None, is_sender, (0,)))
        return pool

    def _depth(self, place: Place) -> int:
        """Unless its depth is its own, a core gets one buffer more than it ever acquires."""
        fifo, end = place.fifo, place.end
        largest = self._largest_acquire.get((place.tile, fifo.name), 0)
        if place.position:
            is_kept = fifo.has_depth_list and not (end.dimensions and fifo.follows_older_rules)
        else:
            is_kept = fifo.has_depth_list or bool(fifo.initial)
        if is_kept or not largest or not end.depth or largest == end.depth == 1:
            return end.depth
        return largest + 1

    # Links.

    def add_link(self, link: LinkDecl) -> None:
        self._linked.update(link.inputs, link.outputs)
        outputs = [Place(self._fifos[name], 0) for name in link.outputs]
        inputs = [_arrival(link, self._fifos[name], outputs[0]) for name in link.inputs]
        _check_meeting(link, inputs, outputs)
        owner, many = _owner(inputs, outputs), max(inputs, outputs, key=len)
        is_cut = len(many) > 1 and not link.is_in_time
        offsets = _offsets(link, owner, len(many)) if is_cut else (0,)
        if len(many) == 1 and any((*link.input_offsets, *link.output_offsets)):
            self._warn(Code.IGNORED_VALUE, owner.fifo, "is in a link whose offsets have no effect")
        for place, (start, stop) in zip(many, pairwise(offsets), strict=False):
            if start == stop:
                problem = "moves nothing, since the next offset of its link is the same as its own"
                help = "each part ends where the next starts; to share an object, use a broadcast"
                self._warn(Code.OFFSET_RANGE, place.fifo, problem, help)
        scale = outputs[0].fifo.repeat or 1
        fifos = [place.fifo for place in (*inputs, *outputs)]
        has_locks = owner.fifo.follows_older_rules or all(fifo.is_synchronized for fifo in fifos)
        pool = self._pool(owner, owner.end.owner, owner.end.depth, scale, offsets, has_locks)
        whole = tuple(range(len(offsets)))
        for side in (inputs, outputs):
            for index, place in enumerate(side):
                if is_cut and side is many:
                    self.movers[place.key] = Mover((place,), pool, (index,), is_linked=True)
                else:
                    self.movers[place.key] = Mover(tuple(side), pool, whole, is_linked=True)
        for place in outputs:
            if place.fifo.initial and place is not owner:
                problem = "has initial values, which an output of a split does not use"
                self._warn(Code.IGNORED_VALUE, place.fifo, problem)

    # Buffers and locks.

    def _pool(
        self,
        place: Place,
        owner: TileDecl,
        depth: int,
        scale: int = 1,
        offsets: Sequence[int] = (0,),
        has_locks: bool = True,
    ) -> PoolDecl:
        fifo, declarations, tile = place.fifo, self._declarations, owner.placed(place.fifo.loc)
        has_locks = has_locks and fifo.is_synchronized
        if depth < 1 or (has_locks and depth * scale > hw.MAX_LOCK_VALUE):
            repeats = f" that are each sent {scale} times" if scale > 1 else ""
            help = f"a lock counts up to {hw.MAX_LOCK_VALUE}" if depth else "it needs 1 or more"
            raise fault(Code.FIELD_RANGE, fifo, f"has {depth} buffers on {tile}{repeats}", help)
        self._buffer_counts[tile] += depth
        if self._buffer_counts[tile] > limits.TILE_BUFFERS:
            raise fault(
                Code.TOO_LARGE, fifo, f"gives {tile} more than {limits.TILE_BUFFERS} buffers"
            )
        prefix, initial = _prefix(place), () if place.position else fifo.initial
        if initial and len(initial) != depth:
            problem = f"has {len(initial)} initial values for {depth} buffers"
            raise fault(Code.BAD_ATTRIBUTE, fifo, problem, "give one for each")
        buffers = place.end.external_buffers
        if not buffers:
            kind = fifo.type_at(place.position)
            names = (f"{prefix}_buff_{index}" for index in range(depth))
            buffers = tuple(BufferDecl(name, fifo.loc, kind, owner) for name in names)
            for buffer, read in zip(buffers, initial, strict=False):
                buffer.read_initial = read
            declarations.buffers += buffers
        segments, count = [], depth * scale
        for index, (start, stop) in enumerate(pairwise((*offsets, place.elements))):
            free = full = None
            if has_locks:
                empty, filled = (0, count) if initial else (count, 0)
                free = LockDecl(f"{prefix}_prod_lock_{index}", fifo.loc, owner, None, empty)
                full = LockDecl(f"{prefix}_cons_lock_{index}", fifo.loc, owner, None, filled)
                declarations.locks += free, full
            segments.append(SegmentDecl(start, stop - start, free, full))
        pool = PoolDecl(fifo, place.position, owner, buffers, tuple(segments), scale, [])
        declarations.pools.append(pool)
        return pool


def _prefix(place: Place) -> str:
    """Buffers and locks have the names that mlir-aie gives them."""
    name = f"@{place.fifo.name}"
    if place.position == 0:
        return name
    return f"{name}_cons" if len(place.fifo.consumers) == 1 else f"{name}_{place.position - 1}_cons"


def _arrival(link: LinkDecl, fifo: FifoDecl, output: Place) -> Place:
    """Finds an input's end at the link. Logical tiles that have merged are told apart first."""
    places = [Place(fifo, position) for position in range(1, len(fifo.ends))]
    places.sort(key=lambda place: place.end.owner is not output.end.owner)
    for place in places:
        if place.tile is output.tile:
            return place
    message = f"@{fifo.name} does not end on {output.tile}, where @{output.fifo.name} starts"
    raise error_at(Code.BAD_TILE, link.loc, message)


def _check_meeting(link: LinkDecl, inputs: list[Place], outputs: list[Place]) -> None:
    tile, places = outputs[0].tile, (*inputs, *outputs)
    if any(place.tile is not tile for place in outputs):
        raise error_at(Code.BAD_TILE, link.loc, "the outputs of a link must start on one tile")
    if tile.kind.is_shim or any(place.end.stream_port is not None for place in places):
        message = "a link needs buffers, which a shim or a stream port does not have"
        raise error_at(Code.BAD_TILE, link.loc, message, "link the fifos at a memtile")
    shapes = {(place.end.depth, place.elements) for place in places}
    if tile.kind.is_core and len(places) == 2 and len(shapes) > 1:
        message = "on a core tile, mlir-aie loses data in a link of unequal depths or sizes"
        raise error_at(Code.NOT_MODELLED, link.loc, message, "make them equal, or use a memtile")
    if link.is_in_time and len({place.end.dimensions for place in inputs}) > 1:
        message = "the inputs of a time link share their descriptors, so they need equal dimensions"
        raise error_at(Code.BAD_ATTRIBUTE, link.loc, message)


def _owner(inputs: list[Place], outputs: list[Place]) -> Place:
    """Gives the end whose type and depth the link's buffers have."""
    source, target = inputs[0], outputs[0]
    if len(inputs) != len(outputs):
        return target if len(inputs) > 1 else source
    is_larger = target.elements > source.elements and not target.fifo.pads
    return target if target.fifo.initial or is_larger else source


def _offsets(link: LinkDecl, owner: Place, count: int) -> tuple[int, ...]:
    is_join = len(link.inputs) > 1
    offsets = link.input_offsets if is_join else link.output_offsets
    if len(offsets) != count:
        side = "inputs, in its first list" if is_join else "outputs, in its second list"
        message = f"the link needs an offset for each of its {count} {side}"
        raise error_at(Code.BAD_ATTRIBUTE, link.loc, message)
    if any(start > stop for start, stop in pairwise((0, *offsets, owner.elements - 1))):
        whole = f"the {owner.elements} elements of @{owner.fifo.name}"
        raise error_at(Code.OFFSET_RANGE, link.loc, f"the offsets must rise, within {whole}")
    return offsets
