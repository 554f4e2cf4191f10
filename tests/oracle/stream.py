"""Plays a TXN stream against the DMA registers, and tells what happens."""

from typing import NamedTuple

import numpy as np

from tests.oracle.hardware import CHANNELS, MEM, SHIM, TILES, Channel, Tile

PAD = -1
"""In place of the address of a word that padding makes up."""


class Walk(NamedTuple):
    """One execution of one descriptor. All counts are in words; dimension 0 comes first."""

    base: int
    length: int
    wraps: tuple[int, ...] = (0,)
    steps: tuple[int, ...] = (1,)
    pads: tuple[tuple[int, int], ...] = ((0, 0),)

    def at(self, positions):
        """The addresses of the words at these positions of the transfer."""
        rest, address = positions, np.full_like(positions, self.base)
        padding = np.zeros(len(positions), bool)
        for wrap, step, (before, after) in zip(self.wraps, self.steps, self.pads, strict=True):
            if wrap == 0:
                return np.where(padding | (rest < before), PAD, address + (rest - before) * step)
            rest, index = np.divmod(rest, before + wrap + after)
            padding |= (index < before) | (index >= before + wrap)
            address += (index - before) * step
        raise AssertionError("the last dimension has no wrap")


class Push(NamedTuple):
    channel: Channel
    ids: tuple[int, ...]
    runs: int
    token: bool
    walks: tuple[Walk, ...]
    """Of all runs, in order. Empty if the descriptor has never been written."""


class Wait(NamedTuple):
    channel: Channel


class Poll(NamedTuple):
    channel: Channel
    mask: int


class Write(NamedTuple):
    address: int
    value: int


class Load(NamedTuple):
    """A descriptor is written."""

    tile: Tile
    id: int


_QUEUES = {channel.control + 4: channel for channel in CHANNELS}
_CONTROLS = {channel.control for channel in CHANNELS}
_STATUSES = {channel.status: channel for channel in CHANNELS}
_DESCRIPTORS = {t.descriptor(id): Load(t, id) for t in TILES for id in range(t.kind.descriptors)}


def decode(words):
    """The events of a stream whose only host buffer lies at address 0."""
    assert words[:2] == [0x06040100, 0x108]
    assert words[3] == 4 * len(words)
    array, at = _Array(), 4
    for _ in range(words[2]):
        size_at, play = _OPS[words[at] & 0xFF]
        end = at + words[at + size_at] // 4
        play(array, words[at:end])
        at = end
    assert at == len(words)
    return array.events


def addresses(walks, positions):
    """The addresses at sorted positions of the walks, laid end to end."""
    parts, start = [], 0
    for walk in walks:
        first, last = np.searchsorted(positions, (start, start + walk.length))
        if first < last:
            parts.append(walk.at(positions[first:last] - start))
        start += walk.length
    return np.concatenate(parts)


class _Array:
    def __init__(self):
        self.events = []
        self.registers = {}
        self.patched = {}
        self.slices = {}

    def write(self, op):
        address, value = op[2], op[4]
        if address in _QUEUES:
            self.push(_QUEUES[address], value)
        else:
            self.events.append(Write(address, value))

    def block_write(self, op):
        start = op[2]
        self.events.append(_DESCRIPTORS[start])
        self.registers.update((start + 4 * k, word) for k, word in enumerate(op[4:]))
        self.patched.pop(start, None)
        self.slices.pop(start, None)

    def mask_write(self, op):
        address, value, mask = op[2], op[4], op[5]
        assert value & ~mask == 0
        if address not in _CONTROLS:
            self.registers[address] = self.registers[address] & ~mask | value

    def poll(self, op):
        assert op[4] == 0
        self.events.append(Poll(_STATUSES[op[2]], op[5]))

    def wait(self, op):
        assert op[3] & 0xFFFFFF == 0x010100
        tile = Tile(op[2] >> 16, op[2] >> 8 & 0xFF)
        self.events.append(Wait(Channel(tile, op[2] & 0xFF, op[3] >> 24)))

    def patch(self, op):
        offset = op[10] | op[11] << 32
        assert (op[8], offset % 4, offset >> 48) == (0, 0, 0)
        self.patched[op[6] - 4] = offset // 4

    def push(self, channel, value):
        assert value & ~(0x80FF003F if channel.tile.kind is MEM else 0x80FF000F) == 0
        id, runs, chain = value & 0x3F, (value >> 16 & 0xFF) + 1, {}
        while channel.tile.descriptor(id) in self.registers:
            assert id not in chain
            fields = chain[id] = self.fields(channel.tile, id)
            assert fields["valid"]
            if not fields["linked"]:
                break
            id = fields["next"]
        walks = [self.walk(channel.tile, *link) for _ in range(runs) for link in chain.items()]
        ids = tuple(chain) or (id,)
        self.events.append(Push(channel, ids, runs, bool(value >> 31), tuple(walks)))

    def fields(self, tile, id):
        start = tile.descriptor(id)
        return {
            name: self.registers[start + 4 * word] >> low & tile.kind.most(name)
            for name, (word, _, low) in tile.kind.fields.items()
        }

    def walk(self, tile, id, fields):
        start = tile.descriptor(id)
        current = self.slices.get(start, fields["slice"])
        self.slices[start] = 0 if current == fields["last_slice"] else current + 1
        base = self.patched[start] if tile.kind is SHIM else fields["base"]
        rank = range(4 if tile.kind is MEM else 3)
        return Walk(
            base + current * (fields["slice_step"] + 1),
            fields["length"],
            tuple(fields.get(f"wrap{d}", 0) for d in rank),
            tuple(fields[f"step{d}"] + 1 for d in rank),
            tuple((fields.get(f"before{d}", 0), fields.get(f"after{d}", 0)) for d in rank),
        )


# For each opcode: the word that holds the op's size, and its effect.
_OPS = {
    0x00: (5, _Array.write),
    0x01: (3, _Array.block_write),
    0x03: (6, _Array.mask_write),
    0x04: (6, _Array.poll),
    0x80: (1, _Array.wait),
    0x81: (1, _Array.patch),
}
