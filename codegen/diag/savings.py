"""What `--optimize` has saved in each sequence, and what has stood in its way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from codegen.diag.source import Loc

_SHOWN_OBSTACLES = 12


class Savings:
    """Counts are of ops in the unrolled source, so one in a run-time loop counts once."""

    def __init__(self) -> None:
        self._saved = _Tally()
        self._obstacles = _Tally()

    def saved(self, what: str, loc: Loc, count: int = 1) -> None:
        """`what` is a plural, such as "waits that order nothing"."""
        self._saved.add(what, loc, count)

    def obstacle(self, why: str, loc: Loc, count: int = 1) -> None:
        """`why` is a clause that says what was not done and why, and is the same for like cases."""
        self._obstacles.add(why, loc, count)

    def lines(self) -> Iterator[str]:
        for what, count, loc in self._saved.items():
            yield f"{_place(loc)}: saved: {what} ({count:,})"
        obstacles = list(self._obstacles.items())
        for why, count, loc in obstacles[:_SHOWN_OBSTACLES]:
            yield f"{_place(loc)}: kept: {why} ({count:,})"
        if len(obstacles) > _SHOWN_OBSTACLES:
            yield f"... and {len(obstacles) - _SHOWN_OBSTACLES:,} more obstacles"


class _Tally:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first: dict[str, Loc] = {}

    def add(self, text: str, loc: Loc, count: int) -> None:
        if count:
            self._counts[text] += count
            self._first.setdefault(text, loc)

    def items(self) -> Iterator[tuple[str, int, Loc]]:
        return ((text, count, self._first[text]) for text, count in self._counts.most_common())


def _place(loc: Loc) -> str:
    return f"{loc.source.name}:{loc.line}:{loc.column}"
