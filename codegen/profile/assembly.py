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
    r"^[^\S\n]*+(?:[\w.]++:[^\S\n]*+)?(?:(save_timestamps)|\.attach_to_group[^\S\n]*+(\w*+))(?!\w)",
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
        names = sorted(filter(None, map(_NAME.fullmatch, os.listdir(folder))), key=lambda m: m[0])
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise refuse(Code.UNREADABLE_INPUT, place, f"cannot list it: {reason}") from None
    found = (_stamp(folder, name[0], int(name[1] or 0), report) for name in names)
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


def _stamp(folder: StrPath, name: str, id: int, report: Report) -> Stamp | None:
    source = read_source(os.path.join(folder, name), Code.BAD_SETTING)
    column, boundaries = 0, dict[int, list[Loc]]()
    for found in _STATEMENT.finditer(source.text):
        if found[1]:
            boundaries.setdefault(column, []).append(Loc(source, found.start(1)))
        elif re.fullmatch(r"[0-9]{1,3}|0[xX][0-9a-fA-F]{1,2}", found[2]):
            column = int(found[2], 16 if "x" in found[2].lower() else 10)
        else:
            raise refuse(
                Code.BAD_SETTING, Loc(source, found.start(2)), "expected a column's number"
            )
    if not boundaries:
        message = "it has no SAVE_TIMESTAMPS line, so it is no stamp of its own"
        report.warn(Code.IGNORED_VALUE, Loc(source, 0), message)
        return None
    column, own = min(boundaries.items(), key=lambda item: item[0])
    return Stamp(id, name, column, [loc.line for loc in own], own[0])
