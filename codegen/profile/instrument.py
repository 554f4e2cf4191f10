"""Puts a counter plan into our own control programs."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.devices import COLUMN_SHIFT
from codegen.devices import counters as hw
from codegen.diagnostics import Report
from codegen.files import StrPath
from codegen.frontend import Image
from codegen.ir import control as c
from codegen.profile.plan import Partition, Plan, plans_of, require_any
from codegen.profile.samples import PLAN, Layout
from codegen.profile.settings import read_settings


def probes_for(
    programs: Sequence[c.Program], images: Sequence[Image], path: StrPath, report: Report
) -> list[c.Probes | None]:
    """Each device of a file counts as a partition."""
    settings, flows = read_settings(path, report), {image.name: image.flows for image in images}
    keys = [(program.design, _columns(program)) for program in programs]
    widest = dict(sorted(keys, key=lambda key: key[1]))
    designs = list(dict.fromkeys(design for design, _ in keys))
    partitions = ((f"@{d.name}", Partition(d.device, widest[d], flows[d.name])) for d in designs)
    plans = dict(zip(designs, plans_of(settings, partitions, report), strict=True))
    require_any(list(plans.values()), settings)
    report.remarks += dict.fromkeys(
        line for plan in plans.values() if plan for line in plan.origins
    )
    return [(plan := plans[p.design]) and _probes(plan, p) for p in programs]


def _columns(program: c.Program) -> int:
    return program.team.controllers * program.team.columns or program.design.device.columns


def _probes(plan: Plan, program: c.Program) -> c.Probes:
    count = program.team.controllers
    width = _columns(program) // count
    stamps = [range(k * width, (k + 1) * width) for k in range(count)]
    layout = Layout(hw.word_bytes(plan.device), dict(enumerate(map(plan.within, stamps))))
    return c.Probes(
        [[w for w in plan.writes if w.address >> COLUMN_SHIFT in columns] for columns in stamps],
        [list(map(plan.address, counters)) for counters in layout.counters.values()],
        layout.fingerprint,
        layout.as_json(PLAN) | {"origins": plan.origins},
    )
