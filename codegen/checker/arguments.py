"""The values of the scalars that a check tries."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product
from math import prod
from operator import index
from typing import Literal, NamedTuple, SupportsIndex

from codegen.diag import Code, error_at
from codegen.ir import control as c
from codegen.ir.expr import Int, Node
from codegen.txn.arguments import bind_arguments

Ranges = Sequence[SupportsIndex | range] | Mapping[str, SupportsIndex | range]
Values = tuple[int, ...]

_USUAL = (0, 1, 2, 3, 4, 5, 6, 8, 16, 17, 18, 24, 25, 32, 64, 128, 256, 1024)
"""These lie around the depth of a queue and the size of a pool, or are usual sizes."""
_LARGEST_DEFAULT = 1 << 16
_MOST_CONSTANTS = 12
_SMALL_PRODUCT = 400
_MIXTURES = 60


class Domain(NamedTuple):
    values: range
    origin: Literal["given", "declared", "default"]
    samples: list[int]

    @property
    def is_stated(self) -> bool:
        """Each value is one that the user says the sequence takes."""
        return self.origin != "default" or len(self.values) == 2


def count(values: range) -> int:
    return (values[-1] - values[0]) // values.step + 1


class Space:
    def __init__(self, program: c.Program, given: Ranges) -> None:
        named = _named(program, given)
        constants = _constants(program)
        self.names = [scalar.name for scalar in program.scalars]
        self.domains: list[Domain] = []
        for scalar, declared in zip(program.scalars, program.declared, strict=True):
            values = named.get(scalar.name, declared)
            if values is None:
                values = range(min(scalar.high, _LARGEST_DEFAULT) + 1)
                samples = [n for n in sorted({*_USUAL, *constants}) if n in values]
                self.domains.append(Domain(values, "default", samples))
                continue
            near_start = (values[k] for k in (*_USUAL[:-3], 63) if k < count(values))
            samples = sorted({*near_start, *values[-2:], *(n for n in constants if n in values)})
            is_given = scalar.name in named
            self.domains.append(Domain(values, "given" if is_given else "declared", samples))
        self.is_given = bool(named)
        self.is_stated = all(domain.is_stated for domain in self.domains)
        self.size = prod(count(domain.values) for domain in self.domains)

    def diagonal(self) -> list[Values]:
        """Lists the values in which all scalars are as nearly equal as they can be."""
        levels = sorted({n for domain in self.domains for n in domain.samples})
        nearest = (
            tuple(min(d.samples, key=lambda n: abs(n - level)) for d in self.domains)
            for level in levels
        )
        return list(dict.fromkeys(nearest)) or [()]

    def around(self, base: Values) -> Iterator[Values]:
        """Yields more values, roughly from small to large. The sequence takes `base`."""
        samples = [domain.samples for domain in self.domains]
        if prod(map(len, samples)) <= _SMALL_PRODUCT:
            found = list(product(*samples))
        else:
            rng = random.Random(0)
            found = [(*base[:k], n, *base[k + 1 :]) for k, s in enumerate(samples) for n in s]
            found += [tuple(map(rng.choice, samples)) for _ in range(_MIXTURES)]
        pairs = zip(self.domains, base, strict=True)
        rest = _all([d.values if d.is_stated else range(n, n + 1) for d, n in pairs])
        return chain(sorted(found, key=size_of), rest if self.is_given or self.size <= 64 else ())

    def stated_part(self, values: Values) -> Values | None:
        """Drops the scalars with no stated range. Gives None if one is 0, and so may skip all."""
        pairs = list(zip(self.domains, values, strict=True))
        is_trivial = any(n == 0 and not d.is_stated for d, n in pairs)
        return None if is_trivial else tuple(n for d, n in pairs if d.is_stated)


def size_of(values: Values) -> tuple[int, Values]:
    return prod(abs(value) + 1 for value in values), values


def _all(ranges: list[range]) -> Iterator[Values]:
    """Works as `product` does, but makes no list of a long range."""
    if not ranges:
        yield ()
        return
    for first in ranges[0]:
        yield from ((first, *rest) for rest in _all(ranges[1:]))


def _named(program: c.Program, given: Ranges) -> dict[str, range]:
    """A scalar that is left out gets its declared range, or the default set."""
    names = [scalar.name for scalar in program.scalars]
    if not isinstance(given, Mapping) and len(given) > len(names):
        bind_arguments(program, [0] * len(given), {})  # It says what is wrong.
    pairs = given.items() if isinstance(given, Mapping) else zip(names, given, strict=False)
    named = {}
    for name, item in pairs:
        values = named[name] = item if isinstance(item, range) else range(item, index(item) + 1)
        if not values or values.step < 0:
            message = f"the range of {name} is empty, or runs backwards"
            raise error_at(Code.USAGE, program.loc, message)
    for end in (0, -1):
        ends = {name: values[end] for name, values in named.items()}
        bind_arguments(program, (), dict.fromkeys(names, 0) | ends)
    return named


def _constants(program: c.Program) -> set[int]:
    """Finds the numbers that decide the program's branches and loops, and their neighbours."""
    found: dict[int, None] = {}

    def visit(value: Int) -> None:
        if isinstance(value, Node):  # The second operand of a cast is only its width.
            for arg in value.args[:1] if value.op in ("signed", "unsigned") else value.args:
                visit(arg)
        elif isinstance(value, int) and 1 < value < _LARGEST_DEFAULT:
            found[value] = None

    for s in c.walk(program.body):
        if isinstance(s, c.Branch | c.Loop) or (isinstance(s, c.Let) and s.result.bits == 1):
            for value in c.inputs(s):
                visit(value)
        elif (
            isinstance(s, c.Let) and isinstance(s.value, Node) and s.value.op not in ("*", "signed")
        ):
            visit(s.value)
    return {n + k for n in list(found)[:_MOST_CONSTANTS] for k in (-1, 0, 1)}
