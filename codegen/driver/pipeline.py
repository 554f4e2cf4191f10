"""From a file to control programs. This module alone knows the order of the passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report, error_at
from codegen.driver.inputs import read_file, select
from codegen.driver.options import STAGES, Options, Selection
from codegen.frontend import Input, Module, SequenceDecl
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.verify import verify
from codegen.passes.control.boundaries import with_probes, without_boundaries
from codegen.passes.control.dce import dce
from codegen.passes.control.elf import check_patches
from codegen.passes.control.hoist import hoist
from codegen.passes.lower import lower
from codegen.passes.sequence import long_loops
from codegen.passes.sequence.allocate_dynamic import allocate_bds_dynamic, needs_pool
from codegen.passes.sequence.allocate_static import allocate_bds_static
from codegen.passes.sequence.fold import Keep, fold, unrolled_ops
from codegen.passes.sequence.queue_guard import guard_queues
from codegen.passes.sequence.repeats import split_repeats
from codegen.passes.sequence.safe_reuse import hold_back_ids
from codegen.passes.sequence.split import split
from codegen.passes.sequence.task_expansion import check_static_ids
from codegen.support import limits

Observer = Callable[[str, ir.Sequence | c.Program], None]
"""Sees the IR after each of `options.STAGES`."""

_IR = TypeVar("_IR", ir.Sequence, c.Program)

_VERIFIED_OPS = 5000
"""Longer sequences go through the same code, and checking them would double the time."""


def compile_file(
    file: Input,
    selection: Selection,
    options: Options,
    report: Report,
    observer: Observer | None = None,
) -> list[c.Program]:
    module = read_file(file, report)
    return compile_entries(module, select(module.entries, selection), options, report, observer)


def compile_entries(
    module: Module,
    entries: list[SequenceDecl],
    options: Options,
    report: Report,
    observer: Observer | None = None,
) -> list[c.Program]:
    """Raises `CodegenError` with the errors of all the sequences."""
    programs, counts = [], Counter(entry.device for entry in module.entries)
    for entry in entries:
        try:
            programs.append(
                _Compilation(options, report, observer).run(entry, counts[entry.device] > 1)
            )
        except CodegenError as error:
            report.add(error.diagnostics)
    report.raise_errors()
    if options.profile is not None:
        from codegen.profile.plan.instrument import probes_for

        probes = probes_for(programs, module.images, options.profile, report)
    elif options.marks_layers:
        probes = [
            c.Probes([[]] * p.group.controllers, [[]] * p.group.controllers) for p in programs
        ]
    else:
        return programs
    return [with_probes(*pair, report) for pair in zip(programs, probes, strict=True)]


def for_firmware(program: c.Program, report: Report) -> c.Program:
    """The same program for a controller that drives the registers itself."""
    from codegen.passes.control.lower_to_mmio import lower_to_mmio
    from codegen.passes.control.stamps import confine

    direct = lower_to_mmio(confine(program, report), report)
    report.raise_errors()
    return hoist(dce(direct))


def for_stream(program: c.Program) -> c.Program:
    """The same program, unless it needs more than a stream can do."""
    if not program.needs_firmware:
        return program
    why = "a stream cannot branch on what happens, and none of its waits can time out"
    help = "use emit --backend firmware, run or check"
    for s in c.walk(program.body):
        if isinstance(s, c.Loop) and s.is_while:
            help = (
                "use a for loop with an upper bound; or for a retry loop, emit --backend firmware"
            )
            raise error_at(Code.WHILE_LOOP, s.loc, f"a while loop needs firmware: {why}", help)
        if isinstance(s, c.SyncOp):
            raise error_at(Code.UNSUPPORTED_OP, s.loc, f"{s.act.value} needs firmware: {why}", help)
    message = "controllers with columns of their own need firmware: a stream has just one"
    raise error_at(Code.UNSUPPORTED_OP, program.loc, message, help)


def _watches(sequence: ir.Sequence) -> bool:
    if ir.is_straight(sequence):
        return ir.SyncOp in map(type, sequence.body.ops)
    return any(type(op) is ir.SyncOp or ir.is_while(op) for op in traverse.walk(sequence.body))


def _team_errors(folded: ir.Sequence) -> list[Diagnostic]:
    if not _watches(folded):
        return []
    from codegen.analysis import retries, uniformity

    return [*retries.bad_loops(folded), *uniformity.divergences(folded)]


class _Trial(NamedTuple):
    """A compilation that keeps constant loops."""

    report: Report
    stages: tuple[ir.Sequence, ...] = ()
    program: c.Program | None = None
    """None unless it is safe."""
    is_faithful: bool = False
    """Unrolling would not even turn a status into an error."""


class _Compilation:
    def __init__(self, options: Options, report: Report, observer: Observer | None) -> None:
        self._options = options
        self._report = report
        self._observer = observer
        self._failures = report.failures
        self._warns_of_reuse = options.warn_unsafe_reuse and not options.safe_reuse

    def run(self, entry: SequenceDecl, has_siblings: bool) -> c.Program:
        read = self._done("read", entry.read())
        read.has_siblings = has_siblings
        if self._options.profile is None and not self._options.marks_layers:
            read = without_boundaries(read)
        trial: _Trial | None = None
        for keep in Keep if read.scalars or _watches(read) else (Keep.LONG, Keep.NONE):
            report = Report()
            try:
                folded = fold(read, report, keep)
            except CodegenError as error:
                if trial is None:
                    raise
                return self._instead_of_unrolling(trial, error)
            if errors := _team_errors(folded):
                raise CodegenError([*report.errors, *errors])
            if keep is Keep.NONE or not long_loops.has_constant_loop(folded):
                break
            trial = self._try_loops(folded, report, keep)
            if trial.is_faithful:
                return self._accept(trial)
        self._report.add([*report.errors, *report.warnings])
        return self._compile(self._done("fold", folded))

    def _compile(self, folded: ir.Sequence) -> c.Program:
        report, guard = self._report, self._options.queue_guard
        parts = self._done("split", split_repeats(split(folded, report), report))
        if needs_pool(parts):
            placed = allocate_bds_dynamic(
                parts, report, guard, self._warns_of_reuse, self._options.safe_reuse
            )
        else:
            placed = allocate_bds_static(
                parts, report, guard, self._warns_of_reuse, self._options.safe_reuse
            )
        guarded = guard_queues(self._done("ids", placed), report, guard)
        if self._options.safe_reuse and report.failures == self._failures:
            guarded = hold_back_ids(parts, guarded, guard)
        guarded = self._done("guard", guarded)
        check_static_ids(guarded, report, self._options.safe_reuse)
        return self._optimize(
            self._done("lower", lower(guarded, report, self._options.loose_types))
        )

    def _optimize(self, program: c.Program) -> c.Program:
        if self._options.loader == "elf" and self._report.failures == self._failures:
            program = check_patches(program, self._report)
        if self._report.failures > self._failures:
            raise CodegenError(())
        return self._done("optimize", hoist(dce(program)))

    def _try_loops(self, folded: ir.Sequence, report: Report, keep: Keep) -> _Trial:
        """Compiles a sequence that keeps constant loops, and holds it against the unrolled one."""
        from codegen.analysis.rehearsal import rehearse
        from codegen.passes.sequence.loop_ids import counts_ids, ids_agree

        guard, warn_reuse = self._options.queue_guard, self._warns_of_reuse
        is_constant = long_loops.is_constant_flow(folded)
        parts = split_repeats(split(folded, report), report)
        freed = long_loops.free_awaited(parts) if is_constant else parts
        if freed is None:
            return _Trial(report)
        placed = allocate_bds_dynamic(
            freed, report, guard, warn_reuse, self._options.safe_reuse, is_constant
        )
        needs_sure_pools = is_constant or keep is Keep.LONG_OR_VARYING
        if report.errors or (needs_sure_pools and not long_loops.cannot_fail(placed)):
            return _Trial(report)
        if placed.pools and counts_ids(freed):
            return _Trial(report)
        guarded = guard_queues(placed, report, guard)
        program = lower(guarded, report, self._options.loose_types)
        if report.errors:
            return _Trial(report)
        if is_constant and not ids_agree(freed, placed.pools, report, guard):
            return _Trial(report)
        in_full = unrolled_ops(folded) <= limits.SEQUENCE_OPS
        if not rehearse(program, freed, report, is_constant, in_full):
            return _Trial(report)
        if self._options.safe_reuse:
            guarded = hold_back_ids(freed, guarded, guard)
            program = lower(guarded, Report(), self._options.loose_types)
        check_static_ids(guarded, report, self._options.safe_reuse)
        if report.errors:
            return _Trial(report)
        stages = (folded, freed, placed, guarded)
        return _Trial(report, stages, program, not long_loops.may_free_twice(placed))

    def _instead_of_unrolling(self, trial: _Trial, too_large: CodegenError) -> c.Program:
        if trial.program is not None:
            return self._accept(trial)
        self._report.add(trial.report.errors)
        raise too_large

    def _accept(self, trial: _Trial) -> c.Program:
        assert trial.program is not None
        self._report.add(trial.report.warnings)
        for stage, sequence in zip(("fold", "split", "ids", "guard"), trial.stages, strict=True):
            self._done(stage, sequence)
        return self._optimize(self._done("lower", trial.program))

    def _done(self, stage: str, result: _IR) -> _IR:
        if self._report.failures == self._failures:
            size = len(result.body.ops if isinstance(result, ir.Sequence) else result.body)
            if size <= _VERIFIED_OPS and (fault := verify(result)):
                raise error_at(Code.INTERNAL, result.loc, f"after the stage '{stage}', {fault}")
            if self._observer:
                self._observer(stage, result)
        self._report.activity = f"compiling @{result.name}", _fraction(stage)
        return result


def _fraction(stage: str) -> Callable[[], float]:
    return lambda: STAGES.index(stage) / len(STAGES)
