"""What the model loads before a sequence runs: memory, locks, flows, DMA programs and cores.

Nothing is open here. `passes.design.configure` makes it from a design's declarations.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import IntEnum, IntFlag
from typing import TYPE_CHECKING, NamedTuple

from codegen.diag import Code, Diagnostic, Loc
from codegen.ir.design import Channel, Design, Lock, Tile

if TYPE_CHECKING:
    from codegen.ir.switches import Route


ALL_IDS = (1 << 32) - 1
"""This has a bit for each id that a packet can have."""


class Memory:
    """A buffer of the design."""

    def __init__(
        self, name: str, shape: tuple[int, ...], element: str, size_bytes: int, loc: Loc
    ) -> None:
        self.name = name
        self.shape = shape
        self.element = element
        self.size_bytes = size_bytes
        self.loc = loc
        self.tile: Tile | None = None
        """It is None for a buffer in host memory, and for one that only a core sees."""
        self.is_external = False
        self.address = 0
        self.is_guessed = False
        """The file gives no address, so a pass has chosen one."""
        self.initial = b""


class LockSetting(NamedTuple):
    lock: Lock
    initial: int
    is_guessed: bool
    loc: Loc


class Flow(NamedTuple):
    source: Channel | None
    """It is None for a port that is not a DMA's, and so is `destination`."""
    destination: Channel | None
    packet_id: int | None
    keeps_header: bool
    loc: Loc
    source_core: Tile | None = None
    """The flow starts at the stream port of this tile's core."""
    destination_core: Tile | None = None
    route: Route | None = None


class Arbiter(NamedTuple):
    """Packets for different receivers take turns at this arbiter of a tile's switch."""

    tile: Tile
    number: int
    users: tuple[tuple[Channel, int], ...]
    """Each is a sender, and the id of its packets."""


class Cascade(NamedTuple):
    source: Tile
    destination: Tile
    loc: Loc


class FifoPort(IntEnum):
    PRODUCE = 0
    CONSUME = 1


class Segment(NamedTuple):
    """A part of each buffer of a pool, in elements. Only a join or a split has several."""

    offset: int
    length: int
    free: Lock | None
    """It is None where synchronization is off, and so is `full`."""
    full: Lock | None


class PoolEnd(NamedTuple):
    """An end of a fifo that fills or drains a pool. Names of fifos have no `@`."""

    fifo: str
    position: int
    """It is the end's place in the list of depths, where the producer is 0."""
    tile: Tile
    channel: Channel | None
    """It is None where the tile's core is the one that uses the pool."""
    is_filling: bool
    segments: tuple[int, ...]


class FifoPool(NamedTuple):
    """A ring of buffers: one end of a fifo, both ends in shared memory, or the middle of a link."""

    fifo: str
    """The type and the depth are those of this fifo, at its end `position`."""
    position: int
    declared_depth: int
    tile: Tile
    buffers: tuple[Memory, ...]
    segments: tuple[Segment, ...]
    scale: int
    """One object counts this much in the locks, since it is sent that many times."""
    ends: tuple[PoolEnd, ...]
    loc: Loc

    @property
    def depth(self) -> int:
        return len(self.buffers)

    @property
    def fifos(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(end.fifo for end in self.ends))

    @property
    def is_unordered(self) -> bool:
        """One core or channel fills it and another drains it, with no locks between them."""
        users = {end.channel or end.tile for end in self.ends}
        return len(users) > 1 and self.segments[0].free is None


class FifoDepths(NamedTuple):
    """The depths that a fifo declares, with its producer's first."""

    depths: tuple[int, ...]
    is_list: bool
    loc: Loc


CorePorts = Mapping[tuple[str, FifoPort], FifoPool]
"""One core acquires from these pools, by fifo and port. Each has a single segment."""

Depths = Mapping[str, int | tuple[int, ...]]
"""These fifos have a single depth, or a list with an entry for each end."""


class StaticBd(NamedTuple):
    tile: Tile
    id: int
    fields: dict[str, int]
    """`devices.tiles` names them. A shim's address counts from the start of `external`."""
    external: Memory | None
    loc: Loc
    memory: Memory
    is_receiving: bool


class StaticStart(NamedTuple):
    channel: Channel
    id: int
    repeat: int
    pad_value: int | None
    loc: Loc
    issues_token: bool = False


class Instruction(NamedTuple):
    """One step of a core. runtime_c/model/npu_model.h gives the meaning of each `NPU_OP_<name>`."""

    name: str
    bits: int
    to: int
    a: int
    b: int
    c: int
    loc: Loc


class Touch(IntFlag):
    """How a TOUCH instruction reaches memory. These are the model's `npu_touch`."""

    READS = 1
    WRITES = 2
    EITHER = READS | WRITES
    VAGUE = 4
    ANYWHERE = 8
    ARGUMENT = 16
    BEFORE_CALL = 32
    AFTER_CALL = 64
    SPECULATIVE = 128


