"""What samples say: efficiency by path, stamp and layer, and the bandwidth of shims."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from codegen.codes import Code
from codegen.diagnostics import Report, refuse
from codegen.files import StrPath, picture_format, write_files
from codegen.profile.counters import RUNNING, STALLED, Counter
from codegen.profile.samples import Recording, Series
from codegen.source import Loc

FORMAT_VERSION = 1
_WRAP = 1 << 32


class Row(NamedTuple):
    """Counts over one layer or all, for one path or several."""

    kind: str
    """`path`, `stamp`, `layer` or `shim`."""
    name: str
    stamp: int | None
    layer: int | None
    """From 0. None for all together."""
    running: int
    stalled: int | None
    """In cycles, as `running` is. None if it is not counted."""
    bytes: int
    bytes_per_tick: float | None
    """Of a path or a shim, over the layers whose time is known."""
    other: dict[str, int]
    """The cycles of any further events."""

    @property
    def efficiency(self) -> float | None:
        """running / (running + stalled). None for a path that was idle."""
        if self.stalled is None or self.running + self.stalled == 0:
            return None
        return self.running / (self.running + self.stalled)


class _Tally:
    def __init__(self) -> None:
        self.cycles: dict[str, int] = {}
        self.ticks = self.timed = 0
        """The second is the running cycles of those layers whose time is known."""


_Key = tuple[str, str, int | None, int | None]


def _name(counter: Counter) -> str:
    here = f"({counter.column}, {counter.row})"
    if counter.module == "shim":
        return f"{here} {'S2MM' if counter.direction == 'o' else 'MM2S'} {counter.channel}"
    side = {1: "left", 2: "right"}.get(counter.channel, f"port {counter.channel}")
    return f"{counter.sender or side} -> {here}"


def _differences(
    series: Series, positions: list[int]
) -> Iterator[tuple[int, int, list[int], int | None]]:
    """For each sample that has these values: the first and the last layer since the one before,
    what the values have gained, and the time."""
    first, before, then = 0, [0] * len(positions), series.start
    for layer, (now, values) in enumerate(series.samples):
        if positions[-1] < len(values):
            after = [values[k] for k in positions]
            ticks = None if now is None or then is None else (now - then) % _WRAP
            yield first, layer, [(b - a) % _WRAP for a, b in zip(before, after, strict=True)], ticks
            first, before, then = layer + 1, after, now


def _tallies(recording: Recording, loc: Loc, report: Report) -> dict[_Key, _Tally]:
    tallies: dict[_Key, _Tally] = {}
    gaps: dict[int, set[int]] = {}
    for series in recording.series:
        stamp, counters = series.stamp, recording.layout.counters[series.stamp]
        paths: dict[tuple[str, str], list[int]] = {}
        for k, counter in enumerate(counters):
            if kind := {"memtile": "path", "shim": "shim"}.get(counter.module):
                paths.setdefault((kind, _name(counter)), []).append(k)
        unfired = {k for k, s in enumerate(series.samples) if len(s.values) < len(counters)}
        gaps.setdefault(stamp, set()).update(unfired)
        for (kind, name), positions in paths.items():
            events = [counters[k].event.replace("running", RUNNING) for k in positions]
            for first, layer, gains, ticks in _differences(series, positions):
                keys: list[_Key] = [(kind, name, stamp, None)]
                keys += [("stamp", "", stamp, None)] * (kind == "path")
                if first == layer:  # Otherwise it is not known how the layers share it.
                    keys.append((kind, name, stamp, layer))
                    keys += [("stamp", "", stamp, layer), ("layer", "", None, layer)] * (
                        kind == "path"
                    )
                for key in keys:
                    tally = tallies.get(key) or tallies.setdefault(key, _Tally())
                    for event, gain in zip(events, gains, strict=True):
                        tally.cycles[event] = tally.cycles.get(event, 0) + gain
                        tally.timed += gain if ticks and event == RUNNING else 0
                    tally.ticks += ticks if ticks and key[0] == kind else 0
    for stamp in recording.layout.counters.keys() - gaps.keys():
        if recording.layout.counters[stamp]:
            report.warn(Code.MISSING_SAMPLES, loc, f"stamp {stamp} has no samples")
    for stamp, layers in gaps.items():
        if layers:
            shown = ", ".join(map(str, sorted(layers)[:10])) + " and more" * (len(layers) > 10)
            message = f"on stamp {stamp}, the probe after layer {shown} did not fire, or not whole"
            help = "totals include what a later sample shows; the layers on both sides are left out"
            report.warn(Code.MISSING_SAMPLES, loc, message, help)
    return tallies


class Profile:
    """What the counters have shown. `str()` gives the tables of `codegen profile report`."""

    def __init__(self, recording: Recording, loc: Loc, report: Report) -> None:
        self._recording = recording
        rows, size = [], recording.layout.word_bytes
        for key, tally in _tallies(recording, loc, report).items():
            running, stalled = tally.cycles.pop(RUNNING, 0), tally.cycles.pop(STALLED, None)
            rate = size * tally.timed / tally.ticks if tally.ticks else None
            rows.append(Row(*key, running, stalled, size * running, rate, tally.cycles))
        if not rows:
            raise refuse(Code.BAD_SAMPLES, loc, "no probe has fired, so there is nothing to report")
        totals = sorted((row for row in rows if row.layer is None), key=_badness)
        ranks = {row[:3]: rank for rank, row in enumerate(totals)}
        kinds = ("path", "stamp", "layer", "shim")
        rows.sort(
            key=lambda r: (kinds.index(r.kind), ranks.get(r[:3], 0), r.layer is not None, r.layer)
        )
        self.rows = rows
        """Each path, stamp and shim: its total, and then its layers. The worst come first."""

    @property
    def paths(self) -> list[Row]:
        """The totals of the memtile paths, worst first. Idle ones come last."""
        return self._totals("path")

    def _totals(self, kind: str) -> list[Row]:
        return [r for r in self.rows if r.kind == kind and (r.layer is None or kind == "layer")]

    def _records(self) -> list[dict[str, Any]]:
        return [row._asdict() | {"efficiency": row.efficiency} for row in self.rows]

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "rows": self._records()}, indent=1) + "\n"

    def to_csv(self) -> str:
        events = list(dict.fromkeys(event for row in self.rows for event in row.other))
        names = [*Row._fields[:6], "efficiency", *Row._fields[6:-1]]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*names, *events])
        for record in self._records():
            writer.writerow([*map(record.get, names), *map(record["other"].get, events)])
        return text.getvalue()

    def save_samples(self, path: StrPath) -> None:
        """As JSON that `codegen profile report` reads, with no other file."""
        write_files({Path(path): self._recording.to_json().encode()})

    def save_heat_map(self, path: StrPath) -> None:
        """As .svg or .png."""
        write_files({Path(path): heat_map_content(self, path)})

    def __str__(self) -> str:
        return "\n".join(self._lines()).rstrip()

    __repr__ = __str__

    def _lines(self) -> Iterator[str]:
        worst: dict[tuple[Any, ...], Row] = {}
        for row in sorted((r for r in self.rows if r.layer is not None), key=_badness):
            worst.setdefault(row[:3], row)

        def cells(row: Row) -> list[str]:
            numbers = (row.running, row.stalled, row.bytes)
            return [_percent(row), *("-" if n is None else f"{n:,}" for n in numbers)]

        def worst_layer(row: Row) -> str:
            found = worst.get(row[:3])
            return f"{found.layer}: {_percent(found)}" if found and found.stalled else "-"

        counts = ["efficiency", "running", "stalled", "bytes"]
        paths = ([r.name, str(r.stamp), *cells(r), worst_layer(r)] for r in self.paths)
        yield from _table(["path", "stamp", *counts, "worst layer"], paths)
        stamps = ([str(r.stamp), *cells(r), worst_layer(r)] for r in self._totals("stamp"))
        yield from _table(["stamp", *counts, "worst layer"], stamps)
        yield from _table(
            ["layer", *counts], ([str(r.layer), *cells(r)] for r in self._totals("layer"))
        )
        shims = self._totals("shim")
        busy = [row for row in shims if row.running or row.stalled]
        events = list(dict.fromkeys(event for row in busy for event in row.other))
        rows = (
            [
                r.name,
                str(r.stamp),
                *cells(r),
                "-" if r.bytes_per_tick is None else f"{r.bytes_per_tick:.3f}",
            ]
            + [f"{r.other.get(event, 0):,}" for event in events]
            for r in busy
        )
        yield from _table(["shim", "stamp", *counts, "bytes/tick", *events], rows)
        if idle := len(shims) - len(busy):
            yield f"{idle} of the {len(shims)} shim channels that are counted were idle"


def heat_map_content(profile: Profile, path: StrPath) -> bytes:
    format = picture_format(path, "a heat map")
    from codegen.profile.heat_map import draw

    kind = "path" if profile.paths else "shim"
    return draw([row for row in profile.rows if row.kind == kind], format)


def _badness(row: Row) -> tuple[Any, ...]:
    share = row.efficiency
    return share is None, share, -(row.stalled or 0), -row.bytes, row.stamp or 0, row.layer or 0


def _percent(row: Row) -> str:
    if row.efficiency is None:
        return "-" if row.running else "idle"
    return f"{min(row.efficiency, 0.999) if row.stalled else 1:.1%}"


def _table(titles: Sequence[str], body: Iterable[Sequence[str]]) -> Iterator[str]:
    rows = [titles, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows if len(rows) > 1 else ():
        cells = (text.rjust(width) for text, width in zip(rest, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells])
    yield from [""] * (len(rows) > 1)
