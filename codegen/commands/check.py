"""`codegen check` and `codegen explain`, from a design or a bare stream to their answer."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import partial

from codegen.analysis.backends import for_stream
from codegen.checker.arguments import Ranges
from codegen.checker.check import Checker
from codegen.checker.explain import explain as explain_op
from codegen.checker.verdict import Verdict, spelled
from codegen.commands.sim_request import SimRequest, open_stream, read_inputs, set_up
from codegen.diag import CodegenError, Report
from codegen.driver.inputs import read_file, select
from codegen.driver.options import Selection, as_flags, flags_of
from codegen.ir.design import HostBuffer
from codegen.ir.module import place_of
from codegen.sim.config import RunConfig
from codegen.sim.hosts import Host
from codegen.sim.simulator import Simulator, StreamCall, open_design
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream


def check(request: SimRequest[Ranges], report: Report, dispatches: int = 1) -> Verdict:
    """Errors of any kind are in the verdict."""
    checker = Checker(report, dispatches)
    try:
        if opened := open_stream(request, report):
            sim, call = opened
            prepare = partial(_prepare, sim, request, report)
            named = request._replace(stream=None if request.stream is None else call.stream.name)
            checker.check_stream(sim, call, prepare, partial(_replay, sim, named))
        else:
            _check_design(checker, request, report)
    except CodegenError as error:
        report.add(error.diagnostics)
    return checker.verdict()


def explain(request: SimRequest[Arguments], op: int, report: Report) -> str:
    if opened := open_stream(request, report):
        return explain_op(*opened, op)
    sim = open_design(request.file, request.selection, request.options, report)
    program = for_stream(sim.programs.program(request.selection.sequence, report))
    values = bind_either(program, request.args)
    stream = build_stream(program, values, request.options.loader, report)
    return explain_op(sim, StreamCall(stream, program.buffers), op)


def _check_design(checker: Checker, request: SimRequest[Ranges], report: Report) -> None:
    module = read_file(request.file, report)
    for entry in select(module.entries, request.selection._replace(single=bool(request.args))):
        selection = Selection(entry.device, entry.name) if len(module.entries) > 1 else Selection()
        try:
            image = next(image for image in module.images if image.name == entry.device)
            sim = Simulator(module, image, request.options, report)
            prepare = partial(_prepare, sim, request, report)
            replay = partial(_replay, sim, request._replace(selection=selection))
            checker.check_sequence(sim, entry.name, request.args, prepare, replay)
        except CodegenError as error:
            report.add(error.diagnostics)


def _prepare(
    sim: Simulator, request: SimRequest[Ranges], report: Report, buffers: Sequence[HostBuffer]
) -> Sequence[Host | None]:
    set_up(sim, request, skips_kernels=True)
    return read_inputs(sim, buffers, request.sim_options.inputs, report)


def _replay(
    sim: Simulator,
    request: SimRequest[Ranges],
    arguments: Mapping[str, int],
    config: RunConfig,
    dispatches: int,
) -> str:
    """Spells the `codegen run` that repeats one run of the check."""
    file, attached = request.file, request.sim_options
    path = os.fspath(file) if isinstance(file, str | os.PathLike) else place_of(file).source.name
    flags = as_flags(
        stream=request.stream,
        loopback_words=attached.loopback_words or None,
        setup=None if callable(attached.setup) else attached.setup,
        **{"in": list(attached.inputs)},
        loopback=list(attached.loopback),
        source=list(attached.source),
        kernel=list(attached.kernel),
        device=request.selection.device,
        sequence=request.selection.sequence,
        args=spelled(arguments) or None,
        dispatches=dispatches if dispatches > 1 else None,
    )
    timing = as_flags(
        skip_kernels=bool(sim.unbound_kernels()),
        schedule=None if config.schedule == "eager" else config.schedule,
        seed=config.seed or None,
        delay=config.delay and (sim.loaded.key_of(config.delay.channel), config.delay.words),
    )
    return shlex.join(["codegen", "run", path, *flags, *flags_of(request.options), *timing])
