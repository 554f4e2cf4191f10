"""Draws the array with its routes. Each wire between two switches has a lane of its own."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle

from codegen.devices import Device
from codegen.diag.diagnostics import printable
from codegen.emit.overview.facts import Facts
from codegen.support.plots import drawing, picture_content

Point = tuple[float, float]

_HALF = 0.42
"""A tile reaches this far from its centre, and centres are 1 apart."""
_LANE = 0.055
_SIDES = {"North": (0, 1), "South": (0, -1), "East": (1, 0), "West": (-1, 0)}
_FILLS = {
    "shim": "#e9e4f3",
    "memtile": "#e2eef7",
    "running core": "#fdf0d5",
    "idle core": "#f6f6f6",
}
_OTHER_PORTS = {"DMA": (-0.3, 0.11), "TileControl": (0.3, 0.3), "Trace": (-0.3, 0.3)}
"""A bundle's first source stands here in its tile, and its first destination as far down."""
_SERVICE, _BROKEN = "#8a8a8a", "#d00000"
_LABELS = {"TileControl": "control", "Core": "core", "Trace": "T", "FIFO": "F"}
_MARKS: dict[str, dict[str, Any]] = {
    "source": {"marker": "o", "markersize": 5},
    "destination": {"marker": "s", "markersize": 5, "markerfacecolor": "white"},
    "dead end or cycle": {"marker": "X", "markersize": 9, "markerfacecolor": _BROKEN},
}


def draw(facts: Facts, title: str, device: Device, format: str) -> bytes:
    """Columns to the right of all that is used are left out."""
    routes = [*facts["routes"], *facts["other_routes"]]
    places = [route[end] for route in routes for end in ("from", "to")] + facts["cores_enabled"]
    places += [hop["tile"] for route in routes for hop in route.get("hops", ())]
    columns = 1 + max((place[0] for place in places), default=0)
    with drawing():
        inches = min(1.6, 40 / columns)
        size = max(inches * columns, 5.5), inches * device.rows + 1
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots()
        _tiles(axes, device, columns, facts["cores_enabled"])
        palette = cycle(colormaps["tab10"](k) for k in (0, 1, 2, 4, 5, 6, 8, 9))
        colours: dict[object, Any] = {}
        for route in routes:
            source = tuple(route["from"])
            if source not in colours:
                colours[source] = next(palette) if source[2] in ("DMA", "Core") else _SERVICE
            _route(axes, route, colours[source])
        for start, end in facts["cascades"]:
            _cascade(axes, start, end)
        axes.set(xlim=(-0.5, columns - 0.5), ylim=(-0.6, device.rows - 0.5), aspect="equal")
        axes.set(xticks=range(columns), yticks=range(device.rows), xlabel="column", ylabel="row")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.suptitle(printable(title), fontsize=11)
        keys = _keys(routes, bool(facts["cascades"]))
        figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
        return picture_content(figure, format)


def _tiles(axes: Axes, device: Device, columns: int, cores: list[list[int]]) -> None:
    for column in range(columns):
        for row in range(device.rows):
            kind = device.kind(row).name
            if device.kind(row).is_core:
                kind = "running core" if [column, row] in cores else "idle core"
            corner, side = (column - _HALF, row - _HALF), 2 * _HALF
            axes.add_patch(Rectangle(corner, side, side, fc=_FILLS[kind], ec="#c0c0c0", lw=0.6))


def _point(tile: Sequence[int], bundle: str, number: int, is_leaving: bool) -> Point:
    """Gives the place of a port. Both ends of a wire lie on one line."""
    column, row = tile
    if bundle not in _SIDES:
        x, y = _OTHER_PORTS.get(bundle, (0, 0.3))
        x += 2 * _LANE * number
        return column + x, row + (-y if is_leaving else y)
    east, north = _SIDES[bundle]
    lane = _LANE * (number + 0.7) * (east + north) * (1 if is_leaving else -1)
    return column + east * _HALF + abs(north) * lane, row + north * _HALF + abs(east) * lane


def _route(axes: Axes, route: Facts, colour: Any) -> None:
    source, end, is_broken = route["from"], route["to"], "ending" in route
    points = [_point(source[:2], source[2], source[3], False)]
    for hop in route.get("hops", ()):
        for (bundle, number), is_leaving in ((hop["in"], False), (hop["out"], True)):
            if (hop["tile"][1], bundle) != (0, "South"):  # A shim's DMA borrows these ports.
                points.append(_point(hop["tile"], bundle, number, is_leaving))
    points.append(_point(end[:2], end[2], end[3], not is_broken or _stops_at_master(route)))
    style = "--" if "packet_ids" in route else "-"
    if "hops" in route:
        axes.add_line(Line2D(*zip(*points, strict=True), color=colour, ls=style, lw=1.1))
    else:
        curve = FancyArrowPatch(*points, arrowstyle="-", connectionstyle="arc3,rad=0.15")
        curve.set(color=colour, linestyle=style, linewidth=1.1)
        axes.add_patch(curve)
    last = "dead end or cycle" if is_broken else "destination"
    for (x, y), mark, port in ((points[0], "source", source), (points[-1], last, end)):
        axes.plot(x, y, color=colour, zorder=3, **_MARKS[mark])
        label = _LABELS.get(port[2], "") + (
            "" if port[2] in ("TileControl", "Core") else str(port[3])
        )
        if port[2] not in _SIDES:
            above = 0.065 if mark == "source" else -0.075
            axes.text(x, y + above, label, size=6, ha="center", va="center", zorder=4)


def _stops_at_master(route: Facts) -> bool:
    return any([*hop["tile"], *hop["out"]] == route["to"] for hop in route["hops"][-1:])


def _cascade(axes: Axes, start: Sequence[int], end: Sequence[int]) -> None:
    """It leads east or south, beside the lanes."""
    (x, y), is_east = start, start[1] == end[1]
    ends = (
        ((x + 0.3, y - 0.37), (x + 0.7, y - 0.37))
        if is_east
        else ((x - 0.37, y - 0.3), (x - 0.37, y - 0.7))
    )
    axes.add_patch(FancyArrowPatch(*ends, arrowstyle="simple", mutation_scale=10, color="black"))


def _keys(routes: list[Facts], has_cascades: bool) -> list[Any]:
    keys: list[Any] = [Patch(fc=fill, ec="#c0c0c0", label=name) for name, fill in _FILLS.items()]
    for name, mark in _MARKS.items():
        if name != "dead end or cycle" or any("ending" in route for route in routes):
            keys.append(Line2D([], [], color="black", ls="", label=name, **mark))
    for name, style in (("circuit", "-"), ("packets", "--")):
        keys.append(Line2D([], [], color="black", ls=style, lw=1.1, label=name))
    if has_cascades:
        keys.append(Line2D([], [], color="black", lw=3, label="cascade"))
    return keys
