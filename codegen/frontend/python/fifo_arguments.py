"""Checks the arguments that declare a fifo, and turns them into its IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, TypedDict

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.python.builder import error, here, wrong_type
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.descriptors import pad_pairs
from codegen.frontend.python.kinds import Layout, layout
from codegen.frontend.python.tasks import Channel
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import constant
from codegen.ir import design as parts
from codegen.ir import fifos as ir
from codegen.ir.expr import WORD_MAX
from codegen.ir.memref import MemRef
from codegen.ir.sequence import Packet

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shape = int | Sequence[int]
Place = Tile | Channel
"""An end stands on a tile, or on one DMA channel of a tile."""
Pairs = Sequence[tuple[int, int]]

DEFAULT_DEPTH = 2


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


def fifo_decl(
    builder: DesignBuilder,
    name: str,
    element: object,
    shape: object,
    producer: object,
    consumers: object,
    options: FifoOptions,
) -> ir.FifoDecl:
    builder.require_new(name)
    for key in options.keys() - FifoOptions.__annotations__.keys():
        help = f"it has {', '.join(FifoOptions.__annotations__)}"
        raise error(Code.UNDEFINED_NAME, f"a fifo has no option {key}", help)
    objects = _objects(element, shape)
    sender, *receivers = ends = _ends(builder, [producer, *listed(consumers)], options)
    pads = pad_pairs(options.get("pad", ()), len(sender.dimensions))
    if (pads and not sender.owner.kind.is_memtile) or ("pad_value" in options and not pads):
        raise error(Code.BAD_PADDING, "padding needs pad=, to_stream= and a memtile as producer")
    pad_value = constant(options.get("pad_value", 0), "pad_value", -(1 << 31), WORD_MAX)
    padded = prod(size + sum(pad) for (size, _), pad in zip(sender.dimensions, pads, strict=False))
    if (total := prod(objects.shape or ())) % padded:  # A join pads each of its parts.
        message = f"with its padding, to_stream gives {padded} elements, and an object has {total}"
        raise error(Code.BAD_PADDING, message, "the fifo's shape is the padded one")
    repeat = constant(options.get("repeat", 1), "repeat", 1, hw.MAX_LOCK_VALUE, Code.REPEAT_RANGE)
    if repeat > 1 and sender.owner.kind.is_shim:
        help = "start its task with times="
        raise error(Code.REPEAT_RANGE, "a fifo from a shim cannot repeat its objects", help)
    packet, received = None, None
    if "packet" in options:
        most = hw.SHIM.bd_fields["packet_id"].max
        packet = Packet(0, constant(options["packet"], "packet", 0, most))
        for other in (fifo.read() for fifo in builder.device.declarations.fifos):
            if other.packet == packet:
                message = f"the fifo {other.name} has the packet id {packet.id} already"
                raise error(Code.BAD_CHANNEL, message, "", (other.loc, "it is declared here"))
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
        return decl._replace(transport=ir.Transport.DMA)
    return decl


def _ends(builder: DesignBuilder, places: list[object], options: FifoOptions) -> list[ir.FifoEnd]:
    tiles = [tile_at(builder, place) for place in places]
    if len(tiles) == 1 or len(set(tiles[1:])) < len(tiles[1:]):
        raise error(Code.BAD_TILE, "a fifo needs one consumer or more, on different tiles")
    depth = options.get("depth", len(listed(options.get("initial", ()))) or DEFAULT_DEPTH)
    depths = listed(depth) if is_list(depth) else [depth] * len(tiles)
    if len(depths) != len(tiles):
        message = f"there are {len(depths)} depths for {len(tiles)} ends"
        raise error(Code.TYPE_MISMATCH, message, "list the producer's, and then each consumer's")
    written = options.get("from_stream", ())
    patterns = dict.fromkeys(tiles[1:], written)
    if isinstance(written, Mapping):
        patterns = {tile_at(builder, tile): pattern for tile, pattern in written.items()}
    for stranger in (tile for tile in patterns if tile not in tiles[1:]):
        raise error(Code.BAD_TILE, f"from_stream names {stranger}, which is not a consumer")
    ends = []
    for position, (place, tile, count) in enumerate(zip(places, tiles, depths, strict=True)):
        if position:
            dimensions = checked_dimensions(patterns.get(tile, ()), "from_stream")
        else:
            dimensions = checked_dimensions(options.get("to_stream", ()), "to_stream")
        if dimensions and tile.kind.is_shim:
            help = "give the sequence's transfer a view that has them"
            raise error(Code.BAD_TILE, "the end of a fifo on a shim has no dimensions", help)
        channel = _channel_index(builder, place, tile, direction_at(position))
        ends.append(ir.FifoEnd(builder.owner(tile), checked_depth(count), dimensions, channel))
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
    if not is_list(given):
        raise wrong_type("initial", "a list with an array for each object", given)
    values = listed(given)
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


def is_list(given: object) -> bool:
    return isinstance(given, list | tuple | range)


def listed(given: Any) -> list[Any]:
    return list(given) if is_list(given) else [given]


def tile_at(builder: DesignBuilder, given: object) -> parts.Tile:
    if not isinstance(given, Tile) and type(given) is not Channel:  # A fifo is a channel too.
        raise wrong_type("the end of a fifo", "a tile, or a channel of one", given)
    tile = given._tile if isinstance(given, Tile) else given._channel.tile
    if tile.design is not builder.design:
        raise error(Code.BAD_TILE, f"this is {tile} of another design")
    return tile


def direction_at(position: int) -> Direction:
    return Direction.S2MM if position else Direction.MM2S


def checked_depth(given: object) -> int:
    return constant(given, "a depth", 1, hw.MAX_LOCK_VALUE, Code.BAD_BUFFER)


def _objects(element: object, shape: object) -> Layout:
    objects = layout(element, shape)
    if objects.shape is None or objects.element.name == "index":
        raise error(Code.BAD_BUFFER, "an object needs a fixed shape, and elements of a fixed width")
    return objects


def _memref(objects: Layout) -> MemRef:
    return MemRef(objects.shape, objects.element.name)


def checked_dimensions(given: object, what: str) -> tuple[ir.Dimension, ...]:
    if not is_list(given) or not all(is_list(p) and len(p) == 2 for p in listed(given)):
        raise error(Code.TYPE_MISMATCH, f"{what} must be a list of pairs of a size and a stride")
    return tuple(
        ir.Dimension(
            constant(size, "a size", 1, WORD_MAX, Code.SIZE_RANGE),
            constant(stride, "a stride", 0, WORD_MAX, Code.STRIDE_RANGE),
        )
        for size, stride in listed(given)
    )
