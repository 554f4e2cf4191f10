"""Reads a CT script: ours, or the plugin's."""

from __future__ import annotations

import re
from typing import NamedTuple

from codegen.devices import DEVICES, Device
from codegen.diag import Code, Loc, Source, error_at
from codegen.profile.plan.counters import Counter, read_metadata
from codegen.profile.texts import parse_json
from codegen.support import limits

_LINE = re.compile(r"[^\s#](?:[^\n]*\S)?|#[^\n]*")
_HEAD = re.compile(
    r"(?:(begin|end)(?::uc[\d,-]+)?|jprobe:([\w./]+):uc(\d{1,3}):line([\d,-]+)"
    r"|(?:jprobe|tracepoint|profile):[^\s{]+)\s*(\{?)",
    re.ASCII,
)
_ACTION = re.compile(r"(?:(\w+)\s*+=\s*+)?(\w+)\(([^()]*+)\)", re.ASCII)
_TARGET = re.compile(r"^\s*+# target: (\w+)", re.MULTILINE)
_BEGIN, _END = "# COUNTER_METADATA_BEGIN", "COUNTER_METADATA_END"


class Action(NamedTuple):
    result: str
    name: str
    arguments: list[str]
    loc: Loc


class Probe(NamedTuple):
    """A probe that fires at the layer boundaries of a stamp."""

    file: str
    column: int
    lines: list[int]
    actions: list[Action]

    def key(self, line: int) -> str:
        return f"jprobe:{self.file}:uc{self.column}:line{line}"


class Script(NamedTuple):
    device: Device | None
    """Only our own scripts name their device."""
    counters: dict[int, list[Counter]]
    begin: list[Action]
    probes: list[Probe]
    end: list[Action]
    others: list[tuple[Loc, list[Action]]]
    """These probes are of the kinds that name no line."""
    loc: Loc

    def boundaries(self) -> dict[int, list[tuple[Probe, int]]]:
        """Gives each column its lines, in the script's order."""
        found: dict[int, list[tuple[Probe, int]]] = {}
        for probe in self.probes:
            found.setdefault(probe.column, []).extend((probe, line) for line in probe.lines)
        return found


def has_metadata(source: Source) -> bool:
    return _BEGIN in source.text


def metadata_of(source: Source) -> dict[int, list[Counter]]:
    """Reads the comment on the counters that both a script and its Python dump have."""
    text = source.text
    start = text.find(_BEGIN)
    end = text.find(_END, start)
    if start < 0 or end < 0:
        message = f"it has no {_BEGIN[2:]} with its {_END}"
        raise error_at(Code.BAD_SAMPLES, Loc(source, max(start, 0)), message, "is it the CT file?")
    start += len(_BEGIN)
    groups = parse_json(source, Code.BAD_SAMPLES, " " * start + text[start:end].replace("#", " "))
    return read_metadata(groups, Loc(source, start))


def read_script(source: Source) -> Script:
    target = _TARGET.search(source.text[:4096])
    device = DEVICES.get(target[1]) if target else None
    script = Script(device, metadata_of(source), [], [], [], [], Loc(source, 0))
    actions: list[Action] | None = None
    is_open = is_for_host = False
    for found in _LINE.finditer(source.text):
        line, loc = found[0], Loc(source, found.start())
        if line in ("@blockopen", "@blockclose"):
            is_for_host = line == "@blockopen"
        elif is_for_host or line[0] == "#":
            pass
        elif actions is None and (head := _HEAD.fullmatch(line)):
            actions, is_open = _block(script, head, loc), bool(head[5])
        elif actions is not None and line == ("}" if is_open else "{"):
            actions, is_open = None if is_open else actions, not is_open
        elif actions is not None and is_open:
            actions += filter(None, (_action(part.strip(), loc) for part in line.split(";")))
        else:
            raise error_at(Code.BAD_SAMPLES, loc, "expected a probe, such as begin, and its braces")
    if actions is not None:
        raise error_at(Code.BAD_SAMPLES, Loc(source, len(source.text)), "the script is cut off")
    return script


def _block(script: Script, head: re.Match[str], loc: Loc) -> list[Action]:
    if head[1]:
        return script.begin if head[1] == "begin" else script.end
    if head[2] is None:
        script.others.append((loc, []))
        return script.others[-1][1]
    lines, room = list[int](), limits.PROBES - sum(len(probe.lines) for probe in script.probes)
    for item in head[4].split(","):
        if not (span := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)):
            raise error_at(Code.BAD_SAMPLES, loc, "the lines must be a list like 1,4,6-9")
        more = range(int(span[1]), int(span[2] or span[1]) + 1)
        if len(lines) + len(more) > room:
            raise error_at(Code.TOO_LARGE, loc, f"a script can have {limits.PROBES:,} probes")
        lines += more
    if len(script.probes) == limits.PROBE_BLOCKS:
        raise error_at(Code.TOO_LARGE, loc, f"a script can have {limits.PROBE_BLOCKS} blocks")
    script.probes.append(Probe(head[2], int(head[3]), lines, []))
    return script.probes[-1].actions


def _action(text: str, loc: Loc) -> Action | None:
    """Returns None for an assignment, which goes to the host as text."""
    if found := _ACTION.fullmatch(text):
        return Action(found[1] or "", found[2], found[3].replace(",", " ").split(), loc)
    if text and "=" not in text:
        help = "an action has no space before its '(', and no comment after it"
        raise error_at(Code.BAD_SAMPLES, loc, "this is not an action", help)
    return None
