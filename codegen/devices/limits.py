"""What one descriptor can express, counted in the elements of a buffer."""

from __future__ import annotations

from functools import cache
from math import gcd
from typing import NamedTuple

from codegen.devices.tiles import TileKind


class PatternLimits(NamedTuple):
    element_bits: int
    grain: int
    """The fewest elements that make whole words."""
    length: int
    row: int
    """The size of dimension 0."""
    wrap: int
    """The size of dimension 1, and of a padded dimension 2."""
    stride: int
    iterations: int
    """The size of dimension 3."""
    plain_runs: int
    """The size of dimension 3 if its stride is 0. No field limits that, but mlir-aie does."""

    @property
    def grain_words(self) -> int:
        return self.grain * self.element_bits // 32


@cache
def pattern_limits(kind: TileKind, element_bits: int) -> PatternLimits:
    grain = 32 // gcd(element_bits, 32)
    fields = kind.bd_fields

    def elements(words: int) -> int:
        return words * 32 // element_bits // grain * grain

    return PatternLimits(
        element_bits,
        grain,
        length=elements(fields["length"].max),
        row=elements(fields["d0_wrap"].max),
        wrap=fields["d1_wrap"].max,
        stride=elements(fields["d1_step"].max + 1),
        iterations=fields["iteration_wrap"].max + 1,
        plain_runs=fields["iteration_wrap"].max + 2,
    )
