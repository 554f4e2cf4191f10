"""Builds the design IR of one `aie.device`. It chooses nothing, and passes over bodies."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError
from codegen.frontend.mlir import endpoints, ops
from codegen.frontend.mlir.cascades import read_cascades
from codegen.frontend.mlir.device import DECLARATIONS, STATIC_PROGRAMS, TILES, DeviceReader, name_of
from codegen.frontend.mlir.record import Op, keys, only_region, read_packet, read_port
from codegen.frontend.mlir.scanner import SUFFIX
from codegen.frontend.mlir.static_dma import read_program
from codegen.ir.declarations import CoreDecl, Declarations, FlowDecl, OpaqueOp, Port
from codegen.ir.deferred import defer
from codegen.ir.design import Design, Tile
from codegen.ir.resources import BufferDecl, LockDecl, TileDecl

if TYPE_CHECKING:
    from codegen.frontend.mlir.fifos import FifoReader
    from codegen.ir.configuration import Core, CorePorts, FifoPort, Memory
    from codegen.ir.fifos import FifoDecl, LinkDecl

# These ops name tiles, and take none of their channels or descriptors.
_ADD_NO_DMA_PROGRAM = frozenset((
    "aie.core", "aie.flow", "aie.packet_flow", "aie.cascade_flow", "aie.configure_cascade",
    "aie.switchbox", "aie.shim_mux", "aie.shim_switchbox", "aie.wire", "aie.trace",
    "aie.trace.config", "aie.objectfifo.allocate", "aie.objectfifo.pool",
    "aie.objectfifo.core_endpoint",
))  # fmt: skip
_UNMODELLED = (
    "aie.objectfifo.register_process", "aie.objectfifo.pool", "aie.objectfifo.core_endpoint",
    "aie.objectfifo.dma_endpoint", "aie.route", "aie.route_endpoint",
)  # fmt: skip
_PACKET_PORTS = {"aie.packet_source": Direction.MM2S, "aie.packet_dest": Direction.S2MM}
_VALUE = re.compile(rf"%({SUFFIX})", re.ASCII)


def read_declarations(device: DeviceReader) -> Declarations:
    """Raises only for a fault that every stream depends on."""
    result = device.contents = Declarations(Design(device.name, device.device), device.loc)
    _tiles(device, result)
    for op in device.declared("aie.buffer", "aie.lock", "aie.external_buffer"):
        device.add_part(op)
    result.programs = [read_program(device, op) for op in device.declared(*STATIC_PROGRAMS)]
    endpoints.read_endpoints(device, result)
    if device.declared("aie.objectfifo", "aie.objectfifo.link"):
        _fifos(device, result)
    flows = device.declared("aie.flow", "aie.packet_flow")
    result.flows = [defer(_flow, device, op) for op in flows]
    result.cores = [defer(_core, device, op) for op in device.declared("aie.core")]
    result.cascades = read_cascades(device)
    result.opaque = _opaque(device)
    if device.declared("aie.switchbox"):
        result.routed_flows = partial(_routed_flows, device)
        result.switch_registers = partial(_switch_registers, device)
    result.unmodelled = [_refusal(op) for op in device.declared(*_UNMODELLED)]
    return result


def _fifos(device: DeviceReader, result: Declarations) -> None:
    """Reads only what a stream may need. The rest is imported and read if the model asks."""
    from codegen.ir.fifos import Fifo

    @cache
    def reader() -> FifoReader:
        from codegen.frontend.mlir.fifos import FifoReader

        return FifoReader(device)

    def whole_fifo(op: Op) -> FifoDecl:
        return reader().fifo(op)

    def link(op: Op) -> LinkDecl:
        return reader().link(op)

    for op in device.declared("aie.objectfifo"):
        tiles = defer(endpoints.fifo_tiles, device, op)
        is_plio = defer(op.get, "plio", bool, False)
        ends, read = defer(endpoints.shim_ends, op, tiles), cache(partial(whole_fifo, op))
        result.fifos.append(Fifo(op.get("sym_name", str), op.loc, tiles, ends, read, is_plio))
    result.links = [cache(partial(link, op)) for op in device.declared("aie.objectfifo.link")]


def _refusal(op: Op) -> CodegenError:
    help = "write aie.objectfifo and aie.core, or pass aiecc's input_with_addresses.mlir"
    return op.error(Code.NOT_MODELLED, f"the model does not lower {op.name}", help)


def _tiles(device: DeviceReader, result: Declarations) -> None:
    declared = device.declared(*TILES)
    unused = _unused(device, {name for op in declared for name in op.results})
    for op in declared:
        name, column, row = name_of(op), op.fields.get("col"), op.fields.get("row")
        if op.name == "aie.tile" or (column is not None and row is not None):
            placed = device.tile_at(op, op.get("col", int), op.get("row", int))
            tile = TileDecl(name, op.loc, placed.kind, placed)
            tile.is_used = not unused.issuperset(op.results)
            if tile.is_used:
                op.reject_misspellings(keys("controller_id"))
                packet = read_packet(op, "controller_id")
                tile.controller_id = packet.id if packet else None
        else:
            tile = TileDecl(name, op.loc, _kind(device, op.fields.get("tile_type")), None)
            tile.column = None if column is None else op.get("col", int)
            tile.row = None if row is None else op.get("row", int)
        device.parts[op] = tile
        result.tiles.append(tile)
    for op in device.declared("aie.shim_dma_allocation"):
        if "col" in op.fields:  # The older spelling declares its shim by itself.
            shim = device.tile_at(op, op.get("col", int), 0)
            tile = device.parts[op] = TileDecl("", op.loc, shim.kind, shim)
            result.tiles.append(tile)


def _kind(device: DeviceReader, tile_type: object) -> hw.TileKind:
    """The generic form gives the type by its number."""
    if tile_type in ("CoreTile", 0):
        return hw.CORE
    return device.device.memtile if tile_type in ("MemTile", 1) else device.device.shim


def _unused(device: DeviceReader, names: set[str]) -> set[str]:
    """Keeps the names that the device's text mentions only where it defines them."""
    seen = set()
    for found in _VALUE.finditer(device.scanner.text, device.region, device.end):
        if not names:
            break
        if found[1] in seen:
            names.discard(found[1])
        elif found[1] in names:
            seen.add(found[1])
    return names


