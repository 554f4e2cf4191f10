"""Fifos, their ends and their links, as the user declares them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple, Unpack, overload

from codegen.diag import Code
from codegen.frontend.python.builder import error, here, wrong_type
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.descriptors import pad_pairs
from codegen.frontend.python.fifo_arguments import (
    DEFAULT_DEPTH,
    FifoOptions,
    Place,
    Shape,
    checked_depth,
    checked_dimensions,
    direction_at,
    fifo_decl,
    is_list,
    listed,
    tile_at,
)
from codegen.frontend.python.kinds import Element, Layout
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import constant
from codegen.frontend.python.views import View
from codegen.frontend.python.worker_builder import current_worker
from codegen.ir import design as parts
from codegen.ir import fifos as ir
from codegen.ir.configuration import FifoPort
from codegen.ir.expr import WORD_MAX


class EndInUse(NamedTuple):
    fifo: ir.FifoDecl
    is_producer: bool
    position: int
    layout: Layout
    depth: int

    @property
    def port(self) -> FifoPort:
        return FifoPort.PRODUCE if self.is_producer else FifoPort.CONSUME

    def count(self, given: object) -> int:
        """Checks how many objects a worker acquires or releases at once."""
        count = 1 if given is None else constant(given, "the count of objects", 1, WORD_MAX)
        if count > self.depth:
            message = f"this is {count} objects of {self.fifo.name}, whose depth is {self.depth}"
            note = self.fifo.loc, "it is declared here"
            raise error(Code.BAD_BUFFER, message, f"give it a depth of {count} or more", note)
        return count


class FifoEnd(Channel):
    """A worker acquires and releases objects here. To a sequence, a shim's end is a channel."""

    _title = "a fifo"

    def __init__(self, fifo: Fifo, positions: range) -> None:
        self._fifo = fifo
        self._positions = positions
        """It stands for whichever of these ends its user is at. The producer's position is 0."""
        self._packet = None

    def __repr__(self) -> str:
        return f"<fifo {self._fifo.name}>"

    def __eq__(self, other: object) -> bool:
        is_same_fifo = isinstance(other, FifoEnd) and self._fifo is other._fifo
        return is_same_fifo and vars(other)["_positions"] == self._positions

    def __hash__(self) -> int:
        return hash((self._fifo.name, self._positions))

    @overload
    def acquire(self) -> View: ...

    @overload
    def acquire(self, count: int) -> Sequence[View]: ...

    def acquire(self, count: int | None = None) -> View | Sequence[View]:
        """Waits until the worker holds `count` objects, and gives them, oldest first."""
        worker = current_worker("acquire objects")
        end = self._at(worker.tile)
        objects = worker.acquire(end.fifo.name, end.port, end.count(count), end.layout)
        return objects[0] if count is None else objects

    def release(self, count: int = 1) -> None:
        """Gives up the oldest objects that the worker holds."""
        worker = current_worker("release objects")
        end = self._at(worker.tile)
        worker.release(end.fifo.name, end.port, end.count(count))

    def _find(self, where: str, is_there: Callable[[parts.Tile], bool]) -> int:
        decl = self._fifo._decl
        found = [k for k in self._positions if is_there(_tile_of(decl.ends[k]))]
        if len(found) == 1:
            return found[0]
        role = "consumer" if self._positions[0] else "end" if self is self._fifo else "producer"
        message = f"the fifo {decl.name} has {'more than one' if found else 'no'} {role} on {where}"
        help = "choose one with prod() or cons(tile)" if found else ""
        raise error(Code.BAD_CHANNEL, message, help, (decl.loc, "it is declared here"))

    def _at(self, tile: parts.Tile) -> EndInUse:
        decl, position = self._fifo._decl, self._find(str(tile), lambda other: other is tile)
        kind = decl.consumer_type if position and decl.consumer_type else decl.type
        objects = Layout(self._fifo._element, kind.dense_shape)
        return EndInUse(decl, not position, position, objects, decl.ends[position].depth)

    @cached_property
    def _channel(self) -> parts.Channel:  # type: ignore[override]
        decl, position = self._fifo._decl, self._find("a shim", lambda tile: tile.kind.is_shim)
        end = decl.ends[position]
        assert end.channel is not None
        self._packet = None if position else decl.packet
        return _tile_of(end).channel(direction_at(position), end.channel)


