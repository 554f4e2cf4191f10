"""Reads a static DMA program: an `aie.mem`, `aie.memtile_dma` or `aie.shim_dma`."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from functools import cache, partial
from itertools import pairwise

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.mlir import ops
from codegen.frontend.mlir.attributes import Symbol
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import (
    DIRECTIONS,
    Op,
    keys,
    lock_action,
    read_packet,
    read_pads,
    require_blocking,
    spell_out_dimensions,
)
from codegen.ir.declarations import BdDecl, Chain, DmaProgram, Transfer
from codegen.ir.deferred import defer, left_open
from codegen.ir.resources import BufferDecl, LockDecl
from codegen.ir.sequence import Packet

_STARTS = ("aie.dma_start", "aie.dma")
_VALUES = ("arith.constant", "aie.buffer", "aie.lock")
_BESIDE_BD = ("aie.dma_bd_packet", "aie.use_lock", "aie.next_bd")
_WANTED = frozenset((*_STARTS, "aie.dma_bd", *_BESIDE_BD, *_VALUES))
_DECLARES = re.compile(r"aie\.(?:buffer|lock)").search
_CHANNEL = "channel_dir channel_index repeat_count pad_value sym_name"
_KEYS = {
    "aie.dma_start": keys(f"{_CHANNEL} dest chain"),
    "aie.dma": keys(f"{_CHANNEL} loop"),
    "aie.dma_bd": keys(
        "buffer offset len sizes strides dimensions pad_dimensions pad_value packet bd_id"
        " next_bd_id burst_length axcache task_id"
    ),
    "aie.use_lock": keys("lock action value blocking acq_en"),
}


class _Block:
    """A block holds one descriptor and the ops beside it, and sees the SSA values `names`."""

    def __init__(self, names: ChainMap[str, Op]) -> None:
        self.names = names
        self.bd: Op | None = None
        self.others: list[Op] = []
        self.next: _Block | None = None


def read_program(device: DeviceReader, op: Op) -> DmaProgram:
    owner = device.owner(op, op.need("tile"))
    chains = cache(partial(defer, _Reader(device, owner.kind).chains, op))
    if _DECLARES(device.scanner.text, op.loc.offset, device.ends[op]):
        chains()  # Its buffers and locks join those of the device.
    return DmaProgram(op.loc, owner, chains)


class _Reader:
    def __init__(self, device: DeviceReader, kind: hw.TileKind) -> None:
        self._device = device
        self._kind = kind
        self._names = ChainMap[str, Op]({}, device.values)
        self._labelled: dict[str, _Block] = {}
        self._bds: dict[_Block, BdDecl] = {}

    def chains(self, program: Op) -> list[Chain]:
        starts, block = [], _Block(self._names)
        for region in program.fields["$regions"]:
            for op in ops.ops_in(self._device.scanner, region, _WANTED):
                if op.name == ops.LABEL:
                    block = self._labelled[op.fields["label"]] = _Block(self._names)
                elif op.name in _STARTS:
                    starts.append(op)
                else:
                    self._add(block, op)
        for block in self._labelled.values():
            links = (op for op in block.others if op.name == "aie.next_bd")
            block.next = next(map(self._target, links), None)
        chains = [self._chain(start) for start in starts]
        for block, bd in self._bds.items():
            bd.next = self._bds[block.next] if block.next else None
        return chains

    def _add(self, block: _Block, op: Op) -> None:
        if op.name == "aie.dma_bd":
            if block.bd:
                raise op.error(Code.BAD_CHAIN, "a block holds just one aie.dma_bd")
            block.bd = op
        elif op.name in _BESIDE_BD:
            block.others.append(op)
        elif op.name in _VALUES:
            block.names.maps[0].update(dict.fromkeys(op.results, op))
            if op.name != "arith.constant":
                self._device.add_part(op)

    def _target(self, op: Op) -> _Block | None:
        label = op.get("dest", str)
        if label not in self._labelled:
            raise op.error(Code.UNDEFINED_NAME, f"the DMA program has no block ^{label}")
        return self._labelled[label] if self._labelled[label].bd else None

    def _regions(self, dma: Op) -> _Block | None:
        """Links the regions of an `aie.dma`, and gives the first."""
        blocks = []
        for region in dma.fields["$regions"]:
            block = _Block(self._names.new_child())
            for op in ops.ops_in(self._device.scanner, region, _WANTED):
                self._add(block, op)
            if block.bd:
                blocks.append(block)
        for block, follower in pairwise(blocks):
            block.next = follower
        if dma.get("loop", bool, True) and blocks:
            blocks[-1].next = blocks[0]
        return blocks[0] if blocks else None

    def _chain(self, start: Op) -> Chain:
        is_labelled = start.name == "aie.dma_start"
        block = head = self._target(start) if is_labelled else self._regions(start)
        bds, given = [], [start]
        while block and block.bd and block not in self._bds:
            op, last_id = block.bd, self._kind.bd_count - 1
            id = op.integer("bd_id", 0, last_id) if "bd_id" in op.fields else None
            self._bds[block] = BdDecl(op.loc, id, defer(self._transfer, block, op))
            bds.append(self._bds[block])
            given.append(op)
            block = block.next
        direction, number = channel_fields(start)
        repeat, pad_value = defer(_repeat, start), defer(_pad_value, given)
        first = self._bds[head] if head else None
        return Chain(direction, number, start.loc, first, bds, repeat, pad_value)

    def _transfer(self, block: _Block, op: Op) -> Transfer:
        _check_attributes(op)
        names, kind = block.names, "aie.external_buffer" if self._kind.is_shim else "aie.buffer"
        declared = _declaration(names, op, op.need("buffer"), kind, f"an {kind}")
        buffer = self._device.part(declared, BufferDecl)
        offset = _integer(names, op, op.fields.get("offset", 0))
        if "len" not in op.fields:
            buffer.model_bytes()  # The whole buffer is meant, so it needs a fixed size.
        length = _integer(names, op, op.fields.get("len", buffer.type.elements))
        sizes, strides = self._pattern(names, op)
        pads = read_pads(op, len(sizes))
        pads = pads if any(map(any, pads)) else ()
        transfer = Transfer(buffer, offset, length, sizes, strides, pads, read_packet(op, "packet"))
        for other in block.others:
            if other.name == "aie.dma_bd_packet":
                fields = hw.SHIM.bd_fields
                header = (other.integer(k, 0, fields[k].max) for k in ("packet_type", "packet_id"))
                transfer = transfer._replace(packet=Packet(*header))
            elif other.name == "aie.use_lock":
                transfer = self._with_lock(transfer, names, other)
        if transfer.at_least and transfer.acquire_value == 0:
            return transfer._replace(acquire=None)  # It always holds, so mlir-aie deletes it.
        return transfer

    def _pattern(self, names: Mapping[str, Op], op: Op) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Gives the sizes and the strides, innermost first."""
        spell_out_dimensions(op)
        sizes = [_integer(names, op, item) for item in op.get("sizes", list, [])]
        strides = [_integer(names, op, item) for item in op.get("strides", list, [])]
        most = 4 if self._kind.is_memtile else 3
        while len(sizes) == len(strides) > most and sizes[0] == 1:
            del sizes[0], strides[0]
        if len(sizes) != len(strides) or len(sizes) > most or min(sizes, default=1) < 1:
            rule = f"up to {most} sizes of 1 or more, with a stride each"
            raise op.error(Code.SIZE_RANGE, f"a {self._kind.name} takes {rule}")
        return tuple(reversed(sizes)), tuple(reversed(strides))

    def _with_lock(self, transfer: Transfer, names: Mapping[str, Op], op: Op) -> Transfer:
        _check_attributes(op)
        declared = _declaration(names, op, op.need("lock"), "aie.lock", "a lock")
        lock, action = self._device.part(declared, LockDecl), lock_action(op)
        value = _integer(names, op, op.fields.get("value", 1))
        role = "release" if action == "Release" else "acquire"
        if getattr(transfer, role):
            raise op.error(Code.BAD_LOCK, f"a descriptor can {role} only one lock")
        if action == "Release":
            return transfer._replace(release=lock, release_value=value)
        require_blocking(op)
        if not op.get("acq_en", bool, True):
            return transfer
        return transfer._replace(acquire=lock, acquire_value=value, at_least=action != "Acquire")


