"""The DMA and lock registers of each kind of tile, as on AIE2 and AIE2P, and on AIE2PS.

Offsets are bytes from the start of the tile. Lengths, steps and addresses in a descriptor
count 32-bit words, except for the shim's byte address.
"""

from __future__ import annotations

from copy import copy
from enum import IntEnum
from typing import NamedTuple


class Direction(IntEnum):
    S2MM = 0
    MM2S = 1


class Field(NamedTuple):
    word: int
    shift: int
    width: int

    @property
    def max(self) -> int:
        return (1 << self.width) - 1

    @property
    def mask(self) -> int:
        return self.max << self.shift

    def of(self, word: int) -> int:
        return word >> self.shift & self.max


def parse_fields(*words: str) -> dict[str, Field]:
    """Reads one string for each word, of `name=high:low` and `name=bit` entries."""
    fields = {}
    for word, entries in enumerate(words):
        for entry in entries.split():
            name, _, bits = entry.partition("=")
            high, _, low = bits.partition(":")
            fields[name] = Field(word, int(low or high), int(high) - int(low or high) + 1)
    return fields


class Queue(NamedTuple):
    """A channel's task queue, as its status register shows it."""

    depth: int
    """The number of tasks that can wait behind the running one."""
    status_fields: dict[str, Field]

    @property
    def full_mask(self) -> int:
        return self.depth << self.status_fields["queue_size"].shift

    @property
    def busy_mask(self) -> int:
        """These bits are all clear when every task that was pushed has finished."""
        return sum(self.status_fields[name].mask for name in ("queue_size", "running", "stalled"))

    def poll_for(self, unfinished: int) -> tuple[int, int]:
        """Finds the weakest poll after which at most `unfinished` tasks are left. Gives how many
        it may really leave, and the bits that it waits to see clear."""
        most = min(1 << unfinished.bit_length() >> 1, self.depth)
        size = self.status_fields["queue_size"]
        return most, size.mask & -most << size.shift if most else self.busy_mask

    def counts_exactly(self, behind: int) -> bool:
        """Whether a poll can wait for a task with this many pushes behind it, and for no other."""
        return not 0 < behind < self.depth or self.poll_for(behind)[0] == behind

    def unfinished_after(self, value: int, mask: int) -> int:
        """The most tasks that can be unfinished when a poll ends."""
        fields, may_be_set = self.status_fields, value | ~mask
        waiting = min(fields["queue_size"].of(may_be_set), self.depth)
        return waiting + 1 if fields["running"].of(may_be_set) else 0


_STATUS = "running=19 overflow=18 stalled=5:2 state=1:0"
_QUEUE = Queue(4, parse_fields(f"current_bd=29:24 queue_size=22:20 {_STATUS}"))
_DEEP_QUEUE = Queue(16, parse_fields(f"current_bd=28:25 queue_size=24:20 {_STATUS}"))


class TileKind:
    def __init__(
        self,
        name: str,
        *,
        memory_bytes: int,
        channels: int,
        partitions: tuple[range, ...],
        bd_base: int,
        bd_fields: dict[str, Field],
        control_bases: tuple[int, int],
        status_bases: tuple[int, int],
        locks: int,
        lock_base: int,
    ) -> None:
        self.name = name
        self.is_shim, self.is_memtile = name == "shim", name == "memtile"
        self.is_core = not (self.is_shim or self.is_memtile)
        self.memory_bytes = memory_bytes
        self.channels = channels
        """The number of channels in each direction."""
        self.partitions = partitions
        """Channel k reaches the descriptor ids in `partitions[k % len(partitions)]`."""
        self.bd_count = partitions[-1].stop
        self.bd_base = bd_base
        self.bd_stride = 0x20
        self.bd_fields = bd_fields
        self.bd_words = 1 + max(field.word for field in bd_fields.values())
        self.control_bases = control_bases
        """The control register of channel 0, by direction. The queue register follows it."""
        self.status_bases = status_bases
        self.locks = locks
        self.lock_base = lock_base
        self.queues = (_QUEUE, _QUEUE)
        """A channel's direction selects its kind of queue."""
        self.queue_fields = parse_fields(
            f"token=31 repeat=23:16 start_bd={(self.bd_count - 1).bit_length() - 1}:0"
        )

    def pad_limit(self, name: str) -> int:
        high = self.bd_fields.get(f"{name}_high", Field(0, 0, 0))
        return (1 << self.bd_fields[name].width + high.width) - 1

    def pad_fields(self, name: str, count: int) -> dict[str, int]:
        """AIE2PS keeps the top bits of some pad counts in fields of their own."""
        high, low = divmod(count, self.bd_fields[name].max + 1)
        return {name: low, f"{name}_high": high} if high else {name: low}


CONTROL_STRIDE = 8
QUEUE_OFFSET = 4
STATUS_STRIDE = 4
LOCK_STRIDE = 0x10

_LINK_AND_LOCKS = (
    "tlast_suppress=31 next_bd=30:27 use_next_bd=26 valid=25 lock_release_value=24:18"
    " lock_release_id=16:13 lock_acquire=12 lock_acquire_value=11:5 lock_acquire_id=3:0"
)
_PACKET = "packet=30 out_of_order_id=29:24 packet_id=23:19 packet_type=18:16"

