"""Sets of arguments in which each scalar has a range of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from math import gcd, prod

Values = tuple[int, ...]
Box = tuple[range, ...]
"""Each range rises."""
Size = tuple[int, int, Values]


def count(values: range) -> int:
    """Unlike `len`, this counts the range of a 64-bit type."""
    return (values[-1] - values[0]) // values.step + 1 if values else 0


def volume(box: Box) -> int:
    return prod(map(count, box))


def size_of(values: Values) -> Size:
    """Orders arguments from small to large, and those with negative values last."""
    return sum(value < 0 for value in values), prod(abs(value) + 1 for value in values), values


def only(value: int) -> range:
    return range(value, value + 1)


def contains(box: Box, values: Values) -> bool:
    return all(value in axis for axis, value in zip(box, values, strict=True))


def replaced(box: Box, k: int, axis: range) -> Box:
    return *box[:k], axis, *box[k + 1 :]


def cut(values: range, at: int) -> tuple[range, range]:
    """Gives the values below `at`, and the others."""
    below = max(-((values.start - at) // values.step), 0)
    return values[:below], values[below:]


def smallest(box: Box, least: int = 0) -> Values:
    """Each scalar gets its first value from `least` on, or its last if there is none."""
    return tuple((cut(axis, least)[1] or axis[-1:])[0] for axis in box)


def members(boxes: Iterable[Box]) -> Iterator[Values]:
    """Yields all the arguments in some disjoint boxes, from small to large."""
    heap = [(size_of(smallest(box)), box) for box in boxes]
    heapify(heap)
    while heap:
        (_, _, values), box = heappop(heap)
        yield values
        for k, value in enumerate(values):
            below, others = cut(box[k], value)
            for axis in filter(None, (below, others[1:])):
                rest = replaced(box, k, axis)
                heappush(heap, (size_of(smallest(rest)), rest))
            box = replaced(box, k, only(value))


def hull(ranges: Sequence[range]) -> range:
    """Gives the shortest range that holds the values of all."""
    first, last = min(axis[0] for axis in ranges), max(axis[-1] for axis in ranges)
    step = gcd(*(value - first for axis in ranges for value in axis[:2]))
    return range(first, last + 1, step or 1)


def merged(boxes: list[Box], axes: Iterable[int]) -> list[Box]:
    """Joins the boxes that make one together, and differ only in one of these axes."""
    for k in axes:
        rows: dict[Box, list[range]] = {}
        for box in sorted(boxes, key=lambda box: box[k][0]):
            row = rows.setdefault(replaced(box, k, only(0)), [])
            both = hull([*row[-1:], box[k]])
            if row and count(both) == count(row[-1]) + count(box[k]):
                row.pop()
                row.append(both)
            else:
                row.append(box[k])
        boxes = [replaced(rest, k, axis) for rest, row in rows.items() for axis in row]
    return boxes


def spelled_box(names: Sequence[str], box: Box) -> str:
    """Spells a box as `--args` takes it."""

    def spelled(axis: range) -> str:
        if count(axis) == 1:
            return str(axis[0])
        return f"{axis[0]}..{axis[-1]}" + (f":{axis.step}" if axis.step > 1 else "")

    return ",".join(f"{name}={spelled(axis)}" for name, axis in zip(names, box, strict=True))
