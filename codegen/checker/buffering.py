"""Judges a trial with the least and the most buffering that the sources allow."""

from __future__ import annotations

from codegen.checker.orders import OPEN_ORDERS, Excuse, explore_orders
from codegen.checker.outcome import Outcome, Trial
from codegen.checker.runner import Runner
from codegen.diag import Code
from codegen.sim.config import Buffering

_HELP = (
    "no source says how much each route holds, so do not rely on it: "
    "start the receiver earlier, or give it more buffers"
)
_BETWEEN_ACTORS = {"MERGE", "LOCK"}
"""With these open orders, more room on a route lets its sender win a turn that it would lose."""


def explore(runner: Runner, trial: Trial, excuse: Excuse) -> Outcome:
    """Where the order of events is fixed, more room never adds a hang, and changes nothing else."""
    least = explore_orders(runner, _with(trial, "least"), excuse)
    hangs = {key: f for key, f in least.faults.items() if f.diagnostic.code == Code.DEADLOCK}
    if not hangs and (least.faults or not least.nondeterminism & OPEN_ORDERS.keys()):
        return least
    most = explore_orders(runner, _with(trial, "most"), excuse)
    is_certain = any(fault.diagnostic.code == Code.DEADLOCK for fault in most.faults.values())
    for key, fault in hangs.items():
        del least.faults[key]
        if not is_certain:
            found = fault.diagnostic
            message = f"if routes buffer little, {found.message}"
            most.doubt(Code.DEADLOCK, found._loc, message, _HELP, found._notes)
    most.add(least)
    if most.nondeterminism & _BETWEEN_ACTORS:
        most.assume("no hang needs the most buffering on one route and less on another")
    return most


def _with(trial: Trial, buffering: Buffering) -> Trial:
    return trial._replace(config=trial.config._replace(buffering=buffering))
