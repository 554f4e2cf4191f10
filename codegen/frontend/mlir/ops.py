"""Finds the ops of a region, in either form, and passes over those that we do not know."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping

from codegen.frontend.mlir import attributes, generic, syntax
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import STRING, SUFFIX, WORD, Scanner, token

LABEL = "^"
"""A block label is read as an op of this name, with the fields `label` and `args`."""

_RESULT = rf"%{SUFFIX}(?:\s*+:\s*+\d{{1,4}}+)?"
_MORE_RESULTS = rf"(?:\s*+,\s*+{_RESULT}){{0,1000}}+"
_HEAD = token(rf'(?:({_RESULT}{_MORE_RESULTS})\s*+=\s*+)?(?:({WORD})|"({WORD})")')
_ALIAS = token(rf"([#!]{WORD})\s*=")
_NEXT_OP = re.compile(
    rf"""
      (?P<op> (?:{_RESULT}{_MORE_RESULTS}\s*+=\s*+)?
              (?: [A-Za-z_]\w*+\.[A-Za-z_] | module\b | "\w++\.[\w.$]++"\s*+\( )
            | \^{SUFFIX}\s*+(?:\([^()]*+\)\s*+)?:
            | [#!]{WORD}\s*+=
            | \}} | \Z )
    | (?P<region> \{{ )
    | [%@^#!]?[\w$.-]++ | {STRING}
    """,
    re.ASCII | re.VERBOSE,
).search

_ONCE_IPU = "dma_memcpy_nd dma_wait sync write32 rtp_write writebd_shimtile shimtile_push_queue"
_OLDER_NAMES = {
    "aiex.runtime_sequence": "aie.runtime_sequence",
    "builtin.module": "module",
    **{f"aiex.ipu.{name}": f"aiex.npu.{name}" for name in _ONCE_IPU.split()},
}


def ops_in(
    s: Scanner,
    region: int,
    wanted: Container[str] | None = None,
    table: Mapping[str, syntax.Syntax] = syntax.SYNTAX,
) -> Iterator[Op]:
    """Yields the ops and labels of the region that opens at `region`.

    Only ops that have a known syntax, and are `wanted`, get their fields. The caller may move
    the cursor between ops.
    """
    s.seek(region + 1)
    end = s.closers[region]
    while s.pos < end:
        op = read_op(s, wanted, table)
        pos = s.pos
        yield op
        s.pos = pos


def read_op(
    s: Scanner,
    wanted: Container[str] | None = None,
    table: Mapping[str, syntax.Syntax] = syntax.SYNTAX,
) -> Op:
    start = s.pos
    head = s.match(_HEAD)
    if not head:
        return _label(s)
    _, results, custom, quoted = head.groups()
    name = custom or quoted
    op = Op(_OLDER_NAMES.get(name, name), s.loc(start), _result_names(results) if results else ())
    spelling = table.get(op.name) if wanted is None or op.name in wanted else None
    if quoted:
        generic.read(s, op, spelling)
    elif spelling:
        spelling.parse(s, op)
    elif "." in name:
        _pass_over(s)
    else:
        raise s.error(f"expected an op such as aie.device, found '{name[:40]}'", head.start(3))
    if s.sees("loc"):
        location = s.pos
        if syntax.location(s):
            s.locations[start] = location
    return op


def _result_names(text: str) -> tuple[str, ...]:
    if "," not in text and ":" not in text:
        return (text[1:],)
    names: list[str] = []
    for result in "".join(text.split()).split(","):
        name, _, count = result[1:].partition(":")
        names += [name, *(f"{name}#{k}" for k in range(1, int(count or 1)))]
    return tuple(names)


def _label(s: Scanner) -> Op:
    op = Op(LABEL, s.loc(s.pos), ())
    found = s.match(attributes.LABEL)
    if not found:
        raise s.unexpected("an op")
    op.fields = {"label": found[2], "args": syntax.arguments(s) if s.sees("(") else []}
    s.expect(":")
    return op


def _pass_over(s: Scanner) -> None:
    """Moves to whatever starts the next op, since custom syntax does not mark an op's end."""
    while found := _NEXT_OP(s.text, s.pos):
        if found.lastgroup == "op":
            s.pos = found.start()
            return
        s.pos = s.closers.get(found.start(), found.end() - 1) + 1


def read_alias(s: Scanner) -> bool:
    """Reads a `#name = ...` or `!name = ...` at the top of the file, if one follows."""
    found = s.match(_ALIAS)
    if not found:
        return False
    start = s.pos
    if syntax.location(s):
        s.aliases[found[2]] = Location(start)
    else:
        is_type = found[2].startswith("!")
        s.aliases[found[2]] = attributes.type_(s) if is_type else attributes.attribute(s)
    return True


class Location(int):
    """The `loc(...)` of an alias stands at this offset."""


_PLACE = re.compile(rf'"([^"\n]{{1,400}})":(\d{{1,9}}:\d{{1,9}})|(#{WORD})|\n')


def origin(s: Scanner, offset: int) -> str | None:
    """Finds the first file and line in the `loc(...)` of the op at `offset`, through aliases."""
    pending = [s.locations[offset]] if offset in s.locations else []
    for _ in range(100):
        if not pending:
            break
        start, aliases = pending.pop(), []
        for found in _PLACE.finditer(s.text, start, start + 1000):
            if found[1]:
                return f"{found[1]}:{found[2]}"
            if not found[3]:
                break
            aliases.append(s.aliases.get(found[3]))
        pending += [alias for alias in reversed(aliases) if type(alias) is Location]
    return None
