"""Which descriptors does something other than a memcpy or its own task refer to by id?

A memcpy can neither leave such an id nor move to one.
"""

from __future__ import annotations

from codegen.analysis.events import constant_address, queue_events, raw_descriptors
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import LocalBuffer, Tile
from codegen.ir.sequence import Operand, QueueEvent


class NamedIds:
    def __init__(self, sequence: ir.Sequence) -> None:
        self._design = sequence.design
        self._named: set[tuple[int | None, int | None]] = set()
        """Tile addresses and ids, where None stands for any."""
        self._has_siblings = sequence.has_siblings
        self._of_memcpys: set[tuple[int, object]] = set()
        for op in traverse.walk(sequence.body):
            if type(op) is ir.Configure:
                for bd in op.bds:
                    if bd.next_id is not None:
                        self._name(op.channel.tile, bd.next_id)
            elif type(op) is ir.Memcpy:
                self._of_memcpys.add((op.channel.tile.address, op.bd.id))
            else:
                self._raw(op)

    def holds(self, tile: Tile, id: int) -> bool:
        return not self._named.isdisjoint([(tile.address, id), (tile.address, None), (None, None)])

    def is_spare(self, tile: Tile, id: int) -> bool:
        """Whether a memcpy may move there. Users keep sequences apart by their memcpys' ids."""
        is_ours = not self._has_siblings or (tile.address, id) in self._of_memcpys
        return is_ours and not self.holds(tile, id)

    def _name(self, tile: Tile, id: Operand | None) -> None:
        self._named.add((tile.address, id if type(id) is int else None))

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
            self._named.add((None if place is None else place.address, None))
            return
        tile = self._design.locate(address)[0]
        link = tile.kind.bd_fields["next_bd"].word
        for id in range(tile.kind.bd_count):
            first = (tile.bd_address(id) - address) // 4
            if -tile.kind.bd_words < first < words:
                is_whole = 0 <= first <= words - tile.kind.bd_words
                self._name(tile, None if 0 <= first + link < words and not is_whole else id)

    def _poll(self, op: ir.Register) -> None:
        """A status register shows the id of the descriptor that runs."""
        address = constant_address(op.place, op.address)
        for channel in () if address is None else self._design.locate(address)[0].channels():
            shown = channel.queue_kind.status_fields["current_bd"].mask
            if channel.status == address and (type(op.mask) is not int or op.mask & shown):
                self._name(channel.tile, None)
