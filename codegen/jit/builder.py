"""A stream builder, compiled and loaded into this process."""

from __future__ import annotations

import sys
from operator import index
from typing import Any, SupportsIndex

from codegen.devices.txn import Loader
from codegen.diag import Code, CodegenError, error_at
from codegen.emit.c.files import runtime_files, sequence_files
from codegen.ir.control import Program
from codegen.ir.interpreter import check_failure
from codegen.jit.compiler import load_library
from codegen.passes.control.rotate import rotate
from codegen.support import limits
from codegen.support.words import bytes_of
from codegen.txn.arguments import bind_arguments

_FIRST_CAPACITY = 1024
_TRIP_LIMIT = b"""
#define for(...) for (__VA_ARGS__) if (++txn->value > %d) \\
    return npu_fail(txn, NPU_ERR_STREAM_TOO_LONG, 0, 0, ""); else
"""
"""After the runtime, this makes the builder count its trips in `value`, and fail at line 0."""


class CompiledBuilder:
    with_update = False
    """The model and the checker need no `NAME_update`, and compile sooner without it."""

    def __init__(self, program: Program, loader: Loader, most_trips: int | None = None) -> None:
        """With `most_trips`, a call is given up once its loops have run that often."""
        files = sequence_files(
            "builder", rotate(program), None, loader, with_update=self.with_update
        )
        files |= runtime_files("txn")
        if most_trips is not None:
            files["npu_stream.h"] += _TRIP_LIMIT % most_trips
        self._most_trips = most_trips
        self.header = files["builder.h"]
        self.program = program._replace(body=())
        self.ffi, self.library = load_library(
            files, ["npu_status.h", "npu_txn.h", "builder.h"], program.loc
        )
        self._function = self.library.builder_txn
        self._spare: list[tuple[Any, Any]] = []
        """No call is using these buffers. Each comes with its `npu_txn`."""

    def __call__(self, /, *args: SupportsIndex, **named: SupportsIndex) -> bytes:
        # cffi would cut a NumPy float down to an integer.
        values = bind_arguments(self.program, args, named) if named else [*map(index, args)]
        try:
            txn, words = self._spare.pop()
        except IndexError:
            txn, words = self._buffer(_FIRST_CAPACITY)
        try:
            status = self._function(txn, *values)
        except (TypeError, OverflowError):
            bind_arguments(self.program, values, {})  # It says what is wrong.
            raise
        if status == self.library.NPU_ERR_CAPACITY:
            txn, words = self._buffer(txn.length)
            status = self._function(txn, *values)
        if status:
            raise self.failure(status, txn)
        native: bytes = self.ffi.buffer(words, 4 * txn.length)[:]
        self._spare.append((txn, words))
        return native if sys.byteorder == "little" else bytes_of(memoryview(native).cast("I"))

    def _buffer(self, capacity: int) -> tuple[Any, Any]:
        if 4 * capacity > limits.STREAM_BYTES:
            message = f"the stream grows beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, self.program.loc, message)
        words = self.ffi.new("uint32_t[]", capacity)
        return self.ffi.new("npu_txn *", {"words": words, "capacity": capacity}), words

    def failure(self, status: int, txn: Any) -> CodegenError:
        ffi = self.ffi
        if self._most_trips is not None and txn.line == 0:
            message = f"these arguments make loops run more than {self._most_trips:,} times"
            help = "the emitted C has no such limit"
            return error_at(Code.TOO_LARGE, self.program.loc, message, help)
        code = Code[ffi.string(ffi.cast("npu_status", status)).removeprefix("NPU_ERR_")]
        loc = self.program.loc.source.start_of_line(txn.line)
        return check_failure(code, loc, ffi.string(txn.check).decode(), txn.value)
