"""The lines of an `xrt.ini`. XRT drops the whole file for a fault in one; we read on, and warn."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from codegen.diag import Code, Loc, Report, Source, error_at

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_PASTED_SPACE = re.compile(r"^(?![ \t]*+[;#])[^\n\xa0]*+(\xa0)", re.MULTILINE)
_COLON = re.compile(r"\w+[^\S\n]*:")


class Text(NamedTuple):
    """A value, and where its first character stands."""

    text: str
    loc: Loc

    def at(self, position: int) -> Loc:
        return Loc(self.loc.source, self.loc.offset + position)

    def part(self, start: int, end: int | None = None) -> Text:
        """The part leaves out the white space around it."""
        text = self.text[start:end]
        return Text(text.strip(), self.at(start + len(text) - len(text.lstrip())))


class Entry(NamedTuple):
    section: Text
    key: Text
    value: Text


def warn_of_xrt(report: Report, loc: Loc, message: str, help: str) -> None:
    report.warn(Code.XRT_DIFFERS, loc, message, help)


def _lose_file(report: Report, loc: Loc, cause: str, help: str) -> None:
    warn_of_xrt(report, loc, f"XRT will ignore this whole file, since {cause}", help)


def entries(source: Source, data: bytes, report: Report) -> Iterator[Entry]:
    """`data` is the file as it is stored."""
    start, plain = Loc(source, 0), "save it as UTF-8 without a byte order mark (BOM)"
    if b"\0" in data:
        _lose_file(report, start, "it is UTF-16 or UTF-32", plain)
    elif data.startswith(b"\xef\xbb\xbf"):
        _lose_file(report, start, "it starts with a byte order mark (BOM)", plain)
    elif b"\r" in data.rstrip() and b"\n" not in data:
        _lose_file(report, start, "its lines end with CR alone", "end them with LF or CRLF")
    if found := _PASTED_SPACE.search(source.text):
        message = "XRT will not take this no-break space for a space"
        warn_of_xrt(report, Loc(source, found.start(1)), message, "type each of them again")
    section, seen = Text("", start), set[tuple[str, ...]]()
    for found in _LINE.finditer(source.text.replace("\xa0", " ")):
        line = Text(found[0], Loc(source, found.start()))
        if line.text[0] in ";#":
            continue
        if line.text[0] == "[":
            end = line.text.find("]")
            if end < 0:
                _lose_file(report, line.loc, "this '[' is not closed", "add the ']'")
            section = line.part(1, end if end >= 0 else None)
            if (section.text,) in seen:
                _lose_file(report, line.loc, "this section is there twice", "join the two")
        elif pair := _pair(line, report):
            if (section.text, pair[0].text) in seen:
                _lose_file(report, line.loc, "this key is there twice", "remove one")
            seen |= {(section.text,), (section.text, pair[0].text)}
            yield Entry(section, *pair)


def _pair(line: Text, report: Report) -> tuple[Text, Text] | None:
    position = line.text.find("=")
    if position < 0 and (colon := _COLON.match(line.text)):
        _lose_file(report, line.loc, "this line has ':' in place of '='", "write key=value")
        position = colon.end() - 1
    elif position < 0 and line.text[0] in '{},"':
        message = "a value cannot go on in a second line"
        raise error_at(Code.BAD_SETTING, line.loc, message, "join it to the line above")
    elif position <= 0:
        _lose_file(report, line.loc, "this line is not key=value", "start a comment with # or ;")
        return None
    return line.part(0, position), line.part(position + 1)
