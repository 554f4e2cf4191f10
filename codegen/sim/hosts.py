"""The host buffers of a dispatch, made from what the caller passes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from codegen.diag import Code, Loc, counted, error_at
from codegen.ir.control import Program
from codegen.ir.design import HostBuffer
from codegen.sim import arrays
from codegen.sim.arrays import Array
from codegen.support import limits
from codegen.txn.arguments import bind_arguments

_MOST_BYTES = 1 << 39
"""The model's host buffers lie twice as far apart."""


class Host:
    def __init__(self, buffer: HostBuffer, array: Array, is_copy: bool = False) -> None:
        self.buffer = buffer
        self.array = array
        self.is_copy = is_copy
        """The array is a copy, because the model cannot write to the caller's own."""
        self.is_given = True
        """The user has chosen its content."""
        self.used_bytes = array.nbytes
        """The rest of the array is spare room, which is no part of the result."""
        self.content: Array | None = None
        """`new_host` has filled the array from this."""

    def result(self) -> Array:
        if self.used_bytes == self.array.nbytes:
            return self.array
        used = self.array[: -(-self.used_bytes // self.array.itemsize)]
        return arrays.typed(arrays.as_bytes(used), self.buffer.element, self.buffer.shape)


def new_host(buffer: HostBuffer, content: Array | None, loc: Loc) -> Host:
    """Holds the content and then zeros. If nothing says how far a run goes, it gets spare room."""
    size = max(buffer.size_bytes or 0, 0 if content is None else content.nbytes)
    has_room = buffer.is_loose or (buffer.size_bytes is None and content is None)
    room = max(size, limits.UNSIZED_BUFFER_BYTES) if has_room else size
    data = arrays.zeros(room, loc, buffer.name)
    if content is not None:
        data[: content.nbytes] = arrays.as_bytes(content)
    host = Host(buffer, arrays.typed(data, buffer.element, buffer.shape))
    host.used_bytes, host.content, host.is_given = size, content, content is not None
    return host


def hollow_host(buffer: HostBuffer) -> Host:
    """Has the size that `new_host` would give, and no memory. It suits runs that move no data."""
    size = buffer.size_bytes or 0
    if buffer.is_loose or buffer.size_bytes is None:
        size = max(size, limits.UNSIZED_BUFFER_BYTES)
    host = Host(buffer, np.broadcast_to(np.uint8(0), min(size, _MOST_BYTES)))
    host.is_given = False
    return host


def bind_call(
    program: Program, args: Sequence[object], named: Mapping[str, Any]
) -> tuple[list[Host], Sequence[int]]:
    """Sorts the arguments of a call into its buffers and its scalars, which are the integers."""
    positions = {buffer.name.removeprefix("%"): k for k, buffer in enumerate(program.buffers)}
    numbers = {name: value for name, value in named.items() if name not in positions}
    for name, value in numbers.items():
        if not isinstance(value, Integral | np.bool_):
            message = f"{name!r} does not name a buffer, and its value is not an integer"
            raise error_at(Code.USAGE, program.loc, message)
    in_order = [int(item) for item in args if isinstance(item, Integral | np.bool_)]
    scalars = bind_arguments(program, in_order, numbers)
    given = [item for item in args if not isinstance(item, Integral | np.bool_)]
    by_position = {positions[name]: value for name, value in named.items() if name in positions}
    return bind_buffers(program.buffers, given, by_position, program.loc), scalars


def bind_buffers(
    buffers: Sequence[HostBuffer], given: Sequence[object], named: Mapping[int, object], loc: Loc
) -> list[Host]:
    if len(given) > len(buffers):
        message = f"too many arrays: there are {len(given)}, for {counted(len(buffers), 'buffer')}"
        raise error_at(Code.USAGE, loc, message)
    items = dict(enumerate(given))
    for position, item in named.items():
        if items.setdefault(position, item) is not item:
            raise error_at(Code.USAGE, loc, f"{buffers[position].name} is given twice")
    return [_host_for(buffer, items.get(k), loc) for k, buffer in enumerate(buffers)]


def _host_for(buffer: HostBuffer, given: object, loc: Loc) -> Host:
    if given is None:
        return new_host(buffer, None, loc)
    if isinstance(given, Host):
        return given
    if isinstance(given, bytes | bytearray | memoryview):
        given = np.frombuffer(given, np.uint8)
    if not isinstance(given, np.ndarray):
        message = f"{buffer.name} needs a NumPy array or bytes, not a {type(given).__name__}"
        raise error_at(Code.USAGE, loc, message)
    arrays.check_elements(given, buffer, loc)
    if given.flags.c_contiguous and given.flags.writeable:
        return Host(buffer, given)
    return Host(buffer, np.array(given, order="C"), is_copy=True)
