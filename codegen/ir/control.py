"""The control program: what the array's controller does, with every check spelled out.

It knows nothing of tasks or of how a back end delivers a register write. Variables are assigned
once, except those that a loop carries. Addresses are array addresses.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from codegen.diag import Code, Loc
from codegen.ir.design import Channel, ControllerGroup, Design, HostBuffer, Pool, Tile
from codegen.ir.expr import WORD_MAX, Expr, Int, Var
from codegen.ir.ops import Boundary, NpuOnlyOp, WaitQueueNotFull, compare_by_kind, kinds_in
from codegen.ir.ops import CheckBdTag as CheckBdTag
from codegen.ir.ops import PreferProvenBd as PreferProvenBd
from codegen.ir.ops import Push as Push
from codegen.ir.ops import SyncOp as SyncOp
from codegen.ir.ops import TagBd as TagBd
from codegen.ir.ops import TakeTokens as TakeTokens
from codegen.ir.ops import TrackInFlight as TrackInFlight
from codegen.ir.ops import UpdateQueue as UpdateQueue
from codegen.ir.sequence import Access


class Let(NamedTuple):
    result: Var
    value: Int
    loc: Loc


class Lookup(NamedTuple):
    """Gives a phase's entry of a constant table. Only a program on its way to C has these."""

    result: Var
    table: tuple[int, ...]
    phase: Var
    loc: Loc


class Check(NamedTuple):
    """Ends the call with a status if `fails` is 1, and reports `value`."""

    fails: Int
    code: Code
    value: Int
    text: str
    loc: Loc


class Carried(NamedTuple):
    """A loop gives the variable its first value and each next one. A branch gives it one of two."""

    var: Var
    first: Int
    second: Int


class Loop(NamedTuple):
    """Counts from `lower` up to `upper`. Carried variables keep their last value after it."""

    counter: Var
    lower: Int
    upper: Int
    step: Int
    carried: tuple[Carried, ...]
    prologue: "Body"
    """It runs once before the first iteration, and not at all if there is none."""
    body: "Body"
    loc: Loc
    is_while: bool = False
    """It ends when its last carried variable is 0, and its counter only numbers the iterations."""


class Branch(NamedTuple):
    condition: Int
    then: "Body"
    otherwise: "Body"
    carried: tuple[Carried, ...]
    loc: Loc


class Pop(NamedTuple):
    result: Var | None
    pool: Pool
    may_fail: bool
    text: str
    loc: Loc


class Release(NamedTuple):
    pool: Pool
    id: Int
    loc: Loc


class ReclaimMask(NamedTuple):
    """Gives the mask of the poll that proves the channel done with a descriptor, or 0 if that is
    proven already. The poll must follow."""

    result: Var
    channel: Channel
    id: Int
    loc: Loc
    may_be_late: bool


class HostAddress(NamedTuple):
    buffer: int
    offset_bytes: Int


class WriteBd(NamedTuple):
    tile: Tile
    id: Int
    words: tuple[Int, ...]
    host: HostAddress | None
    """A shim descriptor points here. This replaces the address in `words`."""
    label: str
    loc: Loc
    is_raw: bool = False
    """The user gives its words, and may mean to change one that is in use."""


class RouteToken(NamedTuple):
    """Gives the channel's tokens the id under which they reach the controller."""

    channel: Channel
    controller_id: int
    loc: Loc


class Register(NamedTuple):
    access: Access
    address: Int
    value: Int
    mask: Int
    loc: Loc
    reclaims: bool = False
    """It is a poll of safe reuse's."""
    behind: int = 0
    """If its mask is a constant, it is for a task with up to this many pushes behind it."""


class BlockWrite(NamedTuple):
    address: Int
    words: tuple[Int, ...]
    tile: Tile | None
    """It is None unless the user's op names the tile."""
    loc: Loc


class Patch(NamedTuple):
    address: Int
    host: HostAddress
    loc: Loc


class Update(NamedTuple):
    """Adds a function of a scratchpad word to the address held in a pair of registers."""

    word: int
    function: int
    argument: int
    address: Int
    loc: Loc


class Setting(NamedTuple):
    address: int
    value: int
    mask: int = WORD_MAX


