"""`codegen run`: dispatches a design or a stream on the model, and saves what comes out."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from codegen.commands.sim_options import Pairs, SimOptions, find_buffer, read_inputs, set_up
from codegen.diag.diagnostics import CodegenError, Report
from codegen.driver.inputs import design_and_stream
from codegen.driver.options import Options, Selection
from codegen.sim import arrays
from codegen.sim.config import RunConfig
from codegen.sim.result import samples_content, timeline_content, timeline_format
from codegen.sim.simulator import SequenceCall, Workload, open_design, open_for_stream
from codegen.support.files import write_files


class RunRequest(NamedTuple):
    file: str
    stream: str | None
    args: list[int] | dict[str, int]
    selection: Selection
    options: Options
    sim_options: SimOptions
    config: RunConfig
    dispatches: int
    ct: str | None
    outputs: Pairs
    timeline: str | None
    samples: str | None


def run(request: RunRequest, report: Report, show: Callable[[list[str]], None]) -> None:
    """`show` gets the summary of each dispatch at the end, even if the last one has failed."""
    selection, options, config = request.selection, request.options, request.config
    if request.timeline:
        timeline_format(request.timeline)
    design, stream = design_and_stream(request.file, request.stream)
    if stream:
        sim = open_for_stream(design, stream, selection, options, report)
    else:
        sim = open_design(request.file, selection, options, report)
    if request.samples and not (request.ct or options.profile):
        raise sim.misuse("--samples needs --profile or --ct")
    if request.ct:
        sim.programs.load_script(request.ct, sim.device)
    sinks = set_up(sim, selection.sequence, request.sim_options)
    if sim.has_delays:
        config = config._replace(order="races")

    workload: Workload
    if stream:
        if request.args or config.backend == "firmware" or request.ct or options.profile:
            raise sim.misuse("a finished stream takes no --args, --backend, --profile or --ct")
        call = sim.stream_call(stream, selection.sequence, report)
        buffers = call.buffers
        workload = call._replace(
            given=read_inputs(sim, buffers, request.sim_options.inputs, report)
        )
    else:
        buffers = sim.programs.program(selection.sequence, report).buffers
        given = read_inputs(sim, buffers, request.sim_options.inputs, report)
        if isinstance(request.args, dict):
            workload = SequenceCall(selection.sequence, given, request.args)
        else:
            workload = SequenceCall(selection.sequence, [*given, *request.args])
    outputs = [(find_buffer(sim, buffers, key), path) for key, path in request.outputs]
    paths = [path for _, path in (*outputs, *sinks)]
    paths += filter(None, [request.timeline, request.samples])
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise sim.misuse("two outputs would be written to the same file")

    files: dict[Path, bytes] = {}
    summaries = []  # They come last, since the reader of our output may leave early.
    try:
        for _ in range(request.dispatches):
            result = sim.run(workload, config, report)
            title = str(result).partition("\n")[0]
            summaries.append(f"{title}\n\n{result.profile}" if result.profile else str(result))
        contents = [(result[number], path) for number, path in outputs]
        contents += [(sink.data(), path) for sink, path in sinks]
        files = {Path(path): arrays.file_content(path, array) for array, path in contents}
        if request.samples and (samples := samples_content(result)):
            files[Path(request.samples)] = samples
    except CodegenError:
        if sim.last_run:
            summaries.append(str(sim.last_run))
        raise
    finally:  # The timeline of a hang is the one that is most wanted.
        if request.timeline and sim.last_run:
            files[Path(request.timeline)] = timeline_content(sim.last_run, request.timeline)
        write_files(files, _sources(request))
        show(summaries)


def _sources(request: RunRequest) -> list[str]:
    """Lists the files that no output may replace. A buffer may be saved where it came from."""
    attached = request.sim_options
    paths = [request.file, request.stream, attached.setup, request.ct, *request.options.files]
    paths += [path for item in attached.kernel for path in (item, item.partition("=")[2])]
    paths += [path for _, path in attached.source]
    return [path for path in paths if path]