class Fifo(FifoEnd):
    """A queue of objects from a producer to each of its consumers."""

    def __init__(self, builder: DesignBuilder, decl: ir.FifoDecl, has_depth: bool) -> None:
        super().__init__(self, range(len(decl.ends)))
        self._builder = builder
        self._decl = decl
        self._element = Element(decl.type.element, decl.type.element_bits or 0)
        self._has_depth = has_depth
        """The user has asked for its depths, so that no link may change them."""
        self._link: ir.LinkDecl | None = None
        self.name = decl.name
        self.shape = decl.type.dense_shape or ()

    def prod(self) -> FifoEnd:
        return FifoEnd(self, range(1))

    def cons(self, tile: Tile | None = None) -> FifoEnd:
        """Without a tile, it is the consumer that stands where it is used."""
        consumers = FifoEnd(self, self._positions[1:])
        if tile is None:
            return consumers
        position = consumers._at(tile_at(self._builder, tile)).position
        return FifoEnd(self, range(position, position + 1))

    def forward(
        self,
        name: str,
        consumers: Place | Sequence[Place],
        shape: Shape | None = None,
        **options: Unpack[FifoOptions],
    ) -> Fifo:
        """Declares a fifo that passes these objects on from the memtile that receives them."""
        if shape is None:
            sizes = [
                size for size, _ in checked_dimensions(options.get("to_stream", ()), "to_stream")
            ]
            pads = pad_pairs(options.get("pad", ()), len(sizes))
            padded = [size + sum(pad) for size, pad in zip(sizes, pads, strict=False)]
            shape = padded or self.shape
        output = self._output(name, shape, consumers, options)
        link(self._builder, self, output, None)
        return output

    def split(
        self,
        consumers: Sequence[Place | Sequence[Place]],
        shape: Shape | None = None,
        **options: Unpack[FifoOptions],
    ) -> list[Fifo]:
        """Declares fifos `NAME_0`, `NAME_1`.., which each pass on an equal part of an object."""
        shape = self._part_shape(consumers, shape)
        outputs = [
            self._output(f"{self.name}_{k}", shape, places, _of_part(options, k))
            for k, places in enumerate(consumers)
        ]
        link(self._builder, self, outputs, None)
        return outputs

    def join(
        self, producers: Sequence[Place], shape: Shape | None = None, **options: Unpack[FifoOptions]
    ) -> list[Fifo]:
        """Declares fifos `NAME_0`, `NAME_1`.., which each fill an equal part of an object."""
        shape, end = self._part_shape(producers, shape), self._decl.producer
        depth, tile = options.get("depth", end.depth), Tile(self._builder, _tile_of(end))
        options["depth"] = depth if is_list(depth) else [checked_depth(depth), end.depth]
        inputs = []
        for k, place in enumerate(producers):
            name, own = f"{self.name}_{k}", _of_part(options, k)
            inputs.append(declare(self._builder, name, self._element, shape, place, tile, own))
        link(self._builder, inputs, self, None)
        return inputs

    def _output(self, name: str, shape: Shape, consumers: object, options: FifoOptions) -> Fifo:
        """A single depth is for the new consumers, since the memtile has its buffers already."""
        ends = [end for end in self._decl.consumers if end.owner.kind.is_memtile]
        if len(ends) != 1:
            message = f"the fifo {self.name} must end on one memtile, and ends on {len(ends)}"
            raise error(Code.BAD_TILE, message, "declare the other fifos, and use design.link()")
        (end,) = ends
        if not is_list(depth := options.get("depth", end.depth)):
            options = options | {
                "depth": [end.depth, *[checked_depth(depth)] * len(listed(consumers))]
            }
        tile = Tile(self._builder, _tile_of(end))
        return declare(self._builder, name, self._element, shape, tile, consumers, options)

    def _part_shape(self, places: object, shape: Shape | None) -> Shape:
        """Parts divide the first axis if they can, and are flat otherwise."""
        if not is_list(places) or not places:
            raise wrong_type("the tiles of the parts", "a list that is not empty", places)
        count, (first, *others) = len(listed(places)), self.shape
        if shape is None and prod(self.shape) % count:
            message = f"the {prod(self.shape)} elements of an object are not {count} equal parts"
            raise error(Code.LENGTH_MISMATCH, message, "use design.link() for unequal ones")
        if shape is not None:
            return shape
        return prod(self.shape) // count if first % count else (first // count, *others)


def declare(
    builder: DesignBuilder,
    name: str,
    element: object,
    shape: object,
    producer: object,
    consumers: object,
    options: FifoOptions,
) -> Fifo:
    decl = fifo_decl(builder, name, element, shape, producer, consumers, options)
    fifo = Fifo(builder, decl, "depth" in options or bool(decl.initial))
    builder.add_fifo(decl, fifo)
    return fifo