def _named_in(device: DeviceReader, op: Op) -> list[object]:
    """Gives what each SSA value in an op's text stands for, which is None for most."""
    names = dict.fromkeys(_VALUE.findall(device.scanner.text, op.loc.offset, device.ends[op]))
    return [device.parts.get(device.values.get(name, op)) for name in names]


def _opaque(device: DeviceReader) -> list[OpaqueOp]:
    found = []
    for op in device.ends:
        is_registration = op.name == "aie.objectfifo.register_external_buffers"
        is_known = op.name in DECLARATIONS or op.name in _ADD_NO_DMA_PROGRAM
        if is_registration or (op.name.startswith("aie") and not is_known):
            tiles = [part for part in _named_in(device, op) if isinstance(part, TileDecl)]
            found.append(OpaqueOp(op.name, op.loc, tiles, takes_channels=not is_registration))
    return found


def _flow(device: DeviceReader, passed_over: Op) -> FlowDecl:
    op = device.in_full(passed_over)
    ports = defer(_ports, device, op)
    if op.name == "aie.flow":
        return FlowDecl(ports, op.loc)
    keeps_header = defer(op.get, "keep_pkt_header", bool, False)
    return FlowDecl(ports, op.loc, defer(_packet_id, op), keeps_header)


def _packet_id(flow: Op) -> int:
    flow.reject_misspellings(keys("keep_pkt_header"))
    return flow.integer("ID", 0, hw.SHIM.bd_fields["packet_id"].max)


def _ports(device: DeviceReader, flow: Op) -> list[Port]:
    if flow.name == "aie.flow":
        ends = {"source": Direction.MM2S, "dest": Direction.S2MM}
        return [_port(device, flow, direction, end) for end, direction in ends.items()]
    inner = ops.ops_in(device.scanner, only_region(flow))
    return [_port(device, op, _PACKET_PORTS[op.name]) for op in inner if op.name in _PACKET_PORTS]


def _port(device: DeviceReader, op: Op, direction: Direction, end: str = "") -> Port:
    return Port(device.owner(op, op.need(end or "tile")), direction, *read_port(op, end), op.loc)


def _routed_flows(device: DeviceReader) -> list[FlowDecl]:
    from codegen.frontend.mlir.switches import read_routes  # Only the model needs it.

    return read_routes(device)


def _switch_registers(device: DeviceReader) -> dict[int, int] | None:
    from codegen.frontend.mlir.switches import read_registers

    return read_registers(device)


def _core(device: DeviceReader, passed_over: Op) -> CoreDecl:
    op = device.in_full(passed_over)
    owner, read = device.owner(op, op.need("tile")), partial(_core_body, device, op)
    if copies := device.parameters.add_copies(op, owner):
        device.declarations.buffers += copies.buffers.values()
        if copies.lock:
            device.declarations.locks.append(copies.lock)
    acquires = cache(partial(_core_acquires, device, op))
    uses = partial(_core_uses, device, passed_over)
    stack = defer(op.integer, "stack_size", 0, hw.CORE.memory_bytes, hw.DEFAULT_STACK_BYTES)
    return CoreDecl(owner, op.loc, read, acquires, uses, stack)


def _core_uses(device: DeviceReader, core: Op) -> list[BufferDecl | LockDecl]:
    return [part for part in _named_in(device, core) if isinstance(part, BufferDecl | LockDecl)]


def _core_body(
    device: DeviceReader,
    op: Op,
    tile: Tile,
    memory_of: Callable[[BufferDecl], Memory],
    ports: CorePorts,
) -> Core:
    from codegen.frontend.mlir.core import read_core  # Only the model needs it.

    return read_core(device, op, tile, memory_of, ports)


def _core_acquires(device: DeviceReader, op: Op) -> dict[tuple[str, FifoPort], int]:
    from codegen.frontend.mlir.core import read_acquires

    return read_acquires(device, op)
