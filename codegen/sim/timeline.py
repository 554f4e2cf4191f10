"""What each channel and core did when, how full each fifo was, and a trace for Perfetto."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from codegen.diag import Code, Loc, error_at
from codegen.ir.configuration import FifoPool
from codegen.ir.design import Lock
from codegen.sim.arrays import Array
from codegen.sim.context import RunContext
from codegen.sim.fifo_words import pool_title
from codegen.sim.handle import ModelHandle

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
_MOST_NAMED = 12


class Span(NamedTuple):
    track: str
    activity: str
    start: int
    end: int
    op: int
    bd: int


class Level(NamedTuple):
    """From each of the `times` on, so many `objects` have been filled and not yet released."""

    name: str
    depth: int
    times: Array
    objects: Array


class Timeline:
    """A copy of the model's record, so that it outlasts the next dispatch."""

    def __init__(self, context: RunContext, title: str) -> None:
        self._records, is_whole = _copy(context.handle, "timeline", "npu_span")
        self.title = title if is_whole else f"{title} (only the first {len(self._records):,} spans)"
        self.start = 0
        self.end: int = context.handle.time()
        self._context, self._loaded = context, context.loaded
        self._rows: Sequence[str] = ()
        self._levels_end = self.end
        if context.loaded.configuration.pools:
            self._releases, is_whole = _copy(context.handle, "releases", "npu_release")
            if not is_whole:
                self._levels_end = int(self._releases["time"].max(initial=0))
                self.title += f" (fifos only up to cycle {self._levels_end:,})"

    def cut(self, rows: Sequence[str], cycles: range | None, loc: Loc) -> Timeline:
        """Keeps these cycles of the rows that have one of these texts. No text keeps all rows."""
        names = [*self.tracks().values(), *map(_level_name, self._pools())]
        for text in rows:
            if not any(_has(name, text) for name in names):
                more = "; and more" if len(names) > _MOST_NAMED else ""
                help = f"the rows are: {'; '.join(names[:_MOST_NAMED]) or 'none'}{more}"
                raise error_at(Code.USAGE, loc, f"no row of the timeline has {text!r}", help)
        part = copy(self)
        part._rows = rows
        if cycles is not None:
            part.start, part.end = max(cycles.start, 0), min(cycles.stop - 1, self.end)
            if part.start >= part.end:
                message = f"cycles {cycles.start:,} to {cycles.stop - 1:,} show none of the run"
                raise error_at(Code.USAGE, loc, message, f"it lasts from 0 to {self.end:,}")
        return part

    def _keeps(self, name: str) -> bool:
        return not self._rows or any(_has(name, text) for text in self._rows)

    def tracks(self) -> dict[int, str]:
        """Names each actor: controllers first, then column by column in the order of the data."""
        handle = self._context.handle

        def order(id: int) -> tuple[object, ...]:
            actor = handle.actor(id)
            stage = 1 if self._context.kind(actor) == "CORE" else 2 * actor.direction
            is_array = self._context.kind(actor) != "CONTROLLER"
            return is_array, actor.column, actor.row, stage if actor.row else -stage, actor.index

        ids = sorted(map(int, np.unique(self._records["actor"])), key=order)
        names = {id: self._context.title(id).removeprefix("the ") for id in ids}
        return {id: name for id, name in names.items() if self._keeps(name)}

    def spans(self) -> Iterator[Span]:
        tracks, handle = self.tracks(), self._context.handle
        fields = self._records[["actor", "state", "start", "end", "op", "bd"]]
        for actor, state, start, end, op, bd in fields.tolist():
            activity = ACTIVITIES[handle.name("npu_state", state)]
            if actor in tracks and start < self.end and end > self.start:
                times = max(start, self.start), min(end, self.end)
                yield Span(tracks[actor], activity, *times, op, bd)

    def _pools(self) -> list[FifoPool]:
        """Without locks, nothing says how full a fifo is."""
        pools = self._loaded.configuration.pools
        return [p for p in pools if all(s.full for s in p.segments) and self._keeps(_level_name(p))]

    def levels(self) -> list[Level]:
        return list(map(self._level, self._pools())) if self.start < self._levels_end else []

    def _level(self, pool: FifoPool) -> Level:
        """An object of a join or a split counts while any part of it is there."""
        end = min(self.end, self._levels_end)
        parts = [(s.full, s.free) for s in pool.segments if s.full and s.free]
        records = {lock: self._releases_of(lock) for part in parts for lock in part}
        times = np.concatenate([[self.start, end], *(own["time"] for own in records.values())])
        times = np.unique(times.clip(self.start, end))

        def total(lock: Lock) -> Array:
            done = np.searchsorted(records[lock]["time"], times, side="right")
            return np.append(0, records[lock]["total"])[done]

        def initial(lock: Lock) -> int:
            return self._loaded.locks[lock.tile.column, lock.tile.row, lock.id].initial

        units = np.max([initial(full) + total(full) - total(free) for full, free in parts], axis=0)
        return Level(_level_name(pool), pool.depth, times, -(-units // pool.scale))

    def _releases_of(self, lock: Lock) -> Array:
        records, tile = self._releases, lock.tile
        is_on_tile = (records["column"] == tile.column) & (records["row"] == tile.row)
        own: Array = records[is_on_tile & (records["id"] == lock.id)]
        return own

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
        for level in self.levels():
            counter = {"ph": "C", "pid": 1, "name": level.name}
            for time, objects in zip(level.times.tolist(), level.objects.tolist(), strict=True):
                events.append(counter | {"ts": time / 1000, "args": {"objects": objects}})
        trace = {"version": FORMAT_VERSION, "displayTimeUnit": "ns", "traceEvents": events}
        return json.dumps(trace, separators=(",", ":")).encode() + b"\n"


def _copy(handle: ModelHandle, function: str, struct: str) -> tuple[Array, bool]:
    """Copies a list of the model, and says whether the list is whole."""
    ffi = handle.ffi
    count, is_whole = ffi.new("size_t *"), ffi.new("bool *")
    first = getattr(handle, function)(count, is_whole)
    layout: Any = {  # NumPy gets the type and the offset of each field.
        name: (f"i{ffi.sizeof(field.type)}", field.offset)
        for name, field in ffi.typeof(struct).fields
    }
    size = ffi.sizeof(struct)
    data = bytes(ffi.buffer(first, count[0] * size)) if count[0] else b""
    return np.ndarray(count[0], np.dtype(layout), data, strides=size), is_whole[0]


def _level_name(pool: FifoPool) -> str:
    return f"{pool_title(pool)}, depth {pool.depth}"


def _has(name: str, text: str) -> bool:
    """Only whole words count, so that `@in` is not found in `@in2`. Spaces are optional."""
    words = re.findall(r"\w+|\S", text)
    parts = (rf"\b{word}\b" if re.match(r"\w", word) else re.escape(word) for word in words)
    return bool(re.search(r"\s*".join(parts), name))
