"""The counter plan of one partition: what to write at the start, and to read at each boundary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from codegen.devices import Device, tile_address
from codegen.devices import counters as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, Report, counted, error_at
from codegen.ir.configuration import Flow
from codegen.ir.control import Setting
from codegen.profile.plan.counters import RUNNING, STALLED, Counter
from codegen.profile.plan.halos import Halo, find_halos
from codegen.profile.plan.settings import Settings, ShimSet

_IN, _OUT = Direction.MM2S, Direction.S2MM
_TILE = attrgetter("column", "row")


class Partition(NamedTuple):
    name: str
    device: Device
    columns: int
    flows: Callable[[], list[Flow]] | None = None
    """This reads the flows of the partition's design, if a design is given."""


class Plan(NamedTuple):
    device: Device
    writes: list[Setting]
    counters: list[Counter]
    """Each stamp reads its own counters in this order."""
    origins: list[str]
    """These lines say what is counted, and which setting has asked for it."""

    def address(self, counter: Counter) -> int:
        bank = hw.MEMTILE if counter.row else hw.shim_bank(self.device)
        return tile_address(counter.column, counter.row) + bank.counter(counter.number)

    def within(self, columns: range) -> list[Counter]:
        return [counter for counter in self.counters if counter.column in columns]


def plans_of(
    settings: Settings, partitions: Iterable[Partition], report: Report
) -> list[Plan | None]:
    """Plans the partitions of one process. One that gets no counters has None."""
    plans: list[Plan | None] = []
    first = None
    for partition in partitions:
        name = partition.name
        if first not in (None, name) and settings.one_partition:
            message = f"{name} is not instrumented: config_one_partition is set, and {first} is"
            report.warn(Code.IGNORED_VALUE, settings.loc, message)
            plans.append(None)
            continue
        plan = _plan(settings, partition, report)
        first = first or (name if plan.counters or settings.has_core_set else None)
        plans.append(plan if plan.counters else None)
    if not any(plans):
        message, help = "the settings leave no counter to program", "turn on L2-L2, or a shim set"
        raise error_at(Code.NOTHING_TO_PROFILE, settings.loc, message, help)
    return plans


def _plan(settings: Settings, partition: Partition, report: Report) -> Plan:
    plan = Plan(partition.device, [], [], [])
    if settings.shim:
        _add_shims(plan, settings.shim, partition.columns, report)
    else:
        plan.origins.append("shims: off")
    if settings.halos:
        flows = partition.flows() if partition.flows else None
        halos = find_halos(settings.halos, partition.columns, flows, report)
        _add_halos(plan, halos)
        named = "the design's flows" if settings.halos.points is None else settings.halos.ports_key
        paths = counted(len(halos), "path")
        plan.origins.append(f"L2-L2: on by {settings.halos.source}; {paths} from {named}")
        if flows is None:
            plan.origins.append("ports: not selected without the design, so the overlay must do it")
    else:
        plan.origins.append("L2-L2: off")
    return plan


def _program(base: int, bank: hw.Bank, events: Sequence[int]) -> list[Setting]:
    return [Setting(base + offset, value) for offset, value in bank.counting(events)]


def _add_halos(plan: Plan, halos: list[Halo]) -> None:
    numbers: dict[Halo, int] = {}
    for place, group in groupby(sorted(halos, key=_TILE), _TILE):
        base, own = tile_address(*place), list(group)
        numbers |= {halo: 2 * k for k, halo in enumerate(own)}
        known = [(halo.port, halo.channel) for halo in own if halo.channel is not None]
        if known:
            value, mask = hw.selecting({port: hw.memtile_s2mm_port(k) for port, k in known})
            plan.writes.append(Setting(base + hw.MEMTILE.selection, value, mask))
        events = [hw.MEMTILE.port_event(h.port, stall) for h in own for stall in (False, True)]
        plan.writes.extend(_program(base, hw.MEMTILE, events))
    plan.counters.extend(
        Counter(h.column, h.row, numbers[h] + k, h.port, "memtile", "i", event, h.sender)
        for h in halos
        for k, event in enumerate((RUNNING, STALLED))
    )


def _wanted(chosen: ShimSet, count: int) -> list[tuple[Direction, int, str]]:
    """Gives each of `count` counters a channel and an event. Two counters serve part of a set."""
    way = _OUT if "write" in chosen.name else _IN
    if chosen.name.startswith("detailed"):
        events = ["running", *hw.SHIM_STALLS[way]]
        return [(way, chosen.channel, event) for event in events] if count >= len(events) else []
    if chosen.name.startswith("peak"):
        channels = (0, 1) if count > 2 else (chosen.channel,)
        return [(way, channel, event) for channel in channels for event in (RUNNING, STALLED)]
    ways = (_IN, _OUT) if count > 2 else () if chosen.name == "ddr_bandwidth" else (way,)
    return [(way, channel, RUNNING) for way in ways for channel in (0, 1)]


def _add_shims(plan: Plan, chosen: ShimSet, columns: int, report: Report) -> None:
    device, bank = plan.device, hw.shim_bank(plan.device)
    wanted = _wanted(chosen, bank.size)
    slots = list(dict.fromkeys((way, channel) for way, channel, _ in wanted))
    part = ""
    if bank.size < 4:
        names = " and ".join(f"{way.name} {channel}" for way, channel in slots)
        served = f"only {names}" if names else "none of it"
        part = f"; the {bank.size} counters of {device.name} serve {served}"
        message = f"{chosen.name} needs 4 counters{part}"
        if chosen.loc and not wanted:
            raise error_at(Code.BAD_SETTING, chosen.loc, message, "use another set, or off")
        if chosen.loc:
            report.warn(Code.IGNORED_VALUE, chosen.loc, message)
    plan.origins.append(f"shims: {chosen.name} by {chosen.source}{part}")
    selection, _ = hw.selecting({k: hw.shim_port(device, *port) for k, port in enumerate(slots)})
    events = [
        hw.SHIM_STALLS[way][event] + channel
        if event in hw.SHIM_STALLS[way]
        else bank.port_event(slots.index((way, channel)), event == STALLED)
        for way, channel, event in wanted
    ]
    for column in (k for k in range(columns) if wanted and device.has_dma(k, 0)):
        base = tile_address(column, 0)
        plan.writes.extend(
            [Setting(base + bank.selection, selection), *_program(base, bank, events)]
        )
        plan.counters.extend(
            Counter(column, 0, number, channel, "shim", "i" if way is _IN else "o", event)
            for number, (way, channel, event) in enumerate(wanted)
        )
