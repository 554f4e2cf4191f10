"""How does a constant access pattern that is too large for one descriptor come apart?

The search is mlir-aie's, so that the pieces are the same: first factor a dimension into two,
largest inner factor first; failing that, cut the outermost dimension into runs. Both keep the
order of addresses.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import isqrt, prod
from typing import NamedTuple

from codegen.devices.limits import PatternLimits

_SEARCH_STEPS = 100_000
_LARGEST_FACTORED = 1 << 40


class Piece(NamedTuple):
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


class _GiveUp(Exception):
    pass


@lru_cache(1024)
def split(whole: Piece, limits: PatternLimits, rank: int, most: int) -> tuple[Piece, ...] | None:
    """At most `most` pieces that use `rank` dimensions, or None. Needs a well-formed pattern."""
    steps = 0

    def search(piece: Piece) -> list[Piece] | None:
        nonlocal steps
        steps += 1
        if steps > _SEARCH_STEPS:
            raise _GiveUp
        if fits(piece, limits):
            return [piece]
        if piece.sizes[rank - 1] == 1:
            for factored in _factorings(piece, limits.grain):
                if pieces := search(factored):
                    return pieces
        runs, pieces = _runs(piece, limits, most), []
        for run in runs:
            inner = search(run)
            if inner is None or len(pieces) + len(inner) > most:
                return None
            pieces += inner
        return pieces or None

    try:
        return tuple(search(whole) or ()) or None
    except _GiveUp:
        return None


def is_well_formed(piece: Piece, limits: PatternLimits) -> bool:
    """Whether nothing but magnitudes can be wrong with it."""
    (s0, s1, s2, s3), (t0, t1, t2, t3) = piece.sizes, piece.strides
    return (
        min(piece.sizes) >= 1
        and max(piece.sizes) <= _LARGEST_FACTORED
        and not any(n % limits.grain for n in (s0, t1, t2, t3))
        and (t0 == 1 or limits.element_bits == 32 or s0 == 1)
        and all(size == 1 or stride >= 1 for size, stride in ((s0, t0), (s1, t1), (s2, t2)))
        and (s3 == 1 or t3 >= 0)
    )


def fits(piece: Piece, limits: PatternLimits) -> bool:
    sizes, strides = piece.sizes, piece.strides
    return (
        sizes[0] <= limits.row
        and sizes[1] <= limits.wrap
        and sizes[3] <= (limits.iterations if strides[3] else limits.plain_runs)
        and prod(sizes[:3]) <= limits.length
        and all(n == 1 or stride <= limits.stride for n, stride in zip(sizes, strides, strict=True))
    )


def _factorings(piece: Piece, grain: int) -> Iterator[Piece]:
    _, sizes, strides = piece
    for d in range(3):
        for inner in _divisors(sizes[d]):
            if d > 0 or inner % grain == 0:
                yield Piece(
                    piece.offset,
                    (*sizes[:d], inner, sizes[d] // inner, *sizes[d + 1 : 3]),
                    (*strides[: d + 1], inner * strides[d], *strides[d + 1 : 3]),
                )


@lru_cache(4096)
def _divisors(n: int) -> tuple[int, ...]:
    """Those between 1 and n, largest first."""
    small = [k for k in range(2, isqrt(n) + 1) if n % k == 0]
    return tuple(sorted({*small, *(n // k for k in small)}, reverse=True))


def _runs(piece: Piece, limits: PatternLimits, most: int) -> list[Piece]:
    _, sizes, strides = piece
    d = max((d for d, size in enumerate(sizes) if size > 1), default=0)
    run = (limits.row, limits.wrap, limits.wrap, limits.iterations)[d]
    if not run < sizes[d] <= run * most:
        return []
    return [
        Piece(
            piece.offset + start * strides[d],
            (*sizes[:d], min(run, sizes[d] - start), *sizes[d + 1 :]),
            strides,
        )
        for start in range(0, sizes[d], run)
    ]
