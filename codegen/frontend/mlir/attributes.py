"""MLIR's names, types and attribute values.

An attribute reads as the nearest Python value: `int`, `float`, `bool`, `str`, `list` or `dict`. A
dialect attribute made of `key = value` pairs reads as a dict, and so does a fifo's port, from its
bundle to its channel or None. Anything else is `OPAQUE`.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from codegen.frontend.mlir.scanner import STRING, SUFFIX, WORD, Scanner, to_int, token
from codegen.ir.memref import MemRef
from codegen.support import limits


class Ref(str):
    """The use of an SSA value, without its `%`."""

    __slots__ = ()


class Symbol(str):
    """A symbol's name, without its `@`."""

    __slots__ = ()


Type = MemRef | str


class Dense(NamedTuple):
    """A `dense<...>` whose content, at `pos`, has not been read."""

    pos: int


class Affine(NamedTuple):
    """An `affine_map<...>` or `affine_set<...>` whose content, at `pos`, has not been read."""

    pos: int


class _Opaque:
    def __repr__(self) -> str:
        return "an attribute of another kind"


OPAQUE = _Opaque()

_MAX_RANK = 64
_FLAGGED = ("#aie.transport", "#aie.link_mode")
"""These attributes may hold bare words, which read as keys."""

_REF = token(rf"%({SUFFIX}(?:#\d{{1,9}})?)")
_SYMBOL = token(rf"@(?:[\w$.-]++|{STRING})")
LABEL = token(rf"\^({SUFFIX})")
_STRING = token(STRING)
_NUMBER = token(r"-?(?:0x[0-9a-fA-F]{1,40}|\d{1,40})(\.\d*+(?:[eE][-+]?\d++)?)?(?![\w.])")
_TYPE_NAME = token(rf"!?{WORD}")
_ALIAS = token(rf"#{WORD}")
_DIMENSION = token(r"(\d{1,20}|[?*])\s*x")
_KEY = token(rf"{WORD}|{STRING}")
_INTEGER_PAIR = token(rf"({WORD}) = (\d{{1,18}})(?: : i32)?(?=[,>}}])")
"""Lowered designs hold thousands of these, so they are read in one step."""
_STARTS_PAIRS = token(rf"<\s*(?:{WORD}\s*=|>)")
_FLAT_MEMREF = token(r"memref<[^<>\n]{1,200}+>")
_FLAT_DICTIONARY = token(r"\{[^{}<]{0,2000}+\}")
_ESCAPE = re.compile(rb'\\([0-9a-fA-F]{2}|[nt"\\])')


def ref(s: Scanner) -> Ref:
    found = s.match(_REF)
    if not found:
        raise s.unexpected("a value such as %name")
    return Ref(found[2])


def operand(s: Scanner) -> Ref | int:
    """Reads an SSA value or an integer literal."""
    return ref(s) if s.sees("%") else s.integer()


def symbol(s: Scanner) -> Symbol:
    return Symbol(_unquoted(s.take(_SYMBOL, "a symbol such as @name")[1:]))


def label(s: Scanner) -> str:
    return s.take(LABEL, "a label such as ^bb1")[1:]


def keyword(s: Scanner) -> str:
    """Reads a bare word, or the same in quotes."""
    return _unquoted(s.take(_KEY, "a keyword"))


def _unquoted(text: str) -> str:
    if not text.startswith('"'):
        return text
    letters = {b"n": b"\n", b"t": b"\t"}
    return _ESCAPE.sub(
        lambda m: bytes([int(m[1], 16)]) if len(m[1]) == 2 else letters.get(m[1], m[1]),
        text[1:-1].encode(errors="replace"),
    ).decode(errors="replace")


def type_(s: Scanner) -> Type:
    return s.remembered(_FLAT_MEMREF, _type)


def _type(s: Scanner) -> Type:
    return _memref(s) if s.accept_word("memref") else _named_type(s)


def _named_type(s: Scanner) -> Type:
    start = s.pos
    name = s.take(_TYPE_NAME, "a type")
    if not s.sees("<"):
        alias: Type = s.aliases.get(name, name)
        return alias
    s.skip_brackets()
    return "".join(s.text[start : s.pos].split())


