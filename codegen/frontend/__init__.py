"""Front ends: from text to IR. Each gives a `Module`, whose parts are read when asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from codegen.ir.sequence import Sequence
from codegen.source import Loc

if TYPE_CHECKING:
    from codegen.ir.configuration import Configuration


class Entry(NamedTuple):
    """A sequence of the file. If it has errors, `read` reports them and raises."""

    device: str
    name: str
    loc: Loc
    read: Callable[[], Sequence]


class Image(NamedTuple):
    """What one device of the file loads into the array."""

    name: str
    loc: Loc
    read: Callable[[], Configuration]


class Module(NamedTuple):
    entries: list[Entry]
    images: list[Image]
    """In the order of their ids, which count from 1."""
