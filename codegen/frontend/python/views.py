"""Views of buffers, with NumPy's indexing. Any offset, size or stride may be a run-time value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex

from codegen.diag import Code
from codegen.frontend.python.builder import current, error, is_reading, require_identity, wrong_type
from codegen.frontend.python.kinds import Element
from codegen.frontend.python.values import (
    Int,
    Number,
    constant,
    interval,
    is_at_most,
    is_bool,
    is_same,
    number,
    operand,
    require,
    require_multiple,
    require_within,
)
from codegen.ir import sequence as ir
from codegen.ir.design import HostBuffer, LocalBuffer
from codegen.ir.expr import INT64_MAX, WORD_MAX
from codegen.ir.worker import Object

Index = SupportsIndex | slice | EllipsisType | None
Axis = tuple[Number, Number]
"""A size and a stride, in elements."""

UNSIZED = 1 << 48
"""This stands for the size of a buffer that has none. No descriptor reaches further."""


class Storage(NamedTuple):
    buffer: HostBuffer | LocalBuffer | Object
    element: Element


class View:
    """Elements of a buffer, in the order in which a transfer visits them.

    Unlike NumPy's, a slice that leaves its axis is never cut short: it is an error, or a status.
    """

    _title = "a view"

    def __init__(self, storage: Storage, offset: Number, axes: Iterable[Axis]) -> None:
        self._storage = storage
        self._offset = offset
        self._axes = tuple(axes)
        self._is_explicit = False
        self._is_chosen = False
        """It is one view or another, depending on the path."""

    @property
    def shape(self) -> tuple[int, ...]:
        if any(is_same(size, UNSIZED) for size, _ in self._axes):
            message = f"{self._name} has no fixed size"
            raise error(Code.BAD_BUFFER, message, "take a slice with an end first")
        return tuple(size for size, _ in self._axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self._axes)

    @property
    def T(self) -> View:
        return self.transpose()

    @property
    def _name(self) -> str:
        return self._storage.buffer.name[1:]

    def __repr__(self) -> str:
        return f"<view of {self._name}, {tuple(size for size, _ in self._axes)}>"

    def __len__(self) -> int:
        if not self._axes:
            raise error(Code.TYPE_MISMATCH, "a single element has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        message = "a sequence moves a buffer's elements, and cannot read them"
        raise error(Code.TYPE_MISMATCH, message, "pass the value as a scalar")

    def __eq__(self, other: object) -> bool:
        if self is not other and isinstance(other, View):
            require_identity(self._is_chosen or other._is_chosen)
        return self is other or (isinstance(other, int | Int) and bool(self))

    def __hash__(self) -> int:
        require_identity(self._is_chosen)
        return id(self)

    def __iter__(self) -> Iterator[View]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Any:
        """Gives a view. In a worker, an index into each axis reads that element."""
        view = self._select(index)
        return current().read_element(view) if not view._axes and is_reading() else view

    def _select(self, index: Index | tuple[Index, ...]) -> View:
        items: list[Any] = list(index) if isinstance(index, tuple) else [index]
        spare = len(self._axes) - sum(item is not None and item is not ... for item in items)
        dots = [k for k, item in enumerate(items) if item is ...] or [len(items)]
        if spare < 0 or len(dots) > 1:
            message = f"these are too many indices for a view of {len(self._axes)} axes"
            raise error(Code.TYPE_MISMATCH, message)
        items[dots[0] : dots[0] + 1] = [slice(None)] * spare
        offset, axes, own = self._offset, list[Axis](), iter(enumerate(self._axes))
        for item in items:
            if item is None:
                axes.append((1, 0))
                continue
            position, (size, stride) = next(own)
            where = self._name if len(self._axes) == 1 else f"axis {position} of {self._name}"
            if isinstance(item, slice):
                start, count, step = _slice(item, size, where)
                axes.append((count, stride * step))
            else:
                start = _position(item, size, "an index")
                _require_inside(start, 1, size, f"the index into {where}")
            offset = offset + start * stride
        return View(self._storage, offset, axes)

    def __setitem__(self, index: Index | tuple[Index, ...], words: int | Sequence[int]) -> None:
        """A sequence writes parameters: one 32-bit element of a tile's buffer, or several in a
        row. A worker writes one integer."""
        target, builder = self._select(index), current()
        if builder.write_elements(target, words):
            return
        buffer, element = self._storage
        if not isinstance(buffer, LocalBuffer) or element.bits != 32 or element.name == "f32":
            message = "a sequence can write only 32-bit integers, to a buffer on a tile"
            raise error(Code.BAD_BUFFER, message)
        buffer.confirm(builder.loc)
        start = operand(target._offset)
        if not target._axes:
            value = operand(words, "a parameter")
            builder.add(ir.Register(ir.Access.WRITE, buffer, start, value, WORD_MAX, builder.place))
            return
        if not isinstance(words, Iterable):
            raise wrong_type("what is written to a slice", "a list of integers", words)
        values = tuple(operand(word, "a parameter") for word in words)
        size, stride = merged(target._axes)[-1]
        if not values or len(merged(target._axes)) > 1 or not is_same(stride, 1):
            raise error(Code.BAD_BUFFER, "the slice must be contiguous, and not empty")
        require(
            size == len(values), size, Code.LENGTH_MISMATCH, "the slice", f"be {len(values)} long"
        )
        builder.add(ir.BlockWrite(buffer, start, values, builder.place))

    def reshape(self, *shape: int | Sequence[int]) -> View:
        """Reshapes as NumPy does, where that makes no copy. One size may be -1."""
        sizes = _numbers(shape, "a size")
        free = [k for k, size in enumerate(sizes) if is_same(size, -1)]
        if len(free) > 1:
            raise error(Code.SIZE_RANGE, "only one size can be -1")
        for size in sizes:
            if not is_same(size, -1):
                require_within(size, int(bool(free)), INT64_MAX, Code.SIZE_RANGE, "a size")
        total = self.size
        if free:
            sizes[free[0]] = total // -prod(sizes)
        what, rule = "the product of the new sizes", f"be that of the view of {self._name}"
        require(prod(sizes) == total, prod(sizes), Code.LENGTH_MISMATCH, what, rule)
        return View(self._storage, self._offset, _reshaped(merged(self._axes), sizes))

    def transpose(self, *order: int | Sequence[int]) -> View:
        """Without an order, the axes are reversed."""
        rank = len(self._axes)
        chosen = [
            constant(k, "an axis", -rank, rank - 1) % rank for k in _numbers(order, "an axis")
        ]
        if chosen and sorted(chosen) != list(range(rank)):
            raise error(Code.TYPE_MISMATCH, f"the order must name each of the {rank} axes once")
        axes = [self._axes[k] for k in chosen] or self._axes[::-1]
        return View(self._storage, self._offset, axes)

    def swapaxes(self, first: int, second: int) -> View:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def ravel(self) -> View:
        return self.reshape(-1)

    def tiles(self, *shape: int | Sequence[int]) -> View:
        """Cuts the last axes into whole tiles: (M, N) becomes (M // m, N // n, m, n)."""
        sizes = _numbers(shape, "a tile's size")
        kept = len(self.shape) - len(sizes)
        if kept < 0:
            raise error(Code.TYPE_MISMATCH, f"the view has only {len(self._axes)} axes to tile")
        grid, tile = [], []
        for position, edge in enumerate(sizes, kept):
            (size, stride), what = self._axes[position], f"axis {position} of {self._name}"
            require_within(edge, 1, INT64_MAX, Code.SIZE_RANGE, "a tile's size")
            if isinstance(edge, Int):
                require(size % edge == 0, size, Code.SIZE_RANGE, what, "hold whole tiles")
            else:
                require_multiple(size, edge, Code.SIZE_RANGE, what)
            grid.append((size // edge, stride * edge))
            tile.append((edge, stride))
        return View(self._storage, self._offset, (*self._axes[:kept], *grid, *tile))

    def strided(self, sizes: Sequence[int], strides: Sequence[int]) -> View:
        """A view from this one's first element, with these dimensions, outermost first.

        Strides count elements. The pattern is checked only against the whole buffer.
        """
        counts, steps = _numbers([sizes], "a size"), _numbers([strides], "a stride")
        if len(counts) != len(steps) or not counts:
            message = f"there are {len(counts)} sizes, and {len(steps)} strides"
            raise error(Code.TYPE_MISMATCH, message)
        view = View(self._storage, self._offset, zip(counts, steps, strict=True))
        view._is_explicit = True
        return view


def whole(storage: Storage, shape: tuple[int, ...] | None) -> View:
    return View(storage, 0, _dense([UNSIZED] if shape is None else list(shape), 1))


def _numbers(items: Sequence[Any], what: str) -> list[Number]:
    is_packed = len(items) == 1 and isinstance(items[0], tuple | list)
    return [number(item, what) for item in (items[0] if is_packed else items)]


def _position(item: object, size: Number, what: str) -> Number:
    """A negative constant counts from the end."""
    value = number(item, what)
    if what == "an index" and is_bool(value):
        raise error(Code.TYPE_MISMATCH, "to NumPy a truth value is a mask", "use int() for 0 or 1")
    if isinstance(value, Int) or value >= 0:
        return value
    if is_same(size, UNSIZED):
        raise error(Code.BAD_BUFFER, "the buffer has no fixed size, so no end to count from")
    return size + value


def _slice(item: slice, size: Number, where: str) -> tuple[Number, Number, Number]:
    start = 0 if item.start is None else _position(item.start, size, "the start of a slice")
    stop = size if item.stop is None else _position(item.stop, size, "the end of a slice")
    step = 1 if item.step is None else number(item.step, "a step")
    require_within(step, 1, INT64_MAX, Code.STRIDE_RANGE, "the step, since a DMA runs forwards,")
    if item.stop is None and is_same(size, UNSIZED):
        require_within(start, 0, UNSIZED, Code.OUT_OF_BOUNDS, f"the start of the slice of {where}")
        return start, UNSIZED, step
    length = stop - start
    if not is_at_most(start, stop):
        require_within(
            length, 0, INT64_MAX, Code.LENGTH_RANGE, f"the length of the slice of {where}"
        )
    _require_inside(start, length, size, f"the start of the slice of {where}", stop)
    return start, (length + (step - 1)) // step, step


def _require_inside(
    start: Number, length: Number, size: Number, what: str, stop: Number = None
) -> None:
    if not isinstance(size, Int) and not isinstance(length, Int):
        if length > size:
            message = f"the slice has {length} elements, and its axis {size}"
            raise error(Code.OUT_OF_BOUNDS, message, "a slice is never cut short; use min()")
        require_within(start, 0, size - length, Code.OUT_OF_BOUNDS, what)
        return
    require_within(start, 0, interval(size)[1], Code.OUT_OF_BOUNDS, what)
    if stop is None:
        if not is_at_most(start + 1, size):
            require(start < size, start, Code.OUT_OF_BOUNDS, what, "be below its size")
    elif isinstance(size, Int):
        what = what.replace("start", "end", 1)
        require(stop <= size, stop, Code.OUT_OF_BOUNDS, what, "be at most its size")
    else:
        require_within(stop, 0, size, Code.OUT_OF_BOUNDS, what.replace("start", "end", 1))


def joins(outer: Axis, inner: Axis) -> bool:
    return is_same(outer[1], inner[0] * inner[1])


def without_ones(axes: Iterable[Axis]) -> list[Axis]:
    return [axis for axis in axes if not is_same(axis[0], 1)] or [(1, 1)]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The fewest axes that visit the same elements."""
    runs: list[Axis] = []
    for axis in without_ones(axes):
        if runs and joins(runs[-1], axis):
            axis = runs.pop()[0] * axis[0], axis[1]
        runs.append(axis)
    return runs


def _dense(sizes: list[Number], stride: Number) -> list[Axis]:
    axes: list[Axis] = []
    for size in reversed(sizes):
        axes.insert(0, (size, axes[0][0] * axes[0][1] if axes else stride))
    return axes


def _reshaped(runs: list[Axis], sizes: list[Number]) -> list[Axis]:
    """Each run of elements at one stride takes the sizes that multiply to its own."""
    axes: list[Axis] = []
    sizes = list(sizes)
    for total, stride in reversed(runs[1:]):
        taken: list[Number] = []
        while not is_same(prod(taken), total):
            if not sizes:
                message = "this view has gaps, or is transposed, so the new shape would need a copy"
                raise error(
                    Code.STRIDE_RANGE, message, "reshape first, or use tiles() or strided()"
                )
            taken.insert(0, sizes.pop())
        axes[:0] = _dense(taken, stride)
    return _dense(sizes, runs[0][1]) + axes
