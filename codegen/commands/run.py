"""`codegen run`: dispatches a design or a stream on the model, and saves what comes out."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from codegen.checker.depths import advise_depths
from codegen.checker.outcome import Call, Trial
from codegen.checker.runner import Runner
from codegen.commands.sim_request import (
    Pairs,
    SimRequest,
    earlier_calls,
    find_buffer,
    open_stream,
    read_inputs,
    set_up,
)
from codegen.diag import CodegenError, Report
from codegen.prover.budget import Budget
from codegen.sim import arrays
from codegen.sim.config import RunConfig
from codegen.sim.hangs import Hang
from codegen.sim.made_up import made_up
from codegen.sim.names import find_channel
from codegen.sim.result import samples_content, timeline_content, timeline_format
from codegen.sim.simulator import SequenceCall, Workload, open_design
from codegen.support.files import write_files
from codegen.txn.arguments import bind_either


class RunOptions(NamedTuple):
    dispatches: int
    ct: str | None
    outputs: Pairs
    timeline: str | None
    timeline_rows: Sequence[str]
    timeline_cycles: range | None
    samples: str | None


def run(
    request: SimRequest[list[int] | dict[str, int]],
    config: RunConfig,
    wanted: RunOptions,
    report: Report,
    show: Callable[[list[str]], None],
) -> None:
    """`show` gets the summary of each dispatch at the end, even if the last one has failed."""
    sequence, profile, args = request.selection.sequence, request.options.profile, request.args
    if wanted.timeline:
        timeline_format(wanted.timeline)
    if opened := open_stream(request, report):
        sim, call = opened
        if config.backend == "firmware" or wanted.ct or profile:
            raise sim.misuse("a finished stream takes no --backend, --profile or --ct")
    else:
        sim = open_design(request.file, request.selection, request.options, report)
    if wanted.samples and not (wanted.ct or profile):
        raise sim.misuse("--samples needs --profile or --ct")
    if (wanted.timeline_rows or wanted.timeline_cycles) and not wanted.timeline:
        raise sim.misuse("--timeline-rows and --timeline-cycles need --timeline")
    if wanted.ct:
        sim.programs.load_script(wanted.ct, sim.device)
    sinks = set_up(sim, request, config.skips_kernels)

    buffers = call.buffers if opened else sim.programs.program(sequence, report).buffers
    given = read_inputs(sim, buffers, request.sim_options.inputs, report)
    if opened:
        workload: Workload = call._replace(given=given)
        own = Call()
    else:
        program = sim.programs.program(sequence, report)
        own = Call(program.name, tuple(bind_either(program, args)))
        workload = SequenceCall(sequence, [*given, *own.values])
    earlier = earlier_calls(sim, request, report)
    filled = {own.sequence: given}
    workloads = chain(
        (SequenceCall(c.sequence, [*filled.get(c.sequence, ()), *c.values]) for c in earlier),
        repeat(workload, wanted.dispatches),
    )
    outputs = [(find_buffer(sim, buffers, key), path) for key, path in wanted.outputs]
    paths = [path for _, path in (*outputs, *sinks)]
    paths += filter(None, [wanted.timeline, wanted.samples])
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise sim.misuse("two outputs would be written to the same file")

    runner = Runner(sim, Budget(), filled, call if opened else None)
    hang, count = None, 0
    files: dict[Path, bytes] = {}
    summaries = []  # They come last, since the reader of our output may leave early.
    try:
        for count, each in enumerate(workloads, 1):
            has_next = count < len(earlier) + wanted.dispatches
            result = sim.run(each, config._replace(keeps_delays=has_next), report)
            title = str(result).partition("\n")[0]
            summaries.append(f"{title}\n\n{result.profile}" if result.profile else str(result))
        origins = [(buffers[number].name, result._made_up[number]) for number, _ in outputs]
        for name, _ in request.sim_options.sink:
            origin = sim.made_up.origin(find_channel(sim.loaded, name))
            origins.append((f"the sink of {name}", origin))
        for what, origin in origins:
            if origin:
                raise CodegenError([made_up(what, origin, result._loc, is_error=True)])
        contents = [(result[number], path) for number, path in outputs]
        contents += [(sink.data(), path) for sink, path in sinks]
        files = {Path(path): arrays.file_content(path, array) for array, path in contents}
        if wanted.samples and (samples := samples_content(result)):
            files[Path(wanted.samples)] = samples
    except CodegenError as failure:
        hang = next((found for found in failure.diagnostics if isinstance(found, Hang)), None)
        if sim.last_run:
            summaries.append(str(sim.last_run))
        raise
    finally:  # The timeline of a hang is the one that is most wanted.
        if wanted.timeline and sim.last_run:
            cut = wanted.timeline_rows, wanted.timeline_cycles
            try:
                files[Path(wanted.timeline)] = timeline_content(sim.last_run, wanted.timeline, *cut)
            except CodegenError as error:  # A cut that shows nothing must not cost the outputs.
                report.add(error.diagnostics)
        write_files(files, _sources(request, wanted))
        if hang:
            report.activity = "trying other depths", None
            runner.restore_inputs()
            calls = (*earlier, *[own] * (count - len(earlier)))[:count]
            advise_depths(hang, runner, Trial(calls, config))
        show(summaries)


def _sources(request: SimRequest[object], wanted: RunOptions) -> list[str]:
    """Lists the files that no output may replace. A buffer may be saved where it came from."""
    attached = request.sim_options
    paths = [request.file, request.stream, attached.setup, wanted.ct, *request.options.files]
    paths += [path for item in attached.kernel for path in (item, item.partition("=")[2])]
    paths += [path for _, path in attached.source]
    return [path for path in paths if isinstance(path, str)]
