"""Finds out what the array does with the order of a sequence's transfers, for `--optimize`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from copy import copy
from functools import partial

from codegen.diag import CodegenError
from codegen.ir.declarations import CoreDecl, Declarations
from codegen.ir.deferred import need
from codegen.ir.design import Channel, Routes
from codegen.ir.resources import BufferDecl, LockDecl


def find_routes(declarations: Declarations) -> None:
    """It goes by what the file declares, so that a model gets the stream that a host gets."""
    if declarations.lowered_fifos:
        return
    declared = copy(declarations)
    declared.flows, declared.programs = list(declared.flows), list(declared.programs)
    declarations.design.routes = partial(_routes, declared)


def _routes(declarations: Declarations) -> Routes | None:
    packet_channels: set[Channel] = set()
    unknown = [op for op in declarations.opaque if op.name != "aie.objectfifo.link"]
    has_others = bool(unknown or declarations.programs or declarations.unmodelled)
    has_fifos_only = bool(declarations.fifos) and not has_others
    try:
        for flow in [*map(need, declarations.flows), *declarations.routed_flows()]:
            for port in need(flow.ports):
                has_fifos_only &= port.bundle not in ("DMA", "Core")
                if flow.packet_id is not None and port.owner.tile and (channel := port.channel()):
                    packet_channels.add(channel)
        for fifo in (fifo.read() for fifo in declarations.fifos):
            has_fifos_only &= fifo.is_synchronized and not fifo.is_packet_switched
            for end in fifo.ends:
                has_fifos_only &= not end.external_buffers
                if fifo.is_packet_switched and end.owner.tile:
                    packet_channels.update(end.owner.tile.channels())
        if has_fifos_only:
            users = Counter(part for core in declarations.cores for part in _uses(need(core)))
            has_fifos_only = all(count == 1 for count in users.values())
    except CodegenError:
        return None
    return Routes(packet_channels, has_fifos_only and not declarations.is_partial)


def _uses(core: CoreDecl) -> set[BufferDecl | LockDecl]:
    return set(_parts_in(core.body()) if core.body else core.uses())


def _parts_in(node: object) -> Iterator[BufferDecl | LockDecl]:
    if isinstance(node, BufferDecl | LockDecl):
        yield node
    elif isinstance(node, tuple):
        for part in node:
            yield from _parts_in(part)
