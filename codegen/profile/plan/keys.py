"""Finds the settings in an `xrt.ini` and in a blob, where they may be misplaced or misspelt."""

from __future__ import annotations

import json
import re
from difflib import get_close_matches
from itertools import chain
from typing import Any

from codegen.diag import Code, Loc, Report, error_at
from codegen.profile.plan.ini import Entry, Text, warn_of_xrt
from codegen.profile.texts import JsonObject, json_prefix

SECTION = "AIE_dtrace_settings"
PLUGIN, SCRIPT, BLOB = "aie_dtrace", "dtrace_control_file_path", "profiling_runtime_config"
METRIC, PORTS = "tile_based_memory_tile_metrics", "memory_tile_input_ports"
SHIM, CORE = "tile_based_interface_tile_metrics", "tile_based_aie_metrics"
ONE_PARTITION = "config_one_partition"
CONFLICTS = "memory_tile_conflict_points"
OBJECT = "control_instrumentation"
BLOB_KEYS = {"mem_tile": METRIC, PORTS: PORTS, "interface_tile": SHIM, "aie_tile": CORE}

_RUNS, _START = "profile_runs", "start_inference"
_OWN = (METRIC, PORTS, SHIM, CORE, CONFLICTS, ONE_PARTITION, "configure_aie_hardware")
_HOMES = dict.fromkeys(_OWN, SECTION) | dict.fromkeys((PLUGIN, SCRIPT, BLOB), "Debug")
_OLD_PORTS = "l2_l2_design_points"
_NEIGHBOURS = ("aie_trace_settings", "debug", "")
_TELLTALES = {METRIC: "input_ports|l2_l2_transfer", SHIM: "_bandwidth"}
"""Other sections have keys of the same names, but not these values."""
_KEY = re.compile(r'"([^"\\]*+)\\?"\s*+:\s*+\\?"?')
_COMMENT = re.compile(r"#|//|;")
_COMMENTS = {
    **dict.fromkeys((METRIC, SHIM, CORE), re.compile(r"#|//")),
    SCRIPT: re.compile(r"(?<=\s)(?:[#;]|//)"),
}
"""These values can hold one of the usual comment marks, so they have patterns of their own."""


def ini_keys(entries: list[Entry], report: Report) -> dict[str, Text]:
    """Gives the values by their proper names. A key in its proper place wins over a stray one."""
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
        best_rank, best = ranked.get(name, (-1, entry))
        if rank == best_rank and best.value.text != entry.value.text:
            message, note = f"{_HOMES[name]}.{name} has two values", (best.key.loc, "one is here")
            raise error_at(Code.BAD_SETTING, entry.key.loc, message, "remove one", [note])
        if best_rank >= 0 and rank != best_rank:
            loser = (entry if rank < best_rank else best).key
            report.warn(Code.IGNORED_VALUE, loser.loc, f"{_HOMES[name]}.{name} wins over this")
        ranked[name] = (rank, entry) if rank > best_rank else (best_rank, best)
    for name, (_, entry) in ranked.items():
        _check_spelling(name, entry, report)
    return {name: _bare(name, entry.value, report) for name, (_, entry) in ranked.items()}


def _has_strayed(name: str, section: str, value: Text) -> bool:
    if "dtrace" in section:  # The section's name is misspelt.
        return True
    if name in _TELLTALES:
        return section in _NEIGHBOURS and bool(re.search(_TELLTALES[name], value.text.lower()))
    return name in (PORTS, PLUGIN, SCRIPT, BLOB)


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
    """A misspelt key is an error, since the counters would not be those that it asks for."""
    message = f"{where} has no key {key.text!r:.60}"
    if near := get_close_matches(key.text[:60].lower(), known, n=1, cutoff=0.7):
        raise error_at(Code.BAD_SETTING, key.loc, message, f"write {near[0]}, or remove it")
    help = f"it has {', '.join(known)}"
    report.warn(Code.IGNORED_VALUE, key.loc, f"{message}; it is ignored", help)


def warn_of_plugin_key(report: Report, name: str, loc: Loc) -> None:
    effect = "every run is sampled" if name == _START else "bank conflicts are not counted"
    report.warn(Code.IGNORED_VALUE, loc, f"only XRT's plugin follows {name}; here {effect}")


def _warn_of_comment(report: Report, loc: Loc) -> None:
    message = "this trailing comment is left out, but XRT will take it for part of the value"
    warn_of_xrt(report, loc, message, "give it a line of its own")


def _bare(name: str, value: Text, report: Report) -> Text:
    """Strips quotes and a comment. A port list keeps its comment, and is refused for it."""
    pattern = _COMMENTS.get(name, _COMMENT)
    if name not in (PORTS, BLOB) and (comment := pattern.search(value.text)):
        _warn_of_comment(report, value.at(comment.start()))
        value = value.part(0, comment.start())
    if len(value.text) > 1 and value.text[0] == value.text[-1] and value.text[0] in "\"'":
        if value.text[0] == "'":
            warn_of_xrt(report, value.loc, "XRT will keep single quotes", "remove them")
        return value.part(1, -1)
    return value


