"""A cursor over MLIR text.

There is no token list. Braces are paired once, so a region is passed over in constant time and
is read only if something needs it. Types, lists and attribute dictionaries repeat a great deal
in large files, so their readings are remembered by their text.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from codegen.diag import Code, CodegenError, Loc, Source, error_at
from codegen.support import limits

_T = TypeVar("_T")

Matcher = Callable[[str, int], "re.Match[str] | None"]

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
SUFFIX = r"[\w$.-]++"
"""This follows `%` or `^` in a name."""
WORD = r"[A-Za-z_][\w$.]*+"


def token(pattern: str) -> Matcher:
    """Matches the pattern, as group 1, and the space after it."""
    return re.compile(rf"({pattern})[\s\xa0]*+", re.ASCII).match


_SPACE = re.compile(r"[\s\xa0]*+", re.ASCII).match
_WORD = token(WORD)
_INTEGER = token(r"-?(?:0x[0-9a-fA-F]{1,40}|\d{1,40})(?![\w.])")
_ANY = re.compile(rf"[%@^#!]?[\w$.-]{{1,40}}|{STRING}|.", re.DOTALL).match
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|"(?:[^"\\\n]++|\\.)*+"?')
_BRACE_OR_QUOTE = re.compile('[{}"]')
_STRING = re.compile(STRING).match
_BRACKET = re.compile(rf"->|[<>]=|[<>()\[\]{{}}]|{STRING}")


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = _without_comments(source.text)
        self.aliases: dict[str, Any] = {}
        """This holds the file's `#attribute` and `!type` aliases."""
        self.locations: dict[int, int] = {}
        """This maps the offset of each op that has a `loc(...)` to the offset of that."""
        self.closers = self._pair_braces()
        self.pos = 0
        self.seek(0)
        self._readings: dict[str, Any] = {}

    def _pair_braces(self) -> dict[int, int]:
        closers: dict[int, int] = {}
        opened: list[int] = []
        text, string_end = self.text, 0
        for match in _BRACE_OR_QUOTE.finditer(text):
            pos = match.start()
            if pos < string_end:
                continue
            if text[pos] == "{":
                opened.append(pos)
                if len(opened) > limits.NESTING:
                    raise self.too_deep(pos)
            elif text[pos] == "}":
                if not opened:
                    raise self.error("this '}' closes nothing", pos)
                closers[opened.pop()] = pos
            elif string := _STRING(text, pos):
                string_end = string.end()
            else:
                cause = "the file is cut off in" if text.find("\n", pos) < 0 else "the line ends in"
                raise self.error(f"{cause} this string", pos)
        if opened:
            message = "the file ends before this '{' is closed; it may be cut off"
            raise self.error(message, opened[-1])
        return closers

    def loc(self, pos: int) -> Loc:
        return Loc(self.source, pos)

    def error(self, message: str, pos: int | None = None) -> CodegenError:
        return error_at(Code.SYNTAX, self.loc(self.pos if pos is None else pos), message)

    def too_deep(self, pos: int) -> CodegenError:
        return error_at(Code.TOO_LARGE, self.loc(pos), f"nested more than {limits.NESTING} deep")

    def unexpected(self, wanted: str) -> CodegenError:
        found = _ANY(self.text, self.pos)
        if not found:
            return self.error(f"expected {wanted}, but the file ends; it may be cut off")
        if found[0] == "\x1b":
            return self.error("this is a terminal's colour code; save the file without colours")
        if len(found[0]) == 1 and not " " < found[0] <= "~":
            return self.error(f"expected {wanted}, found the character U+{ord(found[0]):04X}")
        return self.error(f"expected {wanted}, found '{found[0][:40]}'")

    def seek(self, pos: int) -> None:
        self.pos = _SPACE(self.text, pos).end()  # type: ignore[union-attr]

    def sees(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.pos)

    def accept(self, punctuation: str) -> bool:
        if not self.text.startswith(punctuation, self.pos):
            return False
        self.pos = _SPACE(self.text, self.pos + len(punctuation)).end()  # type: ignore[union-attr]
        return True

    def expect(self, punctuation: str) -> None:
        if not self.accept(punctuation):
            raise self.unexpected(f"'{punctuation}'")

    def match(self, matcher: Matcher) -> re.Match[str] | None:
        found = matcher(self.text, self.pos)
        if found:
            self.pos = found.end()
        return found

    def take(self, matcher: Matcher, wanted: str) -> str:
        found = matcher(self.text, self.pos)
        if not found:
            raise self.unexpected(wanted)
        self.pos = found.end()
        return found[1]

    def word(self, wanted: str = "a name") -> str:
        return self.take(_WORD, wanted)

    def accept_word(self, word: str) -> bool:
        found = _WORD(self.text, self.pos) if self.text.startswith(word, self.pos) else None
        if not found or found[1] != word:
            return False
        self.pos = found.end()
        return True

    def expect_word(self, word: str) -> None:
        if not self.accept_word(word):
            raise self.unexpected(f"'{word}'")

    def integer(self) -> int:
        return to_int(self.take(_INTEGER, "an integer"))

    def separated(self, item: Callable[[Scanner], _T]) -> list[_T]:
        items = [item(self)]
        while self.accept(","):
            items.append(item(self))
        return items

    def enclosed(self, brackets: str, item: Callable[[Scanner], _T]) -> list[_T]:
        """Reads a list, perhaps empty, between the two characters of `brackets`."""
        self.expect(brackets[0])
        if self.accept(brackets[1]):
            return []
        items = self.separated(item)
        self.expect(brackets[1])
        return items

    def remembered(self, extent: Matcher, read: Callable[[Scanner], _T]) -> _T:
        """Gives what `read` finds here. `extent` matches the same text, in the common cases."""
        found = extent(self.text, self.pos)
        if not found:
            return read(self)
        reading: _T | None = self._readings.get(found[1])
        if reading is not None:
            self.pos = found.end()
            return reading
        reading = read(self)
        if self.pos == found.end():
            self._readings[found[1]] = reading
        return reading

    def region(self) -> int:
        """Passes over a region, and returns where it opens."""
        start = self.pos
        if start not in self.closers:
            raise self.unexpected("'{'")
        self.seek(self.closers[start] + 1)
        return start

    def skip_brackets(self) -> None:
        """Passes over the bracket at the cursor and all that it encloses."""
        start, depth = self.pos, 0
        for found in _BRACKET.finditer(self.text, start):
            if len(found[0]) == 1:
                depth += 1 if found[0] in "<([{" else -1
                if depth <= 0:
                    self.seek(found.end())
                    return
        raise self.error("the file ends before this bracket is closed; it may be cut off", start)


def to_int(text: str) -> int:
    return int(text, 16 if "x" in text else 10)


def _without_comments(text: str) -> str:
    """Blanks comments out, so that every offset stays as it is."""
    if "//" not in text:
        return text
    return _COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), text)
