"""The port list, such as `{1,1:2},{5,1:1}`. It is taken whole or not at all."""

from __future__ import annotations

import re
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.profile.plan.ini import Text

POINTS_PER_TILE = 2
_LAST_COLUMN = 255
_TOKEN = re.compile(r"\s*+([0-9]++|\S|\Z)")
_FORM = "write {column,row:port},{column,row:port} and so on, and nothing else in the line"


class Point(NamedTuple):
    column: int
    """Columns count from the partition's first."""
    port: int
    """Port 1 is the halo from the left, and 2 that from the right. It is also the event slot."""
    loc: Loc


def parse_ports(given: Text) -> list[Point]:
    tokens = (Text(found[1], given.at(found.start(1))) for found in _TOKEN.finditer(given.text))

    def take(*wanted: str) -> Text:
        token = next(tokens)
        if token.text in wanted if wanted else token.text.isascii() and token.text.isdigit():
            return token
        names = " or ".join(f"'{text}'" if text else "the end" for text in wanted)
        found = f"found '{token.text[:20]}'" if token.text else "but the list ends"
        raise _error(token.loc, f"expected {names or 'a decimal number'}, {found}", _FORM)

    points: list[Point] = []
    while not points or take(",", "").text:
        brace, column, _, _, _, port, _ = (take(*part) for part in ("{", "", ",", "", ":", "", "}"))
        digits = column.text.lstrip("0") or "0"
        if len(digits) > 3 or int(digits) > _LAST_COLUMN:
            raise _error(column.loc, f"a column is at most {_LAST_COLUMN}")
        if port.text.lstrip("0") not in ("1", "2"):
            raise _error(port.loc, "a port is 1, for the halo from the left, or 2 from the right")
        points.append(Point(int(digits), int(port.text[-1]), brace.loc))
        _require_room(points)
    return points


def _require_room(points: list[Point]) -> None:
    *earlier, new = points
    same = [point for point in earlier if point.column == new.column]
    notes = [(point.loc, "an earlier one is here") for point in same]
    if len(same) == POINTS_PER_TILE:
        message = f"this is a third point on column {new.column}, whose counters serve two"
        raise error_at(Code.BAD_PORT_LIST, new.loc, message, "remove it", notes)
    if any(point.port == new.port for point in same):
        message = f"port {new.port} of column {new.column} is repeated"
        raise error_at(Code.BAD_PORT_LIST, new.loc, message, "remove it; rows do not count", notes)


def _error(loc: Loc, message: str, help: str = "") -> CodegenError:
    return error_at(Code.BAD_PORT_LIST, loc, message, help)
