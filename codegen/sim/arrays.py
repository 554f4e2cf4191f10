"""NumPy's view of buffers: element types, the caller's arrays, and buffer files."""

from __future__ import annotations

import io
import mmap
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codegen.diag import Code, Loc, error_at, start_of
from codegen.ir.design import HostBuffer
from codegen.support import limits
from codegen.support.files import StrPath, display_name, read_bytes

Array = NDArray[Any]

_NPY_MAGIC = b"\x93NUMPY"
_PLAIN = re.compile(r"(ui|si|i|f)(8|16|32|64)").fullmatch
_OTHERS = {"i1": "?", "index": "<i8"}


def dtype_of(element: str) -> np.dtype[Any] | None:
    kind: Any = _OTHERS.get(element)
    if element == "bf16":
        from ml_dtypes import bfloat16

        kind = bfloat16
    elif (found := _PLAIN(element)) and element != "f8":
        kind = f"<{found[1].removeprefix('s')[0]}{int(found[2]) // 8}"
    return None if kind is None else np.dtype(kind)


def typed(data: Any, element: str, shape: tuple[int, ...] | None) -> Array:
    """Views bytes with this element type and shape, as far as their number allows."""
    array, dtype = np.frombuffer(data, np.uint8), dtype_of(element)
    if dtype is not None and array.size % dtype.itemsize == 0:
        array = array.view(dtype)
        if shape is not None and array.size == np.prod(shape, dtype=object):
            return array.reshape(shape)
    return array


def zeros(size_bytes: int, loc: Loc, what: str) -> Array:
    """Allocates memory that takes up room only where it is touched."""
    try:
        if size_bytes > limits.HOST_BUFFER_BYTES:
            raise MemoryError
        if size_bytes < 1 << 20:
            return np.zeros(size_bytes, np.uint8)
        return np.frombuffer(mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY), np.uint8)
    except (MemoryError, OSError):
        message = f"there is no room for the {size_bytes:,} bytes of {what}"
        raise error_at(Code.TOO_LARGE, loc, message, "pass a smaller array from Python") from None


def check_elements(array: Array, buffer: HostBuffer, loc: Loc) -> None:
    """Refuses an array that is plainly not of the buffer's type. Bytes fit any."""
    wanted, given = dtype_of(buffer.element), array.dtype
    if not _is_numbers(given) or not given.isnative:
        raise error_at(Code.BAD_BUFFER, loc, f"{buffer.name} cannot be an array of {given}")
    if wanted is None or given == np.uint8:
        return
    are_unlike = {given.kind, wanted.kind} in ({"f", "i"}, {"f", "u"}, {"f", "V"})
    if given.itemsize != wanted.itemsize or are_unlike:
        message = f"{buffer.name} holds {buffer.element}, but the array holds {given}"
        help = f"convert it with .astype('{wanted}'), or pass its bytes with .view('uint8')"
        raise error_at(Code.TYPE_MISMATCH, loc, message, help)


def _is_numbers(dtype: np.dtype[Any]) -> bool:
    return not dtype.hasobject and dtype.kind not in "SUMm"


def stream_bytes(array: Array, loc: Loc) -> Array:
    """Copies what a stand-in sends. Refuses 64-bit numbers, NumPy's default and a likely slip."""
    if not _is_numbers(array.dtype) or (array.dtype.kind in "iuf" and array.itemsize > 4):
        help = "convert it with .astype(), or pass its bytes with .view('uint8')"
        raise error_at(Code.TYPE_MISMATCH, loc, f"a stand-in cannot send {array.dtype}", help)
    return as_bytes(array.astype(array.dtype.newbyteorder("=")))


def read_array(path: StrPath) -> Array:
    """Reads a `.npy` file, or else raw bytes."""
    data = read_bytes(path, limits.UNSIZED_BUFFER_BYTES)
    if not (os.fspath(path).lower().endswith((".npy", ".npz")) or data.startswith(_NPY_MAGIC)):
        return np.frombuffer(data, np.uint8)
    try:
        if not data.startswith(_NPY_MAGIC):
            raise ValueError("it does not start like one")
        array: Array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # NumPy parses the header as Python, and fails in many ways.
        message = f"this is not a .npy file of numbers: {error}"
        raise error_at(Code.UNREADABLE_INPUT, start_of(display_name(path)), message) from None
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


def file_content(path: StrPath, array: Array) -> bytes:
    if not os.fspath(path).lower().endswith(".npy"):
        return array.tobytes()
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