def _of_part(options: FifoOptions, position: int) -> FifoOptions:
    """The packet ids of the parts count up from the one that is given."""
    return options | {"packet": options["packet"] + position} if "packet" in options else options


def _tile_of(end: ir.FifoEnd) -> parts.Tile:
    return end.owner.placed(end.owner.loc)


# Links.


def link(builder: DesignBuilder, inputs: object, outputs: object, offsets: object) -> None:
    sources, targets = _linkable(builder, inputs), _linkable(builder, outputs)
    if min(len(sources), len(targets)) != 1:
        message = "a link leads from one fifo to one or more, or from several to one"
        raise error(Code.TYPE_MISMATCH, message)
    if len({*sources, *targets}) < len(sources) + len(targets):
        raise error(Code.REDEFINED_NAME, "this link has a fifo twice")
    tile = _tile_of(targets[0]._decl.producer)
    if tile.kind.is_shim:
        raise error(Code.BAD_TILE, f"a link needs buffers, and {tile} is a shim")
    ends = {fifo: fifo.cons()._at(tile) for fifo in sources}
    ends |= {fifo: fifo.prod()._at(tile) for fifo in targets}
    depth = _common_depth(ends, tile)
    is_join = len(sources) > 1
    whole, pieces = (targets[0], sources) if is_join else (sources[0], targets)
    starts = _offsets(whole, pieces, offsets)
    names = (tuple(fifo.name for fifo in side) for side in (sources, targets))
    decl = ir.LinkDecl(here(), next(names), next(names))
    decl = decl._replace(input_offsets=starts) if is_join else decl._replace(output_offsets=starts)
    builder.add_link(decl)
    for fifo, end in ends.items():
        depths = [other.depth for other in end.fifo.ends]
        depths[end.position] = depth
        fifo._link, fifo._decl = decl, end.fifo.with_depth(tuple(depths))
        builder.add_fifo(fifo._decl, fifo)


def _linkable(builder: DesignBuilder, given: object) -> list[Fifo]:
    fifos = listed(given)
    for fifo in fifos:
        if not isinstance(fifo, Fifo) or fifo._builder is not builder:
            raise wrong_type("each side of a link", "a fifo of this design, or a list", fifo)
        if fifo._link:
            message, note = f"the fifo {fifo.name} is in a link already", "that link is here"
            raise error(Code.REDEFINED_NAME, message, "", (fifo._link.loc, note))
    return fifos


def _common_depth(ends: dict[Fifo, EndInUse], tile: parts.Tile) -> int:
    asked = {fifo.name: end.depth for fifo, end in ends.items() if fifo._has_depth}
    if len(set(asked.values())) > 1:
        wishes = ", ".join(f"{depth} for {name}" for name, depth in asked.items())
        message = f"linked fifos share their buffers on {tile}, but their depths are {wishes}"
        help = "list a depth for each end, such as depth=[2, 4], with the same one on this tile"
        raise error(Code.BAD_BUFFER, message, help)
    return max(asked.values(), default=DEFAULT_DEPTH)


def _offsets(whole: Fifo, pieces: list[Fifo], given: object) -> tuple[int, ...]:
    """Without offsets, the pieces lie in a row and must fill an object."""
    total = prod(whole.shape)
    if len(pieces) == 1 and given is None:
        return ()
    if any(piece._element != whole._element for piece in pieces):
        raise error(Code.TYPE_MISMATCH, "the fifos of a split or a join need one element type")
    if given is None:
        sizes = [_unpadded_size(piece) for piece in pieces]
        if sum(sizes) != total:
            message = f"the parts have {sum(sizes)} elements, and an object of {whole.name} {total}"
            raise error(Code.LENGTH_MISMATCH, message, "use design.link() with offsets=")
        return (0, *accumulate(sizes[:-1]))
    starts = [constant(k, "an offset", 0, total - 1, Code.OUT_OF_BOUNDS) for k in listed(given)]
    if len(starts) != len(pieces) or starts[0] or starts != sorted(set(starts)):
        message = f"offsets must rise from 0, with one for each of the {len(pieces)} parts"
        raise error(Code.TYPE_MISMATCH, message)
    return tuple(starts) if len(pieces) > 1 else ()


def _unpadded_size(fifo: Fifo) -> int:
    decl = fifo._decl
    return prod([size for size, _ in decl.producer.dimensions] if decl.pads else fifo.shape)
