"""Finds the settings in an `xrt.ini` and in a blob, where they may be misplaced or misspelt."""

from __future__ import annotations

import json
import re
from itertools import chain
from typing import Any

from codegen.codes import Code
from codegen.diagnostics import Report, refuse
from codegen.profile.ini import Entry, Text, warn_of_xrt
from codegen.profile.texts import JsonObject, json_prefix
from codegen.source import Loc

SECTION = "AIE_dtrace_settings"
SWITCH, BLOB = "aie_dtrace", "profiling_runtime_config"
METRIC, PORTS = "tile_based_memory_tile_metrics", "memory_tile_input_ports"
SHIM, CORE = "tile_based_interface_tile_metrics", "tile_based_aie_metrics"
ONE_PARTITION = "config_one_partition"
OBJECT = "control_instrumentation"
BLOB_KEYS = {"mem_tile": METRIC, PORTS: PORTS, "interface_tile": SHIM, "aie_tile": CORE}

_OWN = (METRIC, PORTS, SHIM, CORE, ONE_PARTITION, "configure_aie_hardware")
_HOMES = dict.fromkeys(_OWN, SECTION) | dict.fromkeys((SWITCH, BLOB), "Debug")
_OLD_PORTS = "l2_l2_design_points"
_NEIGHBOURS = ("aie_trace_settings", "debug", "")
_TELLTALES = {METRIC: "input_ports|l2_l2_transfer", SHIM: "_bandwidth"}
"""Other sections have keys of the same names, but not these values."""
_KEY = re.compile(r'"([^"\\]*+)\\?"\s*+:\s*+\\?"?')
_COMMENT = re.compile(r"#|//|;")
_LIST_COMMENT = re.compile(r"#|//")


def ini_keys(entries: list[Entry], report: Report) -> dict[str, Text]:
    """By their proper names. One in its proper place wins over any that has strayed."""
    ranked: dict[str, tuple[int, Entry]] = {}
    for entry in entries:
        key, section = entry.key.text.lower(), entry.section.text.lower()
        name = PORTS if key == _OLD_PORTS else key
        is_home = section == _HOMES.get(name, SECTION).lower()
        if name not in _HOMES or not (is_home or _has_strayed(name, section, entry.value)):
            if section == SECTION.lower():
                _unknown(report, entry.key, f"[{SECTION}]", _OWN)
            continue
        rank = (
            is_home + (key == name) + ((entry.section.text, entry.key.text) == (_HOMES[name], name))
        )
        rival_rank, rival = ranked.get(name, (-1, entry))
        if rank == rival_rank and rival.value.text != entry.value.text:
            message, note = f"{_HOMES[name]}.{name} has two values", (rival.key.loc, "one is here")
            raise refuse(Code.BAD_SETTING, entry.key.loc, message, "remove one", [note])
        if rival_rank >= 0 and rank != rival_rank:
            loser = (entry if rank < rival_rank else rival).key
            report.warn(Code.IGNORED_VALUE, loser.loc, f"{_HOMES[name]}.{name} wins over this")
        ranked[name] = (rank, entry) if rank > rival_rank else (rival_rank, rival)
    for name, (_, entry) in ranked.items():
        _check_spelling(name, entry, report)
    return {name: _bare(name, entry.value, report) for name, (_, entry) in ranked.items()}


def _has_strayed(name: str, section: str, value: Text) -> bool:
    if "dtrace" in section:  # Misspelt.
        return True
    if name in _TELLTALES:
        return section in _NEIGHBOURS and bool(re.search(_TELLTALES[name], value.text.lower()))
    return name in (PORTS, SWITCH, BLOB)


def _check_spelling(name: str, entry: Entry, report: Report) -> None:
    section, key, home = entry.section.text, entry.key.text, _HOMES[name]
    if (section, key) == (home, name):
        return
    cause = "names are case-sensitive"
    if key.lower() == _OLD_PORTS:
        cause = f"{_OLD_PORTS} is an old key"
    elif section.lower() != home.lower():
        cause = f"it stands under [{section}]" if section else "it stands in no section"
    message = f"this is read as {home}.{name}, but XRT will not read it: {cause}"
    warn_of_xrt(report, entry.key.loc, message, f"write {name} under [{home}]")


def _unknown(report: Report, key: Text, where: str, known: tuple[str, ...]) -> None:
    message = f"{where} has no key {key.text!r:.60}; it is ignored"
    report.warn(Code.IGNORED_VALUE, key.loc, message, f"it has {', '.join(known)}")


def _warn_of_comment(report: Report, loc: Loc) -> None:
    message = "this trailing comment is left out, but XRT will take it for part of the value"
    warn_of_xrt(report, loc, message, "give it a line of its own")


