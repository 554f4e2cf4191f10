"""The descriptor fields and queue pushes that a static DMA program comes to."""

from __future__ import annotations

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.frontend.mlir.attributes import MemRef
from codegen.frontend.mlir.device import LOCK_ACTIONS, require_blocking
from codegen.frontend.mlir.record import Op, keys, read_packet
from codegen.frontend.mlir.resources import Resources
from codegen.frontend.mlir.static_dma import Block, Program
from codegen.ir.configuration import Configuration, StaticBd, StaticStart
from codegen.ir.design import Channel, Tile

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


def _check_attributes(op: Op) -> None:
    """Others, such as `out_of_order` and `core_pushes`, change what a channel does."""
    known = _KEYS[op.name]
    op.refuse_misspellings(known)
    for key in op.unknown(known):
        if op.fields[key] is not False:
            raise op.error(Code.NOT_MODELLED, f"the model cannot read '{key}' on {op.name}")


def add_program(resources: Resources, tile: Tile, program: Program, to: Configuration) -> None:
    for start, first, blocks in program.chains:
        _check_attributes(start)
        channel = resources.device.channel_of(start, tile)
        pads = [op for op in (start, *(b.bd for b in blocks)) if op and "pad_value" in op.fields]
        pad = pads[0].integer("pad_value", -(1 << 31), (1 << 32) - 1) % (1 << 32) if pads else None
        if pad and not (tile.design.device.has_pad_value and tile.kind.is_memtile):
            raise pads[0].error(Code.BAD_PADDING, f"{channel} has no pad value to set")
        to.bds += [_Descriptor(resources, program, block, channel).read() for block in blocks]
        if first:
            repeat = start.integer("repeat_count", 0, hw.MAX_REPEAT, 0, Code.REPEAT_RANGE)
            to.starts.append(StaticStart(channel, first.id, repeat, pad or None, start.loc))


