"""All that one `aie.device` loads into the array, for the model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError
from codegen.frontend.mlir import design_syntax, endpoints, ops, static_bds
from codegen.frontend.mlir.core import read_core
from codegen.frontend.mlir.device import STATIC_PROGRAMS, DeviceReader
from codegen.frontend.mlir.record import Op, keys, only_region
from codegen.frontend.mlir.resources import Resources, has_place
from codegen.ir.configuration import Configuration, Flow
from codegen.ir.design import Channel, Tile

_BUNDLES = (
    *("Core", "DMA", "FIFO", "South", "West", "North", "East", "PLIO", "NOC", "Trace"),
    *("TileControl", "Ctrl"),
)
_TOKEN_BUNDLES = ("TileControl", "Ctrl")


def read_configuration(device: DeviceReader) -> Configuration:
    """Raises `CodegenError` with every error found."""
    return _Reader(device).read()


def read_flows(device: DeviceReader) -> list[Flow]:
    return _Reader(device).flows()


def read_trace_channels(device: DeviceReader) -> set[int]:
    return _Reader(device).trace_channels()


class _Reader:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self._result = Configuration(device.design, device.loc)
        self._resources = Resources(device, self._result)
        self._errors: list[CodegenError] = []

    def read(self) -> Configuration:
        device = self._device
        for op in device.declared(*endpoints.KINDS):
            name = op.get("sym_name", str)
            with suppress(CodegenError):  # A fifo need not have an end on a shim.
                self._result.channels[name] = device.endpoint(op, name).channel
        declarations = device.declared("aie.buffer", "aie.lock", "aie.external_buffer")
        if device.declared("aie.objectfifo", "aie.route"):  # aiecc has yet to write much of it.
            self._result.is_partial = True
            self._resources.declare(
                op
                for op in declarations
                if "tile" in op.fields and has_place(op) and device.placed(op, op.fields["tile"])
            )
        else:
            self._read_lowered(declarations)
        if self._errors:
            raise CodegenError(d for error in self._errors for d in error.diagnostics)
        return self._result

    def flows(self) -> list[Flow]:
        for op in self._in_full("aie.flow", "aie.packet_flow"):
            (self._circuit if op.name == "aie.flow" else self._packets)(op)
        return self._result.flows

    def trace_channels(self) -> set[int]:
        """The control registers of the channels that only trace units feed."""
        bundles: dict[int, set[str]] = {}
        for op in self._in_full("aie.flow", "aie.packet_flow"):
            with suppress(CodegenError):  # A sequence cannot name a channel that is not placed.
                sources, destinations = self._ends(op)
                feeding = {self._bundle(*source) for source in sources}
                for port, prefix in destinations:
                    if channel := self._port(port, prefix, Direction.S2MM)[2]:
                        bundles.setdefault(channel.control, set()).update(feeding)
        return {control for control, names in bundles.items() if names == {"Trace"}}

    def _ends(self, flow: Op) -> tuple[list[tuple[Op, str]], list[tuple[Op, str]]]:
        """Its sources and its destinations, each as an op and the prefix of its fields there."""
        if flow.name == "aie.flow":
            return [(flow, "source")], [(flow, "dest")]
        scanner = self._device.scanner
        ports = list(ops.ops_in(scanner, only_region(flow), None, design_syntax.READERS))
        return (
            [(port, "") for port in ports if port.name == "aie.packet_source"],
            [(port, "") for port in ports if port.name == "aie.packet_dest"],
        )

    def _read_lowered(self, declarations: list[Op]) -> None:
        device, result, resources = self._device, self._result, self._resources
        tiles = dict.fromkeys(
            device.tile(op, op.need("tile")) for op in device.declared(*STATIC_PROGRAMS)
        )
        programs = [(tile, program) for tile in tiles for program in device.static_programs(tile)]
        for _, program in programs:
            blocks = (block for chain in program.chains for block in chain.blocks)
            scopes = {id(names): names for names in (program.names, *(b.names for b in blocks))}
            nested = (op for names in scopes.values() for op in names.values())
            declarations += [op for op in nested if op.name != "arith.constant"]
        resources.declare(declarations)
        for tile, program in programs:
            with self._independently():
                static_bds.add_program(resources, tile, program, result)
        functions = {op.get("sym_name", str): op for op in self._in_full("func.func")}
        with self._independently():
            self.flows()
        for op in self._in_full("aie.core"):
            with self._independently():
                result.cores.append(read_core(resources, functions, op))
        result.is_open = not result.flows
        for op in device.declared("aie.switchbox")[:1]:
            message = "the model follows aie.flow and aie.packet_flow, and not switch settings"
            help = "pass the design before routing"
            if result.is_open:
                raise op.error(Code.NOT_MODELLED, message, help)
            device.report.warn(Code.NOT_MODELLED, op.loc, message, help)

    @contextmanager
    def _independently(self) -> Iterator[None]:
        try:
            yield
        except CodegenError as error:
            self._errors.append(error)

    def _in_full(self, *names: str) -> Iterator[Op]:
        """Ops that the device's reader has passed over."""
        s = self._device.scanner
        for op in self._device.declared(*names):
            s.pos = op.loc.offset
            yield ops.read_op(s, None, design_syntax.READERS)

    def _bundle(self, op: Op, prefix: str) -> str:
        for part in ("bundle", "channel"):
            if f"{prefix}{part.title()}" in op.fields:  # The older generic form.
                op.fields[f"{prefix}_{part}"] = op.fields[f"{prefix}{part.title()}"]
        return _BUNDLES[op.choice(f"{prefix}_bundle".lstrip("_"), _BUNDLES)]

    def _port(self, op: Op, prefix: str, direction: Direction) -> tuple[Tile, str, Channel | None]:
        """A tile, a bundle, and the channel if it is a DMA's."""
        tile = self._device.tile(op, op.need(prefix or "tile"))
        bundle, index = self._bundle(op, prefix), op.get(f"{prefix}_channel".lstrip("_"), int)
        is_dma = bundle == "DMA"
        return tile, bundle, self._device.channel(op, tile, direction, index) if is_dma else None

    def _circuit(self, op: Op) -> None:
        _, _, source = self._port(op, "source", Direction.MM2S)
        _, _, destination = self._port(op, "dest", Direction.S2MM)
        self._result.flows.append(Flow(source, destination, None, False, op.loc))

    def _packets(self, op: Op) -> None:
        op.refuse_misspellings(keys("keep_pkt_header"))
        id = op.integer("ID", 0, hw.SHIM.bd_fields["packet_id"].max)
        senders, receivers = self._ends(op)
        sources = [self._port(*end, Direction.MM2S) for end in senders]
        destinations = [self._port(*end, Direction.S2MM) for end in receivers]
        keeps_header = op.get("keep_pkt_header", bool, False)
        for tile, bundle, source in sources:
            if bundle in _TOKEN_BUNDLES:
                self._result.token_routes.append(tile)
            for _, _, destination in destinations:
                if source or destination:
                    self._result.flows.append(Flow(source, destination, id, keeps_header, op.loc))