SHIM = TileKind(
    "shim",
    memory_bytes=0,
    channels=2,
    partitions=(range(16),),
    bd_base=0x1D000,
    bd_fields=parse_fields(
        "length=31:0",
        "address=31:0",
        f"{_PACKET} address_high=15:0",
        "secure=30 d0_wrap=29:20 d0_step=19:0",
        "burst=31:30 d1_wrap=29:20 d1_step=19:0",
        "smid=31:28 axcache=27:24 axqos=23:20 d2_step=19:0",
        "iteration_current=31:26 iteration_wrap=25:20 iteration_step=19:0",
        _LINK_AND_LOCKS,
    ),
    control_bases=(0x1D200, 0x1D210),
    status_bases=(0x1D220, 0x1D228),
    locks=16,
    lock_base=0x14000,
)

MEM = TileKind(
    "memtile",
    memory_bytes=512 << 10,
    channels=6,
    partitions=(range(24), range(24, 48)),
    bd_base=0xA0000,
    bd_fields=parse_fields(
        "packet=31 packet_type=30:28 packet_id=27:23 out_of_order_id=22:17 length=16:0",
        "d0_zero_before=31:26 next_bd=25:20 use_next_bd=19 address=18:0",
        "tlast_suppress=31 d0_wrap=26:17 d0_step=16:0",
        "d1_zero_before=31:27 d1_wrap=26:17 d1_step=16:0",
        "compression=31 d2_zero_before=30:27 d2_wrap=26:17 d2_step=16:0",
        "d2_zero_after=31:28 d1_zero_after=27:23 d0_zero_after=22:17 d3_step=16:0",
        "iteration_current=28:23 iteration_wrap=22:17 iteration_step=16:0",
        "valid=31 lock_release_value=30:24 lock_release_id=23:16 lock_acquire=15"
        " lock_acquire_value=14:8 lock_acquire_id=7:0",
    ),
    control_bases=(0xA0600, 0xA0630),
    status_bases=(0xA0660, 0xA0680),
    locks=64,
    lock_base=0xC0000,
)

CORE = TileKind(
    "core tile",
    memory_bytes=64 << 10,
    channels=2,
    partitions=(range(16),),
    bd_base=0x1D000,
    bd_fields=parse_fields(
        "address=27:14 length=13:0",
        f"compression=31 {_PACKET}",
        "d1_step=25:13 d0_step=12:0",
        "d1_wrap=28:21 d0_wrap=20:13 d2_step=12:0",
        "iteration_current=24:19 iteration_wrap=18:13 iteration_step=12:0",
        _LINK_AND_LOCKS,
    ),
    control_bases=(0x1DE00, 0x1DE10),
    status_bases=(0x1DF00, 0x1DF10),
    locks=16,
    lock_base=0x1F000,
)


SHIM_VE2 = copy(SHIM)
SHIM_VE2.bd_base, SHIM_VE2.bd_stride, SHIM_VE2.bd_words = 0x9000, 0x30, 9
SHIM_VE2.bd_fields = {name: field for name, field in SHIM.bd_fields.items() if name != "smid"}
SHIM_VE2.bd_fields["address_top"] = Field(8, 0, 9)
SHIM_VE2.control_bases, SHIM_VE2.status_bases = (0x9300, 0x9310), (0x9320, 0x9328)
SHIM_VE2.lock_base = 0
SHIM_VE2.queues = (_QUEUE, _DEEP_QUEUE)

MEM_VE2 = copy(MEM)
MEM_VE2.bd_fields = MEM.bd_fields | parse_fields(
    *("", ""),
    "d3_stands_still=30 d2_zero_before_high=29:28 d1_zero_before_high=27",
    *("", "", ""),
    "d2_zero_after_high=31:30 d1_zero_after_high=29",
)

MEM_PAD_VALUE = 0xA06E0
"""The word that MM2S channel 0 pads with, on devices that can choose it. The others follow."""

MEM_NEIGHBOUR_CHANNELS = 4
"""Memtile channels below this reach the memory and locks of the tiles west and east.

A descriptor sees three windows of one tile each: west, own, east.
"""

DEFAULT_STACK_BYTES = 1024
"""mlir-aie keeps this much of a core's memory for its stack, unless the core asks otherwise."""

CONTROL_BUNDLES = ("TileControl", "Ctrl")
"""A tile's control port has these names. It sends tokens, and takes control packets."""

DEFAULT_AXCACHE = 2
LOCK_FIELDS = parse_fields("value=5:0")
MAX_LOCK_VALUE = LOCK_FIELDS["value"].max
MAX_REPEAT = SHIM.queue_fields["repeat"].max

CONTROL_FIELDS = parse_fields("finish_on_tlast=17:16 controller_id=15:8 reset=1")
SHIM_CONTROL_FIELDS = parse_fields("finish_on_tlast=17:16 controller_id=15:8 pause=1")
CONTROLLER_ID = Field(0, 8, 5)
"""The part of a control register that mlir-aie sets before a push that issues a token."""

PROGRAM_MEMORY = range(0x20000, 0x24000)
CASCADE_CONTROL = 0x36060
CASCADE_FIELDS = parse_fields("to_east=1 from_west=0")
"""Without these bits, a core's cascade leads south and comes from the north."""

CORE_CONTROL = 0x32000
CORE_CONTROL_VE2 = 0x38000
CORE_CONTROL_FIELDS = parse_fields("reset=1 enable=0")
