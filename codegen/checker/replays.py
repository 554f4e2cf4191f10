"""Looks for an ordinary run that shows a fault. Only such a run makes the fault certain."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from codegen.checker.outcome import FAULTS, Fault, Outcome, Trial
from codegen.checker.runner import Runner
from codegen.checker.turns import beginnings
from codegen.diag import Code, CodegenError
from codegen.prover.budget import RAISE_IT, OutOfBudget
from codegen.sim.config import Buffering, RunConfig

_BUFFERINGS: tuple[Buffering, ...] = ("usual", "most", "least")
_IN_ANY_TIMING = (
    Code.LEFTOVER_TOKEN, Code.LEFTOVER_DATA, Code.CHANNEL_ERROR, Code.LOCK_RANGE,
    Code.MISSING_ROUTE,
)  # fmt: skip
"""A plain run is likely to show these."""
_MOST_FINDINGS = 20
"""Each finding costs the runs that confirm it, so a sequence gets only so many."""
_WORK_FOR_MORE = 1_000_000
"""The first finding settles the verdict. All others get as much work as it took, and this."""


def confirm(runner: Runner, outcome: Outcome) -> list[tuple[Fault, Trial]]:
    """Pairs the faults with their replays. One that has none becomes a doubt of the outcome."""
    confirmed, budget = list[tuple[Fault, Trial]](), runner.budget
    spare = budget.left
    for fault in outcome.faults.values():
        spent = budget.spent
        with budget.allowing(spare):
            replay = _find_replay(runner, fault)
        cost = budget.spent - spent
        spare = cost + _WORK_FOR_MORE if replay and not confirmed else spare - cost
        if replay:
            confirmed.append((fault, replay))
        if len(confirmed) == _MOST_FINDINGS or (confirmed and spare < 0):
            break
        if not replay:
            _doubt(outcome, fault, is_out_of_budget=spare < 0)
    return _without_effects(confirmed)


def _doubt(outcome: Outcome, fault: Fault, is_out_of_budget: bool) -> None:
    found = fault.diagnostic
    reason, help = "no run of the model has shown it", found.help
    if is_out_of_budget:
        reason, help = "the budget has run out before a run could show it", RAISE_IT
    elif found.code == Code.DATA_RACE and fault.delay:
        reason = "no run of the model has shown the two in the other order"
    outcome.doubt(
        Code(found.code), found._loc, f"{found.message}; but {reason}", help, found._notes
    )


def _without_effects(confirmed: list[tuple[Fault, Trial]]) -> list[tuple[Fault, Trial]]:
    """A read that races with the first write finds its buffer unwritten. The race says more."""
    races = (fault.key for fault, _ in confirmed if fault.diagnostic.code == Code.DATA_RACE)
    effects = {(Code.UNWRITTEN_READ, *place) for _, *place in races}
    return [(fault, replay) for fault, replay in confirmed if fault.key not in effects]


def _find_replay(runner: Runner, fault: Fault) -> Trial | None:
    code, elsewhere = fault.diagnostic.code, None
    with suppress(OutOfBudget):
        for config in _timings(fault):
            trial = fault.trial._replace(config=config._replace(order="ignored"))
            try:
                shown = runner.run_until(trial, fault).faults
            except CodegenError as refusal:
                if refusal.diagnostics[0].code == code:
                    return trial
                continue
            if fault.key in shown or any(_is_same_hang(fault, other) for other in shown.values()):
                return trial
            if any(other.diagnostic.code == code for other in shown.values()):
                if code == Code.DATA_RACE and config.delay:  # The two sides have changed places.
                    return trial
                elsewhere = elsewhere or trial
    # For these, it depends on the timing at which transfer the fault is found.
    return elsewhere if code in (Code.DATA_RACE, Code.UNFINISHED_OUTPUT) else None


def _is_same_hang(found: Fault, shown: Fault) -> bool:
    """An ordinary run does not see that a token is missing, but only that its wait hangs."""
    codes = found.diagnostic.code, shown.diagnostic.code
    is_same_place = found.diagnostic._loc.offset == shown.diagnostic._loc.offset
    return codes == (Code.MISSING_TOKEN, Code.DEADLOCK) and is_same_place


def _timings(fault: Fault) -> Iterator[RunConfig]:
    """The likeliest come first."""
    found, code = fault.trial.config, fault.diagnostic.code
    for buffering, choices in product(_BUFFERINGS, beginnings(found.choices)):
        config = found._replace(buffering=buffering, choices=choices)
        if code not in FAULTS or code in _IN_ANY_TIMING:
            yield config
        if code not in FAULTS:
            continue
        if code == Code.DATA_RACE:  # The delay is that of the side which has come first.
            yield config._replace(delay=fault.delay, finds_races=not fault.delay)
            continue
        if fault.delay:
            yield config._replace(delay=fault.delay)
        yield config._replace(schedule="lazy", seed=0)
        yield config._replace(finds_races=True)
