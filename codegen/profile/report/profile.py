"""The result of profiling, in each form that it can be saved in."""

from __future__ import annotations

import csv
import io
import json
from pathlib import Path
from typing import Any

from codegen.diag import Loc, Report
from codegen.profile.report.rows import Row, rows_of
from codegen.profile.report.samples import Recording
from codegen.profile.report.tables import tables, totals
from codegen.support.files import StrPath, write_files
from codegen.support.plots import picture_format

FORMAT_VERSION = 1


class Profile:
    """What the counters have shown. `str()` gives the tables of `codegen profile report`."""

    def __init__(self, recording: Recording, loc: Loc, report: Report) -> None:
        self._recording = recording
        self.rows = rows_of(recording, loc, report)
        """Each path, stamp and shim has its total, and then its layers. The worst come first."""

    @property
    def paths(self) -> list[Row]:
        """The totals of the memtile paths, worst first. Idle ones come last."""
        return totals(self.rows, "path")

    def _records(self) -> list[dict[str, Any]]:
        return [row._asdict() | {"efficiency": row.efficiency} for row in self.rows]

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "rows": self._records()}, indent=1) + "\n"

    def to_csv(self) -> str:
        events = list(dict.fromkeys(event for row in self.rows for event in row.other))
        names = [name for name in Row._fields if name != "other"]
        names.insert(names.index("bytes"), "efficiency")
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*names, *events])
        for record in self._records():
            writer.writerow([*map(record.get, names), *map(record["other"].get, events)])
        return text.getvalue()

    def save_samples(self, path: StrPath) -> None:
        """Writes JSON that `codegen profile report` reads without any other file."""
        write_files({Path(path): self._recording.to_json().encode()})

    def save_heat_map(self, path: StrPath) -> None:
        """Writes a picture, as .svg or .png."""
        write_files({Path(path): heat_map_content(self, path)})

    def __str__(self) -> str:
        return "\n".join(tables(self.rows)).rstrip()

    __repr__ = __str__


def heat_map_content(profile: Profile, path: StrPath) -> bytes:
    format = picture_format(path, "a heat map")
    from codegen.profile.report.heat_map import draw

    kind = "path" if profile.paths else "shim"
    return draw([row for row in profile.rows if row.kind == kind], format)
