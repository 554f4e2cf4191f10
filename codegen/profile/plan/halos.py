"""Which memtile inputs to watch: those of the port list, or else all that the design shows."""

from __future__ import annotations

from typing import NamedTuple

from codegen.diag import Code, Report, error_at
from codegen.ir.configuration import Flow
from codegen.profile.plan.settings import Halos

_LEFT, _RIGHT = 1, 2
_LISTED_ROW = 1
_FIFOS = "objectfifos show their flows only in aiecc's input_with_addresses.mlir"


class Halo(NamedTuple):
    column: int
    row: int
    port: int
    channel: int | None = None
    """The halo ends at this S2MM channel. Only a design gives the channel and the sender."""
    sender: tuple[int, int] | None = None


def find_halos(wanted: Halos, columns: int, flows: list[Flow] | None, report: Report) -> list[Halo]:
    shown = _of_design(flows or [], columns, wanted.points is None)
    if wanted.points is None:
        if flows is None:
            message = f"L2-L2 is on, but {wanted.ports_key} is missing"
            help = "list the ports there, since the sources are never mixed; or pass the design"
            if not wanted.loc.source.text:
                message, help = "auto takes the ports from a design", "pass that with --design"
            raise error_at(Code.BAD_SETTING, wanted.loc, message, help)
        if not shown and wanted.loc.source.text:
            message = "the design has no flow from a memtile to a memtile"
            report.warn(Code.IGNORED_VALUE, wanted.loc, message, _FIFOS)
        return sorted(shown.values())
    halos = []
    for column, port, loc in wanted.points:
        if column >= columns:
            message = f"column {column} is outside the partition, which has {columns}"
            help = "columns count from the partition's first"
            raise error_at(Code.BAD_PORT_LIST, loc, message, help)
        place = column, _LISTED_ROW, port
        if flows is not None and place not in shown:
            side, tile = "left" if port == _LEFT else "right", (column, _LISTED_ROW)
            message = f"the design has no flow from a memtile on the {side} to tile {tile}"
            help = f"remove the point, whose counters would watch another port; {_FIFOS}"
            raise error_at(Code.UNKNOWN_PORT, loc, message, help)
        halos.append(shown.get(place, Halo(*place)))
    return halos


def _of_design(
    flows: list[Flow], columns: int, wants_all: bool
) -> dict[tuple[int, int, int], Halo]:
    """A flow gets the port of its side. A second from that side gets the other, if that is free."""
    ends = {
        flow.destination: (flow.source.tile, flow.loc)
        for flow in reversed(flows)
        if flow.source and flow.destination
        if flow.source.tile.kind.is_memtile and flow.destination.tile.kind.is_memtile
        if flow.destination.tile.column < columns
    }
    found: dict[tuple[int, int, int], Halo] = {}
    for takes_any in (False, True) if wants_all else (False,):
        for channel, (sender, _) in sorted(ends.items(), key=lambda item: item[0].control):
            tile = channel.tile
            sides = {_LEFT: sender.column < tile.column, _RIGHT: sender.column > tile.column}
            places = ((tile.column, tile.row, p) for p, fits in sides.items() if fits or takes_any)
            if place := next((place for place in places if place not in found), None):
                found[place] = Halo(*place, channel.index, (sender.column, sender.row))
                del ends[channel]
    for channel, (_, loc) in ends.items() if wants_all else ():
        message = f"the flow to {channel} cannot be counted: a memtile's counters serve two"
        raise error_at(Code.BAD_SETTING, loc, message, "choose the ports with a list in xrt.ini")
    return found