def _bare(name: str, value: Text, report: Report) -> Text:
    """Without quotes, or a comment. A port list keeps that, and is refused for it."""
    pattern = _LIST_COMMENT if name in (METRIC, SHIM, CORE) else _COMMENT
    if name not in (PORTS, BLOB) and (comment := pattern.search(value.text)):
        _warn_of_comment(report, value.at(comment.start()))
        value = value.part(0, comment.start())
    if len(value.text) > 1 and value.text[0] == value.text[-1] and value.text[0] in "\"'":
        if value.text[0] == "'":
            warn_of_xrt(report, value.loc, "XRT will keep single quotes", "remove them")
        return value.part(1, -1)
    return value


def blob_keys(blob: Text, report: Report, is_file: bool = False) -> dict[str, Text]:
    """Those that are not empty, under the names of their counterparts in the ini."""
    try:
        whole, end = json_prefix(blob.text, takes_rivals=True)
        rest = blob.part(end)
        if rest.text and (is_file or not _COMMENT.match(rest.text)):
            raise json.JSONDecodeError("more text follows", blob.text, end)
    except json.JSONDecodeError as error:
        message = f"the blob is not JSON: {error.msg}"
        if is_file:
            raise refuse(Code.BAD_SETTING, blob.at(error.pos), message) from None
        help = "as in XRT, it counts as absent. It is the JSON itself, and not a file's name"
        report.warn(Code.IGNORED_VALUE, blob.at(error.pos), message, help)
        return {}
    if rest.text:
        _warn_of_comment(report, rest.loc)
    found: dict[str, Text] = {}
    places = _Places(blob)
    for key, value in _instrumentation(whole, places, report, is_file).items():
        written, text = places.of(key, value)
        if key.lower() not in BLOB_KEYS:
            _unknown(report, written, OBJECT, tuple(BLOB_KEYS))
        elif isinstance(value, list | dict):
            report.warn(Code.IGNORED_VALUE, text.loc, f"{key} must be a string; it counts as unset")
        elif text.text and (key in BLOB_KEYS or BLOB_KEYS[key.lower()] not in found):
            _check_case(written, report)
            found[BLOB_KEYS[key.lower()]] = text
    return found


def _check_case(key: Text, report: Report) -> None:
    if key.text != key.text.lower():
        message = f"this is read as {key.text.lower()}, but XRT will not: names are case-sensitive"
        warn_of_xrt(report, key.loc, message, "write it in lower case")


def _instrumentation(whole: Any, places: _Places, report: Report, is_file: bool) -> dict[str, Any]:
    """A file may hold it at any depth, as `vitisai_config.json` does, and as a string too."""
    pending = [whole]
    for item in pending:
        for key, value in item.items() if isinstance(item, JsonObject) else ():
            if key.lower() == OBJECT and isinstance(value, JsonObject):
                _check_case(places.of(key, value)[0], report)
                for rival in [key] * (key in item.rivals) + value.rivals:
                    if rival == key or rival.lower() in BLOB_KEYS:
                        loc = places.of(rival, "")[0].loc
                        raise refuse(Code.BAD_SETTING, loc, f"{rival} has two values", "remove one")
                return value
            if key.lower() == OBJECT and value != "":
                message = f"{OBJECT} must be an object; it counts as absent"
                report.warn(Code.IGNORED_VALUE, places.of(key, value)[1].loc, message)
                return {}
            if is_file and key == BLOB and isinstance(value, str):
                inner = blob_keys(places.of(key, value)[1], report)
                return {own: inner[name].text for own, name in BLOB_KEYS.items() if name in inner}
        if is_file and isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    if is_file or (isinstance(whole, dict) and whole.keys() & BLOB_KEYS.keys()):
        report.warn(
            Code.IGNORED_VALUE, places.blob.loc, f"the blob has no {OBJECT}, so it sets nothing"
        )
    return {}


class _Places:
    """Where the keys of a blob stand. Where its text has escapes, the places are only near."""

    def __init__(self, blob: Text) -> None:
        self.blob = blob
        self._keys: dict[str, re.Match[str]] = {}
        start = max(blob.text.find(OBJECT) - 1, 0)
        for found in chain(_KEY.finditer(blob.text, start), _KEY.finditer(blob.text, 0, start)):
            self._keys.setdefault(found[1], found)

    def of(self, key: str, value: Any) -> tuple[Text, Text]:
        text = (
            value
            if isinstance(value, str)
            else ""
            if isinstance(value, dict | list)
            else json.dumps(value)
        )
        start, end = (found.start(1), found.end()) if (found := self._keys.get(key)) else (0, 0)
        return Text(key, self.blob.at(start)), Text(text, self.blob.at(end))
