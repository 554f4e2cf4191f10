"""The layer boundaries of an overlay's control code: its `SAVE_TIMESTAMPS` lines."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from codegen.codes import Code
from codegen.diagnostics import Report, refuse
from codegen.files import StrPath
from codegen.profile.texts import read_source
from codegen.source import Loc, start_of

_NAME = re.compile(r"aie_runtime_control([0-9]{0,6})\.asm")
_STATEMENT = re.compile(
    r"^[^\S\n]*+(?:[\w.]++:[^\S\n]*+)?(?:(save_timestamps)|\.attach_to_group[^\S\n]*+(\w*+)"
    r'|\.include[^\S\n]++"?+(?:\./)?+([^\s"]++))(?!\w)',
    re.MULTILINE | re.IGNORECASE,
)


class Stamp(NamedTuple):
    id: int
    file: str
    column: int
    """That of its microcontroller."""
    lines: list[int]
    loc: Loc


def read_stamps(folder: StrPath, report: Report) -> list[Stamp]:
    """Those that have a boundary, from left to right."""
    place = start_of(os.fspath(folder))
    try:
        files = sorted(name for name in os.listdir(folder) if name.endswith(".asm"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise refuse(Code.UNREADABLE_INPUT, place, f"cannot list it: {reason}") from None
    names = list(filter(None, map(_NAME.fullmatch, files)))
    listings = {name: _read(os.path.join(folder, name)) for name in (files if names else ())}
    columns = {
        name: column
        for listing in listings.values()
        for name, column in listing.includes.items()
        if column is not None
    }
    found = (_stamp(name, listings[name[0]], columns.get(name[0], 0), report) for name in names)
    stamps = [stamp for stamp in found if stamp]
    if not stamps:
        lack = "SAVE_TIMESTAMPS line" if names else "aie_runtime_control<N>.asm"
        raise refuse(Code.NOTHING_TO_PROFILE, place, f"it has no {lack}, and so no layer boundary")
    seen: dict[str, Stamp] = {}
    for stamp in stamps:
        for what in (f"stamp {stamp.id}", f"on column {stamp.column}"):
            if (first := seen.setdefault(what, stamp)) is not stamp:
                message = f"this file and {first.file} are both {what}"
                help = "each needs its own number, and its own .attach_to_group"
                raise refuse(Code.BAD_SETTING, stamp.loc, message, help)
    return sorted(stamps, key=lambda stamp: stamp.column)


class _Listing(NamedTuple):
    """One file. A column is None before its first `.attach_to_group`."""

    boundaries: list[tuple[int | None, Loc]]
    includes: dict[str, int | None]
    loc: Loc


def _read(path: str) -> _Listing:
    source, column = read_source(path, Code.BAD_SETTING), None
    listing = _Listing([], {}, Loc(source, 0))
    for found in _STATEMENT.finditer(source.text):
        if found[1]:
            listing.boundaries.append((column, Loc(source, found.start(1))))
        elif found[3]:
            listing.includes.setdefault(found[3], column)
        elif re.fullmatch(r"[0-9]{1,3}|0[xX][0-9a-fA-F]{1,2}", found[2]):
            column = int(found[2], 16 if "x" in found[2].lower() else 10)
        else:
            place = Loc(source, found.start(2))
            raise refuse(Code.BAD_SETTING, place, "expected a column's number")
    return listing


def _stamp(name: re.Match[str], listing: _Listing, default: int, report: Report) -> Stamp | None:
    """`default` is the column under which another file includes this one."""
    placed = [(default if column is None else column, loc) for column, loc in listing.boundaries]
    if not placed:
        message = "it has no SAVE_TIMESTAMPS line, so it is no stamp of its own"
        report.warn(Code.IGNORED_VALUE, listing.loc, message)
        return None
    lowest = min(column for column, _ in placed)
    own = [loc for column, loc in placed if column == lowest]
    return Stamp(int(name[1] or 0), name[0], lowest, [loc.line for loc in own], own[0])
