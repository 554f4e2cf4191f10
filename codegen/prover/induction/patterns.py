"""The words that descriptors touch, for all sets of arguments at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from codegen.prover.induction.values import Column


class Dimension(NamedTuple):
    size: Column
    step: Column


class Pattern(NamedTuple):
    """It has the words at `start`, plus fewer than `size` times the `step` of each dimension."""

    start: Column
    dimensions: tuple[Dimension, ...]

    def span(self, modulus: Column | None = None) -> Column:
        """Each word lies less than this beyond the start, apart from multiples of the modulus."""
        steps = ((n, step if modulus is None else step % modulus) for n, step in self.dimensions)
        return 1 + sum((size - 1) * step for size, step in steps)


def pattern_of(start: Column, fields: Mapping[str, Column]) -> Pattern:
    """Covers all iterations of a descriptor. Pads make it larger than it need be."""
    dimensions, left = [], np.maximum(fields["length"], 1)
    for d in (d for d in range(4) if f"d{d}_step" in fields):
        wrap = fields.get(f"d{d}_wrap", 0)
        size = np.where(wrap == 0, left, np.minimum(wrap, left))
        dimensions.append(Dimension(size, fields[f"d{d}_step"] + 1))
        left = -(-left // size)
    iterations = Dimension(fields["iteration_wrap"] + 1, fields["iteration_step"] + 1)
    return Pattern(start, (*dimensions, iterations))


def are_apart(first: Pattern, second: Pattern) -> Column:
    """Marks the sets for which the patterns surely share no word.

    They share none if one ends before the other starts. Nor do they if that is so modulo some
    step, as it is for two strips of a matrix, modulo the length of a row.
    """
    distance = second.start - first.start
    apart = (distance >= first.span()) | (-distance >= second.span())
    for _, step in *first.dimensions, *second.dimensions:
        modulus = np.maximum(step, 1)
        ahead = distance % modulus
        apart = apart | (ahead >= first.span(modulus)) & (ahead + second.span(modulus) <= modulus)
    return apart
