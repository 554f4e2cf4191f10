"""Fifos, their ends and their links, as the user declares them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, overload

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.python.builder import error, here, wrong_type
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.descriptors import pad_pairs
from codegen.frontend.python.kinds import Element, Layout, layout
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import constant
from codegen.frontend.python.views import View
from codegen.frontend.python.worker_builder import current_worker
from codegen.ir import design as parts
from codegen.ir import fifos as ir
from codegen.ir.configuration import FifoPort
from codegen.ir.expr import WORD_MAX
from codegen.ir.memref import MemRef
from codegen.ir.sequence import Packet

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shape = int | Sequence[int]
Place = Tile | Channel
"""An end stands on a tile, or on one DMA channel of a tile."""
Pairs = Sequence[tuple[int, int]]

_DEFAULT_DEPTH = 2


class FifoOptions(TypedDict, total=False):
    depth: int | Sequence[int]
    """Each end has this many buffers. A list has an entry for each end, the producer's first."""
    to_stream: Pairs
    """The producer's DMA reads by these sizes and strides, outermost first."""
    from_stream: Pairs | Mapping[Tile, Pairs]
    """The DMA of every consumer, or of each that is named, writes by these."""
    pad: Pairs
    """A memtile pads each dimension of `to_stream` before and after, as `numpy.pad` does."""
    pad_value: int
    repeat: int
    """Each object is sent this many times before the next."""
    initial: Sequence[ArrayLike]
    """The fifo starts with these objects, one in each of the producer's buffers."""
    consumer_shape: Shape
    """The consumers receive each object as several of this shape."""
    via_dma: bool
    """Neighbouring cores do not share the buffers."""
    packet: int
    """The objects travel as packets with this id."""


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
        return _tile_of(end).channel(_direction(position), end.channel)


class Fifo(FifoEnd):
    """A queue of objects from a producer to each of its consumers."""

    def __init__(
        self, builder: DesignBuilder, decl: ir.FifoDecl, element: Element, has_depth: bool
    ) -> None:
        super().__init__(self, range(len(decl.ends)))
        self._builder = builder
        self._decl = decl
        self._element = element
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
        position = consumers._at(_place(self._builder, tile)).position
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
            sizes = [size for size, _ in _dimensions(options.get("to_stream", ()), "to_stream")]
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
            self._output(f"{self.name}_{k}", shape, places, options)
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
        options["depth"] = depth if _is_list(depth) else [_depth(depth), end.depth]
        inputs = [
            declare(self._builder, f"{self.name}_{k}", self._element, shape, place, tile, options)
            for k, place in enumerate(producers)
        ]
        link(self._builder, inputs, self, None)
        return inputs

    def _output(self, name: str, shape: Shape, consumers: object, options: FifoOptions) -> Fifo:
        """A single depth is for the new consumers, since the memtile has its buffers already."""
        ends = [end for end in self._decl.consumers if end.owner.kind.is_memtile]
        if len(ends) != 1:
            message = f"the fifo {self.name} must end on one memtile, and ends on {len(ends)}"
            raise error(Code.BAD_TILE, message, "declare the other fifos, and use design.link()")
        (end,) = ends
        if not _is_list(depth := options.get("depth", end.depth)):
            options = options | {"depth": [end.depth, *[_depth(depth)] * len(_listed(consumers))]}
        tile = Tile(self._builder, _tile_of(end))
        return declare(self._builder, name, self._element, shape, tile, consumers, options)

    def _part_shape(self, places: object, shape: Shape | None) -> Shape:
        """Parts divide the first axis if they can, and are flat otherwise."""
        if not _is_list(places) or not places:
            raise wrong_type("the tiles of the parts", "a list that is not empty", places)
        count, (first, *others) = len(_listed(places)), self.shape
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
    builder.require_new(name)
    for key in options.keys() - FifoOptions.__annotations__.keys():
        help = f"it has {', '.join(FifoOptions.__annotations__)}"
        raise error(Code.UNDEFINED_NAME, f"a fifo has no option {key}", help)
    objects = _objects(element, shape)
    sender, *receivers = ends = _ends(builder, [producer, *_listed(consumers)], options)
    pads = pad_pairs(options.get("pad", ()), len(sender.dimensions))
    if (pads and not sender.owner.kind.is_memtile) or ("pad_value" in options and not pads):
        raise error(Code.BAD_PADDING, "padding needs pad=, to_stream= and a memtile as producer")
    pad_value = constant(options.get("pad_value", 0), "pad_value", -(1 << 31), WORD_MAX)
    repeat = constant(options.get("repeat", 1), "repeat", 1, hw.MAX_LOCK_VALUE, Code.REPEAT_RANGE)
    if repeat > 1 and sender.owner.kind.is_shim:
        help = "start its task with times="
        raise error(Code.REPEAT_RANGE, "a fifo from a shim cannot repeat its objects", help)
    packet, received = None, None
    if "packet" in options:
        most = hw.SHIM.bd_fields["packet_id"].max
        packet = Packet(0, constant(options["packet"], "packet", 0, most))
    if "consumer_shape" in options:
        received = _memref(_objects(element, options["consumer_shape"]))
    decl = ir.FifoDecl(
        name,
        here(),
        _memref(objects),
        sender,
        tuple(receivers),
        has_depth_list=True,
        consumer_type=received,
        pads=pads,
        pad_value=pad_value & WORD_MAX,
        repeat=repeat if repeat > 1 else None,
        initial=_initial(options.get("initial", ()), objects, sender),
        is_packet_switched=packet is not None,
        packet=packet,
    )
    # Shared buffers cannot give each end a depth or a channel of its own.
    has_own_ends = any(end.depth != sender.depth or end.channel is not None for end in ends)
    via_dma = constant(options.get("via_dma", False), "via_dma", 0, 1)
    if via_dma or packet or (has_own_ends and decl.can_share_memory):
        decl = decl._replace(transport=ir.Transport.DMA)
    fifo = Fifo(builder, decl, objects.element, "depth" in options or bool(decl.initial))
    builder.add_fifo(decl, fifo)
    return fifo


