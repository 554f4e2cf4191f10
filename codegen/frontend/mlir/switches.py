"""Finds the flows of a routed design, by following the settings of its stream switches."""

from __future__ import annotations

from collections import defaultdict

from codegen.diag import Code
from codegen.frontend.mlir import ops, syntax
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op, only_region, read_port
from codegen.ir.declarations import FlowDecl, flow_along
from codegen.ir.resources import TileDecl
from codegen.ir.switches import MUX_ROW, Exit, Pin, Rule, Switches, Tracer, encode_switches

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


def read_registers(device: DeviceReader) -> dict[int, int] | None:
    return encode_switches(device.device, _SwitchReader(device).switches)


def read_routes(device: DeviceReader) -> list[FlowDecl]:
    reader = _SwitchReader(device)
    routes = Tracer(device.device).routes(reader.switches)
    return [flow_along(route, lambda *place: reader.owners[place]) for route in routes]


class _SwitchReader:
    def __init__(self, device: DeviceReader) -> None:
        self._device = device
        self.switches: Switches = {}
        self.owners: dict[tuple[int, int], TileDecl] = {}
        for op in device.declared("aie.switchbox", "aie.shim_mux"):
            self._read(device.in_full(op, _SYNTAX))

    def _inside(self, op: Op) -> list[Op]:
        return list(ops.ops_in(self._device.scanner, only_region(op), table=_SYNTAX))

    def _read(self, switch: Op) -> None:
        owner = self._device.owner(switch, switch.need("tile"))
        tile, inside = owner.placed(switch.loc), self._inside(switch)
        place = tile.column, MUX_ROW if switch.name == "aie.shim_mux" else tile.row
        self.owners[tile.column, tile.row] = owner
        amsels = {name: op for op in inside if op.name == "aie.amsel" for name in op.results}
        exits: dict[tuple[int, int], list[Exit]] = defaultdict(list)

        def arbiter_and_select(user: Op, name: object) -> tuple[int, int]:
            if (amsel := amsels.get(str(name))) is None:
                raise user.error(Code.UNDEFINED_NAME, f"%{name} is no aie.amsel of this switch")
            return amsel.get("arbiterID", int), amsel.get("msel", int)

        for op in inside:
            if op.name == "aie.connect":
                rules = self.switches.setdefault(Pin(*place, *read_port(op, "source")), [])
                if not rules:
                    rules.append(Rule([], op.loc))
                rules[0].exits.append(Exit(Pin(*place, *read_port(op, "dest"))))
            elif op.name == "aie.masterset":
                pin = Pin(*place, *read_port(op, "dest"))
                is_last = pin.bundle == "DMA" or (pin.row, pin.bundle) == (0, "South")
                keeps_header = op.fields.get("keep_pkt_header", not is_last) in (True, "true")
                for name in op.get("amsels", list):
                    exits[arbiter_and_select(op, name)].append(Exit(pin, keeps_header))
            elif op.name == "aie.packet_rules":
                rules = self.switches.setdefault(Pin(*place, *read_port(op, "source")), [])
                for rule in (rule for rule in self._inside(op) if rule.name == "aie.rule"):
                    arbiter, select = arbiter_and_select(rule, rule.need("amsel"))
                    match = rule.get("mask", int), rule.get("value", int)
                    rules.append(Rule(exits[arbiter, select], rule.loc, arbiter, *match, select))
