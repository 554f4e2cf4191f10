"""A runtime sequence: structured control flow over DMA tasks and register accesses.

The IR is in SSA form, and no pass changes what it is given. As it is read, a sequence holds
`SourceOp`s, and its transfers are tasks. Once descriptor ids are chosen it holds `PlacedOp`s.

A constant operand is a plain `int`, holding the signed value of its type; `i1` is 0 or 1.
Sizes and strides count elements and run innermost first.
"""

from copy import copy
from enum import Enum
from typing import NamedTuple

from codegen.devices.tiles import DEFAULT_AXCACHE
from codegen.diag import Code, Loc
from codegen.ir.design import (
    Channel,
    ControllerGroup,
    Design,
    HostBuffer,
    LocalBuffer,
    Lock,
    Pool,
    Tile,
)
from codegen.ir.ops import ATTEMPTS as ATTEMPTS
from codegen.ir.ops import EXCHANGES as EXCHANGES
from codegen.ir.ops import Act as Act
from codegen.ir.ops import Boundary as Boundary
from codegen.ir.ops import CheckBdTag as CheckBdTag
from codegen.ir.ops import CreateScratchpad as CreateScratchpad
from codegen.ir.ops import LoadPdi as LoadPdi
from codegen.ir.ops import NpuOnlyOp as NpuOnlyOp
from codegen.ir.ops import Preempt as Preempt
from codegen.ir.ops import PreferProvenBd as PreferProvenBd
from codegen.ir.ops import Push as Push
from codegen.ir.ops import QueueEvent as QueueEvent
from codegen.ir.ops import SyncOp as SyncOp
from codegen.ir.ops import TagBd as TagBd
from codegen.ir.ops import TakeTokens as TakeTokens
from codegen.ir.ops import TrackInFlight as TrackInFlight
from codegen.ir.ops import UpdateQueue as UpdateQueue
from codegen.ir.ops import WaitQueueNotFull as WaitQueueNotFull
from codegen.ir.ops import compare_by_kind, kinds_in


class Value:
    """An integer or a task that is not known until the sequence runs."""

    __slots__ = ("bits", "bounds", "declared", "is_index", "is_task", "name", "varies")

    def __init__(self, name: str, bits: int, bounds: range | None = None) -> None:
        self.name = name
        """It is empty for a part of an expression, which gets no variable in the C."""
        self.bits = bits
        self.bounds = bounds
        """It can take only these values, where they are fewer than its type's."""
        self.declared: range | None = None
        """The entry check of a sequence's argument lets these values through."""
        self.is_index = False
        """It is an argument whose type is `index`, not `i64`."""
        self.is_task = False
        """It stands for a task on some path, so no arithmetic may use it."""
        self.varies = True
        """It may differ from call to call. The counter of a constant loop does not."""

    def __repr__(self) -> str:
        return f"%{self.name}"


Operand = int | Value

UNBOUNDED = Value("unbounded", 64)
"""The upper bound of a `while`: a `For` that goes on as long as its last parameter is 1."""


# Transfers.


class View(NamedTuple):
    """A buffer seen from a byte offset: the sum of `operand * scale` over `shift`."""

    buffer: HostBuffer | LocalBuffer
    element_bits: int
    shift: tuple[tuple[Operand, int], ...] = ()


class Packet(NamedTuple):
    type: int
    id: int


class Locking(NamedTuple):
    acquire: Lock | None
    acquire_value: Operand
    at_least: bool
    """The acquire waits for the value or more and subtracts it, and not for just that value."""
    release: Lock | None
    release_value: Operand


class Growth(NamedTuple):
    """What a scratchpad word adds to a descriptor's length: `unit` elements for each 1 in it."""

    word: int
    unit: int
    is_shifted: bool
    """The word holds 4 times its value."""


DIMENSIONS = 4
"""A descriptor's pattern has this many dimensions."""


class Way(Enum):
    """How far lowering may go in splitting a descriptor."""

    CHAIN = "chain"
    """Its runs stay as they are."""
    REGROUP = "regroup"
    """Its runs may change, since each of its starts has a `Rounds`."""
    COPY = "copy"
    """All its runs are alike, so a chain of its copies makes a long repeat take fewer pushes."""


class Split:
    """It marks a descriptor that lowering splits, as `analysis.layouts` says."""

    __slots__ = ("further", "needed", "way")

    def __init__(self, way: Way, further: int, needed: int) -> None:
        self.way = way
        self.further = further
        """It can use so many further descriptors."""
        self.needed = needed
        """The ranges that the user has given its values call for so many of those."""

    def __repr__(self) -> str:
        return f"{self.way.value}+{self.further}"


class SpareIds(NamedTuple):
    first: Operand = 0
    length: int = 0


