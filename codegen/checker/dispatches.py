"""Covers repeated dispatches on one array, whose arguments may change from one to the next.

States leave out all that they can. Where that proves too much, the search starts again with more.
"""

from __future__ import annotations

from codegen.checker.closure import CLOCKS, Closure, Sweep, mixes_data
from codegen.checker.harmless import Waits, excuse_long_loop
from codegen.checker.outcome import EAGER, Call, Outcome
from codegen.checker.runner import Runner
from codegen.checker.setups import advise_after
from codegen.prover.budget import OutOfBudget

_DATA_STAY = "kernels keep no state, and the host leaves given buffers alone between dispatches"


def check_dispatches(
    runner: Runner, before: tuple[Call, ...], sweep: Sweep, count: int | None
) -> Outcome:
    """The calls `before` come once. A `count` of None stands for any number of dispatches."""
    outcome, depth = _close(runner, before, sweep, count)
    if depth and not count and len(outcome.doubts) == 1 and not outcome.faults:
        outcome = _with_endless_cores(runner, before, sweep, depth) or outcome
    if count != 1 and any(state.has_data for state in outcome.paths):
        outcome.assume(_DATA_STAY)
    if not before:
        advise_after(runner, outcome)
    return outcome


def _close(
    runner: Runner, before: tuple[Call, ...], sweep: Sweep, count: int | None
) -> tuple[Outcome, int | None]:
    """If the state has not repeated, this also gives the dispatches that are covered."""
    config, waits, forgets = EAGER._replace(buffering="least"), Waits(runner), True
    while True:
        closure = Closure(runner, before, count, config, waits, forgets)
        outcome = closure.take(sweep)
        if outcome.inherited:
            forgets = forgets and CLOCKS not in outcome.inherited
            words = {*config.kept, *outcome.inherited} - {CLOCKS}
            config = config._replace(kept=tuple(sorted(words)))
        elif mixes_data(outcome):
            config = config._replace(needs_data=True)
        else:
            return outcome, closure.gave_up_at


def _with_endless_cores(
    runner: Runner, before: tuple[Call, ...], sweep: Sweep, served: int
) -> Outcome | None:
    """If the design is safe with cores that never end, then it is safe until one does."""
    sim = runner.sim
    sim.core_programs.prolongs = True
    try:
        cores = sim.core_programs.of(sim.loaded.configuration, "steering")
        core = next((c for c in cores if c.reduction and c.reduction.is_prolonged), None)
        if core is None:
            return None
        outcome, _ = _close(runner, before, sweep, None)
    except OutOfBudget:
        return None
    finally:
        sim.core_programs.prolongs = False
    if outcome.faults or outcome.doubts or outcome.served:
        return None
    outcome.add(excuse_long_loop(core, served))
    return outcome
