"""How does a pattern come apart whose sizes and strides may be run-time values?

From the inside out, its dimensions go to these places, which keeps the order of addresses:

1. A descriptor takes as many as fit. The last of those needs no wrap, so it may have any size.
2. A chain has one descriptor for each index of the further ones, the *links*.
3. The outermost becomes the runs of the chain. A descriptor can count only 64 of those, so beyond
   that several *lanes* of the chain take turns. If they do not divide the size, a first push enters
   the chain part of the way along.

A pattern that fits one descriptor stays as it is. All counts are in elements.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

from codegen.devices import HOST_ADDRESS_BITS
from codegen.devices.limits import PatternLimits
from codegen.devices.tiles import MAX_REPEAT
from codegen.ir import expr as x
from codegen.ir.expr import Int

Let = Callable[[str, Int], Int]
"""It gives a value a name."""

_RUNS = MAX_REPEAT + 1


class Dim(NamedTuple):
    size: Int
    stride: Int


_ABSENT = Dim(1, 0)


class Layout(NamedTuple):
    inner: tuple[Dim, ...]
    """Each descriptor has these three."""
    linear: Int
    """It is 1 if the descriptors need no dimensions."""
    links: tuple[Dim, ...]
    outer: Dim
    lanes: Int
    odd_lanes: Int
    """The last so many lanes run once more, and before the others."""
    unit: Int
    """So many runs of the task as written are one *round*."""
    runs: Int
    """A round takes so many runs of the whole chain."""

    @property
    def descriptors(self) -> Int:
        return product((self.lanes, *(link.size for link in self.links)))


AS_WRITTEN = Layout((), 0, (), _ABSENT, 1, 0, 1, 1)
"""This stands for a task whose runs stay as they are."""


class Pushes(NamedTuple):
    """One start. Each push of the whole chain follows one at `entry`, unless that is 0."""

    leading: Int
    """So many pushes of the whole chain come before the last."""
    leading_repeat: Int
    last_repeat: Int
    entry: Int


def product(factors: Iterable[Int]) -> Int:
    return reduce(x.multiply_capped, factors)


def longest_stride(buffer_bytes: int | None, limits: PatternLimits) -> int:
    """A longer one would leave the buffer, so it need not be split."""
    if buffer_bytes is None:
        return (1 << HOST_ADDRESS_BITS) - 1
    return max(limits.stride, buffer_bytes * 8 // limits.element_bits)


def wraps_fit(dims: list[Dim], limits: PatternLimits) -> Int:
    rows = x.compare("<=", dims[1].size, limits.wrap)
    return x.all_of(x.compare("<=", dims[0].size, limits.row), rows)


def fits(dims: list[Dim], linear: Int, limits: PatternLimits) -> Int:
    """Whether one descriptor holds the four dimensions as they are written."""
    *inner, own = dims
    strided = x.all_of(wraps_fit(dims, limits), *(_steps(dim, limits) for dim in inner))
    strided = x.all_of(strided, _is_short(inner, limits))
    iterates = x.all_of(x.compare("<=", own.size, limits.iterations), _steps(own, limits))
    repeats = x.all_of(x.compare("<=", own.size, limits.plain_runs), x.equal(own.stride, 0))
    return x.all_of(x.any_of(linear, strided), x.any_of(iterates, repeats))


def lay_out(
    dims: list[Dim], linear: Int, limits: PatternLimits, regroups: bool, let: Let
) -> Layout:
    """Needs four sizes of at least 1, and strides of at least 0.

    Unless it `regroups` the runs, the fourth dimension is `outer`, whether it fits or not.
    """
    row, *rest, own = dims
    own = Dim(let("runs", x.select(x.equal(own.stride, 0), 1, own.size)), own.stride)
    others = [dim for dim in rest if dim.size != 1]

    def arrange(inner: list[Dim], linear: Int) -> Layout:
        return _arrange((inner + [_ABSENT] * 2)[:4], own, linear, limits, regroups, let)

    is_wide = x.all_of(x.negate(linear), x.compare(">", row.size, limits.row))
    outside = [dim for dim in (*others, own) if dim.size != 1]
    are_runs_enough = regroups and len(outside) == 1 and not isinstance(row.size, int)
    if is_wide == 0 or not others or (are_runs_enough and _counts(outside[0], limits) == 1):
        return arrange([row, *rest], linear)

    part = let("row_part", _divisor(row.size, limits))
    parts, step = let("row_parts", row.size // part), x.multiply_capped(part, row.stride)
    divides = x.all_of(
        x.compare("<=", parts, limits.wrap),
        x.compare(">=", row.stride, 1),
        x.compare("<=", step, limits.stride),
    )
    if divides == 0:
        return arrange([row, *rest], linear)
    halves = Dim(part, row.stride), Dim(x.select(divides, x.known(parts, 1, limits.wrap), 1), step)
    factored = arrange([*halves, *others], 0)
    if divides == 1 and linear == 0 and x.low(row.size) <= limits.row:
        row = row._replace(size=x.known(row.size, 1, limits.row))
    is_factored = let("is_factored", x.all_of(is_wide, divides))
    if is_factored == 1:
        return factored
    return _either(is_factored, factored, arrange([row, *rest], linear))


def pushes(layout: Layout, rounds: Int, let: Let) -> Pushes:
    """Needs at least one round."""
    last = let("last_run", x.multiply_capped(rounds, layout.runs) - 1)
    odd = let("odd_lanes", layout.odd_lanes)
    is_even = x.equal(odd, 0)
    repeat = x.known(layout.runs - 1, 0, MAX_REPEAT) if is_even != 1 else 0
    skipped = product((x.known(layout.lanes - odd, 1, x.INT64_MAX), *(n for n, _ in layout.links)))
    return Pushes(
        x.select(is_even, last // _RUNS, rounds - 1),
        x.select(is_even, MAX_REPEAT, repeat),
        x.select(is_even, x.divide("%", last, _RUNS), repeat),
        x.select(is_even, 0, skipped),
    )


def copies(runs: Int, most: int) -> Int:
    """Gives the length of the chain for so many like runs. Two pushes need none."""
    if x.high(runs) <= 2 * _RUNS or most == 1:
        return 1
    wanted = (runs + MAX_REPEAT) // _RUNS
    count = x.select(x.compare("<=", wanted, most), x.known(wanted, 1, most), most)
    return x.select(x.compare(">", runs, 2 * _RUNS), count, 1)


def pushes_of_copies(runs: Int, count: Int, let: Let) -> Pushes:
    """Only the first push of the whole chain follows one at `entry`."""
    last = let("last_run", x.known(runs // count, 1, x.WORD_MAX) - 1)
    odd = let("odd_runs", x.divide("%", runs, count))
    entry = x.select(x.equal(odd, 0), 0, x.known(count - odd, 0, x.high(count) - 1))
    return Pushes(last // _RUNS, MAX_REPEAT, x.divide("%", last, _RUNS), entry)


def _steps(dim: Dim, limits: PatternLimits) -> Int:
    """Whether a step field can hold the stride."""
    is_held = x.all_of(x.compare(">=", dim.stride, 1), x.compare("<=", dim.stride, limits.stride))
    return x.any_of(x.equal(dim.size, 1), is_held)


def _is_short(dims: list[Dim], limits: PatternLimits) -> Int:
    """Whether one run can cover these dimensions. A shim's runs are long enough for any use."""
    if limits.length // limits.grain * limits.grain_words > x.WORD_MAX // 2:
        return 1
    return x.compare("<=", product(dim.size for dim in dims), limits.length)


