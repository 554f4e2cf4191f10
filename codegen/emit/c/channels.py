"""The channels that a firmware function keeps track of, and what it must know about each."""

from __future__ import annotations

from typing import NamedTuple

from codegen.devices.tiles import Direction
from codegen.emit.c.expressions import hex_word
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Design, Pool, Tile
from codegen.ir.expr import Int, Node
from codegen.ir.sequence import Access


class Facts(NamedTuple):
    name: str
    rows: list[str]


class Channels:
    """Those that share descriptors stand together, and shims before all others."""

    def __init__(self, program: c.Program) -> None:
        self._design, self._group = program.design, program.group
        found: dict[int, Channel] = {}
        self._pushed: set[Pool] = set()
        self._plain: set[int] = set()
        """Tiles, by address, on which the program writes a descriptor that links to none."""
        self._linked: set[int] = set()
        """Those on which it may write a link."""
        self._writes_anywhere = False
        for statement in c.walk(program.body):
            if isinstance(statement, c.Push | c.UpdateQueue | ir.WaitQueueNotFull | c.Wait):
                channel = self.of(statement)
                found[channel.control] = channel
                self._pushed.update([channel.pool] * isinstance(statement, c.Push))
            elif isinstance(statement, c.SyncOp) and isinstance(statement.subject, Channel):
                found[statement.subject.control] = statement.subject
            else:
                self._note_links(statement)
        self.all = sorted(
            found.values(), key=lambda k: (k.tile.row, k.tile.column, k.pool.ids[0], k.control)
        )
        self._sharers: dict[Pool, list[Channel]] = {}
        for channel in self.all:
            self._sharers.setdefault(channel.pool, []).append(channel)
        self.most_tasks = 1 + max((channel.depth for channel in self.all), default=0)

    def of(self, statement: c.Push | c.UpdateQueue | ir.WaitQueueNotFull | c.Wait) -> Channel:
        if isinstance(statement, c.Wait):
            return waited_channel(self._design, statement)
        return statement.channel

    def _note_links(self, statement: c.Statement) -> None:
        if type(statement) is c.WriteBd:
            field = statement.tile.kind.bd_fields["use_next_bd"]
            is_plain = not _may_set(statement.words[field.word], field.mask)
            (self._plain if is_plain else self._linked).add(statement.tile.address)
        elif type(statement) is c.BlockWrite:
            self._note_write(statement.address, len(statement.words))
        elif type(statement) is c.Register and statement.access is not Access.POLL:
            if not isinstance(statement.address, int):
                self._note_write(statement.address, 1)
                return
            tile, offset = self._design.locate(statement.address)
            field = tile.kind.bd_fields["use_next_bd"]
            is_link = (offset - tile.kind.bd_base) % tile.kind.bd_stride == 4 * field.word
            if is_link and _may_set(statement.mask, field.mask):
                self._note_write(statement.address, 1)

    def _note_write(self, address: Int, words: int) -> None:
        low, high = x.low(address), x.high(address) + 4 * words - 1
        tile, last = (self._design.locate(end)[0] for end in (low, high))
        self._writes_anywhere |= tile is not last
        if low < tile.bd_address(tile.kind.bd_count) and high >= tile.bd_address(0):
            self._linked.add(tile.address)

    def may_chain(self, tile: Tile) -> bool:
        """Also where the descriptors that are pushed may be a static program's."""
        is_plain = tile.address in self._plain and tile.address not in self._linked
        return self._writes_anywhere or not is_plain or bool(self._group.static_ids(tile))

    def first_user(self, tile: Tile, id: Int) -> Channel | None:
        """The first channel that can reach a descriptor, if any task of theirs is ever pushed."""
        ids = next(ids for ids in tile.kind.partitions if x.low(id) in ids)
        pool = Pool(tile.column, tile.row, ids)
        return self._sharers[pool][0] if pool in self._pushed else None

    def rows(self) -> list[Facts]:
        return [Facts(channel_name(channel), self._fields(channel)) for channel in self.all]

    def _fields(self, channel: Channel) -> list[str]:
        tile, sharers = channel.tile, self._sharers[channel.pool]
        link = tile.kind.bd_fields["use_next_bd"]
        rows = [
            f".queue = {hex_word(channel.queue)}, .status = {hex_word(channel.status)}",
            f".direction = {channel.direction:d}, .index = {channel.index}, "
            f".depth = {channel.depth}, .sharers = {len(sharers) - sharers.index(channel)}",
        ]
        if self.may_chain(tile):
            rows.append(
                f".links = {hex_word(tile.bd_address(0) + 4 * link.word)}, "
                f".bd_stride = {tile.kind.bd_stride}, .link_bit = {link.shift}"
            )
        return rows


def waited_channel(design: Design, wait: c.Wait) -> Channel:
    column, row, direction, index = map(x.low, wait[:4])
    return design.tile(column, row).channel(Direction(direction), index)


def channel_name(channel: Channel) -> str:
    tile = channel.tile
    return f"NPU_{tile.column}_{tile.row}_{channel.direction.name}{channel.index}"


def _may_set(word: Int, mask: int) -> bool:
    if isinstance(word, int):
        return bool(word & mask)
    if type(word) is Node and word.op == "|":
        return any(_may_set(part, mask) for part in word.args)
    return word.high >= mask and word.factor % (2 * mask) != 0
