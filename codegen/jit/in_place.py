"""A compiled builder that can also keep its stream in the caller's buffer."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterator
from operator import index
from typing import TYPE_CHECKING, SupportsIndex

from codegen.diag import Code, error_at
from codegen.jit.builder import CompiledBuilder
from codegen.txn.arguments import bind_arguments

if TYPE_CHECKING:
    from typing_extensions import Buffer


class UpdatingBuilder(CompiledBuilder):
    with_update = True

    @property
    def max_bytes(self) -> int | None:
        found = re.search(rb"^#define builder_TXN_MAX_WORDS (\d+)", self.header, re.MULTILINE)
        return 4 * int(found[1]) if found else None

    def in_place(self, buffer: Buffer) -> StreamInPlace:
        view = memoryview(buffer)
        if view.readonly or not view.c_contiguous or view.format == "O":
            raise TypeError("the buffer must be writable and contiguous, and hold no objects")
        if sys.byteorder != "little":
            raise NotImplementedError("only a little-endian host can build a stream in place")
        # Before 3.13, Python crashes if it collects a cycle with a view that is still exported.
        with self.ffi.from_buffer(view) as exported:
            address = int(self.ffi.cast("uintptr_t", exported))
        if address % 4:
            raise ValueError("the buffer's address must be a multiple of 4")
        return StreamInPlace(self, view, address)


class StreamInPlace:
    def __init__(self, builder: UpdatingBuilder, view: memoryview, address: int) -> None:
        self._builder = builder
        self._view = view  # While it lives, the buffer cannot be freed or resized.
        words = builder.ffi.cast("uint32_t *", address)
        self._txn = builder.ffi.new("npu_txn *", {"words": words, "capacity": view.nbytes // 4})
        self._state = builder.ffi.new("builder_state *")
        self._lock = threading.Lock()

    def update(self, /, *args: SupportsIndex, **named: SupportsIndex) -> int:
        builder, txn = self._builder, self._txn
        values = bind_arguments(builder.program, args, named) if named else [*map(index, args)]
        with self._lock:
            try:
                status = builder.library.builder_update(txn, self._state, *values)
            except (TypeError, OverflowError):
                bind_arguments(builder.program, values, {})  # It says what is wrong.
                raise
            size: int = 4 * txn.length
            if status == builder.library.NPU_ERR_CAPACITY:
                message = f"the stream needs {size} bytes, and the buffer has {4 * txn.capacity}"
                raise error_at(Code.TOO_LARGE, builder.program.loc, message, "use a larger buffer")
            if status:
                raise builder.failure(status, txn)
            return size

    def changed(self) -> list[tuple[int, int]]:
        with self._lock:
            return list(self._ranges())

    def _ranges(self) -> Iterator[tuple[int, int]]:
        found, advance = self._builder.ffi.new("npu_range *"), self._builder.library.builder_changed
        while advance(self._state, found):
            yield found.offset, found.size
