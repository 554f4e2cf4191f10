"""The external functions that cores call: Python functions, or C ones."""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import os
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterator
from functools import partial
from traceback import extract_tb
from typing import Any

import numpy as np

from codegen.diag import Code, CodegenError, Diagnostic, Loc, error_at, start_of
from codegen.ir.configuration import CoreStream, KernelCall, ScalarSlot, ViewSlots
from codegen.jit.c_call import call_c, kernel_library
from codegen.jit.compiler import run_compiler
from codegen.jit.toolchain import is_windows
from codegen.sim.arrays import Array, dtype_of
from codegen.sim.kernel_thread import KernelThread, Transfer
from codegen.sim.loader import LoadedDesign
from codegen.support.files import StrPath, read_bytes

Function = Callable[..., Any]

GIVE_THE_DATA = "give the inputs that it comes from with --in, and the kernels with --kernel"


class Kernel:
    def __init__(self, function: Function, cycles: int | None) -> None:
        self.function = function
        self.cycles = cycles
        self.is_c = isinstance(function, CFuncPtr)
        self.takes_core = not self.is_c and _takes_core(function)
        """It can use the stream and the cascade of the core that calls it."""


def _takes_core(function: Function) -> bool:
    try:
        parameter = inspect.signature(function).parameters.get("core")
    except ValueError:  # Some built-in functions have no signature.
        return False
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


@contextlib.contextmanager
def blamed_on(what: str, loc: Loc) -> Iterator[None]:
    """Turns what the user's code raises into a diagnostic. The cause stays attached to it."""
    try:
        yield
    except CodegenError:
        raise
    except (Exception, SystemExit) as error:
        message = f"{what} raised {type(error).__name__}: {error}"
        raise error_at(Code.KERNEL_FAILED, loc, message, _whereabouts(error)) from error


def _whereabouts(error: BaseException) -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    for frame in extract_tb(error.__traceback__):
        if not frame.filename.startswith((package, "<frozen", contextlib.__file__)):
            return f"see {frame.filename}:{frame.lineno}"
    return ""


def c_library(path: StrPath) -> ctypes.CDLL:
    """Loads a shared library, or compiles a C file into one."""
    place, name = start_of(os.fspath(path)), os.path.abspath(path)
    read_bytes(path)  # This gives the usual message for a file that cannot be read.
    if name.endswith(".c"):  # It is preprocessed, so that the cache notices a changed header.
        text = run_compiler(["-std=c11", "-E", name], place)
        name = str(kernel_library(text, place))
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        help = "a kernel is a Python function, a .c file, or a shared library for this machine"
        raise error_at(Code.UNREADABLE_INPUT, place, f"cannot load it: {error}", help) from None


def c_function(library: ctypes.CDLL, name: str) -> Function | None:
    """Finds the library's own function, and not one that it links to, such as libc's `div`."""
    try:
        function = library[name]
    except AttributeError:
        return None
    if is_windows():  # A DLL offers only its own.
        return function
    found = (ctypes.c_char_p * 4)()  # This is a Dl_info, which starts with the file's name.
    ctypes.CDLL(None).dladdr(function, found)
    return function if found[0] and os.path.samefile(found[0], library._name) else None


def c_kernel(path: StrPath, name: str) -> Function:
    found = c_function(c_library(path), name)
    if found is None:
        message = f"this file has no function named {name}"
        raise error_at(Code.UNBOUND_KERNEL, start_of(os.fspath(path)), message)
    return found


def kernel_for(call: KernelCall, kernels: dict[str, Kernel]) -> Kernel | None:
    """A function that is bound takes the place of the one that the design names."""
    if call.name in kernels or call.source is None:
        return kernels.get(call.name)
    key = f"{call.name}={call.source}"
    if key not in kernels:
        function = call.source if callable(call.source) else c_kernel(call.source, call.name)
        kernels[key] = Kernel(function, None)
    return kernels[key]


def require_bound(loaded: LoadedDesign, kernels: dict[str, Kernel]) -> None:
    calls = {call.name: call for core in reversed(loaded.cores.values()) for call in core.calls}
    errors = [
        Diagnostic(
            "error",
            Code.UNBOUND_KERNEL,
            call.loc,
            f"the kernel @{name} is not bound to a function",
            f"pass --kernel {name}=FILE with a .py or .c file, or call model.bind({name!r}, ...)",
        )
        for name, call in calls.items()
        if kernel_for(call, kernels) is None
    ]
    errors += dict.fromkeys(found for core in loaded.cores.values() for found in core.refusals[:1])
    if errors:
        raise CodegenError(sorted(errors, key=lambda error: error.line))


