"""`codegen run`."""

from __future__ import annotations

import ctypes
import os
import runpy
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from codegen.cli.output import print_lines
from codegen.cli.parser import options_of, selection_of
from codegen.codes import Code
from codegen.devices.tiles import Direction
from codegen.diagnostics import CodegenError, Report, refuse
from codegen.files import display_name, read_bytes, write_files
from codegen.ir.design import HostBuffer
from codegen.model import arrays
from codegen.model.api import Model, Sink, adopt
from codegen.model.arrays import Array
from codegen.model.kernels import blamed_on, c_function, c_library
from codegen.model.result import Run, timeline_content
from codegen.model.timeline import check_timeline_path
from codegen.model.workbench import Workbench, bare_array, open_design
from codegen.options import Timing
from codegen.source import start_of
from codegen.txn.reader import Stream, stream_if_any


def run(arguments: Namespace, report: Report) -> None:
    if arguments.timeline:
        check_timeline_path(arguments.timeline)
    options = options_of(arguments)
    timing = Timing(arguments.schedule, arguments.seed, arguments.wait_limit, arguments.backend)
    stream = stream_if_any(arguments.file)
    if stream and not arguments.stream:
        bench = bare_array(stream.header.device, start_of(stream.name), options, report)
    else:
        bench = open_design(arguments.file, selection_of(arguments), options, report)
        stream = arguments.stream and Stream(
            display_name(arguments.stream), read_bytes(arguments.stream)
        )
    sinks = _equip(adopt(bench, arguments.sequence, timing), bench, arguments)

    dispatch: Callable[[], Run]
    if stream:
        if arguments.args or arguments.backend != "txn":
            raise bench.misuse("a finished stream takes neither --args nor another --backend")
        buffers: Sequence[HostBuffer] = bench.stream_buffers(stream, arguments.sequence)
        given = _inputs(bench, buffers, arguments.inputs)
        dispatch = partial(bench.run_stream, stream, buffers, given, timing)
    else:
        buffers = bench.program(arguments.sequence).buffers
        given = _inputs(bench, buffers, arguments.inputs)
        in_order, named = (
            ([], arguments.args) if isinstance(arguments.args, dict) else (arguments.args, {})
        )
        dispatch = partial(bench.run, arguments.sequence, [*given, *in_order], named, timing)
    outputs = [(_position(bench, buffers, key), path) for key, path in arguments.outputs]
    paths = [*(path for _, path in (*outputs, *sinks)), *filter(None, [arguments.timeline])]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise bench.misuse("two outputs would be written to the same file")

    files: dict[Path, bytes] = {}
    summaries = []  # They come last, since the reader of our output may leave early.
    try:
        for _ in range(arguments.dispatches):
            result = dispatch()
            summaries.append(str(result))
        contents = [(result[k], path) for k, path in outputs] + [
            (s.data(), path) for s, path in sinks
        ]
        files = {Path(path): arrays.file_content(path, array) for array, path in contents}
    except CodegenError:
        summaries += [str(bench.last_run)] if bench.last_run else []
        raise
    finally:  # The timeline of a hang is the one that is most wanted.
        if arguments.timeline and bench.last_run:
            files[Path(arguments.timeline)] = timeline_content(bench.last_run, arguments.timeline)
        write_files(files, _sources(arguments))
        print_lines(summaries)


def _sources(arguments: Namespace) -> list[str]:
    """The files that no output may replace. A buffer may well be saved where it came from."""
    kernels = (path for item in arguments.kernel for path in (item, item.partition("=")[2]))
    fed = (path for _, path in arguments.source)
    return [p for p in (arguments.file, arguments.stream, arguments.setup, *kernels, *fed) if p]


def _position(bench: Workbench, buffers: Sequence[HostBuffer], key: str) -> int:
    for position, buffer in enumerate(buffers):
        if key == str(position) or (
            not key.isdecimal() and key.removeprefix("%") == buffer.name[1:]
        ):
            return position
    choices = ", ".join(f"{k} ({buffer.name})" for k, buffer in enumerate(buffers))
    raise bench.misuse(f"there is no buffer {key!r}", f"the buffers are: {choices or 'none'}")


def _inputs(
    bench: Workbench, buffers: Sequence[HostBuffer], files: list[tuple[str, str]]
) -> list[Array | None]:
    given: list[Array | None] = [None] * len(buffers)
    for key, path in files:
        position, place = _position(bench, buffers, key), start_of(display_name(path))
        buffer, content = buffers[position], arrays.read_array(path)
        if given[position] is not None:
            raise bench.misuse(f"{buffer.name} is given twice")
        arrays.check_elements(content, buffer, place)
        if buffer.size_bytes is not None and content.nbytes > buffer.size_bytes:
            message = f"it has {content.nbytes:,} bytes, but {buffer.name} {buffer.size_bytes:,}"
            bench.report.warn(Code.BAD_BUFFER, place, message, "the buffer takes the file's size")
        data = arrays.zeros(max(content.nbytes, buffer.size_bytes or 0), place, buffer.name)
        data[: content.nbytes] = arrays.as_bytes(content)
        given[position] = arrays.typed(data, buffer.element, buffer.shape)
    return given


def _equip(model: Model, bench: Workbench, arguments: Namespace) -> list[tuple[Sink, str]]:
    """Binds, attaches and breaks what the flags ask for. Returns the sinks, with their files."""
    rates = {bench.channel(name).control: (name, rate) for name, rate in arguments.rate}

    def rate(*names: str) -> float | None:
        found = (rates.pop(bench.channel(name).control, None) for name in names)
        return min((item[1] for item in found if item), default=None)

    for source, to in arguments.loopback:
        model.loopback(source, to, rate=rate(source, to), capacity=arguments.loopback_words)
    for name, path in arguments.source:
        model.source(name, arrays.read_array(path), rate=rate(name))
    sinks = [(model.sink(name, rate=rate(name)), path) for name, path in arguments.sink]
    for name, pace in rates.values():
        (model.sink if bench.channel(name).direction is Direction.MM2S else model.source)(
            name, rate=pace
        )
    for item in arguments.kernel:
        _bind(model, bench, item)
    for name, words in arguments.stall:
        model.stall(name, after=words)
    for name in arguments.hold:
        model.hold(name)
    if arguments.setup:
        setup = _script(arguments.setup).get("setup")
        if not callable(setup):
            raise refuse(Code.USAGE, start_of(arguments.setup), "it defines no setup(model)")
        with blamed_on("setup()", start_of(arguments.setup)):
            setup(model)
    return sinks


def _script(path: str) -> dict[str, Any]:
    read_bytes(path)  # This gives the usual message for a file that cannot be read.
    with blamed_on("running it", start_of(path)):
        return runpy.run_path(path)


def _bind(model: Model, bench: Workbench, item: str) -> None:
    """`NAME=FILE` binds one kernel, and `FILE` all that the file has."""
    name, _, path = (
        ("", "", item) if os.path.exists(item) or "=" not in item else item.partition("=")
    )
    holder: dict[str, Any] | ctypes.CDLL = (
        _script(path) if path.endswith(".py") else c_library(path)
    )
    names = [name.removeprefix("@")] if name else sorted(bench.kernel_names())
    found = {
        name: holder.get(name) if isinstance(holder, dict) else c_function(holder, name)
        for name in names
    }
    if not any(map(callable, found.values())):
        message = f"it has no function named {' or '.join(names) or 'like a kernel of the design'}"
        raise refuse(Code.UNBOUND_KERNEL, start_of(path), message)
    for name, function in found.items():
        if callable(function):
            model.bind(name, function)
