"""The layer boundaries of an overlay's control code: its `SAVE_TIMESTAMPS` lines."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from codegen.diag import Code, Loc, Report, error_at, start_of
from codegen.profile.texts import read_source
from codegen.support import limits
from codegen.support.files import StrPath

_NAME = re.compile(r"aie_runtime_control([0-9]{0,6})\.asm")
_STATEMENT = re.compile(
    r"^[^\S\n]*+(?:[\w.]++:[^\S\n]*+)?(?:(?P<boundary>save_timestamps)(?!\w)"
    r"|\.attach_to_group(?!\w)[^\S\n]*+(?P<column>\w*+)"
    r'|\.include[^\S\n]*+(?P<path>"[^"\n]*+"|(?<=\s)[^\s";#]++))',
    re.MULTILINE | re.IGNORECASE,
)


class Stamp(NamedTuple):
    id: int
    file: str
    column: int
    """The stamp's microcontroller is on this column."""
    lines: list[int]
    loc: Loc


def read_stamps(folder: StrPath, report: Report) -> list[Stamp]:
    """Returns the stamps that have a boundary, from left to right."""
    place = start_of(os.fspath(folder))
    try:
        names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".asm"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise error_at(Code.UNREADABLE_INPUT, place, f"cannot list it: {reason}") from None
    files = _Assembly(Path(folder), names).stamps()
    stamps = [stamp for stamp in files if stamp.lines]
    if not stamps:
        lack = "SAVE_TIMESTAMPS line" if files else "aie_runtime_control<N>.asm"
        raise error_at(
            Code.NOTHING_TO_PROFILE, place, f"it has no {lack}, and so no layer boundary"
        )
    seen: dict[str, Stamp] = {}
    for stamp in stamps:
        for what in (f"stamp {stamp.id}", f"on column {stamp.column}"):
            if (first := seen.setdefault(what, stamp)) is not stamp:
                message = f"this file and {first.loc.source.name} are both {what}"
                help = "each needs its own number, and its own .attach_to_group"
                raise error_at(Code.BAD_SETTING, stamp.loc, message, help)
    stamps.sort(key=lambda stamp: stamp.column)
    for bare in (stamp for stamp in files if not stamp.lines):
        message = "it has no SAVE_TIMESTAMPS line, so it is no stamp of its own"
        if bare.column > stamps[0].column and f"on column {bare.column}" not in seen:
            message += ", and its columns would count for the stamp on their left"
            raise error_at(Code.BAD_SETTING, bare.loc, message, "mark its layer boundaries")
        report.warn(Code.IGNORED_VALUE, bare.loc, message)
    return stamps


class _File:
    """A column is None until an `.attach_to_group` or an `.include` gives one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.source = read_source(path, Code.BAD_SETTING)
        self.statements: list[Loc | int | _File] = []
        """Each is a boundary, a column that the file attaches to, or a file that it includes."""
        self.is_included = False
        self.exits: dict[int | None, int | None] = {}
        """This maps the column in force at the file's start to the one at its end."""
        self.boundaries: dict[int | None, dict[int, Loc]] = {}
        """The keys are the column, and then the line."""

    def follow(self, entry: int | None, depth: int = 0) -> int | None:
        """An included file is text in place: it takes over the column, and can change it."""
        if entry in self.exits:
            return self.exits[entry]
        _require_depth(Loc(self.source, 0), depth)
        column = entry
        for statement in self.statements:
            if isinstance(statement, _File):
                column = statement.follow(column or 0, depth + 1)
            elif isinstance(statement, int):
                column = statement
            else:
                self.boundaries.setdefault(column, {})[statement.line] = statement
        self.exits[entry] = column
        return column

    def stamp(self, id: int) -> Stamp:
        """A stamp runs on the lowest column that has one of its boundaries."""
        if not self.boundaries:
            columns = [s for s in self.statements if isinstance(s, int)] or self.exits
            return Stamp(id, self.path.name, min(c or 0 for c in columns), [], Loc(self.source, 0))
        lowest = min(self.boundaries, key=lambda column: column or 0)
        own = self.boundaries[lowest]
        if lowest is None and id != 0:
            message = f"nothing says on which column stamp {id} runs"
            help = "pass the folder of the file that includes this one, or add .attach_to_group"
            raise error_at(Code.BAD_SETTING, own[min(own)], message, help)
        if lowest in (None, 0):
            own = self.boundaries.get(None, {}) | self.boundaries.get(0, {})
        return Stamp(id, self.path.name, lowest or 0, sorted(own), own[min(own)])


class _Assembly:
    """The files of a folder, and those that they include."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder = folder
        self._files: dict[str, _File] = {}
        for name in names:
            self._read(folder / name, 0)

    def stamps(self) -> list[Stamp]:
        """Each file that is named like a stamp is one. dtrace ignores the file's directory."""
        for file in sorted(self._files.values(), key=lambda file: file.is_included):
            if not file.exits:
                file.follow(None)
        named = ((file, _NAME.fullmatch(file.path.name)) for file in self._files.values())
        return [file.stamp(int(name[1] or 0)) for file, name in named if name]

    def _read(self, path: Path, depth: int) -> _File:
        key = os.path.realpath(path)
        if key in self._files:
            return self._files[key]
        file = self._files[key] = _File(path)
        for found in _STATEMENT.finditer(file.source.text):
            loc = Loc(file.source, found.start(found.lastgroup or 0))
            if found["boundary"]:
                file.statements.append(loc)
            elif found["path"] is None:
                file.statements.append(_column(found["column"], loc))
            elif target := self._find(found["path"].strip('"'), path.parent, loc):
                _require_depth(loc, depth)
                included = self._read(target, depth + 1)
                included.is_included = True
                file.statements.append(included)
        return file

    def _find(self, written: str, beside: Path, loc: Loc) -> Path | None:
        """The path is that of the build, so only its base name may hold here."""
        path = PureWindowsPath(written)  # It takes either kind of slash.
        for name in (path.as_posix(), path.name):
            for folder in (beside, self._folder):
                if os.path.isfile(folder / name):
                    return folder / name
        if _NAME.fullmatch(path.name):
            message = f"{path.name} is a stamp, and is not there"
            raise error_at(Code.UNREADABLE_INPUT, loc, message, f"put it into {self._folder}")
        return None


def _column(text: str, loc: Loc) -> int:
    if not re.fullmatch(r"[0-9]{1,3}|0[xX][0-9a-fA-F]{1,2}", text):
        raise error_at(Code.BAD_SETTING, loc, "expected a column's number")
    return int(text, 16 if "x" in text.lower() else 10)


def _require_depth(loc: Loc, depth: int) -> None:
    if depth > limits.NESTING:
        message = f"files include one another in a circle, or more than {limits.NESTING} deep"
        raise error_at(Code.TOO_LARGE, loc, message)
