"""What `run`, `check` and `explain` are asked to simulate, and what is attached to it."""

from __future__ import annotations

import os
import runpy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from codegen.checker.outcome import Call
from codegen.devices.tiles import Direction
from codegen.diag import Code, Report, error_at, start_of
from codegen.driver.inputs import design_and_stream
from codegen.driver.options import Options, Selection
from codegen.frontend.python.process import with_neighbours
from codegen.ir.design import HostBuffer
from codegen.ir.module import Input
from codegen.sim import arrays
from codegen.sim.hosts import Host, new_host
from codegen.sim.kernels import blamed_on, c_function, c_library
from codegen.sim.model import Model, SetupModel, Sink
from codegen.sim.names import find_channel
from codegen.sim.simulator import Simulator, StreamCall, open_design, open_empty
from codegen.sim.standins import Source
from codegen.support.files import StrPath, display_name, read_bytes
from codegen.txn.arguments import Arguments, bind_either

Pairs = Sequence[tuple[str, str]]
_Args = TypeVar("_Args", covariant=True)


class SimOptions(NamedTuple):
    """Each field holds the values of one flag, and has the name that the parser gives it."""

    inputs: Pairs = ()
    kernel: Sequence[str] = ()
    loopback: Pairs = ()
    loopback_words: int = 0
    source: Pairs = ()
    core_rates: Pairs = ()
    setup: str | Callable[[Model], object] | None = None
    sink: Pairs = ()
    rate: Sequence[tuple[str, float]] = ()
    stall: Sequence[tuple[str, int]] = ()
    delay: Sequence[tuple[str, int]] = ()
    slow: Sequence[tuple[range, int]] = ()
    hold: Sequence[str] = ()


class Earlier(NamedTuple):
    """A dispatch that comes once, before those in question."""

    sequence: str
    args: Arguments = ()


class SimRequest(NamedTuple, Generic[_Args]):
    file: Input
    stream: bytes | StrPath | None
    args: _Args
    selection: Selection
    options: Options
    sim_options: SimOptions = SimOptions()
    after: Sequence[Earlier] = ()


def open_stream(request: SimRequest[object], report: Report) -> tuple[Simulator, StreamCall] | None:
    """Gives None unless the request is about a finished stream."""
    design, stream = design_and_stream(request.file, request.stream, request.selection)
    if stream is None:
        return None
    if design is None:
        sim = open_empty(stream, request.options, report)
    else:
        sim = open_design(design, request.selection, request.options, report, stream)
    if request.args:
        raise sim.misuse("a finished stream takes no --args")
    return sim, sim.stream_call(stream, request.selection.sequence, report)


def earlier_calls(sim: Simulator, request: SimRequest[object], report: Report) -> tuple[Call, ...]:
    names = [entry.name for entry in sim.programs.entries]
    for call in request.after:
        if call.sequence not in names:
            message = f"--after names @{call.sequence}, which is no sequence of this device"
            raise sim.misuse(message, f"it has: {', '.join(f'@{n}' for n in names) or 'none'}")
    programs = (sim.programs.program(call.sequence, report) for call in request.after)
    pairs = zip(programs, request.after, strict=True)
    return tuple(Call(own.name, tuple(bind_either(own, call.args))) for own, call in pairs)


def find_buffer(sim: Simulator, buffers: Sequence[HostBuffer], key: str) -> int:
    for number, buffer in enumerate(buffers):
        if key == str(number) or (not key.isdecimal() and key.removeprefix("%") == buffer.name[1:]):
            return number
    choices = ", ".join(f"{k} ({buffer.name})" for k, buffer in enumerate(buffers))
    raise sim.misuse(f"there is no buffer {key!r}", f"the buffers are: {choices or 'none'}")


