"""A timeline as a picture: one row for each channel, core and controller, and each fifo."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from codegen.sim.timeline import Level, Timeline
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
_FIFO_LABELS = {"waiting for a lock": "waiting for an object or a lock"}
_LEVEL = "objects in a fifo"
_FILLED, _EMPTY = "#3f8f6b", "#eef3f0"
_LEVEL_HEIGHT = 0.8
_COLUMNS = 600
"""Nothing is narrower than the width divided by this, which is more than a pixel."""


def draw(timeline: Timeline, format: str) -> bytes:
    tracks, levels = list(timeline.tracks().values()), timeline.levels()
    first, last = timeline.start, max(timeline.end, timeline.start + 1)
    names = [*tracks, *(level.name for level in levels)]
    bars: dict[tuple[str, str], list[list[float]]] = {}
    grain = (last - first) / _COLUMNS
    for track, activity, start, end, _, _ in timeline.spans():
        row = bars.setdefault((track, activity), [])
        left = min(start, last - grain)
        if row and left <= row[-1][1]:
            row[-1][1] = max(row[-1][1], end)
        else:
            row.append([left, max(end, left + grain)])

    with drawing():
        figure = Figure(figsize=(11, 1.5 + 0.3 * max(len(names), 2)), layout="constrained")
        axes = figure.subplots()
        for activity, (colour, height) in _STYLES.items():
            for y, track in enumerate(tracks):
                widths = [(start, end - start) for start, end in bars.get((track, activity), ())]
                axes.broken_barh(widths, (y - height / 2, height), color=colour, linewidth=0)
        for y, level in enumerate(levels, len(tracks)):
            _draw_level(axes, y, level, grain)
        axes.set_yticks(range(len(names)), names, fontsize=9)
        axes.set(xlim=(first, last), ylim=(max(len(names), 1) - 0.4, -0.6))
        axes.set_xlabel("cycles (approximate)")
        axes.set_title(timeline.title, loc="left", fontsize=11)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
        used = {activity for _, activity in bars}
        labels = _FIFO_LABELS if levels else {}
        styles = [(a, colour) for a, (colour, _) in reversed(_STYLES.items()) if a in used]
        keys = [Patch(color=colour, label=labels.get(a, a)) for a, colour in styles]
        if levels:
            keys.append(Patch(color=_FILLED, label=_LEVEL))
        if keys:
            figure.legend(
                handles=keys,
                loc="outside lower center",
                ncols=min(len(keys), 5),
                frameon=False,
                fontsize=9,
            )
        return picture_content(figure, format)


def _draw_level(axes: Axes, y: int, level: Level, grain: float) -> None:
    """The row's height is the depth. Each column shows the most that it has held."""
    first, last, floor = level.times[0], level.times[-1], y + _LEVEL_HEIGHT / 2
    edges = np.append(np.arange(first, last, grain), last)
    peaks = level.objects[np.searchsorted(level.times, edges, side="right") - 1]
    np.maximum.at(peaks, np.searchsorted(edges, level.times, side="right") - 1, level.objects)
    axes.broken_barh([(first, last - first)], (floor, -_LEVEL_HEIGHT), color=_EMPTY, linewidth=0)
    tops = floor - _LEVEL_HEIGHT * peaks / level.depth
    axes.fill_between(edges, floor, tops, step="post", color=_FILLED, linewidth=0)
