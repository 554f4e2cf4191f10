"""The flags that `run` and `check` share: streams, inputs, stand-ins, kernels and faults."""

from __future__ import annotations

import ctypes
import os
import runpy
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from codegen.devices.tiles import Direction
from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import start_of
from codegen.driver.options import Timing
from codegen.ir.design import HostBuffer
from codegen.sim import arrays
from codegen.sim.arrays import Array
from codegen.sim.kernels import blamed_on, c_function, c_library
from codegen.sim.model import Model, Sink, adopt
from codegen.sim.simulator import Simulator
from codegen.support.files import display_name, read_bytes


def flags(arguments: Namespace) -> list[str]:
    """Those of a check that its replay needs too."""
    pairs = {"in": arguments.inputs, "loopback": arguments.loopback, "source": arguments.source}
    single = {
        key: getattr(arguments, key.replace("-", "_"))
        for key in ("stream", "loopback-words", "setup")
    }
    return [
        *(f"--{key}={value}" for key, value in single.items() if value),
        *(f"--{key}={a}={b}" for key, items in pairs.items() for a, b in items),
        *(f"--kernel={item}" for item in arguments.kernel),
    ]


def position(sim: Simulator, buffers: Sequence[HostBuffer], key: str) -> int:
    for number, buffer in enumerate(buffers):
        if key == str(number) or (not key.isdecimal() and key.removeprefix("%") == buffer.name[1:]):
            return number
    choices = ", ".join(f"{k} ({buffer.name})" for k, buffer in enumerate(buffers))
    raise sim.misuse(f"there is no buffer {key!r}", f"the buffers are: {choices or 'none'}")


def inputs(
    sim: Simulator, buffers: Sequence[HostBuffer], files: list[tuple[str, str]]
) -> list[Array | None]:
    given: list[Array | None] = [None] * len(buffers)
    for key, path in files:
        number, place = position(sim, buffers, key), start_of(display_name(path))
        buffer, content = buffers[number], arrays.read_array(path)
        if given[number] is not None:
            raise sim.misuse(f"{buffer.name} is given twice")
        arrays.check_elements(content, buffer, place)
        if buffer.size_bytes is not None and content.nbytes > buffer.size_bytes:
            message = f"it has {content.nbytes:,} bytes, but {buffer.name} {buffer.size_bytes:,}"
            sim.report.warn(Code.BAD_BUFFER, place, message, "the buffer takes the file's size")
        data = arrays.zeros(max(content.nbytes, buffer.size_bytes or 0), place, buffer.name)
        data[: content.nbytes] = arrays.as_bytes(content)
        given[number] = arrays.typed(data, buffer.element, buffer.shape)
    return given


def equip(sim: Simulator, arguments: Namespace) -> list[tuple[Sink, str]]:
    """Binds, attaches and breaks what the flags ask for. Returns the sinks, with their files."""
    model = adopt(sim, arguments.sequence, Timing())
    rates = {sim.channel(name).control: (name, rate) for name, rate in arguments.rate}

    def rate(*names: str) -> float | None:
        found = (rates.pop(sim.channel(name).control, None) for name in names)
        return min((item[1] for item in found if item), default=None)

    for source, to in arguments.loopback:
        model.loopback(source, to, rate=rate(source, to), capacity=arguments.loopback_words)
    for name, path in arguments.source:
        model.source(name, arrays.read_array(path), rate=rate(name))
    sinks = [(model.sink(name, rate=rate(name)), path) for name, path in arguments.sink]
    for name, pace in rates.values():
        (model.sink if sim.channel(name).direction is Direction.MM2S else model.source)(
            name, rate=pace
        )
    for item in arguments.kernel:
        _bind(model, sim, item)
    for name, words in arguments.stall:
        model.stall(name, after=words)
    for name, words in arguments.delay:
        model.delay(name, after=words)
    for columns, factor in arguments.slow:
        model.slow(columns, factor)
    for name in arguments.hold:
        model.hold(name)
    if arguments.setup:
        setup = _script(arguments.setup).get("setup")
        if not callable(setup):
            raise error_at(Code.USAGE, start_of(arguments.setup), "it defines no setup(model)")
        with blamed_on("setup()", start_of(arguments.setup)):
            setup(model)
    return sinks


def _script(path: str) -> dict[str, Any]:
    read_bytes(path)  # This gives the usual message for a file that cannot be read.
    with blamed_on("running it", start_of(path)):
        return runpy.run_path(path)


def _bind(model: Model, sim: Simulator, item: str) -> None:
    """`NAME=FILE` binds one kernel, and `FILE` all that the file has."""
    name, _, path = (
        ("", "", item) if os.path.exists(item) or "=" not in item else item.partition("=")
    )
    holder: dict[str, Any] | ctypes.CDLL = (
        _script(path) if path.endswith(".py") else c_library(path)
    )
    names = [name.removeprefix("@")] if name else sorted(sim.kernel_names())
    found = {
        name: holder.get(name) if isinstance(holder, dict) else c_function(holder, name)
        for name in names
    }
    if not any(map(callable, found.values())):
        message = f"it has no function named {' or '.join(names) or 'like a kernel of the design'}"
        raise error_at(Code.UNBOUND_KERNEL, start_of(path), message)
    for name, function in found.items():
        if callable(function):
            model.bind(name, function)