class Bd(NamedTuple):
    """One buffer descriptor, as the user describes it."""

    view: View
    offsets: tuple[tuple[Operand, Operand], ...]
    """The first element is at the sum of `index * stride` over these."""
    length: Operand | None
    """One run has this many elements. With None, the three inner dimensions give the count."""
    sizes: tuple[Operand, ...]
    """There are four, or none for a plain run of `length`. The fourth steps from run to run.
    Until `reduce_dimensions` has run, a task's descriptor may have more, which do the same."""
    strides: tuple[Operand, ...]
    loc: Loc
    id: Operand | None = None
    """The user asks for this descriptor."""
    computed_id: bool = False
    """The id is an operand, such as a hand-written pop's, rather than a pin."""
    successor: int | None = None
    """The descriptor at this position in the task follows it."""
    next_id: int | None = None
    """This descriptor, which is outside the task, follows it."""
    pads: tuple[tuple[int, int], ...] = ()
    locking: Locking | None = None
    packet: Packet | None = None
    burst_bytes: int = 0
    """The value 0 asks for the longest burst."""
    axcache: int = DEFAULT_AXCACHE
    scratchpad_index: int | None = None
    """This scratchpad word adds a further offset, in elements."""
    growth: Growth | None = None
    """The added elements continue dimension 2. With it, `length` may be 0 whatever the sizes."""
    is_vacant: bool = False
    """Its task is never started, and only holds an id on this path. So it is not written."""
    split: Split | None = None
    spare: SpareIds = SpareIds()
    """The further descriptors of its `split` have these ids."""
    repeat: Operand | None = None
    """All starts of a descriptor that is copied have this count, or else its fourth size runs."""


class Configure(NamedTuple):
    result: Value
    channel: Channel
    bds: tuple[Bd, ...]
    token: bool
    repeat: Operand
    loc: Loc


class Start(NamedTuple):
    task: Operand
    repeat: Operand | None
    """It replaces the task's count for this start."""
    no_token: bool
    loc: Loc
    repeat_word: int | None = None
    """This scratchpad word holds the count instead, at its place in the queue register."""


class Rounds(NamedTuple):
    """Divides the next start or memcpy into pushes. Its results are `analysis.layouts.Pushes`.

    A result is None if the sequence has no place for the pushes that it stands for.
    """

    last_repeat: Value
    leading: Value | None
    leading_repeat: Value | None
    entry: Value | None
    most_leading: int
    channel: Channel
    split: Split | None
    repeat: Operand | None
    """With None, the task runs once through its fourth dimension."""
    loc: Loc


class Await(NamedTuple):
    task: Operand
    loc: Loc


class TryAwait(NamedTuple):
    result: Value
    task: Operand
    ticks: Operand
    loc: Loc


class Free(NamedTuple):
    task: Operand
    loc: Loc


class Memcpy(NamedTuple):
    """Programs the descriptor `bd.id`, and pushes it for as many runs as its fourth size."""

    channel: Channel
    bd: Bd
    token: bool
    loc: Loc

    @property
    def bds(self) -> tuple[Bd, ...]:
        return (self.bd,)


class Call(NamedTuple):
    callee: "Sequence"
    buffers: tuple[View, ...]
    scalars: tuple[Operand, ...]
    loc: Loc


# Transfers once their descriptors are chosen.


class PlacedBd(NamedTuple):
    channel: Channel
    bd: Bd
    id: Operand
    next_id: Operand | None
    name: str
    """The user calls the task by this name."""
    is_memcpy: bool
    loc: Loc


BY_HAND = 1


class ReclaimBd(NamedTuple):
    """Polls, if need be, until no task of the channel can be using the descriptor."""

    channel: Channel
    id: Operand
    loc: Loc
    may_be_late: bool = True
    """So many tasks may be unfinished that no mask counts them exactly."""


# Arithmetic and control flow.


class Arith(NamedTuple):
    result: Value
    operator: str
    """It is a key of `codegen.ir.arith.OPERATORS`."""
    args: tuple[Operand, ...]
    bits: int
    """The arguments have this width."""
    loc: Loc


class For(NamedTuple):
    counter: Value
    lower: Operand
    upper: Operand
    step: Operand
    unsigned: bool
    params: tuple[Value, ...]
    inits: tuple[Operand, ...]
    body: "Block"
    results: tuple[Value, ...]
    loc: Loc


class If(NamedTuple):
    condition: Operand
    then: "Block"
    otherwise: "Block"
    results: tuple[Value, ...]
    loc: Loc


class Require(NamedTuple):
    """Fails unless `low <= value <= high`, and `value` is a multiple of `divisor`."""

    value: Operand
    low: int
    high: int
    code: Code
    what: str
    loc: Loc
    divisor: int = 1


class Assert(NamedTuple):
    """Fails unless `holds` is 1: `what`, which is `value`, must follow `rule`."""

    holds: Operand
    value: Operand
    code: Code
    what: str
    rule: str
    loc: Loc


# Raw ops.


