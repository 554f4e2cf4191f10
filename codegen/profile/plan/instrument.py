"""Puts a counter plan into our own control programs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from codegen.devices import COLUMN_SHIFT
from codegen.devices import counters as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, Report
from codegen.ir import control as c
from codegen.ir.design import Design
from codegen.ir.module import DeviceDecl
from codegen.ir.sequence import Boundary, LoadPdi
from codegen.passes.control.boundaries import start_of_work
from codegen.passes.design.configure import flows_of
from codegen.profile.plan.counters import PLAN, Layout
from codegen.profile.plan.partition import Partition, Plan, plans_of
from codegen.profile.plan.settings import read_settings
from codegen.support.files import StrPath


def probes_for(
    programs: Sequence[c.Program], images: Sequence[DeviceDecl], path: StrPath, report: Report
) -> list[c.Probes | None]:
    """Each device of a file counts as a partition."""
    settings = read_settings(path, report)
    keys = [(program.design, _image(program, images)) for program in programs]
    widths: dict[tuple[Design, DeviceDecl], int] = {}
    for key, program in zip(keys, programs, strict=True):
        widths[key] = max(widths.get(key, 0), _columns(program))
    partitions = (
        Partition(f"@{design.name}", design.device, columns, partial(flows_of, image.declarations))
        for (design, image), columns in widths.items()
    )
    plans = dict(zip(widths, plans_of(settings, partitions, report), strict=True))
    report.remarks += (line for plan in plans.values() if plan for line in plan.origins)
    pairs = zip(map(plans.get, keys), programs, strict=True)
    return [plan and _probes(plan, program, report) for plan, program in pairs]


def _image(program: c.Program, images: Sequence[DeviceDecl]) -> DeviceDecl:
    """Finds the device that is loaded into the array when the counters start."""
    loads = [s.id for s in program.body[: start_of_work(program.body)] if isinstance(s, LoadPdi)]
    if loads and 1 <= loads[-1] <= len(images):
        return images[loads[-1] - 1]
    return next(image for image in images if image.name == program.design.name)


def _warn_of_tail(plan: Plan, program: c.Program, report: Report) -> None:
    marked = [k for k, s in enumerate(program.body) if Boundary in map(type, c.walk((s,)))]
    ways = {(counter.row, counter.direction) for counter in plan.counters}
    for push in c.walk(program.body[marked[-1] + 1 :] if marked else ()):
        if isinstance(push, c.Push):
            row, is_send = push.channel.tile.row, push.channel.direction is Direction.MM2S
            if (row, "i" if is_send == (row == 0) else "o") in ways:
                message = "this transfer comes after the last layer boundary, and is not sampled"
                report.warn(Code.MISSING_SAMPLES, push.loc, message, "mark one more at the end")
                return


def _columns(program: c.Program) -> int:
    return program.group.controllers * program.group.columns or program.design.device.columns


def _probes(plan: Plan, program: c.Program, report: Report) -> c.Probes:
    _warn_of_tail(plan, program, report)
    count = program.group.controllers
    width = _columns(program) // count
    stamps = [range(k * width, (k + 1) * width) for k in range(count)]
    layout = Layout(hw.word_bytes(plan.device), dict(enumerate(map(plan.within, stamps))))
    return c.Probes(
        [[w for w in plan.writes if w.address >> COLUMN_SHIFT in columns] for columns in stamps],
        [list(map(plan.address, counters)) for counters in layout.counters.values()],
        layout.fingerprint,
        layout.as_json(PLAN) | {"origins": plan.origins},
    )
