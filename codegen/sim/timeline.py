"""What each channel and core did when, and the same as a trace for Perfetto."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from codegen.sim.context import RunContext

FORMAT_VERSION = 1
ACTIVITIES = {
    "WORKING": "working",
    "STARTING": "starting a task",
    **dict.fromkeys(("DATA", "SPINNING"), "waiting for data"),
    **dict.fromkeys(("ROOM", "TURN"), "waiting for its receiver"),
    "LOCK": "waiting for a lock",
    "BARRIER": "waiting at a barrier",
    **dict.fromkeys(("TOKEN", "POLL"), "waiting for a channel"),
    **dict.fromkeys(("NO_ROUTE", "STALLED", "PAUSED", "HALTED"), "stopped"),
}


class Span(NamedTuple):
    track: str
    activity: str
    start: int
    end: int
    op: int
    bd: int


class Timeline:
    """A copy of the model's record, so that it outlasts the next dispatch."""

    def __init__(self, context: RunContext, title: str) -> None:
        handle, ffi = context.handle, context.handle.ffi
        count, is_whole = ffi.new("size_t *"), ffi.new("bool *")
        spans = handle.timeline(count, is_whole)
        kind = ffi.typeof("npu_span")
        layout: Any = {  # NumPy gets the type and the offset of each field.
            name: (f"i{ffi.sizeof(field.type)}", field.offset) for name, field in kind.fields
        }
        size = ffi.sizeof(kind)
        data = bytes(ffi.buffer(spans, count[0] * size)) if count[0] else b""
        self.title = title if is_whole[0] else f"{title} (only the first {count[0]:,} spans)"
        self.cycles: int = handle.time()
        self._records = np.ndarray(count[0], np.dtype(layout), data, strides=size)
        self._context = context

    def tracks(self) -> dict[int, str]:
        """Names each actor: controllers first, then column by column in the order of the data."""
        handle = self._context.handle

        def order(id: int) -> tuple[object, ...]:
            actor = handle.actor(id)
            stage = 1 if self._context.kind(actor) == "CORE" else 2 * actor.direction
            is_array = self._context.kind(actor) != "CONTROLLER"
            return is_array, actor.column, actor.row, stage if actor.row else -stage, actor.index

        ids = sorted(map(int, np.unique(self._records["actor"])), key=order)
        return {id: self._context.title(id).removeprefix("the ") for id in ids}

    def spans(self) -> Iterator[Span]:
        tracks, handle = self.tracks(), self._context.handle
        fields = self._records[["actor", "state", "start", "end", "op", "bd"]]
        for actor, state, start, end, op, bd in fields.tolist():
            activity = ACTIVITIES[handle.name("npu_state", state)]
            if start < self.cycles:
                yield Span(tracks[actor], activity, start, min(end, self.cycles), op, bd)

    def for_perfetto(self) -> bytes:
        """A trace counts in microseconds, and a cycle is written as a nanosecond."""
        threads = {track: k for k, track in enumerate(self.tracks().values(), 1)}
        events: list[dict[str, object]] = [
            {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": self.title}}
        ]
        for track, k in threads.items():
            thread = {"ph": "M", "pid": 1, "tid": k}
            events.append(thread | {"name": "thread_name", "args": {"name": track}})
            events.append(thread | {"name": "thread_sort_index", "args": {"sort_index": k}})
        for track, activity, start, end, op, bd in self.spans():
            details: dict[str, object] = {"descriptor": bd} if bd >= 0 else {}
            if op >= 0:
                details["from"] = self._context.source_map.place(op).name
            event = {"ph": "X", "pid": 1, "tid": threads[track], "name": activity}
            times = {"ts": start / 1000, "dur": (end - start) / 1000}
            events.append(event | times | {"args": details})
        trace = {"version": FORMAT_VERSION, "displayTimeUnit": "ns", "traceEvents": events}
        return json.dumps(trace, separators=(",", ":")).encode() + b"\n"