def unused_streams(loaded: LoadedDesign, kernels: dict[str, Kernel]) -> Iterator[Diagnostic]:
    """A stream or a cascade that no op uses is meant for a kernel, which must be able to use it."""
    named: set[tuple[str, CoreStream]] = set()
    for (actor, stream, sends), loc in loaded.stream_ends.items():
        core, op = loaded.cores[actor], "put" if sends else "get"
        # aiecc sets both sides of a cascade, so it may join cores that never use it that way.
        names = ("PUT", "GET") if stream is CoreStream.CASCADE else (op.upper(),)
        if core.is_opaque or any(step.name in names and step.c == stream for step in core.code):
            continue
        bound = [(call, kernels.get(call.name)) for call in core.calls]
        unable = [(call, kernel) for call, kernel in bound if kernel is None or kernel.is_c]
        if not unable or (unable[0][0].name, stream) in named:
            continue
        call, kernel = unable[0]
        named.add((call.name, stream))
        message = (
            f"no op of the core of {core.tile} uses its {stream.name.lower()}, and @{call.name},"
            f" which may, is {'skipped' if kernel is None else 'bound to C, which cannot'}"
        )
        help = f"bind it to a Python function that calls core.{op}_{stream.name.lower()}()"
        # Without a cascade's values the fifos still move, but a stream's far end would stall.
        goes_on = kernel is None and stream is CoreStream.CASCADE
        if goes_on or any(kernel and kernel.takes_core for _, kernel in bound):
            message += "; any waiting there is left out"
            yield Diagnostic("warning", Code.NOT_MODELLED, loc, message, help)
        else:
            yield Diagnostic("error", Code.NOT_MODELLED, loc, message, help)


def call_kernel(
    loaded: LoadedDesign, actor: int, call: KernelCall, kernel: Kernel, is_resumed: bool
) -> None:
    slots, core = loaded.handle.core_slots(actor), loaded.cores[actor]
    if core.reduction and not is_resumed and not _has_inputs(loaded, actor, call, kernel):
        return None
    arguments = [
        _view(loaded, item, slots) if isinstance(item, ViewSlots) else _number(item, slots)
        for item in call.arguments
    ]
    returned: Any
    with blamed_on(f"the kernel @{call.name}", call.loc):
        plain = (argument if argument.ndim else argument.item() for argument in arguments)
        if is_resumed or kernel.takes_core:
            if not is_resumed:
                loaded.waiting_kernels[actor] = KernelThread(partial(kernel.function, *plain))
            outcome = loaded.waiting_kernels[actor].advance()
            if isinstance(outcome, Transfer):
                return _suspend(loaded, actor, outcome)
            del loaded.waiting_kernels[actor]
            returned = outcome.value
        elif isinstance(kernel.function, CFuncPtr):
            returned = np.zeros((), _dtype(call, call.results[0].type)) if call.results else None
            call_c(kernel.function, call, arguments, returned)
        else:
            returned = kernel.function(*plain)
        if not call.results and _is_new_array(returned, arguments):
            raise TypeError("it returns an array, which no core sees; write to a buffer in place")
        values = [returned] if len(call.results) == 1 else list(returned) if call.results else []
        for result, value in zip(call.results, values, strict=True):
            number = np.asarray(value).astype(_dtype(call, result.type), casting="same_kind")
            signed = int.from_bytes(number.reshape(()).tobytes(), "little", signed=True)
            slots[result.slot] = -signed if result.type == "i1" else signed
    largest = max((argument.nbytes // 4 for argument in arguments), default=0)
    loaded.handle.charge(actor, largest if kernel.cycles is None else kernel.cycles)
    return None


def _has_inputs(loaded: LoadedDesign, actor: int, call: KernelCall, kernel: Kernel) -> bool:
    """A check calls a kernel only with known inputs, unless others wait for its streams."""
    unknown, whole_call = loaded.handle.core_unknowns(actor), len(loaded.cores[actor].slots)
    has_unknown = any(unknown[slot] for argument in call.arguments for slot in argument.slots)
    if has_unknown and kernel.takes_core:
        message = f"@{call.name} may use a stream, and gets a value that depends on unknown data"
        raise error_at(Code.UNKNOWN_VALUE, call.loc, message, GIVE_THE_DATA)
    unknown[whole_call] |= has_unknown
    for result in call.results:
        unknown[result.slot] = unknown[whole_call]
    return not unknown[whole_call]


def _suspend(loaded: LoadedDesign, actor: int, transfer: Transfer) -> None:
    ffi, (stream, is_put, words) = loaded.handle.ffi, transfer
    fields = stream, is_put, ffi.from_buffer("uint32_t[]", words), len(words)
    loaded.handle.suspend(actor, ffi.new("npu_transfer *", fields))


def _is_new_array(returned: Any, arguments: list[Array]) -> bool:
    is_array = isinstance(returned, np.ndarray)
    return is_array and not any(np.may_share_memory(returned, given) for given in arguments)


def _dtype(call: KernelCall, element: str) -> np.dtype[Any]:
    dtype = dtype_of(element)
    if dtype is None:
        raise error_at(Code.NOT_MODELLED, call.loc, f"a kernel cannot take or give {element}")
    return dtype


def _number(argument: ScalarSlot, slots: Any) -> Array:
    value, dtype = slots[argument.slot], dtype_of(argument.type) or np.dtype("<i8")
    if argument.type == "i1":
        return np.array(value != 0)
    return np.array(value, f"<i{dtype.itemsize}").view(dtype)


def _view(loaded: LoadedDesign, view: ViewSlots, slots: Any) -> Array:
    memory, dtype = loaded.buffers[slots[view.memory]], dtype_of(view.element)
    data, offset = loaded.data[memory], slots[view.offset]
    sizes, strides = ([slots[slot] for slot in part] for part in (view.sizes, view.strides))
    if dtype is None:  # NumPy has no such type, so each element is a row of bytes.
        dtype, sizes, strides = np.dtype(np.uint8), [*sizes, min(strides, default=1)], [*strides, 1]
    return np.ndarray(sizes or [1], dtype, data, offset, strides or None)