def channel_fields(op: Op) -> tuple[Direction, int]:
    direction = Direction(op.choice("channel_dir", DIRECTIONS))
    if type(name := op.fields.get("channel_index")) is Symbol:
        raise left_open(f"the channel of @{name}", op.loc).at(op.loc)
    return direction, op.get("channel_index", int)


def _check_attributes(op: Op) -> None:
    """Any other attribute, such as `out_of_order` or `core_pushes`, changes what a channel does."""
    known = _KEYS[op.name]
    op.reject_misspellings(known)
    for key in op.unknown(known):
        if op.fields[key] is not False:
            raise op.error(Code.NOT_MODELLED, f"the model cannot read '{key}' on {op.name}")


def _repeat(start: Op) -> int:
    _check_attributes(start)
    return start.integer("repeat_count", 0, hw.MAX_REPEAT, 0, Code.REPEAT_RANGE)


def _pad_value(given: list[Op]) -> int:
    """The start or any of its descriptors may set the channel's value."""
    op = next((op for op in given if "pad_value" in op.fields), None)
    return op.integer("pad_value", -(1 << 31), (1 << 32) - 1) % (1 << 32) if op else 0


def _declaration(names: Mapping[str, Op], user: Op, name: object, kind: str, what: str) -> Op:
    found = names.get(str(name))
    if found is None or found.name != kind:
        raise user.error(Code.UNDEFINED_NAME, f"%{name} is not {what} here")
    return found


def _integer(names: Mapping[str, Op], user: Op, item: object) -> int:
    if type(item) is int:
        return item
    return _declaration(names, user, item, "arith.constant", "a constant").get("value", int)
