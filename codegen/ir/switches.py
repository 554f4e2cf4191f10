"""The settings of the stream switches, and the routes that they make.

Routed MLIR, a container's configuration and a stream's writes are all traced here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from codegen.devices import Device, split_address, tile_address
from codegen.devices import switches as hw
from codegen.devices.registers import pack, unpack
from codegen.devices.tiles import CONTROL_BUNDLES
from codegen.diag import Code, Loc, error_at
from codegen.ir.deferred import undecidable
from codegen.support import limits

MUX_ROW = -1
"""A shim's multiplexer joins the shim's DMA to its switch, as if it were a switch below it."""

_WIRES = {
    "North": (0, 1, "South"),
    "South": (0, -1, "North"),
    "East": (1, 0, "West"),
    "West": (-1, 0, "East"),
    "FIFO": (0, 0, "FIFO"),
}
"""Words that leave by each bundle go so many columns and rows, and arrive by this bundle."""


class Pin(NamedTuple):
    """A slave or a master port of a switch."""

    column: int
    row: int
    bundle: str
    number: int

    def across(self) -> Pin | None:
        """Gives the other end of its wire, if that is at a switch."""
        if self.bundle not in _WIRES:
            return None
        east, north, bundle = _WIRES[self.bundle]
        return Pin(self.column + east, self.row + north, bundle, self.number)

    def __str__(self) -> str:
        return f"tile ({self.column}, {self.row}) {self.bundle} {self.number}"


class Exit(NamedTuple):
    master: Pin
    keeps_header: bool = True


class Rule(NamedTuple):
    """A slave's first rule that matches a packet's id gives its exits. A circuit has one rule."""

    exits: list[Exit]
    loc: Loc
    arbiter: int | None = None
    """It is None for a circuit."""
    mask: int = 0
    value: int = 0
    select: int = 0


Switches = dict[Pin, list[Rule]]
"""Each slave that is enabled has its rules here."""


class Hop(NamedTuple):
    """A route crosses one switch."""

    slave: Pin
    master: Pin
    arbiter: int | None
    """It serves one slave of its switch at a time, for a whole packet. A circuit has none."""


class Ending(Enum):
    ARRIVES = "arrives"
    DEAD_END = "dead end"
    """No port takes the words further."""
    CYCLE = "cycle"
    """The words come to a port that they have passed already."""


class Route(NamedTuple):
    """The way from a source to one end, for one packet id. A shim's DMA is a pin of row 0."""

    source: Pin
    destination: Pin
    """If the route does not arrive, this is the last port that it reaches."""
    packet_id: int | None
    """It is None for a circuit."""
    keeps_header: bool
    hops: tuple[Hop, ...]
    ending: Ending
    loc: Loc

    @property
    def arrives(self) -> bool:
        return self.ending is Ending.ARRIVES

    @property
    def carries_tokens(self) -> bool:
        """It leads from a tile's control port to the port at which firmware listens."""
        is_control = self.source.bundle in CONTROL_BUNDLES
        return is_control and self.arrives and _is_token_port(self.destination)


def _is_token_port(pin: Pin) -> bool:
    return (pin.row, pin.bundle, pin.number) == (0, "South", 0)


