"""Decides what a diagnostic of a run means for the verdict: a fault, a doubt or a warning."""

from __future__ import annotations

from codegen.checker.outcome import FAULTS, Fault, Outcome, Trial
from codegen.diag import Code, Diagnostic
from codegen.sim.simulator import Simulator

_BEYOND_THE_MODEL = (Code.NOT_MODELLED, Code.NEEDS_LOWERED_INPUT, Code.TOO_LARGE, Code.TIME_LIMIT)


def triage(sim: Simulator, trial: Trial, found: Diagnostic, outcome: Outcome) -> None:
    """The model is as the trial's last dispatch has left it."""
    if found.severity == "error" and found.code in _BEYOND_THE_MODEL:
        outcome.doubt(Code(found.code), found._loc, found.message, found.help, found._notes)
    elif found.severity == "error" or found.code in FAULTS:
        delay = sim.last_run._delays.get(found) if sim.last_run else None
        outcome.add_fault(Fault(found, trial, delay))
    else:
        outcome.warn(found)
