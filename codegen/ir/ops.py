"""The ops that a sequence and the control program share.

They are generic in their operands, which are `sequence.Operand`s at first, and `expr.Int`s once
they are lowered.
"""

from enum import Enum
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, get_args, get_origin

from codegen.diag.source import Loc
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Int

if TYPE_CHECKING:
    import typing_extensions

    _Int = typing_extensions.TypeVar("_Int", default=Int)
else:
    _Int = TypeVar("_Int")


class QueueEvent(Enum):
    PUSH = "push"
    WAIT = "wait"
    ROOM = "room"
    """The queue is known not to be full."""
    IDLE = "idle"
    """Every push so far has finished."""
    RESET = "reset"
    """The channel is about to lose its unfinished tasks."""


class WaitQueueNotFull(NamedTuple):
    """Waits until the channel's queue can take a push."""

    channel: Channel
    certain: bool
    """If this is false, the C's record of the queue decides whether to wait."""
    loc: Loc


class UpdateQueue(NamedTuple, Generic[_Int]):
    """Keeps up the queue guard's record of how full a channel's queue may be."""

    channel: Channel
    event: QueueEvent
    token: _Int
    loc: Loc


class TrackInFlight(NamedTuple, Generic[_Int]):
    """Keeps up safe reuse's record of the descriptors that a channel's unfinished tasks may use."""

    channel: Channel
    event: QueueEvent
    token: _Int
    ids: tuple[_Int, ...]
    loc: Loc


class PreferProvenBd(NamedTuple):
    """Brings to the top of the pool the topmost id that no task of these channels may be using.
    Failing that, it takes the id with the most pushes behind it."""

    pool: Pool
    channels: tuple[Channel, ...]
    loc: Loc


class CheckBdTag(NamedTuple, Generic[_Int]):
    """Fails with `text` unless the id still has this generation, so a second free is caught."""

    pool: Pool
    id: _Int
    generation: _Int
    text: str
    loc: Loc


class Boundary(NamedTuple):
    """A layer has ended, so a profile takes a sample."""

    loc: Loc


class LoadPdi(NamedTuple):
    id: int
    size_bytes: int
    address: int
    loc: Loc


class Preempt(NamedTuple):
    level: int
    loc: Loc


class CreateScratchpad(NamedTuple):
    size_bytes: int
    loc: Loc


NpuOnlyOp = LoadPdi | Preempt | CreateScratchpad
"""Only the firmware of an NPU can carry these out."""


def kinds_in(union: object) -> frozenset[type]:
    return frozenset(get_origin(kind) or kind for kind in get_args(union))


def compare_by_kind(*kinds: type) -> None:
    """Tuples are equal whatever their class, which would make an await equal to a free."""

    def are_equal(op: tuple[object, ...], other: object) -> bool:
        return type(op) is type(other) and tuple.__eq__(op, other)

    for kind in kinds:
        for name, method in (("__eq__", are_equal), ("__ne__", object.__ne__)):
            setattr(kind, name, method)
