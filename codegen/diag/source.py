"""Input text, and places in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

_NOT_SPACE = re.compile(r"\S").search


class Source:
    """One input file, with `\\n` line ends."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.origin_of: Callable[[int], str | None] = lambda offset: None
        """This gives the place that the op at an offset came from, if the file's writer says."""

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def offset_of(self, line: int) -> int:
        return self._line_starts[line - 1]

    def start_of_line(self, line: int) -> Loc:
        """The line's first character that is not a space."""
        found = _NOT_SPACE(self.text, self._line_starts[line - 1])
        return Loc(self, found.start() if found else len(self.text))

    def column(self, offset: int) -> int:
        return offset - self._line_starts[self.line(offset) - 1] + 1


class Loc:
    """A character of a source. Its line and column are worked out only when asked for."""

    __slots__ = ("offset", "source")

    def __init__(self, source: Source, offset: int) -> None:
        self.source = source
        self.offset = offset

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """An op in unrolled loops has one copy for each iteration, and these tell which."""
        return ()

    @property
    def calls(self) -> tuple[Loc, ...]:
        """An op of a helper has one copy for each call. These lead to it, outermost first."""
        return ()

    @property
    def line(self) -> int:
        return self.source.line(self.offset)

    @property
    def column(self) -> int:
        return self.source.column(self.offset)

    def excerpt(self, reach: int) -> tuple[str, str]:
        """The line before and from this place, each cut to `reach` characters."""
        text, width = self.source.text, self.column - 1
        before = text[self.offset - min(width, reach) : self.offset]
        after = text[self.offset : self.offset + reach + 1].partition("\n")[0]
        return (
            ("..." if width > reach else "") + before,
            after[:reach] + ("..." if len(after) > reach else ""),
        )


class Iteration(NamedTuple):
    loop: Loc
    counter: str
    value: int


class UnrolledLoc(Loc):
    """The place of one copy of an op, which unrolling or inlining has made."""

    __slots__ = ("_calls", "_iterations")

    def __init__(
        self, loc: Loc, iterations: tuple[Iteration, ...], calls: tuple[Loc, ...] = ()
    ) -> None:
        super().__init__(loc.source, loc.offset)
        self._iterations = iterations + loc.iterations
        self._calls = calls + loc.calls

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        return self._iterations

    @property
    def calls(self) -> tuple[Loc, ...]:
        return self._calls


def start_of(name: str) -> Loc:
    """A place for a fault of a whole file."""
    return Loc(Source(name, ""), 0)
