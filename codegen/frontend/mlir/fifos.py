"""Reads all of a fifo or a link, in each of its spellings. Only the model needs this much."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from codegen.diag import Code, CodegenError, Source
from codegen.frontend.mlir import attributes, endpoints
from codegen.frontend.mlir.attributes import Dense, Symbol
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.literals import dense_bytes
from codegen.frontend.mlir.record import Op, keys, read_packet
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.fifos import Dimension, FifoDecl, FifoEnd, LinkDecl, Transport
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, TileDecl

_LINK_KEYS = keys("fifoIns fifoOuts src_offsets dst_offsets mode")
_TYPE_PREFIX = "!aie.objectfifo<"
_STREAM_ENDS = ((True, False), (False, True), (True, True))
"""By the value of `aie_stream`, this says whether the producer and the consumer are streams."""
_NEWER_WORDS = ("aie.objectfifo.acquire", "#aie.transport", "#aie.end_port", "#aie.link_mode")
_SHARED_CHANNEL = "has fifos share a channel"
_NOT_MODELLED = {
    "release_strategy": _SHARED_CHANNEL,
    "out_of_order": _SHARED_CHANNEL,
    "cascade": "sends objects over a cascade",
    **dict.fromkeys(("stream", "ends", "port"), "is a passing spelling of a stream end"),
}


class FifoReader:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self._types: dict[str, MemRef] = {}
        self._is_newer = _is_newer(device)
        self._allocations = self._by_fifo("aie.objectfifo.allocate")
        self._registrations = self._by_fifo("aie.objectfifo.register_external_buffers")

    def _by_fifo(self, name: str) -> dict[str, list[Op]]:
        found: dict[str, list[Op]] = {}
        for op in map(self._device.in_full, self._device.declared(name)):
            found.setdefault(self._fifo_name(op, op.get("objFifo_name", str)), []).append(op)
        return found

    def _fifo_name(self, user: Op, name: str) -> str:
        self._device.symbol(user, name, ("aie.objectfifo",), "objectfifo")
        return str(name)

    def fifo(self, op: Op) -> FifoDecl:
        transport = endpoints.checked_transport(op)
        for key, meaning in _NOT_MODELLED.items():
            if key in op.fields or transport.fields.get(key, False) is not False:
                message = f"'{key}' {meaning}, which the model does not lower"
                help = "pass input_with_addresses.mlir, which aiecc writes"
                raise op.error(Code.NOT_MODELLED, message, help)
        producer, *consumers = ends = self._ends(op)
        kind = self._type(op, "elemType")
        header = endpoints.packet_holder(op)
        is_packet_switched = header.fields.get("packet", False) is not False
        has_id = is_packet_switched and not endpoints.leaves_packet_id_open(header)
        has_consumer_type = "consumerElemType" in op.fields
        return FifoDecl(
            str(op.fields["sym_name"]),
            op.loc,
            kind,
            producer,
            tuple(consumers),
            has_depth_list=type(op.fields["elemNumber"]) is list,
            consumer_type=self._type(op, "consumerElemType") if has_consumer_type else None,
            transport=_transport(op, transport),
            pool_owner=self._pool_owner(op, ends),
            pads=_pairs(op, op.fields.get("padDimensions", []), "const_pad_before const_pad_after"),
            pad_value=op.integer("padValue", -(1 << 31), (1 << 32) - 1, 0) % (1 << 32),
            repeat=op.optional("repeat_count"),
            iterations=op.optional("iter_count"),
            is_synchronized=not op.get("disable_synchronization", bool, False),
            initial=self._initial(op, kind),
            is_packet_switched=is_packet_switched,
            packet=read_packet(header, "packet") if has_id else None,
            is_plio=op.get("plio", bool, False),
            follows_older_rules=not self._is_newer,
        )

    def _ends(self, op: Op) -> list[FifoEnd]:
        owners = endpoints.fifo_tiles(self._device, op)
        count = len(owners)
        if count == 1:
            raise op.error(Code.BAD_ATTRIBUTE, "a fifo needs a consumer")
        is_list = type(op.need("elemNumber")) is list
        depths = op.integers("elemNumber") if is_list else [op.get("elemNumber", int)] * count
        if len(depths) != count:
            message = f"the list has {len(depths)} depths, but the fifo has {count} ends"
            raise op.error(Code.BAD_ATTRIBUTE, message, "give one for each, the producer's first")
        arriving = op.get("dimensionsFromStreamPerConsumer", list, []) or [[]] * (count - 1)
        if len(arriving) != count - 1:
            raise op.error(Code.BAD_ATTRIBUTE, "each consumer needs its own list of dimensions")
        orders, ends = [op.fields.get("dimensionsToStream", []), *arriving], []
        for position, (owner, depth, order) in enumerate(zip(owners, depths, orders, strict=True)):
            dimensions = tuple(Dimension(*pair) for pair in _pairs(op, order, "size stride"))
            bundle, number = endpoints.port_of(op, position, count)
            if bundle == "Core":
                ends.append(FifoEnd(owner, depth, dimensions, stream_port=number or 0))
            else:
                ends.append(FifoEnd(owner, depth, dimensions, number, _stream_port(op, position)))
        for registration in self._registrations.get(op.fields["sym_name"], ()):
            self._register(registration, ends)
        return ends

    def _register(self, op: Op, ends: list[FifoEnd]) -> None:
        device, name = self._device, op.fields["objFifo_name"]
        owner = device.owner(op, op.need("tile"))
        position = next((k for k, end in enumerate(ends) if end.owner is owner), None)
        if position is None or not owner.kind.is_shim or ends[position].external_buffers:
            message = f"{owner.name} is not a shim's end of @{name} that still lacks its buffers"
            raise op.error(Code.BAD_TILE, message)
        kinds, what = ("aie.external_buffer",), "an aie.external_buffer"
        declared = (device.declaration(op, ref, kinds, what) for ref in op.get("buffers", list))
        buffers = tuple(device.part(buffer, BufferDecl) for buffer in declared)
        ends[position] = ends[position]._replace(external_buffers=buffers)

    def _pool_owner(self, op: Op, ends: list[FifoEnd]) -> TileDecl | None:
        match self._allocations.get(op.fields["sym_name"], []):
            case [allocation]:
                return self._device.owner(allocation, allocation.need("tile"))
            case [first, second, *_]:
                message = f"@{op.fields['sym_name']} is allocated twice"
                raise second.error(Code.REDEFINED_NAME, message, declared=first.loc)
        if "via_shared_mem" in op.fields:
            return ends[op.integer("via_shared_mem", 0, 1)].owner
        return None

    def _type(self, op: Op, key: str) -> MemRef:
        """The scanner keeps a dialect's type as text."""
        text = str(op.need(key))
        if text not in self._types:
            kind: object = None
            if text.startswith(_TYPE_PREFIX):
                try:
                    inner = Scanner(Source("", text.removeprefix(_TYPE_PREFIX)))
                    inner.aliases = self._device.scanner.aliases
                    kind = attributes.type_(inner)
                except CodegenError:
                    kind = None
            if not isinstance(kind, MemRef):
                raise op.error(Code.TYPE_MISMATCH, "a fifo's type is !aie.objectfifo<memref<...>>")
            self._types[text] = kind
        return self._types[text]

    def _initial(self, op: Op, kind: MemRef) -> tuple[Callable[[], bytes], ...]:
        values = op.get("initValues", list, [])
        if any(type(value) is not Dense for value in values):
            raise op.error(Code.BAD_BUFFER, "the model reads initial values as dense<...> only")
        return tuple(partial(dense_bytes, self._device.scanner, value, kind) for value in values)

    def link(self, passed_over: Op) -> LinkDecl:
        op = self._device.in_full(passed_over)
        op.allow(_LINK_KEYS)
        mode = op.fields.get("mode", {"space": True})
        if mode not in ({"space": True}, {"time": True}):
            message = "'mode' must be #aie.link_mode<space> or #aie.link_mode<time>"
            raise op.error(Code.BAD_ATTRIBUTE, message)
        inputs, outputs = self._fifo_names(op, "fifoIns"), self._fifo_names(op, "fifoOuts")
        joined, split = (
            tuple(op.integers(key)) if key in op.fields else ()
            for key in ("src_offsets", "dst_offsets")
        )
        if op.fields.keys().isdisjoint(("src_offsets", "dst_offsets", "mode")):
            joined, split = self._in_a_row(op, inputs), self._in_a_row(op, outputs)
        return LinkDecl(op.loc, inputs, outputs, joined, split, is_in_time="time" in mode)

    def _in_a_row(self, link: Op, names: tuple[str, ...]) -> tuple[int, ...]:
        """Older links have no offsets. Each part follows the one before it."""
        fifos = (self._device.symbol(link, name, ("aie.objectfifo",), "") for name in names[:-1])
        sizes = (self._type(fifo, "elemType").elements or 0 for fifo in fifos)
        return tuple(accumulate(sizes, initial=0)) if len(names) > 1 else ()

    def _fifo_names(self, link: Op, key: str) -> tuple[str, ...]:
        names = link.get(key, list)
        if any(type(name) is not Symbol for name in names):
            raise link.error(Code.BAD_ATTRIBUTE, "a link lists fifos, as in [@a, @b]")
        return tuple(self._fifo_name(link, name) for name in names)


