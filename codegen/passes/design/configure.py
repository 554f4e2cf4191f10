"""Lowers a design's declarations, once all the design passes have run, to what the model loads."""

from __future__ import annotations

from itertools import product

from codegen.devices.tiles import CONTROL_BUNDLES, Direction
from codegen.diag import Code, CodegenError, Report, error_at
from codegen.ir import sequence as ir
from codegen.ir.configuration import (
    Cascade,
    Configuration,
    FifoDepths,
    FifoPool,
    FifoPort,
    Flow,
    LockSetting,
    Memory,
    Segment,
    StaticBd,
    StaticStart,
)
from codegen.ir.declarations import (
    BdDecl,
    CoreDecl,
    Declarations,
    DmaProgram,
    EncodedTransfer,
    NamedChannel,
    Port,
)
from codegen.ir.deferred import Deferred, defer, need
from codegen.ir.design import Channel, HostBuffer, LocalBuffer, Tile
from codegen.ir.fifos import PoolDecl
from codegen.ir.resources import BufferDecl
from codegen.passes.design.switched_flows import follow_routes, shared_arbiters, switch_words
from codegen.passes.lower.descriptor import static_fields
from codegen.support import limits


def configure(declarations: Declarations, report: Report) -> Configuration:
    """Raises `CodegenError` with the errors of all the programs, flows and cores."""
    return _Lowering(declarations).run(report)


def flows_of(declarations: Declarations) -> list[Flow]:
    """Gives a flow from each source to each destination. It needs no pass for the model."""
    found = []
    for flow in map(need, declarations.flows):
        id, keeps_header, ports = need(flow.packet_id), need(flow.keeps_header), need(flow.ports)
        sources = [port for port in ports if port.direction is Direction.MM2S]
        destinations = [port for port in ports if port.direction is Direction.S2MM]
        for source, destination in product(sources, destinations):
            channels = source.channel(), destination.channel()
            cores = _core_at(source), _core_at(destination)
            if any(channels) or any(cores) or id is None:
                found.append(Flow(*channels, id, keeps_header, flow.loc, *cores, flow.route))
    return found


def _core_at(port: Port) -> Tile | None:
    return port.owner.placed(port.loc) if port.bundle == "Core" else None


def _require_one_stream_port(declarations: Declarations) -> None:
    first: dict[tuple[Tile, Direction], Port] = {}
    for port in (port for flow in declarations.flows for port in need(need(flow).ports)):
        if tile := _core_at(port):
            other = first.setdefault((tile, port.direction), port)
            if other.number != port.number:
                message = f"the core of {tile} has only one stream port each way"
                note = (other.loc, f"its port {other.number} is used here")
                raise error_at(Code.BAD_CHANNEL, port.loc, message, notes=[note])


