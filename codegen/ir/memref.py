"""The types of buffers and vectors. Their elements are named as in MLIR."""

from __future__ import annotations

import re
from math import prod
from typing import NamedTuple

_SIZED_ELEMENT = re.compile(r"[su]?i([1-9]\d{0,3})|b?f([1-9]\d{0,2})(?:E\w+)?").fullmatch
_VECTOR = re.compile(r"vector<([1-9]\d{0,18})x([a-z]\w*)>").fullmatch
_OTHER_ELEMENTS = {"index": 64, '!aiex.bfp<"v8bfp16ebs8">': 72, '!aiex.bfp<"v16bfp16ebs16">': 136}


class MemRef(NamedTuple):
    shape: tuple[int | None, ...] | None
    """It is None if the rank is unknown, and holds None for each unknown size."""
    element: str
    strides: tuple[int | None, ...] | None = None
    """It is None for the dense row-major layout."""

    @property
    def elements(self) -> int | None:
        if self.shape is None or None in self.shape:
            return None
        return prod(size or 0 for size in self.shape)

    @property
    def element_bits(self) -> int | None:
        if found := _SIZED_ELEMENT(self.element):
            return int(found[1] or found[2])
        return _OTHER_ELEMENTS.get(self.element)

    @property
    def size_bytes(self) -> int | None:
        elements, bits = self.elements, self.element_bits
        if elements is None or bits is None or self.strides is not None:
            return None
        return elements * bits // 8

    @property
    def dense_shape(self) -> tuple[int, ...] | None:
        return None if self.size_bytes is None else tuple(size or 0 for size in self.shape or ())

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"memref<{''.join(f'{size}x' for size in sizes)}{self.element}>"


class Vector(NamedTuple):
    length: int
    element: str

    def __str__(self) -> str:
        return f"vector<{self.length}x{self.element}>"


def vector_of(kind: object) -> Vector | None:
    """Gives None unless the type is a vector with one dimension, of fixed length."""
    found = _VECTOR(kind) if isinstance(kind, str) else None
    return Vector(int(found[1]), found[2]) if found else None
