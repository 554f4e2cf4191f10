"""Loads a configuration into the model, and remembers the user's names for what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from codegen.devices import tiles as hw
from codegen.devices.registers import OtherRegister, decode, pack
from codegen.devices.tiles import Direction
from codegen.diag import Code, Loc, error_at
from codegen.ir.configuration import (
    Cascade,
    Configuration,
    Core,
    CoreStream,
    Flow,
    LockSetting,
    Memory,
    StaticBd,
)
from codegen.ir.deferred import undecidable
from codegen.ir.design import Channel, Tile
from codegen.sim.handle import ModelHandle
from codegen.sim.kernel_thread import KernelThread


class LoadedDesign:
    def __init__(
        self,
        handle: ModelHandle,
        configuration: Configuration,
        cores: Sequence[Core],
        keeps_memory: bool = False,
    ) -> None:
        """`cores` has the programs that stand for those of the configuration."""
        self.handle = handle
        self.configuration = configuration
        self.design = configuration.design
        self.buffers: dict[int, Memory] = {}
        """The keys are the model's numbers."""
        self.externals: dict[int, Memory] = {}
        """The keys are their numbers among the host buffers."""
        self.data: dict[Memory, Any] = {}
        self.cores: dict[int, Core] = {}
        self.locks: dict[tuple[int, int, int], LockSetting] = {}
        self.static_bds: dict[tuple[int, int], Loc] = {}
        """The keys are a tile's address and a descriptor's id."""
        self.flows: dict[int, Flow] = {}
        """This holds the first flow of each channel, by the channel's control register."""
        self.stream_ends: dict[tuple[int, CoreStream, bool], Loc] = {}
        """The keys are a core, what is connected to it, and whether the core is the sender."""
        self.waiting_kernels: dict[int, KernelThread] = {}
        """The kernels of these cores are in a put or a get."""
        self._core_actors: dict[Tile, int] = {}
        self._numbers: dict[Memory, int] = {}
        self._names = {c.control: name for name, c in reversed(configuration.channels.items())}

        handle.clear(configuration.is_open, keeps_memory)
        for memory in configuration.memories:
            self._memory(memory)
        for setting in configuration.locks:
            self._lock(setting)
        self._route_tokens(configuration.token_routes)
        for flow in configuration.flows:
            if not flow.source_core and not flow.destination_core:
                self._flow(flow)
        if configuration.registers is not None:
            self._registers(configuration.registers)
        if configuration.switches is not None:
            for address, word in configuration.switches.items():
                handle.poke(address, word)
            handle.follow_switches()
        for bd in configuration.bds:
            self._descriptor(bd)
        for core in cores:
            self._core(core)
        for memory in {m for core in cores[:1] if core.reduction for m in core.reduction.steering}:
            if not memory.is_external:
                handle.mark_steering(self._numbers[memory])
        for flow in configuration.flows:
            if flow.source_core or flow.destination_core:
                self._flow(flow)
        for cascade in configuration.cascades:
            self._cascade(cascade)
        self._arbiters()

    def rerouted(self, configuration: Configuration, cut: Iterable[Channel]) -> LoadedDesign:
        """Gives the model other routes. The channels in `cut` lose some of those they have."""
        new = copy(self)
        new.configuration, new.flows, new.stream_ends = configuration, {}, {**self.stream_ends}
        for channel in cut:
            self.handle.disconnect(self.actor_of(channel))
        for flow in configuration.flows:
            new._flow(flow)
        new._route_tokens([*self.configuration.token_routes, *configuration.token_routes])
        new._arbiters()
        return new

    def start(self) -> None:
        """Pushes the tasks of the static programs."""
        waiting: dict[Channel, int] = {}
        for start in self.configuration.starts:
            channel, tile = start.channel, start.channel.tile
            waiting[channel] = waiting.get(channel, -1) + 1
            if waiting[channel] > channel.depth:
                message = f"{channel} is started more often than its queue holds"
                raise error_at(Code.QUEUE_OVERFLOW, start.loc, message)
            if start.pad_value:
                register = tile.address + hw.MEM_PAD_VALUE + 4 * channel.index
                self.handle.poke(register, start.pad_value)
            token = start.issues_token or (
                tile.kind.is_shim and channel.direction is Direction.S2MM
            )
            word = pack(
                tile.kind.queue_fields, token=int(token), repeat=start.repeat, start_bd=start.id
            )
            self.handle.poke(channel.queue, word)

    def actor_of(self, channel: Channel) -> int:
        tile = channel.tile
        actor: int = self.handle.channel(tile.column, tile.row, channel.direction, channel.index)
        return actor

    def channel_of(self, actor: Any) -> Channel:
        tile = self.design.tile(actor.column, actor.row)
        return tile.channel(Direction(actor.direction), actor.index)

    def channels(self) -> list[tuple[Channel, Any]]:
        """Lists the channels that have been used or connected, in the order of their addresses."""
        handle = self.handle
        actors = map(handle.actor, range(handle.actor_count()))
        found = [(self.channel_of(a), a) for a in actors if a.kind == handle.lib.NPU_IS_CHANNEL]
        return sorted(found, key=lambda pair: pair[0].control)

    def is_unfed(self, channel: Channel) -> bool:
        """Says whether it has flows, but only from ports that send nothing here, as trace does."""
        flows = [flow for flow in self.configuration.flows if flow.destination is channel]
        return bool(flows) and not any(flow.source or flow.source_core for flow in flows)

    def key_of(self, channel: Channel) -> str:
        """Gives a name by which the user can refer to the channel."""
        tile = channel.tile
        position = f"{tile.column},{tile.row},{channel.direction.name}{channel.index}"
        return self._names.get(channel.control, position)

    def title(self, channel: Channel) -> str:
        name = self._names.get(channel.control)
        names = [name] if name else self.configuration.fifo_channels.get(channel)
        return f"{channel} (@{', @'.join(names)})" if names else str(channel)

    def lock_title(self, column: int, row: int, id: int) -> str:
        setting = self.locks.get((column, row, id))
        return f"lock {setting.lock.name}" if setting else f"lock {id} of tile ({column}, {row})"

    def _memory(self, memory: Memory) -> None:
        handle, tile, size = self.handle, memory.tile, memory.size_bytes
        if tile:
            number = handle.add_buffer(
                tile.column, tile.row, memory.address, size, memory.is_guessed
            )
            data = handle.memory(handle.buffer_data(number), size)
            if memory.initial:
                handle.initialise(number)
        else:
            pointer = handle.ffi.new("uint8_t[]", size)
            data = handle.ffi.buffer(pointer)
            if memory.is_external:
                number = handle.lib.NPU_HOST_ARGUMENTS + len(self.externals)
                if number == handle.lib.NPU_HOST_BUFFERS:
                    message = f"the model holds at most {len(self.externals)} external buffers"
                    raise error_at(Code.TOO_LARGE, memory.loc, message)
                handle.map(number, pointer, size)
            else:
                number = handle.add_private_buffer(pointer, size)
        data[: len(memory.initial)] = memory.initial
        self.data[memory], self._numbers[memory] = data, number
        (self.externals if memory.is_external else self.buffers)[number] = memory

    def _lock(self, setting: LockSetting) -> None:
        lock = setting.lock
        place = lock.tile.column, lock.tile.row, lock.id
        self.locks[place] = setting
        self.handle.poke(lock.address, setting.initial)
        if setting.is_guessed:
            self.handle.guess_lock(*place)

    def _registers(self, registers: dict[int, int]) -> None:
        design = self.design
        for address, word in registers.items():
            if not isinstance(decode(design.device, address), OtherRegister):
                self.handle.poke(address, word)
        self._route_tokens(design.tile(column, 0) for column in range(design.device.columns))

    def _route_tokens(self, tiles: Iterable[Tile]) -> None:
        for tile in dict.fromkeys(tiles):
            self.handle.route_tokens(tile.column, tile.row, self.configuration.token_ids(tile))

    def _arbiters(self) -> None:
        for tile, number, users in self.configuration.arbiters:
            for channel, id in users:
                self.handle.cross_arbiter(self.actor_of(channel), id, tile.column, tile.row, number)

    def _flow(self, flow: Flow) -> None:
        handle, none = self.handle, self.handle.lib.NPU_NONE
        for end in (flow.source, flow.destination):
            if end:
                self.flows.setdefault(end.control, flow)
        stream, loc = CoreStream.STREAM, flow.loc
        sender = self._stream_end(flow.source_core, stream, True, loc)
        receiver = self._stream_end(flow.destination_core, stream, False, loc)
        fields = {
            "from": self.actor_of(flow.source) if flow.source else sender,
            "to": self.actor_of(flow.destination) if flow.destination else receiver,
            "packet_id": none if flow.packet_id is None else flow.packet_id,
            "keep_header": flow.keeps_header,
        }
        if fields["from"] != none and not handle.connect(handle.ffi.new("npu_flow *", fields)):
            source = flow.source or f"the core of {flow.source_core}"
            message = f"{source} is the source of both a circuit and a packet flow"
            if flow.source:
                other = self.flows[flow.source.control].loc
            else:
                other = self.stream_ends[sender, stream, True]
            raise error_at(Code.BAD_CHANNEL, loc, message, notes=[(other, "the other is here")])

    def _stream_end(self, tile: Tile | None, stream: CoreStream, sends: bool, loc: Loc) -> int:
        """Notes that the tile's core is connected, and gives its number, or NPU_NONE."""
        if tile is None or tile not in self._core_actors:
            return int(self.handle.lib.NPU_NONE)
        actor = self._core_actors[tile]
        first = self.stream_ends.setdefault((actor, stream, sends), loc)
        if stream is CoreStream.CASCADE and first is not loc:
            message = f"two cascades {'start' if sends else 'end'} at {tile}"
            raise error_at(Code.BAD_CHANNEL, loc, message, notes=[(first, "the other is here")])
        return actor

    def _cascade(self, cascade: Cascade) -> None:
        source, destination, loc = cascade
        step = destination.column - source.column, destination.row - source.row
        if step not in ((1, 0), (0, -1)) or not (source.kind.is_core and destination.kind.is_core):
            message = f"no cascade leads from {source} to {destination}"
            help = "it leads from a core to the one just south or just east of it"
            raise error_at(Code.BAD_TILE, loc, message, help)
        handle, stream = self.handle, CoreStream.CASCADE
        fields = {
            "from": self._stream_end(source, stream, True, loc),
            "to": self._stream_end(destination, stream, False, loc),
            "from_port": stream,
            "to_port": stream,
            "packet_id": handle.lib.NPU_NONE,
        }
        handle.connect(handle.ffi.new("npu_flow *", fields))

    def _descriptor(self, bd: StaticBd) -> None:
        fields = bd.fields
        if bd.external:
            address = self.handle.lib.npu_model_host_address(self._numbers[bd.external])
            high, low = divmod(address + fields["address"], 1 << 32)
            fields = fields | {"address": low, "address_high": high}
        elif bd.tile.kind.is_shim:
            message = f"the configuration starts a channel of {bd.tile} at a fixed host address"
            help = "the model knows only the buffers that a stream is given"
            raise undecidable(Code.NOT_MODELLED, bd.loc, message, help)
        for k, word in enumerate(bd.tile.bd_words(fields)):
            self.handle.poke(bd.tile.bd_address(bd.id) + 4 * k, word)
        self.static_bds[bd.tile.address, bd.id] = bd.loc

    def _core(self, core: Core) -> None:
        handle, tile = self.handle, core.tile
        code = [
            (getattr(handle.lib, f"NPU_OP_{s.name}"), s.bits, s.to, s.a, s.b, s.c)
            for s in core.code
        ]
        slots = [self._numbers[s] if isinstance(s, Memory) else s for s in core.slots]
        actor = handle.add_core(tile.column, tile.row, code, len(code), slots, len(slots))
        if actor < 0:
            raise error_at(Code.REDEFINED_NAME, core.loc, f"{tile} has two cores")
        self.cores[actor], self._core_actors[tile] = core, actor
        if core.reduction:
            live = [0] * len(code)
            for at, numbers in core.reduction.live.items():
                live[at] = len(live)
                live += len(numbers), *numbers
            handle.reduce_core(actor, live, len(live))
