"""How does a constant access pattern that is too large for one descriptor come apart?

The search is mlir-aie's, so that the pieces are the same: first factor a dimension into two,
largest inner factor first; failing that, cut the outermost dimension into runs. Both keep the
order of addresses. Where that search fails, `peel` takes the outermost dimension apart.
"""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections.abc import Iterator
from functools import lru_cache
from math import isqrt, prod
from typing import NamedTuple

from codegen.devices.limits import PatternLimits

_SEARCH_STEPS = 20_000
_LARGEST_FACTORED = 1 << 40


class Piece(NamedTuple):
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


class _GiveUp(Exception):
    pass


@lru_cache(1024)
def split(whole: Piece, limits: PatternLimits, rank: int, most: int) -> tuple[Piece, ...] | None:
    """Cuts a well-formed pattern into at most `most` pieces of `rank` dimensions, if it can."""
    steps = 0

    def search(piece: Piece) -> list[Piece] | None:
        nonlocal steps
        steps += 1
        if steps > _SEARCH_STEPS:
            raise _GiveUp
        if fits(piece, limits):
            return [piece]
        if piece.sizes[rank - 1] == 1:
            for factored in _factorings(piece, limits, rank):
                if pieces := search(factored):
                    return pieces
        runs, pieces = _runs(piece, limits, most), []
        for run in runs:
            inner = search(run)
            if inner is None or len(pieces) + len(inner) > most:
                return None
            pieces += inner
        return pieces or None

    if not _strides_fit(whole, limits) or _is_too_long(whole, limits, rank, most):
        return None
    try:
        return tuple(search(whole) or ()) or None
    except _GiveUp:
        return None


def peel(whole: Piece, limits: PatternLimits, rank: int, most: int) -> tuple[Piece, ...] | None:
    """Splits each step of the outermost dimension as a pattern of its own."""
    offset, sizes, strides = whole
    d = max((d for d, size in enumerate(sizes) if size > 1), default=0)
    if sizes[d] > most or (d == 0 and limits.grain > 1) or sizes[d] == 1:
        return None
    step = Piece(0, (*sizes[:d], 1, *sizes[d + 1 :]), strides)
    share = most // sizes[d]
    inner = split(step, limits, rank, share) or peel(step, limits, rank, share)
    if inner is None:
        return None
    starts = (offset + k * strides[d] for k in range(sizes[d]))
    return tuple(part._replace(offset=at + part.offset) for at in starts for part in inner)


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
        and _strides_fit(piece, limits)
    )


def _strides_fit(piece: Piece, limits: PatternLimits) -> bool:
    """Neither factoring nor cutting gets rid of a stride."""
    pairs = zip(piece.sizes, piece.strides, strict=True)
    return all(size == 1 or stride <= limits.stride for size, stride in pairs)


def _is_too_long(piece: Piece, limits: PatternLimits, rank: int, most: int) -> bool:
    return prod(piece.sizes) > most * limits.length * (limits.plain_runs if rank == 4 else 1)


def _factorings(piece: Piece, limits: PatternLimits, rank: int) -> Iterator[Piece]:
    """Gives the candidates in the order of the search, without those that lead nowhere."""
    _, sizes, strides = piece
    is_last = sizes[rank - 2] > 1  # After it, only the outermost dimension can still change.
    for d in range(3):
        least, most = 2, limits.stride // max(strides[d], 1)
        if is_last:
            if (d > 0 and sizes[0] > limits.row) or (d > 1 and sizes[1] > limits.wrap):
                return
            least = -(-sizes[0] // limits.wrap) if d == 0 else 2
            most = min(most, (limits.row, limits.wrap, most)[d])
        divisors = _divisors(sizes[d])
        for inner in reversed(divisors[bisect_left(divisors, least) : bisect(divisors, most)]):
            if d > 0 or inner % limits.grain == 0:
                yield Piece(
                    piece.offset,
                    (*sizes[:d], inner, sizes[d] // inner, *sizes[d + 1 : 3]),
                    (*strides[: d + 1], inner * strides[d], *strides[d + 1 : 3]),
                )
                if is_last and d < rank - 2:  # The others differ only in wraps that fit too.
                    break


@lru_cache(4096)
def _divisors(n: int) -> tuple[int, ...]:
    """Gives the divisors between 1 and n, in order."""
    found, rest = {1}, n
    while rest > 1:
        prime = next((k for k in range(2, isqrt(rest) + 1) if rest % k == 0), rest)
        found |= {k * prime for k in found}
        rest //= prime
    return tuple(sorted(found))[1:-1]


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
