"""Looks for an ordinary run that shows a fault. Only such a run makes the fault certain."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from codegen.checker.budget import OutOfBudget
from codegen.checker.outcome import FAULTS, Fault, Trial
from codegen.checker.runner import Runner
from codegen.checker.turns import beginnings
from codegen.diag import Code, CodegenError
from codegen.sim.config import Buffering, RunConfig

_BUFFERINGS: tuple[Buffering, ...] = ("usual", "most", "least")


def find_replay(runner: Runner, fault: Fault) -> Trial | None:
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
        if code not in FAULTS:
            yield config
            continue
        if fault.delay:
            yield config._replace(delay=fault.delay)
        if code != Code.DATA_RACE:
            yield config._replace(schedule="lazy", seed=0)
        yield config._replace(finds_races=True)