def _counts(dim: Dim, limits: PatternLimits) -> Int:
    """Whether the iteration fields can hold the dimension."""
    return x.all_of(x.compare("<=", dim.size, limits.iterations), _steps(dim, limits))


def _divisor(size: Int, limits: PatternLimits) -> Int:
    """Finds the longest part of a row that has a wrap. At run time that is a power of two."""
    if isinstance(size, int):
        return next(n for n in range(limits.row, 0, -limits.grain) if size % n == 0)
    most = 1 << limits.row.bit_length() - 1
    capped = size | most
    return x.known(capped & (0 - capped), min(size.factor & -size.factor, most), most)


def _chosen(condition: Int, a: Dim, b: Dim) -> Dim:
    return Dim(x.select(condition, a.size, b.size), x.select(condition, a.stride, b.stride))


def _either(condition: Int, a: Layout, b: Layout) -> Layout:
    def each(first: tuple[Dim, ...], second: tuple[Dim, ...]) -> tuple[Dim, ...]:
        return tuple(_chosen(condition, p, q) for p, q in zip(first, second, strict=True))

    return Layout(
        each(a.inner, b.inner),
        x.select(condition, a.linear, b.linear),
        each(a.links, b.links),
        _chosen(condition, a.outer, b.outer),
        x.select(condition, a.lanes, b.lanes),
        x.select(condition, a.odd_lanes, b.odd_lanes),
        x.select(condition, a.unit, b.unit),
        x.select(condition, a.runs, b.runs),
    )


