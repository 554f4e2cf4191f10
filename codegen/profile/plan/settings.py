"""What is to be counted, by XRT's rules of precedence. The two sources are never mixed."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from codegen.diag import Code, Loc, Report, error_at, start_of
from codegen.profile import AUTOMATIC
from codegen.profile.plan import ini, keys
from codegen.profile.plan.ini import Text, warn_of_xrt
from codegen.profile.plan.ports import Point, parse_ports
from codegen.profile.texts import read_source
from codegen.support import limits
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import text_source

DEFAULT_SET = "peak_read_bandwidth"
SHIM_SETS = (
    *("ddr_bandwidth", "read_bandwidth", "write_bandwidth", DEFAULT_SET, "peak_write_bandwidth"),
    *("detailed_ddr_read_bandwidth", "detailed_ddr_write_bandwidth"),
)
_METRIC, _ALIAS = "input_ports", "l2_l2_transfer"
_PLUGIN_VARIABLE = f"Debug.{keys.PLUGIN}"
"""XRT lets an environment variable that is named after a key override the ini."""
_SHIM_ENTRY = re.compile(r"(all:|(?:\d+:){1,2}|)([^:]*)(?::(\d{1,9}))?", re.ASCII)


class Origin(NamedTuple):
    """One of the two sources, and its names for the settings."""

    title: str
    values: dict[str, Text]
    names: dict[str, str]
    is_blob: bool = False


class Halos(NamedTuple):
    points: list[Point] | None
    """This is None if the design is to give the points."""
    source: str
    """This names the setting that turns the halos' counters on."""
    ports_key: str
    loc: Loc


class ShimSet(NamedTuple):
    name: str
    channel: int
    source: str
    loc: Loc | None
    """The default set has no place."""


_DEFAULT_SHIMS = ShimSet(DEFAULT_SET, 0, "the default", None)


class Settings(NamedTuple):
    halos: Halos | None
    shim: ShimSet | None
    has_core_set: bool
    one_partition: bool
    loc: Loc
    plugin: Loc | None = None
    """XRT's plugin is turned on here. It gives each run a script of its own."""
    script: Loc | None = None
    """XRT is told here to load the user's script."""


def read_settings(path: StrPath | None, report: Report, blob: StrPath | None = None) -> Settings:
    """`path` is an `xrt.ini`, a JSON file with a blob, or `AUTOMATIC`. A `blob` file stands for the
    ini's own."""
    if path == AUTOMATIC:
        loc = start_of("<profile>")
        halos = Halos(None, "the default", f"{keys.SECTION}.{keys.PORTS}", loc)
        return Settings(halos, _DEFAULT_SHIMS, False, False, loc)
    own, inline = _read_ini(path, report) if path is not None else (None, None)
    if blob is not None:
        source = read_source(blob, Code.BAD_SETTING, limits.SETTINGS_BYTES)
        inline = Text(source.text, Loc(source, 0))
    loc = start_of(display_name(path or blob or ""))
    plugin, script = _switches(own or {}, report)
    help = f"write {keys.SCRIPT}=PATH under [Debug] of xrt.ini, which loads the script at PATH"
    if own is None:
        warn_of_xrt(report, loc, "a blob alone turns nothing on in XRT", help)
    elif plugin is None and script is None:
        place = own[keys.PLUGIN].loc if keys.PLUGIN in own else loc
        raise error_at(Code.NOTHING_TO_PROFILE, place, "nothing turns dtrace on", help)
    own = own or {}
    given = keys.blob_keys(inline, report, True) if inline else {}
    if inline is None and keys.BLOB in own and own[keys.BLOB].text:
        given = keys.blob_keys(own[keys.BLOB], report)
    names = {name: f"{keys.SECTION}.{name}" for name in keys.BLOB_KEYS.values()}
    from_ini = Origin(_title(path), {key: text for key, text in own.items() if text.text}, names)
    from_blob = Origin(
        "the blob", given, {v: f"{keys.OBJECT}.{k}" for k, v in keys.BLOB_KEYS.items()}, True
    )

    def origin(*deciders: str) -> Origin:
        return from_blob if given.keys() & deciders else from_ini

    core = origin(keys.CORE).values.get(keys.CORE)
    has_core_set = core is not None and not core.text.endswith("off")
    if core and has_core_set:
        report.warn(Code.IGNORED_VALUE, core.loc, "the counters of core tiles are left out")
    if keys.CONFLICTS in from_ini.values:
        keys.warn_of_plugin_key(report, keys.CONFLICTS, own[keys.CONFLICTS].loc)
    return Settings(
        _halos(origin(keys.METRIC, keys.PORTS), report),
        _shim_set(origin(keys.SHIM), report),
        has_core_set,
        _flag(own.get(keys.ONE_PARTITION), report),
        loc,
        plugin,
        script,
    )


def _switches(own: dict[str, Text], report: Report) -> tuple[Loc | None, Loc | None]:
    """Finds where the plugin is turned on, and where a script is named."""
    flag, path = own.get(keys.PLUGIN), own.get(keys.SCRIPT)
    plugin = flag.loc if flag and _flag(flag, report) else None
    if os.environ.get(_PLUGIN_VARIABLE) == "true":
        plugin = start_of(f"<environment variable {_PLUGIN_VARIABLE}>")
    return plugin, path.loc if path and path.text else None


