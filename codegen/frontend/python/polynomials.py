"""Polynomials over run-time values. They show that `x[n * i : n * (i + 1)]` has n elements."""

from __future__ import annotations

Monomial = tuple[int, ...]
"""The serial numbers of its factors, in order."""
Polynomial = frozenset[tuple[Monomial, int]]
"""Each monomial has its coefficient, which is never 0."""

_MOST_TERMS = 12
_HIGHEST_DEGREE = 6


def term(coefficient: int, *factors: int) -> Polynomial:
    return frozenset([(factors, coefficient)] if coefficient else [])


def add(a: Polynomial, b: Polynomial, sign: int = 1) -> Polynomial:
    terms = dict(a)
    for monomial, coefficient in b:
        terms[monomial] = terms.get(monomial, 0) + sign * coefficient
    return frozenset(item for item in terms.items() if item[1])


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    product = term(0)
    for first, k in a:
        product = add(product, frozenset((tuple(sorted(first + m)), k * n) for m, n in b))
    return product


def divide(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """The quotient, if `b` is one term that divides each of `a`."""
    if len(b) != 1:
        return None
    ((factors, divisor),) = b
    terms = []
    for monomial, coefficient in a:
        rest = list(monomial)
        if coefficient % divisor or any(rest.count(f) < factors.count(f) for f in factors):
            return None
        for factor in factors:
            rest.remove(factor)
        terms.append((tuple(rest), coefficient // divisor))
    return frozenset(terms)


def constant(a: Polynomial) -> int | None:
    return None if any(monomial for monomial, _ in a) else sum(k for _, k in a)


def is_small(a: Polynomial) -> bool:
    return len(a) <= _MOST_TERMS and all(len(monomial) <= _HIGHEST_DEGREE for monomial, _ in a)
