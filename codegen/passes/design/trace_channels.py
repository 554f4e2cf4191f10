"""Finds the channels that only trace units feed."""

from __future__ import annotations

from contextlib import suppress

from codegen.devices.tiles import Direction
from codegen.diag import CodegenError
from codegen.ir.declarations import Declarations
from codegen.ir.deferred import defer, need
from codegen.ir.design import Channel


def find_trace_channels(declarations: Declarations) -> None:
    declarations.design.trace_channels = defer(_traced, declarations)


def _traced(declarations: Declarations) -> set[Channel]:
    bundles: dict[Channel, set[str]] = {}
    for flow in map(need, declarations.flows):
        with suppress(CodegenError):  # A sequence cannot name a channel that is not placed.
            ports = need(flow.ports)
            feeding = {port.bundle for port in ports if port.direction is Direction.MM2S}
            for port in ports:
                if port.direction is Direction.S2MM and (channel := port.channel()):
                    bundles.setdefault(channel, set()).update(feeding)
    return {channel for channel, names in bundles.items() if names == {"Trace"}}
