"""The DMA registers of npu2, from the register reference."""

from typing import NamedTuple

QUEUE_DEPTH = 4
ROOM_MASK = 0x00400000
IDLE_MASK = 0x0078003C
MOST_ITERATIONS = 64
MOST_RUNS = 256


class Kind(NamedTuple):
    name: str
    channels: int
    descriptors: int
    first_descriptor: int
    control: tuple[int, int]
    """Of S2MM 0 and of MM2S 0, as for `status`."""
    status: tuple[int, int]
    own_memory: int
    """The byte address at which a descriptor sees the tile's memory."""
    memory_bytes: int
    fields: dict[str, tuple[int, int, int]]
    """Word, highest bit, lowest bit."""

    def most(self, field):
        _, high, low = self.fields[field]
        return (2 << high - low) - 1


def _layout(text):
    rows = (item.split() for item in text.split(","))
    return {name: tuple(map(int, place)) for name, *place in rows}


SHIM = Kind(
    "shim",
    channels=2,
    descriptors=16,
    first_descriptor=0x1D000,
    control=(0x1D200, 0x1D210),
    status=(0x1D220, 0x1D228),
    own_memory=0,
    memory_bytes=0,
    fields=_layout("""
        length 0 31 0, wrap0 3 29 20, step0 3 19 0, wrap1 4 29 20, step1 4 19 0, step2 5 19 0,
        slice 6 31 26, last_slice 6 25 20, slice_step 6 19 0,
        next 7 30 27, linked 7 26 26, valid 7 25 25"""),
)
MEM = Kind(
    "memtile",
    channels=6,
    descriptors=48,
    first_descriptor=0xA0000,
    control=(0xA0600, 0xA0630),
    status=(0xA0660, 0xA0680),
    own_memory=0x80000,
    memory_bytes=512 * 1024,
    fields=_layout("""
        length 0 16 0, before0 1 31 26, next 1 25 20, linked 1 19 19, base 1 18 0,
        wrap0 2 26 17, step0 2 16 0, before1 3 31 27, wrap1 3 26 17, step1 3 16 0,
        before2 4 30 27, wrap2 4 26 17, step2 4 16 0,
        after2 5 31 28, after1 5 27 23, after0 5 22 17, step3 5 16 0,
        slice 6 28 23, last_slice 6 22 17, slice_step 6 16 0, valid 7 31 31"""),
)
CORE = Kind(
    "core",
    channels=2,
    descriptors=16,
    first_descriptor=0x1D000,
    control=(0x1DE00, 0x1DE10),
    status=(0x1DF00, 0x1DF10),
    own_memory=0,
    memory_bytes=64 * 1024,
    fields=_layout("""
        base 0 27 14, length 0 13 0, step1 2 25 13, step0 2 12 0,
        wrap1 3 28 21, wrap0 3 20 13, step2 3 12 0,
        slice 4 24 19, last_slice 4 18 13, slice_step 4 12 0,
        next 5 30 27, linked 5 26 26, valid 5 25 25"""),
)


class Tile(NamedTuple):
    column: int
    row: int

    @property
    def kind(self):
        return (SHIM, MEM, CORE)[min(self.row, 2)]

    @property
    def address(self):
        return self.column << 25 | self.row << 20

    def descriptor(self, id):
        return self.address + self.kind.first_descriptor + 32 * id


class Channel(NamedTuple):
    tile: Tile
    sends: int
    """1 for MM2S, 0 for S2MM."""
    index: int

    @property
    def direction(self):
        return "MM2S" if self.sends else "S2MM"

    @property
    def control(self):
        return self.tile.address + self.tile.kind.control[self.sends] + 8 * self.index

    @property
    def status(self):
        return self.tile.address + self.tile.kind.status[self.sends] + 4 * self.index

    @property
    def reach(self):
        """The descriptor ids that it can use."""
        if self.tile.kind is MEM:
            return range(24, 48) if self.index % 2 else range(24)
        return range(16)


TILES = (Tile(0, 0), Tile(1, 1), Tile(1, 2))
CHANNELS = [
    Channel(tile, sends, index)
    for tile in TILES
    for sends in (0, 1)
    for index in range(tile.kind.channels)
]
