"""`codegen run`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.cli.sim_options import equip, inputs, position
from codegen.diag.diagnostics import CodegenError, Report
from codegen.driver.inputs import design_and_stream
from codegen.driver.options import Timing
from codegen.ir.design import HostBuffer
from codegen.sim import arrays
from codegen.sim.result import Run, samples_content, timeline_content
from codegen.sim.simulator import open_design, open_for_stream
from codegen.sim.timeline import timeline_format
from codegen.support.files import write_files


def run(arguments: Namespace, report: Report) -> None:
    if arguments.timeline:
        timeline_format(arguments.timeline)
    options = options_of(arguments)
    timing = Timing(arguments.schedule, arguments.seed, arguments.wait_limit, arguments.backend)
    design, stream = design_and_stream(arguments.file, arguments.stream)
    if stream:
        sim = open_for_stream(design, stream, selection_of(arguments), options, report)
    else:
        sim = open_design(arguments.file, selection_of(arguments), options, report)
    if arguments.samples and not (arguments.ct or arguments.profile):
        raise sim.misuse("--samples needs --profile or --ct")
    if arguments.ct:
        sim.programs.load_script(arguments.ct, sim.device)
    sim.skips_kernels = arguments.skip_kernels
    sinks = equip(sim, arguments)

    dispatch: Callable[[], Run]
    if stream:
        if arguments.args or arguments.backend == "firmware" or arguments.ct or arguments.profile:
            raise sim.misuse("a finished stream takes no --args, --backend, --profile or --ct")
        buffers: Sequence[HostBuffer] = sim.stream_buffers(stream, arguments.sequence)
        given = inputs(sim, buffers, arguments.inputs)
        dispatch = partial(sim.run_stream, stream, buffers, given, timing)
    else:
        buffers = sim.program(arguments.sequence).buffers
        given = inputs(sim, buffers, arguments.inputs)
        in_order, named = (
            ([], arguments.args) if isinstance(arguments.args, dict) else (arguments.args, {})
        )
        dispatch = partial(sim.run, arguments.sequence, [*given, *in_order], named, timing)
    outputs = [(position(sim, buffers, key), path) for key, path in arguments.outputs]
    paths = [
        *(path for _, path in (*outputs, *sinks)),
        *filter(None, [arguments.timeline, arguments.samples]),
    ]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise sim.misuse("two outputs would be written to the same file")

    files: dict[Path, bytes] = {}
    summaries = []  # They come last, since the reader of our output may leave early.
    try:
        for _ in range(arguments.dispatches):
            result = dispatch()
            title = str(result).partition("\n")[0]
            summaries.append(f"{title}\n\n{result.profile}" if result.profile else str(result))
        contents = [(result[k], path) for k, path in outputs] + [
            (s.data(), path) for s, path in sinks
        ]
        files = {Path(path): arrays.file_content(path, array) for array, path in contents}
        if arguments.samples and (samples := samples_content(result)):
            files[Path(arguments.samples)] = samples
    except CodegenError:
        summaries += [str(sim.last_run)] if sim.last_run else []
        raise
    finally:  # The timeline of a hang is the one that is most wanted.
        if arguments.timeline and sim.last_run:
            files[Path(arguments.timeline)] = timeline_content(sim.last_run, arguments.timeline)
        write_files(files, _sources(arguments))
        print_lines(summaries)


def _sources(arguments: Namespace) -> list[str]:
    """The files that no output may replace. A buffer may well be saved where it came from."""
    kernels = (path for item in arguments.kernel for path in (item, item.partition("=")[2]))
    fed = (path for _, path in arguments.source)
    single = (getattr(arguments, key) for key in ("file", "stream", "setup", "profile", "ct"))
    return [path for path in (*single, *kernels, *fed) if path]
