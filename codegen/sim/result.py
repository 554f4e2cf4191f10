"""What one dispatch has done."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from codegen.devices.tiles import Direction
from codegen.diag.diagnostics import Diagnostic
from codegen.ir.design import Channel
from codegen.sim.arrays import Array
from codegen.sim.context import RunContext
from codegen.sim.timeline import Timeline
from codegen.support.files import StrPath, write_files

if TYPE_CHECKING:
    from codegen.profile.report.profile import Profile


class ChannelUse(NamedTuple):
    tasks: int
    """Those that have finished."""
    bytes: int
    peak_queue: int
    """The most tasks that waited behind the running one."""


class ControllerUse(NamedTuple):
    start: int
    end: int
    """In cycles, as `start` is."""
    successes: int
    """Of its waits that may fail."""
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
        """Approximate, from the first op to the last."""
        self.warnings = warnings
        self.channels: dict[str, ChannelUse] = {}
        """By name, or else as `COLUMN,ROW,MM2S0`. Channels that did nothing are left out."""
        self.peak_descriptors: dict[tuple[int, int], int] = {}
        """For each column and row, the most that unfinished tasks used at once."""
        peers = context.peers()
        self.controllers = [
            ControllerUse(peer.start, peer.end, peer.successes, peer.expiries)
            for peer in (actor.peer for actor in peers)
        ]
        """By id; empty for a sequence that has no use for ids, barriers or attempts."""
        self.profile: Profile | None = None
        """What the counters show, if the model was given `profile` or `ct`."""
        self._recorder = context.recorder
        self._buffers = buffers
        self._title = title
        self._timeline = Timeline(context, title)
        self._rows = [("channel", "tasks", "bytes", "peak queue", "other end")]
        for channel, actor in context.channels():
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
        if not isinstance(buffer, str):
            return list(self._buffers.values())[buffer]
        return self._buffers[buffer.removeprefix("%")]

    def __contains__(self, name: str) -> bool:
        return name.removeprefix("%") in self._buffers

    def save_timeline(self, path: StrPath) -> None:
        """Writes a trace for Perfetto (.json), or a picture (.svg or .png)."""
        write_files({Path(path): timeline_content(self, path)})

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def __repr__(self) -> str:
        return f"<Run of {self._title}, about {self.cycles:,} cycles>"

    def _lines(self) -> Iterator[str]:
        yield f"{self._title}: about {self.cycles:,} cycles"
        for id, use in enumerate(self.controllers):
            tally = f"; attempts: {use.successes:,} true, {use.time_outs:,} false"
            yield f"  controller {id}: cycles {use.start:,} to {use.end:,}{tally * any(use[2:])}"
        if not self.channels:
            return
        widths = [max(map(len, column)) for column in zip(*self._rows, strict=True)]
        for name, *numbers, end in self._rows:
            cells = (text.rjust(width) for text, width in zip(numbers, widths[1:], strict=False))
            yield f"  {name.ljust(widths[0])}  {'  '.join(cells)}  {end}"
        peaks = [f"{count} on tile {tile}" for tile, count in self.peak_descriptors.items()]
        for k in range(0, len(peaks), 4):
            yield f"  {'' if k else 'peak descriptors:':17} {', '.join(peaks[k : k + 4])}"


def samples_content(run: Run) -> bytes | None:
    """Ours, or for a CT script what XRT would write."""
    if dump := getattr(run._recorder, "dump", None):
        return json.dumps(dump, indent=1).encode() + b"\n"
    return run.profile._recording.to_json().encode() if run.profile else None


def timeline_content(run: Run, path: StrPath) -> bytes:
    return run._timeline.content(path)


def _other_end(context: RunContext, channel: Channel, has_default: bool) -> str:
    sends = channel.direction is Direction.MM2S
    if has_default:
        return "unattached: a sink" if sends else "unattached: a counting source"
    for standin in context.standins:
        if any(own.control == channel.control for own in (*standin.inputs, *standin.outputs)):
            return standin.title
    pairs = ((flow.source, flow.destination) for flow in context.loaded.configuration.flows)
    ends = {str(pair[sends] or "another port"): 0 for pair in pairs if pair[not sends] is channel}
    first, *rest = ends or ["none"]
    return f"{first} and {len(rest)} more" if rest else first