MOST_REPEATS = 8
"""So many REPEAT instructions can come before a TOUCH."""


class ScalarSlot(NamedTuple):
    type: str
    slot: int

    @property
    def slots(self) -> tuple[int, ...]:
        return (self.slot,)


class ViewSlots(NamedTuple):
    """The slots that hold a memref. The offset and the strides count bytes."""

    element: str
    memory: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def slots(self) -> tuple[int, ...]:
        return self.memory, self.offset, *self.sizes, *self.strides


class KernelCall(NamedTuple):
    name: str
    arguments: tuple[ScalarSlot | ViewSlots, ...]
    results: tuple[ScalarSlot, ...]
    loc: Loc
    source: Callable[..., object] | str | None = None
    """A design in Python names the kernel's function, or the file that has it."""


class CoreStream(IntEnum):
    """A core puts and gets values on these. The model numbers them alike."""

    STREAM = 0
    CASCADE = 1

    @property
    def words(self) -> int:
        """One value has this many 32-bit words."""
        return 16 if self is CoreStream.CASCADE else 1


class FifoUse(NamedTuple):
    """An acquire or a release of a core."""

    fifo: str
    port: FifoPort
    pool: FifoPool
    is_release: bool
    objects: int
    """An acquire wants to hold this many in all."""
    held: int
    """This slot counts the objects that the core holds."""


class Reduction(NamedTuple):
    """What is known about a program that has been reduced for a check."""

    live: dict[int, tuple[int, ...]]
    """Only the values of these slots can matter from each wait or jump on."""
    steering: frozenset[Memory]
    """The course of some core depends on what these buffers hold."""
    has_long_loop: bool
    """A loop has been made endless, although it would end within years."""
    depends_on_data: bool
    """Data may decide an address, a check, or code that only computes."""
    is_prolonged: bool = False
    """The core really ends after a loop that here goes on for ever."""


class Core(NamedTuple):
    tile: Tile
    code: list[Instruction]
    slots: list[int | Memory]
    """Each slot starts with this value."""
    calls: list[KernelCall]
    loc: Loc
    fifo_uses: dict[int, FifoUse]
    """The key is the instruction at which an acquire waits, or a release fails."""
    checks: dict[int, tuple[Code, str]]
    """The ASSERT instructions at these places stand for these rules."""
    refusals: tuple[Diagnostic, ...] = ()
    """These say which of its code the model can only skip."""
    reduction: Reduction | None = None

    @property
    def is_opaque(self) -> bool:
        """Its code is not in the file."""
        return self.code[0].name == "OPAQUE"


class Configuration:
    def __init__(self, design: Design, loc: Loc) -> None:
        self.design = design
        self.loc = loc
        self.is_open = True
        """The file does not say where the data go, so stand-ins must."""
        self.is_partial = False
        """The real array holds cores and DMA programs that the file does not give."""
        self.channels: dict[str, Channel] = {}
        self.memories: list[Memory] = []
        self.locks: list[LockSetting] = []
        self.flows: list[Flow] = []
        self.routes: list[Route] = []
        """The file's switch settings give these, with those of tokens and traces."""
        self.registers: dict[int, int] | None = None
        """A container leaves these values at these addresses, and 0 in all other registers."""
        self.is_routed = False
        """The switches give all the flows, so no router will add one that is missing."""
        self.switches: dict[int, int] | None = None
        """Their registers have these values, if all are known. Then a stream may write them."""
        self.arbiters: list[Arbiter] = []
        self.token_routes: list[Tile] = []
        self.bds: list[StaticBd] = []
        self.starts: list[StaticStart] = []
        self.cores: list[Core] = []
        self.cascades: list[Cascade] = []
        self.fifos: dict[str, FifoDepths] = {}
        self.placed_fifos: list[str] = []
        """The model's own placement has decided whether these fifos share memory."""
        self.pools: list[FifoPool] = []
        self.ports: dict[Tile, dict[tuple[str, FifoPort], FifoPool]] = {}
        self.fifo_channels: dict[Channel, tuple[str, ...]] = {}
        """Each channel carries these fifos. Only that of a time link carries several."""

    def token_ids(self, tile: Tile) -> int:
        """Has a bit for each controller id with which the tile's tokens arrive.

        aiecc adds the shims' routes and matches the ids, so only a container can get them wrong.
        """
        if self.registers is None:
            has_route = self.is_open or tile.kind.is_shim or tile in self.token_routes
            return ALL_IDS if has_route else 0
        place = tile.column, tile.row
        routes = (r for r in self.routes if (r.source.column, r.source.row) == place)
        ids = {route.packet_id for route in routes if route.carries_tokens}
        return ALL_IDS if None in ids else sum(1 << id for id in ids if id is not None)

    def carries_tokens(self, tile: Tile) -> bool:
        """Says whether they arrive with the id that a sequence of ours gives them."""
        return bool(self.token_ids(tile) >> (tile.controller_id or 0) & 1)