def _memref(s: Scanner) -> MemRef:
    s.expect("<")
    sizes: list[str] = []
    while found := s.match(_DIMENSION):
        sizes.append(found[2])
        if len(sizes) > _MAX_RANK:
            raise s.too_deep(s.pos)
    shape = None if "*" in sizes else tuple(None if n == "?" else int(n) for n in sizes)
    element = str(_named_type(s))
    strides = None
    while s.accept(","):
        if s.accept_word("strided"):
            s.expect("<")
            strides = tuple(s.enclosed("[]", maybe_integer))
            if s.accept(","):
                s.expect_word("offset")
                s.expect(":")
                maybe_integer(s)
            s.expect(">")
        else:
            attribute(s, limits.NESTING - 1, typed=False)
            if s.accept(":"):
                _named_type(s)
    s.expect(">")
    return MemRef(shape, element, strides)


def maybe_integer(s: Scanner) -> int | None:
    """Reads an integer, or None for `?`."""
    return None if s.accept("?") else s.integer()


def types(s: Scanner) -> list[Type]:
    """Reads one type, or a list in parentheses."""
    return s.enclosed("()", type_) if s.sees("(") else [type_(s)]


def dictionary(s: Scanner) -> dict[str, Any]:
    """Reads an attribute dictionary, if one follows. The result is shared and must not change."""
    if not s.sees("{"):
        return {}
    return s.remembered(_FLAT_DICTIONARY, lambda s: _pairs(s, "{}", 0))


def _pairs(s: Scanner, brackets: str, depth: int) -> dict[str, Any]:
    pairs: dict[str, Any] = {}

    def pair(s: Scanner) -> None:
        start, plain = s.pos, s.match(_INTEGER_PAIR)
        key = plain[2] if plain else keyword(s)
        if key in pairs:
            raise s.error(f"'{key}' is given twice", start)
        if plain:
            pairs[key] = int(plain[3])
        else:
            pairs[key] = attribute(s, depth + 1) if s.accept("=") else True

    s.enclosed(brackets, pair)
    return pairs


def attribute(s: Scanner, depth: int = 0, typed: bool = True) -> Any:
    if depth > limits.NESTING:
        raise s.too_deep(s.pos)
    value = _untyped(s, depth, typed)
    if typed and s.accept(":"):
        _named_type(s)
    return value


def _untyped(s: Scanner, depth: int, typed: bool) -> Any:
    if found := s.match(_NUMBER):
        return float(found[1]) if found[2] and "x" not in found[1] else _whole(found)
    if s.sees('"'):
        return _unquoted(s.take(_STRING, "a string"))
    if s.sees("@"):
        name = symbol(s)
        while s.accept("::"):
            name = symbol(s)
        return name
    if s.sees("["):
        return s.enclosed("[]", lambda s: attribute(s, depth + 1))
    if s.sees("{"):
        return _pairs(s, "{}", depth)
    if s.sees("<"):
        return _pairs(s, "<>", depth)
    if s.sees("("):  # This starts a function type.
        s.skip_brackets()
        s.expect("->")
        s.skip_brackets() if s.sees("(") else _named_type(s)
        return OPAQUE
    if found := s.match(_ALIAS):
        return _dialect_attribute(s, found[1], depth)
    return _worded(s, typed)


def _dialect_attribute(s: Scanner, name: str, depth: int) -> Any:
    if not s.sees("<"):
        return s.aliases.get(name, OPAQUE)
    start = s.pos
    if name in _FLAGGED or (name.startswith("#aie.") and _STARTS_PAIRS(s.text, start)):
        return _pairs(s, "<>", depth)
    if name == "#aie.end_port" and s.accept("<"):
        bundle = s.word("DMA or Core")
        port = {bundle: s.integer() if s.accept(":") else None}
        s.expect(">")
        return port
    if name == "#vector.kind" and s.accept("<"):
        kind = s.word("a kind of reduction")
        s.expect(">")
        return kind
    if name == "#aie" and s.accept("<") and "_layout_array" in s.word():
        entries = attribute(s, depth + 1)
        s.expect(">")
        return entries
    s.pos = start
    s.skip_brackets()
    return OPAQUE


def _worded(s: Scanner, typed: bool) -> Any:
    if typed and s.sees(("memref<", "!")):
        return type_(s)
    word = s.word("an attribute value")
    if word in ("true", "false"):
        return word == "true"
    if word == "array" and s.accept("<"):
        s.word("a type")
        items = s.separated(_array_item) if s.accept(":") else []
        s.expect(">")
        return items
    if s.sees(("<", "(")):
        start = s.pos
        s.skip_brackets()
        if word in ("affine_map", "affine_set"):
            return Affine(start)
        return Dense(start) if word == "dense" else OPAQUE
    return word


def _array_item(s: Scanner) -> Any:
    found = s.match(_NUMBER)
    return _whole(found) if found else s.word("a number") == "true"


def _whole(number: re.Match[str]) -> Any:
    return OPAQUE if number[2] else to_int(number[1])
