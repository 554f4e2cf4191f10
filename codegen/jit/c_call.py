"""Calls a kernel in C so that a crash, `exit` or Ctrl-C ends only the run."""

from __future__ import annotations

import ctypes
import signal
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codegen.diag import Code, CodegenError, Loc, error_at
from codegen.ir.configuration import KernelCall
from codegen.jit.compiler import shared_library
from codegen.jit.toolchain import is_windows
from codegen.support.files import shipped

_C_TYPES = {
    "bool": "_Bool",
    "float32": "float",
    "float64": "double",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_callers: dict[str, Callable[..., int]] = {}
"""Holds an `npu_call_kernel` for each C statement that one was compiled for."""
_one_call_at_a_time = threading.Lock()
_HAS_EXITED = -1


def kernel_library(source: bytes, loc: Loc) -> Path:
    """Compiles a kernel's C, so that `call_c` notices each way in which it may end the process."""
    return shared_library({"kernel.c": source} | _runtime_file("exits.c"), loc)


def call_c(
    function: Any, call: KernelCall, arguments: list[NDArray[Any]], result: NDArray[Any] | None
) -> None:
    """As on a core, a buffer is passed as a bare pointer. What is returned goes into `result`."""
    types = tuple(None if argument.ndim else argument.dtype for argument in arguments)
    caller = _caller(_statement(types, None if result is None else result.dtype), call.loc)
    values = [np.array(a.ctypes.data, np.uintp) if a.ndim else a for a in arguments]
    if result is not None:
        values.append(result)
    addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    try:
        with _one_call_at_a_time:
            number = caller(function, addresses)
    except OSError as error:  # This is how ctypes reports a crash on Windows.
        raise _crash(call, str(error)) from None
    if number == signal.SIGINT:
        signal.raise_signal(number)
        raise KeyboardInterrupt  # The kernel cannot go on, whatever the handler has done.
    if number == _HAS_EXITED:
        message = f"the kernel @{call.name} tried to exit the process"
        raise error_at(Code.KERNEL_FAILED, call.loc, message, "make it return instead")
    if number:
        raise _crash(call, signal.strsignal(number))


def _crash(call: KernelCall, cause: str | None) -> CodegenError:
    help = "check that its parameters match this call, and that it stays within its buffers"
    return error_at(Code.KERNEL_FAILED, call.loc, f"the kernel @{call.name} crashed: {cause}", help)


@cache
def _statement(arguments: tuple[np.dtype[Any] | None, ...], result: np.dtype[Any] | None) -> str:
    """Writes the call in C. None stands for a pointer among the arguments, and for no result."""
    types = ["void *" if dtype is None else _c_type(dtype) for dtype in arguments]
    returned = "void" if result is None else _c_type(result)
    values = ", ".join(f"*({name} *)values[{k}]" for k, name in enumerate(types))
    call = f"(({returned} (*)({', '.join(types) or 'void'}))kernel)({values})"
    return (
        f"(void)values, {call}"
        if result is None
        else f"*({returned} *)values[{len(types)}] = {call}"
    )


def _c_type(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _C_TYPES:
        raise TypeError(f"C has no type for a number of {dtype.name}; bind a Python function")
    return _C_TYPES[dtype.name]


def _runtime_file(name: str) -> dict[str, bytes]:
    return {name: (shipped("runtime_c") / "kernels" / name).read_bytes()}


def _caller(statement: str, loc: Loc) -> Callable[..., int]:
    if statement not in _callers:
        _callers[statement] = ctypes.CDLL(str(caller_library(statement, loc))).npu_call_kernel
    return _callers[statement]


def caller_library(statement: str, loc: Loc) -> Path:
    signature = f"#define CALL(kernel, values) {statement}\n"
    files = _runtime_file("call_windows.c" if is_windows() else "call.c")
    return shared_library(files | {"signature.h": signature.encode()}, loc)
