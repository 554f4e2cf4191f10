"""Turns a view, with its locks, packet and padding, into a buffer descriptor of the IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import prod

from codegen.devices import tiles as hw
from codegen.devices import txn
from codegen.devices.limits import PatternLimits, pattern_limits
from codegen.diag import Code
from codegen.frontend.python.builder import current, error, wrong_type
from codegen.frontend.python.values import Int, Number, constant, interval, is_same, operand
from codegen.frontend.python.views import Axis, View, joins, merged, without_ones
from codegen.frontend.python.worker_builder import current_worker, sequence_only
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir.expr import WORD_MAX


class Lock:
    """A lock of a tile: a counter from 0 to 63."""

    def __init__(self, lock: parts.Lock) -> None:
        self._lock = lock

    def __repr__(self) -> str:
        return f"<lock {self._lock.name[1:]} of {self._lock.tile}>"

    def set(self, value: int) -> None:
        builder, given, lock = current(), operand(value, "a lock's value"), own_lock(self)
        what, place = f"the value of {lock.name}", builder.place
        builder.add(ir.Require(given, 0, hw.MAX_LOCK_VALUE, Code.FIELD_RANGE, what, place))
        builder.add(ir.Register(ir.Access.WRITE, None, lock.address, given, WORD_MAX, place))

    def acquire(self, count: int = 1) -> None:
        """The worker waits until it can take this count from the lock."""
        self._use("AcquireGreaterEqual", count, 1)

    def wait(self, value: int = 1) -> None:
        """The worker waits until the lock has just this value, and takes nothing."""
        self._use("Acquire", value, 0)

    def release(self, count: int = 1) -> None:
        """The worker adds this count to the lock."""
        self._use("Release", count, 1)

    def _use(self, action: str, value: int, least: int) -> None:
        worker = current_worker("wait at a lock or release it")
        worker.use_lock(self._lock, action, constant(value, "the count", least, hw.MAX_LOCK_VALUE))


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A view, with what else its buffer descriptor does."""

    view: View
    _: KW_ONLY
    acquire: Lock | tuple[Lock, int] | None = None
    """The descriptor first waits until it can take this count, or 1, from the lock."""
    exact: bool = False
    """It waits instead until the lock has exactly that value, and takes nothing."""
    release: Lock | tuple[Lock, int] | None = None
    """When it has finished, it adds this count, or 1, to the lock."""
    packet: int | tuple[int, int] | None = None
    """The id in a packet header, or the id and the type."""
    pad: Sequence[tuple[int, int]] = ()
    """The counts before and after each axis, as for `numpy.pad`. Only a memtile's MM2S pads."""
    id: int | None = None
    """This pins the descriptor's id. The tile must not allocate ids at run time."""
    burst_bytes: int = 0
    scratchpad: int | None = None
    """The word of the scratchpad that moves the view by that many elements."""


def require_own(tile: parts.Tile) -> None:
    if tile.design is not current().design:
        raise error(Code.BAD_TILE, f"this belongs to {tile} of another design")


def own_lock(lock: object) -> parts.Lock:
    if not isinstance(lock, Lock):
        raise wrong_type("this", "a lock, or a lock and a count", lock)
    require_own(lock._lock.tile)
    lock._lock.confirm(current().loc)
    return lock._lock


def to_bd(item: object, channel: parts.Channel, packet: ir.Packet | None) -> tuple[ir.Bd, Number]:
    """The descriptor, and how often it must run: its fourth dimension steps between runs."""
    d = item if isinstance(item, Descriptor) else Descriptor(item)  # type: ignore[arg-type]
    if not isinstance(d.view, View):
        raise wrong_type("what a channel moves", "a view of a buffer, or a Descriptor", d.view)
    view, (buffer, element) = d.view, d.view._storage
    if not isinstance(buffer, parts.HostBuffer | parts.LocalBuffer):
        raise sequence_only()
    if isinstance(buffer, parts.LocalBuffer):
        require_own(buffer.tile)
        buffer.confirm(current().loc)
    pads = pad_pairs(d.pad, len(view.shape))[::-1]
    axes = list(view._axes) if pads or view._is_explicit else []
    axes = axes or _fitted(view, pattern_limits(channel.tile.kind, element.bits))
    if len(axes) > ir.DIMENSIONS:
        message = f"the view needs {len(axes)} dimensions; a descriptor has {ir.DIMENSIONS}"
        raise error(Code.SIZE_RANGE, message, "loop over its first axis")
    runs = axes[0][0] if len(axes) == ir.DIMENSIONS else 1
    if (d.acquire or d.release) and not is_same(runs, 1) and not view._is_explicit:
        message = "with four dimensions, the locks would be used once for each step of the first"
        raise error(Code.BAD_LOCK, message, "if that is meant, give the pattern with strided()")

    length, sizes, strides = None, list[ir.Operand](), list[ir.Operand]()
    if len(axes) == 1 and is_same(axes[0][1], 1) and not pads:
        length = operand(axes[0][0])
    else:
        for size, stride in [*axes[::-1], *[(1, 0)] * (ir.DIMENSIONS - len(axes))]:
            sizes.append(operand(size))
            strides.append(operand(stride))
    last_word = txn.SCRATCHPAD_WORDS - 1
    bd = ir.Bd(
        ir.View(buffer, element.bits),
        ((operand(view._offset), 1),),
        length,
        tuple(sizes),
        tuple(strides),
        current().place,
        id=None if d.id is None else operand(d.id, "a descriptor's id"),
        computed_id=isinstance(d.id, Int),
        pads=pads,
        locking=_locking(d),
        packet=packet if d.packet is None else _packet(d.packet),
        burst_bytes=constant(d.burst_bytes, "burst_bytes", 0, WORD_MAX),
        scratchpad_index=d.scratchpad and constant(d.scratchpad, "scratchpad", 0, last_word),
    )
    return bd, runs


def _fitted(view: View, limits: PatternLimits) -> list[Axis]:
    """Axes are joined only where that is needed, since a longer one may not fit its field."""
    if len(fewest := merged(view._axes)) == 1:
        return fewest
    axes = without_ones(view._axes)
    for must in (False, True):
        k = len(axes) - 1
        while k > 0 and len(axes) > ir.DIMENSIONS - 1 + must:
            if joins(axes[k - 1], axes[k]):
                size = prod(size for size, _ in axes[k - 1 : k + 1])
                most = limits.row if k == len(axes) - 1 else limits.wrap
                if must or interval(size)[1] <= most or k < len(axes) - 2 == 2:
                    axes[k - 1 : k + 1] = [(size, axes[k][1])]
            k -= 1
    if is_same(axes[0][1], 0):  # Only the fourth dimension can stand still.
        axes[1:1] = [(1, 0)] * (ir.DIMENSIONS - len(axes))
    return axes


def pad_pairs(given: object, rank: int) -> tuple[tuple[int, int], ...]:
    """Gives the pairs in the order given, or none if they are all 0."""
    is_pairs = isinstance(given, tuple | list) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in given
    )
    if not isinstance(given, tuple | list) or not is_pairs or len(given) not in (0, rank):
        raise error(Code.BAD_PADDING, f"pad needs a pair of counts for each of the {rank} axes")
    counts = [constant(n, "a pad", 0, WORD_MAX, Code.BAD_PADDING) for pair in given for n in pair]
    return tuple(zip(counts[::2], counts[1::2], strict=True)) if any(counts) else ()


def _locking(d: Descriptor) -> ir.Locking | None:
    def use(given: object) -> tuple[parts.Lock | None, ir.Operand]:
        if given is None:
            return None, 0
        lock, count = given if isinstance(given, tuple) and len(given) == 2 else (given, 1)
        return own_lock(lock), operand(count, "a lock's count")

    if d.exact and d.acquire is None:
        raise error(Code.BAD_LOCK, "exact= says how to acquire a lock, and there is no acquire=")
    if d.acquire is None and d.release is None:
        return None
    return ir.Locking(*use(d.acquire), not d.exact, *use(d.release))


def _packet(given: object) -> ir.Packet:
    id, kind = given if isinstance(given, tuple) and len(given) == 2 else (given, 0)
    fields = hw.SHIM.bd_fields
    return ir.Packet(
        constant(kind, "a packet's type", 0, fields["packet_type"].max),
        constant(id, "a packet's id", 0, fields["packet_id"].max),
    )
