"""Covers repeated dispatches on one array."""

from __future__ import annotations

from collections.abc import Callable

from codegen.checker.buffering import explore
from codegen.checker.outcome import Call, Outcome, Trial
from codegen.checker.runner import Runner

Judge = Callable[[Call], Outcome]
"""Says what can go wrong with one set of arguments."""
Sweep = Callable[[Judge], Outcome]
"""Asks a judge about all the arguments in question."""


def check_dispatches(
    runner: Runner, before: tuple[Call, ...], sweep: Sweep, count: int | None
) -> Outcome:
    """The calls `before` come once. A `count` of None stands for any number of dispatches."""
    return sweep(lambda call: explore(runner, Trial((*before, *[call] * (count or 1)))))