def _ends(builder: DesignBuilder, places: list[object], options: FifoOptions) -> list[ir.FifoEnd]:
    tiles = [_place(builder, place) for place in places]
    if len(tiles) == 1 or len(set(tiles[1:])) < len(tiles[1:]):
        raise error(Code.BAD_TILE, "a fifo needs one consumer or more, on different tiles")
    depth = options.get("depth", len(_listed(options.get("initial", ()))) or _DEFAULT_DEPTH)
    depths = _listed(depth) if _is_list(depth) else [depth] * len(tiles)
    if len(depths) != len(tiles):
        message = f"there are {len(depths)} depths for {len(tiles)} ends"
        raise error(Code.TYPE_MISMATCH, message, "list the producer's, and then each consumer's")
    written = options.get("from_stream", ())
    patterns = dict.fromkeys(tiles[1:], written)
    if isinstance(written, Mapping):
        patterns = {_place(builder, tile): pattern for tile, pattern in written.items()}
    for stranger in (tile for tile in patterns if tile not in tiles[1:]):
        raise error(Code.BAD_TILE, f"from_stream names {stranger}, which is not a consumer")
    ends = []
    for position, (place, tile, count) in enumerate(zip(places, tiles, depths, strict=True)):
        if position:
            dimensions = _dimensions(patterns.get(tile, ()), "from_stream")
        else:
            dimensions = _dimensions(options.get("to_stream", ()), "to_stream")
        if dimensions and tile.kind.is_shim:
            help = "give the sequence's transfer a view that has them"
            raise error(Code.BAD_TILE, "the end of a fifo on a shim has no dimensions", help)
        channel = _channel_index(builder, place, tile, _direction(position))
        ends.append(ir.FifoEnd(builder.owner(tile), _depth(count), dimensions, channel))
    return ends


def _channel_index(
    builder: DesignBuilder, place: object, tile: parts.Tile, direction: Direction
) -> int | None:
    """A shim's channel is chosen now, so that a stream does not depend on aiecc's choice."""
    if isinstance(place, Channel):
        if place._channel.direction is not direction:
            message = "a fifo leads from an MM2S channel to S2MM channels"
            raise error(Code.BAD_CHANNEL, message)
        return builder.free_channel([place._channel]).index
    if not tile.kind.is_shim:
        return None
    choices = [tile.checked_channel(direction, k, here()) for k in range(tile.kind.channels)]
    return builder.free_channel(choices).index