def read_inputs(
    sim: Simulator, buffers: Sequence[HostBuffer], files: Pairs, report: Report
) -> list[Host | None]:
    given: list[Host | None] = [None] * len(buffers)
    for key, path in files:
        number, place = find_buffer(sim, buffers, key), start_of(display_name(path))
        buffer, content = buffers[number], arrays.read_array(path)
        if given[number] is not None:
            raise sim.misuse(f"{buffer.name} is given twice")
        arrays.check_elements(content, buffer, place)
        if buffer.size_bytes is not None and content.nbytes > buffer.size_bytes:
            sizes = f"{content.nbytes:,} bytes, but {buffer.name} only {buffer.size_bytes:,}"
            help = "the buffer takes the file's size"
            report.warn(Code.BAD_BUFFER, place, f"this file has {sizes}", help)
        given[number] = new_host(buffer, content, place)
    return given


def set_up(
    sim: Simulator, request: SimRequest[object], skips_kernels: bool
) -> list[tuple[Sink, str]]:
    """Attaches the stand-ins, kernels and faults. Returns each sink with the path of its file."""
    model, options = SetupModel(sim, request.selection.sequence, skips_kernels), request.sim_options
    sim.core_programs.has_data = bool(options.inputs or options.source or options.setup)
    for tile, text in sorted(options.core_rates, key=lambda pair: pair[0] == "all"):
        model.core_rates(tile, text)
    rates = {find_channel(sim.loaded, name): (name, rate) for name, rate in options.rate}

    def take_rate(*names: str) -> float | None:
        found = (rates.pop(find_channel(sim.loaded, name), None) for name in names)
        return min((rate for _, rate in filter(None, found)), default=None)

    for source, to in options.loopback:
        model.loopback(source, to, rate=take_rate(source, to), capacity=options.loopback_words)
    for name, path in options.source:
        model.source(name, arrays.read_array(path), rate=take_rate(name))
    sinks = [(model.sink(name, rate=take_rate(name)), path) for name, path in options.sink]
    for channel, (name, rate) in rates.items():
        if channel.direction is Direction.MM2S:
            model.sink(name, rate=rate)
        else:
            sim.attach(Source(channel, None, rate, is_default=True))
    for item in options.kernel:
        _bind(model, sim, item)
    for name, words in options.stall:
        model.stall(name, after=words)
    for name, words in options.delay:
        model.delay(name, after=words)
    for columns, factor in options.slow:
        model.slow(columns, factor)
    for name in options.hold:
        model.hold(name)
    if callable(options.setup):
        options.setup(model)
    elif options.setup:
        with _script(options.setup) as names:
            setup, loc = names.get("setup"), start_of(options.setup)
            if not callable(setup):
                raise error_at(Code.USAGE, loc, "this file defines no setup(model)")
            with blamed_on("setup()", loc):
                setup(model)
    return sinks


@contextmanager
def _script(path: str) -> Iterator[dict[str, Any]]:
    """Executes a file, and yields its names. It can import its neighbours until the block ends."""
    read_bytes(path)  # This gives the usual message for a file that cannot be read.
    with with_neighbours(path):
        with blamed_on("running this file", start_of(path)):
            names = runpy.run_path(path)
        yield names


def _bind(model: Model, sim: Simulator, item: str) -> None:
    """`NAME=FILE` binds one kernel, and `FILE` all that the file has."""
    name, path = ("", item) if os.path.exists(item) or "=" not in item else item.split("=", 1)
    names = [name.removeprefix("@")] if name else sorted(sim.kernel_names())
    if path.endswith(".py"):
        with _script(path) as defined:
            found = {n: defined.get(n) for n in names}
    else:
        library = c_library(path)
        found = {n: c_function(library, n) for n in names}
    if not any(map(callable, found.values())):
        wanted = " or ".join(names) or "like a kernel of the design"
        message = f"this file has no function named {wanted}"
        raise error_at(Code.UNBOUND_KERNEL, start_of(path), message)
    for name, function in found.items():
        if callable(function):
            model.bind(name, function)
