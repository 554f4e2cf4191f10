"""The report as a terminal shows it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from codegen.profile.report.rows import Row, badness, is_idle, subject
from codegen.support.tables import table_lines

_COUNTS = ["efficiency", "running", "stalled", "bytes"]


def tables(rows: list[Row]) -> Iterator[str]:
    worst: dict[tuple[Any, ...], Row] = {}
    for row in sorted((r for r in rows if r.layer is not None), key=badness):
        worst.setdefault(subject(row), row)

    def with_worst_layer(row: Row) -> list[str]:
        found = worst.get(subject(row))
        layer = f"{found.layer}: {percent(found)}" if found and found.stalled else "-"
        return [str(row.stamp), *_cells(row), layer]

    paths = ([row.name, *with_worst_layer(row)] for row in totals(rows, "path"))
    yield from _table(["path", "stamp", *_COUNTS, "worst layer"], paths)
    stamps = map(with_worst_layer, totals(rows, "stamp"))
    yield from _table(["stamp", *_COUNTS, "worst layer"], stamps)
    layers = ([str(row.layer), *_cells(row)] for row in rows if row.kind == "layer")
    yield from _table(["layer", *_COUNTS], layers)
    yield from _shims(rows)


def totals(rows: list[Row], kind: str) -> list[Row]:
    return [row for row in rows if row.kind == kind and row.layer is None]


def _shims(rows: list[Row]) -> Iterator[str]:
    shims = totals(rows, "shim")
    busy = [row for row in shims if not is_idle(row)]
    events = list(dict.fromkeys(event for row in busy for event in row.other))
    untimed = {subject(row) for row in rows if row.bytes and row.bytes_per_tick is None}
    partial = {subject(row) for row in busy if row.bytes_per_tick and subject(row) in untimed}

    def line(row: Row) -> list[str]:
        rate = "-" if row.bytes_per_tick is None else f"{row.bytes_per_tick:.3f}"
        mark = "*" if subject(row) in partial else ""
        others = (f"{row.other.get(event, 0):,}" for event in events)
        return [row.name, str(row.stamp), *_cells(row), mark + rate, *others]

    yield from _table(["shim", "stamp", *_COUNTS, "bytes/tick", *events], map(line, busy))
    if partial:
        yield "* over the layers whose time is known"
    if idle := len(shims) - len(busy):
        yield f"idle up to the last boundary: {idle} of {len(shims)} shim channels that are counted"


def _cells(row: Row) -> list[str]:
    numbers = (row.running, row.stalled, row.bytes)
    return [percent(row), *("-" if n is None else f"{n:,}" for n in numbers)]


def percent(row: Row, digits: int = 1) -> str:
    """Only a path that never stalled is shown as 100%."""
    if row.efficiency is None:
        return "idle" if is_idle(row) else "-"
    return f"{min(row.efficiency, 1 - 0.01 / 10**digits) if row.stalled else 1:.{digits}%}"


def _table(titles: Sequence[str], body: Iterable[Sequence[str]]) -> list[str]:
    rows = list(body)
    return [*table_lines([titles, *rows]), ""] if rows else []