def blob_keys(blob: Text, report: Report, is_file: bool = False) -> dict[str, Text]:
    """Gives the values that are not empty, under the names of their counterparts in the ini."""
    try:
        whole, end = json_prefix(blob.text, keeps_conflicts=True)
        rest = blob.part(end)
        if rest.text and (is_file or not _COMMENT.match(rest.text)):
            raise json.JSONDecodeError("more text follows", blob.text, end)
    except json.JSONDecodeError as error:
        message = f"the blob is not JSON: {error.msg}"
        help = "" if is_file else "write the JSON itself on this line, and not a file's name"
        raise error_at(Code.BAD_SETTING, blob.at(error.pos), message, help) from None
    if rest.text:
        _warn_of_comment(report, rest.loc)
    found: dict[str, Text] = {}
    places = _Places(blob)
    for key, value in _instrumentation(whole, places, report, is_file).items():
        written, text = places.of(key, value)
        if key == _RUNS:
            if value:
                message = f"{_RUNS} gives each run other counters, and ours are the same for all"
                help = f"put the keys of one run straight into {OBJECT}"
                raise error_at(Code.BAD_SETTING, written.loc, message, help)
        elif key in (_START, CONFLICTS):
            if value not in (0, "0", ""):
                warn_of_plugin_key(report, key, written.loc)
        elif key.lower() not in BLOB_KEYS:
            _unknown(report, written, OBJECT, (*BLOB_KEYS, _RUNS, _START, CONFLICTS))
        elif isinstance(value, list | dict):
            raise error_at(Code.BAD_SETTING, text.loc, f"{key} must be a string")
        elif text.text and (key in BLOB_KEYS or BLOB_KEYS[key.lower()] not in found):
            _check_case(written, report)
            found[BLOB_KEYS[key.lower()]] = text
    return found


def _check_case(key: Text, report: Report) -> None:
    if key.text != key.text.lower():
        message = f"this is read as {key.text.lower()}, but XRT will not: names are case-sensitive"
        warn_of_xrt(report, key.loc, message, "write it in lower case")


def _instrumentation(whole: Any, places: _Places, report: Report, is_file: bool) -> dict[str, Any]:
    """A file such as `vitisai_config.json` may hold the object at any depth, or in a string."""
    pending = [whole]
    for item in pending:
        for key, value in item.items() if isinstance(item, JsonObject) else ():
            if key.lower() == OBJECT and isinstance(value, JsonObject):
                _check_case(places.of(key, value)[0], report)
                for name in [key] if key in item.conflicts else value.conflicts:
                    if name == key or name.lower() in BLOB_KEYS:
                        loc = places.of(name, "")[0].loc
                        message = f"{name} has two values"
                        raise error_at(Code.BAD_SETTING, loc, message, "remove one")
                return value
            if key.lower() == OBJECT and value != "":
                loc = places.of(key, value)[1].loc
                raise error_at(Code.BAD_SETTING, loc, f"{OBJECT} must be an object")
            if is_file and key == BLOB and isinstance(value, str):
                inner = blob_keys(places.of(key, value)[1], report)
                return {own: inner[name].text for own, name in BLOB_KEYS.items() if name in inner}
        if is_file and isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    message = f"the blob has no {OBJECT}, so it sets nothing"
    if not isinstance(whole, dict) or any(
        isinstance(item, dict) and item.keys() & BLOB_KEYS.keys()
        for item in (*pending, *whole.values())
    ):
        help = f'write {{"{OBJECT}": {{...}}}}'
        raise error_at(Code.BAD_SETTING, places.blob.loc, message, help)
    if is_file:
        report.warn(Code.IGNORED_VALUE, places.blob.loc, message)
    return {}


class _Places:
    """Finds where the keys of a blob stand. If its text has escapes, the places are only near."""

    def __init__(self, blob: Text) -> None:
        self.blob = blob
        self._keys: dict[str, re.Match[str]] = {}
        start = max(blob.text.find(OBJECT) - 1, 0)
        for found in chain(_KEY.finditer(blob.text, start), _KEY.finditer(blob.text, 0, start)):
            self._keys.setdefault(found[1], found)

    def of(self, key: str, value: Any) -> tuple[Text, Text]:
        if not isinstance(value, str):
            value = "" if isinstance(value, dict | list) else json.dumps(value)
        start, end = (found.start(1), found.end()) if (found := self._keys.get(key)) else (0, 0)
        return Text(key, self.blob.at(start)), Text(value, self.blob.at(end))
