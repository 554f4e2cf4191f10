"""Finds the flows of a routed design, by following the settings of its stream switches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, Loc
from codegen.frontend.mlir import ops, syntax
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op, only_region, read_port
from codegen.ir.declarations import FlowDecl, Port
from codegen.ir.resources import TileDecl

_SYNTAX: dict[str, syntax.Syntax] = {}
_SOURCE, _DEST = "'source_bundle : #source_channel", "'dest_bundle : #dest_channel"
for _names, _written in {
    "aie.switchbox aie.shim_mux": "( %tile ) region attrs",
    "aie.connect": f"< {_SOURCE} , {_DEST} > attrs",
    "aie.amsel": "< #arbiterID > ( #msel ) attrs",
    "aie.masterset": f"( {_DEST} , *amsels ) attrs",
    "aie.packet_rules": f"( {_SOURCE} ) region attrs",
    "aie.rule": "( #mask , #value , %amsel ) attrs",
}.items():
    syntax.define(_names, _written, table=_SYNTAX)

_NEIGHBOURS = {
    "North": (0, 1, "South"),
    "South": (0, -1, "North"),
    "East": (1, 0, "West"),
    "West": (-1, 0, "East"),
}
"""Words that leave by each bundle go so many columns and rows, and arrive by this bundle."""
_MUX_ROW = -1
"""A shim's multiplexer joins the shim's DMA to its switch, as if it were a switch below it."""


class _Pin(NamedTuple):
    """An input or an output of a switch."""

    column: int
    row: int
    bundle: str
    number: int

    def across(self) -> _Pin | None:
        """Gives the other end of its wire, if that is at another switch."""
        if self.bundle not in _NEIGHBOURS:
            return None
        east, north, bundle = _NEIGHBOURS[self.bundle]
        return _Pin(self.column + east, self.row + north, bundle, self.number)


class _Exit(NamedTuple):
    pin: _Pin
    keeps_header: bool = True


class _Rule(NamedTuple):
    """An input's first rule that matches a packet's id gives the outputs. A circuit has one."""

    mask: int | None
    value: int
    exits: list[_Exit]
    loc: Loc


def read_routes(device: DeviceReader) -> list[FlowDecl]:
    switches = _Switches(device)
    for op in device.declared("aie.switchbox", "aie.shim_mux"):
        switches.read(device.in_full(op, _SYNTAX))
    return list(switches.flows())


class _Switches:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self._rules: dict[_Pin, list[_Rule]] = {}
        self._owners: dict[tuple[int, int], TileDecl] = {}

    def _inside(self, op: Op) -> list[Op]:
        return list(ops.ops_in(self._device.scanner, only_region(op), table=_SYNTAX))

    def read(self, switch: Op) -> None:
        owner = self._device.owner(switch, switch.need("tile"))
        tile, inside = owner.placed(switch.loc), self._inside(switch)
        place = tile.column, _MUX_ROW if switch.name == "aie.shim_mux" else tile.row
        self._owners[place] = owner
        arbiters = {name: op for op in inside if op.name == "aie.amsel" for name in op.results}
        exits: dict[tuple[int, int], list[_Exit]] = {}

        def exits_of(user: Op, name: object) -> list[_Exit]:
            if (arbiter := arbiters.get(str(name))) is None:
                raise user.error(Code.UNDEFINED_NAME, f"%{name} is no aie.amsel of this switch")
            return exits.setdefault((arbiter.get("arbiterID", int), arbiter.get("msel", int)), [])

        for op in inside:
            if op.name == "aie.connect":
                rules = self._rules.setdefault(_Pin(*place, *read_port(op, "source")), [])
                if not rules:
                    rules.append(_Rule(None, 0, [], op.loc))
                rules[0].exits.append(_Exit(_Pin(*place, *read_port(op, "dest"))))
            elif op.name == "aie.masterset":
                pin = _Pin(*place, *read_port(op, "dest"))
                is_last = pin.bundle == "DMA" or (pin.row, pin.bundle) == (0, "South")
                keeps_header = op.fields.get("keep_pkt_header", not is_last) in (True, "true")
                for name in op.get("amsels", list):
                    exits_of(op, name).append(_Exit(pin, keeps_header))
            elif op.name == "aie.packet_rules":
                rules = self._rules.setdefault(_Pin(*place, *read_port(op, "source")), [])
                for rule in (rule for rule in self._inside(op) if rule.name == "aie.rule"):
                    match = rule.get("mask", int), rule.get("value", int)
                    rules.append(_Rule(*match, exits_of(rule, rule.need("amsel")), rule.loc))

    def flows(self) -> Iterator[FlowDecl]:
        rules = (rule for rules in self._rules.values() for rule in rules)
        fed = {exit.pin.across() for rule in rules for exit in rule.exits}
        for start in (pin for pin, rules in self._rules.items() if rules and pin not in fed):
            for id in (None, *range(hw.SHIM.bd_fields["packet_id"].max + 1)):
                ends, has_met_rules = self._follow(start, id)
                if id is None and has_met_rules:
                    continue
                loc = self._rules[start][0].loc
                source = self._port(start, Direction.MM2S, loc)
                for pin, keeps_header in ends:
                    ports = [source, self._port(pin, Direction.S2MM, loc)]
                    yield FlowDecl(ports, loc, id, keeps_header and id is not None)
                if id is None:
                    break

    def _follow(self, start: _Pin, id: int | None) -> tuple[list[_Exit], bool]:
        """Gives the outputs at which words leave the switches, and whether their id counts."""
        ends, has_met_rules, pending, seen = [], False, [(start, True)], {start}
        for pin, has_header in pending:
            rules = self._rules[pin]
            has_met_rules |= any(rule.mask is not None for rule in rules)
            matching = (r for r in rules if not ((id or 0) ^ r.value) & (r.mask or 0))
            for exit, keeps_header in next((rule.exits for rule in matching), ()):
                after = exit.across()
                if after not in self._rules:
                    ends.append(_Exit(exit, has_header and keeps_header))
                elif after not in seen:
                    seen.add(after)
                    pending.append((after, has_header and keeps_header))
        return ends, has_met_rules

    def _port(self, pin: _Pin, direction: Direction, loc: Loc) -> Port:
        return Port(self._owners[pin.column, pin.row], direction, pin.bundle, pin.number, loc)
