"""Efficiency as a picture: a row for each path, worst first, and a column for each layer."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from codegen.pictures import drawing, picture_content
from codegen.profile.report import Row

_IDLE = "#d4d4d4"
_MOST_LABELLED_LAYERS = 24
_MOST_PATHS = 80


def draw(rows: list[Row], format: str) -> bytes:
    totals = [row for row in rows if row.layer is None][:_MOST_PATHS]
    places = {row[:3]: y for y, row in enumerate(totals)}
    layers = 1 + max((row.layer or 0 for row in rows), default=0)
    shares = np.full((len(totals), layers), np.nan)
    is_sampled = np.zeros(shares.shape, bool)
    for row in rows:
        if row.layer is not None and row[:3] in places:
            is_sampled[places[row[:3]], row.layer] = True
            shares[places[row[:3]], row.layer] = (
                np.nan if row.efficiency is None else row.efficiency
            )
    is_idle = is_sampled & np.isnan(shares)

    with drawing():
        size = min(5 + 0.5 * layers, 13), 1.7 + 0.32 * max(len(totals), 3)
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots()
        # The worse, the darker, so that it reads without colour too.
        colours = colormaps["YlOrRd_r"].with_extremes(bad="white", under=_IDLE)
        cells = np.where(is_idle, -1, shares)
        image = axes.imshow(cells, colours, aspect="auto", interpolation="none", vmin=0, vmax=1)
        if layers <= _MOST_LABELLED_LAYERS:
            for y, x in zip(*np.nonzero(~np.isnan(shares)), strict=True):
                ink = "white" if shares[y, x] < 0.4 else "black"
                axes.text(
                    x, y, f"{int(100 * shares[y, x])}", ha="center", va="center", size=8, c=ink
                )
        axes.hlines(np.arange(len(totals) - 1) + 0.5, -0.5, layers - 0.5, "white", linewidth=1.5)
        axes.set_yticks(range(len(totals)), [f"{r.name}, stamp {r.stamp}" for r in totals], size=9)
        axes.xaxis.set_major_locator(
            MaxNLocator(_MOST_LABELLED_LAYERS, integer=True, min_n_ticks=1)
        )
        axes.set_xlabel("layer")
        axes.set_title("Transfer efficiency, worst path first", loc="left", fontsize=11)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, format=PercentFormatter(1), label="running / (running + stalled)")
        keys = [Patch(fc=_IDLE, label="idle")] * bool(is_idle.any())
        keys += [Patch(fc="white", ec="grey", label="no sample")] * (not is_sampled.all())
        if keys:
            figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
        return picture_content(figure, format)
