"""Drops the polls that a design's dataflow proves needless. It is the last step of `--optimize`.

An output that has been awaited shows that its inputs have gone, but only the cores say which. So
the polls are taken out on trial, and stay out if the induction proves the whole design safe without
them: for all arguments, all timings and any number of dispatches.
"""

from __future__ import annotations

from codegen.diag import Code, CodegenError, Report
from codegen.driver.guesses import Guesses
from codegen.ir import control as c
from codegen.ir.configuration import Configuration
from codegen.ir.module import Module, SequenceDecl
from codegen.passes.cores.directions import with_directions
from codegen.passes.cores.reduce import Knowledge, reduce_cores
from codegen.passes.optimize.polls import Purpose, polls_for, without_polls
from codegen.prover.admitted import Admitted
from codegen.prover.budget import Budget
from codegen.prover.induction.proof import prove_box

_WORK, _WORK_FOR_RANGES = 20_000_000, 1_000_000


class _NoProof(Exception):
    pass


def drop_needless_polls(
    program: c.Program, module: Module, entry: SequenceDecl, guesses: Guesses | None, report: Report
) -> c.Program:
    polls = {purpose: found for purpose in Purpose if (found := polls_for(program, purpose))}
    if not polls:
        return program
    report.activity = f"looking for needless polls in @{program.name}", None
    obstacle, dropped = None, list[Purpose]()
    try:
        design = _dataflow(module, entry, guesses)
        for purposes in [*polls], *([purpose] for purpose in polls if len(polls) > 1):
            shorter = without_polls(program, purposes)
            if (reason := _prove(shorter, design)) is None:
                program, dropped = shorter, purposes
                break
            obstacle = reason
    except _NoProof as error:
        obstacle = str(error)
    for purpose, found in polls.items():
        if purpose in dropped:
            what = f"polls {purpose.value} that the dataflow proves needless"
            report.savings.saved(what, found[0], len(found))
        else:
            why = f"polls {purpose.value} stay, since {obstacle}"
            report.savings.obstacle(why, found[0], len(found))
    return program


def _dataflow(module: Module, entry: SequenceDecl, guesses: Guesses | None) -> Configuration:
    """Gives the design, if nothing that aiecc or the host may choose can change the proof."""
    if len(module.entries) > 1:
        raise _NoProof("another sequence may leave data in the array")
    image = next(image for image in module.images if image.name == entry.device)
    try:
        design = (guesses or Guesses(module, Report())).configuration(image)
    except CodegenError as error:
        raise _NoProof(f"the design cannot be loaded: {error.diagnostics[0].message}") from None
    if design.is_open:
        raise _NoProof("the file has no dataflow")
    if design.placed_fifos:
        raise _NoProof("the depth of a fifo depends on where aiecc places its tiles")
    return design


def _prove(program: c.Program, design: Configuration) -> str | None:
    """Gives what stands in the way of a proof. It rests on no kernel and on no input."""
    types = (range(scalar.low, scalar.high + 1) for scalar in program.scalars)
    box = tuple(own or whole for own, whole in zip(program.declared, types, strict=True))
    admitted = Admitted(program, box, set(Code))
    admitted.refine(_WORK_FOR_RANGES)
    if not admitted.parts:
        return "the sequence takes no arguments"
    knowledge = Knowledge(False, False, lambda call: False, lambda call: False)
    cores = reduce_cores(design, with_directions(design), knowledge)
    return prove_box(program, design, cores, admitted.hull(), Budget(_WORK)).obstacle
