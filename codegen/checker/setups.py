"""Advises `--after` where a sequence fails only for want of another's set-up, or as a set-up."""

from __future__ import annotations

from contextlib import suppress

from codegen.checker.outcome import Call, Fault, Outcome
from codegen.checker.runner import Runner
from codegen.diag import CodegenError, Report
from codegen.prover.budget import OutOfBudget

_MOST_TRIED = 8


def advise_after(runner: Runner, outcome: Outcome) -> None:
    """Adds to the help of the outcome's faults, which have come about without `--after`."""
    for fault in list(outcome.faults.values())[:_MOST_TRIED]:
        name, found = fault.trial.calls[-1].sequence, fault.diagnostic
        others = [entry.name for entry in runner.sim.programs.entries if entry.name != name]
        if name is None or not others:
            return
        if len(fault.trial.calls) > 1:
            advice = f"if @{name} is dispatched only once, check the others with --after {name}"
        else:
            cures = (_cure(runner, fault, other) for other in others[:_MOST_TRIED])
            advice = next(filter(None, cures), "")
        found.help = "; ".join(filter(None, [found.help, advice]))


def _cure(runner: Runner, fault: Fault, sequence: str) -> str | None:
    """The other sequence gets the same arguments where it has their names, or else small ones."""
    with suppress(CodegenError, OutOfBudget):
        (call,), program = fault.trial.calls, runner.sim.programs.program(sequence, Report())
        known = runner.sim.programs.named(*call)
        values = {
            scalar.name: known.get(scalar.name, declared[0] if declared else 1)
            for scalar, declared in zip(program.scalars, program.declared, strict=True)
        }
        calls = Call(sequence, tuple(values.values())), call
        if not runner.run(fault.trial._replace(calls=calls)).faults:
            spelled = ",".join(f"{name}={value}" for name, value in values.items())
            flag = f"--after {sequence}:{spelled}".removesuffix(":")
            return f"this does not happen after @{sequence}; if that comes first, pass {flag}"
    return None
