"""Finds the values that are constant, or at a constant distance from another."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

from codegen.ir.configuration import Memory
from codegen.passes.cores.graph import Program, Step

DIVISIONS = frozenset(("DIVS", "DIVU", "REMS", "REMU", "FLOORDIV", "CEILDIV", "CEILDIVU"))
SHIFTS = frozenset(("SHL", "SHRS", "SHRU"))
ORDERINGS = frozenset(("LTS", "LES", "LTU", "LEU"))
WIDE_BITS = 32
"""An index of at least this many bits is taken not to wrap while it steps through a buffer."""

_ALL = (1 << 64) - 1
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "MOVE": lambda a, _: a,
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "EQ": lambda a, b: -(a == b),
    "NE": lambda a, b: -(a != b),
    "LTS": lambda a, b: -(a < b),
    "LES": lambda a, b: -(a <= b),
    "LTU": lambda a, b: -(a & _ALL < b & _ALL),
    "LEU": lambda a, b: -(a & _ALL <= b & _ALL),
}

Definitions = Mapping[int, Sequence[Step]]


def folded(program: Program, step: Step) -> int | Memory | None:
    """Gives the result of a step, if it is always the same."""
    if step.name == "MOVE" and isinstance(memory := program.slots[step.a], Memory):
        return memory
    if step.name not in _FOLDS and step.name not in ("MULADD", "SELECT", "CEILDIVU"):
        return None
    a, b = program.known(step.a), program.known(step.b)
    c = program.known(step.c) if "c" in step.operands else 0
    if a is None or b is None or c is None:
        return None
    if step.name == "SELECT":
        return a if c else b
    if step.name == "CEILDIVU":
        return -(-a // b) if a >= 0 and b > 0 else None
    result = a * b + c if step.name == "MULADD" else _FOLDS[step.name](a, b)
    half = 1 << step.bits - 1
    return (result + half) % (2 * half) - half


def fold_constants(program: Program) -> None:
    """Turns the slots that only ever get one value into constants, and decides what they test."""
    definitions = program.definitions()
    for step in program.steps():
        if (value := folded(program, step)) is not None and step.to in definitions:
            others = definitions[step.to]
            if step is others[-1] and all(folded(program, other) == value for other in others):
                program.slots[step.to] = value
                program.variables.remove(step.to)
    for block in program.blocks:
        block.steps = [step for step in block.steps if not _is_settled(program, step)]
        if block.test and (holds := program.known(block.test.a)) is not None:
            block.go_to(block.exits[0 if holds else 1])
    program.simplify()


def _is_settled(program: Program, step: Step) -> bool:
    if step.name == "ASSERT":
        return bool(program.known(step.a))
    return not program.variables.issuperset(program.writes(step))


def can_fail(program: Program, step: Step) -> bool:
    """Tells whether some values make a computation or a check stop the core."""
    if step.name in DIVISIONS:
        return (program.known(step.b) or 0) <= 0
    if step.name in SHIFTS:
        return program.known(step.b) not in range(step.bits)
    return step.name in ("ASSERT", "FPTOSI", "FPTOUI")


def displacement(program: Program, step: Step) -> tuple[int, int] | None:
    """Gives the slot to which the step only adds a constant, and that constant."""
    if step.name not in ("MOVE", "ADD", "SUB", "MULADD") or step.bits < WIDE_BITS:
        return None
    a, b = program.known(step.a), program.known(step.b)
    if step.name == "MULADD":
        return None if a is None or b is None else (step.c, a * b)
    if b is not None:
        return step.a, {"MOVE": 0, "ADD": b, "SUB": -b}[step.name]
    return (step.b, a) if a is not None and step.name == "ADD" else None


def base_of(program: Program, definitions: Definitions, slot: int) -> tuple[int, int]:
    """Follows displacements back. Gives the slot where they start, and their sum."""
    total = 0
    while len(steps := definitions.get(slot, ())) == 1:
        if (found := displacement(program, steps[0])) is None:
            break
        slot, total = found[0], total + found[1]
    return slot, total