class Tracer:
    """One tracer has one allowance of steps, for all the settings that it is given."""

    def __init__(self, device: Device) -> None:
        self._has_fabric = not device.name.startswith("npu")
        self._steps = 0

    def routes(self, switches: Switches) -> list[Route]:
        """Starts at each slave that no switch feeds.

        Masks admit ids that are never sent. So an id that slots turn away on all its ways has no
        route, unless they turn away every id of its source.
        """
        rules = (rule for rules in switches.values() for rule in rules)
        fed = {exit.master.across() for rule in rules for exit in rule.exits}
        found = []
        for start in (pin for pin, rules in switches.items() if rules and pin not in fed):
            routes, is_circuit = self._follow(switches, start, None)
            if not is_circuit:
                by_id = [self._follow(switches, start, id) for id in hw.PACKET_IDS]
                routes = [route for some, is_admitted in by_id if is_admitted for route in some]
                routes = routes or [r for some, _ in by_id for r in some if _passes_a_slot(r)]
            found += routes
        return found

    def _follow(self, switches: Switches, start: Pin, id: int | None) -> tuple[list[Route], bool]:
        """Also says whether the id suits: None meets no slot, and a number passes the slots."""
        routes, stopped, loc = list[Route](), 0, switches[start][0].loc
        pending, seen = [(start, tuple[Hop, ...](), id is not None)], {start}

        def end(pin: Pin, hops: tuple[Hop, ...], has_header: bool, ending: Ending) -> None:
            routes.append(Route(_on_tile(start), _on_tile(pin), id, has_header, hops, ending, loc))

        for slave, before, had_header in pending:
            rules = (r for r in switches[slave] if _admits(r, id if had_header else None))
            rule = next(rules, None)
            self._spend(len(switches[slave]), loc)
            if rule is None or not rule.exits:
                stopped += rule is None or rule.arbiter is not None
                end(slave, before, had_header, Ending.DEAD_END)
                continue
            for master, keeps_header in rule.exits:
                after, has_header = master.across(), had_header and keeps_header
                hop = Hop(slave, master, rule.arbiter)
                hops = before if slave.row == MUX_ROW else (*before, hop)
                self._spend(len(hops), loc)
                if after is None or not switches.get(after):
                    end(master, hops, has_header, self._ending_at(master))
                elif after in seen:
                    end(after, hops, has_header, Ending.CYCLE)
                else:
                    seen.add(after)
                    pending.append((after, hops, has_header))
        return routes, not stopped if id is None else stopped < len(routes)

    def _ending_at(self, master: Pin) -> Ending:
        leaves_array = self._has_fabric and (master.row, master.bundle) == (0, "South")
        arrives = master.across() is None or _is_token_port(master) or leaves_array
        return Ending.ARRIVES if arrives else Ending.DEAD_END

    def _spend(self, steps: int, loc: Loc) -> None:
        self._steps += steps
        if self._steps > limits.ROUTE_STEPS:
            message = f"the routes cross more than {limits.ROUTE_STEPS:,} switches in all"
            raise error_at(Code.TOO_LARGE, loc, message)


def _admits(rule: Rule, id: int | None) -> bool:
    return rule.arbiter is None or (id is not None and not (id ^ rule.value) & rule.mask)


def _passes_a_slot(route: Route) -> bool:
    return any(hop.arbiter is not None for hop in route.hops)


def _on_tile(pin: Pin) -> Pin:
    if pin.row != MUX_ROW:
        return pin
    return pin._replace(row=0, bundle="South" if pin.bundle == "North" else pin.bundle)


def decode_switches(
    device: Device, registers: Mapping[int, int], loc_of: Callable[[int], Loc]
) -> Switches:
    """`registers` has values by array address. `loc_of` gives the write of one that is not 0."""
    places = {(column, row) for column, row, _ in map(split_address, registers)}
    switches: Switches = {}
    for column, row in sorted(places):
        switches.update(_decode_switch(device, column, row, registers, loc_of))
        if row == 0:
            switches.update(_decode_mux(column, registers, loc_of))
    return switches


def _decode_switch(
    device: Device,
    column: int,
    row: int,
    registers: Mapping[int, int],
    loc_of: Callable[[int], Loc],
) -> Iterator[tuple[Pin, list[Rule]]]:
    kind = device.kind(row)
    layout = hw.switch_of(kind)
    base = tile_address(column, row) + layout.base
    for address in (base + offset for offset in hw.MERGE_REGISTERS):
        if registers.get(address):
            message = f"the switch of tile ({column}, {row}) merges packets in a fixed order"
            help = "deterministic merge is not supported"
            raise undecidable(Code.NOT_MODELLED, loc_of(address), message, help)
    masters = {
        port: unpack(hw.MASTER_FIELDS, word)
        for k, port in enumerate(layout.masters)
        if hw.MASTER_FIELDS["enable"].of(word := registers.get(base + 4 * k, 0))
    }
    for index, port in enumerate(layout.slaves):
        address = base + hw.SLAVES + 4 * index
        slave = unpack(hw.SLAVE_FIELDS, registers.get(address, 0))
        if not slave["enable"]:
            continue
        usable = {
            Pin(column, row, *other): master
            for other, master in masters.items()
            if master["packet"] == slave["packet"] and hw.can_connect(kind, port, other)
        }
        if slave["packet"]:
            first = base + hw.SLOTS + 4 * hw.SLOTS_PER_SLAVE * index
            slots = range(first, first + 4 * hw.SLOTS_PER_SLAVE, 4)
            rules = [
                _packet_rule(unpack(hw.SLOT_FIELDS, registers[at]), usable, loc_of(at))
                for at in slots
                if hw.SLOT_FIELDS["enable"].of(registers.get(at, 0))
            ]
        else:
            exits = [Exit(pin) for pin, master in usable.items() if master["slave"] == index]
            rules = [Rule(exits, loc_of(address))]
        yield Pin(column, row, *port), rules


