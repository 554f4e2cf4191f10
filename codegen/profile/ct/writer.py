"""Writes the CT script, which XRT's dtrace hands to the columns' microcontrollers."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from codegen.devices import DEVICES, Device
from codegen.diag import Code, Report, error_at, start_of
from codegen.ir.configuration import Flow
from codegen.ir.expr import WORD_MAX
from codegen.profile.ct.assembly import Stamp, read_stamps
from codegen.profile.plan import keys
from codegen.profile.plan.partition import Partition, Plan, plans_of
from codegen.profile.plan.settings import Settings
from codegen.support.files import StrPath
from codegen.support.templates import render
from codegen.version import __version__

# These are the sizes of dtrace's compiled form of a script, in words.
_PAGE_WORDS = 1024
"""`begin` is never split over pages."""
_COLUMN_WORDS = 65535
"""Links have 16 bits."""
_HEADER_WORDS, _TIMESTAMP_WORDS, _PROBE_WORDS = 4, 2, 5
_ACCESS_WORDS, _MASKED_WORDS = 3, 4


class _Probe(NamedTuple):
    stamp: Stamp
    addresses: list[int]
    metadata: list[str]


def checked_target(name: str, widths: list[int], report: Report) -> Device:
    """The device of this name, which must have room for partitions of these widths."""
    place, device = start_of("<target>"), DEVICES.get(name)
    if device is None:
        message = f"{name!r} is not a known device"
        raise error_at(Code.UNSUPPORTED_DEVICE, place, message, "dtrace runs on xcve3858")
    if not device.is_ve2:
        message = f"XRT has dtrace only for xcve3858, so only the model can run this on {name}"
        report.warn(Code.XRT_DIFFERS, place, message, "for hardware, use emit --profile")
    for columns in widths:
        if not 1 <= columns <= device.columns:
            message = f"a partition of {name} has 1 to {device.columns} columns, not {columns}"
            raise error_at(Code.USAGE, place, message)
    return device


def scripts(
    settings: Settings,
    device: Device,
    partitions: Sequence[tuple[int, StrPath]],
    flows: Callable[[], list[Flow]] | None,
    report: Report,
) -> list[str | None]:
    """A partition is its number of columns and its assembly. It gets None if it has no counters."""
    if device.is_ve2:
        _require_no_replacement(settings, flows is not None, report)
    named = (
        Partition(f"partition {k}", device, columns, flows)
        for k, (columns, _) in enumerate(partitions)
    )
    pairs = zip(plans_of(settings, named, report), partitions, strict=True)
    return [plan and _script(plan, columns, asm, report) for plan, (columns, asm) in pairs]


def _require_no_replacement(settings: Settings, has_design: bool, report: Report) -> None:
    """The plugin replaces any script by its own, which is harmless only if the two are the same."""
    if settings.plugin is None:
        return
    is_misread = any(warning.code == Code.XRT_DIFFERS for warning in report.warnings)
    if settings.script or has_design or settings.has_core_set or is_misread:
        message = f"with {keys.PLUGIN} on, XRT's plugin silently replaces this script by its own"
        help = f"turn it off, and load the script with {keys.SCRIPT}=PATH under [Debug]"
        raise error_at(Code.BAD_SETTING, settings.plugin, message, help)
    report.remarks.append(f"with {keys.PLUGIN} on, XRT runs its plugin's copy of this script")


def _require_room(plan: Plan, probes: list[_Probe]) -> None:
    writes = sum(_ACCESS_WORDS if w.mask == WORD_MAX else _MASKED_WORDS for w in plan.writes)
    begin = _HEADER_WORDS + _TIMESTAMP_WORDS + writes
    if begin > _PAGE_WORDS:
        message = (
            f"the {len(plan.writes)} writes of begin need a page of {begin:,} words, "
            f"and dtrace's have {_PAGE_WORDS:,}"
        )
        help = "turn the shims' set off, or list fewer ports"
        raise error_at(Code.TOO_LARGE, start_of("<settings>"), message, help)
    for stamp, addresses, _ in probes:
        rest = begin + _TIMESTAMP_WORDS if stamp.column == 0 else _HEADER_WORDS
        most = (_COLUMN_WORDS - rest) // (_PROBE_WORDS + _ACCESS_WORDS * len(addresses))
        if len(stamp.lines) > most:
            message = (
                f"stamp {stamp.id} has {len(stamp.lines):,} boundaries; with {len(addresses)} "
                f"reads each, the {_COLUMN_WORDS:,} words of a column's script hold {most:,}"
            )
            raise error_at(Code.TOO_LARGE, stamp.loc, message, "use fewer counters or boundaries")


def _script(plan: Plan, columns: int, folder: StrPath, report: Report) -> str:
    stamps, probes = read_stamps(folder, report), []
    if stamps[-1].column >= columns:
        message = f"this runs on column {stamps[-1].column}, and the partition has {columns}"
        raise error_at(Code.BAD_SETTING, stamps[-1].loc, message)
    for stamp, end in zip(stamps, [*(s.column for s in stamps[1:]), columns], strict=True):
        if counters := plan.within(range(stamp.column, end)):
            metadata = [json.dumps(counter.metadata()) for counter in counters]
            probes.append(_Probe(stamp, list(map(plan.address, counters)), metadata))
    if unread := plan.within(range(stamps[0].column)):
        message = f"{len(unread)} counters lie left of this first stamp, and are never read"
        if not probes:
            raise error_at(Code.NOTHING_TO_PROFILE, stamps[0].loc, message)
        if any(counter.module == "memtile" for counter in unread):
            help = "add the stamp that owns them, or list only the ports that are to be counted"
            raise error_at(Code.BAD_SETTING, stamps[0].loc, message, help)
        report.warn(Code.IGNORED_VALUE, stamps[0].loc, message)
    _require_room(plan, probes)
    reads = sum(len(probe.addresses) for probe in probes)
    report.remarks += [*plan.origins, f"{len(plan.writes)} writes; {reads} reads at a boundary"]
    view = {"version": __version__, "columns": columns, "probes": probes, "whole": WORD_MAX}
    return render("script.ct", view | {"plan": plan})
