"""The results that XRT's dtrace writes: JSON, or a Python script, which is read only as text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain, count, pairwise, repeat, takewhile
from typing import Any, NamedTuple

from codegen.diag import Code, Loc, Report, Source, error_at, start_of
from codegen.profile.ct.reader import Script
from codegen.profile.plan.counters import Layout
from codegen.profile.report.samples import WRAP, Sample, Series, is_word
from codegen.support import limits

UNFIRED = 0xFBADCAFE
"""A result holds this value if its probe never got that far."""
DUMP_BYTES = 640 << 20
"""XRT gathers 256 MiB of results, and indenting them can double that."""

_SAME_RUN = "pass the CT file that this run has used"
_ONE_INFERENCE = re.compile(r"_inference_\d+\.ct\Z")
"""The plugin names a script so if the next run may get other counters."""
_PROBE = re.compile(r"(?:jprobe:[^:]*:)?uc(\d{1,3}):(?:line)?(\d{1,9})", re.ASCII)
_BEGIN = re.compile(r"begin(?::uc(\d{1,3}))?", re.ASCII)
_ASSIGNMENT = re.compile(
    r"^[^\S\n]*+(ts_(?:\d++|start|end)|_\d*+)[^\S\n]*+=[^\S\n]*+([^\s#]*+)", re.MULTILINE
)
_STAMP = re.compile(r"ts_(\d{1,6})", re.ASCII)


class _Lines(NamedTuple):
    """The boundaries of one column."""

    stamp: int | None
    lines: list[int]


class _Run(NamedTuple):
    """Both fields are keyed by column. No source says that the columns share a clock."""

    starts: dict[int, int]
    fired: dict[int, dict[int, dict[str, int]]]


def _sample(time: int | None, values: Iterable[int]) -> Sample:
    if time == UNFIRED:
        return Sample(None, ())
    return Sample(time, tuple(takewhile(lambda value: value != UNFIRED, values)))


def _stamp_of(names: Iterable[str]) -> int | None:
    return next((int(found[1]) for found in map(_STAMP.fullmatch, names) if found), None)


def _lines_of(script: Script) -> dict[int, _Lines]:
    stamps = {p.column: _stamp_of(action.result for action in p.actions) for p in script.probes}
    return {
        column: _Lines(stamps[column], [line for _, line in own])
        for column, own in script.boundaries().items()
    }


def _series(
    stamp: int, start: int | None, samples: list[Sample], loc: Loc, report: Report
) -> Series:
    """A dump is in the order of the script's lines, which a jump may leave. Since clocks wrap, the
    order of the times wins only if the counters then gain less."""
    places = [k for k, sample in enumerate(samples) if sample.time is not None]
    timed = [samples[k] for k in places]
    origin = (timed[0].time or 0) - WRAP // 2 if timed else 0
    ordered = sorted(timed, key=lambda sample: ((sample.time or 0) - origin) % WRAP)
    if ordered != timed and _gain(ordered) < _gain(timed):
        message = f"the probes of stamp {stamp} did not fire in the order of their lines"
        report.warn(Code.MISSING_SAMPLES, loc, message, "its layers are numbered by time")
        for k, sample in zip(places, ordered, strict=True):
            samples[k] = sample
    return Series(stamp, None if start == UNFIRED else start, samples)


def _require_all_reads(stamp: int, samples: list[Sample], layout: Layout, loc: Loc) -> None:
    """A probe can be cut short. If all of a run are, it ran a script with other counters."""
    most, count = max((len(s.values) for s in samples), default=0), len(layout.counters[stamp])
    if 0 < most < count:
        message = f"stamp {stamp} has {count} counters, and in one run no probe has over {most}"
        raise error_at(Code.BAD_SAMPLES, loc, message, _SAME_RUN)


def _gain(samples: list[Sample]) -> int:
    steps = pairwise(chain([repeat(0)], (sample.values for sample in samples)))
    return sum((b - a) % WRAP for step in steps for a, b in zip(*step, strict=False))


def from_json(
    whole: dict[str, Any], layout: Layout, script: Script | None, loc: Loc, report: Report
) -> list[Series]:
    """A dump has one run, or several under keys of their own."""
    objects = [run for key, run in whole.items() if key.startswith("dtrace_dump")] or [whole]
    if len(objects) > 1 and script and _ONE_INFERENCE.search(script.loc.source.name):
        message = f"it has {len(objects)} runs, and the script gives the counters of only one"
        help = "with dtrace_coalesce_result=false under [Debug], each run gets a dump of its own"
        raise error_at(Code.BAD_SAMPLES, loc, message, help)
    runs = [_run(run, loc) for run in objects]
    known = _lines_of(script) if script else _lines_seen(runs)
    sets = {column: set(own.lines) for column, own in known.items()}
    present = sum(len(own) for run in runs for own in run.fired.values())
    if len(runs) * sum(map(len, sets.values())) - present > limits.SAMPLES:
        raise error_at(Code.TOO_LARGE, loc, f"a dump can lack at most {limits.SAMPLES:,} probes")
    series = []
    for starts, fired in runs:
        for column in {**known, **fired}:
            (stamp, lines), own = known.get(column, (None, [])), fired.get(column, {})
            if stamp is None or stamp not in layout.counters or not own.keys() <= sets[column]:
                message = f"the probes of uc{column} do not fit the script"
                raise error_at(Code.BAD_SAMPLES, loc, message, _SAME_RUN)
            samples = [_results(own.get(line, {}), stamp, layout, loc) for line in lines]
            _require_all_reads(stamp, samples, layout, loc)
            series.append(_series(stamp, starts.get(column), samples, loc, report))
    return series


def _run(content: Any, loc: Loc) -> _Run:
    if not isinstance(content, dict):
        raise error_at(Code.BAD_SAMPLES, loc, "each run must be an object")
    run = _Run({}, {})
    for key, results in content.items():
        probe, begin = _PROBE.fullmatch(key), _BEGIN.fullmatch(key)
        if (probe or begin) and not (
            isinstance(results, dict) and all(map(is_word, results.values()))
        ):
            raise error_at(Code.BAD_SAMPLES, loc, f"{key!r:.80} must hold 32-bit numbers")
        if probe:
            run.fired.setdefault(int(probe[1]), {})[int(probe[2])] = results
        elif begin and "ts_start" in results:
            run.starts[int(begin[1] or 0)] = results["ts_start"]
    return run


def _lines_seen(runs: list[_Run]) -> dict[int, _Lines]:
    """Without the script, the boundaries are the lines that have fired in any run."""
    seen: dict[int, dict[int, dict[str, int]]] = {}
    for run in runs:
        for column, own in run.fired.items():
            seen.setdefault(column, {}).update(own)
    return {
        column: _Lines(_stamp_of(chain(*own.values())), sorted(own)) for column, own in seen.items()
    }


def _results(results: dict[str, int], stamp: int, layout: Layout, loc: Loc) -> Sample:
    if "_" in results:
        message = "the script names every read '_', so this JSON has kept only the last"
        raise error_at(Code.BAD_SAMPLES, loc, message, "use the Python form of the dump")
    names = list(takewhile(results.__contains__, (f"_{k}" for k in count())))
    if len(names) > len(layout.counters[stamp]):
        raise error_at(Code.BAD_SAMPLES, loc, f"stamp {stamp} has more reads than counters")
    return _sample(results.get(f"ts_{stamp}"), map(results.__getitem__, names))


def from_python(
    source: Source, layout: Layout, script: Script | None, report: Report
) -> list[Series]:
    """This form has no probe names, so a sample starts at each `ts_<stamp>`."""
    known = _lines_of(script) if script else {}
    places = {own.stamp: (column, own.lines) for column, own in known.items()}
    runs: list[tuple[int | None, dict[int, list[list[int]]]]] = [(None, {})]
    row, room = list[int](), 0
    for found in _ASSIGNMENT.finditer(source.text):
        name, loc = found[1], Loc(source, found.start(1))
        if not re.fullmatch(r"[0-9]{1,10}", found[2]) or not is_word(value := int(found[2])):
            place = Loc(source, found.start(2))
            raise error_at(Code.BAD_SAMPLES, place, "expected a 32-bit number")
        if (stamp := _stamp_of([name])) is not None:
            if stamp not in layout.counters:
                raise error_at(Code.BAD_SAMPLES, loc, f"the metadata has no stamp {stamp}")
            row, room = [value], len(layout.counters[stamp])
            runs[-1][1].setdefault(stamp, []).append(row)
        elif name[0] == "t":
            if name == "ts_start":
                runs.append((value, {}))
            room = 0
        elif len(row) <= room and name in ("_", f"_{len(row) - 1}") and row:
            row.append(value)
        else:
            raise error_at(Code.BAD_SAMPLES, loc, "this read does not fit the metadata")
    if "sys.exit" not in source.text[-200:]:
        message = "the dump does not end with sys.exit(0), so it may be cut off"
        raise error_at(Code.BAD_SAMPLES, Loc(source, len(source.text.rstrip())), message)
    series = []
    for start, stamps in runs:
        for stamp, rows in stamps.items():
            column, lines = places.get(stamp, (stamp, []))
            if script and len(rows) != len(lines):
                message = (
                    f"stamp {stamp} has {len(rows)} samples for the {len(lines)} probes of the "
                    "script, and this form does not say which layers they end"
                )
                help = "set dtrace_output_json_format=true under [Debug], and run again"
                raise error_at(Code.BAD_SAMPLES, start_of(source.name), message, help)
            samples = [_sample(row[0], row[1:]) for row in rows]
            _require_all_reads(stamp, samples, layout, start_of(source.name))
            own_start = None if column else start
            series.append(_series(stamp, own_start, samples, start_of(source.name), report))
    return series
