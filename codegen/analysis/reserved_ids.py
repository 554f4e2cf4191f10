"""Which descriptor ids are spoken for, and by what? Both allocators go by this one table."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from codegen.analysis.completion import BdKey
from codegen.analysis.events import constant_address, queue_events, raw_descriptors
from codegen.analysis.tasks import Tasks, draws_ids
from codegen.devices.registers import BdWord, decode, decode_block
from codegen.devices.txn import UPDATE_MULTIPLE
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, LocalBuffer, Pool, Tile
from codegen.ir.sequence import Operand, QueueEvent


def memcpy_key(op: ir.Memcpy) -> BdKey | None:
    """Gives None for an id that lowering will refuse."""
    id = op.bd.id
    return (op.channel.tile.address, id) if type(id) is int and id in op.channel.pool.ids else None


class ReservedIds:
    """Needs a folded sequence that still has its tasks. A time is an op's position in the text."""

    def __init__(self, sequence: ir.Sequence) -> None:
        self._sequence = sequence
        self.pins: dict[BdKey, list[int]] = {}
        """Tasks pin these ids, at these times."""
        self.memcpys: dict[BdKey, list[Channel]] = {}
        """Memcpys on these channels ask for these ids."""
        self.computed: set[Pool] = set()
        """In these pools the user computes the id of a task, so it may be any."""
        for now, op in enumerate(traverse.walk(sequence.body)):
            if type(op) is ir.Configure:
                for bd in op.bds:
                    if type(bd.id) is int:
                        self.pins.setdefault((op.channel.tile.address, bd.id), []).append(now)
                    elif bd.id is not None:
                        self.computed.add(op.channel.pool)
            elif type(op) is ir.Memcpy and (key := memcpy_key(op)):
                self.memcpys.setdefault(key, []).append(op.channel)

    def usable(self, tile: Tile, pool: Pool) -> list[int]:
        """The ids of a pool that no static program holds."""
        static, withheld = self._sequence.group.static_ids(tile), self._sequence.withheld
        return [id for id in pool.ids if id not in static and id not in withheld.get(pool, ())]

    def pools(self, tasks: Tasks) -> dict[Pool, tuple[int, ...]]:
        """Gives each pool in use the ids that nothing else in the sequence or the design uses."""
        tiles: dict[tuple[Pool, Tile], None] = {}
        taken, aligned = set(self.pins), set[Pool]()
        for op in traverse.walk(self._sequence.body):
            match op:
                case ir.Configure() if draws_ids(op):
                    tiles[op.channel.pool, op.channel.tile] = None
                case ir.PoolPop() | ir.PoolPush():
                    tiles[op.pool, op.tile] = None
                case ir.Start(repeat_word=int()) if draws_ids(tasks[op.task].origin):
                    # An update pushes such a task, and any id of the pool may come to it.
                    aligned.add(tasks[op.task].origin.channel.pool)
            raw = raw_descriptors(op, self._sequence.design)
            taken.update((bd.tile.address, bd.id) for bd in raw)
        return {
            pool: tuple(
                id
                for id in self.usable(tile, pool)
                if (tile.address, id) not in taken
                and not (pool in aligned and id % UPDATE_MULTIPLE)
            )
            for pool, tile in tiles
        }

    def is_named(self, tile: Tile, id: int) -> bool:
        """Whether a raw op or a link may refer to this id, so that no memcpy can leave it."""
        return not self._named.isdisjoint([(tile.address, id), (tile.address, None), (None, None)])

    def is_spare(self, tile: Tile, id: int) -> bool:
        """Whether a memcpy may move there. Users keep sequences apart by their memcpys' ids."""
        is_ours = not self._sequence.has_siblings or (tile.address, id) in self.memcpys
        return is_ours and not self.is_named(tile, id)

    @cached_property
    def _named(self) -> _Named:
        return _Named(self._sequence)


class _Named(set[tuple[int | None, int | None]]):
    """It holds pairs of a tile's address and an id, in which None stands for any."""

    def __init__(self, sequence: ir.Sequence) -> None:
        self._design = sequence.design
        for op in traverse.walk(sequence.body):
            if isinstance(op, ir.Configure):
                links = (bd.next_id for bd in op.bds if bd.next_id is not None)
                self.update((op.channel.tile.address, id) for id in links)
            elif not isinstance(op, ir.Memcpy):
                self._raw(op)

    def _name(self, tile: Tile, id: Operand | None) -> None:
        self.add((tile.address, id if type(id) is int else None))

    def _raw(self, op: ir.Op) -> None:
        for event in queue_events(op, self._design):
            if event.kind is QueueEvent.PUSH:
                self._name(event.channel.tile, event.bd)
        for tile, id, next_id in raw_descriptors(op, self._design):
            self._name(tile, id)
            self._name(tile, id if next_id is None else next_id)
        if type(op) is ir.Patch:
            self._registers(None, op.address, 1)
        elif type(op) is ir.BlockWrite:
            self._registers(op.place, op.address, len(op.words))
        elif type(op) is ir.Register or type(op) is ir.UpdateFromScratchpad:
            self._registers(op.place, op.address, 1)
        if type(op) is ir.Register and op.access is ir.Access.POLL:
            self._poll(op)

    def _registers(self, place: ir.Place, operand: Operand, words: int) -> None:
        """A write to part of a descriptor may link it to any other."""
        if isinstance(place, LocalBuffer):
            return
        address = constant_address(place, operand)
        if address is None:
            self.add((None if place is None else place.address, None))
            return
        tile = self._design.locate(address)[0]
        covered = decode_block(self._design.device, address, words)
        written = [register for _, register in covered if isinstance(register, BdWord)]
        counts = Counter(register.id for register in written)
        for register in written:
            may_link = "next_bd" in register.fields and counts[register.id] < tile.kind.bd_words
            self._name(tile, None if may_link else register.id)

    def _poll(self, op: ir.Register) -> None:
        """A status register shows the id of the descriptor that runs."""
        address = constant_address(op.place, op.address)
        if address is None:
            return
        shown = decode(self._design.device, address).fields.get("current_bd")
        if shown and (type(op.mask) is not int or op.mask & shown.mask):
            self._name(self._design.locate(address)[0], None)
