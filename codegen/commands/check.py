"""`codegen check` and `codegen explain`, from a design or a bare stream to their answer."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from codegen.checker.arguments import Ranges
from codegen.checker.check import Checker
from codegen.checker.explain import explain as explain_op
from codegen.checker.verdict import Verdict, spelled
from codegen.commands.sim_options import SimOptions, read_inputs, set_up
from codegen.diag.diagnostics import CodegenError, Report
from codegen.driver.inputs import design_and_stream, read_file, select
from codegen.driver.options import Options, Selection, as_flags, flags_of
from codegen.driver.pipeline import for_stream
from codegen.ir.design import HostBuffer
from codegen.ir.module import Input, place_of
from codegen.sim.config import RunConfig
from codegen.sim.model import Model, SetupModel
from codegen.sim.simulator import Simulator, open_design, open_for_stream
from codegen.support.files import StrPath
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream
from codegen.txn.stream import Stream


class CheckRequest(NamedTuple):
    file: Input
    stream: bytes | StrPath | None
    args: Ranges
    selection: Selection
    options: Options
    sim_options: SimOptions = SimOptions()
    setup: Callable[[Model], object] | None = None


def check(request: CheckRequest, report: Report) -> Verdict:
    """Errors of any kind are in the verdict."""
    checker = Checker(report)
    try:
        design, stream = design_and_stream(request.file, request.stream)
        if stream:
            _check_stream(checker, design, stream, request, report)
        else:
            _check_design(checker, request, report)
    except CodegenError as error:
        report.add(error.diagnostics)
    return checker.verdict()


def explain(
    file: Input,
    stream: bytes | StrPath | None,
    args: Arguments,
    op: int,
    selection: Selection,
    options: Options,
    report: Report,
) -> str:
    design, read = design_and_stream(file, stream)
    if read:
        sim = open_for_stream(design, read, selection, options, report)
        if args:
            raise sim.misuse("a finished stream takes no --args")
        return explain_op(sim, read, sim.stream_call(read, selection.sequence, report).buffers, op)
    sim = open_design(file, selection, options, report)
    program = for_stream(sim.programs.program(selection.sequence, report))
    built = build_stream(program, bind_either(program, args), options.loader, report)
    return explain_op(sim, built, program.buffers, op)


def _check_design(checker: Checker, request: CheckRequest, report: Report) -> None:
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


def _check_stream(
    checker: Checker, design: Input | None, stream: Stream, request: CheckRequest, report: Report
) -> None:
    sim = open_for_stream(design, stream, request.selection, request.options, report)
    if request.args:
        raise sim.misuse("a finished stream takes no --args")
    call = sim.stream_call(stream, request.selection.sequence, report)
    call = call._replace(given=_prepare(sim, request, report, call.buffers))
    named = request._replace(stream=None if design is None else stream.name)
    checker.check_stream(sim, stream, call, partial(_replay, sim, named))


def _prepare(
    sim: Simulator, request: CheckRequest, report: Report, buffers: Sequence[HostBuffer]
) -> Sequence[object]:
    """Attaches the user's stand-ins and kernels. Returns what the buffers start with."""
    set_up(sim, request.selection.sequence, request.sim_options)
    if request.setup:
        request.setup(SetupModel(sim, request.selection.sequence))
    return read_inputs(sim, buffers, request.sim_options.inputs, report)


def _replay(
    sim: Simulator, request: CheckRequest, arguments: Mapping[str, int], config: RunConfig
) -> str:
    """Spells the `codegen run` that repeats one run of the check."""
    file, attached = request.file, request.sim_options
    path = os.fspath(file) if isinstance(file, str | os.PathLike) else place_of(file).source.name
    flags = as_flags(
        stream=request.stream,
        loopback_words=attached.loopback_words or None,
        setup=attached.setup,
        **{"in": list(attached.inputs)},
        loopback=list(attached.loopback),
        source=list(attached.source),
        kernel=list(attached.kernel),
        device=request.selection.device,
        sequence=request.selection.sequence,
        args=spelled(arguments) or None,
    )
    timing = as_flags(
        skip_kernels=bool(sim.kernel_names() - sim.kernels.keys()),
        schedule=None if config.schedule == "eager" else config.schedule,
        seed=config.seed or None,
        delay=config.delay and (sim.loaded.key_of(config.delay.channel), config.delay.words),
    )
    return shlex.join(["codegen", "run", path, *flags, *flags_of(request.options), *timing])
