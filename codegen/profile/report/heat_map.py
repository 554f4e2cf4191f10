"""Efficiency as a picture: a row for each path, worst first, and a column for each layer."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from codegen.profile.report.rows import Row, badness, is_idle, subject
from codegen.profile.report.tables import percent
from codegen.support.plots import drawing, picture_content

_IDLE = "#d4d4d4"
_MOST_LABELLED_LAYERS = 24
_MOST_PATHS = 80
_MOST_COLUMNS = 300
"""A column needs a few pixels. With more layers than this, it shows the worst of several."""


def draw(rows: list[Row], format: str) -> bytes:
    totals = [row for row in rows if row.layer is None][:_MOST_PATHS]
    places = {subject(row): y for y, row in enumerate(totals)}
    layers = 1 + max((row.layer or 0 for row in rows), default=0)
    group = -(-layers // _MOST_COLUMNS)
    shown: dict[tuple[int, int], Row] = {}
    for row in sorted(rows, key=badness):
        if row.layer is not None and subject(row) in places:
            shown.setdefault((places[subject(row)], row.layer // group), row)
    cells = np.full((len(totals), -(-layers // group)), np.nan)
    for place, row in shown.items():
        cells[place] = -1 if is_idle(row) else np.nan if row.efficiency is None else row.efficiency

    with drawing():
        size = min(5 + 0.5 * layers, 13), 1.7 + 0.32 * max(len(totals), 3)
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots()
        # Worse cells are darker, so that the picture can be read without colour too.
        colours = colormaps["YlOrRd_r"].with_extremes(bad="white", under=_IDLE)
        extent = -0.5, group * cells.shape[1] - 0.5, len(totals) - 0.5, -0.5
        image = axes.imshow(
            cells, colours, aspect="auto", interpolation="none", vmin=0, vmax=1, extent=extent
        )
        for (y, x), row in shown.items() if layers <= _MOST_LABELLED_LAYERS else ():
            if row.efficiency is not None:
                ink = "white" if row.efficiency < 0.4 else "black"
                axes.text(x, y, percent(row, 0)[:-1], ha="center", va="center", size=8, c=ink)
        axes.hlines(np.arange(len(totals) - 1) + 0.5, -0.5, layers - 0.5, "white", linewidth=1.5)
        axes.set_yticks(range(len(totals)), [f"{r.name}, stamp {r.stamp}" for r in totals], size=9)
        axes.xaxis.set_major_locator(
            MaxNLocator(_MOST_LABELLED_LAYERS, integer=True, min_n_ticks=1)
        )
        axes.set_xlabel(f"layer (the worst of each {group})" if group > 1 else "layer")
        axes.set_title("Transfer efficiency, worst path first", loc="left", fontsize=11)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, format=PercentFormatter(1), label="running / (running + stalled)")
        keys = [Patch(fc=_IDLE, label="idle")] if (cells < 0).any() else []
        if np.isnan(cells).any():
            keys.append(Patch(fc="white", ec="grey", label="not measured"))
        if keys:
            figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
        return picture_content(figure, format)
