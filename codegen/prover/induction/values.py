"""Integers that depend on the arguments.

Such an integer is a column, with an entry for each set of arguments. So two counts are equal, or
one divides another, exactly if their columns say so, however the sequence has computed them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from codegen.ir.expr import INT64_MAX, MEANING, Int, Node, Var
from codegen.prover.budget import Budget

Column = Any
"""An array of `int64`, or one integer that stands for all its entries."""

_ENTRIES_PER_WORK = 800
_MOST_ENTRIES = 1 << 24
"""The columns of one class take at most 128 MiB."""


class Unproved(Exception):
    """The argument says why. The design may still be safe."""


class Split(Exception):
    """The sets of a class go different ways, and those that are marked go together."""

    def __init__(self, marked: Column) -> None:
        self.marked = marked


class Retry(Exception):
    """Something has been learnt about a class, with which its states must be visited anew."""


class Varying:
    """A column whose entries differ. A class has one object for each such column."""

    __slots__ = ("column",)

    def __init__(self, column: Column) -> None:
        self.column = column


Value = int | Varying | None
"""None is unknown, as is whatever changes from one trip of a loop to the next."""


def spend_on(budget: Budget, operations: int, entries: int) -> None:
    budget.spend(operations * (2 + entries // _ENTRIES_PER_WORK))


class ArgumentClass:
    """Sets of arguments for which the sequence and the cores take the same branches."""

    def __init__(self, sets: Column, budget: Budget) -> None:
        """`sets` has a row for each scalar."""
        self.sets = sets
        self.budget = budget
        self._columns: dict[bytes, Varying] = {}
        self._results: dict[Hashable, Value] = {}
        self.scalars = [self.value(row) for row in sets]

    def value(self, column: Column) -> int | Varying:
        if np.ndim(column) == 0:
            return int(column)
        spend_on(self.budget, 8, column.size)
        if column.min() == column.max():
            return int(column[0])
        if len(self._columns) * column.size > _MOST_ENTRIES:
            raise Unproved("too many values depend on the arguments")
        data = column.astype(np.int64, copy=False).tobytes()
        return self._columns.setdefault(data, Varying(np.frombuffer(data, np.int64)))

    def apply(
        self, name: Hashable, function: Callable[..., Column], operands: Sequence[Value]
    ) -> Value:
        """Calls the function on the operands' columns. Equal names must mean equal functions."""
        if None in operands:
            return None
        key = name, *operands
        if key not in self._results:
            try:
                self._results[key] = self.value(function(*map(column_of, operands)))
            except OverflowError:
                raise Unproved("a value needs more than 63 bits") from None
        return self._results[key]


def column_of(value: Value) -> Column:
    if value is None:
        raise Unproved("a value that matters is unknown")
    return value.column if isinstance(value, Varying) else value


def fixed(value: Value) -> int:
    """Splits the class until the value is the same for all its sets."""
    if isinstance(value, Varying):
        raise Split(value.column == value.column[0])
    return int(column_of(value))


def is_true(value: Value) -> bool:
    """Splits the class where the value is 0 for only some of its sets."""
    if not isinstance(value, Varying):
        return bool(fixed(value))
    if not value.column.all():
        raise Split(value.column == 0)
    return True


def signed(column: Column, bits: int) -> Column:
    if not isinstance(column, np.ndarray):
        return MEANING["signed"](int(column), bits)
    return column.astype(np.int64, copy=False) << 64 - bits >> 64 - bits


def _unsigned(column: Column, bits: int) -> Column:
    if bits == 64 and column.min() < 0:
        raise Unproved("a value needs more than 63 bits")
    return column & (1 << min(bits, 63)) - 1


def _quotient(a: Column, b: Column) -> Column:
    return (a - np.fmod(a, b)) // b


_ON_COLUMNS: dict[str, Callable[..., Column]] = {
    **{op: MEANING[op] for op in ("+", "-", "*", "&", "|", "^", "<<", ">>", "!", "known")},
    "/": _quotient, "%": np.fmod, "floor_div": np.floor_divide, "ceil_div": MEANING["ceil_div"],
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater,
    ">=": np.greater_equal, "&&": np.logical_and, "||": np.logical_or, "?": np.where,
    "signed": signed, "unsigned": _unsigned, "mul_capped": np.multiply,
}  # fmt: skip
_ESTIMATES: dict[str, Callable[..., Column]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "mul_capped": np.multiply, "<<": np.ldexp
}  # fmt: skip


def evaluate(expression: Int, columns: Mapping[Var, Column]) -> Column:
    """Is exact for the sets that reach the expression, and gives anything for the others."""
    if isinstance(expression, Var):
        if expression not in columns:
            raise Unproved("a check or an address depends on a descriptor's id")
        return columns[expression]
    if not isinstance(expression, Node):
        return expression
    op, args = expression.op, [evaluate(arg, columns) for arg in expression.args]
    try:
        if not any(isinstance(arg, np.ndarray) for arg in args):
            return MEANING[op](*map(int, args))
        with np.errstate(all="ignore"):
            may_overflow = op in _ESTIMATES and max(-expression.low, expression.high) >= INT64_MAX
            if may_overflow and np.abs(_ESTIMATES[op](1.0 * args[0], args[1])).max() >= 2.0**62:
                raise OverflowError
            return _ON_COLUMNS[op](*args).astype(np.int64, copy=False)
    except (ArithmeticError, ValueError, KeyError):
        raise Unproved(f"a result of '{op}' is undefined, or needs more than 62 bits") from None
