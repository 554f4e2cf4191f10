"""From the files that a user passes to one recording, whatever form each has."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.devices import counters as hw
from codegen.diag import Code, Loc, Report, Source, error_at, start_of
from codegen.profile.ct.reader import Script, has_metadata, metadata_of, read_script
from codegen.profile.plan.counters import PLAN, Layout, read_layout, read_metadata
from codegen.profile.report import dumps, samples
from codegen.profile.report.samples import Recording
from codegen.profile.texts import parse_json, read_source
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.support.formats import SAVE_AS_UTF8, Kind, kind_of, text_source

_DTRACE_WORD_BYTES = 8


def layout_of(script: Script) -> Layout:
    size = hw.word_bytes(script.device) if script.device else _DTRACE_WORD_BYTES
    return Layout(size, script.counters)


def read_files(paths: Sequence[StrPath], plan: StrPath | None, report: Report) -> Recording:
    """`plan` is a CT file, or the plan that `emit` has written. The files' runs are added up."""
    layout, script = _read_plan(read_source(plan, Code.BAD_SAMPLES)) if plan else (None, None)
    found = [_read(path, layout, script, report) for path in paths]
    for path, recording in zip(paths, found, strict=True):
        if recording.layout != found[0].layout:
            message = f"it has other counters than {display_name(paths[0])}"
            raise error_at(Code.BAD_SAMPLES, start_of(display_name(path)), message)
    return Recording(found[0].layout, [series for part in found for series in part.series])


def _read_plan(source: Source) -> tuple[Layout, Script | None]:
    if not source.text.lstrip().startswith("{"):
        script = read_script(source)
        return layout_of(script), script
    whole = parse_json(source, Code.BAD_SAMPLES)
    if whole.get("format") not in (PLAN, samples.SAMPLES):
        message = "this is neither a CT file nor a counter plan"
        raise error_at(Code.BAD_SAMPLES, Loc(source, 0), message)
    return read_layout(whole, Loc(source, 0)), None


def _read(path: StrPath, layout: Layout | None, script: Script | None, report: Report) -> Recording:
    name, data = display_name(path), read_bytes(path, dumps.DUMP_BYTES)
    loc = start_of(name)

    def known() -> Layout:
        if layout is None:
            help = "pass its CT file with --ct, or the NAME.profile.json of emit with --plan"
            raise error_at(Code.BAD_SAMPLES, loc, "it does not say what its values count", help)
        return layout

    if data.startswith(samples.MAGIC):
        return Recording(known(), samples.from_firmware(data, known(), loc, report))
    if kind_of(data) is Kind.BINARY:
        if script:
            message = "this is binary, and a dump of dtrace is text"
            raise error_at(Code.BAD_SAMPLES, loc, message, SAVE_AS_UTF8)
        return Recording(known(), samples.from_stream(data, known(), loc))
    source = text_source(name, data, Code.BAD_SAMPLES)
    text = source.text
    if not text.lstrip().startswith("{"):
        if ("jprobe:" in text and "@blockopen" in text) or not (
            "ts_" in text or has_metadata(source)
        ):
            help = "pass a dump of dtrace, or samples of ours; a CT file goes after --ct"
            raise error_at(Code.BAD_SAMPLES, loc, "it holds no samples", help)
        if layout is None and has_metadata(source):
            layout = Layout(_DTRACE_WORD_BYTES, metadata_of(source))
        return Recording(known(), dumps.from_python(source, known(), script, report))
    whole = parse_json(source, Code.BAD_SAMPLES)
    if whole.get("format") == samples.SAMPLES:
        return samples.read_recording(whole, loc)
    if layout is None and "counter_metadata" in whole:
        layout = Layout(_DTRACE_WORD_BYTES, read_metadata(whole["counter_metadata"], loc))
    return Recording(known(), dumps.from_json(whole, known(), script, loc, report))
