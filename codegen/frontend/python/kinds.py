"""Element types, and the annotations of a sequence's parameters."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from codegen.diag import Code
from codegen.frontend.python.builder import error, wrong_type
from codegen.frontend.python.values import constant
from codegen.ir.arith import type_range
from codegen.ir.expr import INT64_MAX


class Element(NamedTuple):
    name: str
    """The name is spelt as in MLIR."""
    bits: int

    def __repr__(self) -> str:
        return self.name


BOOL, INDEX = Element("i1", 1), Element("index", 64)


class Layout(NamedTuple):
    element: Element
    shape: tuple[int, ...] | None

    @property
    def size_bytes(self) -> int | None:
        return None if self.shape is None else (prod(self.shape) * self.element.bits + 7) // 8


def layout(element: object, shape: object) -> Layout:
    if not isinstance(element, Element):
        raise wrong_type("an element type", "one of ours, such as i32", element)
    if shape in ((), (...,)):
        return Layout(element, None)
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        return layout(element, sizes[0])
    known = tuple(
        constant(size, "a buffer's size", 1, INT64_MAX, Code.BAD_BUFFER) for size in sizes
    )
    constant(prod(known) * element.bits // 8, "its bytes", 0, INT64_MAX, Code.BAD_BUFFER)
    return Layout(element, known)


class Buffer:
    """`Buffer[i32, 64, 32]` is a host buffer of that shape, and `Buffer[i32, ...]` one of any."""

    def __class_getitem__(cls, items: object) -> Layout:
        element, *shape = items if type(items) is tuple else (items,)
        return layout(element, tuple(shape))


class Domain(NamedTuple):
    element: Element
    least: int
    most: int
    multiple: int = 1


def domain(kind: object) -> Domain:
    element = INDEX if kind is int else BOOL if kind is bool else kind
    if not isinstance(element, Element) or not element.name.startswith("i"):
        help = "use int, bool, i8, i16, i32, i64, index, Scalar[...] or Buffer[...]"
        raise error(Code.TYPE_MISMATCH, f"{kind!r} is not the type of a parameter", help)
    return Domain(element, *type_range(element.bits))


class Scalar:
    """`Scalar[i32, 64:4096:64]` is from 64 up to and including 4096, and a multiple of 64."""

    def __class_getitem__(cls, items: object) -> Domain:
        kind, *rest = items if type(items) is tuple else (items,)
        element, least, most, _ = domain(kind)
        limits = rest[0] if rest else slice(None)
        if len(rest) > 1 or not isinstance(limits, slice):
            raise wrong_type("a scalar's range", "written as LEAST:MOST:MULTIPLE", limits)
        low, high, multiple = (
            default if given is None else constant(given, what, first, most)
            for given, default, first, what in (
                (limits.start, least, least, "the least value"),
                (limits.stop, most, least, "the greatest value"),
                (limits.step, 1, 1, "the multiple"),
            )
        )
        low, high = low + -low % multiple, high - high % multiple
        if low > high:
            raise error(Code.FIELD_RANGE, "no value is in this range")
        return Domain(element, low, high, multiple)
