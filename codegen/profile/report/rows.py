"""From samples to figures: counts by path, stamp, layer and shim channel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from codegen.diag import Code, Loc, Report, error_at
from codegen.profile.plan.counters import RUNNING, STALLED, Counter
from codegen.profile.report.samples import WRAP, Recording, Series

_KINDS = ("path", "stamp", "layer", "shim")


class Row(NamedTuple):
    """Counts over one layer or all, for one path or several."""

    kind: str
    """The kind is `path`, `stamp`, `layer` or `shim`."""
    name: str
    stamp: int | None
    layer: int | None
    """Layers count from 0. The total over all layers has None."""
    running: int
    stalled: int | None
    """This and `running` are cycles. It is None if stalls are not counted."""
    bytes: int
    bytes_per_tick: float | None
    """A path or a shim has this rate over the layers whose time is known."""
    other: dict[str, int]
    """This holds the cycles of any further events."""

    @property
    def efficiency(self) -> float | None:
        """This is running / (running + stalled), or None for a path that was idle."""
        if self.stalled is None or self.running + self.stalled == 0:
            return None
        return self.running / (self.running + self.stalled)


def subject(row: Row) -> tuple[str, str, int | None]:
    """A total and its layers have the same subject."""
    return row.kind, row.name, row.stamp


def is_idle(row: Row) -> bool:
    return not (row.running or row.stalled or any(row.other.values()))


def badness(row: Row) -> tuple[Any, ...]:
    share = row.efficiency
    return share is None, share, -(row.stalled or 0), -row.bytes, row.stamp or 0, row.layer or 0


def rows_of(recording: Recording, loc: Loc, report: Report) -> list[Row]:
    """Each path, stamp and shim has its total, and then its layers. The worst come first."""
    _warn_of_gaps(recording, loc, report)
    size = recording.layout.word_bytes
    rows = [tally.row(key, size) for key, tally in _tallies(recording).items()]
    if not rows:
        message = "no probe has fired, so there is nothing to report"
        help = "under XRT, probes need an ELF that has its .dump section"
        raise error_at(Code.BAD_SAMPLES, loc, message, help)
    totals = sorted((row for row in rows if row.layer is None), key=badness)
    ranks = {subject(row): rank for rank, row in enumerate(totals)}
    rows.sort(key=lambda row: -1 if row.layer is None else row.layer)
    return sorted(rows, key=lambda row: (_KINDS.index(row.kind), ranks.get(subject(row), 0)))


_Key = tuple[str, str, int | None, int | None]
"""A row starts with this kind, name, stamp and layer."""


class _Tally:
    def __init__(self) -> None:
        self._cycles = defaultdict[str, int](int)
        self.samples = 0
        self._ticks = 0
        self._timed = 0
        """This sums the running cycles of the layers whose time is known."""

    def add(self, gains: dict[str, int], ticks: int | None) -> None:
        self.samples += 1
        for event, gain in gains.items():
            self._cycles[event] += gain
        if ticks:
            self._ticks += ticks
            self._timed += gains.get(RUNNING, 0)

    def row(self, key: _Key, word_bytes: int) -> Row:
        other = dict(self._cycles)
        running, stalled = other.pop(RUNNING, 0), other.pop(STALLED, None)
        has_rate = key[0] in ("path", "shim") and self._ticks and (self._timed or not running)
        rate = word_bytes * self._timed / self._ticks if has_rate else None
        return Row(*key, running, stalled, word_bytes * running, rate, other)


def _name(counter: Counter) -> str:
    here = f"({counter.column}, {counter.row})"
    if counter.module == "shim":
        return f"{here} {'S2MM' if counter.direction == 'o' else 'MM2S'} {counter.channel}"
    side = {1: "left", 2: "right"}.get(counter.channel, f"port {counter.channel}")
    return f"{counter.sender or side} -> {here}"


def _ports(counters: list[Counter]) -> dict[tuple[str, str], dict[str, int]]:
    """Finds each event of each port in a sample. The plugin may count a port twice."""
    ports = defaultdict[tuple[str, str], dict[str, int]](dict)
    for k, counter in enumerate(counters):
        if kind := {"memtile": "path", "shim": "shim"}.get(counter.module):
            event = RUNNING if counter.event == "running" else counter.event
            ports[kind, _name(counter)].setdefault(event, k)
    return ports


def _differences(
    series: Series, positions: dict[str, int]
) -> Iterator[tuple[int | None, dict[str, int], int | None]]:
    """Yields the layer, the gains and the time of each sample that has these values.

    After a gap there is no layer, since it is not known how the layers share the gain.
    """
    expected, before, then = 0, dict.fromkeys(positions, 0), series.start
    last = max(positions.values())
    for layer, (now, values) in enumerate(series.samples):
        if last < len(values):
            after = {event: values[k] for event, k in positions.items()}
            gains = {event: (after[event] - before[event]) % WRAP for event in after}
            ticks = None if now is None or then is None else (now - then) % WRAP
            yield layer if layer == expected else None, gains, ticks
            expected, before, then = layer + 1, after, now


def _tallies(recording: Recording) -> dict[_Key, _Tally]:
    tallies = defaultdict[_Key, _Tally](_Tally)
    ports = {stamp: _ports(counters) for stamp, counters in recording.layout.counters.items()}
    for series in (series for series in recording.series if series.samples):
        for (kind, name), positions in ports[series.stamp].items():
            for layer, gains, ticks in _differences(series, positions):
                for span in (None,) if layer is None else (None, layer):
                    tallies[kind, name, series.stamp, span].add(gains, ticks)
                    if kind == "path":
                        tallies["stamp", "", series.stamp, span].add(gains, ticks)
                if kind == "path" and layer is not None:
                    tallies["layer", "", None, layer].add(gains, ticks)
    paths = [(*port, stamp) for stamp, own in ports.items() for port in own if port[0] == "path"]

    def is_whole(layer: int | None) -> bool:
        """All paths must have the layer equally often, or its sum would leave some out."""
        own = (tallies.get((*path, layer)) for path in paths)
        first = next(own)
        return first is not None and all(t and t.samples == first.samples for t in own)

    return {key: tally for key, tally in tallies.items() if key[0] != "layer" or is_whole(key[3])}


def _warn_of_gaps(recording: Recording, loc: Loc, report: Report) -> None:
    gaps, counters = defaultdict[int, set[int]](set), recording.layout.counters
    for stamp, _, samples in (series for series in recording.series if series.samples):
        gaps[stamp].update(k for k, s in enumerate(samples) if len(s.values) < len(counters[stamp]))
    for stamp in (stamp for stamp, own in counters.items() if own):
        if stamp not in gaps:
            report.warn(Code.MISSING_SAMPLES, loc, f"stamp {stamp} has no samples")
        elif layers := sorted(gaps[stamp]):
            shown = ", ".join(map(str, layers[:10])) + (" and more" if len(layers) > 10 else "")
            message = f"on stamp {stamp}, the probe after layer {shown} did not fire, or not whole"
            help = "totals include what a later sample shows; the layers on both sides are left out"
            report.warn(Code.MISSING_SAMPLES, loc, message, help)
