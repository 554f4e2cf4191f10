"""Runs a Python kernel that uses its core's stream or cascade, and so has to be able to wait.

The kernel has a thread of its own, but never runs at the same time as the model.
"""

from __future__ import annotations

import contextvars
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from codegen.ir.configuration import CoreStream
from codegen.sim.arrays import Array

_MOST_BYTES = 1 << 30


class Transfer(NamedTuple):
    stream: CoreStream
    is_put: bool
    words: Array


class Returned(NamedTuple):
    value: Any


class _Abandoned(BaseException):
    """This unwinds a kernel whose core has been reset, or whose model is gone."""


class KernelCore:
    """A kernel gets this as its keyword-only parameter `core`. Each method waits if it must."""

    def __init__(self) -> None:
        self._outcomes = SimpleQueue[Transfer | Returned | BaseException]()
        self._goes_on = SimpleQueue[bool]()
        self._thread: int | None = None

    def put_stream(self, values: Array | np.generic) -> None:
        """Sends the bytes of a NumPy array or scalar, as 32-bit words."""
        self._put(CoreStream.STREAM, values)

    def get_stream(self, dtype: DTypeLike = np.int32, shape: int | tuple[int, ...] = ()) -> Any:
        """Returns an array of that shape, or without one a scalar."""
        return self._transfer(CoreStream.STREAM, False, np.zeros(shape, dtype))[()]

    def put_cascade(self, values: Array) -> None:
        """Sends the bytes of a NumPy array, as 512-bit values."""
        self._put(CoreStream.CASCADE, values)

    def get_cascade(
        self, dtype: DTypeLike = np.int32, shape: int | tuple[int, ...] | None = None
    ) -> Array:
        """Returns an array of that shape, or without one the lanes of a single value."""
        if shape is None:
            shape = 4 * CoreStream.CASCADE.words // np.dtype(dtype).itemsize
        return self._transfer(CoreStream.CASCADE, False, np.zeros(shape, dtype))

    def _put(self, stream: CoreStream, values: object) -> None:
        if not isinstance(values, np.ndarray | np.generic):
            raise TypeError("a put needs a NumPy array or scalar, whose type gives its width")
        self._transfer(stream, True, np.array(values, order="C"))

    def _transfer(self, stream: CoreStream, is_put: bool, values: Array) -> Array:
        if threading.get_ident() != self._thread:
            raise RuntimeError("`core` works only within the call that it was given to")
        unit = 4 * stream.words
        if values.dtype.hasobject or values.nbytes % unit or values.nbytes > _MOST_BYTES:
            rule = f"numbers in units of {unit} bytes, and up to 1 GiB at once"
            raise ValueError(f"a {stream.name.lower()} carries {rule}, not {values.nbytes} bytes")
        if values.nbytes:
            self._outcomes.put(Transfer(stream, is_put, values.reshape(-1).view(np.uint32)))
            self._await_turn()
        return values

    def _await_turn(self) -> None:
        if not self._goes_on.get():
            self._thread = None
            raise _Abandoned

    def _run(self, function: Callable[..., Any]) -> None:
        outcome: Returned | BaseException
        self._thread = threading.get_ident()
        try:
            self._await_turn()
            outcome = Returned(function(core=self))
        except BaseException as error:
            outcome = error
        self._thread = None
        self._outcomes.put(outcome)


class KernelThread:
    """One call of a kernel. If this is dropped while the kernel waits, the thread ends."""

    def __init__(self, function: Callable[..., Any]) -> None:
        core = self._core = KernelCore()
        self._outcome: object = None
        """The model reads or fills the words of a transfer, so they are kept until it is over."""
        weakref.finalize(self, core._goes_on.put, False).atexit = False
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(core._run, function), daemon=True).start()

    def advance(self) -> Transfer | Returned:
        """Runs the kernel up to its next put or get, or to its end, and raises what it raises."""
        self._core._goes_on.put(True)
        outcome = self._outcome = self._core._outcomes.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome
