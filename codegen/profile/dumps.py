"""The results that XRT's dtrace writes: JSON, or a Python script, which is read only as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from typing import Any

from codegen.codes import Code
from codegen.diagnostics import Report, refuse
from codegen.profile.samples import Layout, Sample, Series, is_word
from codegen.profile.script import Script
from codegen.source import Loc, Source

UNFIRED = 0xFBADCAFE
"""What a result holds if its probe never got that far."""

_PROBE = re.compile(r"(?:jprobe:[^:]*:)?uc(\d{1,3}):(?:line)?(\d{1,9})", re.ASCII)
_ASSIGNMENT = re.compile(r"^[^\S\n]*+(ts_\w++|_\d*+)[^\S\n]*+=[^\S\n]*+([^\s#]*+)", re.MULTILINE)
_STAMP = re.compile(r"ts_(\d{1,6})", re.ASCII)


def _sample(time: int | None, values: Iterable[int]) -> Sample:
    if time == UNFIRED:
        return Sample(None, ())
    return Sample(time, tuple(takewhile(lambda value: value != UNFIRED, values)))


def _stamp_of(names: Iterable[str]) -> int | None:
    return next((int(found[1]) for found in map(_STAMP.fullmatch, names) if found), None)


def _start(start: int | None, column: int | None) -> int | None:
    """`begin` runs on column 0, and no source says that the others share its clock."""
    return start if column == 0 and start != UNFIRED else None


def runs_of(whole: dict[str, Any]) -> list[Any]:
    """A dump has one, or several under keys of their own."""
    return [run for key, run in whole.items() if key.startswith("dtrace_dump")] or [whole]


def from_json(run: Any, layout: Layout, script: Script | None, loc: Loc) -> Iterator[Series]:
    if not isinstance(run, dict):
        raise refuse(Code.BAD_SAMPLES, loc, "each run must be an object")
    fired: dict[int, dict[int, dict[str, int]]] = {}
    start = None
    for key, results in run.items():
        found = _PROBE.fullmatch(key)
        if found or key.partition(":")[0] == "begin":
            if not isinstance(results, dict) or not all(map(is_word, results.values())):
                raise refuse(Code.BAD_SAMPLES, loc, f"{key!r:.80} must hold 32-bit numbers")
            if found:
                fired.setdefault(int(found[1]), {})[int(found[2])] = results
            start = results.get("ts_start", start)
    known = {
        probe.column: (_stamp_of(action.result for action in probe.actions), probe.lines)
        for probe in (script.probes if script else ())
    }
    for column in {**known, **fired}:
        own = fired.get(column, {})
        names = (name for results in own.values() for name in results)
        stamp, lines = known.get(column) or (None if script else _stamp_of(names), list(own))
        if stamp is None or stamp not in layout.counters or own.keys() - set(lines):
            message = f"the probes of uc{column} do not fit the script"
            raise refuse(Code.BAD_SAMPLES, loc, message, "pass the CT file of this very run")
        samples = [_results(own.get(line, {}), stamp, layout, loc) for line in lines]
        yield Series(stamp, _start(start, column), samples)


def _results(results: dict[str, int], stamp: int, layout: Layout, loc: Loc) -> Sample:
    if "_" in results:
        message = "the script names every read '_', so this JSON has kept only the last"
        raise refuse(Code.BAD_SAMPLES, loc, message, "use the Python form of the dump")
    names = list(takewhile(results.__contains__, (f"_{k}" for k in count())))
    if len(names) > len(layout.counters[stamp]):
        raise refuse(Code.BAD_SAMPLES, loc, f"stamp {stamp} has more reads than counters")
    return _sample(results.get(f"ts_{stamp}"), map(results.__getitem__, names))


def from_python(
    source: Source, layout: Layout, script: Script | None, report: Report
) -> list[Series]:
    """It has no probe names, so a sample starts at each `ts_<stamp>`."""
    probes = {_stamp_of(a.result for a in p.actions): p for p in (script.probes if script else ())}
    runs: list[tuple[int | None, dict[int, list[list[int]]]]] = [(None, {})]
    row, room = list[int](), 0
    for found in _ASSIGNMENT.finditer(source.text):
        name, loc = found[1], Loc(source, found.start(1))
        if not re.fullmatch(r"[0-9]{1,10}", found[2]) or not is_word(value := int(found[2])):
            raise refuse(Code.BAD_SAMPLES, Loc(source, found.start(2)), "expected a 32-bit number")
        if (stamp := _stamp_of([name])) is not None:
            if stamp not in layout.counters:
                raise refuse(Code.BAD_SAMPLES, loc, f"the metadata has no stamp {stamp}")
            row, room = [value], len(layout.counters[stamp])
            runs[-1][1].setdefault(stamp, []).append(row)
        elif name[0] == "t":
            runs += [(value, {})] * (name == "ts_start")
            room = 0
        elif len(row) <= room and name in ("_", f"_{len(row) - 1}") and row:
            row.append(value)
        else:
            raise refuse(Code.BAD_SAMPLES, loc, "this read does not fit the metadata")
    if "sys.exit" not in source.text[-200:]:
        message = "the dump does not end with sys.exit(0), so it may be cut off"
        raise refuse(Code.BAD_SAMPLES, Loc(source, len(source.text.rstrip())), message)
    series = []
    for start, stamps in runs:
        for stamp, rows in stamps.items():
            probe = probes.get(stamp)
            if probe and len(rows) < len(probe.lines):
                message = (
                    f"only {len(rows)} of the {len(probe.lines)} probes of stamp {stamp} fired; "
                    "this form does not say which, so its layers may be misnumbered"
                )
                report.warn(Code.MISSING_SAMPLES, Loc(source, 0), message)
            samples = [_sample(row[0], row[1:]) for row in rows]
            series.append(Series(stamp, _start(start, probe.column if probe else stamp), samples))
    return series
