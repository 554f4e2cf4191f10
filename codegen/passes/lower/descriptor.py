"""Encodes a buffer descriptor, of a task or of a static program, into its fields."""

from __future__ import annotations

from typing import NamedTuple, cast

from codegen.analysis import layouts
from codegen.devices import tiles as hw
from codegen.devices import txn
from codegen.devices.limits import pattern_limits
from codegen.diag import Code, Loc
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.checks import Checker
from codegen.ir.design import Channel, HostBuffer, LocalBuffer, Lock, Tile
from codegen.ir.expr import WORD_MAX, Int, Var
from codegen.ir.sequence import Access
from codegen.passes.lower.context import FURTHEST, LOOSE_TYPES_HELP, Context
from codegen.passes.lower.pattern import Get, constant, lower_pattern, lower_static_pattern
from codegen.passes.lower.pieces import Pieces, runs_of

_WORDS_ONLY = "a DMA addresses whole 32-bit words"
_Words = tuple[Int, ...]


class _Written(NamedTuple):
    """What a descriptor has besides its pattern."""

    id: Int
    words: _Words
    fields: dict[str, Int]
    start: Int
    extent_words: Int


class Descriptors:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.chains: dict[ir.Split | None, tuple[Pieces | None, Int]] = {}
        """Each descriptor that is split has become so many."""
        self._constant_shapes: dict[tuple[object, ...], tuple[_Words, Int]] = {}

    def lower(self, op: ir.PlacedBd) -> None:
        ctx, bd, channel = self._ctx, op.bd, op.channel
        if bd.is_vacant:
            return
        ctx.subject = "dma_memcpy_nd" if op.is_memcpy else f"%{op.name}"
        pieces = Pieces(ctx, op, bd.split) if bd.split and bd.sizes else None
        if pieces:
            options = _option_fields(channel.tile, bd, op.loc)
            words, extent = channel.tile.bd_words(options), pieces.extent_words
        else:
            words, extent = self._shape(op)
        start = self._start(op, extent)
        id = ctx.bd_id(op.id, channel)
        fields = _lock_fields(ctx, ctx.get, channel, bd.locking)
        if op.next_id is not None:
            fields |= _link_fields(ctx.bd_id(op.next_id, channel, "the next descriptor's id"))
        if bd.split:
            self._chain(op, pieces, _Written(id, words, fields, start, extent))
        else:
            self._write(op, id, words, fields, start, start)

    def _chain(self, op: ir.PlacedBd, pieces: Pieces | None, whole: _Written) -> None:
        """The first piece acquires the lock and the last releases it, but each copy does both."""
        ctx, split, ids = self._ctx, op.bd.split, op.channel.pool.ids
        spare, are_copies = ctx.get(op.bd.spare.first), split and split.way is ir.Way.COPY
        if pieces and not are_copies:
            count = pieces.count
        else:
            runs = runs_of(ctx, op.bd.repeat, pieces)
            count = ctx.let(f"{op.name}_copies", layouts.copies(runs, 1 + op.bd.spare.length))
        self.chains[split] = pieces, count

        def write(position: Int) -> None:
            fields, offset = pieces.piece(0 if are_copies else position) if pieces else ({}, 0)
            is_last = x.equal(count, position + 1)
            for name, value in whole.fields.items():
                holds = x.equal(position, 0) if name.startswith("lock_acquire") else is_last
                fields[name] = x.select(1 if are_copies else holds, value, 0)
            if is_last != 1:
                link = _link_fields(x.known(spare + position, ids[0], ids[-1]))
                fields |= {k: x.select(is_last, whole.fields.get(k, 0), v) for k, v in link.items()}
            id = whole.id
            if position != 0:
                id = ctx.let(f"{op.name}_bd", x.known(spare + position - 1, ids[0], ids[-1]))
            end = x.high(whole.start) + 4 * x.high(whole.extent_words) - 4
            end = min(end, (ctx.host_buffers.limit(op.bd.view.buffer) or FURTHEST + 1) - 4)
            start = whole.start
            if offset != 0:
                start = ctx.let(f"{op.name}_bytes", x.known(start + offset, 0, end))
            self._write(op, id, whole.words, fields, start, whole.start)

        write(0)
        if isinstance(count, int):
            for position in range(1, count):
                write(position)
            return
        counter = Var("piece", 1, count.high - 1)
        with ctx.nested() as body:
            write(1 if count.high == 2 else counter)
        if count.high == 2:
            ctx.body.append(c.Branch(x.compare(">", count, 1), tuple(body), (), (), op.loc))
        else:
            ctx.body.append(c.Loop(counter, 1, count, 1, (), (), tuple(body), op.loc))

    def _write(
        self,
        op: ir.PlacedBd,
        id: Int,
        words: _Words,
        fields: dict[str, Int],
        start: Int,
        first: Int,
    ) -> None:
        """`first` is the start of the whole pattern."""
        ctx, bd, channel = self._ctx, op.bd, op.channel
        tile, buffer = channel.tile, bd.view.buffer
        label = f"{ctx.subject} on {channel}"
        field = tile.kind.bd_fields["address"]
        register = tile.bd_address(0) + 4 * field.word + id * tile.kind.bd_stride
        if isinstance(buffer, HostBuffer):
            if not tile.kind.is_shim:
                message = f"{buffer.name} is in host memory, which only a shim can reach"
                raise ctx.error(Code.BAD_BUFFER, message, "use an aie.buffer")
            if type(first) is int and not op.is_memcpy:  # mlir-aie writes it before the patch.
                fields["address"] = _own_offset(bd, first) & WORD_MAX
            host = c.HostAddress(buffer.position, start)
            ctx.body.append(c.WriteBd(tile, id, tile.bd_words(fields, words), host, label, op.loc))
        else:
            address = self._local_address(op, buffer, start)
            links = _link_fields(0) if bd.split else {}  # A value that fits leaves them 0.
            others = (value for name, value in fields.items() if name not in links)
            in_two_steps = all(type(n) is int for n in (id, address, *words, *others))
            if in_two_steps:  # mlir-aie writes the offset first, and then the address.
                assert isinstance(start, int)
                fields["address"] = _own_offset(bd, start) // (4 if tile.kind.is_core else 1)
            else:
                fields["address"] = ctx.let(f"{op.name}_address", address)
            ctx.body.append(c.WriteBd(tile, id, tile.bd_words(fields, words), None, label, op.loc))
            if in_two_steps:
                access = Access.WRITE if field.mask == WORD_MAX else Access.MASKWRITE
                value = address << field.shift
                ctx.body.append(c.Register(access, register, value, field.mask, op.loc))
        if bd.scratchpad_index is not None:
            if not tile.kind.is_shim or bd.view.element_bits % 8:
                raise ctx.error(Code.BAD_BUFFER, "a scratchpad offset needs a shim and whole bytes")
            ctx.check_scratchpad_index(bd.scratchpad_index)
            if isinstance(buffer, HostBuffer):
                ctx.host_buffers.touch_anywhere(buffer.position)
            multiply, scale = txn.SCRATCHPAD_FUNCTIONS.index("mul"), bd.view.element_bits // 8
            ctx.body.append(c.Update(bd.scratchpad_index, multiply, scale, register, op.loc))
        if bd.growth:
            self._grow(op, bd.growth, id, words)

    def _grow(self, op: ir.PlacedBd, growth: ir.Growth, id: Int, words: _Words) -> None:
        """Adds a multiple of a scratchpad word to the length."""
        ctx, tile, view = self._ctx, op.channel.tile, op.bd.view
        if not tile.kind.is_shim:
            raise ctx.error(Code.BAD_TILE, "a length from a parameter needs a shim")
        ctx.check_scratchpad_index(growth.word)
        if isinstance(view.buffer, HostBuffer):
            ctx.host_buffers.touch_anywhere(view.buffer.position)
        index, multiple = tile.kind.bd_fields["length"].word, txn.UPDATE_MULTIPLE
        help = f"an update of the length keeps only multiples of {4 * multiple} bytes"
        ctx.multiple(words[index], multiple, Code.MISALIGNED, "the length in words", help)
        bits = growth.unit * view.element_bits
        ctx.multiple(bits, 32 * multiple, Code.MISALIGNED, "length_unit in bits", help)
        scale = bits // 32 // (multiple if growth.is_shifted else 1)
        ctx.within(scale, 1, WORD_MAX, Code.LENGTH_RANGE, "length_unit in words")
        register = tile.bd_address(0) + 4 * index + id * tile.kind.bd_stride
        multiply = txn.SCRATCHPAD_FUNCTIONS.index("mul")
        ctx.body.append(c.Update(growth.word, multiply, scale, register, op.loc))

    def _shape(self, op: ir.PlacedBd) -> tuple[_Words, Int]:
        """Gives the words without address, link and locks, and the pattern's extent in words."""
        bd, tile = op.bd, op.channel.tile
        key = (op.channel, bd.view.element_bits, bd.length, bd.sizes, bd.strides, bd.pads)
        options = (bd.packet, bd.burst_bytes, bd.axcache, bd.growth)
        if shape := self._constant_shapes.get((key, options)):
            return shape
        fields, extent = lower_pattern(self._ctx, op)
        shape = tile.bd_words(fields | _option_fields(tile, bd, op.loc)), extent
        if not any(traverse.values_in(key)):
            self._constant_shapes[key, options] = shape
        return shape

    def _start(self, op: ir.PlacedBd, extent_words: Int) -> Int:
        """Gives the first byte's offset in the buffer behind the view."""
        ctx, bd, view = self._ctx, op.bd, op.bd.view
        limits = pattern_limits(op.channel.tile.kind, view.element_bits)
        grain, grain_bytes = limits.grain, 4 * limits.grain_words
        elements = ctx.offset_sum(bd.offsets, f"{op.name}_offset", "the offset")
        elements = ctx.multiple(elements, grain, Code.MISALIGNED, "the offset", _WORDS_ONLY)
        shift: Int = 0
        if view.shift:
            what = "the view's byte offset"
            shift = ctx.offset_sum(view.shift, f"{op.name}_view", what)
            shift = ctx.multiple(shift, 4, Code.MISALIGNED, what, _WORDS_ONLY)

        size, name = ctx.host_buffers.limit(view.buffer), view.buffer.name
        help = LOOSE_TYPES_HELP if type(view.buffer) is HostBuffer else ""
        is_fixed_but_for_offset = type(shift) is int and type(extent_words) is int
        if size is not None and type(elements) is not int and is_fixed_but_for_offset:
            last = x.low((size - shift - 4 * extent_words) // grain_bytes * grain)
            if last >= 0:  # This usual case can be put in the user's terms.
                what = f"the offset into {name}"
                elements = ctx.within(elements, 0, last, Code.OUT_OF_BOUNDS, what, help)
        if grain_bytes % grain:
            start = elements // grain * grain_bytes + shift
        else:
            start = elements * (grain_bytes // grain) + shift
        start = ctx.let(f"{op.name}_bytes", start)
        if size is not None and x.high(start) + 4 * x.high(extent_words) > size:
            end = ctx.let(f"{op.name}_extent", extent_words) * 4 + start
            fits, rule = x.compare("<=", end, size), f"be within the {size} bytes of {name}"
            ctx.require(fits, end, Code.OUT_OF_BOUNDS, "the end", rule, help)
            start = x.known(start, 0, size)
        if type(view.buffer) is HostBuffer:
            ctx.host_buffers.touch(view.buffer, extent_words * 4 + start)
        return ctx.within(start, 0, FURTHEST, Code.OFFSET_RANGE, "the byte offset")

    def _local_address(self, op: ir.PlacedBd, buffer: LocalBuffer, start: Int) -> Int:
        """Gives the value of the address field."""
        ctx, kind = self._ctx, op.channel.tile.kind
        room = (kind.memory_bytes or WORD_MAX + 1) - buffer.address
        start = ctx.within(start, 0, room - 4, Code.OFFSET_RANGE, "the byte offset")
        if kind.is_shim:
            message = f"a shim takes the address of {buffer.name} as one in host memory"
            ctx.warn(Code.ODD_ADDRESS, message, "pass the buffer to the sequence instead")
            return buffer.address + start
        return _word_address(ctx, op.channel, buffer, start)


def static_fields(channel: Channel, bd: ir.Bd, next_id: int | None) -> dict[str, int]:
    """Encodes a descriptor of a static program. A host address counts from its buffer's start."""
    ctx, buffer, ((offset, _),) = Checker(bd.loc), bd.view.buffer, bd.offsets
    limits = pattern_limits(channel.tile.kind, bd.view.element_bits)
    elements = ctx.multiple(constant(offset), limits.grain, Code.MISALIGNED, "the offset")
    start = elements // limits.grain * limits.grain_words * 4
    last = (buffer.size_bytes or 0) - 1
    ctx.within(start, 0, last, Code.OUT_OF_BOUNDS, f"the byte offset into {buffer.name}")
    fields = lower_static_pattern(ctx, channel, bd) | _option_fields(channel.tile, bd, bd.loc)
    fields |= _lock_fields(ctx, constant, channel, bd.locking) | _link_fields(next_id)
    if isinstance(buffer, LocalBuffer):
        start = _word_address(ctx, channel, buffer, start)
    return cast(dict[str, int], fields | {"address": start})


def _own_offset(bd: ir.Bd, start: int) -> int:
    """Gives the byte offset without that of the view."""
    return start - sum(index * scale for index, scale in bd.view.shift if type(index) is int)


def _window(ctx: Checker, channel: Channel, part: LocalBuffer | Lock, code: Code) -> int:
    window = channel.window(part.tile)
    if window is None:
        raise ctx.error(code, f"{part.name} is on {part.tile}, which {channel} cannot reach")
    return window


def _word_address(ctx: Checker, channel: Channel, buffer: LocalBuffer, start: Int) -> Int:
    window = _window(ctx, channel, buffer, Code.BAD_BUFFER)
    return (window * channel.tile.kind.memory_bytes + buffer.address) // 4 + start // 4


def _option_fields(tile: Tile, bd: ir.Bd, loc: Loc) -> dict[str, Int]:
    fields: dict[str, Int] = {"valid": 1}
    burst = tile.burst_code(bd.burst_bytes, loc)
    if tile.kind.is_shim:
        fields |= {"burst": burst, "axcache": bd.axcache}
    if bd.packet:
        fields |= {"packet": 1, "packet_type": bd.packet.type, "packet_id": bd.packet.id}
    return fields


def _link_fields(next_id: Int | None) -> dict[str, Int]:
    return {} if next_id is None else {"use_next_bd": 1, "next_bd": next_id}


def _lock_fields(
    ctx: Checker, get: Get, channel: Channel, locking: ir.Locking | None
) -> dict[str, Int]:
    if locking is None:
        return {}
    kind, most = channel.tile.kind, hw.MAX_LOCK_VALUE
    width = kind.bd_fields["lock_release_value"].width

    def id_of(lock: Lock) -> int:
        return _window(ctx, channel, lock, Code.BAD_LOCK) * kind.locks + lock.id

    def value(operand: ir.Operand, least: int, action: str) -> Int:
        return ctx.within(get(operand), least, most, Code.FIELD_RANGE, f"the value to {action}")

    fields: dict[str, Int] = {}
    if locking.acquire:
        if locking.at_least:
            # It is stored as its negative, so 0 would mean "equal to 0". The field could hold
            # 64, but no lock can, so the channel would wait for ever.
            wanted = (1 << width) - value(locking.acquire_value, 1, "acquire")
        else:
            wanted = value(locking.acquire_value, 0, "acquire")
        fields |= {"lock_acquire": 1, "lock_acquire_id": id_of(locking.acquire)}
        fields["lock_acquire_value"] = wanted
    if locking.release:  # The hardware adds a signed value.
        added = value(locking.release_value, -most - 1, "release")
        fields["lock_release_id"] = id_of(locking.release)
        fields["lock_release_value"] = x.unsigned(added, width)
    return fields
