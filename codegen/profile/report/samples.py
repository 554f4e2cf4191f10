"""Samples of the counters, and our own three forms of them: a file, and the buffers of the C."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from codegen.devices.txn import TXN_0_1
from codegen.diag import Code, Loc, Report, counted, error_at
from codegen.profile.plan.counters import Layout, read_layout
from codegen.support.words import bytes_of, words_of

SAMPLES = "npu-codegen samples"
MAGIC = b"NPS\x01"
"""A buffer of firmware starts with this mark and version. npu_profile.h gives the rest."""
WRAP = 1 << 32
"""Counters and clocks wrap around at this value."""
_HEADER_WORDS = 6


class Sample(NamedTuple):
    time: int | None
    values: Sequence[int]
    """The last values may be missing, and all are if the probe did not fire."""


class Series(NamedTuple):
    """One stamp in one run. Its counters start at 0."""

    stamp: int
    start: int | None
    samples: list[Sample]


class Recording(NamedTuple):
    layout: Layout
    series: list[Series]

    def to_json(self) -> str:
        series = [{"stamp": s.stamp, "start": s.start, "samples": s.samples} for s in self.series]
        return json.dumps(self.layout.as_json(SAMPLES) | {"series": series}) + "\n"


def is_word(value: object) -> bool:
    return type(value) is int and 0 <= value < WRAP


def read_recording(whole: dict[str, Any], loc: Loc) -> Recording:
    layout = read_layout(whole, loc)
    try:
        series = [
            Series(item["stamp"], item["start"], [Sample(*pair) for pair in item["samples"]])
            for item in whole["series"]
        ]
        is_sound = all(
            is_word(stamp)
            and all(moment is None or is_word(moment) for moment in (start, time))
            and type(values) is list
            and all(map(is_word, values))
            and len(values) <= len(layout.counters[stamp])
            for stamp, start, samples in series
            for time, values in samples or [Sample(None, [])]
        )
    except (KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise error_at(Code.BAD_SAMPLES, loc, "its series do not fit its counters")
    return Recording(layout, series)


def from_firmware(data: bytes, layout: Layout, loc: Loc, report: Report) -> list[Series]:
    """Reads the buffers of one or more controllers, each with or without its unused end."""
    found, at, words = [], 0, words_of(data).tolist()
    while at >= 0:
        if len(words) - at < _HEADER_WORDS:
            raise error_at(Code.BAD_SAMPLES, loc, "the buffer is cut off")
        _, fingerprint, stamp, start, count, dropped = words[at : at + _HEADER_WORDS]
        if fingerprint != layout.fingerprint or stamp not in layout.counters:
            raise error_at(Code.BAD_SAMPLES, loc, "these samples are of another counter plan")
        size, at = 1 + len(layout.counters[stamp]), at + _HEADER_WORDS
        if at + count * size > len(words):
            message = f"the buffer is cut off: it should have {counted(count, 'sample')}"
            raise error_at(Code.BAD_SAMPLES, loc, message)
        rows = (words[k : k + size] for k in range(at, at + count * size, size))
        found.append(Series(stamp, start, [Sample(row[0], row[1:]) for row in rows]))
        if dropped:
            message = f"the buffer of stamp {stamp} had no room for {counted(dropped, 'sample')}"
            report.warn(Code.MISSING_SAMPLES, loc, message, "sample_length says what it needs")
        at = data.find(MAGIC + bytes_of([fingerprint]), 4 * (at + count * size)) // 4
    return found


def from_stream(data: bytes, layout: Layout, loc: Loc) -> list[Series]:
    """Reads the words that READ_REGS has left. Rows of zeros at the end count as unwritten."""
    if len(layout.counters) != 1:
        raise error_at(Code.BAD_SAMPLES, loc, "this is not a buffer that the plan's firmware wrote")
    words = words_of(data).tolist()
    if len(words) >= 4 and words[0] & 0xFFFF == TXN_0_1 and words[3] == len(data):
        message = "this is an instruction stream, and not the debug buffer that it fills"
        raise error_at(Code.BAD_SAMPLES, loc, message)
    ((stamp, counters),) = layout.counters.items()
    size = max(len(counters), 1)
    count = -(-len(data.rstrip(b"\0")) // (4 * size))
    if 4 * size * count > len(data):
        raise error_at(Code.BAD_SAMPLES, loc, f"it is not whole samples of {size} words")
    samples = [Sample(None, words[k : k + size]) for k in range(0, count * size, size)]
    return [Series(stamp, None, samples)]
