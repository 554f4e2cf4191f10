"""Covers all timings of a trial, also where the order of events depends on them."""

from __future__ import annotations

from codegen.checker.outcome import Outcome, Trial
from codegen.checker.runner import Runner

OPEN_ORDERS = {
    "MERGE": "packets of several senders merge",
    "LOCK": "a lock has several producers or consumers, or is tested for an exact value",
    "RESET": "a channel is reset while it may run",
    "MEMORY": "the sequence shares memory with a core",
    "STATUS": "a poll waits for a state that a channel only passes through",
    "ATTEMPT": "a wait may time out",
}
"""With these kinds of `npu_nondeterminism`, another schedule may order events differently."""


def explore_orders(runner: Runner, trial: Trial) -> Outcome:
    """One run finds all faults, unless the order of some events depends on the schedule."""
    outcome = runner.run(trial)
    if outcome.nondeterminism & OPEN_ORDERS.keys():
        others = [trial.config._replace(schedule="random", seed=seed) for seed in range(15)]
        for config in trial.config._replace(schedule="lazy"), *others:
            outcome.add(runner.run(trial._replace(config=config)))
    return outcome
