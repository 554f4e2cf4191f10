"""Follows a stream's writes to the switches, and reports routes that are missing or in use."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any

from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError, Diagnostic, error_at
from codegen.ir.configuration import Configuration, Flow
from codegen.ir.design import Channel
from codegen.ir.switches import Ending, Pin, Route, Tracer, decode_switches
from codegen.passes.design.switched_flows import follow_routes
from codegen.sim.config import Delay
from codegen.sim.context import RunContext
from codegen.sim.loader import LoadedDesign

_WITH_WORDS = ("STARTING", "WORKING", "ROOM", "TURN", "STALLED")
"""A sender in one of these states has words for its route."""


def reroute(context: RunContext, tracer: Tracer, address: int, value: int, op: int) -> LoadedDesign:
    """Gives the design as it is after the write. The old one stays, since snapshots hold it."""
    old, new = context.loaded.configuration, copy(context.loaded.configuration)
    new.switches = {**(old.switches or {}), address: value}
    switches = decode_switches(old.design.device, new.switches, lambda _: old.loc)
    follow_routes(new, tracer.routes(switches))

    before, after = _ways(old), _ways(new)
    changed = [
        flow
        for sender, flows in before.items()
        if flows.keys() != after.get(sender, {}).keys()
        for flow in flows.values()
    ]
    write = _Write(context, address, op)
    for flow in changed:
        write.require_unused(flow)
    write.require_tokens_taken(new)
    return context.loaded.rerouted(new, {flow.source for flow in changed if flow.source})


def _ways(configuration: Configuration) -> dict[object, dict[object, Flow]]:
    """Sorts the flows by their source and packet id, and then by the ports that they pass."""
    found: dict[object, dict[object, Flow]] = {}
    for flow in configuration.flows:
        if flow.route and (flow.source or flow.source_core):
            own = found.setdefault((flow.route.source, flow.packet_id), {})
            own[flow.route.hops, flow.keeps_header] = flow
    return found


class _Write:
    def __init__(self, context: RunContext, address: int, op: int) -> None:
        self._context, self._op = context, op
        self._place = context.source_map.place(op)
        self._subject = f"a write to {context.register(address)}{self._place.when}"

    def require_unused(self, flow: Flow) -> None:
        context, source, destination = self._context, flow.source, flow.destination
        if source is None or flow.destination_core:
            message = f"{self._subject} changes a route of a core's own stream"
            help = "the model follows such writes only for the routes of DMAs"
            raise error_at(Code.NOT_MODELLED, self._place.loc, message, help)
        what = f"the route from {context.loaded.title(source)}"
        what += f" to {context.loaded.title(destination)}" if destination else ""
        for channel in filter(None, (source, destination)):
            actor = self._actor(channel)
            is_sending = channel is source and context.state(actor) in _WITH_WORDS
            is_unproven = context.is_check and actor.proven < actor.position
            if is_sending or is_unproven or actor.arriving:
                self._fail(what, "words", channel, actor.pushed_by)

    def require_tokens_taken(self, new: Configuration) -> None:
        old = self._context.loaded.configuration
        for tile in dict.fromkeys(old.token_routes):
            for channel in tile.channels() if old.token_ids(tile) & ~new.token_ids(tile) else ():
                actor = self._actor(channel)
                if actor.has_token_route and actor.tokens + actor.tokens_coming:
                    what = f"the route of the tokens of {self._context.loaded.title(channel)}"
                    self._fail(what, "a token", channel, actor.token_by)

    def _actor(self, channel: Channel) -> Any:
        return self._context.handle.actor(self._context.loaded.actor_of(channel))

    def _fail(self, what: str, load: str, channel: Channel, pushed_by: int) -> None:
        context = self._context
        verb = "may still carry" if context.is_check else "is still to carry"
        message = f"{self._subject} changes {what}, which {verb} {load}"
        help = "first wait for a token that shows that all has arrived"
        notes = context.pushed(pushed_by, "the task is pushed here")
        found = Diagnostic("error", Code.ROUTE_IN_USE, self._place.loc, message, help, notes)
        context.delays[found] = Delay(channel, self._actor(channel).proven)
        if pushed_by >= 0 and next(context.source_map.waits(pushed_by, self._op), None) is None:
            context.certain.add(found)
        raise CodegenError([found])


def missing_routes(context: RunContext) -> Iterator[Diagnostic]:
    """Call this when the array has come to rest. Only a routed design shows what is missing."""
    loaded = context.loaded
    for channel, actor in loaded.channels() if loaded.configuration.is_routed else ():
        state, title = context.state(actor), loaded.title(channel)
        has_flow = channel.control in loaded.flows
        if state == "NO_ROUTE":
            words = f"packet {actor.value}" if has_flow else "words"
            message = f"no route carries the {words} of {title}{context.when(actor.pushed_by)}"
        elif state == "DATA" and actor.pushed_by >= 0 and not has_flow:
            if any(channel in standin.channels for standin in context.standins):
                continue
            message = f"no route leads to {title}{context.when(actor.pushed_by)}"
        else:
            continue
        if route := _broken_route(loaded.configuration, channel, actor.value):
            message += f"; {_break_in(route)}"
        loc = context.loc(loaded.actor_of(channel), context.handle.lib.NPU_NONE)
        help = "is the stream meant for this design? `codegen inspect` shows its routes"
        found = Diagnostic("warning", Code.MISSING_ROUTE, loc, message, help)
        context.delays[found] = Delay(channel, actor.position)
        if channel.tile.kind.is_shim or not has_flow:  # Otherwise a core may give the header.
            context.certain.add(found)
        yield found


def _broken_route(configuration: Configuration, channel: Channel, packet: int) -> Route | None:
    pin = Pin(channel.tile.column, channel.tile.row, "DMA", channel.index)
    if channel.direction is Direction.S2MM:
        return next((r for r in configuration.routes if r.destination == pin), None)
    broken = (r for r in configuration.routes if r.source == pin and not r.arrives)
    return next((r for r in broken if packet < 0 or r.packet_id == packet), None)


def _break_in(route: Route) -> str:
    if route.ending is Ending.CYCLE:
        return f"its route runs in a circle through {route.destination}"
    if not route.arrives:
        return f"its route ends at {route.destination}"
    if route.source.across():
        return f"nothing feeds {route.source}, where its route starts"
    return f"another branch of the route from {route.source} is broken"