class Probes:
    """A counter plan, divided among the controllers. Its addresses are relative to no stamp."""

    def __init__(
        self,
        writes: list[list[Setting]],
        reads: list[list[int]],
        fingerprint: int = 0,
        description: dict[str, Any] | None = None,
    ) -> None:
        self.writes = writes
        self.reads = reads
        self.fingerprint = fingerprint
        self.description = description or {}
        """This is the plan as JSON, which says what the samples mean."""


class StartCounters(NamedTuple):
    probes: Probes
    loc: Loc


class Sample(NamedTuple):
    probes: Probes
    loc: Loc


Probe = StartCounters | Sample
_MmioEffect = WriteBd | Push | TakeTokens | Register | Patch | BlockWrite | Probe
Effect = _MmioEffect | RouteToken | Update | NpuOnlyOp
"""These statements reach the array unconditionally."""
Bookkeeping = (
    Let
    | Lookup
    | Check
    | Pop
    | Release
    | TagBd
    | CheckBdTag
    | UpdateQueue
    | TrackInFlight
    | PreferProvenBd
    | ReclaimMask
)
MmioStatement = _MmioEffect | Bookkeeping | WaitQueueNotFull | Loop | Branch | SyncOp | Boundary
"""A controller that drives the registers itself can carry these out."""
Statement = MmioStatement | Effect
Body = tuple[Statement, ...]
compare_by_kind(*kinds_in(Statement))
_DEFINING = (Let, Lookup, Pop, TagBd, ReclaimMask, SyncOp)


class Program(NamedTuple):
    name: str
    design: Design
    buffers: tuple[HostBuffer, ...]
    scalars: tuple[Var, ...]
    index_scalars: tuple[bool, ...]
    """They say of each scalar whether its type is `index`."""
    declared: tuple[range | None, ...]
    """The entry check of each scalar lets these values through."""
    pools: dict[Pool, tuple[int, ...]]
    body: Body
    is_constant: bool
    """No statement mentions a variable."""
    loc: Loc
    group: ControllerGroup
    needs_firmware: bool
    """It has several controllers, a `while` or a `SyncOp`, which a stream cannot express."""
    probes: Probes | None = None
    writes_changes: bool = False
    """Firmware writes only those words of a descriptor that change."""
    has_user_ranges: bool = False
    """The user has chosen the declared ranges. Otherwise they are those of unsigned types."""
    hides_asserts: bool = False
    """An assert of the user's is left out, since an earlier check may have made it needless."""


def bodies(statement: Statement) -> tuple[Body, ...]:
    if type(statement) is Loop:
        return statement.prologue, statement.body
    return (statement.then, statement.otherwise) if type(statement) is Branch else ()


def map_bodies(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    if type(statement) is Loop:
        return statement._replace(body=change(statement.body))
    if type(statement) is Branch:
        return statement._replace(
            then=change(statement.then), otherwise=change(statement.otherwise)
        )
    return statement


def walk(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in bodies(statement):
            yield from walk(inner)


def single_waits(wait: TakeTokens) -> list[TakeTokens]:
    """Takes apart a wait for a constant row of tiles. Any other wait stays as it is."""
    column, columns = wait.column, wait.columns
    if type(column) is not int or type(columns) is not int or columns < 2 or wait.rows != 1:
        return [wait]
    return [
        wait._replace(column=column + k, columns=1, loc=loc, joined=())
        for k, loc in enumerate(wait.joined or [wait.loc] * columns)
    ]


def defined(statement: Statement) -> tuple[Var, ...]:
    """The variables that a statement leaves for those after it."""
    if isinstance(statement, _DEFINING):
        return () if statement.result is None else (statement.result,)
    if isinstance(statement, Loop | Branch):
        return tuple(carried.var for carried in statement.carried)
    return ()


def inputs(statement: Statement) -> Iterator[Expr]:
    """The run-time expressions of a statement, without its bodies and what it carries."""
    if type(statement) is Loop:
        return _expressions((statement.lower, statement.upper, statement.step))
    if type(statement) is Branch:
        return _expressions((statement.condition,))
    own = statement.result if isinstance(statement, _DEFINING) else None
    return (value for value in _expressions(statement) if value is not own)


def _expressions(parts: tuple[object, ...]) -> Iterator[Expr]:
    for part in parts:
        if isinstance(part, Expr):
            yield part
        elif isinstance(part, tuple):
            yield from _expressions(part)