def _is_newer(device: DeviceReader) -> bool:
    """Says whether the design has a spelling that mlir-aie of August 2026 could not read."""
    text = device.scanner.text
    if "!aie.objectfifosubview" in text:
        return False
    return any(text.find(word, device.region, device.end) >= 0 for word in _NEWER_WORDS)


def _pairs(op: Op, given: Any, names: str) -> tuple[tuple[int, int], ...]:
    """Reads a list of `<first = N, second = N>`."""
    first, second = names.split()
    parts = (op.part(pair, first, second) for pair in (given if type(given) is list else [None]))
    return tuple((part.get(first, int), part.get(second, int)) for part in parts)


def _stream_port(op: Op, position: int) -> int | None:
    if "aie_stream" not in op.fields:
        return None
    at_producer, at_consumer = _STREAM_ENDS[op.integer("aie_stream", 0, 2)]
    is_stream = at_consumer if position else at_producer
    return op.get("aie_stream_port", int) if is_stream else None


def _transport(op: Op, transport: Op) -> Transport:
    given = {kind for kind in Transport if kind.value in transport.fields}
    if op.get("via_DMA", bool, False):
        given.add(Transport.DMA)
    if len(given) > 1:
        raise op.error(Code.BAD_ATTRIBUTE, "the fifo asks for more than one transport")
    return given.pop() if given else Transport.AUTO
