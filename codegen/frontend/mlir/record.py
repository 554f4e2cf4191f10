"""One op as written, whichever form and spelling it came in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from codegen.devices.tiles import SHIM, Direction
from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir.deferred import undecidable
from codegen.ir.sequence import Packet

_T = TypeVar("_T")

DIRECTIONS = tuple(direction.name for direction in Direction)
_LOCK_ACTIONS = ("Acquire", "Release", "AcquireGreaterEqual")
_BUNDLES = (
    *("Core", "DMA", "FIFO", "South", "West", "North", "East", "PLIO", "NOC", "Trace"),
    *("TileControl", "Ctrl"),
)
_BUNDLES_IN_CAPITALS = {name.upper(): name for name in _BUNDLES}
"""iree-amd-aie spells them so."""
_REQUIRED: Any = object()
_KINDS = {"int": "an integer", "bool": "true or false", "str": "a string", "Ref": "an SSA value"}


class Op:
    """`fields` holds operands (as `Ref`s), attributes and regions (as offsets) by name.

    Names are those of upstream's generic form, where it has one. What older releases gave as an
    attribute and newer ones as an operand lands in the same field. Ours start with `$`.
    """

    __slots__ = ("fields", "loc", "name", "results")

    def __init__(self, name: str, loc: Loc, results: tuple[str, ...]) -> None:
        self.name = name
        self.loc = loc
        self.results = results
        self.fields: dict[str, Any] = {}

    def error(
        self, code: Code, message: str, help: str = "", declared: Loc | None = None
    ) -> CodegenError:
        notes = [(declared, "declared here")] if declared else []
        return error_at(code, self.loc, message, help, notes)

    def unknown(self, known: frozenset[str]) -> list[str]:
        """Attributes with a dialect's prefix, such as `tool.note`, are another tool's."""
        if known.issuperset(self.fields):
            return []
        return [k for k in self.fields if k not in known and "." not in k and k[:1] != "$"]

    def allow(self, known: frozenset[str]) -> None:
        """Refuses any other attribute, since it might have been meant to change a transfer."""
        for key in self.unknown(known):
            raise self.unknown_attribute(key, known)

    def reject_misspellings(self, known: frozenset[str]) -> None:
        """Refuses an attribute that is nearly a known one. Others do not concern us here."""
        for key in self.unknown(known):
            if suggestion(key, known):
                raise self.unknown_attribute(key, known)

    def unknown_attribute(self, key: str, known: frozenset[str]) -> CodegenError:
        message = f"'{key}' is not supported on {self.name}"
        if guess := suggestion(key, known):
            return self.error(Code.BAD_ATTRIBUTE, message, f"did you mean '{guess}'?")
        help = "remove it if it changes no transfer"
        return undecidable(Code.BAD_ATTRIBUTE, self.loc, message, help)

    def need(self, key: str) -> Any:
        if key not in self.fields:
            raise self.error(Code.BAD_ATTRIBUTE, f"{self.name} needs '{key.lstrip('$')}'")
        return self.fields[key]

    def get(self, key: str, kind: type[_T], default: _T = _REQUIRED) -> _T:
        if default is not _REQUIRED and key not in self.fields:
            return default
        value = self.need(key)
        if kind is bool and type(value) is int and value in (0, 1):
            value = bool(value)
        if not isinstance(value, kind) or (kind is int and type(value) is bool):
            wanted = _KINDS.get(kind.__name__, f"a {kind.__name__.lower()}")
            message = f"'{key.lstrip('$')}' of {self.name} must be {wanted}"
            raise self.error(Code.BAD_ATTRIBUTE, message)
        return value

    def optional(self, key: str) -> int | None:
        return self.get(key, int) if key in self.fields else None

    def integer(
        self, key: str, low: int, high: int, default: int = _REQUIRED, code: Code = Code.FIELD_RANGE
    ) -> int:
        value = self.get(key, int, default)
        if key in self.fields and not low <= value <= high:
            raise self.error(code, f"{key} is {value}; it must be in {low}..{high}")
        return value

    def integers(self, key: str) -> list[int]:
        values = self.get(key, list)
        if not all(type(value) is int for value in values):
            raise self.error(Code.BAD_ATTRIBUTE, f"'{key}' of {self.name} must hold integers")
        return values

    def choice(self, key: str, names: Sequence[str], default: int = _REQUIRED) -> int:
        """Reads an enumerator, which the generic form gives by number."""
        value = self.need(key) if default is _REQUIRED else self.fields.get(key, default)
        if value in names:
            return names.index(value)
        if type(value) is int and 0 <= value < len(names):
            return value
        message = f"'{key}' of {self.name} must be one of {', '.join(names)}"
        raise self.error(Code.BAD_ATTRIBUTE, message)

    def part(self, pairs: object, *keys: str) -> Op:
        """Reads a `<key = value, ...>` attribute of this op, as a record of its own."""
        if type(pairs) is not dict or set(pairs) != set(keys):
            shape = ", ".join(f"{key} = N" for key in keys)
            raise self.error(Code.BAD_ATTRIBUTE, f"expected <{shape}> in {self.name}")
        part = Op(self.name, self.loc, ())
        part.fields = pairs
        return part


def keys(names: str) -> frozenset[str]:
    """Gives the fields that an op may have."""
    return frozenset((*names.split(), "$type", "$regions", "$result", "$operands"))


@lru_cache(256)
def suggestion(key: str, known: frozenset[str]) -> str | None:
    """Gives the attribute that `key` may be a misspelling of."""
    from difflib import get_close_matches  # Only an error needs it.

    names = sorted(name for name in known if not name.startswith("$"))
    return next(iter(get_close_matches(key[:100], names, n=1, cutoff=0.75)), None)


def only_region(op: Op) -> int:
    regions: list[int] = op.fields["$regions"]
    if len(regions) != 1:
        raise op.error(Code.SYNTAX, f"{op.name} needs one region")
    return regions[0]


def read_packet(op: Op, key: str) -> Packet | None:
    if key not in op.fields:
        return None
    given = op.fields[key]
    part = op.part({"pkt_type": 0} | given if type(given) is dict else given, "pkt_type", "pkt_id")
    return Packet(
        part.integer("pkt_type", 0, SHIM.bd_fields["packet_type"].max),
        part.integer("pkt_id", 0, SHIM.bd_fields["packet_id"].max),
    )


def read_port(op: Op, end: str = "") -> tuple[str, int]:
    """Gives a bundle and a channel. Where an op has two ends, their fields start with `end`."""

    def key(part: str) -> str:
        older = f"{end}{part.title()}"
        return older if older in op.fields else f"{end}_{part}".lstrip("_")

    bundle = _BUNDLES_IN_CAPITALS.get(str(op.need(key("bundle"))))
    return bundle or _BUNDLES[op.choice(key("bundle"), _BUNDLES)], op.get(key("channel"), int)


def spell_out_dimensions(bd: Op) -> None:
    """Turns the older `dimensions` of an `aie.dma_bd` into `sizes` and `strides`."""
    if "dimensions" in bd.fields:
        parts = [bd.part(pair, "size", "stride") for pair in bd.get("dimensions", list)]
        bd.fields["sizes"] = [part.get("size", int) for part in parts]
        bd.fields["strides"] = [part.get("stride", int) for part in parts]


def read_pads(bd: Op, rank: int) -> tuple[tuple[int, int], ...]:
    """Gives the counts before and after each dimension, innermost first."""
    before, after = "const_pad_before", "const_pad_after"
    parts = [bd.part(pair, before, after) for pair in bd.get("pad_dimensions", list, [])]
    if len(parts) > rank:
        message = f"there is padding for {len(parts)} dimensions, but there are {rank} sizes"
        raise bd.error(Code.BAD_PADDING, message)
    return tuple((part.get(before, int), part.get(after, int)) for part in reversed(parts))


def lock_action(use: Op) -> str:
    return _LOCK_ACTIONS[use.choice("action", _LOCK_ACTIONS)]


def require_blocking(acquire: Op) -> None:
    if not acquire.choice("blocking", ("NonBlocking", "Blocking"), 1):
        message = "a descriptor always waits for its lock, so it cannot be NonBlocking"
        raise acquire.error(Code.BAD_LOCK, message, "leave the acquire out if it is not to wait")
