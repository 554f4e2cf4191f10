"""Says what the routes through a design's switches mean for the model: flows, tokens, arbiters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from codegen.devices.switches import is_switch_register
from codegen.devices.tiles import Direction
from codegen.ir.configuration import Arbiter, Configuration, Flow
from codegen.ir.design import Channel, Design, Tile
from codegen.ir.switches import Hop, Pin, Route

_Sender = tuple[Pin, int | None]
"""This is a source, with the id of its packets."""


def follow_routes(configuration: Configuration, routes: Sequence[Route]) -> None:
    """For a design all of whose flows are routed. Words go nowhere if any branch is broken."""
    design = configuration.design
    broken = {_sender(route) for route in routes if not route.arrives}
    whole = [r for r in routes if _sender(r) not in broken and _is_fed(design, r.source)]
    flows = (_flow(design, route) for route in whole)
    configuration.is_routed = True
    configuration.routes = list(routes)
    configuration.flows = [
        flow
        for flow in flows
        if flow.source or flow.destination or flow.source_core or flow.destination_core
    ]
    configuration.token_routes = [_tile(design, r.source) for r in whole if r.carries_tokens]
    configuration.arbiters = shared_arbiters(design, configuration.flows)


def switch_words(design: Design, registers: Mapping[int, int]) -> dict[int, int]:
    places = ((address, *design.locate(address)) for address in registers)
    return {
        at: registers[at] for at, tile, offset in places if is_switch_register(tile.kind, offset)
    }


def _sender(route: Route) -> _Sender:
    return route.source, route.packet_id


def _is_fed(design: Design, slave: Pin) -> bool:
    """The rest of a broken route starts at a wire, and so does what comes from the fabric."""
    is_fabric = (slave.row, slave.bundle) == (0, "South")
    return slave.across() is None or (is_fabric and not design.device.name.startswith("npu"))


def _tile(design: Design, pin: Pin) -> Tile:
    return design.tile(pin.column, pin.row)


def _flow(design: Design, route: Route) -> Flow:
    def channel(pin: Pin, direction: Direction) -> Channel | None:
        if pin.bundle != "DMA":
            return None
        return _tile(design, pin).checked_channel(direction, pin.number, route.loc)

    def core(pin: Pin) -> Tile | None:
        return _tile(design, pin) if pin.bundle == "Core" else None

    source, destination = route.source, route.destination
    channels = channel(source, Direction.MM2S), channel(destination, Direction.S2MM)
    cores = core(source), core(destination)
    return Flow(*channels, route.packet_id, route.keeps_header, route.loc, *cores, route)


def unmodelled_rivals(routes: Iterable[Route]) -> tuple[Route, Route, Hop] | None:
    """Finds a route of data and one that it could block, where the model would not see that.

    The model's arbiters serve only DMAs, and each packet once. So a route can be its own rival.
    """
    users = defaultdict[tuple[int, int, int], dict[tuple[Pin, Pin], tuple[Route, Hop]]](dict)
    for route in routes:
        passed = set()
        for hop in route.hops if route.arrives else ():
            if hop.arbiter is not None:
                arbiter = hop.slave.column, hop.slave.row, hop.arbiter
                if arbiter in passed:
                    return route, route, hop
                passed.add(arbiter)
                users[arbiter][route.source, route.destination] = route, hop
    for own in users.values():
        data = [route for route, _ in own.values() if route.source.bundle in ("DMA", "Core")]
        others = [user for user in own.values() if user[0].source.bundle != "DMA"]
        for route, (other, hop) in product(data, others):
            if route.source != other.source and route.destination != other.destination:
                return route, other, hop
    return None


def shared_arbiters(design: Design, flows: Iterable[Flow]) -> list[Arbiter]:
    """Leaves out those whose senders take turns anyway, at a receiver or at another arbiter."""
    users = defaultdict[tuple[Tile, int], set[tuple[Channel, int]]](set)
    receivers = defaultdict[tuple[Channel, int], set[Pin]](set)
    for flow in flows:
        if flow.route and flow.source and flow.packet_id is not None:
            receivers[flow.source, flow.packet_id].add(flow.route.destination)
            for slave, _, arbiter in flow.route.hops:
                if arbiter is not None:
                    users[_tile(design, slave), arbiter].add((flow.source, flow.packet_id))
    found = list[Arbiter]()
    for (tile, number), own in sorted(users.items(), key=lambda item: -len(item[1])):
        has_rivals = len({channel for channel, _ in own}) > 1
        is_merge = bool(set.intersection(*(receivers[user] for user in own)))
        if has_rivals and not is_merge and not any(own <= {*other.users} for other in found):
            ordered = sorted(own, key=lambda user: (user[0].control, user[1]))
            found.append(Arbiter(tile, number, tuple(ordered)))
    return found
