"""The ops that a sequence and the control program share.

They are generic in their operands, which are `sequence.Operand`s at first, and `expr.Int`s once
they are lowered.
"""

from enum import Enum
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, get_args, get_origin

from codegen.diag import Loc
from codegen.ir.design import Barrier, Channel, Pool
from codegen.ir.expr import Int, Var

if TYPE_CHECKING:
    import typing_extensions

    _Int = typing_extensions.TypeVar("_Int", default=Int)
    _Var = typing_extensions.TypeVar("_Var", default=Var)
else:
    _Int, _Var = TypeVar("_Int"), TypeVar("_Var")


class QueueEvent(Enum):
    PUSH = "push"
    WAIT = "wait"
    ROOM = "room"
    """The queue is known not to be full."""
    IDLE = "idle"
    """Every push so far has finished."""
    RESET = "reset"
    """The channel is about to lose its unfinished tasks."""


class Push(NamedTuple, Generic[_Int]):
    channel: Channel
    id: _Int
    repeat: _Int
    token: _Int
    loc: Loc
    repeat_word: int | None = None
    """This scratchpad word holds the count, and `repeat` is the most that the host may ask for."""
    rest: tuple[_Int, ...] = ()
    """Until it is lowered, the push of a pool's task names its other descriptors too."""


class TakeTokens(NamedTuple, Generic[_Int]):
    """Waits for a token from each channel of a block of tiles, as `aiex.npu.sync` does."""

    column: _Int
    row: _Int
    direction: _Int
    channel: _Int
    columns: _Int
    rows: _Int
    loc: Loc
    joined: tuple[Loc, ...] = ()
    """The optimiser has made it of the waits at these places, one for each column."""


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


class TagBd(NamedTuple, Generic[_Int, _Var]):
    """Notes who holds a popped id. The result is the generation that `CheckBdTag` asks for."""

    result: _Var | None
    """A hand-written pop has none, since its generation is `BY_HAND`."""
    pool: Pool
    id: _Int
    loc: Loc


class CheckBdTag(NamedTuple, Generic[_Int]):
    """Fails with `text` unless the id still has this generation, so a second free is caught."""

    pool: Pool
    id: _Int
    generation: _Int
    text: str
    loc: Loc


class Act(Enum):
    """What a `SyncOp` does. The comment beside each member names its arguments."""

    ID = "a controller's id"
    ARRIVE = "an arrival"
    WAIT = "a wait at a barrier"  # parity
    TRY_WAIT = "an attempt at a barrier"  # parity, ticks
    TRY_AWAIT = "an attempt to await a task"  # ticks
    ALL = "a vote of all"  # a truth value
    ANY = "a vote of any"  # a truth value
    BROADCAST = "a broadcast"  # a value, the controller that gives it
    UNIFORM = "a declaration of uniformity"  # the value that all controllers agree on


ATTEMPTS = (Act.TRY_WAIT, Act.TRY_AWAIT)
EXCHANGES = (Act.ALL, Act.ANY, Act.BROADCAST)


class SyncOp(NamedTuple, Generic[_Int, _Var]):
    """Only a controller that can see what happens in the array can carry this out."""

    result: _Var | None
    act: Act
    subject: Barrier | Channel | None
    args: tuple[_Int, ...]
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
