"""Finds out whether packets can write the array's registers, unseen by the sequence."""

from __future__ import annotations

from codegen.devices.tiles import CONTROL_BUNDLES, Direction
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import defer, need


def find_control_flows(declarations: Declarations) -> None:
    declarations.design.has_control_flows = defer(_has_control_flows, declarations)


def _has_control_flows(declarations: Declarations) -> bool:
    ports = (port for flow in declarations.flows for port in need(need(flow).ports))
    return any(p.direction is Direction.S2MM and p.bundle in CONTROL_BUNDLES for p in ports)
