"""Describes what each counter counts, and reads and writes that in the form of XRT's metadata."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

from codegen.diag import Code, Loc, error_at

FORMAT_VERSION = 1
PLAN = "npu-codegen counter plan"
RUNNING, STALLED = "r", "s"


class Counter(NamedTuple):
    column: int
    row: int
    number: int
    channel: int
    """This is the DMA channel on a shim, and the halo port on a memtile."""
    module: str
    direction: str | None
    """This is `i` for data that enters the array or a memtile, and `o` for data that leaves."""
    event: str
    sender: tuple[int, int] | None = None
    """A halo comes from this tile, if a design has shown that."""

    def metadata(self) -> dict[str, Any]:
        entry = dict(zip(("col", "row", "ctr", "ch", "mod", "dir", "event"), self, strict=False))
        return entry | ({"from": list(self.sender)} if self.sender else {})


class Layout(NamedTuple):
    """A layout says which counter each value of a stamp's samples belongs to."""

    word_bytes: int
    counters: dict[int, list[Counter]]

    def as_json(self, format: str) -> dict[str, Any]:
        groups = {str(id): [c.metadata() for c in own] for id, own in self.counters.items()}
        head = {"format": format, "version": FORMAT_VERSION}
        return head | {"word_bytes": self.word_bytes, "counters": groups}

    @property
    def fingerprint(self) -> int:
        return zlib.crc32(repr((self.word_bytes, sorted(self.counters.items()))).encode())


def read_layout(whole: dict[str, Any], loc: Loc) -> Layout:
    if whole.get("version") != FORMAT_VERSION:
        message = (
            f"its version is {whole.get('version')!r:.20}; this release reads {FORMAT_VERSION}"
        )
        raise error_at(Code.BAD_SAMPLES, loc, message)
    if type(size := whole.get("word_bytes")) is not int or size not in (4, 8):
        raise error_at(Code.BAD_SAMPLES, loc, "word_bytes must be 4 or 8")
    return Layout(size, read_metadata(whole.get("counters"), loc))


def read_metadata(groups: Any, loc: Loc) -> dict[int, list[Counter]]:
    """The counters of each stamp, in the order in which they are read."""
    if not isinstance(groups, dict):
        raise error_at(Code.BAD_SAMPLES, loc, "the counters' metadata must be an object")
    found = {}
    for key, entries in groups.items():
        if not (key.isascii() and key.isdigit() and len(key) < 7 and isinstance(entries, list)):
            message = f"the metadata must have a list for each stamp's number, unlike {key!r:.40}"
            raise error_at(Code.BAD_SAMPLES, loc, message)
        found[int(key)] = [_counter(entry, loc) for entry in entries]
    return found


def _counter(entry: Any, loc: Loc) -> Counter:
    if isinstance(entry, dict):
        numbers: list[Any] = [*map(entry.get, ("col", "row", "ctr")), entry.get("ch") or 0]
        by_row = "shim" if numbers[1] == 0 else "memtile" if numbers[1] == 1 else "core"
        module = entry.get("mod") or by_row  # The plugin's first revision does not say.
        direction, event = entry.get("dir"), entry.get("event") or RUNNING
        sender = entry.get("from", [0, 0])
        if (
            isinstance(sender, list)
            and len(sender) == 2
            and all(type(n) is int and 0 <= n < 256 for n in (*numbers, *sender))
            and all(isinstance(text, str) and text.isidentifier() for text in (module, event))
            and direction in ("i", "o", None)
        ):
            column, row, number, channel = numbers
            place = (sender[0], sender[1]) if "from" in entry else None
            return Counter(column, row, number, channel, module, direction, event, place)
    raise error_at(Code.BAD_SAMPLES, loc, f"this does not describe a counter: {entry!r:.120}")
