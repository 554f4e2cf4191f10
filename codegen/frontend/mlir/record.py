"""One op as written, whichever form and spelling it came in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from codegen.codes import Code
from codegen.diagnostics import CodegenError, refuse
from codegen.source import Loc

_T = TypeVar("_T")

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

    def error(self, code: Code, message: str, help: str = "") -> CodegenError:
        return refuse(code, self.loc, message, help)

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
        """An enumerator, which the generic form gives by number."""
        value = self.need(key) if default is _REQUIRED else self.fields.get(key, default)
        if value in names:
            return names.index(value)
        if type(value) is int and 0 <= value < len(names):
            return value
        message = f"'{key}' of {self.name} must be one of {', '.join(names)}"
        raise self.error(Code.BAD_ATTRIBUTE, message)

    def part(self, pairs: object, *keys: str) -> Op:
        """A `<key = value, ...>` attribute of this op, as a record of its own."""
        if type(pairs) is not dict or set(pairs) != set(keys):
            shape = ", ".join(f"{key} = N" for key in keys)
            raise self.error(Code.BAD_ATTRIBUTE, f"expected <{shape}> in {self.name}")
        part = Op(self.name, self.loc, ())
        part.fields = pairs
        return part