def _initial(given: object, objects: Layout, end: ir.FifoEnd) -> tuple[Callable[[], bytes], ...]:
    if not _is_list(given):
        raise wrong_type("initial", "a list with an array for each object", given)
    values = _listed(given)
    if values and end.owner.kind.is_shim:
        raise error(Code.BAD_BUFFER, "a shim has no buffers that could hold initial values")
    if values and len(values) != end.depth:
        message = f"there are {len(values)} initial values for the producer's {end.depth} buffers"
        raise error(Code.BAD_BUFFER, message, f"give it a depth of {len(values)}")
    return tuple(partial(bytes, _content(value, objects)) for value in values)


def _content(value: Any, objects: Layout) -> bytes:
    import ml_dtypes  # Only initial values need these.
    import numpy as np

    (name, bits), shape = objects.element, objects.shape or ()
    dtype = np.dtype(ml_dtypes.bfloat16 if name == "bf16" else f"<{name[0]}{bits // 8}")
    given = np.asarray(value)
    if not np.can_cast(given.dtype, np.float64):
        raise error(Code.TYPE_MISMATCH, f"an initial value must hold numbers, not {given.dtype}")
    if given.shape not in ((), shape, (prod(shape),)):
        message = f"an initial value has the shape {given.shape}, and an object {shape}"
        raise error(Code.LENGTH_MISMATCH, message)
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
        is_kept = array == given if dtype.kind in "iu" else np.isinf(array) == np.isinf(given)
    if not is_kept.all():
        message = f"the initial value {given[~is_kept].flat[0]} does not fit {name}"
        raise error(Code.FIELD_RANGE, message)
    return np.broadcast_to(array.ravel(), prod(shape)).tobytes()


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
    fifos = _listed(given)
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
    return max(asked.values(), default=_DEFAULT_DEPTH)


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
    starts = [constant(k, "an offset", 0, total - 1, Code.OUT_OF_BOUNDS) for k in _listed(given)]
    if len(starts) != len(pieces) or starts[0] or starts != sorted(set(starts)):
        message = f"offsets must rise from 0, with one for each of the {len(pieces)} parts"
        raise error(Code.TYPE_MISMATCH, message)
    return tuple(starts) if len(pieces) > 1 else ()


def _unpadded_size(fifo: Fifo) -> int:
    decl = fifo._decl
    return prod([size for size, _ in decl.producer.dimensions] if decl.pads else fifo.shape)


# Arguments.


def _is_list(given: object) -> bool:
    return isinstance(given, list | tuple | range)


def _listed(given: Any) -> list[Any]:
    return list(given) if _is_list(given) else [given]


def _place(builder: DesignBuilder, given: object) -> parts.Tile:
    if not isinstance(given, Place) or isinstance(given, FifoEnd):
        raise wrong_type("the end of a fifo", "a tile, or a channel of one", given)
    tile = given._tile if isinstance(given, Tile) else given._channel.tile
    if tile.design is not builder.design:
        raise error(Code.BAD_TILE, f"this is {tile} of another design")
    return tile


def _tile_of(end: ir.FifoEnd) -> parts.Tile:
    return end.owner.placed(end.owner.loc)


def _direction(position: int) -> Direction:
    return Direction.S2MM if position else Direction.MM2S


def _depth(given: object) -> int:
    return constant(given, "a depth", 1, hw.MAX_LOCK_VALUE, Code.BAD_BUFFER)


def _objects(element: object, shape: object) -> Layout:
    objects = layout(element, shape)
    if objects.shape is None or objects.element.name == "index":
        raise error(Code.BAD_BUFFER, "an object needs a fixed shape, and elements of a fixed width")
    return objects


def _memref(objects: Layout) -> MemRef:
    return MemRef(objects.shape, objects.element.name)


def _dimensions(given: object, what: str) -> tuple[ir.Dimension, ...]:
    if not _is_list(given) or not all(_is_list(p) and len(p) == 2 for p in _listed(given)):
        raise error(Code.TYPE_MISMATCH, f"{what} must be a list of pairs of a size and a stride")
    return tuple(
        ir.Dimension(
            constant(size, "a size", 1, WORD_MAX, Code.SIZE_RANGE),
            constant(stride, "a stride", 0, WORD_MAX, Code.STRIDE_RANGE),
        )
        for size, stride in _listed(given)
    )
