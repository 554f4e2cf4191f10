"""`codegen check` and `codegen explain`, from a design or a bare stream to their answer."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

from codegen.checker.arguments import Ranges
from codegen.checker.check import Checker, Subject
from codegen.checker.explain import explain as explain_op
from codegen.checker.outcome import Call, Trial
from codegen.checker.verdict import Verdict, spelled
from codegen.commands.sim_request import SimRequest, earlier_calls, open_stream, read_inputs, set_up
from codegen.diag import CodegenError, Report
from codegen.driver.inputs import read_file, select, stream_selections
from codegen.driver.options import Selection, as_flags, flags_of
from codegen.ir.design import HostBuffer
from codegen.ir.module import place_of
from codegen.sim.simulator import Simulator, StreamCall, open_design
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream


def check(
    request: SimRequest[Ranges], report: Report, dispatches: int | None = None, budget: float = 1
) -> Verdict:
    """Errors of any kind are in the verdict."""
    checker = Checker(report, dispatches, budget)
    selections = [request.selection]
    with _reporting(report):
        if request.stream is None:
            selections = stream_selections(request.file, request.selection)
    for own in (request._replace(selection=selection) for selection in selections):
        with _reporting(report):
            if opened := open_stream(own, report):
                sim, call = opened
                if len(selections) > 1 and not sim.has_cores:  # The rates are for the others.
                    own = own._replace(sim_options=own.sim_options._replace(core_rates=()))
                named = own._replace(stream=None if own.stream is None else call.stream.name)
                checker.check_stream(_subject(sim, named, None, call.buffers, report), call)
            else:
                _check_design(checker, own, report)
    return checker.verdict()


@contextmanager
def _reporting(report: Report) -> Iterator[None]:
    try:
        yield
    except CodegenError as error:
        report.add(error.diagnostics)


def explain(request: SimRequest[Arguments], op: int, report: Report) -> str:
    if opened := open_stream(request, report):
        return explain_op(*opened, op)
    sim = open_design(request.file, request.selection, request.options, report)
    program = sim.programs.for_stream(request.selection.sequence, report)
    values = bind_either(program, request.args)
    stream = build_stream(program, values, request.options.loader, report)
    return explain_op(sim, StreamCall(stream, program.buffers), op)


def _check_design(checker: Checker, request: SimRequest[Ranges], report: Report) -> None:
    module = read_file(request.file, report)
    entries = select(module.entries, request.selection._replace(single=False))
    if request.selection.sequence is None:  # The set-up is no sequence in question.
        earlier = {call.sequence for call in request.after}
        entries = [entry for entry in entries if entry.name not in earlier] or entries
    for entry in select(entries, Selection(single=bool(request.args))):
        selection = Selection(entry.device, entry.name) if len(module.entries) > 1 else Selection()
        with _reporting(report):
            image = next(image for image in module.images if image.name == entry.device)
            sim = Simulator(module, image, request.options, report)
            buffers = sim.programs.program(entry.name, report).buffers
            own = request._replace(selection=selection)
            subject = _subject(sim, own, entry.name, buffers, report)
            name = f"@{entry.name}"
            if sum(other.name == entry.name for other in module.entries) > 1:
                name += f" of @{entry.device}"
            checker.check_sequence(subject, entry.name, name, request.args)


def _subject(
    sim: Simulator,
    request: SimRequest[Ranges],
    sequence: str | None,
    buffers: Sequence[HostBuffer],
    report: Report,
) -> Subject:
    set_up(sim, request, skips_kernels=True)
    given = {sequence: read_inputs(sim, buffers, request.sim_options.inputs, report)}
    before = earlier_calls(sim, request, report)
    calls_user_code = bool(request.sim_options.setup or sim.kernels)
    is_as_written = not before and not any(request.sim_options._replace(kernel=()))
    spell = partial(_replay, sim, request)
    return Subject(sim, given, before, spell, calls_user_code, is_as_written)


def _replay(sim: Simulator, request: SimRequest[Ranges], trial: Trial) -> str:
    """Spells the `codegen run` that repeats a trial."""

    def arguments(call: Call) -> str:
        return spelled(sim.programs.named(*call))

    file, attached, config, last = request.file, request.sim_options, trial.config, trial.calls[-1]
    path = os.fspath(file) if isinstance(file, str | os.PathLike) else place_of(file).source.name
    count = len(list(takewhile(lambda call: call == last, reversed(trial.calls))))
    earlier = trial.calls[:-count]
    flags = as_flags(
        stream=request.stream,
        loopback_words=attached.loopback_words or None,
        setup=None if callable(attached.setup) else attached.setup,
        **{"in": list(attached.inputs)},
        loopback=list(attached.loopback),
        source=list(attached.source),
        kernel=list(attached.kernel),
        core_rates=list(attached.core_rates),
        device=request.selection.device,
        sequence=(request.selection.sequence and last.sequence) or request.selection.sequence,
        after=[f"{call.sequence}:{arguments(call)}".removesuffix(":") for call in earlier],
        args=arguments(last) or None,
        dispatches=count if count > 1 else None,
    )
    timing = as_flags(
        skip_kernels=sim.skips_code(),
        schedule=None if config.schedule == "eager" else config.schedule,
        seed=config.seed or None,
        buffering=None if config.buffering == "usual" else config.buffering,
        choices=",".join(map(str, config.choices)) or None,
        races=config.finds_races,
        delay=config.delay and (sim.loaded.key_of(config.delay.channel), config.delay.words),
    )
    return shlex.join(["codegen", "run", path, *flags, *flags_of(request.options), *timing])