class _Descriptor:
    def __init__(
        self, resources: Resources, program: Program, block: Block, channel: Channel
    ) -> None:
        assert block.bd is not None
        self._resources = resources
        self._scopes = (block.names, program.names, resources.device.values)
        self._block = block
        self._op = block.bd
        self._channel = channel
        self._kind = channel.tile.kind
        self._fields = {"valid": 1}
        self._element_bits = 32

    def _declaration(self, user: Op, name: object, what: str, *kinds: str) -> Op:
        found = next((names[str(name)] for names in self._scopes if str(name) in names), None)
        if found is None or found.name not in kinds:
            raise user.error(Code.UNDEFINED_NAME, f"%{name} is not {what} here")
        return found

    def _integer(self, user: Op, item: object) -> int:
        if type(item) is int:
            return item
        return self._declaration(user, item, "a constant", "arith.constant").get("value", int)

    def _set(self, name: str, value: int, code: Code, what: str, bias: int = 0) -> None:
        most = self._kind.bd_fields[name].max + bias
        if not bias <= value <= most:
            message = f"{what} is {value}; on a {self._kind.name} it must be in {bias}..{most}"
            raise self._op.error(code, message)
        self._fields[name] = value - bias

    def _words(self, elements: int, what: str) -> int:
        words, rest = divmod(elements * self._element_bits, 32)
        if rest:
            raise self._op.error(Code.MISALIGNED, f"{what} is {elements}: not whole 32-bit words")
        return words

    def _window(self, owner: Tile | None, name: str, code: Code) -> int:
        window = self._channel.window(owner) if owner else None
        if window is None:
            raise self._op.error(code, f"{self._channel} cannot reach {name}")
        return window

    def read(self) -> StaticBd:
        op, kind = self._op, self._kind
        _check_attributes(op)
        kinds = ("aie.external_buffer",) if kind.is_shim else ("aie.buffer",)
        declared = self._declaration(op, op.need("buffer"), f"an {kinds[0]}", *kinds)
        buffer_type = declared.get("$result", MemRef)
        memory = self._resources.memory(declared, buffer_type)
        self._element_bits = buffer_type.element_bits or 32
        offset = self._words(self._integer(op, op.fields.get("offset", 0)), "the offset")
        if not 0 <= 4 * offset < memory.size_bytes:
            raise op.error(Code.OUT_OF_BOUNDS, f"the offset lies outside {memory.name}")
        if kind.is_shim:
            self._fields |= {"address": 4 * offset, "axcache": hw.DEFAULT_AXCACHE}
        else:
            window = self._window(memory.tile, memory.name, Code.BAD_BUFFER)
            if memory.address % 4:
                raise op.error(Code.MISALIGNED, f"{memory.name} does not start at a word")
            self._fields["address"] = (window * kind.memory_bytes + memory.address) // 4 + offset
        length = self._integer(op, op.fields.get("len", buffer_type.elements))
        self._set(
            "length", self._words(length, "the length"), Code.LENGTH_RANGE, "the length in words"
        )
        self._dimensions()
        self._others()
        if self._block.next:
            self._fields |= {"use_next_bd": 1, "next_bd": self._block.next.id}
        external = memory if kind.is_shim else None
        return StaticBd(self._channel.tile, self._block.id, self._fields, external, op.loc)

    def _pattern(self) -> list[tuple[int, int]]:
        """Sizes and strides, innermost first."""
        op = self._op
        parts = [op.part(pair, "size", "stride") for pair in op.get("dimensions", list, [])]
        sizes, strides = (
            [part.get(key, int) for part in parts]
            or [self._integer(op, item) for item in op.get(f"{key}s", list, [])]
            for key in ("size", "stride")
        )
        most = 4 if self._kind.is_memtile else 3
        while len(sizes) == len(strides) > most and sizes[0] == 1:
            del sizes[0], strides[0]
        if len(sizes) != len(strides) or len(sizes) > most or min(sizes, default=1) < 1:
            message = (
                f"a {self._kind.name} takes up to {most} sizes of 1 or more, with a stride each"
            )
            raise op.error(Code.SIZE_RANGE, message)
        return list(zip(sizes, strides, strict=True))[::-1]

    def _dimensions(self) -> None:
        op, pattern = self._op, self._pattern()
        pads = [
            op.part(pair, "const_pad_before", "const_pad_after")
            for pair in reversed(op.get("pad_dimensions", list, []))
        ]
        extent: int | None = 1
        for size, stride in pattern:
            extent = extent * size if extent and (size == 1 or stride == extent) else None
        if extent and not pads:  # Contiguous, so it needs no wrap that might not fit.
            return
        for d, (size, stride) in enumerate(pattern):
            if d == 0 and self._element_bits != 32 and stride != 1:
                message = "the hardware steps by words, so it cannot skip elements of another width"
                raise op.error(Code.STRIDE_RANGE, message)
            what = f"the stride of dimension {d}"
            step = 1 if size == 1 or (d, stride) == (0, 1) else self._words(stride, what)
            self._set(f"d{d}_step", step, Code.STRIDE_RANGE, f"{what} in words", bias=1)
            if f"d{d}_wrap" in self._kind.bd_fields and (d + 1 < len(pattern) or pads):
                what = f"the size of dimension {d}"
                self._set(
                    f"d{d}_wrap", size if d else self._words(size, what), Code.SIZE_RANGE, what
                )
        for d, pad in enumerate(pads):
            for side in ("before", "after"):
                self._pad(d, side, pad.get(f"const_pad_{side}", int), len(pattern))

    def _pad(self, d: int, side: str, count: int, rank: int) -> None:
        name, what = f"d{d}_zero_{side}", f"the padding {side} dimension {d}"
        count = count if d else self._words(count, what)
        can_pad = name in self._kind.bd_fields and self._channel.direction is Direction.MM2S
        most = self._kind.pad_limit(name) if can_pad and d < rank else 0
        if not 0 <= count <= most:
            raise self._op.error(Code.BAD_PADDING, f"{what} is {count}; it must be in 0..{most}")
        if count:
            self._fields |= self._kind.pad_fields(name, count)

    def _others(self) -> None:
        if packet := read_packet(self._op, "packet"):
            self._fields |= {"packet": 1, "packet_type": packet.type, "packet_id": packet.id}
        for op in self._block.others:
            if op.name == "aie.dma_bd_packet":
                self._fields["packet"] = 1
                for key in ("packet_type", "packet_id"):
                    self._set(key, op.get(key, int), Code.FIELD_RANGE, key)
            elif op.name == "aie.use_lock":
                self._lock(op)

    def _lock(self, op: Op) -> None:
        _check_attributes(op)
        declared = self._declaration(op, op.need("lock"), "a lock", "aie.lock")
        lock, action = (
            self._resources.locks[declared],
            LOCK_ACTIONS[op.choice("action", LOCK_ACTIONS)],
        )
        role = "release" if action == "Release" else "acquire"
        value = self._integer(op, op.fields.get("value", 1))
        if f"lock_{role}_id" in self._fields:
            raise op.error(Code.BAD_LOCK, f"a descriptor can {role} only one lock")
        if not 0 <= value <= hw.MAX_LOCK_VALUE:
            message = f"the value to {role} is {value}; it must be in 0..{hw.MAX_LOCK_VALUE}"
            raise op.error(Code.FIELD_RANGE, message)
        window = self._window(lock.tile, lock.name, Code.BAD_LOCK)
        self._fields[f"lock_{role}_id"] = window * self._kind.locks + lock.id
        at_least, field = action == "AcquireGreaterEqual", f"lock_{role}_value"
        self._fields[field] = (-value if at_least else value) & self._kind.bd_fields[field].max
        if role == "acquire":
            require_blocking(op)
            self._fields["lock_acquire"] = int(
                op.get("acq_en", bool, True) and not (at_least and value == 0)
            )
