"""What one dispatch has done."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from codegen.devices.tiles import Direction
from codegen.diag import CodegenWarning, Diagnostic, start_of
from codegen.ir.design import Channel
from codegen.sim.arrays import Array
from codegen.sim.context import RunContext
from codegen.sim.made_up import made_up
from codegen.sim.timeline import Timeline
from codegen.support.files import StrPath, write_files
from codegen.support.plots import picture_format
from codegen.support.tables import table_lines

if TYPE_CHECKING:
    from codegen.profile.report.profile import Profile


class ChannelUse(NamedTuple):
    tasks: int
    """Only tasks that have finished count."""
    bytes: int
    peak_queue: int
    """At most this many tasks waited behind the running one."""


class ControllerUse(NamedTuple):
    """Gives the cycles in which a controller ran, and how its waits that may fail have ended."""

    start: int
    end: int
    successes: int
    time_outs: int


class Run:
    """The outcome of `Model.run`. `str()` gives the summary that `codegen run` prints."""

    def __init__(
        self,
        context: RunContext,
        title: str,
        buffers: dict[str, Array],
        warnings: list[Diagnostic],
    ) -> None:
        self.cycles: int = context.handle.time()
        """This is the approximate time from the first op to the last."""
        self.warnings = warnings
        self.channels: dict[str, ChannelUse] = {}
        """The key is a name, or else `COLUMN,ROW,MM2S0`. Idle channels are left out."""
        self.peak_descriptors: dict[tuple[int, int], int] = {}
        """The unfinished tasks of each (column, row) used at most this many at once."""
        self.controllers = [
            ControllerUse(state.start, state.end, state.successes, state.expiries)
            for state in (actor.controller for actor in context.controllers())
        ]
        """They are in the order of their ids. A sequence without ids or barriers has none."""
        self.profile: Profile | None = None
        """The counters show this, if the model was given `profile` or `ct`."""
        self._dump: dict[str, dict[str, int]] = {}
        self._buffers = buffers
        self._made_up: list[str | None] = []
        """Each buffer may hold the words of this channel's default counting source."""
        self._loc = context.source_map.loc
        self._title = title
        self._timeline = Timeline(context, title)
        self._rows = [("channel", "tasks", "bytes", "peak queue", "other end")]
        for channel, actor in context.loaded.channels():
            if actor.words or actor.pushed_by >= 0:
                use = ChannelUse(actor.tasks, 4 * actor.words, actor.peak_queue)
                self.channels[context.loaded.key_of(channel)] = use
                end = _other_end(context, channel, actor.has_default)
                tasks, size, peak = (f"{number:,}" for number in use)
                tasks = "endless" if actor.is_endless else tasks
                self._rows.append((context.loaded.title(channel), tasks, size, peak, end))
                self.peak_descriptors[actor.column, actor.row] = actor.peak_tile_bds

    def __getitem__(self, buffer: SupportsIndex | str) -> Array:
        """A host buffer, by its position among the buffers or by its name."""
        name = buffer.removeprefix("%") if isinstance(buffer, str) else list(self._buffers)[buffer]
        if channel := dict(zip(self._buffers, self._made_up, strict=False)).get(name):
            found = made_up(name, channel, self._loc, is_error=False)
            warnings.warn(CodegenWarning(found), stacklevel=2)
        return self._buffers[name]

    def __contains__(self, name: str) -> bool:
        return name.removeprefix("%") in self._buffers

    def save_timeline(
        self, path: StrPath, *, rows: Sequence[str] | str = (), cycles: range | None = None
    ) -> None:
        """Writes a trace for Perfetto (.json), or a picture (.svg or .png).

        It keeps only the rows whose names have one of the texts in `rows`, and only these `cycles`.
        """
        rows = [rows] if isinstance(rows, str) else rows
        write_files({Path(path): timeline_content(self, path, rows, cycles)})

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def __repr__(self) -> str:
        return f"<Run of {self._title}, about {self.cycles:,} cycles>"

    def _lines(self) -> Iterator[str]:
        yield f"{self._title}: about {self.cycles:,} cycles"
        for id, use in enumerate(self.controllers):
            line = f"  controller {id}: cycles {use.start:,} to {use.end:,}"
            if use.successes or use.time_outs:
                line += f"; attempts: {use.successes:,} true, {use.time_outs:,} false"
            yield line
        if not self.channels:
            return
        yield from (f"  {line}" for line in table_lines(self._rows, left=(0, 4)))
        peaks = [f"{count} on tile {tile}" for tile, count in self.peak_descriptors.items()]
        for k in range(0, len(peaks), 4):
            yield f"  {'' if k else 'peak descriptors:':17} {', '.join(peaks[k : k + 4])}"


def samples_content(run: Run) -> bytes | None:
    """The samples are in our format, or for a CT script in the one that XRT writes."""
    if run._dump:
        return json.dumps(run._dump, indent=1).encode() + b"\n"
    return run.profile._recording.to_json().encode() if run.profile else None


def timeline_format(path: StrPath) -> str:
    return picture_format(path, "a timeline", "json")


def timeline_content(run: Run, path: StrPath, rows: Sequence[str], cycles: range | None) -> bytes:
    format = timeline_format(path)
    timeline = run._timeline.cut(rows, cycles, start_of(os.fspath(path)))
    if format == "json":
        return timeline.for_perfetto()
    from codegen.sim.picture import draw

    return draw(timeline, format)


def _other_end(context: RunContext, channel: Channel, has_default: bool) -> str:
    sends = channel.direction is Direction.MM2S
    if has_default:
        return "unattached: a sink" if sends else "unattached: a counting source"
    for standin in context.standins:
        if any(own.control == channel.control for own in standin.channels):
            return standin.title
    flows = context.loaded.configuration.flows
    if sends:
        ends = [(f.destination, f.destination_core) for f in flows if f.source is channel]
    else:
        ends = [(f.source, f.source_core) for f in flows if f.destination is channel]
    titles = (f"the core of {core}" if core else str(end or "another port") for end, core in ends)
    first, *rest = dict.fromkeys(titles) or ["none"]
    return f"{first} and {len(rest)} more" if rest else first
