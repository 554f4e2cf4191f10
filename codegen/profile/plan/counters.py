"""What one counter counts, and the same as XRT's metadata has it."""

from __future__ import annotations

from typing import Any, NamedTuple

from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import Loc

RUNNING, STALLED = "r", "s"


class Counter(NamedTuple):
    column: int
    row: int
    number: int
    channel: int
    """Of a shim's DMA; or the halo port."""
    module: str
    direction: str | None
    """`i` for what comes into the array, or into a memtile; or `o`."""
    event: str
    sender: tuple[int, int] | None = None
    """The tile that a halo comes from, where the design says."""

    def metadata(self) -> dict[str, Any]:
        entry = dict(zip(("col", "row", "ctr", "ch", "mod", "dir", "event"), self, strict=False))
        return entry | ({"from": list(self.sender)} if self.sender else {})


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
