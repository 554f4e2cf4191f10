"""From a file to control programs. This module alone knows the order of the passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from codegen.codes import Code
from codegen.diagnostics import CodegenError, Report, refuse
from codegen.files import StrPath, display_name, read_bytes
from codegen.frontend import Entry, Module
from codegen.frontend.mlir import read_module
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.verify import verify
from codegen.options import STAGES, Options, Selection
from codegen.passes import long_loops
from codegen.passes.fold import fold
from codegen.passes.guard import guard_queues
from codegen.passes.hoist import hoist
from codegen.passes.lower import lower
from codegen.passes.pool import draw_ids, needs_pool
from codegen.passes.prune import prune
from codegen.passes.repeats import split_repeats
from codegen.passes.split import split
from codegen.passes.static_ids import assign_ids
from codegen.source import start_of

Observer = Callable[[str, ir.Sequence | c.Program], None]
"""Sees the IR after each of `options.STAGES`."""

_IR = TypeVar("_IR", ir.Sequence, c.Program)

_VERIFIED_OPS = 5000
"""Longer sequences go through the same code, and checking them would double the time."""


def read_file(file: StrPath, report: Report, needs_sequence: bool = True) -> Module:
    report.activity = "reading", None
    return read_module(display_name(file), read_bytes(file), report, needs_sequence)


def compile_file(
    file: StrPath,
    selection: Selection,
    options: Options,
    report: Report,
    observer: Observer | None = None,
) -> list[c.Program]:
    entries = select(read_file(file, report).entries, selection)
    return compile_entries(entries, options, report, observer)


def compile_entries(
    entries: list[Entry], options: Options, report: Report, observer: Observer | None = None
) -> list[c.Program]:
    """Raises `CodegenError` with the errors of all the sequences."""
    programs = []
    for entry in entries:
        try:
            programs.append(_Compilation(options, report, observer).run(entry))
        except CodegenError as error:
            report.add(error.diagnostics)
    report.raise_errors()
    return programs


def select(entries: list[Entry], selection: Selection) -> list[Entry]:
    device, sequence = (name and name.removeprefix("@") for name in selection[:2])
    chosen = [e for e in entries if device in (None, e.device) and sequence in (None, e.name)]
    if chosen and (len(chosen) == 1 or not selection.single):
        return chosen
    problem = (
        f"one sequence is needed, and {len(chosen)} match" if chosen else "no sequence matches"
    )
    choices = [f"--device {e.device} --sequence {e.name}" for e in (chosen or entries)[:10]]
    place = start_of(entries[0].loc.source.name)
    raise refuse(Code.USAGE, place, problem, "choose one: " + "; ".join(choices))


class _Compilation:
    def __init__(self, options: Options, report: Report, observer: Observer | None) -> None:
        self._options = options
        self._report = report
        self._observer = observer
        self._failures = report.failures

    def run(self, entry: Entry) -> c.Program:
        report = self._report
        placed = self._place(self._done("read", entry.read()))
        guarded = self._done("guard", guard_queues(placed, report, self._options.queue_guard))
        program = self._done("lower", lower(guarded, report))
        if report.failures > self._failures:
            raise CodegenError(())
        return self._done("optimize", hoist(prune(program)))

    def _place(self, read: ir.Sequence) -> ir.Sequence:
        """Folds, splits, and chooses descriptor ids."""
        report, (_, guarded, warn_reuse) = self._report, self._options
        folded = fold(read, report)
        if long_loops.is_constant_flow(folded):
            if placed := self._keep_loops(folded):
                return placed
            folded = fold(read, report, keep_long_loops=False)
        parts = self._done(
            "split", split_repeats(split(self._done("fold", folded), report), report)
        )
        choose = draw_ids if needs_pool(parts) else assign_ids
        return self._done("ids", choose(parts, report, guarded, warn_reuse))

    def _keep_loops(self, folded: ir.Sequence) -> ir.Sequence | None:
        """Tries pools on a constant sequence with long loops. None if it must be unrolled."""
        trial, (_, guarded, warn_reuse) = Report(), self._options
        parts = long_loops.free_awaited(split_repeats(split(folded, trial), trial))
        if parts is None:
            return None
        placed = draw_ids(parts, trial, guarded, warn_reuse, allow_pins=True)
        if trial.errors or not long_loops.cannot_fail(placed):
            return None
        self._report.add(trial.warnings)
        self._done("fold", folded)
        self._done("split", parts)
        return self._done("ids", placed)

    def _done(self, stage: str, result: _IR) -> _IR:
        if self._report.failures == self._failures:
            size = len(result.body.ops if isinstance(result, ir.Sequence) else result.body)
            if size <= _VERIFIED_OPS and (fault := verify(result)):
                raise refuse(Code.INTERNAL, result.loc, f"after the stage '{stage}', {fault}")
            if self._observer:
                self._observer(stage, result)
        self._report.activity = f"compiling @{result.name}", _fraction(stage)
        return result


def _fraction(stage: str) -> Callable[[], float]:
    return lambda: STAGES.index(stage) / len(STAGES)