class PoolPop(NamedTuple):
    result: Value
    tile: Tile
    pool: Pool
    name: str
    loc: Loc
    may_fail: bool = True


class PoolPush(NamedTuple):
    tile: Tile
    pool: Pool
    id: Operand
    loc: Loc


class Wait(NamedTuple):
    """Takes the channel's oldest token."""

    channel: Channel
    loc: Loc


class Access(Enum):
    WRITE = "write"
    MASKWRITE = "maskwrite"
    POLL = "poll"


Place = Tile | LocalBuffer | None
"""What an address is relative to: bytes in a tile, words in a buffer, or the whole array."""


class Register(NamedTuple):
    access: Access
    place: Place
    address: Operand
    value: Operand
    mask: Operand
    loc: Loc
    reclaims: bool = False
    """It is a poll of safe reuse's. Firmware sees for itself when a descriptor is free."""
    behind: int = 0
    """Such a poll is for a task with up to this many pushes behind it."""


class BlockWrite(NamedTuple):
    place: Place
    address: Operand
    words: tuple[Operand, ...]
    loc: Loc


class RawBd(NamedTuple):
    """A descriptor given as finished register words."""

    tile: Tile
    id: int
    words: tuple[int, ...]
    loc: Loc


class Patch(NamedTuple):
    address: Operand
    buffer: int
    offset_bytes: Operand
    loc: Loc
    view: View | None = None
    """It gives the buffer in place of `buffer`, and adds to the offset."""


class UpdateFromScratchpad(NamedTuple):
    word: int
    function: int
    argument: int
    place: Place
    address: Operand
    loc: Loc


TaskUse = Start | Await | TryAwait | Free
TaskOp = Configure | TaskUse | Memcpy
RawOp = (
    PoolPop
    | PoolPush
    | Push[Operand]
    | Wait
    | TakeTokens[Operand]
    | Register
    | BlockWrite
    | RawBd
    | Patch
)
ScalarOp = Arith | For | If | Require | Assert
_OfAnyStage = (
    RawOp | NpuOnlyOp | UpdateFromScratchpad | ScalarOp | Rounds | SyncOp[Operand, Value] | Boundary
)

FoldedOp = _OfAnyStage | TaskOp
SourceOp = FoldedOp | Call
PlacedOp = (
    _OfAnyStage
    | PlacedBd
    | TagBd[Operand, Value]
    | CheckBdTag[Operand]
    | PreferProvenBd
    | ReclaimBd
    | TrackInFlight[Operand]
)
GuardedOp = PlacedOp | WaitQueueNotFull | UpdateQueue[Operand]
Op = SourceOp | GuardedOp

compare_by_kind(*kinds_in(Op))


class Block(NamedTuple):
    ops: tuple[Op, ...]
    yields: tuple[Operand, ...] = ()


class Sequence:
    def __init__(
        self,
        name: str,
        design: Design,
        buffers: tuple[HostBuffer, ...],
        scalars: tuple[Value, ...],
        body: Block,
        loc: Loc,
        group: ControllerGroup,
    ) -> None:
        self.name = name
        self.design = design
        self.buffers = buffers
        self.scalars = scalars
        self.body = body
        self.loc = loc
        self.group = group
        self.has_siblings = False
        """Its device has other sequences, whose tasks may be running on ids that it avoids."""
        self.pools: dict[Pool, tuple[int, ...]] = {}
        """Each run-time pool starts with these ids, and gives them out in this order."""
        self.has_user_ranges = False
        """The user has chosen the declared ranges. Otherwise they are those of unsigned types."""
        self.hides_asserts = False
        """Its reader has left out an assert that an earlier check may have made needless."""
        self.withheld: dict[Pool, list[int]] = {}
        """No task is given these ids, which are kept for splitting at run time."""

    def with_ops(self, ops: list[Op] | tuple[Op, ...]) -> "Sequence":
        changed = copy(self)
        changed.body = Block(tuple(ops))
        return changed

    def with_pools(self, pools: dict[Pool, tuple[int, ...]]) -> "Sequence":
        changed = copy(self)
        changed.pools = pools
        return changed

    def without(self, withheld: dict[Pool, list[int]]) -> "Sequence":
        changed = copy(self)
        changed.withheld = withheld
        return changed

    def with_siblings(self) -> "Sequence":
        changed = copy(self)
        changed.has_siblings = True
        return changed


def is_contiguous(sizes: tuple[Operand, ...], strides: tuple[Operand, ...]) -> bool:
    """Whether constant dimensions visit consecutive elements."""
    extent = 1
    for size, stride in zip(sizes, strides, strict=True):
        if type(size) is not int or (size != 1 and stride != extent):
            return False
        extent *= size
    return strides[0] == 1


def is_while(op: Op) -> bool:
    return type(op) is For and op.upper is UNBOUNDED


def is_straight(sequence: Sequence) -> bool:
    return not {For, If} & set(map(type, sequence.body.ops))
