"""What the induction reads off a core's instructions before it runs them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from codegen.ir.configuration import Instruction
from codegen.prover.budget import Budget

_BRANCHES = ("JUMP_IF", "JUMP_UNLESS")
_ONLY_READ_A = (*_BRANCHES, "ASSERT", "ACQUIRE_AT_LEAST", "RELEASE")
_WITHOUT_RESULT = (*_ONLY_READ_A, "JUMP", "END", "STORE", "TOUCH", "REPEAT")
_OPERANDS = {
    **dict.fromkeys(("JUMP", "END", "UNKNOWN"), ()),
    **dict.fromkeys((*_ONLY_READ_A, "MOVE", "ZEXT", "PICK"), ("a",)),
    **dict.fromkeys(("MULADD", "SELECT"), ("a", "b", "c")),
    **dict.fromkeys(("STORE", "TOUCH"), ("a", "b", "to")),
}


class LoopTest(NamedTuple):
    """Some instructions ask whether a counter is below its bound. The fields are slots."""

    counter: int
    bound: int
    step: int
    result: int
    looks_ahead: bool
    """They ask that of the counter plus its step."""


def operands_of(s: Instruction) -> list[int]:
    return [getattr(s, field) for field in _OPERANDS.get(s.name, ("a", "b"))]


def _variables(code: Sequence[Instruction]) -> set[int]:
    return {s.to for s in code if s.name not in _WITHOUT_RESULT}


def live_slots(code: Sequence[Instruction], budget: Budget) -> list[tuple[int, ...]]:
    """Gives, for each instruction, the variables whose values before it may still be read."""
    variables, live, has_grown = _variables(code), [frozenset[int]()] * (len(code) + 1), True
    while has_grown:
        has_grown = False
        for pc, s in reversed(list(enumerate(code))):
            slots = frozenset[int]() if s.name in ("JUMP", "END") else live[pc + 1]
            if s.name in ("JUMP", *_BRANCHES):
                slots |= live[s.c]
            if s.name not in _WITHOUT_RESULT:
                slots -= {s.to}
            slots |= variables.intersection(operands_of(s))
            has_grown |= slots != live[pc]
            live[pc] = slots
            budget.spend(2 + len(slots) // 16)
    return list(map(tuple, live))


def loop_tests(code: Sequence[Instruction]) -> dict[int, LoopTest]:
    """Finds the end of each `CoreAssembler.loop`, and the tests of loops that are made of jumps.

    What a test means follows from its own instructions. The step is a guess, and is checked.
    """
    tests, variables = {}, _variables(code)
    for pc, (s, then) in enumerate(pairwise(code)):
        if s.name == "SUB" and (then.name, then.b) == ("LTU", s.to) and s.b in variables:
            tests[pc] = LoopTest(s.b, s.a, then.a, then.to, looks_ahead=True)
    others = variables - {test.counter for test in tests.values()}
    steps = {slot: s.b for s in code if s.name == "ADD" for slot in (s.a, s.to)}
    for pc, (s, then) in enumerate(pairwise(code)):
        is_branch = then.name in _BRANCHES and then.a == s.to
        if s.name in ("LTS", "LTU") and is_branch and s.a in steps and s.a in others:
            tests[pc] = LoopTest(s.a, s.b, steps[s.a], s.to, looks_ahead=False)
    return tests