def _title(path: StrPath | None) -> str:
    """The title goes into comments of scripts and of C, so only a plain name is used."""
    name = os.path.basename(path or "")
    return name if re.fullmatch(r"\w[\w.+-]{0,60}", name, re.ASCII) else "the ini"


def _read_ini(path: StrPath, report: Report) -> tuple[dict[str, Text] | None, Text | None]:
    """Returns the file's settings, or its text if the file is a blob."""
    data = read_bytes(path, limits.SETTINGS_BYTES)
    source = text_source(display_name(path), data, Code.BAD_SETTING)
    if source.text.lstrip().startswith("{") or source.name.lower().endswith(".json"):
        return None, Text(source.text, Loc(source, 0))
    return keys.ini_keys(list(ini.entries(source, data, report)), report), None


def _flag(value: Text | None, report: Report) -> bool:
    if value is None or value.text in ("true", "1", "false", "0", ""):
        return value is not None and value.text in ("true", "1")
    is_on = value.text.lower() in ("true", "yes", "on")
    if not is_on and value.text.lower() not in ("false", "no", "off"):
        raise error_at(Code.BAD_SETTING, value.loc, "this must be true, false, 1 or 0")
    if is_on:
        warn_of_xrt(report, value.loc, "this is read as true, but XRT will not", "write true")
    return is_on


def _is_on(metric: Text, is_blob: bool, report: Report) -> bool:
    pieces = [metric.text.strip()] if is_blob else re.split("[;:]", "".join(metric.text.split()))
    found = [piece for piece in pieces if piece.lower() in (_METRIC, _ALIAS)]
    if found and _METRIC not in ([metric.text] if is_blob else found):
        message = f"{found[0]!r} is read as {_METRIC}, but XRT will not read it so"
        warn_of_xrt(report, metric.loc, message, f"write just {_METRIC}")
    if not found and pieces[-1].lower() != "off":
        message = f"the memtile metric {metric.text!r:.60} is not supported"
        help = f"write {_METRIC}, with no prefix, or off" if is_blob else f"write {_METRIC}, or off"
        raise error_at(Code.BAD_SETTING, metric.loc, message, help)
    return bool(found)


def _halos(origin: Origin, report: Report) -> Halos | None:
    is_blob = origin.is_blob
    metric, ports = origin.values.get(keys.METRIC), origin.values.get(keys.PORTS)
    metric_key, ports_key = origin.names[keys.METRIC], origin.names[keys.PORTS]
    if metric and _is_on(metric, is_blob, report):
        points = parse_ports(ports) if ports else None
        return Halos(points, f"{metric_key} of {origin.title}", ports_key, metric.loc)
    if ports and metric:
        report.warn(Code.IGNORED_VALUE, ports.loc, f"{ports_key} is ignored: {metric_key} is off")
    elif ports:
        message = f"there are ports, but {metric_key} is not set"
        help = f"set it to {_METRIC}, or to off"
        if is_blob:
            help += "; xrt.ini is never mixed with a blob that sets either"
        raise error_at(Code.BAD_SETTING, ports.loc, message, help)
    return None


def _shim_set(origin: Origin, report: Report) -> ShimSet | None:
    value, is_blob = origin.values.get(keys.SHIM), origin.is_blob
    if value is None:
        return _DEFAULT_SHIMS
    text = ("all:" if is_blob else "") + "".join(value.text.split())
    entries = [_shim_entry(entry, value.loc) for entry in text.strip(";").split(";")]
    columns, name, channel = entries[0]
    if any(entry[1:] != (name, channel) for entry in entries):
        message = "there are several sets, and one must go on every column"
        raise error_at(Code.BAD_SETTING, value.loc, message, "keep one")
    if name == "off":
        return None
    if text != text.lower() or not columns:
        message = f"this is read as {name}, but XRT will not read it so"
        warn_of_xrt(report, value.loc, message, f"write {name}" if is_blob else f"write all:{name}")
    if columns not in ("all:", ""):
        report.warn(Code.IGNORED_VALUE, value.loc, f"as in XRT, {name} goes on every column")
    return ShimSet(name, channel, f"{origin.names[keys.SHIM]} of {origin.title}", value.loc)


def _shim_entry(text: str, loc: Loc) -> tuple[str, str, int]:
    """Returns the entry's columns, set and channel."""
    found = _SHIM_ENTRY.fullmatch(text.lower())
    if found is None or found[2] not in (*SHIM_SETS, "off"):
        message = f"{text!r:.60} names no set"
        if found and found[2].startswith("plio_"):
            message = "the sets for the ports of the logic fabric are not supported"
        raise error_at(Code.BAD_SETTING, loc, message, f"use off, {', '.join(SHIM_SETS)}")
    channel = int(found[3] or 0)
    if channel > 1:
        raise error_at(Code.BAD_SETTING, loc, f"a shim has channels 0 and 1, and not {channel}")
    return found[1], found[2], channel
