"""Adds the flows that only the settings of the stream switches give, for the model."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from codegen.devices.tiles import Direction
from codegen.ir.declarations import Declarations, FlowDecl
from codegen.ir.deferred import need


def add_routed_flows(declarations: Declarations) -> None:
    """Needs placed tiles. A router may leave the flows that it has routed in the file."""
    if routed := declarations.routed_flows():
        traced = {way for flow in routed for way in _ways(flow)}
        declarations.flows = [f for f in declarations.flows if not traced >= {*_ways(need(f))}]
        known = {way for flow in declarations.flows for way in _ways(need(flow))}
        declarations.flows += [flow for flow in routed if known.isdisjoint(_ways(flow))]


def _ways(flow: FlowDecl) -> Iterator[object]:
    """Yields something that identifies each pair of a source and a destination."""
    ends = (
        [(p.owner.tile, p.bundle, p.number) for p in need(flow.ports) if p.direction is direction]
        for direction in Direction
    )
    return product(*ends, [need(flow.packet_id)])