def _packet_rule(slot: dict[str, int], masters: dict[Pin, dict[str, int]], loc: Loc) -> Rule:
    exits = [
        Exit(pin, not master["drop_header"])
        for pin, master in masters.items()
        if master["arbiter"] == slot["arbiter"] and master["selects"] >> slot["select"] & 1
    ]
    return Rule(exits, loc, slot["arbiter"], slot["mask"], slot["id"], slot["select"])


def _decode_mux(
    column: int, registers: Mapping[int, int], loc_of: Callable[[int], Loc]
) -> Iterator[tuple[Pin, list[Rule]]]:
    for offset, ports in ((hw.SHIM_MUX, hw.MUX_PORTS), (hw.SHIM_DEMUX, hw.DEMUX_PORTS)):
        address = tile_address(column, 0) + offset
        for channel, (port, shift) in enumerate(ports):
            if registers.get(address, 0) >> shift & hw.MUX_MASK == hw.MUX_DMA:
                dma, wire = (
                    Pin(column, MUX_ROW, "DMA", channel),
                    Pin(column, MUX_ROW, "North", port),
                )
                slave, master = (dma, wire) if offset == hw.SHIM_MUX else (wire, dma)
                yield slave, [Rule([Exit(master)], loc_of(address))]


def encode_switches(device: Device, switches: Switches) -> dict[int, int] | None:
    """Gives the registers that hold these settings, or None if an NPU has no such registers."""
    registers: dict[int, int] = defaultdict(int)
    for slave, rules in switches.items():
        try:
            for address, bits in _encode_slave(device, slave, rules):
                registers[address] |= bits
        except ValueError:
            return None
    return dict(registers) if device.name.startswith("npu") else None


def _encode_slave(device: Device, slave: Pin, rules: list[Rule]) -> Iterator[tuple[int, int]]:
    """Raises `ValueError` for a port that does not exist, and for a value that does not fit."""
    masters = [exit.master for rule in rules for exit in rule.exits]
    if slave.row == MUX_ROW:
        is_sending = slave.bundle == "DMA"
        offset, ports = (
            (hw.SHIM_MUX, hw.MUX_PORTS) if is_sending else (hw.SHIM_DEMUX, hw.DEMUX_PORTS)
        )
        for master in masters:
            dma, wire = (slave, master) if is_sending else (master, slave)
            known = [("DMA", channel, "North", port) for channel, (port, _) in enumerate(ports)]
            _, shift = ports[known.index((dma.bundle, dma.number, wire.bundle, wire.number))]
            yield tile_address(slave.column, 0) + offset, hw.MUX_DMA << shift
        return
    kind = device.kind(slave.row)
    layout = hw.switch_of(kind)
    base, index = (
        tile_address(slave.column, slave.row) + layout.base,
        layout.slaves.index(_port(slave)),
    )
    is_packet = any(rule.arbiter is not None for rule in rules)
    can_connect = all(hw.can_connect(kind, _port(slave), _port(master)) for master in masters)
    if len(rules) > hw.SLOTS_PER_SLAVE or not can_connect:
        raise ValueError(slave)
    yield base + hw.SLAVES + 4 * index, pack(hw.SLAVE_FIELDS, enable=1, packet=int(is_packet))
    for slot, rule in enumerate(rules):
        choice = {"slave": index}
        if rule.arbiter is not None:
            values = {
                "id": rule.value,
                "mask": rule.mask,
                "select": rule.select,
                "arbiter": rule.arbiter,
            }
            if any(not 0 <= value <= hw.SLOT_FIELDS[name].max for name, value in values.items()):
                raise ValueError(slave)
            address = base + hw.SLOTS + 4 * (hw.SLOTS_PER_SLAVE * index + slot)
            yield address, pack(hw.SLOT_FIELDS, enable=1, **values)
            choice = {"packet": 1, "arbiter": rule.arbiter, "selects": 1 << rule.select}
        for master, keeps_header in rule.exits:
            word = pack(hw.MASTER_FIELDS, enable=1, drop_header=int(not keeps_header), **choice)
            yield base + 4 * layout.masters.index(_port(master)), word


def _port(pin: Pin) -> hw.SwitchPort:
    return CONTROL_BUNDLES[0] if pin.bundle in CONTROL_BUNDLES else pin.bundle, pin.number
