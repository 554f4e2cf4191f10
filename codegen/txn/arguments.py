"""Matches the caller's values with a sequence's scalars."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import SupportsIndex

from codegen.diag import Code, CodegenError, counted, error_at
from codegen.ir.control import Program

Arguments = Sequence[SupportsIndex] | Mapping[str, SupportsIndex]


def bind_either(program: Program, arguments: Arguments) -> list[int]:
    """Takes the values all in order, or all by name."""
    in_order, named = ((), arguments) if isinstance(arguments, Mapping) else (arguments, {})
    return bind_arguments(program, in_order, named)


def bind_arguments(
    program: Program, in_order: Sequence[SupportsIndex], named: Mapping[str, SupportsIndex]
) -> list[int]:
    """Gives the values in the order of the scalars, and checks that each fits its type."""
    names = [scalar.name for scalar in program.scalars]

    def error(message: str) -> CodegenError:
        takes = f"@{program.name} takes {', '.join(names) or 'no scalars'}"
        return error_at(Code.USAGE, program.loc, message, takes)

    if len(in_order) > len(names):
        raise error(f"the sequence takes {counted(len(names), 'scalar')}, not {len(in_order)}")
    rest = names[len(in_order) :]
    if surplus := [name for name in named if name not in rest]:
        problem = "is given twice" if surplus[0] in names else "is not the name of a scalar"
        raise error(f"{surplus[0]!r} {problem}")
    if missing := [name for name in rest if name not in named]:
        raise error(f"no value is given for {', '.join(missing)}")
    values = [operator.index(value) for value in (*in_order, *(named[name] for name in rest))]
    for scalar, value in zip(program.scalars, values, strict=True):
        if not scalar.low <= value <= scalar.high:
            raise error(f"{scalar.name} is {value}; its type holds {scalar.low}..{scalar.high}")
    return values
