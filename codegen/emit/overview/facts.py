"""Gathers the facts of a configuration as plain data. docs/inspect.md explains each key."""

from __future__ import annotations

from itertools import product
from typing import Any

from codegen.devices.registers import dimensions
from codegen.devices.tiles import CONTROL_BUNDLES, Direction, TileKind
from codegen.ir.configuration import Configuration, StaticBd, StaticStart
from codegen.ir.declarations import Declarations, FlowDecl, Port
from codegen.ir.deferred import need
from codegen.ir.design import Tile
from codegen.ir.module import Container, Written

Facts = dict[str, Any]

VERSION = 1


def container_facts(container: Container) -> Facts:
    kernels = [{"name": k.name, "id": k.id, "pdi": k.device} for k in container.kernels]
    return {
        "version": VERSION,
        "format": container.format,
        "device": container.npu,
        "device_from": container.npu_from or None,
        "columns": container.columns,
        "start_columns": [*container.start_columns],
        "kernels": kernels,
    }


def design_facts(declarations: Declarations, sequences: list[str]) -> Facts:
    """The passes for the model have run, and have marked their guesses."""
    device = declarations.design.device
    parts = declarations.tiles, declarations.buffers, declarations.locks
    return {
        "version": VERSION,
        "format": "design",
        "device": device.name.partition("_")[0],
        "device_from": "the design",
        "columns": device.columns,
        "sequences": sequences,
        "guessed": bool(declarations.fifos) or any(p.is_guessed for some in parts for p in some),
    }


def written_facts(written: Written) -> Facts:
    return {
        "columns_written": written.columns,
        "program_bytes": [[*place, size] for place, size in written.program_bytes.items()],
        "data_bytes": [[*place, size] for place, size in written.data_bytes.items()],
    }


def array_facts(declarations: Declarations, configuration: Configuration) -> Facts:
    routes = _routes(declarations)
    bds = {(bd.tile, bd.id): bd for bd in configuration.bds}
    starts = sorted(configuration.starts, key=lambda start: start.channel.control)
    locks = ([*_place(s.lock.tile), s.lock.id, s.initial] for s in configuration.locks if s.initial)
    cascades = ([_place(c.source), _place(c.destination)] for c in configuration.cascades)
    return {
        "name": declarations.design.name,
        "routes": [route for route in routes if _joins_channels(route)],
        "other_routes": [route for route in routes if not _joins_channels(route)],
        "channels": [_channel(start, bds) for start in starts],
        "locks": sorted(locks),
        "cores_enabled": sorted(_place(core.tile) for core in configuration.cores),
        "cascades": sorted(cascades),
    }


def _place(tile: Tile) -> list[int]:
    return [tile.column, tile.row]


def _joins_channels(route: Facts) -> bool:
    return route["from"][2] == route["to"][2] == "DMA" and "ending" not in route


def _routes(declarations: Declarations) -> list[Facts]:
    """Packet ids that go the same way make one route."""
    found: dict[str, Facts] = {}
    for flow in map(need, declarations.flows):
        ports, id = need(flow.ports), need(flow.packet_id)
        ends = ([port for port in ports if port.direction is way] for way in reversed(Direction))
        for source, destination in product(*ends):
            route = _route(flow, source, destination)
            route = found.setdefault(repr(route), route)
            if id is not None:
                route["packet_ids"] = sorted({*route["packet_ids"], id})
    return sorted(found.values(), key=lambda route: (route["from"], route["to"]))


def _route(flow: FlowDecl, source: Port, destination: Port) -> Facts:
    facts: Facts = {"from": _end(source), "to": _end(destination), "switches": None}
    if route := flow.route:
        facts["switches"] = len(route.hops)
        facts["hops"] = [
            {
                "tile": [slave.column, slave.row],
                "in": [slave.bundle, slave.number],
                "out": [master.bundle, master.number],
                "arbiter": arbiter,
            }
            for slave, master, arbiter in route.hops
        ]
        if not route.arrives:
            facts |= {"to": [*route.destination], "ending": route.ending.value}
    if flow.packet_id is not None:
        facts |= {"packet_ids": [], "drop_header": not need(flow.keeps_header)}
    return facts


def _end(port: Port) -> list[int | str]:
    bundle = CONTROL_BUNDLES[0] if port.bundle in CONTROL_BUNDLES else port.bundle
    return [*_place(port.owner.placed(port.loc)), bundle, port.number]


def _channel(start: StaticStart, bds: dict[tuple[Tile, int], StaticBd]) -> Facts:
    channel, tile, chain = start.channel, start.channel.tile, dict[int, Facts]()
    id: int | None = start.id
    while id is not None and id not in chain:
        bd = bds.get((tile, id))
        is_valid = bd and bd.fields.get("valid")
        chain[id] = _step(tile.kind, bd) if bd and is_valid else {"bd": id, "valid": False}
        id = chain[id].get("next")
    return {
        "tile": _place(tile),
        "direction": channel.direction.name,
        "channel": channel.index,
        "repeat": start.repeat,
        "token": int(start.issues_token),
        "cyclic": id is not None,
        "chain": [*chain.values()],
    }


def _step(kind: TileKind, bd: StaticBd) -> Facts:
    fields = dict.fromkeys(kind.bd_fields, 0) | bd.fields
    address = 4 * fields["address"]
    if kind.is_shim:
        address = fields["address_high"] << 32 | fields["address"]
    step: Facts = {"bd": bd.id, "address": address, "words": fields["length"]}
    if fields["lock_acquire"]:
        step["acquire"] = _lock_use(kind, fields, "acquire")
    if fields["lock_release_value"]:
        step["release"] = _lock_use(kind, fields, "release")
    step["next"] = fields["next_bd"] if fields["use_next_bd"] else None
    if fields["packet"]:
        step["packet_id"] = fields["packet_id"]
    levels = dimensions(fields)
    if len(levels) > 1 or any(level.stride > 1 or any(level.pads) for level in levels):
        step["sizes"] = [level.size for level in levels]
        step["strides"] = [level.stride for level in levels]
    if any(any(level.pads) for level in levels):
        step["pads"] = [[*level.pads] for level in levels]
    if fields["iteration_wrap"]:
        step["iteration"] = [fields["iteration_wrap"] + 1, fields["iteration_step"] + 1]
    return step


def _lock_use(kind: TileKind, fields: dict[str, int], action: str) -> list[int]:
    value, most = fields[f"lock_{action}_value"], kind.bd_fields[f"lock_{action}_value"].max
    return [fields[f"lock_{action}_id"], value - most - 1 if value > most // 2 else value]