def _arrange(
    dims: list[Dim], own: Dim, linear: Int, limits: PatternLimits, regroups: bool, let: Let
) -> Layout:
    """`dims` are the four dimensions of one run, and `own` is the one that counts runs."""
    has_wraps = (1, x.compare("<=", dims[0].size, limits.row), wraps_fit(dims, limits), 0)
    holds: list[Int] = [1]
    for d, (dim, wraps) in enumerate(zip(dims, has_wraps, strict=True)):
        is_short = _is_short(dims[: d + 1], limits) if d else 1
        is_held = x.any_of(x.equal(dim.size, 1), x.all_of(wraps, is_short, _steps(dim, limits)))
        holds.append(x.all_of(holds[-1], is_held))
    inner, rest = [], []
    for d, (dim, is_held) in enumerate(zip(dims, holds[1:], strict=True)):
        is_inner = 1 if dim.size == 1 else let(f"has_d{d}", x.any_of(linear, is_held))
        inner.append(dim._replace(size=x.select(is_inner, dim.size, 1)))
        rest.append(dim._replace(size=let(f"d{d}_outside", x.select(is_inner, 1, dim.size))))
    if not regroups:
        return Layout(tuple(inner[:3]), linear, tuple(rest), own, 1, 0, 1, 1)

    # Too many runs become one, if the descriptor has a dimension to spare.
    has_room = x.all_of(holds[2], has_wraps[2], *(x.equal(dim.size, 1) for dim in dims[2:]))
    has_room = x.all_of(has_room, _is_short([*dims[:2], own], limits))
    is_long = x.compare(">", own.size, limits.iterations)
    joins = let("joins_runs", x.all_of(is_long, has_room, _steps(own, limits)))
    inner[2] = _chosen(joins, own, inner[2])
    outer = own._replace(size=x.select(joins, 1, own.size))
    is_own = x.compare(">", outer.size, 1)

    links: list[Dim] = []
    for dim in reversed(rest):
        is_taken = x.compare(">", outer.size, 1)
        links.insert(0, dim._replace(size=x.select(is_taken, dim.size, 1)))
        if dim.size != 1:
            outer = dim if outer.size == 1 else _chosen(is_taken, outer, dim)
    outer = Dim(let("outer_size", outer.size), let("outer_stride", outer.stride))
    fewest = (outer.size + (limits.iterations - 1)) // limits.iterations
    takes_turns = x.compare("<=", x.multiply_capped(fewest, outer.stride), limits.stride)
    lanes = x.select(x.equal(outer.stride, 0), 1, x.select(takes_turns, fewest, outer.size))
    lanes = let("lanes", lanes)
    odd = 0 if fewest == 1 else let("odd_lanes", x.divide("%", outer.size, lanes))
    stays = x.all_of(is_own, x.equal(lanes, 1))
    unit, runs = x.select(stays, 1, own.size), x.select(stays, 1, outer.size // lanes)
    if x.low(outer.stride) > 0:
        runs = x.known(runs, 1, limits.iterations)
    linear = x.all_of(linear, x.negate(joins))
    runs = x.known(runs, 1, x.INT64_MAX)
    return Layout(tuple(inner[:3]), linear, tuple(links), outer, lanes, odd, unit, runs)
