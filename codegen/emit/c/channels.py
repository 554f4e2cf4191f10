"""The channels that a firmware function keeps track of, and what it must know about each."""

from __future__ import annotations

from codegen.devices.registers import BdWord, decode
from codegen.devices.tiles import Direction
from codegen.emit.c.comments import may_set
from codegen.emit.c.symbols import Symbols, channel_name, sharing_order
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Pool, Tile
from codegen.ir.expr import Int
from codegen.ir.sequence import Access


class Channels:
    def __init__(self, program: c.Program) -> None:
        self._design, self._group = program.design, program.group
        found: dict[int, Channel] = {}
        self._pushed: set[Pool] = set()
        self._plain: set[int] = set()
        """The addresses of tiles on which the program writes a descriptor that links to none."""
        self._linked: set[int] = set()
        """The addresses of tiles on which it may write a link."""
        self._writes_anywhere = False
        for statement in c.walk(program.body):
            if isinstance(statement, c.Push | c.UpdateQueue | ir.WaitQueueNotFull | c.TakeTokens):
                channel = self.of(statement)
                found[channel.control] = channel
                if isinstance(statement, c.Push):
                    self._pushed.add(channel.pool)
            elif isinstance(statement, c.SyncOp) and isinstance(statement.subject, Channel):
                found[statement.subject.control] = statement.subject
            else:
                self._note_links(statement)
        self.all = sorted(found.values(), key=sharing_order)
        self._sharers: dict[Pool, list[Channel]] = {}
        for channel in self.all:
            self._sharers.setdefault(channel.pool, []).append(channel)

    def of(self, s: c.Push | c.UpdateQueue | ir.WaitQueueNotFull | c.TakeTokens) -> Channel:
        if not isinstance(s, c.TakeTokens):
            return s.channel
        tile = self._design.tile(x.low(s.column), x.low(s.row))
        return tile.channel(Direction(x.low(s.direction)), x.low(s.channel))

    def _note_links(self, s: c.Statement) -> None:
        match s:
            case c.WriteBd():
                link = s.tile.kind.bd_fields["use_next_bd"]
                tiles = self._linked if may_set(s.words[link.word], link) else self._plain
                tiles.add(s.tile.address)
            case c.BlockWrite():
                self._note_write(s.address, len(s.words))
            case c.Register(access=Access.POLL):
                pass
            case c.Register(address=int(address)):
                register = decode(self._design.device, address)
                flag = register.fields.get("use_next_bd") if isinstance(register, BdWord) else None
                if flag and may_set(s.mask, flag):
                    self._note_write(address, 1)
            case c.Register():
                self._note_write(s.address, 1)

    def _note_write(self, address: Int, words: int) -> None:
        low, high = x.low(address), x.high(address) + 4 * words - 1
        tile, last = (self._design.locate(end)[0] for end in (low, high))
        self._writes_anywhere |= tile is not last
        if low < tile.bd_address(tile.kind.bd_count) and high >= tile.bd_address(0):
            self._linked.add(tile.address)

    def may_chain(self, tile: Tile) -> bool:
        """Whether a task may have several descriptors, as those of a static program may."""
        is_plain = tile.address in self._plain and tile.address not in self._linked
        return self._writes_anywhere or not is_plain or bool(self._group.static_ids(tile))

    def first_user(self, tile: Tile, id: Int) -> Channel | None:
        """The first channel that can reach a descriptor, if any task of theirs is ever pushed."""
        ids = next(ids for ids in tile.kind.partitions if x.low(id) in ids)
        pool = Pool(tile.column, tile.row, ids)
        return self._sharers[pool][0] if pool in self._pushed else None

    def facts(self, symbols: Symbols) -> dict[str, list[str]]:
        """The rows of each channel's `npu_channel_facts`, by the channel's name."""
        return {index_name(channel): self._rows(channel, symbols) for channel in self.all}

    def _rows(self, channel: Channel, symbols: Symbols) -> list[str]:
        tile, sharers, register = channel.tile, self._sharers[channel.pool], symbols.register
        rows = [
            f".queue = {register(channel.queue)}, .status = {register(channel.status)}",
            f".direction = NPU_{channel.direction.name}, .index = {channel.index}, "
            f".depth = {channel.depth}, .sharers = {len(sharers) - sharers.index(channel)}",
        ]
        if self.may_chain(tile):
            link, next_bd = tile.kind.bd_fields["use_next_bd"], tile.kind.bd_fields["next_bd"]
            rows += [
                f".links = {register(tile.bd_address(0) + 4 * link.word)}, "
                f".bd_stride = {tile.kind.bd_stride}",
                f".use_next_bd_bit = {link.shift}, .next_bd_max = {next_bd.max}",
            ]
        return rows


def index_name(channel: Channel) -> str:
    return f"NPU_{channel_name(channel)}"
