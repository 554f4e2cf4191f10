"""A timeline as a picture: one row for each channel, core and controller."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from codegen.sim.timeline import Timeline
from codegen.support.plots import drawing, picture_content

# Work is dark and full height, and waits are pale and thin, so the two differ without colour too.
_STYLES = {
    "waiting for a channel": ("#b8b8b8", 0.4),
    "waiting for data": ("#f0c36d", 0.4),
    "waiting for its receiver": ("#e58f7c", 0.4),
    "waiting for a lock": ("#c3a6d8", 0.4),
    "waiting at a barrier": ("#8fcb9b", 0.4),
    "stopped": ("#c0212f", 0.4),
    "starting a task": ("#8ec1e3", 0.7),
    "working": ("#1f5f99", 0.7),
}
_COLUMNS = 4000
"""Spans that are closer than the width divided by this are drawn as one."""


def draw(timeline: Timeline, format: str) -> bytes:
    tracks, cycles = list(timeline.tracks().values()), timeline.cycles
    bars: dict[tuple[str, str], list[list[float]]] = {}
    grain = cycles / _COLUMNS
    for track, activity, start, end, _, _ in timeline.spans():
        row = bars.setdefault((track, activity), [])
        if row and start - row[-1][1] < grain:
            row[-1][1] = max(row[-1][1], end)
        else:
            row.append([start, max(end, start + grain)])

    with drawing():
        figure = Figure(figsize=(11, 1.5 + 0.3 * max(len(tracks), 2)), layout="constrained")
        axes = figure.subplots()
        for activity, (colour, height) in _STYLES.items():
            for y, track in enumerate(tracks):
                widths = [(start, end - start) for start, end in bars.get((track, activity), ())]
                axes.broken_barh(widths, (y - height / 2, height), color=colour, linewidth=0)
        axes.set_yticks(range(len(tracks)), tracks, fontsize=9)
        axes.set(xlim=(0, max(cycles, 1)), ylim=(len(tracks) - 0.4, -0.6))
        axes.set_xlabel("cycles (approximate)")
        axes.set_title(timeline.title, loc="left", fontsize=11)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
        used = {activity for _, activity in bars}
        keys = [Patch(color=c, label=a) for a, (c, _) in reversed(_STYLES.items()) if a in used]
        if keys:
            figure.legend(
                handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=9
            )
        return picture_content(figure, format)