class _Lowering:
    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._result = Configuration(declarations.design, declarations.loc)
        self._memories: dict[BufferDecl, Memory] = {}
        self._bytes = 0

    def run(self, report: Report) -> Configuration:
        declarations, result = self._declarations, self._result
        result.is_partial = declarations.is_partial
        for name, named in declarations.channels.items():
            if isinstance(named, NamedChannel):  # A fifo need not have an end on a shim.
                result.channels[name] = named.channel
        self._buffers_and_locks()
        if declarations.is_partial:
            return result
        self._fifos()
        for caution in declarations.cautions:
            report.warn(*caution)
        outcomes = [defer(self._program, program) for program in declarations.programs]
        outcomes.append(defer(self._flows))
        outcomes += [defer(self._core, core) for core in declarations.cores]
        result.registers = declarations.registers
        result.is_open = not result.flows and result.registers is None
        if not any(outcomes):
            self._switches()
        if errors := dict.fromkeys(error for error in outcomes if error):
            raise CodegenError(found for error in errors for found in error.diagnostics)
        return result

    def _buffers_and_locks(self) -> None:
        declarations = self._declarations
        for error in declarations.faulty.values():
            need(error)
        for buffer in declarations.buffers:
            tile = buffer.owner and buffer.owner.tile
            if tile and tile.kind.memory_bytes and buffer.address is not None:
                memory = self._memory(buffer)
                memory.tile, memory.address = tile, buffer.address
                memory.is_guessed = buffer.is_guessed
            elif buffer.is_external and not declarations.is_partial:
                self._memory(buffer).is_external = True
        for declared in declarations.locks:
            if declared.id is not None and declared.owner.tile:
                lock, initial = declared.lock(declared.loc, for_model=True), need(declared.initial)
                setting = LockSetting(lock, initial, declared.is_guessed, declared.loc)
                self._result.locks.append(setting)

    def _memory(self, buffer: BufferDecl) -> Memory:
        if buffer not in self._memories:
            size, kind = buffer.model_bytes(), buffer.type
            self._bytes += size
            if self._bytes > limits.DESIGN_BYTES:
                message = f"the design's buffers come to more than {limits.DESIGN_BYTES >> 20} MiB"
                raise error_at(Code.TOO_LARGE, buffer.loc, message)
            memory = Memory(buffer.name, kind.dense_shape or (), kind.element, size, buffer.loc)
            memory.initial = buffer.read_initial()
            self._memories[buffer] = memory
            self._result.memories.append(memory)
        return self._memories[buffer]

    def _fifos(self) -> None:
        declarations, result = self._declarations, self._result
        result.fifo_channels = declarations.fifo_channels
        for fifo in declarations.lowered_fifos:
            depths = tuple(end.depth for end in fifo.ends)
            result.fifos[fifo.name] = FifoDepths(depths, fifo.has_depth_list, fifo.loc)
        result.pools = [self._pool(pool) for pool in declarations.pools]
        for pool in result.pools:
            for end in pool.ends:
                if end.channel is None:
                    port = FifoPort.PRODUCE if end.is_filling else FifoPort.CONSUME
                    result.ports.setdefault(end.tile, {})[end.fifo, port] = pool

    def _pool(self, pool: PoolDecl) -> FifoPool:
        fifo, loc, segments = pool.fifo, pool.fifo.loc, []
        for offset, length, *locks in pool.segments:
            free, full = (lock.lock(loc, for_model=True) if lock else None for lock in locks)
            segments.append(Segment(offset, length, free, full))
        return FifoPool(
            fifo.name,
            pool.position,
            fifo.ends[pool.position].depth,
            pool.owner.placed(loc),
            tuple(map(self._memory, pool.buffers)),
            tuple(segments),
            pool.scale,
            tuple(pool.ends),
            loc,
        )

    def _flows(self) -> None:
        self._result.flows = flows_of(self._declarations)
        _require_one_stream_port(self._declarations)
        for source, destination, loc in map(need, self._declarations.cascades):
            self._result.cascades.append(Cascade(source.placed(loc), destination.placed(loc), loc))
        for flow in map(need, self._declarations.flows):
            if flow.route:
                self._result.routes.append(flow.route)
            may_carry_tokens = (
                flow.route.carries_tokens if flow.route else flow.packet_id is not None
            )
            for port in need(flow.ports) if may_carry_tokens else ():
                if port.direction is Direction.MM2S and port.bundle in CONTROL_BUNDLES:
                    self._result.token_routes.append(port.owner.placed(port.loc))

    def _switches(self) -> None:
        result = self._result
        if not result.is_open and len(result.routes) == len(self._declarations.flows):
            follow_routes(result, result.routes)
            if (words := self._declarations.switch_registers()) is not None:
                result.switches = switch_words(result.design, words)
        else:
            result.arbiters = shared_arbiters(result.design, result.flows)

    def _core(self, given: Deferred[CoreDecl]) -> None:
        core = need(given)
        tile = core.owner.placed(core.loc)
        if not tile.kind.is_core:
            message = f"{tile} is a {tile.kind.name}, which has no core"
            raise error_at(Code.BAD_TILE, core.loc, message)
        ports = self._result.ports.get(tile, {})
        self._result.cores.append(core.read(tile, self._memory, ports))

    def _program(self, program: DmaProgram) -> None:
        tile = program.owner.placed(program.loc)
        need(tile.reserved)
        for chain in need(program.chains()):
            channel, repeat, pad = chain.channel(tile), need(chain.repeat), need(chain.pad_value)
            if pad and not (tile.design.device.has_pad_value and tile.kind.is_memtile):
                raise error_at(Code.BAD_PADDING, chain.loc, f"{channel} has no pad value to set")
            self._result.bds += [self._descriptor(channel, bd) for bd in chain.bds]
            if chain.first:
                assert chain.first.id is not None
                start = StaticStart(channel, chain.first.id, repeat, pad or None, chain.loc)
                self._result.starts.append(start._replace(issues_token=chain.issues_token))

    def _descriptor(self, channel: Channel, declared: BdDecl) -> StaticBd:
        given, loc = need(declared.transfer), declared.loc
        memory = self._memory(given.buffer)
        is_receiving = channel.direction is Direction.S2MM
        assert declared.id is not None
        if isinstance(given, EncodedTransfer):
            return StaticBd(
                channel.tile, declared.id, given.fields, None, loc, memory, is_receiving
            )
        buffer: HostBuffer | LocalBuffer
        if memory.is_external:
            buffer = HostBuffer(memory.name, 0, memory.size_bytes)
        elif memory.tile is None:
            raise error_at(Code.BAD_BUFFER, loc, f"{channel} cannot reach {memory.name}")
        elif memory.address % 4:
            raise error_at(Code.MISALIGNED, loc, f"{memory.name} does not start at a word")
        else:
            buffer = LocalBuffer(memory.name, memory.tile, memory.address, memory.size_bytes)
        locking = ir.Locking(
            given.acquire.lock(loc, for_model=True) if given.acquire else None,
            given.acquire_value,
            given.at_least,
            given.release.lock(loc, for_model=True) if given.release else None,
            given.release_value,
        )
        view, offsets = ir.View(buffer, given.buffer.type.element_bits or 32), ((given.offset, 1),)
        bd = ir.Bd(view, offsets, given.length, given.sizes, given.strides, loc)
        bd = bd._replace(pads=given.pads, locking=locking, packet=given.packet)
        fields = static_fields(channel, bd, declared.next.id if declared.next else None)
        external = memory if memory.is_external else None
        return StaticBd(channel.tile, declared.id, fields, external, loc, memory, is_receiving)
