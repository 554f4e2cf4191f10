"""The C model, loaded: its lifetime, its events, and its enumerations by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from codegen.devices import Device
from codegen.diag import Code, Loc, error_at
from codegen.jit.compiler import load_library
from codegen.sim.arrays import as_bytes
from codegen.support.files import shipped

_libraries: list[tuple[Any, Any]] = []
"""This holds the `ffi` and `lib` of the model once they are loaded."""


def model_files() -> dict[str, bytes]:
    return {
        path.name: path.read_bytes() for path in (shipped("runtime_c") / "model").glob("*.[ch]")
    }


def model_headers(files: Iterable[str]) -> list[str]:
    subjects = sorted(name for name in files if name.startswith("npu_check_"))
    return ["npu_requests.h", "npu_model.h", *subjects]


class ModelHandle:
    """One `npu_model`. `handle.add_core(...)` calls `npu_model_add_core(model, ...)`."""

    def __init__(self, device: Device, loc: Loc) -> None:
        if not _libraries:
            files = model_files()
            _libraries.append(load_library(files, model_headers(files), loc))
        ffi, lib = self.ffi, self.lib = _libraries[0]
        listener = self._listener = _Listener()
        hook = ffi.callback("npu_hook", listener.hear, False, listener.fail)
        dmas = sum(device.has_dma(column, 0) << column for column in range(min(device.columns, 64)))
        shape = ffi.new("npu_device *")
        shape.columns, shape.rows = device.columns, device.rows
        shape.memtile_rows = device.memtile_rows
        shape.is_ve2, shape.has_pad_value = device.is_ve2, device.has_pad_value
        shape.aperture, shape.shim_dmas = device.aperture, dmas
        shape.has_edge_windows = device.name.startswith("npu1")
        shape.route_words = 8 if device.name.startswith("npu2") else 48
        model = lib.npu_model_new(shape, hook)
        if not model:
            raise error_at(Code.UNSUPPORTED_DEVICE, loc, f"the model cannot hold {device.name}")
        self._model = ffi.gc(model, lambda model, hook=hook: lib.npu_model_delete(model))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function, model = getattr(self.lib, f"npu_model_{name}"), self._model
        listener = self._listener

        def call(*arguments: object) -> Any:
            result = function(model, *arguments)
            if listener.error:
                error, listener.error = listener.error, None
                raise error
            return result

        setattr(self, name, call)
        return call

    def address(self, function: str | None = None) -> int:
        """Gives the address of the model, or of one of its functions."""
        pointer = getattr(self.lib, f"npu_model_{function}") if function else self._model
        return int(self.ffi.cast("uintptr_t", pointer))

    def snapshot(self) -> Any:
        """Saves the whole model, for `restore`."""
        saved = self.save()
        if not saved:
            raise MemoryError
        return self.ffi.gc(saved, self.lib.npu_model_discard)

    def map_hosts(self, arrays: Sequence[Any], has_data: bool) -> None:
        """Maps these arrays as the first host buffers, and leaves the other arguments empty."""
        ffi = self.ffi
        self.unmap_arguments()
        for number, array in enumerate(arrays):
            data = ffi.from_buffer("uint8_t[]", as_bytes(array)) if has_data else ffi.NULL
            self.map(number, data, array.nbytes)

    def listen(self, handler: Callable[[Any], None] | None) -> None:
        """The handler gets each `npu_event`. What it raises stops the run, and comes out of it."""
        self._listener.handler = handler

    def name(self, enumeration: str, value: int) -> str:
        """Names a value without its prefix, such as `LOCK` for NPU_STATE_LOCK."""
        return _names(self.ffi, enumeration)[value]

    def actor(self, id: int) -> Any:
        """Describes an actor in a new `npu_actor`."""
        description = self.ffi.new("npu_actor *")
        self.describe(id, description)
        return description

    def copy_of(self, function: str, *arguments: object) -> bytes:
        """Copies the list of a function that returns a pointer, and writes a count last."""
        count = self.ffi.new("size_t *")
        first = getattr(self, function)(*arguments, count)
        return bytes(self.ffi.buffer(first[0 : count[0]])) if count[0] else b""

    def memory(self, pointer: Any, size_bytes: int) -> Any:
        """Returns a buffer over the model's memory, which keeps the model alive."""
        owner = self.ffi.gc(self.ffi.cast("uint8_t *", pointer), lambda _, model=self._model: None)
        return self.ffi.buffer(owner, size_bytes)


@cache
def _names(ffi: Any, enumeration: str) -> dict[int, str]:
    return {
        value: name.split("_", 2)[2] for value, name in ffi.typeof(enumeration).elements.items()
    }


class _Listener:
    def __init__(self) -> None:
        self.handler: Callable[[Any], None] | None = None
        self.error: BaseException | None = None

    def hear(self, event: Any) -> bool:
        if self.handler is None:  # Outside a run, the one event is a lack of memory.
            raise MemoryError
        self.handler(event)
        return True

    def fail(self, kind: object, error: BaseException, traceback: Any) -> None:
        self.error = error.with_traceback(traceback)
